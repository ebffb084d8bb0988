//! Lets several threads take turns at emptying the rings.
//!
//! The scheduler gives every thread the same share, and an ordinary user cannot ask for more. Among a thousand busy
//! threads, one that empties the rings uses up its share and then waits for seconds. Sixteen that take turns each stay
//! within theirs, and are served at once.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::arena::{CHUNK_SIZE, Chunk};
use super::intake::{Intake, Pressure};
use super::pool::{Feed, MOST_BACKLOG};
use super::sweep::{Records, Sweep};
use crate::drain::SharedRings;
use crate::kernel::Ring;
use crate::lock;
use crate::priority::Priority;

const RELIEVERS: u32 = 16;
/// One reliever wakes in each such span. A short span keeps each sweep short, and so its thread is rarely preempted
/// while the others wait for the rings.
const TURN: Duration = Duration::from_millis(4);

/// The pool is woken no more often than this. At high rates, that would cost more than the unwinding.
pub const GATHERING: Duration = Duration::from_millis(3);

/// After a burst, the arena shrinks to this many bytes.
const KEPT_ARENA: usize = 32 * CHUNK_SIZE;

/// The rings, and the way from them to the pool.
pub struct Tap {
    /// Locked before `state`.
    pub rings: SharedRings,
    pub state: Mutex<TapState>,
    pub feed: Feed,
}

pub struct TapState {
    pub intake: Intake,
    /// How many times records have been submitted, and when last.
    pub sweeps: u64,
    last_submitted: Instant,
    /// Whether some may be waiting in the arena to be submitted.
    pub keeps_back: bool,
}

impl Tap {
    pub fn new(rings: SharedRings, intake: Intake, feed: Feed) -> Arc<Tap> {
        let state =
            Mutex::new(TapState { intake, sweeps: 0, last_submitted: Instant::now(), keeps_back: false });
        Arc::new(Tap { rings, state, feed })
    }

    /// Empties the rings, unless the pool is full, and lets go of them. Unless it `is_urgent`, what they held may be
    /// kept back for the next call.
    pub fn sweep(&self, mut rings: MutexGuard<Vec<Ring>>, mut state: MutexGuard<TapState>, is_urgent: bool) {
        if self.feed.is_full() {
            return;
        }
        // Where fresh memory would cost its thread seconds, samples are thinned before the arena runs out.
        let limit = if self.feed.is_starved() { state.intake.arena.size() } else { MOST_BACKLOG };
        state.intake.sweep(&mut rings, Pressure { backlog: self.feed.backlog(), limit });
        state.keeps_back = !is_urgent && state.last_submitted.elapsed() < GATHERING;
        if state.keeps_back {
            return;
        }
        state.sweeps += 1;
        state.last_submitted = Instant::now();
        let _call = self.feed.submit(Sweep::Records(Records(state.intake.arena.take())));
        drop(state);
        drop(rings);
    }

    /// Adds a chunk to the arena, or takes one from it, while the rings are free for others to empty.
    pub fn fit_arena(&self) {
        let backlog = self.feed.backlog();
        let size = lock(&self.state).intake.arena.size();
        if self.feed.is_starved() && backlog > size / 4 && size < MOST_BACKLOG {
            self.add_chunk();
        } else if backlog < size / 16 && size > KEPT_ARENA {
            let _chunk = lock(&self.state).intake.arena.remove();
        }
    }

    fn add_chunk(&self) {
        let chunk = Chunk::new();
        lock(&self.state).intake.arena.add(chunk);
    }

    /// Starts the relievers. They end when the tap is dropped.
    pub fn call_relievers(self: &Arc<Tap>) {
        let start = Instant::now();
        for place in 0..RELIEVERS {
            let tap = Arc::downgrade(self);
            // The others, and the spare samples, make do without one that cannot be started.
            let _ = std::thread::Builder::new()
                .name("ferf-relieve".into())
                .stack_size(256 << 10)
                .spawn(move || relieve(&tap, start + TURN * place));
        }
    }
}

fn relieve(tap: &Weak<Tap>, mut turn: Instant) {
    let _priority = Priority::for_draining();
    // Each brings a share of the memory that the pool's own waits for a CPU will need.
    if let Some(tap) = tap.upgrade() {
        tap.add_chunk();
    }
    loop {
        while turn <= Instant::now() {
            turn += TURN * RELIEVERS;
        }
        std::thread::sleep(turn.saturating_duration_since(Instant::now()));
        let Some(tap) = tap.upgrade() else { return };
        if let Ok(rings) = tap.rings.try_lock()
            && let Ok(state) = tap.state.try_lock()
            && rings.iter().any(|ring| ring.waiting() != 0)
        {
            tap.sweep(rings, state, true);
        }
    }
}
