//! Counts the core's cycles: from CYC packets, or failing those, from the time and the core's frequency.
//!
//! The estimate reaches back to wherever tracing last began. Keeping it out of the decoder lets that start anywhere.

use super::{Step, mark};

/// What a packet adds to the count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tally {
    Counted(u64),
    /// The estimate goes on from this time.
    From(u64),
    /// The estimate has reached this time.
    Until(u64),
    Ratio(u8),
    /// As [`mark::SETTLED`], where there was no step.
    Settled,
}

/// The cycles since the start of a trace.
#[derive(Debug, Clone, Default)]
pub struct CycleMeter {
    nominal_ratio: f64,
    cycles_per_tick: f64,
    /// The time and the total from which the estimate goes on.
    base: (u64, u64),
    total: u64,
    /// Up to the last step at which the count is known to end.
    pub exact: u64,
    /// All that the packets up to the last step have told.
    pub latest: u64,
}

impl CycleMeter {
    /// See [`Config::nominal_ratio`](super::Config::nominal_ratio).
    pub fn new(nominal_ratio: u32) -> CycleMeter {
        CycleMeter { nominal_ratio: nominal_ratio.into(), ..CycleMeter::default() }
    }

    /// Takes in a note.
    #[inline]
    pub fn add(&mut self, tally: Tally) {
        match tally {
            Tally::Counted(cycles) => self.total = self.total.wrapping_add(cycles),
            Tally::From(time) => self.base = (time, self.total),
            Tally::Until(time) if time > self.base.0 => {
                let estimate = (time - self.base.0) as f64 * self.cycles_per_tick + self.base.1 as f64;
                self.total = self.total.max(estimate as u64);
            }
            Tally::Until(_) => {}
            Tally::Ratio(ratio) => self.cycles_per_tick = f64::from(ratio) / self.nominal_ratio,
            Tally::Settled => self.latest = self.total,
        }
    }

    /// Takes in a step.
    #[inline]
    pub fn pass(&mut self, step: &Step) {
        if step.has(mark::SETTLED) {
            self.latest = self.total;
        }
        if step.has(mark::COUNTED) {
            self.exact = self.total;
        }
    }
}
