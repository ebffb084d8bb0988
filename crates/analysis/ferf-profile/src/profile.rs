//! The model that every format is written from.

use std::sync::Arc;

pub use ferf_stacks::Numbered;

/// The node above all stacks.
pub const ROOT: u32 = 0;

/// What a frame stands for. The page's script knows these by their numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// The name of a thread, with which every stack starts.
    Thread,
    User,
    Kernel,
    InlinedUser,
    InlinedKernel,
    /// An address where nothing is mapped.
    Unmapped,
    /// Stands in for the outer frames of a stack that was cut short.
    Cut,
    /// Ends the stack of a thread that is off the CPU.
    Wait,
}

impl Kind {
    pub fn is_inlined(self) -> bool {
        matches!(self, Kind::InlinedUser | Kind::InlinedKernel)
    }
}

/// Of several builds at one path, the one with the lowest build id stands for all.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Binary {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
}

impl Binary {
    pub fn file_name(&self) -> &[u8] {
        self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub kind: Kind,
    /// `None` for all the code of a binary that has no symbol.
    pub name: Option<Arc<[u8]>>,
    pub binary: Option<Arc<Binary>>,
    /// Where in it a frame is, if the format needs that.
    pub place: Option<Arc<Place>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Into the binary.
    pub offset: u64,
    /// The file and the line's number.
    pub line: Option<(Arc<[u8]>, u32)>,
}

impl Function {
    pub fn marker(kind: Kind, name: &[u8]) -> Function {
        Function { kind, name: Some(name.into()), binary: None, place: None }
    }

    /// The file and the number of a frame's line.
    pub fn line(&self) -> Option<(&[u8], u32)> {
        self.place.as_ref()?.line.as_ref().map(|(file, number)| (&**file, *number))
    }

    /// Its name, or else that of its binary in brackets.
    pub fn label(&self) -> String {
        let text = |name| crate::text::printable(name).into_owned();
        match (&self.name, self.binary.as_deref().map(Binary::file_name)) {
            (Some(name), _) => text(name),
            (None, Some(file @ [b'[', ..])) => text(file),
            (None, Some(file)) => format!("[{}]", text(file)),
            (None, None) => "[unknown]".into(),
        }
    }
}

/// A frame, and through its parents a stack. A parent's number is lower than its children's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: u32,
    pub function: u32,
}

/// A thread for as long as it has one name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// The child of the root that has its name.
    pub node: u32,
}

/// What is measured: one event, or the same event on each kind of core.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Series {
    /// As `--event` takes it.
    pub name: String,
    /// How many samples and waits it has.
    pub count: u64,
    /// The sum of their weights.
    pub weight: u64,
    /// Whether its weights are nanoseconds.
    pub is_time: bool,
    /// The nanoseconds between two samples of a running thread, where that is fixed.
    pub interval: Option<u64>,
}

impl Series {
    /// Its name in an output.
    pub fn label(&self) -> String {
        crate::text::without_kernel_addresses(&self.name)
    }
}

/// Which samples count as one. The order of the fields is that of a profile's cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Whether they are of the recording that the other is compared with.
    pub is_baseline: bool,
    pub series: u16,
    pub thread: u32,
    pub node: u32,
    /// The time since the first sample, shifted right by [`Profile::slice_bits`].
    pub slice: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub count: u64,
    pub weight: u64,
}

impl Cost {
    pub fn add(&mut self, other: Cost) {
        self.count += other.count;
        self.weight = self.weight.saturating_add(other.weight);
    }
}

/// Every distinct stack of a recording, and what each cost in each thread and slice of time.
#[derive(Debug)]
pub struct Profile {
    pub functions: Numbered<Function>,
    pub nodes: Vec<Node>,
    pub threads: Numbered<Thread>,
    pub series: Vec<Series>,
    /// Sorted.
    pub cells: Vec<(Key, Cost)>,
    pub slice_bits: u32,
    /// The name of each process, by its pid.
    pub processes: foldhash::HashMap<i32, Vec<u8>>,
    /// The time of the first sample.
    pub first: u64,
    /// Nanoseconds from the first sample to the last.
    pub duration: u64,
    /// The first sample's time since 1970, if the recording has a reference for its clock.
    pub began: Option<u64>,
    /// The samples that the recording lost, of any event.
    pub loss: ferf_data::Loss,
    pub is_comparison: bool,
    /// In a comparison of many runs, the functions whose change exceeds the noise.
    pub changed: Option<Vec<String>>,
}

impl Profile {
    pub fn new() -> Profile {
        let mut functions = Numbered::default();
        let function = functions.number(Function::marker(Kind::Thread, b"all"));
        let nodes = vec![Node { parent: u32::MAX, function }];
        Profile {
            functions,
            nodes,
            threads: Numbered::default(),
            series: Vec::new(),
            cells: Vec::new(),
            slice_bits: 0,
            processes: Default::default(),
            first: 0,
            duration: 0,
            began: None,
            loss: ferf_data::Loss::default(),
            is_comparison: false,
            changed: None,
        }
    }

    /// Those that have samples, in the recording's order. A format that holds only one takes the first.
    pub fn series(&self) -> &[Series] {
        &self.series
    }

    /// Adds the first series of `other`, which is of the same recording and lies within this one's time.
    pub fn add_series(&mut self, name: &str, other: &Profile) {
        let Some(series) = other.series.first() else { return };
        let mut joined = Numbered::default();
        self.nodes.iter().for_each(|&node| _ = joined.number(node));
        let mut nodes = vec![ROOT];
        for node in &other.nodes[1..] {
            let function = self.functions.number(other.functions[node.function as usize].clone());
            nodes.push(joined.number(Node { parent: nodes[node.parent as usize], function }));
        }
        let (mut cells, last_slice) = (std::mem::take(&mut self.cells), self.duration >> self.slice_bits);
        for &(key, cost) in other.cells.iter().filter(|cell| cell.0.series == 0) {
            let thread = other.threads[key.thread as usize];
            let thread = self.threads.number(Thread { node: nodes[thread.node as usize], ..thread });
            let time = (key.slice + (other.first >> other.slice_bits)) << other.slice_bits;
            let slice =
                (time >> self.slice_bits).saturating_sub(self.first >> self.slice_bits).min(last_slice);
            cells.push((
                Key {
                    series: self.series.len() as u16,
                    thread,
                    node: nodes[key.node as usize],
                    slice,
                    ..key
                },
                cost,
            ));
        }
        self.nodes = joined.to_vec();
        self.series.push(Series { name: name.to_owned(), ..series.clone() });
        self.set_cells(cells);
    }

    /// Adds to the first series what threads of this name cost, by the kernel's count, beyond their samples.
    pub fn add_unsampled(&mut self, name: &[u8], weight: u64) {
        let Some(series) = self.series.first_mut() else { return };
        series.weight = series.weight.saturating_add(weight);
        let mut child = |parent, kind, name: &[u8]| {
            let node = Node { parent, function: self.functions.number(Function::marker(kind, name)) };
            self.nodes.iter().position(|known| *known == node).unwrap_or_else(|| {
                self.nodes.push(node);
                self.nodes.len() - 1
            }) as u32
        };
        let root = child(ROOT, Kind::Thread, name);
        let node = child(root, Kind::Unmapped, b"[not sampled]");
        let namesake = self.threads.iter().find(|thread| thread.node == root).copied();
        let thread = self.threads.number(namesake.unwrap_or(Thread { pid: 0, tid: 0, node: root }));
        // When it was spent is not known, so it is spread evenly. In one slice it would dwarf the timeline.
        let slices = 1 + self.cells.iter().map(|(key, _)| key.slice).max().unwrap_or(0);
        let until = |slice| (u128::from(weight) * u128::from(slice) / u128::from(slices)) as u64;
        let mut cells = std::mem::take(&mut self.cells);
        for slice in 0..slices {
            let cost = Cost { count: 0, weight: until(slice + 1) - until(slice) };
            if cost.weight != 0 {
                cells.push((Key { is_baseline: false, series: 0, thread, node, slice }, cost));
            }
        }
        self.set_cells(cells);
    }

    /// Makes the last series the first.
    pub fn lead_with_last_series(&mut self) {
        self.series.rotate_right(1);
        let (mut cells, count) = (std::mem::take(&mut self.cells), self.series.len() as u16);
        cells.iter_mut().for_each(|(key, _)| key.series = (key.series + 1) % count);
        self.set_cells(cells);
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
                costs[key.node as usize].add(*cost);
            }
        }
        costs
    }

    /// Takes cells in any order, and adds up those with the same key.
    pub fn set_cells(&mut self, mut cells: Vec<(Key, Cost)>) {
        cells.sort_unstable_by_key(|cell| cell.0);
        cells.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            if is_same {
                kept.1.add(next.1);
            }
            is_same
        });
        self.cells = cells;
    }
}
