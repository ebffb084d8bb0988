//! `ferf report`, run as a user would run it.

pub mod against_perf;
mod browser;
mod differences;
pub mod profiles;
