//! Adds samples up into ordered tables and call trees.
//!
//! A [`Plan`] says what tells one entry from another and what is summed. The usual report is a [`view`] of a
//! profile. For keys that are not about stacks, [`aggregate`] adds each sample straight to its entry. Either way each
//! distinct stack is kept once. The call tree of an entry is never stored:
//! it is cut from those stacks when it is shown, and only down to the threshold.
//!
//! This crate serves the `ferf` program, and its interface may change with any release.

mod aggregate;
mod callers;
mod collect;
mod entries;
mod names;
mod of_profile;
mod order;
mod plan;
mod rows;
mod sites;
mod slices;
pub mod source;
mod tree;

pub use aggregate::{Aggregated, aggregate, view};
pub use collect::BranchKinds;
pub use entries::Origin;
pub use names::{Call, Function, NONE};
pub use order::{Order, Step, Table};
pub use plan::{CallKey, End, Mode, Part, Pattern, Plan, Stacks, Sum};
pub use rows::{Counts, Rows};
pub use tree::{Chains, Node, Threshold, Tree, Weight};

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, cases: 300, failure_persistence: None, ..Default::default() }
}
