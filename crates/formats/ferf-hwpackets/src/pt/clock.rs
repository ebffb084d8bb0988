//! The time and the count of cycles, from TSC, TMA, MTC, CYC and CBR packets: the manual's "Tracking Time".
//!
//! Only packets move the clock. It never runs backwards, nor past the TSC at which the next piece starts, and CYC
//! packets never take it past the MTC that is due next.

use super::Timing;
use super::packet::Packet;

/// Ratios are kept with so many bits after the point, so that a CYC costs no division.
const FRACTION_BITS: u32 = 16;

/// The TSC whose low 56 bits a packet holds, and which lies nearest to `reference`. 0 stands for no reference.
pub(super) fn whole_tsc(low_bits: u64, reference: u64) -> u64 {
    let distance = (low_bits.wrapping_sub(reference) << 8) as i64 >> 8;
    reference.checked_add_signed(distance).filter(|_| reference != 0).unwrap_or(low_bits)
}

/// Where the crystal clock stands, since a TMA tied it to the TSC.
#[derive(Clone, Copy)]
struct Ctc {
    /// The TSC at the CTC tick that the TMA named.
    origin: u64,
    /// CTC ticks since then.
    elapsed: u64,
    /// The latest value, and which of its bits are known.
    value: u64,
    known_bits: u64,
}

impl Ctc {
    /// The TSC so many CTC ticks from now, if the ratio of the two is known.
    fn tsc_after(&self, ticks: u64, timing: &Timing) -> Option<u64> {
        let (numerator, denominator) = timing.tsc_per_ctc;
        let scaled = (self.elapsed + ticks).wrapping_mul(numerator.into());
        (numerator != 0 && denominator != 0)
            .then(|| self.origin.wrapping_add(scaled / u64::from(denominator)))
    }
}

#[derive(Clone, Default)]
pub(super) struct Clock {
    /// In TSC ticks.
    pub time: u64,
    /// Core cycles while `is_counting`.
    pub cycles: u64,
    pub is_counting: bool,
    pub ceiling: u64,
    /// The time that the latest TSC or MTC told, and the fractional ticks that CYC packets have added since.
    anchor: u64,
    since_anchor: u64,
    /// The latest time that CYC packets may lead to.
    cyc_ceiling: u64,
    /// Both are fractions, and 0 before the first CBR.
    ticks_per_cycle: u64,
    cycles_per_tick: u64,
    ctc: Option<Ctc>,
    reference: u64,
    timing: Timing,
}

impl Clock {
    pub fn new(timing: Timing, reference: u64, ceiling: u64) -> Clock {
        let ceiling = if timing.is_ignored { 0 } else { ceiling.min(u64::MAX - 1) };
        Clock { ceiling, cyc_ceiling: ceiling, reference, timing, ..Clock::default() }
    }

    /// Takes in any packet. Those that say nothing of time change nothing.
    pub fn apply(&mut self, packet: Packet) {
        match packet {
            Packet::Tsc(low_bits) => {
                self.ctc = None;
                self.cyc_ceiling = self.ceiling;
                self.anchor_at(whole_tsc(low_bits, self.reference));
            }
            Packet::Tma { crystal: ctc, fast_counter } => {
                let origin = self.anchor.saturating_sub(fast_counter.into());
                self.ctc = Some(Ctc { origin, elapsed: 0, value: ctc.into(), known_bits: 0xffff });
                self.expect_mtc();
            }
            Packet::Mtc(payload) => self.mtc(payload),
            Packet::Cyc(count) => self.cyc(count),
            Packet::Cbr(payload) => self.cbr(payload as u8),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn cyc(&mut self, count: u64) {
        self.cycles = self.cycles.wrapping_add(if self.is_counting { count } else { 0 });
        self.since_anchor = self.since_anchor.wrapping_add(count.wrapping_mul(self.ticks_per_cycle));
        let estimate = self.anchor.wrapping_add(self.since_anchor >> FRACTION_BITS);
        self.time = self.time.max(estimate.min(self.cyc_ceiling));
    }

    pub fn mtc(&mut self, payload: u8) {
        let Some(ctc) = &mut self.ctc else { return };
        let shift = self.timing.mtc_shift & 15;
        let value = u64::from(payload) << shift;
        let told_bits = (0x100 << shift) - 1;
        let mask = ctc.known_bits & told_bits;
        // An MTC that was already on its way when the TMA was written names the period that the TMA lies in.
        if ctc.elapsed == 0 && ctc.value.wrapping_sub(value) & mask < 1 << shift {
            return;
        }
        ctc.elapsed += value.wrapping_sub(ctc.value) & mask;
        ctc.value = value;
        ctc.known_bits = told_bits;
        if let Some(time) = ctc.tsc_after(0, &self.timing) {
            self.anchor_at(time);
            self.expect_mtc();
        }
    }

    fn expect_mtc(&mut self) {
        let Some(ctc) = self.ctc.filter(|_| self.timing.has_cyc) else { return };
        let period = 1 << (self.timing.mtc_shift & 15);
        let due = ctc.tsc_after(period - ctc.value % period, &self.timing);
        self.cyc_ceiling = due.unwrap_or(u64::MAX).min(self.ceiling);
    }

    pub fn cbr(&mut self, cbr: u8) {
        let ratio = |above: u64, below: u64| (above << FRACTION_BITS).checked_div(below).unwrap_or(0);
        self.ticks_per_cycle = ratio(self.timing.nominal_cbr.into(), cbr.into());
        self.cycles_per_tick = ratio(cbr.into(), self.timing.nominal_cbr.into());
    }

    fn anchor_at(&mut self, time: u64) {
        if !self.timing.has_cyc && self.is_counting && self.anchor != 0 {
            let cycles = time.saturating_sub(self.anchor).wrapping_mul(self.cycles_per_tick) >> FRACTION_BITS;
            self.cycles = self.cycles.wrapping_add(cycles);
        }
        self.anchor = time;
        self.since_anchor = 0;
        self.time = self.time.max(time.min(self.ceiling));
    }
}
