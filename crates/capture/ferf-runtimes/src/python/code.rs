//! Code objects: which function each is, and its lines.

use std::collections::hash_map::Entry;

use ferf_data::hosted::{Definition, LONGEST_NAME, Tag};
use foldhash::HashMap;

use super::lines::Lines;
use super::{Layout, Python};
use crate::Memory;
use crate::memory::Read;

/// The cache starts afresh when it holds this many.
const MOST_CODES: usize = 1 << 15;
const LARGEST_TABLE: u64 = 16 << 20;

pub struct Code {
    evidence: Evidence,
    /// `None` for the interpreter's own, which no traceback shows.
    pub function: Option<u32>,
    pub lines: Lines,
    pub first_line: u32,
}

/// What differs when one code object has been freed, and another has its address.
#[derive(PartialEq, Eq)]
struct Evidence {
    kind: u64,
    file: u64,
    name: u64,
    line_table: u64,
    /// From the first line on. Since 3.12 these include a serial number.
    numbers: [u8; 28],
    /// Before that, the hash of the name, whose address is reused as readily as the code's.
    name_hash: u64,
}

/// By pid and address.
#[derive(Default)]
pub struct Codes(HashMap<(i32, u64), Code>);

impl Codes {
    /// `snapshot` and `memory` are the same process's. Only what is read each time goes through the former.
    pub fn get(
        &mut self,
        python: &Python,
        pid: i32,
        address: u64,
        snapshot: &impl Read,
        memory: &Memory,
    ) -> Option<&Code> {
        let layout = &python.layout;
        let mut header = [0; 256];
        let header = header.get_mut(..layout.line_table as usize + 8)?;
        snapshot.read(address, header)?;
        let name = header.pointer(layout.name)?;
        let evidence = Evidence {
            kind: header.pointer(layout.object_type)?,
            file: header.pointer(layout.file)?,
            name,
            line_table: header.pointer(layout.line_table)?,
            numbers: header.array(layout.first_line)?,
            name_hash: if layout.minor < 12 { snapshot.word(name + layout.size() + 8)? } else { 0 },
        };
        if self.0.len() >= MOST_CODES {
            self.0.clear();
        }
        Some(match self.0.entry((pid, address)) {
            Entry::Occupied(known) if known.get().evidence == evidence => known.into_mut(),
            other => other.insert_entry(Code::read(python, evidence, memory)?).into_mut(),
        })
    }
}

impl Code {
    fn read(python: &Python, evidence: Evidence, memory: &Memory) -> Option<Code> {
        let layout = &python.layout;
        let type_name = memory.pointer(evidence.kind + layout.size() + 8)?;
        if memory.array(type_name)? != *b"code\0" {
            return None;
        }
        let name = text(layout, memory, evidence.name)?;
        let file = text(layout, memory, evidence.file)?;
        let first_line = evidence.numbers.i32(0)?;
        // After its size, a bytes object has its hash and then its contents.
        let size = evidence.line_table + layout.size();
        let table = memory.bytes(size + 16, memory.word(size)?, LARGEST_TABLE)?;

        let is_shim = first_line == 0 && evidence.name == evidence.file;
        let definition = Definition::new(Tag::Python, &[b"py::", &name[..], b":", &file].concat(), &file);
        Some(Code {
            evidence,
            function: (!is_shim).then(|| python.catalog.number(definition)),
            lines: Lines::parse(layout.minor, first_line, &table),
            first_line: first_line.max(0) as u32,
        })
    }
}

/// A string, in UTF-8. The bytes of a path that were not UTF-8 come back as they were.
fn text(layout: &Layout, memory: &Memory, address: u64) -> Option<Vec<u8>> {
    const IS_COMPACT: i32 = 8;
    const IS_ASCII: i32 = 16;
    let header = memory.bytes(address, layout.ascii_text, 256)?;
    let state = header.i32(layout.text_state)? >> layout.kind_shift;
    let width = usize::try_from(state & 7).ok().filter(|width| matches!(width, 1 | 2 | 4))?;
    let start = match (state & IS_COMPACT != 0, state & IS_ASCII != 0) {
        (true, true) => address + layout.ascii_text,
        (true, false) => address + layout.other_text,
        (false, _) => memory.pointer(address + layout.other_text)?,
    };
    let length = header.word(layout.size())?.min(LONGEST_NAME as u64);
    let mut text = Vec::new();
    for unit in memory.bytes(start, length * width as u64, u64::MAX)?.chunks_exact(width) {
        match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
            escaped @ 0xdc80..=0xdcff => text.push(escaped as u8),
            point => text.extend(char::from_u32(point).unwrap_or('?').encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    Some(text)
}
