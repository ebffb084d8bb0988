//! Each thread's life, as spans of time in one state.

use ferf_profile::Location;
use ferf_session::stack::Stack;

use crate::Marker;
use crate::unseen::Awaited;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    Running,
    /// It could run, and waits for a CPU.
    Runnable,
    InIo,
    Asleep,
    /// The events that would tell were lost.
    Unknown,
    /// It has exited. No span has this state.
    Gone,
}

impl State {
    /// How many states a span can have.
    pub(crate) const COUNT: usize = State::Gone as usize;

    pub fn name(self) -> &'static str {
        ["running", "waiting for a CPU", "in I/O", "asleep", "unknown", "gone"][self as usize]
    }

    pub fn is_blocked(self) -> bool {
        matches!(self, State::Asleep | State::InIo)
    }
}

/// What ended a wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Waker {
    /// By its index among the model's threads, with its stack at the time.
    Thread(u32, Option<Stack>),
    /// A timer or a device, whichever thread its interrupt hit.
    Source(Marker),
}

/// A time in one state, in nanoseconds on the recording's clock.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub state: State,
    pub cpu: u32,
    /// Where the thread waits, if that was recorded.
    pub(crate) stack: Option<Stack>,
    pub(crate) awaited: Awaited,
    pub waker: Option<Waker>,
}

impl Span {
    /// One that has just begun.
    pub(crate) fn starting(time: u64, cpu: u32, state: State, stack: Option<Stack>) -> Span {
        Span { start: time, end: time, state, cpu, stack, awaited: Awaited::Anything, waker: None }
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

/// All or some of a span, and whose it is.
#[derive(Debug, Clone, Copy)]
pub struct Piece {
    /// The index among the model's threads.
    pub thread: u32,
    pub span: Span,
}

/// A sample of the clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ClockSample {
    pub time: u64,
    /// The nanoseconds that it stands for.
    pub weight: u64,
    pub cpu: u32,
    pub location: Location,
    /// Whether the selection rules it out by its binary or symbol.
    pub is_filtered: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// The thread that started it, if that was recorded.
    pub parent: Option<u32>,
    /// In order, and without gaps.
    pub spans: Vec<Span>,
    /// Empty unless elapsed time is shown.
    pub(crate) samples: Vec<ClockSample>,
}

/// Which kinds of event a recording has, and how well they tell of waits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Contents {
    pub clock_samples: u64,
    pub switches: u64,
    /// Whether the states of any thread are known.
    pub has_states: bool,
    pub knows_wakes: bool,
    pub snapshots: u64,
    pub waits: u64,
    /// The waits whose end was not recorded, and is taken to be the thread's next sample.
    pub estimated_waits: u64,
    /// The waits that have a stack.
    pub explained_waits: u64,
    /// The nanoseconds that all threads ran for, added up.
    pub running: u64,
}

#[derive(Default)]
pub struct Model {
    pub threads: Vec<Thread>,
    /// The time of the first record.
    pub start: u64,
    /// The time of the last.
    pub end: u64,
    pub contents: Contents,
    /// The first thread of the command that the recorder started.
    pub command: Option<u32>,
}

impl Model {
    /// Every span, thread by thread.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> + Clone {
        let threads = (0..).zip(&self.threads);
        threads.flat_map(|(thread, own)| own.spans.iter().map(move |&span| Piece { thread, span }))
    }
}
