//! A loadable module. Its file is read when an address first falls in it.

use std::sync::OnceLock;

use super::{ModuleWanted, Place, is_assembler_label};
use crate::Notice;
use crate::bytes::string_at;
use crate::dwarf::DebugInfo;
use crate::elf::{Elf, Section, symbols};
use crate::finder::Finder;
use crate::search::{self, Search, verified};
use crate::table::{Builder, Entry, Spelling, Table};
use crate::text::{as_path, base_name};

pub(super) struct Module {
    pub start: u64,
    pub end: u64,
    path: Vec<u8>,
    is_listed: bool,
    pub short_name: Vec<u8>,
    build_id: Option<Vec<u8>>,
    /// What kallsyms says of it, by offset from `start`.
    pub listed: Table,
    file: OnceLock<Result<File, Option<Notice>>>,
}

struct File {
    table: Table,
    /// Where the code that is loaded first is in the file. `table` counts a module's addresses from here.
    text_offset: u64,
    /// The code sections that stay in memory, each with its distance from the module's start.
    code: Vec<(u64, Section)>,
    elf: Elf,
    debug_info: OnceLock<Option<DebugInfo>>,
}

impl Module {
    pub fn new(wanted: &ModuleWanted) -> Module {
        Module {
            start: wanted.start,
            end: wanted.end,
            path: wanted.path.to_vec(),
            is_listed: wanted.is_listed,
            short_name: short_name(wanted.path),
            build_id: search::meaningful(wanted.build_id).map(<[u8]>::to_vec),
            listed: Table::default(),
            file: OnceLock::new(),
        }
    }

    pub fn locate(&self, search: &Search, address: u64) -> Place<'_> {
        let (table, offset) = match self.file.get_or_init(|| self.read_file(search)) {
            Ok(file) => (&file.table, (address - self.start).wrapping_add(file.text_offset)),
            Err(_) => (&self.listed, address - self.start),
        };
        Place {
            name: if self.is_listed { &self.path } else { &self.short_name },
            long_name: &self.path,
            short_name: &self.short_name,
            is_object_file: true,
            is_kcore: false,
            part: 0,
            offset,
            symbol: table.find(offset),
        }
    }

    pub fn debug_info_at(&self, search: &Search, address: u64) -> Option<(&DebugInfo, u64)> {
        let file = self.file.get_or_init(|| self.read_file(search)).as_ref().ok()?;
        let find = || {
            DebugInfo::find(&file.elf, Finder::new(search, as_path(&self.path), None), search.demangle_kernel)
        };
        let offset = file.offset_of(address - self.start)?;
        file.debug_info.get_or_init(find).as_ref().zip(file.elf.placed_address(offset))
    }

    pub fn file_if_read(&self) -> Option<&Elf> {
        self.file.get()?.as_ref().ok().map(|file| &file.elf)
    }

    pub fn notice(&self) -> Option<&Notice> {
        self.file.get()?.as_ref().err()?.as_ref()
    }

    fn read_file(&self, search: &Search) -> Result<File, Option<Notice>> {
        let build_id = self.build_id.as_deref();
        // Without a build id, another machine's module must not get names from ours of the same path.
        let is_believed = build_id.is_some() || search.has_symfs() || !search.foreign;
        let installed =
            (is_believed && self.path.starts_with(b"/")).then(|| search.local(as_path(&self.path)));
        let places = [search.cached(build_id, "elf"), search.cached(build_id, "debug")].into_iter().flatten();
        let mut failure = None;
        for place in places.chain(installed) {
            match Elf::open_module(&place).and_then(|file| verified(file, build_id)) {
                Ok(file) => match File::read(file, Spelling::demangled_if(search.demangle_kernel)) {
                    Some(file) => return Ok(file),
                    None => continue,
                },
                Err(notice) => failure = Some(notice),
            }
        }
        Err(failure.filter(|_| self.listed.len() == 0))
    }
}

impl File {
    /// `None` if the file has no code or no symbols.
    ///
    /// Only code gets names. Where a module's data lies depends on the kernel's version, and is not in the file.
    fn read(elf: Elf, spelling: Spelling) -> Option<File> {
        let (symtab, distances) = (elf.symtab()?, loaded_code(&elf));
        let code = Vec::from_iter(
            distances
                .iter()
                .zip(&elf.sections)
                .filter_map(|(distance, section)| distance.zip(Some(*section))),
        );
        let text_offset = code.first()?.1.offset;

        let (strings, mut builder) = (elf.linked_contents(symtab)?, Builder::default());
        let names = builder.add_names(strings.clone(), spelling);
        symbols::for_each_useful(&elf, symtab, &elf, |symbol, section| {
            if let Some(&Some(distance)) = distances.get(usize::from(symbol.section))
                && !is_assembler_label(string_at(&strings, symbol.name as usize))
            {
                let within = symbol.value.wrapping_sub(section.address);
                builder.push(Entry::of(
                    symbol,
                    text_offset.wrapping_add(distance).wrapping_add(within),
                    names,
                ));
            }
        });
        builder.end_layer();
        let table = builder.finish();
        (table.len() != 0).then(|| File { table, text_offset, code, elf, debug_info: OnceLock::new() })
    }

    /// Where in the file the code is that lies `distance` bytes into the loaded module.
    fn offset_of(&self, distance: u64) -> Option<u64> {
        let (start, section) = self.code.iter().rfind(|(start, _)| *start <= distance)?;
        section.offset.checked_add(distance - start).filter(|_| distance - start < section.size)
    }
}

/// By section: how far from the module's start the kernel's loader puts it, if it is code that stays in memory.
///
/// The loader starts a module with its code sections, in the order of their headers and each at its own alignment.
/// Those named `.init*` go elsewhere, and are freed once the module has started.
fn loaded_code(elf: &Elf) -> Vec<Option<u64>> {
    let mut end = 0u64;
    let place = |section: &Section| {
        if !section.is_code() || elf.name_of(section).starts_with(b".init") {
            return None;
        }
        let start = end.checked_next_multiple_of(section.alignment.max(1))?;
        end = start.checked_add(section.size)?;
        Some(start)
    };
    elf.sections.iter().map(place).collect()
}

/// A module's name in brackets, from its path.
pub(super) fn short_name(path: &[u8]) -> Vec<u8> {
    let name = base_name(path);
    if name.starts_with(b"[") {
        return name.to_vec();
    }
    let stem =
        [&b".ko"[..], b".ko.gz", b".ko.xz", b".ko.zst"].iter().find_map(|suffix| name.strip_suffix(*suffix));
    let name = stem.map_or_else(|| name.to_vec(), |stem| [b"[", stem, b"]"].concat());
    name.into_iter().map(|byte| if byte == b'-' { b'_' } else { byte }).collect()
}
