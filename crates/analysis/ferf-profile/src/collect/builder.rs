//! Turns costs by stack into a tree of functions. Everything is numbered in the order of names, so any number of
//! threads gives one result.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferf_data::CpuMode;
use ferf_session::Summary;
use ferf_session::stack::{BinaryId, FunctionKind, Line, SiteFunction, SiteId, Stack, Tables, TextId};
use ferf_stacks::Numbered;
use ferf_waits::Marker;
use foldhash::HashMap;

use super::cells::{self, Cells, Resolution, slice_bits};
use super::events::Measure;
use crate::profile::{Binary, Cost, Function, Key, Kind, Node, Place, Profile, ROOT, Series, Thread};

/// What the threads have collected.
#[derive(Default)]
pub struct Costs {
    pub cells: Vec<Cells>,
    /// By event.
    pub measures: BTreeMap<u16, Measure>,
    pub passed: u64,
    /// The name of each process, by its pid.
    pub processes: HashMap<i32, Vec<u8>>,
}

/// All that decides the node of a cell.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    comm: TextId,
    stack: Stack,
}

impl Path {
    fn of(key: &cells::Key) -> Path {
        Path { comm: key.thread.comm, stack: key.stack }
    }
}

/// A function of the profile, before it has its names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Unnamed {
    kind: Kind,
    name: Option<TextId>,
    binary: Option<BinaryId>,
    /// The offset into the binary, or 0.
    offset: u64,
    line: Option<Line>,
}

/// Lays out paths as lists of functions, from the root.
struct Layout<'a> {
    tables: &'a Tables,
    functions: Numbered<Unnamed>,
    /// By [`SiteId`]: its functions, outermost first. Empty until it is needed.
    sites: Vec<Box<[u32]>>,
    steps: Vec<u32>,
}

impl Layout<'_> {
    fn marker(&mut self, kind: Kind, name: TextId) {
        self.steps.push(self.functions.number(Unnamed {
            kind,
            name: Some(name),
            binary: None,
            offset: 0,
            line: None,
        }));
    }

    /// Returns where the path lies in `steps`.
    fn add(&mut self, path: Path) -> std::ops::Range<usize> {
        let start = self.steps.len();
        self.marker(Kind::Thread, path.comm);
        for site in path.stack.sites(self.tables).rev() {
            if self.sites[site.index()].is_empty() {
                self.sites[site.index()] = self.describe(site);
            }
            self.steps.extend(&self.sites[site.index()]);
        }
        start..self.steps.len()
    }

    fn describe(&mut self, site: SiteId) -> Box<[u32]> {
        let site = self.tables.site(site);
        let offset = self.tables.shareable_offset(site).unwrap_or(0);
        let number = |&SiteFunction { function, line }: &SiteFunction| {
            let function = self.tables.function(function);
            if let Some(marker) = function.name.and_then(|name| Marker::named(self.tables.text(name))) {
                let kind = if marker.is_wait() { Kind::Wait } else { Kind::Unmapped };
                return self.functions.number(Unnamed {
                    kind,
                    name: function.name,
                    binary: None,
                    offset: 0,
                    line: None,
                });
            }
            let kind = match (function.kind, site.mode == CpuMode::Kernel) {
                (FunctionKind::Symbol | FunctionKind::Unnamed, false) => Kind::User,
                (FunctionKind::Symbol | FunctionKind::Unnamed, true) => Kind::Kernel,
                (FunctionKind::Inlined, false) => Kind::InlinedUser,
                (FunctionKind::Inlined, true) => Kind::InlinedKernel,
                (FunctionKind::Unmapped, _) => Kind::Unmapped,
                (FunctionKind::Cut, _) => Kind::Cut,
            };
            let by_place = || {
                let binary = self.tables.binary(function.binary.filter(|_| function.end > function.start)?);
                let file = self.tables.text(binary.short_name);
                let file = file.strip_prefix(b"[").and_then(|file| file.strip_suffix(b"]")).unwrap_or(file);
                Some(
                    self.tables
                        .intern_text(&[b"[", file, format!("+{:#x}]", function.start.0).as_bytes()].concat()),
                )
            };
            self.functions.number(Unnamed {
                kind,
                name: function.name.or_else(by_place),
                binary: function.binary,
                offset,
                line,
            })
        };
        site.functions.iter().rev().map(number).collect()
    }

    /// Adds the functions to the profile in order, and makes `steps` refer to them.
    fn name_functions(&mut self, profile: &mut Profile) {
        let mut binaries = HashMap::<&[u8], Arc<Binary>>::default();
        for binary in self.functions.iter().filter_map(|function| function.binary) {
            let binary = self.tables.binary(binary);
            if binaries.get(&*binary.name).is_none_or(|known| binary.build_id() < &known.build_id[..]) {
                let described = Binary { path: binary.name.to_vec(), build_id: binary.build_id().to_vec() };
                binaries.insert(&binary.name, Arc::new(described));
            }
        }
        let mut texts = HashMap::<TextId, Arc<[u8]>>::default();
        let mut text = |id| texts.entry(id).or_insert_with(|| self.tables.text(id).into()).clone();
        let name = |function: &Unnamed| Function {
            place: (function.offset != 0).then(|| {
                let line =
                    function.line.filter(|line| line.number != 0).map(|line| (text(line.file), line.number));
                Arc::new(Place { offset: function.offset, line })
            }),
            kind: function.kind,
            name: function.name.map(&mut text),
            binary: function.binary.map(|binary| binaries[&*self.tables.binary(binary).name].clone()),
        };
        let mut named = Vec::from_iter(self.functions.iter().map(name).zip(0usize..));
        named.sort_unstable();
        let mut numbers = vec![0; named.len()];
        for (function, own) in named {
            numbers[own] = profile.functions.number(function);
        }
        self.steps.iter_mut().for_each(|step| *step = numbers[*step as usize]);
    }
}

/// Adds every path to the profile's tree. Returns the nodes of each one's thread and leaf.
fn grow_tree(profile: &mut Profile, paths: &[Path], tables: &Tables) -> Vec<(u32, u32)> {
    let sites = vec![Box::default(); tables.site_count()];
    let mut layout = Layout { tables, functions: Numbered::default(), sites, steps: Vec::new() };
    let ranges = Vec::from_iter(paths.iter().map(|&path| layout.add(path)));
    layout.name_functions(profile);

    // In sorted order, a path shares with the one before it all that it shares with any earlier one.
    let mut sorted = Vec::from_iter(ranges.into_iter().map(|range| &layout.steps[range]).zip(0usize..));
    sorted.sort_unstable();
    let (mut ends, mut nodes, mut previous) = (vec![(ROOT, ROOT); paths.len()], Vec::new(), &[][..]);
    for (steps, index) in sorted {
        nodes.truncate(steps.iter().zip(previous).take_while(|(one, other)| one == other).count());
        for &function in &steps[nodes.len()..] {
            profile.nodes.push(Node { parent: nodes.last().copied().unwrap_or(ROOT), function });
            nodes.push(profile.nodes.len() as u32 - 1);
        }
        ends[index] = (nodes[0], nodes[nodes.len() - 1]);
        previous = steps;
    }
    ends
}

/// Adds a series for each name that has samples. Returns the series of each event.
fn add_series(profile: &mut Profile, costs: &mut Costs) -> HashMap<u16, u16> {
    let mut counts = HashMap::<u16, Cost>::default();
    for (key, cost) in costs.cells.iter().flat_map(|cells| &cells.costs) {
        counts.entry(key.event).or_default().add(*cost);
    }
    let mut numbers = HashMap::default();
    for (event, Measure { name, is_time, interval }) in std::mem::take(&mut costs.measures) {
        let Some(cost) = counts.get(&event) else { continue };
        let number = profile.series.iter().position(|series| series.name == name).unwrap_or_else(|| {
            profile.series.push(Series { name, count: 0, weight: 0, is_time, interval });
            profile.series.len() - 1
        });
        let series = &mut profile.series[number];
        (series.count, series.weight) =
            (series.count + cost.count, series.weight.saturating_add(cost.weight));
        numbers.insert(event, number as u16);
    }
    numbers
}

pub fn build(mut costs: Costs, tables: &Tables, summary: &Summary) -> Profile {
    let mut profile = Profile::new();
    let series = add_series(&mut profile, &mut costs);
    let span =
        costs.cells.iter().filter_map(Cells::span).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)));
    let (first, last) = span.unwrap_or_default();
    let resolution = costs.cells.first().map_or(Resolution::None, |cells| cells.resolution);
    let bits = slice_bits(resolution, first, last);

    let all_cells =
        || costs.cells.iter().flat_map(|cells| cells.costs.iter().map(move |cell| (cells.bits, cell)));
    let mut paths = Numbered::default();
    let path_numbers = Vec::from_iter(all_cells().map(|(_, (key, _))| paths.number(Path::of(key))));
    let ends = grow_tree(&mut profile, &paths, tables);

    let thread = |key: &cells::Key, path: u32| Thread {
        pid: key.thread.pid,
        tid: key.thread.tid,
        node: ends[path as usize].0,
    };
    let mut threads = Numbered::default();
    all_cells().zip(&path_numbers).for_each(|((_, (key, _)), &path)| _ = threads.number(thread(key, path)));
    let mut threads = threads.to_vec();
    threads.sort_unstable_by_key(|thread| (thread.pid, thread.tid, thread.node));
    threads.into_iter().for_each(|thread| _ = profile.threads.number(thread));

    // The last slice of the clock can end after the one that the duration ends in.
    let last_slice = (last - first) >> bits;
    let cells = all_cells().zip(path_numbers).map(|((own_bits, (key, &cost)), path)| {
        let key = Key {
            is_baseline: false,
            series: series[&key.event],
            thread: profile.threads.number(thread(key, path)),
            node: ends[path as usize].1,
            slice: (key.slice >> (bits - own_bits)).saturating_sub(first >> bits).min(last_slice),
        };
        (key, cost)
    });
    let cells = cells.collect();
    profile.set_cells(cells);
    (profile.slice_bits, profile.duration) = (bits, last - first);
    profile.first = first;
    profile.loss = summary.loss();
    profile.processes = std::mem::take(&mut costs.processes);
    let clock = summary.header.features.clock().filter(|_| span.is_some());
    profile.began = clock.map(|clock| clock.wall_time.wrapping_add(first).wrapping_sub(clock.clock_time));
    profile
}
