//! Arm SPE as a source of samples.
//!
//! Each CPU or thread has a [queue](queue) of buffers, which is decoded a slice ahead. The [schedule](schedule) merges
//! the queues by time and finds each record's thread, and [`samples`] makes the samples of a record.

mod info;
mod queue;
mod samples;
mod schedule;
mod source;

pub use info::{SpeCore, SpeInfo};
pub use schedule::SpeSource;
