//! Sorting by insertion into a red-black tree (Cormen et al., chapter 13).
//!
//! Some of perf's comparisons are not transitive, so where an item ends up depends on which others it meets on
//! its way down such a tree. Only the same tree gives the same order.

const NIL: u32 = u32::MAX;

struct Node {
    children: [u32; 2],
    is_red: bool,
}

/// Inserts `items` in turn, each to the left of those that it `precedes`, and lists the tree from the left.
pub(crate) fn sorted<T: Copy>(items: &[T], mut precedes: impl FnMut(T, T) -> bool) -> Vec<T> {
    let (mut nodes, mut root) = (Vec::<Node>::with_capacity(items.len()), NIL);
    // The nodes above the new one, each with the side that was taken.
    let mut path: Vec<(u32, usize)> = Vec::new();
    for (new, &item) in (0..).zip(items) {
        path.clear();
        let mut at = root;
        while at != NIL {
            let side = usize::from(!precedes(item, items[at as usize]));
            path.push((at, side));
            at = nodes[at as usize].children[side];
        }
        nodes.push(Node { children: [NIL; 2], is_red: true });
        attach(&mut nodes, &mut root, path.last(), new);
        rebalance(&mut nodes, &mut root, &path);
    }

    let (mut listed, mut above, mut at) = (Vec::with_capacity(items.len()), Vec::new(), root);
    loop {
        while at != NIL {
            above.push(at);
            at = nodes[at as usize].children[0];
        }
        let Some(next) = above.pop() else { return listed };
        listed.push(items[next as usize]);
        at = nodes[next as usize].children[1];
    }
}

fn attach(nodes: &mut [Node], root: &mut u32, place: Option<&(u32, usize)>, node: u32) {
    match place {
        Some(&(parent, side)) => nodes[parent as usize].children[side] = node,
        None => *root = node,
    }
}

/// Lifts the child on `side` of `top` into its place, and returns it.
fn lift(nodes: &mut [Node], top: u32, side: usize) -> u32 {
    let child = nodes[top as usize].children[side];
    nodes[top as usize].children[side] =
        std::mem::replace(&mut nodes[child as usize].children[1 - side], top);
    child
}

/// `path` leads to a red node, whose parent may be red too.
fn rebalance(nodes: &mut [Node], root: &mut u32, mut path: &[(u32, usize)]) {
    while let [above @ .., (grandparent, outer), (parent, inner)] = path
        && nodes[*parent as usize].is_red
    {
        let uncle = nodes[*grandparent as usize].children[1 - outer];
        nodes[*grandparent as usize].is_red = true;
        if uncle != NIL && nodes[uncle as usize].is_red {
            nodes[uncle as usize].is_red = false;
            nodes[*parent as usize].is_red = false;
            path = above;
            continue;
        }
        if inner != outer {
            nodes[*grandparent as usize].children[*outer] = lift(nodes, *parent, *inner);
        }
        let top = lift(nodes, *grandparent, *outer);
        nodes[top as usize].is_red = false;
        attach(nodes, root, above.last(), top);
        break;
    }
    nodes[*root as usize].is_red = false;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_total_order_gives_a_stable_sort(items in prop::collection::vec((0..20u8, any::<u16>()), 0..200)) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            prop_assert_eq!(super::sorted(&items, |new, old| new.0 < old.0), expected);
        }
    }

    #[test]
    fn sorted_input_keeps_the_tree_shallow() {
        let (items, mut comparisons) = (Vec::from_iter(0..4096), 0);
        super::sorted(&items, |new, old| {
            comparisons += 1;
            new < old
        });
        assert!(comparisons <= 4096 * 2 * 12, "{comparisons}");
    }
}
