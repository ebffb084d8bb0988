//! The names that `--sort` and `--fields` take, and what each column needs from the samples.

use ferf_data::data_source::Aspect;
use ferf_report::source::Classes;
use ferf_report::{End, Part, Step, Sum};
use ferf_session::Arch;

/// A column of numbers that are added up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// As a share of the event's total.
    Share(Sum),
    Total(Sum),
    /// For each sample.
    Mean(Sum),
    /// A share for each class that occurs.
    Classes(Classes),
}

pub const OVERHEAD: Measure = Measure::Share(Sum::Period);
pub const CHILDREN: Measure = Measure::Share(Sum::Children);
pub const LATENCY: Measure = Measure::Share(Sum::Latency);
pub const CHILDREN_LATENCY: Measure = Measure::Share(Sum::ChildrenLatency);

/// A column that tells entries apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    /// One part, shown as it is.
    Plain(Part),
    /// One part, multiplied by the entry's number of samples.
    Summed(Part),
    Cgroup,
    SymbolOffset,
    /// A symbol and the offset into it, at one end of a branch.
    BranchAddress(End),
    /// perf adds one of these to any `--sort` that has the word "symbol".
    Ipc {
        of_branches: bool,
    },
    CodeSymbol,
    CacheLine,
    Field {
        event: usize,
        field: usize,
        raw: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Measure(Measure),
    Key(Key),
}

/// A key's name, header and meaning. `None` is one of perf's that ferf lacks.
type Named<T> = (&'static str, &'static str, Option<T>);

const fn plain(name: &'static str, header: &'static str, part: Part) -> Named<Key> {
    (name, header, Some(Key::Plain(part)))
}

/// A name may be cut short, and then stands for the first that it begins. So the order is perf's.
pub const COMMON: &[Named<Key>] = &[
    plain("pid", "    Pid:Command", Part::Tid),
    plain("tgid", "   Tgid:Command", Part::Pid),
    plain("comm", "Command", Part::Comm),
    plain("comm_nodigit", "CommandNoDigit", Part::CommWithoutDigits),
    plain("dso", "Shared Object", Part::Dso(End::Code)),
    plain("symbol", "Symbol", Part::Function(End::Code)),
    plain("parent", "Parent symbol", Part::Parent),
    plain("cpu", "CPU", Part::Cpu),
    plain("socket", "Socket", Part::Socket),
    plain("srcline", "Source:Line", Part::Line(End::Code)),
    plain("srcfile", "Source File", Part::File),
    plain("local_weight", "Local Weight", Part::Weight),
    ("weight", "Weight", Some(Key::Summed(Part::Weight))),
    plain("transaction", "Transaction                ", Part::Transaction),
    plain("trace", "Trace output", Part::Trace),
    plain("symbol_size", "Symbol size", Part::SymbolSize),
    plain("dso_size", "DSO size", Part::MappingSize),
    ("cgroup", "Cgroup", Some(Key::Cgroup)),
    ("cgroup_id", "", None),
    ("ipc_null", "IPC   [IPC Coverage]", Some(Key::Ipc { of_branches: false })),
    plain("time", "Time", Part::Time),
    plain("code_page_size", "Code Page Size", Part::CodePageSize),
    plain("local_ins_lat", "Local INSTR Latency", Part::InstructionLatency),
    ("ins_lat", "INSTR Latency", Some(Key::Summed(Part::InstructionLatency))),
    plain("local_p_stage_cyc", "Local Pipeline Stage Cycle", Part::Weight3),
    ("p_stage_cyc", "Pipeline Stage Cycle", Some(Key::Summed(Part::Weight3))),
    plain("addr", "Address", Part::Address(End::Code)),
    plain("local_retire_lat", "Local Pipeline Stage Cycle", Part::Weight3),
    ("retire_lat", "Pipeline Stage Cycle", Some(Key::Summed(Part::Weight3))),
    ("simd", "", None),
    ("type", "", None),
    ("typeoff", "", None),
    ("symoff", "Symbol Offset", Some(Key::SymbolOffset)),
    ("typecln", "", None),
    plain("parallelism", "Parallelism", Part::Parallelism),
];

pub const OF_BRANCHES: &[Named<Key>] = &[
    plain("dso_from", "Source Shared Object", Part::Dso(End::From)),
    plain("dso_to", "Target Shared Object", Part::Dso(End::To)),
    plain("symbol_from", "Source Symbol", Part::Function(End::From)),
    plain("symbol_to", "Target Symbol", Part::Function(End::To)),
    plain("mispredict", "Branch Mispredicted", Part::Prediction),
    plain("in_tx", "Branch in transaction", Part::InTransaction),
    plain("abort", "Transaction abort", Part::Aborted),
    plain("cycles", "Basic Block Cycles", Part::Cycles),
    plain("srcline_from", "From Source:Line", Part::Line(End::From)),
    plain("srcline_to", "To Source:Line", Part::Line(End::To)),
    ("ipc_lbr", "IPC   [IPC Coverage]", Some(Key::Ipc { of_branches: true })),
    ("addr_from", "Source Address", Some(Key::BranchAddress(End::From))),
    ("addr_to", "Target Address", Some(Key::BranchAddress(End::To))),
    ("callchain_branch_predicted", "", None),
    ("callchain_branch_abort", "", None),
    ("callchain_branch_cycles", "", None),
];

pub const OF_MEMORY: &[Named<Key>] = &[
    plain("symbol_daddr", "Data Symbol", Part::DataAddress),
    ("symbol_iaddr", "Code Symbol", Some(Key::CodeSymbol)),
    plain("dso_daddr", "Data Object", Part::DataDso),
    plain("locked", "Locked", Part::Source(Aspect::Lock)),
    plain("tlb", "TLB access", Part::Source(Aspect::Tlb)),
    plain("mem", "Memory access", Part::Source(Aspect::Level)),
    plain("snoop", "Snoop", Part::Source(Aspect::Snoop)),
    ("dcacheline", "Data Cacheline", Some(Key::CacheLine)),
    plain("phys_daddr", "Data Physical Address", Part::PhysicalAddress),
    plain("data_page_size", "Data Page Size", Part::DataPageSize),
    plain("blocked", "Blocked", Part::Source(Aspect::Blocked)),
];

pub const MEASURES: &[Named<Measure>] = &[
    ("overhead", "Overhead", Some(OVERHEAD)),
    ("latency", "Latency", Some(LATENCY)),
    ("overhead_sys", "sys", Some(Measure::Share(Sum::KernelPeriod))),
    ("overhead_us", "usr", Some(Measure::Share(Sum::UserPeriod))),
    ("overhead_guest_sys", "", None),
    ("overhead_guest_us", "", None),
    ("overhead_children", "Children", Some(CHILDREN)),
    ("latency_children", "Latency", Some(CHILDREN_LATENCY)),
    ("sample", "Samples", Some(Measure::Total(Sum::Samples))),
    ("period", "Period", Some(Measure::Total(Sum::Period))),
    ("weight1", "Weight1", Some(Measure::Mean(Sum::Weight))),
    ("weight2", "Weight2", Some(Measure::Mean(Sum::InstructionLatency))),
    ("weight3", "Weight3", Some(Measure::Mean(Sum::Weight3))),
    ("ins_lat", "Weight2", Some(Measure::Mean(Sum::InstructionLatency))),
    ("retire_lat", "Weight3", Some(Measure::Mean(Sum::Weight3))),
    ("p_stage_cyc", "Weight3", Some(Measure::Mean(Sum::Weight3))),
];

pub const MEASURES_OF_MEMORY: &[Named<Measure>] = &[
    ("op", "Mem Op", Some(Measure::Classes(Classes::Operation))),
    ("cache", "Cache", Some(Measure::Classes(Classes::Cache))),
    ("memory", "Memory", Some(Measure::Classes(Classes::Memory))),
    ("snoop", "Snoop", Some(Measure::Classes(Classes::Snoop))),
    ("dtlb", "D-TLB", Some(Measure::Classes(Classes::Tlb))),
];

/// The first of `table` whose name begins with `word`.
pub fn find<T: Copy>(table: &[Named<T>], word: &str) -> Option<Named<T>> {
    let begins = |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    table.iter().copied().find(|named| begins(named.0))
}

/// The latencies in a sample's weight mean different things on different machines.
pub fn header_on(arch: Arch, name: &str) -> Option<&'static str> {
    Some(match (arch, name) {
        (Arch::X86 | Arch::X86_64, "local_p_stage_cyc") => "Local Retire Latency",
        (Arch::X86 | Arch::X86_64, "p_stage_cyc") => "Retire Latency",
        (Arch::PowerPc, "local_ins_lat") => "Finish Cyc",
        (Arch::PowerPc, "ins_lat") => "Global Finish_cyc",
        (Arch::PowerPc, "local_p_stage_cyc") => "Dispatch Cyc",
        (Arch::PowerPc, "p_stage_cyc") => "Global Dispatch_cyc",
        _ => return None,
    })
}

impl Column {
    /// The parts that tell its values apart, then any that it only shows.
    pub fn parts(self) -> Vec<Part> {
        let Column::Key(key) = self else { return Vec::new() };
        match key {
            Key::Plain(part) | Key::Summed(part) => vec![part],
            Key::Cgroup => vec![Part::Cgroup, Part::CgroupName],
            Key::SymbolOffset => vec![Part::Function(End::Code), Part::Offset(End::Code)],
            Key::BranchAddress(end) => {
                vec![Part::Dso(end), Part::Address(end), Part::Function(end), Part::Offset(end)]
            }
            Key::Ipc { .. } => vec![Part::Function(End::Code)],
            Key::CodeSymbol => vec![Part::Address(End::Code), Part::Function(End::Code)],
            Key::CacheLine => vec![Part::CpuMode, Part::DataDso, Part::DataOwner, Part::DataLine],
            Key::Field { event, field, raw } => {
                vec![Part::FieldBytes { event, field }, Part::FieldText { event, field, raw }]
            }
        }
    }

    pub fn sums(self) -> Vec<Sum> {
        match self {
            Column::Measure(CHILDREN_LATENCY) => vec![Sum::ChildrenLatency, Sum::Latency],
            Column::Measure(Measure::Share(sum) | Measure::Total(sum) | Measure::Mean(sum)) => vec![sum],
            Column::Measure(Measure::Classes(classes)) => {
                (0..classes.names().len()).map(|class| Sum::Class(classes, class)).collect()
            }
            Column::Key(_) => Vec::new(),
        }
    }

    /// How it orders the output.
    pub fn steps(self) -> Vec<Step> {
        match self {
            Column::Measure(Measure::Classes(_)) => vec![Step::Sum(Sum::Period)],
            Column::Measure(_) => vec![Step::Sum(self.sums()[0])],
            Column::Key(Key::Plain(Part::Function(End::Code))) => vec![Step::Name],
            Column::Key(Key::SymbolOffset) => vec![Step::Name, Step::Part(Part::Offset(End::Code))],
            Column::Key(_) => self.parts().into_iter().map(Step::Part).collect(),
        }
    }
}
