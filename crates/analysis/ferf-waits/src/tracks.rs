//! Threads' states for a timeline. Spans that are too short to see are merged, so its size does not grow with time.

use crate::{Piece, State, Waker};

/// About how many stretches all threads have together, and one thread, at most.
const MOST_IN_ALL: usize = 100_000;
const MOST_OF_ONE: usize = 2000;

/// One span, or a run of short ones.
#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    /// By state, in nanoseconds.
    times: [u64; State::COUNT],
    /// Only a single span has one.
    pub waker: Option<Waker>,
}

impl Stretch {
    /// The state that most of it has, as a number.
    pub fn state(&self) -> usize {
        (0..State::COUNT).max_by_key(|&state| self.times[state]).unwrap_or(0)
    }
}

/// By the index among the model's threads: its stretches, in order.
#[derive(Default)]
pub struct Tracks(pub Vec<Vec<Stretch>>);

impl Tracks {
    /// `pieces` follow those of earlier calls. `duration` is that of the recording so far.
    pub(crate) fn add(&mut self, pieces: &[Piece], duration: u64) {
        let mut is_used = Vec::from_iter(self.0.iter().map(|track| !track.is_empty()));
        for piece in pieces {
            is_used.resize(is_used.len().max(piece.thread as usize + 1), false);
            is_used[piece.thread as usize] = true;
        }
        self.0.resize(is_used.len(), Vec::new());
        let used = is_used.iter().filter(|&&is_used| is_used).count();
        let shortest = duration / (MOST_IN_ALL / used.max(1)).clamp(1, MOST_OF_ONE) as u64;

        for track in &mut self.0 {
            track.dedup_by(|next, last| merge(last, next, shortest));
        }
        for &Piece { thread, span } in pieces {
            let mut times = [0; State::COUNT];
            times[span.state as usize] = span.length();
            let next = Stretch { start: span.start, end: span.end, times, waker: span.waker };
            let track = &mut self.0[thread as usize];
            if !track.last_mut().is_some_and(|last| merge(last, &next, shortest)) {
                track.push(next);
            }
        }
    }
}

/// Makes `next` part of `last` if both are short. Returns whether it did.
fn merge(last: &mut Stretch, next: &Stretch, shortest: u64) -> bool {
    let is_merged =
        last.end == next.start && last.end - last.start < shortest && next.end - next.start < shortest;
    if is_merged {
        last.end = next.end;
        last.times = std::array::from_fn(|state| last.times[state] + next.times[state]);
        last.waker = None;
    }
    is_merged
}
