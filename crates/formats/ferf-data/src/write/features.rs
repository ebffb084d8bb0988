//! The contents of header features.

use super::encode::{self, Encode};
use super::stream::DECOMPRESSED_LIMIT;
use crate::feature::{CpuTopology, EventDescription, Feature, FileBuildId, MemoryTopology, Text, id};
use crate::misc;

/// The bytes of a feature, or `None` for one that only perf's other tools make.
pub(super) fn encode(id: u32, feature: &Feature) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let out = &mut bytes;
    match feature {
        Feature::TracingData(blob) => out.bytes(blob),
        Feature::BuildIds(table) => table.iter().fold(out, build_id),
        Feature::Text(text) => out.sized_string(text),
        Feature::CpuCount { available, online } => out.u32(*available).u32(*online),
        Feature::Number(size) if id == id::CLN_SIZE => out.u32(*size as u32),
        Feature::Number(number) => out.u64(*number),
        Feature::CommandLine(words) => strings(out, words),
        Feature::Events(events) => descriptions(out, events),
        Feature::CpuTopology(topology) => cpu_topology(out, topology),
        Feature::NumaNodes(nodes) => out.list(nodes, |out, node| {
            out.u32(node.number).u64(node.total_memory).u64(node.free_memory).sized_string(&node.cpus)
        }),
        Feature::Pmus(pmus) => out.list(pmus, |out, (kind, name)| out.u32(*kind).sized_string(name)),
        Feature::Groups(groups) => out.list(groups, |out, group| {
            let name = if group.name.is_empty() { b"{anon_group}" } else { &group.name[..] };
            out.sized_string(name).u32(group.leader).u32(group.size)
        }),
        Feature::Caches(caches) => out.u32(1).list(caches, |out, cache| {
            out.u32(cache.level).u32(cache.line_size).u32(cache.sets).u32(cache.ways);
            out.sized_string(&cache.kind).sized_string(&cache.size).sized_string(&cache.cpus)
        }),
        Feature::SampleTimes { first, last } => out.u64(*first).u64(*last),
        Feature::MemoryTopology(topology) => memory_topology(out, topology),
        Feature::Compression { method, level, ratio } => {
            out.u32(0).u32(*method).u32(*level).u32(*ratio).u32(DECOMPRESSED_LIMIT)
        }
        Feature::PmuCapabilities(pmus) if id == id::CPU_PMU_CAPS => pairs(out, &pmus.first()?.values),
        Feature::PmuCapabilities(pmus) => {
            out.list(pmus, |out, pmu| pairs(out, &pmu.values).sized_string(&pmu.pmu))
        }
        Feature::Clock(clock) => out.u32(1).u32(clock.id).u64(clock.wall_time).u64(clock.clock_time),
        Feature::HybridCpus(pmus) => pairs(out, pmus),
        Feature::ElfMachine { machine, flags } => out.u32(*machine).u32(*flags),
        Feature::Present => out,
        _ => return None,
    };
    Some(bytes)
}

/// All of a recording's attributes have one size.
pub(super) fn attr_size(events: &[EventDescription]) -> usize {
    events.iter().map(|event| event.attr.smallest_size()).max().unwrap_or(crate::Attr::FIRST_SIZE)
}

fn strings<'a>(out: &'a mut Vec<u8>, strings: &[Text]) -> &'a mut Vec<u8> {
    out.list(strings, |out, text| out.sized_string(text))
}

fn pairs<'a>(out: &'a mut Vec<u8>, pairs: &[(Text, Text)]) -> &'a mut Vec<u8> {
    out.list(pairs, |out, (name, value)| out.sized_string(name).sized_string(value))
}

fn build_id<'a>(out: &'a mut Vec<u8>, entry: &FileBuildId) -> &'a mut Vec<u8> {
    let id = entry.id.as_bytes();
    encode::record(out, 0, entry.mode as u16 | misc::BUILD_ID_SIZE, |out| {
        out.i32(entry.machine).fixed(id, 20).fixed(&[id.len() as u8], 4).c_string(&entry.stored_name());
    });
    out
}

fn descriptions<'a>(out: &'a mut Vec<u8>, events: &[EventDescription]) -> &'a mut Vec<u8> {
    let size = attr_size(events);
    events.iter().fold(out.u32(events.len() as u32).u32(size as u32), |out, event| {
        out.bytes(&event.attr.to_bytes(size)).u32(event.ids.len() as u32);
        out.sized_string(&event.name).words(event.ids.iter().copied())
    })
}

fn cpu_topology<'a>(out: &'a mut Vec<u8>, topology: &CpuTopology) -> &'a mut Vec<u8> {
    strings(strings(out, &topology.sockets), &topology.threads);
    for place in &topology.places {
        out.i32(place.core).i32(place.socket);
    }
    if topology.dies.is_empty() {
        return out;
    }
    topology.places.iter().fold(strings(out, &topology.dies), |out, place| out.i32(place.die))
}

fn memory_topology<'a>(out: &'a mut Vec<u8>, topology: &MemoryTopology) -> &'a mut Vec<u8> {
    out.words([1, topology.block_size, topology.nodes.len() as u64]);
    for (node, blocks) in &topology.nodes {
        let bits = blocks.iter().next_back().map_or(0, |last| last as usize + 1);
        let mut bitmap = vec![0; bits.div_ceil(64)];
        blocks.iter().for_each(|block| bitmap[block as usize / 64] |= 1 << (block % 64));
        out.words([*node, bits as u64, bits as u64]).words(bitmap);
    }
    out
}
