//! What each event's samples mean for a profile.

use ferf_data::Attr;
use ferf_session::{Item, Session};

use super::Options;
use crate::text::printable;

/// The series that an event belongs to.
pub struct Measure {
    pub name: String,
    pub is_time: bool,
    pub interval: Option<u64>,
}

/// `None` for an event that was not chosen.
pub fn measure(item: &Item, index: usize, options: &Options) -> Option<Measure> {
    let (attr, name) = (&item.header().events[index].attr, (options.name_event)(item, index));
    let name = printable(&name);
    let measure =
        Measure { name: without_core_type(&name), is_time: attr.is_clock(), interval: attr.interval() };
    options.event.as_ref().is_none_or(|word| is_meant(word, &name)).then_some(measure)
}

/// The first event that has samples, on each kind of core.
pub fn main_events(names: &[Vec<u8>], has_samples: impl Fn(usize) -> bool) -> Vec<usize> {
    let name = |event: usize| without_core_type(&printable(&names[event]));
    let first = (0..names.len()).find(|&event| has_samples(event)).map(name);
    (0..names.len()).filter(|&event| Some(name(event)) == first).collect()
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
fn is_meant(word: &str, name: &str) -> bool {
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
