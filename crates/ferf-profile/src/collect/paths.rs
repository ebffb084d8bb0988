//! From a sample to a node of one worker's tree, whose edges are runs of functions.

use ferf_data::{CpuMode, Sample};
use ferf_session::stack::{DEFAULT_LIMIT, Frame, Tally, Walker};
use ferf_session::{Item, SpaceVersion, Task};
use ferf_symbols::Ending;
use foldhash::HashMap;

use super::Options;
use super::sites::{Run, Sites};
use crate::profile::{Kind, ROOT};

/// As many frames as `record --call-graph unwind` stores.
const DEEP_LIMIT: usize = 2048;
/// Threads that share a slot only cost each other time.
const SLOTS: usize = 64;

/// What a worker has added to its tree. Nodes are numbered from 1, in this order.
#[derive(Default)]
pub struct Growth {
    pub runs: Vec<Run>,
    /// Each node's parent and run.
    pub nodes: Vec<(u32, u32)>,
}

/// A thread's last stack. The next one mostly differs near the leaf only.
#[derive(Default)]
struct Last {
    comm: Vec<u8>,
    /// The node with the thread's name; [`ROOT`] until there is one.
    thread: u32,
    version: SpaceVersion,
    space: u64,
    /// The node that `steps` start from.
    base: u32,
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    frame: Frame,
    node: u32,
    is_unmapped: bool,
}

#[derive(Default)]
struct Edges(HashMap<(u32, u32), u32>);

impl Edges {
    #[inline]
    fn child(&mut self, parent: u32, run: u32, growth: &mut Growth) -> u32 {
        let next = self.0.len() as u32 + 1;
        *self.0.entry((parent, run)).or_insert_with(|| {
            growth.nodes.push((parent, run));
            next
        })
    }
}

pub struct Paths<'a> {
    options: &'a Options,
    limit: usize,
    walker: Walker<'a>,
    frames: Vec<Frame>,
    sites: Sites,
    edges: Edges,
    lasts: [Last; SLOTS],
}

impl<'a> Paths<'a> {
    pub fn new(options: &'a Options, stacks: &'a Tally) -> Paths<'a> {
        Paths {
            options,
            limit: options.max_stack.unwrap_or(if options.needs.is_verbatim {
                DEFAULT_LIMIT
            } else {
                DEEP_LIMIT
            }),
            walker: Walker::new(stacks),
            frames: Vec::new(),
            sites: Sites::new(),
            edges: Edges::default(),
            lasts: std::array::from_fn(|_| Last::default()),
        }
    }

    /// The node with the thread's name.
    #[inline]
    pub fn of_thread(&mut self, task: &Task, growth: &mut Growth) -> u32 {
        let slot = task.tid as usize % SLOTS;
        if self.lasts[slot].thread == ROOT || self.lasts[slot].comm != task.comm {
            self.lasts[slot].thread = self.marked(ROOT, Kind::Thread, task.comm, growth);
            task.comm.clone_into(&mut self.lasts[slot].comm);
        }
        self.lasts[slot].thread
    }

    /// Adds to a stack the frame that says why it is off the CPU.
    pub fn waiting(&mut self, leaf: u32, is_preempted: Option<bool>, growth: &mut Growth) -> u32 {
        let name: &[u8] = if is_preempted == Some(true) { b"[waiting for a CPU]" } else { b"[waiting]" };
        self.marked(leaf, Kind::Wait, name, growth)
    }

    fn marked(&mut self, parent: u32, kind: Kind, name: &[u8], growth: &mut Growth) -> u32 {
        let run = self.sites.of_marker(kind, name, &mut growth.runs);
        self.edges.child(parent, run, growth)
    }

    /// The nodes of the thread's name and of the leaf.
    #[inline]
    pub fn of_sample(&mut self, item: &Item, sample: &Sample, growth: &mut Growth) -> (u32, u32) {
        let (task, is_verbatim) = (&item.task, self.options.needs.is_verbatim);
        let (thread, slot) = (self.of_thread(task, growth), task.tid as usize % SLOTS);
        let last = &mut self.lasts[slot];
        if last.space == 0 || last.version != task.space_version() {
            last.version = task.space_version();
            last.space = self.sites.space(last.version);
            last.steps.clear();
        }
        let space = last.space;

        let ending = self.walker.stack(item, sample, self.limit, &[], &mut self.frames);
        if sample.callchain.is_none() || (self.frames.is_empty() && !is_verbatim) {
            let frame = Frame { address: sample.ip, mode: item.record.cpu_mode() };
            let site = self.sites.of_frame(
                task,
                space,
                frame,
                self.options.inlines && !is_verbatim,
                &mut growth.runs,
            );
            return (thread, self.edges.child(thread, site.run, growth));
        }
        if !is_verbatim {
            let is_lbr = item.event().is_some_and(|event| event.attr.has_branch_call_stack());
            step_back_into_calls(&mut self.frames, ending.is_none() && !is_lbr);
        }
        let is_cut = !is_verbatim && self.trim(item, ending, space, growth);
        let base = if is_cut { self.marked(thread, Kind::Cut, b"[cut short]", growth) } else { thread };

        let last = &mut self.lasts[slot];
        let same =
            last.steps.iter().zip(self.frames.iter().rev()).take_while(|(old, new)| old.frame == **new);
        let shared = if last.base == base { same.count() } else { 0 };
        last.base = base;
        last.steps.truncate(shared);
        let (mut node, mut is_unmapped) =
            last.steps.last().map_or((base, false), |step| (step.node, step.is_unmapped));
        for &frame in self.frames.iter().rev().skip(shared) {
            let site = self.sites.of_frame(task, space, frame, self.options.inlines, &mut growth.runs);
            if is_verbatim || !(is_unmapped && site.is_unmapped) {
                node = self.edges.child(node, site.run, growth);
            }
            is_unmapped = site.is_unmapped;
            last.steps.push(Step { frame, node, is_unmapped });
        }
        (thread, node)
    }

    /// Drops the outer frames that lie nowhere, and says whether the stack was cut short.
    ///
    /// The kernel follows whatever a function without a frame pointer keeps in that register.
    #[inline]
    fn trim(&mut self, item: &Item, ending: Option<Ending>, space: u64, growth: &mut Growth) -> bool {
        let kernel_limit = match item.event().map_or(0, |event| event.attr.sample_max_stack) {
            0 => DEFAULT_LIMIT,
            limit => limit.into(),
        };
        let mut is_cut = match ending {
            Some(ending) => ending != Ending::Root,
            None => self.frames.len() == kernel_limit || self.frames.len() >= self.limit,
        };
        while let Some(&frame) = self.frames.last() {
            let site = self.sites.of_frame(&item.task, space, frame, self.options.inlines, &mut growth.runs);
            if !site.is_unmapped || frame.mode != CpuMode::User || self.frames.len() == 1 {
                return is_cut && !site.is_entry;
            }
            is_cut = true;
            let kept = self.frames.iter().rposition(|&other| other != frame).map_or(1, |last| last + 1);
            self.frames.truncate(kept);
        }
        is_cut
    }
}

/// A return address is that of the instruction after a call, which often belongs to another inlined function.
/// The first frame of the kernel and that of the user were interrupted, and are exact.
#[inline]
fn step_back_into_calls(frames: &mut [Frame], user_frames_are_returns: bool) {
    let mut inner = None;
    for frame in frames {
        let is_return = inner.replace(frame.mode) == Some(frame.mode)
            && (user_frames_are_returns || frame.mode != CpuMode::User);
        frame.address = frame.address.wrapping_sub(is_return.into());
    }
}
