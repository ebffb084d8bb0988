//! Costs by slice of time. Slices double in length as a recording goes on, so memory does not grow with it.

use ferf_session::stack::{Stack, TextId};
use foldhash::HashMap;

use crate::profile::Cost;

const MOST_SLICES: u64 = 256;
/// The shortest slice is about 65 µs.
const LEAST_BITS: u32 = 16;

/// How finely time is told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    None,
    Slices,
    Nanoseconds,
}

/// A thread for as long as it has one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    pub comm: TextId,
}

/// Which samples count as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    /// The index in the header.
    pub event: u16,
    pub thread: Thread,
    pub stack: Stack,
    /// The time on the recording's clock, shifted right by [`Cells::bits`].
    pub slice: u64,
}

/// One thread's costs. Slices are counted from the clock's zero, so the cells of all threads can be joined.
pub struct Cells {
    pub resolution: Resolution,
    pub bits: u32,
    pub costs: HashMap<Key, Cost>,
    /// Nanoseconds. `first` is above `last` until there has been a time.
    first: u64,
    last: u64,
}

/// How many bits the slices of a span of time need, for there to be no more than [`MOST_SLICES`].
pub fn slice_bits(resolution: Resolution, first: u64, last: u64) -> u32 {
    match resolution {
        Resolution::None | Resolution::Nanoseconds => 0,
        Resolution::Slices => {
            (LEAST_BITS..63).find(|bits| (last >> bits) - (first >> bits) < MOST_SLICES).unwrap_or(63)
        }
    }
}

impl Cells {
    pub fn new(resolution: Resolution) -> Cells {
        Cells {
            resolution,
            bits: slice_bits(resolution, 0, 0),
            costs: HashMap::default(),
            first: u64::MAX,
            last: 0,
        }
    }

    /// The first and the last time, if any record had one.
    pub fn span(&self) -> Option<(u64, u64)> {
        (self.first <= self.last).then_some((self.first, self.last))
    }

    /// Widens the span to hold a record's time, and returns that. A record without a time gets 0, and so counts at
    /// the start.
    #[inline]
    fn note_time(&mut self, time: u64) -> u64 {
        if time == 0 || time == u64::MAX {
            return 0;
        }
        self.first = self.first.min(time);
        self.last = self.last.max(time);
        if self.resolution == Resolution::Slices
            && (self.last >> self.bits) - (self.first >> self.bits) >= MOST_SLICES
        {
            self.widen();
        }
        time
    }

    #[inline]
    pub fn add_sample(&mut self, key: Key, time: u64, weight: u64) {
        let time = self.note_time(time);
        let slice = if self.resolution == Resolution::None { 0 } else { time >> self.bits };
        self.costs.entry(Key { slice, ..key }).or_default().add(Cost { count: 1, weight });
    }

    #[cold]
    fn widen(&mut self) {
        let more = slice_bits(self.resolution, self.first, self.last) - self.bits;
        self.bits += more;
        for (key, cost) in self.costs.drain().collect::<Vec<_>>() {
            self.costs.entry(Key { slice: key.slice >> more, ..key }).or_default().add(cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_slice_holds_its_own_samples(times in prop::collection::vec((0..1u64 << 40, 0..40u32), 1..12)) {
            let times = Vec::from_iter(times.iter().map(|&(time, scale)| (time >> scale) + 1));
            let mut cells = Cells::new(Resolution::Slices);
            let thread = Thread { pid: 1, tid: 1, comm: TextId::default() };
            let stack = Stack { leaf: Default::default(), callers: Default::default() };
            let key = Key { event: 0, thread, stack, slice: 0 };
            times.iter().for_each(|&time| cells.add_sample(key, time, time));

            let slices = cells.first >> cells.bits..(cells.first >> cells.bits) + MOST_SLICES;
            prop_assert!(cells.costs.keys().all(|key| slices.contains(&key.slice)));
            for slice in slices {
                let share: u64 = times.iter().filter(|&time| time >> cells.bits == slice).sum();
                prop_assert_eq!(cells.costs.get(&Key { slice, ..key }).map_or(0, |cost| cost.weight), share);
            }
        }
    }
}
