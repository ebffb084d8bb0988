//! What one run spent where, by names that last from build to build.

use ferf_profile::{CallTree, Cost, Detail, Function, Kind, name_of, printable};
use ferf_stacks::Numbered;
use foldhash::HashMap;

/// What [`Run::of`] needs told apart.
pub const DETAIL: Detail = Detail { lines: true, ..Detail::STACKS };

/// A function at one of its lines. Names are indexes into [`Run::texts`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub name: u32,
    /// The name of the file, without its folder, and the line's number.
    pub line: Option<(u32, u32)>,
}

/// The innermost frames of some samples.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Leaf {
    /// Innermost first. All but the last were inlined.
    pub frames: Vec<Frame>,
    pub caller: Option<u32>,
}

pub struct Run {
    pub(crate) texts: Vec<String>,
    /// Each leaf once.
    pub(crate) leaves: Vec<(Leaf, Cost)>,
}

impl Run {
    /// From the tree's first series.
    pub fn of(tree: &CallTree) -> Run {
        let mut texts = Numbered::<String>::default();
        let frames = frames_of(tree, &mut texts);
        let frame = |node: u32| frames[tree.nodes[node as usize].function as usize];
        let interval = tree.series.first().and_then(|series| series.measure.interval);
        let mut indexes = HashMap::<Leaf, usize>::default();
        let mut leaves = Vec::<(Leaf, Cost)>::new();
        for (node, mut cost) in (0..).zip(tree.own_costs(false)).filter(|&(_, cost)| cost != Cost::default())
        {
            let mut leaf = Leaf { frames: Vec::new(), caller: None };
            if tree.function(node).kind == Kind::Wait {
                // Its length is measured, so one long wait is as sure as the samples of a run of that length.
                cost.count = cost.count.max(interval.map_or(0, |interval| cost.weight / interval.max(1)));
                let waiter = waiter_of(tree, node);
                let label = tree.function(node).label();
                let name = waiter
                    .map_or(label.clone(), |waiter| format!("{label} in {}", name_of(tree.function(waiter))));
                leaf.frames.push(Frame {
                    name: texts.number(name),
                    line: waiter.and_then(|waiter| frame(waiter).line),
                });
            } else {
                let own =
                    tree.stack(node).take_while(|&node| tree.function(node).kind.is_inlined()).count() + 1;
                leaf.frames.extend(tree.stack(node).take(own).map(frame));
                let caller =
                    tree.stack(node).nth(own).filter(|&caller| tree.function(caller).kind == Kind::User);
                leaf.caller = caller.map(|caller| frame(caller).name);
            }
            let index = *indexes.entry(leaf).or_insert_with_key(|leaf| {
                leaves.push((leaf.clone(), Cost::default()));
                leaves.len() - 1
            });
            leaves[index].1 += cost;
        }
        Run { texts: texts.into_values(), leaves }
    }

    /// How many samples it has.
    pub(crate) fn samples(&self) -> u64 {
        self.leaves.iter().map(|(_, cost)| cost.count).sum()
    }
}

/// For each of the tree's functions.
fn frames_of(tree: &CallTree, texts: &mut Numbered<String>) -> Vec<Frame> {
    let mut frames = Vec::with_capacity(tree.functions.len());
    for places in tree.functions.chunk_by(Function::is_same_but_for_place) {
        let name = texts.number(name_of(&places[0]));
        for place in places {
            let line = place.line().map(|(path, line)| {
                let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                (texts.number(printable(file).into_owned()), line)
            });
            frames.push(Frame { name, line });
        }
    }
    frames
}

/// A wait belongs to the program's function that called the library that blocked.
fn waiter_of(tree: &CallTree, wait: u32) -> Option<u32> {
    let user = || {
        tree.stack(wait).filter(|&node| matches!(tree.function(node).kind, Kind::User | Kind::InlinedUser))
    };
    let is_library =
        |node| tree.function(node).binary.as_ref().is_some_and(|it| it.file_name().starts_with(b"lib"));
    user().find(|&node| !is_library(node)).or(user().next())
}
