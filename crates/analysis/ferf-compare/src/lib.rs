//! Two sets of runs compared: whether they differ by more than their noise, and where.

pub mod diff;
mod functions;
mod judgement;
mod run;
mod statistics;

pub use functions::{Change, LineChange, Presence, changes};
pub use judgement::{Figure, Judgement, LEVEL, Limit, Side};
pub use run::{DETAIL, Run};
pub use statistics::{Design, Estimate, Interval, is_look, level_at};
