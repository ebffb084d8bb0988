//! The kernel's address space: which image or module an address is in, and its symbol there.

mod kallsyms;
mod kcore;
mod module;
mod sources;

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::{HashMap, HashMapExt};

use crate::bytes::string_at;
use crate::dwarf::{DebugInfo, InlinedCall, SourceLine};
use crate::elf::{Elf, Section, symbols};
use crate::finder::Finder;
use crate::table::{Builder, Entry, Names, Spelling, Symbol, Table};
use crate::text::base_name;
use crate::{Notice, Search};
use kallsyms::Kallsyms;
use kcore::Kcore;
use module::Module;
use sources::Source;
pub use sources::running_kernel_build_id;

const KALLSYMS_NAME: &[u8] = b"[kernel.kallsyms]";

/// The kernel as a recording describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelWanted<'a> {
    /// What the recording's list of build ids calls the kernel, if not `[kernel.kallsyms]`.
    pub name: Option<&'a [u8]>,
    /// No file with another build id is used.
    pub build_id: Option<&'a [u8]>,
    /// As `uname -r` printed it.
    pub release: Option<&'a [u8]>,
    /// The first address of its mapping.
    pub start: u64,
    /// One past the last. If both are 0, the mapping is everything.
    pub end: u64,
    /// A symbol, such as `_text`, and the address that it had; it tells how far the kernel has moved.
    pub anchor: Option<(&'a [u8], u64)>,
    /// The modules that were loaded.
    pub modules: &'a [ModuleWanted<'a>],
}

/// A module as a recording describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModuleWanted<'a> {
    /// A path or `[name]`.
    pub path: &'a [u8],
    /// Whether the recording's list of build ids has it. Only then does perf call it by its path.
    pub is_listed: bool,
    /// The address of its `.text`.
    pub start: u64,
    /// One past its last address.
    pub end: u64,
    /// No file with another build id is used.
    pub build_id: Option<&'a [u8]>,
}

/// What is at an address.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// What `perf script` prints as the dso.
    pub name: &'a [u8],
    /// The file behind a name such as `[kernel.kallsyms]`, when there is one. `--show-kernel-path` and `dsoff` print it.
    pub long_name: &'a [u8],
    /// What `perf report` prints.
    pub short_name: &'a [u8],
    /// Whether `offset` counts from the start of a file. If not, as with kallsyms, `dsoff` prints no offset.
    pub is_object_file: bool,
    /// Whether `long_name` is an image of memory.
    pub is_kcore: bool,
    /// Tells the kernel's image, its other sections and each module apart. [`Symbol::index`] counts within it.
    pub part: u32,
    /// The offset into `long_name`, or the address itself if that is no object file.
    pub offset: u64,
    /// The symbol, with bounds in the terms of `offset`.
    pub symbol: Option<Symbol<'a>>,
}

/// A range of addresses, and the offset in a file that it starts at.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
    offset: u64,
}

impl Span {
    fn new(start: u64, size: u64, offset: u64) -> Span {
        Span { start, end: start.saturating_add(size), offset }
    }

    fn offset_of(&self, address: u64) -> Option<u64> {
        (self.start..self.end).contains(&address).then(|| (address - self.start).wrapping_add(self.offset))
    }
}

/// The kernel image, or one of its sections other than `.text`.
struct Part {
    name: Vec<u8>,
    short_name: Vec<u8>,
    /// The first that holds an address counts.
    spans: Vec<Span>,
    symbols: Symbols,
}

enum Symbols {
    Table(Table),
    /// With how far the listed addresses lie above the recorded ones.
    Listed(Kallsyms, u64),
}

impl Symbols {
    fn find(&self, offset: u64) -> Option<Symbol<'_>> {
        match self {
            Symbols::Table(table) => table.find(offset),
            Symbols::Listed(list, shift) => list.image_symbol_at(offset, *shift),
        }
    }

    fn start_of(&self, name: &[u8]) -> Option<u64> {
        match self {
            Symbols::Table(table) => table.start_of(name),
            Symbols::Listed(list, shift) => {
                let line = list.symbols().find(|line| list.name(line) == name && list.is_of_image(line))?;
                Some(line.start.wrapping_sub(*shift))
            }
        }
    }
}

#[derive(PartialEq)]
enum Backing {
    None,
    Kallsyms,
    Kcore,
    Vmlinux,
}

/// The recorded kernel and its modules.
pub struct Kernel {
    search: Search,
    /// The image comes first.
    parts: Vec<Part>,
    /// By address.
    modules: Vec<Module>,
    long_name: Vec<u8>,
    backing: Backing,
    kcore: Option<File>,
    /// The image, and how far above its link-time addresses it was loaded.
    vmlinux: Option<(Elf, u64)>,
    debug_info: OnceLock<Option<DebugInfo>>,
    symbol_source: Option<PathBuf>,
    notices: Vec<Notice>,
}

impl Kernel {
    /// Finds and reads the kernel's symbols; those of a module's file wait until it is hit.
    pub fn load(search: &Search, wanted: &KernelWanted) -> Kernel {
        // An address of 0 is what a recorder sees when addresses are hidden from it.
        let wanted = &KernelWanted { anchor: wanted.anchor.filter(|&(_, address)| address != 0), ..*wanted };
        let name = wanted.name.unwrap_or(KALLSYMS_NAME);
        let is_vmlinux = memchr::memmem::find(name, b"vmlinux").is_some();
        let end = if (wanted.start, wanted.end) == (0, 0) { u64::MAX } else { wanted.end };
        let image = Part {
            name: name.to_vec(),
            short_name: if is_vmlinux { b"[kernel.vmlinux]" } else { base_name(name) }.to_vec(),
            spans: vec![Span { start: wanted.start, end, offset: wanted.start }],
            symbols: Symbols::Table(Table::default()),
        };
        let mut kernel = Kernel {
            search: search.clone(),
            parts: vec![image],
            modules: wanted.modules.iter().map(Module::new).collect(),
            long_name: name.to_vec(),
            backing: Backing::None,
            kcore: None,
            vmlinux: None,
            debug_info: OnceLock::new(),
            symbol_source: None,
            notices: Vec::new(),
        };
        kernel.modules.sort_by_key(|module| module.start);
        match sources::choose(search, wanted, &mut kernel.notices) {
            Some(Source::Vmlinux(file)) => kernel.use_vmlinux(file, wanted),
            Some(Source::Kallsyms(list)) => match Kcore::beside(&list, wanted) {
                Some(kcore) => kernel.use_kcore(&list, kcore),
                None => kernel.use_kallsyms(list, wanted),
            },
            None => {}
        }
        kernel
    }

    /// What is at `address`; `None` if it is in neither the image nor a module.
    pub fn locate(&self, address: u64) -> Option<Place<'_>> {
        if let Some(index) = self.module_at(address) {
            let place = self.modules[index].locate(&self.search, address);
            return Some(Place { part: (self.parts.len() + index) as u32, ..place });
        }
        self.parts.iter().zip(0..).find_map(|(part, index)| {
            let offset = part.spans.iter().find_map(|span| span.offset_of(address))?;
            Some(Place {
                name: &part.name,
                long_name: &self.long_name,
                short_name: &part.short_name,
                is_object_file: self.backing != Backing::Kallsyms,
                is_kcore: self.backing == Backing::Kcore,
                part: index,
                offset,
                symbol: part.symbols.find(offset),
            })
        })
    }

    /// The line that the instruction at `address` comes from, if its `vmlinux` or module has DWARF.
    pub fn source_line(&self, address: u64) -> Option<SourceLine<'_>> {
        self.debug_info_at(address).and_then(|(info, address)| info.source_line(address))
    }

    /// The inlined calls that the instruction at `address` is in, innermost first.
    pub fn inlined_calls(&self, address: u64) -> Vec<InlinedCall<'_>> {
        self.debug_info_at(address).map(|(info, address)| info.inlined_calls(address)).unwrap_or_default()
    }

    /// The file that a line of the function at `address` names.
    pub fn source_file(&self, address: u64, file: &[u8]) -> Option<crate::SourceFile> {
        self.debug_info_at(address).and_then(|(info, address)| info.source_file(address, file))
    }

    /// Whether the image or the module that holds `address` has DWARF.
    pub fn has_debug_data_at(&self, address: u64) -> bool {
        self.debug_info_at(address).is_some()
    }

    /// The address as `objdump` shows it in the module or in `vmlinux`; without those, itself.
    pub fn link_address(&self, address: u64) -> u64 {
        let base = self.module_at(address).map(|index| self.modules[index].start);
        address.wrapping_sub(base.or(self.vmlinux.as_ref().map(|(_, shift)| *shift)).unwrap_or(0))
    }

    /// The address of the image's symbol with this name.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        let offset = self.parts[0].symbols.start_of(name)?;
        let address = |span: &Span| span.start.wrapping_add(offset.wrapping_sub(span.offset));
        self.parts[0].spans.iter().find(|span| span.offset_of(address(span)).is_some()).map(address)
    }

    /// Copies the code at `address` from `kcore`, `vmlinux` or a module's file. Returns how many bytes there were.
    pub fn read_code(&self, address: u64, into: &mut [u8]) -> usize {
        let Some(Place { offset, .. }) = self.locate(address) else { return 0 };
        let file = match (self.module_at(address), &self.kcore) {
            (Some(index), _) => self.modules[index].file_if_read(),
            (None, Some(kcore)) => return kcore.read_at(into, offset).unwrap_or(0),
            (None, None) => self.vmlinux.as_ref().map(|(image, _)| image),
        };
        let mut rest = file.and_then(|file| file.bytes.get(offset as usize..)).unwrap_or_default();
        rest.read(into).unwrap_or(0)
    }

    fn module_at(&self, address: u64) -> Option<usize> {
        let index = self.modules.partition_point(|module| module.start <= address).checked_sub(1)?;
        (address < self.modules[index].end).then_some(index)
    }

    /// The DWARF that covers `address`, and what that calls the address.
    fn debug_info_at(&self, address: u64) -> Option<(&DebugInfo, u64)> {
        if let Some(index) = self.module_at(address) {
            return self.modules[index].debug_info_at(&self.search, address);
        }
        let (image, shift) = self.vmlinux.as_ref()?;
        let find = || {
            DebugInfo::find(image, Finder::new(&self.search, &image.path, None), self.search.demangle_kernel)
        };
        Some((self.debug_info.get_or_init(find).as_ref()?, address.wrapping_sub(*shift)))
    }

    /// The file that the image's symbols come from.
    pub fn symbol_source(&self) -> Option<&Path> {
        self.symbol_source.as_deref()
    }

    /// The `kcore` that stands for the image and all modules, if one does.
    pub fn data_source(&self) -> Option<&Path> {
        (self.backing == Backing::Kcore).then(|| crate::text::as_path(&self.long_name))
    }

    /// What kept the image, and the modules hit so far, from having symbols.
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().chain(self.modules.iter().filter_map(Module::notice))
    }

    fn use_kallsyms(&mut self, list: Kallsyms, wanted: &KernelWanted) {
        let mut shift = 0;
        if let Some((name, recorded)) = wanted.anchor {
            let Some(listed) = list.address_of(name) else {
                let cause =
                    format!("it lacks `{}`, which tells where the kernel was loaded", name.escape_ascii());
                return self.notices.push(Notice::unusable(&list.path, cause));
            };
            shift = listed.wrapping_sub(recorded);
        }
        let mut extent: Option<(u64, u64)> = None;
        let mut modules: HashMap<Vec<u8>, (u64, Builder)> = self
            .modules
            .iter()
            .map(|module| (module.short_name.clone(), (module.start, list.table())))
            .collect();
        for line in list.symbols() {
            if let Some(module) = list.module(&line) {
                if let Some((start, table)) = modules.get_mut(module) {
                    Kallsyms::add(table, &line, *start);
                }
            } else if list.is_of_image(&line) {
                let (start, end) = (line.start.wrapping_sub(shift), line.end.wrapping_sub(shift));
                extent = Some(extent.map_or((start, end), |(low, high)| (low.min(start), high.max(end))));
            }
        }
        for module in &mut self.modules {
            module.listed =
                modules.remove(&module.short_name).map(|(_, table)| table.finish()).unwrap_or_default();
        }
        // The recorded mapping covers only the code, and the list knows the data too.
        self.parts[0].spans.splice(.., extent.map(|(start, end)| Span { start, end, offset: start }));
        (self.long_name, self.backing) = (KALLSYMS_NAME.to_vec(), Backing::Kallsyms);
        self.symbol_source = Some(list.path.clone());
        self.parts[0].symbols = Symbols::Listed(list, shift);
    }

    fn use_kcore(&mut self, list: &Kallsyms, Kcore { path, mut spans }: Kcore) {
        // On AArch64 the image lies inside the segment of everything that was allocated virtually.
        spans.sort_by_key(|span| span.end - span.start);
        let mut table = list.whole_table();
        for mut line in list.symbols() {
            if let Some((span, offset)) =
                spans.iter().find_map(|span| Some((span, span.offset_of(line.start)?)))
            {
                line.end = line.end.min(span.end);
                Kallsyms::add(&mut table, &line, line.start.wrapping_sub(offset));
            }
        }
        self.modules.clear();
        self.kcore = crate::bytes::open_regular(&path).ok();
        (self.parts[0].spans, self.parts[0].symbols) = (spans, Symbols::Table(table.finish()));
        (self.long_name, self.backing) = (path.as_os_str().as_bytes().to_vec(), Backing::Kcore);
        self.symbol_source = Some(list.path.clone());
    }

    fn use_vmlinux(&mut self, file: Elf, wanted: &KernelWanted) {
        let Some(symtab) = file.symtab() else { return };
        let strings = file.linked_contents(symtab).unwrap_or_default();
        let shift = wanted.anchor.and_then(|(name, recorded)| {
            let table = file.contents(symtab)?;
            let linked =
                file.symbols(&table).find(|symbol| string_at(&strings, symbol.name as usize) == name)?;
            Some(recorded.wrapping_sub(linked.value))
        });
        let spelling = Spelling::demangled_if(self.search.demangle_kernel);
        let mut sections: Vec<(Section, Builder)> = Vec::new();
        let mut by_name: HashMap<Vec<u8>, usize> = HashMap::new();
        symbols::for_each_useful(&file, symtab, &file, |symbol, section| {
            if is_assembler_label(string_at(&strings, symbol.name as usize)) {
                return;
            }
            let index = by_name.get(file.name_of(section)).copied().unwrap_or_else(|| {
                let mut table = Builder::default();
                table.add_names(strings.clone(), spelling);
                sections.push((*section, table));
                by_name.insert(file.name_of(section).to_vec(), sections.len() - 1);
                sections.len() - 1
            });
            let offset = symbol.value.wrapping_sub(section.address).wrapping_add(section.offset);
            sections[index].1.push(Entry::of(symbol, offset, Names::FIRST));
        });
        for (section, mut table) in sections {
            let spans = vec![Span::new(
                section.address.wrapping_add(shift.unwrap_or(0)),
                section.size,
                section.offset,
            )];
            if file.name_of(&section) == b".text" {
                table.end_layer();
                (self.parts[0].spans, self.parts[0].symbols) = (spans, Symbols::Table(table.finish()));
            } else {
                let name = [&self.parts[0].short_name, file.name_of(&section)].concat();
                self.parts.push(Part {
                    short_name: name.clone(),
                    name,
                    spans,
                    symbols: Symbols::Table(table.finish()),
                });
            }
        }
        (self.long_name, self.backing) = (file.path.as_os_str().as_bytes().to_vec(), Backing::Vmlinux);
        self.symbol_source = Some(file.path.clone());
        self.vmlinux = Some((file, shift.unwrap_or(0)));
    }
}

/// Local labels and mapping symbols, which some toolchains leave in the kernel's symbols.
pub fn is_assembler_label(name: &[u8]) -> bool {
    matches!(name, [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', ..])
}
