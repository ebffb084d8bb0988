//! Adds the user frames that a sample holds only as registers and a copy of the stack.

use std::cell::Cell;
use std::sync::PoisonError;

use ferf_data::{CpuMode, Sample, UserStack};
use ferf_machine::{Arch, Dso, Kind, Task};
use ferf_symbols::{Architecture, Ending, Mapped, Registers, StackFrame, Unwinder};

use crate::tally::Counters;
use crate::{Cut, Frame};

/// A copy of a stack has under 64 KB, and a frame takes at least a word of it. More frames than that are a loop.
const MOST_FRAMES: usize = 8192;
/// The number of AArch64's link register.
const LINK_REGISTER: u32 = 30;

/// One thread's unwinder.
#[derive(Default)]
pub(crate) struct UserUnwinder {
    unwinder: Unwinder,
    unwound: Vec<StackFrame>,
}

/// As perf prints it, an unwound caller's address is already that of its call: the return address less one.
fn user_frame(frame: &StackFrame) -> Frame {
    Frame::instruction(CpuMode::User, frame.address())
}

impl UserUnwinder {
    /// Adds at most `limit` frames to those that the sample lists, and says if the stack is still incomplete.
    pub fn add_frames(
        &mut self,
        task: &Task,
        sample: &Sample,
        limit: usize,
        frames: &mut Vec<Frame>,
        counters: &Counters,
    ) -> Option<Cut> {
        let dump = sample.user_registers.as_ref()?;
        let machine = match task.arch() {
            Arch::X86_64 | Arch::X86 => Some(Architecture::X86_64),
            Arch::AArch64 => Some(Architecture::Aarch64),
            _ => None,
        };
        let architecture = machine.and_then(|machine| machine.with_abi(dump.abi));
        let Some(copy) = sample.user_stack else {
            if architecture == Some(Architecture::Aarch64) {
                self.add_caller_of_leaf(task, dump.get(LINK_REGISTER)?, frames);
            }
            return None;
        };
        // A process that is exiting has no stack. One that is calling exec has registers that point nowhere.
        if copy.bytes.is_empty() {
            return None;
        }
        // Each frame's place is known only from the one before, so the CPU cannot look ahead by itself.
        ferf_data::prefetch(copy.bytes, 0, 32);
        let Some(architecture) = architecture else { return Some(Cut::Architecture) };
        let registers = Registers::from_sample(architecture, dump.mask, dump.iter().map(|(_, value)| value))?;
        task.locate(CpuMode::User, registers.pc()).dso()?;
        let ending = self.unwind(task, registers, copy.bytes, limit.min(MOST_FRAMES));
        frames.extend(self.unwound.iter().map(user_frame));
        self.explain(task, ending, &copy, counters)
    }

    /// An AArch64 function that calls nothing leaves its return address in the link register, so a chain
    /// of frame pointers skips its caller. Only unwind data can tell that this is the case.
    fn add_caller_of_leaf(&mut self, task: &Task, link: u64, frames: &mut Vec<Frame>) -> Option<()> {
        const LINK_SP_PC: u64 = 0b111 << LINK_REGISTER;
        let leaf = frames.iter().position(|frame| frame.mode == CpuMode::User)?;
        let next = frames.get(leaf + 1)?.address;
        let registers =
            Registers::from_sample(Architecture::Aarch64, LINK_SP_PC, [link, 0, frames[leaf].address.0])?;
        self.unwind(task, registers, &[], 2);
        let caller = self.unwound.get(1).filter(|caller| caller.pc != next.0)?;
        frames.insert(leaf + 1, user_frame(caller));
        Some(())
    }

    /// Fills `self.unwound`.
    fn unwind(&mut self, task: &Task, registers: Registers, stack: &[u8], limit: usize) -> Ending {
        let nearest = Cell::new(task.locate(CpuMode::Unknown, 0));
        let met_missing_file = Cell::new(false);
        let mapped_at = |address| {
            let mapped = task.locate_user_near(address, &nearest.get());
            nearest.set(mapped);
            match mapped.dso() {
                Some(dso) if dso.kind == Kind::Jit => Mapped::Anonymous,
                Some(dso) if dso.kind == Kind::Jitted => dso
                    .details()
                    .map_or(Mapped::Anonymous, |binary| Mapped::File(binary, mapped.key().offset)),
                dso => dso.and_then(Dso::binary).map_or(Mapped::Nothing, |binary| {
                    met_missing_file.set(met_missing_file.get() || binary.symbol_source().is_none());
                    Mapped::File(binary, mapped.key().offset)
                }),
            }
        };
        self.unwound.clear();
        let ending = self.unwinder.unwind(registers, stack, mapped_at, limit, &mut self.unwound);
        // The first frame in a file that is not here is certain. Its callers would be guesses.
        let is_missing = |frame: &StackFrame| {
            let file = task.locate(CpuMode::User, frame.address()).dso().filter(|dso| dso.kind == Kind::File);
            file.and_then(Dso::binary).is_some_and(|binary| binary.symbol_source().is_none())
        };
        match met_missing_file.get().then(|| self.unwound.iter().position(is_missing)).flatten() {
            Some(first) => {
                self.unwound.truncate(first + 1);
                Ending::NoUnwindData
            }
            None => ending,
        }
    }

    /// Notes what the summary needs for its advice.
    fn explain(&self, task: &Task, ending: Ending, copy: &UserStack, counters: &Counters) -> Option<Cut> {
        match ending {
            Ending::Root => None,
            Ending::FrameLimit => Some(Cut::FrameLimit),
            Ending::CopyTooShort if copy.bytes.len() < copy.capacity => Some(Cut::AbsentPage),
            Ending::CopyTooShort => {
                counters.copy_size.raise_to(copy.capacity as u64);
                Some(Cut::CopyTooShort)
            }
            Ending::NoUnwindData | Ending::BadUnwindData => {
                let mut outermost_first = self.unwound.iter().rev();
                let last =
                    outermost_first.find_map(|frame| task.locate(CpuMode::User, frame.address()).dso());
                let name = last.map_or(&b"[unknown]"[..], |dso| dso.name());
                let mut stuck_in = counters.stuck_in.lock().unwrap_or_else(PoisonError::into_inner);
                *stuck_in.entry(name.to_vec()).or_default() += 1;
                Some(Cut::UnwindData)
            }
        }
    }
}
