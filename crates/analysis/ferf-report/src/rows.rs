//! A report's entries, before they are sorted.

use std::sync::Arc;

use ferf_profile::Profile;
use ferf_stacks::TextId;

use crate::callers::Paths;
use crate::collect::{BranchKinds, Share};
use crate::entries::{Entries, FILTERED, Origin};
use crate::names::{Call, Function, NONE, Names};
use crate::{Part, Plan, Sum};

/// How many samples an event had.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counts {
    pub samples: u64,
    /// Those that passed the filters.
    pub shown_samples: u64,
    /// Those that were taken while one thread was running.
    pub serial_samples: u64,
    /// Whether any had a call chain.
    pub has_stacks: bool,
}

impl Counts {
    #[inline]
    pub(crate) fn add(&mut self, samples: u64, is_filtered: bool, parallelism: u32, has_stack: bool) {
        self.samples += samples;
        self.shown_samples += if is_filtered { 0 } else { samples };
        self.serial_samples += if parallelism == 1 { samples } else { 0 };
        self.has_stacks |= has_stack;
    }
}

/// Entries, which are known by their numbers. The numbers vary from run to run; a [`Table`](crate::Table)
/// gives them an order that does not.
pub struct Rows {
    pub(crate) plan: Plan,
    pub(crate) sums: Vec<Sum>,
    pub(crate) names: Arc<Names>,
    pub(crate) entries: Entries,
    pub(crate) paths: Vec<Paths>,
    profile: Arc<Profile>,
    counts: Vec<Counts>,
    pub branch_kinds: BranchKinds,
}

impl Rows {
    /// Joins what the threads have made.
    pub(crate) fn of(plan: Plan, names: Arc<Names>, profile: Profile, mut shares: Vec<Share>) -> Rows {
        let sums = plan.all_sums();
        let mut rows = Rows {
            entries: Entries::new(sums.len()),
            plan,
            sums,
            names,
            paths: Vec::new(),
            profile: Arc::new(profile),
            counts: Vec::new(),
            branch_kinds: BranchKinds::default(),
        };
        // The largest share is taken over as it is.
        shares.sort_by_key(|share| std::cmp::Reverse(share.entries.len()));
        shares.into_iter().for_each(|share| rows.absorb(share));
        if !rows.plan.is_view_of_profile() {
            rows.apply_late_names();
        }
        rows
    }

    /// A thread that was sampled before a record named it gets its first name.
    fn apply_late_names(&mut self) {
        let Some(position) = self.position(Part::Comm) else { return };
        let threads = self.profile.threads();
        let late_name = |row: &[u64], origin: &Origin| {
            threads.late_name(TextId(row[position] as u32), origin.tid, origin.time)
        };
        if !self.entries().any(|entry| late_name(self.row(entry), self.origin(entry)).is_some()) {
            return;
        }
        let mut renamed = Entries::new(self.sums.len());
        let numbers = renamed.absorb(&self.entries, |row, origin| {
            if let Some(name) = late_name(row, origin) {
                row[position] = name.0.into();
            }
        });
        self.entries = renamed;
        self.paths.iter_mut().for_each(|paths| paths.renumber_entries(&numbers));
    }

    fn absorb(&mut self, mut share: Share) {
        if self.entries.len() == 0 {
            self.entries = share.entries;
        } else {
            share.paths.renumber_entries(&self.entries.absorb(&share.entries, |_, _| {}));
        }
        self.paths.push(share.paths);
        self.counts.resize(self.counts.len().max(share.counts.len()), Counts::default());
        for (total, more) in self.counts.iter_mut().zip(share.counts) {
            total.samples += more.samples;
            total.shown_samples += more.shown_samples;
            total.serial_samples += more.serial_samples;
            total.has_stacks |= more.has_stacks;
        }
        self.branch_kinds.add(&share.branch_kinds);
    }

    /// The same samples, told apart by only the first `count` parts, and without their stacks.
    pub fn with_first_parts(&self, count: usize) -> Rows {
        let (mut plan, mut entries) = (self.plan.clone(), Entries::new(self.sums.len()));
        plan.parts.truncate(count);
        entries.absorb(&self.entries, |row, _| row.truncate(1 + count));
        Rows {
            plan,
            sums: self.sums.clone(),
            names: self.names.clone(),
            entries,
            paths: Vec::new(),
            profile: self.profile.clone(),
            counts: self.counts.clone(),
            branch_kinds: self.branch_kinds.clone(),
        }
    }

    /// What was read with the rows. It has their measures and threads, and any instructions.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Every entry, in no particular order.
    pub fn entries(&self) -> std::ops::Range<u32> {
        0..self.entries.len() as u32
    }

    /// Where a part is in [`Rows::row`], if the plan has it.
    pub fn position(&self, part: Part) -> Option<usize> {
        self.plan.parts.iter().position(|&planned| planned == part).map(|index| index + 1)
    }

    /// The values of an entry's parts.
    #[inline]
    pub fn row(&self, entry: u32) -> &[u64] {
        self.entries.rows.get(entry)
    }

    /// Reads a little of each entry. The reads overlap, so lines in any order then format without a cache miss.
    pub fn warm(&self, entries: impl Iterator<Item = u32> + Clone) {
        let own = entries.clone().map(|entry| self.sums(entry)[0] ^ self.origin(entry).time);
        let rows = Vec::from_iter(entries.map(|entry| self.row(entry)));
        let parts = rows.iter().map(|row| row[0] ^ row[row.len() / 2] ^ row[row.len() - 1]);
        std::hint::black_box(own.chain(parts).fold(0, u64::wrapping_add));
    }

    /// Where a sum is in [`Rows::sums`], if the plan has it.
    pub fn slot(&self, sum: Sum) -> Option<usize> {
        self.sums.iter().position(|&planned| planned == sum)
    }

    pub fn slot_count(&self) -> usize {
        self.sums.len()
    }

    /// All of an entry's sums. The period is the first.
    #[inline]
    pub fn sums(&self, entry: u32) -> &[u64] {
        self.entries.sums(entry)
    }

    /// 0 for [`NONE`], and for a sum that the plan lacks.
    #[inline]
    pub fn sum(&self, entry: u32, sum: Sum) -> u64 {
        self.slot(sum).filter(|_| entry != NONE).map_or(0, |slot| self.sums(entry)[slot])
    }

    /// The index of the entry's event in the header.
    #[inline]
    pub fn event(&self, entry: u32) -> usize {
        self.row(entry)[0] as u32 as usize
    }

    #[inline]
    pub fn is_filtered(&self, entry: u32) -> bool {
        self.row(entry)[0] & FILTERED != 0
    }

    #[inline]
    pub fn origin(&self, entry: u32) -> &Origin {
        &self.entries.origins[entry as usize]
    }

    pub fn counts(&self, event: usize) -> Counts {
        self.counts.get(event).copied().unwrap_or_default()
    }

    /// `None` for [`NONE`].
    #[inline]
    pub fn text(&self, text: u32) -> Option<&[u8]> {
        self.names.text(text)
    }

    #[inline]
    pub fn function(&self, function: u32) -> &Function {
        self.names.functions.get(function)
    }

    pub fn call(&self, call: u32) -> &Call {
        self.names.calls.get(call)
    }

    /// The name that an entry's first thread had in the end.
    #[inline]
    pub fn thread_name(&self, origin: &Origin) -> &[u8] {
        self.profile
            .threads()
            .last_name(origin.tid, origin.time)
            .or(self.text(origin.comm))
            .unwrap_or_default()
    }

    /// The last name of the main thread of the process `pid`, to which `origin` belongs.
    pub fn process_name(&self, pid: i32, origin: &Origin) -> &[u8] {
        let own = || self.text(origin.comm).filter(|_| origin.tid == pid);
        self.profile.threads().last_name(pid, origin.time).or_else(own).unwrap_or_default()
    }
}
