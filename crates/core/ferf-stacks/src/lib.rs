//! The one place where a sample becomes a stack.
//!
//! An [`Engine`] has a [`Policy`], which is fixed for the run, and [`Tables`] that all threads add to. Each thread
//! has a [`Resolver`], whose caches are bounded:
//!
//! | Call | Gives | For |
//! | --- | --- | --- |
//! | [`Resolver::frames`] | The recorded and unwound addresses | Listings, which print every address |
//! | [`Resolver::chain`] | The leaf, and a key for its callers | A listing's own cache of their text |
//! | [`Resolver::site`] | The functions at one frame, as a [`SiteId`] | A consumer's array of text or rows |
//! | [`Resolver::stack`] | The sites of a whole stack, as two ids | Whatever adds samples up |
//!
//! Ids depend on which thread came first, so they must never reach an output or decide an order.

mod chain;
mod chains;
mod code;
mod describe;
mod interner;
mod language;
mod naming;
mod policy;
mod resolver;
mod script_name;
mod share;
mod sites;
mod tables;
mod tally;
mod unwind;

pub use chain::{Sampled, read_chain};
pub use chains::ChainKey;
pub use code::CodeReader;
pub use ferf_machine::{AddressKind, Frame, VirtAddr};
pub use interner::{Interner, Numbered};
pub use language::{Interpreter, Language, is_generated};
pub use naming::{name_by_offset, without_jitdump_index, without_tier};
pub use policy::{Grain, Policy};
pub use resolver::{Engine, Resolver, Stack};
pub use script_name::ScriptName;
pub use share::Share;
pub use sites::Located;
pub use tables::{
    Binary, BinaryId, Code, FileOffset, Function, FunctionId, FunctionKind, Line, Position, Site,
    SiteFunction, SiteId, StackId, Tables, TextId,
};
pub use tally::{CacheCounts, Cut, Tally};

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
