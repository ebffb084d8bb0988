//! What one resolver remembers of whole chains of callers.

use crate::{Cut, StackId};

/// The chains of one set fill one cache line.
const WAYS: usize = 4;
/// With a whole share of memory, the sets take 4 MB.
pub(crate) const MOST_SETS: usize = 1 << 16;

/// Equal for two samples only if they have the same callers in the same address space.
///
/// It is two independent hashes of the raw bytes. With so many bits and random seeds, two chains never share a key in
/// practice, and the bytes need not be kept. Only the keys of one resolver can be compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ChainKey(pub(crate) u64, pub(crate) u64);

impl ChainKey {
    /// Evenly spread bits, for choosing a place in a table.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// The 80 bits that a set keeps. None of them chose the set.
    #[inline]
    fn checks(self) -> (u64, u16) {
        (self.1, (self.0 >> 48) as u16)
    }
}

/// What became of a chain of callers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Callers {
    pub sites: StackId,
    pub cut: Option<Cut>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    long_check: u64,
    short_check: u16,
    cut: Option<Cut>,
    sites: StackId,
}

/// The latest to be added comes first.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set([Entry; WAYS]);

/// A cache that may forget a chain at any time. A lookup reads one cache line, which can be fetched ahead.
#[derive(Default)]
pub(crate) struct Chains {
    /// As many as a power of two. There are none until the first chain comes.
    sets: Box<[Set]>,
}

impl Chains {
    #[inline(always)]
    fn index_of(&self, key: ChainKey) -> usize {
        key.bits() as usize & self.sets.len().wrapping_sub(1)
    }

    /// Starts to fetch from memory what [`Chains::find`] will need.
    #[inline(always)]
    pub fn prefetch(&self, key: ChainKey) {
        ferf_data::prefetch_item(&self.sets, self.index_of(key));
    }

    #[inline(always)]
    pub fn find(&self, key: ChainKey) -> Option<Callers> {
        let Set(entries) = self.sets.get(self.index_of(key))?;
        let entry = entries.iter().find(|entry| (entry.long_check, entry.short_check) == key.checks())?;
        Some(Callers { sites: entry.sites, cut: entry.cut })
    }

    /// `most_sets` counts only for the first chain.
    pub fn add(&mut self, key: ChainKey, Callers { sites, cut }: Callers, most_sets: usize) {
        if self.sets.is_empty() {
            self.sets = vec![Set::default(); 1 << most_sets.ilog2()].into();
        }
        let (long_check, short_check) = key.checks();
        let Set(entries) = &mut self.sets[self.index_of(key)];
        entries.copy_within(..WAYS - 1, 1);
        entries[0] = Entry { long_check, short_check, cut, sites };
    }
}
