//! The part of a reading that needs time order: threads' names, how many are running, and what an LBR has overwritten.

use std::sync::{Mutex, PoisonError};

use ferf_data::{Error, kind, misc};
use ferf_session::stack::Stitcher;
use ferf_session::{Filter, Item, Select, Verdict};

use crate::ThreadHistory;

/// Sees each sample in time order, and says whether it counts. `--switch-on` is one.
pub type Gate<'a> = Box<dyn FnMut(&Item) -> bool + Send + 'a>;

/// What a sample depends on of the records before it. With none of this, samples are read in no order, and sooner.
#[derive(Default)]
pub struct Order<'a> {
    pub gate: Option<Gate<'a>>,
    pub stitches_lbr: bool,
    pub counts_parallelism: bool,
}

impl Order<'_> {
    pub(crate) fn is_needed(&self) -> bool {
        self.gate.is_some() || self.stitches_lbr || self.counts_parallelism
    }
}

/// What is known of a sample besides its own fields.
pub struct Note {
    pub verdict: Verdict,
    /// How many threads were running.
    pub parallelism: u32,
    /// Callers beyond the end of an LBR call stack.
    pub stitched: Vec<u64>,
}

impl Note {
    /// For a sample that needs nothing of earlier records.
    #[inline(always)]
    pub(crate) fn alone(verdict: Verdict) -> Note {
        Note { verdict, parallelism: 1, stitched: Vec::new() }
    }
}

pub(crate) struct Intake<'a, 'gate> {
    filter: &'a Filter,
    threads: &'a Mutex<ThreadHistory>,
    order: Order<'gate>,
    /// The kinds of record that an analysis follows. With any, it also gets the samples that the filter drops.
    followed: &'a [u32],
    stitcher: Stitcher,
    /// Starts at 1: the recorded command is running before its first switch.
    running: i64,
}

impl<'a, 'gate> Intake<'a, 'gate> {
    pub fn new(
        filter: &'a Filter,
        threads: &'a Mutex<ThreadHistory>,
        order: Order<'gate>,
        followed: &'a [u32],
    ) -> Self {
        Intake { filter, threads, order, followed, stitcher: Stitcher::default(), running: 1 }
    }

    fn follow_side_band(&mut self, item: &Item) -> Result<(), Error> {
        match item.record.kind {
            kind::SWITCH | kind::SWITCH_CPU_WIDE if item.record.misc & misc::SWITCH_OUT == 0 => {
                self.running += 1
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE | kind::EXIT => self.running -= 1,
            kind::COMM | kind::FORK => {
                self.threads.lock().unwrap_or_else(PoisonError::into_inner).watch(item)?
            }
            _ => {}
        }
        Ok(())
    }
}

impl Select for Intake<'_, '_> {
    type Note = Note;
    type Error = Error;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<Note>, Error> {
        if !item.is_sample() {
            self.follow_side_band(item)?;
            return Ok(self.followed.contains(&item.record.kind).then(|| Note::alone(Verdict::Dropped)));
        }
        let mut note = Note::alone(self.filter.verdict(item)?);
        if note.verdict == Verdict::Dropped || self.order.gate.as_mut().is_some_and(|is_open| !is_open(item))
        {
            return Ok((!self.followed.is_empty()).then(|| Note::alone(Verdict::Dropped)));
        }
        if self.order.counts_parallelism && self.running > 1 {
            let cpus = item.header().features.cpu_count().map_or(i64::MAX, |count| count.0.into());
            note.parallelism = self.running.min(cpus).max(1) as u32;
        }
        if self.order.stitches_lbr {
            note.stitched = self.stitcher.stitch(item, &item.sample()?);
        }
        Ok(Some(note))
    }

    fn is_alike_for_event(&self, note: &Note) -> bool {
        note.verdict == Verdict::Kept && !self.order.is_needed() && self.filter.passes_all()
    }
}
