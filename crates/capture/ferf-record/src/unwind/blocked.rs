//! The stacks of threads that are blocked, read from outside. That serves a thread that was asleep before the
//! recording began, and a user who may not sample context switches.

use std::io;

use ferf_symbols::{Ending, Mapped, Registers, StackFrame, Unwinder};

use super::chain::{MACHINE, MOST_FRAMES};
use super::spaces::Code;

const COPY_SIZE: usize = 256 << 10;
/// How many values are tried for the frame pointer.
const MOST_GUESSES: usize = 64;
/// The kernel's number for the instruction pointer.
const PC: u32 = if cfg!(target_arch = "aarch64") { 32 } else { 8 };

/// A blocked thread's stack pointer, its instruction pointer, and its stack from the former up.
pub struct Blocked {
    sp: u64,
    pc: u64,
    stack: Vec<u8>,
}

impl Blocked {
    /// `None` if the thread runs, has ended, or is the kernel's. `buffer` is scratch space.
    pub fn read(tid: i32, buffer: &mut Vec<u8>) -> io::Result<Option<Blocked>> {
        let status = || std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/syscall"));
        let before = status()?;
        let mut words = before
            .split_whitespace()
            .rev()
            .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (Some(Some(pc @ 1..)), Some(Some(sp))) = (words.next(), words.next()) else { return Ok(None) };
        buffer.resize(COPY_SIZE, 0);
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: COPY_SIZE };
        let remote = libc::iovec { iov_base: sp as *mut libc::c_void, iov_len: COPY_SIZE };
        // SAFETY: `local` is a live buffer of that length. `remote` is only ever an address in the other process.
        let count = unsafe { libc::process_vm_readv(tid, &raw const local, 1, &raw const remote, 1, 0) };
        let stack = buffer[..usize::try_from(count).map_err(|_| io::Error::last_os_error())?].to_vec();
        // If it has moved on meanwhile, the copy is of no one moment.
        Ok((status()? == before).then_some(Blocked { sp, pc, stack }))
    }

    /// The bytes of its copy.
    pub fn size(&self) -> usize {
        self.stack.len()
    }

    fn word(&self, address: u64) -> Option<u64> {
        let bytes = self.stack.get(usize::try_from(address.checked_sub(self.sp)?).ok()?..)?;
        bytes.first_chunk().copied().map(u64::from_ne_bytes)
    }

    /// The kernel does not show the frame pointer. If a function needs it, each frame record on the stack is tried
    /// whose return address follows a call that can have been to that function.
    pub fn unwind(&self, unwinder: &mut Unwinder, code: Code, frames: &mut Vec<StackFrame>) -> Ending {
        let (architecture, fp, sp) = MACHINE;
        let mut unwind = |frame_pointer: Option<u64>, frames: &mut Vec<StackFrame>| {
            frames.clear();
            let mask = u64::from(frame_pointer.is_some()) << fp | 1 << sp | 1 << PC;
            let registers = Registers::from_sample(
                architecture,
                mask,
                frame_pointer.into_iter().chain([self.sp, self.pc]),
            );
            registers.map_or(Ending::BadUnwindData, |registers| {
                unwinder.unwind(registers, &self.stack, |address| code.at(address), MOST_FRAMES, frames)
            })
        };
        let ending = unwind(None, frames);
        let Some(stuck) = frames.last().copied().filter(|_| ending != Ending::Root) else { return ending };
        let records = (self.sp..self.sp + self.stack.len() as u64).step_by(8);
        let records = records
            .filter(|&record| self.word(record + 8).is_some_and(|to| can_have_called(code, to, stuck)));
        let mut longer = Vec::new();
        for record in records.take(MOST_GUESSES) {
            if unwind(Some(record), &mut longer) == Ending::Root && longer.starts_with(frames) {
                *frames = longer;
                return Ending::Root;
            }
        }
        ending
    }
}

/// Whether the instruction before `return_address` is a call through a pointer or a stub, or to `callee`'s function.
fn can_have_called(code: Code, return_address: u64, callee: StackFrame) -> bool {
    let symbol_at = |address| match code.at(address) {
        Mapped::File(binary, offset) => binary.symbol_at(offset),
        _ => None,
    };
    let Mapped::File(binary, offset) = code.at(return_address) else { return false };
    let before = binary.image().and_then(|image| image.get(..offset as usize)?.last_chunk::<7>());
    let Some(&[a, b, c, d, e, f, g]) = before else { return false };
    let last = i32::from_le_bytes([d, e, f, g]);
    let distance = match cfg!(target_arch = "aarch64") {
        true if last as u32 >> 26 == 0x25 => (last << 6 >> 4) - 4,
        true => return last as u32 & 0xfeff_f000 == 0xd63f_0000,
        false if c == 0xe8 => last,
        false => {
            return [(a, b), (b, c), (d, e), (e, f), (f, g)]
                .iter()
                .any(|&(op, mode)| op == 0xff && mode >> 3 & 7 == 2);
        }
    };
    let target = return_address.wrapping_add_signed(distance.into());
    let start = symbol_at(callee.address()).map(|symbol| callee.address() - symbol.offset);
    start == Some(target) || symbol_at(target).is_some_and(|symbol| symbol.name.ends_with(b"@plt"))
}
