//! The tables of `ferf sched`.

pub mod latency;
pub mod timehist;
