//! The parts of `perf_mem_data_src`, which says where a load or store was served from.

/// What a sample without the field stands for: every part "not available".
pub const UNKNOWN: u64 = 1 | 1 << 5 | 1 << 19 | 1 << 24 | 1 << 26 | 0xf << 33;

/// The size of a cache line on nearly every machine that samples memory accesses.
pub const CACHE_LINE: u64 = 64;

pub fn is_load(source: u64) -> bool {
    source & 2 != 0
}

pub fn is_store(source: u64) -> bool {
    source & 4 != 0
}

/// Whether a load found its line modified in another core's cache, or on Arm was served by a peer.
pub fn is_from_other_core(source: u64) -> bool {
    is_load(source) && source & (1 << 23 | 1 << 39) != 0
}

/// One part of a data source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    Operation,
    Level,
    Snoop,
    Lock,
    Tlb,
    Blocked,
}

impl Aspect {
    /// Its bits: the original field, and those that later kernels added to it.
    fn masks(self) -> (u64, u64) {
        match self {
            Aspect::Operation => (0x1f, 0),
            Aspect::Level => (0x3fff << 5, 0x1f << 33 | 7 << 43),
            Aspect::Snoop => (0x1f << 19, 3 << 38),
            Aspect::Lock => (3 << 24, 0),
            Aspect::Tlb => (0x7f << 26, 0),
            Aspect::Blocked => (7 << 40, 0),
        }
    }

    /// Clears the bits of the other aspects.
    pub fn of(self, source: u64) -> u64 {
        let (original, added) = self.masks();
        source & (original | added)
    }

    /// The original field, by which entries are ordered.
    pub fn field(self, source: u64) -> u64 {
        let original = self.masks().0;
        (source & original) >> original.trailing_zeros()
    }
}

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
    pub fn class_of(self, source: u64) -> usize {
        let level = source >> 33 & 15;
        // The exact values of the first classes, then a bit for each of those that follow.
        let (value, exact, bits): (u64, &[u64], &[u64]) = match self {
            Classes::Operation => (Aspect::Operation.field(source), &[2, 4, 6], &[8, 16]),
            Classes::Cache => (level, &[1, 2, 3, 4, 12, 5], &[]),
            Classes::Memory => (level, &[13, 6, 8, 9, 10, 14], &[]),
            Classes::Snoop => (Aspect::Snoop.field(source), &[4, 16, 8], &[]),
            Classes::Tlb => (Aspect::Tlb.field(source), &[0x0a, 0x12, 0x1a], &[4]),
        };
        let fits = exact.iter().map(|&exact| value == exact).chain(bits.iter().map(|bit| value & bit != 0));
        fits.take_while(|fits| !fits).count()
    }
}
