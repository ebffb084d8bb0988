//! The values of options and of event terms, as perf spells them. Errors say what was expected.

use std::str::FromStr;

use ferf_data::CpuSet;
use ferf_data::attr::branch_type as branch;

use crate::sys;

pub type Parsed<T> = Result<T, String>;

/// How call chains are recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallGraph {
    /// The kernel follows frame pointers: no more than `max_depth` unless that is 0, and with
    /// `deferred` on the way back to user space.
    FramePointers { max_depth: u16, deferred: bool },
    /// Each sample holds the registers and this much of the stack.
    Dwarf { stack_size: u32 },
    /// The same, but the recorder unwinds each stack and stores only the call chain. perf lacks this.
    Unwind { stack_size: u32 },
    /// The CPU's last branch records.
    Lbr,
}

impl CallGraph {
    /// What `-g` asks for.
    pub const DEFAULT: CallGraph = CallGraph::FramePointers { max_depth: 0, deferred: false };

    /// What `--call-graph unwind` asks for.
    pub const UNWIND: CallGraph = CallGraph::Unwind { stack_size: CallGraph::MAX_STACK_SIZE };

    /// The most stack that fits the 16-bit size of a record.
    pub const MAX_STACK_SIZE: u32 = 65528;
}

impl FromStr for CallGraph {
    type Err = String;

    fn from_str(text: &str) -> Parsed<CallGraph> {
        Ok(match text.split_once(',').map_or((text, None), |(mode, rest)| (mode, Some(rest))) {
            ("fp", None) => CallGraph::DEFAULT,
            ("fp", Some("defer")) => CallGraph::FramePointers { max_depth: 0, deferred: true },
            ("fp", Some(depth)) => {
                let limit = sys::setting("perf_event_max_stack").unwrap_or(127) as u64;
                let depth = Some(integer(depth)?).filter(|&depth| depth < limit).unwrap_or(0);
                CallGraph::FramePointers { max_depth: depth as u16, deferred: false }
            }
            ("dwarf", size) => CallGraph::Dwarf { stack_size: size.map_or(Ok(8192), stack_size)? },
            ("unwind", size) => {
                CallGraph::Unwind { stack_size: size.map_or(Ok(CallGraph::MAX_STACK_SIZE), stack_size)? }
            }
            ("lbr", None) => CallGraph::Lbr,
            _ => {
                return Err(format!(
                    "expects fp[,depth|defer], dwarf[,bytes], unwind[,bytes] or lbr, not `{text}`"
                ));
            }
        })
    }
}

pub fn stack_size(text: &str) -> Parsed<u32> {
    match integer(text)? {
        size if (1..=CallGraph::MAX_STACK_SIZE.into()).contains(&size) => Ok(size.next_multiple_of(8) as u32),
        _ => Err(format!("a stack copy has from 1 to {} bytes, not {text}", CallGraph::MAX_STACK_SIZE)),
    }
}

/// A decimal number, or a hexadecimal one after `0x`.
pub fn integer(text: &str) -> Parsed<u64> {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.map_err(|_| format!("expects a number, not `{text}`"))
}

/// A number with one of these units after it, multiplied out.
pub fn scaled(text: &str, units: &[(char, u64)]) -> Option<u64> {
    units.iter().find_map(|&(unit, scale)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(scale))
}

/// A number of bytes with its unit: `64K`.
pub fn size(text: &str) -> Parsed<u64> {
    scaled(text, &[('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)])
        .ok_or_else(|| format!("expects a size that ends in B, K, M or G, not `{text}`"))
}

/// A number of pages or a size, rounded up to a power of two of pages.
pub fn pages(text: &str) -> Parsed<usize> {
    let pages = size(text).map(|bytes| bytes.div_ceil(sys::page_size() as u64)).or_else(|_| integer(text))?;
    match pages {
        1..=0x1000_0000 => Ok(pages.next_power_of_two() as usize),
        _ => Err(format!("`{text}` is no size for a ring buffer")),
    }
}

/// Process or thread ids, separated by commas.
pub fn ids(text: &str) -> Parsed<Vec<i32>> {
    let id = |id: &str| id.trim().parse().ok().filter(|&id| id > 0);
    text.split(',')
        .map(id)
        .collect::<Option<_>>()
        .ok_or_else(|| format!("expects ids such as 12,34, not `{text}`"))
}

/// A list such as `0-3,8`.
pub fn cpus(text: &str) -> Parsed<CpuSet> {
    let cpus = CpuSet::from_list(text).filter(|cpus| cpus.iter().next().is_some());
    cpus.ok_or_else(|| format!("expects CPUs such as 0-3,8, not `{text}`"))
}

/// The union of the named bits.
pub fn bits(text: &str, what: &str, table: &[(&str, u64)]) -> Parsed<u64> {
    text.split(',').try_fold(0, |bits, name| {
        match table.iter().find(|known| known.0.eq_ignore_ascii_case(name)) {
            Some((_, bit)) => Ok(bits | bit),
            None => {
                let known: Vec<_> = table.iter().map(|known| known.0).collect();
                Err(format!("`{name}` is not among the {what}: {}", known.join(" ")))
            }
        }
    })
}

/// The branches that `-j` asks for.
pub fn branch_filter(text: &str) -> Parsed<u64> {
    #[rustfmt::skip]
    const FILTERS: [(&str, u64); 20] = [
        ("u", branch::USER), ("k", branch::KERNEL), ("hv", branch::HV), ("any", branch::ANY),
        ("any_call", branch::ANY_CALL), ("any_ret", branch::ANY_RETURN), ("ind_call", branch::IND_CALL),
        ("abort_tx", branch::ABORT_TX), ("in_tx", branch::IN_TX), ("no_tx", branch::NO_TX),
        ("cond", branch::COND), ("ind_jmp", branch::IND_JUMP), ("call", branch::CALL),
        ("no_flags", branch::NO_FLAGS), ("no_cycles", branch::NO_CYCLES), ("save_type", branch::TYPE_SAVE),
        ("stack", branch::CALL_STACK), ("hw_index", branch::HW_INDEX), ("priv", branch::PRIV_SAVE),
        ("counter", branch::COUNTERS),
    ];
    let filter = bits(text, "branch filters", &FILTERS)?;
    let levels = branch::USER | branch::KERNEL | branch::HV;
    // perf forgets the levels here, and so records the branches of all.
    Ok(if filter & !levels == 0 { filter | branch::ANY } else { filter })
}

/// The registers that samples can hold on this architecture, by their numbers in `asm/perf_regs.h`.
fn register_names() -> Vec<(String, u32)> {
    let named = |names: &'static str, first| names.split(' ').map(String::from).zip(first..);
    match std::env::consts::ARCH {
        "x86" | "x86_64" => {
            let wide = (8..16).map(|n| (format!("R{n}"), n + 8)).filter(|_| cfg!(target_arch = "x86_64"));
            named("AX BX CX DX SI DI BP SP IP FLAGS CS SS", 0).chain(wide).collect()
        }
        "aarch64" => (0..30).map(|n| (format!("x{n}"), n)).chain(named("lr sp pc", 30)).collect(),
        _ => Vec::new(),
    }
}

/// AArch64's VG, in a mask of registers. A frame that holds SVE vectors cannot be unwound without it.
pub const VECTOR_GRANULES: u64 = 1 << 46;

/// The mask of the named registers, or of all.
pub fn registers(text: Option<&str>) -> Parsed<u64> {
    let names = register_names();
    let table: Vec<_> = names.iter().map(|(name, number)| (name.as_str(), 1 << number)).collect();
    match text {
        _ if table.is_empty() => {
            Err(format!("ferf does not know the registers of {}", std::env::consts::ARCH))
        }
        Some(text) => bits(text, "available registers", &table),
        None => Ok(table.iter().map(|register| register.1).sum()),
    }
}

/// A clock's name or number.
pub fn clock(text: &str) -> Parsed<i32> {
    Ok(match text.to_ascii_lowercase().trim_start_matches("clock_") {
        "monotonic" | "mono" => libc::CLOCK_MONOTONIC,
        "monotonic_raw" | "raw" => libc::CLOCK_MONOTONIC_RAW,
        "realtime" | "real" => libc::CLOCK_REALTIME,
        "boottime" | "boot" => libc::CLOCK_BOOTTIME,
        "tai" => libc::CLOCK_TAI,
        number => number.parse().map_err(|_| {
            format!("expects monotonic, monotonic_raw, realtime, boottime, tai or a number, not `{text}`")
        })?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_spellings_are_read() {
        assert_eq!("dwarf,1001".parse(), Ok(CallGraph::Dwarf { stack_size: 1008 }));
        assert_eq!(pages("129"), Ok(256));
        assert_eq!(pages("1M"), Ok((1 << 20) / sys::page_size()));
        assert_eq!(clock("CLOCK_MONOTONIC_RAW"), Ok(4));
    }

    #[test]
    fn a_branch_filter_of_levels_alone_keeps_them() {
        assert_eq!(branch_filter("u"), Ok(branch::USER | branch::ANY));
        assert_eq!(branch_filter("any_call,k"), Ok(branch::KERNEL | branch::ANY_CALL));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["dwarf,0", "dwarf,65529", "lbr,1", "", "fp,x"] {
            assert!(text.parse::<CallGraph>().is_err(), "{text}");
        }
        assert!(pages("0").is_err() && ids("1,-1").is_err() && cpus("").is_err());
    }
}
