//! Which processes host a language's runtime, and the records that define their functions.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use ferf_data::hosted::{self, Definition};
use ferf_data::write::Batch;
use ferf_data::{Attr, CpuMode};
use ferf_machine::Space;
use ferf_runtimes::{Capture, Catalog, Module, Runtime, Scratch, Setting, Thread};
use ferf_symbols::{LiveProcess, StackFrame};
use foldhash::{HashMap, HashSet};

use super::prompt::Prompt;
use crate::lock;

/// How exactly the kernel tells when a process started.
const START_ERROR: Duration = Duration::from_millis(20);

/// A process with runtimes, from its fork or `exec` to the next runtime that it loads.
pub struct Host {
    pid: i32,
    pub runtimes: Vec<Arc<dyn Runtime>>,
    /// When it started, if that was before the recording. It may have read any of its sources as early as that.
    start: Option<SystemTime>,
    /// The number of an output, and by function the time of its definition there.
    defined: Mutex<(u64, HashMap<u32, u64>)>,
}

impl Host {
    pub fn wants_captures(&self) -> bool {
        self.runtimes.iter().any(|runtime| runtime.wants_captures())
    }

    pub fn capture(&self, thread: &Thread, scratch: &mut Scratch) -> Option<Capture> {
        let mut wanting = self.runtimes.iter().filter(|runtime| runtime.wants_captures());
        wanting.find_map(|runtime| runtime.capture(thread, scratch))
    }
}

#[derive(Clone)]
struct Process {
    /// An address in its program, until that has been looked at.
    program: Option<u64>,
    is_new: bool,
    host: Option<Arc<Host>>,
}

/// Follows the live processes, in time order.
pub struct Hosts {
    setting: Setting,
    processes: HashMap<i32, Process>,
    pub prompt: Prompt,
}

impl Hosts {
    pub fn new(setting: Setting, prompt: Prompt) -> Hosts {
        Hosts { setting, processes: HashMap::default(), prompt }
    }

    /// Follows a mapping of a file's code at `start`. It `is_new` unless it was there before the recording.
    ///
    /// A program is only opened once it has a sample, unless its name promises a runtime.
    pub fn map(&mut self, pid: i32, start: u64, space: &Space, is_new: bool) {
        let Some(name) = space.find(start).map(|mapping| mapping.file.short_name()) else { return };
        let is_program = !self.processes.contains_key(&pid);
        let is_promising =
            ferf_runtimes::is_runtime_library(name) || is_program && name.starts_with(b"python");
        let program = (!is_promising).then_some(start);
        self.processes.entry(pid).or_insert(Process { program, is_new, host: None });
        if is_promising {
            self.examine(pid, start, space);
        }
    }

    pub fn fork(&mut self, parent: i32, pid: i32) {
        self.forget(pid);
        self.prompt.note_fork(pid);
        if let Some(process) = self.processes.get(&parent).cloned() {
            self.processes.insert(pid, Process { host: None, ..process });
            if let Some(host) = process.host {
                self.install(Host {
                    pid,
                    runtimes: host.runtimes.clone(),
                    start: host.start,
                    defined: Mutex::default(),
                });
            }
        }
    }

    /// Follows an `exec` or an exit.
    pub fn forget(&mut self, pid: i32) {
        if self.processes.remove(&pid).is_some_and(|process| process.host.is_some()) {
            self.prompt.forget(pid);
        }
    }

    pub fn of(&mut self, pid: i32, space: &Space) -> Option<Arc<Host>> {
        if let Some(program) = self.processes.get_mut(&pid)?.program.take() {
            self.examine(pid, program, space);
        }
        self.processes.get(&pid)?.host.clone()
    }

    fn examine(&mut self, pid: i32, start: u64, space: &Space) -> Option<()> {
        let mapping = space.find(start)?;
        let process = self.processes.get(&pid)?;
        let module = Module {
            pid,
            binary: mapping.file.binary()?,
            file_name: mapping.file.short_name(),
            start,
            offset: start.wrapping_add(mapping.bias),
            is_new: process.is_new,
        };
        let runtime = ferf_runtimes::detect(&module, &self.setting)?;
        let mut runtimes = process.host.as_ref().map_or(Vec::new(), |host| host.runtimes.clone());
        // A program that has Python linked in may load it again as a library, whose symbols then lead to the first.
        let language = |runtime: &Arc<dyn Runtime>| runtime.note().map(|(language, _)| language);
        if runtimes.iter().all(|known| language(known) != language(&runtime)) {
            runtimes.push(runtime);
            let live = if process.is_new { None } else { LiveProcess::read(pid) };
            let start = live.map(|live| live.start() + START_ERROR);
            self.install(Host { pid, runtimes, start, defined: Mutex::default() });
        }
        Some(())
    }

    fn install(&mut self, host: Host) {
        let host = Arc::new(host);
        self.prompt.add(host.pid, host.clone());
        if let Some(process) = self.processes.get_mut(&host.pid) {
            process.host = Some(host);
        }
    }
}

/// The functions that a run of samples has, by process.
#[derive(Default)]
pub struct Uses(Vec<Use>);

struct Use {
    host: Arc<Host>,
    /// That of the first sample.
    time: u64,
    functions: HashSet<u32>,
}

impl Uses {
    /// Samples must come in time order.
    pub fn add(&mut self, host: &Arc<Host>, time: u64, frames: &[StackFrame]) {
        let index = self.0.iter().rposition(|known| Arc::ptr_eq(&known.host, host)).unwrap_or_else(|| {
            self.0.push(Use { host: host.clone(), time, functions: HashSet::default() });
            self.0.len() - 1
        });
        self.0[index].functions.extend(frames.iter().filter_map(|frame| hosted::function_at(frame.pc)));
    }
}

/// Writes each definition before the first sample that needs it, both in the file and in time.
pub struct Definer {
    pub catalog: Arc<Catalog>,
    /// Those of the recording's first event.
    pub attr: Attr,
    /// How many outputs have been finished. Each has all its own definitions.
    pub output: u64,
}

impl Definer {
    pub fn define(&self, uses: Uses, out: &mut Vec<u8>) {
        for Use { host, time, functions } in uses.0 {
            let (output, defined) = &mut *lock(&host.defined);
            if std::mem::replace(output, self.output) != self.output {
                defined.clear();
            }
            let notes = host.runtimes.iter().filter_map(|runtime| runtime.note());
            let notes = notes.map(|(runtime, status)| self.catalog.number(Definition::note(runtime, status)));
            let mut batch = Batch::at(&self.attr, host.pid, time.saturating_sub(1));
            for function in functions.into_iter().chain(notes) {
                if defined.get(&function).is_none_or(|&since| time < since)
                    && let Some(definition) = self.catalog.get(function)
                {
                    defined.insert(function, time);
                    let source_time = host.start.unwrap_or_else(SystemTime::now);
                    batch.mmap(
                        CpuMode::User,
                        &hosted::mapping(host.pid, function, &definition.path(), source_time),
                    );
                }
            }
            out.extend_from_slice(batch.bytes());
        }
    }
}
