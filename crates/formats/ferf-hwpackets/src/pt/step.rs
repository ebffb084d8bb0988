//! What a walk lists.

use super::Op;

/// Bits of [`Step::marks`].
pub mod mark {
    /// Tracing starts at `to`.
    pub const BEGIN: u8 = 1;
    /// Tracing stops with this branch.
    pub const END: u8 = 1 << 1;
    /// An interrupt or a fault, before the instruction at `from` ran.
    pub const ASYNC: u8 = 1 << 2;
    /// A transaction was aborted.
    pub const ABORT: u8 = 1 << 3;
    pub const IN_TRANSACTION: u8 = 1 << 4;
    /// The interrupt flag was clear before the step.
    pub const INTERRUPTS_OFF: u8 = 1 << 5;
    pub const INTERRUPTS_TOGGLED: u8 = 1 << 6;
    /// The latest CYC packet was written for this very instruction, so `cycles` is exact.
    pub const EXACT_CYCLES: u8 = 1 << 7;
}

/// Why the path could not be followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    BadPacket,
    MissingCode,
    /// The packets call for another kind of branch than the code has.
    Mismatch,
    /// OVF: the core dropped packets.
    Overflow,
    /// Direct branches lead round in a circle, so the next packet is never reached.
    EndlessLoop,
}

/// What a [`Step`] stands for. The last lines of each say what [`Step::to`] and [`Step::detail`] hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `to` is the target, or 0 if that is not traced. `detail` is 1 for a call that has also returned.
    Branch,
    /// A sampled instruction. If it is a branch that was taken, `to` is the target, and the branch follows.
    ///
    /// With [`Period::Ticks`](super::Period::Ticks), `detail` is the number of the period, wrapping. A piece cannot
    /// know whether the one before it has sampled the period that they share, so the reader drops repeats.
    Instruction,
    /// A transaction begins, commits or aborts. For an abort, `to` is the target.
    Transaction,
    Fault(Fault),
    /// `to` is its offset in the trace. `from` is 0 if tracing is off.
    Psb,
    /// For these `to` is the payload, and `detail` is 1 if the packet came with its address.
    Cbr,
    Ptwrite,
    Mwait,
    Pwre,
    ExStop,
    Pwrx,
    /// `to` is the payload, and `detail` the type. It belongs to the next CFE.
    Evd,
    /// `detail` is the packet's last two bytes.
    Cfe,
    /// The interrupt flag changes. `to` is the target of the branch that changed it, or 0.
    InterruptFlag,
    /// A program starts to emulate PTWRITE. The next 64 bits are the payload, the highest first.
    EmulatedPtwrite,
    /// `to` is the bit.
    EmulatedBit,
}

/// One thing that happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    /// The instruction's address. For an event without one of its own, the address that the walk had reached.
    pub from: u64,
    pub to: u64,
    /// The TSC, as far as the packets up to the one that proves this step have told it. It never falls in a piece.
    pub time: u64,
    /// Since the start of the piece, this instruction included.
    pub instructions: u64,
    /// Core cycles since the start of the piece, while tracing was on.
    pub cycles: u64,
    pub detail: u32,
    pub kind: Kind,
    pub op: Op,
    /// Of the instruction, in bytes; 0 if the step is not one that ran.
    pub length: u8,
    /// See [`mark`].
    pub marks: u8,
}

impl Step {
    /// Whether it shows that tracing is off, so that no code is walked before the next step.
    pub fn ends_tracing(&self) -> bool {
        self.kind == Kind::Branch && self.marks & mark::END != 0
    }
}
