//! An ELF file of either width and byte order, seen through one set of types.

mod bare;
mod fingerprint;
mod layout;
mod plt;
mod relocate;
mod relocations;
pub(crate) mod symbols;

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use flate2::bufread::ZlibDecoder;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endian, Endianness};

use crate::bytes::{Bytes, most_unpacked, read_all, string_at};
use crate::notice::Notice;
pub use fingerprint::Fingerprint;

/// Recordings keep no more of a build id than this.
const BUILD_ID_SIZE: usize = 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct Section {
    name: u32,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub alignment: u64,
}

impl Section {
    pub fn is_code(&self) -> bool {
        let wanted = u64::from(elf::SHF_ALLOC | elf::SHF_EXECINSTR);
        self.flags & wanted == wanted
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub kind: u32,
    pub address: u64,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
    pub is_executable: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct RawSymbol {
    pub name: u32,
    pub value: u64,
    pub size: u64,
    pub kind: u8,
    pub binding: u8,
    pub visibility: u8,
    pub section: u16,
}

pub(crate) struct Elf {
    pub path: PathBuf,
    pub bytes: Bytes,
    pub endian: Endianness,
    pub is_64: bool,
    pub machine: u16,
    is_linked: bool,
    /// The address at which a program starts.
    pub entry: u64,
    pub sections: Vec<Section>,
    pub segments: Vec<Segment>,
    section_names: Bytes,
    /// Says which compressed section was the first to be too large to read.
    pub refusal: OnceLock<Notice>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, Notice> {
        Elf::from_contents(Bytes::map(path), path)
    }

    /// Only kernel modules are tried as archives: a program may map any huge one as data.
    pub fn open_module(path: &Path) -> Result<Elf, Notice> {
        Elf::from_contents(Bytes::map(path).and_then(Bytes::unpacked), path)
    }

    fn from_contents(contents: std::io::Result<Bytes>, path: &Path) -> Result<Elf, Notice> {
        match contents {
            Ok(bytes) => Elf::parse(bytes, path),
            Err(error) if error.kind() == ErrorKind::PermissionDenied || path.is_file() => {
                Err(Notice::unusable(path, error))
            }
            Err(_) => Err(Notice::NotFound { path: path.to_owned() }),
        }
    }

    pub fn parse(bytes: Bytes, path: &Path) -> Result<Elf, Notice> {
        let parsed = match *bytes {
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS64, ..] => {
                Elf::parse_as::<FileHeader64<Endianness>>(bytes, path)
            }
            [0x7f, b'E', b'L', b'F', ..] => Elf::parse_as::<FileHeader32<Endianness>>(bytes, path),
            // Programs map plenty of files that were never meant to have symbols.
            _ => return Err(Notice::NotElf { path: path.to_owned() }),
        };
        parsed.map_err(|error| Notice::unusable(path, format!("it is damaged or cut short ({error})")))
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(bytes: Bytes, path: &Path) -> object::Result<Elf> {
        let header = H::parse(&*bytes)?;
        let endian = header.endian()?;
        let section = |raw: &H::SectionHeader| Section {
            name: raw.sh_name(endian),
            kind: raw.sh_type(endian),
            flags: raw.sh_flags(endian).into(),
            address: raw.sh_addr(endian).into(),
            offset: raw.sh_offset(endian).into(),
            size: raw.sh_size(endian).into(),
            link: raw.sh_link(endian),
            alignment: raw.sh_addralign(endian).into(),
        };
        let segment = |raw: &H::ProgramHeader| Segment {
            kind: raw.p_type(endian),
            address: raw.p_vaddr(endian).into(),
            offset: raw.p_offset(endian).into(),
            file_size: raw.p_filesz(endian).into(),
            memory_size: raw.p_memsz(endian).into(),
            alignment: raw.p_align(endian).into(),
            is_executable: raw.p_flags(endian) & elf::PF_X != 0,
        };
        let sections: Vec<Section> = header.section_headers(endian, &*bytes)?.iter().map(section).collect();
        let segments = header.program_headers(endian, &*bytes)?.iter().map(segment).collect();
        let names = header.shstrndx(endian, &*bytes).ok().and_then(|index| sections.get(index as usize));
        Ok(Elf {
            path: path.to_owned(),
            endian,
            is_64: header.is_class_64(),
            entry: header.e_entry(endian).into(),
            is_linked: header.e_type(endian) != elf::ET_REL,
            machine: header.e_machine(endian),
            section_names: names.and_then(|names| bytes.part(names.offset, names.size)).unwrap_or_default(),
            sections,
            segments,
            bytes,
            refusal: OnceLock::new(),
        })
    }

    pub fn name_of(&self, section: &Section) -> &[u8] {
        string_at(&self.section_names, section.name as usize)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| self.name_of(section) == name.as_bytes())
    }

    pub fn symtab(&self) -> Option<&Section> {
        self.section(".symtab").filter(|section| section.kind == elf::SHT_SYMTAB)
    }

    pub fn dynsym(&self) -> Option<&Section> {
        self.section(".dynsym").filter(|section| section.kind == elf::SHT_DYNSYM)
    }

    /// False for a separate debug file, which describes the code but does not hold it.
    pub fn has_code(&self) -> bool {
        self.sections.is_empty()
            || self.sections.iter().any(|each| each.is_code() && each.kind != elf::SHT_NOBITS)
    }

    /// The section as it is stored.
    pub fn contents(&self, section: &Section) -> Option<Bytes> {
        self.bytes.part(section.offset, section.size).filter(|_| section.kind != elf::SHT_NOBITS)
    }

    pub fn contents_of(&self, name: &str) -> Option<Bytes> {
        self.contents(self.section(name)?)
    }

    /// The contents of the section that `section` refers to, such as a symbol table's names.
    pub fn linked_contents(&self, section: &Section) -> Option<Bytes> {
        self.contents(self.sections.get(section.link as usize)?)
    }

    pub fn loaded_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// Where in the file the link-time `address` is, or would be if it took up room.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.loaded_segments().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            (within < segment.memory_size.max(segment.file_size)).then(|| segment.offset.wrapping_add(within))
        })
    }

    /// The link-time address of what is at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let within = |start: u64, size: u64, address: u64| {
            offset
                .checked_sub(start)
                .filter(|&distance| distance < size)
                .map(|distance| address.wrapping_add(distance))
        };
        let by_segment =
            self.loaded_segments().find_map(|each| within(each.offset, each.file_size, each.address));
        // The files made from a jitdump have no segments.
        by_segment.or_else(|| {
            self.sections
                .iter()
                .filter(|each| each.is_code())
                .find_map(|each| within(each.offset, each.size, each.address))
        })
    }

    pub fn has_debug_info(&self) -> bool {
        [".debug_info", ".zdebug_info"].iter().any(|name| self.contents_of(name).is_some())
    }

    /// The contents of a `.debug_*` section, ready to parse.
    pub fn debug_section(&self, name: &str) -> Option<Bytes> {
        let contents = self.decompressed(name)?;
        if self.is_linked { Some(contents) } else { self.relocated(name, contents) }
    }

    fn decompressed(&self, name: &str) -> Option<Bytes> {
        let Some(section) = self.section(name) else {
            // GNU's older form: another name, `ZLIB`, and a big-endian size.
            let stored = self.contents_of(&name.replacen('.', ".z", 1))?;
            let (size, stream) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            return self.unpack(name, ZlibDecoder::new(stream), stream.len(), u64::from_be_bytes(*size));
        };
        let stored = self.contents(section)?;
        if section.flags & u64::from(elf::SHF_COMPRESSED) == 0 {
            return Some(stored);
        }
        let (size, stream) =
            (self.word(stored.get(self.word_size()..)?)?, stored.get(3 * self.word_size()..)?);
        match self.endian.read_u32_bytes(*stored.first_chunk()?) {
            elf::ELFCOMPRESS_ZLIB => self.unpack(name, ZlibDecoder::new(stream), stream.len(), size),
            elf::ELFCOMPRESS_ZSTD => {
                self.unpack(name, zstd::Decoder::with_buffer(stream).ok()?, stream.len(), size)
            }
            _ => None,
        }
    }

    /// Reads the section `name`, which claims that its `packed` bytes hold `size`.
    fn unpack(&self, name: &str, decoder: impl Read, packed: usize, size: u64) -> Option<Bytes> {
        let unpacked = read_all(decoder, Some(size), most_unpacked(packed));
        if let Err(error) = &unpacked
            && error.kind() == ErrorKind::FileTooLarge
        {
            let cause = format!(
                "its section {name} is left out: {error}; if you trust it, run `objcopy --decompress-debug-sections`"
            );
            let _ = self.refusal.set(Notice::unusable(&self.path, cause));
        }
        unpacked.ok()
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let sections =
            self.sections.iter().filter(|each| each.kind == elf::SHT_NOTE).map(|s| (s.offset, s.size));
        let segments =
            self.segments.iter().filter(|each| each.kind == elf::PT_NOTE).map(|s| (s.offset, s.file_size));
        sections
            .chain(segments)
            .find_map(|(offset, size)| build_id_in(&self.bytes.part(offset, size)?, self.endian))
    }

    /// The name and checksum of the separate debug file.
    pub fn debug_link(&self) -> Option<(Vec<u8>, u32)> {
        let link = self.contents_of(".gnu_debuglink")?;
        let name = string_at(&link, 0);
        let checksum = link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
        Some((name.to_vec(), self.endian.read_u32_bytes(*checksum)))
    }

    /// MiniDebugInfo: a compressed ELF file of symbols, inside a stripped one.
    pub fn embedded_symbols(&self) -> Option<Elf> {
        Elf::parse(self.contents_of(".gnu_debugdata")?.unpacked().ok()?, &self.path).ok()
    }

    /// The symbol at `index` of a table's contents.
    #[inline]
    pub fn symbol(&self, table: &[u8], index: usize) -> Option<RawSymbol> {
        fn read<S: Sym<Endian = Endianness>>(
            table: &[u8],
            index: usize,
            endian: Endianness,
        ) -> Option<RawSymbol> {
            let (raw, _) = object::from_bytes::<S>(table.get(index.checked_mul(size_of::<S>())?..)?).ok()?;
            Some(RawSymbol {
                name: raw.st_name(endian),
                value: raw.st_value(endian).into(),
                size: raw.st_size(endian).into(),
                kind: raw.st_type(),
                binding: raw.st_bind(),
                visibility: raw.st_visibility(),
                section: raw.st_shndx(endian),
            })
        }
        match self.is_64 {
            true => read::<elf::Sym64<Endianness>>(table, index, self.endian),
            false => read::<elf::Sym32<Endianness>>(table, index, self.endian),
        }
    }

    pub fn symbols(&self, table: &[u8]) -> impl Iterator<Item = RawSymbol> {
        (0..).map_while(move |index| self.symbol(table, index))
    }

    pub fn word_size(&self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }

    /// The address-sized number at the start of `bytes`.
    pub fn word(&self, bytes: &[u8]) -> Option<u64> {
        Some(match self.is_64 {
            true => self.endian.read_u64_bytes(*bytes.first_chunk()?),
            false => self.endian.read_u32_bytes(*bytes.first_chunk()?).into(),
        })
    }
}

/// Finds the GNU build id among `notes`.
pub(crate) fn build_id_in(mut notes: &[u8], endian: Endianness) -> Option<Vec<u8>> {
    loop {
        let field =
            |index: usize| Some(endian.read_u32_bytes(*notes.get(4 * index..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (field(0)?, field(1)?, field(2)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.checked_next_multiple_of(4)?)?;
        if kind == elf::NT_GNU_BUILD_ID as usize && name == b"GNU\0" && size > 0 {
            return Some(rest.get(..size.min(BUILD_ID_SIZE))?.to_vec());
        }
        notes = rest.get(size.checked_next_multiple_of(4)?..)?;
    }
}

/// Older recordings pad every build id with zeros to 20 bytes.
pub(crate) fn same_build_id(recorded: &[u8], found: &[u8]) -> bool {
    let padding = recorded.strip_prefix(found).filter(|_| !found.is_empty());
    padding.is_some_and(|padding| padding.iter().all(|&byte| byte == 0))
}
