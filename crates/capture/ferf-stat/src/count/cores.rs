//! What counting needs on a CPU with several kinds of core.

use ferf_data::Attr;
use ferf_data::attr::{flag, software};

use super::groups::Groups;
use ferf_events::event::{Catalog, Event, Source};
use ferf_events::kernel::{extended_type, refuses_extended_type};

/// A generic event names its kind of core in an extended type, which Arm's driver takes from Linux 6.6 on. Without
/// one, the CPU on which an event is opened chooses the PMU, so a thread is followed on each CPU apart.
pub(super) fn do_without_extended_types(groups: &mut Groups) {
    let has_extended_type = |event: &Event| extended_type(&event.attr) != 0;
    let first = groups.events.iter().find(|event| has_extended_type(event));
    if !first.is_some_and(|event| refuses_extended_type(&event.attr)) {
        return;
    }
    for group in &groups.members {
        if group.iter().any(|&index| has_extended_type(&groups.events[index])) {
            for &index in group {
                let event = &mut groups.events[index];
                event.attr.config &= !extended_type(&event.attr);
                event.source.is_opened_by_cpu = true;
            }
        }
    }
}

/// Adds a clock for each kind of core, if the events of any are to be counted.
///
/// A thread's counter is enabled wherever the thread runs. Its times therefore cannot tell a wait for a free counter,
/// which is to be scaled over, from a stay on another kind of core, which is not.
pub(super) fn add_clocks(groups: &mut Groups, catalog: &Catalog) {
    let mut counted = groups.members.iter().flatten().map(|&index| &groups.events[index]);
    let Some(model) = counted.find(|event| event.source.is_core) else { return };
    let flags = model.attr.flags & flag::INHERIT | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
    let attr = Attr { read_format: model.attr.read_format, ..Attr::software(software::DUMMY, flags) };
    for pmu in catalog.cores() {
        let source = Source {
            pmu: pmu.name.clone(),
            is_core_clock: true,
            is_opened_by_cpu: true,
            ..Source::default()
        };
        groups.members.push(vec![groups.events.len()]);
        groups.events.push(Event {
            name: format!("the time on {}", pmu.name),
            attr: attr.clone(),
            cpus: pmu.cpus.clone(),
            source,
            ..Event::default()
        });
    }
}
