//! The report by keys that a profile lacks. On every core, it goes from a sample to its entry and its stack.

mod values;

use ferf_data::{Branch, CpuMode, Error, Sample};
use ferf_profile::{Detail, Location, NameCache, Note};
use ferf_session::{Item, Verdict};
use ferf_stacks::{Frame, Resolver, SiteId, Stack};
use foldhash::HashMap;

use crate::callers::{self, PathSums, Paths};
use crate::entries::{Entries, FILTERED, Origin};
use crate::names::{NONE, Names};
use crate::sites::{Sites, level_of};
use crate::slices::same_words;
use crate::{Counts, Mode, Part, Plan, Sum};
use values::{Facts, Valuer};
pub(crate) use values::{socket, without_digits};

/// How many branches there were of each kind, where the hardware said.
#[derive(Debug, Clone, Default)]
pub struct BranchKinds {
    /// By [`Branch::kind`], then from 16 by [`Branch::extended_kind`].
    pub counts: [u64; 32],
    pub conditional_forward: u64,
    pub conditional_backward: u64,
    /// Those that leave their 4 KB page but not their 2 MB one.
    pub across_small_page: u64,
    pub across_large_page: u64,
}

impl BranchKinds {
    fn count(&mut self, branch: &Branch) {
        const CONDITIONAL: u8 = 1;
        const EXTENDED: u8 = 15;
        if branch.kind == 0 || branch.from == 0 {
            return;
        }
        let index = if branch.kind == EXTENDED { 16 + branch.extended_kind } else { branch.kind };
        self.counts[usize::from(index & 31)] += 1;
        self.conditional_forward += u64::from(branch.kind == CONDITIONAL && branch.to > branch.from);
        self.conditional_backward += u64::from(branch.kind == CONDITIONAL && branch.to <= branch.from);
        match branch.from ^ branch.to {
            ..0x1000 => {}
            0x1000..0x20_0000 => self.across_small_page += 1,
            _ => self.across_large_page += 1,
        }
    }

    pub(crate) fn add(&mut self, other: &BranchKinds) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.conditional_forward += other.conditional_forward;
        self.conditional_backward += other.conditional_backward;
        self.across_small_page += other.across_small_page;
        self.across_large_page += other.across_large_page;
    }
}

/// What one thread has made of its samples.
pub(crate) struct Share {
    pub entries: Entries,
    pub paths: Paths,
    /// By event.
    pub counts: Vec<Counts>,
    pub branch_kinds: BranchKinds,
}

/// One thread's sums so far.
pub(crate) struct Collector<'a> {
    plan: &'a Plan,
    sums: &'a [Sum],
    names: &'a Names,
    resolver: Resolver<'a>,
    sites: Sites<'a>,
    valuer: Valuer<'a>,
    comms: NameCache<'a>,
    entries: Entries,
    /// By the sample's own entry, and its stack.
    paths: HashMap<(u32, Stack), PathSums>,
    detail: Detail,
    counts: Vec<Counts>,
    branch_kinds: BranchKinds,
    row: Vec<u64>,
    needs_data_symbol: bool,
    /// What the parts in `row` were made from, if that was a sample of a hardware trace.
    traced: Option<[u64; 9]>,
    data_symbol: Option<u32>,
}

impl<'a> Collector<'a> {
    pub fn new(plan: &'a Plan, sums: &'a [Sum], names: &'a Names, resolver: Resolver<'a>) -> Self {
        Collector {
            plan,
            sums,
            names,
            resolver,
            sites: Sites::new(plan, names),
            valuer: Valuer::new(plan, names),
            comms: NameCache::new(&names.tables),
            entries: Entries::new(sums.len()),
            paths: HashMap::default(),
            detail: Detail { instructions: false, ..plan.detail() },
            counts: Vec::new(),
            branch_kinds: BranchKinds::default(),
            row: Vec::new(),
            traced: None,
            data_symbol: None,
            needs_data_symbol: plan.has(Part::DataAddress) || plan.has(Part::DataLine),
        }
    }

    /// Gives the callers in the stacks their entries.
    pub fn finish(self) -> Share {
        let Collector { plan, sums, names, mut sites, mut entries, paths, counts, branch_kinds, .. } = self;
        let paths = callers::finish(paths.into_iter(), &mut entries, &mut sites, &names.tables, plan, sums);
        Share { entries, paths, counts, branch_kinds }
    }

    #[inline]
    pub fn add(&mut self, item: &Item, note: &Note) -> Result<(), Error> {
        item.with_sample(|sample| self.add_sample(item, sample, note))
    }

    #[inline]
    fn add_sample(&mut self, item: &Item, sample: &Sample, note: &Note) {
        let plan = self.plan;
        let detail = Detail { stacks: self.detail.stacks && sample.callchain.is_some(), ..self.detail };
        let location = Location::of_sample(&mut self.resolver, item, sample, &note.stitched, &detail);
        let stack = location.has_chain.then_some(location.stack);
        let Some(owner) = callers::owner(location.site, stack, &mut self.sites, &self.names.tables, plan)
        else {
            return;
        };
        let mut facts = Facts {
            item,
            sample,
            note,
            comm: self.comms.intern(item.task.tid, item.task.comm).0,
            sites: [owner.site; 3],
            parent: owner.parent,
            branch: None,
            period: if plan.mode == Mode::Memory { sample.weight.max(1) } else { sample.period },
            latency: match (sample.period.wrapping_mul(1000), note.parallelism) {
                // A division is slow, and most recordings do not follow context switches.
                (whole, ..=1) => whole,
                (whole, parallelism) => whole / u64::from(parallelism),
            },
            weight: sample.weight,
            is_filtered: note.verdict == Verdict::Filtered || owner.lacks_parent,
        };
        let event = item.event_index().unwrap_or_default();
        if plan.mode != Mode::Branches {
            let entry = self.add_event(&facts, 0);
            if let Some(stack) = stack
                && plan.keeps_paths()
            {
                let sums = facts.path_sums();
                self.paths.entry((entry, stack)).and_modify(|totals| totals.add(&sums)).or_insert(sums);
            }
        } else if !self.add_branches(&mut facts) {
            return;
        }

        if self.counts.len() <= event {
            self.counts.resize(event + 1, Counts::default());
        }
        self.counts[event].add(1, facts.is_filtered, note.parallelism, sample.callchain.is_some());
    }

    #[inline(always)]
    fn symbol_site(&mut self, item: &Item, frame: Frame) -> SiteId {
        match self.resolver.symbol_site(&item.task, frame).site {
            SiteId::UNMAPPED => self.resolver.unmapped_site(frame),
            site => site,
        }
    }

    /// A branch does not say on which side of the kernel boundary its ends are.
    fn branch_site(&mut self, item: &Item, address: u64) -> u32 {
        let mut is_mapped = |mode| {
            self.resolver.symbol_site(&item.task, Frame::instruction(mode, address)).site != SiteId::UNMAPPED
        };
        let is_kernel = !is_mapped(CpuMode::User) && (address >> 63 == 1 || is_mapped(CpuMode::Kernel));
        let mode = if is_kernel { CpuMode::Kernel } else { CpuMode::User };
        let site = self.symbol_site(item, Frame::instruction(mode, address));
        self.sites.of(site).start
    }

    /// Returns whether any of the sample's branches counted.
    fn add_branches(&mut self, facts: &mut Facts) -> bool {
        let Some(branches) = facts.sample.branches else { return false };
        let mut is_counted = false;
        facts.period = 1;
        for (position, branch) in (0..=u16::MAX).zip(branches.iter()) {
            let [from, to] = [branch.from, branch.to].map(|address| self.branch_site(facts.item, address));
            facts.sites = [to, from, to];
            if !self.plan.hides_unresolved || [from, to].iter().all(|&site| self.sites.get(site).is_resolved)
            {
                (facts.branch, facts.weight) = (Some(branch), branch.cycles.max(1).into());
                self.add_event(facts, position);
                self.branch_kinds.count(&branch);
                is_counted = true;
            }
        }
        is_counted
    }

    #[inline]
    fn add_event(&mut self, facts: &Facts, position: u16) -> u32 {
        let sites = facts.sites.map(|site| self.sites.get(site));
        let is_filtered = facts.is_filtered || sites[0].is_filtered;
        // One record of Arm SPE makes a sample for each of several events, and all have the same parts.
        let traced = facts.of_trace();
        if !traced.as_ref().zip(self.traced.as_ref()).is_some_and(|(now, before)| same_words(now, before)) {
            self.row.clear();
            self.row.push(0);
            self.row.extend(self.plan.parts.iter().map(|&part| self.valuer.value(part, facts, &sites)));
            (self.traced, self.data_symbol) = (traced, None);
        }
        self.row[0] =
            facts.item.event_index().unwrap_or_default() as u64 | if is_filtered { FILTERED } else { 0 };
        let (time, tid) = (facts.sample.stamp.time, facts.item.task.tid);
        let entry = self.entries.entry(&self.row, (time, tid, position), || Origin {
            time,
            tid,
            position,
            comm: facts.comm,
            dso: sites[0].dso,
            data: if self.needs_data_symbol {
                *self.data_symbol.get_or_insert_with(|| self.valuer.data_symbol(facts))
            } else {
                NONE
            },
            depth: 0,
            level: level_of(facts.item.record.cpu_mode()),
            is_resolved: sites.map(|site| site.is_resolved),
        });
        for (total, &sum) in self.entries.sums_mut(entry).iter_mut().zip(self.sums) {
            *total = total.wrapping_add(facts.amount(sum));
        }
        entry
    }
}
