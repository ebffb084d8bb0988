//! The memory that records are copied to, out of the rings.
//!
//! It is touched before it is needed, and used again and again. The first write to a page can take tens of microseconds,
//! and in a crowd of busy threads the one that pays that waits for seconds, with the rings in its hands.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

pub const CHUNK_SIZE: usize = 1 << 20;

/// One chunk, with all its pages present.
pub struct Chunk(BytesMut);

impl Chunk {
    pub fn new() -> Chunk {
        let mut bytes = BytesMut::with_capacity(CHUNK_SIZE);
        // Zeros would be left to the kernel, which provides them at the first write.
        bytes.resize(CHUNK_SIZE, 1);
        bytes.clear();
        Chunk(bytes)
    }
}

/// Chunks that are filled in turn. One is free again when all the pieces that were cut from it have been dropped.
pub struct Arena {
    current: BytesMut,
    /// The least recently filled first.
    others: VecDeque<BytesMut>,
    /// What has been written since the last [`Arena::take`], in earlier chunks.
    pieces: Vec<Bytes>,
}

impl Arena {
    pub fn new() -> Arena {
        Arena { current: Chunk::new().0, others: VecDeque::with_capacity(256), pieces: Vec::new() }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        (1 + self.others.len()) * CHUNK_SIZE
    }

    pub fn add(&mut self, chunk: Chunk) {
        self.others.push_front(chunk.0);
    }

    /// Gives up a chunk. Its memory is freed with the last of its pieces.
    pub fn remove(&mut self) -> Option<Chunk> {
        self.others.pop_front().map(Chunk)
    }

    /// A buffer to which `size` bytes can be appended. It grows only if every chunk is in use.
    pub fn room_for(&mut self, size: usize) -> &mut BytesMut {
        // Starting a chunk afresh keeps the copies in the CPU's cache.
        let is_fresh = self.current.is_empty() && self.current.try_reclaim(CHUNK_SIZE);
        if !is_fresh && self.current.capacity() - self.current.len() < size {
            self.cut();
            let is_free = self.others.front_mut().is_some_and(|oldest| oldest.try_reclaim(CHUNK_SIZE));
            let next = if is_free { self.others.pop_front() } else { None };
            let next = next.unwrap_or_else(|| BytesMut::with_capacity(CHUNK_SIZE));
            self.others.push_back(std::mem::replace(&mut self.current, next));
        }
        &mut self.current
    }

    fn cut(&mut self) {
        if !self.current.is_empty() {
            self.pieces.push(self.current.split().freeze());
        }
    }

    /// All that has been written since the last call.
    pub fn take(&mut self) -> Vec<Bytes> {
        self.cut();
        std::mem::take(&mut self.pieces)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_only_while_its_pieces_are_in_use() {
        let mut arena = Arena::new();
        let mut held = VecDeque::new();
        for round in 0..200u8 {
            for _ in 0..5 {
                arena.room_for(60_000).extend_from_slice(&[round; 60_000]);
            }
            held.push_back((round, arena.take()));
            if held.len() > 10 {
                let (round, pieces) = held.pop_front().unwrap();
                assert_eq!(pieces.concat(), vec![round; 300_000]);
            }
        }
        assert!(arena.size() <= 5 * CHUNK_SIZE, "{}", arena.size());
    }
}
