//! Writes perf.data, in this machine's byte order.
//!
//! A [`Writer`] frames a recording as a file or a pipe, a [`Stream`] carries its records, and a
//! [`Batch`] builds the records that a recorder makes up.

mod attr;
mod batch;
mod encode;
mod features;
mod stream;
mod writer;

pub use batch::Batch;
pub use stream::Stream;
pub use writer::{Form, Writer};
