//! The events that the kernel's interface names itself, the same on every machine.

use ferf_data::Attr;
use ferf_data::attr::event_type;

/// By `config`: the usual name, then any other.
pub(super) const HARDWARE: [&[&str]; 10] = [
    &["cpu-cycles", "cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branch-instructions", "branches"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

pub(super) const SOFTWARE: [&[&str]; 12] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

const CACHES: [&[&str]; 7] = [
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];

/// The singular, the plural, then any other name.
const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

const RESULTS: [&[&str]; 2] = [&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// The type and config that `name` stands for.
pub(super) fn find(name: &str) -> Option<(u32, u64)> {
    let within =
        |kind, table| take(name, table).filter(|found| found.1.is_empty()).map(|found| (kind, found.0));
    within(event_type::HARDWARE, &HARDWARE)
        .or_else(|| within(event_type::SOFTWARE, &SOFTWARE))
        .or_else(|| Some((event_type::HW_CACHE, cache(name)?)))
        .or_else(|| Some((event_type::RAW, raw(name)?)))
}

/// `r1a8` or `r0x1a8`.
pub(super) fn raw(name: &str) -> Option<u64> {
    let digits = name.strip_prefix('r')?;
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()
}

/// The row of `table` with which `text` starts, and what follows its dash.
fn take<'a>(text: &'a str, table: &[&[&str]]) -> Option<(u64, &'a str)> {
    let after = |name: &&str| {
        let (start, rest) = text.split_at_checked(name.len())?;
        let rest =
            if rest.is_empty() { rest } else { rest.strip_prefix('-').filter(|rest| !rest.is_empty())? };
        start.eq_ignore_ascii_case(name).then_some(rest)
    };
    (0..).zip(table).find_map(|(index, names)| Some((index, names.iter().find_map(after)?)))
}

fn cache(name: &str) -> Option<u64> {
    let (cache, rest) = take(name, &CACHES)?;
    let (operation, rest) = take(rest, &OPERATIONS).unwrap_or((0, rest));
    let (result, rest) = take(rest, &RESULTS).unwrap_or((0, rest));
    rest.is_empty().then_some(cache | operation << 8 | result << 16)
}

/// The usual name of each cache event.
pub(super) fn cache_names() -> impl Iterator<Item = String> {
    CACHES.iter().flat_map(|cache| {
        OPERATIONS.iter().flat_map(|operation| {
            [format!("{}-{}", cache[0], operation[1]), format!("{}-{}-misses", cache[0], operation[0])]
        })
    })
}

/// The name of the software clock that stands in for `cycles`, with the modifiers that it kept.
pub fn name_after_fallback(attr: &Attr) -> String {
    attr.with_modifiers(SOFTWARE[attr.config as usize][0])
}
