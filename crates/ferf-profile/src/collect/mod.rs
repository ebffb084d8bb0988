//! From a session to a profile.
//!
//! Each core grows a tree of its own (`paths`), and tells the [`Builder`] only of what is new in it. So a
//! sample reaches the ordered part as one number, however deep its stack.

mod builder;
mod cells;
mod events;
mod paths;
mod sites;
mod waits;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};

use ferf_data::{Error, Sample, kind, misc};
use ferf_session::stack::Tally;
use ferf_session::{Item, Render, Select, Session, Summary};

use self::builder::Builder;
pub(crate) use self::cells::Resolution;
use self::events::{Measure, Role};
use self::paths::{Growth, Paths};
use crate::Profile;

/// An address at which nothing is ever mapped. A recorder can end a chain with it to say that it is not whole.
pub const BROKEN_CHAIN: u64 = 1;

/// What a format needs collected.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    pub(crate) resolution: Resolution,
    /// Frames exactly as `perf script` lists them: the debris of broken chains stays, and no cut is marked.
    pub(crate) is_verbatim: bool,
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
    /// Whether inlined functions are frames.
    pub inlines: bool,
    /// The most frames of one stack. By default perf's limit for a verbatim stack, and otherwise far more.
    pub max_stack: Option<usize>,
    /// Measures elapsed time: samples count as the time that they stand for, and waits as their length.
    pub wall: bool,
}

impl Options {
    /// Every event, with inlined frames.
    pub fn new(needs: Needs, name_event: fn(&Item, usize) -> Vec<u8>) -> Options {
        Options { needs, name_event, event: None, inlines: true, max_stack: None, wall: false }
    }
}

/// Reads the samples that `wants` accepts, and under [`Options::wall`] the switches away from a thread too.
///
/// `stacks` counts how unwound stacks ended.
pub fn collect<E: From<Error> + Send>(
    session: Session,
    options: &Options,
    stacks: &Tally,
    wants: impl FnMut(&Item) -> Result<bool, E> + Send,
) -> (Summary, Result<Profile, E>) {
    let (mut builder, workers) = (Builder::new(options.needs.resolution), AtomicUsize::new(0));
    let new_worker = || Worker {
        number: workers.fetch_add(1, Ordering::Relaxed),
        options,
        roles: Vec::new(),
        paths: Paths::new(options, stacks),
    };
    let chooser = Chooser { wants, wall: options.wall, error: PhantomData };
    let (_, summary, result) = session.run(chooser, new_worker, |batch: &mut Batch| {
        builder.take(batch);
        Ok(())
    });
    let profile = result.map(|()| builder.finish(summary.header.features.clock()));
    (summary, profile)
}

/// What one worker found in a run of items.
#[derive(Default)]
struct Batch {
    worker: usize,
    growth: Growth,
    /// The events that the worker met for the first time, with their indices.
    measures: Vec<(u16, Measure)>,
    entries: Vec<Entry>,
}

struct Entry {
    time: u64,
    pid: i32,
    tid: i32,
    what: What,
}

/// Nodes are numbered as in the worker's tree.
enum What {
    Sample {
        event: u16,
        thread: u32,
        leaf: u32,
        weight: u64,
    },
    /// The thread leaves the CPU. A sample says where; a switch record, which follows it, does not.
    Leave {
        thread: u32,
        leaf: u32,
        is_sample: bool,
    },
    Enter,
    Exit,
}

struct Chooser<F, E> {
    wants: F,
    wall: bool,
    error: PhantomData<fn() -> E>,
}

impl<F: FnMut(&Item) -> Result<bool, E> + Send, E: From<Error> + Send> Select for Chooser<F, E> {
    /// Whether the item itself counts. One that does not can still end a wait.
    type Note = bool;
    type Error = E;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<bool>, E> {
        Ok(match item.record.kind {
            _ if item.is_sample() => Some((self.wants)(item)?).filter(|&is_wanted| is_wanted || self.wall),
            kind::SWITCH | kind::SWITCH_CPU_WIDE if self.wall => Some((self.wants)(item)?),
            kind::EXIT if self.wall => Some(false),
            _ => None,
        })
    }
}

struct Worker<'a> {
    number: usize,
    options: &'a Options,
    /// By the event's index.
    roles: Vec<Option<Role>>,
    paths: Paths<'a>,
}

impl<F: FnMut(&Item) -> Result<bool, E> + Send, E: From<Error> + Send> Render<Chooser<F, E>> for Worker<'_> {
    type Output = Batch;

    #[inline]
    fn render(&mut self, item: &Item, &is_wanted: &bool, batch: &mut Batch) -> Result<(), E> {
        batch.worker = self.number;
        match item.is_sample() {
            true => self.add_sample(item, &item.sample()?, is_wanted, batch),
            false => self.add_sideband(item, is_wanted, batch)?,
        }
        Ok(())
    }
}

impl Worker<'_> {
    #[inline]
    fn add_sample(&mut self, item: &Item, sample: &Sample, is_wanted: bool, batch: &mut Batch) {
        let event = item.event_index().unwrap_or_default();
        if self.roles.len() <= event {
            self.roles.resize(event + 1, None);
        }
        let role = self.roles[event].get_or_insert_with(|| {
            let (role, measure) = events::classify(item, event, self.options);
            batch.measures.extend(measure.map(|measure| (event as u16, measure)));
            role
        });
        let (time, pid, tid) = (sample.stamp.time, item.task.pid, item.task.tid);
        let growth = &mut batch.growth;
        match role {
            &mut Role::Counted { fixed_weight } if is_wanted => {
                let (thread, leaf) = self.paths.of_sample(item, sample, growth);
                let weight = fixed_weight.unwrap_or(sample.period);
                let what = What::Sample { event: event as u16, thread, leaf, weight };
                batch.entries.push(Entry { time, pid, tid, what });
            }
            Role::Switch(fields) => {
                let raw = sample.raw.unwrap_or_default();
                if is_wanted && !fields.is_final(raw) {
                    let (thread, leaf) = self.paths.of_sample(item, sample, growth);
                    let leaf = self.paths.waiting(leaf, fields.is_preemption(raw), growth);
                    batch.entries.push(Entry {
                        time,
                        pid,
                        tid,
                        what: What::Leave { thread, leaf, is_sample: true },
                    });
                }
                batch.entries.extend(fields.next_tid(raw).map(|tid| Entry {
                    time,
                    pid,
                    tid,
                    what: What::Enter,
                }));
            }
            _ => {}
        }
    }

    fn add_sideband(&mut self, item: &Item, is_wanted: bool, batch: &mut Batch) -> Result<(), Error> {
        let has = |bit: u16| item.record.misc & bit != 0;
        let what = match item.record.kind {
            kind::EXIT => What::Exit,
            _ if !has(misc::SWITCH_OUT) => What::Enter,
            _ if !is_wanted => return Ok(()),
            _ => {
                let thread = self.paths.of_thread(&item.task, &mut batch.growth);
                let leaf = self.paths.waiting(thread, Some(has(misc::SWITCH_OUT_PREEMPT)), &mut batch.growth);
                What::Leave { thread, leaf, is_sample: false }
            }
        };
        let stamp = item.stamp()?;
        batch.entries.push(Entry { time: stamp.time, pid: stamp.pid, tid: stamp.tid, what });
        Ok(())
    }
}
