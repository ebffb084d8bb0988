//! A set of slices, each stored once and numbered in the order of arrival.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub(crate) struct Slices<T> {
    items: Vec<T>,
    /// Where each slice starts, and where the last ends.
    bounds: Vec<usize>,
    /// Each slice's number and hash, so that growing reads no slice.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Slices { items: Vec::new(), bounds: vec![0], index: HashTable::new(), hasher: RandomState::default() }
    }
}

/// The table takes bits from both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T> Slices<T> {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn get(&self, number: u32) -> &[T] {
        &self.items[self.bounds[number as usize]..self.bounds[number as usize + 1]]
    }

    /// All the items, and where each slice starts.
    pub fn into_parts(self) -> (Vec<T>, Vec<usize>) {
        (self.items, self.bounds)
    }
}

impl<T: Copy + Eq + Hash> Slices<T> {
    /// The slice's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, slice: &[T]) -> (u32, bool) {
        let hash = self.hasher.hash_one(slice) as u32;
        let is_it = |entry: &(u32, u32)| entry.1 == hash && self.get(entry.0) == slice;
        if let Some(&(number, _)) = self.index.find(widened(hash), is_it) {
            return (number, false);
        }
        let number = self.len() as u32;
        self.items.extend_from_slice(slice);
        self.bounds.push(self.items.len());
        self.index.insert_unique(widened(hash), (number, hash), |entry| widened(entry.1));
        (number, true)
    }
}
