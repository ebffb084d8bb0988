//! Two sets of runs compared: whether they differ by more than their noise, and where.

mod functions;
mod statistics;

pub use functions::{Change, LineChange, NEEDS, Presence, Run, changes};
pub use statistics::{Design, Estimate, Interval, is_look, level_at};
