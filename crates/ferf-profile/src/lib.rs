//! A recording as a tree of stacks, and the formats that draw it or carry it to other tools.
//!
//! [`collect`] reads a session into a [`Profile`]. Each format says, in a constant, what it needs collected.

mod collect;
pub mod compare;
pub mod firefox;
pub mod flame;
pub mod folded;
pub mod pprof;
mod profile;
mod text;
pub mod wakers;

pub use collect::{Collected, Needs, Options, collect, join_kinds_of_core, main_events};
pub use profile::{Profile, Series};
pub use text::without_kernel_addresses;
