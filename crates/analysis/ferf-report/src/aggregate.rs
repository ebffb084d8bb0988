//! From a profile, or from a session's samples, to entries.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ferf_data::Error;
use ferf_profile::{Detail, Gate, Order, Reader, Reading, Selection};
use ferf_session::stack::Tally;
use ferf_session::{Session, Stage, Summary, in_parallel};

use crate::collect::{Collector, Share};
use crate::names::Names;
use crate::{Plan, Rows, of_profile};

/// A recording, added up.
pub struct Aggregated {
    pub rows: Rows,
    pub summary: Summary,
    pub tally: Tally,
    /// After an error the rows have the samples that came before it.
    pub result: Result<(), Error>,
}

/// Reads the whole recording. The samples that the selection rules out by thread, binary or symbol still count towards
/// the totals.
pub fn aggregate(session: Session, selection: &Selection, plan: Plan, gate: Option<Gate>) -> Aggregated {
    let order =
        Order { gate, stitches_lbr: plan.stacks.stitches_lbr, counts_parallelism: plan.counts_parallelism() };
    if plan.is_view_of_profile() {
        let reading = Reader::new(&session, selection, plan.detail()).read(session, order);
        return view(reading, plan);
    }
    let detail = Detail { stacks: false, sampled_sites: false, threads: false, cpus: false, ..plan.detail() };
    let reader = Reader::new(&session, selection, Detail { slicing: ferf_profile::Slicing::None, ..detail });
    let names = Arc::new(Names::new(reader.engine().tables().clone()));
    let sums = plan.all_sums();
    let new_collector = || Collector::new(&plan, &sums, &names, reader.engine().resolver());
    let (collectors, mut reading) = reader.read_beside(session, order, new_collector, Collector::add);
    let shares = stage("callers' entries", &mut reading.summary, collectors, Collector::finish);
    joined(reading, plan, names, shares)
}

/// The report of a profile that has the plan's [detail](Plan::detail), which [must be enough](Plan::is_view_of_profile).
pub fn view(mut reading: Reading, plan: Plan) -> Aggregated {
    let profile = &reading.profile;
    let names = Arc::new(Names::new(profile.tables().clone()));
    let sums = plan.all_sums();
    let share_of = |shard| of_profile::share_of(profile, shard, &plan, &sums, &names);
    let shares =
        stage("cells' entries", &mut reading.summary, (0..profile.shards().len()).collect(), share_of);
    joined(reading, plan, names, shares)
}

fn joined(reading: Reading, plan: Plan, names: Arc<Names>, shares: Vec<Share>) -> Aggregated {
    let Reading { profile, mut summary, tally, result } = reading;
    let began = Instant::now();
    let rows = Rows::of(plan, names, profile, shares);
    summary.stages.push(Stage::serial("merging threads' entries", began.elapsed()));
    Aggregated { rows, summary, tally, result }
}

/// Works on the inputs side by side, and notes the time in `summary`.
fn stage<T: Send, R: Send>(
    name: &'static str,
    summary: &mut Summary,
    inputs: Vec<T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let inputs = Vec::from_iter(inputs.into_iter().map(|input| Mutex::new(Some(input))));
    let timed = |index: usize| {
        let began = Instant::now();
        let input = inputs[index].lock().unwrap_or_else(PoisonError::into_inner).take()?;
        Some((work(input), began.elapsed()))
    };
    let (results, times): (Vec<_>, Vec<_>) =
        in_parallel(inputs.len(), inputs.len(), timed).into_iter().flatten().unzip();
    summary.stages.push(Stage::parallel(name, times.into_iter().sum()));
    results
}
