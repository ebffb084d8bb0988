//! The trace of one CPU or thread: whose it is at each moment, and how far it may run before the next record.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::Stamp;
use ferf_hwpackets::pt::{Pause, Placement};
use ferf_machine::Machine;

use super::code::{Code, CodeVersion, Shared};
use super::info::Switches;
use super::reader::Reader;
use super::samples::{Samples, ThreadId, Track};
use crate::{Buffer, Decoded, WorkerPool};

/// What is known of the record that the queues are catching up with.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// Steps before this TSC precede it. `u64::MAX` runs a queue to its end.
    pub limit: u64,
    /// It takes the thread off this CPU.
    pub switched_cpu: Option<i32>,
    /// It ends this thread.
    pub exited_tid: Option<i32>,
    /// How many pieces each queue may have walked ahead.
    pub window: usize,
}

pub(super) struct Queue {
    shared: Arc<Shared>,
    reader: Reader,
    pub track: Track,
    /// The thread that the buffers name. It runs until a record names another.
    owner: ThreadId,
    /// The sample that held the latest buffer, and the buffers of later samples. Each waits for the sample before it
    /// to pass, so that a sample's stack is never that of a later moment.
    sample: Option<Stamp>,
    withheld: VecDeque<Buffer>,
    /// While the walk waits for a record, the TSC after which that cannot come.
    deadline: Option<u64>,
    /// Whether code may have run since the latest step. Unlike [`Track::is_on`], it holds while the path is lost.
    may_run: bool,
    /// Whether it sits out the upcoming record.
    is_held: bool,
}

impl Queue {
    pub fn new(index: usize, first: &Buffer, shared: &Arc<Shared>, pool: &Arc<WorkerPool>) -> Queue {
        let owner = ThreadId { pid: -1, tid: first.source.tid };
        Queue {
            shared: shared.clone(),
            reader: Reader::new(shared.clone(), pool.clone()),
            track: Track::new(index, first.source.cpu.max(-1), owner),
            owner,
            sample: None,
            withheld: VecDeque::new(),
            deadline: None,
            may_run: false,
            is_held: false,
        }
    }

    pub fn add(&mut self, buffer: Buffer) {
        if self.sample.is_some() {
            return self.withheld.push_back(buffer);
        }
        let mut placement = Placement { offset: buffer.source.offset, reference: buffer.source.reference };
        if let Some(stamp) = buffer.sample {
            self.sample = Some(stamp);
            self.owner = ThreadId { pid: stamp.pid, tid: stamp.tid };
            if stamp.time != u64::MAX {
                placement.reference = self.shared.settings.clock.ticks(stamp.time);
            }
        }
        self.reader.add(buffer.bytes, placement);
    }

    /// Whether its latest buffer came in this sample, or in one that was passed over.
    pub fn was_sampled_by(&self, stamp: &Stamp) -> bool {
        self.sample.is_some_and(|own| own.time < stamp.time || (own.time == stamp.time && own.id == stamp.id))
    }

    /// Lets the buffer of the next sample in. Returns whether there was one.
    pub fn admit_next_sample(&mut self) -> bool {
        self.sample = None;
        self.withheld.pop_front().map(|buffer| self.add(buffer)).is_some()
    }

    pub fn belongs_to(&self, tid: i32) -> bool {
        self.track.cpu < 0 && self.owner.tid == tid
    }

    pub fn has_psb(&self) -> bool {
        self.reader.has_psb()
    }

    /// Keeps a trace that has stopped from starting again while its CPU has no known thread. Returns whether it does.
    pub fn hold_if(&mut self, is_vacant: bool) -> bool {
        self.is_held = is_vacant && !self.track.is_on;
        self.is_held
    }

    /// Takes in what the records so far have changed. Returns the time of the next step, if that precedes `limit`.
    pub fn prepare(
        &mut self,
        limit: u64,
        machine: &mut Machine,
        samples: &mut Samples,
        switch_address: &mut dyn FnMut(&Machine) -> Option<u64>,
    ) -> Option<u64> {
        // While tracing is off other threads come and go, which must not cost the walks ahead.
        if self.reader.next_time()? >= limit && !self.may_run && !self.track.is_on {
            return None;
        }
        let settings = &self.shared.settings;
        let on_cpu = machine.threads.running_on(self.track.cpu);
        let is_told = on_cpu != -1 && (settings.switches != Switches::None || self.sample.is_none());
        let thread = if is_told { ThreadId { pid: -1, tid: on_cpu } } else { self.owner };
        let task = machine.task(thread.pid, thread.tid);
        self.track.scheduled = ThreadId { pid: task.pid, tid: task.tid };
        let version = CodeVersion::of(&task);
        if self.reader.code().is_none_or(|code| code.version != version) {
            let switch_address = switch_address(machine);
            self.reader.change_code(Code::new(machine, thread.pid, thread.tid, switch_address));
        }
        let finds_switches = self.reader.code().is_some_and(|code| code.switch_address.is_some());
        let shows_switches =
            settings.switches != Switches::None && (finds_switches || !settings.traces_switches);
        if !(self.track.is_on && shows_switches) || self.track.running.tid == thread.tid {
            samples.switch(&mut self.track);
        }
        self.reader.next_time().filter(|&time| time < limit)
    }

    /// Notes that it has caught up with a record, unless it sat that out.
    pub fn finish(&mut self, limit: u64) {
        if !self.is_held {
            self.reader.mark_reached(limit);
        }
    }

    /// Makes samples up to the TSC `bound`, or until `out` is full. Returns the time of the next step, unless that
    /// must wait for the record.
    pub fn run(&mut self, bound: u64, goal: &Goal, samples: &mut Samples, out: &mut Decoded) -> Option<u64> {
        loop {
            self.track.base = self.reader.base;
            let steps = self.reader.unread();
            let count = samples.take(&mut self.track, steps, bound, out);
            if let Some(last) = steps[..count].last() {
                self.may_run = !last.ends_tracing();
            }
            self.reader.mark_read(count);
            let time = self.reader.next_time().filter(|&time| time < goal.limit)?;
            if time >= bound || out.is_full() {
                return Some(time);
            }
            if !self.list_more(goal, samples, out) {
                return None;
            }
        }
    }

    /// Returns false if the walk must wait for the record.
    fn list_more(&mut self, goal: &Goal, samples: &mut Samples, out: &mut Decoded) -> bool {
        match self.reader.pause() {
            None => {
                samples.note_piece(out);
                if self.reader.begin_piece(goal.window) {
                    samples.gap(&mut self.track);
                    self.track.is_on = false;
                }
                return true;
            }
            Some(Pause::End) => {
                self.reader.end_piece();
                return true;
            }
            Some(Pause::Time | Pause::Full) => {}
            Some(Pause::Breakpoint) => {
                if self.track.scheduled == self.track.running && self.may_wait(goal) {
                    return false;
                }
                samples.resume(&mut self.track);
            }
            Some(Pause::Unmapped) => {
                let is_leaving = goal.switched_cpu == Some(self.track.cpu)
                    || goal.exited_tid == Some(self.track.running.tid);
                if !is_leaving && self.may_wait(goal) {
                    return false;
                }
            }
        }
        self.deadline = None;
        self.reader.walk(goal.limit);
        true
    }

    /// A step's time is that of the timing packet before it, so it may really have run after any record up to the
    /// next one. A walk that needs a mapping or a context switch waits that long for it.
    fn may_wait(&mut self, goal: &Goal) -> bool {
        goal.limit != u64::MAX
            && goal.limit <= *self.deadline.get_or_insert_with(|| self.reader.next_timing_packet())
    }
}
