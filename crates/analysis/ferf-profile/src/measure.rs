//! What a profile's weights are of.

use ferf_data::Attr;
use ferf_session::{Session, Summary};

use crate::{Cost, printable, without_kernel_addresses};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Count,
}

impl Unit {
    /// That of the periods of an event.
    pub fn of(attr: &Attr) -> Unit {
        if attr.is_clock() { Unit::Nanoseconds } else { Unit::Count }
    }

    /// As exports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Unit::Nanoseconds => "nanoseconds",
            Unit::Count => "count",
        }
    }
}

/// Indexes [`Profile::measures`](crate::Profile::measures).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MeasureId(pub u16);

impl MeasureId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// An event, or something that an analysis works out, such as wall time.
#[derive(Debug, Clone)]
pub struct Measure {
    pub name: Vec<u8>,
    pub unit: Unit,
    /// The nanoseconds between two samples of a running thread, where that is fixed.
    pub interval: Option<u64>,
    /// Whether it has all of the threads' time, so that leaving out the waits gives their CPU time.
    pub is_wall_time: bool,
}

impl Measure {
    pub(crate) fn of_events(summary: &Summary) -> Vec<Measure> {
        let events = summary.header.events.iter().zip(summary.event_names());
        let measure = |attr: &Attr, name| Measure {
            name,
            unit: Unit::of(attr),
            interval: attr.interval(),
            is_wall_time: false,
        };
        events.map(|(event, name)| measure(&event.attr, name)).collect()
    }
}

/// What a view shows as one: a measure, or the same event on each kind of core.
#[derive(Debug, Clone)]
pub struct Series {
    /// As `--event` takes it.
    pub name: String,
    /// The first of `measures`.
    pub measure: Measure,
    pub measures: Vec<MeasureId>,
    pub total: Cost,
}

impl Series {
    pub(crate) fn of(measures: &[Measure], totals: &[Cost]) -> Vec<Series> {
        let mut all = Vec::<Series>::new();
        for (index, (measure, &total)) in measures.iter().zip(totals).enumerate() {
            if total == Cost::default() {
                continue;
            }
            let id = MeasureId(index as u16);
            let name = without_core_type(&printable(&measure.name));
            match all.iter_mut().find(|series| series.name == name) {
                Some(series) => {
                    series.measures.push(id);
                    series.total += total;
                }
                None => all.push(Series { name, measure: measure.clone(), measures: vec![id], total }),
            }
        }
        all
    }

    /// Its name in an output that gets shared.
    pub fn label(&self) -> String {
        without_kernel_addresses(&self.name)
    }

    pub fn is_time(&self) -> bool {
        self.measure.unit == Unit::Nanoseconds
    }
}

/// Makes one event of those that are the same on several kinds of core, so that its shares are of the whole machine.
pub fn join_kinds_of_core(session: &mut Session) {
    let events = session.header().events.to_vec();
    let names = Vec::from_iter(events.iter().map(|it| printable(it.name.as_deref().unwrap_or_default())));
    for (other, name) in names.iter().enumerate() {
        let common = without_core_type(name);
        let Some(first) = names.iter().position(|name| without_core_type(name) == common) else { continue };
        if names[first] != *name && have_like_samples(&events[first].attr, &events[other].attr) {
            session.join_events(first, other, common.as_bytes());
        }
    }
}

/// Whether two events differ only in what they count, and in what has no effect on a sample's layout or weight.
fn have_like_samples(one: &Attr, other: &Attr) -> bool {
    let mut other = other.clone();
    other.kind = one.kind;
    other.config = one.config;
    other.config1 = one.config1;
    other.flags = one.flags;
    *one == other
}

/// `cpu_core/cycles/P` and `cpu_atom/cycles/P` are both `cycles:P`.
fn without_core_type(name: &str) -> String {
    let is_core = |pmu: &str| {
        matches!(pmu, "cpu_core" | "cpu_atom" | "cpu_lowpower")
            || ["armv7_", "armv8_", "armv9_", "apple_"].iter().any(|family| pmu.starts_with(family))
    };
    match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        [pmu, event, ""] if is_core(pmu) => event.into(),
        [pmu, event, modifiers] if is_core(pmu) => format!("{event}:{}", modifiers.trim_start_matches(':')),
        _ => name.into(),
    }
}

/// Whether a user who types `word` means the event that was recorded as `name`.
pub fn is_meant(word: &str, name: &str) -> bool {
    [name, &without_core_type(name)].iter().any(|name| {
        name.strip_prefix(word)
            .is_some_and(|rest| rest.is_empty() || word.ends_with('/') || rest.starts_with([':', '/']))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_types_share_a_name() {
        for (recorded, shared) in [
            ("cpu_core/cycles/P", "cycles:P"),
            ("cpu_atom/cycles:ppp/", "cycles:ppp"),
            ("armv8_cortex_a53/cycles/", "cycles"),
            ("ibs_op//", "ibs_op//"),
            ("sched:sched_switch", "sched:sched_switch"),
        ] {
            assert_eq!(without_core_type(recorded), shared);
        }
    }

    #[test]
    fn an_event_is_chosen_with_or_without_its_modifiers() {
        for word in ["cycles", "cycles:P", "cpu_core/cycles/", "cpu_core/cycles/P"] {
            assert!(is_meant(word, "cpu_core/cycles/P"), "{word}");
        }
        assert!(!is_meant("cpu_atom/cycles/", "cpu_core/cycles/P"));
        assert!(!is_meant("branch", "branch-misses"));
    }
}
