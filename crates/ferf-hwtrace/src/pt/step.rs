//! What a decoder says.

use super::{KERNEL_START, LONGEST_INSTRUCTION, Op, Tally};

/// Bits of [`Step::marks`].
pub mod mark {
    /// Control went from `from` to `to`.
    pub const BRANCH: u32 = 1;
    /// The instruction at `from` ended a period.
    pub const INSTRUCTION: u32 = 1 << 1;
    pub const TRACE_BEGIN: u32 = 1 << 2;
    pub const TRACE_END: u32 = 1 << 3;
    /// A transaction began, was committed or was aborted.
    pub const TRANSACTION: u32 = 1 << 4;
    pub const INTERRUPT_FLAG: u32 = 1 << 5;
    /// Something else happened, which the notes before the step may describe.
    pub const EVENT: u32 = 1 << 6;
    /// The bits that say what happened. The others say how.
    pub const WHAT: u32 = (EVENT << 1) - 1;

    /// The instruction at `from` did not run: an interrupt or exception came first.
    pub const ASYNC: u32 = 1 << 7;
    pub const ABORT: u32 = 1 << 8;
    pub const IN_TRANSACTION: u32 = 1 << 9;
    /// A packet stated the address of the event.
    pub const HAS_IP: u32 = 1 << 10;
    pub const FROM_GUEST: u32 = 1 << 11;
    pub const TO_GUEST: u32 = 1 << 12;
    pub const ALLOWED_INTERRUPTS: u32 = 1 << 13;
    pub const ALLOWS_INTERRUPTS: u32 = 1 << 14;
    /// The code has caught up with the packets, so the timing that they gave holds for this step.
    pub const SETTLED: u32 = 1 << 15;
    /// The cycles counted so far end at this step.
    pub const COUNTED: u32 = 1 << 16;
    /// The latest cycles to end at a step are as near to this one as the trace can tell.
    pub const HAS_IPC: u32 = 1 << 17;
    /// It is listed whatever the interest, and only such a step can bring a new time.
    pub const PINNED: u32 = 1 << 18;
}

/// Why the trace could not be followed. The numbers are perf's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    TooMuchEventData = 2,
    BadPacket = 3,
    MissingCode = 5,
    Mismatch = 6,
    Overflow = 7,
    EndlessLoop = 10,
    BrokenPtwrite = 11,
}

/// A branch, a sampled instruction, an event or a fault.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Step {
    /// 0 where it is not known, as when tracing begins.
    pub from: u64,
    /// 0 where it is not known or there is none.
    pub to: u64,
    /// The TSC; 0 until a packet has told it.
    pub time: u64,
    /// How many have run since the start of the trace.
    pub instructions: u64,
    /// See [`mark`].
    pub marks: u32,
    /// A guess at how many ticks later than `time` it really was; only for the steps that [`Step::is_late`], faults
    /// and branches to landmarks. It saturates.
    pub lag: u32,
    /// Of the last instruction that was walked, which for an event need not be the one at `from`.
    pub op: Op,
    pub length: u8,
    pub fault: Option<Fault>,
}

impl Step {
    /// Whether any of these [`mark`] bits is set.
    #[inline(always)]
    pub fn has(&self, marks: u32) -> bool {
        self.marks & marks != 0
    }

    /// Whether it enters user space. What the kernel recorded just before, such as a mapping, must come first.
    #[inline(always)]
    pub fn is_late(&self) -> bool {
        (self.from == 0 || self.from >= KERNEL_START) && (1..KERNEL_START).contains(&self.to)
    }

    /// The time with the guess added.
    #[inline(always)]
    pub fn likely_time(&self) -> u64 {
        self.time.wrapping_add(self.lag.into())
    }
}

/// More about the next step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Note {
    /// What follows does not continue what came before. It is from the buffer with this number, plus one.
    Gap(u64),
    /// A PSB, at this offset into all the bytes. As in perf, the first after a gap repeats the offset before it.
    Sync(u64),
    /// The payload of a CBR packet with a new ratio.
    Ratio(u16),
    Ptwrite(u64),
    Mwait(u64),
    PowerEntry(u64),
    ExecutionStop,
    PowerExit(u64),
    /// A CFE packet. Its data follows.
    ControlFlow {
        kind: u8,
        vector: u8,
    },
    EventData {
        kind: u8,
        payload: u64,
    },
    /// The bytes that `op` and `length` describe, when they are not those at `from`.
    Instruction([u8; LONGEST_INSTRUCTION]),
    Cycles(Tally),
}

/// One item of a decoder's list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Note(Note),
    Step(Step),
}
