//! Finds the threads that have gone to sleep, for a user who may not sample their switches.

use foldhash::HashMap;

#[derive(Clone, Copy)]
pub struct Switch {
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    /// Whether the thread left its CPU of its own accord.
    pub sleeps: bool,
}

/// The threads that have gone to sleep, and whose stacks have not been read.
#[derive(Default)]
pub struct Sleepers {
    /// By tid: each one's latest switch, on any CPU.
    latest: HashMap<i32, Switch>,
    /// Their tids, the first to fall asleep last.
    queue: Vec<i32>,
}

impl Sleepers {
    pub fn note(&mut self, switch: Switch) {
        let latest = self.latest.entry(switch.tid).or_insert(switch);
        if latest.time <= switch.time {
            *latest = switch;
        }
    }

    pub fn end_sweep(&mut self) {
        self.latest.retain(|_, switch| switch.sleeps);
        self.queue.clear();
        self.queue.extend(self.latest.keys());
        // If not all can be read, the longest waits matter most.
        self.queue.sort_unstable_by_key(|tid| std::cmp::Reverse(self.latest[tid].time));
    }

    pub fn take(&mut self) -> Option<(i32, i32)> {
        let switch = self.latest.remove(&self.queue.pop()?)?;
        Some((switch.pid, switch.tid))
    }
}
