//! Entries: distinct rows of parts, each with its sums.

use crate::slices::Slices;

/// A row's first word holds the event's index, and this bit if the entry is filtered out.
pub(crate) const FILTERED: u64 = 1 << 32;

/// What an entry takes from the first event that counted for it.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    /// The sample's place in time, then the frame's or branch's place in the sample.
    pub(crate) first: u64,
    /// Indexes [`Profile::threads`](crate::Profile::threads).
    pub thread: u32,
    /// A text: the short name of the binary that holds the code.
    pub dso: u32,
    /// The function that holds the data address, with virtual bounds.
    pub data: u32,
    /// The most frames of any chain in its call tree.
    pub(crate) depth: u32,
    /// perf's letter for the privilege level.
    pub level: u8,
    /// Whether each [`End`](crate::End) had a symbol.
    pub is_resolved: [bool; 3],
}

impl Origin {
    pub(crate) fn moment(sequence: u64, position: usize) -> u64 {
        sequence << 20 | position.min((1 << 20) - 1) as u64
    }

    fn merge(&mut self, other: Origin) {
        let depth = self.depth.max(other.depth);
        *self = Origin { depth, ..if other.first < self.first { other } else { *self } };
    }
}

pub(crate) struct Entries {
    pub rows: Slices<u64>,
    pub origins: Vec<Origin>,
    sums: Vec<u64>,
    sum_count: usize,
}

impl Entries {
    pub fn new(sum_count: usize) -> Entries {
        Entries { rows: Slices::default(), origins: Vec::new(), sums: Vec::new(), sum_count }
    }

    pub fn len(&self) -> usize {
        self.origins.len()
    }

    /// The entry for `row`. `origin` is called only if it is new.
    #[inline]
    pub fn entry(&mut self, row: &[u64], origin: impl FnOnce() -> Origin) -> u32 {
        let (entry, is_new) = self.rows.insert_row(row);
        if is_new {
            self.origins.push(origin());
            self.sums.resize(self.sums.len() + self.sum_count, 0);
        }
        entry
    }

    #[inline]
    pub fn sums(&self, entry: u32) -> &[u64] {
        &self.sums[entry as usize * self.sum_count..][..self.sum_count]
    }

    #[inline]
    pub fn sums_mut(&mut self, entry: u32) -> &mut [u64] {
        &mut self.sums[entry as usize * self.sum_count..][..self.sum_count]
    }

    /// Notes another event for an entry, which may be earlier than those so far.
    #[inline]
    pub fn revisit(&mut self, entry: u32, origin: Origin) {
        self.origins[entry as usize].merge(origin);
    }

    /// Adds all of `other`, with each row as `rewrite` leaves it. Returns what became of its entries.
    pub fn absorb(&mut self, other: &Entries, rewrite: impl Fn(&mut Vec<u64>)) -> Vec<u32> {
        let mut row = Vec::new();
        let absorb_one = |(old, &origin): (u32, &Origin)| {
            row.clear();
            row.extend_from_slice(other.rows.get(old));
            rewrite(&mut row);
            let entry = self.entry(&row, || origin);
            self.revisit(entry, origin);
            for (sum, more) in self.sums_mut(entry).iter_mut().zip(other.sums(old)) {
                *sum = sum.wrapping_add(*more);
            }
            entry
        };
        (0..).zip(&other.origins).map(absorb_one).collect()
    }
}
