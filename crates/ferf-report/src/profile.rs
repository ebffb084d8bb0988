//! A whole recording, added up.

use std::sync::{Arc, Mutex, PoisonError};

use ferf_session::stack::Tally;
use ferf_session::{Item, Session, Summary};

use crate::callers::{self, Paths};
use crate::collect::{BranchKinds, Collector, Share};
use crate::entries::{Entries, FILTERED, Origin};
use crate::intake::{Intake, Thread, Threads, Verdict};
use crate::names::{Call, Function, NONE, Names, SharedNames};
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

/// Entries, which are known by their numbers. The numbers vary from run to run; a [`Table`](crate::Table)
/// gives them an order that does not.
pub struct Profile {
    pub(crate) plan: Plan,
    pub(crate) sums: Vec<Sum>,
    pub(crate) names: Arc<Names>,
    pub(crate) entries: Entries,
    pub(crate) paths: Vec<Paths>,
    threads: Arc<Threads>,
    counts: Vec<Counts>,
    pub branch_kinds: BranchKinds,
}

/// Reads the whole recording. `judge` sees every sample, in order.
///
/// After an error the profile has the samples that came before it.
pub fn aggregate<E: From<ferf_data::Error> + Send>(
    session: Session,
    plan: Plan,
    tally: &Tally,
    judge: impl FnMut(&Item) -> Result<Verdict, E> + Send,
) -> (Profile, Summary, Result<(), E>) {
    let (names, sums, finished) = (SharedNames::default(), plan.all_sums(), Mutex::new(Vec::new()));
    let intake = Intake::new(judge, &names, plan.stacks.stitches_lbr);
    let (intake, summary, result) =
        session.run(intake, || Collector::new(&plan, &sums, &names, tally, &finished), |()| Ok(()));
    let threads = Arc::new(intake.threads);

    let mut shares = finished.into_inner().unwrap_or_else(PoisonError::into_inner);
    shares.sort_by_key(|share| std::cmp::Reverse(share.entries.len()));
    let paths: Vec<Paths> = std::thread::scope(|scope| {
        let finish = |share| scope.spawn(|| callers::finish(share, &plan, &sums));
        let running: Vec<_> = shares.iter_mut().map(finish).collect();
        running
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });

    let mut profile = Profile {
        entries: Entries::new(sums.len()),
        plan,
        sums,
        names: names.into_inner().into(),
        paths: Vec::new(),
        threads,
        counts: Vec::new(),
        branch_kinds: BranchKinds::default(),
    };
    shares.into_iter().zip(paths).for_each(|(share, paths)| profile.absorb(share, paths));
    (profile, summary, result)
}

impl Profile {
    fn absorb(&mut self, share: Share, mut paths: Paths) {
        let late_names = &self.threads.late_names;
        let comm = self.position(Part::Comm).filter(|_| !late_names.is_empty());
        if self.entries.len() == 0 && comm.is_none() {
            self.entries = share.entries;
        } else {
            let renumbered = self.entries.absorb(&share.entries, |row| {
                if let Some(comm) = comm.map(|position| &mut row[position]) {
                    *comm = late_names.get(&(*comm as u32)).map_or(*comm, |&name| name.into());
                }
            });
            let owners = paths.owners.iter_mut().filter(|owner| **owner != NONE);
            owners.for_each(|owner| *owner = renumbered[*owner as usize]);
        }
        self.paths.push(paths);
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
    pub fn with_first_parts(&self, count: usize) -> Profile {
        let (mut plan, mut entries) = (self.plan.clone(), Entries::new(self.sums.len()));
        plan.parts.truncate(count);
        entries.absorb(&self.entries, |row| row.truncate(1 + count));
        Profile {
            plan,
            sums: self.sums.clone(),
            names: self.names.clone(),
            entries,
            paths: Vec::new(),
            threads: self.threads.clone(),
            counts: self.counts.clone(),
            branch_kinds: self.branch_kinds.clone(),
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Every entry, in no particular order.
    pub fn entries(&self) -> std::ops::Range<u32> {
        0..self.entries.len() as u32
    }

    /// Where a part is in [`Profile::row`], if the plan has it.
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
        let own = entries.clone().map(|entry| self.sums(entry)[0] ^ self.origin(entry).first);
        let rows = Vec::from_iter(entries.map(|entry| self.row(entry)));
        let parts = rows.iter().map(|row| row[0] ^ row[row.len() / 2] ^ row[row.len() - 1]);
        std::hint::black_box(own.chain(parts).fold(0, u64::wrapping_add));
    }

    /// Where a sum is in [`Profile::sums`], if the plan has it.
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
        (text != NONE).then(|| self.names.texts.get(text))
    }

    #[inline]
    pub fn function(&self, function: u32) -> &Function {
        &self.names.functions.values[function as usize]
    }

    pub fn call(&self, call: u32) -> &Call {
        &self.names.calls.values[call as usize]
    }

    /// Every thread that a sample or a record named.
    pub fn threads(&self) -> &[Thread] {
        &self.threads.all
    }

    /// The last thread that had this tid.
    pub fn thread_with(&self, tid: i32) -> Option<&Thread> {
        self.threads.by_tid.get(&tid).map(|&number| &self.threads.all[number as usize])
    }
}
