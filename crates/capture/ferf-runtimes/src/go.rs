//! Go grows a goroutine's stack on its thread's own stack, which does not lead back to the goroutine.
//!
//! All else about Go is in its binary: see `ferf_symbols`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ferf_data::hosted::{self, Status};
use ferf_symbols::{Architecture, Ending, Mapped, Registers};

use crate::memory::Read;
use crate::{
    Capture, Captured, Context, MOST_FRAMES, Memory, Module, Runtime, Scratch, Setting, Stack, Thread,
};

/// The DWARF number of the register in which Go keeps the running `g`.
const G_REGISTER: u8 = if cfg!(target_arch = "aarch64") { 28 } else { 14 };
/// How far up the thread's stack the call from `morestack` can be.
const GROWTH_DEPTH: usize = 8 << 10;
/// The most of a goroutine's stack that is copied.
const COPY_SIZE: u64 = 64 << 10;

/// Offsets in the runtime's `g`, which its assembly code relies on.
mod g {
    pub const STACK_LOW: u64 = 0;
    pub const STACK_HIGH: u64 = 8;
    pub const M: u64 = 48;
    pub const SAVED_SP: u64 = 56;
    pub const SAVED_PC: u64 = 64;
    pub const SAVED_G: u64 = 72;
    pub const SIZE: usize = 80;
}

#[derive(Default)]
struct Go {
    /// The return address in `morestack`. It is 0, and nothing is captured, until a sample has had it.
    growth: AtomicU64,
}

/// A goroutine as it was when it asked for a larger stack.
pub struct Goroutine {
    pc: u64,
    stack_pointer: u64,
    stack: Vec<u8>,
}

pub fn detect(module: &Module, _: &Setting) -> Option<Arc<dyn Runtime>> {
    module.binary.is_go().then(|| Arc::new(Go::default()) as _)
}

impl Runtime for Go {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        None
    }

    fn wants_captures(&self) -> bool {
        self.growth.load(Ordering::Relaxed) != 0
    }

    fn capture(&self, thread: &Thread, _: &mut Scratch) -> Option<Capture> {
        let growth = self.growth.load(Ordering::Relaxed).to_ne_bytes();
        let top = &thread.stack[..thread.stack.len().min(GROWTH_DEPTH)];
        top.as_chunks().0.contains(&growth).then_some(())?;
        let memory = Memory::of(thread.tid);
        let goroutine = running_goroutine(&memory, thread.registers.get(G_REGISTER)?)?;
        thread.has_stood_still(&memory).then_some(Capture(Captured::Goroutine(goroutine)))
    }

    fn complete(&self, stack: &mut Stack, _: Context) {
        let Some(&last) = stack.frames.last().filter(|last| last.follows_call) else { return };
        if stack.ending == Ending::Root || !is_morestack((stack.mapped_at)(last.address())) {
            return;
        }
        self.growth.store(last.pc, Ordering::Relaxed);
        if let Some(Capture(Captured::Goroutine(goroutine))) = stack.capture {
            let registers =
                Registers::of_frame(Architecture::HOST, goroutine.pc, goroutine.stack_pointer, None);
            stack.ending = stack.unwinder.unwind(
                registers,
                &goroutine.stack,
                stack.mapped_at,
                MOST_FRAMES,
                stack.frames,
            );
        }
    }
}

fn is_morestack(mapped: Mapped) -> bool {
    let Mapped::File(binary, offset) = mapped else { return false };
    binary
        .symbol_at(offset)
        .is_some_and(|symbol| matches!(symbol.name, b"runtime.morestack" | b"runtime.morestack.abi0"))
}

/// The goroutine of the thread whose own `g` is `system`.
///
/// Where the thread's `m` points to it changes from release to release. It is the first `g` there that has this `m`, and a
/// saved stack pointer within its own stack.
fn running_goroutine(memory: &Memory, system: u64) -> Option<Goroutine> {
    let thread = memory.pointer(system.checked_add(g::M)?)?;
    let fields = memory.array::<256>(thread)?;
    let mut candidates = (0..256).step_by(8).filter_map(|offset| fields.pointer(offset));
    candidates.find_map(|address| {
        let goroutine = memory.array::<{ g::SIZE }>(address).filter(|_| address != system)?;
        let stack_pointer = goroutine.word(g::SAVED_SP)?;
        let stack = goroutine.word(g::STACK_LOW)?..goroutine.word(g::STACK_HIGH)?;
        if goroutine.word(g::M)? != thread
            || goroutine.word(g::SAVED_G)? != address
            || !stack.contains(&stack_pointer)
        {
            return None;
        }
        let stack = memory.bytes(stack_pointer, (stack.end - stack_pointer).min(COPY_SIZE), COPY_SIZE)?;
        Some(Goroutine { pc: goroutine.word(g::SAVED_PC)?, stack_pointer, stack })
    })
}
