//! Source lines and inlined calls, from DWARF 2 to 5.
//!
//! Work is put off in three steps: a unit is found through `.debug_aranges`; its line table and its
//! list of functions are read when it is first hit; a function's inlined calls, when it is.

mod functions;
mod lines;
mod sections;
mod units;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::elf::Elf;
use crate::finder::Finder;
use crate::lazy::LazySlots;
use functions::Functions;
use lines::{Files, Lines};
use sections::{Keeper, Reader};
use units::{Module, Split, UnitIndex};

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// The path as the compiler wrote it, which may be relative.
    pub file: &'a [u8],
    /// From 1; 0 for code that belongs to no line.
    pub line: u32,
}

/// What debug data says of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// With the compiler's working directory before it.
    pub path: PathBuf,
    /// Of its contents at the time. DWARF 5 can have this.
    pub md5: Option<[u8; 16]>,
    /// For a hosted function: the time by which its runtime had read the file.
    pub read_by: Option<std::time::SystemTime>,
}

/// A call that the compiler replaced with the body of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InlinedCall<'a> {
    /// The function that was called, demangled if that was asked for; `??` if it has no name.
    pub name: &'a [u8],
    /// Where its caller calls it.
    pub call_site: Option<SourceLine<'a>>,
}

/// What has been read so far of one compilation unit.
#[derive(Default)]
struct Details {
    files: OnceLock<Files>,
    lines: OnceLock<Lines>,
    functions: OnceLock<Functions>,
    split: OnceLock<Option<Box<Split>>>,
}

pub(crate) struct DebugInfo {
    module: Module,
    index: UnitIndex,
    details: LazySlots<Details>,
    package: OnceLock<Option<gimli::DwarfPackage<Reader>>>,
    /// Linkers move what they discard to address 0 or so, which is below this.
    lowest_code: u64,
    has_missed_split: AtomicBool,
    demangle: bool,
    finder: Arc<Finder>,
    /// Owns what every `Reader` above points into, so it comes last and is dropped last.
    keeper: Keeper,
}

impl DebugInfo {
    pub fn read(file: &Elf, finder: Arc<Finder>, demangle: bool) -> DebugInfo {
        let keeper = Keeper::default();
        let mut dwarf = keeper.dwarf(file, sections::Kind::Main);
        if let Some(shared) = finder.supplement_of(file) {
            dwarf.set_sup(keeper.dwarf(&shared, sections::Kind::Main));
        }
        let module = Module::new(Arc::new(dwarf));
        let lowest_code = file
            .sections
            .iter()
            .filter(|section| section.is_code())
            .map(|section| section.address)
            .min()
            .unwrap_or(0);
        DebugInfo {
            index: UnitIndex::new(&module, lowest_code),
            details: LazySlots::new(module.unit_count()),
            module,
            package: OnceLock::new(),
            lowest_code,
            has_missed_split: AtomicBool::new(false),
            demangle,
            finder,
            keeper,
        }
    }

    pub fn source_line(&self, address: u64) -> Option<SourceLine<'_>> {
        let (unit, details) = self.unit_at(address)?;
        let (file, line) = details.lines.get_or_init(|| Lines::read(unit, self.lowest_code)).find(address)?;
        Some(SourceLine { file: self.file(unit, details, file.into())?, line })
    }

    /// The file that a [`SourceLine`] of the unit at `address` names.
    pub fn source_file(&self, address: u64, file: &[u8]) -> Option<SourceFile> {
        let (unit, details) = self.unit_at(address)?;
        let header = unit.line_program.as_ref()?.header();
        let indices = 0..=header.file_names().len() as u64;
        let mut entries = indices.filter(|&index| self.file(unit, details, index) == Some(file));
        let entry = header.file(entries.next_back()?)?;
        let folder = unit.comp_dir.map(|folder| folder.slice()).unwrap_or_default();
        Some(SourceFile {
            path: crate::text::as_path(folder).join(crate::text::as_path(file)),
            md5: header.file_has_md5().then(|| *entry.md5()).filter(|md5| *md5 != [0; 16]),
            read_by: None,
        })
    }

    /// Innermost first.
    pub fn inlined_calls(&self, address: u64) -> Vec<InlinedCall<'_>> {
        let Some((skeleton, details)) = self.unit_at(address) else { return Vec::new() };
        let split = details.split.get_or_init(|| self.find_split(skeleton).map(Box::new));
        let (module, unit) =
            split.as_ref().map_or((&self.module, skeleton), |split| (&split.module, &split.unit));
        let functions = details.functions.get_or_init(|| Functions::read(module, unit, self.lowest_code));
        let mut calls: Vec<InlinedCall> = (functions.calls_at(module, unit, address))
            .map(|call| InlinedCall {
                name: call.name(module, unit, self.demangle),
                call_site: (call.file.and_then(|file| self.file(skeleton, details, file.into())))
                    .map(|file| SourceLine { file, line: call.line }),
            })
            .collect();
        calls.reverse();
        calls
    }

    fn unit_at(&self, address: u64) -> Option<(&gimli::Unit<Reader>, &Details)> {
        let index = self.index.find(&self.module, address)?;
        Some((self.module.unit(index)?, self.details.get_or_init(index, Details::default)))
    }

    fn file<'a>(&'a self, unit: &gimli::Unit<Reader>, details: &'a Details, index: u64) -> Option<&'a [u8]> {
        details.files.get_or_init(|| Files::read(&self.module.dwarf, unit)).get(index)
    }

    /// With `-gsplit-dwarf` the binary keeps only line tables; the rest is in a `.dwp` or in `.dwo` files.
    fn find_split(&self, skeleton: &gimli::Unit<Reader>) -> Option<Split> {
        let (id, parent) = (skeleton.dwo_id?, &*self.module.dwarf);
        let package =
            self.package.get_or_init(|| self.finder.packages().find_map(|file| self.keeper.package(&file)));
        let packaged =
            package.as_ref().and_then(|package| Split::new(package.find_cu(id, parent).ok()??, skeleton));
        let split = packaged.or_else(|| {
            self.split_candidates(skeleton)?.find_map(|file| {
                let mut dwarf = self.keeper.dwarf(&file, sections::Kind::Split);
                dwarf.make_dwo(parent);
                Split::new(dwarf, skeleton)
            })
        });
        self.has_missed_split.fetch_or(split.is_none(), Ordering::Relaxed);
        split
    }

    pub fn has_missed_split(&self) -> bool {
        self.has_missed_split.load(Ordering::Relaxed)
    }

    /// From `file` if it has DWARF, or else from its separate debug file.
    pub fn find(file: &Elf, finder: Finder, demangle: bool) -> Option<DebugInfo> {
        let separate = if file.has_debug_info() { None } else { Some(finder.debug_file(file)?) };
        Some(DebugInfo::read(separate.as_ref().unwrap_or(file), Arc::new(finder), demangle))
    }

    fn split_candidates(
        &self,
        skeleton: &gimli::Unit<Reader>,
    ) -> Option<impl Iterator<Item = Elf> + use<'_>> {
        let name = self.module.dwarf.attr_string(skeleton, skeleton.dwo_name().ok()??).ok()?;
        Some(
            self.finder.split_units(
                skeleton.comp_dir.map(|folder| folder.slice()).unwrap_or_default(),
                name.slice(),
            ),
        )
    }

    /// The package if there is one, or else each unit's own file.
    pub fn split_files(&self) -> Vec<PathBuf> {
        let own_file = |index| Some(self.split_candidates(&self.module.unit_uncached(index)?)?.next()?.path);
        match self.finder.packages().next() {
            Some(package) => vec![package.path],
            None => (0..self.module.unit_count()).filter_map(own_file).collect(),
        }
    }
}
