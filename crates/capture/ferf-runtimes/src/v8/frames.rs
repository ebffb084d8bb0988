//! Steps out of one frame of JavaScript, or of V8's built-in code.
//!
//! Every whole frame starts with a frame record. What needs care is code that has no frame at the moment: most built-in
//! routines, and any function in its first and last instructions. The frame pointer is then its caller's.

use std::sync::Arc;

use ferf_data::hosted::Tag;
use ferf_symbols::{Architecture, Ending, Mapped, StackFrame, Walk, is_call};

use super::code::{Code, Codes, Kind};
use super::functions::{Functions, Tier};
use super::heap::{Heap, object, small_integer};
use crate::{Context, Frame, replace_last, resume};

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// How many bytes below its frame pointer a frame has each thing. In place of a context, V8's own have an even number.
const CONTEXT: u64 = 8;
const CLOSURE: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;

/// The DWARF numbers of the interpreter's registers. It writes the offset to the frame only before a call.
const BYTECODE_REGISTER: u8 = if IS_ARM { 20 } else { 12 };
const OFFSET_REGISTER: u8 = if IS_ARM { 19 } else { 9 };
const LINK_REGISTER: u8 = 30;

/// The most words that a routine without a frame has pushed.
const MOST_PUSHED: u64 = 24;

pub struct Stepper<'a> {
    pub heap: &'a Heap<'a>,
    pub codes: &'a mut Codes,
    pub functions: &'a mut Functions,
    pub leaves: &'a mut Leaves,
    pub context: Context,
}

/// How many samples were in compiled code, and how many of them where its lines are not exact.
#[derive(Default)]
pub struct Leaves {
    pub all: u64,
    pub coarse: u64,
}

/// The frame that the frame pointer is in.
struct Slots {
    context: Option<u64>,
    closure: Option<u64>,
    bytecode: Option<u64>,
    bytecode_offset: Option<i32>,
}

impl Slots {
    fn read(walk: &Walk, frame: &StackFrame, record: u64) -> Slots {
        let below = |distance: u64| {
            let address = record.checked_sub(distance).filter(|&address| address >= frame.stack_pointer)?;
            walk.word(address).ok()
        };
        Slots {
            context: below(CONTEXT),
            closure: below(CLOSURE).and_then(object),
            bytecode: below(BYTECODE).and_then(object),
            bytecode_offset: below(BYTECODE_OFFSET).and_then(small_integer),
        }
    }
}

/// Where the address to return to is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Return {
    /// In the frame record.
    Framed,
    /// So many words up the stack. On Arm, in the link register.
    Frameless(u64),
}

impl Stepper<'_> {
    pub fn leave(&mut self, walk: &mut Walk, is_built_in: bool) -> Option<Result<(), Ending>> {
        let frame = *walk.frames.last()?;
        let record = walk
            .registers
            .frame_pointer()
            .filter(|&record| record >= frame.stack_pointer && record % 8 == 0)?;
        if let Err(ending) = walk.word(record) {
            return Some(Err(ending)).filter(|_| !is_built_in || ending == Ending::CopyTooShort);
        }
        let slots = Slots::read(walk, &frame, record);
        let is_wasm = slots.context == Some(self.heap.layout.wasm_marker);
        let code = if is_built_in || is_wasm { None } else { self.code_at(frame.address()) };

        let (frames, way_out) = match &code {
            Some(code) if !matches!(code.kind, Kind::BuiltIn) => self.of_compiled(walk, &frame, code, &slots),
            _ => self.of_built_in(walk, &frame, &slots),
        };
        if is_built_in {
            // The interpreter's frame is the function's, but for the routine that is running.
            if frame.follows_call && !frames.is_empty() {
                walk.frames.pop();
            }
            walk.frames.extend(frames.into_iter().map(|hosted| hosted.beside(&frame)));
        } else if !frames.is_empty() {
            replace_last(walk.frames, frames);
        }
        Some(step(walk, &frame, record, way_out))
    }

    fn code_at(&mut self, address: u64) -> Option<Arc<Code>> {
        self.codes.at(self.heap, self.functions, address)
    }

    fn of_compiled(
        &mut self,
        walk: &Walk,
        frame: &StackFrame,
        code: &Code,
        slots: &Slots,
    ) -> (Vec<Frame>, Return) {
        let catalog = self.heap.catalog;
        let offset = frame.address() - code.addresses.start;
        let mut way_out = if frame.follows_call { Return::Framed } else { way_out_of(code.around(frame.pc)) };
        let is_leaf = u64::from(!frame.follows_call);
        self.leaves.all += is_leaf;
        let frames = match &code.kind {
            Kind::Optimised(optimised) => {
                self.leaves.coarse += if optimised.is_coarse() { is_leaf } else { 0 };
                optimised.frames(catalog, offset)
            }
            Kind::Baseline { bytecode, ends } => {
                let index = ends.partition_point(|&(end, _)| end <= offset);
                // Its prologue calls a routine that builds the frame. Until then its return address is on top.
                let is_code = |word: u64| !matches!((walk.mapped_at)(word), Mapped::Nothing);
                let is_unbuilt = index == 0 && !IS_ARM && walk.word(frame.stack_pointer).is_ok_and(is_code);
                way_out = if is_unbuilt { Return::Frameless(0) } else { Return::Framed };
                self.functions.bytecode(self.heap, *bytecode, slots.closure).map(|bytecode| {
                    let position = ends.get(index).and_then(|&(_, offset)| bytecode.positions.at(offset));
                    vec![bytecode.function.frame(catalog, Tier::Baseline, position)]
                })
            }
            Kind::RegExp | Kind::BuiltIn => Some(vec![catalog.label(Tag::Runtime, b"RegExp")]),
        };
        match frames {
            _ if self.context.has_jitdump => (Vec::new(), way_out),
            Some(frames) => (frames, way_out),
            None => (vec![catalog.not_read(Tag::JavaScript)], way_out),
        }
    }

    /// The function that the interpreter is running, if the frame is one of its.
    fn of_built_in(&mut self, walk: &Walk, frame: &StackFrame, slots: &Slots) -> (Vec<Frame>, Return) {
        let heap = self.heap;
        if slots.context.is_none_or(|context| context & 1 == 0) {
            return (Vec::new(), Return::Framed);
        }
        if !frame.follows_call
            && let Some(pushed) = self.call_from_compiled(walk, frame, slots)
        {
            return (Vec::new(), Return::Frameless(pushed));
        }
        let not_read = || vec![heap.catalog.not_read(Tag::JavaScript)];
        let Some((address, saved_offset)) = slots.bytecode.zip(slots.bytecode_offset) else {
            return (Vec::new(), Return::Framed);
        };
        let Some(bytecode) = self.functions.bytecode(heap, address, slots.closure) else {
            let is_interpreted = heap.is(address, heap.layout.types.bytecode) || heap.memory.has_ended();
            return (if is_interpreted { not_read() } else { Vec::new() }, Return::Framed);
        };
        let is_live = !frame.follows_call && walk.registers.get(BYTECODE_REGISTER) == Some(address + 1);
        let first = heap.layout.bytecode as i64 - 1;
        let live_offset = walk.registers.get(OFFSET_REGISTER).map(|offset| offset as i64);
        let offset =
            live_offset.filter(|offset| is_live && (first..first + bytecode.length).contains(offset));
        let position = bytecode.positions.at(offset.unwrap_or(saved_offset.into()) - first);
        (vec![bytecode.function.frame(heap.catalog, Tier::Interpreter, position)], Return::Framed)
    }

    /// How many words lie below the return address, if the compiled function that owns the frame called this routine.
    fn call_from_compiled(&mut self, walk: &Walk, frame: &StackFrame, slots: &Slots) -> Option<u64> {
        let (pushed, address) = (0..MOST_PUSHED).find_map(|pushed| {
            let word = return_address(walk, frame, pushed).ok()?;
            (!matches!((walk.mapped_at)(word), Mapped::Nothing)).then_some((pushed, word))
        })?;
        if matches!((walk.mapped_at)(address), Mapped::File(..)) && !self.context.has_jitdump {
            return None;
        }
        let code = self.code_at(address - 1)?;
        code.around(address).0.last_chunk().filter(|&&call| is_call(call, Architecture::HOST))?;
        // Further up, a return address may be left over from an earlier call.
        let owns_frame = match &code.kind {
            Kind::Optimised(optimised) => {
                let shared =
                    slots.closure.and_then(|closure| self.heap.field(closure, self.heap.layout.shared));
                shared == Some(optimised.shared) || pushed == 0 && !self.is_built_in_function(shared)
            }
            Kind::Baseline { bytecode, ends } => {
                let is_prologue = ends.first().is_some_and(|&(end, _)| address - code.addresses.start <= end);
                slots.bytecode == Some(*bytecode) || pushed == 0 && is_prologue
            }
            Kind::RegExp | Kind::BuiltIn => false,
        };
        owns_frame.then_some(pushed)
    }

    fn is_built_in_function(&mut self, shared: Option<u64>) -> bool {
        let heap = self.heap;
        shared.is_some_and(|shared| {
            heap.is(shared, heap.layout.types.shared) && self.functions.get(heap, shared).is_none()
        })
    }
}

/// For optimised code that was interrupted between `before` and `after`.
fn way_out_of((before, after): (&[u8], &[u8])) -> Return {
    /// The code before a prologue only checks whether the function is still valid.
    const LATEST_PROLOGUE: usize = 96;
    // `stp x29, x30, [sp, #-16]!`; or `push %rbp` and `mov %rsp,%rbp`.
    let prologue: &[u8] = if IS_ARM { &[0xfd, 0x7b, 0xbf, 0xa9] } else { &[0x55, 0x48, 0x89, 0xe5] };
    let is_before_prologue = before.len() < LATEST_PROLOGUE
        && memchr::memmem::find(before, &prologue[..3]).is_none()
        && after.windows(4).take(LATEST_PROLOGUE - before.len()).any(|code| code == prologue);
    match (before, after) {
        _ if is_before_prologue => Return::Frameless(0),
        // `ret`.
        (_, [0xc0, 0x03, 0x5f, 0xd6, ..]) if IS_ARM => Return::Frameless(0),
        _ if IS_ARM => Return::Framed,
        ([.., 0x55], [0x48, 0x89, 0xe5, ..]) => Return::Frameless(1),
        // `ret`; `pop %r10` before it drops surplus arguments.
        (_, [0xc2 | 0xc3, ..] | [0x41, 0x5a, 0x48 | 0x4a, 0x8d, ..]) => Return::Frameless(0),
        // After `pop %rbp`, a comparison of the count of arguments, and its jump.
        ([.., 0xe5, 0x5d], _) | ([.., 0xe5, 0x5d, 0x48 | 0x49, 0x83, _, _], _) => Return::Frameless(0),
        _ => Return::Framed,
    }
}

fn return_address(walk: &Walk, frame: &StackFrame, pushed: u64) -> Result<u64, Ending> {
    if IS_ARM {
        return walk.registers.get(LINK_REGISTER).ok_or(Ending::NoUnwindData);
    }
    walk.word(frame.stack_pointer + 8 * pushed)
}

fn step(walk: &mut Walk, frame: &StackFrame, record: u64, way_out: Return) -> Result<(), Ending> {
    match way_out {
        Return::Framed => {
            let pc = walk.word(record + 8)?;
            let outer = walk.word(record)?;
            resume(walk, pc, record + 16, Some(outer));
        }
        Return::Frameless(pushed) => {
            let pc = return_address(walk, frame, pushed)?;
            let popped = if IS_ARM { 0 } else { 8 * (pushed + 1) };
            resume(walk, pc, frame.stack_pointer + popped, Some(record));
        }
    }
    Ok(())
}
