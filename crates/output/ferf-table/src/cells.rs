//! The text of the columns that tell entries apart, and the room that each asks for.

use std::cell::Cell;

use ferf_data::data_source::{Aspect, DataSource};
use ferf_report::{End, Function, NONE, Origin, Part, Rows, Sum};

use crate::keys::Key;
use ferf_text::clock::put_seconds;
use ferf_text::{Put, memory, padded_hex, page_size, put};

/// `[k] ` and the like.
const LEVEL_WIDTH: usize = 4;
const ADDRESS_WIDTH: usize = 18;

/// One entry's keys.
pub struct Cells<'a> {
    profile: &'a Rows,
    entry: u32,
    row: &'a [u64],
    origin: &'a Origin,
    last_found: Cell<usize>,
}

fn cut(text: &[u8], width: usize) -> &[u8] {
    &text[..text.len().min(width)]
}

/// As C's `%#.16x`, which gives 0 no prefix.
fn put_address(out: &mut Vec<u8>, address: u64) {
    if address != 0 {
        out.put(b"0x");
    }
    out.put(&padded_hex(address).map(|digit| if digit == b' ' { b'0' } else { digit }));
}

fn put_level(out: &mut Vec<u8>, level: u8) {
    out.put(&[b'[', level, b']', b' ']);
}

fn put_transaction(out: &mut Vec<u8>, flags: u64) {
    let names = ["EL", "TX", "SYNC", "ASYNC", "RETRY", "CON", "CAP-WRITE", "CAP-READ"];
    names.iter().zip(0..).filter(|(_, bit)| flags >> bit & 1 == 1).for_each(|(name, _)| put!(out, "{name} "));
    if flags != 0 && flags & 0b1100 == 0 {
        out.put(b"NEITHER ");
    }
    if flags >> 32 & 0xff != 0 {
        put!(out, ":{:x}", flags >> 32 & 0xff);
    }
}

impl<'a> Cells<'a> {
    #[inline]
    pub fn of(profile: &'a Rows, entry: u32) -> Cells<'a> {
        Cells {
            profile,
            entry,
            row: profile.row(entry),
            origin: profile.origin(entry),
            last_found: Cell::new(0),
        }
    }

    #[inline]
    fn value(&self, part: Part) -> u64 {
        // Columns mostly come in the order of the plan's parts, so the search starts where the last one ended.
        let (parts, last) = (&self.profile.plan().parts, self.last_found.get());
        let found = (last..parts.len()).chain(0..last).find(|&index| parts[index] == part);
        self.last_found.set(found.unwrap_or(last));
        found.map_or(NONE.into(), |index| self.row[index + 1])
    }

    /// `None` also if the report has no such part.
    #[inline]
    pub fn text(&self, part: Part) -> Option<&'a [u8]> {
        self.profile.text(self.value(part) as u32)
    }

    fn function(&self, end: End) -> &'a Function {
        self.profile.function(self.value(Part::Function(end)) as u32)
    }

    fn name(&self, end: End) -> Option<&'a [u8]> {
        self.profile.text(self.function(end).name)
    }

    fn data_symbol(&self) -> Option<(&'a [u8], &'a Function)> {
        let symbol = (self.origin.data != NONE).then(|| self.profile.function(self.origin.data))?;
        Some((self.profile.text(symbol.name)?, symbol))
    }

    /// The name that the entry's first thread had in the end.
    pub fn thread_name(&self) -> &'a [u8] {
        self.profile.thread_name(self.origin)
    }

    /// The room that this entry asks for. With `leaves_room`, one without a symbol widens the binaries' column.
    #[inline]
    pub fn width(&self, key: Key, leaves_room: bool, nanoseconds: bool) -> usize {
        let length = |part| self.text(part).map_or(0, <[u8]>::len);
        let for_unknown = if leaves_room { 16 } else { 0 };
        let is_resolved = |end: End| self.origin.is_resolved[end as usize];
        let beside_address = |name: Option<&[u8]>| LEVEL_WIDTH + ADDRESS_WIDTH + name.map_or(0, <[u8]>::len);
        match key {
            Key::Plain(part) | Key::Summed(part) => match part {
                Part::Comm => self.thread_name().len().max(length(part)),
                Part::Tid => self.thread_name().len() + 8,
                Part::Dso(end) if is_resolved(end) => length(part),
                Part::Dso(End::Code) => length(part).max(for_unknown),
                Part::Dso(_) => for_unknown,
                Part::DataDso => self.text(part).map_or(for_unknown, <[u8]>::len),
                Part::Function(end) => LEVEL_WIDTH + self.name(end).map_or(ADDRESS_WIDTH, <[u8]>::len),
                Part::CommWithoutDigits | Part::Parent | Part::Line(_) | Part::File | Part::Trace => {
                    length(part)
                }
                Part::DataAddress => beside_address(self.data_symbol().map(|symbol| symbol.0)),
                Part::PhysicalAddress | Part::DataPageSize | Part::Source(Aspect::Tlb) => 22,
                Part::Source(Aspect::Level) => 39,
                Part::Source(Aspect::Snoop) | Part::Weight => 12,
                Part::Source(Aspect::Blocked) => 10,
                Part::InstructionLatency | Part::Weight3 => 13,
                Part::Address(_) => ADDRESS_WIDTH,
                Part::Time => 12 + 4 * usize::from(nanoseconds),
                Part::Transaction if self.value(part) != 0 => 32,
                _ => 0,
            },
            Key::Cgroup if self.value(Part::Cgroup) == 0 => 0,
            Key::Cgroup => self.text(Part::CgroupName).unwrap_or(b"unknown").len(),
            Key::BranchAddress(end) if !is_resolved(end) => beside_address(None),
            Key::CodeSymbol => beside_address(self.name(End::Code)),
            Key::CacheLine => {
                beside_address(self.data_symbol().map(|it| it.0)) + usize::from(self.origin.data != NONE)
            }
            Key::Field { event, field, raw: false } => length(Part::FieldText { event, field, raw: false }),
            Key::BranchAddress(_) | Key::SymbolOffset | Key::Ipc { .. } | Key::Field { .. } => 0,
        }
    }

    /// Some keys are padded to `width`, some are cut to it, and some neither, as in perf.
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>, key: Key, width: usize, nanoseconds: bool) {
        match key {
            Key::Plain(part) => self.put_part(out, part, width, nanoseconds),
            Key::Summed(part) => {
                put!(
                    out,
                    "{:<width$}",
                    self.value(part).wrapping_mul(self.profile.sum(self.entry, Sum::Samples))
                )
            }
            Key::Cgroup if self.value(Part::Cgroup) == 0 => out.put(b"N/A"),
            Key::Cgroup => out.put(self.text(Part::CgroupName).unwrap_or(b"unknown")),
            Key::SymbolOffset => self.put_symbol_and_offset(out, End::Code, width),
            Key::BranchAddress(end) => self.put_symbol_and_offset(out, end, width),
            Key::Ipc { of_branches: false } => out.put_left(b"-      -", width),
            Key::Ipc { of_branches: true } => out.put_left(b"-", width),
            Key::CodeSymbol => self.put_symbol(
                out,
                self.origin.level,
                self.name(End::Code),
                self.value(Part::Address(End::Code)),
                width,
            ),
            Key::CacheLine => {
                let level = if self.text(Part::DataDso).is_some() { self.origin.level } else { b'X' };
                self.put_symbol(
                    out,
                    level,
                    self.data_symbol().map(|it| it.0),
                    self.value(Part::DataLine),
                    width,
                );
            }
            Key::Field { event, field, raw } => out.put_right(
                cut(self.text(Part::FieldText { event, field, raw }).unwrap_or(b""), width),
                width,
            ),
        }
    }

    #[inline]
    fn put_part(&self, out: &mut Vec<u8>, part: Part, width: usize, nanoseconds: bool) {
        let (value, start) = (self.value(part), out.len());
        let text = |otherwise: &'a [u8]| cut(self.profile.text(value as u32).unwrap_or(otherwise), width);
        let mut is_padded = true;
        match part {
            Part::Tid | Part::Pid => {
                let leader = || self.profile.process_name(value as i32, self.origin);
                put!(out, "{:7}:", value as i32);
                out.put(cut(
                    if part == Part::Tid { self.thread_name() } else { leader() },
                    width.saturating_sub(8),
                ));
            }
            Part::Comm | Part::CommWithoutDigits | Part::Line(End::From | End::To) => out.put(text(b"")),
            Part::Dso(_) | Part::DataDso => out.put(text(b"[unknown]")),
            Part::Parent => out.put(text(b"[other]")),
            Part::Line(_) | Part::File | Part::Trace => {
                out.put(text(b"N/A"));
                is_padded = false;
            }
            Part::Function(end) => {
                let function = self.function(end);
                self.put_symbol(out, function.level, self.name(end), function.end, width);
                out.put(if function.is_inlined { b" (inlined)" } else { b"" });
                is_padded = false;
            }
            Part::DataAddress => {
                self.put_symbol(out, self.origin.level, self.data_symbol().map(|it| it.0), value, width);
                if let Some((_, symbol)) = self.data_symbol().filter(|it| it.1.is_data) {
                    out.put(b"+0x");
                    out.put_hex(value.wrapping_sub(symbol.start));
                }
                is_padded = false;
            }
            Part::PhysicalAddress => self.put_symbol(out, self.origin.level, None, value, width),
            Part::Cpu | Part::Socket => {
                let (number, digits) =
                    (value as i32, if part == Part::Cpu { width } else { width.saturating_sub(3) });
                let text = format!("{}{:0digits$}", if number < 0 { "-" } else { "" }, number.unsigned_abs());
                out.put_right(text.as_bytes(), width);
            }
            Part::SymbolSize if !self.origin.is_resolved[0] => out.put_right(b"unknown", width),
            Part::MappingSize if self.origin.dso == NONE => out.put_right(b"unknown", width),
            Part::SymbolSize | Part::MappingSize | Part::Parallelism => out.put_signed(value as i32, width),
            Part::Time => {
                put_seconds(out, value, 0, nanoseconds);
                out.truncate(start + width);
                is_padded = false;
            }
            Part::Transaction => put_transaction(out, value),
            Part::CodePageSize | Part::DataPageSize => out.put(page_size(value).as_bytes()),
            Part::Address(_) if value != 0 => put!(out, "{value:#x}"),
            Part::Prediction => out.put([&b"N/A"[..], b"N", b"Y"][value as usize]),
            Part::InTransaction => out.push(if value == 1 { b'T' } else { b'.' }),
            Part::Aborted => out.push(if value == 1 { b'A' } else { b'.' }),
            Part::Cycles if value == 0 => out.push(b'-'),
            Part::Source(aspect) => {
                memory::put_aspect(out, DataSource(value), aspect);
                is_padded &= matches!(aspect, Aspect::Level | Aspect::Snoop | Aspect::Tlb);
            }
            _ => out.put_unsigned(value, 0, b' '),
        }
        if is_padded {
            out.put_spaces((start + width).saturating_sub(out.len()));
        }
    }

    fn put_symbol(&self, out: &mut Vec<u8>, level: u8, name: Option<&[u8]>, address: u64, width: usize) {
        put_level(out, level);
        match name {
            Some(name) => out.put(cut(name, width.checked_sub(LEVEL_WIDTH).unwrap_or(usize::MAX))),
            None => put_address(out, address),
        }
    }

    fn put_symbol_and_offset(&self, out: &mut Vec<u8>, end: End, width: usize) {
        let function = self.function(end);
        put_level(out, function.level);
        match (self.name(end), self.value(Part::Offset(end)).wrapping_sub(function.start)) {
            (Some(name), offset) => {
                out.put(if end == End::Code { name } else { cut(name, width.saturating_sub(LEVEL_WIDTH)) });
                if offset != 0 || end == End::Code {
                    put!(out, "+{offset:#x}");
                }
            }
            (None, _) if end == End::Code => {
                put!(out, "0x{:01$x}", function.end, width.saturating_sub(LEVEL_WIDTH))
            }
            (None, _) => put_address(out, function.end),
        }
    }
}
