//! A loadable module. Its file is read when an address first falls in it.

use std::sync::OnceLock;

use super::{KernelPlace, ModuleWanted, is_assembler_label};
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
    /// Where `.text`, which is loaded first, is in the file.
    text_offset: u64,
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

    pub fn locate(&self, search: &Search, address: u64) -> KernelPlace<'_> {
        let (table, offset) = match self.file.get_or_init(|| self.read_file(search)) {
            Ok(file) => (&file.table, (address - self.start).wrapping_add(file.text_offset)),
            Err(_) => (&self.listed, address - self.start),
        };
        KernelPlace {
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
        let offset = (address - self.start).wrapping_add(file.text_offset);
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
        let installed = self.path.starts_with(b"/").then(|| search.local(as_path(&self.path)));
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
    fn read(elf: Elf, spelling: Spelling) -> Option<File> {
        let file = &elf;
        let (symtab, text) = (file.symtab()?, file.section(".text")?);
        let strings = file.linked_contents(symtab)?;
        let contiguous_end = end_of_contiguous_code(file);
        let mut table = Builder::default();
        let names = table.add_names(strings.clone(), spelling);
        symbols::for_each_useful(file, symtab, file, |symbol, section| {
            let is_placed =
                file.name_of(section) == b".text" || section.is_code() && section.offset <= contiguous_end;
            if is_placed && !is_assembler_label(string_at(&strings, symbol.name as usize)) {
                table.push(Entry::of(symbol, symbol.value.wrapping_add(section.offset), names));
            }
        });
        table.end_layer();
        Some(File { table: table.finish(), text_offset: text.offset, elf, debug_info: OnceLock::new() })
    }
}

/// A recording gives only the address of `.text`. The code sections that directly follow it in the
/// file follow it in memory too, except for those that the kernel frees after loading.
fn end_of_contiguous_code(file: &Elf) -> u64 {
    let is_lasting = |section: &&Section| {
        ![b".init", b".exit"].iter().any(|prefix| file.name_of(section).starts_with(*prefix))
    };
    let mut end = 0u64;
    for section in file.sections.iter().filter(|section| section.is_code()).take_while(is_lasting) {
        if end != 0 && end.checked_next_multiple_of(section.alignment.max(1)) != Some(section.offset) {
            break;
        }
        end = section.offset.saturating_add(section.size);
    }
    end
}

/// `/lib/modules/…/snd-hda.ko.xz` is `[snd_hda]`.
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
