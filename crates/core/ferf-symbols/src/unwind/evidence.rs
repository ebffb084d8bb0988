//! Steps out of frames that have neither unwind data nor a frame pointer, where the code itself shows the way.

use super::registers::{Architecture, Registers};
use super::{Mapped, Memory};
use crate::Binary;

/// How many words a leaf function may have pushed.
const MOST_PUSHED: u64 = 16;
const LINK_REGISTER: u8 = 30;

/// The instruction before a return address.
enum Call {
    /// To this many bytes from the return address.
    Direct(i64),
    Indirect,
}

fn call_before(binary: &Binary, offset: u64, architecture: Architecture) -> Option<Call> {
    call_ending(*binary.image()?.get(..usize::try_from(offset).ok()?)?.last_chunk()?, architecture)
}

/// Whether these bytes of code end with a call.
pub fn is_call(code: [u8; 7], architecture: Architecture) -> bool {
    let [.., d, e, f, g] = code;
    // `blr`, also with a signed pointer.
    let is_blr = architecture == Architecture::Aarch64
        && u32::from_le_bytes([d, e, f, g]) & 0xfeff_f000 == 0xd63f_0000;
    is_blr || call_ending(code, architecture).is_some()
}

fn call_ending([a, b, c, d, e, f, g]: [u8; 7], architecture: Architecture) -> Option<Call> {
    let last = i32::from_le_bytes([d, e, f, g]);
    if architecture == Architecture::Aarch64 {
        // `bl`, with a signed distance of 26 bits in instructions.
        return (last as u32 >> 26 == 0x25).then(|| Call::Direct(i64::from(last << 6 >> 4) - 4));
    }
    if c == 0xe8 {
        return Some(Call::Direct(last.into()));
    }
    // Opcode FF with 2 in the middle of its ModRM byte, at each length that the instruction can have.
    let starts = [(a, b), (b, c), (d, e), (e, f), (f, g)];
    starts.iter().any(|&(opcode, mode)| opcode == 0xff && mode >> 3 & 7 == 2).then_some(Call::Indirect)
}

/// Leaves an interrupted function without unwind data, such as musl's, if a call to it is found.
///
/// Any call will do at the very top of an x86 stack. Elsewhere, only one that names this function.
pub(super) fn leave_leaf<'a>(
    registers: &mut Registers,
    memory: &Memory<impl Fn(u64) -> Mapped<'a>>,
    binary: &Binary,
    offset: u64,
) -> Option<()> {
    let architecture = registers.architecture();
    let calls_it = |return_address: u64, is_at_top: bool| {
        let Mapped::File(caller, at) = (memory.mapped_at)(return_address) else { return None };
        caller.layout().filter(|file| file.can_map_code_from(at))?;
        let call = call_before(caller, at, architecture)?;
        if is_at_top {
            return Some(());
        }
        let Call::Direct(distance) = call else { return None };
        let leaf = binary.symbol_at(offset)?;
        let is_stub = || {
            let target = caller.symbol_at(at.wrapping_add_signed(distance));
            target.is_some_and(|target| target.name.strip_suffix(b"@plt") == Some(leaf.name))
        };
        let start = registers.pc().wrapping_sub(leaf.offset);
        (return_address.wrapping_add_signed(distance) == start || is_stub()).then_some(())
    };
    let frame_pointer = registers.get(architecture.frame_pointer());
    let size = architecture.word_size();
    let has_own_record = |slot: u64| frame_pointer == Some(slot.wrapping_sub(size));

    if architecture == Architecture::Aarch64 {
        let link = registers.get(LINK_REGISTER)?;
        let is_saved = frame_pointer.is_some_and(|record| memory.word(record.wrapping_add(size)) == Ok(link));
        if is_saved {
            return None;
        }
        calls_it(link, false)?;
        registers.resume_at(link);
        return Some(());
    }
    let top = registers.stack_pointer()?;
    let mut slots = (0..MOST_PUSHED).map(|index| top.wrapping_add(index * size));
    // A frame pointer is surer than a search of the function's variables, which may hold stale addresses.
    let keeps_frame = binary.symbol_at(offset).is_some_and(|leaf| sets_frame_pointer(binary, leaf.start));
    if keeps_frame {
        return None;
    }
    let (slot, return_address) = slots.find_map(|slot| {
        let word = memory.word(slot).ok().filter(|_| !has_own_record(slot))?;
        calls_it(word, slot == top).map(|()| (slot, word))
    })?;
    registers.set(architecture.stack_pointer(), Some(slot.wrapping_add(size)));
    registers.resume_at(return_address);
    Some(())
}

/// Whether the x86 function at `start` copies the stack pointer to the frame pointer early on.
fn sets_frame_pointer(binary: &Binary, start: u64) -> bool {
    const PROLOGUE_SIZE: usize = 24;
    let code = binary.image().and_then(|image| image.get(start as usize..)).unwrap_or_default();
    code.windows(2).take(PROLOGUE_SIZE).any(|bytes| matches!(bytes, [0x89, 0xe5] | [0x8b, 0xec]))
}

/// Leaves one of the trampolines by which CPython names Python functions. Each is called from the interpreter, takes
/// one word of stack and calls back into it. Before 3.14 that word is no frame record, and a JIT map has no unwind data.
pub(super) fn leave_python_trampoline<'a>(
    registers: &mut Registers,
    memory: &Memory<impl Fn(u64) -> Mapped<'a>>,
    callee: &Binary,
) -> Option<()> {
    let architecture = Some(registers.architecture()).filter(|&it| it == Architecture::X86_64)?;
    let top = registers.stack_pointer()?;
    if registers.get(architecture.frame_pointer()) == Some(top) || !callee.is_cpython() {
        return None;
    }
    let return_address = memory.word(top.wrapping_add(8)).ok()?;
    let Mapped::File(caller, offset) = (memory.mapped_at)(return_address) else { return None };
    call_before(caller, offset, architecture).filter(|_| caller.id() == callee.id())?;
    registers.set(architecture.stack_pointer(), Some(top.wrapping_add(16)));
    registers.resume_at(return_address);
    Some(())
}
