//! All that two lines are compared by, packed into a few words for each. A comparison that gathers it from the
//! entries misses the cache a dozen times, and a million lines took six times as long that way.

use std::cmp::Ordering;

use super::criteria::{Criterion, Ranker, is_address};
use crate::Part;
use crate::names::NONE;

/// How some of a line's words are compared.
#[derive(Clone, Copy)]
enum Rule {
    /// One word, with the ranks of as many criteria as fit.
    Ranks,
    /// One word: a thread, and a rank that counts only within it.
    Depth,
    /// One word, compared by the sign of the difference.
    Address,
    /// Four words: the ranks of the binary and the name, whether it is inlined or bare, its start and its end.
    Function,
}

const INLINED: u64 = 1;
const BARE: u64 = 2;

pub(super) struct Keys {
    rules: Vec<Rule>,
    words: Vec<u64>,
    stride: usize,
}

fn by_difference(one: u64, other: u64) -> Ordering {
    0.cmp(&(other.wrapping_sub(one) as i64))
}

fn compare_functions(one: &[u64], other: &[u64]) -> Ordering {
    if one[1] & other[1] & BARE != 0 {
        return by_difference(one[2], other[2]);
    }
    let is_by_name = (one[1] | other[1]) & INLINED != 0;
    (one[0] >> 32, one[1] & BARE)
        .cmp(&(other[0] >> 32, other[1] & BARE))
        .then(if is_by_name { other[0].cmp(&one[0]) } else { Ordering::Equal })
        .then(by_difference(one[2], other[2]))
        .then(one[3].cmp(&other[3]))
}

impl Keys {
    /// For every line of the ranker's table.
    pub fn new(ranker: &Ranker, criteria: &[Criterion]) -> Keys {
        let (profile, lines) = (ranker.profile, 0..ranker.table.len() as u32);
        let origin = |line: u32| profile.origin(ranker.table.lead(line as usize));
        let (mut rules, mut columns, mut room) = (Vec::new(), Vec::<Vec<u64>>::new(), 0);
        for criterion in criteria {
            let column = |word: &dyn Fn(u32) -> u64| Vec::from_iter(lines.clone().map(word));
            let (rule, added) = match *criterion {
                Criterion::Depth => {
                    let word = |line| {
                        u64::from(origin(line).thread) << 32 | ranker.rank(criterion, line) & 0xffff_ffff
                    };
                    (Rule::Depth, vec![column(&word)])
                }
                Criterion::Part(Part::Function(end), position) => {
                    let function = |line| profile.function(ranker.value(line, position) as u32);
                    let dso =
                        |line| if ranker.is_by_dso(end) { ranker.ranks.text(origin(line).dso) } else { 0 };
                    let words = [
                        column(&|line| dso(line) << 32 | ranker.ranks.text(function(line).name)),
                        column(&|line| {
                            if function(line).name == NONE { BARE } else { function(line).is_inlined.into() }
                        }),
                        column(&|line| function(line).start),
                        column(&|line| function(line).end),
                    ];
                    (Rule::Function, words.into())
                }
                Criterion::Part(part, position) if is_address(part) => {
                    (Rule::Address, vec![column(&|line| ranker.value(line, position))])
                }
                _ => {
                    let mut ranks = column(&|line| ranker.rank(criterion, line));
                    let width = narrow(&mut ranks);
                    if let Some(last) = columns.last_mut().filter(|_| width < room) {
                        last.iter_mut().zip(ranks).for_each(|(word, rank)| *word = *word << width | rank);
                        room -= width;
                    } else {
                        rules.push(Rule::Ranks);
                        columns.push(ranks);
                        room = u64::BITS - width;
                    }
                    continue;
                }
            };
            rules.push(rule);
            columns.extend(added);
            room = 0;
        }
        let words = lines.flat_map(|line| columns.iter().map(move |column| column[line as usize])).collect();
        Keys { rules, words, stride: columns.len() }
    }

    #[inline]
    pub fn precedes(&self, one: u32, other: u32) -> bool {
        let [mut one, mut other] =
            [one, other].map(|line| &self.words[line as usize * self.stride..][..self.stride]);
        for rule in &self.rules {
            let (order, used) = match rule {
                Rule::Depth if one[0] >> 32 != other[0] >> 32 => (Ordering::Equal, 1),
                Rule::Ranks | Rule::Depth => (one[0].cmp(&other[0]), 1),
                Rule::Address => (by_difference(one[0], other[0]), 1),
                Rule::Function => (compare_functions(one, other), 4),
            };
            if order.is_ne() {
                return order.is_lt();
            }
            (one, other) = (&one[used..], &other[used..]);
        }
        false
    }
}

/// Makes the least of `ranks` 0, and returns how many bits the greatest then needs.
pub(super) fn narrow(ranks: &mut [u64]) -> u32 {
    let least = ranks.iter().copied().min().unwrap_or(0);
    ranks.iter_mut().for_each(|rank| *rank -= least);
    u64::BITS - ranks.iter().fold(0, |all, rank| all | rank).leading_zeros()
}
