//! Steps out of one frame of the interpreter, of a compiled method or of a stub.
//!
//! Compiled code keeps no frame pointer, but its frames have one size. The hard frame is the interrupted one, which may be
//! half built. There the instruction decides, and a caller is believed only if it has just made a call.

use std::sync::Arc;

use ferf_data::hosted::Tag;
use ferf_symbols::{Architecture, Ending, Mapped, StackFrame, Walk, is_call};

use super::blobs::{Blob, Blobs, Compiled};
use super::layout::Layout;
use super::methods::{Method, Methods};
use crate::memory::Read;
use crate::{Catalog, Context, Frame, Memory, replace_last, resume};

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// How many bytes below its frame pointer an interpreted frame has each thing.
const SENDER_SP: u64 = 8;
const METHOD: u64 = 24;
const BYTECODE_POINTER: u64 = if IS_ARM { 80 } else { 64 };

/// The DWARF numbers of the interpreter's registers. A method is entered with its caller's stack pointer in one.
const BYTECODE_REGISTER: u8 = if IS_ARM { 22 } else { 13 };
const SENDER_SP_REGISTER: u8 = if IS_ARM { 19 } else { 13 };
const METHOD_REGISTER: u8 = if IS_ARM { 12 } else { 3 };
/// Where the return address is while it is not on the stack.
const RETURN_REGISTER: u8 = if IS_ARM { 30 } else { 0 };
/// `rcx`.
const SAVED_TOP_REGISTER: u8 = 2;

/// No frame of a stub, and no method's locals, are larger.
const LARGEST_FRAME: u64 = 16 << 10;

pub struct Stepper<'a> {
    pub layout: &'a Layout,
    pub blobs: &'a mut Blobs,
    pub methods: &'a mut Methods,
    pub memory: &'a Memory,
    pub catalog: &'a Catalog,
    pub context: Context,
}

#[derive(Clone, Copy)]
struct Caller {
    pc: u64,
    stack_pointer: u64,
    frame_pointer: Option<u64>,
}

impl Caller {
    /// By the saved frame pointer at `record`, and the return address above it.
    fn by_record(walk: &Walk, record: u64) -> Result<Caller, Ending> {
        let pc = walk.word(record.wrapping_add(8))?;
        Ok(Caller { pc, stack_pointer: record.wrapping_add(16), frame_pointer: Some(walk.word(record)?) })
    }

    /// Of a frame of this size, which ends with such a record.
    fn by_size(walk: &Walk, frame: &StackFrame, size: u64) -> Result<Caller, Ending> {
        Caller::by_record(walk, frame.stack_pointer.wrapping_add(size).wrapping_sub(16))
    }

    /// `String.indexOf` puts up to eight words below its frame. The last is the stack pointer that it had, `saved`, which
    /// until then is in [`SAVED_TOP_REGISTER`].
    fn by_saved_top(
        walk: &Walk,
        frame: &StackFrame,
        size: u64,
        saved: Option<u64>,
    ) -> Result<Caller, Ending> {
        let stack_pointer = saved.ok_or(Ending::NoUnwindData)?;
        match stack_pointer.wrapping_sub(frame.stack_pointer) {
            8..=64 => Caller::by_size(walk, &StackFrame { stack_pointer, ..*frame }, size),
            _ => Err(Ending::NoUnwindData),
        }
    }

    /// Of code that has put nothing on the stack.
    fn of_frameless(walk: &Walk, frame: &StackFrame) -> Result<Caller, Ending> {
        let frame_pointer = walk.registers.frame_pointer();
        if IS_ARM {
            let pc = walk.registers.get(RETURN_REGISTER).ok_or(Ending::NoUnwindData)?;
            return Ok(Caller { pc, stack_pointer: frame.stack_pointer, frame_pointer });
        }
        Ok(Caller {
            pc: walk.word(frame.stack_pointer)?,
            stack_pointer: frame.stack_pointer + 8,
            frame_pointer,
        })
    }

    fn by_frame_pointer(walk: &Walk, frame: &StackFrame) -> Result<Caller, Ending> {
        let record = walk
            .registers
            .frame_pointer()
            .filter(|record| record.wrapping_sub(frame.stack_pointer) < LARGEST_FRAME);
        Caller::by_record(walk, record.ok_or(Ending::NoUnwindData)?)
    }
}

impl Stepper<'_> {
    pub fn leave(&mut self, walk: &mut Walk) -> Option<Result<(), Ending>> {
        let frame = *walk.frames.last()?;
        self.layout.heap_at(frame.pc)?;
        let caller = if self.layout.interpreter.contains(&frame.pc) {
            self.leave_interpreter(walk, &frame)
        } else if frame.pc == self.layout.call_stub_return {
            replace_last(walk.frames, [self.catalog.label(Tag::Runtime, b"call_stub")]);
            let record = walk.registers.frame_pointer().ok_or(Ending::NoUnwindData);
            record.and_then(|record| Caller::by_record(walk, record))
        } else {
            match self.blobs.at(self.layout, self.memory, self.context.round, frame.address()) {
                Some(blob) => self.leave_blob(walk, &frame, &blob),
                None => {
                    replace_last(walk.frames, [self.catalog.not_read(Tag::Java)]);
                    Err(Ending::NoUnwindData)
                }
            }
        };
        Some(caller.and_then(|caller| {
            if caller.stack_pointer < frame.stack_pointer {
                return Err(Ending::BadUnwindData);
            }
            resume(walk, caller.pc, caller.stack_pointer, caller.frame_pointer);
            Ok(())
        }))
    }

    fn method(&mut self, address: u64) -> Option<Arc<Method>> {
        self.methods.get(self.layout, self.memory, self.catalog, self.context.round, address)
    }

    fn leave_interpreter(&mut self, walk: &mut Walk, frame: &StackFrame) -> Result<Caller, Ending> {
        let own = self.catalog.label(Tag::Runtime, b"Interpreter");
        let register = |number: u8| if frame.follows_call { None } else { walk.registers.get(number) };
        let sender_sp = register(SENDER_SP_REGISTER);
        let live_bytecode = register(BYTECODE_REGISTER);
        let method_register = register(METHOD_REGISTER);
        let record = walk.registers.frame_pointer().ok_or(Ending::NoUnwindData)?;
        let below = |distance: u64| walk.word(record.wrapping_sub(distance));
        let is_built = below(BYTECODE_POINTER).is_ok();
        let has_no_frame = |sender_sp: &u64| {
            sender_sp.wrapping_sub(frame.stack_pointer) < LARGEST_FRAME && !(is_built && record < *sender_sp)
        };
        // Once that is in the frame, the register is given the bytecode's address, before the rest of the frame is pushed.
        let pushed = if is_built || frame.follows_call { None } else { below(SENDER_SP).ok() };
        if let Some(sender_sp) = sender_sp.into_iter().chain(pushed).find(has_no_frame) {
            let method = method_register.and_then(|address| self.method(address));
            replace_last(walk.frames, [method.map_or(own, |method| method.frame(Some(0)))]);
            return self.caller_of_entry(walk, frame, sender_sp);
        }

        // On the way out the method's register has the caller's stack pointer, and the bytecode's gets the return address.
        if let Some(stack_pointer) = method_register.filter(|sender_sp| !IS_ARM && has_no_frame(sender_sp)) {
            let candidates = [live_bytecode.ok_or(Ending::NoUnwindData), walk.word(frame.stack_pointer)]
                .map(|pc| pc.map(|pc| Caller { pc, stack_pointer, frame_pointer: Some(record) }));
            if let Ok(caller) = self.first_true(walk, candidates) {
                replace_last(walk.frames, [own]);
                return Ok(caller);
            }
        }

        let method = below(METHOD).ok().and_then(|address| self.method(address));
        let (Some(method), Ok(saved_bytecode), Ok(sender_sp)) =
            (method, below(BYTECODE_POINTER), below(SENDER_SP))
        else {
            let is_beyond_copy = walk.word(record) == Err(Ending::CopyTooShort);
            replace_last(walk.frames, [if is_built { self.catalog.not_read(Tag::Java) } else { own }]);
            return Err(if is_beyond_copy { Ending::CopyTooShort } else { Ending::NoUnwindData });
        };
        let pointer = live_bytecode
            .into_iter()
            .chain([saved_bytecode])
            .find(|pointer| method.bytecode.contains(pointer));
        replace_last(
            walk.frames,
            [method.frame(pointer.map(|pointer| (pointer - method.bytecode.start) as i32))],
        );
        // The interpreter extends its caller's frame, and notes where that ended.
        Ok(Caller { stack_pointer: sender_sp, ..Caller::by_record(walk, record)? })
    }

    /// While the interpreter makes room for a method's locals, it moves the return address out of their way.
    fn caller_of_entry(&mut self, walk: &Walk, frame: &StackFrame, sender_sp: u64) -> Result<Caller, Ending> {
        let frame_pointer = walk.registers.frame_pointer();
        let own_record = frame_pointer.filter(|record| (frame.stack_pointer..sender_sp).contains(record));
        let in_register = walk.registers.get(RETURN_REGISTER).ok_or(Ending::NoUnwindData);
        let candidates = [
            own_record.ok_or(Ending::NoUnwindData).and_then(|record| Caller::by_record(walk, record)),
            Caller::of_frameless(walk, frame),
            in_register.map(|pc| Caller { pc, stack_pointer: sender_sp, frame_pointer }),
        ];
        Ok(Caller { stack_pointer: sender_sp, ..self.first_true(walk, candidates)? })
    }

    fn leave_blob(&mut self, walk: &mut Walk, frame: &StackFrame, blob: &Blob) -> Result<Caller, Ending> {
        let by_size = match blob.frame_size {
            0 => Err(Ending::NoUnwindData),
            size => Caller::by_size(walk, frame, size),
        };
        let Some(compiled) = &blob.compiled else {
            if !self.context.has_jitdump {
                replace_last(walk.frames, [self.catalog.label(Tag::Runtime, blob.name.as_bytes())]);
            }
            let frameless = if frame.follows_call {
                Err(Ending::NoUnwindData)
            } else {
                Caller::of_frameless(walk, frame)
            };
            return self.first_true(walk, [frameless, by_size, Caller::by_frame_pointer(walk, frame)]);
        };

        if !frame.follows_call
            && frame.pc >= compiled.stubs
            && let Ok(caller) = Caller::of_frameless(walk, frame)
            && blob.addresses.contains(&caller.pc)
        {
            replace_last(walk.frames, [self.catalog.label(Tag::Runtime, b"call to the interpreter")]);
            return Ok(caller);
        }

        let unbuilt = if frame.follows_call { None } else { self.caller_of_unbuilt(walk, frame, compiled) };
        let mut address = frame.address();
        if frame.follows_call && compiled.deoptimizers.contains(&frame.pc) {
            address = walk.word(frame.stack_pointer.wrapping_add(compiled.original_pc))?.wrapping_sub(1);
        }
        if !self.context.has_jitdump {
            let is_entering = address < compiled.frame_complete;
            let frames = self.frames_at(compiled, address, is_entering || unbuilt.is_some());
            replace_last(walk.frames, frames.unwrap_or_else(|| vec![self.catalog.not_read(Tag::Java)]));
        }
        match unbuilt {
            _ if frame.follows_call => by_size,
            Some(caller) => self.first_true(walk, [caller]),
            // The slow path of a return's safepoint runs after the frame is gone.
            None => {
                let in_register = walk.registers.get(SAVED_TOP_REGISTER).filter(|_| !IS_ARM);
                let [by_saved_top, by_register] = [walk.word(frame.stack_pointer).ok(), in_register]
                    .map(|saved| Caller::by_saved_top(walk, frame, blob.frame_size, saved));
                self.first_true(walk, [by_saved_top, by_size, Caller::of_frameless(walk, frame), by_register])
            }
        }
    }

    /// Innermost first. Nothing is inlined into the code that builds a frame or takes it down.
    fn frames_at(&mut self, compiled: &Compiled, address: u64, is_at_edge: bool) -> Option<Vec<Frame>> {
        let outermost = self.method(compiled.method)?;
        let scopes = compiled.scopes_at(self.memory, address, self.layout.number_bias)?;
        let Some((last, inlined)) = scopes.split_last() else { return Some(vec![outermost.frame(None)]) };
        if is_at_edge {
            let index = if address < compiled.frame_complete { 0 } else { last.bytecode_index };
            return Some(vec![outermost.frame(Some(index))]);
        }
        let mut frames = Vec::with_capacity(scopes.len());
        for scope in inlined {
            frames.push(self.method(scope.method)?.frame(Some(scope.bytecode_index)));
        }
        frames.push(outermost.frame(Some(last.bytecode_index)));
        Some(frames)
    }

    /// `None` if the interrupted method has its whole frame.
    fn caller_of_unbuilt(
        &self,
        walk: &Walk,
        frame: &StackFrame,
        compiled: &Compiled,
    ) -> Option<Result<Caller, Ending>> {
        let frameless = Caller::of_frameless(walk, frame);
        if frame.pc <= compiled.verified_entry {
            return Some(frameless);
        }
        let is_entering = frame.pc < compiled.frame_complete;
        let [before, code @ ..] = compiled.code_at::<8>(frame.pc - 1)?;
        if IS_ARM {
            const RET: u32 = 0xd65f_03c0;
            let is_return = code.first_chunk().map(|&word| u32::from_le_bytes(word)) == Some(RET);
            return (is_entering || is_return).then_some(frameless);
        }
        let on_top = Caller::by_record(walk, frame.stack_pointer);
        match code {
            // `ret`; `cmp N(%r15),%rsp`, and the `ja` between those two.
            [0xc3, ..] | [0x49, 0x3b, 0x67 | 0xa7, ..] | [0x0f, 0x87, _, _, _, _, 0xc3] => Some(frameless),
            // `pop %rbp`.
            [0x5d, ..] => Some(on_top),
            _ if !is_entering => None,
            // `push %rbp`; a store that probes the stack.
            [0x55, ..] | [0x89, 0x84, 0x24, ..] => Some(frameless),
            // `sub $N,%rsp`, after `push %rbp` or `mov %rsp,%rbp`, or as the first instruction.
            [0x48, 0x81 | 0x83, 0xec, ..] => {
                Some(if matches!(before, 0x55 | 0xec) { on_top } else { frameless })
            }
            [0x48, 0x8b, 0xec, ..] if before == 0x55 => Some(on_top),
            _ => None,
        }
        .or_else(|| {
            // `mov %rbp,N(%rsp)`: the frame has its size, but not yet its caller's frame pointer.
            let is_saving = is_entering && matches!(code, [0x48, 0x89, 0x6c | 0xac, 0x24, ..]);
            let caller = Caller::by_size(walk, frame, compiled.frame_size);
            is_saving.then(|| {
                caller.map(|caller| Caller { frame_pointer: walk.registers.frame_pointer(), ..caller })
            })
        })
    }

    /// The first that can be a caller.
    fn first_true<const N: usize>(
        &mut self,
        walk: &Walk,
        candidates: [Result<Caller, Ending>; N],
    ) -> Result<Caller, Ending> {
        let is_beyond_copy = candidates.iter().any(|caller| matches!(caller, Err(Ending::CopyTooShort)));
        let found = candidates.into_iter().flatten().find(|caller| self.is_return_address(walk, caller.pc));
        found.ok_or(if is_beyond_copy { Ending::CopyTooShort } else { Ending::NoUnwindData })
    }

    fn is_return_address(&mut self, walk: &Walk, address: u64) -> bool {
        // The interpreter pushes the address to return to, and jumps.
        if self.layout.interpreter.contains(&address) || address == self.layout.call_stub_return {
            return true;
        }
        let before = address.wrapping_sub(7);
        let code = match self.blobs.at(self.layout, self.memory, self.context.round, before) {
            Some(blob) => match &blob.compiled {
                Some(compiled) if compiled.deoptimizers.contains(&address) => return true,
                Some(compiled) => compiled.code_at(before),
                None => self.memory.array(before),
            },
            None => match (walk.mapped_at)(before) {
                Mapped::File(binary, offset) => binary.image().and_then(|image| image.array(offset)),
                _ => None,
            },
        };
        code.is_some_and(|code| is_call(code, Architecture::HOST))
    }
}
