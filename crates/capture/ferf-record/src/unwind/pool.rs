//! The threads that unwind. None has a fixed role: each takes a job, and first makes jobs of the next sweep if none is
//! left. Their results go back to the polling thread, which puts them in order.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ferf_data::write::{Batch, Stream};
use ferf_data::{Stamp, kind};

use super::chain::{Chains, Endings};
use super::hosts::{Definer, Uses};
use super::sequence::{Sequencer, Step};
use super::sweep::{Layout, Origin, Sweep};
use crate::error::{Doing, Result};
use crate::lock;
use crate::priority::Priority;

/// How many records are in a job, so that all threads can share a large sweep.
const JOB_SIZE: usize = 512;
/// How many threads there may be on a machine with fewer CPUs. With a second, files are still opened in time while the
/// first reads a large one.
const LEAST_THREADS: usize = 2;
/// How many there are at least in a crowd of busy threads, where each of ours gets little.
const THREADS_IN_A_CROWD: usize = 12;
/// In a crowd, a thread waits for a CPU hundreds of times as long as it has just run. It gives way after this much
/// work, so that it is not preempted with a long wait before it and the sequencer in its hands.
const STINT: Duration = Duration::from_micros(200);
/// With this many bytes waiting, the rings are left to fill, which bounds the recorder's memory.
pub const MOST_BACKLOG: usize = 192 << 20;
/// More bytes than this for each thread call for another.
const BACKLOG_PER_THREAD: usize = 8 << 20;
/// Results are written once there are this many bytes of them, or the oldest has waited this long.
const WRITE_SIZE: usize = 256 << 10;
const WRITE_DELAY: Duration = Duration::from_millis(50);

struct Job {
    number: u64,
    sweep: Arc<Sweep>,
    steps: Vec<Step>,
    is_last_of_sweep: bool,
}

struct Done {
    number: u64,
    bytes: Vec<u8>,
    uses: Uses,
    endings: Endings,
    is_last_of_sweep: bool,
    /// Whether all that the rings held at some moment has now come.
    ends_round: bool,
}

/// What has been submitted.
#[derive(Default)]
struct Load {
    /// The count of all sweeps so far.
    submitted: AtomicUsize,
    /// The count of those that are not unwound yet, and their bytes.
    waiting: AtomicUsize,
    backlog: AtomicUsize,
    /// See [`Pool::expect_starvation`].
    is_starved: AtomicBool,
}

/// The way into the pool. It never waits. The pool's threads end when it is dropped.
pub struct Feed {
    sweeps: Sender<Sweep>,
    calls: Sender<()>,
    load: Arc<Load>,
}

/// Wakes a thread for a submitted sweep when it is dropped. That thread may take the CPU at once, so keep this until the
/// rings have been let go of.
pub struct Call<'a>(&'a Sender<()>);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

impl Feed {
    /// How many bytes wait to be unwound.
    pub fn backlog(&self) -> usize {
        self.load.backlog.load(Ordering::Relaxed)
    }

    pub fn is_starved(&self) -> bool {
        self.load.is_starved.load(Ordering::Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.backlog() >= MOST_BACKLOG
    }

    /// `None` if there is nothing to do.
    pub fn submit(&self, sweep: Sweep) -> Option<Call<'_>> {
        let size = sweep.size();
        if size == 0 {
            return None;
        }
        self.load.submitted.fetch_add(1, Ordering::Relaxed);
        self.load.waiting.fetch_add(1, Ordering::Relaxed);
        self.load.backlog.fetch_add(size, Ordering::Relaxed);
        self.sweeps.send(sweep).ok().map(|()| Call(&self.calls))
    }
}

struct Queue {
    sweeps: Receiver<Sweep>,
    /// One comes after each sweep.
    calls: Receiver<()>,
    jobs: VecDeque<Job>,
    next_number: u64,
}

struct Shared {
    queue: Mutex<Queue>,
    sequencer: Mutex<Sequencer>,
    layout: Layout,
    load: Arc<Load>,
}

/// The polling thread's side.
pub struct Pool {
    shared: Arc<Shared>,
    results: Receiver<Option<Done>>,
    /// For the threads that are yet to start.
    results_in: Sender<Option<Done>>,
    threads: usize,
    cpus: usize,
    /// How many sweeps have come back.
    returned: usize,
    /// Results that came before an earlier one, by number.
    early: BTreeMap<u64, Done>,
    next_number: u64,
    /// Records in order, where the last whole round among them ends, and when the first came.
    ready: Vec<u8>,
    round_end: usize,
    ready_since: Option<Instant>,
    pub endings: Endings,
    pub definer: Definer,
}

impl Pool {
    pub fn start(sequencer: Sequencer, layout: Layout, definer: Definer) -> Result<(Pool, Feed)> {
        let (sweeps, inbox) = mpsc::channel();
        let (calls, calls_out) = mpsc::channel();
        let (results_in, results) = mpsc::channel();
        let load = Arc::<Load>::default();
        let shared = Shared {
            queue: Mutex::new(Queue {
                sweeps: inbox,
                calls: calls_out,
                jobs: VecDeque::new(),
                next_number: 0,
            }),
            sequencer: Mutex::new(sequencer),
            layout,
            load: load.clone(),
        };
        let mut pool = Pool {
            shared: Arc::new(shared),
            results,
            results_in,
            threads: 0,
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            returned: 0,
            early: BTreeMap::new(),
            next_number: 0,
            ready: Vec::new(),
            round_end: 0,
            ready_since: None,
            endings: Endings::default(),
            definer,
        };
        pool.add_thread().doing("start a thread to unwind stacks")?;
        Ok((pool, Feed { sweeps, calls, load }))
    }

    fn add_thread(&mut self) -> io::Result<()> {
        let shared = self.shared.clone();
        let results = Results(self.results_in.clone());
        std::thread::Builder::new().name("ferf-unwind".into()).spawn(move || work(&shared, &results))?;
        self.threads += 1;
        Ok(())
    }

    /// Waits for any thread that is using it.
    pub fn sequencer(&self) -> MutexGuard<'_, Sequencer> {
        lock(&self.shared.sequencer)
    }

    fn submitted(&self) -> usize {
        self.shared.load.submitted.load(Ordering::Relaxed)
    }

    /// Whether all that was submitted has been written.
    pub fn is_idle(&self) -> bool {
        self.returned == self.submitted() && self.ready.is_empty()
    }

    /// Adds a thread if those there are do not keep up. Each has a cache of its own, so none is started sooner.
    pub fn grow(&mut self) {
        let load = &self.shared.load;
        let is_behind = load.waiting.load(Ordering::Relaxed) > 2 * self.threads
            || load.backlog.load(Ordering::Relaxed) > BACKLOG_PER_THREAD * self.threads;
        if is_behind && self.threads < self.cpus.max(LEAST_THREADS) {
            // Those there are will do.
            let _ = self.add_thread();
        }
    }

    /// Prepares for a crowd of busy threads, among which ours have no higher priority.
    pub fn expect_starvation(&mut self) {
        self.shared.load.is_starved.store(true, Ordering::Relaxed);
        while self.threads < THREADS_IN_A_CROWD && self.add_thread().is_ok() {}
    }

    /// Waits until the backlog is within its bound.
    pub fn await_room(&mut self) {
        while self.shared.load.backlog.load(Ordering::Relaxed) >= MOST_BACKLOG {
            self.await_any();
        }
    }

    /// Waits until a job is done. There must be one.
    fn await_any(&mut self) {
        let done = self.results.recv().ok().flatten();
        self.accept(done);
    }

    fn accept(&mut self, done: Option<Done>) {
        let done = done.expect("a thread that unwinds has panicked");
        self.early.insert(done.number, done);
        while let Some(done) = self.early.remove(&self.next_number) {
            self.next_number += 1;
            self.endings += done.endings;
            self.definer.define(done.uses, &mut self.ready);
            self.ready.extend_from_slice(&done.bytes);
            if !self.ready.is_empty() {
                self.ready_since.get_or_insert_with(Instant::now);
            }
            self.returned += usize::from(done.is_last_of_sweep);
            if done.ends_round {
                self.round_end = self.ready.len();
            }
        }
    }

    /// Writes the records that are due. With `waits`, that is all that were submitted.
    pub fn write(&mut self, stream: &mut Stream, waits: bool) -> io::Result<()> {
        while let Ok(done) = self.results.try_recv() {
            self.accept(done);
        }
        let submitted = self.submitted();
        while waits && self.returned < submitted {
            self.await_any();
        }
        let is_due = self.ready_since.is_some_and(|since| waits || since.elapsed() >= WRITE_DELAY);
        if !is_due && self.ready.len() < WRITE_SIZE {
            return Ok(());
        }
        // Several sweeps make one round. A longer round only gives readers more to sort.
        let end = std::mem::take(&mut self.round_end);
        stream.write_compressible(&self.ready[..end])?;
        if end != 0 {
            let mut marker = Batch::default();
            marker.marker(kind::FINISHED_ROUND);
            stream.write(marker.bytes())?;
        }
        stream.write_compressible(&self.ready[end..])?;
        self.ready.clear();
        self.ready_since = None;
        Ok(())
    }
}

/// A thread's way back. If the thread panics it sends `None`, so that nobody waits for its job for ever.
struct Results(Sender<Option<Done>>);

impl Drop for Results {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.0.send(None);
        }
    }
}

fn work(shared: &Shared, results: &Results) {
    let _priority = Priority::for_unwinding();
    let mut chains = Chains::default();
    let mut worked = Duration::ZERO;
    while let Some((job, began)) = next_job(shared) {
        let bytes = run(&shared.layout, &job.sweep, job.steps, &mut chains);
        let endings = std::mem::take(&mut chains.endings);
        let uses = std::mem::take(&mut chains.uses);
        // A snapshot is later than records that the rings may still hold, so it belongs to the next round.
        let ends_round = job.is_last_of_sweep && matches!(*job.sweep, Sweep::Records(_));
        if let Some(sweep) = Arc::into_inner(job.sweep) {
            shared.load.waiting.fetch_sub(1, Ordering::Relaxed);
            shared.load.backlog.fetch_sub(sweep.size(), Ordering::Relaxed);
        }
        let done = Done {
            number: job.number,
            bytes,
            uses,
            endings,
            is_last_of_sweep: job.is_last_of_sweep,
            ends_round,
        };
        if results.0.send(Some(done)).is_err() {
            return;
        }
        worked += began.elapsed();
        if worked >= STINT && shared.load.is_starved.load(Ordering::Relaxed) {
            worked = Duration::ZERO;
            std::thread::yield_now();
        }
    }
}

/// The next job, and when the wait for it ended. `None` once the feed has been dropped.
fn next_job(shared: &Shared) -> Option<(Job, Instant)> {
    let mut queue = lock(&shared.queue);
    let mut began = Instant::now();
    if queue.jobs.is_empty() {
        queue.calls.recv().ok()?;
        let sweep = queue.sweeps.recv().ok()?;
        began = Instant::now();
        let mut steps = lock(&shared.sequencer).plan(&sweep).into_iter();
        let sweep = Arc::new(sweep);
        loop {
            let share = Vec::from_iter(steps.by_ref().take(JOB_SIZE));
            let is_last_of_sweep = steps.len() == 0;
            let number = queue.next_number;
            queue.next_number += 1;
            queue.jobs.push_back(Job { number, sweep: sweep.clone(), steps: share, is_last_of_sweep });
            if is_last_of_sweep {
                break;
            }
        }
    }
    Some((queue.jobs.pop_front()?, began))
}

/// The records that a job's steps store.
fn run(layout: &Layout, sweep: &Sweep, steps: Vec<Step>, chains: &mut Chains) -> Vec<u8> {
    let mut out = Vec::with_capacity(256 * steps.len());
    for step in steps {
        match (step, sweep) {
            (Step::Made(bytes), _) => out.extend(bytes),
            (Step::Copy(entry), Sweep::Records(records)) => {
                out.extend_from_slice(records.record(&entry).map_or(&[], |record| record.bytes()))
            }
            (Step::Unwind(entry, code, capture), Sweep::Records(records)) => {
                let Some(record) = records.record(&entry) else { continue };
                let Some(dropped) = layout.opened[entry.label.event].unwound else { continue };
                let code = code.as_ref().map(|code| code.view());
                let event = &layout.events[entry.label.event];
                let is_cut = chains.rewrite(event, &record, code, capture.as_deref(), dropped, &mut out);
                chains.endings.cut_by_delay +=
                    u64::from(is_cut == Some(true) && entry.label.origin != Origin::Kernel);
            }
            (Step::UnwindBlocked(code), Sweep::Snapshot(snapshot)) => {
                let Some(event) = layout.wait_stacks() else { continue };
                let stamp = Stamp {
                    pid: snapshot.pid,
                    tid: snapshot.tid,
                    time: snapshot.time,
                    id: event.ids[0],
                    ..Stamp::default()
                };
                let mut batch = Batch::default();
                batch.sample(&event.attr, &stamp, chains.of_blocked(snapshot, code.view()));
                out.extend_from_slice(batch.bytes());
            }
            _ => unreachable!("a step is of the sweep that it was planned from"),
        }
    }
    out
}
