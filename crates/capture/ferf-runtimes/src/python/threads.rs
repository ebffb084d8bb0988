//! Which of the interpreter's thread states is that of a thread of the kernel.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Python;
use crate::memory::Read;
use crate::{Memory, own_id};

/// Where the C library has a thread's id in what `pthread_self` points to: glibc, and then musl.
const ID_OFFSETS: [u64; 2] = if cfg!(target_arch = "aarch64") { [0xd0, 32] } else { [0x2d0, 48] };
/// The most threads and interpreters that are looked at, or remembered.
const MOST_THREADS: usize = 1 << 15;
/// After a search in vain, a thread is left alone for this many times what that cost, less an allowance. So
/// one that is just starting is soon found, and one that never runs Python loses about a two-hundredth of its time.
const REST: u32 = 200;
const ALLOWANCE: Duration = Duration::from_millis(200);
/// About what a search costs, and what each state that it passes adds. It is not timed: a reader that lost its CPU for
/// two milliseconds would leave a starting thread unread for hundreds.
const SEARCH_COST: Duration = Duration::from_micros(20);
const STATE_COST: Duration = Duration::from_micros(4);

#[derive(Clone, Copy)]
pub struct State {
    pub address: u64,
    /// The thread's `pthread_t`, by which the state is known to be the same.
    pub pthread: u64,
}

#[derive(Default)]
pub struct Threads {
    /// What searches have passed, by pid and by the id that the thread has in its own namespace.
    seen: HashMap<(i32, i32), State>,
    /// By tid, when a thread has had its rest.
    resting: HashMap<i32, Instant>,
}

impl Threads {
    /// The state in which a thread runs Python code, or else any that it has.
    pub fn find(&mut self, python: &Python, memory: &Memory, pid: i32, tid: i32) -> Option<State> {
        let now = Instant::now();
        let rested = self.resting.get(&tid).map_or(now, |&until| until.max(now));
        if rested > now + ALLOWANCE {
            return None;
        }
        if self.seen.len() + self.resting.len() > MOST_THREADS {
            *self = Threads::default();
        }
        let id = own_id(tid)?;
        let is_right = |state: &State| {
            memory.word(state.address + python.layout.pthread) == Some(state.pthread)
                && ids(memory, state.pthread).contains(&id)
        };
        if let Some(state) = self.seen.remove(&(pid, id)).filter(is_right) {
            return Some(state);
        }
        let found = self.search(python, memory, pid, id);
        if let Err(cost) = found {
            self.resting.insert(tid, rested + REST * cost);
        }
        found.ok()
    }

    /// The error is what a search in vain has cost.
    fn search(&mut self, python: &Python, memory: &Memory, pid: i32, id: i32) -> Result<State, Duration> {
        let layout = &python.layout;
        let list = |first: u64, next: u64| {
            std::iter::successors(memory.pointer(first), move |item| memory.pointer(item + next))
        };
        let interpreters = list(python.runtime + layout.first_interpreter, layout.next_interpreter);
        let states = interpreters
            .take(MOST_THREADS)
            .flat_map(|interpreter| list(interpreter + layout.first_thread, layout.next_thread));
        let mut idle = None;
        let mut cost = SEARCH_COST;
        for address in states.take(MOST_THREADS) {
            cost += STATE_COST;
            let Some(pthread) = memory.pointer(address + layout.pthread) else { continue };
            let state = State { address, pthread };
            let ids = ids(memory, pthread);
            if !ids.contains(&id) {
                self.seen.extend(ids.map(|other| ((pid, other), state)));
            } else if super::reader::innermost_frame(layout, memory, address).is_some() {
                return Ok(state);
            } else {
                // A thread makes the state of one that it starts, which has its maker's id until it runs.
                idle = Some(state);
            }
        }
        idle.ok_or(cost)
    }
}

fn ids(memory: &Memory, pthread: u64) -> [i32; 2] {
    ID_OFFSETS.map(|offset| memory.i32(pthread + offset).unwrap_or(0))
}
