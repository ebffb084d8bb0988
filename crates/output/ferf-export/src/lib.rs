//! A recording as tables of samples and call paths.
//!
//! [`export`] turns a session into [`Row`]s, with the ids and in the order of perf's database export,
//! and hands them to an [`Outlet`]. A row comes before any row that refers to it, but for the sample and the
//! parent of a call. [`sqlite`], [`postgres`]
//! and [`parquet`] open outlets that store the rows.

mod access;
mod dataset;
pub mod firefox;
pub mod folded;
mod memory;
mod model;
mod opening;
mod perfetto;
pub mod pprof;
mod proto;
mod relay;
pub mod row;
mod sql;
mod target;
mod texts;

pub use access::Access;
pub use dataset::{Unlabelled, parquet, recording_id};
pub use model::{
    Batch, Emitter, GRAIN, Note, OBSERVED_DETAIL, Options, Resolver, Sequencer, export, export_observed,
};
pub use opening::opened_meanwhile;
pub use perfetto::{Timeline, write_threads};
pub use row::{Outlet, Row, Table, Value};
pub use sql::{postgres, sqlite};
pub use target::{Error, Origin, SCHEMA_VERSION, Target};
