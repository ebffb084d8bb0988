//! `--call-graph unwind`: the kernel copies much of each sample's stack, and only the call chain that
//! is found in it is stored.
//!
//! ```text
//! rings -> intake ------> sequence -> chain ------> stream
//!          (the polling   (one thread (every thread (the polling
//!           thread)        at a time)  of the pool)  thread)
//! ```
//!
//! The polling thread only copies out of the rings and writes what is ready, so it never waits for unwinding. Among many
//! busy threads, others relieve it. If a ring fills all the same, the kernel's spare samples stand in for those that
//! found no room. If the pool falls behind, fewer samples are passed to it, with the weight of the others.
//!
//! With `--runtimes`, `hosts` follows which processes run Python, Java and the like, and their runtimes take part in
//! unwinding. What they need of a sample's own moment, `prompt` captures before the rings are emptied.

mod arena;
mod blocked;
mod chain;
mod hosts;
mod intake;
mod jit;
mod members;
mod pool;
mod prompt;
mod relief;
mod sequence;
mod sleepers;
mod spaces;
mod splice;
mod sweep;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferf_data::snapshot;
use ferf_data::write::Stream;
use ferf_runtimes::{Scratch, Setting};

use self::blocked::Blocked;
pub use self::chain::Endings;
use self::hosts::{Definer, Hosts};
use self::intake::Intake;
use self::pool::Pool;
use self::prompt::{Prompt, Watched};
use self::relief::Tap;
use self::sequence::Sequencer;
use self::sweep::{Layout, Snapshot, Sweep};
use crate::drain::Drain;
use crate::error::Result;
use crate::kernel::{Opened, Ring};
use crate::notes::Tally;
use crate::short_lived::{Ledger, Method};
use crate::target::Target;
use crate::{Options, lock, priority, sys};

/// How soon the polling thread comes back for samples that are being unwound.
const COLLECTION: Duration = Duration::from_millis(50);
/// For how long the stacks of threads that have gone to sleep are read before the rings have their turn again.
const READING_TURN: Duration = Duration::from_millis(2);
/// How often the rings are looked at for new runtimes, and for how long that is done ten times as often.
const RUNTIME_WATCH: Duration = Duration::from_millis(10);
const START: Duration = Duration::from_millis(30);
/// The same under `--wall`. One sample then stands for a whole wait, so Python must be known before it can have started.
const RUNTIME_WATCH_FOR_WAITS: Duration = Duration::from_millis(2);

pub struct Unwinding {
    began: Instant,
    tap: Arc<Tap>,
    pool: Pool,
    watches_sleepers: bool,
    has_relievers: bool,
    /// The clock of the samples' times.
    clock: i32,
    /// Scratch space for a blocked thread's stack.
    buffer: Vec<u8>,
    /// `None` unless runtimes are read.
    watched: Option<Arc<Watched>>,
    runtime_watch: Duration,
    scratch: Scratch,
    /// Whether the system has refused to show a blocked thread's stack.
    pub is_barred_from_stacks: bool,
}

impl Unwinding {
    /// `None` if no event is unwound.
    pub fn new(
        options: &Options,
        target: &Target,
        opened: &Opened,
        drain: &Drain,
    ) -> Result<Option<Unwinding>> {
        if opened.events.iter().all(|event| event.unwound.is_none()) {
            return Ok(None);
        }
        let layout = Layout::new(opened, drain.notes.events.clone());
        let watches_sleepers = options.wall && !crate::wall::samples_switches();
        let method = Method::choose(options, target);
        let clock = options.clock.unwrap_or(libc::CLOCK_MONOTONIC);
        let setting =
            Setting { dotnet_maps: options.dotnet_maps.as_deref().map(Box::from), ..Setting::default() };
        let definer =
            Definer { catalog: setting.catalog.clone(), attr: layout.events[0].attr.clone(), output: 0 };
        let prompt = || Prompt::new(layout.clone(), opened, &mut lock(&drain.rings), clock);
        let hosts = options.reads_runtimes.then(|| Hosts::new(setting, prompt()));
        let watched = hosts.as_ref().map(|hosts| hosts.prompt.watched.clone());
        let sequencer = Sequencer::new(
            layout.clone(),
            drain.notes.for_another_thread(),
            method,
            target,
            options.synthesis.tasks,
            hosts,
        )?;
        let mut intake =
            Intake::new(layout.clone(), &lock(&drain.rings), target.threads.len(), watches_sleepers);
        intake.watched = watched.clone();
        let (pool, feed) = Pool::start(sequencer, layout, definer)?;
        Ok(Some(Unwinding {
            began: Instant::now(),
            tap: Tap::new(drain.rings.clone(), intake, feed),
            pool,
            watches_sleepers,
            has_relievers: false,
            clock,
            buffer: Vec::new(),
            watched,
            runtime_watch: if options.wall { RUNTIME_WATCH_FOR_WAITS } else { RUNTIME_WATCH },
            scratch: Scratch::default(),
            is_barred_from_stacks: false,
        }))
    }

    /// The longest that the next sweep should be put off.
    pub fn patience(&self) -> Duration {
        if self.watches_sleepers {
            snapshot::INTERVAL
        } else if lock(&self.tap.state).keeps_back {
            relief::GATHERING
        } else if self.watched.is_some() {
            // A runtime is read only once its mapping has been seen, and the command's own is the likeliest.
            if self.began.elapsed() < START { RUNTIME_WATCH / 10 } else { self.runtime_watch }
        } else if self.pool.is_idle() {
            Duration::MAX
        } else {
            COLLECTION
        }
    }

    /// Whether the kernel signals each sample to a thread that captures for a runtime.
    pub fn is_capturing(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.is_on())
    }

    /// Follows the last sample.
    pub fn stop_capturing(&self) {
        if let Some(watched) = &self.watched {
            watched.end();
        }
    }

    /// Follows the start of each output but the first.
    pub fn begin_output(&mut self) {
        self.pool.definer.output += 1;
    }

    /// Learns from records that the recorder made up, and has stored itself.
    pub fn follow(&mut self, records: &[u8]) {
        self.tap.feed.submit(Sweep::Described(records.to_vec()));
    }

    /// Empties the rings into the pool, and reads the stacks of the threads that have gone to sleep. Unless it
    /// `is_thorough`, it may leave the rings to the relievers.
    pub fn sweep(&mut self, is_thorough: bool) {
        self.pool.await_room();
        let rings = lock(&self.tap.rings);
        let state = lock(&self.tap.state);
        let is_starved = self.tap.feed.is_starved();
        // In a crowd this thread has the most to do, and so is the likeliest to lose its CPU with the rings in its hands.
        if is_thorough || !is_starved || state.keeps_back || rings.iter().any(Ring::is_half_full) {
            // A blocked thread's stack must follow the records that say what it has mapped.
            self.tap.sweep(rings, state, is_thorough || is_starved || self.watches_sleepers);
        } else {
            drop(state);
            drop(rings);
        }
        if !self.has_relievers && lock(&self.tap.state).intake.is_crowded() {
            self.has_relievers = true;
            self.tap.call_relievers();
            if !priority::is_raised() {
                self.pool.expect_starvation();
            }
        }
        self.tap.fit_arena();
        self.pool.grow();

        let began = Instant::now();
        while self.watches_sleepers && began.elapsed() < READING_TURN {
            let Some((pid, tid)) = lock(&self.tap.state).intake.take_sleeper() else { break };
            self.add_blocked(pid, tid);
        }
    }

    /// Makes a sample of a thread, if it is blocked.
    pub fn add_blocked(&mut self, pid: i32, tid: i32) {
        /// How often a stack is read again because too much was recorded meanwhile.
        const ATTEMPTS: usize = 3;
        self.pool.await_room();
        for _ in 0..ATTEMPTS {
            let sweeps = lock(&self.tap.state).sweeps;
            let Some(snapshot) = self.snapshot(pid, tid) else { return };
            // Readers sort only nearby records, and would give a late stack to a later wait.
            let state = lock(&self.tap.state);
            if state.sweeps <= sweeps + 1 {
                let _call = self.tap.feed.submit(Sweep::Snapshot(snapshot));
                return drop(state);
            }
        }
    }

    fn snapshot(&mut self, pid: i32, tid: i32) -> Option<Snapshot> {
        let time = sys::now(self.clock)?;
        let stack = Blocked::read(tid, &mut self.buffer).unwrap_or_else(|error| {
            self.is_barred_from_stacks |= error.kind() == io::ErrorKind::PermissionDenied;
            None
        });
        let stack = stack?;
        let capture = self
            .watched
            .as_ref()
            .and_then(|watched| watched.capture(&stack.thread(pid, tid), &mut self.scratch));
        // If it has moved on meanwhile, the copy is of no one moment.
        stack.is_still_blocked().then_some(Snapshot { pid, tid, time, stack, capture })
    }

    /// Writes the records that are ready. With `waits`, that is all that were handed to the pool.
    pub fn write(&mut self, stream: &mut Stream, waits: bool) -> io::Result<()> {
        self.pool.write(stream, waits)
    }

    /// The counts since the last call. They are whole once all has been written.
    pub fn take_tally(&mut self) -> Tally {
        let mut tally = std::mem::take(&mut self.pool.sequencer().notes.tally);
        tally.merge(&std::mem::take(&mut lock(&self.tap.state).intake.tally));
        tally
    }

    pub fn take_ledger(&mut self) -> Option<Ledger> {
        self.pool.sequencer().ledger.take()
    }

    pub fn endings(&self) -> Endings {
        self.pool.endings
    }

    /// How many samples gave their weight to others, because the pool was behind.
    pub fn thinned(&self) -> u64 {
        lock(&self.tap.state).intake.thinned
    }
}
