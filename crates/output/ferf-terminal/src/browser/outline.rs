//! The rows that the browser lists: the entries that the zooms leave, and the open parts of their trees.

use std::mem::discriminant;

use ferf_report::{Chains, End, NONE, Part, Sum, Threshold, Tree};
use ferf_table::{Cells, Grid, Shape, TreeStyle, put_call};
use ferf_text::{Put, percent, put};
use foldhash::{HashMap, HashSet};

#[derive(PartialEq)]
pub enum Zoom {
    /// Entries with this value of a part, and what the title calls them.
    Value(Part, u64, Vec<u8>),
    Kernel,
    Symbol(String),
}

/// What holds for every event.
#[derive(Default)]
pub struct View {
    /// The latest is last.
    pub zooms: Vec<Zoom>,
    pub least_percent: f64,
    /// Whether trees lead the other way than the options say.
    pub is_turned: bool,
    /// Whether entries come in the order of their own cost.
    pub is_by_self: bool,
}

impl View {
    pub fn toggle(&mut self, zoom: Zoom) {
        let is_alike = |other: &Zoom| match (other, &zoom) {
            (Zoom::Value(one, ..), Zoom::Value(other, ..)) => one == other,
            _ => discriminant(other) == discriminant(&zoom),
        };
        match self.zooms.iter().position(is_alike) {
            Some(index) => drop(self.zooms.remove(index)),
            None => self.zooms.push(zoom),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Row {
    line: usize,
    /// 0 for the entry's own row.
    node: usize,
    /// Which of the node's calls.
    call: usize,
    depth: usize,
}

struct Opened {
    tree: Tree,
    open_nodes: HashSet<usize>,
}

pub struct Outline<'a> {
    grid: &'a Grid<'a>,
    style: &'a TreeStyle,
    view: View,
    /// By line.
    opened: HashMap<usize, Opened>,
    rows: Vec<Row>,
    pub selected: usize,
}

impl<'a> Outline<'a> {
    pub fn new(grid: &'a Grid<'a>, style: &'a TreeStyle, view: View) -> Outline<'a> {
        let mut outline =
            Outline { grid, style, view, opened: HashMap::default(), rows: Vec::new(), selected: 0 };
        outline.renumber_zooms();
        outline.list();
        outline
    }

    /// Each profile numbers its texts afresh, so a zoom that was made in an earlier one is found again by its label.
    fn renumber_zooms(&mut self) {
        let mut zooms = std::mem::take(&mut self.view.zooms);
        for zoom in &mut zooms {
            let Zoom::Value(part @ (Part::Comm | Part::Dso(_)), value, label) = zoom else { continue };
            let same = (0..self.grid.sheet.table.len()).find_map(|line| match self.zoom_at(line, &[*part]) {
                Some(Zoom::Value(_, value, other)) if other == *label => Some(value),
                _ => None,
            });
            *value = same.unwrap_or(u64::MAX);
        }
        self.view.zooms = zooms;
    }

    pub fn into_view(self) -> View {
        self.view
    }

    pub fn has_open_tree(&self) -> bool {
        !self.opened.is_empty()
    }

    /// Moves to another event.
    pub fn show(&mut self, grid: &'a Grid<'a>) {
        (self.grid, self.rows) = (grid, Vec::new());
        self.collapse_all();
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn step(&mut self, rows: isize) {
        self.selected = self.selected.saturating_add_signed(rows).min(self.len().saturating_sub(1));
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut View) -> T) -> T {
        let result = change(&mut self.view);
        self.list();
        result
    }

    fn passes(&self, line: usize) -> bool {
        let (profile, entry) = (self.grid.profile, self.grid.sheet.table.lead(line));
        let value = |part| profile.position(part).map(|position| profile.row(entry)[position]);
        let passes = |zoom: &Zoom| match zoom {
            Zoom::Value(part, wanted, _) => value(*part) == Some(*wanted),
            Zoom::Kernel => {
                profile.text(profile.origin(entry).dso).is_some_and(|dso| dso.starts_with(b"[kernel"))
            }
            Zoom::Symbol(text) => [End::Code, End::From, End::To].into_iter().any(|end| {
                let name =
                    value(Part::Function(end)).and_then(|it| profile.text(profile.function(it as u32).name));
                name.is_some_and(|name| name.windows(text.len()).any(|part| part == text.as_bytes()))
            }),
        };
        !profile.is_filtered(entry)
            && self.grid.share(line) >= self.view.least_percent
            && self.view.zooms.iter().all(passes)
    }

    /// Lists the rows afresh. The selection stays on its row, or else on its entry.
    fn list(&mut self) {
        let (before, mut rows) = (self.rows.get(self.selected).copied(), Vec::new());
        let table = &self.grid.sheet.table;
        let mut lines = Vec::from_iter((0..table.len()).filter(|&line| self.passes(line)));
        if self.view.is_by_self {
            lines
                .sort_by_key(|&line| std::cmp::Reverse(self.grid.profile.sum(table.lead(line), Sum::Period)));
        }
        for line in lines {
            rows.push(Row { line, node: 0, call: 0, depth: 0 });
            let Some(Opened { tree, open_nodes }) = self.opened.get(&line) else { continue };
            let below = |node, depth| tree.by_weight(node).into_iter().rev().map(move |child| (child, depth));
            let mut pending = Vec::from_iter(below(0, 1));
            while let Some((node, depth)) = pending.pop() {
                let is_open = open_nodes.contains(&node);
                let calls = if is_open { tree.0[node].calls.len() } else { 1 };
                rows.extend((0..calls).map(|call| Row { line, node, call, depth }));
                if is_open {
                    pending.extend(below(node, depth + 1));
                }
            }
        }
        let find = |row: Row| {
            rows.iter().position(|&it| it == row).or(rows.iter().position(|it| it.line == row.line))
        };
        self.selected = before.and_then(find).unwrap_or(0);
        self.rows = rows;
    }

    fn whole(&self) -> u64 {
        self.grid.sheet.whole(self.grid.profile, &self.grid.sheet.members[0], Sum::Period)
    }

    /// Whether an entry is heavy enough for a tree at the usual threshold.
    fn is_heavy(&self, line: usize) -> bool {
        match self.style.threshold(self.whole()) {
            Threshold::Period(least) => self.grid.period(line) >= least,
            Threshold::OfParent(share) => self.grid.share(line) >= 100.0 * share,
        }
    }

    fn has_tree(&self, line: usize) -> bool {
        self.grid.sheet.has_call_chains && self.grid.period(line) > 0
    }

    fn open(&mut self, lines: &[usize], is_whole: bool) {
        let entry = |line: usize| self.grid.sheet.table.line(line)[0];
        let chains: Chains =
            self.grid.profile.chains(lines.iter().map(|&line| entry(line)).filter(|&it| it != NONE));
        for &line in lines {
            // An entry that was asked for by itself shows its calls, however light it is.
            let threshold = self.style.threshold(if is_whole && self.is_heavy(line) {
                self.whole()
            } else {
                self.grid.period(line)
            });
            let tree = if self.view.is_turned { Chains::opposite_tree } else { Chains::tree }(
                &chains,
                entry(line),
                threshold,
            );
            let open_nodes = match is_whole {
                true => (0..tree.0.len()).collect(),
                false if tree.0[0].children.len() == 1 => tree.0[0].children.clone().collect(),
                false => HashSet::default(),
            };
            self.opened.insert(line, Opened { tree, open_nodes });
        }
        self.list();
    }

    /// One level at the selection.
    pub fn toggle(&mut self) {
        let Some(&Row { line, node, .. }) = self.rows.get(self.selected) else { return };
        match self.opened.get_mut(&line) {
            None => return self.open(&Vec::from_iter(self.has_tree(line).then_some(line)), false),
            Some(_) if node == 0 => drop(self.opened.remove(&line)),
            Some(Opened { open_nodes, .. }) => {
                if !open_nodes.remove(&node) {
                    open_nodes.insert(node);
                }
                self.selected -= self.rows[self.selected].call;
            }
        }
        self.list();
    }

    pub fn toggle_entry(&mut self) {
        let Some(&Row { line, .. }) = self.rows.get(self.selected) else { return };
        let opens = self.opened.remove(&line).is_none() && self.has_tree(line);
        self.open(&Vec::from_iter(opens.then_some(line)), true);
    }

    pub fn expand_all(&mut self) {
        let entries = self.rows.iter().filter(|row| row.node == 0).map(|row| row.line);
        self.open(&Vec::from_iter(entries.filter(|&line| self.has_tree(line) && self.is_heavy(line))), true);
    }

    pub fn collapse_all(&mut self) {
        self.opened.clear();
        self.list();
    }

    pub fn turn(&mut self) {
        self.view.is_turned ^= true;
        self.open(&Vec::from_iter(self.opened.keys().copied()), false);
    }

    /// By the first of `parts` that the report has.
    pub fn zoom_at_selection(&self, parts: &[Part]) -> Option<Zoom> {
        self.zoom_at(self.rows.get(self.selected)?.line, parts)
    }

    fn zoom_at(&self, line: usize, parts: &[Part]) -> Option<Zoom> {
        let (profile, entry) = (self.grid.profile, self.grid.sheet.table.lead(line));
        let (part, position) = parts.iter().find_map(|&part| Some((part, profile.position(part)?)))?;
        let (cells, value) = (Cells::of(profile, entry), profile.row(entry)[position]);
        let label = match part {
            Part::Tid | Part::Pid => {
                [b"Thread: ", cells.thread_name(), format!("({})", value as i32).as_bytes()].concat()
            }
            Part::Comm => [b"Thread: ", cells.text(part)?].concat(),
            _ => [b"DSO: ", cells.text(part).unwrap_or(b"[unknown]")].concat(),
        };
        Some(Zoom::Value(part, value, label))
    }

    /// The short name of the binary, the offset into it, and the name of the function that the selected row names.
    pub fn selected_function(&self) -> Option<(&'a [u8], u64, &'a [u8])> {
        let (&Row { line, node, call, .. }, profile) = (self.rows.get(self.selected)?, self.grid.profile);
        if node != 0
            && let Some(opened) = self.opened.get(&line)
        {
            let call = profile.call(opened.tree.0[node].calls[call]);
            return Some((profile.text(call.dso)?, call.address, profile.text(call.name)?));
        }
        let values = profile.row(self.grid.sheet.table.lead(line));
        let function = profile.function(values[profile.position(Part::Function(End::Code))?] as u32);
        Some((profile.text(function.dso)?, function.start, profile.text(function.name)?))
    }

    pub fn title(&self) -> Vec<u8> {
        let (Grid { profile, sheet, .. }, mut out) = (self.grid, self.grid.sheet.title());
        put!(&mut out, ", Event count (approx.): {}", sheet.period(profile));
        if sheet.has_call_chains {
            let shows_callees = profile.plan().stacks.starts_at_root != self.view.is_turned;
            out.put(if shows_callees { b", Trees: callees" } else { b", Trees: callers" });
        }
        if self.view.is_by_self {
            out.put(b", By Self");
        }
        for zoom in &self.view.zooms {
            match zoom {
                Zoom::Value(.., label) => out.put(&[b", ", &label[..]].concat()),
                Zoom::Kernel => out.put(b", DSO: the kernel"),
                Zoom::Symbol(text) => put!(&mut out, ", Symbol: {text}"),
            }
        }
        out
    }

    /// In percent of the event.
    pub fn share(&self, row: usize) -> f64 {
        let Row { line, node, .. } = self.rows[row];
        let opened = self.opened.get(&line).filter(|_| node != 0);
        opened.map_or(self.grid.share(line), |opened| percent(opened.tree.0[node].total.period, self.whole()))
    }

    pub fn text(&self, row: usize) -> Vec<u8> {
        let (Row { line, node: number, call, depth }, mut out) = (self.rows[row], Vec::new());
        let sign = |can_open, is_open| match (can_open, is_open) {
            (false, _) => b' ',
            (true, false) => b'+',
            (true, true) => b'-',
        };
        let opened = self.opened.get(&line);
        let Some(Opened { tree, open_nodes }) = opened.filter(|_| number != 0) else {
            self.grid.put_line(&mut out, line);
            out.splice(..usize::from(out.starts_with(b"  ")), [sign(self.has_tree(line), opened.is_some())]);
            return out;
        };
        let node = &tree.0[number];
        out.put_spaces(3 * depth);
        if call == 0 {
            out.put(&[
                sign(node.calls.len() > 1 || !node.children.is_empty(), open_nodes.contains(&number)),
                b' ',
            ]);
            let whole = if self.style.shape == Shape::Fractal {
                tree.0[node.parent].total.period
            } else {
                self.whole()
            };
            self.style.put_weight(&mut out, node.total, whole);
            out.push(b' ');
        } else {
            out.put_spaces(5);
        }
        put_call(&mut out, self.grid.profile, node.calls[call]);
        out
    }
}
