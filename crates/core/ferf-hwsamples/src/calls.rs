//! A thread's open calls, worked out from its branches. Depths, call chains and the exports' calls all come from it.
//!
//! A return ends the innermost call that expects its target, and with it all that lie above: that is how `longjmp`,
//! exceptions and tail calls unwind. A return that no call expects ends only what it must have left.

use crate::branch_flag::{CALL, RETURN, TRACE_BEGIN, TRACE_END};
use crate::traced::Traced;

/// A search for a return's call goes no deeper, so that stray returns cannot take quadratic time.
const SEARCH_LIMIT: usize = 1 << 14;

/// A retpoline calls a few bytes ahead, overwrites the return address and returns. It is shorter than this.
const RETPOLINE_SIZE: u64 = 32;

/// Whether an address of an x86-64 machine is the kernel's.
#[inline(always)]
pub(crate) fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

/// A branch that was taken.
#[derive(Debug, Clone, Copy)]
pub struct Branch {
    pub from: u64,
    /// 0 if it is not traced.
    pub to: u64,
    /// See [`branch_flag`](crate::branch_flag).
    pub flags: u32,
    /// Of the instruction; 0 for an interrupt, which returns to `from`.
    pub length: u8,
}

impl From<&Traced> for Branch {
    fn from(sample: &Traced) -> Branch {
        Branch { from: sample.ip, to: sample.addr, flags: sample.flags, length: sample.length }
    }
}

/// How a function was entered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// By a call, a system call or an interrupt.
    Call,
    /// By leaving the traced code. It ends when tracing starts again.
    Untraced,
    /// By a jump from another function, as in a tail call. It ends with the call below it.
    Jump,
    /// Before the trace began.
    Unseen,
}

/// An open call, with whatever its user keeps for it.
#[derive(Debug, Clone)]
pub struct Frame<T> {
    pub entry: Entry,
    /// 0 if it is not known.
    pub return_address: u64,
    /// Whether the function that was entered is the kernel's.
    pub is_kernel: bool,
    pub data: T,
}

/// What a branch does to the stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    Push(Entry),
    /// The frame at this index returns. Those above it end without a return.
    Return(usize),
}

/// The open calls of one thread, the outermost first.
#[derive(Debug, Clone)]
pub struct CallStack<T> {
    frames: Vec<Frame<T>>,
}

impl<T> Default for CallStack<T> {
    fn default() -> Self {
        CallStack { frames: Vec::new() }
    }
}

impl<T> CallStack<T> {
    /// Beyond this many frames the returns must be missing, and the stack should be emptied as at a gap.
    pub const LIMIT: usize = 1 << 20;

    pub fn frames(&self) -> &[Frame<T>] {
        &self.frames
    }

    pub fn frames_mut(&mut self) -> &mut [Frame<T>] {
        &mut self.frames
    }

    /// What `branch` would do. Jumps need symbols to be judged, and are left to the caller.
    #[inline(always)]
    pub fn effect(&self, branch: &Branch) -> Effect {
        if branch.flags & CALL != 0 {
            // A call of the next instruction only reads the instruction pointer.
            if branch.to == 0 || branch.to == branch.from.wrapping_add(branch.length.into()) {
                return Effect::None;
            }
            Effect::Push(if branch.flags & TRACE_END == 0 { Entry::Call } else { Entry::Untraced })
        } else if branch.flags & RETURN != 0 {
            match self.frames.last() {
                Some(top) if top.return_address == branch.to && branch.to != 0 => {
                    Effect::Return(self.frames.len() - 1)
                }
                _ => self.returning_frame(branch).map_or(Effect::None, Effect::Return),
            }
        } else if branch.flags & TRACE_BEGIN != 0
            && self.frames.last().is_some_and(|top| top.entry == Entry::Untraced)
        {
            Effect::Return(self.frames.len() - 1)
        } else {
            Effect::None
        }
    }

    /// The index of the frame that a return ends, when that is not simply the top one.
    #[inline(never)]
    fn returning_frame(&self, branch: &Branch) -> Option<usize> {
        let inner_first = || self.frames.iter().enumerate().rev().take(SEARCH_LIMIT);
        if is_kernel(branch.from) && !is_kernel(branch.to) {
            // Wherever it leads, as to a signal handler, the thread has left the kernel.
            return inner_first().take_while(|(_, frame)| frame.is_kernel).last().map(|(index, _)| index);
        }
        if branch.to != 0
            && let Some((index, _)) = inner_first().find(|(_, frame)| frame.return_address == branch.to)
        {
            return Some(index);
        }
        let (index, frame) = inner_first().find(|(_, frame)| frame.entry != Entry::Jump)?;
        let is_retpoline = branch.from.wrapping_sub(frame.return_address) < RETPOLINE_SIZE;
        (frame.entry == Entry::Unseen || is_retpoline || branch.flags & TRACE_END != 0).then_some(index)
    }

    /// Opens a frame for the function that `branch` enters, or for an unseen entry the one that it lies in.
    #[inline(always)]
    pub fn push(&mut self, entry: Entry, branch: &Branch, data: T) {
        let is_called = matches!(entry, Entry::Call | Entry::Untraced) && branch.flags & CALL != 0;
        let return_address = if is_called { branch.from.wrapping_add(branch.length.into()) } else { 0 };
        let within = if entry == Entry::Unseen && branch.from != 0 { branch.from } else { branch.to };
        self.frames.push(Frame { entry, return_address, is_kernel: is_kernel(within), data });
    }

    /// Keeps the outermost `depth` frames.
    #[inline(always)]
    pub fn truncate(&mut self, depth: usize) {
        self.frames.truncate(depth);
    }
}

impl CallStack<()> {
    /// Applies a branch. Returns how many calls are open, counting the one that it returns from.
    #[inline(always)]
    pub fn follow(&mut self, branch: &Branch) -> usize {
        match self.effect(branch) {
            Effect::None => {}
            Effect::Push(_) if self.frames.len() >= Self::LIMIT => self.truncate(0),
            Effect::Push(entry) => self.push(entry, branch, ()),
            Effect::Return(index) => self.truncate(index),
        }
        self.frames.len() + usize::from(branch.flags & RETURN != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::branch_flag::{ASYNC, INTERRUPT, SYSTEM};

    const KERNEL: u64 = 0xffff_ffff_8100_0000;

    /// The depth at each of these branches, given as flags, source and target. Instructions take five bytes.
    fn depths(branches: &[(u32, u64, u64)]) -> Vec<usize> {
        let mut stack = CallStack::default();
        let mut follow = |&(flags, from, to): &(u32, u64, u64)| {
            stack.follow(&Branch { from, to, flags, length: if flags & ASYNC == 0 { 5 } else { 0 } })
        };
        branches.iter().map(&mut follow).collect()
    }

    #[test]
    fn a_trace_that_resumes_at_a_return_address_ends_no_call() {
        let calls = [(CALL, 0x100, 0x200), (CALL, 0x210, 0x200), (CALL, 0x220, 0x200)];
        let pause = [(TRACE_END | ASYNC, 0x215, 0), (TRACE_BEGIN, 0, 0x215)];
        assert_eq!(depths(&[&calls[..], &pause].concat()), [1, 2, 3, 3, 3]);
    }

    #[test]
    fn a_return_to_an_outer_caller_unwinds_the_calls_between() {
        let calls = [(CALL, 0x100, 0x200), (CALL, 0x200, 0x300), (CALL, 0x300, 0x400)];
        assert_eq!(
            depths(&[&calls[..], &[(RETURN, 0x280, 0x105), (CALL, 0x110, 0x200)]].concat()),
            [1, 2, 3, 1, 1]
        );
    }

    #[test]
    fn a_signal_handler_runs_on_top_of_the_calls_that_it_interrupted() {
        let path = [
            (CALL, 0x100, 0x200),
            (CALL | INTERRUPT | ASYNC, 0x210, KERNEL),
            (CALL, KERNEL, KERNEL + 0x100),
            (RETURN | INTERRUPT, KERNEL + 0x100, 0x900),
            (RETURN, 0x910, 0xa00),
            (CALL | SYSTEM, 0xa00, KERNEL),
            (RETURN | INTERRUPT, KERNEL + 0x100, 0x210),
            (RETURN, 0x220, 0x105),
        ];
        assert_eq!(depths(&path), [1, 2, 3, 2, 2, 2, 2, 1]);
    }

    #[test]
    fn retpolines_calls_of_the_next_instruction_and_untraced_callees_leave_no_frame() {
        let path = [
            (CALL, 0x100, 0x200),
            (CALL, 0x200, 0x20c),
            (RETURN, 0x210, 0x500),
            (CALL, 0x500, 0x505),
            (CALL | TRACE_END, 0x510, 0x900),
            (TRACE_BEGIN, 0, 0x515),
        ];
        assert_eq!(depths(&path), [1, 2, 2, 1, 2, 1]);
    }
}
