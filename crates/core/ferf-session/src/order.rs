//! perf's time order, which is not a global sort.
//!
//! The recorder copies each CPU's buffer in turn, and ends each pass with a round marker. A later pass can
//! still bring records older than this one's latest, but none older than the previous one's. So the end of a
//! round releases what is no later than the previous round's latest time. Equal times keep the order of
//! their arrival, and a record that comes too late is released late.

use std::collections::VecDeque;

/// Holds items until they are safe to release in time order.
pub(crate) struct RoundQueue<T> {
    /// The first `released` are sorted and may go; the rest wait.
    items: VecDeque<(u64, T)>,
    released: usize,
    /// The latest time that was waiting when the last round ended.
    horizon: u64,
    last_released_time: u64,
    /// How many items came after a later one had been released.
    pub late: u64,
}

impl<T> RoundQueue<T> {
    pub fn new() -> Self {
        RoundQueue { items: VecDeque::new(), released: 0, horizon: 0, last_released_time: 0, late: 0 }
    }

    #[inline]
    pub fn push(&mut self, time: u64, item: T) {
        self.late += u64::from(time < self.last_released_time);
        self.items.push_back((time, item));
    }

    pub fn end_round(&mut self) {
        if let Some(latest) = self.release_up_to(self.horizon) {
            self.horizon = latest;
        }
    }

    /// Releases what is earlier than `time`, when nothing that is still to come can be.
    pub fn release_before(&mut self, time: u64) {
        self.release_up_to(time.saturating_sub(1));
    }

    pub fn end_input(&mut self) {
        self.release_up_to(u64::MAX);
    }

    /// Returns the latest time that was waiting.
    fn release_up_to(&mut self, limit: u64) -> Option<u64> {
        let waiting = &mut self.items.make_contiguous()[self.released..];
        // The standard stable sort finds the runs that are already sorted, one for each CPU, and merges them.
        waiting.sort_by_key(|&(time, _)| time);
        let count = waiting.partition_point(|&(time, _)| time <= limit);
        if let Some(&(time, _)) = waiting[..count].last() {
            self.last_released_time = time;
        }
        self.released += count;
        waiting.last().map(|&(time, _)| time)
    }

    /// The item that is `ahead` places behind the next.
    #[inline]
    pub fn peek(&self, ahead: usize) -> Option<&T> {
        self.items.get(ahead).map(|(_, item)| item)
    }

    /// Removes released items for as long as `takes` them. It is given the time of each.
    #[inline(always)]
    pub fn pop_while(&mut self, mut takes: impl FnMut(u64, &T) -> bool) {
        let (front, _) = self.items.as_slices();
        let count = front.iter().take(self.released).take_while(|(time, item)| takes(*time, item)).count();
        self.items.drain(..count);
        self.released -= count;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.released = self.released.checked_sub(1)?;
        self.items.pop_front().map(|(_, item)| item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each item's time and number of arrival, in the order of release, and how many were late.
    fn order(rounds: &[Vec<u64>]) -> (Vec<(u64, usize)>, u64) {
        let (mut queue, mut out, mut arrivals) = (RoundQueue::new(), Vec::new(), 0..);
        for round in rounds {
            round.iter().for_each(|&time| queue.push(time, (time, arrivals.next().unwrap())));
            queue.end_round();
            out.extend(std::iter::from_fn(|| queue.pop()));
        }
        queue.end_input();
        out.extend(std::iter::from_fn(|| queue.pop()));
        (out, queue.late)
    }

    fn times(rounds: &[Vec<u64>]) -> Vec<u64> {
        order(rounds).0.into_iter().map(|(time, _)| time).collect()
    }

    #[test]
    fn a_record_two_rounds_behind_stays_late() {
        let rounds = [vec![10, 30], vec![20, 40], vec![15, 50]];
        assert_eq!(times(&rounds), [10, 20, 30, 15, 40, 50]);
        assert_eq!(order(&rounds).1, 1);
    }

    #[test]
    fn an_empty_round_still_releases_the_one_before() {
        assert_eq!(times(&[vec![10, 30], vec![], vec![20]]), [10, 30, 20]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_a_recorder_can_write_comes_out_stably_sorted(
            steps in prop::collection::vec(prop::collection::vec(0..6u64, 0..8), 0..8),
        ) {
            // No record is older than the latest of the round before the previous one.
            let (mut floor, mut latest, mut rounds) = (1, 1, Vec::new());
            for step in steps {
                let round: Vec<u64> = step.iter().map(|offset| floor + offset).collect();
                floor = latest;
                latest = round.iter().copied().fold(latest, u64::max);
                rounds.push(round);
            }
            let mut expected: Vec<(u64, usize)> = rounds.iter().flatten().copied().zip(0..).collect();
            expected.sort();
            prop_assert_eq!(order(&rounds), (expected, 0));
        }

        #[test]
        fn nothing_is_lost_or_repeated(
            rounds in prop::collection::vec(prop::collection::vec(1..20u64, 0..8), 0..8),
        ) {
            let mut arrivals: Vec<usize> = order(&rounds).0.into_iter().map(|(_, arrival)| arrival).collect();
            arrivals.sort();
            prop_assert_eq!(arrivals, (0..rounds.iter().flatten().count()).collect::<Vec<_>>());
        }
    }
}
