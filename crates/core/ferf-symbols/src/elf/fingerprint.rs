//! Tells apart binaries that share a build id, as all of BOLT's outputs from one input do.

use flate2::Crc;
use object::elf;

use super::{Elf, Section};
use crate::bytes::string_at;

/// A section of code up to this size counts whole.
const WHOLE_SECTION: usize = 64 << 10;
/// Of a larger one, so many evenly spaced pieces count, so that the cost does not grow with the binary.
const PIECES: usize = 16;
const PIECE_SIZE: usize = 512;
/// How many functions count, from the end of the symbol table, where stripping debug data changes nothing.
const FUNCTIONS: usize = 512;

/// Checksums of what decides a binary's names. A stripped copy or a debug file lacks some, and has the same others.
///
/// Recordings store this, so the way in which it is worked out must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    /// Of the addresses and sizes of the sections of code.
    layout: u32,
    /// Of their contents.
    code: u32,
    /// Of the functions' names and bounds.
    functions: u32,
}

/// Stands for a checksum of something that the file does not have.
const ABSENT: u32 = 0;

impl Fingerprint {
    /// Stands for a binary that may have been any of several. No file fits it.
    pub const AMBIGUOUS: Fingerprint = Fingerprint { layout: u32::MAX, code: u32::MAX, functions: u32::MAX };

    /// That of the ELF file at `path`.
    pub fn of_file(path: &std::path::Path) -> Option<Fingerprint> {
        Elf::open(path).ok().map(|file| file.fingerprint())
    }

    /// Whether the two can be of one binary.
    pub fn fits(self, other: Fingerprint) -> bool {
        let agree = |one: u32, other: u32| one == other || one == ABSENT || other == ABSENT;
        self != Fingerprint::AMBIGUOUS
            && other != Fingerprint::AMBIGUOUS
            && agree(self.layout, other.layout)
            && agree(self.code, other.code)
            && agree(self.functions, other.functions)
    }

    /// What its copy is called in the build-id cache, beside the `elf` of another binary.
    pub fn cache_name(self) -> String {
        format!("elf.{}", crate::text::hex(&self.to_bytes()))
    }

    /// As a recording stores it.
    pub fn to_bytes(self) -> [u8; 12] {
        let words = [self.layout, self.code, self.functions].map(u32::to_le_bytes);
        std::array::from_fn(|index| words.as_flattened()[index])
    }

    pub fn from_bytes(bytes: [u8; 12]) -> Fingerprint {
        let word = |start: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[start + index]));
        Fingerprint { layout: word(0), code: word(4), functions: word(8) }
    }
}

impl Elf {
    pub fn fingerprint(&self) -> Fingerprint {
        let mut layout = Crc::new();
        let mut code = Crc::new();
        // Only an object file has more sections of code than this, and no process maps one.
        let sections = self.sections.iter().filter(|section| section.is_code() && section.size > 0).take(256);
        for section in sections {
            layout.update(&section.address.to_le_bytes());
            layout.update(&section.size.to_le_bytes());
            let contents = self.contents(section).unwrap_or_default();
            if contents.len() <= WHOLE_SECTION {
                code.update(&contents);
            } else {
                for part in contents.chunks(contents.len().div_ceil(PIECES)) {
                    code.update(&part[..PIECE_SIZE]);
                }
            }
        }
        // A debug file may rightly name more functions than the binary that it was split from.
        let table = self.symtab().filter(|_| self.has_code());
        let functions = table.and_then(|table| self.checksum_of_functions(table));
        // The checksum of no bytes is `ABSENT`.
        Fingerprint { layout: layout.sum(), code: code.sum(), functions: functions.unwrap_or(ABSENT) }
    }

    /// It does not depend on their order, which tools that rewrite a file may change.
    fn checksum_of_functions(&self, table: &Section) -> Option<u32> {
        let symbols = self.contents(table)?;
        let names = self.linked_contents(table)?;
        let symbol_size = if self.is_64 { 24 } else { 16 };
        let functions = (0..symbols.len() / symbol_size)
            .rev()
            .filter_map(|index| self.symbol(&symbols, index))
            .filter(|symbol| symbol.kind == elf::STT_FUNC && symbol.section != elf::SHN_UNDEF);
        let mut sum = ABSENT;
        for function in functions.take(FUNCTIONS) {
            let mut checksum = Crc::new();
            checksum.update(&function.value.to_le_bytes());
            checksum.update(&function.size.to_le_bytes());
            checksum.update(string_at(&names, function.name as usize));
            sum = sum.wrapping_add(checksum.sum());
        }
        Some(sum)
    }
}
