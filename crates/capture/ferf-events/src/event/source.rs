//! Where an event comes from, and what its counts mean.

use super::Pmu;

/// A time that `stat` takes itself, and offers as an event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timer {
    Elapsed,
    User,
    System,
}

impl Timer {
    pub(super) fn named(name: &str) -> Option<Timer> {
        match name {
            "duration_time" => Some(Timer::Elapsed),
            "user_time" => Some(Timer::User),
            "system_time" => Some(Timer::System),
            _ => None,
        }
    }
}

/// Where an event comes from, and what its counts mean.
#[derive(Debug, Clone, Default)]
pub struct Source {
    /// The event as it was typed, which may stand for an event on each of several PMUs.
    pub written: String,
    /// Empty for software events, tracepoints and breakpoints.
    pub pmu: String,
    pub is_core: bool,
    /// Whether its PMU is shared by several CPUs, and so cannot follow a thread.
    pub is_uncore: bool,
    /// Whether it can follow a thread only by being opened on each of its PMU's CPUs.
    pub is_opened_by_cpu: bool,
    /// Whether it was added to measure, by its running time, how long threads are on the kind of core of `pmu`.
    pub is_core_clock: bool,
    pub timer: Option<Timer>,
    /// What one count is worth, in `unit`.
    pub scale: Option<f64>,
    pub unit: String,
    /// Whether its value is a level, such as a temperature, and not a sum.
    pub is_level: bool,
}

impl Source {
    pub(super) fn on(pmu: &Pmu) -> Source {
        let is_uncore = !pmu.is_core && pmu.cpus.is_some();
        Source { pmu: pmu.name.clone(), is_core: pmu.is_core, is_uncore, ..Source::default() }
    }

    /// The two software clocks count nanoseconds, which perf shows as milliseconds.
    pub(super) fn measure_as_clock(&mut self) {
        self.scale = Some(1e-6);
        self.unit = "msec".into();
    }

    /// Takes the unit that sysfs gives to one of the PMU's named events.
    pub(super) fn measure_as(&mut self, pmu: &Pmu, event: &str) {
        let companion = |suffix: &str| pmu.file(&format!("events/{event}.{suffix}"));
        self.scale = companion("scale").and_then(|scale| scale.parse().ok());
        self.unit = companion("unit").unwrap_or_default();
        self.is_level = companion("snapshot").is_some_and(|flag| flag == "1");
    }
}
