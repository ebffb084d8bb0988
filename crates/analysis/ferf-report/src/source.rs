//! The classes of memory accesses that `mem report` has columns for.

use ferf_data::data_source::bit::*;
use ferf_data::data_source::{Aspect, DataSource, Level};

/// The size of a cache line on nearly every machine that samples memory accesses.
pub const CACHE_LINE: u64 = 64;

/// A way to put every access in one of a few classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Classes {
    Operation,
    Cache,
    Memory,
    Snoop,
    Tlb,
}

impl Classes {
    /// The last takes whatever fits no other.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Classes::Operation => &["Load", "Store", "Ld+St", "Pfetch", "Exec", "Other"],
            Classes::Cache => &["L1", "L2", "L3", "L4", "L1-buf", "L2-buf", "Other"],
            Classes::Memory => &["RAM", "MSC", "Uncach", "CXL", "IO", "PMEM", "Other"],
            Classes::Snoop => &["Hit", "HitM", "Miss", "Other"],
            Classes::Tlb => &["L1-Hit", "L2-Hit", "L?-Hit", "Miss", "Other"],
        }
    }

    /// Indexes [`Classes::names`].
    pub fn class_of(self, source: DataSource) -> usize {
        let by_flags = |aspect: Aspect, classes: &[u64]| {
            classes.iter().position(|&flags| source.0 & aspect.original_bits() == flags)
        };
        let by_level = |classes: [Level; 6]| classes.iter().position(|&level| source.level() == Some(level));
        let class = match self {
            Classes::Operation if source.has(PREFETCH) => Some(3),
            Classes::Operation if source.has(EXECUTE) => Some(4),
            Classes::Operation => by_flags(Aspect::Operation, &[LOAD, STORE, LOAD | STORE]),
            Classes::Cache => {
                by_level([Level::L1, Level::L2, Level::L3, Level::L4, Level::FillBuffer, Level::L2MissBuffer])
            }
            Classes::Memory => {
                use Level::*;
                by_level([Ram, MemorySideCache, Uncached, Cxl, Io, PersistentMemory])
            }
            Classes::Snoop => by_flags(Aspect::Snoop, &[SNOOP_HIT, SNOOP_MODIFIED, SNOOP_MISS]),
            Classes::Tlb if source.has(TLB_MISS) => Some(3),
            Classes::Tlb => {
                by_flags(Aspect::Tlb, &[TLB_HIT | TLB_L1, TLB_HIT | TLB_L2, TLB_HIT | TLB_L1 | TLB_L2])
            }
        };
        class.unwrap_or(self.names().len() - 1)
    }
}
