//! The one screen of `mem report --summary`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferf_data::data_source::Aspect;
use ferf_mem::{Accessor, ContendedLine, Latencies, Traffic};
use ferf_report::Rows;
use ferf_text::{Put, memory, percent, put};

const MOST_LEVELS: usize = 10;
const MOST_LINES: usize = 4;
const MOST_FUNCTIONS: usize = 3;

/// `None` if there are neither loads nor stores.
pub fn summary(rows: &Rows) -> Option<Vec<u8>> {
    let Traffic { loads, stores, .. } = ferf_mem::traffic(rows);
    if loads + stores == 0 {
        return None;
    }
    let mut out = Vec::new();
    put!(&mut out, "Sampled {loads} loads and {stores} stores. Latencies are in cycles.\n");
    if loads != 0 {
        put_levels(&mut out, rows);
    }
    let (lines, count) = ferf_mem::contended_lines(rows, MOST_LINES);
    if count == 0 {
        out.put(b"\nNo cache line was contended: none came from another core, and none that threads share was written.\n");
    } else {
        put!(
            &mut out,
            "\nContended cache lines ({} of {count}), and the code that touches them\n",
            lines.len()
        );
        out.put(b" Snooped    Loads   Stores  Latency\n");
        lines.iter().for_each(|line| put_line(&mut out, line));
    }
    Some(out)
}

fn put_levels(out: &mut Vec<u8>, rows: &Rows) {
    let mut by_name = BTreeMap::<Vec<u8>, Latencies>::new();
    let mut all = Latencies::default();
    for (level, latencies) in ferf_mem::levels(rows) {
        let mut name = Vec::new();
        memory::put_aspect(&mut name, level, Aspect::Level);
        by_name.entry(name).or_default().merge(&latencies);
        all.merge(&latencies);
    }
    let mut levels = Vec::from_iter(by_name.iter().map(|(name, latencies)| (&name[..], latencies)));
    levels.sort_by_key(|level| Reverse(level.1.total()));
    levels.truncate(MOST_LEVELS);
    levels.sort_by_key(|level| level.1.percentile(50));
    levels.push((b"All", &all));
    let width = levels.iter().map(|level| level.0.len()).fold(17, usize::max);
    put!(out, "\n{:width$}", "Loads served from");
    out.put(b"    Loads   Share   Waiting     p50     p90     p99     max\n");
    for (name, latencies) in levels {
        out.put_left(name, width);
        let share = percent(latencies.count(), all.count());
        put!(out, " {:8} {share:6.1}% {:8.1}%", latencies.count(), percent(latencies.total(), all.total()));
        for hundredths in [50, 90, 99, 100] {
            put!(out, " {:7}", latencies.percentile(hundredths));
        }
        out.push(b'\n');
    }
}

fn put_traffic(out: &mut Vec<u8>, Traffic { snooped, latency, stores, loads }: Traffic) {
    put!(out, "{snooped:8} {loads:8} {stores:8} {:8}  ", latency / (loads + stores).max(1));
}

fn put_line(out: &mut Vec<u8>, line: &ContendedLine) {
    put_traffic(out, line.traffic);
    put!(out, "{:#x}, {} thread{}", line.address, line.threads, if line.threads == 1 { "" } else { "s" });
    for variable in &line.variables {
        out.put(&[b", ", *variable].concat());
    }
    out.push(b'\n');
    for Accessor { name, traffic, offsets } in line.functions.iter().take(MOST_FUNCTIONS) {
        put_traffic(out, *traffic);
        out.put(&[b"  ", &name[..], b" at"].concat());
        offsets.iter().take(4).for_each(|offset| put!(out, " +{offset}"));
        out.put(if offsets.len() > 4 { b" ...\n" } else { b"\n" });
    }
}
