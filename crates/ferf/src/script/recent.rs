//! The text of each thread's last stack.
//!
//! Successive stacks of a thread mostly differ near the leaf only. So the text is kept with the root at the
//! end of a buffer, and only the lines that changed are made again. This halves the time for deep stacks.

use ferf_session::stack::Frame;
use ferf_session::{SpaceVersion, Task};

/// Threads and events that share a slot only cost each other time.
const SLOTS: usize = 32;

#[derive(Default)]
pub struct RecentStacks([RecentStack; SLOTS]);

#[derive(Default)]
pub struct RecentStack {
    version: SpaceVersion,
    /// From the root, each with the length of the text from its line on.
    frames: Vec<(Frame, usize)>,
    /// The text is at its end.
    buffer: Vec<u8>,
}

impl RecentStacks {
    #[inline]
    pub fn of(&mut self, task: &Task, event: usize) -> &mut RecentStack {
        let stack = &mut self.0[(task.tid as usize).wrapping_add(event * 11) % SLOTS];
        if stack.version != task.space_version() {
            stack.version = task.space_version();
            stack.frames.clear();
        }
        stack
    }
}

impl RecentStack {
    /// Keeps the lines that `frames` shares with the last stack, and returns the frames that are new.
    #[inline]
    pub fn keep_shared<'a>(&mut self, frames: &'a [Frame]) -> &'a [Frame] {
        let shared =
            self.frames.iter().zip(frames.iter().rev()).take_while(|((old, _), new)| old == *new).count();
        self.frames.truncate(shared);
        &frames[..frames.len() - shared]
    }

    /// Makes room for the text of the next frame towards the leaf.
    #[inline]
    pub fn prepend(&mut self, frame: Frame, length: usize) -> &mut [u8] {
        let total = self.length() + length;
        if total > self.buffer.len() {
            self.buffer.splice(..0, std::iter::repeat_n(0, total));
        }
        self.frames.push((frame, total));
        let start = self.buffer.len() - total;
        &mut self.buffer[start..start + length]
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.buffer.len() - self.length()..]
    }

    #[inline]
    fn length(&self) -> usize {
        self.frames.last().map_or(0, |&(_, length)| length)
    }
}
