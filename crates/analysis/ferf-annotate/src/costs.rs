//! Samples added up by function, instruction and line.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferf_session::stack::{
    Engine, Frame, FunctionId, FunctionKind, Grain, Line, Policy, Resolver, SiteId, Stack, StackId, Tables,
    Tally,
};
use ferf_session::{Arch, Error, Item, Session, Summary};
use foldhash::{HashMap, HashSet};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: u64,
    pub period: u64,
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), |sum, cost| Cost {
            samples: sum.samples + cost.samples,
            period: sum.period.saturating_add(cost.period),
        })
    }
}

/// A cost for each event.
#[derive(Debug, Clone, Default)]
pub struct Sums(Vec<Cost>);

impl Sums {
    /// `event` is an index into the header's events.
    pub fn of(&self, event: usize) -> Cost {
        self.0.get(event).copied().unwrap_or_default()
    }

    pub fn of_all(&self, events: &[usize]) -> Cost {
        events.iter().map(|&event| self.of(event)).sum()
    }

    fn add(&mut self, event: usize, cost: Cost) {
        self.0.resize(self.0.len().max(event + 1), Cost::default());
        self.0[event] = [self.0[event], cost].into_iter().sum();
    }
}

/// What one of a function's own lines cost.
#[derive(Debug, Clone, Default)]
pub struct LineCosts {
    /// In its instructions, and in those that were inlined there.
    pub own: Sums,
    /// With the functions that it calls.
    pub total: Sums,
}

#[derive(Debug, Clone, Default)]
pub struct FunctionCosts {
    pub id: FunctionId,
    pub own: Sums,
    /// With the functions that it calls. Only under [`Needs::Lines`].
    pub total: Sums,
    /// By the offset of each instruction that was sampled.
    pub instructions: BTreeMap<u64, Sums>,
    /// `None` stands for the code that has no line. Only under [`Needs::Lines`].
    pub lines: HashMap<Option<Line>, LineCosts>,
}

/// How much to find out about each sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// Only the sampled instruction, which needs no debug data.
    Instructions,
    /// The line of each frame too.
    Lines,
}

/// The functions that samples touched.
pub struct Costs {
    pub tables: Arc<Tables>,
    pub arch: Arch,
    /// Of all samples, also those in no function.
    pub all: Sums,
    /// In the order of their binaries' names and their offsets.
    pub functions: Vec<FunctionCosts>,
}

/// Costs, and how the reading went.
pub struct Collected {
    pub costs: Costs,
    pub summary: Summary,
    pub tally: Tally,
    pub result: Result<(), Error>,
}

/// What one thread has added up, by event and stack.
pub type ByStack = HashMap<(u16, Stack), Cost>;

impl Needs {
    /// The policy for an engine whose stacks go to [`Costs::of`].
    pub fn policy(self, asked: Policy) -> Policy {
        let has_lines = self == Needs::Lines;
        Policy { grain: Grain::Offset, lines: has_lines, inlines: has_lines, ..asked }
    }

    #[inline]
    fn count(self, (resolver, sums): &mut (Resolver, ByStack), item: &Item) -> Result<(), Error> {
        item.with_sample(|sample| {
            let stack = match self {
                Needs::Lines => resolver.stack(&item.sampled(sample)),
                Needs::Instructions => {
                    let frame = Frame::instruction(item.record.cpu_mode(), sample.ip);
                    Stack { leaf: resolver.symbol_site(&item.task, frame).site, callers: StackId::EMPTY }
                }
            };
            let sum = sums.entry((item.event_index().unwrap_or_default() as u16, stack)).or_default();
            *sum = Cost { samples: sum.samples + 1, period: sum.period.saturating_add(sample.period) };
        })
    }
}

impl Costs {
    /// Reads the samples that pass the session's filter.
    pub fn collect(session: Session, needs: Needs, policy: Policy) -> Collected {
        let engine = Engine::new(needs.policy(policy));
        let folded =
            session.fold(|| (engine.resolver(), ByStack::default()), |state, item| needs.count(state, item));
        let stacks = folded
            .states
            .iter()
            .flat_map(|state| &state.1)
            .map(|(&(event, stack), &cost)| (event, stack, cost));
        let costs = Costs::of(engine.tables().clone(), Arch::of(&folded.summary.header), needs, stacks);
        Collected { costs, summary: folded.summary, tally: engine.tally(), result: folded.result }
    }

    /// From costs by event and stack. The stacks are of an engine with the [policy](Needs::policy) of `needs`.
    pub fn of(
        tables: Arc<Tables>,
        arch: Arch,
        needs: Needs,
        stacks: impl Iterator<Item = (u16, Stack, Cost)>,
    ) -> Costs {
        let (mut all, mut functions) = (Sums::default(), HashMap::<FunctionId, FunctionCosts>::default());
        // Recursion must not count a sample twice.
        let (mut seen_functions, mut seen_lines) = (HashSet::default(), HashSet::default());
        let frame_of = |site: SiteId| {
            let frame = tables.site(site).outermost();
            let function = tables.function(frame.function);
            let has_code = function.kind != FunctionKind::Cut && function.end > function.start;
            has_code.then_some((frame.function, frame.line.filter(|line| line.number != 0)))
        };
        for (event, stack, cost) in stacks {
            let event = usize::from(event);
            all.add(event, cost);
            if let Some((id, line)) = frame_of(stack.leaf) {
                let function = functions.entry(id).or_default();
                function.own.add(event, cost);
                function
                    .instructions
                    .entry(tables.site(stack.leaf).position.offset.0)
                    .or_default()
                    .add(event, cost);
                if needs == Needs::Lines {
                    function.lines.entry(line).or_default().own.add(event, cost);
                }
            }
            if needs == Needs::Lines {
                seen_functions.clear();
                seen_lines.clear();
                for (id, line) in
                    stack.sites(&tables).filter_map(frame_of).filter(|&frame| seen_lines.insert(frame))
                {
                    let function = functions.entry(id).or_default();
                    function.lines.entry(line).or_default().total.add(event, cost);
                    if seen_functions.insert(id) {
                        function.total.add(event, cost);
                    }
                }
            }
        }
        let mut functions =
            Vec::from_iter(functions.into_iter().map(|(id, costs)| FunctionCosts { id, ..costs }));
        functions.sort_by_cached_key(|costs| {
            let function = tables.function(costs.id);
            let binary = function.binary.map(|binary| tables.binary(binary));
            (binary.map(|binary| (&binary.name, binary.build_id())), function.start, tables.name(costs.id))
        });
        Costs { tables, arch, all, functions }
    }

    /// Those in which `events` have samples, or have callers' frames, the costliest first.
    pub fn ranked(&self, events: &[usize]) -> Vec<&FunctionCosts> {
        let cost =
            |function: &FunctionCosts| [&function.own, &function.total].map(|sums| sums.of_all(events));
        let mut ranked = Vec::from_iter(
            self.functions.iter().filter(|function| cost(function).iter().any(|cost| cost.samples != 0)),
        );
        ranked.sort_by_cached_key(|function| {
            std::cmp::Reverse(cost(function).map(|cost| (cost.period, cost.samples)))
        });
        ranked
    }

    /// The lines of all functions, those that cost `events` most by themselves first.
    pub fn ranked_lines(&self, events: &[usize]) -> Vec<(&FunctionCosts, Option<Line>, &LineCosts)> {
        let mut lines = Vec::from_iter(self.functions.iter().flat_map(|function| {
            self.lines_of(function).into_iter().map(move |(line, costs)| (function, line, costs))
        }));
        lines.retain(|line| line.2.total.of_all(events).samples != 0);
        lines.sort_by_key(|line| {
            std::cmp::Reverse([&line.2.own, &line.2.total].map(|sums| sums.of_all(events).period))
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
        let unnamed = || {
            [self.binary_name(function), format!("+{:#x}", self.tables.function(function).start.0).as_bytes()]
                .concat()
        };
        self.tables.name(function).map_or_else(unnamed, <[u8]>::to_vec)
    }

    /// The short name of a function's binary.
    pub fn binary_name(&self, function: FunctionId) -> &[u8] {
        let binary = self.tables.function(function).binary;
        binary.map_or(b"[unknown]", |binary| self.tables.text(self.tables.binary(binary).short_name))
    }
}
