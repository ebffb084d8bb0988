//! An open recording, ready to be run through a consumer.

use std::path::Path;
use std::sync::Arc;

use ferf_data::{Error, Header, Recording, Records};
use ferf_hwsamples::TraceOptions;
use ferf_machine::Machine;
use ferf_symbols::Search;
use ferf_tracepoint::Tracepoint;

use crate::consumer::{Render, Select};
use crate::filter::{Filter, FilterError};
use crate::fold::Folded;
use crate::options::Options;
use crate::pipeline::{self, Finished};
use crate::summary::Summary;
use crate::timeline::Timeline;

/// A recording and the machine that it describes, before the first record.
pub struct Session {
    pub(crate) records: Records,
    pub(crate) machine: Machine,
    pub(crate) options: Options,
    pub(crate) filter: Arc<Filter>,
}

impl Session {
    /// Opens a file, a directory, `-`, or a bundle of either shape, which brings its binaries.
    pub fn open(path: impl AsRef<Path>) -> Result<Session, Error> {
        Session::new(Recording::open(path.as_ref())?, Options::default())
    }

    /// Prepares to read `recording`.
    pub fn new(recording: Recording, mut options: Options) -> Result<Session, Error> {
        options.search = search_for(&recording, options.search);
        let Recording { header, records, path, .. } = recording;
        // Only the tracepoint formats can be at fault, and they follow the records.
        let features_offset = header.file.map_or(0, |file| file.data_offset.saturating_add(file.data_size));
        let machine =
            Machine::new(header, options.search.clone()).map_err(|fault| fault.at(&path, features_offset))?;
        Ok(Session { records, machine, options, filter: Arc::default() })
    }

    /// Reads two of the header's events as one: see [`Events::join`](ferf_data::Events::join).
    pub fn join_events(&mut self, kept: usize, other: usize, name: &[u8]) {
        let world = Arc::make_mut(&mut self.machine.world);
        Arc::make_mut(&mut world.header).events.join(kept, other, name);
    }

    /// The events and features. For a pipe it is empty, and it lacks the events that are made of a hardware trace:
    /// see [`Item::header`](crate::Item::header).
    pub fn header(&self) -> &Header {
        &self.machine.world.header
    }

    /// The format of the event at `index`, if it is a tracepoint and the recording has its format.
    pub fn tracepoint(&self, index: usize) -> Option<&Tracepoint> {
        self.machine.world.tracepoints.get(index)?.as_deref()
    }

    /// Where binaries are looked for.
    pub fn search(&self) -> &ferf_symbols::Search {
        &self.options.search
    }

    /// What to make of a hardware trace, for the choices that depend on the header.
    pub fn trace_options(&mut self) -> &mut TraceOptions {
        &mut self.options.trace
    }

    /// How many threads will read the recording.
    pub fn jobs(&self) -> usize {
        self.options.jobs.get()
    }

    /// Chooses the samples that [`Session::for_each_sample`] and [`Session::fold`] give. The parts of a hardware
    /// trace that it rules out are not decoded.
    pub fn set_filter(&mut self, mut filter: Filter) -> Result<(), FilterError> {
        filter.prepare(self.header())?;
        self.options.trace.cpus = filter.cpus.clone();
        self.options.trace.times = filter.ranges().to_vec();
        self.filter = Arc::new(filter);
        Ok(())
    }

    /// The filter, for a [`Select`] to apply: [`Session::run`] offers it every item.
    pub fn filter(&self) -> Arc<Filter> {
        self.filter.clone()
    }

    /// As [`Session::filter`], for a consumer of [`Session::fold`] that also counts what is filtered out.
    pub fn take_filter(&mut self) -> Arc<Filter> {
        std::mem::take(&mut self.filter)
    }

    /// Reads the whole recording. `sink` receives each batch's output in order, and must leave it empty.
    ///
    /// Returns `select` and the summary even after an error.
    pub fn run<S: Select, R: Render<S>>(
        self,
        select: S,
        new_renderer: impl Fn() -> R + Sync,
        sink: impl FnMut(&mut R::Output) -> Result<(), S::Error> + Send,
    ) -> (S, Summary, Result<(), S::Error>) {
        let (select, Folded { summary, result, .. }) = self.run_and_keep(select, new_renderer, sink, drop);
        (select, summary, result)
    }

    /// As [`Session::run`]. `keep` takes what is wanted of each thread's renderer at the end.
    pub fn run_and_keep<S: Select, R: Render<S>, T: Send>(
        self,
        select: S,
        new_renderer: impl Fn() -> R + Sync,
        sink: impl FnMut(&mut R::Output) -> Result<(), S::Error> + Send,
        keep: impl Fn(R) -> T + Sync,
    ) -> (S, Folded<T, S::Error>) {
        let timeline = Timeline::new(self.records, self.machine, &self.options, select);
        let Finished { select, kept, summary, result } =
            pipeline::run(timeline, self.options.jobs, new_renderer, sink, keep);
        (select, Folded { states: kept, summary, result })
    }
}

/// `search`, with the files that came with `recording`, and with what tells whether this machine's are the right ones.
pub fn search_for(recording: &Recording, mut search: Search) -> Search {
    search.bundles.extend(recording.binaries.clone());
    if let Some(folder) = &recording.unpacked {
        search.keeps_alive = Some(folder.clone());
    }
    let kcore_dir = recording.directory.as_ref().map(|directory| directory.join("kcore_dir"));
    search.kcore_dir = search.kcore_dir.or(kcore_dir.filter(|folder| folder.is_dir()));
    // The owner and the times of a pipe say nothing of the recording in it.
    if recording.path.is_file() {
        search.origin.owner = Some(recording.owner);
        search.origin.created = recording.created;
        search.origin.modified = recording.modified;
        search.origin.last_sample = recording.header.features.sample_times().map(|(_, last)| last);
    }
    search
}
