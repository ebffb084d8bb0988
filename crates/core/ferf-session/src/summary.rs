//! What a run saw, for the messages at its end.

use std::sync::Arc;
use std::time::Duration;

use ferf_data::sideband::{Body, TraceLosses};
use ferf_data::{Attr, BuildId, Header, Loss, Losses, Record, Warning, kind, misc};
use ferf_machine::{Dso, Image, Machine};
use ferf_symbols::{Kernel, Notice};
use ferf_tracepoint::Tracepoint;

/// Where some of a run's own time went.
#[derive(Debug, Clone, Copy)]
pub struct Stage {
    pub name: &'static str,
    /// Added up over all threads.
    pub time: Duration,
    /// Whether only one thread at a time can do this work.
    pub is_serial: bool,
}

impl Stage {
    /// Work that only one thread at a time can do.
    pub fn serial(name: &'static str, time: Duration) -> Stage {
        Stage { name, time, is_serial: true }
    }

    /// Work that is shared out among all threads.
    pub fn parallel(name: &'static str, time: Duration) -> Stage {
        Stage { name, time, is_serial: false }
    }
}

/// Counts and warnings from one run. They are values: printing them is the caller's business.
#[non_exhaustive]
pub struct Summary {
    /// The header as it stood at the end.
    pub header: Arc<Header>,
    /// What was missing from the files.
    pub warnings: Vec<Warning>,
    /// Records that came after later ones had been delivered.
    pub late_records: u64,
    /// Records and counters of events that the header lacks. They were skipped.
    pub unknown_ids: u64,
    /// The programs that the kernel stopped showing as they started, because they run with other privileges.
    pub privileged_programs: Vec<Vec<u8>>,
    /// Processes whose mappings the recorder gave up reading.
    pub map_timeouts: u64,
    /// What the kernel reported as missing from a hardware trace.
    pub trace_losses: TraceLosses,
    /// Places where a hardware trace could not be followed, if such errors were asked for.
    pub trace_errors: u64,
    /// What else kept a hardware trace from being decoded in full.
    pub trace_warnings: Vec<String>,
    /// Everything that was mapped in user space, in the order of first appearance.
    pub dsos: Vec<Arc<Dso>>,
    /// How long each part of the run took.
    pub stages: Vec<Stage>,
    losses: Losses,
    pub(crate) tracepoints: Arc<Vec<Option<Arc<Tracepoint>>>>,
    pub(crate) jit_notices: Vec<Notice>,
    pub(crate) kernel: Option<Arc<Image>>,
    pub(crate) counts: Box<[u64; Summary::KINDS]>,
}

impl Summary {
    /// One more than the highest kind of record that is taken for a newer one rather than for damage.
    pub(crate) const KINDS: usize = 256;

    pub(crate) fn new() -> Summary {
        Summary {
            header: Arc::default(),
            warnings: Vec::new(),
            late_records: 0,
            unknown_ids: 0,
            privileged_programs: Vec::new(),
            map_timeouts: 0,
            trace_losses: TraceLosses::default(),
            trace_errors: 0,
            trace_warnings: Vec::new(),
            dsos: Vec::new(),
            stages: Vec::new(),
            losses: Losses::default(),
            tracepoints: Arc::default(),
            jit_notices: Vec::new(),
            kernel: None,
            counts: Box::new([0; Summary::KINDS]),
        }
    }

    /// `attr` is that of the event that wrote the record.
    pub(crate) fn note(&mut self, record: &Record, body: &Body, attr: Option<&Attr>) {
        self.losses.note(record, body, attr);
        match body {
            Body::Mmap(_) if record.misc & misc::PROC_MAP_PARSE_TIMEOUT != 0 => self.map_timeouts += 1,
            Body::Aux { flags, .. } => self.trace_losses.note(*flags),
            Body::TraceError(_) => self.trace_errors += 1,
            _ => {}
        }
    }

    /// Keeps what the messages at the end need of the machine.
    pub(crate) fn take_machine(&mut self, machine: Machine) {
        self.header = machine.world.header.clone();
        self.tracepoints = machine.world.tracepoints.clone();
        self.kernel = machine.world.kernel.image.clone();
        // A lost record of a mapping would look the same.
        if self.count(kind::LOST) == 0 {
            self.privileged_programs = machine.privileged_programs();
        }
        self.jit_notices = machine.jit.notices;
        self.dsos = machine.dsos.all;
    }

    /// How many samples are missing from the recording, throttled ones included.
    pub fn lost(&self) -> u64 {
        self.loss().lost
    }

    /// The same, with their share and their cause.
    pub fn loss(&self) -> Loss {
        self.losses.total(self.count(kind::SAMPLE))
    }

    /// How many records of this [`kind`] were read.
    pub fn count(&self, kind: u32) -> u64 {
        self.counts.get(kind as usize).copied().unwrap_or(0)
    }

    /// The format of the event at `index`, if it is a tracepoint and the recording has its format.
    pub fn tracepoint(&self, index: usize) -> Option<&Tracepoint> {
        self.tracepoints.get(index)?.as_deref()
    }

    /// How many records were read.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The kinds of record that were skipped for being newer than we are, each with its count.
    pub fn unknown_kinds(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(*self.counts).filter(|&(kind, count)| count != 0 && kind::name(kind).is_none())
    }

    /// The kernel, if any of its addresses was looked up.
    pub fn kernel(&self) -> Option<&Kernel> {
        self.kernel.as_ref()?.get_if_used()
    }

    /// The name and recorded build id of the kernel's image and of each module.
    pub fn kernel_build_ids(&self) -> impl Iterator<Item = (&[u8], Option<BuildId>)> {
        self.kernel.iter().flat_map(|image| image.parts()).map(|(_, name, build_id)| (name, build_id))
    }

    /// What kept the binaries that were needed from having symbols. Each comes once.
    pub fn notices(&self) -> Vec<&Notice> {
        let user =
            self.dsos.iter().filter_map(|dso| dso.binary_if_used()).flat_map(|binary| binary.notices());
        let mut seen = foldhash::HashSet::default();
        self.kernel()
            .into_iter()
            .flat_map(Kernel::notices)
            .chain(user)
            .chain(&self.jit_notices)
            .filter(|notice| seen.insert(notice.to_string()))
            .collect()
    }
}
