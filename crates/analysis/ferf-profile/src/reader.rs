//! The one reading of a recording.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use ferf_data::Error;
use ferf_session::stack::{Engine, Resolver, Tally};
use ferf_session::{Folded, Item, Render, Session, Stage, Summary, Verdict};

use crate::intake::Intake;
use crate::measure::is_meant;
use crate::profile::Recorded;
use crate::sums::Labels;
use crate::{
    Cost, Detail, Location, Measure, MeasureId, NameCache, Note, Observation, Observer, Order, Profile,
    Selection, Sums, Thread, ThreadHistory, printable,
};

/// A profile, and how the reading went.
pub struct Reading {
    pub profile: Profile,
    pub summary: Summary,
    pub tally: Tally,
    /// After an error the profile has what came before it.
    pub result: Result<(), Error>,
}

/// The part of an analysis that runs on every core. Each thread has its own, and none sees all records.
pub trait Decoder {
    /// What the analysis follows in time order.
    type Event: Send;
    /// The kinds of record that it is given besides samples.
    const KINDS: &[u32];

    /// It also gets the records that the selection rules out, since those may explain the others.
    fn decode(&mut self, item: &Item, events: &mut Vec<Self::Event>) -> Result<(), Error>;
}

/// What the threads of one reading share.
pub struct Reader {
    selection: Selection,
    detail: Detail,
    engine: Engine,
    labels: Arc<Labels>,
    threads: Mutex<ThreadHistory>,
    jobs: usize,
}

impl Reader {
    /// `detail` is that of the profile of the samples.
    pub fn new(session: &Session, selection: &Selection, detail: Detail) -> Reader {
        let engine = Engine::new(selection.policy(&detail));
        let threads = Mutex::new(ThreadHistory::new(engine.tables().clone()));
        let selection = selection.clone();
        Reader { selection, detail, engine, labels: Arc::default(), threads, jobs: session.jobs() }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The history so far. It is ahead of the events that an analysis has been given.
    pub fn threads(&self) -> MutexGuard<'_, ThreadHistory> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empty sums, for an analysis that observes while the recording is being read.
    pub fn new_sums(&self, detail: Detail) -> Sums {
        Sums::new(detail, self.labels.clone(), self.jobs)
    }

    /// Adds the samples up.
    pub fn read(&self, session: Session, order: Order) -> Reading {
        self.conclude(self.fold(session, order, || Samples::new(self), Samples::add), |samples| samples.sums)
    }

    /// For sums that are not about stacks: gives each selected sample to `add`, on every core. The profile has the
    /// samples only if its detail asks for instructions.
    pub fn read_beside<T: Send>(
        &self,
        session: Session,
        order: Order,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item, &Note) -> Result<(), Error> + Sync,
    ) -> (Vec<T>, Reading) {
        let add_to_both = |(samples, state): &mut (Samples, T), item: &Item, note: &Note| {
            if self.detail.instructions {
                samples.add(item, note)?;
            }
            if samples.is_chosen(item) { add(state, item, note) } else { Ok(()) }
        };
        let folded = self.fold(session, order, || (Samples::new(self), new()), add_to_both);
        let mut states = Vec::new();
        let reading = self.conclude(folded, |(samples, state)| {
            states.push(state);
            samples.sums
        });
        (states, reading)
    }

    /// Adds the samples up, and gives `follow` what the decoders make of the records, in time order.
    pub fn read_with<D: Decoder>(
        &self,
        session: Session,
        new_decoder: impl Fn() -> D + Sync,
        mut follow: impl FnMut(&[D::Event]) + Send,
    ) -> Reading {
        let intake = Intake::new(&self.selection.filter, &self.threads, Order::default(), D::KINDS);
        let new_worker = || Worker { samples: Samples::new(self), decoder: new_decoder() };
        let sink = |events: &mut Vec<D::Event>| {
            follow(events);
            events.clear();
            Ok(())
        };
        let (_, folded) = session.run_and_keep(intake, new_worker, sink, |worker| worker.samples.sums);
        self.conclude(folded, |sums| sums)
    }

    /// Gives `add` each sample of the selected times and CPUs, on every core.
    fn fold<T: Send>(
        &self,
        mut session: Session,
        order: Order,
        new: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &Item, &Note) -> Result<(), Error> + Sync,
    ) -> Folded<T> {
        let filter = &self.selection.filter;
        if order.is_needed() {
            return session.fold_selected(Intake::new(filter, &self.threads, order, &[]), new, add).1;
        }
        let keeps_filtered = self.detail.keeps_filtered;
        if keeps_filtered {
            session.take_filter();
        }
        let judge_and_add = |state: &mut T, item: &Item| {
            // A session that has its filter gives only what passes.
            match if keeps_filtered { filter.verdict(item)? } else { Verdict::Kept } {
                Verdict::Dropped => Ok(()),
                verdict => add(state, item, &Note::alone(verdict)),
            }
        };
        session.fold_watching_threads(|item| self.threads().watch(item), new, judge_and_add)
    }

    /// Makes the profile of a reading that has ended.
    fn conclude<T>(&self, folded: Folded<T>, sums_of: impl FnMut(T) -> Sums) -> Reading {
        let Folded { states, mut summary, result } = folded;
        let began = Instant::now();
        let tables = self.engine.tables().clone();
        let recorded = Recorded {
            threads: std::mem::replace(&mut self.threads(), ThreadHistory::new(tables.clone())),
            tables,
            labels: self.labels.clone(),
            header: summary.header.clone(),
            loss: summary.loss(),
            jobs: self.jobs,
        };
        let mut profile = Profile::new(Arc::new(recorded), Measure::of_events(&summary), self.detail);
        profile.add(states.into_iter().map(sums_of).collect());
        summary.stages.push(Stage::parallel("joining threads' sums", began.elapsed()));
        Reading { profile, summary, tally: self.engine.tally(), result }
    }
}

/// One thread's way from samples to sums.
struct Samples<'a> {
    reader: &'a Reader,
    resolver: Resolver<'a>,
    /// By the event's index: whether it was chosen, once that is known.
    are_chosen: Vec<Option<bool>>,
    names: NameCache<'a>,
    sums: Sums,
}

impl<'a> Samples<'a> {
    fn new(reader: &'a Reader) -> Samples<'a> {
        Samples {
            reader,
            resolver: reader.engine.resolver(),
            are_chosen: Vec::new(),
            names: NameCache::new(reader.engine.tables()),
            sums: reader.new_sums(reader.detail),
        }
    }

    #[inline]
    fn add(&mut self, item: &Item, note: &Note) -> Result<(), Error> {
        let detail = &self.reader.detail;
        let event = item.event_index().unwrap_or_default();
        let is_filtered = note.verdict != Verdict::Kept;
        if is_filtered && !detail.keeps_filtered || !self.is_chosen(item) {
            return Ok(());
        }
        let task = &item.task;
        let name = self.names.intern(task.tid, task.comm);
        let thread = Thread { pid: task.pid, tid: task.tid, name };
        item.with_sample(|sample| {
            self.sums.observe(&Observation {
                measure: MeasureId(event as u16),
                thread,
                time: sample.stamp.time,
                duration: 0,
                cpu: sample.stamp.cpu,
                parallelism: note.parallelism,
                location: Location::of_sample(&mut self.resolver, item, sample, &note.stitched, detail),
                label: None,
                cost: Cost { count: 1, weight: sample.period },
                is_filtered,
            })
        })
    }

    #[inline]
    fn is_chosen(&mut self, item: &Item) -> bool {
        let Some(word) = &self.reader.selection.event else { return true };
        let event = item.event_index().unwrap_or_default();
        if self.are_chosen.len() <= event {
            self.are_chosen.resize(event + 1, None);
        }
        *self.are_chosen[event].get_or_insert_with(|| is_meant(word, &printable(&item.event_name(event))))
    }
}

/// One thread of a reading with an analysis.
struct Worker<'a, D> {
    samples: Samples<'a>,
    decoder: D,
}

impl<D: Decoder> Render<Intake<'_, '_>> for Worker<'_, D> {
    type Output = Vec<D::Event>;

    #[inline]
    fn render(&mut self, item: &Item, note: &Note, events: &mut Vec<D::Event>) -> Result<(), Error> {
        if note.verdict != Verdict::Dropped {
            self.samples.add(item, note)?;
        }
        self.decoder.decode(item, events)
    }
}
