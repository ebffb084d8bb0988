//! The processes that a recorder follows: which are still there, and which the kernel stopped showing.

use std::collections::BTreeSet;

use ferf_data::sideband::Body;
use ferf_data::{Record, misc};
use foldhash::HashMap;

use crate::processes;

/// Rings are read one after another, so a change waits this many nanoseconds for any that came before it.
const SETTLING: u64 = 3_000_000_000;
/// How many changes wait before any is looked at.
const LEAST_WAITING: usize = 1024;

enum Change {
    Fork,
    Exec(Vec<u8>),
    Map,
    Exit,
}

#[derive(Default)]
pub struct Family {
    /// Each with its time and its pid.
    waiting: Vec<(u64, i32, Change)>,
    /// How many were left waiting when some were last applied.
    left_waiting: usize,
    /// By pid. The name is that of a program which has been started and not yet mapped.
    live: HashMap<i32, Option<Vec<u8>>>,
    privileged: BTreeSet<Vec<u8>>,
    has_lost_records: bool,
}

impl Family {
    pub fn note(&mut self, time: u64, record: &Record, body: &Body) {
        let (pid, change) = match *body {
            Body::Fork(task) if task.pid == task.tid => (task.pid, Change::Fork),
            Body::Comm { pid, name, .. } if record.misc & misc::COMM_EXEC != 0 => {
                (pid, Change::Exec(name.into()))
            }
            Body::Mmap(ref map) => (map.pid, Change::Map),
            Body::Exit(task) if task.pid == task.tid => (task.pid, Change::Exit),
            Body::Lost { .. } => return self.has_lost_records = true,
            _ => return,
        };
        self.waiting.push((time, pid, change));
    }

    /// Follows each reading of all the rings, and bounds the memory.
    pub fn settle(&mut self) {
        if self.waiting.len() >= 2 * self.left_waiting + LEAST_WAITING {
            let latest = self.waiting.iter().map(|change| change.0).max().unwrap_or(0);
            // Records without times come from one thread's ring, in order.
            self.apply_until(if latest == u64::MAX { latest } else { latest.saturating_sub(SETTLING) });
        }
    }

    fn apply_until(&mut self, limit: u64) {
        self.waiting.sort_by_key(|change| change.0);
        let count = self.waiting.partition_point(|change| change.0 <= limit);
        for (_, pid, change) in self.waiting.drain(..count) {
            match change {
                Change::Fork => _ = self.live.insert(pid, None),
                Change::Exec(name) => _ = self.live.insert(pid, Some(name)),
                Change::Map => _ = self.live.entry(pid).and_modify(|unmapped| *unmapped = None),
                // The kernel takes the events away from a privileged program before it maps it, and calls that an exit.
                Change::Exit => self.privileged.extend(self.live.remove(&pid).flatten()),
            }
        }
        self.left_waiting = self.waiting.len();
    }

    /// The names of the programs that ran unseen: setuid and setgid ones, and those with file capabilities.
    pub fn privileged(&mut self) -> Vec<Vec<u8>> {
        self.apply_until(u64::MAX);
        // A program whose mappings were lost would look the same.
        if self.has_lost_records { Vec::new() } else { Vec::from_iter(self.privileged.iter().cloned()) }
    }

    /// The pids of those that still run, in order.
    pub fn running(&mut self) -> Vec<i32> {
        self.apply_until(u64::MAX);
        let mut pids = Vec::from_iter(self.live.keys().copied().filter(|&pid| processes::is_running(pid)));
        pids.sort_unstable();
        pids
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_order_in_which_rings_are_read_makes_no_difference(order in Just(Vec::from_iter(0..7u64)).prop_shuffle()) {
            let mut family = Family::default();
            family.waiting.extend(order.into_iter().map(|time| match time {
                0 => (time, 1, Change::Exec(b"make".into())),
                1 => (time, 1, Change::Map),
                2 => (time, 2, Change::Fork),
                3 => (time, 2, Change::Exec(b"sudo".into())),
                4 => (time, 2, Change::Exit),
                5 => (time, 3, Change::Fork),
                _ => (time, 1, Change::Exit),
            }));
            prop_assert_eq!(family.privileged(), [b"sudo"]);
            prop_assert_eq!(Vec::from_iter(family.live.into_keys()), [3]);
        }
    }
}
