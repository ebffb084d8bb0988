//! What lines are ordered by, and the rank of each line by each.

use super::ranks::Ranks;
use super::{Order, Step, Table};
use crate::names::NONE;
use crate::{End, Part, Rows, Sum};

#[derive(Clone, Copy, PartialEq)]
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
    /// The depth of the call tree, which puts a caller beside its callee of equal share.
    Depth,
}

pub(super) struct Ranker<'a> {
    pub profile: &'a Rows,
    pub table: &'a Table,
    pub ranks: &'a Ranks<'a>,
}

const SIGN: u64 = 1 << 63;

impl<'a> Ranker<'a> {
    pub fn new(profile: &'a Rows, table: &'a Table, ranks: &'a Ranks<'a>) -> Self {
        Ranker { profile, table, ranks }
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
    pub fn value(&self, line: u32, position: usize) -> u64 {
        self.profile.row(self.table.lead(line as usize))[position]
    }

    /// The lesser comes first.
    #[inline]
    pub fn rank(&self, criterion: &Criterion, line: u32) -> u64 {
        let (profile, entries) = (self.profile, self.table.line(line as usize));
        match *criterion {
            Criterion::Filtered => (!profile.is_filtered(self.table.lead(line as usize))).into(),
            Criterion::Part(part, position) => self.rank_of_part(part, self.value(line, position)),
            Criterion::Name(position) => self.ranks.function_name(self.value(line, position) as u32),
            Criterion::Sum { slot, member } => match entries[member] {
                NONE => !0,
                entry => !profile.sums(entry)[slot],
            },
            Criterion::Depth => {
                let depth = if entries[0] == NONE { 0 } else { profile.origin(entries[0]).depth.into() };
                if profile.plan.stacks.starts_at_root { !depth } else { depth }
            }
        }
    }

    #[inline]
    fn rank_of_part(&self, part: Part, value: u64) -> u64 {
        use Part::*;
        match part {
            Function(_) => self.ranks.function(value as u32),
            Comm | CommWithoutDigits | Dso(End::Code) | Line(_) | File | Parent | Trace | CgroupName => {
                self.ranks.text(value as u32)
            }
            Dso(_) | DataDso | FieldBytes { .. } | FieldText { .. } => !self.ranks.text(value as u32),
            Tid | Pid | Cpu | Socket | Address(_) | DataAddress | PhysicalAddress | DataOwner => value ^ SIGN,
            Offset(_) | Weight | InstructionLatency | Weight3 | Transaction | Cycles => !value,
            Source(aspect) => ferf_data::DataSource(value).field(aspect) << 48 | value,
            SymbolSize | MappingSize | CpuMode | Parallelism | Time | Cgroup | CodePageSize | Prediction
            | InTransaction | Aborted | DataLine | DataPageSize => value,
        }
    }
}
