//! Intel Processor Trace (Intel's Software Developer's Manual, volume 3, chapter "Intel Processor Trace").
//!
//! The trace says only what the code cannot: which way each conditional branch went, and where each indirect one
//! led. A [`Decoder`] walks the code beside it and lists what happened as [`Entry`]s. Where the manual leaves a
//! choice, such as which branch first shows a new time, it chooses as perf does.

mod blocks;
mod clock;
mod cycles;
mod flow;
mod instruction;
pub mod packet;
mod piece;
mod sampler;
mod segments;
mod step;

pub use blocks::{Blocks, Memory};
pub use cycles::{CycleMeter, Tally};
pub use flow::{Bounds, Decoder, Pause};
pub use instruction::{Disassembler, LONGEST_INSTRUCTION, Op, instruction_length};
pub use piece::Piece;
pub use sampler::Period;
pub use segments::Segments;
pub use step::{Entry, Fault, Note, Step, mark};

/// x86-64 keeps the kernel in the upper half.
pub const KERNEL_START: u64 = 1 << 63;

/// How a trace was recorded, and what is wanted of it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Config {
    /// False for a trace of only timing, power and PTWRITE packets.
    pub traces_branches: bool,
    /// A return to the latest call is one taken bit.
    pub compresses_returns: bool,
    /// CYC packets are left out until enough cycles have passed.
    pub has_cycle_threshold: bool,
    /// The lowest bit of the crystal clock that an MTC packet shows.
    pub mtc_shift: u32,
    /// Ticks of the TSC for each of the crystal clock, as a fraction; zeros if it is not known.
    pub crystal_ratio: (u32, u32),
    /// The core-to-bus ratio at which the core runs as fast as the TSC.
    pub nominal_ratio: u32,
    /// Goldmont's erratum: a FUP can name the instruction after an indirect branch.
    pub has_late_fup: bool,

    pub interest: Interest,
    pub haste: Haste,
    /// How often an instruction is a step of its own.
    pub period: Option<Period>,
    /// Whether to note what a [`CycleMeter`] needs.
    pub counts_cycles: bool,
    /// Whether to give [`Note::Instruction`].
    pub keeps_instructions: bool,
    /// A branch to one of these is always listed, and the decoder pauses after it. 0 for none.
    pub landmarks: [u64; 2],
}

/// Which ordinary branches must be listed. Others may be too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Interest {
    None,
    /// Enough calls and returns to know the stack at every other step.
    Stacks,
    CallsAndReturns,
    #[default]
    AllBranches,
}

/// How much is skipped to go faster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Haste {
    #[default]
    Nothing,
    /// The code is not walked: the steps are the addresses that packets state.
    Code,
    /// Only the address in each PSB+ is a step.
    AllButSyncPoints,
}
