//! The view of a profile by function, instruction and line.

use std::ops::Range;
use std::sync::Arc;

use ferf_profile::{Cost, MeasureId, Profile};
use ferf_session::stack::{BinaryId, FunctionId, FunctionKind, Line, SiteId, Tables};
use ferf_session::{Arch, sort_in_parallel};
use foldhash::{HashMap, HashSet};

/// A cost for each measure.
#[derive(Debug, Clone, Default)]
pub struct ByMeasure(Vec<Cost>);

impl ByMeasure {
    /// `event` is an index into the profile's measures.
    pub fn of(&self, event: usize) -> Cost {
        self.0.get(event).copied().unwrap_or_default()
    }

    pub fn of_all(&self, events: &[usize]) -> Cost {
        events.iter().map(|&event| self.of(event)).sum()
    }

    fn add(&mut self, measure: MeasureId, cost: Cost) {
        self.0.resize(self.0.len().max(measure.index() + 1), Cost::default());
        self.0[measure.index()] += cost;
    }
}

/// What one of a function's own lines cost.
#[derive(Debug, Clone, Default)]
pub struct LineCosts {
    /// In its instructions, and in those that were inlined there.
    pub own: ByMeasure,
    /// With the functions that it calls.
    pub total: ByMeasure,
    /// The waits in `total` for which this is the program's innermost line.
    waited: ByMeasure,
}

/// Some of what an instruction cost.
#[derive(Debug, Clone, Copy)]
pub struct Sampled {
    /// Into the binary.
    pub offset: u64,
    pub measure: MeasureId,
    pub cost: Cost,
}

#[derive(Debug, Clone, Default)]
pub struct FunctionCosts {
    pub id: FunctionId,
    pub own: ByMeasure,
    /// With the functions that it calls. Only for a profile with lines.
    pub total: ByMeasure,
    /// By offset. One instruction may be there several times.
    pub instructions: Vec<Sampled>,
    /// `None` stands for the code that has no line. Only for a profile with lines.
    pub lines: HashMap<Option<Line>, LineCosts>,
}

/// The functions that samples touched.
pub struct Costs {
    pub tables: Arc<Tables>,
    pub arch: Arch,
    /// Of all samples, also those in no function.
    pub all: ByMeasure,
    /// In the order of their binaries' names and their offsets.
    pub functions: Vec<FunctionCosts>,
}

/// The function at a site, with its own line, unless its bounds are not known.
fn frame_of(site: SiteId, tables: &Tables) -> Option<(FunctionId, Option<Line>)> {
    let frame = tables.site(site).outermost();
    let function = tables.function(frame.function);
    (function.end > function.start).then_some((frame.function, frame.line.filter(|line| line.number != 0)))
}

/// Whether a site is neither the kernel's nor a library's.
fn is_in_program(site: SiteId, tables: &Tables) -> bool {
    let binary = tables.site(site).binary.map(|binary| tables.binary(binary));
    binary.is_some_and(|binary| !binary.is_kernel && !tables.text(binary.short_name).starts_with(b"lib"))
}

/// The offset that is as far into the function `to` as this one is into `from`.
fn moved(tables: &Tables, offset: u64, from: FunctionId, to: FunctionId) -> u64 {
    offset.wrapping_sub(tables.function(from).start.0).wrapping_add(tables.function(to).start.0)
}

/// Adds the costs of a profile whose frames have offsets and lines, each to the function that `counted_as` gives.
fn add_stacks(
    profile: &Profile,
    functions: &mut HashMap<FunctionId, FunctionCosts>,
    mut counted_as: impl FnMut(FunctionId) -> FunctionId,
) {
    let tables = profile.tables();
    let mut frame_of = |site, tables| frame_of(site, tables).map(|(id, line)| (counted_as(id), line));
    // Recursion must not count a sample twice.
    let mut seen_functions = HashSet::default();
    let mut seen_lines = HashSet::default();
    for (key, cell) in profile.cells() {
        if let Some((id, line)) = frame_of(key.stack.leaf, tables) {
            let function = functions.entry(id).or_default();
            let leaf = tables.site(key.stack.leaf);
            let offset = moved(tables, leaf.position.offset.0, leaf.outermost().function, id);
            function.add_instruction(offset, key.measure, cell.cost);
            function.lines.entry(line).or_default().own.add(key.measure, cell.cost);
        }
        if tables.function(tables.site(key.stack.leaf).outermost().function).kind == FunctionKind::Wait {
            let mut own_sites = key.stack.sites(tables).filter(|&site| is_in_program(site, tables));
            if let Some((id, line)) =
                own_sites.find_map(|site| frame_of(site, tables).filter(|(_, line)| line.is_some()))
            {
                functions
                    .entry(id)
                    .or_default()
                    .lines
                    .entry(line)
                    .or_default()
                    .waited
                    .add(key.measure, cell.cost);
            }
        }
        seen_functions.clear();
        seen_lines.clear();
        for (id, line) in key.stack.sites(tables).filter_map(|site| frame_of(site, tables)) {
            let function = functions.entry(id).or_default();
            if seen_lines.insert((id, line)) {
                function.lines.entry(line).or_default().total.add(key.measure, cell.cost);
            }
            if seen_functions.insert(id) {
                function.total.add(key.measure, cell.cost);
            }
        }
    }
}

impl FunctionCosts {
    fn add_instruction(&mut self, offset: u64, measure: MeasureId, cost: Cost) {
        self.own.add(measure, cost);
        self.instructions.push(Sampled { offset, measure, cost });
    }

    /// What was sampled at these offsets.
    pub fn sampled_in(&self, offsets: Range<u64>) -> &[Sampled] {
        let rest =
            &self.instructions[self.instructions.partition_point(|sampled| sampled.offset < offsets.start)..];
        &rest[..rest.partition_point(|sampled| sampled.offset < offsets.end)]
    }
}

impl Costs {
    /// Of a profile that has instructions, or else lines. A hosted function is one, whichever compilers ran it.
    pub fn of(profile: &Profile) -> Costs {
        Costs::merging(profile, Tables::is_hosted)
    }

    /// Of a profile with lines. All that a JIT made of one function is one, so its instructions cannot be listed.
    pub fn by_name(profile: &Profile) -> Costs {
        Costs::merging(profile, Tables::is_generated)
    }

    fn merging(profile: &Profile, goes_by_name: fn(&Tables, FunctionId) -> bool) -> Costs {
        let tables = profile.tables();
        let mut known = HashMap::default();
        let mut by_name = HashMap::default();
        Costs::counting_as(profile, |id| {
            let Some(binary) = tables.function(id).binary.filter(|_| goes_by_name(tables, id)) else {
                return id;
            };
            let first =
                || *by_name.entry((tables.binary(binary).shown_name, tables.shown_name(id))).or_insert(id);
            *known.entry(id).or_insert_with(first)
        })
    }

    fn counting_as(profile: &Profile, mut counted_as: impl FnMut(FunctionId) -> FunctionId) -> Costs {
        let tables = profile.tables().clone();
        let mut functions = HashMap::<FunctionId, FunctionCosts>::default();
        if !profile.detail().instructions {
            add_stacks(profile, &mut functions, &mut counted_as);
        }
        let mut sampled = Vec::from_iter(
            profile
                .instructions()
                .map(|(measure, site, offset, cost)| (site, Sampled { offset: offset.0, measure, cost })),
        );
        sort_in_parallel(&mut sampled, profile.jobs(), &|(one, _), (other, _)| one.0.cmp(&other.0));
        for at_site in sampled.chunk_by(|(one, _), (next, _)| one == next) {
            let Some((own, _)) = frame_of(at_site[0].0, &tables) else { continue };
            let id = counted_as(own);
            let function = functions.entry(id).or_default();
            function.instructions.reserve(at_site.len());
            for &(_, Sampled { offset, measure, cost }) in at_site {
                function.add_instruction(moved(&tables, offset, own, id), measure, cost);
            }
        }

        let mut functions =
            Vec::from_iter(functions.into_iter().map(|(id, costs)| FunctionCosts { id, ..costs }));
        let binary_of = |costs: &FunctionCosts| tables.function(costs.id).binary;
        let identity = |id: BinaryId| (&tables.binary(id).name, tables.binary(id).build_id());
        let binaries = HashSet::from_iter(functions.iter().filter_map(binary_of));
        let mut identities = Vec::from_iter(binaries.iter().map(|&id| identity(id)));
        identities.sort_unstable();
        let rank = |id| identities.partition_point(|other| *other < identity(id));
        let ranks = HashMap::from_iter(binaries.into_iter().map(|id| (id, rank(id))));
        functions.sort_by_cached_key(|costs| {
            (binary_of(costs).map(|id| ranks[&id]), tables.function(costs.id).start, tables.name(costs.id))
        });
        for function in &mut functions {
            function.instructions.sort_unstable_by_key(|sampled| sampled.offset);
        }
        Costs { tables, arch: Arch::of(profile.header()), all: ByMeasure(profile.totals()), functions }
    }

    /// Those in which `events` have samples, or have callers' frames, the costliest first.
    pub fn ranked(&self, events: &[usize]) -> Vec<&FunctionCosts> {
        let cost =
            |function: &FunctionCosts| [&function.own, &function.total].map(|sums| sums.of_all(events));
        let mut ranked = Vec::from_iter(
            self.functions.iter().filter(|function| cost(function).iter().any(|cost| cost.count != 0)),
        );
        ranked.sort_by_cached_key(|function| {
            std::cmp::Reverse(cost(function).map(|cost| (cost.weight, cost.count)))
        });
        ranked
    }

    /// The lines of all functions, those that cost `events` most by themselves and by waiting first.
    pub fn ranked_lines(&self, events: &[usize]) -> Vec<(&FunctionCosts, Option<Line>, &LineCosts)> {
        let mut lines = Vec::from_iter(self.functions.iter().flat_map(|function| {
            self.lines_of(function).into_iter().map(move |(line, costs)| (function, line, costs))
        }));
        lines.retain(|line| line.2.total.of_all(events).count != 0);
        lines.sort_by_key(|line| {
            let [own, waited, total] =
                [&line.2.own, &line.2.waited, &line.2.total].map(|sums| sums.of_all(events).weight);
            std::cmp::Reverse((own.saturating_add(waited), total))
        });
        lines
    }

    /// A function's lines in the order of their files.
    pub fn lines_of<'a>(&self, function: &'a FunctionCosts) -> Vec<(Option<Line>, &'a LineCosts)> {
        let mut lines = Vec::from_iter(function.lines.iter().map(|(&line, costs)| (line, costs)));
        lines.sort_by_key(|(line, _)| line.map(|line| (self.tables.text(line.file), line.number)));
        lines
    }

    /// A function's name. One without a symbol goes by its binary and its offset.
    pub fn name(&self, function: FunctionId) -> Vec<u8> {
        self.tables.label(function).into_owned()
    }

    /// The short name of a function's binary.
    pub fn binary_name(&self, function: FunctionId) -> &[u8] {
        let binary = self.tables.function(function).binary;
        binary.map_or(b"[unknown]", |binary| self.tables.text(self.tables.binary(binary).shown_name))
    }
}
