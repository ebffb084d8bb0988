//! The view of a profile as a tree of named functions. All is numbered in the order of names, so any number of
//! threads gives one result.

use ferf_data::Loss;
use ferf_session::sort_in_parallel;
use ferf_stacks::Numbered;
use foldhash::HashMap;

use crate::nodes::Nodes;
use crate::{Cost, Function, Kind, Profile, Series, Slicing};

/// The node above all stacks.
pub const ROOT: u32 = 0;

/// A frame, and through its parents a stack. A parent's number is lower than its children's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: u32,
    pub function: u32,
}

/// A thread for as long as it has one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// The child of the root that has its name.
    pub node: u32,
}

/// Which observations count as one. The order of the fields is that of a tree's cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Whether they are of the recording that the other is compared with.
    pub is_baseline: bool,
    pub series: u16,
    pub thread: u32,
    pub node: u32,
    /// Counts slices of [`CallTree::slice_length`] from the one that the first observation is in.
    pub slice: u64,
}

/// Every distinct stack of a profile, and what each cost in each thread and slice of time.
#[derive(Debug)]
pub struct CallTree {
    pub functions: Vec<Function>,
    pub nodes: Vec<Node>,
    pub threads: Numbered<Thread>,
    /// A format that holds only one takes the first.
    pub series: Vec<Series>,
    /// Sorted.
    pub cells: Vec<(Key, Cost)>,
    /// In nanoseconds. Without slices it is `u64::MAX`.
    pub slice_length: u64,
    /// The name of each process, by its pid.
    pub processes: HashMap<i32, Vec<u8>>,
    /// When the first slice starts, in nanoseconds on the recording's clock.
    pub origin: u64,
    /// Nanoseconds from the first observation to the last.
    pub duration: u64,
    /// The first observation's time since 1970, if the recording has a reference for its clock.
    pub began: Option<u64>,
    /// The samples that the recording lost, of any event.
    pub loss: Loss,
    pub is_comparison: bool,
    /// In a comparison of many runs, the functions whose change exceeds the noise.
    pub changed: Option<Vec<String>>,
}

impl CallTree {
    pub(crate) fn new() -> CallTree {
        CallTree {
            functions: vec![Function::marker(Kind::Thread, b"all")],
            nodes: vec![Node { parent: u32::MAX, function: 0 }],
            threads: Numbered::default(),
            series: Vec::new(),
            cells: Vec::new(),
            slice_length: u64::MAX,
            processes: HashMap::default(),
            origin: 0,
            duration: 0,
            began: None,
            loss: Loss::default(),
            is_comparison: false,
            changed: None,
        }
    }

    pub fn of(profile: &Profile) -> CallTree {
        let mut tree = CallTree { series: profile.series(), loss: profile.loss(), ..CallTree::new() };
        let start = profile.start().unwrap_or(0);
        tree.duration = profile.duration();
        tree.slice_length = profile.slice_length();
        if profile.detail().slicing != Slicing::None {
            tree.origin = start - start % tree.slice_length;
        }
        if let Some(clock) = profile.header().features.clock()
            && profile.start().is_some()
        {
            tree.began = Some(clock.wall_time.wrapping_add(start).wrapping_sub(clock.clock_time));
        }

        let Nodes { mut functions, nodes, ends } = Nodes::of(profile);
        functions.splice(..0, tree.functions);
        tree.functions = functions;
        tree.nodes = nodes;

        // Threads are numbered as they come, and then again in their order.
        let mut threads = Numbered::<Thread>::default();
        let mut first_times = Vec::new();
        let mut series_of_measure = vec![0; profile.measures().len()];
        for (number, series) in (0..).zip(&tree.series) {
            series.measures.iter().for_each(|measure| series_of_measure[measure.index()] = number);
        }
        // The last slice of the clock can end after the one that the duration ends in.
        let last_slice = tree.duration / tree.slice_length;
        let mut cells = Vec::with_capacity(ends.len());
        for ((key, cell), ends) in profile.cells().zip(ends) {
            let thread =
                threads.number(Thread { pid: key.thread.pid, tid: key.thread.tid, node: ends.thread });
            match first_times.get_mut(thread as usize) {
                Some(time) => *time = cell.first_time.min(*time),
                None => first_times.push(cell.first_time),
            }
            let named = Key {
                is_baseline: false,
                series: series_of_measure[key.measure.index()],
                thread,
                node: ends.leaf,
                slice: (key.time.saturating_sub(tree.origin) / tree.slice_length).min(last_slice),
            };
            cells.push((named, cell.cost));
        }

        let mut sorted = Vec::from_iter(threads.iter().copied().zip(first_times));
        sorted.sort_unstable();
        for (thread, time) in sorted {
            tree.threads.number(thread);
            if let Some(name) = profile.threads().last_name(thread.pid, time) {
                tree.processes.insert(thread.pid, name.to_vec());
            }
        }
        let numbers = Vec::from_iter(threads.iter().map(|&thread| tree.threads.number(thread)));
        for (key, _) in &mut cells {
            key.thread = numbers[key.thread as usize];
        }
        tree.set_cells(cells, profile.jobs());
        tree
    }

    /// A sentence about the samples that were lost, if any were.
    pub fn loss(&self) -> Option<String> {
        (self.loss.lost != 0).then(|| format!("{} while recording", self.loss))
    }

    pub fn function(&self, node: u32) -> &Function {
        &self.functions[self.nodes[node as usize].function as usize]
    }

    /// The nodes from `leaf` to the one that names the thread.
    pub fn stack(&self, leaf: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(leaf), |&node| Some(self.nodes[node as usize].parent))
            .take_while(|&node| node != ROOT)
    }

    /// What each node cost by itself in the first series.
    pub fn own_costs(&self, is_baseline: bool) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.nodes.len()];
        for (key, cost) in &self.cells {
            if key.series == 0 && key.is_baseline == is_baseline {
                costs[key.node as usize] += *cost;
            }
        }
        costs
    }

    /// Takes cells in any order, and adds up those with the same key.
    pub(crate) fn set_cells(&mut self, mut cells: Vec<(Key, Cost)>, jobs: usize) {
        // The order of keys, in two steps where their own would take five.
        let order = |key: &Key| {
            let series = u128::from(key.is_baseline) << 16 | u128::from(key.series);
            (series << 64 | u128::from(key.thread) << 32 | u128::from(key.node), key.slice)
        };
        sort_in_parallel(&mut cells, jobs, &|(one, _), (other, _)| order(one).cmp(&order(other)));
        cells.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            if is_same {
                kept.1 += next.1;
            }
            is_same
        });
        self.cells = cells;
    }
}
