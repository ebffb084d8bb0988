//! `perf_mem_data_src`: where a load or store was served from.

use super::{Put, padded_hex, put};

/// What a sample without the field stands for: every part "not available".
pub const UNKNOWN_SOURCE: u64 = 1 | 1 << 5 | 1 << 19 | 1 << 24 | 1 << 26 | 0xf << 33;

/// perf cuts the text here.
const LONGEST: usize = 99;

/// The `data_src` column, without its padding: the value and what it means.
pub fn put_data_source(out: &mut Vec<u8>, source: u64) {
    let start = out.len();
    out.put(&padded_hex(source));
    out.push(b' ');
    put_meaning(out, source);
    out.truncate(start + LONGEST);
}

/// The value's parts in words.
pub fn put_meaning(out: &mut Vec<u8>, source: u64) {
    let bits = |first: u32, width: u32| source >> first & ((1 << width) - 1);

    let operation = named(bits(0, 5), &["N/A", "LOAD", "STORE", "PFETCH", "EXEC"]).next().unwrap_or("No");
    put!(out, "|OP {operation}|LVL ");
    put_level(out, bits(5, 14), bits(33, 4), bits(37, 1) != 0, bits(43, 3));

    let snoop = named(bits(19, 5) | bits(38, 2) << 5, &["N/A", "None", "Hit", "Miss", "HitM", "Fwd", "Peer"]);
    put!(out, "|SNP {}", either(snoop));

    let tlb = bits(26, 7);
    put!(out, "|TLB {}", either(named(tlb, &["N/A", "", "", "L1", "L2", "Walker", "Fault"])));
    named(tlb, &["", " hit", " miss"]).for_each(|result| out.put(result.as_bytes()));

    put!(out, "|LCK {}|BLK ", named(bits(24, 2), &["N/A", "Yes"]).next().unwrap_or("No"));
    match bits(40, 3) {
        blocked if blocked == 0 || blocked & 1 == 1 => out.put(b" N/A"),
        blocked => named(blocked, &["", " Data", " Addr"]).for_each(|cause| out.put(cause.as_bytes())),
    }
}

/// Newer kernels give the level as a number, older ones as bits.
fn put_level(out: &mut Vec<u8>, bits: u64, number: u64, is_remote: bool, hops: u64) {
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

    let result = named(bits, &["", "hit", "miss"]).next().unwrap_or_default();
    match NUMBERED.get(number as usize).filter(|name| !name.is_empty()) {
        Some(level) => {
            let (remote, hops) =
                (if is_remote { "Remote " } else { "" }, HOPS.get(hops as usize).unwrap_or(&""));
            put!(out, "{remote}{hops}{level} {result}");
        }
        None if bits >> 3 == 0 => out.put(b"N/A"),
        None => put!(out, "{} {result}", either(named(bits, &BITS))),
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

fn either(names: impl Iterator<Item = &'static str>) -> String {
    Some(names.collect::<Vec<_>>().join(" or "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "N/A".to_owned())
}
