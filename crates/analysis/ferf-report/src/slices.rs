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

/// Hashes that differ only in these bits have neighbouring places in the table.
const NEAR: u32 = 15;

/// The table takes bits from both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash / (NEAR + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add((hash & NEAR).into())
}

impl<T> Slices<T> {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn get(&self, number: u32) -> &[T] {
        &self.items[self.bounds[number as usize]..self.bounds[number as usize + 1]]
    }
}

impl<T: Copy + Eq + Hash> Slices<T> {
    /// The slice's number, and whether it is new.
    #[inline]
    pub fn insert(&mut self, slice: &[T]) -> (u32, bool) {
        self.insert_hashed(slice, self.hasher.hash_one(slice) as u32, |one, other| one == other)
    }

    #[inline(always)]
    fn insert_hashed(&mut self, slice: &[T], hash: u32, same: impl Fn(&[T], &[T]) -> bool) -> (u32, bool) {
        let is_it = |entry: &(u32, u32)| entry.1 == hash && same(self.get(entry.0), slice);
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

impl Slices<u64> {
    /// As [`Slices::insert`], but rows that differ only in their first word, the event, share a cache line of the
    /// index. Arm SPE gives each operation to four events in a row. A set must use only one of the two.
    #[inline]
    pub fn insert_row(&mut self, row: &[u64]) -> (u32, bool) {
        self.insert_hashed(
            row,
            (self.hasher.hash_one(&row[1..]) as u32).wrapping_add(row[0] as u32),
            same_words,
        )
    }
}

/// For a few words, this is faster than the call of `memcmp` that `==` makes.
#[inline(always)]
pub(crate) fn same_words(one: &[u64], other: &[u64]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| one == other)
}
