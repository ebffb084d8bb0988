//! Call trees, cut from the stacks when they are needed.

use std::cmp::Ordering;
use std::ops::Range;

use crate::Rows;
use crate::names::{Call, NONE};

/// What some samples add up to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Weight {
    pub period: u64,
    pub samples: u64,
}

impl Weight {
    fn of(chains: &[Chain]) -> Weight {
        let add = |sum: Weight, chain: &Chain| Weight {
            period: sum.period.wrapping_add(chain.weight.period),
            samples: sum.samples + chain.weight.samples,
        };
        chains.iter().fold(Weight::default(), add)
    }
}

/// The least period of a node that is kept.
#[derive(Debug, Clone, Copy)]
pub enum Threshold {
    Period(u64),
    /// A share, from 0 to 1, of what goes on below its parent.
    OfParent(f64),
}

/// A run of calls in which no chain ends and none branches off.
#[derive(Debug, Clone, Default)]
pub struct Node {
    /// For [`Rows::call`].
    pub calls: Vec<u32>,
    /// The chains that end here.
    pub own: Weight,
    /// The chains that end here or below, be they under the threshold or not.
    pub total: Weight,
    pub parent: usize,
    /// Those over the threshold, in the order that breaks ties.
    pub children: Range<usize>,
}

/// Nodes, and the least period that one at the top needs. The first is the root, and has no calls.
pub struct Tree(pub Vec<Node>, u64);

impl Tree {
    /// The children of a node, the heaviest first.
    pub fn by_weight(&self, node: usize) -> Vec<usize> {
        let mut children = Vec::from_iter(self.0[node].children.clone());
        children.sort_by_key(|&child| std::cmp::Reverse(self.0[child].total.period));
        children
    }

    /// The nodes at which chains end that are over the threshold by themselves, the heaviest first.
    pub fn ends(&self) -> Vec<usize> {
        // Backwards, this has each node after all that is below it.
        let (mut ends, mut pending) = (Vec::new(), vec![0]);
        while let Some(node) = pending.pop() {
            ends.extend((self.0[node].own.period >= self.1.max(1)).then_some(node));
            pending.extend(self.0[node].children.clone());
        }
        ends.reverse();
        ends.sort_by_key(|&node| std::cmp::Reverse(self.0[node].own.period));
        ends
    }
}

#[derive(Clone, Copy)]
struct Chain<'a> {
    calls: &'a [u32],
    weight: Weight,
    /// The call at the depth that is being split; [`NONE`] if the chain has ended.
    next: u32,
}

/// Where the chains of some entries lie.
pub struct Chains<'a> {
    profile: &'a Rows,
    /// By entry: the index into `lists`, or [`NONE`].
    numbers: Vec<u32>,
    /// A thread's share, one of its paths, and a position in that.
    lists: Vec<Vec<[u32; 3]>>,
}

impl Rows {
    /// Prepares the trees of `entries`, in one pass over all stacks.
    pub fn chains(&self, entries: impl IntoIterator<Item = u32>) -> Chains<'_> {
        let (mut numbers, mut lists) = (vec![NONE; self.entries.len()], Vec::new());
        for entry in entries {
            numbers[entry as usize] = lists.len() as u32;
            lists.push(Vec::new());
        }
        let is_needed = self.plan.stacks.are_kept && !lists.is_empty();
        for (share, paths) in (0..).zip(&self.paths).filter(|_| is_needed) {
            for (path, range) in (0..).zip(paths.bounds.windows(2)) {
                for (position, &owner) in (0u32..).zip(&paths.owners[range[0]..range[1]]) {
                    if let Some(list) = numbers.get(owner as usize).and_then(|&it| lists.get_mut(it as usize))
                    {
                        list.push([share, path, position]);
                    }
                }
            }
        }
        Chains { profile: self, numbers, lists }
    }

    /// The order of siblings of equal weight: by name, with bare addresses last.
    fn compare_calls(&self, one: u32, other: u32) -> Ordering {
        let key = |call: u32| {
            let Call { name, line, is_inlined, dso, address } = *self.call(call);
            (name == NONE, [name, line, dso].map(|text| self.text(text)), address, is_inlined)
        };
        key(one).cmp(&key(other))
    }
}

impl Chains<'_> {
    /// The tree of an entry; just a root if the entry was not prepared.
    pub fn tree(&self, entry: u32, threshold: Threshold) -> Tree {
        let mut chains = self.of(entry, |calls, position| &calls[position.max(1)..]);
        grow(&mut chains, threshold, |one, other| self.profile.compare_calls(one, other))
    }

    /// The tree that leads from an entry the other way: to its callers, if [`Chains::tree`] has its callees.
    pub fn opposite_tree(&self, entry: u32, threshold: Threshold) -> Tree {
        let chains =
            self.of(entry, |calls, position| if position == 0 { &calls[1..] } else { &calls[1..=position] });
        let reversed = Vec::from_iter(chains.iter().flat_map(|chain| chain.calls.iter().rev().copied()));
        let mut rest = &reversed[..];
        let turn = |chain: &Chain| Chain {
            calls: rest.split_off(..chain.calls.len()).unwrap_or_default(),
            ..*chain
        };
        let mut chains = Vec::from_iter(chains.iter().map(turn));
        grow(&mut chains, threshold, |one, other| self.profile.compare_calls(one, other))
    }

    /// `cut` is given each of the entry's paths, and the entry's position in it.
    fn of(&self, entry: u32, cut: fn(&[u32], usize) -> &[u32]) -> Vec<Chain<'_>> {
        let list = self.numbers.get(entry as usize).and_then(|&number| self.lists.get(number as usize));
        let chain = |&[share, path, position]: &[u32; 3]| {
            let paths = &self.profile.paths[share as usize];
            let (path, sums) = (path as usize, paths.sums[path as usize]);
            Chain {
                calls: cut(&paths.calls[paths.bounds[path]..paths.bounds[path + 1]], position as usize),
                weight: Weight { period: sums.period, samples: sums.samples },
                next: NONE,
            }
        };
        list.into_iter().flatten().map(chain).collect()
    }
}

fn grow(chains: &mut [Chain], threshold: Threshold, compare: impl Fn(u32, u32) -> Ordering) -> Tree {
    let mut nodes = vec![Node { total: Weight::of(chains), ..Node::default() }];
    // A node whose children are still to be found, its chains, and how many calls those have in common.
    let mut pending = vec![(0, chains, 0)];
    while let Some((parent, chains, depth)) = pending.pop() {
        chains.iter_mut().for_each(|chain| chain.next = chain.calls.get(depth).copied().unwrap_or(NONE));
        chains.sort_unstable_by_key(|chain| chain.next);
        let (going_on, ended) = chains.split_at_mut(chains.partition_point(|chain| chain.next != NONE));
        nodes[parent].own = Weight::of(ended);
        let least = match threshold {
            Threshold::Period(period) => period,
            Threshold::OfParent(share) => (Weight::of(going_on).period as f64 * share).ceil() as u64,
        };

        let groups = going_on
            .chunk_by_mut(|one, other| one.next == other.next)
            .map(|group| (Weight::of(group), group));
        let mut groups = Vec::from_iter(groups.filter(|(total, _)| total.period >= least));
        groups.sort_by(|one, other| compare(one.1[0].next, other.1[0].next));
        let first_child = nodes.len();
        for (total, group) in groups {
            let calls = group[1..].iter().fold(&group[0].calls[depth..], |shared, chain| {
                &shared[..shared.iter().zip(&chain.calls[depth..]).take_while(|(a, b)| a == b).count()]
            });
            pending.push((nodes.len(), group, depth + calls.len()));
            nodes.push(Node { calls: calls.to_vec(), total, parent, ..Node::default() });
        }
        nodes[parent].children = first_child..nodes.len();
    }
    Tree(nodes, if let Threshold::Period(period) = threshold { period } else { 0 })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_node_weighs_what_starts_with_its_calls(
            stacks in vec((vec(0..3u32, 1..6), 1..9u64), 0..30),
            least in 0..12u64,
        ) {
            let mut chains = Vec::from_iter(stacks.iter().map(|(calls, period)| {
                Chain { calls, weight: Weight { period: *period, samples: 1 }, next: NONE }
            }));
            let Tree(nodes, _) = grow(&mut chains, Threshold::Period(least), |one, other| one.cmp(&other));
            let period = |fits: &dyn Fn(&[u32]) -> bool| -> u64 {
                stacks.iter().filter(|stack| fits(&stack.0)).map(|stack| stack.1).sum()
            };
            let mut prefixes = vec![Vec::new()];
            for node in &nodes[1..] {
                let prefix = [&prefixes[node.parent][..], &node.calls].concat();
                prop_assert_eq!(node.total.period, period(&|calls| calls.starts_with(&prefix)));
                prop_assert_eq!(node.own.period, period(&|calls| calls == prefix));
                prop_assert!(node.total.period >= least);
                prefixes.push(prefix);
            }
            for (calls, _) in &stacks {
                prop_assert_eq!(prefixes.contains(calls), period(&|other| other.starts_with(calls)) >= least);
            }
        }
    }
}
