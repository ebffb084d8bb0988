//! A program, library, vdso or JIT map of user space.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::dwarf::{DebugInfo, InlinedCall, SourceFile, SourceLine};
use crate::elf::{self, Elf};
use crate::files::Files;
use crate::finder::Finder;
use crate::go::GoTable;
use crate::table::{Spelling, Symbol, Table};
use crate::text::as_path;
use crate::unwind::CallFrameTables;
use crate::{FirstMapping, Notice, Search, bytes, perf_map};

/// A binary as a recording names it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// A path, `[vdso]`, or `/tmp/perf-PID.map` for anonymous code.
    pub path: &'a [u8],
    /// No file with another build id is used.
    pub build_id: Option<&'a [u8]>,
    /// What `/` meant to the process, such as `/proc/PID/root`; tried first.
    pub root: Option<&'a Path>,
    /// With this, a file that no build id vouches for must fit what the recording says of it.
    pub mapping: Option<FirstMapping>,
}

/// What is known of one binary, which may be nothing.
pub struct Binary {
    files: Files,
    source: Option<PathBuf>,
    demangle: bool,
    table: OnceLock<Table>,
    has_missed_a_symbol: AtomicBool,
    /// In a JIT map, the addresses that it gives to several functions, in order.
    reused: Vec<std::ops::Range<u64>>,
    has_met_a_reused_address: AtomicBool,
    was_asked_for_a_line: AtomicBool,
    /// Unique in this process, unlike an address.
    id: u64,
    finder: Arc<Finder>,
    debug_file: OnceLock<Option<Arc<Elf>>>,
    debug_info: OnceLock<Option<DebugInfo>>,
    pub(crate) call_frame_tables: CallFrameTables,
    go_table: OnceLock<Option<GoTable>>,
    is_cpython: OnceLock<bool>,
}

impl Binary {
    /// Finds the binary's files and reads its symbols.
    pub fn load(search: &Search, wanted: &Wanted) -> Binary {
        let binary = Binary::open(search, wanted);
        binary.table();
        binary
    }

    /// Finds the binary's files, and leaves its symbols until one is asked for.
    pub fn open(search: &Search, wanted: &Wanted) -> Binary {
        let mut binary = Binary::empty(search, wanted);
        if perf_map::pid_of_perf_map(wanted.path).is_some() {
            binary.read_perf_map(search, wanted);
        } else {
            binary.files = Files::find(search, wanted);
            binary.source =
                binary.files.names.as_ref().or(binary.files.code.as_ref()).map(|file| file.path.clone());
        }
        binary
    }

    /// An ELF file that is only in memory.
    pub fn of_image(search: &Search, name: &[u8], image: Vec<u8>) -> Binary {
        let mut binary = Binary::empty(search, &Wanted { path: name, ..Wanted::default() });
        binary.files.code = Elf::parse(image.into(), as_path(name)).ok().map(Arc::new);
        // No other file describes it, so none is looked for.
        binary.debug_file = binary.files.code.clone().filter(|file| file.has_debug_info()).into();
        binary
    }

    fn empty(search: &Search, wanted: &Wanted) -> Binary {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Binary {
            files: Files::default(),
            source: None,
            demangle: search.demangle,
            table: OnceLock::new(),
            has_missed_a_symbol: AtomicBool::new(false),
            reused: Vec::new(),
            has_met_a_reused_address: AtomicBool::new(false),
            was_asked_for_a_line: AtomicBool::new(false),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            finder: Arc::new(Finder::new(search, as_path(wanted.path), wanted.root)),
            debug_file: OnceLock::new(),
            debug_info: OnceLock::new(),
            call_frame_tables: CallFrameTables::default(),
            go_table: OnceLock::new(),
            is_cpython: OnceLock::new(),
        }
    }

    fn read_perf_map(&mut self, search: &Search, wanted: &Wanted) {
        let file = match perf_map::locate(search, wanted) {
            Ok(file) => file,
            Err(notice) => return self.files.notices.push(notice),
        };
        match bytes::read_regular(&file) {
            Ok(contents) => {
                let (table, notice, reused) = perf_map::parse(contents, &file);
                self.reused = reused;
                self.files.notices.extend(notice);
                (self.table, self.source) = (table.into(), Some(file));
            }
            Err(error) => self.files.notices.push(Notice::unusable(file, error)),
        }
    }

    /// The symbol at an offset into the mapped file; in a JIT map, at a virtual address.
    pub fn symbol_at(&self, file_offset: u64) -> Option<Symbol<'_>> {
        let symbol = self.table().find(file_offset);
        if symbol.is_none() {
            self.has_missed_a_symbol.store(true, Ordering::Relaxed);
        }
        let reused = self.reused.get(self.reused.partition_point(|range| range.end <= file_offset));
        if reused.is_some_and(|range| range.contains(&file_offset)) {
            self.has_met_a_reused_address.store(true, Ordering::Relaxed);
        }
        symbol
    }

    /// Whether [`Binary::symbol_at`] has ever had to take the last of several functions that a JIT map has at one address.
    pub fn has_met_a_reused_address(&self) -> bool {
        self.has_met_a_reused_address.load(Ordering::Relaxed)
    }

    /// Whether [`Binary::symbol_at`] has ever found nothing.
    pub fn has_missed_a_symbol(&self) -> bool {
        self.has_missed_a_symbol.load(Ordering::Relaxed)
    }

    /// The files besides the mapped one that hold its symbols and debug data: a debug file, `dwz`'s
    /// shared file, and the `.dwp` or `.dwo` files of split DWARF.
    pub fn companions(&self) -> Vec<PathBuf> {
        let separate = [self.files.names.as_deref(), self.debug_file()].into_iter().flatten();
        let mut paths: Vec<PathBuf> = separate.map(|file| file.path.clone()).collect();
        paths
            .extend(self.debug_file().and_then(|file| self.finder.supplement_of(file)).map(|file| file.path));
        // Split DWARF always has a table of addresses, and looking for that decompresses nothing.
        if self.debug_file().is_some_and(|file| file.section(".debug_addr").is_some()) {
            paths.extend(self.debug_info().map(DebugInfo::split_files).unwrap_or_default());
        }
        paths.retain(|path| self.files.code.as_ref().is_none_or(|code| code.path != *path));
        paths.dedup();
        paths
    }

    /// The line that the instruction at `file_offset` comes from, in the innermost inlined function.
    pub fn source_line(&self, file_offset: u64) -> Option<SourceLine<'_>> {
        self.was_asked_for_a_line.store(true, Ordering::Relaxed);
        let address = self.link_address(file_offset)?;
        match self.debug_info() {
            Some(info) => info.source_line(address),
            None => self.go_table()?.source_line(address),
        }
    }

    /// Whether [`Binary::source_line`] has been called in vain, on an ELF file that has no DWARF anywhere.
    pub fn has_missed_debug_data(&self) -> bool {
        self.was_asked_for_a_line.load(Ordering::Relaxed)
            && self.layout().is_some()
            && self.debug_file().is_none()
            && self.go_table().is_none()
    }

    /// Whether DWARF or Go's table was found for it.
    pub fn has_lines(&self) -> bool {
        self.has_debug_data() || self.go_table().is_some()
    }

    /// Whether DWARF was found for it.
    pub fn has_debug_data(&self) -> bool {
        self.debug_file().is_some()
    }

    /// Whether a unit of split DWARF has been needed and not found.
    pub fn has_missed_split_dwarf(&self) -> bool {
        self.debug_info.get().is_some_and(|info| info.as_ref().is_some_and(DebugInfo::has_missed_split))
    }

    /// The inlined calls that the instruction at `file_offset` is in, innermost first.
    pub fn inlined_calls(&self, file_offset: u64) -> Vec<InlinedCall<'_>> {
        let found = self.debug_info().zip(self.link_address(file_offset));
        found.map(|(info, address)| info.inlined_calls(address)).unwrap_or_default()
    }

    /// The address that `objdump` shows for the code at `file_offset`.
    pub fn link_address(&self, file_offset: u64) -> Option<u64> {
        self.layout()?.address_of(file_offset)
    }

    /// The symbol at the address that `objdump` shows.
    pub fn symbol_at_link_address(&self, address: u64) -> Option<Symbol<'_>> {
        self.table().find(self.layout()?.offset_of(address)?)
    }

    /// The file that a line of the function at `file_offset` names.
    pub fn source_file(&self, file_offset: u64, file: &[u8]) -> Option<SourceFile> {
        self.debug_info()?.source_file(self.link_address(file_offset)?, file)
    }

    /// Whether there is more than the symbols that the binary exports.
    pub fn has_full_symbols(&self) -> bool {
        self.files.names.is_some()
            || self.go_table().is_some()
            || self.layout().is_none() && self.symbol_count() > 0
    }

    /// One more than the highest [`Symbol::index`].
    pub fn symbol_count(&self) -> usize {
        self.table().len()
    }

    /// What has so far kept the binary's files from being found or read.
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        let refusal = self.debug_file.get().and_then(|file| file.as_ref()?.refusal.get());
        self.files.notices.iter().chain(self.finder.failure.get()).chain(refusal)
    }

    /// The file that the symbols come from.
    #[inline]
    pub fn symbol_source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    /// The recorded build id, or else the file's own.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.files.build_id.as_deref()
    }

    /// The whole of the file that was mapped.
    pub fn image(&self) -> Option<&[u8]> {
        self.files.code.as_ref().map(|code| &*code.bytes)
    }

    /// Whether it is a 64-bit ELF file, if it is one at all.
    pub fn is_64_bit(&self) -> Option<bool> {
        self.layout().map(|file| file.is_64)
    }

    /// The file that best tells where things are in the mapped one.
    pub(crate) fn layout(&self) -> Option<&Elf> {
        self.files.code.as_deref().or(self.files.names.as_deref())
    }

    /// The offsets of the function at `file_offset`, as its unwind data has them. That outlives stripping.
    pub fn unwind_range(&self, file_offset: u64) -> Option<std::ops::Range<u64>> {
        let address = self.link_address(file_offset)?;
        let range = self.call_frame_tables.range(self, address)?;
        Some(file_offset.checked_sub(address - range.start)?..file_offset.checked_add(range.end - address)?)
    }

    pub(crate) fn go_table(&self) -> Option<&GoTable> {
        self.go_table.get_or_init(|| GoTable::read(self.files.code.as_deref()?)).as_ref()
    }

    /// Whether it has CPython's interpreter, or calls it.
    pub(crate) fn is_cpython(&self) -> bool {
        *self.is_cpython.get_or_init(|| {
            let names = self.layout().and_then(|file| file.contents_of(".dynstr"));
            names.is_some_and(|names| memchr::memmem::find(&names, b"_PyEval_EvalFrameDefault\0").is_some())
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// The file with the DWARF, which need not be the one with the symbols.
    pub(crate) fn debug_file(&self) -> Option<&Elf> {
        let find = || {
            let at_hand = [&self.files.names, &self.files.code]
                .into_iter()
                .flatten()
                .find(|file| file.has_debug_info());
            at_hand.cloned().or_else(|| self.finder.debug_file(self.layout()?).map(Arc::new))
        };
        self.debug_file.get_or_init(find).as_deref()
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        self.debug_info
            .get_or_init(|| Some(DebugInfo::read(self.debug_file()?, self.finder.clone(), self.demangle)))
            .as_ref()
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| {
            let Some(code) = self.layout() else { return Table::default() };
            let names = self.files.names.as_deref().unwrap_or(code);
            let table = elf::symbols::user_table(
                names,
                code,
                self.files.names_are_embedded,
                Spelling::demangled_if(self.demangle),
            );
            match self.files.names.is_none().then(|| self.go_table()).flatten() {
                Some(go) => go.add_to(table, code),
                None => table,
            }
        })
    }
}

/// The build id of the ELF file at `path`, which may be a compressed kernel module.
pub fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    let is_packed = path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b".ko"));
    if is_packed { Elf::open_module(path) } else { Elf::open(path) }.ok()?.build_id()
}
