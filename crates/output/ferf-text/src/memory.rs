//! `perf_mem_data_src`: where a load or store was served from.

pub use ferf_report::source::UNKNOWN as UNKNOWN_SOURCE;

use super::{Put, padded_hex, put};

/// perf cuts the text here.
const LONGEST: usize = 99;

/// The `data_src` column, without its padding: the value and what it means.
fn put_data_source(out: &mut Vec<u8>, source: u64) {
    let start = out.len();
    out.put(&padded_hex(source));
    out.push(b' ');
    put_meaning(out, source);
    out.truncate(start + LONGEST);
}

/// Remembers that column, since a recording has few distinct values.
#[derive(Default)]
pub struct DataSourceTexts(foldhash::HashMap<u64, Vec<u8>>);

impl DataSourceTexts {
    #[inline]
    pub fn get(&mut self, source: Option<u64>) -> &[u8] {
        if self.0.len() >= 1 << 12 {
            self.0.clear();
        }
        self.0.entry(source.unwrap_or(UNKNOWN_SOURCE)).or_insert_with_key(|&source| {
            let mut text = Vec::new();
            put_data_source(&mut text, source);
            text
        })
    }
}

/// The value's parts in words.
pub fn put_meaning(out: &mut Vec<u8>, source: u64) {
    let operation = named(source & 31, &["N/A", "LOAD", "STORE", "PFETCH", "EXEC"]).next().unwrap_or("No");
    put!(out, "|OP {operation}|LVL ");
    put_level(out, source);
    out.put(b"|SNP ");
    put_snoop(out, source);
    out.put(b"|TLB ");
    put_tlb(out, source);
    out.put(b"|LCK ");
    put_lock(out, source);
    out.put(b"|BLK ");
    put_blocked(out, source);
}

fn bits(source: u64, first: u32, width: u32) -> u64 {
    source >> first & ((1 << width) - 1)
}

pub fn put_snoop(out: &mut Vec<u8>, source: u64) {
    let snoop = bits(source, 19, 5) | bits(source, 38, 2) << 5;
    put_either(out, named(snoop, &["N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]));
}

pub fn put_tlb(out: &mut Vec<u8>, source: u64) {
    let tlb = bits(source, 26, 7);
    put_either(out, named(tlb, &["N/A", "", "", "L1", "L2", "Walker", "Fault"]));
    named(tlb, &["", " hit", " miss"]).for_each(|result| out.put(result.as_bytes()));
}

pub fn put_lock(out: &mut Vec<u8>, source: u64) {
    out.put(named(bits(source, 24, 2), &["N/A", "Yes"]).next().unwrap_or("No").as_bytes());
}

pub fn put_blocked(out: &mut Vec<u8>, source: u64) {
    match bits(source, 40, 3) {
        blocked if blocked == 0 || blocked & 1 == 1 => out.put(b" N/A"),
        blocked => named(blocked, &["", " Data", " Addr"]).for_each(|cause| out.put(cause.as_bytes())),
    }
}

/// Newer kernels give the level as a number, older ones as bits.
pub fn put_level(out: &mut Vec<u8>, source: u64) {
    const NUMBERED: [&str; 15] = [
        "",
        "L1",
        "L2",
        "L3",
        "L4",
        "L2 MHB",
        "Memory-side Cache",
        "Unknown level 7",
        "Uncached",
        "CXL",
        "I/O",
        "Any cache",
        "LFB/MAB",
        "RAM",
        "PMEM",
    ];
    const BITS: [&str; 14] = [
        "",
        "",
        "",
        "L1",
        "LFB/MAB",
        "L2",
        "L3",
        "Local RAM",
        "Remote RAM (1 hop)",
        "Remote RAM (2 hops)",
        "Remote Cache (1 hop)",
        "Remote Cache (2 hops)",
        "I/O",
        "Uncached",
    ];
    const HOPS: [&str; 5] = ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];

    let (number, is_remote, hops) = (bits(source, 33, 4), bits(source, 37, 1) != 0, bits(source, 43, 3));
    let bits = bits(source, 5, 14);
    let result = named(bits, &["", "hit", "miss"]).next().unwrap_or_default();
    match NUMBERED.get(number as usize).filter(|name| !name.is_empty()) {
        Some(level) => {
            let (remote, hops) =
                (if is_remote { "Remote " } else { "" }, HOPS.get(hops as usize).unwrap_or(&""));
            [remote, hops, level, " ", result].iter().for_each(|part| out.put(part.as_bytes()));
        }
        None if bits >> 3 == 0 => out.put(b"N/A"),
        None => {
            put_either(out, named(bits, &BITS));
            put!(out, " {result}");
        }
    }
}

/// The names of the bits that are set. Bits with an empty name are passed over.
fn named(bits: u64, names: &'static [&str]) -> impl Iterator<Item = &'static str> {
    names
        .iter()
        .zip(0..)
        .filter(move |&(name, bit)| bits >> bit & 1 == 1 && !name.is_empty())
        .map(|(name, _)| *name)
}

fn put_either(out: &mut Vec<u8>, mut names: impl Iterator<Item = &'static str>) {
    out.put(names.next().unwrap_or("N/A").as_bytes());
    names.flat_map(|name| [" or ", name]).for_each(|part| out.put(part.as_bytes()));
}
