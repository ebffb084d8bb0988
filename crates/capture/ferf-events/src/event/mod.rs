//! From the text of `-e` to attributes.

mod catalog;
mod generic;
pub mod intel_pt;
mod libpfm;
mod names;
mod pmu;
mod resolve;
mod source;
mod syntax;
mod tracefs;
mod vendor;

pub use catalog::{Catalog, Class, Listed};
pub use generic::name_after_fallback;
pub use names::matches;
pub use names::nearest;
pub use pmu::Pmu;
pub use resolve::set_precision;
pub use source::{Source, Timer};
pub use vendor::VendorEvent;

use ferf_data::attr::{event_type, flag, sample_type as field, software};
use ferf_data::{Attr, CpuSet};

use crate::values::CallGraph;

/// The flags that ask for side-band records. One event carries them for all.
pub const TRACKING: u64 = flag::MMAP
    | flag::MMAP2
    | flag::MMAP_DATA
    | flag::BUILD_ID
    | flag::COMM
    | flag::COMM_EXEC
    | flag::TASK
    | flag::KSYMBOL
    | flag::BPF_EVENT
    | flag::NAMESPACES
    | flag::CGROUP
    | flag::CONTEXT_SWITCH
    | flag::DEFER_OUTPUT;

/// One `-e` option.
#[derive(Debug, Clone, Default)]
pub struct EventList {
    pub text: String,
    /// Tracepoint filters, all of which must hold.
    pub filters: Vec<String>,
}

/// What of an unwound event's samples is not stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dropped {
    Stack,
    StackAndRegisters,
}

impl Dropped {
    /// Makes the attributes that were opened describe the samples that are stored.
    pub fn apply(self, attr: &mut Attr) {
        attr.sample_type &= !field::STACK_USER;
        attr.sample_stack_user = 0;
        // A stored chain that is as long as the kernel's limit is not cut unless it is marked so.
        attr.sample_max_stack = u16::MAX;
        if self == Dropped::StackAndRegisters {
            attr.sample_type &= !field::REGS_USER;
            attr.sample_regs_user = 0;
        }
    }
}

/// What an event is for. The recorder knows its own events by this, since a fallback may rename any of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// Its samples or its count.
    #[default]
    Measure,
    /// Side-band records alone. It is never disabled before the end.
    SideBand,
    /// The switches and wake-ups of `--wall` about which the kernel's frames would tell nothing.
    UserSideOfWaits,
    /// It stands for the samples that the recorder makes of blocked threads.
    WaitStacks,
}

/// One event to open.
#[derive(Debug, Clone, Default)]
pub struct Event {
    pub name: String,
    pub attr: Attr,
    pub source: Source,
    /// Whether it belongs to the group of the event before it.
    pub is_member: bool,
    /// On a leader, its group's name.
    pub group_name: String,
    /// The only CPUs on which its PMU counts.
    pub cpus: Option<CpuSet>,
    /// A tracepoint's system and name.
    pub tracepoint: Option<(String, String)>,
    pub filter: Option<String>,
    pub cgroup: Option<String>,
    pub terms: Terms,
    /// Set if the recorder unwinds its stacks.
    pub unwound: Option<Dropped>,
    /// The bytes of stack that its spare copies, if it has one. See [`Event::spare_attr`].
    pub spare_copy: Option<u32>,
    /// Whether the recorder will hardly ever be so late that it needs the spare. See [`Event::spare_stride`].
    pub rarely_needs_spare: bool,
    /// `:P`: as precise as the PMU can be.
    pub most_precise: bool,
    /// `:S`: samples hold counter values.
    pub reads_counters: bool,
    /// `:W`: the group may be split if it cannot be opened.
    pub is_weak: bool,
    pub role: Role,
    /// Opened on every CPU for every task, whatever the target.
    pub is_everywhere: bool,
    /// Its output is a hardware trace, for which it needs an AUX area.
    pub writes_trace: bool,
}

/// What an event's own terms say, overriding the options.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    pub period: Option<u64>,
    /// A period from the PMU's description of the event, which `-c` and `-F` override.
    pub suggested_period: Option<u64>,
    pub frequency: Option<u64>,
    pub time: Option<bool>,
    /// `Some(None)` is `call-graph=no`.
    pub call_graph: Option<Option<CallGraph>>,
    pub stack_size: Option<u32>,
    pub max_stack: Option<u16>,
    pub branches: Option<u64>,
    pub inherit: Option<bool>,
    pub overwrite: Option<bool>,
    /// The names of the PMU's own terms that were given.
    pub own: Vec<String>,
}

impl Event {
    /// The attributes that describe its samples as they are stored.
    pub fn stored_attr(&self) -> Attr {
        let mut attr = self.attr.clone();
        if attr.has(flag::WATERMARK) {
            attr.flags &= !flag::WATERMARK;
            attr.wakeup_events = 0;
        }
        self.unwound.inspect(|dropped| dropped.apply(&mut attr));
        attr
    }

    /// The attributes of its spare: a twin that samples the same threads with a much shorter copy of the stack.
    ///
    /// A recorder among hundreds of busy threads may wait seconds for a CPU, and a ring of whole copies is full in
    /// milliseconds. The spares write to a ring of their own, with the side-band records, which lasts that long.
    pub fn spare_attr(&self) -> Option<Attr> {
        let mut attr = Attr { sample_stack_user: self.spare_copy?, ..self.attr.clone() };
        if let stride @ 2.. = self.spare_stride() {
            attr.sample_period = attr.interval()?.saturating_mul(stride.into());
            attr.flags &= !flag::FREQ;
        }
        Some(attr)
    }

    /// Whether it copies stacks and has no spare, so that what finds no room in a ring of copies is lost.
    pub fn lacks_spare(&self) -> bool {
        self.attr.samples(field::STACK_USER) && self.spare_copy.is_none()
    }

    /// How many of its samples one of its spare's stands for.
    ///
    /// A clock's spare is a second timer, which drifts away from the first, and is stopped and started with it at each
    /// switch. At the full rate that costs a program in a virtual machine as much as the samples themselves.
    pub fn spare_stride(&self) -> u32 {
        const SPARSE: u32 = 8;
        let has_weights = self.attr.is_clock() && self.attr.samples(field::PERIOD);
        if self.rarely_needs_spare && has_weights { SPARSE } else { 1 }
    }

    /// The attributes with which it is opened. If it has a spare, that writes the side-band records.
    pub fn own_attr(&self) -> Attr {
        let handed_on = if self.spare_copy.is_some() { TRACKING | flag::INHERIT_STAT } else { 0 };
        Attr { flags: self.attr.flags & !handed_on, ..self.attr.clone() }
    }

    pub fn is_side_band(&self) -> bool {
        self.role == Role::SideBand
    }

    pub fn is_dummy(&self) -> bool {
        self.attr.is_software(software::DUMMY)
    }

    pub fn is_tracepoint(&self) -> bool {
        self.attr.kind == event_type::TRACEPOINT
    }
}

/// The events of each group, the leader first. An event in no group is a group of one.
pub fn groups(events: &[Event]) -> impl Iterator<Item = &[Event]> {
    events.chunk_by(|_, next| next.is_member)
}

/// Sets or clears `bits`.
pub fn set(word: &mut u64, bits: u64, on: bool) {
    *word = if on { *word | bits } else { *word & !bits };
}

/// The catalog of a made-up sysfs, which lasts as long as the folder.
#[cfg(test)]
pub(crate) fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Catalog) {
    let sysfs = ferf_testkit::machines::sysfs(files);
    let catalog = Catalog::at(sysfs.path());
    (sysfs, catalog)
}
