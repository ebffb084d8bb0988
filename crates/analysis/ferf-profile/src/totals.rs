//! A table of sums that is too large for the CPU's caches.
//!
//! A hash map waits for memory twice for each sum. This takes them a few dozen at a time, and fetches what all of those
//! need before it reads any, so that their waits overlap.

use std::hash::{BuildHasher, Hash};
use std::ops::AddAssign;

use ferf_data::prefetch_item;
use foldhash::fast::RandomState;

const QUEUE_LENGTH: usize = 32;
const FEWEST_SLOTS: usize = 64;

/// Leads from a hash to an entry.
#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// One more than the entry's index. It is 0 in an empty slot.
    entry: u32,
}

/// The sum of all values that were added with each key.
pub(crate) struct Totals<K, V> {
    entries: Vec<(K, V)>,
    /// As many as a power of two, and at most half are taken. A key is in the first free one from its hash on.
    slots: Vec<Slot>,
    /// The first `queued` are not in `entries` yet. It never shrinks, so that a key is written straight to its place.
    queue: Vec<(K, V)>,
    queued: usize,
    hasher: RandomState,
}

impl<K, V> Default for Totals<K, V> {
    fn default() -> Self {
        let slots = vec![Slot::default(); FEWEST_SLOTS];
        Totals { entries: Vec::new(), slots, queue: Vec::new(), queued: 0, hasher: RandomState::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy + AddAssign> Totals<K, V> {
    #[inline(always)]
    pub fn add(&mut self, key: K, value: V) {
        match self.queue.get_mut(self.queued) {
            Some(place) => *place = (key, value),
            None => self.queue.push((key, value)),
        }
        self.queued += 1;
        if self.queued == QUEUE_LENGTH {
            self.empty_queue();
        }
    }

    /// About how many keys there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Each key once, in the order of their first use.
    pub fn into_entries(mut self) -> Vec<(K, V)> {
        self.empty_queue();
        self.entries
    }

    #[inline(never)]
    fn empty_queue(&mut self) {
        if 2 * (self.entries.len() + self.queued) > self.slots.len() {
            self.grow();
        }
        let mask = self.slots.len() - 1;
        let queue = &self.queue[..std::mem::take(&mut self.queued)];
        let mut hashes = [0; QUEUE_LENGTH];
        for (hash, (key, _)) in hashes.iter_mut().zip(queue) {
            *hash = (self.hasher.hash_one(key) >> 32) as u32;
            prefetch_item(&self.slots, *hash as usize & mask);
        }
        for &hash in &hashes[..queue.len()] {
            let likeliest = (self.slots[hash as usize & mask].entry as usize).wrapping_sub(1);
            prefetch_item(&self.entries, likeliest);
            // An entry can reach into a second cache line.
            prefetch_item(&self.entries, likeliest.wrapping_add(1));
        }
        for (&hash, &(ref key, value)) in hashes.iter().zip(queue) {
            let mut index = hash as usize & mask;
            loop {
                let slot = &mut self.slots[index];
                if slot.entry == 0 {
                    self.entries.push((*key, value));
                    *slot = Slot { hash, entry: self.entries.len() as u32 };
                    break;
                }
                if slot.hash == hash
                    && let (known, sum) = &mut self.entries[slot.entry as usize - 1]
                    && known == key
                {
                    *sum += value;
                    break;
                }
                index = (index + 1) & mask;
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = vec![Slot::default(); 4 * self.slots.len()];
        let mask = slots.len() - 1;
        for &slot in self.slots.iter().filter(|slot| slot.entry != 0) {
            let mut index = slot.hash as usize & mask;
            while slots[index].entry != 0 {
                index = (index + 1) & mask;
            }
            slots[index] = slot;
        }
        self.slots = slots;
    }
}

impl<K: Copy + Eq + Hash, V: Copy + AddAssign> Extend<(K, V)> for Totals<K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.add(key, value);
        }
    }
}

/// The entries of all `parts` together.
pub(crate) fn join<K: Copy + Eq + Hash, V: Copy + AddAssign>(mut parts: Vec<Totals<K, V>>) -> Vec<(K, V)> {
    parts.sort_by_key(Totals::len);
    let mut largest = parts.pop().unwrap_or_default();
    largest.extend(parts.into_iter().flat_map(Totals::into_entries));
    largest.into_entries()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_key_comes_once_with_the_sum_of_its_values(
            parts in prop::collection::vec(prop::collection::vec((0..400u32, 0..1000u64), 0..600), 0..4),
        ) {
            let mut expected = BTreeMap::<u32, u64>::new();
            for &(key, value) in parts.iter().flatten() {
                *expected.entry(key).or_default() += value;
            }
            let totals = parts.into_iter().map(|part| {
                let mut totals = Totals::default();
                totals.extend(part);
                totals
            });
            let mut joined = join(totals.collect());
            joined.sort();
            prop_assert_eq!(joined, Vec::from_iter(expected));
        }
    }
}
