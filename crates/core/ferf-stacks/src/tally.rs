//! How the stacks of a run ended, and how well the caches served.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

/// Why a stack lacks its outer frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// It reached [`Policy::max_frames`](crate::Policy).
    FrameLimit,
    /// It reached the sysctl `kernel.perf_event_max_stack`.
    KernelLimit,
    /// Its chain of frame pointers led to an address where nothing is mapped.
    FramePointers,
    /// The recorder marked its chain as incomplete, or the chain has an entry that ferf cannot follow.
    Recorded,
    /// The next frame lies beyond the copy of the stack.
    CopyTooShort,
    /// The kernel stopped copying at a page that was never touched, or was swapped out.
    AbsentPage,
    /// A binary or its unwind data is missing or wrong.
    UnwindData,
    /// The stack is from an architecture that ferf does not unwind.
    Architecture,
}

impl Cut {
    const COUNT: usize = Cut::Architecture as usize + 1;
}

/// A number that one thread changes and any may read.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// With one writer this needs no locked instruction.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Ordering::Relaxed);
    }

    pub fn raise_to(&self, value: u64) {
        self.0.store(self.get().max(value), Ordering::Relaxed);
    }

    #[inline(always)]
    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// One resolver's counts. It has cache lines of its own, since they change with every sample.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    pub stacks: Counter,
    pub cuts: [Counter; Cut::COUNT],
    pub read_late: Counter,
    pub copy_size: Counter,
    pub stuck_in: Mutex<HashMap<Vec<u8>, u64>>,
    pub chain_lookups: Counter,
    pub chain_misses: Counter,
    pub frame_lookups: Counter,
    pub mapping_misses: Counter,
    pub site_misses: Counter,
    pub clears: Counter,
}

/// How often the resolvers' caches were asked, and how often they had no answer.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct CacheCounts {
    /// Lookups of a whole chain of callers.
    pub chain_lookups: u64,
    pub chain_misses: u64,
    /// Lookups of one frame.
    pub frame_lookups: u64,
    /// Frames for which the address space was searched.
    pub mapping_misses: u64,
    /// Frames for which a binary's symbols were searched.
    pub site_misses: u64,
    /// How often a full cache was emptied.
    pub clears: u64,
}

/// The counts of all resolvers at one moment.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Tally {
    /// How many samples had a call chain.
    pub stacks: u64,
    cuts: [u64; Cut::COUNT],
    /// How many have Python frames of a later moment, and no native frames within those.
    pub read_late: u64,
    /// The size in bytes of the largest copy of a stack that was too short.
    pub copy_size: u64,
    /// The binaries in which unwinding got stuck, each with how often; the most frequent first.
    pub stuck_in: Vec<(Vec<u8>, u64)>,
    pub caches: CacheCounts,
}

impl Tally {
    pub(crate) fn of<'a>(resolvers: impl Iterator<Item = &'a Counters>) -> Tally {
        let mut tally = Tally::default();
        let mut stuck_in = HashMap::<Vec<u8>, u64>::default();
        for counters in resolvers {
            tally.stacks += counters.stacks.get();
            tally.cuts.iter_mut().zip(&counters.cuts).for_each(|(total, count)| *total += count.get());
            tally.read_late += counters.read_late.get();
            tally.copy_size = tally.copy_size.max(counters.copy_size.get());
            for (name, count) in counters.stuck_in.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                *stuck_in.entry(name.clone()).or_default() += count;
            }
            let caches = &mut tally.caches;
            caches.chain_lookups += counters.chain_lookups.get();
            caches.chain_misses += counters.chain_misses.get();
            caches.frame_lookups += counters.frame_lookups.get();
            caches.mapping_misses += counters.mapping_misses.get();
            caches.site_misses += counters.site_misses.get();
            caches.clears += counters.clears.get();
        }
        tally.stuck_in = Vec::from_iter(stuck_in);
        tally.stuck_in.sort_by(|one, other| other.1.cmp(&one.1).then(one.0.cmp(&other.0)));
        tally
    }

    /// How many stacks were cut for this reason.
    pub fn count(&self, cut: Cut) -> u64 {
        self.cuts[cut as usize]
    }

    /// How many stacks were cut for any reason.
    pub fn cut_stacks(&self) -> u64 {
        self.cuts.iter().sum()
    }
}
