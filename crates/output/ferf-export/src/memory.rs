//! A sample's `perf_mem_data_src` in words that suit a `GROUP BY`.

/// The names of the columns that [`words`] fills.
pub const COLUMNS: [&str; 5] = ["operation", "level", "result", "snoop", "tlb"];

const UNKNOWN: &str = "unknown";

/// Whether it is of a load or a store.
#[inline]
pub fn is_access(source: u64) -> bool {
    source & 0b110 != 0
}

/// The name of the first of these bits that is set.
fn first_of(source: u64, names: &[(u32, &'static str)]) -> &'static str {
    names.iter().find(|(bit, _)| source >> bit & 1 == 1).map_or(UNKNOWN, |(_, name)| name)
}

pub fn words(source: u64) -> [&'static str; COLUMNS.len()] {
    let operation = [UNKNOWN, "load", "store", "load and store"][source as usize >> 1 & 3];
    let result = first_of(source, &[(6, "hit"), (7, "miss")]);
    let snoop = first_of(
        source,
        &[(23, "modified"), (39, "peer"), (38, "forwarded"), (21, "hit"), (22, "miss"), (20, "none")],
    );
    [operation, level(source), result, snoop, first_of(source, &[(28, "miss"), (27, "hit")])]
}

/// Newer kernels give the level as a number, older ones as bits.
fn level(source: u64) -> &'static str {
    const NUMBERED: [&str; 14] = [
        "L1",
        "L2",
        "L3",
        "L4",
        "L2 miss buffer",
        "memory-side cache",
        "L0",
        "uncached",
        "CXL",
        "I/O",
        "cache",
        "fill buffer",
        "RAM",
        "persistent memory",
    ];
    const BITS: [&str; 11] =
        ["L1", "fill buffer", "L2", "L3", "RAM", "RAM", "RAM", "cache", "cache", "I/O", "uncached"];
    let by_number = NUMBERED.get(((source >> 33 & 15) as usize).wrapping_sub(1));
    by_number.or(BITS.get((source >> 8).trailing_zeros() as usize)).unwrap_or(&UNKNOWN)
}

/// Whether it was served from another node, and whether it was locked.
pub fn flags(source: u64) -> [bool; 2] {
    let is_numbered = !matches!(source >> 33 & 15, 0 | 15);
    [source >> 37 & 1 == 1 || (!is_numbered && source >> 13 & 15 != 0), source >> 25 & 1 == 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_encodings_get_the_same_words() {
        // perf: OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No
        assert_eq!(words(0x6810_0142), ["load", "L1", "hit", "none", "hit"]);
        assert_eq!(words(0x2_6810_0142), words(0x6810_0142));
        // OP LOAD|LVL Remote Cache (1 hop) hit|SNP HitM|TLB L2 miss|LCK Yes
        assert_eq!(
            (words(0x5280_8042), flags(0x5280_8042)),
            (["load", "cache", "hit", "modified", "miss"], [true; 2])
        );
        // A store of which nothing is known.
        assert_eq!(
            (words(0x1e_0508_0024), flags(0x1e_0508_0024)),
            (["store", UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN], [false; 2])
        );
    }
}
