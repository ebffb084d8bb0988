//! An event's name: the recorded one, or one made from its attributes.

use ferf_data::attr::event_type;
use ferf_data::{Attr, Event};
use ferf_tracepoint::Tracepoint;

use crate::{Item, Summary};

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 10] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
];

impl Item<'_> {
    /// The name of the event at `index` in the header.
    pub fn event_name(&self, index: usize) -> Vec<u8> {
        event_name(&self.header().events[index], self.tracepoint(index))
    }
}

impl Summary {
    /// The name of each of the header's events.
    pub fn event_names(&self) -> Vec<Vec<u8>> {
        let events = self.header.events.iter().enumerate();
        events.map(|(index, event)| event_name(event, self.tracepoint(index))).collect()
    }
}

/// `tracepoint` is the event's format, if it has one.
pub fn event_name(event: &Event, tracepoint: Option<&Tracepoint>) -> Vec<u8> {
    match (&event.name, tracepoint) {
        (Some(name), _) => name.clone(),
        (None, Some(tracepoint)) => format!("{}:{}", tracepoint.system(), tracepoint.name()).into_bytes(),
        (None, None) => made_up_name(&event.attr).into_bytes(),
    }
}

fn made_up_name(attr: &Attr) -> String {
    let config = attr.config;
    let name = match attr.kind {
        event_type::HARDWARE => {
            let name = HARDWARE.get(config as u32 as usize).unwrap_or(&"unknown-hardware");
            // On a hybrid CPU the upper half says which kind of core.
            if config >> 32 == 0 { (*name).to_owned() } else { format!("cpu/{name}/") }
        }
        event_type::SOFTWARE => (*SOFTWARE.get(config as usize).unwrap_or(&"unknown-software")).to_owned(),
        event_type::HW_CACHE => cache_name(config),
        event_type::RAW => format!("raw {config:#x}"),
        event_type::BREAKPOINT => {
            let access = "rwx".chars().zip(0..).filter(|(_, bit)| attr.bp_type >> bit & 1 == 1);
            format!("mem:{:#x}:{}", attr.config1, access.map(|(letter, _)| letter).collect::<String>())
        }
        event_type::TRACEPOINT => return format!("unknown tracepoint id={}", hex(config)),
        kind => return format!("unknown event PMU={} config={}", kind as i32, hex(config)),
    };
    attr.with_modifiers(&name)
}

fn cache_name(config: u64) -> String {
    // Each cache with the operations that it has: loads, stores and prefetches, from bit 0.
    const CACHES: [(&str, u8); 7] = [
        ("L1-dcache", 7),
        ("L1-icache", 5),
        ("LLC", 7),
        ("dTLB", 7),
        ("iTLB", 1),
        ("branch", 1),
        ("node", 7),
    ];
    const OPERATIONS: [(&str, &str); 3] =
        [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")];
    let [cache, operation, result, ..] = config.to_le_bytes();
    match (CACHES.get(usize::from(cache)), OPERATIONS.get(usize::from(operation)), result) {
        (None, ..) => "unknown-ext-hardware-cache-type".to_owned(),
        (_, None, _) => "unknown-ext-hardware-cache-op".to_owned(),
        (.., 2..) => "unknown-ext-hardware-cache-result".to_owned(),
        (Some((_, valid)), ..) if valid >> operation & 1 == 0 => "invalid-cache".to_owned(),
        (Some((cache, _)), Some((_, plural)), 0) => format!("{cache}-{plural}"),
        (Some((cache, _)), Some((singular, _)), 1) => format!("{cache}-{singular}-misses"),
    }
}

/// As C's `%#x`, which gives 0 no prefix.
fn hex(number: u64) -> String {
    if number == 0 { "0".to_owned() } else { format!("{number:#x}") }
}
