//! Walks a copy of a user stack from its innermost frame to its root.
//!
//! Call-frame information is slow to interpret, and a profile asks about the same few thousand
//! addresses again and again. So each address's row of it is reduced once to a small `Rule`.

mod cfi;
mod evidence;
mod guess;
mod registers;
mod rule;

use foldhash::HashMap;

use crate::Binary;
pub(crate) use cfi::CallFrameTables;
pub use evidence::is_call;
pub use registers::{Architecture, Registers};
use rule::{Rule, RuleParts};

/// The cache starts afresh when it holds this many rules, at some 150 bytes each.
const MOST_RULES: usize = 1 << 17;
/// No stack is larger.
const STACK_REACH: u64 = 1 << 30;

/// What a process had mapped at an address.
#[derive(Clone, Copy)]
pub enum Mapped<'a> {
    /// Nothing: the address is no code.
    Nothing,
    /// Memory that no file describes.
    Anonymous,
    /// This offset of a file.
    File(&'a Binary, u64),
}

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// Where the frame will resume.
    pub pc: u64,
    /// True if `pc` follows a call; false if the frame was interrupted there, or is a signal's.
    pub follows_call: bool,
    /// Where its part of the stack begins.
    pub stack_pointer: u64,
}

/// A frame that has no unwind data, for a runtime that may know the code.
pub struct Walk<'w> {
    /// The frame is the last of these. The runtime may put frames of its own language in its place.
    pub frames: &'w mut Vec<StackFrame>,
    /// The frame's, to be changed into its caller's.
    pub registers: &'w mut Registers,
    /// What is mapped at any address.
    pub mapped_at: &'w dyn Fn(u64) -> Mapped<'w>,
    start: u64,
    copy: &'w [u8],
}

impl Walk<'_> {
    /// A word of the stack, as it was sampled.
    pub fn word(&self, address: u64) -> Result<u64, Ending> {
        let offset = address.wrapping_sub(self.start);
        word_at(self.copy, offset).ok_or(if offset < STACK_REACH {
            Ending::CopyTooShort
        } else {
            Ending::BadUnwindData
        })
    }
}

impl StackFrame {
    /// An address inside the instruction that the frame is executing. This is what perf prints.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub(self.follows_call.into())
    }
}

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The last frame is the thread's first: the stack is whole.
    Root,
    /// The next frame lies beyond the copy of the stack.
    CopyTooShort,
    /// The last frame's code has no unwind data, and no frame pointer led on from it.
    NoUnwindData,
    /// The unwind data led nowhere: it is wrong, or the stack was being switched.
    BadUnwindData,
    /// The caller asked for no more frames.
    FrameLimit,
}

/// The memory that unwinding can read.
struct Memory<'s, F> {
    /// The address of the copy's first byte.
    start: u64,
    copy: &'s [u8],
    /// The bytes in a word: 4 or 8.
    word_size: u64,
    mapped_at: F,
}

impl<'a, F: Fn(u64) -> Mapped<'a>> Memory<'_, F> {
    #[inline]
    fn word(&self, address: u64) -> Result<u64, Ending> {
        match self.word_in(self.copy, address.wrapping_sub(self.start)) {
            Some(word) => Ok(word),
            None => self.word_outside_copy(address),
        }
    }

    #[inline]
    fn word_in(&self, bytes: &[u8], offset: u64) -> Option<u64> {
        if self.word_size == 8 {
            return word_at(bytes, offset);
        }
        Some(u32::from_le_bytes(*bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?).into())
    }

    #[cold]
    fn word_outside_copy(&self, address: u64) -> Result<u64, Ending> {
        let word = match (self.mapped_at)(address) {
            Mapped::File(binary, offset) => binary.image().and_then(|image| self.word_in(image, offset)),
            _ => None,
        };
        let is_on_stack = address.wrapping_sub(self.start) < STACK_REACH;
        word.ok_or(if is_on_stack { Ending::CopyTooShort } else { Ending::BadUnwindData })
    }
}

#[inline]
fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?))
}

/// Unwinds stacks, and remembers what it learns of each address. Each thread needs its own.
#[derive(Default)]
pub struct Unwinder {
    /// By binary and file offset; `None` where nothing is known.
    rules: HashMap<(u64, u64), Option<Rule>>,
    parts: RuleParts,
    last_frame_pointer: Option<u64>,
}

impl Unwinder {
    /// Appends at most `limit` frames to `frames`, innermost first.
    ///
    /// `stack` is a copy of the memory from the stack pointer up. Where there is no unwind data,
    /// frame pointers are followed.
    pub fn unwind<'a>(
        &mut self,
        registers: Registers,
        stack: &[u8],
        mapped_at: impl Fn(u64) -> Mapped<'a>,
        limit: usize,
        frames: &mut Vec<StackFrame>,
    ) -> Ending {
        self.unwind_with(registers, stack, mapped_at, limit, frames, |_| None)
    }

    /// As [`Unwinder::unwind`], but `runtime` is asked first to leave each frame that has no unwind data. It returns
    /// `None` for code that is not its own.
    pub fn unwind_with<'a>(
        &mut self,
        mut registers: Registers,
        stack: &[u8],
        mapped_at: impl Fn(u64) -> Mapped<'a>,
        limit: usize,
        frames: &mut Vec<StackFrame>,
        mut runtime: impl FnMut(&mut Walk) -> Option<Result<(), Ending>>,
    ) -> Ending {
        let Some(start) = registers.stack_pointer() else { return Ending::BadUnwindData };
        let memory =
            Memory { start, copy: stack, word_size: registers.architecture().word_size(), mapped_at };
        let mut callee = None;
        self.last_frame_pointer = None;
        let mut frame = StackFrame { pc: registers.pc(), follows_call: false, stack_pointer: start };
        let mut followed_frame_pointer = false;
        for depth in 0..limit {
            let mapped = (memory.mapped_at)(frame.address());
            let rule = match mapped {
                Mapped::File(binary, offset) => self.rule(binary, offset, frame, registers.architecture()),
                // A guess that leads out of all code was wrong, and its frame is not worth showing.
                Mapped::Nothing if followed_frame_pointer => return Ending::NoUnwindData,
                _ => None,
            };
            let is_signal = rule.is_some_and(|rule| rule.is_signal_frame);
            frames.push(StackFrame { follows_call: frame.follows_call && !is_signal, ..frame });

            if !matches!(mapped, Mapped::Nothing) {
                self.last_frame_pointer = registers.frame_pointer();
            }

            let below = registers.stack_pointer();
            let mut is_by_frame_pointer = false;
            let step = match (rule, mapped) {
                (Some(rule), _) => rule.apply(&self.parts, &mut registers, &memory, depth == 0),
                (None, Mapped::File(binary, offset)) if guess::is_entry_code(binary, offset) => {
                    Err(Ending::Root)
                }
                (None, Mapped::Nothing) if depth > 0 => Err(Ending::BadUnwindData),
                (None, _) => {
                    let mapped_at = &|address| (memory.mapped_at)(address);
                    let mut walk = Walk { frames, registers: &mut registers, mapped_at, start, copy: stack };
                    runtime(&mut walk).unwrap_or_else(|| {
                        let by_evidence = match (mapped, callee) {
                            (Mapped::File(binary, offset), _) if !frame.follows_call => {
                                evidence::leave_leaf(&mut registers, &memory, binary, offset)
                            }
                            (_, Some(callee)) => {
                                evidence::leave_python_trampoline(&mut registers, &memory, callee)
                            }
                            _ => None,
                        };
                        is_by_frame_pointer = by_evidence.is_none();
                        match by_evidence {
                            Some(()) => Ok(()),
                            None => {
                                guess::follow_frame_pointer(&mut registers, &memory, followed_frame_pointer)
                            }
                        }
                    })
                }
            };
            if let Err(ending) = step {
                return ending;
            }
            registers.strip_signature(|pc| !matches!((memory.mapped_at)(pc), Mapped::Nothing));
            if (registers.pc(), registers.stack_pointer()) == (frame.pc, below) {
                return Ending::BadUnwindData;
            }
            let stack_pointer = registers.stack_pointer().unwrap_or(frame.stack_pointer);
            frame = StackFrame { pc: registers.pc(), follows_call: !is_signal, stack_pointer };
            followed_frame_pointer = is_by_frame_pointer;
            callee = if let Mapped::File(binary, _) = mapped { Some(binary) } else { None };
        }
        Ending::FrameLimit
    }

    /// The frame pointer of the latest stack's outermost frame that lies in code, where a chain of them could go on.
    pub fn last_frame_pointer(&self) -> Option<u64> {
        self.last_frame_pointer
    }

    #[inline]
    fn rule(
        &mut self,
        binary: &Binary,
        offset: u64,
        frame: StackFrame,
        architecture: Architecture,
    ) -> Option<Rule> {
        // What can be guessed from an instruction depends on whether it is the next one to run.
        let key = (binary.id() << 3 | (architecture as u64) << 1 | u64::from(frame.follows_call), offset);
        if let Some(&rule) = self.rules.get(&key) {
            return rule;
        }
        if self.rules.len() >= MOST_RULES {
            self.rules = HashMap::default();
            self.parts = RuleParts::default();
        }
        let parts = &mut self.parts;
        let rule = binary.layout().filter(|file| architecture.runs(file)).and_then(|file| {
            let pc_offset = offset.wrapping_add(frame.follows_call.into());
            guess::signal_return(file, pc_offset, parts)
                // Go's DWARF tells neither of the frame pointer nor of switches of stacks.
                .or_else(|| {
                    guess::from_go(binary.go_table()?.frame(file.address_of(offset)?)?, architecture, parts)
                })
                .or_else(|| {
                    binary.call_frame_tables.rule(binary, file.address_of(offset)?, architecture, parts)
                })
                .or_else(|| {
                    guess::from_instruction(file, offset, architecture).filter(|_| !frame.follows_call)
                })
        });
        self.rules.insert(key, rule);
        rule
    }
}
