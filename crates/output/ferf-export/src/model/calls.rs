//! The rows of `calls`, from the samples of a trace's branches.
//!
//! Beyond real calls, a row stands for each function that was entered by a jump or before the trace began, and for
//! each interruption whose handler is not traced. A row is given when its call ends.

use std::collections::BTreeMap;

use ferf_hwsamples::Traced;
use ferf_hwsamples::branch_flag::{ASYNC, CALL, RETURN, TRACE_BEGIN, TRACE_END};
use ferf_hwsamples::calls::{Branch, CallStack, Effect, Entry, Frame};

use super::emit::{Paths, ROOT};
use crate::Outlet;
use crate::row::{Call, Row, Sample};

/// What the calls need of a branch beyond the row of its sample.
#[derive(Clone, Copy)]
pub(super) struct TracedBranch {
    length: u8,
    stretch: u32,
}

impl TracedBranch {
    /// `None` unless the sample is a branch of a trace that shows every call and return.
    pub fn of(sample: &Traced) -> Option<TracedBranch> {
        (sample.stretch != 0).then_some(TracedBranch { length: sample.length, stretch: sample.stretch })
    }
}

/// What a thread has run so far.
#[derive(Clone, Copy, Default)]
struct Totals {
    branches: u64,
    instructions: u64,
    cycles: u64,
}

/// A function as a call path names it: its symbol, or else its address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Function {
    symbol_id: u64,
    ip: u64,
}

impl Function {
    fn new(symbol_id: u64, address: u64) -> Function {
        Function { symbol_id, ip: if symbol_id == 0 { address } else { 0 } }
    }
}

/// A call that has not ended.
struct Open {
    function: Function,
    time: u64,
    sample_id: u64,
    before: Totals,
    /// Both are 0 until a row needs them.
    id: u64,
    path_id: u64,
}

#[derive(Default)]
struct Thread {
    stack: CallStack<Open>,
    id: u64,
    comm_id: u64,
    stretch: u32,
    /// Of its latest branch.
    time: u64,
    totals: Totals,
}

/// The open calls of all threads.
#[derive(Default)]
pub(super) struct Calls {
    threads: BTreeMap<u64, Thread>,
    /// How many ids are given out.
    count: u64,
}

/// Where the rows of calls that end go.
struct Ending<'a, O> {
    count: &'a mut u64,
    paths: &'a mut Paths,
    outlet: &'a mut O,
}

impl Calls {
    /// Takes in the next branch, and gives the rows of the calls that it ends.
    pub fn follow<O: Outlet>(
        &mut self,
        sample: &Sample,
        traced: TracedBranch,
        paths: &mut Paths,
        outlet: &mut O,
    ) -> Result<(), O::Error> {
        let mut ending = Ending { count: &mut self.count, paths, outlet };
        let thread = self.threads.entry(sample.thread_id).or_default();
        let is_too_deep = thread.stack.frames().len() >= CallStack::<Open>::LIMIT;
        if thread.stretch != traced.stretch || thread.comm_id != sample.comm_id || is_too_deep {
            ending.abandon(thread, 0, 0)?;
        }
        thread.id = sample.thread_id;
        thread.comm_id = sample.comm_id;
        thread.stretch = traced.stretch;
        thread.time = sample.time;

        let branch =
            Branch { from: sample.ip, to: sample.to_ip, flags: sample.flags as u32, length: traced.length };
        let source = Function::new(sample.symbol_id, sample.ip);
        let target = Function::new(sample.to_symbol_id, sample.to_ip);
        if thread.stack.frames().is_empty() {
            thread.open(Entry::Unseen, if sample.ip == 0 { target } else { source }, &branch, sample);
        }
        thread.totals.branches += 1;
        thread.totals.instructions = thread.totals.instructions.wrapping_add(sample.instructions);
        thread.totals.cycles = thread.totals.cycles.wrapping_add(sample.cycles);

        let is_jump = branch.flags & (CALL | RETURN | TRACE_BEGIN | TRACE_END) == 0;
        match thread.stack.effect(&branch) {
            Effect::Push(entry) => thread.open(entry, target, &branch, sample),
            Effect::Return(index) => {
                ending.abandon(thread, index + 1, sample.id)?;
                ending.close(thread, sample.id, 0)?;
            }
            Effect::None if branch.flags & (ASYNC | TRACE_END) == ASYNC | TRACE_END => {
                thread.open(Entry::Untraced, Function::default(), &branch, sample)
            }
            Effect::None
                if is_jump && target.symbol_id != 0 && target != source && sample.to_symbol_offset == 0 =>
            {
                thread.open(Entry::Jump, target, &branch, sample)
            }
            Effect::None => {}
        }
        Ok(())
    }

    /// Gives the rows of the calls that never returned.
    pub fn finish<O: Outlet>(&mut self, paths: &mut Paths, outlet: &mut O) -> Result<(), O::Error> {
        let mut ending = Ending { count: &mut self.count, paths, outlet };
        self.threads.values_mut().try_for_each(|thread| ending.abandon(thread, 0, 0))
    }
}

impl Thread {
    fn open(&mut self, entry: Entry, function: Function, branch: &Branch, sample: &Sample) {
        let open = Open {
            function,
            time: sample.time,
            sample_id: sample.id,
            before: self.totals,
            id: 0,
            path_id: 0,
        };
        self.stack.push(entry, branch, open);
    }
}

impl<O: Outlet> Ending<'_, O> {
    /// Ends all calls but the outermost `depth`, none of which has returned.
    fn abandon(&mut self, thread: &mut Thread, depth: usize, sample_id: u64) -> Result<(), O::Error> {
        while thread.stack.frames().len() > depth {
            self.close(thread, sample_id, Call::NO_RETURN)?;
        }
        Ok(())
    }

    /// Ends the innermost call at this sample, or with 0 at none.
    fn close(&mut self, thread: &mut Thread, sample_id: u64, flags: i32) -> Result<(), O::Error> {
        self.number_paths(thread.stack.frames_mut())?;
        let Some((frame, outer)) = thread.stack.frames_mut().split_last_mut() else { return Ok(()) };
        let id = self.id_of(&mut frame.data);
        let Open { time, before, path_id, .. } = frame.data;
        let row = Call {
            id,
            thread_id: thread.id,
            comm_id: thread.comm_id,
            call_path_id: path_id,
            call_time: time,
            return_time: thread.time,
            branches: thread.totals.branches - before.branches,
            call_id: frame.data.sample_id,
            return_id: sample_id,
            parent_call_path_id: outer.last().map_or(ROOT, |parent| parent.data.path_id),
            flags: flags
                | match frame.entry {
                    Entry::Call | Entry::Untraced => 0,
                    Entry::Jump => Call::JUMP,
                    Entry::Unseen => Call::NO_CALL,
                },
            parent_id: outer.last_mut().map_or(0, |parent| self.id_of(&mut parent.data)),
            instructions: thread.totals.instructions.wrapping_sub(before.instructions),
            cycles: thread.totals.cycles.wrapping_sub(before.cycles),
        };
        let depth = outer.len();
        thread.stack.truncate(depth);
        self.outlet.put(&Row::Call(row))
    }

    fn id_of(&mut self, call: &mut Open) -> u64 {
        if call.id == 0 {
            *self.count += 1;
            call.id = *self.count;
        }
        call.id
    }

    /// Gives each frame its call path, and the new paths their rows.
    fn number_paths(&mut self, frames: &mut [Frame<Open>]) -> Result<(), O::Error> {
        let numbered = frames.iter().rposition(|frame| frame.data.path_id != 0);
        let mut path = numbered.map_or(ROOT, |index| frames[index].data.path_id);
        self.paths.begin();
        for frame in &mut frames[numbered.map_or(0, |index| index + 1)..] {
            path = self.paths.child(path, frame.data.function.symbol_id, frame.data.function.ip);
            frame.data.path_id = path;
        }
        self.paths.flush(self.outlet)
    }
}
