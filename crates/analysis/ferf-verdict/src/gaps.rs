//! What the binaries of a recording lack.

use std::collections::BTreeMap;

use ferf_session::Summary;
use ferf_session::symbols::Binary;

/// In the order in which they are told. The first that applies to a binary counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// A JIT map gives an address that has samples to several functions.
    UniqueNames,
    JitMap,
    /// As that, although the recorder read runtimes.
    OtherJitMap,
    File,
    Symbols,
    Lines,
    /// The `.dwo` files, which have the inlined frames.
    SplitDwarf,
}

/// The binaries that lack one thing.
#[derive(Debug, Clone)]
pub struct Gap {
    pub lack: Lack,
    pub binaries: Vec<String>,
}

fn lack_of(name: &[u8], binary: &Binary, has_read_runtimes: bool) -> Option<Lack> {
    let lacks_names = binary.has_missed_a_symbol() && !binary.has_full_symbols();
    // No package has the symbols or the lines of the vdso.
    let is_file = !name.starts_with(b"[");
    let lacks = [
        (Lack::UniqueNames, binary.has_met_a_reused_address()),
        (
            if has_read_runtimes { Lack::OtherJitMap } else { Lack::JitMap },
            lacks_names && name.starts_with(b"/tmp/perf-"),
        ),
        (Lack::File, lacks_names && binary.symbol_source().is_none()),
        (Lack::Symbols, lacks_names && is_file),
        (Lack::Lines, binary.has_missed_debug_data() && is_file),
        (Lack::SplitDwarf, binary.has_missed_split_dwarf()),
    ];
    lacks.into_iter().find(|&(_, applies)| applies).map(|(lack, _)| lack)
}

/// Of the binaries that a reading has used.
pub fn gaps(summary: &Summary) -> Vec<Gap> {
    let mut by_lack = BTreeMap::<Lack, Vec<String>>::new();
    let mut seen = foldhash::HashSet::default();
    let has_read_runtimes = summary.dsos.iter().any(|dso| dso.hosted().is_some());
    for dso in &summary.dsos {
        if let Some(lack) =
            dso.binary_if_used().and_then(|binary| lack_of(dso.name(), binary, has_read_runtimes))
            && seen.insert(dso.name())
        {
            by_lack.entry(lack).or_default().push(String::from_utf8_lossy(dso.name()).into_owned());
        }
    }
    by_lack.into_iter().map(|(lack, binaries)| Gap { lack, binaries }).collect()
}
