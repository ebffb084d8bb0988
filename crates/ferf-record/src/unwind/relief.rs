//! Lets several threads take turns at emptying the rings.
//!
//! The scheduler gives every thread the same share, and an ordinary user cannot ask for more. Among a thousand busy
//! threads, one that empties the rings uses up its share and then waits for seconds. Sixteen that take turns each stay
//! within theirs, and are served at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::intake::Intake;
use super::pool::Feed;
use super::sweep::Sweep;
use crate::drain::SharedRings;
use crate::kernel::Ring;
use crate::priority::Priority;

const RELIEVERS: u32 = 16;
/// One reliever wakes in each such span. A short span keeps each sweep short, and so its thread is rarely preempted
/// while the others wait for the rings.
const TURN: Duration = Duration::from_millis(4);

/// The rings, and the way from them to the pool.
pub struct Tap {
    /// Locked before `state`.
    pub rings: SharedRings,
    pub state: Mutex<TapState>,
    pub feed: Feed,
    has_relievers: AtomicBool,
}

pub struct TapState {
    pub intake: Intake,
    /// How many times the rings have been emptied.
    pub sweeps: u64,
}

impl Tap {
    pub fn new(rings: SharedRings, intake: Intake, feed: Feed) -> Arc<Tap> {
        let state = Mutex::new(TapState { intake, sweeps: 0 });
        Arc::new(Tap { rings, state, feed, has_relievers: AtomicBool::new(false) })
    }

    /// Empties the rings into the pool, unless that is full.
    pub fn sweep(&self, rings: &mut [Ring], state: &mut TapState) {
        if self.feed.is_full() {
            return;
        }
        let mut records = self.feed.spare_buffer();
        state.intake.sweep(rings, self.feed.backlog(), &mut records);
        state.sweeps += 1;
        self.feed.submit(Sweep::Records(records));
    }

    /// Starts the relievers, once. They end when the tap is dropped.
    pub fn call_relievers(self: &Arc<Tap>) {
        if self.has_relievers.swap(true, Ordering::Relaxed) {
            return;
        }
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
    loop {
        while turn <= Instant::now() {
            turn += TURN * RELIEVERS;
        }
        std::thread::sleep(turn.saturating_duration_since(Instant::now()));
        let Some(tap) = tap.upgrade() else { return };
        if let Ok(mut rings) = tap.rings.try_lock()
            && let Ok(mut state) = tap.state.try_lock()
            && rings.iter().any(|ring| ring.waiting() != 0)
        {
            tap.sweep(&mut rings, &mut state);
        }
    }
}
