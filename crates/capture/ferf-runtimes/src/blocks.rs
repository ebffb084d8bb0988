//! A process's memory at one moment, for a walk that goes to much the same places each time.
//!
//! A system call for each pointer would cost more than a thread can be kept waiting. So each walk begins with one call
//! for all the blocks that the latest walks used.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::memory::{MOST_PIECES, Memory, Read, is_pointer};

const BLOCK: usize = 512;
/// A block that this many walks have not used is no longer fetched.
const MOST_IDLE_WALKS: u8 = 3;

/// The blocks that the walks of one thread have used, each with the count of walks since.
#[derive(Default)]
pub struct Habit(Vec<(u64, u8)>);

#[derive(Default)]
pub struct Storage {
    bytes: Vec<u8>,
    /// By a block's address: where it is in `bytes`, and the count of walks since it was used.
    places: HashMap<u64, (usize, u8)>,
    pieces: Vec<(u64, usize)>,
}

pub struct Blocks<'a> {
    memory: &'a Memory,
    storage: RefCell<&'a mut Storage>,
}

impl<'a> Blocks<'a> {
    pub fn fetch(memory: &'a Memory, habit: &Habit, storage: &'a mut Storage) -> Blocks<'a> {
        let Storage { bytes, places, pieces } = storage;
        pieces.clear();
        for &(address, _) in &habit.0 {
            match pieces.last_mut() {
                Some((start, length)) if *start + *length as u64 == address => *length += BLOCK,
                _ => pieces.push((address, BLOCK)),
            }
        }
        bytes.resize(habit.0.len() * BLOCK, 0);
        let count = if pieces.is_empty() { 0 } else { memory.read_pieces(pieces, bytes).unwrap_or(0) };
        places.clear();
        for (index, &(address, idle)) in habit.0.iter().enumerate().take(count / BLOCK) {
            places.insert(address, (index * BLOCK, idle + 1));
        }
        Blocks { memory, storage: RefCell::new(storage) }
    }

    /// Notes what this walk has used, for the next.
    pub fn finish(self, habit: &mut Habit) {
        let used = self.storage.into_inner().places.iter().map(|(&address, &(_, idle))| (address, idle));
        habit.0.clear();
        habit.0.extend(used.filter(|&(_, idle)| idle < MOST_IDLE_WALKS).take(MOST_PIECES));
        habit.0.sort_unstable();
    }
}

impl Read for Blocks<'_> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        if !is_pointer(address) {
            return None;
        }
        let mut storage = self.storage.borrow_mut();
        let Storage { bytes, places, .. } = &mut **storage;
        while !buffer.is_empty() {
            let within = address as usize % BLOCK;
            let block = address - within as u64;
            let start = match places.get_mut(&block) {
                Some((start, idle)) => {
                    *idle = 0;
                    *start
                }
                None => {
                    let start = bytes.len();
                    bytes.extend_from_slice(&self.memory.array::<BLOCK>(block)?);
                    places.insert(block, (start, 0));
                    start
                }
            };
            let part = buffer.split_off_mut(..buffer.len().min(BLOCK - within))?;
            part.copy_from_slice(&bytes[start + within..][..part.len()]);
            address += part.len() as u64;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_walk_sees_memory_as_it_is_then(walks in prop::collection::vec(prop::collection::vec((0usize..7000, 0usize..1100), 0..6), 1..8)) {
            let memory = Memory::of(std::process::id() as i32);
            let mut habit = Habit::default();
            let mut storage = Storage::default();
            let mut data = Vec::from_iter((0..8200).map(|index| (index * 7 % 251) as u8));
            for reads in walks {
                data.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
                let start = std::hint::black_box(&data).as_ptr().expose_provenance();
                let blocks = Blocks::fetch(&memory, &habit, &mut storage);
                for (offset, length) in reads {
                    let read = blocks.bytes((start + offset) as u64, length as u64, u64::MAX);
                    prop_assert_eq!(read.as_deref(), Some(&data[offset..offset + length]));
                }
                prop_assert_eq!(blocks.word(0x2000), None);
                blocks.finish(&mut habit);
            }
        }
    }
}
