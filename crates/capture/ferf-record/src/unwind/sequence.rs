//! The part of unwinding that needs time order: it follows the side-band records, and gives each sample the code that
//! its process had at the time.

use ferf_data::attr::flag;
use ferf_data::sideband::Body;
use ferf_data::write::Batch;
use ferf_data::{Endian, Record, kind};
use ferf_runtimes::Capture;
use foldhash::HashSet;

use super::hosts::Hosts;
use super::members::Members;
use super::spaces::{ProcessCode, Spaces};
use super::sweep::{Entry, Layout, Origin, Records, Sweep};
use crate::error::Result;
use crate::kernel::each_record;
use crate::notes::Notes;
use crate::short_lived::{Ledger, Method};
use crate::synthesize::Tasks;
use crate::target::{Scope, Target};
use crate::{files, lock};

/// One thing for the pool to store.
pub enum Step {
    /// A record as it is.
    Copy(Entry),
    Unwind(Entry, Option<ProcessCode>, Option<Box<Capture>>),
    UnwindBlocked(ProcessCode),
    /// Records that stand in for lost ones.
    Made(Vec<u8>),
}

pub struct Sequencer {
    layout: Layout,
    spaces: Spaces,
    pub notes: Notes,
    pub ledger: Option<Ledger>,
    /// Where whole CPUs are sampled for one command.
    members: Option<Members>,
    /// The threads that have been looked up since side-band records last went missing. `None` if none ever have.
    looked_up: Option<HashSet<i32>>,
    /// Whether running threads were described, and only then had their events switched on.
    is_attached: bool,
}

impl Sequencer {
    pub fn new(
        layout: Layout,
        notes: Notes,
        method: Option<Method>,
        target: &Target,
        describes_tasks: bool,
        hosts: Option<Hosts>,
    ) -> Result<Sequencer> {
        let command = target.threads[0];
        let name = files::text(format!("/proc/{command}/comm")).unwrap_or_default();
        Ok(Sequencer {
            layout,
            spaces: Spaces::new(hosts)?,
            notes,
            ledger: (method == Some(Method::CountThreads)).then(|| Ledger::new(command, name.as_bytes())),
            members: (method == Some(Method::SampleCpus)).then(|| Members::new(command)),
            looked_up: None,
            is_attached: describes_tasks && target.scope == Scope::Threads,
        })
    }

    /// What is to be stored of a sweep, in order.
    pub fn plan(&mut self, sweep: &Sweep) -> Vec<Step> {
        let mut steps = Vec::new();
        match sweep {
            Sweep::Described(bytes) => self.learn(bytes),
            Sweep::Snapshot(snapshot) => {
                if let Some(code) = self.spaces.code_of(snapshot.pid, None) {
                    self.notes.tally.samples += 1;
                    steps.push(Step::UnwindBlocked(code));
                }
            }
            Sweep::Records(records) => {
                // A task may map code on one CPU and run it on another.
                let mut entries = records.entries();
                entries.sort_by_key(|entry| entry.label.time);
                steps.reserve(entries.len());
                entries.iter().for_each(|entry| self.follow(records, entry, &mut steps));
                self.spaces.end_round();
                if let Some(family) = &self.notes.family {
                    lock(family).settle();
                }
            }
        }
        if let Some(hosts) = &mut self.spaces.hosts {
            hosts.prompt.adjust();
        }
        steps
    }

    fn learn(&mut self, records: &[u8]) {
        each_record([records, &[]], |bytes| {
            if let Some(record) = Record::parse(bytes, Endian::HOST) {
                self.spaces.apply(&record, false);
            }
        });
    }

    fn follow(&mut self, records: &Records, entry: &Entry, steps: &mut Vec<Step>) {
        if entry.label.origin == Origin::Gap {
            self.looked_up.get_or_insert_default().clear();
            if let Some(members) = &mut self.members {
                members.doubt_all();
            }
            return;
        }
        let Some(record) = records.record(entry) else { return };
        if record.kind == kind::SAMPLE {
            self.follow_sample(&record, entry, steps);
        } else if self.follow_side_band(&record, entry, steps) == Some(true) {
            self.notes.note(record.bytes());
            steps.push(Step::Copy(entry.clone()));
        }
    }

    fn follow_sample(&mut self, record: &Record, entry: &Entry, steps: &mut Vec<Step>) {
        let event = &self.layout.events[entry.label.event];
        let is_monotonic = event.attr.has(flag::USE_CLOCKID) && event.attr.clockid == libc::CLOCK_MONOTONIC;
        let Ok(sample) = event.sample(record) else { return };
        let (pid, tid) = (sample.stamp.pid, sample.stamp.tid);
        let has_stack = sample.user_stack.is_some_and(|copy| !copy.bytes.is_empty());
        if self.members.as_mut().is_some_and(|members| !members.owns(tid, has_stack)) {
            return;
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.sample(tid, sample.period);
        }
        self.make_up_for_gaps(pid, tid, entry.label.time, steps);
        self.notes.note_sample(entry.label.event, entry.label.represents);
        steps.push(match self.layout.opened[entry.label.event].unwound {
            Some(_) => Step::Unwind(
                entry.clone(),
                self.spaces.code_of(pid, is_monotonic.then_some(entry.label.time)),
                self.spaces
                    .hosts
                    .as_mut()
                    .and_then(|hosts| hosts.prompt.take(entry.label.time, tid))
                    .map(Box::new),
            ),
            None => Step::Copy(entry.clone()),
        });
    }

    /// Returns whether to store the record.
    fn follow_side_band(&mut self, record: &Record, entry: &Entry, steps: &mut Vec<Step>) -> Option<bool> {
        let event = &self.layout.events[entry.label.event];
        let Ok(body) = record.sideband(Some(&event.attr)) else { return Some(true) };
        let stamp = event.stamp(record).ok()?;
        if let Some(members) = &mut self.members {
            match (&body, self.layout.opened[entry.label.event].is_everywhere) {
                (Body::Lost { .. }, _) => {}
                (Body::Fork(task), true) => {
                    members.reuse(task.tid, task.parent_tid);
                    return Some(false);
                }
                (Body::Throttle { .. }, true) => {
                    // Any program may be running when the throttling ends.
                    return Some(record.kind == kind::UNTHROTTLE || members.owns(stamp.tid, true));
                }
                (_, true) => return Some(false),
                (Body::Fork(task), false) => members.admit(task.tid),
                (Body::Exit(task), false) => members.exit(task.tid),
                (_, false) => members.admit(stamp.tid),
            }
        }
        match body {
            Body::Switch { .. } | Body::Fork(_) => {
                self.make_up_for_gaps(stamp.pid, stamp.tid, entry.label.time, steps)
            }
            Body::Exit(task) => _ = self.looked_up.as_mut().map(|threads| threads.remove(&task.tid)),
            _ => {}
        }
        if let Some(looked_up) = &mut self.looked_up
            && let Body::Fork(task) = &body
        {
            looked_up.insert(task.tid);
        }
        if let Some(ledger) = &mut self.ledger {
            match body {
                Body::Comm { tid, name, .. } => ledger.rename(tid, name),
                Body::Exit(task) => {
                    if let Some(name) = self.spaces.name_of(task.tid) {
                        ledger.exit(task.tid, name.clone());
                    }
                }
                Body::Read { tid, .. } => {
                    // The count follows the header, the pid and the tid.
                    ledger.count(tid, u64::from_ne_bytes(*record.bytes().get(16..)?.first_chunk()?));
                    return Some(false);
                }
                _ => {}
            }
        }
        self.spaces.apply(record, true);
        Some(true)
    }

    /// When a thread is first met after side-band records went missing, describes it and its process from `/proc`. Its
    /// fork, its name and its mappings may all have been among them.
    fn make_up_for_gaps(&mut self, pid: i32, tid: i32, time: u64, steps: &mut Vec<Step>) {
        if self.is_attached && self.looked_up.is_none() && self.spaces.name_of(tid).is_none() {
            // It was born between the two.
            self.looked_up = Some(HashSet::default());
        }
        let Some(looked_up) = self.looked_up.as_mut().filter(|_| tid > 0) else { return };
        let threads = [pid, tid].map(|thread| looked_up.insert(thread).then_some(thread));
        if threads == [None; 2] {
            return;
        }
        let flags = self.layout.opened.iter().fold(0, |flags, event| flags | event.attr.flags);
        let mut tasks = Tasks::new(flags, true);
        let mut batch = Batch::at(&self.layout.events[0].attr, pid, time);
        for thread in threads.into_iter().flatten() {
            if self.spaces.name_of(thread).is_none() {
                Tasks::birth(&mut batch, pid, thread, time);
            }
            tasks.thread(&mut batch, pid, thread);
        }
        self.learn(batch.bytes());
        each_record([batch.bytes(), &[]], |record| self.notes.note(record));
        steps.push(Step::Made(batch.bytes().to_vec()));
    }
}
