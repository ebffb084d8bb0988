//! Entries: distinct rows of parts, each with its sums.

use crate::slices::Slices;

/// A row's first word holds the event's index, and this bit if the entry is filtered out.
pub(crate) const FILTERED: u64 = 1 << 32;

/// What an entry takes from the first event that counted for it.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    /// Nanoseconds.
    pub(crate) time: u64,
    pub(crate) tid: i32,
    /// The frame's or the branch's place in the sample. The sampled address has 0.
    pub(crate) position: u16,
    /// perf's letter for the privilege level of the sample.
    pub level: u8,
    /// Whether each [`End`](crate::End) had a symbol.
    pub is_resolved: [bool; 3],
    /// A text: the thread's name at that time.
    pub(crate) comm: u32,
    /// A text: the short name of the binary that holds the code.
    pub dso: u32,
    /// The function that holds the data address, with virtual bounds.
    pub data: u32,
    /// The most frames of any chain in its call tree, whichever came first.
    pub(crate) depth: u32,
}

impl Origin {
    /// What decides which of two origins is the first. Events that are equal in this are alike in all else.
    #[inline]
    pub(crate) fn moment(&self) -> (u64, i32, u16) {
        (self.time, self.tid, self.position)
    }

    #[inline]
    fn merge(&mut self, other: Origin) {
        let depth = self.depth.max(other.depth);
        *self = Origin { depth, ..if other.moment() < self.moment() { other } else { *self } };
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

    /// The entry for `row`. `origin` is called only if no earlier event has counted for it.
    #[inline]
    pub fn entry(&mut self, row: &[u64], moment: (u64, i32, u16), origin: impl FnOnce() -> Origin) -> u32 {
        let (entry, is_new) = self.rows.insert_row(row);
        if is_new {
            self.origins.push(origin());
            self.sums.resize(self.sums.len() + self.sum_count, 0);
        } else if moment < self.origins[entry as usize].moment() {
            self.revisit(entry, origin());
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
    pub fn absorb(&mut self, other: &Entries, rewrite: impl Fn(&mut Vec<u64>, &Origin)) -> Vec<u32> {
        let mut row = Vec::new();
        let absorb_one = |(old, &origin): (u32, &Origin)| {
            row.clear();
            row.extend_from_slice(other.rows.get(old));
            rewrite(&mut row, &origin);
            let entry = self.entry(&row, origin.moment(), || origin);
            self.revisit(entry, origin);
            for (sum, more) in self.sums_mut(entry).iter_mut().zip(other.sums(old)) {
                *sum = sum.wrapping_add(*more);
            }
            entry
        };
        (0..).zip(&other.origins).map(absorb_one).collect()
    }
}
