//! Sets that store each value once and number it.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

const SHARDS: usize = 32;

/// Each value's number and hash, so that growing reads no value.
type Shard = HashTable<(u32, u32)>;

/// A set that many threads add to. A value is read by its number without a lock.
pub struct Interner<T> {
    values: boxcar::Vec<T>,
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner { values: boxcar::Vec::new(), shards: Default::default(), hasher: RandomState::default() }
    }
}

/// A hash table takes bits from both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T> Interner<T> {
    /// The number of the value that equals `key`. If there is none, `make` gives it.
    pub fn intern_with<K>(&self, key: &K, make: impl FnOnce() -> T) -> u32
    where
        K: Hash + Eq + ?Sized,
        T: Borrow<K>,
    {
        let hash = self.hasher.hash_one(key);
        let mut shard = self.shard(hash);
        self.find(&shard, hash, key).unwrap_or_else(|| self.add(&mut shard, hash, make()))
    }

    /// As [`Interner::intern`], for a value that is costly to copy.
    pub fn intern_owned(&self, value: T) -> u32
    where
        T: Hash + Eq,
    {
        let hash = self.hasher.hash_one(&value);
        let mut shard = self.shard(hash);
        self.find(&shard, hash, &value).unwrap_or_else(|| self.add(&mut shard, hash, value))
    }

    fn shard(&self, hash: u64) -> MutexGuard<'_, Shard> {
        self.shards[(hash >> 32) as usize % SHARDS].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find<K: Eq + ?Sized>(&self, shard: &Shard, hash: u64, key: &K) -> Option<u32>
    where
        T: Borrow<K>,
    {
        let is_it = |&(number, known): &(u32, u32)| known == hash as u32 && self.get(number).borrow() == key;
        shard.find(widened(hash as u32), is_it).map(|&(number, _)| number)
    }

    fn add(&self, shard: &mut Shard, hash: u64, value: T) -> u32 {
        let number = self.values.push(value) as u32;
        shard.insert_unique(widened(hash as u32), (number, hash as u32), |&(_, hash)| widened(hash));
        number
    }

    /// The number of `value`, which is added if it is new.
    pub fn intern(&self, value: &T) -> u32
    where
        T: Hash + Eq + Clone,
    {
        self.intern_with(value, || value.clone())
    }

    /// The value that has this number.
    #[inline]
    pub fn get(&self, number: u32) -> &T {
        &self.values[number as usize]
    }

    /// Once no thread is adding, one more than the highest number.
    pub fn count(&self) -> usize {
        self.values.count()
    }
}

/// A set for one thread, which numbers its values in the order of their first use.
#[derive(Debug)]
pub struct Numbered<T> {
    values: Vec<T>,
    numbers: foldhash::HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { values: Vec::new(), numbers: Default::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    /// The number of `value`, which is added if it is new.
    #[inline]
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

impl<T> Numbered<T> {
    /// In the order of their numbers.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

impl<T> std::ops::Deref for Numbered<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_each_values_number() {
        let set = Interner::<u64>::default();
        let number_all = || Vec::from_iter((0..5000).map(|value| set.intern(&(value % 3000))));
        let (one, other) = std::thread::scope(|scope| {
            let running = scope.spawn(number_all);
            (number_all(), running.join().unwrap())
        });
        assert_eq!(one, other);
        assert_eq!(set.count(), 3000);
        assert!(one.iter().zip(0..).all(|(&number, value)| *set.get(number) == value % 3000));
    }
}
