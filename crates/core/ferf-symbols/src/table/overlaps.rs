//! Runs of symbols that reach over one another, cut into pieces that each have one name.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::OnceLock;

use super::{Entry, Table};

pub(super) struct Overlap {
    pub addresses: Range<u64>,
    /// Indexes the table's entries.
    entries: Range<usize>,
    /// Where each piece starts, and the entry that names it. They are cut when the run is first hit.
    pieces: OnceLock<Vec<(u64, Option<usize>)>>,
}

/// A symbol without a size still covers its own address.
fn reach(entry: &Entry) -> u64 {
    entry.end.max(entry.start.saturating_add(1))
}

impl Overlap {
    /// `entries` are sorted by address. Aliases alone make an overlap only where `later_ones_replace`.
    pub fn find_all(entries: &[Entry], later_ones_replace: bool) -> Vec<Overlap> {
        let (mut overlaps, mut first) = (Vec::new(), 0);
        while let Some(opening) = entries.get(first) {
            let (mut end, mut next) = (reach(opening), first + 1);
            while let Some(entry) = entries.get(next).filter(|entry| entry.start < end) {
                end = end.max(reach(entry));
                next += 1;
            }
            if entries[next - 1].start != opening.start || (later_ones_replace && next > first + 1) {
                overlaps.push(Overlap {
                    addresses: opening.start..end,
                    entries: first..next,
                    pieces: OnceLock::new(),
                });
            }
            first = next;
        }
        overlaps
    }

    pub fn index_at(&self, table: &Table, address: u64) -> Option<usize> {
        let pieces = self.pieces.get_or_init(|| self.cut(table));
        pieces[..pieces.partition_point(|&(start, _)| start <= address)].last()?.1
    }

    fn cut(&self, table: &Table) -> Vec<(u64, Option<usize>)> {
        let entries = &table.entries;
        let mut rivals = Vec::from_iter(self.entries.clone());
        if !table.later_ones_replace {
            let aliases = rivals.chunk_by(|&one, &other| entries[one].start == entries[other].start);
            rivals = aliases
                .filter_map(|aliases| aliases.iter().copied().reduce(|best, next| table.better(best, next)))
                .collect();
        }
        // A label within a function marks a place in it, and does not begin another.
        let rank = |index: usize| match table.later_ones_replace {
            true => (true, entries[index].arrival.into()),
            false => (entries[index].kind != object::elf::STT_NOTYPE, entries[index].start),
        };
        let mut bounds =
            Vec::from_iter(rivals.iter().flat_map(|&index| [entries[index].start, reach(&entries[index])]));
        bounds.sort_unstable();
        bounds.dedup();

        let (mut waiting, mut begun) = (rivals.into_iter().peekable(), BinaryHeap::new());
        let piece = |start: u64| {
            while let Some(index) = waiting.next_if(|&index| entries[index].start <= start) {
                begun.push((rank(index), index));
            }
            while begun.peek().is_some_and(|&(_, index)| reach(&entries[index]) <= start) {
                begun.pop();
            }
            (start, begun.peek().map(|&(_, index)| index))
        };
        bounds.into_iter().map(piece).collect()
    }
}
