//! The state of the recorded machine, as side-band records change it.

use std::collections::BTreeSet;
use std::sync::Arc;

use ferf_data::attr::{event_type, flag};
use ferf_data::feature::{Feature, FileBuildId, id};
use ferf_data::sideband::{Body, Mmap};
use ferf_data::{CpuMode, Event, Header, Malformed, Record, kind, misc};
use ferf_symbols::{FirstMapping, Search};
use ferf_tracepoint::TracingData;
use foldhash::{HashMap, HashSet};

use crate::{Arch, Dso, Dsos, JitSchedule, Kind, Mapping, Task, Threads, World, inode_of, jit};

/// Everything that the records so far have told of the machine.
#[derive(Default)]
pub struct Machine {
    pub world: Arc<World>,
    pub threads: Threads,
    pub dsos: Dsos,
    pub jit: JitSchedule,
    /// The processes that have called `exec` and mapped no code since. The first that they map is their program.
    starting: HashSet<i32>,
    /// By pid, the names of those whose exit was reported before that: see [`Machine::privileged_programs`].
    ended_at_start: HashMap<i32, Arc<[u8]>>,
}

impl Machine {
    pub fn new(header: Header, search: Search) -> Result<Machine, Malformed> {
        let header = Arc::new(header);
        let world = World { arch: Arch::of(&header), header: header.clone(), ..World::default() };
        let mut machine = Machine { world: Arc::new(world), threads: Threads::new(), ..Machine::default() };
        machine.dsos.search = Arc::new(search);
        header.features.build_ids().iter().for_each(|entry| machine.list_build_id(entry));
        drop(header);
        machine.note_origin();
        machine.read_tracing_data()?;
        Ok(machine)
    }

    /// Takes in a record for which [`Header::is_changed_by`] holds.
    pub fn absorb(&mut self, record: &Record, payload: &[u8]) -> Result<(), Malformed> {
        Arc::make_mut(&mut Arc::make_mut(&mut self.world).header).absorb(record, payload)?;
        match record.kind {
            kind::TRACING_DATA => return self.read_tracing_data(),
            kind::ATTR => self.match_tracepoints(),
            _ => self.note_origin(),
        }
        Ok(())
    }

    /// A thread as it is now. It comes into being if it is new.
    pub fn task(&mut self, pid: i32, tid: i32) -> Task<'_> {
        let (thread, space) = self.threads.get_or_create(pid, tid);
        Task { pid: thread.pid, tid, comm: &thread.comm, space, world: &self.world }
    }

    /// Adds an event that no record declares.
    pub fn declare(&mut self, event: Event) -> Result<(), Malformed> {
        Arc::make_mut(&mut Arc::make_mut(&mut self.world).header).events.push(event)?;
        self.match_tracepoints();
        Ok(())
    }

    /// Notes that a decoder adds these fields to the samples of all events so far.
    pub fn add_fields(&mut self, fields: u64) {
        Arc::make_mut(&mut Arc::make_mut(&mut self.world).header).events.add_fields(fields);
    }

    /// Notes what kind of machine made the recording, and whether it could be this one.
    fn note_origin(&mut self) {
        let world = Arc::make_mut(&mut self.world);
        world.arch = Arch::of(&world.header);
        note_origin(&world.header, Arc::make_mut(&mut self.dsos.search));
        self.dsos.is_64_bit = matches!(world.arch, Arch::X86_64 | Arch::AArch64);
    }

    fn read_tracing_data(&mut self) -> Result<(), Malformed> {
        let world = Arc::make_mut(&mut self.world);
        if let Some(Feature::TracingData(blob)) = world.header.features.get(id::TRACING_DATA) {
            let tracing = TracingData::parse(blob)
                .map_err(|error| Malformed::new(error).within("tracepoint formats"))?;
            world.tracing = Some(Arc::new(tracing));
        }
        world.tracepoints = Arc::default();
        self.match_tracepoints();
        Ok(())
    }

    fn match_tracepoints(&mut self) {
        let World { header, tracing, tracepoints, .. } = Arc::make_mut(&mut self.world);
        let new_events = header.events[tracepoints.len()..].iter().map(|event| {
            tracing.as_ref().filter(|_| event.attr.kind == event_type::TRACEPOINT)?.event(event.attr.config)
        });
        Arc::make_mut(tracepoints).extend(new_events);
    }

    pub fn apply(&mut self, record: &Record, body: &Body) {
        match body {
            Body::Mmap(mmap) => self.map(record, mmap),
            Body::Comm { pid, tid, name } => {
                self.threads.rename(*pid, *tid, name);
                if record.misc & misc::COMM_EXEC != 0 {
                    *self.threads.process_start(*pid, *tid) = self.time_of(record);
                    self.starting.insert(*pid);
                }
            }
            Body::Fork(task) => {
                let is_new = record.misc & misc::FORK_EXEC == 0;
                self.threads.fork(task, is_new);
                if is_new && task.pid != task.parent_pid {
                    *self.threads.process_start(task.pid, task.tid) = self.time_of(record);
                }
            }
            // A hardware trace without times is decoded at the end, when every thread has exited.
            Body::Exit(task) if !self.world.header.features.has(id::AUXTRACE) => {
                if self.starting.contains(&task.tid)
                    && let Some((thread, _)) = self.threads.get(task.tid)
                {
                    self.ended_at_start.insert(task.tid, thread.comm.clone());
                }
                self.threads.exit(task.tid, task.time)
            }
            Body::Namespaces { pid, tid, .. } => {
                self.threads.get_or_create(*pid, *tid);
            }
            Body::KernelSymbol(symbol) => {
                Arc::make_mut(&mut self.world).kernel.note_symbol(symbol, &mut self.dsos)
            }
            Body::TextPoke { address, new, .. } if self.world.trace_info.is_some() => {
                Arc::make_mut(&mut self.world).kernel.poke(*address, new)
            }
            &Body::Cgroup { id, path } if self.world.cgroups.find(id).is_none() => {
                let named = crate::space::Mapping {
                    start: id,
                    end: id.saturating_add(1),
                    bias: 0,
                    file: path.into(),
                };
                Arc::make_mut(&mut self.world).cgroups.insert(named);
            }
            Body::TimeConversion(conversion) => self.jit.conversion = Some(*conversion),
            Body::TraceInfo(info) => Arc::make_mut(&mut self.world).trace_info = Some(Arc::new(info.clone())),
            Body::BuildId(entry) => self.list_build_id(entry),
            _ => {}
        }
    }

    /// The names of the programs that the kernel stopped showing as they started, each once.
    ///
    /// It takes the events of a thread away when that runs a setuid or setgid program, or one with file capabilities.
    /// It reports that as an exit, before the program is mapped. Events of whole CPUs go on, and see the mapping.
    pub fn privileged_programs(&self) -> Vec<Vec<u8>> {
        let sees_mappings = self.world.header.events.iter().any(|event| event.attr.has(flag::MMAP));
        let unseen =
            self.ended_at_start.iter().filter(|(pid, _)| sees_mappings && self.starting.contains(pid));
        Vec::from_iter(BTreeSet::from_iter(unseen.map(|(_, name)| name.to_vec())))
    }

    /// `None` for a record without a time, such as one that the recorder made up for what already existed.
    fn time_of(&self, record: &Record) -> Option<u64> {
        let events = &self.world.header.events;
        let time = events.get(events.index_of(record).ok()??)?.time(record).ok()?;
        (time != 0 && time != u64::MAX).then_some(time)
    }

    fn map(&mut self, record: &Record, mmap: &Mmap) {
        match record.cpu_mode() {
            CpuMode::Kernel => {
                let world = Arc::make_mut(&mut self.world);
                world.kernel.map(mmap, &world.header, &mut self.dsos);
            }
            // A guest's kernel must not replace the host's.
            CpuMode::GuestKernel => {}
            _ => {
                let time = self.time_of(record);
                let process_start = *self.threads.process_start(mmap.pid, mmap.tid);
                let (thread, space) = self.threads.get_or_create(mmap.pid, mmap.tid);
                if moves_program_code(mmap, space) {
                    return;
                }
                let first = FirstMapping {
                    pid: thread.pid,
                    process_start,
                    time,
                    inode: inode_of(mmap.identity),
                    code_offset: mmap.is_executable().then_some(mmap.offset),
                    fingerprint: None,
                };
                let (file, offset) = self.dsos.mapped(mmap, first);
                if mmap.is_executable() && self.starting.remove(&mmap.pid) && file.kind == Kind::File {
                    file.program_code.get_or_init(|| offset);
                }
                let (start, end) = (mmap.start, mmap.start.saturating_add(mmap.length));
                let mapping = Mapping { start, end, bias: offset.wrapping_sub(start), file };
                if mapping.file.kind == Kind::Jit && self.jit.has_code_of(mmap.pid) {
                    jit::insert_around_functions(space, mapping);
                } else {
                    space.insert(mapping);
                }
                self.jit.announce(mmap, &self.world.header, &self.dsos.search);
            }
        }
    }

    /// Has each JIT map read again when it is next needed, since a running process adds to it.
    pub fn renew_jit_maps(&mut self) {
        let renewed = self.dsos.renew_jit_maps();
        self.replace_dsos(renewed);
    }

    /// Maps the second of each pair wherever the first is mapped.
    fn replace_dsos(&mut self, pairs: Vec<(Arc<Dso>, Arc<Dso>)>) {
        if pairs.is_empty() {
            return;
        }
        let replacements = HashMap::from_iter(pairs.into_iter().map(|(old, new)| (old.id, new)));
        for space in self.threads.spaces_mut() {
            for mapping in space.clone().iter() {
                if let Some(new) = replacements.get(&mapping.file.id) {
                    space.insert(Mapping { file: new.clone(), ..mapping.clone() });
                }
            }
        }
    }

    fn list_build_id(&mut self, entry: &FileBuildId) {
        let identified = self.dsos.list(entry);
        self.replace_dsos(identified);
        Arc::make_mut(&mut self.world).kernel.identify(entry, &mut self.dsos);
    }
}

/// Whether anonymous memory takes the place of the program's own code, as when that is moved to huge pages. The file then
/// still describes it. Not so for a library, which may have been unloaded: that leaves no record.
fn moves_program_code(mmap: &Mmap, space: &crate::Space) -> bool {
    let is_program_code = |old: &Mapping| {
        old.file.program_code.get() == Some(&old.start.wrapping_add(old.bias))
            && mmap.start.saturating_add(mmap.length) <= old.end
    };
    crate::dso::is_anonymous(mmap) && space.find(mmap.start).is_some_and(is_program_code)
}

/// Tells `search` whether the machine that `header` describes can be this one.
pub fn note_origin(header: &Header, search: &mut Search) {
    let release = header.features.text(id::OSRELEASE);
    let running = || std::fs::read("/proc/sys/kernel/osrelease").unwrap_or_default();
    let foreign = Arch::of(header) != Arch::from_name(std::env::consts::ARCH.as_bytes())
        || release.is_some_and(|release| release != running().trim_ascii());
    let own_host = || std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    let host = header.features.text(id::HOSTNAME);
    search.foreign = foreign;
    search.origin.lacks_release = release.is_none();
    search.origin.is_other_host = host.is_some_and(|host| host != own_host().trim_ascii());
}
