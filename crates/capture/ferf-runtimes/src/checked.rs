//! Remembers what was read of a runtime's objects, which it may free or move at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Memory;

/// The cache starts afresh when it holds this many objects.
const MOST_ENTRIES: usize = 1 << 16;

struct Entry<T> {
    evidence: Vec<u64>,
    /// The latest round in which the evidence was the same.
    round: u64,
    value: Arc<T>,
}

/// By address. Each object has its evidence: some of its words, which differ if another takes its place.
pub struct Checked<T>(BTreeMap<u64, Entry<T>>);

impl<T> Default for Checked<T> {
    fn default() -> Checked<T> {
        Checked(BTreeMap::new())
    }
}

impl<T> Checked<T> {
    /// The object at `address`, if it is known and is still there. The last samples of a process are unwound after it
    /// has ended, and then nothing can have changed.
    pub fn get(
        &mut self,
        memory: &Memory,
        round: u64,
        address: u64,
        evidence: impl FnOnce(&T) -> Option<Vec<u64>>,
    ) -> Option<Arc<T>> {
        let entry = self.0.get_mut(&address)?;
        if entry.round >= round
            || evidence(&entry.value).as_ref() == Some(&entry.evidence)
            || memory.has_ended()
        {
            entry.round = entry.round.max(round);
            return Some(entry.value.clone());
        }
        self.0.remove(&address);
        None
    }

    /// The last object that starts at or before `address`. It has not been checked.
    pub fn before(&self, address: u64) -> Option<(u64, &T)> {
        self.0.range(..=address).next_back().map(|(&start, entry)| (start, &*entry.value))
    }

    /// Forgets the objects that started in `addresses`, where this one now is.
    pub fn insert(
        &mut self,
        round: u64,
        addresses: std::ops::Range<u64>,
        evidence: Vec<u64>,
        value: T,
    ) -> Arc<T> {
        if self.0.len() >= MOST_ENTRIES {
            self.0.clear();
        }
        while let Some((&stale, _)) = self.0.range(addresses.clone()).next() {
            self.0.remove(&stale);
        }
        let value = Arc::new(value);
        self.0.insert(addresses.start, Entry { evidence, round, value: value.clone() });
        value
    }
}
