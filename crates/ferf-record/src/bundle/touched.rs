//! Which binaries a recording's samples touch.
//!
//! Time is ignored, so that one pass over the records in any order will do: an address counts for
//! every mapping that its process ever had there and, if that process was forked, for those of every
//! process with a sampled descendant. That can only find too much.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ferf_data::attr::{flag, sample_type};
use ferf_data::feature::{FileBuildId, id};
use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::{BuildId, CpuMode, Event, Header, Malformed, Record, Recording, context, kind, misc};
use foldhash::{HashMap, HashSet};

use crate::error::Result;

const PAGE_BITS: u32 = 12;
/// The pid under which the kernel's mappings are kept.
const KERNEL: i32 = -1;
pub const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// A file as the recording names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub path: Vec<u8>,
    pub identity: FileIdentity,
}

impl Name {
    pub fn of(map: &Mmap) -> Name {
        const ANONYMOUS: [&[u8]; 8] = [
            b"//anon",
            b"/dev/zero",
            b"/anon_hugepage",
            b"[heap]",
            b"[stack",
            b"[anon:",
            b"/SYSV",
            b"/memfd:",
        ];
        if map.path.starts_with(KERNEL_NAME) {
            Name { path: KERNEL_NAME.into(), identity: map.identity }
        } else if !matches!(map.identity, FileIdentity::BuildId(_))
            && ANONYMOUS.iter().any(|start| map.path.starts_with(start))
        {
            Name { path: format!("/tmp/perf-{}.map", map.pid).into(), identity: FileIdentity::Unknown }
        } else {
            Name { path: map.path.into(), identity: map.identity }
        }
    }

    /// Whether it is a JIT compiler's list of symbols, which stands for anonymous code.
    pub fn is_jit_map(&self) -> bool {
        self.path.starts_with(b"/tmp/perf-") && self.path.ends_with(b".map")
    }

    /// Whether it is a JIT compiler's dump, which is mapped only to announce it.
    pub fn is_jit_dump(&self) -> bool {
        let base = self.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        base.starts_with(b"jit-") && base.ends_with(b".dump")
    }
}

#[derive(Debug, Clone)]
pub struct Binary {
    pub name: Name,
    /// From its mapping or from the recording's table.
    pub build_id: Option<BuildId>,
    /// A process that mapped it; -1 for the kernel and modules.
    pub pid: i32,
}

impl Binary {
    pub fn is_kernel_code(&self) -> bool {
        self.pid == KERNEL
    }
}

/// What one pass over a recording finds.
pub struct Touched {
    /// By name.
    pub binaries: Vec<Binary>,
    /// The paths that stand for several different files.
    pub ambiguous: HashSet<Vec<u8>>,
    pub sample_times: Option<(u64, u64)>,
    /// Where the kernel's anchor symbol was.
    pub kernel_start: Option<u64>,
    /// The recording machine's kernel release.
    pub release: Option<Vec<u8>>,
}

#[derive(Default)]
struct Process {
    /// The first and last page, and the binary's index.
    mappings: Vec<(u64, u64, usize)>,
    parents: Vec<i32>,
    pages: HashSet<u64>,
    /// Its samples hold stacks or traces, which may lead anywhere.
    touches_all: bool,
}

#[derive(Default)]
struct Pass {
    processes: HashMap<i32, Process>,
    kernel_pages: HashSet<u64>,
    binaries: Vec<Binary>,
    indexes: HashMap<Name, usize>,
    table: Vec<FileBuildId>,
    sample_times: Option<(u64, u64)>,
    kernel_start: Option<u64>,
}

impl Touched {
    /// With `all`, every binary that was mapped counts as touched.
    pub fn scan(path: &Path, all: bool) -> Result<Touched> {
        let Recording { mut header, mut records, .. } = Recording::open(path)?;
        let mut pass = Pass { table: header.features.build_ids().to_vec(), ..Pass::default() };
        while let Some(found) = records.next_record()? {
            let taken = match Header::is_changed_by(found.record.kind) {
                true => header.absorb(&found.record, found.payload),
                false => pass.take(&header, &found.record),
            };
            taken.map_err(|fault| found.chunk.error(found.position, fault))?;
        }
        let release = header.features.text(id::OSRELEASE).map(<[u8]>::to_vec);
        Ok(pass.finish(all || header.features.has(id::AUXTRACE), release))
    }
}

impl Pass {
    fn take(&mut self, header: &Header, record: &Record) -> std::result::Result<(), Malformed> {
        match record.kind {
            kind::SAMPLE | kind::CALLCHAIN_DEFERRED => {
                let Some(index) = header.events.index_of(record)? else { return Ok(()) };
                self.sample(&header.events[index], record)?;
            }
            kind::MMAP | kind::MMAP2 | kind::FORK | kind::BUILD_ID => match record.sideband(None)? {
                Body::Mmap(map) if record.cpu_mode() == CpuMode::Kernel => {
                    self.map(&Mmap { pid: KERNEL, ..map })
                }
                Body::Mmap(map) if map.is_executable() => self.map(&map),
                Body::Fork(task) if task.pid != task.parent_pid && record.misc & misc::FORK_EXEC == 0 => {
                    self.processes.entry(task.pid).or_default().parents.push(task.parent_pid);
                }
                Body::BuildId(entry) => self.table.push(entry),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn map(&mut self, map: &Mmap) {
        let name = Name::of(map);
        let (mut first, mut last) =
            (map.start >> PAGE_BITS, map.start.saturating_add(map.length.max(1) - 1) >> PAGE_BITS);
        if name.path == KERNEL_NAME {
            self.kernel_start = Some(map.offset);
        }
        // kallsyms also names what lies outside the image, and a dump explains code wherever it is.
        if name.path == KERNEL_NAME || name.is_jit_dump() {
            (first, last) = (0, u64::MAX);
        }
        let index = *self.indexes.entry(name).or_insert_with_key(|name| {
            self.binaries.push(Binary { name: name.clone(), build_id: None, pid: map.pid });
            self.binaries.len() - 1
        });
        self.processes.entry(map.pid).or_default().mappings.push((first, last, index));
    }

    fn sample(&mut self, event: &Event, record: &Record) -> std::result::Result<(), Malformed> {
        if record.kind == kind::CALLCHAIN_DEFERRED {
            if let Body::DeferredCallchain { frames, .. } = record.sideband(None)? {
                let process = self.processes.entry(event.stamp(record)?.pid).or_default();
                process.pages.extend(frames.iter().map(|address| address >> PAGE_BITS));
            }
            return Ok(());
        }
        let sample = event.sample(record)?;
        if event.attr.samples(sample_type::TIME) {
            let time = sample.stamp.time;
            let (first, last) = self.sample_times.unwrap_or((time, time));
            self.sample_times = Some((first.min(time), last.max(time)));
        }
        let process = self.processes.entry(sample.stamp.pid).or_default();
        process.touches_all |= sample.user_stack.is_some();
        let mut previous = u64::MAX;
        let mut touch = |address: u64, in_kernel: bool| {
            let page = address >> PAGE_BITS;
            if std::mem::replace(&mut previous, page) != page {
                if in_kernel { &mut self.kernel_pages } else { &mut process.pages }.insert(page);
            }
        };
        let mut in_kernel = record.cpu_mode() == CpuMode::Kernel;
        touch(sample.ip, in_kernel);
        for address in sample.callchain.iter().flat_map(|chain| chain.iter()) {
            if address >= context::FIRST {
                in_kernel = address == context::KERNEL
            } else {
                touch(address, in_kernel)
            }
        }
        let branches =
            sample.branches.iter().flat_map(|stack| stack.iter()).flat_map(|branch| [branch.from, branch.to]);
        for address in branches.chain((sample.addr != 0).then_some(sample.addr)) {
            process.pages.insert(address >> PAGE_BITS);
            self.kernel_pages.extend((!event.attr.has(flag::EXCLUDE_KERNEL)).then_some(address >> PAGE_BITS));
        }
        // A tracepoint's fields may hold kernel addresses.
        if sample.raw.is_some() {
            self.kernel_pages.insert(0);
        }
        Ok(())
    }

    /// The processes from which any that `is_meant` descends. Pids are reused, so in a long recording one
    /// process can descend from all the others: they are walked once, not once for each.
    fn ancestors(&self, is_meant: fn(&Process) -> bool) -> HashSet<i32> {
        let mut pending: Vec<_> = self.processes.values().filter(|process| is_meant(process)).collect();
        let mut found = HashSet::default();
        while let Some(process) = pending.pop() {
            let new = process.parents.iter().filter(|&&parent| found.insert(parent));
            pending.extend(new.filter_map(|parent| self.processes.get(parent)));
        }
        found
    }

    fn finish(mut self, all: bool, release: Option<Vec<u8>>) -> Touched {
        self.processes.entry(KERNEL).or_default().pages = std::mem::take(&mut self.kernel_pages);
        let mut is_touched = vec![all; self.binaries.len()];
        let lend_pages = self.ancestors(|process| !process.pages.is_empty());
        let lend_all = self.ancestors(|process| process.touches_all);
        let forked = self.processes.values().filter(|process| !process.parents.is_empty());
        let inherited: BTreeSet<_> = forked.flat_map(|process| &process.pages).copied().collect();
        for (pid, process) in &self.processes {
            let own: BTreeSet<_> = process.pages.iter().copied().collect();
            let (touches_all, lends) =
                (process.touches_all || lend_all.contains(pid), lend_pages.contains(pid));
            for &(first, last, index) in &process.mappings {
                let hits = |pages: &BTreeSet<u64>| pages.range(first..=last).next().is_some();
                is_touched[index] |= touches_all || hits(&own) || lends && hits(&inherited);
            }
        }

        let listed: HashMap<_, _> = self.table.iter().map(|entry| (&entry.path[..], entry.id)).collect();
        let mut first_ids: BTreeMap<Vec<u8>, BuildId> = BTreeMap::new();
        let mut ambiguous = HashSet::default();
        for binary in &mut self.binaries {
            let own = if let FileIdentity::BuildId(id) = binary.name.identity { Some(id) } else { None };
            binary.build_id = own.or(listed.get(&binary.name.path[..]).copied()).filter(BuildId::is_defined);
            if own.is_some_and(|id| *first_ids.entry(binary.name.path.clone()).or_insert(id) != id) {
                ambiguous.insert(binary.name.path.clone());
            }
        }
        let mut binaries: Vec<_> = self
            .binaries
            .into_iter()
            .zip(is_touched)
            .filter_map(|(binary, touched)| touched.then_some(binary))
            .collect();
        binaries.sort_by(|a, b| a.name.path.cmp(&b.name.path));
        for namesakes in binaries.chunk_by(|a, b| a.name.path == b.name.path) {
            let inode = |binary: &Binary| match binary.name.identity {
                FileIdentity::Inode { inode, .. } => Some(inode),
                _ => None,
            };
            if namesakes.iter().filter_map(inode).collect::<BTreeSet<_>>().len() > 1 {
                ambiguous.insert(namesakes[0].name.path.clone());
            }
        }
        Touched {
            binaries,
            ambiguous,
            sample_times: self.sample_times,
            kernel_start: self.kernel_start,
            release,
        }
    }
}
