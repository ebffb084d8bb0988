//! How elapsed time splits into running and waiting.

use std::ops::Range;

use crate::State;

/// When a thread enters a state, with a step of 1, and when it leaves it, with -1.
#[derive(Default)]
pub(crate) struct Edges(Vec<(u64, State, i32)>);

impl Edges {
    pub(crate) fn add(&mut self, state: State, time: Range<u64>) {
        if !time.is_empty() {
            self.0.extend([(time.start, state, 1), (time.end, state, -1)]);
        }
    }
}

/// Nanoseconds of a recording, by the best state that any thread was in. It is running while any thread runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Split([u64; State::COUNT]);

impl Split {
    /// `edges` are all that there are in their part of the recording, and no earlier call had any of that part.
    pub(crate) fn add(&mut self, Edges(mut edges): Edges) {
        // What is unknown may have been running.
        const BEST_FIRST: [State; State::COUNT] =
            [State::Running, State::Unknown, State::Runnable, State::InIo, State::Asleep];
        edges.sort_by_key(|&(time, ..)| time);
        let mut threads_in = [0i32; State::COUNT];
        let mut previous = 0;
        for (time, state, step) in edges {
            if let Some(best) = BEST_FIRST.into_iter().find(|&state| threads_in[state as usize] > 0) {
                self.0[best as usize] += time - previous;
            }
            threads_in[state as usize] += step;
            previous = time;
        }
    }

    pub fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}
