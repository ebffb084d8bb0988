//! Two sets of recordings in one tree.

use ferf_stacks::Numbered;
use foldhash::{HashMap, HashSet};

use crate::matching::name_of;
use crate::tree::{Key, Node, ROOT, Thread};
use crate::{CallTree, Cost, Function, Kind, Moves};

impl CallTree {
    /// The mean of `old` beside the mean of `new`, neither of which may be empty. Only the series that both have
    /// remain. `changed` names the functions whose change is known to be real.
    ///
    /// Functions match by [name](crate::matching_name), and whether or not they were inlined, since a rebuilt binary may have
    /// another path and has another build id.
    pub fn comparison(old: &[CallTree], new: &[CallTree], changed: Option<Vec<String>>) -> CallTree {
        let (mut both, all) = (CallTree::new(), || new.iter().chain(old));
        (both.is_comparison, both.changed) = (true, changed);
        all().for_each(|side| both.loss += side.loss);
        both.duration = all().map(|side| side.duration).max().unwrap_or(0);
        both.slice_length = all().map(|side| side.slice_length).max().unwrap_or(u64::MAX);
        both.series = new[0].series.clone();
        both.series.retain(|series| old[0].series.iter().any(|other| other.name == series.name));

        let renamed = renamed_thread(&old[0], &new[0]);
        let [old_names, new_names] = [old, new]
            .map(|trees| HashSet::from_iter(trees.iter().flat_map(|tree| &tree.functions).map(name_of)));
        let moves =
            Moves::between(old_names.iter().map(String::as_str), new_names.iter().map(String::as_str));
        let mut by_label = HashMap::default();
        let mut cells = Vec::new();
        let mut joined_nodes = Numbered::default();
        joined_nodes.number(both.nodes[0]);
        for (side, is_baseline) in
            new.iter().map(|side| (side, false)).chain(old.iter().map(|side| (side, true)))
        {
            let mut number = |function: &Function| {
                let function = match &renamed {
                    Some((old, new)) if function == old || function == new => &joined(old, new),
                    _ => function,
                };
                let kind = match function.kind {
                    Kind::InlinedUser => Kind::User,
                    Kind::InlinedKernel => Kind::Kernel,
                    kind => kind,
                };
                let name = match kind {
                    Kind::Thread => function.label(),
                    _ if is_baseline => moves.follow(&name_of(function)),
                    _ => name_of(function),
                };
                *by_label.entry((kind, name)).or_insert_with_key(|(_, name)| {
                    let name = Some(name.as_bytes().into());
                    both.functions.push(Function { name, place: Default::default(), ..function.clone() });
                    both.functions.len() as u32 - 1
                })
            };
            let functions: Vec<u32> = side.functions.iter().map(&mut number).collect();
            let mut nodes = vec![ROOT];
            for node in &side.nodes[1..] {
                let (parent, function) = (nodes[node.parent as usize], functions[node.function as usize]);
                nodes.push(joined_nodes.number(Node { parent, function }));
            }
            // Ids mean nothing from one run to the next.
            let by_name = |thread: &Thread| Thread { pid: 0, tid: 0, node: nodes[thread.node as usize] };
            let threads: Vec<u32> =
                side.threads.iter().map(|one| both.threads.number(by_name(one))).collect();
            let place = |name| both.series.iter().position(|series| series.name == name);
            let series: Vec<_> = side.series.iter().map(|series| place(series.name.as_str())).collect();
            cells.extend(side.cells.iter().filter_map(|&(key, cost)| {
                let key = Key {
                    is_baseline,
                    series: series[usize::from(key.series)]? as u16,
                    thread: threads[key.thread as usize],
                    node: nodes[key.node as usize],
                    slice: key.slice / (both.slice_length / side.slice_length),
                };
                Some((key, cost))
            }));
        }
        both.nodes = joined_nodes.to_vec();
        both.set_cells(cells, 1);
        for (key, cost) in &mut both.cells {
            let runs = if key.is_baseline { old.len() } else { new.len() } as u64;
            *cost = Cost { count: cost.count.div_ceil(runs), weight: cost.weight / runs };
        }
        both
    }
}

/// If each side has one thread name that the other lacks, as `app-old` and `app-new` do, the two.
fn renamed_thread(before: &CallTree, after: &CallTree) -> Option<(Function, Function)> {
    let [before, after]: [HashSet<&Function>; 2] =
        [before, after].map(|side| side.threads.iter().map(|thread| side.function(thread.node)).collect());
    match (&Vec::from_iter(before.difference(&after))[..], &Vec::from_iter(after.difference(&before))[..]) {
        (&[&old], &[&new]) => Some((old.clone(), new.clone())),
        _ => None,
    }
}

fn joined(old: &Function, new: &Function) -> Function {
    let name = format!("{} → {}", old.label(), new.label());
    Function::marker(Kind::Thread, name.as_bytes())
}
