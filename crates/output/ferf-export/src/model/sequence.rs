//! The first step, in order: numbers events, threads, samples and context switches.

use std::borrow::Cow;

use ferf_data::attr::event_type;
use ferf_data::feature::id;
use ferf_data::sideband::Body;
use ferf_data::{Error, kind, misc};
use ferf_profile::Unit;
use ferf_session::Item;

use super::threads::{IDLE, TaskIds, Threads};
use super::{HOST, Options};
use crate::row::{self, Row};

/// What the [`Sequencer`] made of one item.
pub struct Note {
    /// The rows that are complete already. They come before the sample's.
    pub(super) rows: Vec<Row<'static>>,
    pub(super) sample: Option<SampleIds>,
}

/// The ids that a sample gets in order.
#[derive(Clone, Copy)]
pub(super) struct SampleIds {
    pub sample: u64,
    pub event: u64,
    pub task: TaskIds,
}

/// Follows a recording's items in order, and gives ids to what is exported.
#[derive(Default)]
pub struct Sequencer {
    options: Options,
    threads: Threads,
    /// The pid, tid and ids of the latest sample, until a side-band record comes. Most samples repeat them.
    latest_task: Option<(i32, i32, TaskIds)>,
    /// By event index; 0 until the event has a row.
    event_ids: Vec<u64>,
    has_machine: bool,
    /// The last id of each table.
    events: u64,
    samples: u64,
    switches: u64,
}

impl Sequencer {
    /// Starts with no rows.
    pub fn new(options: Options) -> Sequencer {
        Sequencer { options, threads: Threads::new(), ..Sequencer::default() }
    }

    /// Must see every item. A sample or a context switch makes rows only if it `is_wanted`.
    #[inline]
    pub fn select(&mut self, item: &Item, is_wanted: bool) -> Result<Option<Note>, Error> {
        match item.record.kind {
            kind::SAMPLE => Ok(self.sample(item, is_wanted)),
            kind::SWITCH | kind::SWITCH_CPU_WIDE if is_wanted => self.switch(item),
            kind::COMM | kind::FORK | kind::EXIT | kind::MMAP | kind::MMAP2 | kind::NAMESPACES => {
                self.follow(item).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    #[inline]
    fn sample(&mut self, item: &Item, is_wanted: bool) -> Option<Note> {
        let (index, pid, tid) = (item.event_index()?, item.task.pid, item.task.tid);
        let is_tracepoint = item.event()?.attr.kind == event_type::TRACEPOINT;
        if !is_wanted || !item.is_sample() || (is_tracepoint && !self.options.tracepoints) {
            self.threads.meet(pid, tid);
            return None;
        }
        let mut rows = Vec::new();
        let event = self.event_id(item, index, &mut rows);
        self.add_machine(&mut rows);
        let task = match self.latest_task {
            Some((latest_pid, latest_tid, ids)) if (latest_pid, latest_tid) == (pid, tid) => ids,
            _ => self.threads.ids(pid, tid, &mut rows),
        };
        self.latest_task = Some((pid, tid, task));
        self.samples += 1;
        Some(Note { rows, sample: Some(SampleIds { sample: self.samples, event, task }) })
    }

    #[inline]
    fn event_id(&mut self, item: &Item, index: usize, rows: &mut Vec<Row<'static>>) -> u64 {
        if self.event_ids.len() <= index {
            self.event_ids.resize(index + 1, 0);
        }
        if self.event_ids[index] == 0 {
            self.events += 1;
            self.event_ids[index] = self.events;
            let name = Cow::from(item.event_name(index));
            let unit = Unit::of(&item.header().events[index].attr).name();
            rows.push(Row::Event(row::Event { id: self.events, measure: name.clone(), name, unit }));
        }
        self.event_ids[index]
    }

    fn add_machine(&mut self, rows: &mut Vec<Row<'static>>) {
        if !std::mem::replace(&mut self.has_machine, true) {
            rows.push(Row::Machine(row::Machine { id: HOST, pid: -1, ..Default::default() }));
        }
    }

    /// A switch is a row if it involves a named thread other than the idle one. A side without a name is 0.
    fn switch(&mut self, item: &Item) -> Result<Option<Note>, Error> {
        let Body::Switch { other } = item.sideband()? else { return Ok(None) };
        let (stamp, mut rows, mut is_of_interest) = (item.stamp()?, Vec::new(), false);
        self.add_machine(&mut rows);
        let [own, other] = [Some((stamp.pid, stamp.tid)), other].map(|side| match side {
            Some((pid, tid)) if self.threads.is_named(tid) => {
                is_of_interest |= tid != IDLE;
                self.threads.ids(pid, tid, &mut rows)
            }
            _ => TaskIds::default(),
        });
        if is_of_interest {
            let has = |bit: u16| item.record.misc & bit != 0;
            let (leaving, coming, flags) = match has(misc::SWITCH_OUT) {
                true if has(misc::SWITCH_OUT_PREEMPT) => (own, other, 3),
                true => (own, other, 1),
                false => (other, own, 0),
            };
            self.switches += 1;
            rows.push(Row::ContextSwitch(row::ContextSwitch {
                id: self.switches,
                machine_id: HOST,
                time: stamp.time,
                cpu: stamp.cpu as i32,
                thread_out_id: leaving.thread,
                comm_out_id: leaving.command,
                thread_in_id: coming.thread,
                comm_in_id: coming.command,
                flags,
            }));
        }
        Ok((!rows.is_empty()).then_some(Note { rows, sample: None }))
    }

    /// Takes in a record that tells of a thread.
    fn follow(&mut self, item: &Item) -> Result<(), Error> {
        self.latest_task = None;
        let time = item.stamp()?.time;
        match item.sideband()? {
            Body::Comm { pid, tid, name } => {
                self.threads.rename(pid, tid, name, time, item.record.misc & misc::COMM_EXEC != 0)
            }
            Body::Fork(task) => {
                self.threads.fork([task.pid, task.tid], [task.parent_pid, task.parent_tid], time)
            }
            // A hardware trace can still show a thread's last instructions after its exit.
            Body::Exit(task) if !item.header().features.has(id::AUXTRACE) => self.threads.exit(task.tid),
            Body::Exit(_) => {}
            _ => self.threads.meet(item.task.pid, item.task.tid),
        }
        Ok(())
    }
}
