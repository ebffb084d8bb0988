//! Follows one piece of a trace through the code.
//!
//! Packets drive the walk. A TNT moves it on by so many conditional branches, a TIP to the next indirect branch, and
//! a FUP to an address. Code is never walked on a guess, so a walk can stop between any two blocks and go on later
//! with other code mapped.
//!
//! `packets.rs` says what each packet means and `path.rs` how each block is left. `fast.rs` does the same for the few
//! packets and blocks that make up nearly all of a trace, and hands anything else back to those two.

mod fast;
mod packets;
mod path;

use super::clock::Clock;
use super::packet::{Outcomes, Parser};
use super::returns::Returns;
use super::sampler::Sampler;
use super::{Blocks, Config, Detail, Fault, Kind, Memory, Op, Piece, Step, mark};

/// Why a walk returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The clock has reached [`Bounds::time`].
    Time,
    /// The list has reached [`Bounds::steps`].
    Full,
    /// The path has come to a [`Memory::is_breakpoint`]. The next run passes it.
    Breakpoint,
    /// The path needs code for which [`Memory::may_appear`] holds. The next run tries again; see [`Walker::give_up`].
    Unmapped,
    /// The piece has no more packets.
    End,
}

/// When a walk should return.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// No step at or after this TSC is listed.
    pub time: u64,
    /// The packet in hand may add some more.
    pub steps: usize,
}

impl Bounds {
    pub const NONE: Bounds = Bounds { time: u64::MAX, steps: usize::MAX };
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Flow {
    /// `PacketEn` is clear.
    #[default]
    Off,
    /// The instruction at [`Walker::ip`] runs next.
    On,
    /// After a fault. The path is taken up again at the next address whose code can be read.
    Lost,
}

/// What the next FUP is for, if not for an asynchronous branch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Claim {
    #[default]
    None,
    /// It gives the address of the events that wait, and of a change of the interrupt flag.
    Events,
    /// MODE.TSX: a transaction begins or commits there.
    Transaction { is_within: bool },
    /// MODE.TSX: a transaction is aborted there, and a TIP follows.
    Abort,
    /// OVF: the path goes on there.
    Resume,
}

/// An event whose address comes in a later packet.
#[derive(Clone, Copy)]
struct Unbound {
    kind: Kind,
    payload: u64,
    detail: u32,
}

/// Ends the handling of a packet early. The packet is not used up.
enum Stop {
    Pause(Pause),
    Fault(Fault),
}

/// The state of a walk through one piece.
#[derive(Clone, Default)]
pub struct Walker {
    config: Config,
    /// The offset of the next packet.
    at: usize,
    parser: Parser,
    /// The manual's "Last IP", against which addresses are compressed.
    last_ip: u64,
    flow: Flow,
    ip: u64,
    /// What is left of the latest TNT.
    outcomes: Outcomes,
    returns: Returns,
    clock: Clock,
    sampler: Sampler,
    instructions: u64,
    /// Measures how far direct branches have led since the latest packet that moved the walk.
    unproven: u32,
    /// [`mark::IN_TRANSACTION`] and [`mark::INTERRUPTS_OFF`].
    state: u8,
    /// A CYC has come, and the branch that it was written for has not.
    has_fresh_cyc: bool,
    claim: Claim,
    unbound: Vec<Unbound>,
    /// The source and the marks of an asynchronous branch whose TIP is still to come.
    interruption: Option<(u64, u8)>,
    /// A MODE.Exec has changed the interrupt flag, and the packet that says where is still to come.
    toggles_interrupts: bool,
    is_in_psb_plus: bool,
    /// A PIP has named a guest, and the branch into it has been made. A guest's code counts as missing.
    enters_guest: bool,
    is_in_guest: bool,
    has_passed_breakpoint: bool,
    has_given_up: bool,
}

/// A walker with all that it works on.
struct Walk<'a> {
    walker: &'a mut Walker,
    piece: &'a Piece,
    blocks: &'a mut Blocks,
    memory: &'a mut dyn Memory,
    steps: &'a mut Vec<Step>,
    bounds: Bounds,
}

impl Walker {
    /// `earlier` counts the instructions before the piece. Only a period in instructions depends on it.
    pub fn new(config: Config, piece: &Piece, earlier: u64) -> Walker {
        Walker {
            config,
            clock: Clock::new(config.timing, piece.placement.reference, piece.end_time),
            sampler: Sampler::new(config.period, earlier),
            ..Walker::default()
        }
    }

    /// Adds steps to the list until there is a reason to pause. `blocks` and `memory` may differ from run to run.
    pub fn run(
        &mut self,
        piece: &Piece,
        blocks: &mut Blocks,
        memory: &mut dyn Memory,
        bounds: Bounds,
        steps: &mut Vec<Step>,
    ) -> Pause {
        Walk { walker: self, piece, blocks, memory, steps, bounds }.run()
    }

    /// After [`Pause::Unmapped`], makes the next run report the code as missing.
    pub fn give_up(&mut self) {
        self.has_given_up = true;
    }

    /// The TSC that the walk has reached. No later step is earlier.
    pub fn time(&self) -> u64 {
        self.clock.time
    }

    /// The TSC that the next timing packet tells. The place that the walk has reached ran before then.
    pub fn next_time(&self, piece: &Piece) -> u64 {
        let mut clock = self.clock.clone();
        let mut parser = self.parser;
        let mut rest = piece.bytes.get(self.at..).unwrap_or_default();
        while let Some((packet, length)) = parser.parse(rest) {
            clock.apply(packet);
            if clock.time != self.clock.time {
                return clock.time;
            }
            rest = &rest[length..];
        }
        piece.end_time
    }

    /// How many instructions have run in this piece.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// How many cycles they took.
    pub fn cycles(&self) -> u64 {
        self.clock.cycles
    }

    fn reads_code(&self) -> bool {
        self.config.detail == Detail::Code && !self.config.lacks_branches
    }

    fn follows_path(&self) -> bool {
        self.flow == Flow::On && self.reads_code()
    }

    fn set_flow(&mut self, flow: Flow, ip: u64) {
        self.flow = flow;
        self.ip = ip;
        self.clock.is_counting = flow == Flow::On;
        if flow != Flow::On {
            self.outcomes = Outcomes::NONE;
        }
    }

    /// A step at this moment that is not an instruction.
    #[inline(always)]
    fn step(&self, kind: Kind, from: u64, to: u64) -> Step {
        Step {
            from,
            to,
            time: self.clock.time,
            instructions: self.instructions,
            cycles: self.clock.cycles,
            detail: 0,
            kind,
            op: Op::Other,
            length: 0,
            marks: self.state,
        }
    }

    /// [`mark::EXACT_CYCLES`] for the first branch that takes a packet after a CYC, and otherwise 0.
    fn take_exactness(&mut self) -> u8 {
        if std::mem::take(&mut self.has_fresh_cyc) { mark::EXACT_CYCLES } else { 0 }
    }
}

impl Walk<'_> {
    fn run(&mut self) -> Pause {
        loop {
            self.run_fast();
            if self.walker.clock.time >= self.bounds.time {
                return Pause::Time;
            }
            if self.steps.len() >= self.bounds.steps {
                return Pause::Full;
            }
            match self.run_slowly() {
                Ok(()) => {}
                Err(Stop::Pause(pause)) => return pause,
                Err(Stop::Fault(fault)) => self.lose_path(fault),
            }
        }
    }

    /// Takes one block or one packet.
    fn run_slowly(&mut self) -> Result<(), Stop> {
        if !self.walker.outcomes.is_empty() && self.leave_block_by_tnt()? {
            return Ok(());
        }
        self.take_packet()
    }

    fn lose_path(&mut self, fault: Fault) {
        let walker = &mut *self.walker;
        self.steps.push(walker.step(Kind::Fault(fault), walker.ip, 0));
        walker.set_flow(Flow::Lost, 0);
        walker.returns.clear();
        walker.has_given_up = false;
    }
}
