//! Chooses the instructions that a period samples.
//!
//! Instructions are numbered from 0 in each piece. A period of time samples the first instruction in each whole
//! multiple of it. For that alone, each instruction since the latest timing packet is taken to last one tick, as
//! perf's manual says.

use super::Period;
use super::clock::Clock;

#[derive(Clone, Default)]
pub(super) struct Sampler {
    /// The number of the next instruction to sample, unless a timing packet comes first.
    pub due: u64,
    period: Option<Period>,
    /// The TSC at which the next period of time starts; `u64::MAX` if none does in this piece.
    boundary: u64,
    /// The number of the first instruction after the latest timing packet.
    timed_at: u64,
}

impl Sampler {
    /// `earlier` counts the instructions before this piece.
    pub fn new(period: Option<Period>, earlier: u64) -> Sampler {
        let (due, boundary) = match period {
            None => (u64::MAX, u64::MAX),
            Some(Period::Instructions(period)) => (period - 1 - earlier % period, u64::MAX),
            Some(Period::Ticks(_)) => (0, 0),
        };
        Sampler { due, period, boundary, timed_at: 0 }
    }

    /// Notes a timing packet that came after so many instructions.
    #[inline(always)]
    pub fn retime(&mut self, time: u64, instructions: u64) {
        if self.boundary != u64::MAX {
            self.timed_at = instructions;
            self.due = instructions.saturating_add(self.boundary.saturating_sub(time));
        }
    }

    /// Moves on from the instruction that was due. Returns the number of its period of time, or 0.
    pub fn take(&mut self, clock: &Clock) -> u32 {
        match self.period {
            Some(Period::Ticks(period)) => {
                let estimate = clock.time.saturating_add(self.due - self.timed_at).min(clock.ceiling);
                let number = estimate / period;
                self.boundary = (number + 1).saturating_mul(period);
                if self.boundary > clock.ceiling {
                    self.boundary = u64::MAX;
                    self.due = u64::MAX;
                }
                self.retime(clock.time, self.timed_at);
                number as u32
            }
            Some(Period::Instructions(period)) => {
                self.due = self.due.saturating_add(period);
                0
            }
            None => 0,
        }
    }
}
