//! `ferf mem report --summary`: where loads were served from, how long they took, and which cache lines
//! threads fight over.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ferf_data::data_source::{Aspect, DataSource, bit};
use ferf_report::source;
use ferf_report::{Aggregated, End, Mode, NONE, Part, Plan, Rows, Sum};
use foldhash::{HashMap, HashSet};

use crate::Failure;
use crate::output::Page;
use crate::reporting::{self, Options};
use ferf_text::percent;
use ferf_text::{Put, memory, put};

const MOST_LEVELS: usize = 10;
const MOST_LINES: usize = 4;
const MOST_FUNCTIONS: usize = 3;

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

fn accesses(profile: &Rows) -> impl Iterator<Item = Access> {
    profile.entries().filter(|&entry| !profile.is_filtered(entry)).filter_map(|entry| {
        let &[.., operation, level, snoop, latency, address, pid, tid, function] = profile.row(entry) else {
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
            count: profile.sum(entry, Sum::Samples),
        })
    })
}

pub fn run(mut options: Options) -> Result<(), Failure> {
    let session = options.input.session()?;
    let (hides_unresolved, symbol_filter) =
        (options.table.hides_unresolved, options.table.symbol_filter.clone());
    let plan =
        Plan { mode: Mode::Memory, parts: PARTS.into(), hides_unresolved, symbol_filter, ..Plan::default() };
    let Aggregated { rows: profile, summary, tally, result } =
        reporting::aggregate(session, plan, &mut options)?;
    reporting::conclude(&summary, &tally, &options);
    let result = result.map_err(Failure::from);

    let count = |flag| accesses(&profile).filter(|it| it.source.has(flag)).map(|it| it.count).sum::<u64>();
    let (loads, stores) = (count(bit::LOAD), count(bit::STORE));
    if loads + stores == 0 {
        return result.and(Err(Failure::new(format_args!(
            "{}: it has no samples of loads or stores; record with `ferf mem record`",
            options.input.path().display()
        ))));
    }
    let mut out =
        format!("Sampled {loads} loads and {stores} stores. Latencies are in cycles.\n").into_bytes();
    put_levels(&mut out, &profile);
    put_contended_lines(&mut out, &profile);
    Page::open(false)?.write(&out).and(result)
}

/// How many samples had each latency.
#[derive(Default)]
struct Latencies(BTreeMap<u64, u64>);

impl Latencies {
    fn count(&self) -> u64 {
        self.0.values().sum()
    }

    fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, (latency, count)| sum.saturating_add(latency.saturating_mul(*count)))
    }

    /// The least latency that at least this many in a hundred samples do not exceed.
    fn percentile(&self, hundredths: u64) -> u64 {
        let (rank, mut seen) = ((self.count() * hundredths).div_ceil(100), 0);
        let reaches = |&(_, count): &(&u64, &u64)| {
            seen += count;
            seen >= rank
        };
        self.0.iter().find(reaches).map_or(0, |(&latency, _)| latency)
    }
}

fn put_levels(out: &mut Vec<u8>, profile: &Rows) {
    let mut counts: HashMap<(DataSource, u64), u64> = HashMap::default();
    for load in accesses(profile).filter(|access| access.source.has(bit::LOAD)) {
        *counts.entry((load.source.only(Aspect::Level), load.latency)).or_default() += load.count;
    }
    let (mut levels, mut all) = (BTreeMap::<Vec<u8>, Latencies>::new(), Latencies::default());
    for ((level, latency), count) in counts {
        let mut name = Vec::new();
        memory::put_aspect(&mut name, level, Aspect::Level);
        for latencies in [levels.entry(name).or_default(), &mut all] {
            *latencies.0.entry(latency).or_default() += count;
        }
    }
    if levels.is_empty() {
        return;
    }
    let mut levels = Vec::from_iter(levels);
    levels.sort_by_key(|level| Reverse(level.1.total()));
    levels.truncate(MOST_LEVELS);
    levels.sort_by_key(|level| level.1.percentile(50));
    let width = levels.iter().map(|level| level.0.len()).fold(17, usize::max);
    put!(
        out,
        "\n{:width$}    Loads   Share   Waiting     p50     p90     p99     max\n",
        "Loads served from"
    );
    for (name, latencies) in
        levels.iter().map(|(name, latencies)| (&name[..], latencies)).chain([(&b"All"[..], &all)])
    {
        out.put_left(name, width);
        let (share, waiting) =
            (percent(latencies.count(), all.count()), percent(latencies.total(), all.total()));
        put!(out, " {:8} {share:6.1}% {waiting:8.1}%", latencies.count());
        [50, 90, 99, 100]
            .into_iter()
            .for_each(|hundredths| put!(out, " {:7}", latencies.percentile(hundredths)));
        out.push(b'\n');
    }
}

/// Ordered by how contended it is.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Traffic {
    /// Loads that found the line in another core's cache.
    snooped: u64,
    latency: u64,
    stores: u64,
    loads: u64,
}

impl Traffic {
    fn add(&mut self, access: &Access) {
        let count_if = |holds: bool| if holds { access.count } else { 0 };
        self.snooped += count_if(access.source.is_from_other_core());
        self.loads += count_if(access.source.has(bit::LOAD));
        self.stores += count_if(access.source.has(bit::STORE));
        self.latency = self.latency.saturating_add(access.latency.saturating_mul(access.count));
    }

    fn put(&self, out: &mut Vec<u8>) {
        let mean = self.latency / (self.loads + self.stores).max(1);
        put!(out, "{:8} {:8} {:8} {mean:8}  ", self.snooped, self.loads, self.stores);
    }
}

/// A line is contended if a load found it in another core's cache, or if it was written and threads share it.
fn put_contended_lines(out: &mut Vec<u8>, profile: &Rows) {
    let touching = || accesses(profile).filter(|it| it.address != 0 && it.source.is_access());
    let mut lines: HashMap<_, (Traffic, i32, bool)> = HashMap::default();
    for access in touching() {
        let (traffic, first_thread, is_shared) =
            lines.entry(access.line()).or_insert((Traffic::default(), access.tid, false));
        traffic.add(&access);
        *is_shared |= access.tid != *first_thread;
    }
    lines.retain(|_, (traffic, _, is_shared)| traffic.snooped > 0 || (*is_shared && traffic.stores > 0));
    let mut hottest = Vec::from_iter(lines.into_iter().map(|(line, (traffic, ..))| (Reverse(traffic), line)));
    if hottest.is_empty() {
        return out.put(b"\nNo cache line was contended: none came from another core, and none that threads share was written.\n");
    }
    hottest.sort_unstable();
    put!(
        out,
        "\nContended cache lines ({} of {}), and the code that touches them\n",
        hottest.len().min(MOST_LINES),
        hottest.len()
    );
    out.put(b" Snooped    Loads   Stores  Latency\n");
    hottest.truncate(MOST_LINES);
    let shown = Vec::from_iter(touching().filter(|access| hottest.iter().any(|hot| hot.1 == access.line())));
    for (Reverse(traffic), line) in hottest {
        traffic.put(out);
        put_line(out, profile, line.0, &Vec::from_iter(shown.iter().filter(|access| access.line() == line)));
    }
}

fn put_line(out: &mut Vec<u8>, profile: &Rows, address: u64, accesses: &[&Access]) {
    let name =
        |function: u32| (function != NONE).then(|| profile.text(profile.function(function).name)).flatten();
    let threads = HashSet::from_iter(accesses.iter().map(|access| access.tid)).len();
    put!(out, "{address:#x}, {threads} thread{}", if threads == 1 { "" } else { "s" });
    for variable in
        BTreeSet::from_iter(accesses.iter().filter_map(|access| name(profile.origin(access.entry).data)))
    {
        out.put(&[b", ", variable].concat());
    }
    out.push(b'\n');

    let mut functions: BTreeMap<Vec<u8>, (Traffic, BTreeSet<u64>)> = BTreeMap::new();
    for access in accesses {
        let bare = || format!("{:#x}", profile.function(access.function).start).into_bytes();
        let (traffic, offsets) =
            functions.entry(name(access.function).map_or_else(bare, <[u8]>::to_vec)).or_default();
        traffic.add(access);
        offsets.insert(access.address - address);
    }
    let mut functions = Vec::from_iter(functions);
    functions.sort_by_key(|function| Reverse(function.1.0));
    for (name, (traffic, offsets)) in functions.into_iter().take(MOST_FUNCTIONS) {
        traffic.put(out);
        out.put(&[b"  ", &name[..], b" at"].concat());
        offsets.iter().take(4).for_each(|offset| put!(out, " +{offset}"));
        out.put(if offsets.len() > 4 { b" ...\n" } else { b"\n" });
    }
}
