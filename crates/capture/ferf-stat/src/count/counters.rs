//! The counters of one run: opened in their groups, switched on and off, and read.

use std::collections::BTreeMap;
use std::io::{self, Read};

use ferf_data::attr::{flag, read_format};

use super::groups::Groups;
use super::open::{Open, open_event};
use super::switches::{SchedulerEvent, Switches};
use ferf_events::error::{Doing, Result};
use ferf_events::event::{Event, Source, set};
use ferf_events::sys::EventFile;
use ferf_events::target::{ANY, Target};
use ferf_events::{Error, Notice, Notify};
use ferf_record::Options;

const NEEDS_KERNEL: &str = "To have the kernel count it, run as root or set kernel.perf_event_paranoid=1";

/// One event's count on one CPU or thread.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reading {
    /// -1 if it follows a thread from CPU to CPU.
    pub cpu: i32,
    /// -1 if it counts every thread.
    pub tid: i32,
    /// What was counted, before any scaling.
    pub value: u64,
    /// For how many nanoseconds it was meant to count.
    pub enabled: u64,
    /// For how many of those it had a hardware counter.
    pub running: u64,
}

/// One event and its counts.
#[derive(Debug, Clone, Default)]
pub struct Counter {
    pub name: String,
    pub source: Source,
    pub cgroup: Option<String>,
    /// Why this machine cannot count it, if it cannot. It then has no readings.
    pub refusal: Option<String>,
    /// Why its readings' values are not known, if they are not.
    pub gap: Option<String>,
    /// The counters of one group have the same number. They count at the same moments.
    pub group: usize,
    pub readings: Vec<Reading>,
}

/// Makes an event count, and take no samples.
pub(super) fn configure(event: &mut Event, options: &Options) {
    let attr = &mut event.attr;
    attr.sample_type = 0;
    attr.sample_period = 0;
    attr.read_format = read_format::TOTAL_TIME_ENABLED | read_format::TOTAL_TIME_RUNNING;
    set(&mut attr.flags, flag::INHERIT, event.terms.inherit.or(options.inherit).unwrap_or(true));
    if options.all_user || options.all_kernel {
        set(&mut attr.flags, flag::EXCLUDE_KERNEL, options.all_user);
        set(&mut attr.flags, flag::EXCLUDE_USER, options.all_kernel);
    }
}

/// An open event in its group.
struct Member {
    open: Open,
    /// The key of its group's leader, which may be its own.
    leader: usize,
    gap: Option<String>,
}

/// The counters of one run.
pub(super) struct Counters {
    /// By the index in [`Groups::events`].
    members: BTreeMap<usize, Member>,
    /// They have a tally for each member that the kernel would not count for this user, under the member's key.
    switches: Vec<Switches>,
}

impl Counters {
    /// An event that the machine lacks is kept, with the reason. One that is forbidden is an error.
    pub fn open(groups: &Groups, target: &Target, starts_at_exec: bool, notify: Notify) -> Result<Self> {
        let mut members: BTreeMap<usize, Member> = BTreeMap::new();
        for group in &groups.members {
            // If a leader is not supported, the next member takes its place.
            let mut leader = None;
            for &index in group {
                let event = &groups.events[index];
                let attempt = |leader: Option<usize>| {
                    let leaders = leader.map(|leader| &members[&leader].open.instances[..]);
                    open_event(event.clone(), target, leaders, starts_at_exec, notify)
                };
                let mut open = match attempt(leader) {
                    Err(error) if event.source.is_core_clock => {
                        notify(Notice::Warning(format!(
                            "{error}. Counts that are scaled up may be too large"
                        )));
                        continue;
                    }
                    result => result?,
                };
                if open.refusal.is_some() && event.is_weak && leader.is_some() {
                    open = attempt(None)?;
                }
                let own_leader = leader.filter(|_| !open.leads).unwrap_or(index);
                if !open.instances.is_empty() {
                    leader.get_or_insert(index);
                }
                members.insert(index, Member { open, leader: own_leader, gap: None });
            }
        }
        let mut counters = Counters { members, switches: Vec::new() };
        if counters.asked_for().next().is_some() && counters.asked_for().all(|open| open.refusal.is_some()) {
            let refusals =
                Vec::from_iter(counters.asked_for().filter_map(|it| it.refusal.as_deref()).take(3));
            return Err(Error::new(format_args!("No supported events found: {}", refusals.join("\n"))));
        }
        counters.tally_unseen_events(target, starts_at_exec);
        Ok(counters)
    }

    /// Has switch records stand in for the events that this user may not count, or else notes the gap.
    fn tally_unseen_events(&mut self, target: &Target, starts_at_exec: bool) {
        for inherits in [true, false] {
            let mut switches = None;
            for (&key, member) in &mut self.members {
                let Some(event) = member.open.unseen else { continue };
                if member.open.event.attr.has(flag::INHERIT) != inherits {
                    continue;
                }
                if event == SchedulerEvent::CgroupSwitch {
                    member.gap = Some(format!("it happens only in the kernel. {NEEDS_KERNEL}"));
                    continue;
                }
                match switches.get_or_insert_with(|| Switches::follow(target, inherits, starts_at_exec)) {
                    Ok(switches) => switches.add_tally(key, event, starts_at_exec),
                    Err(error) => {
                        member.gap =
                            Some(format!("the records of switches cannot be had: {error}. {NEEDS_KERNEL}"))
                    }
                }
            }
            self.switches.extend(switches.and_then(io::Result::ok));
        }
    }

    fn asked_for(&self) -> impl Iterator<Item = &Open> {
        self.members.values().map(|member| &member.open).filter(|open| !open.event.source.is_core_clock)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.asked_for().map(|open| open.event.name.as_str())
    }

    /// Starts or stops the groups whose leaders pass `test`, and says whether any did.
    pub fn set_enabled(&self, enabled: bool, test: impl Fn(&Event) -> bool) -> Result<bool> {
        let mut found = false;
        for (&key, Member { open, leader, .. }) in &self.members {
            let leader = &self.members[leader].open;
            if !leader.leads || !test(&leader.event) {
                continue;
            }
            found = true;
            if open.leads {
                let switched = open.instances.iter().try_for_each(|it| it.file.set_enabled(enabled));
                switched.doing(format_args!("switch {} on or off", open.event.name))?;
            }
            if open.unseen.is_some() {
                self.switches.iter().for_each(|switches| switches.set_enabled(key, enabled));
            }
        }
        Ok(found)
    }

    /// The counts since the start. `timer` gives the nanoseconds of an event that the kernel does not count.
    pub fn read(&self, timer: impl Fn(ferf_record::Timer) -> Option<u64>) -> Result<Vec<Counter>> {
        let mut counters = Vec::new();
        for (&key, Member { open, leader, gap }) in &self.members {
            let event = &open.event;
            let mut counter = Counter {
                name: event.name.clone(),
                source: event.source.clone(),
                cgroup: event.cgroup.clone(),
                refusal: open.refusal.clone(),
                gap: gap.clone(),
                group: *leader,
                readings: read_instances(open).doing(format_args!("read {}", event.name))?,
            };
            if let Some(value) = event.source.timer.and_then(&timer) {
                let time = value.max(1);
                counter.readings.push(Reading { cpu: ANY, tid: ANY, value, enabled: time, running: time });
            }
            if open.unseen.is_some() {
                self.fill_in_tally(key, &mut counter);
            }
            counters.push(counter);
        }
        Ok(counters)
    }

    fn fill_in_tally(&self, key: usize, counter: &mut Counter) {
        let Some(tally) = self.switches.iter().find_map(|switches| switches.tally(key)) else { return };
        for reading in &mut counter.readings {
            reading.value = tally.counts.get(&reading.tid).copied().unwrap_or(0);
            // The records come even while the event's group waits for counters.
            reading.running = reading.enabled;
        }
        if tally.is_incomplete {
            counter.gap =
                Some(format!("the records of switches came faster than they were read. {NEEDS_KERNEL}"));
        }
    }
}

/// A thread that is followed on each CPU apart still gets one reading.
fn read_instances(open: &Open) -> io::Result<Vec<Reading>> {
    let mut readings = Vec::new();
    let mut by_thread: BTreeMap<i32, Reading> = BTreeMap::new();
    for instance in &open.instances {
        let reading = Reading { cpu: instance.cpu, tid: instance.tid, ..read_file(&instance.file)? };
        if reading.cpu == ANY || reading.tid == ANY {
            readings.push(reading);
            continue;
        }
        let sum = by_thread.entry(reading.tid).or_insert(Reading {
            cpu: ANY,
            tid: reading.tid,
            ..Reading::default()
        });
        sum.value += reading.value;
        sum.running += reading.running;
        // Each is enabled wherever the thread runs.
        sum.enabled = sum.enabled.max(reading.enabled);
    }
    readings.extend(by_thread.into_values());
    Ok(readings)
}

/// The value and times of an event that [`configure`] has set up.
pub(super) fn read_file(file: &EventFile) -> io::Result<Reading> {
    // A pinned event that lost its counter reads as empty, and so as not counted.
    let mut words = [[0; 8]; 3];
    let _size = (&file.0).read(words.as_flattened_mut())?;
    let [value, enabled, running] = words.map(u64::from_ne_bytes);
    Ok(Reading { cpu: ANY, tid: ANY, value, enabled, running })
}
