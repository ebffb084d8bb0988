//! Two sets of runs compared: whether they differ by more than their noise, and where.

pub mod diff;
mod functions;
mod judgement;
mod statistics;

pub use functions::{Change, DETAIL, LineChange, Presence, Run, changes};
pub use judgement::{Figure, Judgement, LEVEL, Limit, Side};
pub use statistics::{Design, Estimate, Interval, is_look, level_at};
