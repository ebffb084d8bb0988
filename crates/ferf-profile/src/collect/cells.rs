//! Costs by slice of time. Slices double in length as a recording goes on, so memory does not grow with it.

use foldhash::HashMap;

use crate::profile::{Cost, Key};

const MOST_SLICES: u64 = 256;
/// The shortest slice is about 65 µs.
const LEAST_BITS: u32 = 16;

/// How finely time is told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resolution {
    None,
    Slices,
    /// A wait then counts whole at its start.
    Nanoseconds,
}

pub struct Cells {
    resolution: Resolution,
    pub bits: u32,
    pub costs: HashMap<Key, Cost>,
}

impl Cells {
    pub fn new(resolution: Resolution) -> Cells {
        let bits = if resolution == Resolution::Slices { LEAST_BITS } else { 0 };
        Cells { resolution, bits, costs: HashMap::default() }
    }

    #[inline]
    pub fn add_sample(&mut self, key: Key, time: u64, weight: u64) {
        let slice = self.slice_of(time);
        self.costs.entry(Key { slice, ..key }).or_default().add(Cost { count: 1, weight });
    }

    /// Gives each slice its share of the time from `start` to `end`.
    pub fn add_wait(&mut self, key: Key, start: u64, end: u64) {
        if self.resolution != Resolution::Slices || end <= start {
            return self.add_sample(key, start, end.saturating_sub(start));
        }
        let (last, first) = (self.slice_of(end - 1), start >> self.bits);
        for slice in first..=last {
            let until = if slice == last { end } else { (slice + 1) << self.bits };
            let cost = Cost { count: (slice == first).into(), weight: until - start.max(slice << self.bits) };
            self.costs.entry(Key { slice, ..key }).or_default().add(cost);
        }
    }

    #[inline]
    fn slice_of(&mut self, time: u64) -> u64 {
        match self.resolution {
            Resolution::None => return 0,
            Resolution::Slices if time >> self.bits >= MOST_SLICES => self.widen(time),
            _ => {}
        }
        time >> self.bits
    }

    #[cold]
    fn widen(&mut self, time: u64) {
        let more = ((time >> self.bits) / MOST_SLICES).ilog2() + 1;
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
        fn each_slice_holds_its_share_of_each_wait(
            waits in prop::collection::vec((0..1u64 << 40, 0..1u64 << 40, 0..40u32), 1..12)
        ) {
            let waits = Vec::from_iter(waits.iter().map(|&(start, length, scale)| (start >> scale, (start + length) >> scale)));
            let mut cells = Cells::new(Resolution::Slices);
            let key = Key { is_baseline: false, series: 0, thread: 0, node: 0, slice: 0 };
            waits.iter().for_each(|&(start, end)| cells.add_wait(key, start, end));

            prop_assert_eq!(cells.costs.values().map(|cost| cost.count).sum::<u64>(), waits.len() as u64);
            prop_assert!(cells.costs.keys().all(|key| key.slice < MOST_SLICES));
            for slice in 0..MOST_SLICES {
                let (from, to) = (slice << cells.bits, (slice + 1) << cells.bits);
                let share: u64 = waits.iter().map(|&(start, end)| end.min(to).saturating_sub(start.max(from))).sum();
                prop_assert_eq!(cells.costs.get(&Key { slice, ..key }).map_or(0, |cost| cost.weight), share);
            }
        }
    }
}
