//! What each thread of a recording looked like at each moment.

use std::ops::Range;
use std::sync::Arc;

use ferf_data::sideband::Body;
use ferf_data::{Error, Header, kind};
use ferf_machine::{Machine, Space, TaskSnapshot, World, placeholder_name};
use foldhash::HashMap;

use super::Survey;
use crate::item::{Item, Origin, Source};
use crate::side_band::{snapshot, subject};
use crate::summary::Summary;

/// A record's place in the order of delivery: by its time, and among equal times by its place in the file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    time: u64,
    slice: u32,
    position: u32,
}

impl Moment {
    const FIRST: Moment = Moment { time: 0, slice: 0, position: 0 };
    const NEVER: Moment = Moment { time: u64::MAX, slice: u32::MAX, position: u32::MAX };

    #[inline]
    pub fn new(time: u64, slice: usize, position: u32) -> Moment {
        Moment { time, slice: slice as u32, position }
    }
}

/// The versions of one thing, each with the moment from which it holds.
struct Versions<T>(Vec<(Moment, T)>);

impl<T> Default for Versions<T> {
    fn default() -> Self {
        Versions(Vec::new())
    }
}

impl<T> Versions<T> {
    fn add_if(&mut self, moment: Moment, differs_from: impl FnOnce(&T) -> bool, make: impl FnOnce() -> T) {
        if self.0.last().is_none_or(|(_, last)| differs_from(last)) {
            self.0.push((moment, make()));
        }
    }

    /// The version at `moment`. Narrows `valid` to the moments that have the same one.
    fn at(&self, moment: Moment, valid: &mut Range<Moment>) -> Option<&T> {
        let (earlier, later) = self.0.split_at(self.0.partition_point(|&(since, _)| since <= moment));
        valid.end = later.first().map_or(valid.end, |&(since, _)| valid.end.min(since));
        let (since, version) = earlier.last()?;
        valid.start = valid.start.max(*since);
        Some(version)
    }
}

#[derive(PartialEq)]
struct Thread {
    pid: i32,
    comm: Arc<[u8]>,
    /// See [`Threads::process_serial`](ferf_machine::Threads::process_serial).
    process: u32,
}

pub(super) struct History {
    pub header: Arc<Header>,
    /// By tid; `None` after an exit.
    threads: HashMap<i32, Versions<Option<Thread>>>,
    /// By the serial number of the process.
    spaces: HashMap<u32, Versions<Space>>,
    worlds: Versions<Arc<World>>,
}

impl History {
    /// Applies every side-band record to `machine`.
    pub fn new(
        survey: &Survey,
        machine: &mut Machine,
        summary: &mut Summary,
        mut watch: impl FnMut(&Item) -> Result<(), Error>,
    ) -> Result<History, Error> {
        let header = machine.world.header.clone();
        let mut history = History {
            header,
            threads: HashMap::default(),
            spaces: HashMap::default(),
            worlds: Versions::default(),
        };
        // No sample can see the versions before the first, such as the thousands that describe a whole machine.
        let (first_time, last_time) = survey.sample_times;
        let (before, rest) =
            survey.side_band.split_at(survey.side_band.partition_point(|it| it.time < first_time));
        for &moment in before {
            apply(survey, moment, machine, summary, names_thread, &mut watch)?;
        }
        history.note(Moment::FIRST, machine, machine.threads.tids());
        for &moment in rest {
            let tids = apply(survey, moment, machine, summary, names_thread, &mut watch)?;
            if moment.time <= last_time {
                history.note(moment, machine, tids);
            }
        }
        Ok(history)
    }

    /// Adds a version of whatever has changed about these threads, or about the kernel.
    fn note(&mut self, moment: Moment, machine: &Machine, tids: impl IntoIterator<Item = i32>) {
        self.worlds.add_if(moment, |last| !Arc::ptr_eq(last, &machine.world), || machine.world.clone());
        let mut previous = None;
        for tid in tids.into_iter().filter(|&tid| previous.replace(tid) != Some(tid)) {
            let now = machine.threads.get(tid).map(|(thread, space)| {
                let process = machine.threads.process_serial(thread);
                let spaces = self.spaces.entry(process).or_default();
                spaces.add_if(moment, |last| last.version != space.version, || space.clone());
                Thread { pid: thread.pid, comm: thread.comm.clone(), process }
            });
            let versions = self.threads.entry(tid).or_default();
            if versions.0.last().is_none_or(|(_, last)| *last != now) {
                versions.0.push((moment, now));
            }
        }
    }

    /// A thread that no record has announced has no name, and shares the mappings of its process.
    #[inline(never)]
    fn task(&self, pid: i32, tid: i32, moment: Moment) -> CachedTask {
        let mut valid = Moment::FIRST..Moment::NEVER;
        let mut thread = |tid| self.threads.get(&tid)?.at(moment, &mut valid)?.as_ref();
        let own = thread(tid);
        let owner = own.filter(|own| own.pid != -1 || pid == tid || pid == -1).or_else(|| thread(pid));
        let space = owner.and_then(|owner| self.spaces.get(&owner.process)?.at(moment, &mut valid));
        let task = TaskSnapshot {
            pid: own.map(|own| own.pid).filter(|&pid| pid != -1).unwrap_or(pid),
            tid,
            comm: own.map_or_else(|| placeholder_name(tid), |own| own.comm.clone()),
            space: space.cloned().unwrap_or_default(),
            world: self
                .worlds
                .at(moment, &mut valid)
                .expect("there is a world from the first moment on")
                .clone(),
        };
        CachedTask { recorded_pid: pid, valid, task }
    }
}

/// Whether a record of this kind starts or names a thread.
pub(crate) fn names_thread(kind: u32) -> bool {
    matches!(kind, kind::COMM | kind::FORK)
}

/// Applies one record, and gives it to `watch` if its kind `is_watched`. Returns the threads that it may have changed.
pub(super) fn apply(
    survey: &Survey,
    moment: Moment,
    machine: &mut Machine,
    summary: &mut Summary,
    is_watched: fn(u32) -> bool,
    watch: &mut impl FnMut(&Item) -> Result<(), Error>,
) -> Result<[i32; 4], Error> {
    let (chunk, position) = (&survey.slice(moment.slice as usize).chunk, moment.position);
    let record = chunk.record(position)?;
    let fail = |fault| chunk.error(position, fault);
    if record.kind == kind::EVENT_UPDATE {
        machine.absorb(&record, &[]).map_err(fail)?;
    }
    let events = &machine.world.header.events;
    let index = if record.is_from_kernel() { events.index_of(&record).map_err(fail)? } else { None };
    let event = index.map(|index| &events[index]);
    let body = record.sideband(event.map(|event| &event.attr)).map_err(fail)?;
    let (pid, tid) = subject(&record, &body, event).map_err(fail)?;
    summary.note(&record, &body, event.map(|event| &event.attr));
    machine.apply(&record, &body);
    if is_watched(record.kind) {
        let (task, origin) =
            (snapshot(machine, pid, tid), Origin { position, event: index.map(|it| it as u16) });
        watch(&Item { record, task: task.view(), origin, extra: None, source: Source::Stored(chunk) })?;
    }
    Ok(match body {
        Body::Fork(task) => [tid, pid, task.parent_tid, task.parent_pid],
        _ => [tid, pid, pid, pid],
    })
}

struct CachedTask {
    recorded_pid: i32,
    valid: Range<Moment>,
    task: TaskSnapshot,
}

impl CachedTask {
    #[inline(always)]
    fn holds_at(&self, moment: Moment) -> bool {
        // The times alone nearly always tell.
        (self.valid.start.time < moment.time && moment.time < self.valid.end.time)
            || self.valid.contains(&moment)
    }
}

/// The threads that one reader met last. Threads that share a slot only cost each other time.
pub(super) struct TaskCache([Option<CachedTask>; 64]);

impl Default for TaskCache {
    fn default() -> TaskCache {
        TaskCache([const { None }; 64])
    }
}

impl TaskCache {
    #[inline(always)]
    pub fn get(&mut self, history: &History, pid: i32, tid: i32, moment: Moment) -> &TaskSnapshot {
        let slot = &mut self.0[tid as usize % 64];
        slot.take_if(|it| it.task.tid != tid || it.recorded_pid != pid || !it.holds_at(moment));
        &slot.get_or_insert_with(|| history.task(pid, tid, moment)).task
    }
}
