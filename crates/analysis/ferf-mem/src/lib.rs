//! Where loads were served from, how long they took, and which cache lines threads fight over.
//!
//! All of it is read from rows that were added up by [`plan`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ferf_data::data_source::{Aspect, DataSource, bit};
use ferf_report::source;
use ferf_report::{End, Mode, NONE, Part, Plan, Rows, Sum};
use foldhash::{HashMap, HashSet};

const PARTS: [Part; 8] = [
    Part::Source(Aspect::Operation),
    Part::Source(Aspect::Level),
    Part::Source(Aspect::Snoop),
    Part::Weight,
    Part::DataAddress,
    Part::Pid,
    Part::Tid,
    Part::Function(End::Code),
];

/// Samples that are alike in all of [`PARTS`].
struct Access {
    entry: u32,
    source: DataSource,
    latency: u64,
    address: u64,
    /// Whose address it is: a process's, or with `None` the kernel's.
    pid: Option<i32>,
    tid: i32,
    function: u32,
    count: u64,
}

impl Access {
    fn line(&self) -> (u64, Option<i32>) {
        (self.address & !(source::CACHE_LINE - 1), self.pid)
    }
}

fn accesses(rows: &Rows) -> impl Iterator<Item = Access> {
    rows.entries().filter(|&entry| !rows.is_filtered(entry)).filter_map(|entry| {
        let &[.., operation, level, snoop, latency, address, pid, tid, function] = rows.row(entry) else {
            return None;
        };
        Some(Access {
            entry,
            source: DataSource(operation | level | snoop),
            latency,
            address,
            pid: (address >> 55 & 1 == 0).then_some(pid as i32),
            tid: tid as i32,
            function: function as u32,
            count: rows.sum(entry, Sum::Samples),
        })
    })
}

pub fn plan() -> Plan {
    Plan { mode: Mode::Memory, parts: PARTS.into(), ..Plan::default() }
}

/// The sum of all accesses.
pub fn traffic(rows: &Rows) -> Traffic {
    let mut traffic = Traffic::default();
    accesses(rows).for_each(|access| traffic.add(&access));
    traffic
}

/// How many samples had each latency.
#[derive(Default)]
pub struct Latencies(BTreeMap<u64, u64>);

impl Latencies {
    pub fn merge(&mut self, other: &Latencies) {
        for (&latency, count) in &other.0 {
            *self.0.entry(latency).or_default() += count;
        }
    }

    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, (latency, count)| sum.saturating_add(latency.saturating_mul(*count)))
    }

    /// The least latency that at least this many in a hundred samples do not exceed.
    pub fn percentile(&self, hundredths: u64) -> u64 {
        let (rank, mut seen) = ((self.count() * hundredths).div_ceil(100), 0);
        let reaches = |&(_, count): &(&u64, &u64)| {
            seen += count;
            seen >= rank
        };
        self.0.iter().find(reaches).map_or(0, |(&latency, _)| latency)
    }
}

/// The latencies of the loads that each level served.
pub fn levels(rows: &Rows) -> HashMap<DataSource, Latencies> {
    let mut levels: HashMap<DataSource, Latencies> = HashMap::default();
    for load in accesses(rows).filter(|access| access.source.has(bit::LOAD)) {
        *levels.entry(load.source.only(Aspect::Level)).or_default().0.entry(load.latency).or_default() +=
            load.count;
    }
    levels
}

/// Ordered by how contended it is.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traffic {
    /// Loads that found the line in another core's cache.
    pub snooped: u64,
    /// The sum, in cycles.
    pub latency: u64,
    pub stores: u64,
    pub loads: u64,
}

impl Traffic {
    fn add(&mut self, access: &Access) {
        let count_if = |holds: bool| if holds { access.count } else { 0 };
        self.snooped += count_if(access.source.is_from_other_core());
        self.loads += count_if(access.source.has(bit::LOAD));
        self.stores += count_if(access.source.has(bit::STORE));
        self.latency = self.latency.saturating_add(access.latency.saturating_mul(access.count));
    }
}

/// A cache line that a load found in another core's cache, or that was written and that threads share.
pub struct ContendedLine<'a> {
    pub address: u64,
    pub traffic: Traffic,
    pub threads: usize,
    pub variables: BTreeSet<&'a [u8]>,
    /// The busiest first.
    pub functions: Vec<Accessor>,
}

/// A function that touches a line.
#[derive(Default)]
pub struct Accessor {
    /// Its address, if it has no name.
    pub name: Vec<u8>,
    pub traffic: Traffic,
    /// Where in the line, in bytes.
    pub offsets: BTreeSet<u64>,
}

/// The `most` lines that are most contended, and how many are in all.
pub fn contended_lines(rows: &Rows, most: usize) -> (Vec<ContendedLine<'_>>, usize) {
    let touching = || accesses(rows).filter(|it| it.address != 0 && it.source.is_access());
    let mut lines: HashMap<_, (Traffic, i32, bool)> = HashMap::default();
    for access in touching() {
        let (traffic, first_thread, is_shared) =
            lines.entry(access.line()).or_insert((Traffic::default(), access.tid, false));
        traffic.add(&access);
        *is_shared |= access.tid != *first_thread;
    }
    lines.retain(|_, (traffic, _, is_shared)| traffic.snooped > 0 || (*is_shared && traffic.stores > 0));
    let count = lines.len();
    let mut hottest = Vec::from_iter(lines.into_iter().map(|(line, (traffic, ..))| (Reverse(traffic), line)));
    hottest.sort_unstable();
    hottest.truncate(most);
    let shown = Vec::from_iter(touching().filter(|access| hottest.iter().any(|hot| hot.1 == access.line())));
    let described = hottest.into_iter().map(|(Reverse(traffic), line)| {
        describe(rows, line.0, traffic, &Vec::from_iter(shown.iter().filter(|it| it.line() == line)))
    });
    (described.collect(), count)
}

fn describe<'a>(rows: &'a Rows, address: u64, traffic: Traffic, accesses: &[&Access]) -> ContendedLine<'a> {
    let name_of = |function| if function == NONE { None } else { rows.text(rows.function(function).name) };
    let mut functions: BTreeMap<Vec<u8>, Accessor> = BTreeMap::new();
    for access in accesses {
        let bare = || format!("{:#x}", rows.function(access.function).start).into_bytes();
        let name = name_of(access.function).map_or_else(bare, <[u8]>::to_vec);
        let function = functions.entry(name.clone()).or_insert(Accessor { name, ..Accessor::default() });
        function.traffic.add(access);
        function.offsets.insert(access.address - address);
    }
    let mut functions = Vec::from_iter(functions.into_values());
    functions.sort_by_key(|function| Reverse(function.traffic));
    let threads = HashSet::from_iter(accesses.iter().map(|access| access.tid)).len();
    let variables = accesses.iter().filter_map(|access| name_of(rows.origin(access.entry).data)).collect();
    ContendedLine { address, traffic, threads, variables, functions }
}
