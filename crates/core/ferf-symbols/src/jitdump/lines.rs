//! A JIT function's source lines, from its dump to the DWARF 4 that readers of ELF expect.

use gimli::constants::*;

use super::elf::put;
use super::scripts::Scripts;
use super::{JitDump, JitFunction, PREFIX};
use crate::bytes::string_at;

/// V8 adds this to the address of each line.
const V8_BIAS: u64 = 0x40;

/// The runtime that wrote a function's lines.
#[derive(Clone, Copy)]
enum Writer<'a> {
    /// With the scripts from which garbled file names are restored, if that is to be tried.
    V8(Option<&'a Scripts>),
    Other,
}

struct Row<'a> {
    /// From the start of the function.
    offset: u64,
    line: u32,
    file: &'a [u8],
}

/// Always five bytes, which is valid LEB128 both signed and unsigned.
fn put_leb128(out: &mut Vec<u8>, value: i64) {
    out.extend((0..5).map(|index| (value >> (7 * index)) as u8 & 0x7f | if index < 4 { 0x80 } else { 0 }));
}

fn with_length(contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_le_bytes(), contents].concat()
}

impl JitDump {
    fn rows(&self, function: &JitFunction) -> Option<Vec<Row<'_>>> {
        let is_v8 = |name: &&[u8]| name.starts_with(b"JS:");
        let name = |function: &JitFunction| string_at(&self.bytes, function.name);
        if !is_v8(&name(function)) {
            return self.read_rows(function, Writer::Other);
        }
        let scripts =
            self.scripts.get_or_init(|| Scripts::named_by(self.functions.iter().map(name).filter(is_v8)));
        self.read_rows(function, Writer::V8(Some(scripts)))
            .or_else(|| self.read_rows(function, Writer::V8(None)))
    }

    /// `None` if any row lies outside the function, or names none of the writer's scripts.
    fn read_rows<'a>(&'a self, function: &JitFunction, writer: Writer<'a>) -> Option<Vec<Row<'a>>> {
        /// An address, a line and a column come before each name.
        const FIXED: usize = 16;
        let (is_v8, bias, scripts) = match writer {
            Writer::V8(scripts) => (true, V8_BIAS, scripts),
            Writer::Other => (false, 0, None),
        };
        let record = function.lines.clone()?;
        let start = self.number(record.start + PREFIX, 8)?.checked_add(bias)?;
        let offset_at =
            |at| self.number(at, 8)?.checked_sub(start).filter(|&offset| offset <= function.size());
        let mut at = record.start + PREFIX + 16;
        let mut rows: Vec<Row> = Vec::new();
        for rows_after in (0..self.number(record.start + PREFIX + 8, 8)?).rev() {
            let rest = self.bytes.get(at + FIXED..record.end)?;
            let name = match scripts {
                Some(scripts) => scripts.at_start_of(rest, |length| match rows_after {
                    0 => rest.len() - length <= 8,
                    _ => offset_at(at + FIXED + length + 1).is_some(),
                })?,
                None => string_at(rest, 0),
            };
            // This name stands for that of the row before.
            let file = if name == b"\xff" { rows.last()?.file } else { name };
            let file = file.strip_prefix(b"file://").unwrap_or(file);
            rows.push(Row { offset: offset_at(at)?, line: self.number(at + 8, 4)? as u32, file });
            at += FIXED + name.len() + 1;
        }
        rows.sort_by_key(|row| row.offset);
        // Only padding follows V8's last row. More is the rest of a garbled name.
        Some(rows).filter(|rows| !rows.is_empty() && (!is_v8 || record.end.saturating_sub(at) < 8))
    }

    /// `.debug_abbrev`, `.debug_info` and `.debug_line`: one unit with nothing but its addresses and its lines.
    pub(super) fn dwarf(&self, function: &JitFunction) -> Option<[Vec<u8>; 3]> {
        let rows = self.rows(function)?;
        let mut abbreviations = vec![1, DW_TAG_compile_unit.0 as u8, DW_CHILDREN_no.0];
        for (name, form) in [
            (DW_AT_stmt_list, DW_FORM_sec_offset),
            (DW_AT_low_pc, DW_FORM_addr),
            (DW_AT_high_pc, DW_FORM_data8),
        ] {
            abbreviations.extend([name.0 as u8, form.0 as u8]);
        }
        abbreviations.extend([0; 3]);
        let mut unit = Vec::new();
        // The version, where its abbreviations are, the size of an address, and then the one entry.
        put(&mut unit, &[(2, 4), (4, 0), (1, 8)]);
        put(&mut unit, &[(1, 1), (4, 0), (8, JitDump::CODE_OFFSET), (8, function.size())]);

        // Section 6.2.4: steps of one byte, no use of special opcodes, the standard ones' operands, and no folders.
        let mut header = vec![1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0];
        let mut program = vec![0, 9, DW_LNE_set_address.0];
        put(&mut program, &[(8, JitDump::CODE_OFFSET)]);
        let mut files = foldhash::HashMap::default();
        let mut previous = &Row { offset: 0, line: 1, file: b"" };
        for row in &rows {
            let next_number = files.len() as i64 + 1;
            let file = *files.entry(row.file).or_insert_with(|| {
                // An empty name would end the list.
                header.extend(if row.file.is_empty() { b"??" } else { row.file }.iter().chain(&[0; 4]));
                next_number
            });
            for (operation, operand) in [
                (DW_LNS_set_file, file),
                (DW_LNS_advance_pc, (row.offset - previous.offset) as i64),
                (DW_LNS_advance_line, i64::from(row.line) - i64::from(previous.line)),
            ] {
                program.push(operation.0);
                put_leb128(&mut program, operand);
            }
            program.push(DW_LNS_copy.0);
            previous = row;
        }
        header.push(0);
        program.push(DW_LNS_advance_pc.0);
        put_leb128(&mut program, (function.size() - previous.offset) as i64);
        program.extend([0, 1, DW_LNE_end_sequence.0]);
        let lines = [&4u16.to_le_bytes(), &with_length(&header)[..], &program].concat();
        Some([abbreviations, with_length(&unit), with_length(&lines)])
    }
}
