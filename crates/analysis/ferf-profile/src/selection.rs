//! What the user chose of a recording, and what a view needs told apart.

use std::sync::Arc;

use ferf_session::Filter;
use ferf_session::stack::{Grain, Policy};

/// Which times, threads, events and frames a profile is of.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// As the session has prepared it for the recording.
    pub filter: Arc<Filter>,
    /// Only the events of this name, with or without their modifiers.
    pub event: Option<String>,
    /// Which frames a stack has. Its grain and lines come of the [`Detail`].
    pub frames: Policy,
}

/// How finely time is told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slicing {
    None,
    /// Into at most this many slices. They double in length as a recording goes on, so memory does not grow with it.
    AtMost(u64),
    /// Into slices of this many nanoseconds.
    Every(u64),
    /// Not at all: each observation, which must have no duration, stays a cell of its own with its time.
    Each,
}

/// What a profile tells apart, beyond measures and the names of threads. The less, the smaller it is.
#[derive(Debug, Clone, Copy)]
pub struct Detail {
    pub stacks: bool,
    /// The sampled address, without the functions that are inlined there.
    pub sampled_sites: bool,
    /// Whether there is also a cost for each sampled instruction.
    pub instructions: bool,
    /// Whether the cost of an interpreter, and of the libraries that it calls, is that of the hosted line instead.
    pub own_language: bool,
    pub grain: Grain,
    /// Whether each frame has its source line.
    pub lines: bool,
    pub threads: bool,
    pub cpus: bool,
    pub slicing: Slicing,
    /// Whether the profile keeps what the selection rules out by thread, binary or symbol, for shares of the whole.
    pub keeps_filtered: bool,
    /// Whether each cell has the distribution of its observations' weights. Time must not be sliced.
    pub distributions: bool,
}

impl Detail {
    /// Only what each event and thread name cost. No binary is read.
    pub const TOTALS: Detail = Detail {
        stacks: false,
        sampled_sites: false,
        instructions: false,
        own_language: false,
        grain: Grain::Function,
        lines: false,
        threads: false,
        cpus: false,
        slicing: Slicing::None,
        keeps_filtered: false,
        distributions: false,
    };
    /// Stacks of functions.
    pub const STACKS: Detail = Detail { stacks: true, ..Detail::TOTALS };
    /// Stacks whose frames have offsets and lines.
    pub const LINES: Detail = Detail { grain: Grain::Offset, lines: true, ..Detail::STACKS };
    /// The sampled instructions.
    pub const INSTRUCTIONS: Detail = Detail { instructions: true, ..Detail::TOTALS };
}

impl Selection {
    /// How frames are resolved for a profile of this detail.
    pub fn policy(&self, detail: &Detail) -> Policy {
        Policy { grain: detail.grain, lines: detail.lines, ..self.frames }
    }
}
