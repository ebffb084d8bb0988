//! Makes the nodes of a call tree from the stacks of a profile's cells.

use ferf_session::sort_in_parallel;
use ferf_session::stack::{StackId, TextId};
use ferf_stacks::Numbered;
use foldhash::HashMap;

use crate::tree::{Node, ROOT};
use crate::{Function, Namer, Profile};

/// The nodes at the two ends of a cell's stack.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub thread: u32,
    pub leaf: u32,
}

pub(crate) struct Nodes {
    /// Sorted. The nodes number them from 1, since the root's comes before them.
    pub functions: Vec<Function>,
    /// The root comes first, and each node before its children, which are in the order of their functions.
    pub nodes: Vec<Node>,
    /// For each of [`Profile::cells`].
    pub ends: Vec<Ends>,
}

/// Nodes in the order in which they were met.
struct Trie {
    nodes: Vec<Node>,
    children: HashMap<Node, u32>,
}

impl Trie {
    /// The node that `functions` lead to from `parent`.
    #[inline]
    fn descend(&mut self, mut parent: u32, functions: &[u32]) -> u32 {
        for &function in functions {
            let node = Node { parent, function: function + 1 };
            parent = *self.children.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                self.nodes.len() as u32 - 1
            });
        }
        parent
    }
}

impl Nodes {
    pub fn of(profile: &Profile) -> Nodes {
        let tables = profile.tables();
        // Far fewer threads' names and callers differ than cells do, so those are walked once.
        let mut trunks = Numbered::<(TextId, StackId)>::default();
        let mut namer = Namer::new(tables);
        let mut trunk_of_cell = Vec::new();
        for (key, _) in profile.cells() {
            namer.add_site(key.stack.leaf);
            trunk_of_cell.push(trunks.number((key.thread.name, key.stack.callers)));
        }
        for &(name, callers) in trunks.iter() {
            namer.add_thread(name);
            tables.stack(callers).iter().for_each(|&site| namer.add_site(site));
        }
        let names = namer.finish(profile.jobs());

        let mut trie =
            Trie { nodes: vec![Node { parent: u32::MAX, function: 0 }], children: HashMap::default() };
        let walk = |&(name, callers): &(TextId, StackId)| {
            let thread = trie.descend(ROOT, &[names.thread(name)]);
            let outermost_first = tables.stack(callers).iter().rev();
            Ends {
                thread,
                leaf: outermost_first.fold(thread, |node, &site| trie.descend(node, names.site(site))),
            }
        };
        let trunks = Vec::from_iter(trunks.iter().map(walk));
        let mut ends = Vec::with_capacity(trunk_of_cell.len());
        for ((key, _), trunk) in profile.cells().zip(trunk_of_cell) {
            let trunk = trunks[trunk as usize];
            ends.push(Ends { leaf: trie.descend(trunk.leaf, names.site(key.stack.leaf)), ..trunk });
        }

        drop(trie.children);
        let numbers = in_order_of_names(&trie.nodes, profile.jobs());
        let mut nodes = trie.nodes.clone();
        for (node, &number) in trie.nodes.iter().zip(&numbers).skip(1) {
            nodes[number as usize] = Node { parent: numbers[node.parent as usize], ..*node };
        }
        for end in &mut ends {
            *end = Ends { thread: numbers[end.thread as usize], leaf: numbers[end.leaf as usize] };
        }
        Nodes { functions: names.functions, nodes, ends }
    }
}

/// The place of each node in the order of [`Nodes::nodes`]. Each parent in `nodes` comes before its children.
fn in_order_of_names(nodes: &[Node], jobs: usize) -> Vec<u32> {
    let mut sizes = vec![1; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1).rev() {
        sizes[node.parent as usize] += sizes[index];
    }
    let key = |node: &Node| u64::from(node.parent) << 32 | u64::from(node.function);
    let mut children = Vec::from_iter(nodes.iter().map(key).zip(0u32..).skip(1));
    sort_in_parallel(&mut children, jobs, &|(one, _), (other, _)| one.cmp(other));

    let mut numbers = vec![ROOT; nodes.len()];
    for siblings in children.chunk_by(|(one, _), (next, _)| one >> 32 == next >> 32) {
        let mut number = numbers[(siblings[0].0 >> 32) as usize] + 1;
        for &(_, index) in siblings {
            numbers[index as usize] = number;
            number += sizes[index as usize];
        }
    }
    numbers
}
