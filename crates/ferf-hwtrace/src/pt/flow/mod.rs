//! Follows a trace through the code, one step at a time.
//!
//! A packet is read first, and the code is then walked up to the branch that it is about. `packets.rs` and `walk.rs`
//! do that for everything that a trace can hold, `sync.rs` finds the way back in, and `cruise.rs` does the usual
//! case fast.

mod cruise;
mod packets;
mod sync;
mod walk;

use super::clock::Clock;
use super::packet::{Outcomes, Packet, Parser};
use super::sampler::{Moment, Sampler};
use super::{Blocks, Config, Entry, Fault, LONGEST_INSTRUCTION, Memory, Note, Segments, Step, Tally, mark};
use packets::Waiting;
use walk::{Cursor, LoopGuard};

/// What the decoder does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    FindSync,
    /// `is_lost` when even the last address of the packets is in doubt.
    FindAddress {
        is_lost: bool,
    },
    ReadPacket,
    /// Walks to each branch that `outcomes` has a bit for. `has_begun` after the first.
    Outcomes {
        has_begun: bool,
    },
    /// Walks to the branch of a TIP, or if it `ends` tracing, of a TIP.PGD.
    Target {
        is_known: bool,
        ends: bool,
    },
    /// Walks to the address of a FUP.
    Reach(Goal),
    /// Gives the instruction that it is at, when the code is not walked.
    Resample,
}

/// What happens at the address of a FUP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// An interrupt, exception or abort, whose target follows.
    Transfer,
    Event,
    Sync,
}

/// Where the next packet is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Position {
    /// How many segments were begun, the current one included.
    segments: usize,
    /// The offset of the current one in the whole.
    base: u64,
    at: usize,
    parser: Parser,
    is_after_cyc: bool,
}

/// A value that packets announce before the branch at which it changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Announced {
    now: bool,
    next: bool,
}

/// The state between two steps of one CPU's or thread's trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Decoder {
    config: Config,
    position: Position,
    phase: Phase,
    /// Of the next instruction; 0 if it is not known.
    ip: u64,
    /// What addresses in packets are relative to.
    last_ip: Option<u64>,
    outcomes: Outcomes,
    /// For compressed returns: each open call's return address, and its block as a hint.
    returns: Vec<(u64, u32)>,
    is_enabled: bool,
    has_overflowed: bool,
    /// [`mark::IN_TRANSACTION`] or [`mark::ABORT`].
    transaction: u32,
    is_guest: Announced,
    last_pip_is_guest: bool,
    allows_interrupts: Announced,
    waiting: Waiting,
    guard: LoopGuard,
    /// The offset of the last PSB, and what [`Note::Sync`] says of it.
    last_sync: u64,
    noted_sync: u64,

    clock: Clock,
    sampler: Sampler,
    /// The count of instructions when the clock last moved, and the same for the time of `step`.
    timed_at: u64,
    step_timed_at: u64,
    ratio: u16,
    noted_ratio: u8,
    has_cyc: bool,
    /// The count of cycles has moved, and ends at the next step to settle.
    has_new_cycles: bool,
    /// Within this step, the last packet was a CYC.
    has_fresh_cyc: bool,
    /// Timing has changed since the last settled step.
    is_unsettled: bool,

    /// The one in the making. What it does not set stays as it was.
    step: Step,
    /// The address of the instruction that `step` describes.
    described: u64,
}

/// Where a run of the decoder stops.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// After the first step that is no earlier: beyond it, the code may be another.
    pub time: u64,
    /// Once the list has about this many entries.
    pub entries: usize,
    /// After the step of the first PSB from this offset on.
    pub sync: u64,
    /// After this many buffers, counted from the start of the trace.
    pub buffers: usize,
}

impl Bounds {
    /// To the end.
    pub const NONE: Bounds =
        Bounds { time: u64::MAX, entries: usize::MAX, sync: u64::MAX, buffers: usize::MAX };

    /// Whether a run stops after this step, because what comes of it may change the code.
    #[inline]
    pub fn ends_at(&self, step: &Step, config: &Config) -> bool {
        step.has(mark::PINNED)
            && (step.likely_time() >= self.time || step.fault.is_some() || is_landmark(step.to, config))
    }
}

#[inline(always)]
fn is_landmark(address: u64, config: &Config) -> bool {
    address != 0 && config.landmarks.contains(&address)
}

/// Why a run of the decoder stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    Bound,
    /// At [`Bounds::sync`]; this is the offset of the PSB.
    Sync(u64),
    /// More buffers can still be added.
    OutOfData,
}

/// What cuts a step short.
enum Stop {
    Fault(Fault),
    Gap,
    OutOfData,
}

/// Whether the step is complete.
type Progress = Result<bool, Stop>;

/// A decoder at work.
struct Run<'a> {
    d: &'a mut Decoder,
    segments: &'a Segments,
    bounds: Bounds,
    /// Those of the current segment.
    bytes: &'a [u8],
    /// Where the last packet began, and what came before it.
    before: Position,
    blocks: &'a mut Blocks,
    memory: &'a mut dyn Memory,
    cursor: Cursor,
    /// The step in the making is that of a PSB+.
    is_sync: bool,
    out: &'a mut Vec<Entry>,
}

impl Decoder {
    /// Before the first byte.
    pub fn new(config: Config) -> Decoder {
        Decoder {
            config: Config { mtc_shift: config.mtc_shift.min(15), ..config },
            position: Position::default(),
            phase: Phase::FindSync,
            ip: 0,
            last_ip: None,
            outcomes: Outcomes::NONE,
            returns: Vec::new(),
            is_enabled: false,
            has_overflowed: false,
            transaction: 0,
            is_guest: Announced::default(),
            last_pip_is_guest: false,
            allows_interrupts: Announced::default(),
            waiting: Waiting::default(),
            guard: LoopGuard::default(),
            last_sync: 0,
            noted_sync: 0,
            clock: Clock::default(),
            sampler: Sampler::default(),
            timed_at: 0,
            step_timed_at: 0,
            ratio: 0,
            noted_ratio: 0,
            has_cyc: false,
            has_new_cycles: false,
            has_fresh_cyc: false,
            is_unsettled: true,
            step: Step { marks: mark::BRANCH, ..Step::default() },
            described: 0,
        }
    }

    /// What it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Sets [`Config::landmarks`], which may be known only once the trace has begun.
    pub fn set_landmarks(&mut self, landmarks: [u64; 2]) {
        self.config.landmarks = landmarks;
    }

    /// How many bytes of the trace it has read.
    pub fn offset(&self) -> u64 {
        self.position.base + self.position.at as u64
    }

    /// Adds to `out` what happened next. `blocks` must hold for `memory`.
    pub fn run(
        &mut self,
        segments: &Segments,
        bounds: Bounds,
        (blocks, memory): (&mut Blocks, &mut dyn Memory),
        out: &mut Vec<Entry>,
    ) -> Pause {
        let current = self.position.segments.checked_sub(1).and_then(|index| segments.get(index));
        let (bytes, before) = (current.map_or(&[][..], |segment| segment.bytes()), self.position);
        let cursor = Cursor::default();
        Run { d: self, segments, bounds, bytes, before, blocks, memory, cursor, is_sync: false, out }.go()
    }

    /// Goes on from the last PSB before `time`, if that lies ahead. Returns the note of the gap that this makes.
    pub fn skip_towards(&mut self, segments: &Segments, time: u64) -> Option<Note> {
        let syncs =
            std::iter::successors(segments.next_sync(self.offset()), |&at| segments.next_sync(at + 1));
        let last = syncs.take_while(|&at| segments.time_of_sync(at).is_some_and(|tsc| tsc < time)).last()?;
        let gap = self.move_to(segments, last);
        self.clock.restart(segments.time_of_sync(last)?);
        gap.map(Note::Gap)
    }

    /// Goes on from the PSB at `offset`, as if what lies between had changed nothing. Returns the last gap in that.
    pub(super) fn move_to(&mut self, segments: &Segments, offset: u64) -> Option<u64> {
        let index = segments.index_of(offset);
        let segment = segments.get(index)?;
        let passed = (self.position.segments..=index).filter_map(|index| segments.get(index));
        let after_gap = passed.rev().find(|segment| segment.gap.is_some() && !segment.span.is_empty());
        let (base, at) = (segment.span.start, (offset - segment.span.start) as usize);
        self.position = Position { segments: index + 1, base, at, ..Position::default() };
        (self.phase, self.outcomes, self.guard) = (Phase::FindSync, Outcomes::NONE, LoopGuard::default());
        self.clock.restart(after_gap?.reference);
        after_gap?.gap
    }

    /// As [`Decoder::move_to`], but towards the state that decoding what lies between would most likely leave.
    pub(super) fn leap_to(&mut self, segments: &Segments, offset: u64) {
        self.move_to(segments, offset);
        self.sampler.overlook_jump(self.config.period);
    }

    pub(super) fn instructions(&self) -> u64 {
        self.step.instructions
    }

    /// As if so many more instructions had run, wrapping, before all that it remembers.
    pub(super) fn shift(&mut self, instructions: u64) {
        for count in [&mut self.step.instructions, &mut self.timed_at, &mut self.step_timed_at] {
            *count = count.wrapping_add(instructions);
        }
    }

    #[inline(always)]
    fn moment(&self) -> Moment {
        let instructions = self.step.instructions;
        Moment { instructions, ticks: self.clock.now.wrapping_add(instructions.wrapping_sub(self.timed_at)) }
    }

    /// Says what the step is, in place of what was thought so far.
    #[inline(always)]
    fn become_step(&mut self, what: u32, from: u64, to: u64) {
        (self.step.marks, self.step.from, self.step.to) = (self.step.marks & !mark::WHAT | what, from, to);
    }

    fn disable(&mut self) {
        self.is_enabled = false;
        self.sampler.stop();
    }

    /// Gives steps the time of the packets read so far.
    #[inline(always)]
    fn settle(&mut self) {
        (self.step.time, self.step_timed_at) = (self.clock.now, self.timed_at);
    }
}

impl Run<'_> {
    fn go(mut self) -> Pause {
        loop {
            if self.is_cruising_safe() {
                self.cruise();
            }
            if self.out.len() >= self.bounds.entries {
                return Pause::Bound;
            }
            let step = match self.advance() {
                Ok(false) => continue,
                Ok(true) => self.complete(),
                Err(Stop::Fault(fault)) => self.fail(fault),
                Err(Stop::Gap) => {
                    self.begin_step();
                    continue;
                }
                Err(Stop::OutOfData) => {
                    self.d.settle();
                    self.begin_step();
                    return Pause::OutOfData;
                }
            };
            self.out.push(Entry::Step(step));
            self.begin_step();
            if std::mem::take(&mut self.is_sync) && self.d.last_sync >= self.bounds.sync {
                return Pause::Sync(self.d.last_sync);
            }
            if self.bounds.ends_at(&step, &self.d.config) {
                return Pause::Bound;
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self) -> Progress {
        match self.d.phase {
            Phase::FindSync => self.find_sync(),
            Phase::FindAddress { is_lost } => self.find_address(is_lost),
            Phase::ReadPacket => self.read_packet(),
            Phase::Outcomes { .. } => self.follow_outcome(),
            Phase::Target { is_known, ends } => self.follow_target(is_known, ends),
            Phase::Reach(goal) => self.reach(goal),
            Phase::Resample => {
                self.d.become_step(mark::INSTRUCTION, self.d.ip, 0);
                self.d.phase = Phase::ReadPacket;
                Ok(true)
            }
        }
    }

    #[inline(always)]
    fn begin_step(&mut self) {
        let kept = self.d.step.marks & (mark::ALLOWED_INTERRUPTS | mark::ALLOWS_INTERRUPTS);
        (self.d.step.marks, self.d.has_fresh_cyc) = (kept | mark::BRANCH, false);
    }

    #[inline(always)]
    fn complete(&mut self) -> Step {
        if self.d.clock.ratio != self.d.noted_ratio {
            self.d.noted_ratio = self.d.clock.ratio;
            if !self.d.step.has(mark::WHAT) {
                self.d.become_step(mark::EVENT, self.d.ip, 0);
            }
            self.note(Note::Ratio(self.d.ratio));
        }
        let d = &mut *self.d;
        // The time in packets is that of the branch that they precede, not of those on the way to it.
        if !matches!(d.phase, Phase::Outcomes { has_begun: false } | Phase::Target { .. } | Phase::Reach(_)) {
            d.settle();
            d.step.marks |= mark::SETTLED;
            if std::mem::take(&mut d.has_new_cycles) {
                d.step.marks |= mark::COUNTED | mark::HAS_IPC;
            }
            d.is_unsettled = self.is_sync;
        }
        if !d.has_cyc {
            d.step.marks |= mark::HAS_IPC;
        }
        if self.is_sync && d.clock.last_tsc != 0 {
            d.step.time = d.clock.last_tsc;
        }
        if d.config.keeps_instructions && d.step.length != 0 && d.described != d.step.from {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            self.memory.read(d.described, &mut bytes);
            self.note(Note::Instruction(bytes));
        }
        self.stamp(self.d.step.is_late() || is_landmark(self.d.step.to, &self.d.config))
    }

    fn fail(&mut self, fault: Fault) -> Step {
        if fault != Fault::Overflow {
            self.d.step.from = self.d.ip;
        }
        self.d.settle();
        self.d.adopt_guest_state();
        (self.d.is_unsettled, self.is_sync) = (true, false);
        Step {
            fault: Some(fault),
            to: 0,
            marks: mark::PINNED | mark::SETTLED | mark::COUNTED,
            ..self.stamp(true)
        }
    }

    #[inline(always)]
    fn stamp(&mut self, has_lag: bool) -> Step {
        let d = &mut *self.d;
        let mut step = d.step;
        step.marks |= mark::PINNED
            | if d.is_guest.now { mark::FROM_GUEST } else { 0 }
            | if d.is_guest.next { mark::TO_GUEST } else { 0 };
        d.is_guest.now = d.is_guest.next;
        if has_lag {
            let ticks = d.clock.ticks_for(step.instructions.wrapping_sub(d.step_timed_at), &d.config);
            step.lag = ticks.try_into().unwrap_or(u32::MAX);
        }
        step
    }

    #[inline(always)]
    fn note(&mut self, note: Note) {
        self.out.push(Entry::Note(note));
    }

    #[inline(always)]
    fn tally(&mut self, tally: Tally) {
        if self.d.config.counts_cycles {
            self.note(Note::Cycles(tally));
        }
    }

    /// The next packet other than padding.
    #[inline(always)]
    fn next_packet(&mut self) -> Result<Packet, Stop> {
        loop {
            if self.d.position.at >= self.bytes.len() {
                self.next_segment()?;
            }
            self.before = self.d.position;
            let position = &mut self.d.position;
            match position.parser.parse(&self.bytes[position.at..]) {
                Some((Packet::Pad, length)) => position.at += length,
                Some((packet, length)) => {
                    (position.at, position.is_after_cyc) =
                        (position.at + length, matches!(packet, Packet::Cyc(_)));
                    return Ok(packet);
                }
                None => {
                    (position.at, position.is_after_cyc, self.d.transaction) = (position.at + 1, false, 0);
                    self.d.clock.lose_crystal();
                    return Err(Stop::Fault(Fault::BadPacket));
                }
            }
        }
    }

    /// Puts back the last packet.
    fn unread(&mut self) {
        self.d.position = self.before;
    }

    /// What follows in this segment.
    fn packets_ahead(&self) -> impl Iterator<Item = Packet> + use<'_> {
        self.d.position.parser.packets(&self.bytes[self.d.position.at..])
    }

    #[cold]
    fn next_segment(&mut self) -> Result<(), Stop> {
        let position = &mut self.d.position;
        loop {
            let next =
                self.segments.get(position.segments).filter(|_| position.segments < self.bounds.buffers);
            let segment = next.ok_or(Stop::OutOfData)?;
            (position.segments, position.base, position.at) = (position.segments + 1, segment.span.start, 0);
            self.bytes = segment.bytes();
            match segment.gap {
                _ if self.bytes.is_empty() => {}
                None => return Ok(()),
                Some(number) => {
                    (self.d.ip, self.d.phase, self.d.is_unsettled) = (0, Phase::FindSync, true);
                    self.d.clock.restart(segment.reference);
                    self.note(Note::Gap(number));
                    return Err(Stop::Gap);
                }
            }
        }
    }

    /// The trace and the code disagree. Decoding goes on at the next address that a packet gives.
    #[cold]
    fn mismatch(&mut self) -> Stop {
        (self.d.phase, self.d.outcomes) = (Phase::FindAddress { is_lost: false }, Outcomes::NONE);
        Stop::Fault(Fault::Mismatch)
    }
}
