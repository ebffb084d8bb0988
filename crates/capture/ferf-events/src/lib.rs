//! From the name of an event to an open file and its ring buffer. `record`, `stat` and `top` share this.
//!
//! A [`Catalog`](event::Catalog) knows a machine's PMUs and tracepoints, and resolves the text of `-e`. [`kernel`]
//! opens the events on a [`Target`](target::Target), asks for less where the kernel is old, and explains refusals.

pub mod error;
pub mod event;
pub mod files;
pub mod kernel;
pub mod memory;
pub mod sys;
pub mod target;
pub mod values;

pub use error::{Error, Notice, Notify};
pub use event::EventList;

/// Property tests are the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
