//! Turns records, already in order, into items, and puts the selected ones in the batch.

use std::sync::Arc;

use ferf_data::attr::{flag, sample_type};
use ferf_data::sideband::Body;
use ferf_data::{Chunk, Error, Event, Record, Sample, Words, kind};
use ferf_hwsamples::Trace;
use ferf_machine::TaskSnapshot;
use ferf_machine::{Machine, Task};
use foldhash::HashMap;

use super::repeats::Repeats;
use crate::batch::{Batch, Indexes};
use crate::consumer::Select;
use crate::item::{CounterStep, Extra, Item, Origin, Source, UserFrames};
use crate::side_band::{snapshot, subject};
use crate::summary::Summary;

/// A record and where it lies.
#[derive(Clone, Copy)]
struct Located<'a> {
    chunk: &'a Arc<Chunk>,
    origin: Origin,
    record: Record<'a>,
}

impl<'a> Located<'a> {
    #[inline(always)]
    fn new(chunk: &'a Arc<Chunk>, origin: Origin) -> Result<Self, Error> {
        Ok(Located { chunk, origin, record: chunk.record(origin.position)? })
    }

    fn sample(&self, event: &Event) -> Result<Sample<'a>, Error> {
        event.sample(&self.record).map_err(|fault| self.chunk.error(self.origin.position, fault))
    }
}

/// A sample that waits for its user frames.
struct Waiting {
    chunk: Arc<Chunk>,
    origin: Origin,
    /// Its place among all that wait.
    turn: u64,
}

pub(super) struct Delivery<S> {
    pub machine: Machine,
    pub summary: Summary,
    pub select: S,
    pub trace: Trace,
    pub repeats: Repeats,
    /// The last value of each counter, by id, and by thread when each thread counts alone.
    counters: HashMap<(u64, i32), u64>,
    joins_deferred_frames: bool,
    waiting: HashMap<i32, Vec<Waiting>>,
    turns: u64,
}

impl<S: Select> Delivery<S> {
    pub fn new(machine: Machine, trace: Trace, joins_deferred_frames: bool, select: S) -> Self {
        Delivery {
            machine,
            summary: Summary::new(),
            select,
            trace,
            repeats: Repeats::new(),
            counters: HashMap::default(),
            joins_deferred_frames,
            waiting: HashMap::default(),
            turns: 0,
        }
    }

    pub fn begin_batch(&mut self) {
        self.repeats.epoch += 1;
    }

    /// The time before which nothing but a side-band record can change what a sample means.
    #[inline]
    pub fn repeats_until(&self) -> Option<u64> {
        self.trace.decoder.is_none().then(|| self.machine.jit.next_time().unwrap_or(u64::MAX))
    }

    #[inline]
    pub fn deliver(
        &mut self,
        chunk: &Arc<Chunk>,
        origin: Origin,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        let at = Located::new(chunk, origin)?;
        if self.machine.jit.next_time().is_some() {
            self.map_jit_code(at)?;
        }
        let Some(event) = origin.event.filter(|_| at.record.kind == kind::SAMPLE) else {
            return self.deliver_sideband(at, batch);
        };
        let event = &self.machine.world.header.events[usize::from(event)];
        if event.attr.samples(sample_type::READ)
            || event.attr.has(flag::DEFER_CALLCHAIN)
            || event.added_fields != 0
        {
            return self.deliver_unusual_sample(at, batch);
        }
        let ids = event.pid_and_tid(&at.record).map_err(|fault| chunk.error(origin.position, fault))?;
        self.offer_sample(at, ids, None, batch)
    }

    /// Maps the functions that were compiled up to the time of this record.
    #[inline(never)]
    fn map_jit_code(&mut self, at: Located) -> Result<(), Error> {
        let Machine { jit, threads, dsos, world, .. } = &mut self.machine;
        let Some(event) = at.origin.event else { return Ok(()) };
        let time = world.header.events[usize::from(event)].time(&at.record);
        let time = time.map_err(|fault| at.chunk.error(at.origin.position, fault))?;
        self.repeats.epoch += u64::from(jit.map_due(if time == u64::MAX { 0 } else { time }, threads, dsos));
        Ok(())
    }

    #[inline(always)]
    fn offer_sample(
        &mut self,
        at: Located,
        (pid, tid): (i32, i32),
        extra: Option<&Extra>,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        let Machine { threads, world, .. } = &mut self.machine;
        let (thread, space) = threads.get_or_create(pid, tid);
        let task = Task { pid: thread.pid, tid, comm: &thread.comm, space, world };
        let item =
            Item { record: at.record, task, origin: at.origin, extra, source: Source::Stored(at.chunk) };
        if let Some(note) = self.select.select(&item)? {
            if thread.copy.0 != self.repeats.epoch {
                let (comm, space, world) = (thread.comm.clone(), space.clone(), world.clone());
                thread.copy = (
                    self.repeats.epoch,
                    batch.add_task(TaskSnapshot { pid: thread.pid, tid, comm, space, world }),
                );
            }
            let is_alike = extra.is_none() && thread.pid != -1 && self.select.is_alike_for_event(&note);
            let indexes = Indexes { task: thread.copy.1, note: batch.add_note(Some(note)) };
            batch.push(at.chunk, at.record.bytes().len(), at.origin, indexes, extra);
            if let Some(event) = at.origin.event.filter(|_| is_alike) {
                self.repeats.remember(tid, event, indexes);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn deliver_unusual_sample(&mut self, at: Located, batch: &mut Batch<S::Note>) -> Result<(), S::Error> {
        let header = self.machine.world.header.clone();
        let event = &header.events[usize::from(at.origin.event.unwrap_or_default())];
        let sample = at.sample(event)?;
        if self.joins_deferred_frames
            && event.attr.has(flag::DEFER_CALLCHAIN)
            && sample.deferred_cookie().is_some()
        {
            self.turns += 1;
            let waiting = Waiting { chunk: at.chunk.clone(), origin: at.origin, turn: self.turns };
            self.waiting.entry(sample.stamp.tid).or_default().push(waiting);
            let extra = Extra { is_withheld: true, ..Extra::default() };
            return self.offer_sample(at, (sample.stamp.pid, sample.stamp.tid), Some(&extra), batch);
        }
        let addition = self.trace.decoder.as_mut().and_then(|decoder| decoder.take_addition());
        self.offer_each_counter(at, event, &sample, Extra { addition, ..Extra::default() }, batch)
    }

    /// Offers a sample once, or if it carries counters, once for each that moved.
    fn offer_each_counter(
        &mut self,
        at: Located,
        event: &Event,
        sample: &Sample,
        mut extra: Extra,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        let ids = (sample.stamp.pid, sample.stamp.tid);
        let Some(counters) = sample.counters else { return self.offer_sample(at, ids, Some(&extra), batch) };

        let counts_each_thread = event.attr.has(flag::INHERIT) && event.attr.samples(sample_type::TID);
        for counter in counters.iter() {
            let id = counter.id.unwrap_or(sample.stamp.id);
            let known = self.machine.world.header.events.index_of_id(id).map(|index| index as u16);
            let Some(event) = known.or(at.origin.event.filter(|_| counter.id.is_none())) else {
                self.summary.unknown_ids += 1;
                continue;
            };
            let last = self.counters.insert((id, if counts_each_thread { ids.1 } else { 0 }), counter.value);
            let period = counter.value.wrapping_sub(last.unwrap_or(0));
            if period != 0 {
                extra.counter = Some(CounterStep { event, id, period });
                self.offer_sample(at, ids, Some(&extra), batch)?;
                extra.is_repeat = true;
            }
        }
        if extra.is_repeat {
            return Ok(());
        }
        self.offer_sample(at, ids, Some(&Extra { is_withheld: true, ..extra }), batch)
    }

    /// Offers samples that waited, with the frames that came for `cookie`, if any did.
    fn release(
        &mut self,
        samples: Vec<Waiting>,
        frames: Option<(u64, Words)>,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        let header = self.machine.world.header.clone();
        for Waiting { chunk, origin, .. } in samples {
            let at = Located::new(&chunk, origin)?;
            let event = &header.events[usize::from(origin.event.unwrap_or_default())];
            let sample = at.sample(event)?;
            let user_frames = match (frames, sample.callchain) {
                (Some((cookie, frames)), Some(chain)) if sample.deferred_cookie() == Some(cookie) => {
                    let before_cookie = &chain.as_bytes()[..8 * (chain.len() - 1)];
                    UserFrames::Joined([before_cookie, frames.as_bytes()].concat().into())
                }
                (Some(_), _) => UserFrames::Missed,
                (None, _) => UserFrames::AsRecorded,
            };
            self.offer_each_counter(
                at,
                event,
                &sample,
                Extra { user_frames, is_repeat: true, ..Extra::default() },
                batch,
            )?;
        }
        Ok(())
    }

    /// Offers the samples whose frames never came.
    pub fn finish(&mut self, batch: &mut Batch<S::Note>) -> Result<(), S::Error> {
        let mut rest: Vec<Waiting> = self.waiting.drain().flat_map(|(_, samples)| samples).collect();
        rest.sort_by_key(|sample| sample.turn);
        self.release(rest, None, batch)
    }

    #[inline(never)]
    fn deliver_sideband(&mut self, at: Located, batch: &mut Batch<S::Note>) -> Result<(), S::Error> {
        let fail = |fault| at.chunk.error(at.origin.position, fault);
        let event = at.origin.event.map(|index| &self.machine.world.header.events[usize::from(index)]);
        let body = at.record.sideband(event.map(|event| &event.attr)).map_err(fail)?;
        let (pid, tid) = subject(&at.record, &body, event).map_err(fail)?;
        self.summary.note(&at.record, &body, event.map(|event| &event.attr));
        self.repeats.epoch += 1;
        self.machine.apply(&at.record, &body);
        self.offer_sideband(at, pid, tid, batch)?;
        self.take_in_trace(at.chunk, at.origin, &body, batch)?;
        if let Body::DeferredCallchain { cookie, frames } = body
            && let Some(samples) = self.waiting.remove(&tid)
        {
            self.release(samples, Some((cookie, frames)), batch)?;
        }
        Ok(())
    }

    fn offer_sideband(
        &mut self,
        at: Located,
        pid: i32,
        tid: i32,
        batch: &mut Batch<S::Note>,
    ) -> Result<(), S::Error> {
        let task = snapshot(&self.machine, pid, tid);
        let item = Item {
            record: at.record,
            task: task.view(),
            origin: at.origin,
            extra: None,
            source: Source::Stored(at.chunk),
        };
        if let Some(note) = self.select.select(&item)? {
            let indexes = Indexes { task: batch.add_task(task), note: batch.add_note(Some(note)) };
            batch.push(at.chunk, at.record.bytes().len(), at.origin, indexes, None);
        }
        Ok(())
    }
}
