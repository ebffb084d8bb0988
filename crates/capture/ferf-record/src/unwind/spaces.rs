//! What code each live process has mapped. Memory follows the live processes, however long the run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferf_data::sideband::Body;
use ferf_data::{CpuMode, Header, Record, misc};
use ferf_machine::{Dso, Kind, Machine, Space};
use ferf_runtimes::Context;
use ferf_symbols::{Ending, JitDump, Mapped, Origin, Registers, Search, StackFrame, Unwinder, Walk};
use foldhash::HashMap;

use super::chain::MOST_FRAMES;
use super::hosts::{Host, Hosts};
use super::jit::Generated;
use crate::bundle::is_anonymous;
use crate::error::Result;
use crate::{Error, files};

/// How many files may stay open without a process, since a build runs the same few again and again.
const RECENT_FILES: usize = 256;
/// How long a file that was deleted, and that no process maps, may still take up its disk.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// The readers' [`Machine`], made to forget what has ended: each sample takes a copy of what it needs.
pub struct Spaces {
    machine: Machine,
    /// By pid, for the processes that have announced a jitdump.
    generated: HashMap<i32, Generated>,
    /// `None` unless runtimes are read.
    pub hosts: Option<Hosts>,
    /// How many times the rings have been drained.
    round: u64,
    /// The count of DSOs at which the unmapped ones are dropped.
    most_dsos: usize,
    last_sweep: Instant,
}

impl Spaces {
    pub fn new(hosts: Option<Hosts>) -> Result<Spaces> {
        // A download would hold up the ring buffers.
        let search = Search { debuginfod: None, ..Search::default() };
        let mut machine = Machine::new(Header::default(), search).map_err(Error::new)?;
        // An empty header does not say that this is the machine being recorded.
        Arc::make_mut(&mut machine.dsos.search).origin = Origin::default();
        Ok(Spaces {
            machine,
            generated: HashMap::default(),
            hosts,
            round: 0,
            most_dsos: RECENT_FILES,
            last_sweep: Instant::now(),
        })
    }

    /// The code of a process as it is now. `now` is the time on the monotonic clock, if that is known.
    pub fn code_of(&mut self, pid: i32, now: Option<u64>) -> Option<ProcessCode> {
        let context = Context { round: self.round, has_jitdump: self.generated.contains_key(&pid) };
        let generated = self.generated.get_mut(&pid).map(|generated| {
            generated.advance(self.round, now, &mut self.machine.dsos);
            &generated.functions
        });
        let generated = generated.filter(|functions| functions.iter().next().is_some());
        let (_, space) = self.machine.threads.get(pid)?;
        let host = self.hosts.as_mut().and_then(|hosts| hosts.of(pid, space));
        Some(ProcessCode { space: space.clone(), generated: generated.cloned(), host, context })
    }

    pub fn name_of(&self, tid: i32) -> Option<&Arc<[u8]>> {
        self.machine.threads.get(tid).map(|(thread, _)| &thread.comm)
    }

    /// Follows a record that is not a sample. It `is_new` unless it describes what was there before.
    pub fn apply(&mut self, record: &Record, is_new: bool) {
        let Ok(body) = record.sideband(None) else { return };
        match &body {
            Body::Mmap(map) if JitDump::is_announced_by(map.path) => {
                return self
                    .generated
                    .extend(Generated::open(map, &self.machine.dsos).map(|new| (map.pid, new)));
            }
            Body::Mmap(map) if !map.is_executable() => return,
            Body::Mmap(_) if record.cpu_mode() == CpuMode::User => {}
            Body::Comm { pid, .. } if record.misc & misc::COMM_EXEC != 0 => {
                self.forget(*pid);
                self.machine.threads.remove_process(*pid);
            }
            Body::Comm { .. } | Body::Fork(_) => {}
            Body::Exit(task) => {
                self.machine.threads.exit_now(task.tid);
                if self.machine.threads.get(task.pid).is_none() {
                    self.forget(task.pid);
                }
                return;
            }
            _ => return,
        }
        self.machine.apply(record, &body);
        if let Some(hosts) = &mut self.hosts {
            match &body {
                Body::Mmap(map) if !is_anonymous(map.path) && map.path != b"[vdso]" => {
                    if let Some((_, space)) = self.machine.threads.get(map.pid) {
                        hosts.map(map.pid, map.start, space, is_new);
                    }
                }
                Body::Fork(task) if record.misc & misc::FORK_EXEC == 0 && task.pid != task.parent_pid => {
                    hosts.fork(task.parent_pid, task.pid);
                }
                _ => {}
            }
        }
        let dsos = &mut self.machine.dsos;
        if dsos.all.len() > self.most_dsos {
            dsos.forget_unmapped(|_| true);
            self.most_dsos = 2 * dsos.all.len() + RECENT_FILES;
        }
    }

    fn forget(&mut self, pid: i32) {
        self.generated.remove(&pid);
        if let Some(hosts) = &mut self.hosts {
            hosts.forget(pid);
        }
    }

    /// Follows each draining of the rings. It closes the files that have been deleted and that no process maps.
    pub fn end_round(&mut self) {
        self.round += 1;
        if self.last_sweep.elapsed() >= SWEEP_INTERVAL {
            let is_deleted = |dso: &Dso| {
                dso.binary_if_used().is_some()
                    && dso.name().starts_with(b"/")
                    && !files::path_of(dso.name()).exists()
            };
            self.machine.dsos.forget_unmapped(is_deleted);
            self.last_sweep = Instant::now();
        }
    }
}

/// The code of one process at one moment. Later mappings leave it as it is, so any thread can unwind with it.
pub struct ProcessCode {
    space: Space,
    generated: Option<Space>,
    host: Option<Arc<Host>>,
    context: Context,
}

impl ProcessCode {
    pub fn view(&self) -> Code<'_> {
        Code {
            space: &self.space,
            generated: self.generated.as_ref(),
            host: self.host.as_ref(),
            context: self.context,
        }
    }
}

/// A view of a [`ProcessCode`].
#[derive(Clone, Copy)]
pub struct Code<'a> {
    space: &'a Space,
    /// The functions whose unwind data a jitdump has, if there are any.
    generated: Option<&'a Space>,
    pub host: Option<&'a Arc<Host>>,
    pub context: Context,
}

impl<'a> Code<'a> {
    /// Replaces `frames` with those of a copy of a stack.
    pub fn unwind(
        self,
        unwinder: &mut Unwinder,
        registers: Registers,
        stack: &[u8],
        frames: &mut Vec<StackFrame>,
    ) -> Ending {
        frames.clear();
        let leave = |walk: &mut Walk| {
            self.host?.runtimes.iter().find_map(|runtime| runtime.leave(walk, self.context))
        };
        unwinder.unwind_with(registers, stack, |address| self.at(address), MOST_FRAMES, frames, leave)
    }

    pub fn is_mapped(self, address: u64) -> bool {
        self.space.find(address).is_some()
    }

    pub fn has_unwind_data(self, address: u64) -> bool {
        matches!(self.at(address), Mapped::File(binary, offset) if binary.unwind_range(offset).is_some())
    }

    /// The same as if there were no jitdump; `None` if that would make no difference.
    pub fn without_dump(self) -> Option<Code<'a>> {
        self.generated.map(|_| Code { generated: None, ..self })
    }

    /// What the unwinder finds at `address`. A file is opened when a stack first passes through it.
    pub fn at(self, address: u64) -> Mapped<'a> {
        let Some(mapping) = self.space.find(address) else { return Mapped::Nothing };
        let dso = &mapping.file;
        let is_file = dso.kind == Kind::File && (dso.build_id().is_some() || !is_anonymous(dso.name()));
        let mapping = if is_file { Some(mapping) } else { self.generated.and_then(|it| it.find(address)) };
        let found =
            mapping.and_then(|it| Some(Mapped::File(it.file.details()?, address.wrapping_add(it.bias))));
        found.unwrap_or(Mapped::Anonymous)
    }
}
