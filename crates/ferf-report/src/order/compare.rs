//! Which of two lines comes first.

use std::cmp::Ordering;

use super::ranks::Ranks;
use super::{Order, Step, Table};
use crate::names::NONE;
use crate::{End, Part, Profile, Sum};

#[derive(Clone, Copy)]
pub(super) enum Criterion {
    Filtered,
    /// With its position in a row.
    Part(Part, usize),
    /// The name of the function at this position in a row.
    Name(usize),
    Sum {
        slot: usize,
        member: usize,
    },
    /// The depth of the call tree, but only between entries that one thread began.
    Depth,
    /// Those that the first event has, and then whichever was seen first.
    Arrival,
}

pub(super) struct Comparer<'a> {
    pub profile: &'a Profile,
    pub table: &'a Table,
    ranks: &'a Ranks<'a>,
    /// Without a column of binaries, functions are ordered by theirs first.
    has_dso: bool,
}

const SIGN: u64 = 1 << 63;

/// perf compares these by the sign of their difference.
fn is_address(part: Part) -> bool {
    matches!(part, Part::Address(_) | Part::DataAddress | Part::PhysicalAddress)
}

fn by_difference(one: u64, other: u64) -> Ordering {
    0.cmp(&(other.wrapping_sub(one) as i64))
}

impl<'a> Comparer<'a> {
    pub fn new(profile: &'a Profile, table: &'a Table, ranks: &'a Ranks<'a>) -> Self {
        Comparer { profile, table, ranks, has_dso: profile.plan.has(Part::Dso(End::Code)) }
    }

    pub fn identity(&self) -> Vec<Criterion> {
        let parts =
            self.profile.plan.parts.iter().zip(1..).map(|(&part, position)| Criterion::Part(part, position));
        [Criterion::Filtered].into_iter().chain(parts).collect()
    }

    pub fn output(&self, order: &Order) -> Vec<Criterion> {
        let (profile, members) = (self.profile, self.table.members);
        let mut criteria = vec![Criterion::Filtered];
        for &step in &order.steps {
            match step {
                Step::Part(part) => {
                    criteria.extend(profile.position(part).map(|at| Criterion::Part(part, at)))
                }
                Step::Name => {
                    criteria.extend(profile.position(Part::Function(End::Code)).map(Criterion::Name))
                }
                Step::Sum(Sum::Children | Sum::ChildrenLatency) if !profile.plan.stacks.has_children => {}
                Step::Sum(sum) => {
                    let Some(slot) = profile.slot(sum) else { continue };
                    if matches!(sum, Sum::Children | Sum::ChildrenLatency) {
                        criteria.push(Criterion::Sum { slot, member: 0 });
                        criteria.extend(profile.plan.stacks.are_kept.then_some(Criterion::Depth));
                    } else {
                        let first = if order.member < members { order.member } else { 0 };
                        let all = [first].into_iter().chain((1..members).filter(|&member| member != first));
                        criteria.extend(all.map(|member| Criterion::Sum { slot, member }));
                    }
                }
            }
        }
        criteria
    }

    #[inline]
    fn value(&self, line: u32, position: usize) -> u64 {
        self.profile.row(self.table.lead(line as usize))[position]
    }

    /// Whether [`Comparer::compare`] agrees with [`Comparer::rank`] on every pair of lines.
    pub fn is_total(&self, criterion: &Criterion) -> bool {
        let values = |position| (0..self.table.len() as u32).map(move |line| self.value(line, position));
        let are_near = |addresses: &mut dyn Iterator<Item = u64>| {
            let (least, most) =
                addresses.fold((SIGN, SIGN), |(low, high), it| (low.min(it ^ SIGN), high.max(it ^ SIGN)));
            most - least < SIGN
        };
        match *criterion {
            Criterion::Depth => false,
            Criterion::Part(Part::Function(end), position) => {
                let mut is_plain = true;
                let functions = values(position).map(|function| self.profile.function(function as u32));
                let are_near = are_near(&mut functions.map(|function| {
                    is_plain &= !function.is_inlined && (function.name != NONE || !self.is_by_dso(end));
                    function.start
                }));
                are_near && is_plain
            }
            Criterion::Part(part, position) if is_address(part) => are_near(&mut values(position)),
            _ => true,
        }
    }

    fn is_by_dso(&self, end: End) -> bool {
        end == End::Code && !self.has_dso
    }

    /// The lesser comes first.
    #[inline]
    pub fn rank(&self, criterion: &Criterion, line: u32) -> u64 {
        let (profile, entries) = (self.profile, self.table.line(line as usize));
        match *criterion {
            Criterion::Filtered => (!profile.is_filtered(self.table.lead(line as usize))).into(),
            Criterion::Part(part, position) => self.rank_of_part(part, self.value(line, position)),
            Criterion::Name(position) => {
                self.ranks.text(profile.function(self.value(line, position) as u32).name)
            }
            Criterion::Sum { slot, member } => match entries[member] {
                NONE => !0,
                entry => !profile.sums(entry)[slot],
            },
            Criterion::Depth => {
                let depth = if entries[0] == NONE { 0 } else { profile.origin(entries[0]).depth.into() };
                if profile.plan.stacks.starts_at_root { !depth } else { depth }
            }
            Criterion::Arrival => {
                profile.origin(self.table.lead(line as usize)).first
                    | if entries[0] == NONE { SIGN } else { 0 }
            }
        }
    }

    #[inline]
    fn rank_of_part(&self, part: Part, value: u64) -> u64 {
        use Part::*;
        match part {
            Function(end) => self.ranks.function(value as u32, self.is_by_dso(end)),
            Comm | CommWithoutDigits | Dso(End::Code) | Line(_) | File | Parent | Trace | CgroupName => {
                self.ranks.text(value as u32)
            }
            Dso(_) | DataDso | FieldBytes { .. } | FieldText { .. } => !self.ranks.text(value as u32),
            Tid | Pid | Cpu | Socket | Address(_) | DataAddress | PhysicalAddress | DataOwner => value ^ SIGN,
            Offset(_) | Weight | InstructionLatency | Weight3 | Transaction | Cycles => !value,
            Source(aspect) => aspect.field(value),
            SymbolSize | MappingSize | CpuMode | Parallelism | Time | Cgroup | CodePageSize | Prediction
            | InTransaction | Aborted | DataLine | DataPageSize => value,
        }
    }

    pub fn compare(&self, criteria: &[Criterion], one: u32, other: u32) -> Ordering {
        let thread = |line: u32| self.profile.origin(self.table.lead(line as usize)).thread;
        let by = |criterion: &Criterion| match *criterion {
            Criterion::Depth if thread(one) != thread(other) => Ordering::Equal,
            Criterion::Part(Part::Function(end), position) => {
                self.compare_functions(end, position, [one, other])
            }
            Criterion::Part(part, position) if is_address(part) => {
                by_difference(self.value(one, position), self.value(other, position))
            }
            _ => self.rank(criterion, one).cmp(&self.rank(criterion, other)),
        };
        criteria.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn compare_functions(&self, end: End, position: usize, lines: [u32; 2]) -> Ordering {
        let [one, other] = lines.map(|line| self.profile.function(self.value(line, position) as u32));
        let [is_one_bare, is_other_bare] = [one, other].map(|function| function.name == NONE);
        if is_one_bare && is_other_bare {
            return by_difference(one.start, other.start);
        }
        let dso = |line: u32| self.ranks.text(self.profile.origin(self.table.lead(line as usize)).dso);
        let by_dso = if self.is_by_dso(end) { dso(lines[0]).cmp(&dso(lines[1])) } else { Ordering::Equal };
        by_dso.then(is_one_bare.cmp(&is_other_bare)).then_with(|| {
            let by_name = match one.is_inlined || other.is_inlined {
                true => self.ranks.text(other.name).cmp(&self.ranks.text(one.name)),
                false => Ordering::Equal,
            };
            by_name.then(by_difference(one.start, other.start)).then(one.end.cmp(&other.end))
        })
    }
}
