//! The functions and lines whose change exceeds the noise.

use std::collections::{BTreeMap, BTreeSet};

use super::{Design, Estimate, Interval};
use ferf_profile::{CallTree, Cost, Detail, Function, Kind, name_of, printable};

/// What [`Run::of`] needs told apart.
pub const DETAIL: Detail = Detail::LINES;

/// A change below this share of the old side's time is not worth naming, however sure.
const LEAST_SHARE: f64 = 0.005;

type Line = (String, u32);

/// The innermost frames of some samples.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Leaf {
    /// Innermost first, each with its line. All but the last were inlined.
    functions: Vec<(String, Option<Line>)>,
    caller: Option<String>,
}

/// What one run spent where, by names that last from build to build.
pub struct Run(BTreeMap<Leaf, Cost>);

impl Run {
    /// From the profile's first series.
    pub fn of(profile: &CallTree) -> Run {
        let mut costs = BTreeMap::<Leaf, Cost>::new();
        let line = |function: &Function| {
            function.line().map(|(file, line)| {
                (printable(file.rsplit(|&byte| byte == b'/').next().unwrap_or_default()).into(), line)
            })
        };
        let interval = profile.series.first().and_then(|series| series.measure.interval);
        for (node, mut cost) in (0..).zip(profile.own_costs(false)).filter(|it| it.1 != Cost::default()) {
            let frames = Vec::from_iter(profile.stack(node).map(|node| profile.function(node)));
            let own = frames.iter().take_while(|function| function.kind.is_inlined()).count() + 1;
            let leaf = if frames[0].kind == Kind::Wait {
                // Its length is measured, so one long wait is as sure as the samples of a run of that length.
                cost.count = cost.count.max(interval.map_or(0, |interval| cost.weight / interval.max(1)));
                // A wait belongs to the program's function that called the library that blocked.
                let user = || {
                    frames.iter().filter(|function| matches!(function.kind, Kind::User | Kind::InlinedUser))
                };
                let is_library = |function: &Function| {
                    function.binary.as_ref().is_some_and(|it| it.file_name().starts_with(b"lib"))
                };
                let waiter = user().find(|function| !is_library(function)).or(user().next());
                let name = waiter.map_or(frames[0].label(), |waiter| {
                    format!("{} in {}", frames[0].label(), name_of(waiter))
                });
                Leaf { functions: vec![(name, waiter.and_then(|waiter| line(waiter)))], caller: None }
            } else {
                let functions =
                    frames.iter().take(own).map(|function| (name_of(function), line(function))).collect();
                Leaf {
                    functions,
                    caller: frames.get(own).filter(|it| it.kind == Kind::User).map(|caller| name_of(caller)),
                }
            };
            *costs.entry(leaf).or_default() += cost;
        }
        Run(costs)
    }

    /// The count of its samples, and their weight.
    pub fn total(&self) -> (u64, u64) {
        self.0.values().fold((0, 0), |sum, cost| (sum.0 + cost.count, sum.1.saturating_add(cost.weight)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Both,
    New,
    Vanished,
}

#[derive(Debug, Clone)]
pub struct LineChange {
    pub file: String,
    /// In the new build, if it has the line.
    pub line: u32,
    pub change: Interval,
}

/// A function's own cost in one run, in the event's unit.
#[derive(Debug, Clone)]
pub struct Change {
    pub name: String,
    pub presence: Presence,
    pub old: f64,
    pub new: f64,
    pub change: Interval,
    pub lines: Vec<LineChange>,
}

/// By side and run.
#[derive(Clone)]
struct Weights {
    runs: [Vec<f64>; 2],
    /// The variance that sampling alone gives the difference of the two means.
    sampling: f64,
}

impl Weights {
    fn new(sides: &[&[Run]; 2]) -> Weights {
        Weights { runs: sides.map(|runs| vec![0.0; runs.len()]), sampling: 0.0 }
    }

    fn add(&mut self, side: usize, run: usize, cost: Cost) {
        self.runs[side][run] += cost.weight as f64;
        self.sampling +=
            (cost.weight as f64 / self.runs[side].len() as f64).powi(2) / cost.count.max(1) as f64;
    }

    fn mean(&self, side: usize) -> f64 {
        self.runs[side].iter().sum::<f64>() / self.runs[side].len() as f64
    }

    /// `speeds` are what each run's weights are divided by.
    fn estimate(&self, design: Design, speeds: Option<&[Vec<f64>; 2]>) -> Estimate {
        let [old, new] = [0, 1].map(|side| {
            Vec::from_iter(
                self.runs[side]
                    .iter()
                    .enumerate()
                    .map(|(run, weight)| weight / speeds.map_or(1.0, |it| it[side][run])),
            )
        });
        let estimate = Estimate::difference(&old, &new, design);
        // A clock's samples vary less than independent ones would, so many runs know their spread better than this.
        let has_many = old.len().min(new.len()) >= 6;
        estimate.at_least(self.sampling.sqrt() / if has_many { 4.0 } else { 1.0 })
    }
}

/// Which function a sample counts for.
struct Units<'a> {
    /// Those that have a symbol in either build. Where the other build inlines one, it still counts for itself.
    symbols: BTreeSet<&'a str>,
    /// Those that one build inlines with no debug data to say so. They count for their caller.
    folded: BTreeMap<&'a str, &'a str>,
}

impl<'a> Units<'a> {
    fn of(&self, leaf: &'a Leaf) -> (&'a str, Option<&'a Line>) {
        let known = leaf.functions.iter().find(|function| self.symbols.contains(&*function.0));
        let (name, line) = known.unwrap_or(&leaf.functions[0]);
        self.folded.get(&**name).map_or((name, line.as_ref()), |caller| (caller, None))
    }

    fn weigh(&self, sides: &[&'a [Run]; 2]) -> BTreeMap<&'a str, Weights> {
        let mut weights = BTreeMap::new();
        for (side, run, leaf, cost) in each(sides) {
            weights.entry(self.of(leaf).0).or_insert_with(|| Weights::new(sides)).add(side, run, cost);
        }
        weights
    }

    /// A function that only one build has was inlined by the other if its caller changed by as much the other way.
    fn fold_inlined(&mut self, sides: &[&'a [Run]; 2]) {
        let weights = self.weigh(sides);
        let change = |name: &str| weights.get(name).map_or(0.0, |weights| weights.mean(1) - weights.mean(0));
        let mut callers = BTreeMap::<&str, BTreeMap<&str, u64>>::new();
        for (_, _, leaf, cost) in each(sides) {
            let name = self.of(leaf).0;
            if let Some(caller) =
                leaf.caller.as_deref().filter(|_| presence(&weights[name]) != Presence::Both)
            {
                *callers.entry(name).or_default().entry(caller).or_default() += cost.count;
            }
        }
        for (name, callers) in callers {
            let Some((caller, _)) = callers.into_iter().max_by_key(|caller| caller.1) else { continue };
            if change(caller) * change(name) < 0.0 && change(caller).abs() > change(name).abs() / 2.0 {
                self.folded.insert(name, caller);
            }
        }
    }
}

fn each<'a>(sides: &[&'a [Run]; 2]) -> impl Iterator<Item = (usize, usize, &'a Leaf, Cost)> + use<'a> {
    let runs = (*sides)
        .into_iter()
        .enumerate()
        .flat_map(|(side, runs)| runs.iter().enumerate().map(move |run| (side, run)));
    runs.flat_map(|(side, (index, run))| run.0.iter().map(move |(leaf, &cost)| (side, index, leaf, cost)))
}

fn presence(weights: &Weights) -> Presence {
    match [0, 1].map(|side| weights.mean(side) > 0.0) {
        [false, _] => Presence::New,
        [_, false] => Presence::Vanished,
        _ => Presence::Both,
    }
}

/// How slow the machine was in each run: the median, by weight, of each function's cost over its usual cost.
fn speeds(weights: &BTreeMap<&str, Weights>, sides: &[&[Run]; 2]) -> [Vec<f64>; 2] {
    let speed = |side: usize, run: usize| {
        let shared = weights.values().filter(|weights| presence(weights) == Presence::Both);
        let mut ratios = Vec::from_iter(shared.map(|it| (it.runs[side][run] / it.mean(0), it.mean(0))));
        ratios.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut left = ratios.iter().map(|ratio| ratio.1).sum::<f64>() / 2.0;
        let median = ratios.into_iter().find(|ratio| {
            left -= ratio.1;
            left <= 0.0
        });
        median.map(|median| median.0).filter(|&speed| speed > 0.0).unwrap_or(1.0)
    };
    [0, 1].map(|side| (0..sides[side].len()).map(|run| speed(side, run)).collect())
}

/// The functions that changed, the largest change first. The chance that any is named wrongly is `level`.
///
/// Each is tested twice: as measured, and with the machine's speed in each run divided out, which is far less noisy.
/// The second counts only where the first agrees, since it takes a change in most of a program for the machine's.
pub fn changes(old: &[Run], new: &[Run], design: Design, level: f64) -> Vec<Change> {
    let sides = [old, new];
    let symbols = each(&sides).filter_map(|(_, _, leaf, _)| Some(&*leaf.functions.last()?.0)).collect();
    let mut units = Units { symbols, folded: BTreeMap::new() };
    units.fold_inlined(&sides);
    let weights = units.weigh(&sides);
    let least = LEAST_SHARE * weights.values().map(|weights| weights.mean(0)).sum::<f64>();
    // Only what is large enough to be named is tested, so thousands of small functions cost no power.
    let tested =
        Vec::from_iter(weights.iter().filter(|(_, weights)| weights.mean(0) + weights.mean(1) >= least));
    let (level, speeds) = (level / (2 * tested.len().max(1)) as f64, speeds(&weights, &sides));
    let judge = |weights: &Weights, level: f64| {
        let [measured, adjusted] =
            [None, Some(&speeds)].map(|speeds| weights.estimate(design, speeds).interval(level));
        let agrees = measured.value / adjusted.value > 0.5;
        [Some(measured), agrees.then_some(adjusted)]
            .into_iter()
            .flatten()
            .find(|it| it.excludes_zero() && it.value.abs() >= least)
    };
    let mut changes = Vec::from_iter(tested.into_iter().filter_map(|(&name, weights)| {
        let change = judge(weights, level)?;
        let lines = lines_of(name, &units, &sides);
        let judge_line = |((file, line), weights): (&Line, &Weights)| {
            Some(LineChange {
                file: file.clone(),
                line: *line,
                change: judge(weights, level / lines.len() as f64)?,
            })
        };
        let mut lines = Vec::from_iter(lines.iter().filter_map(judge_line));
        lines.sort_by(|one, other| other.change.value.abs().total_cmp(&one.change.value.abs()));
        let [old, new] = [0, 1].map(|side| Estimate::mean(&weights.runs[side]).value);
        Some(Change { name: name.to_owned(), presence: presence(weights), old, new, change, lines })
    }));
    changes.sort_by(|one, other| other.change.value.abs().total_cmp(&one.change.value.abs()));
    changes
}

/// A function's lines. An edit above it moves them all, so the old ones are shifted to fit the new ones best.
fn lines_of<'a>(name: &str, units: &Units<'a>, sides: &[&'a [Run]; 2]) -> BTreeMap<Line, Weights> {
    let own = each(sides).filter_map(|(side, run, leaf, cost)| match units.of(leaf) {
        (function, Some(line)) if function == name => Some((side, run, line, cost)),
        _ => None,
    });
    let (own, mut totals) = (Vec::from_iter(own), [BTreeMap::<i64, u64>::new(), BTreeMap::new()]);
    own.iter()
        .for_each(|&(side, _, line, cost)| *totals[side].entry(line.1.into()).or_default() += cost.count);
    let firsts = totals.each_ref().map(|lines| Vec::from_iter(lines.keys().copied().take(8)));
    let shifts = firsts[0].iter().flat_map(|old| firsts[1].iter().map(move |new| new - old)).chain([0]);
    let overlap = |shift: &i64| -> u64 {
        totals[0]
            .iter()
            .map(|(line, &count)| count.min(totals[1].get(&(line + shift)).copied().unwrap_or(0)))
            .sum()
    };
    let shift = shifts.max_by_key(overlap).unwrap_or(0);
    let file = own.iter().rev().find(|it| it.0 == 1).or(own.first()).map(|it| &it.2.0);
    let is_one_file = [0, 1]
        .iter()
        .all(|&side| BTreeSet::from_iter(own.iter().filter(|it| it.0 == side).map(|it| &it.2.0)).len() <= 1);
    let mut lines = BTreeMap::new();
    for &(side, run, line, cost) in &own {
        let number = if side == 0 { (i64::from(line.1) + shift).max(0) as u32 } else { line.1 };
        let file = file.filter(|_| is_one_file).unwrap_or(&line.0);
        lines.entry((file.clone(), number)).or_insert_with(|| Weights::new(sides)).add(side, run, cost);
    }
    lines
}
