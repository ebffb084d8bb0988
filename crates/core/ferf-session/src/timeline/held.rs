//! Keys that stand for waiting records, and the chunks that they point into.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::Chunk;

use super::headers::SampleHeader;

/// Stands for a record while it waits. Recordings without rounds wait whole, so it is small.
#[derive(Clone, Copy)]
pub(super) struct Key {
    /// Counts chunks from the start of the recording, wrapping.
    chunk: u32,
    /// Within the chunk.
    pub position: u32,
    pub sample: SampleHeader,
}

/// Keeps each chunk alive for as long as a key refers to it.
#[derive(Default)]
pub(super) struct HeldChunks {
    /// Each with its count of keys.
    slots: VecDeque<(Option<Arc<Chunk>>, u32)>,
    first: u32,
    /// The slot whose last key was just taken, while its record is being delivered.
    spent: Option<usize>,
    /// The size of the decompressed chunks that are held.
    pub unpacked_bytes: u64,
    /// The compressed bytes behind all the chunks that have ever been held.
    pub packed_bytes: u64,
}

impl HeldChunks {
    #[inline]
    pub fn hold(&mut self, chunk: &Arc<Chunk>, position: u32, sample: SampleHeader) -> Key {
        match self.slots.back_mut() {
            Some((Some(latest), keys)) if Arc::ptr_eq(latest, chunk) => *keys += 1,
            _ => self.add(chunk),
        }
        Key { chunk: self.first.wrapping_add(self.slots.len() as u32 - 1), position, sample }
    }

    #[cold]
    fn add(&mut self, chunk: &Arc<Chunk>) {
        self.unpacked_bytes += chunk.unpacked_size();
        self.packed_bytes += chunk.packed_size().unwrap_or(0);
        self.slots.push_back((Some(chunk.clone()), 1));
    }

    /// Takes the key if `wants` its chunk. Returns whether it did.
    #[inline(always)]
    pub fn take_if(&mut self, key: Key, wants: impl FnOnce(&Arc<Chunk>) -> bool) -> bool {
        let index = key.chunk.wrapping_sub(self.first) as usize;
        let (chunk, keys) = &mut self.slots[index];
        if !wants(chunk.as_ref().expect("a chunk is held until its last key is taken")) {
            return false;
        }
        *keys -= 1;
        if *keys == 0 {
            self.release(index);
        }
        true
    }

    #[inline]
    pub fn take(&mut self, key: Key) -> &Arc<Chunk> {
        let index = key.chunk.wrapping_sub(self.first) as usize;
        let (chunk, keys) = &mut self.slots[index];
        *keys -= 1;
        self.spent = (*keys == 0).then_some(index);
        chunk.as_ref().expect("a chunk is held until its last key is taken")
    }

    /// A large round has left the cache by the time it is released.
    #[inline]
    pub fn prefetch(&self, key: Key) {
        if let Some((Some(chunk), _)) = self.slots.get(key.chunk.wrapping_sub(self.first) as usize) {
            chunk.prefetch(key.position);
        }
    }

    #[inline]
    pub fn release_spent(&mut self) {
        if let Some(index) = self.spent.take() {
            self.release(index);
        }
    }

    #[cold]
    fn release(&mut self, index: usize) {
        if let Some(chunk) = self.slots[index].0.take() {
            self.unpacked_bytes -= chunk.unpacked_size();
        }
        while self.slots.front().is_some_and(|(chunk, _)| chunk.is_none()) {
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
    }
}
