//! The first step, in order: whatever can be numbered without reading a binary.

use ferf_data::attr::{event_type, flag};
use ferf_data::feature::id;
use ferf_data::sideband::Body;
use ferf_data::{CpuMode, Error, kind, misc};
use ferf_session::Item;

use super::threads::{Ids, Threads};
use super::{HOST, Options};
use crate::row::{self, Row};

/// What a [`Sequencer`] tells a [`Resolver`](super::Resolver) about an item.
pub struct Note {
    /// They come before the sample's. Nearly always there are none.
    pub(super) rows: Vec<Row<'static>>,
    pub(super) sample: Option<SampleIds>,
}

#[derive(Clone, Copy)]
pub(super) struct SampleIds {
    pub sample: u64,
    pub event: u64,
    pub task: Ids,
}

/// Numbers events, threads, their names, samples and context switches.
pub struct Sequencer {
    options: Options,
    threads: Threads,
    /// By index in the header; 0 until it has a row.
    event_ids: Vec<u64>,
    events: u64,
    samples: u64,
    switches: u64,
    has_machine: bool,
}

impl Sequencer {
    /// Before the first record.
    pub fn new(options: Options) -> Sequencer {
        let (threads, event_ids) = (Threads::new(), Vec::new());
        Sequencer { options, threads, event_ids, events: 0, samples: 0, switches: 0, has_machine: false }
    }

    /// Must see every item. Returns a note for a sample or context switch that is wanted and makes rows.
    #[inline]
    pub fn select(&mut self, item: &Item, is_wanted: bool) -> Result<Option<Note>, Error> {
        let events = &item.header().events;
        if self.event_ids.len() < events.len() {
            let new = &events[self.event_ids.len()..];
            self.threads.marks_execs |= new.iter().any(|event| event.attr.has(flag::COMM_EXEC));
            self.event_ids.resize(events.len(), 0);
        }
        if item.record.kind != kind::SAMPLE {
            return self.follow(item, is_wanted);
        }
        let is_left_out = |&index: &usize| {
            matches!(item.record.cpu_mode(), CpuMode::GuestKernel | CpuMode::GuestUser)
                || (events[index].attr.kind == event_type::TRACEPOINT && !self.options.tracepoints)
        };
        let Some(index) =
            item.event_index().filter(|index| is_wanted && item.is_sample() && !is_left_out(index))
        else {
            self.threads.meet(item.task.pid, item.task.tid);
            return Ok(None);
        };

        let mut rows = Vec::new();
        if self.event_ids[index] == 0 {
            self.events += 1;
            self.event_ids[index] = self.events;
            let name = (self.options.name_event)(item, index).into();
            rows.push(Row::Event(row::Event { id: self.events, name }));
            self.add_machine(&mut rows);
        }
        let task = self.threads.export(item.task.pid, item.task.tid, &mut rows);
        self.samples += 1;
        Ok(Some(Note {
            rows,
            sample: Some(SampleIds { sample: self.samples, event: self.event_ids[index], task }),
        }))
    }

    fn add_machine(&mut self, rows: &mut Vec<Row<'static>>) {
        if !std::mem::replace(&mut self.has_machine, true) {
            rows.push(Row::Machine(row::Machine { id: HOST, pid: -1, ..Default::default() }));
        }
    }

    #[inline(never)]
    fn follow(&mut self, item: &Item, is_wanted: bool) -> Result<Option<Note>, Error> {
        let is_kernel = matches!(item.record.cpu_mode(), CpuMode::Kernel | CpuMode::GuestKernel);
        match item.sideband()? {
            Body::Mmap(mmap) if !is_kernel => self.threads.meet(mmap.pid, mmap.tid),
            Body::Namespaces { pid, tid, .. } => self.threads.meet(pid, tid),
            Body::Comm { pid, tid, name } => {
                let is_exec = item.record.misc & misc::COMM_EXEC != 0;
                self.threads.rename(pid, tid, name, item.stamp()?.time, is_exec);
            }
            Body::Fork(task) => self.threads.fork(&task, item.stamp()?.time),
            Body::Exit(task) if !item.header().features.has(id::AUXTRACE) => self.threads.remove(task.tid),
            Body::Switch { other } if is_wanted => return self.switch(item, other),
            _ => {}
        }
        Ok(None)
    }

    fn switch(&mut self, item: &Item, other: Option<(i32, i32)>) -> Result<Option<Note>, Error> {
        let (stamp, mut rows) = (item.stamp()?, Vec::new());
        self.add_machine(&mut rows);
        let mut has_work = false;
        let [own, other] = [Some((stamp.pid, stamp.tid)), other].map(|task| {
            let Some((pid, tid)) = task.filter(|&(_, tid)| self.threads.is_named(tid)) else {
                return Ids::default();
            };
            has_work |= tid != 0;
            self.threads.export(pid, tid, &mut rows)
        });
        // A switch between the idle thread and unknown ones says nothing.
        if has_work {
            let has = |bit| item.record.misc & bit != 0;
            let (leaving, entering, flags) = match (has(misc::SWITCH_OUT), has(misc::SWITCH_OUT_PREEMPT)) {
                (false, _) => (other, own, 0),
                (true, false) => (own, other, 1),
                (true, true) => (own, other, 3),
            };
            self.switches += 1;
            rows.push(Row::ContextSwitch(row::ContextSwitch {
                id: self.switches,
                machine_id: HOST,
                time: stamp.time,
                cpu: stamp.cpu as i32,
                thread_out_id: leaving.thread,
                comm_out_id: leaving.command,
                thread_in_id: entering.thread,
                comm_in_id: entering.command,
                flags,
            }));
        }
        Ok((!rows.is_empty()).then_some(Note { rows, sample: None }))
    }
}
