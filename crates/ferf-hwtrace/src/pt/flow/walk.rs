//! Walks the code up to the place that the last packet is about.

use super::{Goal, Phase, Progress, Run, Stop};
use crate::pt::blocks::{Block, Exit};
use crate::pt::packet::{Outcomes, Packet};
use crate::pt::{Fault, Haste, Note, Op, Tally, mark};

/// A place within a block. It spares the search when the decoder is still at `address`.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub address: u64,
    /// 0 for none.
    pub block: u32,
    /// How many of its instructions have run.
    pub done: u16,
}

/// Notices direct branches that go round for ever, which they can only if the code is not what ran.
///
/// It compares each target with one that it keeps, and keeps a new one at growing intervals.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct LoopGuard {
    /// Direct branches in a row.
    pub count: u32,
    kept: u64,
    interval: u32,
    renewal: u32,
}

impl PartialEq for LoopGuard {
    fn eq(&self, other: &LoopGuard) -> bool {
        self.count == other.count && (self.count < 2 || self.kept == other.kept)
    }
}

impl LoopGuard {
    const LIMIT: u32 = 100_000;

    #[inline(always)]
    pub fn is_endless_at(&self, target: u64) -> bool {
        self.count >= 2 && (target == self.kept || self.count > LoopGuard::LIMIT)
    }

    #[inline(always)]
    pub fn pass(&mut self, target: u64) {
        if self.count == 1 {
            (self.kept, self.interval, self.renewal) = (target, 1, 2);
        } else if self.count > 1 && self.count == self.renewal {
            (self.kept, self.interval, self.renewal) =
                (target, self.interval + 1, self.renewal + self.interval + 1);
        }
        self.count += 1;
    }
}

/// Where a walk ended.
enum Arrival {
    Goal,
    /// At a direct branch or a sampled instruction, which is now the step.
    Step(Exit),
    /// At the last instruction of this block, which only the trace can get past.
    Branch(u32, Block),
}

impl Run<'_> {
    #[inline(always)]
    pub(super) fn seat_cursor(&mut self) {
        if self.cursor.address != self.d.ip || self.cursor.block == 0 {
            self.cursor =
                Cursor { address: self.d.ip, block: self.blocks.at(self.d.ip, self.memory), done: 0 };
        }
    }

    #[inline(always)]
    fn leave(&mut self, id: u32, is_taken: bool) {
        let block = self.blocks.after(id, is_taken, self.memory);
        self.d.ip = self.blocks.get(block).start;
        self.cursor = Cursor { address: self.d.ip, block, done: 0 };
    }

    /// Moves to the first of: `goal`, a branch, or the `limit`th instruction. Returns how many instructions that
    /// makes, a branch or the last one included, and that one's length; `None` is the goal.
    #[inline(always)]
    fn stride(&mut self, goal: Option<u64>, limit: u64) -> Result<(u64, Option<u8>), Stop> {
        let mut count = 0;
        while goal != Some(self.d.ip) {
            self.seat_cursor();
            let (Cursor { block: id, done, .. }, block) = (self.cursor, *self.blocks.get(self.cursor.block));
            let (left, ends_in_branch) = (block.count - done, block.op != Op::Other);
            if self.d.is_guest.now || left == 0 {
                return Err(self.miss_code());
            }
            if goal.is_none() && ends_in_branch && u64::from(left) <= limit - count {
                (self.d.ip, self.cursor.address, self.cursor.done) =
                    (block.last(), block.last(), block.count - 1);
                return Ok((count + u64::from(left), Some(block.length)));
            }
            for &length in &self.blocks.lengths(id)[done.into()..] {
                count += 1;
                if count == limit || (ends_in_branch && self.cursor.done + 1 == block.count) {
                    return Ok((count, Some(length)));
                }
                self.d.ip = self.d.ip.wrapping_add(length.into());
                (self.cursor.address, self.cursor.done) = (self.d.ip, self.cursor.done + 1);
                if goal == Some(self.d.ip) {
                    break;
                }
            }
            if self.cursor.done == block.count {
                self.cursor.block = 0;
            }
        }
        Ok((count, None))
    }

    #[cold]
    fn miss_code(&mut self) -> Stop {
        (self.d.phase, self.d.outcomes) = (Phase::FindAddress { is_lost: true }, Outcomes::NONE);
        self.d.guard.count = 0;
        Stop::Fault(Fault::MissingCode)
    }

    /// Steps over an instruction that is no branch.
    #[inline(always)]
    fn pass(&mut self, length: u8) {
        self.d.ip = self.d.ip.wrapping_add(length.into());
        (self.cursor.address, self.cursor.done) = (self.d.ip, self.cursor.done + 1);
        if self.cursor.done == self.blocks.get(self.cursor.block).count {
            self.cursor.block = 0;
        }
    }

    #[inline(always)]
    fn take_sample(&mut self) {
        self.d.sampler.take_sample(self.d.config.period, self.d.moment());
        self.d.step.marks |= mark::INSTRUCTION;
    }

    #[inline(always)]
    fn walk(&mut self, goal: Option<u64>) -> Result<Arrival, Stop> {
        let limit = self.d.sampler.distance(self.d.config.period, self.d.moment());
        let (count, length) = self.stride(goal, limit)?;
        let d = &mut *self.d;
        d.step.instructions += count;
        d.step.marks |= d.transaction & mark::IN_TRANSACTION;
        (d.step.op, d.step.length, d.described) = (Op::Other, length.unwrap_or(0), d.ip);
        let Some(length) = length else {
            d.guard.count = 0;
            return Ok(Arrival::Goal);
        };
        if count == limit {
            self.take_sample();
        }

        let (d, id) = (&mut *self.d, self.cursor.block);
        let block = *self.blocks.get(id);
        if block.op == Op::Other || self.cursor.done + 1 != block.count {
            d.guard.count = 0;
            d.become_step(mark::INSTRUCTION, d.ip, 0);
            self.pass(length);
            return Ok(Arrival::Step(Exit::Onward));
        }
        d.step.op = block.op;
        // A call to the next instruction only fetches its address, and the hardware does not count it.
        if block.op == Op::Call && (block.exit, block.target) != (Exit::Call, block.end()) {
            d.returns.push((block.end(), id));
        }
        if !matches!(block.exit, Exit::Jump | Exit::Call | Exit::PtwriteJump) {
            d.guard.count = 0;
            return Ok(Arrival::Branch(id, block));
        }
        (d.step.from, d.step.to) = (d.ip, block.target);
        let is_endless = d.guard.is_endless_at(block.target);
        d.guard.pass(block.target);
        self.leave(id, true);
        if is_endless {
            self.d.guard.count = 0;
            self.mismatch();
            return Err(Stop::Fault(Fault::EndlessLoop));
        }
        Ok(Arrival::Step(block.exit))
    }

    #[inline(always)]
    fn pop_outcome(&mut self) -> bool {
        let is_taken = self.d.outcomes.pop();
        self.d.phase =
            if self.d.outcomes.is_empty() { Phase::ReadPacket } else { Phase::Outcomes { has_begun: true } };
        is_taken
    }

    #[inline(always)]
    pub(super) fn follow_outcome(&mut self) -> Progress {
        if std::mem::take(&mut self.d.waiting.emulated_ptwrite) {
            return self.read_emulated_ptwrite();
        }
        let (id, block) = match self.walk(None)? {
            Arrival::Branch(id, block) => (id, block),
            arrival => {
                self.d.waiting.emulated_ptwrite = matches!(arrival, Arrival::Step(Exit::PtwriteJump));
                return Ok(true);
            }
        };
        let from = self.d.ip;
        match block.exit {
            Exit::Conditional => {
                let is_taken = self.pop_outcome();
                self.leave(id, is_taken);
                if !is_taken {
                    return Ok(self.fall_through(from));
                }
            }
            Exit::Return => match self.d.returns.pop() {
                Some((address, _)) if self.d.config.compresses_returns && self.d.outcomes.peek() => {
                    self.pop_outcome();
                    self.d.ip = address;
                }
                _ => return Err(self.mismatch()),
            },
            // The manual's "Deferred TIPs": the TIP waits until the TNT that was being filled is full.
            _ => match self.next_packet()? {
                Packet::Tip(address @ Some(_)) => {
                    self.d.go_to(address);
                    self.d.apply_modes();
                }
                _ => {
                    self.unread();
                    return Err(self.mismatch());
                }
            },
        }
        (self.d.step.from, self.d.step.to) = (from, self.d.ip);
        Ok(true)
    }

    /// A branch that was not taken is a step only if it is sampled.
    #[inline(always)]
    fn fall_through(&mut self, from: u64) -> bool {
        if self.d.step.has(mark::INSTRUCTION) {
            self.d.become_step(mark::INSTRUCTION, from, 0);
            return true;
        }
        self.d.has_new_cycles = false;
        if self.d.outcomes.is_empty() && self.d.is_unsettled {
            self.d.settle();
            self.tally(Tally::Settled);
        }
        false
    }

    #[inline(always)]
    pub(super) fn follow_target(&mut self, is_known: bool, ends: bool) -> Progress {
        match self.walk(None)? {
            Arrival::Branch(_, block) if block.exit == Exit::Conditional => {
                self.d.apply_modes();
                if !(ends && self.memory.is_filtered_out(block.target)) {
                    return Err(self.mismatch());
                }
                (self.d.step.from, self.d.step.to, self.d.ip) = (block.last(), block.target, block.target);
            }
            Arrival::Branch(_, block) => {
                let d = &mut *self.d;
                d.apply_modes();
                if block.exit == Exit::Return {
                    d.returns.pop();
                }
                let target = d.last_ip.filter(|_| is_known);
                (d.step.from, d.step.to, d.ip) = (d.ip, target.unwrap_or(0), target.unwrap_or(d.ip));
            }
            _ if ends && self.d.step.has(mark::BRANCH) && self.memory.is_filtered_out(self.d.step.to) => {
                (self.d.guard.count, self.d.is_guest.next) = (0, self.d.last_pip_is_guest);
            }
            _ => return Ok(true),
        }
        self.d.phase = Phase::ReadPacket;
        if ends {
            self.d.disable();
            self.d.step.marks |= mark::TRACE_END;
        }
        Ok(true)
    }

    #[inline(never)]
    pub(super) fn reach(&mut self, goal: Goal) -> Progress {
        let address = self.d.last_ip.unwrap_or(0);
        if goal != Goal::Sync || self.d.ip != address {
            let arrival = self.walk(Some(address).filter(|&address| address != 0));
            if let Ok(Arrival::Branch(_, Block { exit: Exit::Return, .. })) = arrival {
                self.d.returns.pop();
            }
            match arrival {
                Ok(Arrival::Step(_)) => return Ok(true),
                Ok(Arrival::Goal) => {}
                Ok(Arrival::Branch(_, block))
                    if self.d.config.has_late_fup
                        && block.exit != Exit::Conditional
                        && block.end() == address => {}
                other => {
                    self.d.waiting.transaction = None;
                    return Err(other.err().unwrap_or_else(|| self.mismatch()));
                }
            }
            self.d.phase = Phase::ReadPacket;
            if self.release_events(goal != Goal::Transfer) && goal != Goal::Transfer {
                return Ok(true);
            }
        }
        self.d.phase = Phase::ReadPacket;
        match goal {
            Goal::Transfer => self.read_transfer(),
            Goal::Event => Ok(false),
            Goal::Sync => match self.read_status_in_step() {
                Ok(true) => Ok(true),
                Ok(false) => Err(self.next_packet().err().unwrap_or_else(|| self.mismatch())),
                Err(_) => Err(self.mismatch()),
            },
        }
    }

    /// Samples the instruction at an event together with the event, if its turn has come.
    pub(super) fn sample_in_place(&mut self) {
        let d = &mut *self.d;
        if d.config.traces_branches
            && d.is_enabled
            && d.config.haste == Haste::Nothing
            && Some(d.ip) == d.last_ip
            && d.sampler.distance(d.config.period, d.moment()) == 1
        {
            self.seat_cursor();
            let (Cursor { block: id, done, .. }, block) = (self.cursor, self.blocks.get(self.cursor.block));
            let is_branch = block.op != Op::Other && done + 1 == block.count;
            if let Some(&length) = self.blocks.lengths(id).get(usize::from(done)).filter(|_| !is_branch) {
                self.d.step.instructions += 1;
                self.take_sample();
                self.pass(length);
            }
        }
    }

    /// The payload is the next 64 outcomes, which stay to be walked.
    #[cold]
    fn read_emulated_ptwrite(&mut self) -> Progress {
        use Packet::*;
        let unbroken = self
            .packets_ahead()
            .take_while(|packet| !matches!(packet, Tip(_) | Enable(_) | Disable(_) | Overflow | TraceStop));
        let later =
            unbroken.filter_map(|packet| if let Tnt(outcomes) = packet { Some(outcomes) } else { None });
        let bits = [self.d.outcomes].into_iter().chain(later).flat_map(Outcomes::iter).take(64);
        match bits.fold((0, 0), |(count, payload), bit| (count + 1, payload << 1 | u64::from(bit))) {
            (64, payload) => self.event(Some(Note::Ptwrite(payload))),
            _ => Err(Stop::Fault(Fault::BrokenPtwrite)),
        }
    }
}
