//! A red-black tree as in Cormen et al., chapter 13, over the indices of a sorted slice.

use super::Entry;

const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    children: [u32; 2],
    is_red: bool,
}

pub(super) struct Tree {
    /// Node `i` stands for entry `i`, so comparing indices compares entries. The last is the black
    /// sentinel that stands for every leaf, and for the root's parent.
    nodes: Vec<Node>,
    root: usize,
    nil: usize,
}

impl Tree {
    pub fn new(capacity: usize) -> Tree {
        let nil = capacity as u32;
        let nodes = vec![Node { parent: nil, children: [nil; 2], is_red: false }; capacity + 1];
        Tree { nodes, root: capacity, nil: capacity }
    }

    /// The first entry that covers `address` on the way down to it.
    pub fn find(&self, entries: &[Entry], address: u64) -> Option<usize> {
        let mut node = self.root;
        loop {
            let entry = entries.get(node)?;
            if entry.covers(address) {
                return Some(node);
            }
            node = self.child(node, usize::from(address > entry.start));
        }
    }

    pub fn insert(&mut self, mut node: usize) {
        let (mut parent, mut below) = (self.nil, self.root);
        while below != self.nil {
            parent = below;
            below = self.child(parent, usize::from(node > parent));
        }
        self.nodes[node].is_red = true;
        self.attach(parent, usize::from(node > parent), node);

        while self.is_red(self.parent(node)) {
            let mut parent = self.parent(node);
            let (grandparent, side) = (self.parent(parent), self.side(parent));
            let uncle = self.child(grandparent, 1 - side);
            self.nodes[grandparent].is_red = true;
            if self.is_red(uncle) {
                self.nodes[parent].is_red = false;
                self.nodes[uncle].is_red = false;
                node = grandparent;
                continue;
            }
            if self.side(node) != side {
                self.lower(parent, side);
                parent = node;
            }
            self.nodes[parent].is_red = false;
            self.lower(grandparent, 1 - side);
            break;
        }
        self.nodes[self.root].is_red = false;
    }

    pub fn remove(&mut self, node: usize) {
        let (left, right) = (self.child(node, LEFT), self.child(node, RIGHT));
        // The node that really leaves its place has at most one child, which moves up.
        let mut leaver = node;
        if left != self.nil && right != self.nil {
            leaver = right;
            while self.child(leaver, LEFT) != self.nil {
                leaver = self.child(leaver, LEFT);
            }
        }
        let heir = self.child(leaver, usize::from(self.child(leaver, LEFT) == self.nil));
        let (mut parent, side, was_red) = (self.parent(leaver), self.side(leaver), self.is_red(leaver));
        self.attach(parent, side, heir);
        if leaver != node {
            self.attach(self.parent(node), self.side(node), leaver);
            self.attach(leaver, LEFT, self.child(node, LEFT));
            self.attach(leaver, RIGHT, self.child(node, RIGHT));
            self.nodes[leaver].is_red = self.is_red(node);
            parent = if parent == node { leaver } else { parent };
        }
        if !was_red {
            self.restore_black_height(heir, parent, side);
        }
    }

    /// `node`, on `side` of `parent`, has one black node too few on its paths.
    fn restore_black_height(&mut self, mut node: usize, mut parent: usize, mut side: usize) {
        while parent != self.nil && !self.is_red(node) {
            let mut sibling = self.child(parent, 1 - side);
            if self.is_red(sibling) {
                self.nodes[sibling].is_red = false;
                self.nodes[parent].is_red = true;
                self.lower(parent, side);
                sibling = self.child(parent, 1 - side);
            }
            let (near, mut far) = (self.child(sibling, side), self.child(sibling, 1 - side));
            if !self.is_red(near) && !self.is_red(far) {
                self.nodes[sibling].is_red = true;
                (node, parent, side) = (parent, self.parent(parent), self.side(parent));
                continue;
            }
            if !self.is_red(far) {
                self.lower(sibling, 1 - side);
                (sibling, far) = (near, sibling);
            }
            self.nodes[sibling].is_red = self.is_red(parent);
            self.nodes[parent].is_red = false;
            self.nodes[far].is_red = false;
            self.lower(parent, side);
            return;
        }
        self.nodes[node].is_red = false;
    }

    /// Rotates `node` down to `side`; its other child takes its place.
    fn lower(&mut self, node: usize, side: usize) {
        let riser = self.child(node, 1 - side);
        self.attach(self.parent(node), self.side(node), riser);
        self.attach(node, 1 - side, self.child(riser, side));
        self.attach(riser, side, node);
    }

    fn attach(&mut self, parent: usize, side: usize, child: usize) {
        self.nodes[child].parent = parent as u32;
        if parent == self.nil {
            self.root = child;
        } else {
            self.nodes[parent].children[side] = child as u32;
        }
    }

    fn parent(&self, node: usize) -> usize {
        self.nodes[node].parent as usize
    }

    fn child(&self, node: usize, side: usize) -> usize {
        self.nodes[node].children[side] as usize
    }

    fn side(&self, node: usize) -> usize {
        usize::from(self.child(self.parent(node), RIGHT) == node)
    }

    fn is_red(&self, node: usize) -> bool {
        self.nodes[node].is_red
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Checks the colours below `node`, lists its nodes in order, and returns its black height.
    fn check(tree: &Tree, node: usize, order: &mut Vec<usize>) -> usize {
        if node == tree.nil {
            return 0;
        }
        assert!(!tree.is_red(node) || node != tree.root && !tree.is_red(tree.parent(node)));
        let left = check(tree, tree.child(node, LEFT), order);
        order.push(node);
        assert_eq!(left, check(tree, tree.child(node, RIGHT), order));
        left + usize::from(!tree.is_red(node))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn stays_ordered_and_balanced(
            arrivals in Just(Vec::from_iter(0..60usize)).prop_shuffle(),
            removals in Just(Vec::from_iter(0..60usize)).prop_shuffle(),
        ) {
            let mut tree = Tree::new(60);
            arrivals.iter().for_each(|&node| tree.insert(node));
            let mut expected = Vec::from_iter(0..60);
            for node in removals {
                tree.remove(node);
                expected.retain(|&other| other != node);
                let mut order = Vec::new();
                check(&tree, tree.root, &mut order);
                prop_assert_eq!(&order, &expected);
            }
        }
    }
}
