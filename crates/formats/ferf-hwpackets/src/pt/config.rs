//! How a trace was recorded, and which of its steps are wanted.

/// How much of the trace is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    /// Every packet, and the code that it leads through.
    #[default]
    Code,
    /// Every packet but TNT, and no code: only the addresses that packets state are known.
    Packets,
    /// Only each PSB+.
    SyncPoints,
}

/// Which near branches are listed. Far and asynchronous ones, and the starts and ends of tracing, always are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Listing {
    #[default]
    Nothing,
    /// Enough to know the stack at each other step: a call and its return are left out if no step lies between.
    OpenCalls,
    /// Every call, and enough to know its depth: a return that is the next step after its call, and has the same time,
    /// is only noted in that call's [`detail`](super::Kind::Branch).
    Calls,
    CallsAndReturns,
    /// Every branch that was taken.
    Branches,
}

/// How often an instruction is listed. Neither number may be 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    Instructions(u64),
    /// Of the TSC.
    Ticks(u64),
}

/// What the timing packets mean.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    /// Every step gets time 0.
    pub is_ignored: bool,
    /// `CYCEn`. Without CYC packets, cycles are worked out from the time and the CBR.
    pub has_cyc: bool,
    /// `MTCFreq`: an MTC holds the eight bits of the CTC from this one on. At most 15.
    pub mtc_shift: u8,
    /// TSC ticks for each CTC tick, as a numerator and a denominator. With a 0 in it, MTC packets are ignored.
    pub tsc_per_ctc: (u32, u32),
    /// The CBR at which the core's clock runs as fast as the TSC; 0 if unknown.
    pub nominal_cbr: u32,
}

/// The settings of a [`Walker`](super::Walker).
#[derive(Debug, Clone, Copy, Default)]
pub struct Config {
    pub timing: Timing,
    /// `BranchEn` was clear, so the trace holds events but no path.
    pub lacks_branches: bool,
    /// `DisRETC` was clear.
    pub compresses_returns: bool,
    /// `EventEn`: MODE.Exec tells the interrupt flag.
    pub traces_events: bool,
    pub detail: Detail,
    pub listing: Listing,
    pub period: Option<Period>,
}
