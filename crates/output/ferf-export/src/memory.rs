//! A sample's `perf_mem_data_src` in words that suit a `GROUP BY`.

use ferf_data::DataSource;
use ferf_data::data_source::bit::*;

/// The names of the columns that [`words`] fills.
pub const COLUMNS: [&str; 5] = ["operation", "level", "result", "snoop", "tlb"];

const UNKNOWN: &str = "unknown";

/// In the order of [`Level`](ferf_data::data_source::Level).
#[rustfmt::skip]
const NUMBERED_LEVELS: [&str; 14] = [
    "L1", "L2", "L3", "L4", "L2 miss buffer", "memory-side cache", "L0", "uncached", "CXL", "I/O", "cache", "fill buffer",
    "RAM", "persistent memory",
];
#[rustfmt::skip]
const LEVELS: [(u64, &str); 8] = [
    (L1, "L1"), (FILL_BUFFER, "fill buffer"), (L2, "L2"), (L3, "L3"), (LOCAL_RAM | RAM_1_HOP | RAM_2_HOPS, "RAM"),
    (CACHE_1_HOP | CACHE_2_HOPS, "cache"), (IO, "I/O"), (UNCACHED, "uncached"),
];
#[rustfmt::skip]
const SNOOPS: [(u64, &str); 6] = [
    (SNOOP_MODIFIED, "modified"), (SNOOP_PEER, "peer"), (SNOOP_FORWARDED, "forwarded"), (SNOOP_HIT, "hit"),
    (SNOOP_MISS, "miss"), (SNOOP_NONE, "none"),
];

pub fn words(source: DataSource) -> [&'static str; COLUMNS.len()] {
    let first_of = |names: &[(u64, &'static str)]| source.matches(names).next().unwrap_or(UNKNOWN);
    let operation = match source.has(LOAD) && source.has(STORE) {
        true => "load and store",
        false => first_of(&[(LOAD, "load"), (STORE, "store")]),
    };
    let level = source.level().map_or_else(|| first_of(&LEVELS), |level| NUMBERED_LEVELS[level as usize - 1]);
    let result = first_of(&[(HIT, "hit"), (MISS, "miss")]);
    [operation, level, result, first_of(&SNOOPS), first_of(&[(TLB_MISS, "miss"), (TLB_HIT, "hit")])]
}

/// Whether it was served from another node, and whether it was locked.
pub fn flags(source: DataSource) -> [bool; 2] {
    [source.is_remote(), source.has(LOCKED)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_encodings_get_the_same_words() {
        // perf: OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No
        assert_eq!(words(DataSource(0x6810_0142)), ["load", "L1", "hit", "none", "hit"]);
        assert_eq!(words(DataSource(0x2_6810_0142)), words(DataSource(0x6810_0142)));
        // OP LOAD|LVL Remote Cache (1 hop) hit|SNP HitM|TLB L2 miss|LCK Yes
        assert_eq!(
            (words(DataSource(0x5280_8042)), flags(DataSource(0x5280_8042))),
            (["load", "cache", "hit", "modified", "miss"], [true; 2])
        );
        // A store of which nothing is known.
        assert_eq!(
            (words(DataSource(0x1e_0508_0024)), flags(DataSource(0x1e_0508_0024))),
            (["store", UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN], [false; 2])
        );
    }
}
