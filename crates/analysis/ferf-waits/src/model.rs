//! Each thread's life, as spans of time in one state.

use ferf_data::Error;
use ferf_data::attr::flag;
use ferf_session::stack::{Engine, Policy};
use ferf_session::{Session, Summary};

use crate::Marker;
use crate::intake::{Chain, Chains, Chooser, Happening, Reader};
use crate::states::Tracker;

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
    Thread(u32, Chain),
    /// A timer or a device, whichever thread its interrupt hit.
    Source(Marker),
}

#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub state: State,
    pub cpu: u32,
    /// The stack of a wait.
    pub(crate) chain: Chain,
    pub waker: Option<Waker>,
}

/// A sample of the clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tick {
    pub time: u64,
    pub weight: u64,
    pub chain: Chain,
    pub cpu: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// Its last name.
    pub name: Box<[u8]>,
    /// The thread that started it, if that was recorded.
    pub parent: Option<u32>,
    /// In order, and without gaps.
    pub spans: Vec<Span>,
    pub(crate) ticks: Vec<Tick>,
    /// When it took a new name.
    pub(crate) renamed: Vec<u64>,
}

/// Which kinds of event a recording has, and how well they tell of waits.
#[derive(Debug, Clone, Copy, Default)]
pub struct Contents {
    pub ticks: u64,
    pub switches: u64,
    pub knows_wakes: bool,
    pub snapshots: u64,
    pub waits: u64,
    /// The waits whose end was not recorded, and is taken to be the thread's next sample.
    pub estimated_waits: u64,
    /// The waits that have a stack.
    pub explained_waits: u64,
}

/// Nanoseconds of a recording, by the best state that any thread was in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Split {
    pub running: u64,
    pub runnable: u64,
    pub in_io: u64,
    pub asleep: u64,
    pub unknown: u64,
}

/// A record that names addresses or threads.
pub(crate) struct Sideband {
    pub time: u64,
    pub ids: [i32; 2],
    pub kind: u32,
    pub misc: u16,
    pub body: Box<[u8]>,
}

#[derive(Default)]
pub struct Model {
    pub threads: Vec<Thread>,
    /// The first and the last time.
    pub start: u64,
    pub end: u64,
    pub contents: Contents,
    /// The first thread of the command that the recorder started.
    pub command: Option<u32>,
    pub(crate) chains: Chains,
    pub(crate) sideband: Vec<Sideband>,
}

/// A model, and how the reading went.
pub struct Read {
    pub model: Model,
    pub summary: Summary,
    pub result: Result<(), Error>,
}

impl Model {
    /// Reads every thread, whatever the session's filter says: any of them may have woken another. `clock` names
    /// the event that tells the running time, if not the first that can.
    pub fn read(mut session: Session, clock: Option<&str>) -> Read {
        session.take_filter();
        let (engine, chains) = (Engine::new(Policy::default()), Chains::default());
        chains.intern_with(&[][..], Box::default);
        let mut tracker = Tracker::default();
        let follow = |batch: &mut Vec<Happening>| {
            batch.drain(..).for_each(|happening| tracker.follow(happening));
            Ok(())
        };
        let (_, summary, result) =
            session.run(Chooser, || Reader::new(engine.resolver(), &chains, clock), follow);
        let has_records = summary.header.events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH));
        let knows_wakes = summary
            .header
            .events
            .iter()
            .filter_map(|event| event.name.as_deref())
            .any(|name| name.starts_with(b"sched:sched_wak"));
        Read { model: Model { chains, ..tracker.finish(has_records, knows_wakes) }, summary, result }
    }

    /// The time from the first event to the last, split up. It is running while any thread runs.
    pub fn split(&self, is_wanted: impl Fn(&Thread) -> bool) -> Split {
        let spans = self.threads.iter().filter(|thread| is_wanted(thread)).flat_map(|thread| &thread.spans);
        let mut edges =
            Vec::from_iter(spans.flat_map(|span| [(span.start, span.state, 1), (span.end, span.state, -1)]));
        edges.sort_unstable_by_key(|edge| edge.0);
        let (mut counts, mut times, mut last) = ([0i64; 5], [0; 5], 0);
        for (time, state, step) in edges {
            // What is unknown may have been running.
            let best = [State::Running, State::Unknown, State::Runnable, State::InIo, State::Asleep];
            if let Some(best) = best.into_iter().find(|&state| counts[state as usize] > 0) {
                times[best as usize] += time - last;
            }
            counts[state as usize] += step;
            last = time;
        }
        let [running, runnable, in_io, asleep, unknown] = times;
        Split { running, runnable, in_io, asleep, unknown }
    }
}

impl Split {
    pub fn total(&self) -> u64 {
        self.running + self.runnable + self.in_io + self.asleep + self.unknown
    }
}
