//! The engine that all threads share, and each thread's resolver.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use ferf_data::hosted::READ_LATE;
use ferf_data::{CpuMode, Words, context};
use ferf_machine::Task;
use foldhash::HashMap;
use foldhash::quality::RandomState;

use crate::chain::mode_after;
use crate::chains::{Callers, ChainKey, Chains, MOST_SETS};
use crate::sites::Sites;
use crate::tally::Counters;
use crate::unwind::UserUnwinder;
use crate::{
    Cut, FileOffset, Frame, Language, Located, Policy, Sampled, Share, SiteId, StackId, Tables, Tally,
};

/// The cache of hosted stacks starts afresh at this size, at which its table of 5 MB is full.
const MOST_STACKS: usize = 7 << 15;

/// Functions with which a program, a thread or a coroutine starts. A stack that reaches one lacks nothing of
/// interest, whatever follows it.
const ENTRY_POINTS: [&[u8]; 18] = [
    b"main",
    b"_start",
    b"__libc_start_main",
    b"__libc_start_main_impl",
    b"__libc_start_call_main",
    b"start_thread",
    b"clone",
    b"clone3",
    b"__clone",
    b"__clone3",
    b"__start_context",
    b"__startcontext",
    b"runtime.goexit",
    b"runtime.goexit.abi0",
    b"runtime.mstart",
    b"runtime.mstart.abi0",
    // It leaves a goroutine for good, and starts the scheduler's stack afresh.
    b"runtime.mcall",
    // Boost.Context's.
    b"make_fcontext",
];
/// How many frames a C library without symbols may have outside an entry point.
const ENTRY_DEPTH: usize = 3;

/// What the resolvers of one run share.
pub struct Engine {
    policy: Policy,
    tables: Arc<Tables>,
    counters: boxcar::Vec<Counters>,
}

impl Engine {
    pub fn new(policy: Policy) -> Engine {
        Engine { policy, tables: Arc::default(), counters: boxcar::Vec::new() }
    }

    /// An engine that adds to the tables of this one, under another policy and with a tally of its own.
    pub fn with_policy(&self, policy: Policy) -> Engine {
        Engine { policy, tables: self.tables.clone(), counters: boxcar::Vec::new() }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// What the ids stand for. The tables can outlive the engine.
    pub fn tables(&self) -> &Arc<Tables> {
        &self.tables
    }

    /// A resolver for one thread.
    pub fn resolver(&self) -> Resolver<'_> {
        let counters = &self.counters[self.counters.push(Counters::default())];
        let share = Share { resolvers: &self.counters };
        Resolver {
            share,
            policy: self.policy,
            tables: &self.tables,
            counters,
            sites: Sites::new(&self.tables, self.policy, counters, share),
            unwinder: UserUnwinder::default(),
            chains: Chains::default(),
            hashers: Default::default(),
            frames: Vec::new(),
            callers: Vec::new(),
            hosted: HashMap::default(),
        }
    }

    /// The counts so far. They can be taken while resolvers are at work.
    pub fn tally(&self) -> Tally {
        Tally::of(self.counters.iter().map(|(_, counters)| counters))
    }
}

/// A sample's stack. Samples in one function share their callers, however many addresses they hit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    pub leaf: SiteId,
    /// They end with [`SiteId::CUT`] if outer frames are missing.
    pub callers: StackId,
}

impl Stack {
    /// Every site, the leaf first.
    pub fn sites(self, tables: &Tables) -> impl DoubleEndedIterator<Item = SiteId> + use<'_> {
        [self.leaf].into_iter().chain(tables.stack(self.callers).iter().copied())
    }

    /// A stack that runs no hosted code, such as a garbage collector's, would have nothing left, so it stays whole.
    pub fn without_interpreter(self, tables: &Tables) -> Stack {
        if !self.sites(tables).any(|site| tables.language(site).is_hosted()) {
            return self;
        }
        tables.stack_of(&Vec::from_iter(
            self.sites(tables).filter(|&site| tables.language(site) != Language::Interpreter),
        ))
    }
}

/// What is worked out once for each stack that may have hosted frames.
#[derive(Clone, Copy)]
struct Hosted {
    without_interpreter: Stack,
    /// Whether its hosted frames were read late. The frame that says so goes with the interpreter's.
    is_late: bool,
}

/// One thread's way from samples to stacks.
pub struct Resolver<'a> {
    policy: Policy,
    tables: &'a Tables,
    counters: &'a Counters,
    sites: Sites<'a>,
    unwinder: UserUnwinder,
    share: Share<'a>,
    chains: Chains,
    hashers: [RandomState; 2],
    frames: Vec<Frame>,
    callers: Vec<SiteId>,
    hosted: HashMap<Stack, Hosted>,
}

impl<'a> Resolver<'a> {
    /// What the ids stand for.
    #[inline]
    pub fn tables(&self) -> &'a Tables {
        self.tables
    }

    /// How large this thread's caches may be, for a consumer that has its own.
    #[inline]
    pub fn share(&self) -> Share<'a> {
        self.share
    }

    /// Replaces `frames` with all that the sample lists and all that can be unwound from it, leaf first. Returns why
    /// they are incomplete, as far as that can be told without looking at them.
    #[inline]
    pub fn frames(&mut self, sampled: &Sampled, frames: &mut Vec<Frame>) -> Option<Cut> {
        let cut = self.read_frames(sampled, frames);
        if sampled.sample.callchain.is_some() {
            self.count(cut);
        }
        cut
    }

    /// The first of [`Resolver::frames`], and a key for the others. `None` unless the chain alone holds the stack.
    #[inline(always)]
    pub fn chain(&self, sampled: &Sampled) -> Option<(Frame, ChainKey)> {
        let chain =
            sampled.sample.callchain.filter(|_| sampled.is_all_in_chain() && self.policy.max_frames != 0)?;
        let (leaf, raw_callers) = split_off_leaf(chain)?;
        let version = sampled.task.space_version();
        let reading = u32::from(sampled.attr.sample_max_stack) << 8 | leaf.mode as u32;
        let mut hashers = [self.hashers[0].build_hasher(), self.hashers[1].build_hasher()];
        for hasher in &mut hashers {
            version.hash(hasher);
            hasher.write_u32(reading);
            hasher.write(raw_callers);
        }
        self.counters.chain_lookups.add(1);
        Some((leaf, ChainKey(hashers[0].finish(), hashers[1].finish())))
    }

    /// As [`Resolver::frames`], for a chain whose key the caller's own cache lacks.
    #[inline]
    pub fn new_chain(&mut self, sampled: &Sampled, frames: &mut Vec<Frame>) -> Option<Cut> {
        self.counters.chain_misses.add(1);
        self.frames(sampled, frames)
    }

    /// Counts a stack for the tally, where the caller's own cache has what [`Resolver::new_chain`] returned.
    #[inline(always)]
    pub fn count(&self, cut: Option<Cut>) {
        self.counters.stacks.add(1);
        cut.into_iter().for_each(|cut| self.counters.cuts[cut as usize].add(1));
    }

    /// The site of a frame, with its inlined functions if the policy wants them.
    ///
    /// Every address at which nothing is mapped gives [`SiteId::UNMAPPED`], so that stray ones fill no table.
    #[inline(always)]
    pub fn site(&mut self, task: &Task, frame: Frame) -> Located {
        self.counters.frame_lookups.add(1);
        self.sites.enter(task);
        self.sites.find(task, frame, self.policy.inlines)
    }

    /// Starts to fetch from memory what [`Resolver::site`] will need, for a caller that has other work to do first.
    #[inline(always)]
    pub fn prefetch(&mut self, task: &Task, frame: Frame) {
        self.sites.enter(task);
        self.sites.prefetch(task, frame);
    }

    /// As [`Resolver::site`], without inlined functions: for a sampled address, or the end of a branch.
    #[inline(always)]
    pub fn symbol_site(&mut self, task: &Task, frame: Frame) -> Located {
        self.counters.frame_lookups.add(1);
        self.sites.enter(task);
        self.sites.find(task, frame, false)
    }

    /// Where in its binary the frame is that [`Resolver::symbol_site`] has just given `located` for.
    #[inline]
    pub fn offset(&mut self, task: &Task, frame: Frame, located: Located) -> FileOffset {
        // A mapping of user space has the offsets of its file. Looking the function up would cost two cache misses.
        if frame.mode != CpuMode::User {
            let function = self.tables.function(self.tables.site(located.site).outermost().function);
            if function.name.is_some() {
                return FileOffset(function.start.0.wrapping_add(located.symbol_offset));
            }
        }
        FileOffset(self.sites.file_address(task, frame.mode, frame.address.0).offset)
    }

    /// How many of the first frames would give [`SiteId::UNMAPPED`] for lying in no mapping. Code without frame
    /// pointers leaves long runs of them.
    #[inline]
    pub fn count_unmapped(&mut self, task: &Task, frames: &[Frame]) -> usize {
        self.sites.enter(task);
        let count = self.sites.count_unmapped(task, frames);
        self.counters.frame_lookups.add(count as u64);
        count
    }

    /// A site for one unmapped address, if the policy tells such addresses apart.
    pub fn unmapped_site(&self, frame: Frame) -> SiteId {
        self.sites.unmapped(frame)
    }

    /// The stack of a sample. One without frames has its sampled address as its leaf.
    #[inline]
    pub fn stack(&mut self, sampled: &Sampled) -> Stack {
        self.sites.enter(sampled.task);
        if sampled.sample.callchain.is_none() {
            return Stack { leaf: self.leaf_site(sampled.task, sampled.leaf()), callers: StackId::EMPTY };
        }
        let (leaf, callers) = match self.chain(sampled) {
            Some((leaf, key)) => {
                // The two lookups then wait for memory together.
                self.chains.prefetch(key);
                let leaf = self.leaf_site(sampled.task, leaf);
                (leaf, self.chains.find(key).unwrap_or_else(|| self.add_chain(sampled, key)))
            }
            None => {
                let (leaf, callers) = self.resolve(sampled);
                (self.leaf_site(sampled.task, leaf), callers)
            }
        };
        self.count(callers.cut);
        let stack = Stack { leaf, callers: callers.sites };
        if !self.policy.hides_interpreters && !sampled.task.has_hosted_code() {
            return stack;
        }
        let hosted = self.hosted(stack);
        self.counters.read_late.add(hosted.is_late.into());
        if self.hides_interpreters(sampled.task) { hosted.without_interpreter } else { stack }
    }

    #[inline]
    pub fn hides_interpreters(&self, task: &Task) -> bool {
        self.policy.hides_interpreters || self.policy.folds_hosts && task.has_hosted_code()
    }

    /// The innermost of a sample's frames that `is_wanted`, with its offset in its binary.
    pub fn innermost(
        &mut self,
        sampled: &Sampled,
        is_wanted: impl Fn(SiteId) -> bool,
    ) -> Option<(SiteId, FileOffset)> {
        let mut frames = std::mem::take(&mut self.frames);
        self.read_frames(sampled, &mut frames);
        let found = frames.iter().find_map(|&frame| {
            let located = self.symbol_site(sampled.task, frame);
            is_wanted(located.site).then(|| (located.site, self.offset(sampled.task, frame, located)))
        });
        self.frames = frames;
        found
    }

    #[inline(never)]
    fn hosted(&mut self, stack: Stack) -> Hosted {
        if self.hosted.len() >= self.share.of(MOST_STACKS) {
            self.counters.clears.add(1);
            self.hosted = HashMap::default();
        }
        let tables = self.tables;
        let is_mark =
            |site| tables.name(tables.site(site).outermost().function) == Some(READ_LATE.as_bytes());
        *self.hosted.entry(stack).or_insert_with(|| Hosted {
            without_interpreter: stack.without_interpreter(tables),
            is_late: stack.sites(tables).any(is_mark),
        })
    }

    #[inline(always)]
    fn leaf_site(&mut self, task: &Task, leaf: Frame) -> SiteId {
        self.counters.frame_lookups.add(1);
        self.sites.find_even_unmapped(task, leaf, self.policy.inlines).site
    }

    #[inline]
    fn read_frames(&mut self, sampled: &Sampled, frames: &mut Vec<Frame>) -> Option<Cut> {
        let Sampled { task, sample, .. } = *sampled;
        let limit = self.policy.max_frames;
        frames.clear();
        let mut cut = sampled.read_recorded(sample.callchain?, frames);
        if sample.user_registers.is_some() {
            let room = limit.saturating_sub(frames.len());
            cut = self.unwinder.add_frames(task, sample, room, frames, self.counters).or(cut);
        }
        if frames.len() > limit {
            frames.truncate(limit);
            return Some(Cut::FrameLimit);
        }
        cut
    }

    #[inline(never)]
    fn add_chain(&mut self, sampled: &Sampled, key: ChainKey) -> Callers {
        self.counters.chain_misses.add(1);
        let (_, callers) = self.resolve(sampled);
        self.chains.add(key, callers, self.share.of(MOST_SETS));
        callers
    }

    /// The leaf's frame, and the sites of all others.
    #[inline(never)]
    fn resolve(&mut self, sampled: &Sampled) -> (Frame, Callers) {
        let mut frames = std::mem::take(&mut self.frames);
        let mut cut = self.read_frames(sampled, &mut frames);
        let (leaf, outer) =
            frames.split_first().map_or((sampled.leaf(), &[][..]), |(leaf, outer)| (*leaf, outer));
        if self.find_callers(sampled.task, outer) {
            cut = cut.filter(|&cut| cut != Cut::KernelLimit).or(Some(Cut::FramePointers));
        }
        cut = cut.filter(|&cut| cut == Cut::FrameLimit || !self.reaches_entry_point());
        self.callers.extend(cut.filter(|_| !self.policy.keeps_unmapped).map(|_| SiteId::CUT));
        self.frames = frames;
        (leaf, Callers { sites: self.tables.intern_stack(&self.callers), cut })
    }

    /// Fills `self.callers`. Returns whether the outermost addresses were left out because they lie nowhere.
    ///
    /// Further in, a run of such addresses counts as one frame: the chain has found its way back to code.
    fn find_callers(&mut self, task: &Task, frames: &[Frame]) -> bool {
        self.counters.frame_lookups.add(frames.len() as u64);
        self.callers.clear();
        let mut first_stray = None;
        for &frame in frames {
            let mut site = self.sites.find(task, frame, self.policy.inlines).site;
            if site == SiteId::UNMAPPED {
                if frame.mode == CpuMode::User && !self.policy.keeps_unmapped {
                    first_stray.get_or_insert(frame);
                    continue;
                }
                site = self.sites.unmapped(frame);
            }
            self.callers.extend(first_stray.take().map(|stray| self.sites.unmapped(stray)));
            self.callers.push(site);
        }
        first_stray.is_some()
    }

    fn reaches_entry_point(&self) -> bool {
        let mut outermost = self.callers.iter().rev().take(ENTRY_DEPTH);
        outermost.any(|&site| {
            self.tables
                .name(self.tables.site(site).outermost().function)
                .is_some_and(|name| ENTRY_POINTS.contains(&name))
        })
    }
}

/// The first frame of a chain that starts with one marker, as the kernel's do, and the bytes after that frame.
#[inline(always)]
fn split_off_leaf(chain: Words<'_>) -> Option<(Frame, &[u8])> {
    let mode = mode_after(chain.get(0)?)?;
    let address = chain.get(1).filter(|&address| address < context::FIRST)?;
    Some((Frame::instruction(mode, address), &chain.as_bytes()[16..]))
}
