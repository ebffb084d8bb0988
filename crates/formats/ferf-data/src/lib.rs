//! perf.data in all its forms: file, pipe and directory, compressed or not, in either byte order.
//!
//! [`Recording::open`] gives a [`Header`] and the [`Records`] in the order they were stored. This
//! crate knows nothing of time order, processes or symbols.

pub mod attr;
pub mod bundle;
mod bytes;
mod cpu_set;
pub mod data_source;
mod error;
mod event;
pub mod feature;
mod header;
pub mod host;
pub mod hosted;
mod loss;
mod name;
mod record;
mod recording;
mod sample;
pub mod sideband;
pub mod snapshot;
mod source;
pub mod target;
mod temporary;
mod trace;
pub mod write;

pub use attr::Attr;
pub use bytes::{Endian, Words};
pub use cpu_set::CpuSet;
pub use data_source::DataSource;
pub use error::{Cause, Error, Malformed, Warning};
pub use event::{Event, Events};
pub use header::{FileLayout, Header};
pub use loss::{Loss, Losses};
pub use name::is_same_name;
pub use record::{BuildId, CpuMode, Record, kind, misc};
pub use recording::Recording;
pub use sample::{Branch, BranchStack, Counter, Counters, Registers, Sample, Stamp, UserStack, context};
pub use source::{Chunk, Found, Records, Slice, limits, prefetch, prefetch_item};
pub use temporary::TemporaryFolder;
pub use trace::{SharedBytes, trace_kind};
