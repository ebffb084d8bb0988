//! A program, library, vdso or JIT map of user space.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::elf::{self, Elf};
use crate::files::Files;
use crate::table::{Spelling, Symbol, Table};
use crate::text::as_path;
use crate::{Notice, Search, bytes, perf_map};

/// A binary as a recording names it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// A path, `[vdso]`, or `/tmp/perf-PID.map` for anonymous code.
    pub path: &'a [u8],
    /// No file with another build id is used.
    pub build_id: Option<&'a [u8]>,
    /// What `/` meant to the process, such as `/proc/PID/root`; tried first.
    pub root: Option<&'a Path>,
}

/// What is known of one binary, which may be nothing.
pub struct Binary {
    files: Files,
    source: Option<PathBuf>,
    demangle: bool,
    table: OnceLock<Table>,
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
        let mut binary = Binary {
            files: Files::default(),
            source: None,
            demangle: search.demangle,
            table: OnceLock::new(),
        };
        if perf_map::is_perf_map(wanted.path) {
            binary.read_perf_map(as_path(wanted.path), wanted.root);
        } else {
            binary.files = Files::find(search, wanted);
            binary.source =
                binary.files.names.as_ref().or(binary.files.code.as_ref()).map(|file| file.path.clone());
        }
        binary
    }

    fn read_perf_map(&mut self, path: &Path, root: Option<&Path>) {
        let Some(file) = perf_map::locate(path, root) else {
            return self.files.notices.push(Notice::NotFound { path: path.to_owned() });
        };
        match bytes::read_regular(&file) {
            Ok(contents) => {
                let (table, notice) = perf_map::parse(contents, &file);
                self.files.notices.extend(notice);
                (self.table, self.source) = (table.into(), Some(file));
            }
            Err(error) => self.files.notices.push(Notice::unusable(file, error)),
        }
    }

    /// The symbol at an offset into the mapped file; in a JIT map, at a virtual address.
    pub fn symbol_at(&self, file_offset: u64) -> Option<Symbol<'_>> {
        self.table().find(file_offset)
    }

    /// One more than the highest [`Symbol::index`].
    pub fn symbol_count(&self) -> usize {
        self.table().len()
    }

    /// What kept the binary from being found or read.
    pub fn notices(&self) -> &[Notice] {
        &self.files.notices
    }

    /// The file that the symbols come from.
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
    fn layout(&self) -> Option<&Elf> {
        self.files.code.as_deref().or(self.files.names.as_deref())
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| {
            let Some(code) = self.layout() else { return Table::default() };
            let names = self.files.names.as_deref().unwrap_or(code);
            elf::symbols::user_table(
                names,
                code,
                self.files.names_are_embedded,
                Spelling::demangled_if(self.demangle),
            )
        })
    }
}

/// The build id of the ELF file at `path`, which may be a compressed kernel module.
pub fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    Elf::open(path).ok()?.build_id()
}
