//! Makes the samples that were asked for of the steps of a queue.

use std::sync::Arc;

use ferf_data::Sample;
use ferf_data::attr::sample_type;
use ferf_data::sideband::TraceError;
use ferf_hwpackets::pt::{Detail, Fault, Kind, Op, Period, Step, mark};

use super::code::{Shared, mode_of};
use super::events::{Events, put_raw};
use super::history::Histories;
use super::reader::Counts;
use crate::branch_flag::*;
use crate::calls::{Branch, is_kernel};
use crate::{Addition, Decoded, Tail, Traced};

/// [`TraceError::kind`]
const INSTRUCTION_TRACE: u32 = 1;
/// Room for the branches of the interrupt handler that writes a recorded sample, which are left out of it.
const HANDLER_BRANCHES: usize = 1024;

/// The flags for each value of [`Step::marks`].
const MARK_FLAGS: [u32; 256] = {
    const PAIRS: [(u8, u32); 7] = [
        (mark::BEGIN, BRANCH | TRACE_BEGIN),
        (mark::END, BRANCH | TRACE_END),
        (mark::ASYNC, BRANCH | ASYNC),
        (mark::ABORT, BRANCH | ABORT),
        (mark::IN_TRANSACTION, IN_TRANSACTION),
        (mark::INTERRUPTS_OFF, INTERRUPTS_OFF),
        (mark::INTERRUPTS_TOGGLED, INTERRUPTS_TOGGLED),
    ];
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 * PAIRS.len() {
        let (marks, (bit, flags)) = (index % 256, PAIRS[index / 256]);
        table[marks] |= if marks as u8 & bit != 0 { flags } else { 0 };
        // An asynchronous branch whose handler is traced is a call of it.
        table[marks] |=
            if marks as u8 & (mark::ASYNC | mark::END) == mark::ASYNC { CALL | INTERRUPT } else { 0 };
        index += 1;
    }
    table
};

#[inline(always)]
fn flags_of(step: &Step) -> u32 {
    let of_op = match step.op {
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
    };
    of_op | MARK_FLAGS[usize::from(step.marks)]
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ThreadId {
    pub pid: i32,
    pub tid: i32,
}

/// What the samples of one queue depend on, beyond the step in hand.
#[derive(Default)]
pub(super) struct Track {
    pub queue: usize,
    /// -1 for the queue of a thread.
    pub cpu: i32,
    /// The thread that the records say is on the CPU, and the one whose steps these still are. A record is written
    /// a little before or after the switch, so the second follows the first only where the trace shows a switch.
    pub scheduled: ThreadId,
    pub running: ThreadId,
    history: usize,
    /// Whether tracing is on, as far as the steps so far tell.
    pub is_on: bool,
    /// The counts at the start of the piece.
    pub base: Counts,
    /// The counts at the latest sample of branches, and of instructions, that had an IPC.
    branch_ipc: Counts,
    instruction_ipc: Counts,
    /// The counts at the latest sample of instructions, and of cycles.
    sampled_instructions: u64,
    sampled_cycles: Counts,
    /// The number of the latest period of time that was sampled.
    period: Option<u32>,
    cbr: Option<u8>,
    event_data: Vec<[u64; 2]>,
    /// An emulated PTWRITE, and how many bits of its payload are still to come.
    emulated: Option<(Step, u32)>,
}

impl Track {
    pub fn new(queue: usize, cpu: i32, thread: ThreadId) -> Track {
        Track { queue, cpu, scheduled: thread, running: thread, ..Track::default() }
    }

    #[inline(always)]
    fn counts_at(&self, step: &Step) -> Counts {
        Counts {
            instructions: self.base.instructions + step.instructions,
            cycles: self.base.cycles.wrapping_add(step.cycles),
        }
    }
}

/// Gives a sample what ran since `last`, and moves that on, if any cycles were counted meanwhile.
fn add_ipc(sample: &mut Traced, now: Counts, last: &mut Counts) {
    if now.cycles > last.cycles {
        sample.instructions = now.instructions.saturating_sub(last.instructions);
        sample.cycles = now.cycles - last.cycles;
        *last = now;
    }
}

/// What the samples of all queues share.
pub(super) struct Samples {
    shared: Arc<Shared>,
    events: Events,
    pub histories: Histories,
    /// A branch is a sample if it has one of these flags.
    branch_filter: u32,
    /// The samples of branches hold every call and return, so that a consumer can follow them.
    lists_whole_calls: bool,
    /// A step tells an IPC only if it has these marks.
    ipc_marks: u8,
    /// How many samples are still to be left out.
    skip: u64,
    /// How many pieces all queues have begun.
    pieces: u64,
    /// Room for the parts of one sample.
    chain: Vec<u64>,
    entries: Vec<[u64; 3]>,
    raw: Vec<u8>,
}

impl Samples {
    pub fn new(shared: Arc<Shared>, events: Events) -> Samples {
        let (wanted, config) = (&shared.settings.wanted, &shared.settings.config);
        Samples {
            events,
            histories: Histories::default(),
            branch_filter: match (wanted.calls, wanted.returns) {
                _ if !wanted.branches => 0,
                (false, false) => BRANCH,
                (true, false) => CALL | ASYNC | TRACE_END,
                (false, true) => RETURN | TRACE_BEGIN,
                (true, true) => CALL | ASYNC | TRACE_END | RETURN | TRACE_BEGIN,
            },
            lists_whole_calls: wanted.calls == wanted.returns && config.detail == Detail::Code,
            ipc_marks: if config.timing.has_cyc && !wanted.approximates_ipc { mark::EXACT_CYCLES } else { 0 },
            skip: wanted.skip,
            pieces: 0,
            chain: Vec::new(),
            entries: Vec::new(),
            raw: Vec::new(),
            shared,
        }
    }

    /// Takes steps up to the TSC `bound`, or until `out` is full. Returns how many.
    pub fn take(&mut self, track: &mut Track, steps: &[Step], bound: u64, out: &mut Decoded) -> usize {
        for (index, step) in steps.iter().enumerate() {
            if step.time >= bound || out.is_full() {
                return index;
            }
            let is_near = matches!(step.op, Op::Conditional | Op::Jump | Op::Call | Op::Return);
            if step.kind == Kind::Branch && is_near && step.marks & mark::END == 0 {
                self.branch(track, step, out);
            } else {
                self.other_step(track, step, out);
            }
        }
        steps.len()
    }

    /// Hands sparse samples on early, so that one core loads their debug information while the others decode.
    ///
    /// Doing so often would leave every core waiting for the same file.
    pub fn note_piece(&mut self, out: &mut Decoded) {
        const FIRST: u64 = 16;
        const INTERVAL: u64 = 1024;
        self.pieces += 1;
        if self.pieces % INTERVAL == FIRST {
            out.set_sample_limit(0);
        }
    }

    /// From here on, the steps are those of the thread that is scheduled.
    pub fn switch(&mut self, track: &mut Track) {
        track.running = track.scheduled;
        track.history = self.histories.index(track.running.tid, track.cpu);
    }

    /// As [`Samples::switch`], where the trace shows that the thread runs.
    pub fn resume(&mut self, track: &mut Track) {
        self.switch(track);
        self.histories.enter(track.history, track.queue, self.shared.settings.is_partial);
        track.is_on = true;
    }

    /// Notes that some of a queue's trace is missing.
    pub fn gap(&mut self, track: &mut Track) {
        self.histories.note_gap(track.queue);
        track.emulated = None;
        track.event_data.clear();
    }

    #[inline(never)]
    fn other_step(&mut self, track: &mut Track, step: &Step, out: &mut Decoded) {
        match step.kind {
            Kind::Branch => {
                if step.marks & mark::BEGIN != 0
                    || (is_kernel(step.from) && !is_kernel(step.to) && step.to != 0)
                {
                    self.resume(track);
                }
                self.branch(track, step, out);
                if step.marks & mark::END != 0 {
                    track.is_on = false;
                    self.switch(track);
                }
            }
            Kind::Instruction => self.instruction(track, step, out),
            Kind::Transaction => {
                if let Some(event) = self.events.transactions {
                    let sample = Traced { addr: step.to, ..self.sample(event, track, step) };
                    self.push_with_stacks(track, sample, false, out);
                }
            }
            Kind::Fault(fault) => self.fault(track, step, fault, out),
            Kind::Psb => {
                if step.from == 0 {
                    track.is_on = false;
                    self.switch(track);
                } else if track.is_on {
                    self.histories.enter(track.history, track.queue, false);
                } else {
                    self.resume(track);
                }
                self.packet(track, step, out);
            }
            Kind::Cbr if track.cbr.replace(step.to as u8) == Some(step.to as u8) => {}
            Kind::Cbr | Kind::Ptwrite | Kind::InterruptFlag => self.packet(track, step, out),
            Kind::Mwait | Kind::Pwre | Kind::ExStop | Kind::Pwrx => self.packet(track, step, out),
            Kind::Evd => {
                // There are 64 types, and a CFE has at most one of each.
                track.event_data.truncate(63);
                track.event_data.push([step.detail.into(), step.to]);
            }
            Kind::Cfe => {
                self.packet(track, step, out);
                track.event_data.clear();
            }
            Kind::EmulatedPtwrite => track.emulated = Some((Step { kind: Kind::Ptwrite, ..*step }, 64)),
            Kind::EmulatedBit => {
                let Some((mut ptwrite, bits_left)) = track.emulated.take() else { return };
                ptwrite.to = ptwrite.to << 1 | step.to;
                match bits_left {
                    1 => self.packet(track, &Step { time: step.time, ..ptwrite }, out),
                    _ => track.emulated = Some((ptwrite, bits_left - 1)),
                }
            }
        }
    }

    #[inline(always)]
    fn sample(&self, event: u16, track: &Track, step: &Step) -> Traced {
        Traced {
            ip: step.from,
            time: self.shared.settings.nanoseconds(step.time),
            period: 1,
            pid: track.running.pid,
            tid: track.running.tid,
            cpu: track.cpu,
            flags: flags_of(step),
            mode: mode_of(if step.marks & mark::BEGIN != 0 { step.to } else { step.from }),
            length: step.length,
            ..Traced::new(event)
        }
    }

    /// Counts a sample against `--itrace=s`, and says whether it is left out.
    #[inline(always)]
    fn skips(&mut self) -> bool {
        self.skip != 0 && {
            self.skip -= 1;
            true
        }
    }

    fn tells_ipc(&self, step: &Step) -> bool {
        self.shared.settings.counts_cycles && step.marks & self.ipc_marks == self.ipc_marks
    }

    #[inline(always)]
    fn branch(&mut self, track: &mut Track, step: &Step, out: &mut Decoded) {
        let settings = &self.shared.settings;
        let branch = Branch { from: step.from, to: step.to, flags: flags_of(step), length: step.length };
        let history = &mut self.histories.all[track.history];
        let has_returned = step.detail != 0;
        let depth = match (settings.tracks_calls, has_returned) {
            (false, _) => 0,
            (true, false) => history.calls.follow(&branch) as u32,
            (true, true) => history.calls.frames().len() as u32 + 1,
        };
        if settings.tracks_branches {
            history.note_branch(&branch, settings.wanted.last_branch_count + HANDLER_BRANCHES);
        }
        let stretch = if self.lists_whole_calls { history.stretch } else { 0 };
        if branch.flags & self.branch_filter != 0
            && let Some(event) = self.events.branches
            && !self.skips()
        {
            out.push(Traced { addr: step.to, depth, stretch, ..self.sample(event, track, step) });
            if self.tells_ipc(step)
                && let Some(sample) = out.samples.last_mut()
            {
                add_ipc(sample, track.counts_at(step), &mut track.branch_ipc);
            }
        }
    }

    fn instruction(&mut self, track: &mut Track, step: &Step, out: &mut Decoded) {
        let config = &self.shared.settings.config;
        if matches!(config.period, Some(Period::Ticks(_))) && config.detail == Detail::Code {
            // The period in which a queue starts is not whole, and gets no sample.
            let previous = track.period.replace(step.detail);
            if previous.is_none_or(|previous| previous == step.detail) {
                return;
            }
        }
        let now = track.counts_at(step);
        if let Some(event) = self.events.instructions {
            let period =
                now.instructions - std::mem::replace(&mut track.sampled_instructions, now.instructions);
            let mut sample = Traced { addr: step.to, period, ..self.sample(event, track, step) };
            if self.tells_ipc(step) {
                add_ipc(&mut sample, now, &mut track.instruction_ipc);
            }
            self.push_with_stacks(track, sample, false, out);
        }
        if let Some(event) = self.events.cycles {
            let mut sample = Traced { addr: step.to, ..self.sample(event, track, step) };
            add_ipc(&mut sample, now, &mut track.sampled_cycles);
            if sample.cycles != 0 {
                self.push_with_stacks(track, Traced { period: sample.cycles, ..sample }, false, out);
            }
        }
    }

    fn packet(&mut self, track: &Track, step: &Step, out: &mut Decoded) {
        if let Some(event) = self.events.of_packet(step.kind) {
            put_raw(&mut self.raw, step, &track.event_data, &self.shared.settings);
            self.push_with_stacks(track, self.sample(event, track, step), true, out);
        }
    }

    fn push_with_stacks(&mut self, track: &Track, sample: Traced, has_raw: bool, out: &mut Decoded) {
        if self.skips() {
            return;
        }
        let (wanted, history) = (&self.shared.settings.wanted, &self.histories.all[track.history]);
        let sample = Traced { depth: history.calls.frames().len() as u32, ..sample };
        let mut tail =
            Tail { raw: has_raw.then_some(&self.raw), hardware_index: u64::MAX, ..Tail::default() };
        if wanted.callchains {
            history.callchain(sample.ip, false, wanted.callchain_size, &mut self.chain);
            tail.callchain = Some(&self.chain);
        }
        if wanted.last_branches {
            history.last_branches(None, wanted.last_branch_count, &mut self.entries);
            tail.branches = Some(&self.entries);
        }
        if has_raw || wanted.callchains || wanted.last_branches {
            out.push_with(sample, tail);
        } else {
            out.push(sample);
        }
    }

    /// The `fields` that a recorded sample of the thread on `cpu` lacks.
    pub fn addition(&mut self, sample: &Sample, cpu: i32, fields: u64) -> Addition {
        let index = self.histories.index(sample.stamp.tid, cpu);
        let (wanted, history) = (&self.shared.settings.wanted, &self.histories.all[index]);
        let bytes = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
        Addition {
            callchain: (fields & sample_type::CALLCHAIN != 0).then(|| {
                history.callchain(sample.ip, true, wanted.callchain_size, &mut self.chain);
                bytes(&self.chain)
            }),
            branches: (fields & sample_type::BRANCH_STACK != 0).then(|| {
                history.last_branches(Some(sample.ip), wanted.last_branch_count, &mut self.entries);
                bytes(self.entries.as_flattened())
            }),
        }
    }

    fn fault(&mut self, track: &mut Track, step: &Step, fault: Fault, out: &mut Decoded) {
        let settings = &self.shared.settings;
        // perf's numbers and words, which tools look for.
        let (code, message) = match fault {
            Fault::BadPacket => (3, "Bad packet"),
            Fault::MissingCode => (5, "Failed to get instruction"),
            Fault::Mismatch => (6, "Trace doesn't match instruction"),
            Fault::Overflow => (7, "Overflow packet"),
            Fault::EndlessLoop => (10, "Never-ending loop"),
        };
        if settings.wanted.errors && !(fault == Fault::Overflow && settings.wanted.hides_overflows) {
            let time = settings.nanoseconds(step.time);
            out.push_error(TraceError {
                ip: step.from,
                ..error(code, message, track.running, track.cpu, time)
            });
        }
        self.histories.all[track.history].forget();
        if matches!(fault, Fault::BadPacket | Fault::Overflow) {
            self.gap(track);
        }
        track.emulated = None;
        track.is_on = false;
        self.switch(track);
    }
}

pub(super) fn error(code: u32, message: &str, thread: ThreadId, cpu: i32, time: u64) -> TraceError<'_> {
    let ThreadId { pid, tid } = thread;
    TraceError { kind: INSTRUCTION_TRACE, code, cpu, pid, tid, ip: 0, time, message: message.as_bytes() }
}
