//! What to record, and how. The names follow `perf record`'s options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ferf_data::CpuSet;

use crate::kernel::RingOptions;
use crate::values::{self, CallGraph};
use crate::{EventList, sys};

/// How often to sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Frequency {
    Hertz(u64),
    /// The most that the kernel allows.
    Max,
}

impl Frequency {
    /// Low enough to copy a stack with each sample, and prime, so that it keeps step with no timer.
    pub const GENTLE: Frequency = Frequency::Hertz(997);
}

/// When events count, in time since the start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Delay {
    #[default]
    None,
    /// Only a control command enables them.
    Indefinite,
    For(Duration),
    /// Alternating times of enabling and disabling. The last ends the recording.
    Ranges(Vec<Duration>),
}

/// When the output is finished and a new one begun.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Switch {
    /// On SIGUSR2.
    pub signal: bool,
    pub size: Option<u64>,
    pub time: Option<Duration>,
}

/// Where control commands come from, and where they are acknowledged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ControlPath {
    Descriptors(i32, Option<i32>),
    Fifos(PathBuf, Option<PathBuf>),
}

/// Which CPUs share a recording thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Threads {
    PerCpu,
    PerCore,
    PerPackage,
    PerNode,
    /// For each thread, the CPUs that it reads and those on which it runs.
    Listed(Vec<(CpuSet, CpuSet)>),
}

/// The configuration of a PMU that writes a hardware trace to an AUX area.
#[derive(Debug, Clone)]
pub struct AuxTrace {
    /// The PMU's event type.
    pub event_type: u32,
    /// The trace format's number in perf.data.
    pub format: u32,
    /// What a decoder of that format needs to know.
    pub info: Vec<u64>,
}

/// A hardware trace that is overwritten, and kept only when it is asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Whether the end of the recording asks for it too.
    pub at_exit: bool,
    /// How many of the latest bytes to keep, if not the whole AUX area.
    pub size: Option<usize>,
}

impl std::str::FromStr for Snapshot {
    type Err = String;

    /// `[e][BYTES]`
    fn from_str(text: &str) -> Result<Snapshot, String> {
        let size = text.strip_prefix('e').unwrap_or(text);
        let bytes =
            if size.is_empty() { 0 } else { values::size(size).or_else(|_| values::integer(size))? };
        if bytes > 1 << 40 {
            return Err(format!("`{size}` is no size for a snapshot"));
        }
        Ok(Snapshot { at_exit: size != text, size: (bytes > 0).then_some(bytes as usize) })
    }
}

/// What already exists and is described at the start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Synthesis {
    pub tasks: bool,
    pub mappings: bool,
    pub cgroups: bool,
}

impl Default for Synthesis {
    fn default() -> Synthesis {
        Synthesis { tasks: true, mappings: true, cgroups: true }
    }
}

/// Everything that a [`Recorder`](crate::Recorder) and its driver can be told. The default is `perf record`'s.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The program to run, and its arguments. Without it or a target, every CPU is recorded.
    pub command: Vec<OsString>,
    /// Send the command's standard output to standard error, because something else is written there.
    pub stdout_is_taken: bool,
    pub pids: Vec<i32>,
    pub tids: Vec<i32>,
    /// Also the running processes with one of these names. With `user`, a process must fit both.
    pub names: Vec<String>,
    /// Also the running processes of this user, given by name or number.
    pub user: Option<String>,
    /// Also the children that the chosen processes already have.
    pub with_children: bool,
    /// Read the frames of Python, Java, JavaScript and .NET. That needs stacks that are unwound while recording.
    pub reads_runtimes: bool,
    /// Where the command has been told to write .NET's maps: see [`crate::MapFolder`].
    pub dotnet_maps: Option<PathBuf>,
    /// With a command or `-p`, the default event and `unwind`: account for processes that live for less than a period.
    pub sees_short_processes: bool,
    pub all_cpus: bool,
    pub cpus: Option<CpuSet>,
    /// One for each event in turn, or one for all. An empty name leaves its event unconfined.
    pub cgroups: Vec<String>,
    pub per_thread: bool,
    pub inherit: Option<bool>,

    pub events: Vec<EventList>,
    pub frequency: Option<Frequency>,
    pub strict_frequency: bool,
    pub period: Option<u64>,
    pub no_samples: bool,
    pub all_user: bool,
    pub all_kernel: bool,
    pub aux_trace: Option<AuxTrace>,
    pub snapshot: Option<Snapshot>,

    /// Further `sample_type` bits for every event.
    pub sample_fields: u64,
    pub sample_time: Option<bool>,
    pub sample_period: Option<bool>,
    pub raw_samples: bool,
    pub call_graph: Option<CallGraph>,
    pub kernel_callchains: bool,
    pub user_callchains: bool,
    /// `branch_sample_type` bits.
    pub branches: u64,
    pub user_registers: u64,
    pub interrupt_registers: u64,
    pub thread_counts: bool,
    pub running_time: bool,
    pub clock: Option<i32>,

    pub data_mappings: Option<bool>,
    pub switch_events: bool,
    /// Add what tells where threads wait and who wakes them.
    pub wall: bool,
    /// Record changes to the kernel's code, as `kcore` does.
    pub kernel_patches: bool,
    pub namespaces: bool,
    pub all_cgroups: bool,
    pub no_bpf_events: bool,
    pub no_build_id_mappings: bool,
    pub synthesis: Synthesis,
    pub synthesize_last: bool,

    /// The size of each ring buffer, a power of two.
    pub pages: Option<usize>,
    pub aux_pages: Option<usize>,
    pub no_buffering: bool,
    /// A ring buffer that holds fewer bytes is left until later.
    pub least_drain: usize,
    pub overwrite: bool,
    pub realtime_priority: Option<i32>,
    pub threads: Option<Threads>,
    /// How many writes may be in flight on another thread.
    pub background_writes: Option<usize>,

    /// `-` is standard output. The default is that too if it is a pipe, or else `perf.data`.
    pub output: Option<PathBuf>,
    pub compression: Option<i32>,
    pub max_size: Option<u64>,
    pub switch: Option<Switch>,
    pub switch_max_files: Option<usize>,
    pub timestamp_filename: bool,
    pub timestamp_boundary: bool,
    pub kcore: bool,
    pub bundle: bool,
    /// Without `bundle`: a folder whose `bundle` folder gets the binaries, while the output stays a plain file.
    pub bundle_apart: Option<PathBuf>,
    pub build_ids: Option<bool>,
    pub cache_build_ids: Option<bool>,
    pub all_build_ids: bool,
    /// perf's build-id cache.
    pub cache_directory: Option<PathBuf>,

    pub delay: Delay,
    pub control: Option<ControlPath>,
    /// Check the options and the events' names, and do no more.
    pub dry_run: bool,
}

impl Options {
    /// Whether it chooses processes or threads that already run.
    pub fn attaches(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty() || !self.names.is_empty() || self.user.is_some()
    }

    /// Whether files are kept from the moment that they are mapped.
    pub(crate) fn keeps_binaries(&self) -> bool {
        self.bundle || self.bundle_apart.is_some()
    }

    pub(crate) fn rings(&self) -> RingOptions {
        RingOptions {
            pages: self.pages,
            aux_size: self.aux_trace.as_ref().map(|_| self.aux_size()),
            overwrites_aux: self.snapshot.is_some(),
        }
    }

    /// The bytes in each AUX area.
    pub(crate) fn aux_size(&self) -> usize {
        let snapshot = self.snapshot.and_then(|snapshot| snapshot.size);
        match (self.aux_pages, snapshot) {
            (Some(pages), _) => pages * sys::page_size(),
            (None, Some(size)) => size.next_power_of_two().max(sys::page_size()),
            (None, None) if sys::may_lock_without_limit() => 4 << 20,
            (None, None) => 128 << 10,
        }
    }
}
