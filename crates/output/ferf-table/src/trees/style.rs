//! The words of `report -g`.

use ferf_report::{CallKey, Threshold, Weight};

use crate::grid::put_percent;
use ferf_text::Put;
use ferf_text::percent;

/// How an entry's call chains are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A tree, with shares of the whole.
    Graph,
    /// A tree, with shares of the parent.
    Fractal,
    /// Each chain as a column.
    Flat,
    /// Each chain as a line.
    Folded,
    None,
}

/// What is printed for a branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Figure {
    Percent,
    Period,
    Count,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Style {
    pub shape: Shape,
    /// A branch with a smaller share is left out.
    pub least_percent: f64,
    /// The most branches of one node, calls of a trunk, or chains of one entry; 0 for no limit.
    most_branches: usize,
    /// `None` leaves it to `--children`.
    pub starts_at_root: Option<bool>,
    pub key: CallKey,
    figure: Figure,
    /// Whether the command line asked for trees, so that a recording without stacks is a mistake.
    pub is_asked_for: bool,
}

impl Default for Style {
    fn default() -> Style {
        Style {
            shape: Shape::Graph,
            least_percent: 0.5,
            most_branches: 0,
            starts_at_root: None,
            key: CallKey::Function,
            figure: Figure::Percent,
            is_asked_for: false,
        }
    }
}

type Word = (&'static str, fn(&mut Style));

/// A word that is cut short stands for the first that starts with it.
const WORDS: &[Word] = &[
    ("graph", |style| style.shape = Shape::Graph),
    ("flat", |style| style.shape = Shape::Flat),
    ("fractal", |style| style.shape = Shape::Fractal),
    ("folded", |style| style.shape = Shape::Folded),
    ("none", |style| style.shape = Shape::None),
    ("caller", |style| style.starts_at_root = Some(true)),
    ("callee", |style| style.starts_at_root = Some(false)),
    ("function", |style| style.key = CallKey::Function),
    ("address", |style| style.key = CallKey::Address),
    ("srcline", |style| style.key = CallKey::Line),
    ("percent", |style| style.figure = Figure::Percent),
    ("period", |style| style.figure = Figure::Period),
    ("count", |style| style.figure = Figure::Count),
];

impl Style {
    /// Takes in the value of `-g`.
    pub fn parse(&mut self, text: &str) -> Result<(), String> {
        self.change(text)?;
        self.is_asked_for = self.shape != Shape::None;
        Ok(())
    }

    /// Takes in what `~/.perfconfig` says. That sets defaults, and asks for no trees.
    pub fn adopt(&mut self, values: &[String], most_branches: Option<usize>) -> Result<(), String> {
        self.most_branches = most_branches.unwrap_or(self.most_branches);
        values.iter().try_for_each(|value| self.change(value))
    }

    pub fn turn_off(&mut self) {
        self.shape = Shape::None;
        self.is_asked_for = false;
    }

    fn change(&mut self, text: &str) -> Result<(), String> {
        let mut has_threshold = false;
        for word in text.to_ascii_lowercase().split(',').filter(|word| !word.is_empty()) {
            if let Some((_, apply)) = WORDS.iter().find(|(name, _)| name.starts_with(word)) {
                apply(self);
            } else if word == "branch" {
                return Err("`branch` is not supported: use -b for the branches".into());
            } else if has_threshold {
                self.most_branches = word.parse().map_err(|_| not_a_word(word))?;
            } else {
                let number = word.trim_end_matches('%').parse().ok();
                let share = number.filter(|share: &f64| share.is_finite() && *share >= 0.0);
                self.least_percent = share.ok_or_else(|| not_a_word(word))?;
                has_threshold = true;
            }
        }
        Ok(())
    }

    /// What a branch must weigh to be shown, in a report whose periods add up to `whole`.
    pub fn threshold(&self, whole: u64) -> Threshold {
        let share = self.least_percent / 100.0;
        match self.shape {
            Shape::Fractal => Threshold::OfParent(share),
            _ => Threshold::Period((whole as f64 * share) as u64),
        }
    }

    pub(super) fn branch_limit(&self) -> usize {
        if self.most_branches == 0 { usize::MAX } else { self.most_branches }
    }

    /// A branch's figure. `whole` is the period that a percentage is taken of.
    pub fn put_weight(&self, out: &mut Vec<u8>, weight: Weight, whole: u64) {
        match self.figure {
            Figure::Percent => put_percent(out, percent(weight.period, whole), 0),
            Figure::Period => out.put_unsigned(weight.period, 0, b' '),
            Figure::Count => out.put_unsigned(weight.samples, 0, b' '),
        }
    }
}

fn not_a_word(word: &str) -> String {
    let known = Vec::from_iter(WORDS.iter().map(|&(name, _)| name));
    format!("`{word}` is neither a percentage, nor a count after one, nor one of {}", known.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parsed(text: &str) -> Result<Style, String> {
        let mut style = Style::default();
        style.parse(text).map(|()| style)
    }

    #[test]
    fn the_first_number_is_the_threshold_and_the_next_the_limit() {
        let style = parsed("fr,2.5,callee,3").unwrap();
        assert_eq!((style.shape, style.least_percent, style.branch_limit()), (Shape::Fractal, 2.5, 3));
        assert!(["-1", "nan", "1,2.5", "dwarf"].iter().all(|text| parsed(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn words_come_in_any_order(words in Just(vec!["flat", "7", "callee", "srcline", "count", ""]).prop_shuffle()) {
            prop_assert_eq!(parsed(&words.join(",")).unwrap(), parsed("flat,7,callee,srcline,count").unwrap());
        }
    }
}
