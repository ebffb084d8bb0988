//! Reads a file's samples on every core, in no order and with no lock around them.
//!
//! 1. `survey`: each thread takes slices of the file, checks their records, and lists the side-band ones.
//! 2. `history`: one thread applies those in time order, and keeps what each thread of the recording looked like.
//! 3. Each thread takes slices again, and looks up each sample's thread at the sample's moment.
//!
//! Whatever needs more than that, such as a compressed or damaged file, is found out in the first step and left to
//! the timeline. So the samples and their threads are the same either way.

mod history;
mod survey;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ferf_data::{Error, Slice, kind};
use ferf_machine::Machine;

pub(crate) use self::history::names_thread;
use self::history::{History, Moment, TaskCache};
pub(crate) use self::survey::Survey;
use crate::filter::Filter;
use crate::item::{Item, Origin, Source};
use crate::load::{Load, Loads};
use crate::parallel::on_each_thread;
use crate::pipeline::lock;
use crate::summary::{Stage, Summary};

/// Applies the side-band records to `machine` without reading a sample again, and gives those of lost samples to
/// `watch`. Returns how many samples each event has.
pub(crate) fn count(
    survey: &Survey,
    machine: &mut Machine,
    summary: &mut Summary,
    mut watch: impl FnMut(&Item) -> Result<(), Error>,
) -> Result<Vec<u64>, Error> {
    survey.report(summary);
    for &moment in &survey.side_band {
        history::apply(survey, moment, machine, summary, |kind| kind == kind::LOST_SAMPLES, &mut watch)?;
    }
    Ok(survey.samples_by_event(machine.world.header.events.len()))
}

/// A surveyed recording and its history.
pub(crate) struct Unordered<'a> {
    /// Each with the position of its first record. A slice is taken out to be read, which frees its pages.
    slices: Vec<Mutex<Option<(Slice, u32)>>>,
    history: History,
    loads: Vec<Load>,
    filter: &'a Filter,
}

impl<'a> Unordered<'a> {
    /// Applies the side-band records to `machine`. `watch` sees each of them, in order.
    pub fn new(
        survey: Survey,
        machine: &mut Machine,
        filter: &'a Filter,
        summary: &mut Summary,
        watch: impl FnMut(&Item) -> Result<(), Error>,
    ) -> Result<Unordered<'a>, Error> {
        let began = Instant::now();
        survey.report(summary);
        let history = History::new(&survey, machine, summary, watch)?;
        let mut unordered = Unordered { slices: Vec::new(), history, loads: Vec::new(), filter };
        unordered.loads = unordered.find_loads(&survey)?;
        unordered.slices = survey.into_slices().map(|slice| Mutex::new(Some(slice))).collect();
        summary.stages.push(Stage::serial("side-band records", began.elapsed()));
        Ok(unordered)
    }

    /// Looks at a few samples of each slice.
    fn find_loads(&self, survey: &Survey) -> Result<Vec<Load>, Error> {
        let (mut loads, mut claimed, mut tasks) = (Vec::new(), Loads::default(), TaskCache::default());
        for (index, slice, position) in survey.probes() {
            self.with_item(slice, index, position, &mut tasks, |item| {
                claimed.claim(item, || self.filter.passes(item)).map(|load| loads.extend(load))
            })?;
        }
        // The kernel takes longest, so it goes first.
        loads.sort_by_key(|load| !matches!(load, Load::Kernel(_)));
        Ok(loads)
    }

    /// Gives each sample that passes the filter to `add`, with the state of the thread that reads it.
    pub fn fold<T: Send>(
        &self,
        jobs: usize,
        summary: &mut Summary,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item) -> Result<(), Error> + Sync,
    ) -> (Vec<T>, Result<(), Error>) {
        let (next_load, next_slice) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let workers = on_each_thread(jobs.min(self.slices.len().max(self.loads.len())), || {
            let began = Instant::now();
            while let Some(load) = self.loads.get(next_load.fetch_add(1, Ordering::Relaxed)) {
                load.run();
            }
            let loading = began.elapsed();
            let mut state = new();
            let result = self.read_slices(&next_slice, |item| add(&mut state, item));
            (state, result, [loading, began.elapsed() - loading])
        });
        for (index, name) in ["symbols", "samples"].into_iter().enumerate() {
            summary.stages.push(Stage::parallel(name, workers.iter().map(|worker| worker.2[index]).sum()));
        }
        let (states, results): (Vec<T>, Vec<_>) =
            workers.into_iter().map(|(state, result, _)| (state, result)).unzip();
        (states, results.into_iter().collect())
    }

    fn read_slices(
        &self,
        next: &AtomicUsize,
        mut add: impl FnMut(&Item) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut tasks = TaskCache::default();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some((slice, mut position)) = self.slices.get(index).and_then(|slot| lock(slot).take())
            else {
                return Ok(());
            };
            while position < slice.length {
                position += self.with_item(&slice, index, position, &mut tasks, |item| {
                    if self.filter.passes(item)? { add(item) } else { Ok(()) }
                })?;
            }
        }
    }

    /// Visits the record at `position` if it is a sample of a known event. Returns its length.
    #[inline(always)]
    fn with_item(
        &self,
        slice: &Slice,
        slice_index: usize,
        position: u32,
        tasks: &mut TaskCache,
        visit: impl FnOnce(&Item) -> Result<(), Error>,
    ) -> Result<u32, Error> {
        let Some(record) = slice.record(position) else { return Err(slice.chunk.changed(position)) };
        let (events, length) = (&self.history.header.events, record.bytes().len() as u32);
        let fail = |fault| slice.chunk.error(position, fault);
        if record.kind != kind::SAMPLE {
            return Ok(length);
        }
        slice.chunk.prefetch_stack_after(&record, position + length);
        let Some(event) = events.index_of(&record).map_err(fail)? else { return Ok(length) };
        let (pid, tid) = events[event].pid_and_tid(&record).map_err(fail)?;
        let moment = Moment::new(events[event].time(&record).map_err(fail)?, slice_index, position);
        let task = tasks.get(&self.history, pid, tid, moment).view();
        let origin = Origin { position, event: Some(event as u16) };
        visit(&Item { record, task, origin, extra: None, source: Source::Stored(&slice.chunk) })?;
        Ok(length)
    }
}
