//! `diff`'s table: how each line's share changed from one recording to others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ferf_compare::diff::{Cells, Entries, Key};
use ferf_text::{Put, make_cell, percent, put};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Compute {
    Delta,
    #[default]
    DeltaAbs,
    Ratio,
    /// The weights of the baseline and of the other recording.
    Weighted(i64, i64),
}

#[derive(Default)]
pub struct Settings {
    pub keys: Vec<Key>,
    pub compute: Compute,
    pub separator: Option<Vec<u8>>,
    pub is_baseline_only: bool,
    pub shows_periods: bool,
    pub shows_formula: bool,
    pub order: usize,
    pub quiet: bool,
}

/// One event's lines. The first side is the baseline.
pub struct Table<'a> {
    pub settings: &'a Settings,
    pub sides: Vec<Entries>,
}

#[derive(Clone, Copy)]
enum Column {
    Baseline,
    Period(usize),
    Computed(usize),
    Formula(usize),
}

impl Table<'_> {
    fn share(&self, side: usize, cells: &Cells) -> Option<f64> {
        Some(percent(*self.sides[side].periods.get(cells)?, self.sides[side].total))
    }

    /// `None` where a side lacks what the method needs.
    fn computed(&self, side: usize, cells: &Cells) -> Option<f64> {
        let [old, new] =
            [0, side].map(|side| self.sides[side].periods.get(cells).map(|&period| period as f64));
        Some(match self.settings.compute {
            Compute::Delta | Compute::DeltaAbs => {
                self.share(side, cells)? - self.share(0, cells).unwrap_or(0.0)
            }
            Compute::Ratio => new? / old?,
            Compute::Weighted(of_old, of_new) => new? * of_new as f64 - old? * of_old as f64,
        })
    }

    fn header(&self, column: Column) -> (String, usize) {
        let (name, width, side) = match (column, self.settings.compute) {
            (Column::Baseline, _) => ("Baseline", 8, 0),
            (Column::Period(0), _) => ("Base period", 14, 0),
            (Column::Period(side), _) => ("Period", 14, side),
            (Column::Formula(side), _) => ("Formula", 70, side),
            (Column::Computed(side), Compute::Delta) => ("Delta", 7, side),
            (Column::Computed(side), Compute::DeltaAbs) => ("Delta Abs", 7, side),
            (Column::Computed(side), Compute::Ratio) => ("Ratio", 14, side),
            (Column::Computed(side), Compute::Weighted(..)) => ("Weighted diff", 14, side),
        };
        let name = if self.sides.len() > 2 { format!("{name}/{side}") } else { name.to_owned() };
        (name.clone(), width.max(name.len()))
    }

    fn cell(&self, column: Column, cells: &Cells) -> Option<String> {
        let period = |side: usize| self.sides[side].periods.get(cells);
        Some(match (column, self.settings.compute) {
            (Column::Baseline, _) => format!(
                "{:.2}{}",
                self.share(0, cells)?,
                if self.settings.separator.is_some() { "" } else { "%" }
            ),
            (Column::Period(0), _) => period(0).unwrap_or(&0).to_string(),
            (Column::Period(side), _) => period(side)?.to_string(),
            (Column::Computed(side), Compute::Delta | Compute::DeltaAbs) => {
                format!("{:+.2}%", self.computed(side, cells)?)
            }
            (Column::Computed(side) | Column::Formula(side), Compute::Ratio | Compute::Weighted(..))
                if period(0).is_none() =>
            {
                period(side).map(|_| "N/A".to_owned())?
            }
            (Column::Computed(side), Compute::Ratio) => format!("{:.6}", self.computed(side, cells)?),
            (Column::Computed(side), Compute::Weighted(..)) => format!("{:.0}", self.computed(side, cells)?),
            (Column::Formula(side), Compute::Ratio) => format!("{} / {}", period(side)?, period(0)?),
            (Column::Formula(side), Compute::Weighted(old, new)) => {
                format!("({} * {new}) - ({} * {old})", period(side)?, period(0)?)
            }
            (Column::Formula(side), _) => {
                let [new, old] = [side, 0].map(|side| self.sides[side].total);
                format!("({} * 100 / {new}) - ({} * 100 / {old})", period(side)?, period(0).unwrap_or(&0))
            }
        })
    }

    /// `files` are the recordings to list, if any.
    pub fn put_heading(&self, out: &mut Vec<u8>, event: &[u8], files: &[PathBuf]) {
        if self.settings.quiet {
            return;
        }
        let gap = if out.is_empty() { "" } else { "\n" };
        put!(out, "{gap}# Event '{}'\n#\n", String::from_utf8_lossy(event));
        if !files.is_empty() {
            out.put(b"# Data files:\n");
            for (index, file) in files.iter().enumerate() {
                put!(out, "#  [{index}] {} {}\n", file.display(), if index == 0 { "(Baseline)" } else { "" });
            }
            out.put(b"#\n");
        }
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        let settings = self.settings;
        let sides = self.sides.iter();
        let rank = |cells: &Cells| match settings.order {
            0 => self.share(0, cells),
            side if settings.compute == Compute::DeltaAbs => self.computed(side, cells).map(f64::abs),
            side => self.computed(side, cells),
        };
        let lines = BTreeSet::from_iter(sides.flat_map(|side| side.periods.keys())).into_iter();
        let has_match = |cells: &Cells| {
            let has = |side: &Entries| side.periods.contains_key(cells);
            has(&self.sides[0]) && self.sides[1..].iter().any(has)
        };
        let lines = lines.filter(|cells| !settings.is_baseline_only || has_match(cells));
        let mut lines = Vec::from_iter(
            lines.map(|cells| ([rank(cells), self.share(0, cells)].map(|it| it.unwrap_or(f64::MIN)), cells)),
        );
        lines.sort_by(|one, other| other.0[0].total_cmp(&one.0[0]).then(other.0[1].total_cmp(&one.0[1])));

        let mut columns = vec![Column::Baseline];
        columns.extend(settings.shows_periods.then_some(Column::Period(0)));
        for side in 1..self.sides.len() {
            let wanted = [
                (true, Column::Computed(side)),
                (settings.shows_formula, Column::Formula(side)),
                (settings.shows_periods, Column::Period(side)),
            ];
            columns.extend(wanted.into_iter().filter_map(|(is_wanted, column)| is_wanted.then_some(column)));
        }
        let headers = Vec::from_iter(columns.iter().map(|&column| self.header(column)));
        let titles = Vec::from_iter(settings.keys.iter().enumerate().map(|(index, key)| {
            let title = match key {
                Key::Pid => "    Pid:Command",
                Key::Comm => "Command",
                Key::Dso => "Shared Object",
                Key::Symbol => "Symbol",
                Key::Cpu => "CPU",
                Key::Line => "Source:Line",
            };
            (title, lines.iter().map(|line| line.1[index].len()).fold(title.len(), usize::max))
        }));
        let separator = settings.separator.as_deref().unwrap_or(b"  ");
        if !settings.quiet {
            let figures = headers.iter().map(|(name, width)| format!("{name:>width$}"));
            let names = Vec::from_iter(
                figures
                    .chain(titles.iter().map(|(name, width)| format!("{name:width$}")))
                    .map(String::into_bytes),
            );
            out.put(&[b"# ", &names.join(separator)[..], b"\n"].concat());
            if settings.separator.is_none() {
                put!(
                    out,
                    "# {}\n#\n",
                    Vec::from_iter(names.iter().map(|name| ".".repeat(name.len()))).join("  ")
                );
            }
        }
        for (_, cells) in lines {
            out.put(if settings.separator.is_none() { b"  " } else { b"" });
            for (&column, (_, width)) in columns.iter().zip(&headers) {
                let text = self.cell(column, cells).unwrap_or_default();
                if settings.separator.is_none() {
                    out.put_right(text.as_bytes(), *width)
                } else {
                    out.put_left(text.as_bytes(), *width)
                }
                out.put(separator);
            }
            for (index, (cell, (_, width))) in cells.iter().zip(&titles).enumerate() {
                let (start, is_last) = (out.len(), index + 1 == cells.len());
                out.put_left(cell.as_bytes(), if is_last { 0 } else { *width });
                if settings.separator.is_some() {
                    make_cell(out, start, separator);
                }
                out.put(if is_last { b"\n" } else { separator });
            }
        }
    }
}
