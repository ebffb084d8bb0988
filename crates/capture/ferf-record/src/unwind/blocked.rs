//! The stacks of threads that are blocked, read from outside. That serves a thread that was asleep before the
//! recording began, and a user who may not sample context switches.

use std::io;

use ferf_runtimes::{Memory, Thread};
use ferf_symbols::{Architecture, Ending, Mapped, Registers, StackFrame, Unwinder};

use super::spaces::Code;

const COPY_SIZE: usize = 256 << 10;
/// How many values are tried for the frame pointer.
const MOST_GUESSES: usize = 64;

/// A blocked thread's stack pointer, its instruction pointer, and its stack from the former up.
pub struct Blocked {
    sp: u64,
    pc: u64,
    stack: Vec<u8>,
    tid: i32,
    /// What the kernel said of its system call.
    status: String,
}

fn status_of(tid: i32) -> io::Result<String> {
    std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/syscall"))
}

impl Blocked {
    /// `None` if the thread runs, has ended, or is the kernel's. `buffer` is scratch space.
    pub fn read(tid: i32, buffer: &mut Vec<u8>) -> io::Result<Option<Blocked>> {
        let status = status_of(tid)?;
        let mut words = status
            .split_whitespace()
            .rev()
            .map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (Some(Some(pc @ 1..)), Some(Some(sp))) = (words.next(), words.next()) else { return Ok(None) };
        buffer.resize(COPY_SIZE, 0);
        let count = Memory::of(tid).read_pieces(&[(sp, COPY_SIZE)], buffer)?;
        Ok(Some(Blocked { sp, pc, stack: buffer[..count].to_vec(), tid, status }))
    }

    pub fn is_still_blocked(&self) -> bool {
        status_of(self.tid).is_ok_and(|now| now == self.status)
    }

    fn registers(&self, frame_pointer: Option<u64>) -> Registers {
        Registers::of_frame(Architecture::HOST, self.pc, self.sp, frame_pointer)
    }

    pub fn thread(&self, pid: i32, tid: i32) -> Thread<'_> {
        let registers = self.registers(None);
        Thread {
            pid,
            tid,
            registers,
            stack: &self.stack,
            is_fresh: true,
            is_in_kernel: true,
            is_preempted: &|| false,
        }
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
        let mut unwind = |frame_pointer: Option<u64>, frames: &mut Vec<StackFrame>| {
            code.unwind(unwinder, self.registers(frame_pointer), &self.stack, frames)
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
