//! Walks the Python frames of a thread that stands still. The thread waits meanwhile, so this has to be quick.

use foldhash::HashMap;

use super::code::Codes;
use super::threads::{State, Threads};
use super::{Evaluation, Frames, Layout, Python};
use crate::memory::{Read, is_pointer};
use crate::snapshot::{Habit, Snapshot, Storage};
use crate::{Frame, MOST_FRAMES, Memory, Thread};

/// The most threads that are remembered.
const MOST_KNOWN: usize = 1 << 12;
/// Most stacks fit in this many frames, which saves growing their list.
const USUAL_DEPTH: usize = 64;
/// From 3.12 on, a frame whose owner is at least this is on the C stack, and begins a call of the evaluator.
const OWNED_BY_EVALUATOR: u8 = 3;

#[derive(Default)]
pub struct Reader {
    /// By tid and the address of the runtime.
    known: HashMap<(i32, u64), (State, Habit)>,
    threads: Threads,
    codes: Codes,
    storage: Storage,
}

impl Reader {
    /// `None` if the frames are of no one moment, or the thread is not known to the interpreter.
    pub(super) fn read(&mut self, python: &Python, thread: &Thread) -> Option<Frames> {
        let memory = Memory::of(thread.tid);
        let key = (thread.tid, python.runtime);
        if self.known.contains_key(&key) {
            let frames = self.read_known(python, thread, &memory);
            if self.known.contains_key(&key) {
                return frames;
            }
        }
        if self.known.len() >= MOST_KNOWN {
            self.known.clear();
        }
        let state = self.threads.find(python, &memory, thread.pid, thread.tid)?;
        self.known.insert(key, (state, Habit::default()));
        self.read_known(python, thread, &memory)
    }

    /// It forgets a state that has no frames, since the thread may have got another.
    fn read_known(&mut self, python: &Python, thread: &Thread, memory: &Memory) -> Option<Frames> {
        let layout = &python.layout;
        let key = (thread.tid, python.runtime);
        let (state, habit) = self.known.get_mut(&key)?;
        let snapshot = Snapshot::fetch(memory, habit, &mut self.storage);
        let innermost = innermost_frame(layout, &snapshot, state.address)
            .filter(|_| snapshot.word(state.address + layout.pthread) == Some(state.pthread));
        let is_late = !thread.has_stood_still(&snapshot);
        let Some(innermost) = innermost else {
            self.known.remove(&key);
            return Some(Frames { is_late, ..Frames::default() });
        };
        let mut walker = Walker {
            python,
            pid: thread.pid,
            snapshot: &snapshot,
            memory,
            codes: &mut self.codes,
            found: Frames { is_late, frames: Vec::with_capacity(USUAL_DEPTH), ..Frames::default() },
        };
        let walked = walker.walk(state.address, innermost);
        let found = walker.found;

        // Another CPU may have taken the thread meanwhile.
        let places = [state.address + layout.current, innermost + layout.instruction];
        let before = places.map(|place| snapshot.array::<8>(place).unwrap_or_default());
        let mut after = [[0; 8]; 2];
        memory.read_pieces(&places.map(|place| (place, 8)), after.as_flattened_mut()).ok()?;
        walked?;
        (before == after && (!is_late || (thread.is_preempted)())).then_some(found)
    }
}

/// The frame that a thread state is running, if there is one.
pub fn innermost_frame(layout: &Layout, memory: &impl Read, state: u64) -> Option<u64> {
    let current = memory.pointer(state + layout.current)?;
    match layout.minor {
        11 => memory.pointer(current + 8),
        12 => memory.pointer(current),
        _ => Some(current),
    }
}

struct Walker<'a, 'b> {
    python: &'a Python,
    pid: i32,
    snapshot: &'a Snapshot<'b>,
    memory: &'a Memory,
    codes: &'a mut Codes,
    found: Frames,
}

impl Walker<'_, '_> {
    fn walk(&mut self, state: u64, mut address: u64) -> Option<()> {
        let layout = &self.python.layout;
        // In 3.11 each call of the evaluator has a record on the C stack: its innermost frame, and the record before it.
        let mut record = self.snapshot.pointer(state + layout.current)?;
        let mut frame = [0; 128];
        let frame = frame.get_mut(..(layout.instruction + 8).max(layout.entry + 1) as usize)?;
        for _ in 0..2 * MOST_FRAMES {
            self.snapshot.read(address, frame)?;
            let previous = frame.word(layout.previous)?;
            match layout.minor {
                ..=10 => {
                    self.add_frame(address, frame)?;
                    self.end_call(None);
                }
                11 => {
                    self.add_frame(address, frame)?;
                    if frame.u8(layout.entry)? != 0 {
                        self.end_call(Some(record));
                        record = self.snapshot.pointer(record + 16)?;
                        self.snapshot.word(record + 8).filter(|&caller| caller == previous)?;
                    }
                }
                _ if frame.u8(layout.entry)? >= OWNED_BY_EVALUATOR => self.end_call(Some(address)),
                _ => self.add_frame(address, frame)?,
            }
            if previous == 0 {
                // The outermost frame of a true chain begins a call.
                return (self.found.calls.last().map_or(0, |call| call.end) == self.found.frames.len())
                    .then_some(());
            }
            address = Some(previous).filter(|&previous| is_pointer(previous))?;
            if self.found.frames.len() >= MOST_FRAMES {
                break;
            }
        }
        self.found.is_cut = true;
        self.end_call((layout.minor >= 11).then_some(u64::MAX));
        Some(())
    }

    fn end_call(&mut self, anchor: Option<u64>) {
        let end = self.found.frames.len();
        if self.found.calls.last().map_or(0, |call| call.end) != end {
            self.found.calls.push(Evaluation { end, anchor });
        }
    }

    fn add_frame(&mut self, address: u64, frame: &[u8]) -> Option<()> {
        let layout = &self.python.layout;
        // From 3.14 on, the low bits say how the reference is counted.
        let object = frame.pointer(layout.code)? & !7;
        let code = self.codes.get(self.python, self.pid, object, self.snapshot, self.memory)?;
        let offset = match (layout.minor, layout.copies) {
            (..=9, _) => frame.i32(layout.instruction)?.into(),
            (10, _) => 2 * i64::from(frame.i32(layout.instruction)?),
            (_, None) => frame.word(layout.instruction)?.wrapping_sub(object + layout.bytecode) as i64,
            (_, Some((index, copies))) => {
                let index = u32::try_from(self.snapshot.i32(address + index)?).ok()?;
                let copy =
                    self.snapshot.word(self.snapshot.pointer(object + copies)? + 8 + 8 * u64::from(index))?;
                frame.word(layout.instruction)?.wrapping_sub(copy) as i64
            }
        };
        let line = match offset {
            // It has yet to run its first instruction.
            -2..0 => code.first_line,
            _ => u32::try_from(offset).map_or(0, |offset| code.lines.at(offset)),
        };
        self.found.frames.extend(code.function.map(|function| Frame { function, line }));
        Some(())
    }
}
