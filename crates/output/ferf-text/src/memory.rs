//! A sample's `data_src` in perf's words.

use ferf_data::data_source::bit::*;
use ferf_data::data_source::{Aspect, DataSource};

use super::{Put, padded_hex, put};

/// perf cuts the text here.
const LONGEST: usize = 99;

/// The `data_src` column, without its padding: the value and what it means. A recording has few distinct values.
#[derive(Default)]
pub struct DataSourceTexts(foldhash::HashMap<DataSource, Vec<u8>>);

impl DataSourceTexts {
    #[inline]
    pub fn get(&mut self, source: Option<DataSource>) -> &[u8] {
        if self.0.len() >= 1 << 12 {
            self.0.clear();
        }
        self.0.entry(source.unwrap_or(DataSource::UNKNOWN)).or_insert_with_key(|&source| {
            let mut text = padded_hex(source.0).to_vec();
            text.push(b' ');
            put_meaning(&mut text, source);
            text.truncate(LONGEST);
            text
        })
    }
}

/// The value's parts in words.
pub fn put_meaning(out: &mut Vec<u8>, source: DataSource) {
    use Aspect::*;
    for (heading, aspect) in
        [("OP", Operation), ("LVL", Level), ("SNP", Snoop), ("TLB", Tlb), ("LCK", Lock), ("BLK", Blocked)]
    {
        put!(out, "|{heading} ");
        put_aspect(out, source, aspect);
    }
}

type Names = &'static [(u64, &'static str)];

#[rustfmt::skip]
const LEVELS: Names = &[
    (L1, "L1"), (FILL_BUFFER, "LFB/MAB"), (L2, "L2"), (L3, "L3"), (LOCAL_RAM, "Local RAM"),
    (RAM_1_HOP, "Remote RAM (1 hop)"), (RAM_2_HOPS, "Remote RAM (2 hops)"), (CACHE_1_HOP, "Remote Cache (1 hop)"),
    (CACHE_2_HOPS, "Remote Cache (2 hops)"), (IO, "I/O"), (UNCACHED, "Uncached"),
];
#[rustfmt::skip]
const SNOOPS: Names = &[
    (SNOOP_NA, "N/A"), (SNOOP_NONE, "None"), (SNOOP_HIT, "Hit"), (SNOOP_MISS, "Miss"), (SNOOP_MODIFIED, "HitM"),
    (SNOOP_FORWARDED, "Fwd"), (SNOOP_PEER, "Peer"),
];
const OPERATIONS: Names =
    &[(OP_NA, "N/A"), (LOAD, "LOAD"), (STORE, "STORE"), (PREFETCH, "PFETCH"), (EXECUTE, "EXEC")];
const TLBS: Names =
    &[(TLB_NA, "N/A"), (TLB_L1, "L1"), (TLB_L2, "L2"), (TLB_WALKER, "Walker"), (TLB_FAULT, "Fault")];

/// One part in words.
pub fn put_aspect(out: &mut Vec<u8>, source: DataSource, aspect: Aspect) {
    let first_of = |names: Names| source.matches(names).next().unwrap_or("No").as_bytes();
    let all_of = |names: Names| source.matches(names).flat_map(str::bytes);
    match aspect {
        Aspect::Operation => out.put(first_of(OPERATIONS)),
        Aspect::Level => put_level(out, source),
        Aspect::Snoop => put_either(out, source, SNOOPS),
        Aspect::Lock => out.put(first_of(&[(LOCK_NA, "N/A"), (LOCKED, "Yes")])),
        Aspect::Tlb => {
            put_either(out, source, TLBS);
            out.extend(all_of(&[(TLB_HIT, " hit"), (TLB_MISS, " miss")]));
        }
        Aspect::Blocked if source.has(BLOCKED_NA) || !source.has(BLOCKED_BY_DATA | BLOCKED_BY_ADDRESS) => {
            out.put(b" N/A")
        }
        Aspect::Blocked => out.extend(all_of(&[(BLOCKED_BY_DATA, " Data"), (BLOCKED_BY_ADDRESS, " Addr")])),
    }
}

fn put_level(out: &mut Vec<u8>, source: DataSource) {
    /// In the order of [`Level`](ferf_data::data_source::Level).
    #[rustfmt::skip]
    const NUMBERED: [&str; 14] = [
        "L1", "L2", "L3", "L4", "L2 MHB", "Memory-side Cache", "Unknown level 7", "Uncached", "CXL", "I/O", "Any cache",
        "LFB/MAB", "RAM", "PMEM",
    ];
    const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];

    match source.level() {
        Some(level) => {
            let remote = if source.has(REMOTE) { "Remote " } else { "" };
            put!(out, "{remote}{}{}", HOPS.get(source.hops()).unwrap_or(&""), NUMBERED[level as usize - 1]);
        }
        None if source.matches(LEVELS).next().is_none() => return out.put(b"N/A"),
        None => put_either(out, source, LEVELS),
    }
    put!(out, " {}", source.matches(&[(HIT, "hit"), (MISS, "miss")]).next().unwrap_or_default());
}

fn put_either(out: &mut Vec<u8>, source: DataSource, names: Names) {
    let mut names = source.matches(names);
    out.put(names.next().unwrap_or("N/A").as_bytes());
    for name in names {
        put!(out, " or {name}");
    }
}
