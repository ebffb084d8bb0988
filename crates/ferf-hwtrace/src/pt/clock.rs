//! The time that TSC, TMA, MTC, CYC and CBR packets add up to: the manual's "Tracking Time".

use super::Config;
use super::packet::Packet;

/// A TSC packet has 56 bits.
const WRAP: u64 = 1 << 56;
/// A TSC this little before the time that other packets gave is their rounding, not a wrap.
const SLIP: u64 = 1 << 16;

/// The whole time that has the bits of a TSC packet and is nearest to `reference`.
pub(super) fn widen(tsc: u64, reference: u64) -> u64 {
    reference.wrapping_add(((tsc.wrapping_sub(reference) << 8) as i64 >> 8) as u64)
}

/// The crystal clock, since a TMA packet tied it to the TSC.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Crystal {
    /// The TSC at the last MTC before the TMA.
    origin: u64,
    ticks: u64,
    last_mtc: u8,
    /// A TMA has only 16 bits, which may be fewer than an MTC reaches up to.
    lacks_upper_bits: bool,
}

fn in_tsc_ticks(crystal_ticks: u64, config: &Config) -> u64 {
    let (times, per) = (u64::from(config.crystal_ratio.0), u64::from(config.crystal_ratio.1));
    match crystal_ticks.checked_mul(times) {
        Some(product) => product / per,
        None => (u128::from(crystal_ticks) * u128::from(times) / u128::from(per)) as u64,
    }
}

impl Crystal {
    /// Returns the TSC at this MTC.
    #[inline]
    fn advance(&mut self, mtc: u8, config: &Config) -> u64 {
        if std::mem::take(&mut self.lacks_upper_bits) {
            let lowest_missing = 1u8 << (16 - config.mtc_shift);
            let guess = self.last_mtc | mtc & lowest_missing.wrapping_neg();
            self.last_mtc = if guess >= mtc { guess.wrapping_sub(lowest_missing) } else { guess };
        }
        let periods = u64::from(mtc.wrapping_sub(self.last_mtc).wrapping_sub(1)) + 1;
        (self.ticks, self.last_mtc) = (self.ticks.wrapping_add(periods << config.mtc_shift), mtc);
        self.origin.wrapping_add(in_tsc_ticks(self.ticks, config))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Clock {
    /// 0 until it is known. It never goes back.
    pub now: u64,
    /// What the last TSC packet said.
    pub last_tsc: u64,
    /// Near the time of the next TSC packet, if that is the first after a gap; otherwise 0.
    reference: u64,
    crystal: Option<Crystal>,
    /// Core to bus; 0 until it is known.
    pub ratio: u8,
    /// A time, and the cycles since.
    anchor: (u64, u64),
    /// Measured from the anchor to the next MTC, which is truer than the ratio.
    ticks_per_cycle: Option<f64>,
}

impl Clock {
    pub fn restart(&mut self, reference: u64) {
        (self.now, self.reference, self.crystal) = (0, reference, None);
    }

    /// MTC packets may have been missed, so they mean nothing until the next TMA.
    pub fn lose_crystal(&mut self) {
        self.crystal = None;
    }

    /// `copied_at` is when the buffer was, or 0. Returns whether the time is known.
    pub fn on_tsc(&mut self, tsc: u64, copied_at: u64) -> bool {
        self.crystal = None;
        if self.reference != 0 {
            self.last_tsc = widen(tsc, std::mem::take(&mut self.reference));
            self.now = self.last_tsc;
            return true;
        }
        if self.now == 0 {
            return false;
        }
        self.last_tsc = self.now & !(WRAP - 1) | tsc;
        let wrapped = self.last_tsc.wrapping_add(WRAP);
        if self.now.saturating_sub(self.last_tsc) >= SLIP && (copied_at == 0 || wrapped < copied_at) {
            self.last_tsc = wrapped;
        }
        self.now = self.now.max(self.last_tsc);
        true
    }

    /// Returns whether it could be used.
    pub fn on_tma(&mut self, crystal: u16, fast_counter: u16, config: &Config) -> bool {
        if config.crystal_ratio.0 == 0 || config.crystal_ratio.1 == 0 {
            return false;
        }
        let since_mtc = in_tsc_ticks(u64::from(crystal) % (1 << config.mtc_shift), config);
        self.crystal = Some(Crystal {
            origin: self.last_tsc.wrapping_sub(fast_counter.into()).wrapping_sub(since_mtc),
            ticks: 0,
            last_mtc: (crystal >> config.mtc_shift) as u8,
            lacks_upper_bits: config.mtc_shift > 8,
        });
        true
    }

    /// Returns whether it could be used.
    #[inline]
    pub fn on_mtc(&mut self, mtc: u8, config: &Config) -> bool {
        let Some(crystal) = &mut self.crystal else { return false };
        self.now = self.now.max(crystal.advance(mtc, config));
        true
    }

    /// Returns whether the ratio changed.
    pub fn on_cbr(&mut self, ratio: u8) -> bool {
        let is_new = std::mem::replace(&mut self.ratio, ratio) != ratio;
        if is_new {
            self.anchor = (self.now, 0);
        }
        is_new
    }

    /// Returns whether it could be used.
    #[inline]
    pub fn on_cyc(&mut self, cycles: u64, config: &Config) -> bool {
        self.anchor.1 = self.anchor.1.wrapping_add(cycles);
        let rate = self.ticks_per_cycle.or_else(|| nominal_rate(self.ratio.into(), config));
        let Some(rate) = rate.filter(|_| self.anchor.0 != 0) else { return false };
        self.now = self.now.max((self.anchor.0 as f64 + self.anchor.1 as f64 * rate) as u64);
        true
    }

    /// A CYC came just before the packet that set the time, so cycles count from that time on.
    pub fn anchor_cycles(&mut self) {
        (self.anchor, self.ticks_per_cycle) = ((self.now, 0), None);
    }

    /// Measures the cycles' length over the packets that follow an MTC, unless the core may sleep or change pace.
    pub fn calibrate(&mut self, ahead: impl Iterator<Item = Packet>, config: &Config) {
        /// A longer cycle than this many times the nominal one means that the core stood still.
        const SLOWEST: f64 = 1.25;
        let Some(mut crystal) = self.crystal else { return };
        let (mut cycles, mut ratio, mut latest, mut follows_cyc) = (0u64, 0, self.now, true);
        for packet in ahead {
            match packet {
                Packet::Cyc(count) => cycles = cycles.wrapping_add(count),
                Packet::Cbr(new) if ratio == 0 || ratio == new => ratio = new,
                Packet::Mtc(mtc) => {
                    let time = crystal.advance(mtc, config);
                    if time < std::mem::replace(&mut latest, time) {
                        return;
                    }
                    if follows_cyc {
                        let rate = (time - self.now) as f64 / cycles as f64;
                        let nominal =
                            nominal_rate(if ratio == 0 { self.ratio.into() } else { ratio }, config);
                        let is_likely =
                            cycles != 0 && nominal.is_none_or(|nominal| rate / nominal <= SLOWEST);
                        self.ticks_per_cycle = is_likely.then_some(rate);
                        return;
                    }
                }
                Packet::Cbr(_) | Packet::Tsc(_) | Packet::Tma { .. } | Packet::Overflow => return,
                Packet::Disable(_) | Packet::TraceStop | Packet::ExStop { .. } => return,
                Packet::Mwait(_) | Packet::Pwre(_) | Packet::Pwrx(_) => return,
                _ => {}
            }
            follows_cyc = matches!(packet, Packet::Cyc(_));
        }
    }

    /// A guess at the ticks that so many instructions take: two cycles each.
    pub fn ticks_for(&self, instructions: u64, config: &Config) -> u64 {
        let cycles = instructions.wrapping_mul(2);
        match (u64::from(self.ratio), u64::from(config.nominal_ratio)) {
            (0, _) | (_, 0) => cycles,
            (ratio, nominal) => cycles.wrapping_mul(nominal) / ratio,
        }
    }
}

#[inline]
fn nominal_rate(ratio: u16, config: &Config) -> Option<f64> {
    (ratio != 0).then(|| f64::from(config.nominal_ratio) / f64::from(ratio))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_time_takes_its_top_byte_from_the_nearest_side() {
        assert_eq!(widen(5, 3 * WRAP - 9), 3 * WRAP + 5);
        assert_eq!(widen(WRAP - 9, 3 * WRAP + 5), 3 * WRAP - 9);
    }

    /// "Estimating TSC within Intel PT"
    #[test]
    fn an_mtc_counts_from_the_one_before_the_tma_and_wraps() {
        let config = Config { mtc_shift: 3, crystal_ratio: (200, 2), ..Config::default() };
        let mut clock = Clock::default();
        clock.restart(1);
        assert!(clock.on_tsc(1_000_000, 0) && !clock.on_mtc(1, &config));
        clock.on_tma(0xfe << 3 | 5, 40, &config);
        clock.on_mtc(1, &config);
        assert_eq!(clock.now, 1_000_000 - 40 - 5 * 100 + 3 * 8 * 100);
    }
}
