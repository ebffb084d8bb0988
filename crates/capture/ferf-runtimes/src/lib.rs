//! Reads the frames of hosted languages from outside the process that runs them.
//!
//! [`detect`] finds a [`Runtime`] in a binary that a process has mapped. The recorder then gives it three turns with
//! each sample:
//!
//! | Turn | When | For |
//! | --- | --- | --- |
//! | [`Runtime::capture`] | At the sample's moment | Frames that are not on the native stack: Python's, a goroutine's |
//! | [`Runtime::leave`] | While the stack is unwound | Frames of generated code: the JVM's, V8's |
//! | [`Runtime::complete`] | Afterwards | Putting the two together |
//!
//! A hosted frame is an address that stands for a function of the [`Catalog`] and a line: see [`ferf_data::hosted`].
//! A runtime's memory is untrusted, and changes while it is read. So each read can fail, each walk is bounded, and what
//! is remembered is checked again before it is used.

mod catalog;
mod checked;
pub mod dotnet;
mod go;
mod jvm;
mod memory;
mod python;
mod snapshot;
mod v8;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferf_data::hosted::{self, Status};
use ferf_symbols::{Binary, Ending, Mapped, Registers, StackFrame, Unwinder, Walk};

pub use self::catalog::{Catalog, Frame};
pub use self::memory::Memory;

/// The most frames that are taken from a runtime for one stack.
const MOST_FRAMES: usize = 1024;
/// How many bytes of a thread's stack show whether it has run since it was sampled.
const COMPARED_STACK: usize = 384;

/// A language's runtime in one process, and in the children that it forks.
pub trait Runtime: Send + Sync {
    /// What the recording is to say of it.
    fn note(&self) -> Option<(hosted::Runtime, Status)>;

    /// Whether [`Runtime::capture`] is needed.
    fn wants_captures(&self) -> bool {
        false
    }

    /// Takes what will have changed by the time that the sample is unwound. `None` if that cannot be had.
    fn capture(&self, _thread: &Thread, _scratch: &mut Scratch) -> Option<Capture> {
        None
    }

    /// Names a frame that has no unwind data, and steps to its caller. `None` if the code is not this runtime's.
    fn leave(&self, _walk: &mut Walk, _context: Context) -> Option<Result<(), Ending>> {
        None
    }

    /// Adds to a stack that has been unwound.
    fn complete(&self, _stack: &mut Stack, _context: Context) {}
}

/// A thread that has just been sampled, or that is blocked.
pub struct Thread<'a> {
    pub pid: i32,
    pub tid: i32,
    pub registers: Registers,
    /// A copy of its stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// Whether that was made only a moment ago.
    pub is_fresh: bool,
    pub is_in_kernel: bool,
    /// Says whether it waits for the CPU of the thread that asks, and so stands still although it is runnable.
    pub is_preempted: &'a dyn Fn() -> bool,
}

impl Thread<'_> {
    /// Whether it has run none of its own code since it was sampled. No one sign is enough: a system call may write to the
    /// stack, and a thread that has returned from a function leaves the top as it was.
    fn has_stood_still(&self, memory: &impl memory::Read) -> bool {
        let copy = &self.stack[..self.stack.len().min(COMPARED_STACK)];
        let mut now = [0; COMPARED_STACK];
        let now = &mut now[..copy.len()];
        let is_same =
            self.registers.stack_pointer().and_then(|top| memory.read(top, now)).is_some() && now == copy;
        [is_same, self.is_fresh, self.is_in_kernel].iter().filter(|&&sign| sign).count() >= 2
    }
}

/// What [`Runtime::capture`] took.
pub struct Capture(Captured);

enum Captured {
    Python(python::Frames),
    Goroutine(go::Goroutine),
}

/// What one capturing thread remembers.
#[derive(Default)]
pub struct Scratch {
    python: python::Reader,
}

/// When a stack is unwound.
#[derive(Clone, Copy)]
pub struct Context {
    /// It rises each time that samples are collected. What was read in a sample's round or later is taken to be true of it.
    pub round: u64,
    /// Whether the user has had the runtime write a jitdump. Compiled code then keeps its addresses, which that describes.
    pub has_jitdump: bool,
}

/// A stack that has been unwound.
pub struct Stack<'a, 'code> {
    /// Innermost first.
    pub frames: &'a mut Vec<StackFrame>,
    pub ending: Ending,
    pub capture: Option<&'a Capture>,
    /// What the process had mapped at any address.
    pub mapped_at: &'a dyn Fn(u64) -> Mapped<'code>,
    pub unwinder: &'a mut Unwinder,
}

/// A binary in a process.
pub struct Module<'a> {
    pub pid: i32,
    pub binary: &'a Binary,
    pub file_name: &'a [u8],
    /// Where its code starts in the process, and from which offset in the file.
    pub start: u64,
    pub offset: u64,
    /// Whether the process started during the recording.
    pub is_new: bool,
}

/// What all the runtimes of a recording share.
#[derive(Default)]
pub struct Setting {
    pub catalog: Arc<Catalog>,
    /// Where .NET was told to write its maps: see [`dotnet::MapFolder`].
    pub dotnet_maps: Option<Box<Path>>,
}

/// Whether a library of this name can hold a runtime. Any program can.
pub fn is_runtime_library(file_name: &[u8]) -> bool {
    ["libpython", "libjvm", "libnode", "libcoreclr"].iter().any(|name| file_name.starts_with(name.as_bytes()))
}

/// The runtime that is in a binary, if there is one.
pub fn detect(module: &Module, setting: &Setting) -> Option<Arc<dyn Runtime>> {
    const IS_READABLE: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    module.binary.is_64_bit().filter(|&is_64_bit| is_64_bit && IS_READABLE)?;
    let detectors = [python::detect, jvm::detect, v8::detect, dotnet::detect, go::detect];
    detectors.iter().find_map(|detect| detect(module, setting))
}

impl Module<'_> {
    /// Where an exported symbol is in the process.
    fn address_of(&self, name: &str) -> Option<u64> {
        let address = self.binary.export(name)?.address;
        Some(address.wrapping_add(self.binary.load_bias(self.start, self.offset)?))
    }

    /// `read`, if there is one and the process's memory may be read. Otherwise a runtime that only says why not.
    fn readable(&self, runtime: hosted::Runtime, read: Option<impl Runtime + 'static>) -> Arc<dyn Runtime> {
        match read {
            None => Arc::new(Unreadable(runtime, Status::UnknownVersion)),
            Some(_) if Memory::of(self.pid).is_forbidden(self.start) => {
                Arc::new(Unreadable(runtime, Status::Forbidden))
            }
            Some(read) => Arc::new(read),
        }
    }
}

struct Unreadable(hosted::Runtime, Status);

impl Runtime for Unreadable {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        Some((self.0, self.1))
    }
}

/// Makes the registers those of a caller, of which only these are known.
fn resume(walk: &mut Walk, pc: u64, stack_pointer: u64, frame_pointer: Option<u64>) {
    *walk.registers = Registers::of_frame(walk.registers.architecture(), pc, stack_pointer, frame_pointer);
}

/// Puts hosted frames, the innermost first, in place of the last frame.
fn replace_last(frames: &mut Vec<StackFrame>, hosted: impl IntoIterator<Item = Frame>) {
    if let Some(native) = frames.pop() {
        frames.extend(hosted.into_iter().map(|frame| frame.beside(&native)));
    }
}

/// The id by which a thread knows itself, in its own pid namespace.
fn own_id(tid: i32) -> Option<i32> {
    let status = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    match status.lines().find_map(|line| line.strip_prefix("NSpid:")) {
        Some(ids) => ids.split_whitespace().last()?.parse().ok(),
        None => Some(tid),
    }
}

/// A thread that panics ends the recording anyway.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(27);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
