//! From a session to a profile.
//!
//! The engine turns each sample into a stack of sites, and costs are added up by those. Only at the end does each
//! distinct stack become a path in the profile's tree of functions.

mod builder;
mod cells;
mod events;

use ferf_data::sideband::Body;
use ferf_data::{Error, Sample};
use ferf_session::stack::{Engine, Grain, Policy, Resolver, Stack, Tally, TextId};
use ferf_session::{Item, Session, Summary};

use self::builder::Costs;
use self::cells::{Cells, Key, Thread};
pub use self::cells::{Resolution, slice_bits};
use self::events::Measure;
pub use self::events::{join_kinds_of_core, main_events};
use crate::Profile;

/// What a format needs collected.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    pub resolution: Resolution,
    /// Whether frames have addresses and lines.
    pub has_places: bool,
}

/// What to collect.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    pub needs: Needs,
    /// Names the event at an index.
    pub name_event: fn(&Item, usize) -> Vec<u8>,
    /// Only the events of this name, with or without their modifiers.
    pub event: Option<String>,
    /// How frames are resolved. Its grain and its lines are as the format needs.
    pub policy: Policy,
}

impl Options {
    /// Every event, with inlined frames.
    pub fn new(needs: Needs, name_event: fn(&Item, usize) -> Vec<u8>) -> Options {
        Options { needs, name_event, event: None, policy: Policy::default() }
    }
}

/// A profile, and how the reading went.
pub struct Collected {
    pub profile: Result<Profile, Error>,
    pub summary: Summary,
    pub tally: Tally,
    /// How many samples passed the session's filter, whether or not they are of a chosen event.
    pub passed: u64,
}

/// Reads the samples that pass the session's filter.
pub fn collect(session: Session, options: &Options) -> Collected {
    let lines = options.needs.has_places;
    let engine = Engine::new(Policy {
        grain: if lines { Grain::Offset } else { Grain::Function },
        lines,
        ..options.policy
    });
    let (costs, summary, result) = collect_samples(session, options, &engine);
    let passed = costs.passed;
    let profile = result.map(|()| builder::build(costs, engine.tables(), &summary));
    Collected { profile, summary, tally: engine.tally(), passed }
}

fn collect_samples(
    session: Session,
    options: &Options,
    engine: &Engine,
) -> (Costs, Summary, Result<(), Error>) {
    let new_state = || (Reader::new(options, engine), Cells::new(options.needs.resolution));
    let mut costs = Costs::default();
    let name_process = |item: &Item| {
        let names = &mut costs.processes;
        match item.sideband()? {
            Body::Comm { pid, tid, name } if pid == tid => names.insert(pid, name.to_vec()),
            Body::Fork(task) if task.pid == task.tid => {
                names.get(&task.parent_pid).cloned().and_then(|name| names.insert(task.pid, name))
            }
            _ => None,
        };
        Ok(())
    };
    let folded = session.fold_watching_threads(name_process, new_state, |(reader, cells), item| {
        reader.passed += 1;
        if reader.is_counted(item) {
            item.with_sample(|sample| {
                cells.add_sample(reader.key(item, sample), sample.stamp.time, sample.period)
            })?;
        }
        Ok(())
    });
    for (reader, cells) in folded.states {
        costs.passed += reader.passed;
        costs.measures.extend(reader.measures);
        costs.cells.push(cells);
    }
    (costs, folded.summary, folded.result)
}

/// One thread's way from samples to keys.
struct Reader<'a> {
    options: &'a Options,
    resolver: Resolver<'a>,
    /// By the event's index.
    are_counted: Vec<Option<bool>>,
    /// The events that it has met, with their indices.
    measures: Vec<(u16, Measure)>,
    /// The latest name of each of a few threads. Threads that share a slot only cost each other time.
    comms: [TextId; 64],
    passed: u64,
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options, engine: &'a Engine) -> Reader<'a> {
        let resolver = engine.resolver();
        Reader {
            options,
            resolver,
            are_counted: Vec::new(),
            measures: Vec::new(),
            comms: [TextId::default(); 64],
            passed: 0,
        }
    }

    /// Whether a sample is of a chosen event.
    #[inline]
    fn is_counted(&mut self, item: &Item) -> bool {
        let event = item.event_index().unwrap_or_default();
        if self.are_counted.len() <= event {
            self.are_counted.resize(event + 1, None);
        }
        *self.are_counted[event].get_or_insert_with(|| {
            let measure = events::measure(item, event, self.options);
            measure.map(|measure| self.measures.push((event as u16, measure))).is_some()
        })
    }

    #[inline]
    fn thread(&mut self, item: &Item) -> Thread {
        let (task, tables) = (&item.task, self.resolver.tables());
        let comm = &mut self.comms[task.tid as usize % 64];
        if tables.text(*comm) != task.comm {
            *comm = tables.intern_text(task.comm);
        }
        Thread { pid: task.pid, tid: task.tid, comm: *comm }
    }

    #[inline]
    fn key(&mut self, item: &Item, sample: &Sample) -> Key {
        let stack: Stack = self.resolver.stack(&item.sampled(sample));
        let event = item.event_index().unwrap_or_default() as u16;
        Key { event, thread: self.thread(item), stack, slice: 0 }
    }
}
