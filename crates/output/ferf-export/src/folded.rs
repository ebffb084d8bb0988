//! Folded stacks: a line for each stack, with its frames from the root and its weight.
//!
//! Parameter lists are dropped, as by the tools that fold `perf script`. Every frame and every sample's weight is kept.

use std::io::{self, Write};

use ferf_profile::tree::{Node, ROOT};
use ferf_profile::{CallTree, Cost, Detail, Function, Kind};
use ferf_stacks::Numbered;

/// What [`write`] needs told apart.
pub const DETAIL: Detail = Detail::STACKS;

/// Writes the first series, sorted by stack.
pub fn write(profile: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let tree = Tree::of(profile);
    let mut children = vec![Vec::new(); tree.nodes.len()];
    for (node, number) in tree.nodes.iter().zip(0u32..).skip(1) {
        // A stack sorts by its name, and those below it by its name and a semicolon.
        children[node.parent as usize].extend([(number, false), (number, true)]);
    }
    let name = |node: u32| tree.names[tree.nodes[node as usize].function as usize].as_bytes();
    let text = |&(node, is_below): &(u32, bool)| name(node).iter().chain(is_below.then_some(&b';'));

    // Every line is never in memory at once: those of a compiler's profile come to gigabytes.
    let (mut line, mut pending) = (Vec::new(), vec![(ROOT, true, 0)]);
    while let Some((node, is_below, length)) = pending.pop() {
        line.truncate(length);
        if node != ROOT {
            line.extend(name(node));
            line.push(if is_below { b';' } else { b' ' });
        }
        if is_below {
            let children = &mut children[node as usize];
            children.sort_unstable_by(|one, other| text(other).cmp(text(one)));
            pending.extend(children.iter().map(|&(child, is_below)| (child, is_below, line.len())));
        } else if let Some(weight) = tree.weights[node as usize] {
            writeln!(line, "{weight}")?;
            out.write_all(&line)?;
        }
    }
    Ok(())
}

/// The profile's tree with its names shortened, which makes some stacks one.
struct Tree {
    names: Numbered<String>,
    /// Each `function` is the number of a name.
    nodes: Numbered<Node>,
    weights: Vec<Option<u64>>,
}

impl Tree {
    fn of(profile: &CallTree) -> Tree {
        let (mut names, mut nodes) = (Numbered::default(), Numbered::default());
        nodes.number(profile.nodes[0]);
        // For each function, its names in other threads and in Java's.
        let mut frames = vec![[None, None]; profile.functions.len()];
        let mut places = vec![(ROOT, false)];
        for node in &profile.nodes[1..] {
            let function = &profile.functions[node.function as usize];
            let (parent, in_java) = places[node.parent as usize];
            let frames: &Vec<u32> =
                frames[node.function as usize][usize::from(in_java)].get_or_insert_with(|| {
                    frames_of(function, in_java).into_iter().map(|name| names.number(name)).collect()
                });
            let place =
                frames.iter().fold(parent, |parent, &function| nodes.number(Node { parent, function }));
            let starts_java = || function.name.as_ref().is_some_and(|name| name.starts_with(b"java"));
            places.push((place, in_java || (node.parent == ROOT && starts_java())));
        }
        let mut weights = vec![None; nodes.len()];
        for (cost, (place, _)) in profile.own_costs(false).into_iter().zip(places) {
            if cost != Cost::default() {
                let weight: &mut u64 = weights[place as usize].get_or_insert(0);
                *weight = weight.saturating_add(cost.weight);
            }
        }
        Tree { names, nodes, weights }
    }
}

/// No name holds a semicolon or a line break.
fn frames_of(function: &Function, in_java: bool) -> Vec<String> {
    let text = |name| String::from_utf8_lossy(name).replace(';', ":").replace(char::is_control, " ");
    let name = match (&function.name, &function.binary) {
        (Some(name), _) => text(name),
        (None, Some(binary)) => return vec![format!("[{}]", text(binary.file_name()))],
        (None, None) => return vec!["[unknown]".into()],
    };
    if function.kind == Kind::Thread {
        return vec![thread_name(&name)];
    }
    // A JVM's map joins a method and those inlined into it with arrows.
    let frame = |(depth, part): (usize, &str)| {
        let part = without_parameters(part);
        let part = part.strip_prefix('L').filter(|class| in_java && class.contains('/')).unwrap_or(part);
        if depth == 0 || part.contains("_[i]") { part.to_owned() } else { format!("{part}_[i]") }
    };
    let is_jitted = function.binary.as_ref().is_some_and(|binary| binary.path.starts_with(b"/tmp/perf-"));
    match in_java && is_jitted {
        true => name.trim_start().split("->").enumerate().map(frame).collect(),
        false => vec![frame((0, name.trim_start()))],
    }
}

/// The words before the first number, so that `Worker 1` and `Worker 2` are one.
fn thread_name(name: &str) -> String {
    let is_number =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'/'));
    let words =
        name.trim().split(' ').enumerate().take_while(|&(index, word)| index == 0 || !is_number(word));
    Vec::from_iter(words.map(|(_, word)| word)).join(" ").trim_end().replace(' ', "_")
}

/// Up to the first parenthesis that is in no bracket, and is no Go receiver, C++ namespace or operator.
fn without_parameters(name: &str) -> &str {
    let count = |text: &str, brackets: &[char]| text.matches(brackets).count();
    let starts_parameters = |&(before, rest): &(&str, &str)| {
        count(before, &['(', '<', '[', '{']) <= count(before, &[')', '>', ']', '}'])
            && !before.is_empty()
            && !before.ends_with('.')
            && !before.ends_with("operator")
            && !rest.starts_with("(anonymous namespace)")
    };
    let mut splits = name.match_indices('(').map(|(at, _)| name.split_at(at));
    splits.find(starts_parameters).map_or(name, |(before, _)| before)
}
