//! The threads and address spaces of a recorded machine, as side-band records change them.
//!
//! A [`Machine`] is given records one at a time, and knows neither their order nor the file that holds them. A
//! [`Task`] is one thread at one moment: it turns an address into a [`MappedAddress`], and that into a symbol.

mod address;
mod arch;
mod code;
mod dso;
mod frame;
mod hosted;
mod jit;
mod kernel;
mod machine;
mod source;
mod space;
mod task;
mod threads;

pub use address::{FileAddress, MappedAddress, MappedRange, SpaceVersion};
pub use arch::Arch;
pub use dso::{Dso, Dsos, Kind, foreign_root, inode_of};
pub use ferf_symbols::Place;
pub use frame::{AddressKind, Frame, VirtAddr};
pub use hosted::HostedFunctions;
pub use jit::{JitLoad, JitSchedule};
pub use kernel::{Image, KernelSpace};
pub use machine::{Machine, note_origin};
pub use source::Function;
pub use task::{Task, TaskSnapshot, World};
pub use threads::{Thread, Threads, placeholder_name};

/// A range of a process's addresses, and what is mapped there.
pub type Mapping = space::Mapping<std::sync::Arc<Dso>>;
/// A process's mappings at one moment. Copies are cheap.
pub type Space = space::AddressSpace<std::sync::Arc<Dso>>;
