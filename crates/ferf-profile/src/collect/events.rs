//! What each event's samples mean for a profile.

use ferf_data::Attr;
use ferf_data::attr::{event_type, flag, software};
use ferf_session::Item;
use ferf_tracepoint::Field;

use super::Options;
use crate::text::printable;

const CONTEXT_SWITCHES: u64 = 3;

#[derive(Clone)]
pub enum Role {
    Ignored,
    /// Each sample weighs its period, or this.
    Counted {
        fixed_weight: Option<u64>,
    },
    /// Each sample has the stack of a thread that is leaving the CPU.
    Switch(Box<SwitchFields>),
}

/// The series that an event belongs to.
pub struct Measure {
    pub name: String,
    pub is_time: bool,
    pub interval: Option<u64>,
}

impl Measure {
    pub fn wall(interval: Option<u64>) -> Measure {
        Measure { name: "wall time".into(), is_time: true, interval }
    }
}

/// The fields of `sched:sched_switch`. The event `context-switches` has none.
#[derive(Clone, Default)]
pub struct SwitchFields {
    state: Option<Field>,
    next: Option<Field>,
}

impl SwitchFields {
    /// Whether the thread could have run on. Its state is then 0, or a bit above those of the real states.
    pub fn is_preemption(&self, raw: &[u8]) -> Option<bool> {
        Some(self.state.as_ref()?.integer(raw)? & 0xff == 0)
    }

    /// Whether the thread is dead or a zombie.
    pub fn is_final(&self, raw: &[u8]) -> bool {
        self.state.as_ref().and_then(|state| state.integer(raw)).is_some_and(|state| state & 0x30 != 0)
    }

    pub fn next_tid(&self, raw: &[u8]) -> Option<i32> {
        Some(self.next.as_ref()?.integer(raw)? as i32)
    }
}

pub fn classify(item: &Item, index: usize, options: &Options) -> (Role, Option<Measure>) {
    let events = &item.header().events;
    let recorded_name = |index| printable(&(options.name_event)(item, index)).into_owned();
    let is_chosen = |index| options.event.as_ref().is_none_or(|word| is_meant(word, &recorded_name(index)));
    let (attr, name) = (&events[index].attr, without_core_type(&recorded_name(index)));
    if !options.wall {
        let measure = Measure { name, is_time: is_clock(attr), interval: interval(attr) };
        return match is_chosen(index) {
            true => (Role::Counted { fixed_weight: None }, Some(measure)),
            false => (Role::Ignored, None),
        };
    }

    if attr.is_software(CONTEXT_SWITCHES) {
        return (Role::Switch(Box::default()), None);
    }
    if let Some(format) = item.tracepoint(index).filter(|format| format.name() == "sched_switch") {
        // Switch records know the recorder's pid namespace, which the tracepoint does not.
        let has_records = events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH));
        let next = format.field("next_pid").filter(|_| !has_records).cloned();
        return (
            Role::Switch(Box::new(SwitchFields { state: format.field("prev_state").cloned(), next })),
            None,
        );
    }
    // Two events that both tick with the CPU would count its time twice.
    let timer = (0..events.len()).find(|&index| interval(&events[index].attr).is_some() && is_chosen(index));
    if timer.is_none_or(|timer| without_core_type(&recorded_name(timer)) != name) {
        return (Role::Ignored, None);
    }
    let fixed_weight = interval(attr).filter(|_| !is_clock(attr));
    (Role::Counted { fixed_weight }, Some(Measure::wall(interval(attr))))
}

fn is_clock(attr: &Attr) -> bool {
    attr.is_software(software::CPU_CLOCK) || attr.is_software(software::TASK_CLOCK)
}

/// The CPU time that a sample stands for. Only a clock, or a counter that is sampled at a frequency, has one.
fn interval(attr: &Attr) -> Option<u64> {
    let is_counter =
        !matches!(attr.kind, event_type::SOFTWARE | event_type::TRACEPOINT | event_type::BREAKPOINT);
    let nanoseconds = match attr.has(flag::FREQ) {
        true if is_clock(attr) || is_counter => 1_000_000_000u64.checked_div(attr.sample_period)?,
        false if is_clock(attr) => attr.sample_period,
        _ => return None,
    };
    Some(nanoseconds).filter(|&nanoseconds| nanoseconds != 0)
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
