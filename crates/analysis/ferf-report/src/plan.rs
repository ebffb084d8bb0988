//! What to tell apart, and what to add up.

use ferf_data::CpuMode;
use ferf_data::data_source::Aspect;
use ferf_profile::{Detail, Slicing};
use ferf_stacks::Grain;

use crate::callers::PathSums;
use crate::of_profile;
/// What counts as one event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Mode {
    /// A sample, for its period.
    #[default]
    Samples,
    /// Each branch in a sample's branch stack, for 1.
    Branches,
    /// A sample, for the latency of its access.
    Memory,
}

/// Which of an event's code addresses is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The sampled address, a frame of its stack, or the target of a branch.
    Code,
    From,
    To,
}

/// One fact about an event. Events whose parts are all equal share an entry.
///
/// A part's value is a number, unless it is said to be a text or a function. Those are indices, or
/// [`NONE`](crate::NONE).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Tid,
    Pid,
    /// A text.
    Comm,
    /// A text, with `<N>` for each run of digits.
    CommWithoutDigits,
    /// A text: the binary's short name.
    Dso(End),
    /// A function.
    Function(End),
    /// Into the binary.
    Offset(End),
    Address(End),
    /// A text: `file:line`.
    Line(End),
    /// A text.
    File,
    SymbolSize,
    MappingSize,
    /// A text: the first function of the stack that matches [`Stacks::parent`].
    Parent,
    Cpu,
    Socket,
    CpuMode,
    /// How many threads were running.
    Parallelism,
    /// Rounded down to [`Plan::time_quantum`].
    Time,
    Cgroup,
    /// A text.
    CgroupName,
    Transaction,
    CodePageSize,
    Weight,
    InstructionLatency,
    Weight3,
    /// A text: what a tracepoint prints.
    Trace,
    /// A text: the bytes of one field of one tracepoint event.
    FieldBytes {
        event: usize,
        field: usize,
    },
    /// A text: the field as the tracepoint prints it, or if `raw` as a plain value.
    FieldText {
        event: usize,
        field: usize,
        raw: bool,
    },
    /// 1 if the branch was predicted, 2 if it was not, and 0 if the hardware did not say.
    Prediction,
    InTransaction,
    Aborted,
    Cycles,
    DataAddress,
    /// A text.
    DataDso,
    /// The cache line, as an offset into what is mapped there.
    DataLine,
    /// The pid, where the data's memory has no file behind it; otherwise 0.
    DataOwner,
    PhysicalAddress,
    DataPageSize,
    /// The bits of the data source that belong to one aspect.
    Source(Aspect),
}

impl Part {
    /// Whether its value is the number of a text.
    pub(crate) fn is_text(self) -> bool {
        use Part::*;
        matches!(
            self,
            Comm | CommWithoutDigits
                | Dso(_)
                | Line(_)
                | File
                | Parent
                | CgroupName
                | Trace
                | DataDso
                | FieldBytes { .. }
                | FieldText { .. }
        )
    }

    /// Whether each frame of a stack has its own.
    pub(crate) fn is_of_code(self) -> bool {
        use Part::*;
        match self {
            Dso(end) | Function(end) | Offset(end) | Address(end) | Line(end) => end == End::Code,
            File | SymbolSize | MappingSize => true,
            _ => false,
        }
    }
}

/// Something that is added up for each entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sum {
    Period,
    Samples,
    /// The period of every sample that has the entry anywhere in its stack.
    Children,
    /// A thousand times the period, shared among the threads that were running.
    Latency,
    ChildrenLatency,
    KernelPeriod,
    UserPeriod,
    Weight,
    InstructionLatency,
    Weight3,
    /// The period of the accesses in one class of [`Classes`](crate::source::Classes).
    Class(crate::source::Classes, usize),
}

/// What tells the nodes of a call tree apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CallKey {
    #[default]
    Function,
    Address,
    Line,
}

/// An extended regular expression for the names of functions.
#[derive(Debug, Clone)]
pub struct Pattern(regex_lite::Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Pattern, String> {
        regex_lite::Regex::new(text).map(Pattern).map_err(|error| error.to_string())
    }

    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        self.0.is_match(&String::from_utf8_lossy(name))
    }
}

/// How stacks are read.
#[derive(Debug, Clone, Default)]
pub struct Stacks {
    /// Whether they are kept for call trees.
    pub are_kept: bool,
    /// Whether every function in a stack gets an entry.
    pub has_children: bool,
    pub starts_at_root: bool,
    pub stitches_lbr: bool,
    pub key: CallKey,
    pub parent: Option<Pattern>,
    /// Whether a sample without a parent is filtered out.
    pub needs_parent: bool,
    /// A function that matches takes the samples of all that it calls.
    pub absorbing: Option<Pattern>,
}

/// All that [`aggregate`](crate::aggregate) needs to know.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub mode: Mode,
    /// In the order in which they break ties.
    pub parts: Vec<Part>,
    /// Beyond [`Sum::Period`] and [`Sum::Samples`], which are always there.
    pub sums: Vec<Sum>,
    pub stacks: Stacks,
    /// Drops samples, frames and branches that have no symbol.
    pub hides_unresolved: bool,
    /// Filters out the entries whose symbol does not contain this.
    pub symbol_filter: Option<Vec<u8>>,
    pub full_source_path: bool,
    /// In nanoseconds.
    pub time_quantum: u64,
    /// Whether the profile keeps each sampled instruction, so that functions can be annotated.
    pub keeps_instructions: bool,
}

impl Plan {
    pub(crate) fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    /// Whether it has this part for any end.
    pub(crate) fn has_any(&self, part: fn(End) -> Part) -> bool {
        [End::Code, End::From, End::To].into_iter().any(|end| self.has(part(end)))
    }

    /// Whether the cells of a profile have all that the plan asks for.
    pub fn is_view_of_profile(&self) -> bool {
        let is_kept = |&sum: &Sum| of_profile::amount(sum, CpuMode::User, &PathSums::default()).is_some();
        self.mode == Mode::Samples
            && self.parts.iter().all(|&part| of_profile::has_part(part))
            && self.sums.iter().all(is_kept)
    }

    /// The least that tells apart all that the plan does.
    pub fn detail(&self) -> Detail {
        let grain = if self.has_any(Part::Address) || self.has(Part::MappingSize) {
            Grain::Address
        } else if self.has_any(Part::Offset)
            || self.has_any(Part::Line)
            || self.stacks.key == CallKey::Address
        {
            Grain::Offset
        } else {
            Grain::FunctionOrOffset
        };
        let lines = self.has_any(Part::Line) || self.has(Part::File) || self.stacks.key != CallKey::Function;
        let stacks = &self.stacks;
        Detail {
            stacks: self.keeps_paths() || stacks.parent.is_some(),
            sampled_sites: true,
            instructions: self.keeps_instructions,
            own_language: false,
            grain,
            lines,
            threads: self.has(Part::Tid) || self.has(Part::Pid),
            cpus: self.has(Part::Cpu) || self.has(Part::Socket),
            slicing: if self.has(Part::Time) { Slicing::Every(self.time_quantum) } else { Slicing::None },
            keeps_filtered: true,
            distributions: false,
        }
    }

    /// Whether a sample's parts or sums depend on how many threads were running.
    pub(crate) fn counts_parallelism(&self) -> bool {
        self.has(Part::Parallelism)
            || self.sums.iter().any(|sum| matches!(sum, Sum::Latency | Sum::ChildrenLatency))
    }

    /// Whether each entry's stacks are needed after the reading.
    pub(crate) fn keeps_paths(&self) -> bool {
        self.stacks.are_kept || self.stacks.has_children
    }

    /// Every sum once, with the period and the count first.
    pub(crate) fn all_sums(&self) -> Vec<Sum> {
        let mut all = vec![Sum::Period, Sum::Samples];
        for &sum in self.stacks.has_children.then_some(&Sum::Children).into_iter().chain(&self.sums) {
            if !all.contains(&sum) {
                all.push(sum);
            }
        }
        all
    }
}
