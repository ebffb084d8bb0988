//! The texts, functions and calls of a profile. All threads number them in one place.
//!
//! The numbers depend on which thread came first, so nothing is ever ordered by them.

use std::sync::Arc;

use ferf_stacks::{Interner, Tables, TextId};

use crate::slices::Slices;

/// Stands for no text, function or entry.
pub const NONE: u32 = u32::MAX;

/// A symbol, a function inlined into one, or an address that has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    /// A text; [`NONE`] for a bare address.
    pub name: u32,
    /// A text: the binary's short name. [`NONE`] where nothing is mapped.
    pub dso: u32,
    /// The symbol's bounds. A bare address has its offset into the binary as both.
    pub start: u64,
    pub end: u64,
    pub is_inlined: bool,
    pub is_data: bool,
    /// perf's letter for the privilege level of the code.
    pub level: u8,
}

/// One frame as a call tree shows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    /// A text; [`NONE`] for a bare address.
    pub name: u32,
    /// A text; [`NONE`] unless the tree is by line or address.
    pub line: u32,
    pub is_inlined: bool,
    /// A text: the binary's short name, where that tells calls apart.
    pub dso: u32,
    /// The offset into the binary, if there is no name or the tree is by address.
    pub address: u64,
}

/// Texts are those of the engine's tables.
pub(crate) struct Names {
    pub tables: Arc<Tables>,
    pub functions: Interner<Function>,
    pub calls: Interner<Call>,
}

impl Names {
    pub fn new(tables: Arc<Tables>) -> Names {
        Names { tables, functions: Interner::default(), calls: Interner::default() }
    }

    pub fn number_text(&self, text: &[u8]) -> u32 {
        self.tables.intern_text(text).0
    }

    /// `None` for [`NONE`].
    #[inline]
    pub fn text(&self, text: u32) -> Option<&[u8]> {
        (text != NONE).then(|| self.tables.text(TextId(text)))
    }
}

/// One thread's memory of the texts that it has numbered, which spares it the lock.
#[derive(Default)]
pub(crate) struct KnownTexts {
    texts: Slices<u8>,
    numbers: Vec<u32>,
}

impl KnownTexts {
    #[inline]
    pub fn number(&mut self, text: &[u8], names: &Names) -> u32 {
        let (own, is_new) = self.texts.insert(text);
        if is_new {
            self.numbers.push(names.number_text(text));
        }
        self.numbers[own as usize]
    }
}
