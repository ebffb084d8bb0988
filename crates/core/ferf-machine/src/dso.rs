//! The things that get mapped, by name, apart from their contents.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use ferf_data::feature::FileBuildId;
use ferf_data::hosted::Definition;
use ferf_data::sideband::{FileIdentity, Mmap};
use ferf_data::{BuildId, CpuMode};
use ferf_symbols::{
    Binary, Fingerprint, FirstMapping, Inode, JitDump, Search, SourceFile, SourceLine, Symbol, Wanted,
};
use foldhash::HashMap;

use crate::{HostedFunctions, JitLoad};

/// A file, a region of anonymous memory or a piece of generated kernel code. perf calls them all DSOs.
pub struct Dso {
    /// Unique within a session, kernels included.
    pub id: u32,
    pub kind: Kind,
    name: Box<[u8]>,
    short_name: Box<[u8]>,
    build_id: Option<BuildId>,
    /// While the process that made it lives, that shows which root the name is under.
    first_mapping: FirstMapping,
    /// If a process has run it as its program, the offset at which its code was mapped.
    pub(crate) program_code: OnceLock<u64>,
    search: Arc<Search>,
    binary: OnceLock<Arc<Binary>>,
    jitted: Option<Box<(JitLoad, OnceLock<Vec<u8>>)>>,
    hosted: Option<Box<HostedFunctions>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    /// Executable anonymous memory. Its symbols are virtual addresses in `/tmp/perf-PID.map`.
    Jit,
    /// One function from a jitdump file.
    Jitted,
    /// All the functions of one language that the recorder read from their runtime.
    Hosted,
    /// Nothing can name what is in it.
    Opaque,
    /// One function, with the DSO's own name and this length.
    KernelFunction(u32),
}

impl Dso {
    /// The name that the recording gave it; for anonymous code, that of the process's JIT map.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The name without its folder, as `perf report` shows it.
    pub fn short_name(&self) -> &[u8] {
        &self.short_name
    }

    /// The build id that was recorded for it.
    pub fn build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    /// What the recording says of its first mapping.
    pub fn first_mapping(&self) -> &FirstMapping {
        &self.first_mapping
    }

    /// Its contents, found on first use; `None` for what has no file.
    pub fn binary(&self) -> Option<&Binary> {
        matches!(self.kind, Kind::File | Kind::Jit).then(|| &**self.binary.get_or_init(|| self.open()))
    }

    /// What has its lines and unwind data: its file, or for a function of a jitdump, the one that `inject` would write.
    pub fn details(&self) -> Option<&Binary> {
        let Some((load, _)) = self.jitted.as_deref() else { return self.binary() };
        let make = || Arc::new(Binary::of_image(&self.search, &self.name, load.dump.elf(load.function()).0));
        load.function().has_details().then(|| &**self.binary.get_or_init(make))
    }

    /// Its functions, if it is of [`Kind::Hosted`].
    pub fn hosted(&self) -> Option<&HostedFunctions> {
        self.hosted.as_deref()
    }

    /// The line at an offset, in the innermost inlined function.
    pub fn source_line(&self, offset: u64) -> Option<SourceLine<'_>> {
        match self.hosted() {
            Some(functions) => functions.source_line(offset),
            None => self.details()?.source_line(offset),
        }
    }

    /// What is known of a file that a line of the function at `offset` names.
    pub fn source_file(&self, offset: u64, file: &[u8]) -> Option<SourceFile> {
        match self.hosted() {
            Some(functions) => functions.source_file(offset),
            None => self.binary()?.source_file(offset, file),
        }
    }

    /// False if none of its offsets has a line.
    pub fn may_have_lines(&self) -> bool {
        self.kind == Kind::Hosted || self.details().is_some_and(Binary::has_lines)
    }

    /// The file that its names came from.
    pub fn symbol_source(&self) -> Option<&std::path::Path> {
        match self.jitted.as_deref() {
            Some((load, _)) => Some(load.dump.source()),
            None => self.binary()?.symbol_source(),
        }
    }

    /// Its contents, if anything has needed them.
    pub fn binary_if_used(&self) -> Option<&Binary> {
        self.binary.get().filter(|_| self.jitted.is_none()).map(|binary| &**binary)
    }

    /// Reads its symbols now, so that no thread has to wait for them later.
    pub fn load_symbols(&self) {
        self.binary().map(Binary::symbol_count);
    }

    /// The symbol at an offset, reading the binary if this is its first use.
    pub fn symbol_at(&self, offset: u64) -> Option<Symbol<'_>> {
        let (name, start, size) = match (self.kind, self.jitted.as_deref()) {
            (Kind::KernelFunction(length), _) => (self.name(), 0, length.into()),
            (Kind::Hosted, _) => return self.hosted()?.symbol_at(offset),
            (_, Some((load, name))) => {
                let name = name.get_or_init(|| load.dump.name(load.function()).into_owned());
                (name.as_slice(), JitDump::CODE_OFFSET, load.function().size())
            }
            _ => return self.binary()?.symbol_at(offset),
        };
        Some(Symbol {
            name,
            offset: offset - start,
            index: 0,
            start,
            end: start + size,
            binding: 0,
            is_data: false,
            stands_alone: true,
        })
    }

    /// The bytes from an offset on, and whether they are 64-bit code.
    pub fn code_at(&self, offset: u64) -> Option<(&[u8], bool)> {
        if let Some((load, _)) = self.jitted.as_deref() {
            let code = load.dump.code(load.function());
            return Some((code.get(offset.checked_sub(JitDump::CODE_OFFSET)? as usize..)?, true));
        }
        let binary = self.binary()?;
        Some((binary.image()?.get(offset as usize..)?, binary.is_64_bit()?))
    }

    fn open(&self) -> Arc<Binary> {
        let root = foreign_root(self.first_mapping.pid);
        let build_id = self.build_id.as_ref().map(BuildId::as_bytes);
        let mapping = Some(self.first_mapping);
        Binary::open_shared(
            &self.search,
            &Wanted { path: &self.name, build_id, root: root.as_deref(), mapping },
        )
    }
}

/// The root of a process that still runs in another mount namespace, or under `chroot`.
pub fn foreign_root(pid: i32) -> Option<PathBuf> {
    let view = |process: &str| {
        let identity =
            |name| std::fs::metadata(format!("/proc/{process}/{name}")).ok().map(|of| (of.dev(), of.ino()));
        Some((identity("ns/mnt")?, identity("root")?))
    };
    (view(&pid.to_string())? != view("self")?).then(|| format!("/proc/{pid}/root").into())
}

/// The inode that a mapping's record gives, if it gives one.
pub fn inode_of(identity: FileIdentity) -> Option<Inode> {
    match identity {
        FileIdentity::Inode { inode: number @ 1.., generation, .. } => Some(Inode { number, generation }),
        _ => None,
    }
}

fn jit_map_name(pid: i32) -> Vec<u8> {
    format!("/tmp/perf-{pid}.map").into_bytes()
}

fn short_name(name: &[u8]) -> Box<[u8]> {
    match ferf_symbols::pid_of_perf_map(name) {
        Some(pid) => [b"[JIT] tid ", pid].concat().into(),
        None => ferf_symbols::base_name(name).into(),
    }
}

const MAP_SHARED: u32 = 1;

/// Whether a file can hold several libraries, each of which is mapped straight from it.
fn is_archive(name: &[u8]) -> bool {
    [b".apk", b".jar", b".zip"].iter().any(|suffix| name.ends_with(*suffix))
}

pub(crate) fn is_anonymous(mmap: &Mmap) -> bool {
    const MAP_HUGETLB: u32 = 0x40000;
    const PREFIXES: [&[u8]; 4] = [b"/dev/zero", b"/anon_hugepage", b"[stack", b"/SYSV"];
    matches!(mmap.path, b"//anon" | b"[heap]")
        || PREFIXES.iter().any(|prefix| mmap.path.starts_with(prefix))
        || mmap.flags & MAP_HUGETLB != 0
}

/// A name, its file, and for a member of an archive the offset of its code.
type DsoKey = (Box<[u8]>, FileIdentity, Option<u64>);

/// Every DSO of a session. Mappings of one file share one, so that it is read once.
#[derive(Clone, Default)]
pub struct Dsos {
    pub search: Arc<Search>,
    /// Whether a low `[vdso]` is that of a 32-bit process on a 64-bit kernel.
    pub is_64_bit: bool,
    pub all: Vec<Arc<Dso>>,
    /// Indexes into `all`.
    known: HashMap<DsoKey, usize>,
    /// The build ids that the recording lists apart from its mappings.
    listed: HashMap<Box<[u8]>, BuildId>,
    /// The fingerprints that come with those.
    fingerprints: HashMap<Box<[u8]>, (BuildId, Fingerprint)>,
    /// The DSOs without a build id, by name, in case one is listed later.
    unidentified: HashMap<Box<[u8]>, Vec<usize>>,
    next_id: u32,
}

impl Dsos {
    pub fn new_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    pub fn create(&mut self, name: &[u8], kind: Kind, build_id: Option<BuildId>, pid: i32) -> Arc<Dso> {
        Arc::new(self.build(name, kind, build_id, FirstMapping { pid, ..FirstMapping::default() }))
    }

    /// It has the name of the file that `inject --jit` would write.
    pub fn create_jitted(&mut self, load: JitLoad) -> Arc<Dso> {
        let first = FirstMapping { pid: load.pid, ..FirstMapping::default() };
        let dso = self.build(&load.dump.file_name(load.function()), Kind::Jitted, None, first);
        Arc::new(Dso { jitted: Some(Box::new((load, OnceLock::new()))), ..dso })
    }

    fn build(
        &mut self,
        name: &[u8],
        kind: Kind,
        build_id: Option<BuildId>,
        first_mapping: FirstMapping,
    ) -> Dso {
        let (id, search, binary) = (self.new_id(), self.search.clone(), OnceLock::new());
        Dso {
            id,
            kind,
            name: name.into(),
            short_name: short_name(name),
            build_id,
            first_mapping,
            program_code: OnceLock::new(),
            search,
            binary,
            jitted: None,
            hosted: (kind == Kind::Hosted).then(Box::default),
        }
    }

    pub fn listed_id(&self, name: &[u8]) -> Option<BuildId> {
        self.listed.get(name).copied()
    }

    /// The DSO that `mmap` maps, and the offset in it of the mapping's start.
    pub fn mapped(&mut self, mmap: &Mmap, first: FirstMapping) -> (Arc<Dso>, u64) {
        if let Some((definition, source_time)) = Definition::of(mmap) {
            let dso = self.find(definition.tag.name().as_bytes(), Kind::Hosted, FileIdentity::Unknown, first);
            let offset = dso.hosted().map_or(0, |functions| functions.define(definition, source_time));
            return (dso, offset);
        }
        // A JIT compiler maps a memfd twice, to write and to run its code. A program that runs from one has a build id.
        let is_jit_memfd = mmap.path.starts_with(b"/memfd:")
            && mmap.is_executable()
            && mmap.flags & MAP_SHARED != 0
            && !matches!(mmap.identity, FileIdentity::BuildId(id) if id.is_defined());
        if is_anonymous(mmap) || is_jit_memfd {
            let dso = if mmap.is_executable() && first.pid != 0 {
                self.find(&jit_map_name(first.pid), Kind::Jit, FileIdentity::Unknown, first)
            } else {
                self.find(mmap.path, Kind::Opaque, FileIdentity::Unknown, first)
            };
            return (dso, mmap.start);
        }
        if mmap.path != b"[vdso]" {
            return (self.find(mmap.path, Kind::File, mmap.identity, first), mmap.offset);
        }
        let first = FirstMapping::default();
        let dso = match (self.is_64_bit && mmap.start <= u64::from(u32::MAX), self.listed_id(b"[vdso32]")) {
            (false, _) => self.find(mmap.path, Kind::File, mmap.identity, first),
            (true, Some(_)) => self.find(b"[vdso32]", Kind::File, FileIdentity::Unknown, first),
            // An inode that no file has keeps it apart from the 64-bit one.
            (true, None) => {
                let apart = FileIdentity::Inode { major: u32::MAX, minor: 0, inode: 0, generation: 0 };
                self.find(mmap.path, Kind::Opaque, apart, first)
            }
        };
        (dso, 0)
    }

    fn find(&mut self, name: &[u8], kind: Kind, identity: FileIdentity, first: FirstMapping) -> Arc<Dso> {
        let build_id = match identity {
            FileIdentity::BuildId(id) if id.is_defined() => Some(id),
            _ => self.listed_id(name).filter(|_| kind == Kind::File),
        };
        let key = (
            name.into(),
            build_id.map_or(identity, FileIdentity::BuildId),
            first.code_offset.filter(|_| is_archive(name)),
        );
        if let Some(&index) = self.known.get(&key) {
            return self.all[index].clone();
        }
        if build_id.is_none() && kind == Kind::File {
            self.unidentified.entry(name.into()).or_default().push(self.all.len());
        }
        let listed = self.fingerprints.get(name).filter(|(id, _)| Some(*id) == build_id);
        let first = FirstMapping { fingerprint: listed.map(|&(_, fingerprint)| fingerprint), ..first };
        let dso = Arc::new(self.build(name, kind, build_id, first));
        self.known.insert(key, self.all.len());
        self.all.push(dso.clone());
        dso
    }

    /// Drops the DSOs that nothing maps any more and that `is_unwanted` picks, which closes their files.
    pub fn forget_unmapped(&mut self, is_unwanted: impl Fn(&Dso) -> bool) {
        let mut new_indexes = Vec::with_capacity(self.all.len());
        let mut kept = 0;
        self.all.retain(|dso| {
            let stays = Arc::strong_count(dso) > 1 || !is_unwanted(dso);
            new_indexes.push(stays.then_some(kept));
            kept += usize::from(stays);
            stays
        });
        let renumber = |index: &mut usize| new_indexes[*index].map(|new| *index = new).is_some();
        self.known.retain(|_, index| renumber(index));
        self.unidentified.retain(|_, indexes| {
            indexes.retain_mut(renumber);
            !indexes.is_empty()
        });
    }

    /// Returns each JIT map that has been read, with a replacement that has not.
    pub fn renew_jit_maps(&mut self) -> Vec<(Arc<Dso>, Arc<Dso>)> {
        let is_read = |dso: &Dso| dso.kind == Kind::Jit && dso.binary_if_used().is_some();
        let read = Vec::from_iter((0..self.all.len()).filter(|&index| is_read(&self.all[index])));
        let renew = |index: usize| {
            let old = self.all[index].clone();
            self.all[index] = Arc::new(self.build(&old.name, old.kind, None, old.first_mapping));
            (old, self.all[index].clone())
        };
        read.into_iter().map(renew).collect()
    }

    /// Notes a listed build id. Returns the DSOs that were mapped without it, each with its replacement.
    pub fn list(&mut self, entry: &FileBuildId) -> Vec<(Arc<Dso>, Arc<Dso>)> {
        if !entry.id.is_defined() || matches!(entry.mode, CpuMode::GuestKernel | CpuMode::GuestUser) {
            return Vec::new();
        }
        self.listed.insert(entry.path.as_slice().into(), entry.id);
        if let Some(bytes) = entry.fingerprint {
            self.fingerprints
                .insert(entry.path.as_slice().into(), (entry.id, Fingerprint::from_bytes(bytes)));
        }
        let stale = self.unidentified.remove(entry.path.as_slice()).unwrap_or_default();
        let replace = |index: usize| {
            let old = self.all[index].clone();
            let new = self.find(&old.name, old.kind, FileIdentity::Unknown, old.first_mapping);
            (old, new)
        };
        stale.into_iter().map(replace).collect()
    }
}
