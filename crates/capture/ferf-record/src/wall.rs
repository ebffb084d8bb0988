//! `--wall`: the events that tell where threads wait and who wakes them, as far as this user may have them.

use ferf_data::attr::sample_type as field;
use ferf_data::snapshot;

use crate::error::Result;
use crate::event::{Catalog, Event, Role};
use crate::target::{Scope, Target};
use crate::{CallGraph, EventList, Frequency, Options, sys};

/// Each tracepoint, and the filter for the cases in which the kernel's frames tell a reader something: why a thread went
/// to sleep, and which interrupt woke one. The flags are those of hard and soft interrupts.
const TRACEPOINTS: [(&str, &str); 2] = [
    ("sched:sched_switch/period=1/", "prev_state & 255"),
    ("sched:sched_waking/period=1/", "common_flags & 24"),
];

/// Whether the kernel lets this user sample context switches, which happen inside it.
pub fn samples_switches() -> bool {
    sys::sees_kernel()
}

fn reads_blocked_stacks(options: &Options) -> bool {
    cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
        && options.threads.is_none()
        && !options.overwrite
}

/// Fills in the options that `--wall` implies.
pub fn complete(mut options: Options) -> Options {
    if !options.wall {
        return options;
    }
    if options.events.is_empty() {
        options.events.push(EventList { text: "cpu-clock".into(), filters: Vec::new() });
        if options.period.is_none() {
            options.frequency.get_or_insert(Frequency::GENTLE);
        }
    }
    let call_graph = if reads_blocked_stacks(&options) { CallGraph::UNWIND } else { CallGraph::DEFAULT };
    options.call_graph.get_or_insert(call_graph);
    options.switch_events = true;
    // A reader must know on which CPU events were lost, and the recorder must be able to read the clock.
    options.sample_fields |= field::CPU;
    options.sample_time = Some(true);
    options.clock.get_or_insert(libc::CLOCK_MONOTONIC);
    options
}

/// The events that `--wall` adds to the clock.
pub fn events(options: &Options, target: &Target, catalog: &Catalog) -> Result<Vec<Event>> {
    let resolve = |text: &str, filter: Option<String>, role: Role| -> Result<Vec<Event>> {
        let events = catalog.resolve(&EventList { text: text.into(), filters: Vec::from_iter(filter) })?;
        Ok(events.into_iter().map(|event| Event { role, ..event }).collect())
    };
    let mut events = Vec::new();
    let may_trace = sys::is_privileged() || sys::setting("perf_event_paranoid") == Some(-1);
    if may_trace && TRACEPOINTS.iter().all(|(text, _)| resolve(text, None, Role::Measure).is_ok()) {
        for (text, filter) in TRACEPOINTS {
            if target.scope == Scope::Cpus {
                // The kernel's own threads have no other frames.
                events.extend(resolve(text, None, Role::Measure)?);
            } else {
                events.extend(resolve(text, Some(filter.to_owned()), Role::Measure)?);
                // Finding the kernel's frames is a third of a sample's cost.
                events.extend(resolve(text, Some(format!("!({filter})")), Role::UserSideOfWaits)?);
            }
        }
    } else if samples_switches() {
        events.extend(resolve("context-switches/period=1/", None, Role::Measure)?);
    }
    if reads_blocked_stacks(options) {
        let text = format!("dummy/name={},period=1,call-graph=unwind/u", snapshot::EVENT);
        events.extend(resolve(&text, None, Role::WaitStacks)?);
    }
    Ok(events)
}
