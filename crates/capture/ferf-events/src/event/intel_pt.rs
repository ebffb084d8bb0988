//! The terms of Intel PT's event, and what the hardware offers for them.

use super::Pmu;

pub const PMU: &str = "intel_pt";

/// The terms that choose among periods: each with the capability that says whether the hardware has any
/// choice, and the one that lists the choices.
pub const CYC_THRESHOLD: [&str; 3] = ["cyc_thresh", "psb_cyc", "cycle_thresholds"];
pub const MTC_PERIOD: [&str; 3] = ["mtc_period", "mtc", "mtc_periods"];
pub const PSB_PERIOD: [&str; 3] = ["psb_period", "psb_cyc", "psb_periods"];

pub fn capability(pmu: &Pmu, name: &str) -> Option<u64> {
    u64::from_str_radix(&pmu.file(&format!("caps/{name}"))?, 16).ok()
}

/// The values that the hardware offers for a term, rising.
pub fn choices(pmu: &Pmu, [_, feature, list]: [&str; 3]) -> Vec<u64> {
    let offered = capability(pmu, list).filter(|_| capability(pmu, feature) != Some(0)).unwrap_or(0);
    (0..64).filter(|value| offered >> value & 1 == 1).collect()
}

/// The `config` that an event's terms start from: branches, and the best clocks that cost little.
pub fn default_config(pmu: &Pmu) -> u64 {
    const PREFERRED: u64 = 3;
    let nearest = |term| {
        let choices = choices(pmu, term);
        choices.iter().rfind(|&&value| value <= PREFERRED).or(choices.first()).copied()
    };
    let mut terms = vec![("tsc", 1)];
    if let Some(period) = nearest(MTC_PERIOD) {
        terms.extend([("mtc", 1), (MTC_PERIOD[0], period)]);
        terms.extend(nearest(PSB_PERIOD).map(|period| (PSB_PERIOD[0], period)));
    }
    if pmu.format("pt").is_some() {
        terms.extend([("pt", 1), ("branch", 1)]);
    }
    let in_place =
        |(term, value): (&str, u64)| value << (pmu.mask(term).trailing_zeros() % 64) & pmu.mask(term);
    terms.into_iter().map(in_place).sum()
}
