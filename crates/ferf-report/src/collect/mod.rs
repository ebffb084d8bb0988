//! The part of a report that runs on every core: from a sample to its entry and its stack.

mod values;

use std::sync::{Mutex, PoisonError};

use ferf_data::{Branch, CpuMode, Sample, context};
use ferf_session::stack::{self, Frame, Tally, Walker};
use ferf_session::{Item, Render, Select};

use crate::entries::{Entries, FILTERED, Origin};
use crate::intake::Note;
use crate::names::{NONE, SharedNames};
use crate::sites::{Role, Site, Sites};
use crate::slices::{Slices, same_words};
use crate::{Counts, Mode, Part, Plan, Sum};
use values::{Facts, Valuer};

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

/// All the samples with one entry and one stack.
#[derive(Clone, Copy)]
pub(crate) struct PathSums {
    pub period: u64,
    pub latency: u64,
    pub samples: u64,
    /// Of the first.
    pub sequence: u64,
    pub thread: u32,
    pub level: u8,
    pub is_filtered: bool,
}

/// What one thread has made of its samples.
pub(crate) struct Share {
    pub entries: Entries,
    /// Each is an entry, followed by the sites of a stack in the order of the plan.
    pub paths: Slices<u32>,
    pub path_sums: Vec<PathSums>,
    pub sites: Vec<Site>,
    /// By event.
    pub counts: Vec<Counts>,
    pub branch_kinds: BranchKinds,
}

impl Share {
    pub fn new(sum_count: usize) -> Share {
        Share {
            entries: Entries::new(sum_count),
            paths: Slices::default(),
            path_sums: Vec::new(),
            sites: Vec::new(),
            counts: Vec::new(),
            branch_kinds: BranchKinds::default(),
        }
    }
}

/// Fills a [`Share`], and leaves it in `finished` when the run ends.
pub(crate) struct Collector<'a> {
    plan: &'a Plan,
    sums: &'a [Sum],
    share: Share,
    finished: &'a Mutex<Vec<Share>>,
    sites: Sites<'a>,
    valuer: Valuer<'a>,
    walker: Walker<'a>,
    frames: Vec<Frame>,
    path: Vec<u32>,
    row: Vec<u64>,
    needs_data_symbol: bool,
    /// What the parts in `row` were made from, if that was a sample of a hardware trace.
    traced: Option<[u64; 9]>,
    data_symbol: Option<u32>,
}

impl Drop for Collector<'_> {
    fn drop(&mut self) {
        let mut share = std::mem::replace(&mut self.share, Share::new(0));
        share.sites = self.sites.take_sites();
        self.finished.lock().unwrap_or_else(PoisonError::into_inner).push(share);
    }
}

fn level_of(mode: CpuMode) -> u8 {
    match mode {
        CpuMode::Kernel => b'k',
        CpuMode::User => b'.',
        _ => b'H',
    }
}

impl<'a> Collector<'a> {
    pub fn new(
        plan: &'a Plan,
        sums: &'a [Sum],
        names: &'a SharedNames,
        tally: &'a Tally,
        finished: &'a Mutex<Vec<Share>>,
    ) -> Self {
        Collector {
            plan,
            sums,
            share: Share::new(sums.len()),
            finished,
            sites: Sites::new(plan, names),
            valuer: Valuer::new(plan, names),
            walker: Walker::new(tally),
            frames: Vec::new(),
            path: Vec::new(),
            row: Vec::new(),
            traced: None,
            data_symbol: None,
            needs_data_symbol: plan.has(Part::DataAddress) || plan.has(Part::DataLine),
        }
    }

    #[inline]
    fn add_sample(&mut self, item: &Item, sample: &Sample, note: &Note) {
        let (plan, mode) = (self.plan, item.record.cpu_mode());
        self.sites.enter(&item.task);
        let mut code = self.sites.one(&item.task, mode, sample.ip, Role::Sampled);
        if plan.hides_unresolved && !self.sites.get(code).is_resolved() {
            return;
        }
        self.path.clear();
        self.path.push(NONE);
        let mut parent = NONE;
        if plan.reads_stacks() && sample.callchain.is_some() {
            self.read_stack(item, sample, note, &mut code);
            if plan.stacks.parent.is_some() {
                let mut sites = self.path[1..].iter().map(|&site| self.sites.get(site));
                parent = sites.find(|site| site.is_parent).map_or(NONE, |site| site.name);
            }
        }
        let mut facts = Facts {
            item,
            sample,
            note,
            sites: [code; 3],
            parent,
            branch: None,
            period: if plan.mode == Mode::Memory { sample.weight.max(1) } else { sample.period },
            latency: match (sample.period.wrapping_mul(1000), note.parallelism) {
                // A division is slow, and most recordings do not follow context switches.
                (whole, ..=1) => whole,
                (whole, parallelism) => whole / u64::from(parallelism),
            },
            weight: sample.weight,
            is_filtered: note.is_filtered || (plan.stacks.needs_parent && parent == NONE),
        };
        if plan.mode != Mode::Branches {
            let entry = self.add_event(&facts, 0);
            self.add_path(entry, &facts);
        } else if !self.add_branches(&mut facts) {
            return;
        }

        let event = item.event_index().unwrap_or_default();
        if self.share.counts.len() <= event {
            self.share.counts.resize(event + 1, Counts::default());
        }
        let counts = &mut self.share.counts[event];
        counts.samples += 1;
        counts.has_stacks |= sample.callchain.is_some();
        counts.shown_samples += u64::from(!facts.is_filtered);
        counts.serial_samples += u64::from(note.parallelism == 1);
    }

    /// Puts the sites of the stack in `self.path`.
    #[inline]
    fn read_stack(&mut self, item: &Item, sample: &Sample, note: &Note, code: &mut u32) {
        let stacks = &self.plan.stacks;
        self.walker.stack(item, sample, stacks.limit, &note.stitched, &mut self.frames);
        if stacks.starts_at_root && self.frames.len() >= stacks.limit {
            self.keep_outermost_frames(item, sample);
        }
        for &frame in &self.frames {
            match *self.sites.all(&item.task, frame, Role::Frame) {
                [site] => self.path.push(site),
                ref sites => self.path.extend_from_slice(sites),
            }
        }
        if self.plan.hides_unresolved {
            self.path.retain(|&site| site == NONE || self.sites.get(site).is_resolved());
        }
        if stacks.absorbing.is_some()
            && let Some(callees) = self.path[1..].iter().rposition(|&site| self.sites.get(site).is_absorbing)
        {
            self.path.drain(1..=callees);
            *code = self.path[1];
        }
        if stacks.starts_at_root {
            self.path[1..].reverse();
        }
    }

    /// perf counts the frames of a recorded chain from the end at which the tree starts.
    fn keep_outermost_frames(&mut self, item: &Item, sample: &Sample) {
        let is_lbr = item.event().is_some_and(|event| event.attr.has_branch_call_stack());
        let Some(chain) = sample.callchain.filter(|_| !is_lbr) else { return };
        let limit = self.plan.stacks.limit;
        if chain.iter().filter(|&entry| entry < context::FIRST).count() > limit {
            let mut whole = Vec::new();
            stack::walk(chain.iter(), usize::MAX, &mut whole);
            self.frames.splice(..limit, whole.drain(whole.len().saturating_sub(limit)..));
        }
    }

    /// Returns whether the sample counts: as in perf, whether its oldest branch did.
    fn add_branches(&mut self, facts: &mut Facts) -> bool {
        let (task, mut is_counted) = (&facts.item.task, false);
        let Some(branches) = facts.sample.branches else { return false };
        facts.period = 1;
        for (position, branch) in branches.iter().enumerate() {
            let ends =
                [(branch.to, Role::Target), (branch.from, Role::BranchEnd), (branch.to, Role::BranchEnd)];
            facts.sites = ends.map(|(address, role)| self.sites.one(task, CpuMode::Unknown, address, role));
            is_counted = !self.plan.hides_unresolved
                || facts.sites.iter().all(|&site| self.sites.get(site).is_resolved());
            if is_counted {
                (facts.branch, facts.weight) = (Some(branch), branch.cycles.max(1).into());
                self.add_event(facts, position);
                self.share.branch_kinds.count(&branch);
            }
        }
        is_counted
    }

    #[inline]
    fn add_event(&mut self, facts: &Facts, position: usize) -> u32 {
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
        let entry = self.share.entries.entry(&self.row, || Origin {
            first: Origin::moment(facts.note.sequence, position),
            thread: facts.note.thread,
            dso: sites[0].dso,
            data: if self.needs_data_symbol {
                *self.data_symbol.get_or_insert_with(|| self.valuer.data_symbol(facts))
            } else {
                NONE
            },
            depth: 0,
            level: level_of(facts.item.record.cpu_mode()),
            is_resolved: sites.map(Site::is_resolved),
        });
        for (total, &sum) in self.share.entries.sums_mut(entry).iter_mut().zip(self.sums) {
            *total = total.wrapping_add(facts.amount(sum));
        }
        entry
    }

    #[inline]
    fn add_path(&mut self, entry: u32, facts: &Facts) {
        let stacks = &self.plan.stacks;
        if self.path.len() == 1 || !(stacks.are_kept || stacks.has_children) {
            return;
        }
        self.path[0] = entry;
        let (path, is_new) = self.share.paths.insert(&self.path);
        if is_new {
            self.share.path_sums.push(PathSums {
                period: 0,
                latency: 0,
                samples: 0,
                sequence: facts.note.sequence,
                thread: facts.note.thread,
                level: level_of(facts.item.record.cpu_mode()),
                is_filtered: facts.is_filtered,
            });
        }
        let sums = &mut self.share.path_sums[path as usize];
        sums.period = sums.period.wrapping_add(facts.period);
        sums.latency = sums.latency.wrapping_add(facts.latency);
        sums.samples += 1;
    }
}

impl<S: Select<Note = Note>> Render<S> for Collector<'_> {
    type Output = ();

    #[inline]
    fn render(&mut self, item: &Item, note: &Note, (): &mut ()) -> Result<(), S::Error> {
        self.add_sample(item, &item.sample()?, note);
        Ok(())
    }
}
