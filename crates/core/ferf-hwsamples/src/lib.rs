//! Hardware traces as further sources of samples.
//!
//! A [`SampleSource`] is given the trace's buffers, and is asked before each of the kernel's records for the samples
//! that precede it. So it sees the machine as it was at that moment, and consumers see ordinary samples.

pub mod calls;
mod options;
mod pool;
mod pt;
mod source;
mod spe;
mod traced;

pub use options::{Period, TraceOptions, Wanted};
pub use pool::{Pending, WorkerPool};
pub use pt::PtInfo;
pub use source::{Addition, Buffer, SampleSource, Setup, Trace, Upcoming};
pub use spe::{SpeCore, SpeInfo};
pub use traced::{Decoded, Tail, Traced, branch_flag};
