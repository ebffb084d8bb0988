//! An entry's call tree as text, in each shape.
//!
//! ```text
//!             |
//!             ---leaf                  the trunk, which all of the entry's samples share
//!                |
//!                |--44.14%--parse      a branch, and the calls that always follow it
//!                |          main
//!                |
//!                 --19.82%--main
//! ```

use ferf_report::{Node, Rows, Tree, Weight};

use super::{Shape, Style};
use ferf_text::{Hex, Put, put};

/// What a branch adds to the margin of the lines below it, if another branch follows it and if none does.
const BESIDE_BRANCH: &[u8] = b"|          ";
const BELOW_LAST: &[u8] = b"           ";
const TREE_INDENT: usize = 12;
const FLAT_WEIGHT_INDENT: usize = 11;
const FLAT_CALL_INDENT: usize = 16;

/// Prints the tree of one entry.
pub struct Printer<'a> {
    pub profile: &'a Rows,
    pub style: &'a Style,
    pub tree: &'a Tree,
    /// The period of the whole report.
    pub whole: u64,
    /// The period of the entry.
    pub of_entry: u64,
    /// Whether the trunk leaves out its first call.
    pub skips_first_call: bool,
    /// Goes between the calls of a folded chain.
    pub separator: &'a [u8],
}

/// The tree's node that has no calls.
const ROOT: usize = 0;

impl Printer<'_> {
    pub fn put(&self, out: &mut Vec<u8>) {
        match self.style.shape {
            Shape::Graph | Shape::Fractal => self.put_tree(out),
            // A flat chain's figure includes the longer chains that start with it. Folded ones add up.
            Shape::Flat => self.chains().for_each(|(end, calls)| self.put_column(out, end.total, &calls)),
            Shape::Folded => self.chains().for_each(|(end, calls)| self.put_folded(out, end.own, &calls)),
            Shape::None => {}
        }
    }

    fn put_tree(&self, out: &mut Vec<u8>) {
        let (start, mut margin) = (out.len(), vec![b' '; TREE_INDENT]);
        let trunk = match self.tree.by_weight(ROOT)[..] {
            [only] if self.tree.0[only].total.period == self.of_entry => only,
            _ => ROOT,
        };
        let calls = self.tree.0[trunk].calls.get(usize::from(self.skips_first_call)..).unwrap_or_default();
        let calls = &calls[..calls.len().min(self.style.branch_limit())];
        if !calls.is_empty() {
            out.put(&[&margin[..], b"|\n", &margin, b"---"].concat());
            margin.put_spaces(3);
            self.put_calls(out, calls, &margin);
        }
        let entry = Weight { period: self.of_entry, samples: self.tree.0[ROOT].total.samples };
        self.put_branches(out, trunk, entry, &mut margin);
        if out.len() > start {
            out.push(b'\n');
        }
    }

    /// Draws all that is below `node`. A fractal tree divides `shared` among the branches.
    fn put_branches(&self, out: &mut Vec<u8>, node: usize, shared: Weight, margin: &mut Vec<u8>) {
        let is_fractal = self.style.shape == Shape::Fractal;
        let whole = if is_fractal { shared.period } else { self.whole };
        let branches = self.tree.by_weight(node);
        let shown = &branches[..branches.len().min(self.style.branch_limit())];
        let rest = shown.iter().fold(shared, |rest, &branch| without(rest, self.tree.0[branch].total));
        let shows_rest = is_fractal && rest.period != 0 && !shown.is_empty();

        let outer = margin.len();
        for (position, &index) in shown.iter().enumerate() {
            let branch = &self.tree.0[index];
            out.put(margin);
            out.put(BESIDE_BRANCH);
            out.push(b'\n');
            let is_last = position + 1 == branches.len() && !shows_rest;
            margin.put(if is_last { BELOW_LAST } else { BESIDE_BRANCH });
            self.put_label(out, &margin[..=outer], branch.total, whole);
            self.put_calls(out, &branch.calls, margin);
            self.put_branches(out, index, without(branch.total, branch.own), margin);
            margin.truncate(outer);
        }
        if shows_rest {
            self.put_label(out, &[margin, &b" "[..]].concat(), rest, whole);
            out.put(b"[...]\n");
        }
    }

    fn put_label(&self, out: &mut Vec<u8>, margin: &[u8], weight: Weight, whole: u64) {
        out.put(margin);
        out.put(b"--");
        self.style.put_weight(out, weight, whole);
        out.put(b"--");
    }

    /// Ends the current line with the first call, and gives each other call a line that starts with `margin`.
    fn put_calls(&self, out: &mut Vec<u8>, calls: &[u32], margin: &[u8]) {
        for (position, &call) in calls.iter().enumerate() {
            if position != 0 {
                out.put(margin);
            }
            put_call(out, self.profile, call);
            out.push(b'\n');
        }
    }

    /// The whole chains, each with the node at which it ends.
    fn chains(&self) -> impl Iterator<Item = (&Node, Vec<u32>)> {
        let nodes = &self.tree.0;
        let ends = self.tree.ends().into_iter().filter(|&end| end != ROOT);
        ends.take(self.style.branch_limit()).map(move |end| {
            let upwards =
                std::iter::successors(Some(end), |&node| (node != ROOT).then(|| nodes[node].parent));
            let mut calls = Vec::from_iter(upwards.flat_map(|node| nodes[node].calls.iter().rev().copied()));
            calls.reverse();
            (&nodes[end], calls)
        })
    }

    fn put_column(&self, out: &mut Vec<u8>, weight: Weight, calls: &[u32]) {
        out.put_spaces(FLAT_WEIGHT_INDENT);
        self.style.put_weight(out, weight, self.whole);
        out.push(b'\n');
        out.put_spaces(FLAT_CALL_INDENT);
        self.put_calls(out, calls, &[b' '; FLAT_CALL_INDENT]);
        out.push(b'\n');
    }

    fn put_folded(&self, out: &mut Vec<u8>, weight: Weight, calls: &[u32]) {
        self.style.put_weight(out, weight, self.whole);
        for (position, &call) in calls.iter().enumerate() {
            out.put(if position == 0 { b" " } else { self.separator });
            put_call(out, self.profile, call);
        }
        out.push(b'\n');
    }
}

fn without(whole: Weight, part: Weight) -> Weight {
    Weight {
        period: whole.period.saturating_sub(part.period),
        samples: whole.samples.saturating_sub(part.samples),
    }
}

/// A frame's function or else its address, with its source line if the tree is by those.
pub fn put_call(out: &mut Vec<u8>, profile: &Rows, call: u32) {
    let call = profile.call(call);
    let Some(name) = profile.text(call.name) else { return put!(out, "{}", Hex(call.address)) };
    out.put(name);
    if let Some(line) = profile.text(call.line) {
        out.push(b' ');
        out.put(line);
    }
    if call.is_inlined {
        out.put(b" (inlined)");
    }
}
