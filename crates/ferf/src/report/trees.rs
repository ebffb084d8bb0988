//! `-g`: the call tree under an entry, in each of perf's four shapes.

use ferf_report::{CallKey, Profile, Threshold, Tree, Weight};

use super::grid::{percent, put_percent};
use crate::text::{Put, put};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    None,
    /// A tree with shares of the whole.
    Graph,
    /// A tree with shares of the parent.
    Fractal,
    /// Each chain, a call to a line.
    Flat,
    /// Each chain on one line.
    Folded,
}

#[derive(Clone, Copy)]
enum Unit {
    Percent,
    Period,
    Count,
}

pub struct Style {
    pub shape: Shape,
    pub least_percent: f64,
    /// How many branches of a node, or chains of an entry, are printed.
    most: usize,
    pub starts_at_root: Option<bool>,
    pub key: CallKey,
    unit: Unit,
    pub is_asked_for: bool,
}

impl Default for Style {
    fn default() -> Style {
        Style {
            shape: Shape::Graph,
            least_percent: 0.5,
            most: usize::MAX,
            starts_at_root: None,
            key: CallKey::Function,
            unit: Unit::Percent,
            is_asked_for: false,
        }
    }
}

type Choose = fn(&mut Style);

/// A word may be cut short, and then stands for the first that it begins.
const WORDS: &[(&str, Choose)] = &[
    ("none", Style::turn_off),
    ("graph", |style| style.shape = Shape::Graph),
    ("flat", |style| style.shape = Shape::Flat),
    ("fractal", |style| style.shape = Shape::Fractal),
    ("folded", |style| style.shape = Shape::Folded),
    ("caller", |style| style.starts_at_root = Some(true)),
    ("callee", |style| style.starts_at_root = Some(false)),
    ("function", |style| style.key = CallKey::Function),
    ("address", |style| style.key = CallKey::Address),
    ("srcline", |style| style.key = CallKey::Line),
    ("percent", |style| style.unit = Unit::Percent),
    ("period", |style| style.unit = Unit::Period),
    ("count", |style| style.unit = Unit::Count),
];

impl Style {
    pub fn turn_off(&mut self) {
        (self.shape, self.is_asked_for) = (Shape::None, false);
    }

    pub fn parse(&mut self, text: &str) -> Result<(), String> {
        let mut has_threshold = false;
        self.is_asked_for = true;
        for word in text.split(',').filter(|word| !word.is_empty()) {
            let unknown = || format!("`{word}` is not supported; it expects a list such as graph,0.5,callee");
            match WORDS.iter().find(|known| known.0.starts_with(word)) {
                Some((_, apply)) => apply(self),
                None if has_threshold => {
                    self.most = word
                        .parse()
                        .map(|most| if most == 0 { usize::MAX } else { most })
                        .map_err(|_| unknown())?;
                }
                None => (self.least_percent, has_threshold) = (word.parse().map_err(|_| unknown())?, true),
            }
        }
        Ok(())
    }

    /// Takes the settings, which unlike `-g` do not insist on call chains.
    pub fn adopt(&mut self, words: &[String], most: Option<usize>) -> Result<(), String> {
        words.iter().try_for_each(|word| self.parse(word))?;
        (self.most, self.is_asked_for) = (most.filter(|&most| most != 0).unwrap_or(usize::MAX), false);
        Ok(())
    }

    /// `whole` is the period of all the event's samples.
    pub fn threshold(&self, whole: u64) -> Threshold {
        match self.shape {
            Shape::Fractal => Threshold::OfParent(self.least_percent / 100.0),
            _ => Threshold::Period((whole as f64 * (self.least_percent / 100.0)) as u64),
        }
    }

    pub fn put_weight(&self, out: &mut Vec<u8>, weight: Weight, whole: u64) {
        match self.unit {
            Unit::Percent => put_percent(out, percent(weight.period, whole), 0),
            Unit::Period => out.put_unsigned(weight.period, 0, b' '),
            Unit::Count => out.put_unsigned(weight.samples, 0, b' '),
        }
    }
}

/// A frame's name, which perf cuts off at 1023 bytes.
pub fn put_call(out: &mut Vec<u8>, profile: &Profile, call: u32) {
    let (call, start) = (profile.call(call), out.len());
    match profile.text(call.name) {
        Some(name) => out.put(name),
        None if call.address == 0 => out.push(b'0'),
        None => put!(out, "{:#x}", call.address),
    }
    if let Some(line) = profile.text(call.line) {
        out.push(b' ');
        out.put(line);
    }
    out.put(if call.is_inlined { b" (inlined)" } else { b"" });
    out.truncate(start + 1023);
}

const MARGIN: usize = 12;
const STEP: usize = 11;

/// Prints one entry's tree.
pub struct Printer<'a> {
    pub profile: &'a Profile,
    pub style: &'a Style,
    pub tree: &'a Tree,
    /// The period of all the event's samples, and that of the entry.
    pub whole: u64,
    pub of_entry: u64,
    pub skips_first_call: bool,
    pub separator: &'a [u8],
}

/// Which levels of a graph still have a branch to come. perf keeps them in 32 bits, so deeper levels share.
#[derive(Clone, Copy)]
struct Rails(u32);

impl Rails {
    fn bit(level: usize) -> u32 {
        1 << (level % 32)
    }

    fn put(self, out: &mut Vec<u8>, margin: usize, depth: usize) {
        out.put_spaces(margin);
        for level in 0..depth {
            out.put(if self.0 & Rails::bit(level) != 0 { b"|          " } else { b"           " });
        }
    }
}

/// The children of one node, while they are being printed.
struct Level {
    parent: usize,
    children: Vec<usize>,
    printed: usize,
    /// What their shares are taken of, and how much of that those so far have left.
    whole: u64,
    left: u64,
    rails: Rails,
}

impl Printer<'_> {
    pub fn put(&self, out: &mut Vec<u8>) {
        match self.style.shape {
            Shape::Graph | Shape::Fractal => self.put_graph(out),
            Shape::Flat | Shape::Folded => self.put_chains(out),
            Shape::None => {}
        }
    }

    fn put_graph(&self, out: &mut Vec<u8>) {
        let (nodes, start) = (&self.tree.0, out.len());
        let (mut root, mut margin) = (0, MARGIN);
        // A trunk that carries the whole entry needs no share.
        if let [trunk] = self.tree.by_weight(0)[..]
            && nodes[trunk].total.period == self.of_entry
        {
            let calls = nodes[trunk].calls.iter().skip(self.skips_first_call.into()).take(self.style.most);
            for (index, &call) in calls.enumerate() {
                out.put_spaces(margin);
                if index == 0 {
                    put!(out, "|\n{:margin$}---", "");
                    margin += 3;
                }
                put_call(out, self.profile, call);
                out.push(b'\n');
            }
            root = trunk;
        }
        self.put_branches(out, root, margin);
        if out.len() > start {
            out.push(b'\n');
        }
    }

    fn put_branches(&self, out: &mut Vec<u8>, root: usize, margin: usize) {
        let (nodes, is_fractal) = (&self.tree.0, self.style.shape == Shape::Fractal);
        let level = |parent, whole, rails| Level {
            parent,
            children: self.tree.by_weight(parent),
            printed: 0,
            whole,
            left: whole,
            rails,
        };
        let mut levels = vec![level(root, if is_fractal { self.of_entry } else { self.whole }, Rails(1))];
        while let depth @ 1.. = levels.len() {
            let at = &mut levels[depth - 1];
            let ended = Rails(at.rails.0 & !Rails::bit(depth - 1));
            let Some(&child) = at.children.get(at.printed).filter(|_| at.printed < self.style.most) else {
                if is_fractal && at.left != 0 && at.left != at.whole {
                    self.put_rest(out, at, ended, margin, depth);
                }
                levels.pop();
                continue;
            };
            let node = &nodes[child];
            at.printed += 1;
            at.left = at.left.wrapping_sub(node.total.period);
            let is_last = at.printed == at.children.len() && (!is_fractal || at.left == 0);
            let rails = if is_last { ended } else { at.rails };
            at.rails.put(out, margin, depth);
            out.push(b'\n');
            for (index, &call) in node.calls.iter().enumerate() {
                rails.put(out, margin, depth);
                if index == 0 {
                    self.put_label(out, node.total, at.whole);
                }
                put_call(out, self.profile, call);
                out.push(b'\n');
            }
            let whole = if is_fractal { node.total.period.wrapping_sub(node.own.period) } else { at.whole };
            levels.push(level(child, whole, Rails(rails.0 | Rails::bit(depth))));
        }
    }

    /// Replaces the spaces after the last rail.
    fn put_label(&self, out: &mut Vec<u8>, weight: Weight, whole: u64) {
        out.truncate(out.len() - (STEP - 1));
        out.put(b"--");
        self.style.put_weight(out, weight, whole);
        out.put(b"--");
    }

    /// The line of a fractal for all that was too light to show.
    fn put_rest(&self, out: &mut Vec<u8>, level: &Level, rails: Rails, margin: usize, depth: usize) {
        let (nodes, parent) = (&self.tree.0, &self.tree.0[level.parent]);
        let shown: u64 =
            level.children[..level.printed].iter().map(|&child| nodes[child].total.samples).sum();
        let samples = parent.total.samples - parent.own.samples - shown;
        if samples > 0 || !matches!(self.style.unit, Unit::Count) {
            rails.put(out, margin, depth);
            self.put_label(out, Weight { period: level.left, samples }, level.whole);
            out.put(b"[...]\n");
        }
    }

    fn put_chains(&self, out: &mut Vec<u8>) {
        let (nodes, is_flat) = (&self.tree.0, self.style.shape == Shape::Flat);
        for end in self.tree.ends().into_iter().take(self.style.most) {
            let mut path =
                Vec::from_iter(std::iter::successors(Some(end), |&at| (at != 0).then(|| nodes[at].parent)));
            path.reverse();
            out.put_spaces(if is_flat { STEP } else { 0 });
            self.style.put_weight(out, if is_flat { nodes[end].total } else { nodes[end].own }, self.whole);
            for (index, &call) in path.iter().flat_map(|&node| &nodes[node].calls).enumerate() {
                out.put(match (is_flat, index) {
                    (true, _) => b"\n                ",
                    (false, 0) => b" ",
                    (false, _) => self.separator,
                });
                put_call(out, self.profile, call);
            }
            out.put(if is_flat { b"\n\n" } else { b"\n" });
        }
    }
}
