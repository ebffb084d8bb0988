//! Accounts for processes that end before their first sample.
//!
//! An inherited event starts each child with a whole period to go, so a job of many short processes goes mostly unseen.
//! Whole CPUs have no such blind spot: a user who may sample them does, and the samples of other programs are dropped.
//! For anyone else the kernel reports each thread's exact count at its exit, and what its samples lack is added up by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferf_data::Attr;
use ferf_data::attr::{flag, software};
use foldhash::HashMap;

use crate::target::{Scope, Target};
use crate::{CallGraph, Delay, Options, sys};

/// Sampling a CPU copies the stacks of whatever else runs there. On a larger machine that would cost too many too much.
const MOST_CPUS: usize = 32;
/// How many threads are remembered after their exit, at least.
const REMEMBERED_EXITS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    SampleCpus,
    CountThreads,
}

impl Method {
    pub fn choose(options: &Options, target: &Target) -> Option<Method> {
        let applies = options.sees_short_processes
            && target.scope != Scope::Cpus
            && !target.is_per_thread()
            && options.events.is_empty()
            && options.delay == Delay::None
            && matches!(options.call_graph, Some(CallGraph::Unwind { .. }));
        let may_sample_cpus = || {
            let probe = Attr::software(software::DUMMY, flag::DISABLED);
            target.online.first().is_some_and(|&cpu| sys::open_event(&probe, -1, cpu, None, 0).is_ok())
        };
        applies.then(|| {
            match target.scope == Scope::Command && target.online.len() <= MOST_CPUS && may_sample_cpus() {
                true => Method::SampleCpus,
                false => Method::CountThreads,
            }
        })
    }
}

/// For [`Method::CountThreads`]: what the command's threads cost, by their samples and by the kernel's count.
#[derive(Default)]
pub struct Ledger {
    /// The names of the latest threads to exit, and of those before them. The kernel reports an exit first, and only then
    /// the thread's count and the samples that are taken while its memory is freed.
    exited: [HashMap<i32, Arc<[u8]>>; 2],
    /// The names of the threads that have exited, until their count comes.
    uncounted: HashMap<i32, Arc<[u8]>>,
    /// The weight of each thread's samples, until its count comes.
    sampled: HashMap<i32, u64>,
    /// Counts less samples. It can be negative, since the kernel lets related threads finish each other's periods.
    missing: BTreeMap<Arc<[u8]>, i64>,
    /// The sum of the counts that have come.
    counted: u64,
    /// The target's first thread.
    command_tid: i32,
    command_name: Arc<[u8]>,
    is_command_counted: bool,
}

impl Ledger {
    /// `name` is what the thread `command` is called now.
    pub fn new(command: i32, name: &[u8]) -> Ledger {
        Ledger { command_tid: command, command_name: name.into(), ..Ledger::default() }
    }

    pub fn rename(&mut self, tid: i32, name: &[u8]) {
        if tid == self.command_tid {
            self.command_name = name.into();
        }
    }

    pub fn exit(&mut self, tid: i32, name: Arc<[u8]>) {
        if self.exited[0].len() >= REMEMBERED_EXITS {
            self.exited.swap(0, 1);
            self.exited[0].clear();
        }
        self.exited[0].insert(tid, name.clone());
        self.uncounted.insert(tid, name);
    }

    fn name_of_exited(&self, tid: i32) -> Option<&Arc<[u8]>> {
        self.exited.iter().find_map(|exited| exited.get(&tid))
    }

    pub fn sample(&mut self, tid: i32, weight: u64) {
        *self.sampled.entry(tid).or_default() += weight;
    }

    /// A thread has one count for each CPU.
    pub fn count(&mut self, tid: i32, count: u64) {
        let name = self.name_of_exited(tid).unwrap_or(&self.command_name).clone();
        let sampled = self.sampled.remove(&tid).unwrap_or(0);
        *self.missing.entry(name).or_default() += count as i64 - sampled as i64;
        self.counted += count;
        self.uncounted.remove(&tid);
        self.is_command_counted |= tid == self.command_tid;
    }

    /// The name for what has no count of its own.
    ///
    /// Only inherited events report a count, and related threads trade their events at switches. So if the first thread
    /// has a count, another one has ended with the events that we opened.
    fn name_of_uncounted(&self) -> &Arc<[u8]> {
        match self.uncounted.values().next() {
            Some(name) if self.is_command_counted && self.uncounted.len() == 1 => name,
            _ => &self.command_name,
        }
    }

    /// What no sample stands for, by the name of its threads. `total` is the kernel's count for all of them.
    pub fn finish(mut self, total: u64) -> Vec<(Vec<u8>, u64)> {
        let sampled: u64 = self.sampled.values().sum();
        let name = self.name_of_uncounted().clone();
        *self.missing.entry(name).or_default() += total as i64 - (self.counted + sampled) as i64;
        let positive = self.missing.into_iter().filter(|&(_, missing)| missing > 0);
        positive.map(|(name, missing)| (name.to_vec(), missing as u64)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_samples_lack_goes_to_the_name_that_used_it() {
        let mut ledger = Ledger::new(1, b"sh");
        ledger.rename(1, b"make");
        ledger.sample(1, 1000);
        for tid in 2..5002 {
            ledger.sample(tid, 1000);
            ledger.exit(tid, b"cc"[..].into());
            ledger.count(tid, 1200);
            ledger.count(tid, 100);
        }
        assert!(
            ledger.exited.iter().all(|exited| exited.len() <= REMEMBERED_EXITS) && ledger.sampled.len() == 1
        );
        assert_eq!(ledger.finish(5000 * 1300 + 1050), [(b"cc".to_vec(), 5000 * 300), (b"make".to_vec(), 50)]);
    }

    #[test]
    fn the_thread_that_ends_with_our_own_events_keeps_its_time() {
        for (counted, count) in [(1, 10), (2, 900)] {
            let mut ledger = Ledger::new(1, b"sh");
            ledger.exit(2, b"dd"[..].into());
            ledger.exit(1, b"sh"[..].into());
            ledger.count(counted, count);
            assert_eq!(ledger.finish(910), [(b"dd".to_vec(), 900), (b"sh".to_vec(), 10)]);
        }
    }
}
