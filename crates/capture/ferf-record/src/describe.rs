//! The header features that are known when a recording starts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use ferf_data::CpuSet;
use ferf_data::attr::sample_type;
use ferf_data::feature::{
    Cache, Clock, CpuPlace, CpuTopology, Feature, Group, MemoryTopology, NumaNode, PmuCapabilities, Text, id,
};

use crate::error::{Doing, Result};
use crate::event::{self, Catalog, Event};
use crate::files::{self, number, numbered, text, value};
use crate::kernel::Opened;
use crate::{Options, sys};

pub type Features = BTreeMap<u32, Feature>;

const CPUS: &str = "/sys/devices/system/cpu";
const NODES: &str = "/sys/devices/system/node";
const ZSTD: u32 = 1;

/// The features that depend on what is recorded.
pub fn recording(opened: &Opened, catalog: &Catalog, options: &Options) -> Result<Features> {
    let words = std::env::current_exe()
        .map(|path| path.into_os_string())
        .into_iter()
        .chain(std::env::args_os().skip(1));
    let has_branches = options.branches != 0
        && opened.events.iter().any(|event| event.attr.samples(sample_type::BRANCH_STACK));
    let groups = groups(&opened.events);
    let mut features = Features::from([
        (id::VERSION, Feature::Text(concat!("7.3.ferf-", env!("CARGO_PKG_VERSION")).into())),
        (id::CMDLINE, Feature::CommandLine(words.map(OsStringExt::into_vec).collect())),
        (id::EVENT_DESC, Feature::Events(opened.descriptions())),
    ]);
    let optional = [
        (
            id::TRACING_DATA,
            catalog.tracing_data(&opened.events)?.map(|blob| Feature::TracingData(blob.into())),
        ),
        (id::GROUP_DESC, (!groups.is_empty()).then_some(Feature::Groups(groups))),
        (id::BRANCH_STACK, has_branches.then_some(Feature::Present)),
        (id::AUXTRACE, options.aux_trace.as_ref().map(|_| Feature::Present)),
        (id::DIR_FORMAT, options.threads.as_ref().map(|_| Feature::Number(1))),
        (id::COMPRESSED, compression(options, 0)),
    ];
    features.extend(optional.into_iter().filter_map(|(id, feature)| Some((id, feature?))));
    if let Some(clock) = options.clock {
        let (wall_time, _) = sys::read_clock(libc::CLOCK_REALTIME).doing("read the time")?;
        let (clock_time, resolution) = sys::read_clock(clock).doing(format_args!("read clock {clock}"))?;
        features.insert(id::CLOCKID, Feature::Number(resolution));
        features.insert(id::CLOCK_DATA, Feature::Clock(Clock { id: clock as u32, wall_time, clock_time }));
    }
    Ok(features)
}

pub fn compression(options: &Options, ratio: u32) -> Option<Feature> {
    options.compression.map(|level| Feature::Compression { method: ZSTD, level: level as u32, ratio })
}

fn groups(events: &[Event]) -> Vec<Group> {
    let mut next = 0;
    let all = event::groups(events).map(|members| {
        let size = members.len() as u32;
        next += size;
        Group { name: members[0].group_name.clone().into(), leader: next - size, size }
    });
    all.filter(|group| group.size > 1).collect()
}

/// The features that describe this machine. What cannot be read is left out.
pub fn machine(catalog: &Catalog, online: &[i32]) -> Features {
    let [host, release, architecture] = sys::uname();
    let present =
        text(format!("{CPUS}/present")).and_then(|list| CpuSet::from_list(&list)?.iter().next_back());
    let available = present.max(online.last().copied()).unwrap_or(0) + 1;
    let cpuinfo = first_cpu_info();
    let meminfo = text("/proc/meminfo").unwrap_or_default();
    let caches = caches(online);
    let capabilities = |is_main: bool| {
        let pmus =
            catalog.pmus.iter().filter(|pmu| (pmu.name == "cpu") == is_main).map(|pmu| PmuCapabilities {
                pmu: pmu.name.clone().into(),
                values: pmu
                    .capabilities()
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
            });
        let pmus: Vec<_> = pmus.filter(|pmu| !pmu.values.is_empty()).collect();
        (!pmus.is_empty()).then_some(Feature::PmuCapabilities(pmus))
    };
    let cores = catalog
        .cores()
        .map(|pmu| (pmu.name.clone().into(), pmu.cpus.clone().unwrap_or_default().to_string().into()));
    let features = [
        (id::HOSTNAME, Some(Feature::Text(host))),
        (id::OSRELEASE, Some(Feature::Text(release))),
        (id::ARCH, Some(Feature::Text(architecture))),
        (id::NRCPUS, Some(Feature::CpuCount { available: available as u32, online: online.len() as u32 })),
        (
            id::CPUDESC,
            value(&cpuinfo, "model name")
                .map(|name| Feature::Text(name.split_whitespace().collect::<Vec<_>>().join(" ").into())),
        ),
        (id::CPUID, cpu_id(&cpuinfo).map(|id| Feature::Text(id.into()))),
        (id::TOTAL_MEM, kilobytes(&meminfo, "MemTotal").map(Feature::Number)),
        (id::CPU_TOPOLOGY, Some(Feature::CpuTopology(topology(online, available)))),
        (id::NUMA_TOPOLOGY, Some(numa_nodes()).filter(|nodes| !nodes.is_empty()).map(Feature::NumaNodes)),
        (
            id::PMU_MAPPINGS,
            Some(Feature::Pmus(catalog.pmus.iter().map(|pmu| (pmu.kind, pmu.name.clone().into())).collect())),
        ),
        (id::CLN_SIZE, caches.first().map(|cache| Feature::Number(cache.line_size.into()))),
        (id::CACHE, (!caches.is_empty()).then_some(Feature::Caches(caches))),
        (id::MEM_TOPOLOGY, memory_blocks().map(Feature::MemoryTopology)),
        (id::CPU_PMU_CAPS, capabilities(true)),
        (id::PMU_CAPS, capabilities(false)),
        (id::HYBRID_TOPOLOGY, catalog.is_hybrid().then(|| Feature::HybridCpus(cores.collect()))),
        (
            id::E_MACHINE,
            elf_machine().map(|machine| Feature::ElfMachine { machine: machine.into(), flags: 0 }),
        ),
    ];
    features.into_iter().filter_map(|(id, feature)| Some((id, feature?))).collect()
}

/// The start of `/proc/cpuinfo`. The kernel asks each CPU for its frequency to write all of it.
fn first_cpu_info() -> String {
    let mut start = vec![0; 1024];
    let size = File::open("/proc/cpuinfo").and_then(|mut file| file.read(&mut start)).unwrap_or(0);
    String::from_utf8_lossy(&start[..size]).into_owned()
}

fn cpu_id(cpuinfo: &str) -> Option<String> {
    let x86: Option<Vec<_>> =
        ["vendor_id", "cpu family", "model", "stepping"].iter().map(|key| value(cpuinfo, key)).collect();
    x86.map(|parts| parts.join(",")).or_else(|| text(format!("{CPUS}/cpu0/regs/identification/midr_el1")))
}

fn elf_machine() -> Option<u16> {
    match std::env::consts::ARCH {
        "x86" => Some(object::elf::EM_386),
        "x86_64" => Some(object::elf::EM_X86_64),
        "aarch64" => Some(object::elf::EM_AARCH64),
        _ => None,
    }
}

fn kilobytes(meminfo: &str, key: &str) -> Option<u64> {
    value(meminfo, key)?.strip_suffix(" kB")?.parse().ok()
}

fn topology(online: &[i32], available: i32) -> CpuTopology {
    let distinct = |file: &str| {
        let mut lists: Vec<Text> = Vec::new();
        for list in online.iter().filter_map(|cpu| text(format!("{CPUS}/cpu{cpu}/topology/{file}"))) {
            if !lists.iter().any(|known| known == list.as_bytes()) {
                lists.push(list.into());
            }
        }
        lists
    };
    let place = |cpu| {
        let id = |file: &str| number(format!("{CPUS}/cpu{cpu}/topology/{file}")).unwrap_or(-1);
        CpuPlace { core: id("core_id"), die: id("die_id"), socket: id("physical_package_id") }
    };
    CpuTopology {
        sockets: distinct("core_siblings_list"),
        dies: distinct("die_cpus_list"),
        threads: distinct("thread_siblings_list"),
        places: (0..available).map(place).collect(),
    }
}

fn numa_nodes() -> Vec<NumaNode> {
    let node = |node: i32| {
        let meminfo = text(format!("{NODES}/node{node}/meminfo"))?;
        Some(NumaNode {
            number: node as u32,
            total_memory: kilobytes(&meminfo, &format!("Node {node} MemTotal"))?,
            free_memory: kilobytes(&meminfo, &format!("Node {node} MemFree"))?,
            cpus: text(format!("{NODES}/node{node}/cpulist"))?.into(),
        })
    };
    numbered(NODES, "node").into_iter().filter_map(node).collect()
}

fn caches(online: &[i32]) -> Vec<Cache> {
    let mut caches = Vec::new();
    for &cpu in online {
        let folder = format!("{CPUS}/cpu{cpu}/cache");
        caches.extend(
            numbered(&folder, "index")
                .into_iter()
                .filter_map(|index| cache(Path::new(&format!("{folder}/index{index}")), cpu)),
        );
    }
    caches.sort_by_key(|cache| cache.level);
    caches
}

/// `None` unless `cpu` is the first of those that share the cache.
fn cache(folder: &Path, cpu: i32) -> Option<Cache> {
    let cpus = text(folder.join("shared_cpu_list"))?;
    CpuSet::from_list(&cpus)?.iter().next().filter(|&first| first == cpu)?;
    Some(Cache {
        level: number(folder.join("level"))?,
        line_size: number(folder.join("coherency_line_size"))?,
        sets: number(folder.join("number_of_sets"))?,
        ways: number(folder.join("ways_of_associativity"))?,
        kind: text(folder.join("type"))?.into(),
        size: text(folder.join("size"))?.into(),
        cpus: cpus.into(),
    })
}

fn memory_blocks() -> Option<MemoryTopology> {
    let block_size = u64::from_str_radix(&text("/sys/devices/system/memory/block_size_bytes")?, 16).ok()?;
    let blocks = |node: i32| {
        let blocks: Vec<_> =
            files::numbered(format!("{NODES}/node{node}"), "memory").iter().map(i32::to_string).collect();
        Some((node as u64, CpuSet::from_list(&blocks.join(","))?))
    };
    Some(MemoryTopology {
        block_size,
        nodes: numbered(NODES, "node").into_iter().map(blocks).collect::<Option<_>>()?,
    })
}
