//! The functions and lines whose change exceeds the noise.

use std::collections::{BTreeMap, BTreeSet};

use ferf_profile::{Cost, Moves};
use ferf_stacks::Numbered;

use super::{Design, Estimate, Interval};
use crate::run::{Leaf, Run};

/// A change below this share of the old side's time is not worth naming, however sure.
const LEAST_SHARE: f64 = 0.005;

/// A file's name and a line's number.
type Line<'a> = (&'a str, u32);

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

/// What one leaf cost in one run, and the function that this counts for.
struct Charge<'a> {
    side: usize,
    run: usize,
    cost: Cost,
    /// These index [`Charges::names`].
    function: u32,
    caller: Option<u32>,
    line: Option<Line<'a>>,
}

/// The leaves of all runs.
struct Charges<'a> {
    names: Numbered<String>,
    all: Vec<Charge<'a>>,
}

impl<'a> Charges<'a> {
    /// A function that has a symbol in either build counts for itself, also where the other build inlines it.
    fn of(sides: &[&'a [Run]; 2]) -> Charges<'a> {
        let mut names = Numbered::default();
        let [old_texts, new_texts] =
            sides.map(|runs| runs.iter().flat_map(|run| &run.texts).map(String::as_str));
        let moves = Moves::between(old_texts, new_texts);
        // Each run, with its side, its index there, and the number in `names` of each of its texts.
        let mut runs = Vec::new();
        for (side, own) in sides.iter().enumerate() {
            let name = |text: &String| if side == 0 { moves.follow(text) } else { text.clone() };
            for (index, run) in own.iter().enumerate() {
                let numbers = Vec::from_iter(run.texts.iter().map(|text| names.number(name(text))));
                runs.push((side, index, run, numbers));
            }
        }
        let mut has_symbol = vec![false; names.len()];
        for (_, _, run, numbers) in &runs {
            for outermost in run.leaves.iter().filter_map(|(leaf, _)| leaf.frames.last()) {
                has_symbol[numbers[outermost.name as usize] as usize] = true;
            }
        }
        let mut all = Vec::new();
        for &(side, index, run, ref numbers) in &runs {
            for &(Leaf { ref frames, caller }, cost) in &run.leaves {
                let known = frames.iter().find(|frame| has_symbol[numbers[frame.name as usize] as usize]);
                let frame = known.unwrap_or(&frames[0]);
                all.push(Charge {
                    side,
                    run: index,
                    cost,
                    function: numbers[frame.name as usize],
                    caller: caller.map(|caller| numbers[caller as usize]),
                    line: frame.line.map(|(file, line)| (&*run.texts[file as usize], line)),
                });
            }
        }
        Charges { names, all }
    }

    /// By function. One that nothing counts for has none.
    fn weigh(&self, sides: &[&[Run]; 2]) -> Vec<Option<Weights>> {
        let mut weights = vec![None; self.names.len()];
        for &Charge { side, run, cost, function, .. } in &self.all {
            weights[function as usize].get_or_insert_with(|| Weights::new(sides)).add(side, run, cost);
        }
        weights
    }

    /// A function that only one build has was inlined by the other, with no debug data to say so, if its caller changed by
    /// as much the other way. It then counts for that caller.
    fn fold_inlined(&mut self, sides: &[&[Run]; 2]) {
        let weights = self.weigh(sides);
        let of = |function: u32| weights[function as usize].as_ref();
        let change = |function: u32| of(function).map_or(0.0, |weights| weights.mean(1) - weights.mean(0));
        let mut callers = BTreeMap::<u32, BTreeMap<u32, u64>>::new();
        for &Charge { cost, function, caller, .. } in &self.all {
            if let Some(caller) = caller
                && of(function).is_some_and(|weights| presence(weights) != Presence::Both)
            {
                *callers.entry(function).or_default().entry(caller).or_default() += cost.count;
            }
        }
        let mut folded = vec![None; self.names.len()];
        for (function, callers) in callers {
            let usual =
                callers.into_iter().max_by_key(|&(caller, count)| (count, &self.names[caller as usize]));
            folded[function as usize] = usual.map(|(caller, _)| caller).filter(|&caller| {
                change(caller) * change(function) < 0.0 && change(caller).abs() > change(function).abs() / 2.0
            });
        }
        for charge in &mut self.all {
            if let Some(caller) = folded[charge.function as usize] {
                charge.function = caller;
                charge.line = None;
            }
        }
    }
}

fn presence(weights: &Weights) -> Presence {
    match [0, 1].map(|side| weights.mean(side) > 0.0) {
        [false, _] => Presence::New,
        [_, false] => Presence::Vanished,
        _ => Presence::Both,
    }
}

/// How slow the machine was in each run: the median, by weight, of each function's cost over its usual cost.
fn speeds(weights: &[Option<Weights>], sides: &[&[Run]; 2]) -> [Vec<f64>; 2] {
    let speed = |side: usize, run: usize| {
        let shared = weights.iter().flatten().filter(|weights| presence(weights) == Presence::Both);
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
    let mut charges = Charges::of(&sides);
    charges.fold_inlined(&sides);
    let weights = charges.weigh(&sides);
    let least = LEAST_SHARE * weights.iter().flatten().map(|weights| weights.mean(0)).sum::<f64>();
    // Only what is large enough to be named is tested, so thousands of small functions cost no power.
    let mut tested = Vec::from_iter(
        (0..).zip(&weights).filter_map(|(function, weights)| Some((function, weights.as_ref()?))),
    );
    tested.retain(|(_, weights)| weights.mean(0) + weights.mean(1) >= least);
    tested.sort_by_key(|&(function, _)| &charges.names[function as usize]);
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
    let mut changes = Vec::from_iter(tested.into_iter().filter_map(|(function, weights)| {
        let change = judge(weights, level)?;
        let lines = lines_of(function, &charges, &sides);
        let judge_line = |((file, line), weights): (&Line, &Weights)| {
            Some(LineChange {
                file: file.to_string(),
                line: *line,
                change: judge(weights, level / lines.len() as f64)?,
            })
        };
        let mut lines = Vec::from_iter(lines.iter().filter_map(judge_line));
        lines.sort_by(|one, other| other.change.value.abs().total_cmp(&one.change.value.abs()));
        let [old, new] = [0, 1].map(|side| Estimate::mean(&weights.runs[side]).value);
        let name = charges.names[function as usize].clone();
        Some(Change { name, presence: presence(weights), old, new, change, lines })
    }));
    changes.sort_by(|one, other| other.change.value.abs().total_cmp(&one.change.value.abs()));
    changes
}

/// A function's lines. An edit above it moves them all, so the old ones are shifted to fit the new ones best.
fn lines_of<'a>(function: u32, charges: &Charges<'a>, sides: &[&[Run]; 2]) -> BTreeMap<Line<'a>, Weights> {
    let own = charges.all.iter().filter(|charge| charge.function == function);
    let own = own.filter_map(|&Charge { side, run, line, cost, .. }| Some((side, run, line?, cost)));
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
        lines.entry((*file, number)).or_insert_with(|| Weights::new(sides)).add(side, run, cost);
    }
    lines
}
