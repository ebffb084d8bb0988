//! The figures that are derived from counts, and the events that each needs.

use ferf_record::Catalog;

use crate::Settings;
use crate::places::Grouping;

/// The counts of one place, by the event's name. [`CLOCK`] is in milliseconds and [`ELAPSED`] in nanoseconds.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<f64>;

/// Stands for `cpu-clock` when CPUs are counted, and otherwise for `task-clock`.
pub const CLOCK: &str = "clock";
pub const ELAPSED: &str = "elapsed";

pub struct Metric {
    pub name: &'static str,
    unit: &'static str,
    /// The event on whose line it is shown.
    pub event: &'static str,
    formula: Formula,
    /// How many `-d` it takes to be shown without being named.
    detail: u8,
}

enum Formula {
    /// One count over another, times a factor.
    Ratio(&'static str, &'static str, f64),
    /// The line's event as a percentage of all four kinds of top-down slot.
    ShareOfSlots,
    /// Top-down on the Intel cores before Ice Lake, in slots; it is shown as a percentage of them all.
    Slots(fn(Lookup) -> Option<f64>),
}

const fn ratio(
    name: &'static str,
    unit: &'static str,
    [event, over]: [&'static str; 2],
    factor: f64,
    detail: u8,
) -> Metric {
    Metric { name, unit, event, formula: Formula::Ratio(event, over, factor), detail }
}

/// perf shows some rates of misses beside the accesses.
const fn miss_rate(name: &'static str, accesses: &'static str, misses: &'static str, detail: u8) -> Metric {
    Metric { name, unit: "%", event: accesses, formula: Formula::Ratio(misses, accesses, 100.0), detail }
}

const fn top_down(name: &'static str, event: &'static str, formula: Formula) -> Metric {
    Metric { name, unit: "%", event, formula, detail: 0 }
}

/// In perf's order.
#[rustfmt::skip]
static USUAL: &[Metric] = &[
    ratio("cs_per_second", "cs/sec", ["context-switches", CLOCK], 1e3, 0),
    ratio("migrations_per_second", "migrations/sec", ["cpu-migrations", CLOCK], 1e3, 0),
    ratio("page_faults_per_second", "faults/sec", ["page-faults", CLOCK], 1e3, 0),
    ratio("CPUs_utilized", "CPUs", [CLOCK, ELAPSED], 1e6, 0),
    ratio("l1d_miss_rate", "%", ["L1-dcache-load-misses", "L1-dcache-loads"], 100.0, 1),
    miss_rate("l1_prefetch_miss_rate", "L1-dcache-prefetches", "L1-dcache-prefetch-misses", 3),
    ratio("l1i_miss_rate", "%", ["L1-icache-load-misses", "L1-icache-loads"], 100.0, 2),
    miss_rate("llc_miss_rate", "LLC-loads", "LLC-load-misses", 1),
    ratio("branch_miss_rate", "%", ["branch-misses", "branches"], 100.0, 0),
    ratio("branch_frequency", "M/sec", ["branches", CLOCK], 1e-3, 0),
    ratio("cycles_frequency", "GHz", ["cpu-cycles", CLOCK], 1e-6, 0),
    ratio("insn_per_cycle", "instructions", ["instructions", "cpu-cycles"], 1.0, 0),
    ratio("frontend_cycles_idle", "", ["stalled-cycles-frontend", "cpu-cycles"], 1.0, 0),
    ratio("backend_cycles_idle", "", ["stalled-cycles-backend", "cpu-cycles"], 1.0, 0),
    miss_rate("dtlb_miss_rate", "dTLB-loads", "dTLB-load-misses", 2),
    miss_rate("itlb_miss_rate", "iTLB-loads", "iTLB-load-misses", 2),
    ratio("stalled_cycles_per_instruction", "", ["stalled-cycles-backend", "instructions"], 1.0, 0),
];

const SLOT_KINDS: [&str; 4] =
    ["topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound"];
static TOP_DOWN: &[Metric] = &[
    top_down("tma_retiring", SLOT_KINDS[0], Formula::ShareOfSlots),
    top_down("tma_bad_speculation", SLOT_KINDS[1], Formula::ShareOfSlots),
    top_down("tma_frontend_bound", SLOT_KINDS[2], Formula::ShareOfSlots),
    top_down("tma_backend_bound", SLOT_KINDS[3], Formula::ShareOfSlots),
];

const TOTAL: &str = "topdown-total-slots";
const ISSUED: &str = "topdown-slots-issued";
const RETIRED: &str = "topdown-slots-retired";
const UNFETCHED: &str = "topdown-fetch-bubbles";
const RECOVERING: &str = "topdown-recovery-bubbles";
const EARLY_EVENTS: [&str; 5] = [TOTAL, ISSUED, RETIRED, UNFETCHED, RECOVERING];
/// By how many points a share of slots may fall outside 0% to 100% through skew between the counters.
const SKEW: f64 = 1.0;
#[rustfmt::skip]
static EARLY_TOP_DOWN: &[Metric] = &[
    top_down("tma_retiring", RETIRED, Formula::Slots(|of| of(RETIRED))),
    top_down("tma_bad_speculation", ISSUED, Formula::Slots(|of| Some(of(ISSUED)? - of(RETIRED)? + of(RECOVERING)?))),
    top_down("tma_frontend_bound", UNFETCHED, Formula::Slots(|of| of(UNFETCHED))),
    top_down("tma_backend_bound", TOTAL, Formula::Slots(|of| Some(of(TOTAL)? - of(ISSUED)? - of(RECOVERING)? - of(UNFETCHED)?))),
];

impl Metric {
    /// `None` if a count that it needs is missing, or it would divide by zero, or the counts contradict each other.
    pub fn value(&self, of: Lookup) -> Option<f64> {
        let value = match self.formula {
            Formula::Ratio(count, over, factor) => factor * of(count)? / of(over)?,
            Formula::ShareOfSlots => {
                100.0 * of(self.event)? / SLOT_KINDS.map(of).into_iter().sum::<Option<f64>>()?
            }
            Formula::Slots(_) => {
                // The four shares add up to all slots, so one that is impossible spoils the others.
                let is_possible = |share: f64| (-SKEW..=100.0 + SKEW).contains(&share);
                if !EARLY_TOP_DOWN.iter().all(|metric| metric.early_share(of).is_some_and(is_possible)) {
                    return None;
                }
                self.early_share(of)?.clamp(0.0, 100.0)
            }
        };
        value.is_finite().then_some(value)
    }

    fn early_share(&self, of: Lookup) -> Option<f64> {
        let Formula::Slots(slots) = self.formula else { return None };
        Some(100.0 * slots(of)? / of(TOTAL)?)
    }

    /// The events of its formula, less the clocks.
    pub fn inputs(&self) -> Vec<&'static str> {
        match self.formula {
            Formula::Ratio(count, over, _) => {
                [count, over].into_iter().filter(|name| ![CLOCK, ELAPSED].contains(name)).collect()
            }
            Formula::ShareOfSlots => SLOT_KINDS.to_vec(),
            Formula::Slots(_) => EARLY_EVENTS.to_vec(),
        }
    }

    /// Such as `GHz  cycles_frequency`.
    pub fn label(&self) -> String {
        if self.unit.is_empty() { self.name.into() } else { format!("{}  {}", self.unit, self.name) }
    }

    /// A fraction needs a second decimal to say anything.
    pub fn decimals(&self) -> usize {
        if self.unit.is_empty() { 2 } else { 1 }
    }
}

/// Figures that were asked for and cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error("ferf has no metric `{0}`; it has TopdownL1, {known}", known = usual_names())]
    Metric(String),
    #[error(
        "with Hyper-Threading on, this CPU counts top-down slots only for both threads of a core together, so no \
         share of a thread, a cgroup or one CPU would be true; use -a, or -C with whole cores, and --per-core to \
         split them, or turn Hyper-Threading off"
    )]
    TopDownOfThreads,
    #[error(
        "--topdown needs the kernel's topdown-* events, and this CPU's driver offers none; \
         try -M frontend_cycles_idle,backend_cycles_idle"
    )]
    TopDown,
}

fn usual_names() -> String {
    Vec::from_iter(USUAL.iter().map(|metric| metric.name)).join(", ")
}

/// The figures to show, and the events to count for them besides those of `-e`.
#[derive(Default)]
pub struct Plan {
    pub metrics: Vec<&'static Metric>,
    /// Each is the text of a `-e`.
    pub events: Vec<String>,
    /// Those of `events` that get no line of their own.
    pub hidden: Vec<&'static str>,
    /// Those of `events` that get no line if the machine lacks them.
    pub optional: Vec<&'static str>,
    /// The events that are to be counted at the same moments. In each list, those that matter most come first.
    pub together: Vec<Vec<&'static str>>,
    pub clock: &'static str,
    /// Whether the CPU has several kinds of core.
    pub is_hybrid: bool,
}

impl Plan {
    pub fn of(settings: &Settings, catalog: &Catalog) -> Result<Plan, Unsupported> {
        let clock =
            if settings.counts_cpus() && !settings.counting.per_thread { "cpu-clock" } else { "task-clock" };
        let mut plan = Plan { clock, is_hybrid: catalog.is_hybrid(), ..Plan::default() };
        if settings.counts_nothing {
            return Ok(plan);
        }
        let wants_top_down = settings.top_down || settings.metrics.iter().any(|name| name == "TopdownL1");
        let is_default =
            settings.counting.events.is_empty() && settings.metrics.is_empty() && !wants_top_down;
        let is_named =
            |metric: &Metric| settings.metrics.iter().any(|name| name.eq_ignore_ascii_case(metric.name));
        let is_known = |name: &&String| USUAL.iter().any(|metric| name.eq_ignore_ascii_case(metric.name));
        if let Some(unknown) = settings.metrics.iter().find(|name| !is_known(name) && *name != "TopdownL1") {
            return Err(Unsupported::Metric(unknown.clone()));
        }
        let is_implied =
            |metric: &Metric| metric.detail <= settings.detail && (is_default || metric.detail > 0);
        plan.metrics.extend(USUAL.iter().filter(|metric| is_named(metric) || is_implied(metric)));
        if clock == "cpu-clock" && is_default {
            // perf lists the software events by name.
            plan.metrics[1..4].rotate_right(1);
        }
        plan.add_events(|metric| !is_named(metric) && metric.event != "cpu-cycles");
        plan.group_inputs();

        if is_default || wants_top_down {
            if wants_top_down && catalog.counts_whole_cores(TOTAL) && !sums_whole_cores(settings, catalog) {
                return Err(Unsupported::TopDownOfThreads);
            }
            let has_top_down = plan.add_top_down(&catalog.events_of_cores(), wants_top_down);
            if wants_top_down && !has_top_down {
                return Err(Unsupported::TopDown);
            }
        }
        Ok(plan)
    }

    /// The name under which the event of a formula is counted.
    pub fn event_name<'a>(&self, name: &'a str) -> &'a str {
        if name == CLOCK { self.clock } else { name }
    }

    fn add_events(&mut self, is_optional: impl Fn(&Metric) -> bool) {
        let mut names: Vec<&'static str> = Vec::new();
        for metric in &self.metrics {
            let name = self.event_name(metric.event);
            if !names.contains(&name) {
                names.push(name);
                self.optional.extend(is_optional(metric).then_some(name));
            }
        }
        for metric in &self.metrics {
            let Formula::Ratio(count, over, _) = metric.formula else { continue };
            for name in [count, over].map(|name| self.event_name(name)) {
                if name != ELAPSED && !names.contains(&name) {
                    names.push(name);
                    self.hidden.push(name);
                }
            }
        }
        self.events.extend(names.into_iter().map(String::from));
    }

    /// Puts the two counts of each ratio together. Ratios that share a count, such as cycles, share a list.
    fn group_inputs(&mut self) {
        for inputs in self.metrics.iter().map(|metric| metric.inputs()).filter(|inputs| inputs.len() > 1) {
            let overlaps = |list: &mut Vec<&str>| list.iter().any(|name| inputs.contains(name));
            let mut joined = Vec::from_iter(self.together.extract_if(.., overlaps).flatten());
            for name in inputs {
                if !joined.contains(&name) {
                    joined.push(name);
                }
            }
            self.together.push(joined);
        }
    }

    /// Returns whether any core has the events. The early ones take every counter, so they must be asked for.
    fn add_top_down(&mut self, cores: &[(String, Vec<String>)], is_asked_for: bool) -> bool {
        let mut metrics: &'static [Metric] = &[];
        for (pmu, offered) in cores {
            let offers = |name: &&str| offered.iter().any(|it| it == name);
            let names = if SLOT_KINDS.iter().all(offers) {
                metrics = TOP_DOWN;
                // Where there is a `slots` counter, the kernel wants it to lead the group.
                Vec::from_iter(["slots"].into_iter().filter(offers).chain(SLOT_KINDS))
            } else if is_asked_for && EARLY_EVENTS.iter().all(offers) {
                metrics = EARLY_TOP_DOWN;
                EARLY_EVENTS.to_vec()
            } else {
                continue;
            };
            let events = Vec::from_iter(names.iter().map(|name| format!("{pmu}/{name}/")));
            self.events.push(format!("{{{}}}:W", events.join(",")));
            self.optional.extend(names.into_iter().filter(|_| !is_asked_for));
        }
        self.metrics.extend(metrics);
        !metrics.is_empty()
    }
}

/// Whether each line will add up everything that runs on all hardware threads of its cores.
fn sums_whole_cores(settings: &Settings, catalog: &Catalog) -> bool {
    let counting = &settings.counting;
    settings.counts_cpus()
        && !matches!(settings.grouping, Grouping::Cpu | Grouping::Thread)
        && counting.cgroups.is_empty()
        && settings.each_cgroup.is_empty()
        && counting.cpus.as_ref().is_none_or(|cpus| catalog.are_whole_cores(cpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(metrics: &[&Metric], counts: &[(&str, f64)]) -> Vec<Option<f64>> {
        let of = |name: &str| counts.iter().find(|count| count.0 == name).map(|count| count.1);
        metrics.iter().map(|metric| metric.value(&of)).collect()
    }

    fn core(name: &str, events: &[&str]) -> (String, Vec<String>) {
        (name.into(), events.iter().map(|&event| event.into()).collect())
    }

    #[test]
    fn rates_have_their_units() {
        let named = |name| USUAL.iter().find(|metric| metric.name == name).unwrap();
        let metrics = ["cycles_frequency", "insn_per_cycle", "CPUs_utilized", "branch_miss_rate"].map(named);
        let counts = [("cpu-cycles", 6e9), ("instructions", 9e9), (CLOCK, 2000.0), (ELAPSED, 4e9)];
        assert_eq!(values(&metrics, &counts), [Some(3.0), Some(1.5), Some(0.5), None]);
    }

    #[test]
    fn top_down_uses_what_each_core_offers() {
        let mut plan = Plan::default();
        let with_slots = [&SLOT_KINDS[..], &["slots"]].concat();
        assert!(plan.add_top_down(&[core("cpu_atom", &SLOT_KINDS), core("cpu_core", &with_slots)], false));
        assert!(plan.events[0].starts_with("{cpu_atom/topdown-retiring/,"));
        assert!(plan.events[1].starts_with("{cpu_core/slots/,cpu_core/topdown-retiring/,"));
        let counts = Vec::from_iter(SLOT_KINDS.into_iter().zip([4.0, 1.0, 2.0, 3.0]));
        assert_eq!(values(&plan.metrics, &counts), [40.0, 10.0, 20.0, 30.0].map(Some));

        let (mut plan, early) = (Plan::default(), [TOTAL, ISSUED, RETIRED, UNFETCHED, RECOVERING]);
        assert!(!plan.add_top_down(&[core("cpu", &early)], false));
        assert!(plan.add_top_down(&[core("cpu", &early)], true));
        let counts = Vec::from_iter(early.into_iter().zip([100.0, 46.0, 40.0, 20.0, 4.0]));
        assert_eq!(values(&plan.metrics, &counts), [40.0, 10.0, 20.0, 30.0].map(Some));
        let impossible = Vec::from_iter(early.into_iter().zip([100.0, 130.0, 120.0, 17.0, 4.0]));
        assert_eq!(values(&plan.metrics, &impossible), [None; 4]);
    }
}
