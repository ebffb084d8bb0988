//! Adds observations up. Each thread that reads has its own sums, and a profile is made of all of them.

use std::ops::Range;
use std::sync::Arc;

use ferf_session::stack::{FileOffset, Interner, SiteId};
use foldhash::HashMap;

use crate::totals::Totals;
use crate::{
    Cell, Cost, Detail, Distribution, Key, Label, LabelId, MeasureId, Observation, Observer, Slicing, Thread,
};

/// The shortest of the slices that grow, in nanoseconds.
const SHORTEST_SLICE: u64 = 1 << 16;

pub(crate) type Cells = Totals<Key, Cell>;
pub(crate) type Labels = Interner<Label>;

/// A sampled instruction: its measure, its site and its offset into its binary.
pub(crate) type Instruction = (MeasureId, SiteId, FileOffset);

/// From the first time to the last, in nanoseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub const EMPTY: Span = Span { first: u64::MAX, last: 0 };

    #[inline]
    pub fn including(self, other: Span) -> Span {
        Span { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// How long the slices of this span are. Each starts at a multiple of that, so all threads' slices line up.
    pub fn slice_length(self, slicing: Slicing) -> u64 {
        match slicing {
            Slicing::None => u64::MAX,
            Slicing::Each => 1,
            Slicing::Every(nanoseconds) => nanoseconds.max(1),
            Slicing::AtMost(count) => {
                let mut length = SHORTEST_SLICE;
                while (self.last / length).saturating_sub(self.first / length) >= count.max(2) {
                    length *= 2;
                }
                length
            }
        }
    }
}

/// The cells of the observations so far.
pub struct Sums {
    detail: Detail,
    labels: Arc<Labels>,
    /// Every thread puts a given stack into the same shard, so shards can be joined side by side.
    pub(crate) shards: Vec<Cells>,
    /// In place of the shards, under [`Slicing::Each`].
    pub(crate) listed: Vec<(Key, Cell)>,
    pub(crate) instructions: Totals<Instruction, Cost>,
    pub(crate) distributions: HashMap<Key, Distribution>,
    pub(crate) span: Span,
    pub(crate) slice_length: u64,
    /// The slice of the latest observation, which spares the next one a division.
    latest_slice: Range<u64>,
}

impl Observer for Sums {
    #[inline(always)]
    fn observe(&mut self, observation: &Observation) {
        let &Observation { measure, thread, time, location, cost, is_filtered, .. } = observation;
        if is_filtered && !self.detail.keeps_filtered {
            return;
        }
        let key = Key {
            stack: location.stack,
            site: if self.detail.sampled_sites { location.site } else { SiteId::UNMAPPED },
            thread: if self.detail.threads { thread } else { Thread { pid: 0, tid: 0, ..thread } },
            time: 0,
            cpu: if self.detail.cpus { observation.cpu } else { 0 },
            label: observation.label.map_or(LabelId(0), |label| LabelId(self.labels.intern(&label) + 1)),
            parallelism: observation.parallelism.try_into().unwrap_or(u16::MAX),
            measure,
            mode: location.mode,
            has_chain: location.has_chain,
            is_filtered,
        };
        if let Some((site, offset)) =
            location.instruction.or(location.offset.map(|offset| (location.site, offset)))
            && self.detail.instructions
            && !is_filtered
        {
            self.instructions.add((measure, site, offset), cost);
        }
        if self.detail.distributions {
            self.distributions.entry(key).or_default().add(cost.weight as f64);
        }
        let cell = Cell { cost, first_time: time, first_tid: thread.tid };
        // A record without a time counts at the start.
        if time == 0 || time == u64::MAX {
            return self.push(key, cell);
        }
        let end = time.saturating_add(observation.duration);
        self.span = self.span.including(Span { first: time, last: end });
        if self.detail.slicing == Slicing::None {
            self.push(key, cell);
        } else if self.detail.slicing == Slicing::Each {
            self.listed.push((Key { time, ..key }, cell));
        } else if self.latest_slice.start <= time && end < self.latest_slice.end {
            self.push(Key { time: self.latest_slice.start, ..key }, cell);
        } else {
            self.spread(key, cell, time..end);
        }
    }
}

impl Sums {
    pub(crate) fn new(detail: Detail, labels: Arc<Labels>, shards: usize) -> Sums {
        Sums {
            detail,
            labels,
            shards: Vec::from_iter((0..shards).map(|_| Cells::default())),
            listed: Vec::new(),
            instructions: Totals::default(),
            distributions: HashMap::default(),
            span: Span::EMPTY,
            slice_length: Span::EMPTY.slice_length(detail.slicing),
            latest_slice: 0..0,
        }
    }

    /// Shares a cell's weight out among the slices that `time` covers. Its count goes to the first.
    #[inline(never)]
    fn spread(&mut self, key: Key, cell: Cell, time: Range<u64>) {
        self.lengthen_slices(self.span.slice_length(self.detail.slicing));
        let mut left = cell.cost;
        let mut start = time.start;
        loop {
            let slice_start = start - start % self.slice_length;
            self.latest_slice = slice_start..slice_start.saturating_add(self.slice_length);
            let key = Key { time: slice_start, ..key };
            let end = self.latest_slice.end;
            if end >= time.end {
                return self.push(key, Cell { cost: left, ..cell });
            }
            let weight = u128::from(left.weight) * u128::from(end - start) / u128::from(time.end - start);
            self.push(key, Cell { cost: Cost { count: left.count, weight: weight as u64 }, ..cell });
            left = Cost { count: 0, weight: left.weight - weight as u64 };
            start = end;
        }
    }

    /// `length` is a multiple of the present one.
    pub(crate) fn lengthen_slices(&mut self, length: u64) {
        if length <= self.slice_length {
            return;
        }
        self.slice_length = length;
        self.latest_slice = 0..0;
        for shard in &mut self.shards {
            for (key, cell) in std::mem::take(shard).into_entries() {
                shard.add(Key { time: key.time - key.time % length, ..key }, cell);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: Key, cell: Cell) {
        let spread = u64::from(key.code_bits().wrapping_mul(0x9e37_79b9));
        let shard = (spread * self.shards.len() as u64) >> 32;
        self.shards[shard as usize].add(key, cell);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Location;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_slice_holds_the_time_that_lies_in_it(
            waits in prop::collection::vec((0..1u64 << 40, 0..1u64 << 40, 0..40u32), 1..12),
        ) {
            let waits = Vec::from_iter(waits.iter().map(|&(time, length, scale)| ((time >> scale) + 1, length >> scale)));
            let mut sums = Sums::new(Detail { slicing: Slicing::AtMost(256), ..Detail::TOTALS }, Arc::default(), 1);
            for &(time, duration) in &waits {
                sums.observe(&Observation {
                    measure: MeasureId(0),
                    thread: Thread::default(),
                    time,
                    duration,
                    cpu: 0,
                    parallelism: 1,
                    location: Location::of_label(Default::default()),
                    label: None,
                    cost: Cost { count: 1, weight: duration },
                    is_filtered: false,
                });
            }

            let cells = sums.shards.remove(0).into_entries();
            prop_assert!(cells.len() <= 256);
            let total: Cost = cells.iter().map(|(_, cell)| cell.cost).sum();
            prop_assert_eq!(total, Cost { count: waits.len() as u64, weight: waits.iter().map(|wait| wait.1).sum() });
            for (key, cell) in cells {
                let end = key.time + sums.slice_length;
                let within = waits.iter().map(|&(time, length)| end.min(time + length).saturating_sub(key.time.max(time)));
                prop_assert_eq!(cell.cost.weight, within.sum::<u64>());
            }
        }
    }
}
