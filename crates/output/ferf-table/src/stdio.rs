//! The report as text, formatted on every core.

use ferf_report::{BranchKinds, Chains, Mode, Sum, Threshold};
use ferf_session::in_order;

use crate::Report;
use crate::grid::Grid;
use crate::trees::Printer;
use ferf_text::annotation::put_coloured;
use ferf_text::branch::name_of_kind;
use ferf_text::percent;
use ferf_text::{Put, put};

const TIP: &str = "Tip: `ferf flamegraph` draws this profile as a page for the browser";
/// How many lines without trees one thread formats at a time.
const LINES_IN_A_PIECE: usize = 512;

/// Colours each share by its size.
pub fn coloured(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    for piece in text.split_inclusive('%') {
        let figure = piece.strip_suffix('%').unwrap_or_default();
        let (before, share) =
            piece.split_at(figure.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.').len());
        out.put(before.as_bytes());
        put_coloured(&mut out, share.trim_end_matches('%').parse().unwrap_or(0.0), true, |out| {
            out.put(share.as_bytes())
        });
    }
    out
}

/// Takes the text piece by piece.
pub type Writer<'a, E> = &'a mut dyn FnMut(&[u8]) -> Result<(), E>;

/// The lines of a sheet that have a tree, and what those are cut from.
pub(crate) struct Trees<'a> {
    lines: Vec<usize>,
    chains: Chains<'a>,
    threshold: Threshold,
}

impl Report<'_> {
    /// `times` is the `--time` that chose the samples, as it was typed.
    pub fn print<E>(&self, write: Writer<E>, lost_samples: u64, times: Option<&str>) -> Result<(), E> {
        let quiet = self.settings.quiet;
        if !quiet {
            write(format!("#\n# Total Lost Samples: {lost_samples}\n#\n").as_bytes())?;
        }
        let grid = |sheet: usize| (sheet, self.grid(&self.sheets[sheet]));
        in_order(self.sheets.len(), self.layout.jobs, grid, |(sheet, grid)| {
            if !quiet {
                write(&self.heading(&grid, times))?;
            }
            if self.levels.is_empty() {
                self.print_lines(write, &grid)?
            } else {
                self.print_hierarchy(write, sheet)?
            }
            write(b"\n\n")
        })?;
        let mut end = if quiet { Vec::new() } else { format!("#\n# ({TIP})\n#\n").into_bytes() };
        put_branch_kinds(&mut end, &self.profile.branch_kinds);
        write(&end)
    }

    /// The first `entries` lines of each event, with their trees and without headers.
    pub fn first_lines(&self, entries: usize) -> Vec<u8> {
        let mut text = Vec::new();
        for sheet in &self.sheets {
            if self.sheets.len() > 1 {
                text.extend([&sheet.title()[..], b"\n"].concat());
            }
            let grid = self.grid(sheet);
            let trees = self.trees(&grid);
            for line in (0..sheet.table.len()).filter(|&line| grid.shows(line)).take(entries) {
                self.put_entry(&mut text, &grid, line, &trees);
            }
        }
        text
    }

    fn put_entry(&self, out: &mut Vec<u8>, grid: &Grid, line: usize, trees: &Trees) {
        grid.put_line(out, line);
        out.push(b'\n');
        self.put_tree(out, grid, line, trees);
    }

    fn heading(&self, grid: &Grid, times: Option<&str>) -> Vec<u8> {
        let mut out = [b"# ", &grid.sheet.title()[..]].concat();
        if let Some(time) = times {
            put!(&mut out, " (time slices: {time})");
        }
        let period = grid.sheet.period(self.profile);
        match (self.layout.mode, &self.layout.sort_text) {
            (Mode::Memory, Some(keys)) => {
                put!(&mut out, "\n# Total weight : {period}\n# Sort order   : {keys}")
            }
            (Mode::Memory, None) => put!(&mut out, "\n# Total weight : {period}"),
            _ => put!(&mut out, "\n# Event count (approx.): {period}"),
        }
        out.put(b"\n#\n");
        if !self.levels.is_empty() {
            return out;
        }
        for header in grid.headers() {
            out.put(&[b"# ", &header[..], b"\n"].concat());
        }
        if self.settings.separator.is_none() {
            put!(&mut out, "# {}\n#\n", grid.rule());
        }
        out
    }

    pub(crate) fn trees(&self, grid: &Grid) -> Trees<'_> {
        let (sheet, profile) = (grid.sheet, self.profile);
        let threshold = self.settings.trees.threshold(sheet.whole(profile, &sheet.members[0], Sum::Period));
        let least = if let Threshold::Period(period) = threshold { period.max(1) } else { 1 };
        let has_tree =
            |&line: &usize| sheet.has_call_chains && grid.period(line) >= least && grid.shows(line);
        let lines = Vec::from_iter((0..sheet.table.len()).filter(has_tree));
        Trees {
            chains: profile.chains(lines.iter().map(|&line| sheet.table.line(line)[0])),
            lines,
            threshold,
        }
    }

    fn print_lines<E>(&self, write: Writer<E>, grid: &Grid) -> Result<(), E> {
        let (sheet, profile, trees) = (grid.sheet, self.profile, self.trees(grid));
        let mut starts = Vec::from_iter(
            (0..sheet.table.len()).step_by(LINES_IN_A_PIECE).chain(trees.lines.iter().copied()),
        );
        starts.push(sheet.table.len());
        starts.sort_unstable();
        let format = |piece: usize| {
            let mut out = Vec::with_capacity(256 * (starts[piece + 1] - starts[piece]));
            profile.warm((starts[piece]..starts[piece + 1]).map(|line| sheet.table.lead(line)));
            for line in (starts[piece]..starts[piece + 1]).filter(|&line| grid.shows(line)) {
                self.put_entry(&mut out, grid, line, &trees);
            }
            out
        };
        in_order(starts.len() - 1, self.layout.jobs, format, |text| write(&text))
    }

    pub(crate) fn put_tree(&self, out: &mut Vec<u8>, grid: &Grid, line: usize, trees: &Trees) {
        if trees.lines.binary_search(&line).is_err() {
            return;
        }
        let printer = Printer {
            profile: self.profile,
            style: &self.settings.trees,
            tree: &trees.chains.tree(grid.sheet.table.line(line)[0], trees.threshold),
            whole: grid.sheet.members[0].totals[0],
            of_entry: grid.period(line),
            skips_first_call: self.layout.skips_first_call,
            separator: self.settings.separator.as_deref().unwrap_or(b";"),
        };
        printer.put(out);
    }
}

fn put_branch_kinds(out: &mut Vec<u8>, kinds: &BranchKinds) {
    let total = kinds.counts[..16].iter().sum();
    if total == 0 {
        return;
    }
    out.put(b"\n#\n# Branch Statistics:\n#");
    let summaries = [
        ("COND_FWD", kinds.conditional_forward),
        ("COND_BWD", kinds.conditional_backward),
        ("CROSS_4K", kinds.across_small_page),
        ("CROSS_2M", kinds.across_large_page),
    ];
    let by_kind =
        (0u8..).zip(kinds.counts).map(|(kind, count)| (name_of_kind(kind.min(15), kind & 15), count));
    for (name, count) in summaries.into_iter().chain(by_kind).filter(|it| it.1 != 0) {
        put!(out, "\n{name:>8}: {:5.1}%", percent(count, total));
    }
}
