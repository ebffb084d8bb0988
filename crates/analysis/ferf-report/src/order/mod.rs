//! Puts the entries of an event, or of a group of events, in order.
//!
//! Lines go by what the user asked for, and then by their keys from left to right. That leaves no two lines equal, so
//! the order is the same for any number of threads.

mod criteria;
mod ranks;

use ferf_session::in_parallel;

use crate::entries::FILTERED;
use crate::names::NONE;
use crate::slices::Slices;
use crate::{Part, Rows, Sum};
use criteria::{Criterion, Ranker};
use ranks::Ranks;

/// One thing that lines are ordered by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// In the direction that perf has for it. Functions go by address.
    Part(Part),
    /// The name of the function at [`End::Code`](crate::End::Code).
    Name,
    /// The greatest first.
    Sum(Sum),
}

/// How lines are ordered. What is left equal goes by the plan's parts.
#[derive(Debug, Clone, Default)]
pub struct Order {
    pub steps: Vec<Step>,
    /// Which member of a group decides first.
    pub member: usize,
}

/// Lines, in order. Each has an entry, or [`NONE`], for each of the table's events.
pub struct Table {
    entries: Vec<u32>,
    members: usize,
    /// [`Table::lead`] of each line, in the order in which entries are stored.
    leads: Vec<u32>,
}

impl Table {
    fn new(entries: Vec<u32>, members: usize) -> Table {
        let mut table = Table { entries, members, leads: Vec::new() };
        table.leads = (0..table.len()).map(|line| table.lead(line)).collect();
        table
    }

    /// [`Table::lead`] of every line, in an order that is quick to read.
    pub fn leads(&self) -> &[u32] {
        &self.leads
    }

    pub fn len(&self) -> usize {
        self.entries.len() / self.members
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn line(&self, line: usize) -> &[u32] {
        &self.entries[line * self.members..][..self.members]
    }

    /// The first entry that the line has, which stands for its parts.
    #[inline]
    pub fn lead(&self, line: usize) -> u32 {
        self.line(line).iter().copied().find(|&entry| entry != NONE).unwrap_or(NONE)
    }
}

impl Rows {
    /// A table for each of `groups`, which are lists of events.
    pub fn tables(&self, groups: &[Vec<usize>], order: &Order, jobs: usize) -> Vec<Table> {
        let mut by_event: Vec<Vec<u32>> = Vec::new();
        for entry in self.entries() {
            let event = self.event(entry);
            by_event.resize_with(by_event.len().max(event + 1), Vec::new);
            by_event[event].push(entry);
        }
        let ranks = Ranks::new(self);
        let table = |events: &Vec<usize>| {
            let members = events.iter().map(|&event| by_event.get(event).map_or(&[][..], Vec::as_slice));
            let table = self.joined(&members.collect::<Vec<_>>());
            let lines = Ranker::new(self, &table, &ranks).sorted(order);
            Table {
                entries: lines.iter().flat_map(|&line| table.line(line as usize)).copied().collect(),
                ..table
            }
        };
        // A profile of Arm SPE has ten tables of a million lines each.
        in_parallel(groups.len(), jobs, |index| table(&groups[index]))
    }

    /// One line for the entries that differ in nothing but their event.
    fn joined(&self, members: &[&[u32]]) -> Table {
        if let [only] = members {
            return Table::new(only.to_vec(), 1);
        }
        let (mut rows, mut row, mut entries) = (Slices::default(), Vec::new(), Vec::new());
        for (member, list) in members.iter().enumerate() {
            for &entry in *list {
                row.clear();
                row.extend_from_slice(self.row(entry));
                row[0] &= FILTERED;
                let line = rows.insert(&row).0 as usize;
                entries.resize(rows.len() * members.len(), NONE);
                entries[line * members.len() + member] = entry;
            }
        }
        Table::new(entries, members.len().max(1))
    }
}

impl Ranker<'_> {
    fn sorted(&self, order: &Order) -> Vec<u32> {
        let mut criteria = self.output(order);
        for criterion in self.identity() {
            if !criteria.contains(&criterion) {
                criteria.push(criterion);
            }
        }
        let mut lines = Vec::from_iter(0..self.table.len() as u32);
        sort_by_ranks(&mut lines, &self.columns(&criteria));
        lines
    }

    /// Each line's rank by each criterion that tells any lines apart. Lines are taken a few at a time, so that an
    /// entry is fetched from memory only once.
    fn columns(&self, criteria: &[Criterion]) -> Vec<Vec<u64>> {
        const BLOCK: usize = 256;
        let count = self.table.len();
        let mut columns = Vec::from_iter(criteria.iter().map(|criterion| (criterion, Vec::new())));
        let mut ranks = Vec::new();
        for start in (0..count).step_by(BLOCK) {
            for (criterion, column) in &mut columns {
                ranks.clear();
                ranks.extend((start..count.min(start + BLOCK)).map(|line| self.rank(criterion, line as u32)));
                // A column stays one rank long for as long as all its ranks are the same.
                if column.is_empty() {
                    column.push(ranks[0]);
                }
                if column.len() > 1 || ranks.iter().any(|&rank| rank != column[0]) {
                    column.resize(start, column[0]);
                    column.extend(&ranks);
                }
            }
        }
        columns.into_iter().map(|(_, column)| column).filter(|column| column.len() > 1).collect()
    }
}

/// Packs the first ranks of each line into one number with the line, and sorts those. Sorting millions of
/// lines by comparison would miss the cache at every step.
fn sort_by_ranks(lines: &mut [u32], columns: &[Vec<u64>]) {
    const FEW: usize = 8;
    if lines.len() <= FEW {
        let ranks = |&line: &u32| columns.iter().map(move |column| column[line as usize]);
        return lines.sort_by(|one, other| ranks(one).cmp(ranks(other)));
    }
    let (mut keys, mut room, mut ranks) = (vec![0u128; lines.len()], 96, Vec::new());
    let mut rest = columns;
    while let [column, later @ ..] = rest
        && room > 0
    {
        ranks.clear();
        ranks.extend(lines.iter().map(|&line| column[line as usize]));
        let width = narrow(&mut ranks);
        let taken = width.min(room);
        for (key, rank) in keys.iter_mut().zip(&ranks) {
            *key = *key << taken | u128::from(rank >> (width - taken));
        }
        room -= taken;
        if taken == width {
            rest = later;
        }
    }
    keys.iter_mut().zip(&*lines).for_each(|(key, &line)| *key = *key << 32 | u128::from(line));
    keys.sort_unstable();
    lines.iter_mut().zip(&keys).for_each(|(line, &key)| *line = key as u32);
    let mut start = 0;
    for run in keys.chunk_by(|one, other| one >> 32 == other >> 32) {
        if run.len() > 1 && !rest.is_empty() {
            sort_by_ranks(&mut lines[start..start + run.len()], rest);
        }
        start += run.len();
    }
}

/// Makes the least of `ranks` 0, and returns how many bits the greatest then needs.
fn narrow(ranks: &mut [u64]) -> u32 {
    let least = ranks.iter().copied().min().unwrap_or(0);
    ranks.iter_mut().for_each(|rank| *rank -= least);
    u64::BITS - ranks.iter().fold(0, |all, rank| all | rank).leading_zeros()
}
