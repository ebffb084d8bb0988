//! Which binaries a recording's samples touch.
//!
//! The recording is read by the same session as in every other command, so a binary counts exactly when a reader will
//! look an address up in it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use ferf_data::attr::{flag, sample_type};
use ferf_data::feature::{FileBuildId, id};
use ferf_data::hosted;
use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::{BuildId, CpuMode, Recording, Sample, context, kind};
use ferf_machine::{Dso, Kind, MappedRange, SpaceVersion, Task, inode_of};
use ferf_session::{Item, NoOutput, Options, Select, Session};
use ferf_symbols::{FirstMapping, JitDump, Search};
use foldhash::{HashMap, HashSet};

use crate::error::Result;

/// Stands for the process of the kernel's mappings.
const KERNEL: i32 = -1;
pub const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// A file as the recording names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub path: Vec<u8>,
    pub identity: FileIdentity,
}

/// Whether a mapping of this name has no file that could be stored.
pub fn is_anonymous(path: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 8] =
        [b"//anon", b"/dev/zero", b"/anon_hugepage", b"[heap]", b"[stack", b"[anon:", b"/SYSV", b"/memfd:"];
    PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

impl Name {
    pub fn of(map: &Mmap) -> Name {
        if map.path.starts_with(KERNEL_NAME) {
            Name { path: KERNEL_NAME.into(), identity: map.identity }
        } else if !matches!(map.identity, FileIdentity::BuildId(_)) && is_anonymous(map.path) {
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
        JitDump::is_announced_by(&self.path)
    }
}

#[derive(Debug, Clone)]
pub struct Binary {
    pub name: Name,
    /// From its mapping or from the recording's table.
    pub build_id: Option<BuildId>,
    /// Its pid is -1 for the kernel and modules.
    pub mapping: FirstMapping,
}

impl Binary {
    pub fn is_kernel_code(&self) -> bool {
        self.mapping.pid == KERNEL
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
    /// Judges whether this machine's files are the recorded ones, as a reader would.
    pub search: Search,
}

#[derive(Default)]
struct Pass {
    binaries: Vec<Binary>,
    /// The values of this and of the next two index `binaries`.
    indexes: HashMap<Name, usize>,
    /// By the id of the DSO. One DSO may have been mapped under several names.
    by_dso: HashMap<u32, BTreeSet<usize>>,
    /// Each with its addresses.
    modules: Vec<(std::ops::Range<u64>, usize)>,
    touched_dsos: HashMap<u32, Arc<Dso>>,
    /// The processes whose jitdump named a sampled address.
    jitted_pids: HashSet<i32>,
    kernel_pages: HashSet<u64>,
    touches_kernel: bool,
    /// The mappings that the latest addresses lay in, which saves most searches, and the space that they are of.
    recent: [MappedRange; 4],
    recent_space: SpaceVersion,
    /// By pid modulo its length, the last address space that counted as touched throughout.
    whole_spaces: [SpaceVersion; 32],
    table: Vec<FileBuildId>,
    sample_times: Option<(u64, u64)>,
    kernel_start: Option<u64>,
}

const PAGE_BITS: u32 = 12;

impl Touched {
    /// With `all`, every binary that was mapped counts as touched.
    pub fn scan(path: &Path, all: bool) -> Result<Touched> {
        let recording = Recording::open(path)?;
        let mut options = Options::default();
        options.jobs = NonZeroUsize::MIN;
        options.trace.is_off = true;
        options.search.debuginfod = None;
        let mut search = ferf_session::search_for(&recording, options.search.clone());
        let (mut pass, summary, result) =
            Session::new(recording, options)?.run(Pass::default(), || NoOutput, |()| Ok(()));
        result?;

        let features = &summary.header.features;
        // The recorder scans its own output before it has written the header.
        if summary.header.file.is_none_or(|file| file.data_size != 0) {
            ferf_machine::note_origin(&summary.header, &mut search);
        }
        search.origin.last_sample = pass.sample_times.map(|(_, last)| last);
        pass.table.extend_from_slice(features.build_ids());
        let release = features.text(id::OSRELEASE).map(<[u8]>::to_vec);
        Ok(pass.finish(all || features.has(id::AUXTRACE), release, search))
    }
}

impl Select for Pass {
    type Note = ();
    type Error = ferf_data::Error;

    fn select(&mut self, item: &Item) -> std::result::Result<Option<()>, Self::Error> {
        match item.record.kind {
            kind::SAMPLE => item.with_sample(|sample| self.sample(item, sample))?,
            kind::MMAP | kind::MMAP2 | kind::BUILD_ID => match item.sideband()? {
                Body::Mmap(map) if item.record.cpu_mode() == CpuMode::Kernel => self.map_kernel(&map),
                Body::Mmap(map) if hosted::function_at(map.start).is_some() => {}
                Body::Mmap(map) if map.is_executable() => self.map(&item.task, &map),
                Body::BuildId(entry) => self.table.push(entry),
                _ => {}
            },
            _ => {}
        }
        Ok(None)
    }
}

impl Pass {
    fn index_of(&mut self, map: &Mmap, mapping: FirstMapping) -> usize {
        *self.indexes.entry(Name::of(map)).or_insert_with_key(|name| {
            self.binaries.push(Binary { name: name.clone(), build_id: None, mapping });
            self.binaries.len() - 1
        })
    }

    fn map_kernel(&mut self, map: &Mmap) {
        let index = self.index_of(map, FirstMapping { pid: KERNEL, ..FirstMapping::default() });
        if map.path.starts_with(KERNEL_NAME) {
            self.kernel_start = Some(map.offset);
        } else {
            self.modules.push((map.start..map.start.saturating_add(map.length), index));
        }
    }

    /// The machine has applied the record already.
    fn map(&mut self, task: &Task, map: &Mmap) {
        let dso = task.locate(CpuMode::User, map.start).dso().filter(|dso| dso.kind != Kind::Jitted);
        let first = dso.map(|dso| *dso.first_mapping()).unwrap_or_default();
        let index = self.index_of(map, FirstMapping { pid: map.pid, inode: inode_of(map.identity), ..first });
        if let Some(dso) = dso {
            self.by_dso.entry(dso.id).or_default().insert(index);
        }
    }

    fn sample(&mut self, item: &Item, sample: &Sample) {
        let Some(event) = item.writer() else { return };
        let task = &item.task;
        if event.attr.samples(sample_type::TIME) {
            let time = sample.stamp.time;
            let (first, last) = self.sample_times.unwrap_or((time, time));
            self.sample_times = Some((first.min(time), last.max(time)));
        }
        let space = task.space_version();
        if std::mem::replace(&mut self.recent_space, space) != space {
            self.recent = Default::default();
        }
        // A copy of the stack may lead anywhere.
        if sample.user_stack.is_some() {
            let slot = task.pid as usize % self.whole_spaces.len();
            if std::mem::replace(&mut self.whole_spaces[slot], space) != space {
                task.space.iter().for_each(|mapping| self.touch_dso(&mapping.file));
            }
        }
        let mut in_kernel = item.record.cpu_mode() == CpuMode::Kernel;
        self.touch(task, sample.ip, in_kernel);
        for address in sample.callchain.iter().flat_map(|chain| chain.iter()) {
            if address >= context::FIRST {
                in_kernel = address == context::KERNEL
            } else {
                self.touch(task, address, in_kernel)
            }
        }
        let branches =
            sample.branches.iter().flat_map(|stack| stack.iter()).flat_map(|branch| [branch.from, branch.to]);
        for address in branches.chain((sample.addr != 0).then_some(sample.addr)) {
            self.touch(task, address, false);
            if !event.attr.has(flag::EXCLUDE_KERNEL) {
                self.touch(task, address, true);
            }
        }
        // A tracepoint's fields may hold kernel addresses.
        self.touches_kernel |= sample.raw.is_some();
    }

    fn touch(&mut self, task: &Task, address: u64, in_kernel: bool) {
        if in_kernel {
            self.touches_kernel = true;
            if !self.modules.is_empty() {
                self.kernel_pages.insert(address >> PAGE_BITS);
            }
        } else if !self.recent.iter().any(|range| range.contains(CpuMode::User, address)) {
            self.recent.rotate_right(1);
            self.recent[0] = task.mapped_range(CpuMode::User, address);
            if let Some(mapping) = task.space.find(address) {
                self.touch_dso(&mapping.file);
            }
        }
    }

    fn touch_dso(&mut self, dso: &Arc<Dso>) {
        if dso.kind == Kind::Jitted {
            self.jitted_pids.insert(dso.first_mapping().pid);
        } else {
            self.touched_dsos.entry(dso.id).or_insert_with(|| dso.clone());
        }
    }

    /// For each of `binaries`, whether a sample touched it.
    fn touched(&self) -> Vec<bool> {
        // A build id that a pipe lists late gives a mapping a new DSO, which only its name leads back to.
        let renewed = self.touched_dsos.values().filter(|dso| !self.by_dso.contains_key(&dso.id));
        let renewed: HashSet<&[u8]> = renewed.map(|dso| dso.name()).collect();
        // A dump that is not where it was recorded names nothing now, but is to be reported as missing.
        let anonymous = self.touched_dsos.values().filter(|dso| dso.kind == Kind::Jit);
        let jit_pids: HashSet<i32> =
            anonymous.map(|dso| dso.first_mapping().pid).chain(self.jitted_pids.iter().copied()).collect();
        let by_name = |Binary { name, mapping, .. }: &Binary| {
            name.path == KERNEL_NAME && self.touches_kernel
                || (name.is_jit_dump() || name.is_jit_map()) && jit_pids.contains(&mapping.pid)
                || renewed.contains(&name.path[..])
        };
        let mut touched: Vec<bool> = self.binaries.iter().map(by_name).collect();
        for &index in self.touched_dsos.keys().filter_map(|id| self.by_dso.get(id)).flatten() {
            touched[index] = true;
        }
        let pages = BTreeSet::from_iter(self.kernel_pages.iter().copied());
        for (addresses, index) in &self.modules {
            let first_hit = pages.range(addresses.start >> PAGE_BITS..).next();
            touched[*index] |= first_hit.is_some_and(|page| page << PAGE_BITS < addresses.end);
        }
        touched
    }

    fn finish(mut self, all: bool, release: Option<Vec<u8>>, search: Search) -> Touched {
        let is_touched = if all { vec![true; self.binaries.len()] } else { self.touched() };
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
            search,
        }
    }
}
