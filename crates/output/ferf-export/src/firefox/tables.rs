//! One track's tables. Each has its own strings, functions, frames and stacks, numbered as its samples first use them.

use std::io::{self, Write};

use ferf_profile::tree::ROOT;
use ferf_profile::{CallTree, Kind};
use ferf_stacks::Numbered;
use foldhash::HashMap;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::tracks::{Track, moment};
use super::{category_of, milliseconds};
use crate::texts::Texts;

/// What all tracks are made from.
pub(super) struct Shared<'a> {
    pub tree: &'a CallTree,
    pub texts: Texts,
    /// The weight that counts as one sample.
    pub unit: u64,
    /// The nanoseconds of CPU time that a sample stands for, where its weight is no time.
    pub running: Option<u64>,
}

struct Sample {
    stack: u32,
    /// Nanoseconds since the sample before.
    delay: u64,
    weight: i32,
    /// Nanoseconds on the CPU.
    running: u64,
}

/// A row of the table of stacks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stack {
    caller: Option<u32>,
    frame: u32,
}

/// What a track knows of one of the tree's nodes.
#[derive(Clone, Copy)]
struct Met {
    row: u32,
    /// The weight of its samples that has not come to a whole unit yet.
    owed: u64,
}

#[derive(Default)]
struct Tables {
    samples: Vec<Sample>,
    stacks: Vec<Stack>,
    nodes: HashMap<u32, Met>,
    /// Only for a thread of several names, under each of which the tree has a node for the same stack.
    rows: Option<HashMap<Stack, u32>>,
    /// Each is the number of one of the tree's functions.
    frames: Numbered<u32>,
    /// Scratch space: the nodes that are about to become stacks.
    new_nodes: Vec<u32>,
}

impl Tables {
    fn of(track: &Track, shared: &Shared) -> Tables {
        let &Shared { tree, unit, .. } = shared;
        let mut order = Vec::from_iter(track.cells.iter().map(|(key, cost)| (moment(key), cost.weight)));
        order.sort_unstable_by_key(|&(moment, _)| moment);
        let is_renamed = track.cells.windows(2).any(|pair| pair[0].0.thread != pair[1].0.thread);
        let mut tables = Tables { rows: is_renamed.then(HashMap::default), ..Tables::default() };
        let mut latest_time = 0;
        for ((slice, _, node), weight) in order {
            let Some(Met { row, owed }) = tables.meet(node, shared) else { continue };
            let (stack, due) = (*row, owed.saturating_add(weight));
            *owed = due % unit;
            if due < unit {
                continue;
            }
            let is_wait = tree.function(node).kind == Kind::Wait;
            let time = slice * tree.slice_length;
            tables.samples.push(Sample {
                stack,
                delay: time - std::mem::replace(&mut latest_time, time),
                weight: (due / unit).try_into().unwrap_or(i32::MAX),
                running: if is_wait { 0 } else { shared.running.unwrap_or(weight) },
            });
        }
        tables
    }

    /// Gives the stack that ends at `leaf` a row, without the node that names its thread.
    fn meet(&mut self, leaf: u32, &Shared { tree, unit, .. }: &Shared) -> Option<&mut Met> {
        let mut caller = None;
        for node in tree.stack(leaf) {
            caller = self.nodes.get(&node).map(|met| met.row);
            if caller.is_some() || tree.nodes[node as usize].parent == ROOT {
                break;
            }
            self.new_nodes.push(node);
        }
        while let Some(node) = self.new_nodes.pop() {
            let stack = Stack { caller, frame: self.frames.number(tree.nodes[node as usize].function) };
            let next = self.stacks.len() as u32;
            let row = self.rows.as_mut().map_or(next, |rows| *rows.entry(stack).or_insert(next));
            self.stacks.extend((row == next).then_some(stack));
            self.nodes.insert(node, Met { row, owed: unit / 2 });
            caller = Some(row);
        }
        self.nodes.get_mut(&leaf)
    }
}

/// Appends `before`, and then the values as an array.
fn put<T: Serialize>(out: &mut Vec<u8>, before: &str, values: impl IntoIterator<Item = T>) -> io::Result<()> {
    out.extend_from_slice(before.as_bytes());
    Ok(serde_json::Serializer::new(out).collect_seq(values)?)
}

/// Appends `before`, and then an array that has the JSON `value` so many times.
fn put_constant(out: &mut Vec<u8>, before: &str, value: &str, count: usize) -> io::Result<()> {
    write!(out, "{before}[{}]", format!("{value},").repeat(count).trim_end_matches(','))
}

/// Appends a track's JSON object.
pub(super) fn put_track(out: &mut Vec<u8>, track: &Track, shared: &Shared) -> io::Result<()> {
    let Shared { tree, texts, .. } = shared;
    let Tables { samples, stacks, frames, .. } = Tables::of(track, shared);
    // The numbers of texts; and of each function, the indexes into those of its name and its file.
    let mut strings = Numbered::<u32>::default();
    let mut functions = Numbered::<(u32, Option<u32>)>::default();
    let function_of = |&frame: &u32| {
        let texts = texts.of_frames[frame as usize];
        let file = texts.file.map(|file| strings.number(file));
        functions.number((strings.number(texts.label), file))
    };
    let function_of_frames = Vec::from_iter(frames.iter().map(function_of));
    let frames = Vec::from_iter(frames.iter().map(|&frame| &tree.functions[frame as usize]));

    let addresses = frames.iter().map(|frame| frame.offset().map_or(-1, |offset| offset as i64));
    put(out, r#"{"frameTable":{"address":"#, addresses)?;
    put(out, r#","category":"#, frames.iter().map(|frame| category_of(frame.kind)))?;
    put_constant(out, r#","column":"#, "null", frames.len())?;
    put(out, r#","func":"#, function_of_frames)?;
    put_constant(out, r#","inlineDepth":"#, "0", frames.len())?;
    put_constant(out, r#","innerWindowID":"#, "0", frames.len())?;
    write!(out, r#","length":{}"#, frames.len())?;
    put(out, r#","line":"#, frames.iter().map(|frame| frame.line().map(|(_, line)| line)))?;
    put_constant(out, r#","nativeSymbol":"#, "null", frames.len())?;
    put(out, r#","subcategory":"#, frames.iter().map(|frame| u8::from(frame.kind.is_inlined())))?;

    put_constant(out, r#"},"funcTable":{"columnNumber":"#, "null", functions.len())?;
    put(out, r#","fileName":"#, functions.iter().map(|&(_, file)| file))?;
    put_constant(out, r#","isJS":"#, "false", functions.len())?;
    write!(out, r#","length":{}"#, functions.len())?;
    put_constant(out, r#","lineNumber":"#, "null", functions.len())?;
    put(out, r#","name":"#, functions.iter().map(|&(name, _)| name))?;
    put_constant(out, r#","relevantForJS":"#, "false", functions.len())?;
    put_constant(out, r#","resource":"#, "-1", functions.len())?;

    let time = |slice: u64| json!(milliseconds(slice * tree.slice_length));
    write!(
        out,
        concat!(
            r#"}},"isMainThread":{},"#,
            r#""markers":{{"length":0,"category":[],"data":[],"endTime":[],"name":[],"phase":[],"startTime":[]}},"#,
            r#""name":{},"nativeSymbols":{{"length":0,"address":[],"functionSize":[],"libIndex":[],"name":[]}},"#,
            r#""pausedRanges":[],"pid":"{}","processName":{},"processShutdownTime":null,"processStartupTime":{},"#,
            r#""processType":"default","registerTime":{},"#,
            r#""resourceTable":{{"length":0,"lib":[],"name":[],"host":[],"type":[]}},"#,
        ),
        track.is_main,
        json!(track.name),
        track.pid,
        json!(track.process_name),
        time(track.process_start),
        time(track.start),
    )?;

    write!(out, r#""samples":{{"length":{},"weightType":"samples""#, samples.len())?;
    put(out, r#","stack":"#, samples.iter().map(|sample| sample.stack))?;
    put(out, r#","timeDeltas":"#, samples.iter().map(|sample| milliseconds(sample.delay)))?;
    put(out, r#","weight":"#, samples.iter().map(|sample| sample.weight))?;
    put(out, r#","threadCPUDelta":"#, samples.iter().map(|sample| sample.running / 1000))?;

    write!(out, r#"}},"showMarkersInTimeline":false,"stackTable":{{"length":{}"#, stacks.len())?;
    put(out, r#","prefix":"#, stacks.iter().map(|stack| stack.caller))?;
    put(out, r#","frame":"#, stacks.iter().map(|stack| stack.frame))?;
    put(out, r#"},"stringArray":"#, strings.iter().map(|&text| &texts.all[text as usize]))?;
    write!(out, r#","tid":"{}","unregisterTime":null}}"#, track.tid)
}
