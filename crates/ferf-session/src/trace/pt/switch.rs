//! Pins a context switch to the branch at which it happens, when the kernel is traced.
//!
//! The switch's record is written some way before the CPU gets to `__switch_to`, and a trace's times are coarse, so
//! either can seem to come first. Whichever does waits for the other.

use crate::branch_flag::*;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    NotTracing,
    /// Tracing began, perhaps between a record and its branch.
    Unknown,
    Tracing,
    AwaitsRecord,
    AwaitsBranch,
}

#[derive(Default)]
pub struct Switch {
    state: State,
    /// The thread that a record has announced.
    pub next: Option<i32>,
}

/// What a branch means for the queue.
#[derive(PartialEq, Eq)]
pub enum Verdict {
    GoOn,
    /// The announced thread, if there is one, runs from here.
    Switch,
    /// The record is still to come.
    Wait,
}

/// `landmarks` are `__switch_to` and the function that writes the record.
pub fn is_switch(landmarks: [u64; 2], flags: u32, to: u64) -> bool {
    to == landmarks[0] && flags & BRANCH != 0 && flags & (CONDITIONAL | ASYNC | INTERRUPT | ABORT) == 0
}

impl Switch {
    pub fn on_branch(&mut self, landmarks: [u64; 2], flags: u32, to: u64) -> Verdict {
        let (state, verdict) = match self.state {
            State::Tracing | State::AwaitsRecord if is_switch(landmarks, flags, to) => {
                (State::AwaitsRecord, Verdict::Wait)
            }
            _ if is_switch(landmarks, flags, to) => (State::Tracing, Verdict::Switch),
            _ if to == 0 => (State::NotTracing, Verdict::GoOn),
            State::NotTracing => (State::Unknown, Verdict::GoOn),
            State::Unknown if to == landmarks[1] && flags & CALL != 0 => (State::Tracing, Verdict::GoOn),
            state => (state, Verdict::GoOn),
        };
        self.state = state;
        verdict
    }

    /// Takes the record of a switch to `tid`. Returns whether that takes effect at once.
    pub fn on_record(&mut self, tid: i32) -> bool {
        let is_early = matches!(self.state, State::Unknown | State::Tracing);
        self.next = Some(tid).filter(|&tid| is_early && tid != -1);
        self.state = match self.state {
            _ if is_early => State::AwaitsBranch,
            State::AwaitsRecord => State::Tracing,
            state => state,
        };
        !is_early
    }

    /// The new thread has written a record of its own, so the switch is over.
    pub fn on_arrival(&mut self) {
        self.next = None;
        if matches!(self.state, State::AwaitsRecord | State::AwaitsBranch) {
            self.state = State::Tracing;
        }
    }

    pub fn is_tracing(&self) -> bool {
        self.state != State::NotTracing
    }

    pub fn awaits_record(&self) -> bool {
        self.state == State::AwaitsRecord
    }

    /// Whether a switch's branch now would be one whose record may have come before tracing began.
    pub fn is_unannounced(&self) -> bool {
        self.state == State::Unknown && self.next.is_none()
    }

    /// Part of the trace is being skipped.
    pub fn lose_track(&mut self) {
        self.state = State::Unknown;
    }
}
