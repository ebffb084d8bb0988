//! Which events are counted together. The kernel gives counters to all of a group or to none of it.

use std::time::{Duration, Instant};

use ferf_data::attr::flag;

use super::counters::read_file;
use ferf_events::event::{self, Event, set};
use ferf_events::sys::{self, EventFile};
use ferf_events::{Notice, Notify};

/// How long a group is given to get its counters, if others have them. The kernel rotates groups at each tick.
const PATIENCE: Duration = Duration::from_millis(12);

/// The events to count.
pub(super) struct Groups {
    /// In the order in which they were asked for.
    pub events: Vec<Event>,
    /// Each group's indices in `events`, the leader's first. An event in no group is a group of one.
    pub members: Vec<Vec<usize>>,
}

impl Groups {
    /// The groups that were written in braces.
    pub fn new(events: Vec<Event>) -> Groups {
        let mut indices = 0..;
        let members = event::groups(&events).map(|group| indices.by_ref().take(group.len()).collect());
        Groups { members: members.collect(), events }
    }

    /// Makes a weak group of the lone events with these names, on each kind of core and in each cgroup.
    pub fn join(&mut self, names: &[&str]) {
        let mut joined: Vec<Vec<usize>> = Vec::new();
        for name in names {
            let is_wanted = |group: &mut Vec<usize>| {
                let source = &self.events[group[0]].source;
                group.len() == 1 && source.is_core && source.written == *name
            };
            for index in self.members.extract_if(.., is_wanted).flatten() {
                let event = &self.events[index];
                let is_its_group = |group: &&mut Vec<usize>| {
                    let leader = &self.events[group[0]];
                    leader.source.pmu == event.source.pmu && leader.cgroup == event.cgroup
                };
                match joined.iter_mut().find(is_its_group) {
                    Some(group) => group.push(index),
                    None => joined.push(vec![index]),
                }
            }
        }
        for &index in joined.iter().flatten() {
            self.events[index].is_weak = true;
        }
        self.members.extend(joined);
    }

    /// Splits the weak groups that would never count, and keeps as many of their first events together as can be.
    ///
    /// The kernel opens any group that fits an idle PMU, even if the NMI watchdog holds one of the counters for good.
    pub fn split_oversized(&mut self, notify: Notify) {
        for mut group in std::mem::take(&mut self.members) {
            let is_weak = group.iter().all(|&index| self.events[index].is_weak);
            while !group.is_empty() {
                let mut size = group.len();
                while is_weak && size > 1 && !self.gets_counters(&group[..size]) {
                    size -= 1;
                }
                let rest = group.split_off(size);
                if let Some(&next) = rest.first() {
                    let name = &self.events[next].name;
                    notify(Notice::Detail(format!(
                        "{name}: too few counters are free, so it leaves its group"
                    )));
                }
                self.members.push(std::mem::replace(&mut group, rest));
            }
        }
    }

    /// Tries a group on a thread of our own. What cannot be tried is taken to work.
    fn gets_counters(&self, group: &[usize]) -> bool {
        let events = Vec::from_iter(group.iter().map(|&index| &self.events[index]));
        if !events.iter().any(|event| event.source.is_core) {
            return true;
        }
        let trial = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || try_on_this_thread(&events));
            thread.ok()?.join().ok()?
        });
        trial.unwrap_or(true)
    }
}

/// Whether the events get counters as a group, less those that cannot be opened in it. The thread is moved to their CPUs.
fn try_on_this_thread(events: &[&Event]) -> Option<bool> {
    let mut files: Vec<EventFile> = Vec::new();
    let mut cpu = ferf_events::target::ANY;
    if let Some(cpus) = &events[0].cpus {
        cpu = cpus.iter().find(|&cpu| sys::run_on(&[cpu]).is_ok())?;
    }
    for event in events {
        let mut attr = event.attr.clone();
        set(&mut attr.flags, flag::INHERIT, false);
        set(&mut attr.flags, flag::DISABLED, files.is_empty());
        if !sys::sees_kernel() {
            attr.flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        }
        files.extend(sys::open_event(&attr, 0, cpu, files.first(), 0));
    }
    let [leader, _, ..] = &files[..] else { return None };
    leader.set_enabled(true).ok()?;
    let start = Instant::now();
    loop {
        let has_waited = start.elapsed() > PATIENCE;
        let has_run = read_file(leader).ok()?.running > 0;
        if has_run || has_waited {
            return Some(has_run);
        }
    }
}
