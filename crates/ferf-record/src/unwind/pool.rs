//! The threads that unwind. None has a fixed role: each takes a job, and first makes jobs of the next sweep if none is
//! left. Their results go back to the polling thread, which puts them in order.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ferf_data::write::{Batch, Stream};
use ferf_data::{Stamp, kind};

use super::chain::{Chains, Endings};
use super::sequence::{Sequencer, Step};
use super::sweep::{Layout, Origin, Records, Sweep};
use crate::error::{Doing, Result};
use crate::priority::Priority;

/// How many records are in a job, so that all threads can share a large sweep.
const JOB_SIZE: usize = 512;
/// With this many bytes waiting, the rings are left to fill, which bounds the recorder's memory.
const MOST_BACKLOG: usize = 256 << 20;
/// How many buffers are kept for later sweeps, and the largest. Fresh memory costs a page fault for each 4 KB.
const KEPT_BUFFERS: usize = 4;
const LARGEST_KEPT: usize = 8 << 20;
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
    endings: Endings,
    /// From the last job of a sweep.
    sweep: Option<Arc<Sweep>>,
}

struct Queue {
    sweeps: Receiver<Sweep>,
    jobs: VecDeque<Job>,
    next_number: u64,
}

struct Shared {
    queue: Mutex<Queue>,
    sequencer: Mutex<Sequencer>,
    layout: Layout,
}

/// The polling thread's side. Its threads end when it is dropped.
pub struct Pool {
    shared: Arc<Shared>,
    sweeps: Sender<Sweep>,
    results: Receiver<Option<Done>>,
    /// For the threads that are yet to start.
    results_in: Sender<Option<Done>>,
    threads: usize,
    most_threads: usize,
    /// The count of the sweeps that have not come back, and their bytes.
    outstanding: usize,
    backlog: usize,
    /// Results that came before an earlier one, by number.
    early: BTreeMap<u64, Done>,
    next_number: u64,
    /// Records in order, where the last whole sweep among them ends, and when the first came.
    ready: Vec<u8>,
    round_end: usize,
    ready_since: Option<Instant>,
    buffers: Vec<Records>,
    pub endings: Endings,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    pub fn start(sequencer: Sequencer, layout: Layout) -> Result<Pool> {
        let (sweeps, inbox) = mpsc::channel();
        let (results_in, results) = mpsc::channel();
        let queue = Queue { sweeps: inbox, jobs: VecDeque::new(), next_number: 0 };
        let mut pool = Pool {
            shared: Arc::new(Shared { queue: Mutex::new(queue), sequencer: Mutex::new(sequencer), layout }),
            sweeps,
            results,
            results_in,
            threads: 0,
            // With a second thread, files are still opened in time while the first reads a large one.
            most_threads: std::thread::available_parallelism().map_or(1, usize::from).max(2),
            outstanding: 0,
            backlog: 0,
            early: BTreeMap::new(),
            next_number: 0,
            ready: Vec::new(),
            round_end: 0,
            ready_since: None,
            buffers: Vec::new(),
            endings: Endings::default(),
        };
        pool.add_thread().doing("start a thread to unwind stacks")?;
        Ok(pool)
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

    /// Whether all that was submitted has been written.
    pub fn is_idle(&self) -> bool {
        self.outstanding == 0 && self.ready.is_empty()
    }

    /// How many bytes wait to be unwound.
    pub fn backlog(&mut self) -> usize {
        while let Ok(done) = self.results.try_recv() {
            self.accept(done);
        }
        self.backlog
    }

    pub fn is_full(&mut self) -> bool {
        self.backlog() >= MOST_BACKLOG
    }

    /// An empty buffer for the next sweep.
    pub fn spare_buffer(&mut self) -> Records {
        self.buffers.pop().unwrap_or_default()
    }

    pub fn submit(&mut self, sweep: Sweep) {
        let size = sweep.size();
        if size == 0 {
            return self.keep_buffer(sweep);
        }
        self.outstanding += 1;
        self.backlog += size;
        // The threads outlive the sender.
        let _ = self.sweeps.send(sweep);
        // Each thread has a cache of its own, so one is added only when those there are do not keep up.
        let is_behind = self.outstanding > 2 * self.threads || self.backlog > LARGEST_KEPT * self.threads;
        if is_behind && self.threads < self.most_threads && self.add_thread().is_err() {
            self.most_threads = self.threads;
        }
    }

    fn keep_buffer(&mut self, sweep: Sweep) {
        if let Sweep::Records(mut records) = sweep
            && self.buffers.len() < KEPT_BUFFERS
            && records.bytes.capacity() <= LARGEST_KEPT
        {
            records.bytes.clear();
            records.entries.clear();
            self.buffers.push(records);
        }
    }

    /// Waits until a job is done. There must be one.
    pub fn await_any(&mut self) {
        let done = self.results.recv().ok().flatten();
        self.accept(done);
    }

    fn accept(&mut self, done: Option<Done>) {
        let done = done.expect("a thread that unwinds has panicked");
        self.early.insert(done.number, done);
        while let Some(done) = self.early.remove(&self.next_number) {
            self.next_number += 1;
            self.endings += done.endings;
            self.ready.extend_from_slice(&done.bytes);
            if !self.ready.is_empty() {
                self.ready_since.get_or_insert_with(Instant::now);
            }
            let Some(sweep) = done.sweep else { continue };
            self.outstanding -= 1;
            self.backlog -= sweep.size();
            // Snapshots are later than records that the rings may still hold, so they belong to the next round.
            if matches!(*sweep, Sweep::Records(_)) {
                self.round_end = self.ready.len();
            }
            if let Some(sweep) = Arc::into_inner(sweep) {
                self.keep_buffer(sweep);
            }
        }
    }

    /// Writes the records that are due. With `waits`, that is all that were submitted.
    pub fn write(&mut self, stream: &mut Stream, waits: bool) -> io::Result<()> {
        self.backlog();
        while waits && self.outstanding > 0 {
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
    while let Some(job) = next_job(shared) {
        let bytes = run(&shared.layout, &job.sweep, job.steps, &mut chains);
        let endings = std::mem::take(&mut chains.endings);
        let sweep = job.is_last_of_sweep.then_some(job.sweep);
        if results.0.send(Some(Done { number: job.number, bytes, endings, sweep })).is_err() {
            return;
        }
    }
}

/// `None` once the pool has been dropped.
fn next_job(shared: &Shared) -> Option<Job> {
    let mut queue = lock(&shared.queue);
    if queue.jobs.is_empty() {
        let mut sweep = queue.sweeps.recv().ok()?;
        let mut steps = lock(&shared.sequencer).plan(&mut sweep).into_iter();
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
    queue.jobs.pop_front()
}

/// The records that a job's steps store.
fn run(layout: &Layout, sweep: &Sweep, steps: Vec<Step>, chains: &mut Chains) -> Vec<u8> {
    let mut out = Vec::with_capacity(256 * steps.len());
    for step in steps {
        match (step, sweep) {
            (Step::Made(bytes), _) => out.extend(bytes),
            (Step::Copy(entry), Sweep::Records(records)) => {
                out.extend_from_slice(&records.bytes[entry.range])
            }
            (Step::Unwind(entry, code), Sweep::Records(records)) => {
                let Some(record) = records.record(&entry) else { continue };
                let Some(dropped) = layout.opened[entry.event].unwound else { continue };
                let code = code.as_ref().map(|code| code.view());
                let is_cut = chains.rewrite(&layout.events[entry.event], &record, code, dropped, &mut out);
                chains.endings.cut_by_delay +=
                    u64::from(is_cut == Some(true) && entry.origin != Origin::Kernel);
            }
            (Step::UnwindBlocked(index, code), Sweep::Snapshots(snapshots)) => {
                let Some(event) = layout.wait_stacks() else { continue };
                let snapshot = &snapshots[index];
                let stamp = Stamp {
                    pid: snapshot.pid,
                    tid: snapshot.tid,
                    time: snapshot.time,
                    id: event.ids[0],
                    ..Stamp::default()
                };
                let mut batch = Batch::default();
                batch.sample(&event.attr, &stamp, chains.of_blocked(&snapshot.stack, code.view()));
                out.extend_from_slice(batch.bytes());
            }
            _ => unreachable!("a step is of the sweep that it was planned from"),
        }
    }
    out
}
