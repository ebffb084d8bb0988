//! From a decoder's steps to samples.

use ferf_data::CpuMode;
use ferf_data::sideband::{TimeConversion, TraceError};
use ferf_hwtrace::pt::{CycleMeter, Entry, Fault, KERNEL_START, Note, Op, Step, mark};

use super::events::Events;
use super::sight::mode_of;
use super::stacks::{Stack, Stacks};
use crate::branch_flag::*;
use crate::trace::{Decoded, Tail, Traced, Wanted};

/// Counts of instructions and cycles.
#[derive(Default, Clone, Copy)]
struct Counts(u64, u64);

/// What one queue's samples depend on.
pub struct Context {
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
    /// Indexes the stacks, if the thread is known.
    pub stack: Option<usize>,
    /// On the TSC.
    pub time: u64,
    pub stretch: u32,
    /// They belong to the next step.
    pub notes: Vec<Note>,
    pub meter: CycleMeter,
    /// The payload of the last CBR, and whether a sample has shown it.
    pub ratio: (u16, bool),
    /// At the last sample of each event that had cycles.
    at_branch: Counts,
    at_instruction: Counts,
    at_cycles: Counts,
    /// At the last sample of instructions.
    instructions: u64,
}

impl Context {
    pub fn new(cpu: i32, tid: i32, nominal_ratio: u32) -> Context {
        Context {
            pid: -1,
            tid,
            cpu,
            stack: None,
            time: 0,
            stretch: 0,
            notes: Vec::new(),
            meter: CycleMeter::new(nominal_ratio),
            ratio: (0, false),
            at_branch: Counts::default(),
            at_instruction: Counts::default(),
            at_cycles: Counts::default(),
            instructions: 0,
        }
    }
}

/// What all queues' samples depend on.
pub struct Maker {
    pub wanted: Wanted,
    pub events: Events,
    /// `None` for a trace without times.
    pub clock: Option<TimeConversion>,
    pub traces_interrupt_flag: bool,
    pub nominal_ratio: u32,
    pub kilohertz_per_ratio: u32,
    /// Only branches with one of these flags are samples.
    pub branch_filter: u32,
    pub tracks_calls: bool,
    /// How many of each thread's latest branches are kept.
    pub branch_memory: usize,
    pub stacks: Stacks,
    /// How many samples are still to be left out.
    pub skip: u64,
    pub chain: Vec<u64>,
}

fn flags_of_op(op: Op) -> u32 {
    match op {
        Op::Other => 0,
        Op::Conditional => BRANCH | CONDITIONAL,
        Op::Jump => BRANCH,
        Op::Call => BRANCH | CALL,
        Op::Return => BRANCH | RETURN,
        Op::Interrupt => BRANCH | CALL | INTERRUPT,
        Op::InterruptReturn => BRANCH | RETURN | INTERRUPT,
        Op::SystemCall => BRANCH | CALL | SYSTEM,
        Op::SystemReturn => BRANCH | RETURN | SYSTEM,
        Op::VmEntry => BRANCH | CALL | VM_ENTRY,
    }
}

#[inline(always)]
fn only_if(condition: bool, flags: u32) -> u32 {
    if condition { flags } else { 0 }
}

/// The side on which the sample's `ip` is, or failing that its `addr`.
#[inline(always)]
fn mode(step: &Step, from: u64, to: u64) -> CpuMode {
    match if from != 0 { (from, step.has(mark::FROM_GUEST)) } else { (to, step.has(mark::TO_GUEST)) } {
        (address, false) => mode_of(address),
        (KERNEL_START.., true) => CpuMode::GuestKernel,
        (_, true) => CpuMode::GuestUser,
    }
}

impl Maker {
    #[inline(always)]
    pub fn flags(&self, step: &Step) -> u32 {
        let kind = if !step.has(mark::ABORT | mark::ASYNC) {
            let kind = if step.from == 0 { BRANCH | TRACE_BEGIN } else { flags_of_op(step.op) };
            kind | only_if(step.has(mark::IN_TRANSACTION), IN_TRANSACTION)
        } else if step.has(mark::ABORT) {
            BRANCH | ABORT
        } else if step.to == 0 {
            BRANCH | ASYNC | TRACE_END
        } else if step.has(mark::FROM_GUEST) && !step.has(mark::TO_GUEST) {
            BRANCH | CALL | ASYNC | VM_EXIT
        } else {
            BRANCH | CALL | ASYNC | INTERRUPT
        };
        let flags = kind
            | only_if(step.has(mark::TRACE_BEGIN), TRACE_BEGIN)
            | only_if(step.has(mark::TRACE_END), TRACE_END);
        if !self.traces_interrupt_flag {
            return flags;
        }
        let after = step.has(mark::ALLOWS_INTERRUPTS);
        let before = if step.has(mark::INTERRUPT_FLAG) { step.has(mark::ALLOWED_INTERRUPTS) } else { after };
        flags | only_if(!before, INTERRUPTS_OFF) | only_if(before != after, INTERRUPTS_TOGGLED)
    }

    #[inline(always)]
    fn nanoseconds(&self, context: &Context) -> u64 {
        self.clock.as_ref().map_or(0, |clock| clock.nanoseconds(context.time))
    }

    #[inline(always)]
    fn is_skipped(&mut self) -> bool {
        self.skip.checked_sub(1).map(|left| self.skip = left).is_some()
    }

    #[inline(always)]
    fn model(&self, event: u16, step: &Step, flags: u32, context: &Context) -> Traced {
        let Context { pid, tid, cpu, stretch, .. } = *context;
        Traced {
            ip: step.from,
            addr: step.to,
            time: self.nanoseconds(context),
            period: 1,
            pid,
            tid,
            cpu,
            flags,
            stretch,
            mode: mode(step, step.from, step.to),
            length: if step.has(mark::ABORT | mark::ASYNC) { 0 } else { step.length },
            ..Traced::new(event)
        }
    }

    /// What has run since `last`, which moves on, if the trace says how many cycles that took.
    #[inline(always)]
    fn counts_since(&self, last: &mut Counts, step: &Step, meter: &CycleMeter) -> Counts {
        let cycles = if self.wanted.approximates_ipc { meter.latest } else { meter.exact };
        if cycles == last.1 || !(self.wanted.approximates_ipc || step.has(mark::HAS_IPC)) {
            return Counts::default();
        }
        let before = std::mem::replace(last, Counts(step.instructions, cycles));
        Counts(step.instructions.wrapping_sub(before.0), cycles.wrapping_sub(before.1))
    }

    /// Makes all the samples of a step, and follows it on the thread's stack.
    #[inline(always)]
    pub fn make(&mut self, step: &Step, flags: u32, context: &mut Context, out: &mut Decoded) {
        let is_plain = context.notes.is_empty() && context.ratio.1;
        if !is_plain || step.has(mark::INSTRUCTION | mark::TRANSACTION | mark::INTERRUPT_FLAG) {
            self.make_all_but_branches(step, flags, context, out);
        }
        if step.has(mark::BRANCH) {
            self.make_branch(step, flags, context, out);
        }
        context.notes.clear();
    }

    /// Whether [`Maker::make_ordinary`] may be used.
    #[inline(always)]
    pub fn is_at_ease(&self, context: &Context) -> bool {
        self.skip == 0
            && self.branch_memory == 0
            && !self.traces_interrupt_flag
            && context.notes.is_empty()
            && context.ratio.1
    }

    /// Does as [`Maker::make`] for the usual steps, which come by the million: branches that stay on one side of the
    /// kernel's border, lead to none of `landmarks` and are before `until`. Returns how many entries it took.
    #[inline(never)]
    pub fn make_ordinary(
        &mut self,
        entries: &[Entry],
        (until, landmarks): (u64, [u64; 2]),
        context: &mut Context,
        out: &mut Decoded,
    ) -> usize {
        const TELLING: u32 =
            mark::WHAT | mark::ASYNC | mark::ABORT | mark::IN_TRANSACTION | mark::FROM_GUEST | mark::TO_GUEST;
        let Context { pid, tid, cpu, stretch, .. } = *context;
        let mut time = self.nanoseconds(context);
        let wanted = if self.branch_filter == 0 { BRANCH } else { self.branch_filter };
        let (event, wanted) = self.events.branches.map_or((0, 0), |event| (event, wanted));
        let mut stack = context.stack.map(|index| std::mem::take(&mut self.stacks.all[index]));
        let mut taken = 0;
        for entry in entries {
            let step = match entry {
                Entry::Step(step) => step,
                &Entry::Note(Note::Cycles(tally)) => {
                    context.meter.add(tally);
                    taken += 1;
                    continue;
                }
                Entry::Note(_) => break,
            };
            let &Step { from, to, length, .. } = step;
            let is_within = (from ^ to) < KERNEL_START && from != 0 && to != 0 && !landmarks.contains(&to);
            if step.marks & TELLING != mark::BRANCH || step.fault.is_some() || length == 0 || !is_within {
                break;
            }
            if step.time > context.time {
                if step.time >= until {
                    break;
                }
                context.time = step.time;
                time = self.nanoseconds(context);
            }
            taken += 1;
            context.meter.pass(step);
            let (flags, mut depth) = (flags_of_op(step.op), 0);
            if let Some(stack) = &mut stack {
                stack.enter(stretch);
                stack.follow(flags, from, to, length);
                depth = stack.depth() as u32 + u32::from(flags & RETURN != 0);
            }
            if flags & wanted != 0 {
                let Counts(instructions, cycles) =
                    self.counts_since(&mut context.at_branch, step, &context.meter);
                let (mode, blank) = (mode_of(from), Traced::new(event));
                out.push(Traced {
                    ip: from,
                    addr: to,
                    time,
                    period: 1,
                    instructions,
                    cycles,
                    pid,
                    tid,
                    cpu,
                    flags,
                    depth,
                    stretch,
                    mode,
                    length,
                    ..blank
                });
            }
        }
        if let Some((index, stack)) = context.stack.zip(stack) {
            self.stacks.all[index] = stack;
        }
        taken
    }

    #[inline(always)]
    fn make_branch(&mut self, step: &Step, flags: u32, context: &mut Context, out: &mut Decoded) {
        let mut depth = 0;
        if let Some(stack) = context.stack.map(|index| &mut self.stacks.all[index]) {
            stack.enter(context.stretch);
            if self.tracks_calls {
                stack.follow(flags, step.from, step.to, if step.has(mark::ASYNC) { 0 } else { step.length });
            }
            if self.branch_memory != 0 {
                stack.remember(flags, step.from, step.to, self.branch_memory);
            }
            depth = stack.depth() as u32 + u32::from(flags & RETURN != 0);
        }
        let Some(event) =
            self.events.branches.filter(|_| flags & self.branch_filter != 0 || self.branch_filter == 0)
        else {
            return;
        };
        let mut sample = Traced { depth, ..self.model(event, step, flags, context) };
        // A sample is of one machine, so a way into or out of a guest is two.
        if step.has(mark::FROM_GUEST) != step.has(mark::TO_GUEST) && step.from != 0 && step.to != 0 {
            self.add_branch(Traced { addr: 0, ..sample }, step, context, out);
            (sample.ip, sample.mode) = (0, mode(step, 0, step.to));
        }
        self.add_branch(sample, step, context, out);
    }

    #[inline(always)]
    fn add_branch(&mut self, mut sample: Traced, step: &Step, context: &mut Context, out: &mut Decoded) {
        if self.is_skipped() {
            return;
        }
        Counts(sample.instructions, sample.cycles) =
            self.counts_since(&mut context.at_branch, step, &context.meter);
        match earlier_instruction(&sample, &context.notes) {
            None => out.push(sample),
            instruction => out.push_with(sample, Tail { instruction, ..Tail::default() }),
        }
    }

    #[inline(never)]
    fn make_all_but_branches(&mut self, step: &Step, flags: u32, context: &mut Context, out: &mut Decoded) {
        let Events { instructions, cycles, transactions, .. } = self.events;
        if !context.notes.is_empty() || !context.ratio.1 || step.has(mark::INTERRUPT_FLAG) {
            self.make_state_events(step, flags, context, out);
        }
        if let Some(event) = instructions.filter(|_| step.has(mark::INSTRUCTION) && !self.is_skipped()) {
            let mut sample = self.model(event, step, flags, context);
            let since = step.instructions - std::mem::replace(&mut context.instructions, step.instructions);
            sample.period = if self.wanted.quick == 0 { since } else { 1 };
            Counts(sample.instructions, sample.cycles) =
                self.counts_since(&mut context.at_instruction, step, &context.meter);
            self.add(sample, None, context, out);
        }
        if let Some(event) = cycles.filter(|_| step.has(mark::INSTRUCTION)) {
            let mut last = context.at_cycles;
            let Counts(instructions, cycles) = self.counts_since(&mut last, step, &context.meter);
            if cycles != 0 && !self.is_skipped() {
                context.at_cycles = last;
                let sample = Traced {
                    period: cycles,
                    instructions,
                    cycles,
                    ..self.model(event, step, flags, context)
                };
                self.add(sample, None, context, out);
            }
        }
        if let Some(event) = transactions.filter(|_| step.has(mark::TRANSACTION) && !self.is_skipped()) {
            self.add(self.model(event, step, flags, context), None, context, out);
        }
        if let Some(&Note::Ptwrite(payload)) =
            context.notes.iter().find(|note| matches!(note, Note::Ptwrite(_)))
        {
            let raw = raw(step.has(mark::HAS_IP).into(), &[payload]);
            self.add_event(self.events.ptwrite, &raw, (step, flags), context, out);
        }
    }

    /// Those of `--itrace=I` and `p`. Their raw data is laid out as perf's scripts expect it.
    fn make_state_events(&mut self, step: &Step, flags: u32, context: &mut Context, out: &mut Decoded) {
        let (events, has_ip) = (self.events, u32::from(step.has(mark::HAS_IP)));
        for note in &context.notes {
            if let Note::ControlFlow { kind, vector } = *note {
                let data = context.notes.iter().filter_map(|note| match *note {
                    Note::EventData { kind, payload } => Some([kind.into(), payload]),
                    _ => None,
                });
                let data: Vec<u64> = data.flatten().collect();
                let head =
                    u32::from(kind) | has_ip << 7 | u32::from(vector) << 8 | (data.len() as u32 / 2) << 16;
                self.add_event(events.control_flow, &raw(head, &data), (step, flags), context, out);
            }
        }
        if let Some(event) =
            events.interrupt_flag.filter(|_| step.has(mark::INTERRUPT_FLAG) && !self.is_skipped())
        {
            let addr = if step.has(mark::BRANCH) { step.to } else { 0 };
            let head = u32::from(step.has(mark::ALLOWS_INTERRUPTS)) | u32::from(step.has(mark::BRANCH)) << 1;
            self.add(
                Traced { addr, ..self.model(event, step, flags, context) },
                Some(&raw(head, &[addr])),
                context,
                out,
            );
        }
        if let Some(&Note::Sync(offset)) = context.notes.iter().rfind(|note| matches!(note, Note::Sync(_))) {
            self.add_event(events.sync, &raw(0, &[offset]), (step, 0), context, out);
        }
        // The frequency is not counted among the samples to skip, and is shown just before the first that is kept.
        if !context.ratio.1 && (self.skip <= 4 || events.ratio.is_none()) {
            context.ratio.1 = true;
            if let Some(event) = events.ratio {
                let head = u32::from(context.ratio.0) | self.nominal_ratio << 16;
                let kilohertz = u32::from(context.ratio.0 as u8).wrapping_mul(self.kilohertz_per_ratio);
                let sample = self.model(event, step, only_if(step.from != 0, flags), context);
                self.add(sample, Some(&raw(head, &[kilohertz.into()])), context, out);
            }
        }
        for note in &context.notes {
            let (event, raw) = match *note {
                Note::Mwait(payload) => (events.mwait, raw(0, &[payload])),
                Note::PowerEntry(payload) => (events.power_entry, raw(0, &[payload])),
                Note::ExecutionStop => (events.execution_stop, raw(has_ip, &[])),
                Note::PowerExit(payload) => (events.power_exit, raw(0, &[payload])),
                _ => continue,
            };
            self.add_event(event, &raw, (step, flags), context, out);
        }
    }

    fn add_event(
        &mut self,
        event: Option<u16>,
        raw: &[u8],
        (step, flags): (&Step, u32),
        context: &Context,
        out: &mut Decoded,
    ) {
        if let Some(event) = event.filter(|_| !self.is_skipped()) {
            self.add(
                self.model(event, step, only_if(step.from != 0, flags), context),
                Some(raw),
                context,
                out,
            );
        }
    }

    /// Adds a sample with the stacks that were asked for.
    #[inline]
    fn add(&mut self, mut sample: Traced, raw: Option<&[u8]>, context: &Context, out: &mut Decoded) {
        let (Wanted { callchains, last_branches, .. }, none) = (&self.wanted, Stack::default());
        let stack = context.stack.map_or(&none, |index| &self.stacks.all[index]);
        let instruction = earlier_instruction(&sample, &context.notes);
        sample.depth = stack.depth() as u32 + u32::from(sample.flags & RETURN != 0);
        if !callchains && !last_branches && raw.is_none() && instruction.is_none() {
            return out.push(sample);
        }
        if *callchains {
            stack.chain(sample.ip, self.wanted.callchain_size, &mut self.chain);
        }
        let branches =
            last_branches.then(|| stack.branches().take(self.wanted.last_branch_count).collect::<Vec<_>>());
        let callchain = callchains.then_some(&self.chain[..]);
        out.push_with(
            sample,
            Tail { raw, callchain, branches: branches.as_deref(), hardware_index: 0, instruction },
        );
    }

    /// Reports a place where the trace could not be followed.
    pub fn complain(&self, fault: Fault, ip: u64, context: &Context, out: &mut Decoded) {
        let message = match fault {
            Fault::TooMuchEventData => "Internal error",
            Fault::BadPacket => "Bad packet",
            Fault::MissingCode => "Failed to get instruction",
            Fault::Mismatch => "Trace doesn't match instruction",
            Fault::Overflow if self.wanted.hides_overflows => return,
            Fault::Overflow => "Overflow packet",
            Fault::EndlessLoop => "Never-ending loop (refer perf config intel-pt.max-loops)",
            Fault::BrokenPtwrite => "Broken emulated ptwrite",
        };
        let (&Context { cpu, pid, tid, .. }, time) = (context, self.nanoseconds(context));
        out.push_error(TraceError {
            kind: 1,
            code: fault as u32,
            cpu,
            pid,
            tid,
            ip,
            time,
            message: message.as_bytes(),
        });
    }
}

#[inline(always)]
fn earlier_instruction<'a>(sample: &Traced, notes: &'a [Note]) -> Option<&'a [u8]> {
    match notes.last()? {
        Note::Instruction(bytes) if sample.length != 0 => Some(&bytes[..sample.length.into()]),
        _ => None,
    }
}

fn raw(head: u32, words: &[u64]) -> Vec<u8> {
    head.to_le_bytes().into_iter().chain(words.iter().flat_map(|word| word.to_le_bytes())).collect()
}
