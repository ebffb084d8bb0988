//! What a report needs to know of earlier records: how many threads are running, and what an LBR has overwritten.

use ferf_data::{Error, kind, misc};
use ferf_session::stack::Stitcher;
use ferf_session::{Filter, Item, Select, Verdict};

use crate::Gate;
use crate::threads::Threads;

/// What is known of a sample besides its own fields.
pub(crate) struct Note {
    /// How many threads were running.
    pub parallelism: u32,
    pub is_filtered: bool,
    /// Callers beyond the end of an LBR call stack.
    pub stitched: Vec<u64>,
}

impl Note {
    /// For a report that needs nothing of earlier records. `None` if the filter drops the sample.
    #[inline(always)]
    pub fn alone(item: &Item, filter: &Filter) -> Result<Option<Note>, Error> {
        let verdict = filter.verdict(item)?;
        let note = Note { parallelism: 1, is_filtered: verdict == Verdict::Filtered, stitched: Vec::new() };
        Ok((verdict != Verdict::Dropped).then_some(note))
    }
}

pub(crate) struct Intake<'a> {
    pub filter: &'a Filter,
    pub gate: Option<Gate<'a>>,
    pub threads: &'a mut Threads,
    pub stitcher: Option<Stitcher>,
    /// Starts at 1: the recorded command is running before its first switch.
    pub running: i64,
}

impl Select for Intake<'_> {
    type Note = Note;
    type Error = Error;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<Note>, Error> {
        if !item.is_sample() {
            match item.record.kind {
                kind::SWITCH | kind::SWITCH_CPU_WIDE if item.record.misc & misc::SWITCH_OUT == 0 => {
                    self.running += 1
                }
                kind::SWITCH | kind::SWITCH_CPU_WIDE | kind::EXIT => self.running -= 1,
                _ => self.threads.watch(item)?,
            }
            return Ok(None);
        }
        let Some(mut note) = Note::alone(item, self.filter)? else { return Ok(None) };
        if self.gate.as_mut().is_some_and(|is_open| !is_open(item)) {
            return Ok(None);
        }
        if self.running > 1 {
            let cpus = item.header().features.cpu_count().map_or(i64::MAX, |count| count.0.into());
            note.parallelism = self.running.min(cpus).max(1) as u32;
        }
        if let Some(stitcher) = &mut self.stitcher {
            note.stitched = stitcher.stitch(item, &item.sample()?);
        }
        Ok(Some(note))
    }
}
