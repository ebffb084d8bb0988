//! The fast loop: TNT, TIP and timing packets, through near branches, from each block straight to its successor.
//!
//! It must list exactly what `packets.rs` and `path.rs` would. Whenever it meets something else it returns, with the
//! packet or block not yet begun. It is compiled once for each [`Listing`], so what is not listed costs nothing.

use super::path::{UNPROVEN_LIMIT, folds_return};
use super::{Claim, Walk, Walker};
use crate::pt::blocks::{Block, Exit, distance};
use crate::pt::packet::{Address, Outcomes, Packet, Parser, cyc};
use crate::pt::returns::Caller;
use crate::pt::{Blocks, Bounds, Kind, Listing, Memory, Step, mark};

const NOTHING: u8 = Listing::Nothing as u8;
const OPEN_CALLS: u8 = Listing::OpenCalls as u8;
const CALLS: u8 = Listing::Calls as u8;
const CALLS_AND_RETURNS: u8 = Listing::CallsAndReturns as u8;
const BRANCHES: u8 = Listing::Branches as u8;

/// The parts of a [`Walker`] that change with each block, held apart so that they stay in registers.
struct Fast<'a, const LISTING: u8> {
    block: u32,
    instructions: u64,
    outcomes: Outcomes,
    at: usize,
    /// [`mark::EXACT_CYCLES`] or 0.
    exactness: u8,
    walker: &'a mut Walker,
    blocks: &'a mut Blocks,
    memory: &'a mut dyn Memory,
    steps: &'a mut Vec<Step>,
}

impl Walk<'_> {
    pub(super) fn run_fast(&mut self) {
        let walker = &*self.walker;
        let is_plain = walker.follows_path()
            && walker.claim == Claim::None
            && walker.interruption.is_none()
            && walker.unbound.is_empty()
            && !(walker.toggles_interrupts || walker.enters_guest || walker.parser.is_in_block())
            && walker.unproven <= UNPROVEN_LIMIT;
        if !is_plain || walker.clock.time >= self.bounds.time {
            return;
        }
        let Walk { walker, piece, blocks, memory, steps, bounds } = self;
        let run = match walker.config.listing {
            Listing::Nothing => run::<NOTHING>,
            Listing::OpenCalls => run::<OPEN_CALLS>,
            Listing::Calls => run::<CALLS>,
            Listing::CallsAndReturns => run::<CALLS_AND_RETURNS>,
            Listing::Branches => run::<BRANCHES>,
        };
        run(walker, &piece.bytes[..piece.end], blocks, *memory, *bounds, steps);
    }
}

#[inline(never)]
fn run<const LISTING: u8>(
    walker: &mut Walker,
    bytes: &[u8],
    blocks: &mut Blocks,
    memory: &mut dyn Memory,
    bounds: Bounds,
    steps: &mut Vec<Step>,
) {
    let mut fast = Fast::<LISTING> {
        block: blocks.at(walker.ip, memory),
        instructions: walker.instructions,
        outcomes: walker.outcomes,
        at: walker.at,
        exactness: walker.take_exactness(),
        walker,
        blocks,
        memory,
        steps,
    };
    while fast.use_outcomes().is_some()
        && (LISTING == NOTHING || fast.steps.len() < bounds.steps)
        && fast.take_packets(bytes, bounds.time).is_some()
    {}
    let Fast { block, instructions, outcomes, at, exactness, .. } = fast;
    walker.ip = blocks.get(block).start();
    walker.instructions = instructions;
    walker.outcomes = outcomes;
    walker.at = at;
    walker.has_fresh_cyc = exactness != 0;
}

/// Each of these returns `None` to leave the fast loop.
impl<const LISTING: u8> Fast<'_, LISTING> {
    /// The block that runs next, unless one of its instructions is due to be sampled.
    #[inline(always)]
    fn peek(&self) -> Option<Block> {
        let block = *self.blocks.get(self.block);
        (self.instructions + u64::from(block.count) <= self.walker.sampler.due).then_some(block)
    }

    #[inline(always)]
    fn use_outcomes(&mut self) -> Option<()> {
        while !self.outcomes.is_empty() {
            if LISTING != BRANCHES {
                self.stride();
                if self.outcomes.is_empty() {
                    break;
                }
            }
            let block = self.peek()?;
            if block.fast_exit == Exit::Conditional {
                self.conditional(&block);
            } else if block.fast_exit == Exit::Return {
                self.compressed_return(&block)?;
            } else {
                self.direct(&block)?;
            }
        }
        Some(())
    }

    /// Passes several blocks at once, unless one of their instructions is due to be sampled.
    #[inline(always)]
    fn stride(&mut self) {
        let stride = self.blocks.stride(self.block, self.outcomes, self.memory);
        let instructions = self.instructions + u64::from(stride.instructions);
        let unproven = self.walker.unproven + u32::from(stride.distance);
        if instructions <= self.walker.sampler.due && unproven <= UNPROVEN_LIMIT {
            self.block = stride.block;
            self.instructions = instructions;
            self.walker.unproven = unproven;
            self.outcomes.skip(stride.bits);
            self.exactness = if stride.bits == 0 { self.exactness } else { 0 };
        }
    }

    /// Takes packets up to the next TNT.
    #[inline(always)]
    fn take_packets(&mut self, bytes: &[u8], time_bound: u64) -> Option<()> {
        const PAD: u8 = 0;
        const MTC: u8 = 0x59;
        const TIP: u8 = 0x0d;
        loop {
            let first = *bytes.get(self.at)?;
            if first & 1 == 0 && first > 2 {
                self.at += 1;
                self.tnt(Outcomes::unpack(u64::from(first >> 1)));
                return Some(());
            } else if first & 3 == 3 {
                let (count, length) = cyc(&bytes[self.at..])?;
                self.walker.clock.cyc(count);
                self.exactness = mark::EXACT_CYCLES;
                self.after_timing(length, time_bound)?;
            } else if first & 0x1f == TIP {
                let (address, length) = Address::parse(&bytes[self.at..])?;
                self.tip(address?.after(self.walker.last_ip))?;
                self.at += length;
                return Some(());
            } else if first == MTC {
                self.walker.clock.mtc(*bytes.get(self.at + 1)?);
                self.after_timing(2, time_bound)?;
            } else if first == PAD {
                self.at += 1;
            } else {
                return self.rarer_packet(&bytes[self.at..], time_bound);
            }
        }
    }

    #[inline(always)]
    fn rarer_packet(&mut self, bytes: &[u8], time_bound: u64) -> Option<()> {
        #[inline(never)]
        fn parse(bytes: &[u8]) -> Option<(Packet, usize)> {
            Parser::default().parse(bytes)
        }
        let (packet, length) = parse(bytes)?;
        match packet {
            Packet::Tnt(outcomes) => self.tnt(outcomes),
            Packet::Tsc(_) | Packet::Tma { .. } => {
                self.walker.clock.apply(packet);
                return self.after_timing(length, time_bound);
            }
            Packet::Cbr(payload) => {
                self.walker.clock.cbr(payload as u8);
                let step = self.walker.step(Kind::Cbr, self.blocks.get(self.block).start(), payload.into());
                self.steps.push(Step { instructions: self.instructions, ..step });
            }
            _ => return None,
        }
        self.at += length;
        Some(())
    }

    #[inline(always)]
    fn tnt(&mut self, outcomes: Outcomes) {
        self.outcomes = outcomes;
        self.walker.unproven = 0;
    }

    #[inline(always)]
    fn after_timing(&mut self, length: usize, time_bound: u64) -> Option<()> {
        self.at += length;
        self.walker.sampler.retime(self.walker.clock.time, self.instructions);
        (self.walker.clock.time < time_bound).then_some(())
    }

    #[inline(always)]
    fn tip(&mut self, target: u64) -> Option<()> {
        loop {
            let block = self.peek()?;
            if !matches!(block.fast_exit, Exit::IndirectJump | Exit::IndirectCall | Exit::Return) {
                self.direct(&block)?;
                continue;
            }
            self.instructions += u64::from(block.count);
            let marks = std::mem::take(&mut self.exactness);
            self.walker.last_ip = target;
            self.walker.unproven = 0;
            match block.fast_exit {
                Exit::IndirectCall => self.call(&block, target, marks),
                Exit::Return => {
                    self.list_return(&block, target, marks);
                    if let Some(caller) = self.walker.returns.pop() {
                        self.block = self.blocks.after_call(caller.block, target, self.memory);
                        return Some(());
                    }
                }
                _ if LISTING == BRANCHES => self.list(&block, target, marks),
                _ => {}
            }
            self.block = self.blocks.after_indirect(self.block, target, self.memory);
            return Some(());
        }
    }

    #[inline(always)]
    fn conditional(&mut self, block: &Block) {
        let is_taken = self.outcomes.pop();
        self.instructions += u64::from(block.count);
        let marks = std::mem::take(&mut self.exactness);
        if LISTING == BRANCHES && is_taken {
            self.list(block, block.target, marks);
        }
        self.block = self.blocks.after(self.block, is_taken, self.memory);
    }

    #[inline(always)]
    fn compressed_return(&mut self, block: &Block) -> Option<()> {
        if !(self.outcomes.peek() && self.walker.config.compresses_returns) {
            return None;
        }
        let caller = self.walker.returns.pop()?;
        self.outcomes.pop();
        self.instructions += u64::from(block.count);
        let marks = std::mem::take(&mut self.exactness);
        self.list_return(block, caller.return_address, marks);
        self.block = self.blocks.after_call(caller.block, caller.return_address, self.memory);
        Some(())
    }

    #[inline(always)]
    fn direct(&mut self, block: &Block) -> Option<()> {
        let unproven = self.walker.unproven + distance(block);
        if !matches!(block.fast_exit, Exit::Jump | Exit::Call) || unproven > UNPROVEN_LIMIT {
            return None;
        }
        self.walker.unproven = unproven;
        self.instructions += u64::from(block.count);
        if block.fast_exit == Exit::Call {
            self.call(block, block.target, 0);
        } else if LISTING == BRANCHES {
            self.list(block, block.target, 0);
        }
        self.block = self.blocks.after(self.block, true, self.memory);
        Some(())
    }

    #[inline(always)]
    fn call(&mut self, block: &Block, target: u64, marks: u8) {
        if target != block.end {
            self.walker.returns.push(Caller { return_address: block.end, block: self.block });
        }
        if LISTING != NOTHING {
            self.list(block, target, marks);
        }
    }

    #[inline(always)]
    fn list_return(&mut self, block: &Block, target: u64, marks: u8) {
        let listing = match LISTING {
            NOTHING => return,
            OPEN_CALLS => Listing::OpenCalls,
            CALLS => Listing::Calls,
            _ => Listing::CallsAndReturns,
        };
        if !folds_return(listing, self.steps, target, self.walker.clock.time) {
            self.list(block, target, marks);
        }
    }

    #[inline(always)]
    fn list(&mut self, block: &Block, target: u64, marks: u8) {
        let step = self.walker.step(Kind::Branch, block.last(), target);
        let marks = step.marks | marks;
        self.steps.push(Step {
            instructions: self.instructions,
            op: block.op,
            length: block.length,
            marks,
            ..step
        });
    }
}
