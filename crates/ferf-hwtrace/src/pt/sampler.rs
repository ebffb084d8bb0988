//! Which instructions are sampled.

/// The distance between sampled instructions. It is never 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Period {
    Instructions(u64),
    /// Rounded down to a power of two. Between timing packets each instruction counts as a tick.
    Ticks(u64),
}

/// Where the decoder is, in both units.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub instructions: u64,
    pub ticks: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Sampler {
    /// The count of instructions at the last sample, or the start of the slot of time that had it.
    last: u64,
    /// Tracing has been on since then, so a new slot is owed a sample at once.
    is_running: bool,
}

fn slot_of(time: u64, period: u64) -> (u64, u64) {
    let length = 1 << period.max(1).ilog2();
    (time & !(length - 1), length)
}

impl Sampler {
    const ANY_SLOT: u64 = u64::MAX;

    /// Takes the next time that it sees for one that came in due course, rather than by a jump.
    pub fn overlook_jump(&mut self, period: Option<Period>) {
        if let Some(Period::Ticks(_)) = period {
            self.last = Sampler::ANY_SLOT;
        }
    }

    /// Which instruction from here is the next to be sampled, counting from 1.
    #[inline]
    pub fn distance(&mut self, period: Option<Period>, now: Moment) -> u64 {
        let ticks = match period {
            None => return u64::MAX,
            Some(Period::Instructions(count)) => return count - (now.instructions - self.last),
            Some(Period::Ticks(ticks)) => ticks,
        };
        let time = now.ticks.wrapping_add((!self.is_running).into());
        let (slot, length) = slot_of(time, ticks);
        if self.last == Sampler::ANY_SLOT {
            self.last = slot;
        }
        if slot > self.last {
            if self.is_running {
                return 1;
            }
            (self.last, self.is_running) = (slot, true);
        }
        if slot < self.last { length } else { length - (time - slot) }
    }

    #[inline]
    pub fn take_sample(&mut self, period: Option<Period>, now: Moment) {
        self.last = match period {
            Some(Period::Ticks(ticks)) => match slot_of(now.ticks, ticks) {
                (slot, _) if slot > self.last => slot,
                (_, length) => self.last.wrapping_add(length),
            },
            _ => now.instructions,
        };
    }

    pub fn stop(&mut self) {
        self.is_running = false;
    }
}
