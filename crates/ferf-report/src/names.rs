//! The texts, functions and calls of a profile. All threads number them in one place.
//!
//! The numbers depend on which thread came first, so nothing is ever ordered by them.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::slices::Slices;

/// Stands for no text, function or entry.
pub const NONE: u32 = u32::MAX;

/// A symbol, a function inlined into one, or an address that has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    /// A text; [`NONE`] for a bare address.
    pub name: u32,
    /// The binary's short name; [`NONE`] for a bare address.
    pub dso: u32,
    /// The symbol's bounds. A bare address has itself, and then the form in which it is shown.
    pub start: u64,
    pub end: u64,
    pub is_inlined: bool,
    pub is_data: bool,
    /// For the end of a branch, perf's letter for the side of the kernel boundary that it is on.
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
    pub(crate) binary: u32,
    /// The virtual address if there is no name or the tree is by address.
    pub address: u64,
}

/// Values, each stored once and numbered in the order of arrival.
pub(crate) struct Numbered<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { values: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub(crate) struct Names {
    pub texts: Slices<u8>,
    pub functions: Numbered<Function>,
    pub calls: Numbered<Call>,
}

impl Names {
    pub fn text(&mut self, text: &[u8]) -> u32 {
        self.texts.insert(text).0
    }
}

#[derive(Default)]
pub(crate) struct SharedNames(Mutex<Names>);

impl SharedNames {
    pub fn lock(&self) -> MutexGuard<'_, Names> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> Names {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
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
    pub fn number(&mut self, text: &[u8], names: &SharedNames) -> u32 {
        let (own, is_new) = self.texts.insert(text);
        if is_new {
            self.numbers.push(names.lock().text(text));
        }
        self.numbers[own as usize]
    }
}
