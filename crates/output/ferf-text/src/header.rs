//! The `#` lines of `--header`.

use std::time::{SystemTime, UNIX_EPOCH};

use ferf_data::feature::{
    BpfProgram, Clock, CpuDomains, CpuTopology, EventDescription, Feature, MemoryTopology, PmuCapabilities,
    id,
};
use ferf_data::host::local_time;
use ferf_data::{CpuSet, Header};
use ferf_session::Arch;
use ferf_tracepoint::Tracepoint;

use super::clock::{clock_name, put_seconds, put_wall_time};
use super::{Put, attr, put, size_with_unit};

/// A header, and the format of each of its tracepoints by event index.
#[derive(Clone, Copy)]
pub struct Described<'a> {
    pub header: &'a Header,
    pub tracepoint: &'a dyn Fn(usize) -> Option<&'a Tracepoint>,
}

/// Writes its parts one after the other, and ends the line.
macro_rules! line {
    ($out:expr, $($part:expr),*) => {{
        $($out.put(AsRef::<[u8]>::as_ref(&$part));)*
        $out.push(b'\n');
    }};
}

impl Described<'_> {
    /// The whole block. `full` adds what `-I` asks for.
    pub fn put_all(&self, out: &mut Vec<u8>, modified: Option<SystemTime>, full: bool) {
        let header = self.header;
        let seconds =
            modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default().as_secs();
        let (offset, size) = header.file.map_or((0, 0), |file| (file.data_offset, file.data_size));
        line!(out, "# ========\n# captured on    : ", local_time(seconds, c"%a %b %e %T %Y"));
        put!(out, "# header version : {}\n", u8::from(!header.is_legacy));
        put!(out, "# data offset    : {offset}\n# data size      : {size}\n");
        put!(out, "# feat offset    : {}\n", offset.wrapping_add(size));
        for (number, _) in header.features.iter().filter(|&(number, _)| has_text(number)) {
            self.put_feature_or_hint(out, number, full);
        }
        if header.file.is_some() {
            let missing =
                id::NAMES.iter().zip(0..).skip(1).filter(|&(_, number)| !header.features.has(number));
            line!(
                out,
                "# missing features: ",
                missing.map(|(name, _)| format!("{name} ")).collect::<String>()
            );
        }
        out.put(b"# ========\n#\n");
    }

    pub fn put_feature_or_hint(&self, out: &mut Vec<u8>, number: u32, full: bool) {
        if full || !is_lengthy(number) {
            self.put_feature(out, number);
        } else {
            put!(out, "# {} info available, use -I to display\n", id::NAMES[number as usize]);
        }
    }

    pub fn put_feature(&self, out: &mut Vec<u8>, number: u32) {
        let Some(feature) = self.header.features.get(number) else { return };
        match feature {
            Feature::Text(text) => line!(out, "# ", label(number), " : ", text),
            Feature::CpuCount { available, online } => {
                put!(out, "# nrcpus online : {online}\n# nrcpus avail : {available}\n");
            }
            Feature::Number(value) => match number {
                id::TOTAL_MEM => put!(out, "# total memory : {value} kB\n"),
                id::CLOCKID => put!(out, "# clockid frequency: {} MHz\n", value.wrapping_mul(1000)),
                id::DIR_FORMAT => put!(out, "# directory data version : {value}\n"),
                _ => put!(out, "# cacheline size: {value}\n"),
            },
            Feature::CommandLine(words) => {
                out.put(b"# cmdline : ");
                for word in words {
                    out.put(&word.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"\\'"[..]));
                    out.push(b' ');
                }
                out.push(b'\n');
            }
            Feature::Events(events) => self.put_events(out, events),
            Feature::CpuTopology(topology) => put_cpu_topology(out, topology),
            Feature::NumaNodes(nodes) => {
                for node in nodes {
                    let (number, total, free) = (node.number, node.total_memory, node.free_memory);
                    let cpus = CpuSet::from_list(&String::from_utf8_lossy(&node.cpus))
                        .unwrap_or_default()
                        .to_string();
                    put!(out, "# node{number} meminfo  : total = {total} kB, free = {free} kB\n");
                    put!(out, "# node{number} cpu list : {}\n", if cpus.is_empty() { "-1" } else { &cpus });
                }
            }
            Feature::Pmus(pmus) => {
                let each = pmus.iter().map(|(kind, name)| [name, format!(" = {kind}").as_bytes()].concat());
                line!(out, "# pmu mappings: ", list_or_not_available(each));
            }
            Feature::Groups(groups) => {
                for group in groups.iter().filter(|group| group.size > 1) {
                    line!(out, "# group: ", group.name, "{", self.names(group.leader, group.size), "}");
                }
            }
            Feature::Caches(caches) => {
                out.put(b"# CPU cache info:\n");
                for cache in caches {
                    put!(out, "#  L{} ", cache.level);
                    out.put_left(&cache.kind, 15);
                    out.push(b' ');
                    out.put_right(&cache.size, 8);
                    line!(out, " [", cache.cpus, "]");
                }
            }
            Feature::SampleTimes { first, last } => {
                for (which, time) in [("first", first), ("last", last)] {
                    put!(out, "# time of {which} sample : ");
                    put_seconds(out, *time, 0, false);
                    out.push(b'\n');
                }
                put!(out, "# sample duration : {:10.3} ms\n", last.wrapping_sub(*first) as f64 / 1e6);
            }
            Feature::MemoryTopology(topology) => put_memory_topology(out, topology),
            Feature::BpfPrograms(programs) if programs.is_empty() => out.put(b"# bpf_prog_info empty\n"),
            Feature::BpfPrograms(programs) => {
                let mut programs: Vec<_> = programs.iter().collect();
                programs.sort_by_key(|program| program.id);
                programs.into_iter().for_each(|program| self.put_bpf_program(out, program));
            }
            Feature::BpfTypes(blobs) if blobs.is_empty() => out.put(b"# btf info empty\n"),
            Feature::BpfTypes(blobs) => {
                let ids: std::collections::BTreeSet<u32> = blobs.iter().map(|blob| blob.id).collect();
                ids.iter().for_each(|id| put!(out, "# btf info of id {id}\n"));
            }
            Feature::Compression { method, level, ratio } => {
                let method = if *method == 1 { "Zstd" } else { "Unknown" };
                put!(out, "# compressed : {method}, level = {}, ratio = {}\n", *level as i32, *ratio as i32);
            }
            Feature::PmuCapabilities(pmus) => self.put_capabilities(out, number, pmus),
            Feature::Clock(clock) => put_clock(out, clock),
            Feature::HybridCpus(pmus) => {
                out.put(b"# hybrid cpu system:\n");
                pmus.iter().for_each(|(pmu, cpus)| line!(out, "# ", pmu, " cpu list : ", cpus));
            }
            Feature::CpuDomains(domains) => put_cpu_domains(out, domains),
            Feature::ElfMachine { machine, flags } => {
                put!(out, "# e_machine : {machine}\n#   e_flags : {flags}\n")
            }
            _ => match number {
                id::BRANCH_STACK => out.put(b"# contains samples with branch stack\n"),
                id::AUXTRACE => out.put(b"# contains AUX area data (e.g. instruction trace)\n"),
                id::STAT => out.put(b"# contains stat data\n"),
                _ => {}
            },
        }
    }

    /// The names of `count` events from index `first`, with commas between.
    pub fn names(&self, first: u32, count: u32) -> Vec<u8> {
        let members = self.header.events.iter().enumerate().skip(first as usize).take(count as usize);
        members
            .map(|(index, member)| ferf_session::event_name(member, (self.tracepoint)(index)))
            .collect::<Vec<_>>()
            .join(&b',')
    }

    fn put_events(&self, out: &mut Vec<u8>, events: &[EventDescription]) {
        for (index, event) in events.iter().enumerate() {
            let ids: Vec<String> = event.ids.iter().map(u64::to_string).collect();
            let ids = if ids.is_empty() { String::new() } else { format!(", id = {{ {} }}", ids.join(", ")) };
            let fields = attr::description(&event.attr, self.header, (self.tracepoint)(index));
            line!(out, "# event : name = ", event.name, ", ", ids, fields);
        }
    }

    fn put_capabilities(&self, out: &mut Vec<u8>, number: u32, pmus: &[PmuCapabilities]) {
        for pmu in pmus {
            let each = pmu.values.iter().map(|(name, value)| [name, &b"="[..], value].concat());
            line!(out, "# ", pmu.pmu, " pmu capabilities: ", list_or_not_available(each));
        }
        let features = &self.header.features;
        if number == id::PMU_CAPS
            && matches!(Arch::of(self.header), Arch::X86 | Arch::X86_64)
            && features.pmus().iter().any(|(_, name)| name == b"ibs_op")
            && features.pmu_capability("max_precise") == Some(0)
        {
            line!(
                out,
                "# AMD systems uses ibs_op// PMU for some precise events, e.g.: cycles:p, ",
                "see the 'perf list' man page for further details."
            );
        }
    }

    fn put_bpf_program(&self, out: &mut Vec<u8>, program: &BpfProgram) {
        let types = match self.header.features.get(id::BPF_BTF) {
            Some(Feature::BpfTypes(blobs)) => blobs.iter().find(|blob| blob.id == program.btf_id),
            _ => None,
        };
        let is_single = program.functions.len() == 1;
        if program.functions.len() > 1 {
            put!(out, "# bpf_prog_info {}:\n", program.id);
        }
        for (index, function) in program.functions.iter().enumerate() {
            let name = match types.zip(function.type_id) {
                Some((types, type_id)) => types.name_of(type_id),
                None if is_single => Some(program.name.as_slice()).filter(|name| !name.is_empty()),
                None => Some(&b"F"[..]),
            };
            if is_single {
                put!(out, "# bpf_prog_info {}: ", program.id);
            } else {
                put!(out, "# \tsub_prog {index}: ");
            }
            put!(out, "bpf_prog_{:016x}", u64::from_be_bytes(function.tag));
            name.into_iter().for_each(|name| out.put(&[b"_", name].concat()));
            put!(out, " addr {:#x} size {}\n", function.address, function.size);
        }
    }
}

/// Whether the feature has lines of its own.
pub fn has_text(number: u32) -> bool {
    (id::HOSTNAME..id::NAMES.len() as u32).contains(&number)
}

/// Whether only `-I` shows it.
pub fn is_lengthy(number: u32) -> bool {
    use id::*;
    matches!(number, CPU_TOPOLOGY | NUMA_TOPOLOGY | CACHE | MEM_TOPOLOGY | HYBRID_TOPOLOGY | CPU_DOMAIN_INFO)
}

fn label(number: u32) -> &'static str {
    match number {
        id::HOSTNAME => "hostname",
        id::OSRELEASE => "os release",
        id::VERSION => "perf version",
        id::ARCH => "arch",
        id::CPUDESC => "cpudesc",
        _ => "cpuid",
    }
}

fn list_or_not_available(items: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let items: Vec<_> = items.collect();
    if items.is_empty() { b"not available".to_vec() } else { items.join(&b", "[..]) }
}

fn put_cpu_topology(out: &mut Vec<u8>, topology: &CpuTopology) {
    for (what, lists) in
        [("sockets", &topology.sockets), ("dies   ", &topology.dies), ("threads", &topology.threads)]
    {
        lists.iter().for_each(|cpus| line!(out, "# sibling ", what, " : ", cpus));
    }
    if topology.places.is_empty() {
        out.put(b"# Core ID and Socket ID information is not available\n");
    }
    for (cpu, place) in topology.places.iter().enumerate() {
        let die = if topology.dies.is_empty() { String::new() } else { format!("Die ID {}, ", place.die) };
        put!(out, "# CPU {cpu}: Core ID {}, {die}Socket ID {}\n", place.core, place.socket);
    }
}

fn put_memory_topology(out: &mut Vec<u8>, topology: &MemoryTopology) {
    put!(out, "# memory nodes (nr {}, block size {:#x}):\n", topology.nodes.len(), topology.block_size);
    for (node, blocks) in &topology.nodes {
        let size = size_with_unit(topology.block_size.wrapping_mul(blocks.iter().count() as u64));
        put!(out, "#  {node:3} [{size}]: {:.99}\n", blocks.to_string());
    }
}

fn put_clock(out: &mut Vec<u8>, clock: &Clock) {
    let name = clock_name(clock.id);
    put!(out, "# clockid: {name} ({})\n# reference time: ", clock.id);
    put_wall_time(out, clock.wall_time, false);
    out.put(b" = ");
    put_seconds(out, clock.wall_time, 0, false);
    out.put(b" (TOD) = ");
    put_seconds(out, clock.clock_time, 0, true);
    put!(out, " ({name})\n");
}

fn put_cpu_domains(out: &mut Vec<u8>, all: &CpuDomains) {
    put!(
        out,
        "# schedstat version\t: {}\n# Maximum sched domains\t: {}\n",
        all.schedstat_version,
        all.most_domains
    );
    for (cpu, domains) in &all.cpus {
        put!(out, "# cpu\t\t: {cpu}\n# nr_domains\t: {}\n", domains.len());
        for domain in domains {
            put!(out, "# Domain\t\t: {}\n", domain.number);
            domain.name.iter().for_each(|name| line!(out, "# Domain name      : ", name));
            line!(out, "# Domain cpu map   : ", domain.mask, "\n# Domain cpu list  : ", domain.list);
        }
    }
}
