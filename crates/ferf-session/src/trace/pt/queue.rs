//! One CPU's or thread's trace, between its turns.

use ferf_hwtrace::pt::{Bounds, Entry, Fault, KERNEL_START, Note, Step, mark};

use super::absent::Absences;
use super::info::Switches;
use super::samples::{Context, Maker};
use super::stream::{Stream, Workshop};
use super::switch::{Switch, Verdict, is_switch};
use crate::batch::TaskCopy;
use crate::machine::{Machine, Space, placeholder_name};
use crate::trace::Decoded;

/// What all queues share.
pub struct Common {
    pub maker: Maker,
    pub workshop: Workshop,
    pub switches: Switches,
    /// See [`is_switch`]; zeros where switches are not pinned to branches.
    pub landmarks: [u64; 2],
    /// Inclusive ranges of the TSC, outside which nothing is wanted. None at all is all.
    pub ranges: Vec<(u64, u64)>,
    pub absences: Absences,
    /// See [`TraceOptions::lists`](crate::TraceOptions::lists).
    pub lists: bool,
}

pub struct Queue {
    /// As its buffers say.
    pub cpu: i32,
    pub tid: i32,
    pub stream: Stream,
    /// How many of the buffers may be decoded.
    pub buffers: usize,
    pub context: Context,
    /// The step whose time its turn waits for, with its flags.
    held: Option<(Step, u32)>,
    pub is_waiting_for_turn: bool,
    /// `None` unless switches are pinned to branches.
    pub switch: Option<Switch>,
    /// The thread's memory, and the count of records at which it and the context's thread were looked up.
    task: TaskCopy,
    pub looked_up_at: u64,
    /// Indexes the ranges.
    range: usize,
    has_skipped: bool,
}

/// How a turn ended.
#[derive(PartialEq, Eq)]
pub enum Ending {
    /// At a step whose time is due later.
    Due,
    Full,
    /// It is out of data, or waits for a record.
    Idle,
}

impl Queue {
    pub fn new(cpu: i32, tid: i32, stream: Stream, common: &Common, machine: &Machine) -> Queue {
        Queue {
            cpu,
            tid,
            stream,
            buffers: usize::MAX,
            context: Context::new(cpu, tid, common.maker.nominal_ratio),
            held: None,
            is_waiting_for_turn: false,
            switch: (common.landmarks[0] != 0).then(Switch::default),
            task: no_task(machine),
            looked_up_at: u64::MAX,
            range: 0,
            has_skipped: false,
        }
    }

    /// Finds the thread that the trace is of at this moment.
    pub fn find_thread(&mut self, common: &mut Common, machine: &Machine) {
        if self.tid == -1 || common.switches != Switches::None {
            self.context.tid = machine.threads.running_on(self.context.cpu);
        }
        if let Some((thread, _)) =
            machine.threads.get(self.context.tid).filter(|_| self.cpu == -1 && self.context.tid != -1)
        {
            self.context.cpu = thread.cpu;
        }
        self.adopt_thread(common, machine);
    }

    /// Takes on the process, stack and memory of the context's thread.
    pub fn adopt_thread(&mut self, common: &mut Common, machine: &Machine) {
        let Context { tid, cpu, .. } = self.context;
        let Some((thread, space)) = machine.threads.get(tid).filter(|_| tid != -1) else {
            (self.context.stack, self.task) = (None, no_task(machine));
            self.context.pid = if tid == -1 { -1 } else { self.context.pid };
            return;
        };
        let Maker { tracks_calls, branch_memory, stacks, .. } = &mut common.maker;
        self.context.stack = (*tracks_calls || *branch_memory != 0).then(|| stacks.index_of(tid, cpu));
        self.context.pid = thread.pid;
        let (comm, space, world) = (thread.comm.clone(), space.clone(), machine.world.clone());
        self.task = TaskCopy { pid: thread.pid, tid, comm, space, world };
    }

    /// Switches to the thread that a record has announced, if one has.
    fn take_switch(&mut self, common: &mut Common, machine: &mut Machine) {
        if let Some(tid) = self.switch.as_mut().and_then(|switch| switch.next.take()) {
            machine.threads.run_on(self.context.cpu, -1, tid);
            self.find_thread(common, machine);
        }
    }

    /// The next step, for which the code is as it is now up to the TSC `limit`. `None` when the data runs out.
    #[inline(always)]
    fn next_step(&mut self, limit: u64, common: &mut Common) -> Option<Step> {
        loop {
            match self.stream.next() {
                Some(Entry::Step(step))
                    if step.fault == Some(Fault::MissingCode) && self.is_known_miss(&step, common) => {}
                Some(Entry::Step(step)) => {
                    self.context.meter.pass(&step);
                    return Some(step);
                }
                Some(Entry::Note(note)) => self.take_note(note),
                None => {
                    let time = common.ranges.get(self.range).map_or(limit, |&(start, end)| {
                        if self.context.time < start { 0 } else { limit.min(end.saturating_add(1)) }
                    });
                    let bounds = Bounds { time, buffers: self.buffers, ..Bounds::NONE };
                    if !self.stream.refill(&self.task, bounds, &common.workshop) {
                        self.context.notes.clear();
                        return None;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn take_note(&mut self, note: Note) {
        let context = &mut self.context;
        match note {
            Note::Cycles(tally) => context.meter.add(tally),
            Note::Ratio(payload) => context.ratio = (payload, false),
            Note::Gap(number) => {
                context.stretch = number as u32;
                context.notes.clear();
            }
            _ => context.notes.push(note),
        }
    }

    #[cold]
    fn is_known_miss(&mut self, step: &Step, common: &mut Common) -> bool {
        let is_known =
            !step.has(mark::FROM_GUEST) && common.absences.is_old_news(&self.task.view(), step.from);
        if is_known {
            self.context.notes.clear();
        }
        is_known
    }

    /// Decodes up to the first step that has a time, which is returned.
    pub fn start(&mut self, common: &mut Common) -> Option<u64> {
        self.skip_to_range(common);
        loop {
            let step = self.next_step(0, common)?;
            if step.fault.is_none() && step.time != 0 {
                let is_early = common.ranges.get(self.range).is_some_and(|range| step.time < range.0);
                (self.context.time, self.held) =
                    (step.time, (!is_early).then(|| (step, common.maker.flags(&step))));
                return Some(step.time);
            }
            self.context.notes.clear();
        }
    }

    /// Makes samples up to the first step that is no earlier than `until`. The next record is due at `limit`.
    pub fn run(
        &mut self,
        (until, limit): (u64, u64),
        common: &mut Common,
        machine: &mut Machine,
        out: &mut Decoded,
    ) -> Ending {
        let mut held = self.held.take();
        loop {
            if let Some((step, flags)) = held.take() {
                let made = out.samples.len();
                common.maker.make(&step, flags, &mut self.context, out);
                if (step.length == 0 || step.has(mark::ASYNC)) && common.lists && out.samples.len() > made {
                    common.absences.note_sample(&self.task.view(), step.from);
                }
                if let Some(switch) = self.switch.as_mut().filter(|_| step.has(mark::BRANCH)) {
                    match switch.on_branch(common.landmarks, flags, step.to) {
                        Verdict::GoOn => {}
                        Verdict::Switch => self.take_switch(common, machine),
                        Verdict::Wait => return Ending::Idle,
                    }
                }
            }
            self.hurry(until, common, out);
            if out.is_full() {
                return Ending::Full;
            }
            let Some(step) = self.next_step(limit, common) else { return Ending::Idle };
            if let Some(fault) = step.fault {
                self.fail(fault, &step, common, machine, out);
                continue;
            }
            let flags = common.maker.flags(&step);
            let is_unannounced =
                |switch: &Switch| switch.is_unannounced() && is_switch(common.landmarks, flags, step.to);
            self.context.time = if step.is_late() || self.switch.as_ref().is_some_and(is_unannounced) {
                step.likely_time()
            } else {
                self.context.time.max(step.time)
            };
            held = Some((step, flags));
            if !common.ranges.is_empty() {
                match self.is_in_range(common, machine) {
                    Some(true) => {}
                    Some(false) => held = None,
                    None => return Ending::Idle,
                }
            }
            if self.context.time >= until && common.maker.clock.is_some() {
                self.held = held;
                return Ending::Due;
            }
        }
    }

    /// Makes the samples of the ordinary branches that come next.
    #[inline(always)]
    fn hurry(&mut self, until: u64, common: &mut Common, out: &mut Decoded) {
        let Common { maker, ranges, landmarks, .. } = common;
        let until = if maker.clock.is_some() { until } else { u64::MAX };
        let is_steady = self.switch.as_ref().is_none_or(Switch::is_tracing) && self.context.time < until;
        if is_steady && ranges.is_empty() && maker.is_at_ease(&self.context) {
            self.stream
                .offer(|entries| maker.make_ordinary(entries, (until, *landmarks), &mut self.context, out));
        }
    }

    #[cold]
    fn fail(
        &mut self,
        fault: Fault,
        step: &Step,
        common: &mut Common,
        machine: &mut Machine,
        out: &mut Decoded,
    ) {
        // The branch that a switch waits for may be among what is lost.
        if step.from >= KERNEL_START {
            self.take_switch(common, machine);
            self.switch = None;
        }
        self.context.time = step.likely_time();
        self.context.notes.clear();
        if common.maker.wanted.errors {
            common.maker.complain(fault, step.from, &self.context, out);
        }
    }

    /// `None` after the last range.
    fn is_in_range(&mut self, common: &mut Common, machine: &mut Machine) -> Option<bool> {
        while self.context.time > common.ranges.get(self.range)?.1 {
            (self.range, self.has_skipped) = (self.range + 1, false);
        }
        if self.context.time >= common.ranges[self.range].0 {
            return Some(true);
        }
        self.context.notes.clear();
        if !self.has_skipped {
            self.take_switch(common, machine);
            self.switch.iter_mut().for_each(Switch::lose_track);
            self.skip_to_range(common);
        }
        Some(false)
    }

    fn skip_to_range(&mut self, common: &Common) {
        if let Some(&(start, _)) = common.ranges.get(self.range).filter(|_| !self.has_skipped) {
            self.has_skipped = true;
            let Stream { decoder, segments, .. } = &mut self.stream;
            decoder.skip_towards(segments, start).into_iter().for_each(|gap| self.take_note(gap));
        }
    }
}

/// Only the kernel is mapped.
fn no_task(machine: &Machine) -> TaskCopy {
    TaskCopy {
        pid: -1,
        tid: -1,
        comm: placeholder_name(-1),
        space: Space::default(),
        world: machine.world.clone(),
    }
}
