//! Finds the binaries that a recording names, and says what is at an address in them.
//!
//! Nothing here fails: a binary that is missing or broken has no symbols, and [`Notice`]s that say
//! why. Everything is `Sync`, and does its costly work once, when an address first needs it.

mod binary;
mod bytes;
mod debuginfod;
mod dwarf;
mod elf;
mod files;
mod finder;
mod go;
mod jitdump;
mod kernel;
mod lazy;
mod notice;
mod opened;
mod origin;
mod perf_map;
mod search;
mod table;
mod text;
mod twins;
mod unwind;
mod variables;
mod vdso;

pub use binary::{Binary, Wanted, build_id_of};
pub use debuginfod::{Debuginfod, DebuginfodSettings, Download};
pub use dwarf::{InlinedCall, SourceFile, SourceLine};
pub use elf::Fingerprint;
pub use jitdump::{GrowingDump, JitDump, JitFunction};
pub use kernel::{Kernel, KernelWanted, ModuleWanted, Place, is_assembler_label, running_kernel_build_id};
pub use notice::Notice;
pub use origin::{FirstMapping, Inode, LiveProcess, Origin};
pub use perf_map::{perf_map_line, pid_of_perf_map};
pub use search::{Search, is_system_file};
pub use table::Symbol;
pub use text::base_name;
pub use unwind::{Architecture, Ending, Mapped, Registers, StackFrame, Unwinder, Walk, is_call};
pub use variables::Variable;
pub use vdso::own_vdso;

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 1000, failure_persistence: None, ..Default::default() }
}
