//! How each kind of block is left: the manual's "Change of Flow Instruction (COFI) Tracing".

use super::{Pause, Stop, Walk};
use crate::pt::blocks::{Block, Exit, distance};
use crate::pt::returns::Caller;
use crate::pt::{Fault, Kind, Listing, Op, Step, mark};

/// Beyond this much [`distance`] without a packet, the code is taken to loop for ever.
pub(super) const UNPROVEN_LIMIT: u32 = 1 << 18;

/// Accounts for a return to `target` in the last step, if that is its call and `listing` allows. Returns whether it did.
#[inline(always)]
pub(super) fn folds_return(listing: Listing, steps: &mut Vec<Step>, target: u64, time: u64) -> bool {
    let is_its_call = |last: &mut Step| {
        (last.kind == Kind::Branch && last.op == Op::Call && last.marks & mark::END == 0 && last.detail == 0)
            && last.from.wrapping_add(last.length.into()) == target
            && last.to != target
    };
    match listing {
        Listing::OpenCalls => steps.pop_if(is_its_call).is_some(),
        Listing::Calls => steps.last_mut().is_some_and(|last| {
            let folds = last.time == time && is_its_call(last);
            last.detail |= u32::from(folds);
            folds
        }),
        Listing::Nothing | Listing::CallsAndReturns | Listing::Branches => false,
    }
}

/// How the last instruction of a block is passed.
#[derive(Clone, Copy)]
pub(super) struct Leaving {
    /// `None` if it does not branch.
    pub target: Option<u64>,
    pub marks: u8,
}

impl Walk<'_> {
    /// The block that runs next.
    fn block(&mut self) -> Result<(u32, Block), Stop> {
        let walker = &mut *self.walker;
        if walker.is_in_guest {
            return Err(Stop::Fault(Fault::MissingCode));
        }
        let id = self.blocks.at(walker.ip, self.memory);
        let block = *self.blocks.get(id);
        if block.exit == Exit::Unreadable {
            let may_appear = !walker.has_given_up && self.memory.may_appear(walker.ip);
            return Err(if may_appear {
                Stop::Pause(Pause::Unmapped)
            } else {
                Stop::Fault(Fault::MissingCode)
            });
        }
        if block.fast_exit != block.exit && !std::mem::replace(&mut walker.has_passed_breakpoint, true) {
            return Err(Stop::Pause(Pause::Breakpoint));
        }
        if walker.unproven > UNPROVEN_LIMIT {
            return Err(Stop::Fault(Fault::EndlessLoop));
        }
        Ok((id, block))
    }

    pub(super) fn can_read(&mut self, ip: u64) -> bool {
        let id = self.blocks.at(ip, self.memory);
        !self.walker.is_in_guest && self.blocks.get(id).exit != Exit::Unreadable
    }

    /// Runs the first `count` instructions of a block, and lists those that are due. `last` describes the block's
    /// last one.
    fn retire(&mut self, id: u32, count: usize, last: Leaving) {
        let walker = &mut *self.walker;
        let (block, lengths) = (self.blocks.get(id), self.blocks.lengths(id));
        let first = walker.instructions;
        let (mut passed, mut address) = (0, block.start());
        while walker.sampler.due - first < count as u64 {
            let index = (walker.sampler.due - first) as usize;
            address = address.wrapping_add(lengths[passed..index].iter().map(|&it| u64::from(it)).sum());
            passed = index;
            let mut step = walker.step(Kind::Instruction, address, 0);
            step.instructions = walker.sampler.due + 1;
            step.length = lengths[index];
            step.detail = walker.sampler.take(&walker.clock);
            if index + 1 == lengths.len() {
                step.op = block.op;
                step.to = last.target.unwrap_or(0);
                step.marks |= last.marks;
            }
            self.steps.push(step);
        }
        walker.instructions += count as u64;
        walker.has_passed_breakpoint = false;
    }

    /// Runs a whole block.
    pub(super) fn leave(&mut self, id: u32, block: &Block, leaving: Leaving) {
        self.retire(id, block.count.into(), leaving);
        self.walker.ip = leaving.target.unwrap_or(block.end);
        let Some(target) = leaving.target else { return };
        // A call of the next instruction only reads the instruction pointer, and the core does not remember it.
        if matches!(block.exit, Exit::Call | Exit::IndirectCall) && target != block.end {
            self.walker.returns.push(Caller { return_address: block.end, block: id });
        }
        let is_listed = match self.walker.config.listing {
            _ if block.exit == Exit::Far || leaving.marks & mark::END != 0 => true,
            Listing::Nothing => false,
            listing if block.op == Op::Return => {
                !folds_return(listing, self.steps, target, self.walker.clock.time)
            }
            Listing::OpenCalls | Listing::Calls | Listing::CallsAndReturns => block.op == Op::Call,
            Listing::Branches => true,
        };
        if is_listed {
            let step = self.walker.step(Kind::Branch, block.last(), target);
            self.steps.push(Step {
                op: block.op,
                length: block.length,
                marks: step.marks | leaving.marks,
                ..step
            });
        }
    }

    /// Runs a block that needs no packet. Returns false, and does nothing, for any other.
    fn leave_unaided(&mut self, id: u32, block: &Block) -> bool {
        let target = match block.exit {
            Exit::Jump | Exit::Call | Exit::EmulatedPtwrite => Some(block.target),
            Exit::Ptwrite | Exit::Onward => None,
            Exit::Conditional | Exit::EmulatedBit | Exit::Return => return false,
            Exit::IndirectJump | Exit::IndirectCall | Exit::Far | Exit::Unreadable => return false,
        };
        self.walker.unproven += distance(block);
        self.leave(id, block, Leaving { target, marks: 0 });
        if block.exit == Exit::EmulatedPtwrite {
            self.steps.push(self.walker.step(Kind::EmulatedPtwrite, block.target, 0));
        }
        true
    }

    /// Runs one block while TNT bits are left. Returns false if it needs a TIP, which the core may have deferred
    /// until the TNT was full: the manual's "Deferred TIPs".
    pub(super) fn leave_block_by_tnt(&mut self) -> Result<bool, Stop> {
        let (id, block) = self.block()?;
        let is_taken = self.walker.outcomes.peek();
        let target = match block.exit {
            Exit::Conditional | Exit::EmulatedBit => is_taken.then_some(block.target),
            Exit::Return if self.walker.config.compresses_returns => {
                let caller = self.walker.returns.pop().filter(|_| is_taken);
                Some(caller.ok_or(Stop::Fault(Fault::Mismatch))?.return_address)
            }
            _ => return Ok(self.leave_unaided(id, &block)),
        };
        self.walker.outcomes.pop();
        let marks = self.walker.take_exactness();
        self.leave(id, &block, Leaving { target, marks });
        if block.exit == Exit::EmulatedBit {
            self.steps.push(self.walker.step(Kind::EmulatedBit, block.end, is_taken.into()));
        }
        Ok(true)
    }

    /// Runs up to the block whose branch a TIP belongs to.
    pub(super) fn walk_to_indirect_branch(&mut self) -> Result<(u32, Block), Stop> {
        loop {
            let (id, block) = self.block()?;
            match block.exit {
                Exit::Conditional | Exit::EmulatedBit => return Err(Stop::Fault(Fault::Mismatch)),
                _ if self.leave_unaided(id, &block) => {}
                _ => return Ok((id, block)),
            }
        }
    }

    /// Runs up to the block whose branch a TIP.PGD belongs to: the next that would have had a packet, or an earlier
    /// direct one that leaves the traced addresses.
    pub(super) fn walk_to_last_branch(&mut self, target: Option<u64>) -> Result<(u32, Block), Stop> {
        loop {
            let (id, block) = self.block()?;
            let leaves = matches!(block.exit, Exit::Jump | Exit::Call)
                && target.map_or_else(|| self.memory.is_filtered_out(block.target), |it| it == block.target);
            if leaves || !self.leave_unaided(id, &block) {
                return Ok((id, block));
            }
        }
    }

    /// Runs up to the instruction at `ip`, but not that one.
    pub(super) fn walk_to(&mut self, ip: u64) -> Result<(), Stop> {
        if !self.walker.outcomes.is_empty() {
            return Err(Stop::Fault(Fault::Mismatch));
        }
        while self.walker.ip != ip {
            let (id, block) = self.block()?;
            let mut ends = self.blocks.lengths(id).iter().scan(block.start(), |end, &length| {
                *end = end.wrapping_add(length.into());
                Some(*end)
            });
            if let Some(index) = ends.position(|end| end == ip).filter(|_| ip != block.end) {
                self.retire(id, index + 1, Leaving { target: None, marks: 0 });
                self.walker.ip = ip;
            } else if !self.leave_unaided(id, &block) {
                return Err(Stop::Fault(Fault::Mismatch));
            }
        }
        Ok(())
    }

    /// Runs the next PTWRITE and returns its address, if direct branches alone lead to one.
    pub(super) fn walk_past_ptwrite(&mut self) -> Result<Option<u64>, Stop> {
        const BLOCK_LIMIT: usize = 64;
        let mut ip = self.walker.ip;
        for _ in 0..BLOCK_LIMIT {
            let id = self.blocks.at(ip, self.memory);
            let block = *self.blocks.get(id);
            ip = match block.exit {
                Exit::Ptwrite => return self.walk_to(block.end).map(|()| Some(block.last())),
                Exit::Jump | Exit::Call => block.target,
                Exit::Onward => block.end,
                _ => break,
            };
        }
        Ok(None)
    }
}
