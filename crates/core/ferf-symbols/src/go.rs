//! Go's own table of functions, `.gopclntab`. The runtime needs it for tracebacks, so stripping leaves it.
//!
//! It lists the functions by address. Each has a name, and tables from its addresses to its file, its line and the size
//! of its frame. The layouts are those of Go 1.16 and later.

use object::Endian;

use crate::SourceLine;
use crate::bytes::{Bytes, string_at};
use crate::elf::Elf;
use crate::table::{Builder, Entry, Spelling, Table};

const GO_1_16: u32 = 0xffff_fffa;
const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;

/// The 32-bit fields that follow a function's address.
mod field {
    pub const NAME: usize = 0;
    pub const FRAME_SIZES: usize = 3;
    pub const FILES: usize = 4;
    pub const LINES: usize = 5;
    pub const UNIT: usize = 7;
}

/// What the table says of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GoFrame {
    /// The stack pointer is this many bytes below where it was on entry.
    Size(u32),
    /// The function is the first of a goroutine or a thread.
    Root,
    /// The function moves the stack pointer to another stack, so its size means nothing.
    SwitchesStacks,
}

pub(crate) struct GoTable {
    bytes: Bytes,
    version: u32,
    /// Steps in addresses count in this unit: the size of the shortest instruction.
    step_unit: u64,
    count: usize,
    /// What functions' addresses count from.
    text: u64,
    /// The rest are offsets into `bytes`.
    names: usize,
    units: usize,
    file_names: usize,
    value_tables: usize,
    functions: usize,
}

struct Function {
    start: u64,
    end: u64,
    /// The offset of its first [`field`].
    fields: usize,
}

impl GoTable {
    /// `None` for anything but a little-endian Go program.
    pub fn read(file: &Elf) -> Option<GoTable> {
        if !file.endian.is_little_endian() {
            return None;
        }
        if let Some(section) = file.section(".gopclntab").or(file.section(".data.rel.ro.gopclntab")) {
            return GoTable::parse(file, file.contents(section)?, section.address);
        }
        // The C linker merges the table of a position-independent program into another section.
        let section = file.section(".go.buildinfo").and(file.section(".data.rel.ro"))?;
        let contents = file.contents(section)?;
        memchr::memmem::find_iter(&contents, b"\xff\xff\xff\0\0").find_map(|at| {
            let at = at.checked_sub(1)? as u64;
            GoTable::parse(file, contents.part(at, section.size - at)?, section.address.wrapping_add(at))
        })
    }

    fn parse(file: &Elf, bytes: Bytes, address: u64) -> Option<GoTable> {
        let &[a, b, c, d, 0, 0, step_unit @ (1 | 2 | 4), word_size] = bytes.first_chunk()? else {
            return None;
        };
        let version = u32::from_le_bytes([a, b, c, d]);
        let is_known = matches!(version, GO_1_18 | GO_1_20) || version == GO_1_16 && file.is_64;
        if !is_known || usize::from(word_size) != file.word_size() {
            return None;
        }
        let word = |index: usize| file.word(bytes.get(8 + index * file.word_size()..)?);
        let first_offset: usize = if version == GO_1_16 { 2 } else { 3 };
        let offset =
            |index: usize| usize::try_from(word(first_offset + index)?).ok().filter(|&at| at < bytes.len());
        let text = match word(2)? {
            _ if version == GO_1_16 => 0,
            0 => text_start(file, address)?,
            text => text,
        };
        Some(GoTable {
            version,
            step_unit: step_unit.into(),
            count: usize::try_from(word(0)?).ok().filter(|&count| count < bytes.len() / 8)?,
            text,
            names: offset(0)?,
            units: offset(1)?,
            file_names: offset(2)?,
            value_tables: offset(3)?,
            functions: offset(4)?,
            bytes,
        })
    }

    fn u32_at(&self, at: usize) -> Option<u32> {
        self.bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    /// The list has an address and the offset of a description for each function, and then the end of the last.
    fn function(&self, index: usize) -> Option<Function> {
        let width = if self.version == GO_1_16 { 8 } else { 4 };
        let number = |place: usize| {
            let at = self.functions + place * width;
            let high = if width == 8 { self.u32_at(at + 4)? } else { 0 };
            Some(u64::from(high) << 32 | u64::from(self.u32_at(at)?))
        };
        Some(Function {
            start: self.text.checked_add(number(2 * index)?)?,
            end: self.text.checked_add(number(2 * index + 2)?)?,
            fields: self.functions + u32::try_from(number(2 * index + 1)?).ok()? as usize + width,
        })
    }

    fn function_at(&self, address: u64) -> Option<Function> {
        let mut range = 0..self.count;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let function = self.function(middle)?;
            if address < function.start {
                range.end = middle;
            } else if address >= function.end {
                range.start = middle + 1;
            } else {
                return Some(function);
            }
        }
        None
    }

    fn field(&self, function: &Function, index: usize) -> Option<u32> {
        self.u32_at(function.fields + 4 * index)
    }

    /// A table is a run of pairs: a change of the value, which starts at -1, and how far the new value holds.
    fn value_at(&self, function: &Function, table: usize, address: u64) -> Option<u32> {
        let offset = self.field(function, table).filter(|&offset| offset != 0)?;
        let mut rest = gimli::EndianSlice::new(
            self.bytes.get(self.value_tables + offset as usize..)?,
            gimli::LittleEndian,
        );
        let mut next = || gimli::leb128::read::unsigned(&mut rest).ok();
        let mut value = -1i64;
        let mut end = function.start;
        loop {
            // The lowest bit is the sign. No change, except in the first pair, ends the table.
            let change = next().filter(|&change| change != 0 || end == function.start)?;
            value = value.wrapping_add((change >> 1) as i64 ^ -((change & 1) as i64));
            end = end.checked_add(next()?.checked_mul(self.step_unit)?)?;
            if address < end {
                return value.try_into().ok();
            }
        }
    }

    /// Adds the functions to a table of `file`'s other symbols.
    pub fn add_to(&self, table: Table, file: &Elf) -> Table {
        let listed = (0..self.count).map_while(|index| self.function(index));
        let placed = listed.filter_map(|function| {
            let size = function.end.checked_sub(function.start)?;
            Some((file.offset_of(function.start)?, size, self.field(&function, field::NAME)?))
        });
        let new: Vec<_> = placed.filter(|&(start, ..)| table.find(start).is_none()).collect();
        let mut builder: Builder = table.reopen();
        let strings = self.bytes.part(self.names as u64, (self.bytes.len() - self.names) as u64);
        let names = builder.add_names(strings.unwrap_or_default(), Spelling::Verbatim);
        new.into_iter()
            .for_each(|(start, size, name)| builder.push(Entry::function(start, size, names, name)));
        builder.finish()
    }

    pub fn source_line(&self, address: u64) -> Option<SourceLine<'_>> {
        let function = self.function_at(address)?;
        let file = self.value_at(&function, field::FILES, address)?;
        let index = self.field(&function, field::UNIT)? as usize + file as usize;
        let name = self.u32_at(self.units + 4 * index).filter(|&name| name != u32::MAX)?;
        Some(SourceLine {
            file: string_at(&self.bytes, self.file_names + name as usize),
            line: self.value_at(&function, field::LINES, address)?,
        })
    }

    pub fn frame(&self, address: u64) -> Option<GoFrame> {
        const IS_ROOT: u32 = 1;
        const WRITES_STACK_POINTER: u32 = 2;
        let function = self.function_at(address)?;
        // The flags are the second byte after the unit, or since 1.20 after the function's first line.
        let flags = self.field(&function, field::UNIT + if self.version == GO_1_20 { 2 } else { 1 })? >> 8;
        let name = string_at(&self.bytes, self.names + self.field(&function, field::NAME)? as usize);
        // Go's own tracebacks end at a signal's handler, but the stack goes on.
        if flags & IS_ROOT != 0 && name != b"runtime.sigtramp" {
            Some(GoFrame::Root)
        } else if flags & WRITES_STACK_POINTER != 0 {
            Some(GoFrame::SwitchesStacks)
        } else {
            self.value_at(&function, field::FRAME_SIZES, address).map(GoFrame::Size)
        }
    }
}

/// Where the header of the table at `table` leaves the start of Go's code to the dynamic linker.
fn text_start(file: &Elf, table: u64) -> Option<u64> {
    let size = file.word_size();
    let slot = table.checked_add(8 + 2 * size as u64)?;
    let by_relocation = file.contents_of(".rela.dyn").and_then(|relocations| {
        let entry = relocations.chunks_exact(3 * size).find(|entry| file.word(entry) == Some(slot))?;
        file.word(&entry[2 * size..])
    });
    // With no C code, Go's comes first.
    let is_pure = file.section(".eh_frame").is_none();
    by_relocation.or(file.section(".text").filter(|_| is_pure).map(|text| text.address))
}
