//! Unwinding code that has no call-frame information.

use object::elf::EM_AARCH64;

use super::registers::{Architecture, Registers};
use super::rule::{Recipe, Rule, RuleParts, Run};
use super::{Ending, Mapped, Memory};
use crate::elf::Elf;
use crate::go::GoFrame;
use crate::{Binary, JitDump};

/// A register that points further up than this is taken to hold something other than a frame pointer.
const LARGEST_FRAME: u64 = 1 << 20;

/// On every architecture a frame pointer points at the caller's, with the return address above it.
pub(super) fn follow_frame_pointer<'a>(
    registers: &mut Registers,
    memory: &Memory<impl Fn(u64) -> Mapped<'a>>,
    is_from_chain: bool,
) -> Result<(), Ending> {
    let architecture = registers.architecture();
    let record = registers.get(architecture.frame_pointer()).ok_or(Ending::NoUnwindData)?;
    // Zero ends a chain of frame pointers. Outside one, it is just a register that holds zero.
    if record == 0 && is_from_chain {
        return Err(Ending::Root);
    }
    let size = architecture.word_size();
    if record % size != 0
        || registers.stack_pointer().is_none_or(|top| record.wrapping_sub(top) > LARGEST_FRAME)
    {
        return Err(Ending::NoUnwindData);
    }
    let blame = |ending| if ending == Ending::CopyTooShort { ending } else { Ending::NoUnwindData };
    let (caller, return_address) =
        (memory.word(record).map_err(blame)?, memory.word(record.wrapping_add(size)).map_err(blame)?);
    registers.set(architecture.frame_pointer(), Some(caller));
    registers.set(architecture.stack_pointer(), Some(record.wrapping_add(2 * size)));
    registers.resume_at(return_address);
    Ok(())
}

/// The few instructions at which a program or the dynamic linker starts often have no unwind data.
pub(super) fn is_entry_code(binary: &Binary, offset: u64) -> bool {
    const ENTRY_CODE_SIZE: u64 = 64;
    let distance = binary
        .layout()
        // The file of a JIT function has only one segment, and the function for its entry.
        .filter(|file| file.entry != 0 && !(file.entry == JitDump::CODE_OFFSET && file.segments.len() == 1))
        .and_then(|file| file.address_of(offset)?.checked_sub(file.entry));
    distance.is_some_and(|distance| distance < ENTRY_CODE_SIZE)
}

/// Go's frames follow from their size alone (see "Stack layout" in Go's internal ABI specification).
pub(super) fn from_go(frame: GoFrame, architecture: Architecture, parts: &mut RuleParts) -> Option<Rule> {
    let word = architecture.word_size() as i32;
    let frame_pointer = architecture.frame_pointer();
    let (cfa, return_address, saved_at) = match frame {
        GoFrame::Root => (Recipe::Undefined, Recipe::Undefined, None),
        GoFrame::SwitchesStacks => (Recipe::Undefined, Recipe::Saved(0), None),
        GoFrame::Size(size) => {
            let size = i32::try_from(size).ok().filter(|&size| size < i32::MAX / 2)?;
            let above = |bytes| Recipe::Register(architecture.stack_pointer(), bytes);
            match (architecture, size) {
                (Architecture::X86, _) | (Architecture::X86_64, 0) => {
                    (above(size + word), Recipe::Saved(-word), None)
                }
                (Architecture::X86_64, _) => (above(size + word), Recipe::Saved(-word), Some(-2 * word)),
                (Architecture::Aarch64, 0) => (above(0), Recipe::Register(30, 0), None),
                (Architecture::Aarch64, _) => (above(size), Recipe::Saved(-size), Some(-size - word)),
            }
        }
    };
    let restored = parts.add_recipes(saved_at.map(|offset| (frame_pointer, Recipe::Saved(offset))));
    Some(Rule { cfa, return_address, restored, is_signal_frame: false })
}

/// The places where even code that keeps frame pointers has no frame: stubs, first and last instructions.
pub(super) fn from_instruction(file: &Elf, offset: u64, architecture: Architecture) -> Option<Rule> {
    let code = file.bytes.get(usize::try_from(offset).ok()?..)?;
    let stubs = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| file.section(name));
    let in_stubs = stubs
        .filter_map(|stubs| offset.checked_sub(stubs.offset).filter(|&within| within < stubs.size))
        .next();
    let (frame_size, return_address) = match architecture {
        Architecture::X86_64 => {
            let pushed = match (in_stubs, code) {
                // For lazy binding a stub pushes its number and jumps to a header, which pushes again.
                (Some(_), [0xe9, ..] | [0xf2, 0xe9, ..] | [0xff, 0x35, ..]) => 8,
                (Some(6), _) => 16,
                (Some(_), _) => 0,
                // `ret`; `endbr64`; `push %rbp`, then `mov %rsp,%rbp`.
                (None, [0xc3, ..] | [0xf3, 0x0f, 0x1e, 0xfa, ..] | [0x55, 0x48, 0x89, 0xe5, ..]) => 0,
                (None, [0x48, 0x89, 0xe5, ..]) => 8,
                (None, _) => return None,
            };
            (pushed + 8, Recipe::Saved(-8))
        }
        Architecture::X86 => match code {
            // `ret`; `push %ebp`, then `mov %esp,%ebp`.
            [0xc3, ..] | [0x55, 0x89, 0xe5, ..] => (4, Recipe::Saved(-4)),
            [0x89, 0xe5, ..] => (8, Recipe::Saved(-4)),
            _ => return None,
        },
        Architecture::Aarch64 => {
            const RET: [u8; 4] = 0xd65f_03c0_u32.to_le_bytes();
            (in_stubs.is_some() || code.starts_with(&RET)).then_some((0, Recipe::Register(30, 0)))?
        }
    };
    let cfa = Recipe::Register(architecture.stack_pointer(), frame_size);
    Some(Rule { cfa, return_address, restored: Run::default(), is_signal_frame: false })
}

/// AArch64's signal trampoline has no usable unwind data, and is meant to be known by its two
/// instructions: `mov x8, #__NR_rt_sigreturn` and `svc #0`.
pub(super) fn signal_return(file: &Elf, pc_offset: u64, parts: &mut RuleParts) -> Option<Rule> {
    const TRAMPOLINE: u64 = 0xd400_0001_d280_1168;
    /// Where x0 is in `struct rt_sigframe`; x1 to x30, sp and pc follow.
    const SAVED: i32 = 128 + 176 + 8;
    let is_at = |offset| super::word_at(&file.bytes, offset) == Some(TRAMPOLINE);
    if file.machine != EM_AARCH64 || !(is_at(pc_offset) || is_at(pc_offset.wrapping_sub(4))) {
        return None;
    }
    let saved = |index: u8| Recipe::Saved(SAVED + 8 * i32::from(index));
    let restored = parts.add_recipes((0..32).map(|number| (number, saved(number))));
    Some(Rule { cfa: Recipe::Register(31, 0), return_address: saved(32), restored, is_signal_frame: true })
}
