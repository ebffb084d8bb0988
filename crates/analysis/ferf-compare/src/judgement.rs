//! What the runs so far say.

use crate::{Change, Design, Estimate, Interval, Run, changes};

/// The chance of a false alarm that each figure takes, and that all functions take together.
pub const LEVEL: f64 = 0.01;
/// Once the elapsed time is known to have changed by less than this percentage, more runs would tell nothing useful.
const NEGLIGIBLE: f64 = 1.0;

/// One side's runs.
#[derive(Default)]
pub struct Side {
    pub name: String,
    pub runs: Vec<Run>,
    pub figures: Vec<Vec<(&'static str, f64)>>,
    pub trees: Vec<ferf_profile::CallTree>,
}

pub struct Figure {
    pub name: &'static str,
    pub old: f64,
    pub new: f64,
    /// In percent.
    pub change: Interval,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Kept,
    Exceeded,
    TooNoisy,
}

pub struct Judgement {
    pub names: [String; 2],
    pub runs: [usize; 2],
    /// The elapsed time comes first.
    pub figures: Vec<Figure>,
    pub functions: Vec<Change>,
    /// Whether the functions' costs are nanoseconds.
    pub is_time: bool,
    /// The percentage of `--fail-above`, and what became of it.
    pub limit: Option<(f64, Limit)>,
}

impl Judgement {
    /// `level` is what this look may take of [`LEVEL`].
    pub fn of(
        sides: &[Side; 2],
        design: Design,
        level: f64,
        is_time: bool,
        fail_above: Option<f64>,
    ) -> Judgement {
        let runs = sides.each_ref().map(|side| side.runs.len());
        let sampling =
            sides.iter().map(|side| 1.0 / side.runs[0].samples().max(1) as f64).sum::<f64>().sqrt();
        let figure = |&(name, _): &(&'static str, f64)| {
            let value = |figures: &Vec<(&str, f64)>| {
                figures.iter().find(|figure| figure.0 == name).map(|figure| figure.1)
            };
            let [old, new] =
                sides.each_ref().map(|side| side.figures.iter().map(value).collect::<Option<Vec<_>>>());
            let (old, new) = old.zip(new)?;
            // Memory comes in pages, and can be the same to the byte in most runs.
            let least = if runs == [1, 1] { Some(sampling) } else { (name == "peak_bytes").then_some(0.005) };
            let change = Interval::of_ratio(&old, &new, design, least, level);
            Some(Figure { name, old: Estimate::mean(&old).value, new: Estimate::mean(&new).value, change })
        };
        let figures = Vec::from_iter(sides[0].figures[0].iter().filter_map(figure));
        let limit = fail_above.map(|percent| match figures[0].change {
            // One run a side cannot tell a slower build from a busier machine.
            _ if runs == [1, 1] => (percent, Limit::TooNoisy),
            Interval { low, .. } if low > percent => (percent, Limit::Exceeded),
            Interval { high, .. } if high <= percent => (percent, Limit::Kept),
            _ => (percent, Limit::TooNoisy),
        });
        let functions = changes(&sides[0].runs, &sides[1].runs, design, level);
        Judgement {
            names: sides.each_ref().map(|side| side.name.clone()),
            runs,
            figures,
            functions,
            is_time,
            limit,
        }
    }

    /// Whether more runs would be wasted.
    pub fn is_clear(&self) -> bool {
        let elapsed = self.figures[0].change;
        // A short run has few samples, so placing a change takes many more runs than seeing it.
        let is_placed = !self.functions.is_empty() || self.runs[0] >= 256;
        match self.limit {
            Some((_, limit)) => limit == Limit::Kept || limit == Limit::Exceeded && is_placed,
            None => {
                elapsed.excludes_zero() && is_placed || elapsed.low > -NEGLIGIBLE && elapsed.high < NEGLIGIBLE
            }
        }
    }
}
