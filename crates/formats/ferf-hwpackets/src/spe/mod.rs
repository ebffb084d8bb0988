//! Arm's Statistical Profiling Extension: the core picks one operation in so many, and writes a record of it.
//!
//! A record is a run of [`Packet`]s that ends with a timestamp or an end packet. It depends on no other record.
//! The format is in the Arm architecture manual, under "Statistical Profiling Extension Sample Record
//! Specification".

mod operation;
mod packet;
mod record;

pub use operation::{Access, Class, Link, Operation, Vector, event};
pub use packet::{Packet, address, counter};
pub use record::{Damage, Reader, Record};
