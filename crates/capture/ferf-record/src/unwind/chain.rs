//! From one sample with a copy of its stack to the same sample with a call chain.

use std::ops::Range;

use ferf_data::attr::sample_type as field;
use ferf_data::{CpuMode, Event, Record, Sample, UserStack, context, hosted};
use ferf_runtimes::{Capture, Stack};
use ferf_symbols::{Architecture, Ending, Registers, StackFrame, Unwinder};

use super::hosts::Uses;
use super::spaces::Code;
use super::splice;
use super::sweep::Snapshot;
use crate::event::Dropped;

/// Leaves room in a record for its other fields.
pub const MOST_FRAMES: usize = 2048;
/// The kernel's default for the sysctl `kernel.perf_event_max_stack`.
const KERNEL_LIMIT: usize = 127;

/// How the stacks ended.
#[derive(Debug, Default, Clone, Copy, derive_more::AddAssign)]
pub struct Endings {
    pub all: u64,
    /// At the thread's first frame.
    pub whole: u64,
    /// At the end of the copy; frame pointers may have led further.
    pub beyond_copy: u64,
    /// Those that are not whole, and whose copy was short because the recorder was behind.
    pub cut_by_delay: u64,
}

/// What one thread needs to unwind. It remembers the rule of each address that it has met.
#[derive(Default)]
pub struct Chains {
    unwinder: Unwinder,
    frames: Vec<StackFrame>,
    chain: Vec<u64>,
    pub endings: Endings,
    pub uses: Uses,
}

/// `None` in a kernel thread, a 32-bit Arm task, or one that is between two programs.
pub fn user_registers(sample: &Sample) -> Option<Registers> {
    let dump =
        sample.user_registers.filter(|_| sample.user_stack.is_some_and(|copy| !copy.bytes.is_empty()))?;
    Registers::from_sample(
        Architecture::HOST.with_abi(dump.abi)?,
        dump.mask,
        dump.iter().map(|(_, value)| value),
    )
}

fn is_hosted(frame: &StackFrame) -> bool {
    hosted::function_at(frame.pc).is_some()
}

impl Chains {
    /// The call chain of a blocked thread.
    pub fn of_blocked(&mut self, snapshot: &Snapshot, code: Code) -> &[u64] {
        let ending = snapshot.stack.unwind(&mut self.unwinder, code, &mut self.frames);
        let ending = self.add_hosted(code, ending, snapshot.capture.as_ref(), snapshot.time);
        self.chain.clear();
        self.chain.push(context::USER);
        self.append_frames();
        self.chain.extend((ending != Ending::Root).then_some(context::USER));
        &self.chain
    }

    /// Appends a sample of `event` to `out` as it is to be stored. Returns whether its chain is cut short.
    pub fn rewrite(
        &mut self,
        event: &Event,
        record: &Record,
        code: Option<Code>,
        capture: Option<&Capture>,
        dropped: Dropped,
        out: &mut Vec<u8>,
    ) -> Option<bool> {
        let sample = event.sample(record).ok()?;
        let (bytes, copy) = (record.bytes(), sample.user_stack?);
        self.chain.clear();
        self.chain.extend(sample.callchain?.iter());
        let kernel_limit = usize::from(event.attr.sample_max_stack);
        let reached_limit = |chain: &[u64]| {
            chain.iter().filter(|&&entry| entry < context::FIRST).count()
                == if kernel_limit == 0 { KERNEL_LIMIT } else { kernel_limit }
        };
        let ending = code.and_then(|code| self.complete_chain(&sample, &copy, code, capture));
        let is_cut = match ending {
            Some(ending) => ending != Ending::Root,
            None => reached_limit(&self.chain),
        };

        let old_chain = span(bytes, sample.callchain?.as_bytes());
        let registers =
            8 + sample.user_registers.map_or(0, |registers| 8 * registers.mask.count_ones() as usize);
        let first = copy.position - if dropped == Dropped::Stack { 0 } else { registers };
        let end = copy.position + if copy.capacity == 0 { 8 } else { 16 + copy.capacity };
        let start = out.len();
        out.extend_from_slice(&bytes[..old_chain.start - 8]);
        let rest = [&bytes[old_chain.end..first], &bytes[end..]];
        let room = usize::from(u16::MAX) - old_chain.start - rest[0].len() - rest[1].len();
        if is_cut || self.chain.len() > room / 8 {
            // A marker with no frame after it says that the chain is cut. Readers that do not know this skip it.
            self.chain.truncate((room / 8).saturating_sub(1));
            self.chain.push(context::USER);
        }
        out.extend_from_slice(&(self.chain.len() as u64).to_ne_bytes());
        self.chain.iter().for_each(|word| out.extend_from_slice(&word.to_ne_bytes()));
        rest.iter().for_each(|part| out.extend_from_slice(part));
        let size = (out.len() - start) as u16;
        out[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes());
        if let Some(leaf) = self.frames.first().filter(|leaf| ending.is_some() && is_hosted(leaf))
            && record.cpu_mode() == CpuMode::User
        {
            // Nothing else in the recording names the generated code that was running.
            let at = start + if event.attr.samples(field::IDENTIFIER) { 16 } else { 8 };
            out[at..at + 8].copy_from_slice(&leaf.pc.to_ne_bytes());
        }
        Some(is_cut)
    }

    /// Replaces the user frames that the kernel found by frame pointers. They stay if there is nothing to unwind.
    fn complete_chain(
        &mut self,
        sample: &Sample,
        copy: &UserStack,
        code: Code,
        capture: Option<&Capture>,
    ) -> Option<Ending> {
        let registers = user_registers(sample)?;
        let first_user = self.chain.iter().position(|&entry| entry == context::USER)? + 1;
        let mut unwind =
            |code: Code| code.unwind(&mut self.unwinder, registers, copy.bytes, &mut self.frames);
        let ending = match (unwind(code), code.without_dump()) {
            // A compiler may buffer its dump, which then still describes code that has been replaced.
            (Ending::NoUnwindData | Ending::BadUnwindData, Some(plain)) => unwind(plain),
            (ending, _) => ending,
        };
        let copy = splice::Copy {
            bytes: copy.bytes,
            stack_pointer: registers.stack_pointer()?,
            frame_pointer: registers.frame_pointer()?,
            word_size: registers.architecture().word_size() as usize,
        };
        let meeting = || copy.position_of(self.unwinder.last_frame_pointer()?);
        let has_hosted = self.frames.iter().any(is_hosted);
        let resume_at = match ending {
            Ending::Root | Ending::FrameLimit => None,
            // The JVM's frames have no frame pointers, so the kernel's chain is of use only if it has kept in step.
            _ if has_hosted => meeting(),
            Ending::CopyTooShort => meeting().or(Some(copy.records_within())),
            Ending::NoUnwindData | Ending::BadUnwindData => meeting(),
        };
        let is_stray =
            |frame: &StackFrame| frame.follows_call && !is_hosted(frame) && !code.is_mapped(frame.address());
        self.frames.pop_if(|frame| is_stray(frame));
        // The kernel follows any value as a pointer.
        if let Some(seen) = resume_at {
            let rest = sample.callchain?.iter().skip(first_user + 1 + seen);
            let stack_pointer = self.frames.last().map_or(0, |last| last.stack_pointer);
            // Only the copy tells what a runtime's frames are.
            let is_plain = |address: u64| {
                if has_hosted {
                    code.has_unwind_data(address.wrapping_sub(1))
                } else {
                    code.is_mapped(address)
                }
            };
            let rest = rest.take_while(|&address| is_plain(address));
            self.frames.extend(rest.map(|pc| StackFrame { pc, follows_call: true, stack_pointer }));
        }
        let ending = self.add_hosted(code, ending, capture, sample.stamp.time);
        self.endings.all += 1;
        self.endings.whole += u64::from(ending == Ending::Root);
        self.endings.beyond_copy += u64::from(ending == Ending::CopyTooShort);
        self.chain.truncate(first_user);
        self.append_frames();
        Some(ending)
    }

    /// Lets the process's runtimes complete the frames.
    fn add_hosted(&mut self, code: Code, ending: Ending, capture: Option<&Capture>, time: u64) -> Ending {
        let Some(host) = code.host else { return ending };
        let mapped_at = &|address| code.at(address);
        let mut stack =
            Stack { frames: &mut self.frames, ending, capture, mapped_at, unwinder: &mut self.unwinder };
        for runtime in &host.runtimes {
            runtime.complete(&mut stack, code.context);
        }
        let ending = stack.ending;
        self.uses.add(host, time, &self.frames);
        ending
    }

    fn append_frames(&mut self) {
        for (depth, frame) in self.frames.iter().enumerate() {
            // After a marker, readers take an address for an interrupted instruction rather than a return address.
            self.chain.extend((depth > 0 && !frame.follows_call).then_some(context::USER));
            self.chain.push(frame.pc);
        }
    }
}

/// Where `part`, a slice of `whole`, lies in it.
fn span(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
