//! Intel PT as a source of samples.
//!
//! Each CPU or thread has a [`queue`] of steps, which a [`reader`] gets from the decoder, on other cores where it can.
//! [`source`] merges the queues by time, and [`samples`] makes each step into the samples that were asked for.

mod code;
mod events;
mod history;
mod info;
mod queue;
mod reader;
mod samples;
mod settings;
mod source;

pub use info::PtInfo;
pub(crate) use source::PtSource;
