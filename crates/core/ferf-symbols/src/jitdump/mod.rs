//! `jit-PID.dump`, in which a JIT compiler logs each function that it emits, with the time.
//!
//! The format is in the kernel's `tools/perf/Documentation/jitdump-specification.txt`.

mod elf;
mod growing;
mod lines;
mod scripts;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use foldhash::HashMap;

use crate::bytes::{Bytes, string_at};
use crate::text::{as_path, base_name};
use crate::{Notice, Search};
pub use growing::GrowingDump;

const CODE_LOAD: u64 = 0;
const CODE_MOVE: u64 = 1;
const DEBUG_INFO: u64 = 2;
const UNWINDING_INFO: u64 = 4;
/// Each record starts with its kind, its size and its time.
const PREFIX: usize = 16;

/// One function, at one address from one time on.
#[derive(Clone, Debug)]
pub struct JitFunction {
    /// On the monotonic clock, or in the CPU's ticks if [`JitDump::counts_ticks`].
    pub time: u64,
    /// Where its code starts.
    pub address: u64,
    /// The process, as it knew itself.
    pub pid: u32,
    /// Numbers the function. It keeps its number when it moves.
    pub index: u64,
    name: usize,
    code: Range<usize>,
    /// The record of its source lines.
    lines: Option<Range<usize>>,
    /// Its `.eh_frame`, which is written as if it followed the code at the next multiple of 8.
    frames: Option<Range<usize>>,
}

/// What the records so far mean for those to come.
#[derive(Default)]
struct Earlier {
    /// The place of each function in the list, by its number.
    by_index: HashMap<u64, usize>,
    /// By the address of the function that they precede.
    lines: HashMap<u64, Range<usize>>,
    /// For the next function.
    frames: Option<Range<usize>>,
}

impl JitFunction {
    /// The length of its code.
    pub fn size(&self) -> u64 {
        self.code.len() as u64
    }

    /// Whether the dump says how to find its caller.
    pub fn has_unwind_data(&self) -> bool {
        self.frames.is_some()
    }

    /// Whether the dump has its lines or its unwind data.
    pub fn has_details(&self) -> bool {
        self.lines.is_some() || self.has_unwind_data()
    }
}

/// A dump's functions, in time order.
#[derive(Default)]
pub struct JitDump {
    bytes: Bytes,
    /// As the recording names it, with its last slash.
    folder: Vec<u8>,
    source: std::path::PathBuf,
    is_big_endian: bool,
    demangles: bool,
    machine: u16,
    counts_ticks: bool,
    functions: Vec<JitFunction>,
    /// From the end of the header to that of the last function's record.
    finished: Range<usize>,
    scripts: OnceLock<scripts::Scripts>,
    notice: Option<Notice>,
}

impl JitDump {
    /// Where a function's code starts in the ELF file that stands for it.
    pub const CODE_OFFSET: u64 = 0x80;

    /// Whether a mapping of this name announces a dump.
    pub fn is_announced_by(path: &[u8]) -> bool {
        let pid = base_name(path).strip_prefix(b"jit-").and_then(|rest| rest.strip_suffix(b".dump"));
        path.starts_with(b"/") && pid.is_some_and(|pid| !pid.is_empty() && pid.iter().all(u8::is_ascii_digit))
    }

    /// Reads the dump that a process mapped as `path`, seeing `root` as `/`.
    pub fn open(search: &Search, path: &[u8], root: Option<&Path>) -> Result<JitDump, Notice> {
        let mut places = search.bundled(as_path(path)).chain(search.local_places(as_path(path), root));
        let file = places.find(|place| place.is_file()).ok_or_else(|| {
            Notice::unusable(
                as_path(path),
                "it was not found, so the code in it has no names; record with --bundle",
            )
        })?;
        let bytes = Bytes::map(&file).map_err(|error| Notice::unusable(&file, error))?;
        let folder = path[..path.len() - base_name(path).len()].to_vec();
        JitDump::parse(bytes, folder, search.demangle, &file)
    }

    fn parse(bytes: Bytes, folder: Vec<u8>, demangles: bool, file: &Path) -> Result<JitDump, Notice> {
        let is_big_endian = bytes.starts_with(b"JiTD");

        let source = file.to_owned();
        let mut dump = JitDump { bytes, folder, source, is_big_endian, demangles, ..JitDump::default() };
        let header =
            (dump.number(0, 4), dump.number(4, 4), dump.number(8, 4), dump.number(12, 4), dump.number(32, 8));
        let (Some(0x4a69_5444), Some(..=2), Some(size @ 40..), Some(machine), Some(flags)) = header else {
            return Err(Notice::unusable(file, "it is not a jitdump file of version 1 or 2"));
        };
        (dump.machine, dump.counts_ticks) = (machine as u16, flags & 1 == 1);

        let mut at = size as usize;
        let mut earlier = Earlier::default();
        dump.finished = at..at;
        while at < dump.bytes.len() {
            let Some(end) = dump.read_record(at, &mut earlier) else {
                let cause = format!(
                    "it is cut short or damaged at offset {at:#x}; only the functions before that have names"
                );
                dump.notice = Some(Notice::unusable(file, cause));
                break;
            };
            at = end;
        }
        // Threads that compile at once may log out of order.
        dump.functions.sort_by_key(|function| function.time);
        Ok(dump)
    }

    fn number(&self, at: usize, size: usize) -> Option<u64> {
        let bytes = self.bytes.get(at..)?.get(..size)?.iter();
        let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        Some(if self.is_big_endian { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    }

    /// Returns where the record ends.
    fn read_record(&mut self, at: usize, earlier: &mut Earlier) -> Option<usize> {
        let (kind, size, time) =
            (self.number(at, 4)?, self.number(at + 4, 4)? as usize, self.number(at + 8, 8)?);
        let end = Some(at + size).filter(|&end| size >= PREFIX && end <= self.bytes.len())?;
        // Both kinds go on with a pid and a tid, and then with words.
        let word = |index: usize| {
            Some(at + PREFIX + 8 + 8 * index).filter(|at| at + 8 <= end).and_then(|at| self.number(at, 8))
        };
        let function = match kind {
            CODE_LOAD => {
                let (address, size, index, name) = (word(1)?, word(2)?, word(3)?, at + PREFIX + 40);
                let code = end.checked_sub(usize::try_from(size).ok()?)?..end;
                self.bytes.get(name..code.start).filter(|name| name.contains(&0))?;
                let (lines, frames) = (earlier.lines.remove(&address), earlier.frames.take());
                earlier.by_index.insert(index, self.functions.len());
                JitFunction {
                    time,
                    address,
                    pid: self.number(at + PREFIX, 4)? as u32,
                    index,
                    name,
                    code,
                    lines,
                    frames,
                }
            }
            CODE_MOVE => match (word(2)?, earlier.by_index.get(&word(4)?)) {
                (address, Some(&loaded)) => JitFunction { time, address, ..self.functions[loaded].clone() },
                _ => return Some(end),
            },
            DEBUG_INFO => {
                earlier.lines.extend(self.number(at + PREFIX, 8).map(|address| (address, at..end)));
                return Some(end);
            }
            UNWINDING_INFO => {
                earlier.frames = self.frames_in(at + PREFIX..end);
                return Some(end);
            }
            _ => return Some(end),
        };
        self.functions.push(function);
        self.finished.end = end;
        Some(end)
    }

    /// The record has three sizes and then the data, which V8 and CPython end with an index that is not needed.
    fn frames_in(&self, body: Range<usize>) -> Option<Range<usize>> {
        let size = self.number(body.start, 8)?.checked_sub(self.number(body.start + 8, 8)?)?;
        let start = body.start + 24;
        let end = start.checked_add(size.try_into().ok()?)?;
        (size != 0 && end <= body.end).then_some(start..end)
    }

    /// Every load and every move, in time order.
    pub fn functions(&self) -> &[JitFunction] {
        &self.functions
    }

    /// The machine code of one of its functions.
    pub fn code(&self, function: &JitFunction) -> &[u8] {
        &self.bytes[function.code.clone()]
    }

    /// Whether times are the CPU's ticks rather than nanoseconds.
    pub fn counts_ticks(&self) -> bool {
        self.counts_ticks
    }

    /// The file that was read.
    pub fn source(&self) -> &Path {
        &self.source
    }

    /// Why the dump's end could not be read.
    pub fn notice(&self) -> Option<&Notice> {
        self.notice.as_ref()
    }

    /// The function's name, demangled if that was asked for.
    pub fn name(&self, function: &JitFunction) -> Cow<'_, [u8]> {
        let raw = string_at(&self.bytes, function.name);
        self.demangles.then(|| ferf_demangle::demangle(raw)).flatten().map_or(Cow::Borrowed(raw), Cow::Owned)
    }

    /// What `inject --jit` calls the file that stands for the function.
    pub fn file_name(&self, function: &JitFunction) -> Vec<u8> {
        [&self.folder, format!("jitted-{}-{}.so", function.pid, function.index).as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_records_are_survived(
            records in proptest::collection::vec((0..5u64, 0..90u64, proptest::collection::vec(0..24u64, 8)), 0..6),
        ) {
            let mut words = vec![0x1_4a69_5444, 40 | 62 << 32, 0, 0, 0];
            for (kind, size, body) in &records {
                words.push(kind | size << 32);
                words.extend(body.iter().take((*size as usize / 8).saturating_sub(1)));
            }
            let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            let dump = JitDump::parse(bytes.into(), b"/".to_vec(), true, Path::new("dump")).unwrap();
            assert!(dump.functions().is_sorted_by_key(|function| function.time));
            for function in dump.functions() {
                assert!(dump.elf(function).0.len() as u64 > function.size() + dump.name(function).len() as u64);
            }
        }
    }
}
