//! A process's memory at one moment, for a walk that goes to much the same places each time.
//!
//! A system call for each pointer would cost more than a thread can be kept waiting. So each walk begins with one call
//! for what the latest walks used. The kernel's cost is by the page, so that is one piece of each page.

use std::cell::RefCell;
use std::ops::Range;

use crate::memory::{MOST_PIECES, Memory, Read, is_pointer};

/// No larger than any real page, so all of one is mapped or none.
const PAGE: usize = 4096;
/// A page that this many walks have not used is no longer fetched.
const MOST_IDLE_WALKS: u8 = 4;

/// The pages that the walks of one thread have used, in order of address.
#[derive(Default)]
pub struct Habit(Vec<Page>);

struct Page {
    address: u64,
    /// The offsets that walks have used.
    used: Range<usize>,
    idle_walks: u8,
    /// The offsets that this walk has a copy of, and where in [`Storage::bytes`] that starts.
    held: Range<usize>,
    start: usize,
}

#[derive(Default)]
pub struct Storage {
    bytes: Vec<u8>,
    pieces: Vec<(u64, usize)>,
}

/// A byte that has been read stays the same.
pub struct Snapshot<'a> {
    memory: &'a Memory,
    pages: RefCell<&'a mut Vec<Page>>,
    bytes: RefCell<&'a mut Vec<u8>>,
}

impl<'a> Snapshot<'a> {
    pub fn fetch(memory: &'a Memory, habit: &'a mut Habit, storage: &'a mut Storage) -> Snapshot<'a> {
        let Habit(pages) = habit;
        let Storage { bytes, pieces } = storage;
        pages.retain(|page| page.idle_walks < MOST_IDLE_WALKS);
        pages.truncate(MOST_PIECES);
        pieces.clear();
        let mut length = 0;
        for page in pages.iter_mut() {
            page.idle_walks += 1;
            page.held = page.used.clone();
            page.start = length;
            length += page.held.len();
            pieces.push((page.address + page.held.start as u64, page.held.len()));
        }
        bytes.resize(length, 0);
        let count = if pieces.is_empty() { 0 } else { memory.read_pieces(pieces, bytes).unwrap_or(0) };
        pages.retain(|page| page.start + page.held.len() <= count);
        Snapshot { memory, pages: RefCell::new(pages), bytes: RefCell::new(bytes) }
    }

    fn read_in_page(&self, address: u64, offsets: Range<usize>, buffer: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        let mut bytes = self.bytes.borrow_mut();
        let index = pages.binary_search_by_key(&address, |page| page.address).unwrap_or_else(|index| {
            pages.insert(index, Page { address, used: offsets.clone(), idle_walks: 0, held: 0..0, start: 0 });
            index
        });
        let page = &mut pages[index];
        if offsets.start < page.held.start || offsets.end > page.held.end {
            let Some(mut whole) = self.memory.array::<PAGE>(address) else {
                pages.remove(index);
                return None;
            };
            whole[page.held.clone()].copy_from_slice(&bytes[page.start..][..page.held.len()]);
            page.held = 0..PAGE;
            page.start = bytes.len();
            bytes.extend_from_slice(&whole);
        }
        buffer.copy_from_slice(&bytes[page.start + offsets.start - page.held.start..][..buffer.len()]);
        page.used = page.used.start.min(offsets.start)..page.used.end.max(offsets.end);
        page.idle_walks = 0;
        Some(())
    }
}

impl Read for Snapshot<'_> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        if !is_pointer(address) {
            return None;
        }
        while !buffer.is_empty() {
            let offset = address as usize % PAGE;
            let part = buffer.split_off_mut(..buffer.len().min(PAGE - offset))?;
            self.read_in_page(address - offset as u64, offset..offset + part.len(), part)?;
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
                let snapshot = Snapshot::fetch(&memory, &mut habit, &mut storage);
                for (offset, length) in reads {
                    let read = snapshot.bytes((start + offset) as u64, length as u64, u64::MAX);
                    prop_assert_eq!(read.as_deref(), Some(&data[offset..offset + length]));
                }
                prop_assert_eq!(snapshot.word(0x2000), None);
            }
        }
    }

    #[test]
    fn a_byte_stays_as_it_was_when_more_of_its_page_is_read() {
        let memory = Memory::of(std::process::id() as i32);
        let mut habit = Habit::default();
        let mut storage = Storage::default();
        let mut pair = [1u128];
        let address = pair.as_ptr().expose_provenance() as u64;
        assert_eq!(Snapshot::fetch(&memory, &mut habit, &mut storage).word(address), Some(1));

        let snapshot = Snapshot::fetch(&memory, &mut habit, &mut storage);
        *std::hint::black_box(&mut pair) = [3 << 64 | 2];
        std::hint::black_box(&pair);
        assert_eq!([snapshot.word(address + 8), snapshot.word(address)], [Some(3), Some(1)]);
    }
}
