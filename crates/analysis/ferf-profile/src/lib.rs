//! A recording as a tree of stacks, and the formats that draw it or carry it to other tools.
//!
//! [`collect`] reads a session into a [`Profile`]. Each format says, in a constant, what it needs collected.

mod collect;
mod comparison;
mod matching;
mod profile;
mod text;
pub mod wakers;

pub use collect::{
    Collected, Needs, Options, Resolution, collect, join_kinds_of_core, main_events, slice_bits,
};
pub use matching::{matching_name, name_of};
pub use profile::{Binary, Cost, Function, Key, Kind, Node, Numbered, Profile, ROOT, Series, Thread};
pub use text::{escape_markup, printable, put_varint, without_kernel_addresses};
