//! `perf_mem_data_src`: where a load or store was served from. Linux's `perf_event.h` defines its bits.

/// The flags, each at its place in the whole value.
pub mod bit {
    pub const OP_NA: u64 = 1;
    pub const LOAD: u64 = 1 << 1;
    pub const STORE: u64 = 1 << 2;
    pub const PREFETCH: u64 = 1 << 3;
    pub const EXECUTE: u64 = 1 << 4;

    pub const LEVEL_NA: u64 = 1 << 5;
    pub const HIT: u64 = 1 << 6;
    pub const MISS: u64 = 1 << 7;
    pub const L1: u64 = 1 << 8;
    pub const FILL_BUFFER: u64 = 1 << 9;
    pub const L2: u64 = 1 << 10;
    pub const L3: u64 = 1 << 11;
    pub const LOCAL_RAM: u64 = 1 << 12;
    pub const RAM_1_HOP: u64 = 1 << 13;
    pub const RAM_2_HOPS: u64 = 1 << 14;
    pub const CACHE_1_HOP: u64 = 1 << 15;
    pub const CACHE_2_HOPS: u64 = 1 << 16;
    pub const IO: u64 = 1 << 17;
    pub const UNCACHED: u64 = 1 << 18;
    pub const REMOTE: u64 = 1 << 37;

    pub const SNOOP_NA: u64 = 1 << 19;
    pub const SNOOP_NONE: u64 = 1 << 20;
    pub const SNOOP_HIT: u64 = 1 << 21;
    pub const SNOOP_MISS: u64 = 1 << 22;
    pub const SNOOP_MODIFIED: u64 = 1 << 23;
    pub const SNOOP_FORWARDED: u64 = 1 << 38;
    pub const SNOOP_PEER: u64 = 1 << 39;

    pub const LOCK_NA: u64 = 1 << 24;
    pub const LOCKED: u64 = 1 << 25;

    pub const TLB_NA: u64 = 1 << 26;
    pub const TLB_HIT: u64 = 1 << 27;
    pub const TLB_MISS: u64 = 1 << 28;
    pub const TLB_L1: u64 = 1 << 29;
    pub const TLB_L2: u64 = 1 << 30;
    pub const TLB_WALKER: u64 = 1 << 31;
    pub const TLB_FAULT: u64 = 1 << 32;

    pub const BLOCKED_NA: u64 = 1 << 40;
    pub const BLOCKED_BY_DATA: u64 = 1 << 41;
    pub const BLOCKED_BY_ADDRESS: u64 = 1 << 42;
}

use bit::*;

const LEVEL_SHIFT: u32 = 33;
const HOPS_SHIFT: u32 = 43;

/// `mem_lvl_num`. Older kernels give the level only as flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    L1 = 1,
    L2,
    L3,
    L4,
    L2MissBuffer,
    MemorySideCache,
    L0,
    Uncached,
    Cxl,
    Io,
    AnyCache,
    FillBuffer,
    Ram,
    PersistentMemory,
    NotAvailable,
}

impl Level {
    /// The number, at its place in the whole value.
    pub const fn bits(self) -> u64 {
        (self as u64) << LEVEL_SHIFT
    }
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
    /// The flags that it had in the first kernels.
    pub const fn original_bits(self) -> u64 {
        match self {
            Aspect::Operation => 0x1f * OP_NA,
            Aspect::Level => 0x3fff * LEVEL_NA,
            Aspect::Snoop => 0x1f * SNOOP_NA,
            Aspect::Lock => 3 * LOCK_NA,
            Aspect::Tlb => 0x7f * TLB_NA,
            Aspect::Blocked => 7 * BLOCKED_NA,
        }
    }
}

/// A sample's `data_src`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DataSource(pub u64);

impl DataSource {
    /// What a sample without the field stands for.
    pub const UNKNOWN: DataSource =
        DataSource(OP_NA | LEVEL_NA | Level::NotAvailable.bits() | SNOOP_NA | LOCK_NA | TLB_NA);

    /// Whether any of these flags is set.
    #[inline]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    /// What stands beside each flag that is set.
    pub fn matches<T: Copy>(self, table: &[(u64, T)]) -> impl Iterator<Item = T> {
        table.iter().filter(move |(flag, _)| self.has(*flag)).map(|&(_, value)| value)
    }

    /// Without the bits of the other aspects.
    #[inline]
    pub fn only(self, aspect: Aspect) -> DataSource {
        let added = match aspect {
            Aspect::Level => 0xf << LEVEL_SHIFT | REMOTE | 7 << HOPS_SHIFT,
            Aspect::Snoop => SNOOP_FORWARDED | SNOOP_PEER,
            _ => 0,
        };
        DataSource(self.0 & (aspect.original_bits() | added))
    }

    /// The flags that an aspect had in the first kernels, as a number that starts at bit 0.
    #[inline]
    pub fn field(self, aspect: Aspect) -> u64 {
        (self.0 & aspect.original_bits()) >> aspect.original_bits().trailing_zeros()
    }

    /// The level, if it is given as a number.
    #[inline]
    pub fn level(self) -> Option<Level> {
        use Level::*;
        #[rustfmt::skip]
        const LEVELS: [Level; 14] =
            [L1, L2, L3, L4, L2MissBuffer, MemorySideCache, L0, Uncached, Cxl, Io, AnyCache, FillBuffer, Ram, PersistentMemory];
        let number = (self.0 >> LEVEL_SHIFT & 0xf) as usize;
        LEVELS.get(number.checked_sub(1)?).copied()
    }

    /// How far away a remote level is: from 1 for another core of the node to 4 for another board, or else 0.
    pub fn hops(self) -> usize {
        (self.0 >> HOPS_SHIFT & 7) as usize
    }

    /// Whether it was served from another node.
    pub fn is_remote(self) -> bool {
        self.has(REMOTE)
            || self.level().is_none() && self.has(RAM_1_HOP | RAM_2_HOPS | CACHE_1_HOP | CACHE_2_HOPS)
    }

    /// Whether it is of a load or a store.
    #[inline]
    pub fn is_access(self) -> bool {
        self.has(LOAD | STORE)
    }

    /// Whether a load found its line modified in another core's cache, or on Arm was served by a peer.
    pub fn is_from_other_core(self) -> bool {
        self.has(LOAD) && self.has(SNOOP_MODIFIED | SNOOP_PEER)
    }
}
