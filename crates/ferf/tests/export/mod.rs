//! `ferf export`, beside perf's export scripts and `ferf script`.

mod against_perf;
pub mod database;
mod faults;
mod libpq;
mod parquet_files;
mod postgres;
mod privacy;
mod questions;
pub mod recordings;
mod stacks;
