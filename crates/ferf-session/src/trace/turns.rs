//! Which queue is decoded next, so that the samples of all come out in the order of their times.

/// A queue, and how far it may go before another is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Turn {
    pub queue: usize,
    /// Its turn ends at its first sample that is no earlier than this.
    pub until: u64,
}

/// The queues that have a sample ready, each with that sample's time on the hardware's clock.
///
/// It is a binary heap. The standard one would do, but for equal times: they are frequent, since a trace's clock
/// moves in steps, and their order, which shows in the output, follows from how the hole at the top is filled.
#[derive(Default)]
pub(crate) struct Turns(Vec<(u64, usize)>);

impl Turns {
    #[inline]
    pub fn add(&mut self, queue: usize, time: u64) {
        self.0.push((time, queue));
        self.lift(self.0.len() - 1);
    }

    /// Takes out the earliest queue, if it is earlier than `limit`.
    #[inline]
    pub fn next(&mut self, limit: u64) -> Option<Turn> {
        let heap = &mut self.0;
        let &(_, queue) = heap.first().filter(|first| first.0 < limit)?;
        let (last, mut hole) = (heap.len() - 1, 0);
        while 2 * hole < last {
            let left = 2 * hole + 1;
            let child = left + usize::from(left < last && heap[left + 1].0 <= heap[left].0);
            heap[hole] = heap[child];
            hole = child;
        }
        heap.swap_remove(hole);
        if hole < last {
            self.lift(hole);
        }
        Some(Turn { queue, until: self.0.first().map_or(limit, |next| next.0.saturating_add(1).min(limit)) })
    }

    #[inline]
    fn lift(&mut self, mut at: usize) {
        while at > 0 && self.0[(at - 1) / 2].0 > self.0[at].0 {
            self.0.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn queues_before_the_limit_come_out_once_and_in_order(times in prop::collection::vec(0..9u64, 0..20), limit in 0..10u64) {
            let mut turns = Turns::default();
            times.iter().enumerate().for_each(|(queue, &time)| turns.add(queue, time));
            let mut order: Vec<usize> = std::iter::from_fn(|| turns.next(limit)).map(|turn| turn.queue).collect();
            prop_assert!(order.is_sorted_by_key(|&queue| times[queue]));
            order.sort();
            prop_assert!(order.into_iter().eq((0..times.len()).filter(|&queue| times[queue] < limit)));
        }
    }
}
