//! `--call-graph unwind`: the kernel copies much of each sample's stack, and only the call chain that
//! is found in it is stored.
//!
//! ```text
//! rings -> intake ------> sequence -> chain ------> stream
//!          (the polling   (one thread (every thread (the polling
//!           thread)        at a time)  of the pool)  thread)
//! ```
//!
//! The polling thread only copies out of the rings and writes what is ready, so it never waits for unwinding. If it is
//! kept from its CPU, the kernel's spare samples stand in for those that found no room. If the pool falls behind,
//! fewer samples are passed to it, with the weight of the others.

mod blocked;
mod chain;
mod intake;
mod jit;
mod members;
mod pool;
mod sequence;
mod spaces;
mod splice;
mod sweep;

use std::io;
use std::time::{Duration, Instant};

use ferf_data::snapshot;
use ferf_data::write::Stream;

use self::blocked::Blocked;
pub use self::chain::Endings;
use self::intake::Intake;
use self::pool::Pool;
use self::sequence::Sequencer;
use self::sweep::{Layout, Snapshot, Sweep};
use crate::error::Result;
use crate::kernel::{Opened, Ring};
use crate::notes::{Notes, Tally};
use crate::short_lived::{Ledger, Method};
use crate::target::Target;
use crate::{Options, sys};

/// How soon the polling thread comes back for samples that are being unwound.
const COLLECTION: Duration = Duration::from_millis(50);
/// For how long the stacks of threads that have gone to sleep are read before the rings have their turn again.
const READING_TURN: Duration = Duration::from_millis(2);

pub struct Unwinding {
    intake: Intake,
    pool: Pool,
    /// The clock of the samples' times.
    clock: i32,
    /// Scratch space for a blocked thread's stack.
    buffer: Vec<u8>,
    /// Whether the system has refused to show a blocked thread's stack.
    pub is_barred_from_stacks: bool,
}

impl Unwinding {
    /// `None` if no event is unwound.
    pub fn new(
        options: &Options,
        target: &Target,
        opened: &Opened,
        rings: &[Ring],
        notes: &Notes,
    ) -> Result<Option<Unwinding>> {
        if opened.events.iter().all(|event| event.unwound.is_none()) {
            return Ok(None);
        }
        let layout = Layout::new(opened, notes.events.clone());
        let watches_sleepers = options.wall && !crate::wall::samples_switches();
        let method = Method::choose(options, target);
        let sequencer = Sequencer::new(layout.clone(), notes.for_another_thread(), method, target)?;
        Ok(Some(Unwinding {
            intake: Intake::new(layout.clone(), rings, watches_sleepers),
            pool: Pool::start(sequencer, layout)?,
            clock: options.clock.unwrap_or(libc::CLOCK_MONOTONIC),
            buffer: Vec::new(),
            is_barred_from_stacks: false,
        }))
    }

    /// The longest that the next sweep should be put off.
    pub fn patience(&self) -> Duration {
        if self.intake.watches_sleepers() {
            snapshot::INTERVAL
        } else if self.pool.is_idle() {
            Duration::MAX
        } else {
            COLLECTION
        }
    }

    /// Learns from records that the recorder made up, and has stored itself.
    pub fn follow(&mut self, records: &[u8]) {
        self.pool.submit(Sweep::Described(records.to_vec()));
    }

    /// Empties the rings into the pool, and reads the stacks of the threads that have gone to sleep.
    pub fn sweep(&mut self, rings: &mut [Ring]) {
        if self.pool.is_full() {
            self.pool.await_any();
        }
        let backlog = self.pool.backlog();
        let mut records = self.pool.spare_buffer();
        self.intake.sweep(rings, backlog, &mut records);
        self.pool.submit(Sweep::Records(records));

        let began = Instant::now();
        let mut snapshots = Vec::new();
        while began.elapsed() < READING_TURN
            && let Some((pid, tid)) = self.intake.take_sleeper()
        {
            snapshots.extend(self.snapshot(pid, tid));
        }
        self.pool.submit(Sweep::Snapshots(snapshots));
    }

    /// Makes a sample of each of these threads that is blocked. Each is given as its pid and its tid.
    pub fn add_blocked(&mut self, threads: impl IntoIterator<Item = (i32, i32)>) {
        for (pid, tid) in threads {
            let snapshots = Vec::from_iter(self.snapshot(pid, tid));
            self.pool.submit(Sweep::Snapshots(snapshots));
            if self.pool.is_full() {
                self.pool.await_any();
            }
        }
    }

    fn snapshot(&mut self, pid: i32, tid: i32) -> Option<Snapshot> {
        let (time, _) = sys::read_clock(self.clock).ok()?;
        let stack = Blocked::read(tid, &mut self.buffer).unwrap_or_else(|error| {
            self.is_barred_from_stacks |= error.kind() == io::ErrorKind::PermissionDenied;
            None
        });
        stack.map(|stack| Snapshot { pid, tid, time, stack })
    }

    /// Writes the records that are ready. With `waits`, that is all that were handed to the pool.
    pub fn write(&mut self, stream: &mut Stream, waits: bool) -> io::Result<()> {
        self.pool.write(stream, waits)
    }

    /// The counts since the last call. They are whole once all has been written.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.pool.sequencer().notes.tally)
    }

    pub fn take_ledger(&mut self) -> Option<Ledger> {
        self.pool.sequencer().ledger.take()
    }

    pub fn endings(&self) -> Endings {
        self.pool.endings
    }

    /// How many samples gave their weight to others, because the pool was behind.
    pub fn thinned(&self) -> u64 {
        self.intake.thinned
    }
}
