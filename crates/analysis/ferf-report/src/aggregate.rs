//! From a session to a profile.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use ferf_data::Error;
use ferf_session::stack::{Engine, Stitcher, Tally};
use ferf_session::{Folded, Item, Session, Stage, Summary, in_parallel};

use crate::collect::{Collector, plain};
use crate::intake::{Intake, Note};
use crate::names::Names;
use crate::threads::Threads;
use crate::{Plan, Profile};

/// Sees each sample in time order, and says whether it counts. `--switch-on` is one.
pub type Gate<'a> = Box<dyn FnMut(&Item) -> bool + Send + 'a>;

/// A recording, added up.
pub struct Aggregated {
    pub profile: Profile,
    pub summary: Summary,
    pub tally: Tally,
    /// After an error the profile has the samples that came before it.
    pub result: Result<(), Error>,
}

/// Reads the whole recording. The samples that the session's filter rules out by thread, binary or symbol still
/// count towards the totals.
pub fn aggregate(mut session: Session, plan: Plan, gate: Option<Gate>) -> Aggregated {
    let (engine, filter, jobs) = (Engine::new(plan.policy()), session.take_filter(), session.jobs());
    let (names, sums) = (Arc::new(Names::new(engine.tables().clone())), plan.all_sums());
    let mut threads = Threads::default();
    let new_collector = || Collector::new(&plan, &sums, &names, engine.resolver(), jobs);
    let Folded { states, mut summary, result } = if gate.is_some() || plan.needs_order() {
        let stitcher = plan.stacks.stitches_lbr.then(Stitcher::default);
        let gate = gate.map(|gate| gate as Gate);
        let intake = Intake { filter: &filter, gate, threads: &mut threads, stitcher, running: 1 };
        session.fold_selected(intake, new_collector, |collector, item, note| collector.add(item, note)).1
    } else {
        session.fold_watching_threads(
            |item| threads.watch(item),
            new_collector,
            |collector, item| Note::alone(item, &filter)?.map_or(Ok(()), |note| collector.add(item, &note)),
        )
    };

    let mut shards = vec![Vec::new(); jobs];
    let mut shares = Vec::new();
    for (share, groups) in stage("callers' entries", &mut summary, states, jobs, Collector::finish) {
        shards.iter_mut().zip(groups).for_each(|(shard, groups)| shard.push(groups));
        shares.push(share);
    }
    let share_of = |shard| plain::share_of(shard, &plan, &sums, &names);
    shares.extend(stage("groups' entries", &mut summary, shards, jobs, share_of));

    let began = Instant::now();
    let profile = Profile::of(plan, sums, names, threads, shares);
    summary.stages.push(Stage::serial("merging threads' entries", began.elapsed()));
    Aggregated { profile, summary, tally: engine.tally(), result }
}

/// Works on the inputs side by side, and notes the time in `summary`.
fn stage<T: Send, R: Send>(
    name: &'static str,
    summary: &mut Summary,
    inputs: Vec<T>,
    jobs: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let inputs = Vec::from_iter(inputs.into_iter().map(|input| Mutex::new(Some(input))));
    let timed = |index: usize| {
        let began = Instant::now();
        let input = inputs[index].lock().unwrap_or_else(PoisonError::into_inner).take()?;
        Some((work(input), began.elapsed()))
    };
    let (results, times): (Vec<_>, Vec<_>) =
        in_parallel(inputs.len(), jobs, timed).into_iter().flatten().unzip();
    summary.stages.push(Stage::parallel(name, times.into_iter().sum()));
    results
}
