//! Runs a consumer on every core.
//!
//! No thread has a fixed role. Each takes the timeline, fills a batch, gives the timeline back, renders the
//! batch, and hands in the output. So one thread is simply the same loop alone, and records are rendered by
//! the core that has just read them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use crate::batch::Batch;
use crate::consumer::{Render, Select};
use crate::load::Loads;
use crate::parallel::on_each_thread;
use crate::scanner::Scanner;
use crate::summary::{Stage, Summary};
use crate::timeline::{ReadAhead, RecordHeaders, Timeline};
use ferf_hwsamples::WorkerPool;

/// Outputs that may wait for their turn, for each thread. It bounds memory when the sink is slow.
const WAITING_PER_THREAD: usize = 4;

/// In so many batches at the start, one sample in [`PROBE_STEP`] is looked at for binaries to load.
const PROBED_BATCHES: u64 = 64;
const PROBE_STEP: usize = 8;

struct Source<S: Select> {
    timeline: Timeline<S>,
    next_number: u64,
    is_finished: bool,
}

/// A batch's output, and the error that ended it.
type Rendered<O, E> = (O, Option<E>);

/// Puts outputs back in order. The thread that brings the one that is due writes it and all that follow.
struct Outbox<O, E> {
    due: u64,
    waiting: BTreeMap<u64, Rendered<O, E>>,
    spare: Vec<O>,
    error: Option<E>,
}

struct Pipeline<S: Select, O, K> {
    source: Mutex<Source<S>>,
    pool: Option<Arc<WorkerPool>>,
    scanner: Option<Arc<Scanner<RecordHeaders>>>,
    ahead: Arc<ReadAhead>,
    loads: Mutex<Loads>,
    outbox: Mutex<Outbox<O, S::Error>>,
    has_room: Condvar,
    room: usize,
    sink: Mutex<K>,
    is_stopped: AtomicBool,
}

/// How a run ended.
pub(crate) struct Finished<S: Select, T> {
    pub select: S,
    /// What `keep` made of each thread's renderer.
    pub kept: Vec<T>,
    pub summary: Summary,
    pub result: Result<(), S::Error>,
}

/// What one thread spent on each part of its loop, without the waits between them.
#[derive(Default)]
struct Times {
    scanning: Duration,
    reading: Duration,
    timeline: Duration,
    render: Duration,
    sink: Duration,
}

fn timed<T>(total: &mut Duration, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    *total += began.elapsed();
    result
}

pub(crate) fn run<S: Select, R: Render<S>, T: Send>(
    timeline: Timeline<S>,
    jobs: NonZeroUsize,
    new_renderer: impl Fn() -> R + Sync,
    sink: impl FnMut(&mut R::Output) -> Result<(), S::Error> + Send,
    keep: impl Fn(R) -> T + Sync,
) -> Finished<S, T> {
    let pipeline = Pipeline {
        pool: timeline.pool.clone(),
        scanner: timeline.scanner(),
        ahead: timeline.ahead(),
        loads: Mutex::default(),
        source: Mutex::new(Source { timeline, next_number: 0, is_finished: false }),
        outbox: Mutex::new(Outbox { due: 0, waiting: BTreeMap::new(), spare: Vec::new(), error: None }),
        has_room: Condvar::new(),
        room: WAITING_PER_THREAD * jobs.get(),
        sink: Mutex::new(sink),
        is_stopped: AtomicBool::new(false),
    };
    let workers = on_each_thread(jobs.get(), || {
        let mut renderer = new_renderer();
        let times = pipeline.work(&mut renderer);
        (keep(renderer), times)
    });
    let error = lock(&pipeline.outbox).error.take();
    let (select, mut summary) =
        pipeline.source.into_inner().unwrap_or_else(PoisonError::into_inner).timeline.finish();
    let (kept, times): (Vec<T>, Vec<Times>) = workers.into_iter().unzip();
    summary.stages.extend([
        Stage::parallel("finding records", times.iter().map(|times| times.scanning).sum()),
        Stage::serial("reading ahead", times.iter().map(|times| times.reading).sum()),
        Stage::serial("timeline", times.iter().map(|times| times.timeline).sum()),
        Stage::parallel("samples", times.iter().map(|times| times.render).sum()),
        Stage::serial("output", times.iter().map(|times| times.sink).sum()),
    ]);
    Finished { select, kept, summary, result: error.map_or(Ok(()), Err) }
}

/// A panic in another thread reaches the caller through the scope; until then the data is still whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<S: Select, O: Default, K: FnMut(&mut O) -> Result<(), S::Error>> Pipeline<S, O, K> {
    fn work(&self, renderer: &mut impl Render<S, Output = O>) -> Times {
        let _guard = StopOnPanic(self);
        let (mut batch, mut output, mut times) = (Batch::new(), O::default(), Times::default());
        loop {
            if let Some(scanner) = &self.scanner {
                timed(&mut times.scanning, || scanner.scan_ahead());
            }
            timed(&mut times.reading, || self.ahead.read_ahead());
            let Some((number, ending)) = self.fill(&mut batch, &mut times.timeline) else { return times };
            let rendered = timed(&mut times.render, || {
                if number < PROBED_BATCHES {
                    self.load_symbols(&batch, renderer);
                }
                let rendered = batch.items().try_for_each(|entry| {
                    let (item, note) = entry?;
                    renderer.render(&item, note, &mut output)
                });
                batch.clear();
                rendered
            });
            output = self.hand_in(number, (output, rendered.err().or(ending)), &mut times.sink);
        }
    }

    /// Reads the symbols that `batch` needs and no other thread has begun on. Rendering reports a faulty sample.
    fn load_symbols(&self, batch: &Batch<S::Note>, renderer: &impl Render<S>) {
        for (item, note) in batch.items().flatten().step_by(PROBE_STEP) {
            if item.is_sample() && renderer.needs_symbols(note) {
                let load = lock(&self.loads).claim(&item, || Ok(true));
                load.iter().flatten().for_each(|load| load.run());
            }
        }
    }

    /// Returns the batch's number, and the error that follows its last item.
    fn fill(&self, batch: &mut Batch<S::Note>, time: &mut Duration) -> Option<(u64, Option<S::Error>)> {
        let Some(pool) = &self.pool else { return self.fill_from(lock(&self.source), batch, time) };
        let source = loop {
            let turn = pool.turn();
            match self.source.try_lock() {
                Ok(source) => break source,
                Err(TryLockError::Poisoned(_)) => return None,
                Err(TryLockError::WouldBlock) => pool.help_during(turn),
            }
        };
        let filled = self.fill_from(source, batch, time);
        pool.end_turn();
        filled
    }

    fn fill_from(
        &self,
        mut source: MutexGuard<Source<S>>,
        batch: &mut Batch<S::Note>,
        time: &mut Duration,
    ) -> Option<(u64, Option<S::Error>)> {
        if source.is_finished || self.is_stopped.load(Ordering::Relaxed) {
            return None;
        }
        let filled = timed(time, || source.timeline.fill(batch));
        source.is_finished = !matches!(filled, Ok(true));
        source.next_number += 1;
        Some((source.next_number - 1, filled.err()))
    }

    /// Returns an empty output for the next batch.
    fn hand_in(&self, number: u64, rendered: Rendered<O, S::Error>, time: &mut Duration) -> O {
        let mut outbox = lock(&self.outbox);
        let mut next =
            if outbox.due == number { Some(rendered) } else { outbox.waiting.insert(number, rendered) };
        // `due` moves on only after the write, so no other thread can start one meanwhile.
        while let Some((mut output, ending)) = next {
            drop(outbox);
            let written = timed(time, || lock(&self.sink)(&mut output));
            outbox = lock(&self.outbox);
            if let Some(error) = written.err().or(ending) {
                outbox.error = Some(error);
                self.is_stopped.store(true, Ordering::Relaxed);
                self.has_room.notify_all();
                return output;
            }
            outbox.spare.push(output);
            outbox.due += 1;
            if outbox.waiting.len() >= self.room {
                self.has_room.notify_all();
            }
            let due = outbox.due;
            next = outbox.waiting.remove(&due);
        }
        while outbox.waiting.len() >= self.room && !self.is_stopped.load(Ordering::Relaxed) {
            outbox = self.has_room.wait(outbox).unwrap_or_else(PoisonError::into_inner);
        }
        outbox.spare.pop().unwrap_or_default()
    }
}

/// Keeps the other threads from waiting for a batch that will never come.
struct StopOnPanic<'a, S: Select, O, K>(&'a Pipeline<S, O, K>);

impl<S: Select, O, K> Drop for StopOnPanic<'_, S, O, K> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _outbox = lock(&self.0.outbox);
            self.0.is_stopped.store(true, Ordering::Relaxed);
            self.0.has_room.notify_all();
            self.0.pool.iter().for_each(|pool| pool.end_turn());
        }
    }
}
