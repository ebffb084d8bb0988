//! The hosted functions of a recording, each with a number.

use std::sync::Mutex;

use ferf_data::hosted::{self, Definition, Tag};
use ferf_symbols::StackFrame;
use foldhash::HashMap;

use crate::lock;

#[derive(Default)]
pub struct Catalog {
    definitions: boxcar::Vec<Definition>,
    numbers: Mutex<HashMap<Definition, u32>>,
}

impl Catalog {
    /// The number of a definition, which is added if it is new.
    pub fn number(&self, definition: Definition) -> u32 {
        let add = |definition: &Definition| self.definitions.push(definition.clone()) as u32;
        *lock(&self.numbers).entry(definition).or_insert_with_key(add)
    }

    pub fn get(&self, number: u32) -> Option<&Definition> {
        self.definitions.get(number as usize)
    }

    /// A frame that has only a name.
    pub(crate) fn label(&self, tag: Tag, name: &[u8]) -> Frame {
        Frame { function: self.number(Definition::new(tag, name, b"")), line: 0 }
    }

    /// The frame that stands for those of a language which could not be read.
    pub(crate) fn not_read(&self, tag: Tag) -> Frame {
        self.label(tag, hosted::NOT_READ.as_bytes())
    }
}

/// A hosted function at a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// Its number in the [`Catalog`].
    pub function: u32,
    /// 0 if it is not known.
    pub line: u32,
}

impl Frame {
    /// As a frame of a stack, at the place of a native one.
    pub(crate) fn beside(self, native: &StackFrame) -> StackFrame {
        StackFrame { pc: hosted::address(self.function, self.line), follows_call: true, ..*native }
    }
}
