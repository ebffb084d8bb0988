//! Header features: what the recorder noted about the machine and the run.

mod bpf;
mod build_id;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use bpf::{BpfFunction, BpfProgram, Btf};
pub use build_id::FileBuildId;
pub use topology::{Cache, CpuDomains, CpuPlace, CpuTopology, Domain, MemoryTopology, NumaNode};

use crate::bytes::Cursor;
use crate::{Attr, Endian, Malformed};

/// Feature numbers: bits in a file's header, and ids in a pipe's feature records.
pub mod id {
    macro_rules! features {
        ($($name:ident = $value:literal,)*) => {
            $(pub const $name: u32 = $value;)*

            /// The name of each feature that we know, by number.
            pub const NAMES: &[&str] = &["RESERVED", $(stringify!($name)),*];
        };
    }

    features! {
        TRACING_DATA = 1, BUILD_ID = 2, HOSTNAME = 3, OSRELEASE = 4, VERSION = 5, ARCH = 6, NRCPUS = 7,
        CPUDESC = 8, CPUID = 9, TOTAL_MEM = 10, CMDLINE = 11, EVENT_DESC = 12, CPU_TOPOLOGY = 13,
        NUMA_TOPOLOGY = 14, BRANCH_STACK = 15, PMU_MAPPINGS = 16, GROUP_DESC = 17, AUXTRACE = 18, STAT = 19,
        CACHE = 20, SAMPLE_TIME = 21, MEM_TOPOLOGY = 22, CLOCKID = 23, DIR_FORMAT = 24, BPF_PROG_INFO = 25,
        BPF_BTF = 26, COMPRESSED = 27, CPU_PMU_CAPS = 28, CLOCK_DATA = 29, HYBRID_TOPOLOGY = 30,
        PMU_CAPS = 31, CPU_DOMAIN_INFO = 32, E_MACHINE = 33, CLN_SIZE = 34,
    }
}

/// A name from a recording. It need not be UTF-8.
pub type Text = Vec<u8>;

/// The contents of one feature.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Feature {
    /// The tracepoint formats, for `ferf-tracepoint`.
    TracingData(Arc<[u8]>),
    BuildIds(Vec<FileBuildId>),
    /// The host name, OS release, perf version, architecture, CPU description or CPU id.
    Text(Text),
    CpuCount {
        available: u32,
        online: u32,
    },
    /// Total memory in kB, the clock's resolution, the directory format's version or the cache line size.
    Number(u64),
    CommandLine(Vec<Text>),
    Events(Vec<EventDescription>),
    CpuTopology(CpuTopology),
    NumaNodes(Vec<NumaNode>),
    /// Each PMU's event type and name.
    Pmus(Vec<(u32, Text)>),
    Groups(Vec<Group>),
    Caches(Vec<Cache>),
    SampleTimes {
        first: u64,
        last: u64,
    },
    MemoryTopology(MemoryTopology),
    BpfPrograms(Vec<BpfProgram>),
    BpfTypes(Vec<Btf>),
    Compression {
        method: u32,
        level: u32,
        ratio: u32,
    },
    PmuCapabilities(Vec<PmuCapabilities>),
    Clock(Clock),
    /// Each core PMU's name and CPU list.
    HybridCpus(Vec<(Text, Text)>),
    CpuDomains(CpuDomains),
    ElfMachine {
        machine: u32,
        flags: u32,
    },
    /// A feature whose presence is all that it says, or one that is newer than we are.
    Present,
}

/// An event as the recorder described it when it finished.
#[derive(Debug, Clone)]
pub struct EventDescription {
    pub attr: Attr,
    pub name: Text,
    pub ids: Vec<u64>,
}

/// Events that were scheduled together: `size` events from the one at index `leader`.
#[derive(Debug, Clone)]
pub struct Group {
    /// Empty for an anonymous group.
    pub name: Text,
    pub leader: u32,
    pub size: u32,
}

/// What a PMU's `caps` folder in sysfs held.
#[derive(Debug, Clone)]
pub struct PmuCapabilities {
    pub pmu: Text,
    pub values: Vec<(Text, Text)>,
}

/// One moment on both the recording's clock and the wall clock, in nanoseconds.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub id: u32,
    pub wall_time: u64,
    pub clock_time: u64,
}

/// The features of a recording, by number.
#[derive(Debug, Clone, Default)]
pub struct Features(BTreeMap<u32, Arc<Feature>>);

impl From<BTreeMap<u32, Feature>> for Features {
    fn from(features: BTreeMap<u32, Feature>) -> Features {
        Features(features.into_iter().map(|(id, feature)| (id, Arc::new(feature))).collect())
    }
}

impl Features {
    /// Parses a feature and keeps it, in place of any earlier one of its number.
    pub(crate) fn read(&mut self, id: u32, bytes: &[u8], endian: Endian) -> Result<(), Malformed> {
        let feature = self.parse(id, &mut Cursor::new(bytes, endian)).map_err(|fault| {
            fault.within(format_args!("header feature {}", id::NAMES.get(id as usize).unwrap_or(&"?")))
        })?;
        self.0.insert(id, Arc::new(feature));
        Ok(())
    }

    fn parse(&self, id: u32, c: &mut Cursor) -> Result<Feature, Malformed> {
        let (available, online) = self.cpu_count().unwrap_or_default();
        Ok(match id {
            id::TRACING_DATA => Feature::TracingData(c.rest().into()),
            id::BUILD_ID => Feature::BuildIds(build_id::parse_table(c)?),
            // Some old recorders leave the section empty when they know nothing.
            id::HOSTNAME | id::OSRELEASE | id::VERSION | id::ARCH | id::CPUDESC | id::CPUID => {
                Feature::Text(if c.rest().is_empty() { Text::new() } else { c.sized_string()? })
            }
            id::NRCPUS => Feature::CpuCount { available: c.u32()?, online: c.u32()? },
            id::TOTAL_MEM | id::CLOCKID | id::DIR_FORMAT => Feature::Number(c.u64()?),
            id::CLN_SIZE => Feature::Number(c.u32()?.into()),
            id::CMDLINE => Feature::CommandLine(c.list(Cursor::sized_string)?),
            id::EVENT_DESC => Feature::Events(event_descriptions(c)?),
            id::CPU_TOPOLOGY => Feature::CpuTopology(CpuTopology::parse(c, available)?),
            id::NUMA_TOPOLOGY => Feature::NumaNodes(c.list(NumaNode::parse)?),
            id::PMU_MAPPINGS => Feature::Pmus(c.list(|c| Ok((c.u32()?, c.sized_string()?)))?),
            id::GROUP_DESC => Feature::Groups(c.list(group)?),
            id::CACHE => Feature::Caches(Cache::parse_all(c)?),
            id::SAMPLE_TIME => Feature::SampleTimes { first: c.u64()?, last: c.u64()? },
            id::MEM_TOPOLOGY => Feature::MemoryTopology(MemoryTopology::parse(c)?),
            id::BPF_PROG_INFO => Feature::BpfPrograms(c.list(BpfProgram::parse)?),
            id::BPF_BTF => Feature::BpfTypes(c.list(Btf::parse)?),
            id::COMPRESSED => {
                let _version = c.u32()?;
                Feature::Compression { method: c.u32()?, level: c.u32()?, ratio: c.u32()? }
            }
            id::CPU_PMU_CAPS => Feature::PmuCapabilities(vec![PmuCapabilities {
                values: c.list(pair)?,
                pmu: b"cpu".to_vec(),
            }]),
            id::PMU_CAPS => Feature::PmuCapabilities(
                c.list(|c| Ok(PmuCapabilities { values: c.list(pair)?, pmu: c.sized_string()? }))?,
            ),
            id::CLOCK_DATA => {
                expect_version_1(c.u32()?.into())?;
                Feature::Clock(Clock { id: c.u32()?, wall_time: c.u64()?, clock_time: c.u64()? })
            }
            id::HYBRID_TOPOLOGY => Feature::HybridCpus(c.list(pair)?),
            id::CPU_DOMAIN_INFO => Feature::CpuDomains(CpuDomains::parse(c, online)?),
            id::E_MACHINE => Feature::ElfMachine { machine: c.u32()?, flags: c.u32()? },
            _ => Feature::Present,
        })
    }

    /// The feature with this [`id`].
    pub fn get(&self, id: u32) -> Option<&Feature> {
        self.0.get(&id).map(|feature| &**feature)
    }

    /// Whether the feature with this [`id`] is there.
    pub fn has(&self, id: u32) -> bool {
        self.0.contains_key(&id)
    }

    /// Every feature, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &Feature)> {
        self.0.iter().map(|(&id, feature)| (id, &**feature))
    }

    /// A feature that is one string, such as [`id::ARCH`].
    pub fn text(&self, id: u32) -> Option<&[u8]> {
        match self.get(id)? {
            Feature::Text(text) => Some(text),
            _ => None,
        }
    }

    /// How many CPUs were available, and how many online.
    pub fn cpu_count(&self) -> Option<(u32, u32)> {
        match *self.get(id::NRCPUS)? {
            Feature::CpuCount { available, online } => Some((available, online)),
            _ => None,
        }
    }

    /// The times of the first and the last sample.
    pub fn sample_times(&self) -> Option<(u64, u64)> {
        match *self.get(id::SAMPLE_TIME)? {
            Feature::SampleTimes { first, last } => Some((first, last)),
            _ => None,
        }
    }

    /// What ties the recording's clock to the wall clock.
    pub fn clock(&self) -> Option<Clock> {
        match *self.get(id::CLOCK_DATA)? {
            Feature::Clock(clock) => Some(clock),
            _ => None,
        }
    }

    /// The table of build ids.
    pub fn build_ids(&self) -> &[FileBuildId] {
        match self.get(id::BUILD_ID) {
            Some(Feature::BuildIds(table)) => table,
            _ => &[],
        }
    }

    /// The groups of events.
    pub fn groups(&self) -> &[Group] {
        match self.get(id::GROUP_DESC) {
            Some(Feature::Groups(groups)) => groups,
            _ => &[],
        }
    }

    /// Each PMU's event type and name.
    pub fn pmus(&self) -> &[(u32, Text)] {
        match self.get(id::PMU_MAPPINGS) {
            Some(Feature::Pmus(pmus)) => pmus,
            _ => &[],
        }
    }

    /// A numeric capability of the first PMU that has it, such as `branches`.
    pub fn pmu_capability(&self, name: &str) -> Option<u32> {
        let pmus = [id::CPU_PMU_CAPS, id::PMU_CAPS].into_iter().flat_map(|id| match self.get(id) {
            Some(Feature::PmuCapabilities(pmus)) => pmus.as_slice(),
            _ => &[],
        });
        let (_, value) = pmus.flat_map(|pmu| &pmu.values).find(|(key, _)| key == name.as_bytes())?;
        std::str::from_utf8(value).ok()?.trim().parse().ok()
    }
}

fn pair(c: &mut Cursor) -> Result<(Text, Text), Malformed> {
    Ok((c.sized_string()?, c.sized_string()?))
}

fn group(c: &mut Cursor) -> Result<Group, Malformed> {
    let name = Some(c.sized_string()?).filter(|name| name != b"{anon_group}").unwrap_or_default();
    Ok(Group { name, leader: c.u32()?, size: c.u32()? })
}

fn event_descriptions(c: &mut Cursor) -> Result<Vec<EventDescription>, Malformed> {
    let (count, attr_size) = (c.u32()?, c.u32()?);
    c.repeat(count.into(), |c| {
        let (mut attr, length) = Attr::parse(c.take(attr_size.into())?, c.endian())?;
        attr.size = length as u32;
        let (ids, name) = (c.u32()?, c.sized_string()?);
        Ok(EventDescription { attr, name, ids: c.words(ids.into())?.iter().collect() })
    })
}

fn expect_version_1(version: u64) -> Result<(), Malformed> {
    match version {
        1 => Ok(()),
        _ => Err(Malformed::new(format_args!("it has the unknown version {version}"))),
    }
}
