//! The rows of elapsed time. Each wait and each sample of the clock is a sample, whose period is its length.

use ferf_profile::{ChangeKind, Detail, Label, Location, Observation, Profile, Thread};
use ferf_session::stack::{Located, Tables};
use ferf_stacks::FunctionKind;
use ferf_waits::Waits;

use super::lines::Lines;
use super::resolve::{Entry, Unnumbered};
use super::threads::{IDLE, Threads};
use super::{Batch, Emitter, GRAIN, HOST, Options};
use crate::Outlet;
use crate::row::{self, Row};

/// What [`export_observed`] needs of each observation.
pub const OBSERVED_DETAIL: Detail = Detail { grain: GRAIN, instructions: true, ..Detail::STACKS };
/// The event of what ended each wait. Its sample has the wait's length, and the same `to_ip` as the wait's sample.
pub const WAKER_EVENT: &str = "waker";

/// The ids of the two events.
const ELAPSED: u64 = 1;
const WAKER: u64 = 2;

/// Gives `outlet` the rows of the observations of `waits`. `profile` is of the same reading.
pub fn export_observed<O: Outlet>(
    profile: &Profile,
    waits: &Waits,
    options: Options,
    outlet: &mut O,
) -> Result<(), O::Error> {
    let tables = profile.tables();
    let measure = &profile.measures()[0];
    let mut observations = Vec::<Observation>::new();
    waits.observe(profile, &mut observations);
    observations.sort_by_key(|observation| (observation.time, observation.thread.tid, observation.duration));
    let mut samples = Vec::from_iter((0..).zip(&observations).map(|(index, it)| (it.time, index, ELAPSED)));
    let woken = (0..).zip(&observations).filter(|(_, it)| it.label.is_some());
    samples.extend(woken.map(|(index, it)| (it.time + it.duration, index, WAKER)));
    samples.sort_unstable();

    let mut emitter = Emitter::new(tables);
    emitter.begin(outlet)?;
    let unit = measure.unit.name();
    let elapsed = row::Event {
        id: ELAPSED,
        name: ferf_waits::WALL_TIME.as_bytes().into(),
        measure: (&measure.name).into(),
        unit,
    };
    outlet.put(&Row::Event(elapsed))?;
    outlet.put(&Row::Event(row::Event {
        id: WAKER,
        name: WAKER_EVENT.as_bytes().into(),
        measure: b"blocked time".into(),
        unit,
    }))?;
    outlet.put(&Row::Machine(row::Machine { id: HOST, pid: -1, ..Default::default() }))?;

    let mut changes = profile.threads().changes().iter().peekable();
    let mut threads = Threads::new();
    let mut lines = Lines::default();
    let mut batch = Batch::default();
    for (id, (time, index, event_id)) in (1..).zip(samples) {
        while let Some(change) = changes.next_if(|change| change.time <= time) {
            match change.kind {
                ChangeKind::Fork { parent_pid, parent_tid } => {
                    threads.fork([change.pid, change.tid], [parent_pid, parent_tid], change.time)
                }
                ChangeKind::Rename { is_exec } => {
                    threads.rename(change.pid, change.tid, tables.text(change.name), change.time, is_exec)
                }
            }
        }
        let observation: &Observation = &observations[index];
        let (thread, location) = match observation.label {
            Some(Label::Waker { thread, stack }) if event_id == WAKER => {
                let idle = Thread { pid: IDLE, tid: IDLE, ..Thread::default() };
                (thread.unwrap_or(idle), Location::of_label(stack.unwrap_or_default()))
            }
            _ => (observation.thread, observation.location),
        };
        let mut rows = Vec::new();
        let task = threads.ids(thread.pid, thread.tid, &mut rows);
        let is_wait = tables.function(tables.site(observation.location.site).outermost().function).kind
            == FunctionKind::Wait;
        let row = row::Sample {
            id,
            event_id,
            machine_id: HOST,
            thread_id: task.thread,
            comm_id: task.command,
            ip: location.address,
            time,
            cpu: observation.cpu as i32,
            to_ip: if is_wait { index as u64 + 1 } else { 0 },
            period: observation.cost.weight,
            data_source: ferf_data::DataSource::UNKNOWN.0,
            ..Default::default()
        };
        let site = located(&location, tables);
        let line = if options.lines && location.offset.is_some() { lines.row(tables, site) } else { None };
        let details = Vec::from_iter(line.map(Row::SourceLine));
        let stack = options.call_paths.then_some(location.stack);
        let sample = Unnumbered { row, site, target: None, stack, details, branch: None };
        batch.entries.push_back(Entry { rows: rows.len(), sample: Some(sample) });
        batch.rows.extend(rows);
        emitter.emit(&mut batch, 1, outlet)?;
    }
    emitter.finish(outlet)
}

fn located(location: &Location, tables: &Tables) -> Located {
    let function = tables.function(tables.site(location.site).outermost().function);
    let symbol_offset = match location.offset {
        Some(offset) if function.name.is_some() => offset.0.wrapping_sub(function.start.0),
        _ => 0,
    };
    Located { site: location.site, symbol_offset }
}
