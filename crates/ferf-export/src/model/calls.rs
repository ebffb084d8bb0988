//! Pairs a trace's calls with their returns, for the `calls` table.
//!
//! A trace begins and ends in the middle of things, and programs return past frames, jump into functions and hide
//! jumps in returns. Each of these makes the rows that perf makes of it, marked with [`Call`]'s flags.

use ferf_session::branch_flag::*;
use foldhash::HashMap;

use super::emit::{Paths, ROOT};
use crate::Outlet;
use crate::row::{self, Call, Row};

const KERNEL_START: u64 = 1 << 63;

/// What a sample's row does not say of a branch.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub tid: i32,
    pub is_main_thread: bool,
    pub length: u8,
    pub stretch: u32,
}

/// A call path. Most get their ids only when a call on them ends.
#[derive(Clone, Copy, Default)]
struct Node {
    parent: usize,
    symbol: u64,
    ip: u64,
    is_in_kernel: bool,
    id: u64,
}

/// An open call.
#[derive(Clone, Copy, Default)]
struct Frame {
    node: usize,
    returns_to: u64,
    /// The sample that opened it, and the thread's counts then.
    sample: u64,
    time: u64,
    counts: Counts,
    /// 0 until its row, or a child's, needs it.
    id: u64,
    flags: i32,
    /// It stands for the time in which the thread was not traced.
    leaves_trace: bool,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    branches: u64,
    instructions: u64,
    cycles: u64,
}

#[derive(Default)]
struct Stack {
    frames: Vec<Frame>,
    tid: i32,
    thread: u64,
    command: u64,
    stretch: u32,
    time: u64,
    counts: Counts,
    /// The last branch was a call into the middle of its own function, as a retpoline begins.
    may_be_in_retpoline: bool,
}

/// The stacks of all threads.
#[derive(Default)]
pub(super) struct Calls {
    /// By thread, and for the idle thread, CPU.
    stacks: HashMap<(u64, i32), Stack>,
    tree: Tree,
}

#[derive(Default)]
struct Tree {
    /// The root is first.
    nodes: Vec<Node>,
    children: HashMap<(usize, u64, u64), usize>,
    calls: u64,
}

impl Tree {
    fn child(&mut self, parent: usize, symbol: u64, address: u64) -> usize {
        let (ip, is_in_kernel) = (if symbol == 0 { address } else { 0 }, address >= KERNEL_START);
        *self.children.entry((parent, symbol, ip)).or_insert_with(|| {
            self.nodes.push(Node { parent, symbol, ip, is_in_kernel, id: 0 });
            self.nodes.len() - 1
        })
    }

    fn id_of(&mut self, node: usize, paths: &mut Paths) -> u64 {
        let lineage = std::iter::successors(Some(node), |&node| Some(self.nodes[node].parent));
        let unnumbered: Vec<usize> = lineage.take_while(|&node| self.nodes[node].id == 0).collect();
        for node in unnumbered.into_iter().rev() {
            let Node { parent, symbol, ip, .. } = self.nodes[node];
            self.nodes[node].id = paths.child(self.nodes[parent].id, symbol, ip);
        }
        self.nodes[node].id
    }

    fn number(&mut self, id: &mut u64) -> u64 {
        if *id == 0 {
            self.calls += 1;
            *id = self.calls;
        }
        *id
    }
}

/// One thread's stack at one sample.
struct Moment<'a, O> {
    stack: &'a mut Stack,
    tree: &'a mut Tree,
    paths: &'a mut Paths,
    outlet: &'a mut O,
    /// Its id; 0 where calls end for want of more trace.
    sample: u64,
}

impl Calls {
    /// Takes the next branch. `is_thunk` tells the symbols of the kernel's retpolines.
    pub fn follow<O: Outlet>(
        &mut self,
        (sample, branch): (&row::Sample, Branch),
        is_thunk: &dyn Fn(u64) -> bool,
        paths: &mut Paths,
        outlet: &mut O,
    ) -> Result<(), O::Error> {
        if self.tree.nodes.is_empty() {
            self.tree.nodes.push(Node { id: ROOT, ..Node::default() });
        }
        let key = (sample.thread_id, if branch.tid == 0 { sample.cpu } else { 0 });
        let (tid, thread, command) = (branch.tid, sample.thread_id, sample.comm_id);
        let stack =
            self.stacks.entry(key).or_insert_with(|| Stack { tid, thread, command, ..Stack::default() });
        let mut moment = Moment { stack, tree: &mut self.tree, paths, outlet, sample: 0 };
        let has_new_command = branch.is_main_thread && moment.stack.command != command;
        if std::mem::replace(&mut moment.stack.stretch, branch.stretch) != branch.stretch || has_new_command {
            moment.abandon_above(0)?;
        }
        if has_new_command {
            moment.stack.command = command;
        }
        (moment.sample, moment.stack.time) = (sample.id, sample.time);
        moment.follow(sample, branch.length, is_thunk)
    }

    /// Ends the calls that are still open, thread by thread in the order of perf's hash tables.
    pub fn finish<O: Outlet>(&mut self, paths: &mut Paths, outlet: &mut O) -> Result<(), O::Error> {
        let mut stacks = Vec::from_iter(self.stacks.drain());
        stacks.sort_by_key(|(key, Stack { tid, .. })| {
            (*tid as u32 % 8, (*tid as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15), *key)
        });
        for (_, stack) in &mut stacks {
            Moment { stack, tree: &mut self.tree, paths, outlet, sample: 0 }.abandon_above(0)?;
        }
        Ok(())
    }
}

impl<O: Outlet> Moment<'_, O> {
    fn top(&self) -> &Node {
        &self.tree.nodes[self.stack.frames.last().map_or(0, |frame| frame.node)]
    }

    /// Opens a call of the function at `address`.
    fn open(&mut self, (symbol, address): (u64, u64), returns_to: u64, flags: i32) -> &mut Frame {
        let Stack { frames, time, counts, .. } = self.stack;
        let node = self.tree.child(frames.last().map_or(0, |frame| frame.node), symbol, address);
        frames.push(Frame {
            node,
            returns_to,
            sample: self.sample,
            time: *time,
            counts: *counts,
            flags,
            ..Frame::default()
        });
        frames.last_mut().expect("it was just pushed")
    }

    fn close(&mut self, flags: i32) -> Result<(), O::Error> {
        let Some(mut frame) = self.stack.frames.pop() else { return Ok(()) };
        self.paths.begin();
        let (call_path_id, now) = (self.tree.id_of(frame.node, self.paths), self.stack.counts);
        self.paths.flush(self.outlet)?;
        self.outlet.put(&Row::Call(Call {
            id: self.tree.number(&mut frame.id),
            thread_id: self.stack.thread,
            comm_id: self.stack.command,
            call_path_id,
            call_time: frame.time,
            return_time: self.stack.time,
            branches: now.branches - frame.counts.branches,
            call_id: frame.sample,
            return_id: self.sample,
            parent_call_path_id: self.tree.nodes[self.tree.nodes[frame.node].parent].id,
            flags: frame.flags | flags,
            parent_id: self.stack.frames.last_mut().map_or(0, |parent| self.tree.number(&mut parent.id)),
            instructions: now.instructions.wrapping_sub(frame.counts.instructions),
            cycles: now.cycles.wrapping_sub(frame.counts.cycles),
        }))
    }

    /// Closes the calls that will never return.
    fn abandon_above(&mut self, depth: usize) -> Result<(), O::Error> {
        (depth..self.stack.frames.len()).try_for_each(|_| self.close(Call::NO_RETURN))
    }

    fn leave_kernel(&mut self) -> Result<(), O::Error> {
        let outside = self.stack.frames.iter().rposition(|frame| !self.tree.nodes[frame.node].is_in_kernel);
        self.abandon_above(outside.map_or(0, |index| index + 1))
    }

    fn follow(
        &mut self,
        sample: &row::Sample,
        length: u8,
        is_thunk: &dyn Fn(u64) -> bool,
    ) -> Result<(), O::Error> {
        let (from, to, flags) =
            ((sample.symbol_id, sample.ip), (sample.to_symbol_id, sample.to_ip), sample.flags as u32);
        let (after, is_entry) =
            (sample.ip.wrapping_add(length.into()), to.0 != 0 && sample.to_symbol_offset == 0);
        let was_in_retpoline = std::mem::take(&mut self.stack.may_be_in_retpoline);
        if self.stack.frames.is_empty()
            && let Some(bottom) = [from, to].into_iter().find(|end| end.1 != 0)
        {
            self.open(bottom, bottom.1, Call::NO_CALL);
        }
        let counts = &mut self.stack.counts;
        counts.branches += 1;
        counts.instructions = counts.instructions.wrapping_add(sample.instructions);
        counts.cycles = counts.cycles.wrapping_add(sample.cycles);

        if flags & CALL != 0 {
            if from.1 != 0 && to.1 != 0 && to.1 != after {
                self.open(to, after, 0).leaves_trace = flags & TRACE_END != 0;
                self.stack.may_be_in_retpoline =
                    !was_in_retpoline && to.0 != 0 && to.0 == from.0 && !is_entry;
            }
        } else if flags & RETURN != 0 {
            match self.stack.frames[..] {
                _ if to.1 == 0 && flags & (SYSTEM | INTERRUPT) != 0 => self.leave_kernel()?,
                _ if to.1 == 0 || from.1 == 0 => {}
                [_, _, .., top] if was_in_retpoline && top.returns_to != to.1 => {
                    self.undo_retpoline(to, is_entry, is_thunk)
                }
                _ => self.come_back(from, to)?,
            }
        } else if flags & TRACE_BEGIN != 0 {
            if self.stack.frames.last().is_some_and(|top| top.leaves_trace) {
                self.close(0)?;
            }
        } else if flags & TRACE_END != 0 {
            if self.stack.frames.last().is_some_and(|top| top.sample != self.sample) {
                self.open((0, 0), after, 0).leaves_trace = true;
            }
        } else if flags & BRANCH != 0 && is_entry && to.0 != from.0 {
            self.open(to, 0, Call::JUMP);
        }
        Ok(())
    }

    fn come_back(&mut self, from: (u64, u64), to: (u64, u64)) -> Result<(), O::Error> {
        let is_bottom = self.stack.frames.len() == 1 && self.top().symbol == from.0;
        let matching = self
            .stack
            .frames
            .iter()
            .rposition(|frame| frame.returns_to == to.1 && frame.flags & Call::JUMP == 0);
        if let Some(depth) = matching.or(is_bottom.then_some(0)) {
            self.abandon_above(depth + 1)?;
            return self.close(0);
        }

        // No call matches, so it was made before the trace began, or the return is really a jump.
        let (is_from_kernel, is_to_kernel) = (from.1 >= KERNEL_START, to.1 >= KERNEL_START);
        if !(is_from_kernel && is_to_kernel) {
            self.leave_kernel()?;
        }
        if is_from_kernel && !is_to_kernel && self.stack.frames.is_empty() {
            self.open(to, 0, Call::NO_CALL);
        } else if self.top().symbol != from.0 {
            self.open(to, to.1, Call::NO_CALL);
            self.open(from, from.1, Call::NO_CALL);
            self.close(0)?;
        } else if self.stack.frames.len() > 1 {
            self.open(to, 0, Call::NO_CALL | Call::JUMP);
        } else {
            self.close(0)?;
            self.open(to, to.1, Call::NO_CALL);
        }
        Ok(())
    }

    /// A retpoline calls itself and returns to the real target. What is left is a call of that, or only a jump.
    fn undo_retpoline(&mut self, to: (u64, u64), is_entry: bool, is_thunk: &dyn Fn(u64) -> bool) {
        let (frames, nodes) = (&mut self.stack.frames, &self.tree.nodes);
        let symbol_below =
            |frames: &[Frame], count: usize| nodes[frames[frames.len() - 1 - count].node].symbol;
        let stays_in_function = if is_thunk(symbol_below(frames, 0)) {
            frames.pop();
            symbol_below(frames, 1) == to.0 && !is_entry
        } else {
            symbol_below(frames, 0) == to.0
        };
        if stays_in_function && to.0 != 0 {
            frames.pop();
        } else if let [.., caller, top] = &mut frames[..] {
            top.node = self.tree.child(caller.node, to.0, to.1);
        }
    }
}
