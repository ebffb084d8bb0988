//! The text of each thread's last stack.
//!
//! Successive stacks of a thread mostly differ near the leaf only. So the text is kept with the root at the
//! end of a buffer, and only the lines that changed are made again.

use ferf_session::stack::Frame;
use ferf_session::{Region, SpaceVersion, SpotKey, Task};

use super::memo::{MARGIN, Remembered};

/// Threads and events that share a slot only cost each other time.
const SLOTS: usize = 32;

#[derive(Default)]
pub struct RecentStacks([RecentStack; SLOTS]);

#[derive(Default)]
pub struct RecentStack {
    version: SpaceVersion,
    /// The mappings and gaps of its latest frames, the very latest first.
    regions: [Region; 4],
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
            stack.regions = Default::default();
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

    /// The frame's key. Searching the address space for every frame cost a quarter of the time.
    #[inline(always)]
    pub fn key(&mut self, task: &Task, frame: Frame) -> SpotKey {
        if !self.regions[0].contains(frame.mode, frame.address) {
            match self.regions.iter().position(|region| region.contains(frame.mode, frame.address)) {
                Some(index) => self.regions.swap(0, index),
                None => {
                    let [first, second, third, _] = self.regions;
                    self.regions = [task.region(frame.mode, frame.address), first, second, third];
                }
            }
        }
        self.regions[0].key(frame.address)
    }

    /// Adds the line of the next frame towards the leaf, and returns its copy of `text`.
    #[inline(always)]
    pub fn prepend(&mut self, frame: Frame, address: &[u8; 16], memo: &[u8], text: Remembered) -> &mut [u8] {
        let (behind, length) = (self.length(), text.end - text.start);
        let total = behind + length + address.len() + 1;
        if total + MARGIN > self.buffer.len() {
            self.grow(total + MARGIN);
        }
        self.frames.push((frame, total));
        let end = self.buffer.len() - behind;
        // Blocks of a fixed size need no call. What the last one copies too much lies before the text.
        let blocks = self.buffer[..end].as_rchunks_mut::<MARGIN>().1.iter_mut().rev();
        for (to, from) in
            blocks.zip(memo[..text.end].as_rchunks().1.iter().rev()).take(length.div_ceil(MARGIN))
        {
            *to = *from;
        }
        let (start, copy) =
            self.buffer[end - length - address.len() - 1..end].split_at_mut(address.len() + 1);
        start[0] = b'\t';
        start[1..].copy_from_slice(address);
        copy
    }

    #[cold]
    fn grow(&mut self, by: usize) {
        self.buffer.splice(..0, std::iter::repeat_n(0, by));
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
