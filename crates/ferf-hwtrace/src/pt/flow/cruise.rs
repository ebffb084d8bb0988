//! The usual case, fast: TNT and TIP packets over ordinary branches, while the time stands still.
//!
//! It leaves the decoder exactly as the general path would, and hands over to that before anything else.

use super::walk::Cursor;
use super::{Phase, Run, is_landmark};
use crate::pt::blocks::{Block, Blocks, Exit};
use crate::pt::packet::{Address, Outcomes, Packet, Parser};
use crate::pt::{Entry, Haste, Interest, KERNEL_START, Step, mark};

const NONE: u8 = Interest::None as u8;
const STACKS: u8 = Interest::Stacks as u8;
const CALLS: u8 = Interest::CallsAndReturns as u8;
const ALL: u8 = Interest::AllBranches as u8;

#[inline(always)]
fn branch(model: &Step, block: &Block, to: u64, instructions: u64) -> Entry {
    Entry::Step(Step { from: block.last(), to, instructions, op: block.op, length: block.length, ..*model })
}

/// Lists the calls that were held back in case they returned.
#[inline]
fn list_calls(calls: &[(u64, u32)], blocks: &Blocks, model: &Step, instructions: u64, out: &mut Vec<Entry>) {
    out.extend(
        calls.iter().map(|&(_, id)| branch(model, blocks.get(id), blocks.get(id).target, instructions)),
    );
}

impl Run<'_> {
    /// Whether a branch now changes nothing but the address, the count and the open calls.
    #[inline(always)]
    pub(super) fn is_cruising_safe(&self) -> bool {
        let d = &*self.d;
        !d.is_unsettled
            && matches!(
                d.phase,
                Phase::ReadPacket | Phase::Outcomes { .. } | Phase::Target { is_known: true, ends: false }
            )
            && d.is_enabled
            && !(d.has_new_cycles
                | d.waiting.owns_fup
                | d.waiting.emulated_ptwrite
                | d.position.parser.is_in_block())
            && !(d.is_guest.now | d.is_guest.next | d.last_pip_is_guest)
            && d.allows_interrupts.now == d.allows_interrupts.next
            && d.transaction == 0
            && !d.step.has(mark::IN_TRANSACTION)
            && d.config.haste == Haste::Nothing
    }

    #[inline(always)]
    pub(super) fn cruise(&mut self) {
        let mut sampler = self.d.sampler;
        let distance = sampler.distance(self.d.config.period, self.d.moment());
        if distance == 1 || sampler != self.d.sampler {
            return;
        }
        self.seat_cursor();
        if self.cursor.done != 0 {
            self.cursor.block = 0;
            self.seat_cursor();
        }
        let sample_at = self.d.step.instructions.saturating_add(distance);
        match self.d.config.interest {
            Interest::None => self.cruise_listing::<NONE>(sample_at),
            Interest::Stacks => self.cruise_listing::<STACKS>(sample_at),
            Interest::CallsAndReturns => self.cruise_listing::<CALLS>(sample_at),
            Interest::AllBranches => self.cruise_listing::<ALL>(sample_at),
        }
    }

    #[inline(never)]
    fn cruise_listing<const INTEREST: u8>(&mut self, sample_at: u64) {
        let Run { d, bytes, blocks, memory, out, bounds, .. } = self;
        let (d, bytes, blocks, memory, out) = (&mut **d, *bytes, &mut **blocks, &mut **memory, &mut **out);
        let marks = d.step.marks | if d.has_cyc { 0 } else { mark::HAS_IPC };
        let model = Step { marks, ..d.step };
        let (mut id, mut previous, mut count) = (self.cursor.block, 0, d.step.instructions);
        let (mut at, mut outcomes, mut last_ip) = (d.position.at, d.outcomes, d.last_ip.unwrap_or(0));
        let mut has_target = matches!(d.phase, Phase::Target { .. });
        // The calls from this depth on were made here and are not listed yet.
        let mut listed = d.returns.len();

        loop {
            if outcomes.is_empty() && !has_target {
                if INTEREST >= CALLS && out.len() >= bounds.entries {
                    break;
                }
                match bytes.get(at) {
                    Some(&byte) if byte & 1 == 0 && byte > 2 => {
                        (outcomes, at) = (Outcomes::unpack(u64::from(byte >> 1)), at + 1);
                    }
                    Some(&byte) if byte & 0x1f == 0x0d => {
                        let Some((Some(address), length)) = Address::parse(&bytes[at..]) else { break };
                        (last_ip, at, has_target) = (address.after(last_ip), at + length, true);
                        d.last_ip = Some(last_ip);
                    }
                    Some(0 | 2) => {
                        match Parser::default().parse(&bytes[at..]) {
                            Some((Packet::Pad, length)) => at += length,
                            Some((Packet::Tnt(long), length)) => (outcomes, at) = (long, at + length),
                            _ => break,
                        }
                        continue;
                    }
                    _ => break,
                }
            }

            let block = blocks.get(id);
            let after = count + u64::from(block.count);
            if after >= sample_at {
                break;
            }
            if block.exit == Exit::Conditional {
                if has_target {
                    break;
                }
                let is_taken = outcomes.pop();
                if INTEREST == ALL && is_taken {
                    out.push(branch(&model, block, block.target, after));
                }
                (previous, count, d.guard.count) = (id, after, 0);
                id = blocks.after(id, is_taken, memory);
                continue;
            }

            let (block, open) = (*block, d.returns.last().copied());
            let to = match (block.exit, open) {
                (Exit::Jump | Exit::Call, _) if !d.guard.is_endless_at(block.target) => block.target,
                (Exit::Return | Exit::IndirectJump | Exit::IndirectCall, _) if has_target => last_ip,
                (Exit::Return, Some((address, _))) if d.config.compresses_returns && outcomes.peek() => {
                    address
                }
                _ => break,
            };
            if (to ^ block.start) >= KERNEL_START
                || to == block.end()
                || to == 0
                || is_landmark(to, &d.config)
            {
                break;
            }
            (previous, count) = (id, after);
            let is_listed = match block.exit {
                Exit::Jump | Exit::Call => {
                    d.guard.pass(to);
                    id = blocks.after(id, true, memory);
                    block.exit == Exit::Call
                }
                Exit::Return => {
                    if !std::mem::take(&mut has_target) {
                        outcomes.pop();
                    }
                    d.guard.count = 0;
                    id = blocks.after_call(open.map_or(0, |(_, caller)| caller), to, memory);
                    true
                }
                _ => {
                    (has_target, d.guard.count) = (false, 0);
                    id = blocks.after_indirect(id, to, memory);
                    block.exit == Exit::IndirectCall
                }
            };
            if is_listed && block.exit != Exit::Return {
                d.returns.push((block.end(), previous));
            } else if is_listed {
                let closes_unlisted =
                    d.returns.len() > listed && open.is_some_and(|(address, _)| address == to);
                if INTEREST == STACKS && !closes_unlisted {
                    list_calls(&d.returns[listed..], blocks, &model, count, out);
                    out.push(branch(&model, &block, to, count));
                    listed = d.returns.len().saturating_sub(1);
                }
                d.returns.pop();
            }
            if INTEREST == ALL || (INTEREST == CALLS && is_listed) {
                out.push(branch(&model, &block, to, count));
            }
        }

        if INTEREST == STACKS {
            list_calls(&d.returns[listed..], blocks, &model, count, out);
        }
        if previous != 0 {
            let block = blocks.get(previous);
            (d.step.op, d.step.length, d.described) = (block.op, block.length, block.last());
        }
        if bytes[d.position.at..at].iter().any(|&byte| byte != 0) {
            d.position.is_after_cyc = false;
        }
        (d.ip, d.position.at, d.outcomes, d.step.instructions) = (blocks.get(id).start, at, outcomes, count);
        d.phase = match (has_target, outcomes.is_empty()) {
            (true, _) => Phase::Target { is_known: true, ends: false },
            (false, true) => Phase::ReadPacket,
            (false, false) => Phase::Outcomes { has_begun: true },
        };
        self.cursor = Cursor { address: d.ip, block: id, done: 0 };
    }
}
