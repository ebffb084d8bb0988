//! Annotated functions and ranked lines as text.

mod instructions;
mod lines;
mod rows;

use ferf_annotate::{Cost, Listing, Sources};

pub use instructions::{put_stdio, put_stdio2};
pub use lines::{put_ranked_lines, put_source_only};
pub use rows::{Row, browser_text, notes, rows};

use crate::{Put, put};

/// What the figure beside an instruction is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Figure {
    #[default]
    Percent,
    Samples,
    Period,
}

/// What a share is of: `--percent-type`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    /// Of the whole recording, and not of the function.
    pub is_global: bool,
    /// Of samples, and not of their periods.
    pub counts_hits: bool,
}

impl Share {
    pub fn name(self) -> String {
        format!(
            "{} {}",
            if self.is_global { "global" } else { "local" },
            if self.counts_hits { "hits" } else { "period" }
        )
    }

    pub fn percent(self, part: Cost, whole: Cost) -> f64 {
        let [part, whole] = [part, whole].map(|cost| if self.counts_hits { cost.count } else { cost.weight });
        if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 }
    }
}

/// How to show annotations.
#[derive(Debug, Clone, Copy, Default)]
pub struct Style {
    pub figure: Figure,
    pub share: Share,
    pub shows_source: bool,
    pub shows_bytes: bool,
    /// `--print-line`: the costly instructions get their file and line, and a summary of those comes first.
    pub shows_locations: bool,
    pub full_paths: bool,
    pub is_coloured: bool,
}

/// The events that are shown side by side, and what they are called together.
#[derive(Debug, Clone)]
pub struct Events {
    pub indices: Vec<usize>,
    pub name: Vec<u8>,
    /// The first one's frequency, if it has one.
    pub hertz: Option<u64>,
}

/// One function for some events.
#[derive(Clone, Copy)]
pub struct Annotation<'a> {
    pub listing: &'a Listing<'a>,
    pub events: &'a Events,
    pub sources: &'a Sources,
    pub style: Style,
}

impl Annotation<'_> {
    pub fn percent(&self, cost: Cost, event: usize) -> f64 {
        let Listing { costs, function, .. } = self.listing;
        let whole = if self.style.share.is_global { &costs.all } else { &function.own };
        self.style.share.percent(cost, whole.of(event))
    }

    /// The largest share that an instruction has of any event.
    pub fn heat(&self, index: usize) -> f64 {
        let share =
            |&event: &usize| self.percent(self.listing.cost(&self.listing.instructions[index], event), event);
        self.events.indices.iter().map(share).fold(0.0, f64::max)
    }

    fn column_width(&self) -> usize {
        if self.style.figure == Figure::Period { 12 } else { 8 }
    }

    /// A column for each event.
    fn put_figures(&self, out: &mut Vec<u8>, index: usize) {
        for &event in &self.events.indices {
            let cost = self.listing.cost(&self.listing.instructions[index], event);
            let percent = self.percent(cost, event);
            put_coloured(out, percent, self.style.is_coloured, |out| match self.style.figure {
                Figure::Percent if cost.count == 0 => out.put(b"    0.00"),
                Figure::Percent => put!(out, " {percent:7.2}"),
                Figure::Samples => put!(out, " {:7}", cost.count),
                Figure::Period => put!(out, " {:11}", cost.weight),
            });
        }
    }
}

/// Red from 5%, and green from 0.5%.
pub fn put_coloured(out: &mut Vec<u8>, percent: f64, is_coloured: bool, put_text: impl FnOnce(&mut Vec<u8>)) {
    if !is_coloured || percent < 0.5 {
        return put_text(out);
    }
    out.put(if percent >= 5.0 { b"\x1b[31m" } else { b"\x1b[32m" });
    put_text(out);
    out.put(b"\x1b[m");
}

/// A name as one line of text that no terminal obeys.
fn plain(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(char::is_control, "?")
}

fn path_text(path: &[u8], is_full: bool) -> String {
    plain(if is_full { path } else { path.rsplit(|&byte| byte == b'/').next().unwrap_or_default() })
}
