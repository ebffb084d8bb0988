//! From a frame to its site, through three bounded caches.
//!
//! 1. The thread's latest mappings turn the address into an offset into a binary.
//! 2. A large program is sampled at hundreds of thousands of addresses, but in far fewer functions. So a symbol
//!    whose addresses all have one site is remembered once, by its bounds.
//! 3. Any other site is remembered by its offset.

use ferf_data::CpuMode;
use ferf_machine::{FileAddress, MappedRange, SpaceVersion, Task};
use foldhash::HashMap;

use crate::describe::{Describer, Instruction};
use crate::tally::Counters;
use crate::{AddressKind, Frame, Grain, Policy, Share, SiteId, Tables};

/// Threads that share a slot only cost each other time.
const THREAD_SLOTS: usize = 64;
/// Enough for the kernel, a few libraries, and the gaps that stray addresses fall into.
const RANGES: usize = 8;
/// Offsets that agree above this bit share a bucket of symbols.
const BUCKET_BITS: u32 = 8;
const MOST_BUCKETS: usize = 1 << 15;
/// A symbol goes into the buckets within this many bytes of the address that was looked up.
const NEIGHBOURHOOD: u64 = 1024;
const WAYS: usize = 3;
const MOST_OFFSETS: usize = 7 << 16;

/// A frame's site, and where in it the frame is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Located {
    pub site: SiteId,
    /// How far into its symbol the recorded address is; 0 without a symbol.
    pub symbol_offset: u64,
}

/// The mappings and gaps of a thread's latest frames.
#[derive(Clone, Copy, Default)]
struct LatestMappings {
    version: SpaceVersion,
    ranges: [MappedRange; RANGES],
    /// Indexes `ranges`: that of the very last frame, which is most often that of the next.
    latest: usize,
    /// Indexes `ranges`: the next to be replaced.
    oldest: usize,
}

impl LatestMappings {
    /// The index of the range that holds an address, or one beyond all. That is hard to predict, so all are tested
    /// without a branch.
    #[inline(always)]
    fn find(&self, mode: CpuMode, address: u64) -> usize {
        let mut holders = 0u32;
        for (index, range) in self.ranges.iter().enumerate() {
            holders |= u32::from(range.contains(mode, address)) << index;
        }
        holders.trailing_zeros() as usize
    }

    /// Returns the index of the new range.
    #[inline(never)]
    fn add(&mut self, task: &Task, mode: CpuMode, address: u64) -> usize {
        let index = self.oldest % RANGES;
        self.ranges[index] = task.mapped_range(mode, address);
        self.oldest += 1;
        index
    }
}

/// The index of the first that is true, or one beyond all, without a branch.
#[inline(always)]
fn first_of<const N: usize>(tests: [bool; N]) -> usize {
    tests.iter().rev().fold(0u32, |bits, &test| bits << 1 | u32::from(test)).trailing_zeros() as usize
}

/// The symbols that were last put here, in one cache line. Binary 0 marks an empty place.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket {
    starts: [u64; WAYS],
    lengths: [u32; WAYS],
    /// Each [tagged].
    binaries: [u32; WAYS],
    sites: [SiteId; WAYS],
}

impl Bucket {
    fn add(&mut self, binary: u32, start: u64, length: u32, site: SiteId) {
        if !(0..WAYS).any(|way| (self.binaries[way], self.starts[way]) == (binary, start)) {
            self.starts = [start, self.starts[0], self.starts[1]];
            self.lengths = [length, self.lengths[0], self.lengths[1]];
            self.binaries = [binary, self.binaries[0], self.binaries[1]];
            self.sites = [site, self.sites[0], self.sites[1]];
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OffsetKey {
    offset: u64,
    /// Only where the policy tells virtual addresses apart.
    address: u64,
    binary: u32,
    is_return: bool,
}

/// One thread's memory of sites.
pub(crate) struct Sites<'a> {
    policy: Policy,
    counters: &'a Counters,
    share: Share<'a>,
    describer: Describer<'a>,
    mappings: Box<[LatestMappings; THREAD_SLOTS]>,
    /// The slot of the thread whose frames are being looked up.
    slot: usize,
    /// As many as a power of two.
    buckets: Box<[Bucket]>,
    by_offset: HashMap<OffsetKey, Located>,
}

/// A binary's number, and in the lowest bit whether inlined functions are wanted.
#[inline(always)]
fn tagged(binary: u32, wants_inlines: bool) -> u32 {
    binary << 1 | u32::from(wants_inlines)
}

impl<'a> Sites<'a> {
    pub fn new(tables: &'a Tables, policy: Policy, counters: &'a Counters, share: Share<'a>) -> Sites<'a> {
        Sites {
            policy,
            counters,
            share,
            describer: Describer::new(tables, policy),
            mappings: Box::new([LatestMappings::default(); THREAD_SLOTS]),
            slot: 0,
            buckets: vec![Bucket::default(); 1 << share.of(MOST_BUCKETS).ilog2()].into(),
            by_offset: HashMap::default(),
        }
    }

    /// Neighbouring code stays in neighbouring buckets.
    #[inline(always)]
    fn bucket_of(&self, key: FileAddress) -> usize {
        let number =
            ((key.offset >> BUCKET_BITS) as usize).wrapping_add((key.binary as usize).wrapping_mul(0x9e37));
        number & (self.buckets.len() - 1)
    }

    /// Must come before the frames of each task.
    #[inline(always)]
    pub fn enter(&mut self, task: &Task) {
        self.slot = task.tid as usize % THREAD_SLOTS;
        let version = task.space_version();
        if self.mappings[self.slot].version != version {
            self.mappings[self.slot] = LatestMappings { version, ..Default::default() };
        }
    }

    /// Searching the address space for every frame cost a quarter of `script`'s time.
    #[inline(always)]
    pub fn file_address(&mut self, task: &Task, mode: CpuMode, address: u64) -> FileAddress {
        let mappings = &mut self.mappings[self.slot % THREAD_SLOTS];
        if !mappings.ranges[mappings.latest % RANGES].contains(mode, address) {
            mappings.latest = mappings.find(mode, address);
            if mappings.latest >= RANGES {
                self.counters.mapping_misses.add(1);
                mappings.latest = mappings.add(task, mode, address);
            }
        }
        mappings.ranges[mappings.latest % RANGES].key(address)
    }

    /// Starts to fetch from memory what [`Sites::find`] will need for this frame.
    #[inline(always)]
    pub fn prefetch(&mut self, task: &Task, frame: Frame) {
        let key = self.file_address(task, frame.mode, frame.executing().0);
        ferf_data::prefetch_item(&self.buckets, self.bucket_of(key));
    }

    /// How many of the first frames lie at addresses where nothing is mapped.
    #[inline]
    pub fn count_unmapped(&mut self, task: &Task, frames: &[Frame]) -> usize {
        frames
            .iter()
            .take_while(|frame| self.file_address(task, frame.mode, frame.executing().0).binary == 0)
            .count()
    }

    /// Every address at which nothing is mapped gives [`SiteId::UNMAPPED`].
    #[inline(always)]
    pub fn find(&mut self, task: &Task, frame: Frame, wants_inlines: bool) -> Located {
        let key = self.file_address(task, frame.mode, frame.executing().0);
        if key.binary == 0 {
            return Located { site: SiteId::UNMAPPED, symbol_offset: 0 };
        }
        let step = u64::from(frame.kind == AddressKind::Return);
        let bucket = &self.buckets[self.bucket_of(key)];
        let within = |way: usize| key.offset.wrapping_sub(bucket.starts[way]);
        // A symbol that is here for one who wanted inlined functions has none, so it serves all.
        let is_its_binary =
            |way: usize| bucket.binaries[way] | u32::from(!wants_inlines) == tagged(key.binary, true);
        // A return address just past a symbol's end needs a closer look: see `Task::locate_frame`.
        let holds = |way: usize| {
            is_its_binary(way) & (within(way) < u64::from(bucket.lengths[way]).wrapping_sub(step))
        };
        // With a branch for each way, the CPU could not go on to the next frame while the bucket is being fetched.
        let way = first_of::<WAYS>([holds(0), holds(1), holds(2)]);
        if way < WAYS {
            return Located { site: bucket.sites[way], symbol_offset: within(way) + step };
        }
        self.find_by_offset(task, frame, key, wants_inlines)
    }

    #[inline(never)]
    fn find_by_offset(
        &mut self,
        task: &Task,
        frame: Frame,
        key: FileAddress,
        wants_inlines: bool,
    ) -> Located {
        let offset_key = OffsetKey {
            offset: key.offset,
            address: if self.policy.grain == Grain::Address { frame.address.0 } else { 0 },
            binary: tagged(key.binary, wants_inlines),
            is_return: frame.kind == AddressKind::Return,
        };
        if let Some(&located) = self.by_offset.get(&offset_key) {
            return located;
        }
        self.counters.site_misses.add(1);
        let (located, symbol_length) = self.describe(task, frame, wants_inlines);
        if let Some(length) = symbol_length {
            let start =
                key.offset.wrapping_add(offset_key.is_return.into()).wrapping_sub(located.symbol_offset);
            let first = start.max(key.offset.saturating_sub(NEIGHBOURHOOD));
            let last = start
                .saturating_add(u64::from(length).saturating_sub(1))
                .min(key.offset.saturating_add(NEIGHBOURHOOD));
            for number in first >> BUCKET_BITS..=last >> BUCKET_BITS {
                let index = self.bucket_of(FileAddress { offset: number << BUCKET_BITS, ..key });
                self.buckets[index].add(offset_key.binary, start, length, located.site);
            }
            return located;
        }
        if self.by_offset.len() >= self.share.of(MOST_OFFSETS) {
            self.counters.clears.add(1);
            self.by_offset = HashMap::default();
        }
        self.by_offset.insert(offset_key, located);
        located
    }

    /// Also gives the length of the frame's symbol, if all of its addresses have this site.
    fn describe(&mut self, task: &Task, frame: Frame, wants_inlines: bool) -> (Located, Option<u32>) {
        let reads_symbols = self.policy.grain > Grain::Binary;
        let mut mapped = task.locate(frame.mode, frame.executing().0);
        let mut place = if reads_symbols { mapped.place() } else { mapped.place_without_symbol() };
        let mut step = frame.address.0.wrapping_sub(mapped.address);
        let is_inside = |symbol: &ferf_symbols::Symbol| symbol.offset + step < symbol.end - symbol.start;
        let inner_symbol = place.and_then(|place| place.symbol).filter(is_inside);
        if reads_symbols && step != 0 && inner_symbol.is_none() {
            mapped = task.locate_frame(frame);
            place = mapped.place();
            step = frame.address.0.wrapping_sub(mapped.address);
        }
        let Some(place) = place else { return (Located { site: SiteId::UNMAPPED, symbol_offset: 0 }, None) };

        let wants_inlines = wants_inlines && place.symbol.is_some() && mapped.may_have_debug_data();
        let site = self.describer.site(&Instruction { mapped, place, mode: frame.mode, step, wants_inlines });
        let has_lines = self.policy.lines && mapped.may_have_lines();
        let is_by_symbol = self.policy.grain <= Grain::FunctionOrOffset && !has_lines && !wants_inlines;
        let whole_symbol = inner_symbol.filter(|symbol| is_by_symbol && mapped.has_all_of(symbol));
        let symbol_offset = place.symbol.map_or(0, |symbol| symbol.offset + step);
        (
            Located { site, symbol_offset },
            whole_symbol.and_then(|symbol| (symbol.end - symbol.start).try_into().ok()),
        )
    }

    /// As [`Sites::find`], but unmapped addresses are told apart if the policy asks for that.
    #[inline(always)]
    pub fn find_even_unmapped(&mut self, task: &Task, frame: Frame, wants_inlines: bool) -> Located {
        match self.find(task, frame, wants_inlines) {
            Located { site: SiteId::UNMAPPED, .. } => {
                Located { site: self.unmapped(frame), symbol_offset: 0 }
            }
            located => located,
        }
    }

    pub fn unmapped(&self, frame: Frame) -> SiteId {
        self.describer.unmapped(frame.mode, frame.address)
    }
}
