//! What the recording and `--itrace` together ask of the decoder.

use ferf_data::attr::{event_type, flag, sample_type, software};
use ferf_data::sideband::TimeConversion;
use ferf_data::{Event, Malformed};
use ferf_hwpackets::pt::{self, Config, Detail, Listing, Timing};

use super::info::{Filter, PtInfo, Switches};
use crate::{Period, Setup, Wanted};

/// Bits of the event's config, which are those of `IA32_RTIT_CTL`.
pub(super) mod control {
    /// The kernel's own: without it, `BranchEn` is always set.
    pub const PASS_THROUGH: u64 = 1;
    pub const CYC_EN: u64 = 1 << 1;
    pub const PWR_EVT_EN: u64 = 1 << 4;
    pub const BRANCH_EN: u64 = 1 << 13;
    pub const EVENT_EN: u64 = 1 << 31;
    pub const DIS_TNT: u64 = 1 << 55;
}

/// All that stays the same throughout a run.
pub(super) struct Settings {
    pub wanted: Wanted,
    pub config: Config,
    pub clock: TimeConversion,
    pub filters: Vec<Filter>,
    pub switches: Switches,
    /// The buffers may overlap or leave gaps.
    pub has_snapshots: bool,
    /// The trace runs on through context switches, so that only the kernel's code shows where they are.
    pub traces_switches: bool,
    /// Some of what a thread ran on other CPUs may be missing.
    pub is_partial: bool,
    pub tracks_calls: bool,
    pub tracks_branches: bool,
    pub counts_cycles: bool,
    /// Inclusive ranges of ticks. Pieces outside all of them are skipped, unless the list is empty.
    pub times: Vec<(u64, u64)>,
}

/// Without `--itrace`, a command that adds samples up wants their stacks and no branches.
fn default_wishes(lists: bool) -> Wanted {
    let mut wanted = Wanted::usual(lists);
    if !lists {
        wanted.branches = false;
        wanted.callchains = true;
        wanted.adds_callchains = true;
    }
    wanted
}

impl Settings {
    pub fn new(setup: &Setup, info: &PtInfo, traced: &Event) -> Result<Settings, Malformed> {
        let (options, attr) = (setup.options, &traced.attr);
        let events = &setup.machine.world.header.events;
        let wanted = options
            .wanted
            .clone()
            .unwrap_or_else(|| Wanted { returns: options.pairs_calls, ..default_wishes(options.lists) });
        let is_timed = !wanted.is_timeless
            && info.has_clock
            && info.clock.multiplier != 0
            && attr.config & info.tsc_bit != 0
            && attr.samples(sample_type::TIME);
        let has_snapshots = info.is_snapshot || events.iter().any(|it| it.attr.samples(sample_type::AUX));
        let has_other_samples = events.iter().any(|event| {
            let is_dummy = event.attr.kind == event_type::SOFTWARE && event.attr.config == software::DUMMY;
            event.attr.kind != attr.kind && !is_dummy
        });
        let filters = Filter::parse_all(&info.filters).ok_or_else(|| {
            Malformed::new("its address filters cannot be read")
                .within("the description of the Intel PT trace")
        })?;
        let times = options.times.iter().filter(|_| is_timed);
        let mut settings = Settings {
            config: Config::default(),
            clock: info.clock,
            filters,
            switches: if is_timed && info.is_per_cpu { info.switches } else { Switches::None },
            has_snapshots,
            traces_switches: !attr.has(flag::EXCLUDE_KERNEL)
                && info.is_per_cpu
                && info.switches != Switches::Own,
            is_partial: has_snapshots || options.cpus.is_some(),
            tracks_calls: options.tracks_depth
                || wanted.callchains
                || (wanted.adds_callchains && has_other_samples),
            tracks_branches: wanted.last_branches || (wanted.adds_last_branches && has_other_samples),
            counts_cycles: options.shows_cycles,
            times: times
                .map(|&(start, end)| (info.clock.first_tick(start), info.clock.first_tick(end)))
                .collect(),
            wanted,
        };
        settings.config = Config {
            timing: timing(info, attr.config, is_timed),
            lacks_branches: attr.config & (control::PASS_THROUGH | control::BRANCH_EN)
                == control::PASS_THROUGH,
            compresses_returns: attr.config & info.no_compression_bit == 0,
            traces_events: attr.config & control::EVENT_EN != 0,
            detail: match settings.wanted.quick {
                0 if attr.config & control::DIS_TNT == 0 => Detail::Code,
                0 | 1 => Detail::Packets,
                _ => Detail::SyncPoints,
            },
            listing: settings.listing(has_other_samples),
            period: settings.period(is_timed),
        };
        Ok(settings)
    }

    /// The fewest branches from which all that is wanted can be made.
    fn listing(&self, has_other_samples: bool) -> Listing {
        let wanted = &self.wanted;
        // A recorded sample or a context switch can fall between any two steps, and needs the stack as it is then.
        let is_interrupted = self.traces_switches || (wanted.adds_callchains && has_other_samples);
        if self.tracks_branches || (wanted.branches && !wanted.calls && !wanted.returns) {
            Listing::Branches
        } else if wanted.calls && !wanted.returns {
            Listing::Calls
        } else if wanted.branches || (self.tracks_calls && is_interrupted) {
            Listing::CallsAndReturns
        } else if self.tracks_calls {
            Listing::OpenCalls
        } else {
            Listing::Nothing
        }
    }

    /// The period in the unit that the events' attributes state it in.
    pub fn period_count(&self) -> u64 {
        match self.wanted.period {
            Period::Instructions(count) | Period::Ticks(count) => count,
            Period::Nanoseconds(nanoseconds) => TimeConversion { zero: 0, ..self.clock }.ticks(nanoseconds),
        }
    }

    /// Without times, each instruction is taken to last one tick.
    fn period(&self, is_timed: bool) -> Option<pt::Period> {
        let count = self.period_count();
        let is_time = is_timed && count != 0 && !matches!(self.wanted.period, Period::Instructions(_));
        let period = if is_time { pt::Period::Ticks(count) } else { pt::Period::Instructions(count.max(1)) };
        (self.wanted.instructions || self.wanted.cycles).then_some(period)
    }

    pub fn is_timed(&self) -> bool {
        !self.config.timing.is_ignored
    }

    /// The recording's time at a step's; 0 for a step that has none.
    #[inline(always)]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        if ticks == 0 { 0 } else { self.clock.nanoseconds(ticks) }
    }
}

fn timing(info: &PtInfo, config: u64, is_timed: bool) -> Timing {
    let mtc_shift = (config & info.mtc_period_bits).checked_shr(info.mtc_period_bits.trailing_zeros());
    Timing {
        is_ignored: !is_timed,
        has_cyc: config & control::CYC_EN != 0,
        mtc_shift: mtc_shift.unwrap_or(0) as u8,
        tsc_per_ctc: info.tsc_per_ctc,
        nominal_cbr: info.nominal_cbr,
    }
}
