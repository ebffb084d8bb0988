//! `--kcore`: a copy of the kernel's code as it runs, with the symbols and modules that explain it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::elf::{FileHeader64, PF_R, PF_W, PF_X, PT_LOAD, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{NativeEndian as Native, U16, U32, U64, pod};

use crate::error::{Doing, Result};
use crate::synthesize::{Symbol, hidden_addresses, modules, symbols};
use crate::{Error, files, sys};

pub const DIRECTORY: &str = "kcore_dir";
pub const FILES: [&str; 3] = ["kcore", "kallsyms", "modules"];

/// kallsyms gives no sizes, so this much is taken after the last function of a module.
const LONGEST_FUNCTION: u64 = 16 << 10;
/// Pieces of code that are closer than this share a segment.
const SHARED_GAP: u64 = 1 << 20;
const ATTEMPTS: usize = 3;

/// Opens `/proc/kcore`.
pub fn open() -> Result<File> {
    File::open("/proc/kcore").map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::NotFound => "this kernel was built without CONFIG_PROC_KCORE",
            _ => "it takes root, and a kernel that is not in lockdown",
        };
        Error::new(format_args!("cannot read /proc/kcore for --kcore: {error}; {advice}"))
    })
}

/// Fills `recording/kcore_dir`.
pub fn copy(recording: &Path) -> Result<()> {
    let read = |name: &str| match fs::read(Path::new("/proc").join(name)) {
        // A kernel without module support has no list of them.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        result => result.doing(format_args!("read /proc/{name}")),
    };
    copy_from(&open()?, read, &recording.join(DIRECTORY))
}

/// Starts again if the modules change meanwhile, since the three files would disagree.
fn copy_from(kcore: &File, mut read: impl FnMut(&str) -> Result<Vec<u8>>, folder: &Path) -> Result<()> {
    files::create_private_folder(folder).doing_to("create", folder)?;
    for _ in 0..ATTEMPTS {
        let (module_list, kallsyms) = (read("modules")?, read("kallsyms")?);
        let ranges = code_ranges(&kallsyms, &module_list).ok_or_else(|| Error::new(hidden_addresses()))?;
        let path = folder.join("kcore");
        files::create_private(&path)
            .and_then(|copy| extract(kcore, &ranges, &copy))
            .doing_to("copy /proc/kcore to", &path)?;
        for (name, contents) in [("kallsyms", &kallsyms), ("modules", &module_list)] {
            let path = folder.join(name);
            files::create_private(&path)
                .and_then(|mut file| file.write_all(contents))
                .doing_to("write", &path)?;
        }
        if modules(&read("modules")?) == modules(&module_list) {
            return Ok(());
        }
    }
    let _ = fs::remove_dir_all(folder);
    Err(Error::new(
        "kernel modules were loaded or removed during each copy of /proc/kcore; try again when they have settled",
    ))
}

/// The pages that hold code, in rising order. `None` if the addresses are hidden.
fn code_ranges(kallsyms: &[u8], module_list: &[u8]) -> Option<Vec<Range<u64>>> {
    let address =
        |name: &[u8]| symbols(kallsyms).find(|symbol| symbol.name == name).map(|symbol| symbol.address);
    let image = address(b"_stext").filter(|&start| start != 0)?..address(b"_etext")?;
    let is_loaded_code = |symbol: &Symbol| symbol.module.is_some() && b"tTwW".contains(&symbol.kind);
    let starts = symbols(kallsyms).filter(is_loaded_code).map(|symbol| symbol.address);
    let starts = starts.chain(modules(module_list).into_iter().map(|module| module.start));
    let mut pieces: Vec<_> =
        starts.map(|start| start..start.saturating_add(LONGEST_FUNCTION)).chain([image]).collect();
    pieces.sort_by_key(|piece| piece.start);

    let page = sys::page_size() as u64;
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for piece in pieces {
        let end = piece.end.checked_next_multiple_of(page)?;
        match ranges.last_mut() {
            Some(last) if piece.start.saturating_sub(last.end) < SHARED_GAP => last.end = last.end.max(end),
            _ => ranges.push(piece.start / page * page..end),
        }
    }
    Some(ranges)
}

/// Writes an ELF core file with the parts of `kcore`'s segments that lie in `ranges`.
fn extract(kcore: &File, ranges: &[Range<u64>], copy: &File) -> io::Result<()> {
    let unreadable = |error| io::Error::other(format!("it is not a 64-bit core file ({error})"));
    let mut start = vec![0; 256 << 10];
    let size = kcore.read_at(&mut start, 0)?;
    let header = FileHeader64::<Native>::parse(&start[..size]).map_err(unreadable)?;
    let segments = header.program_headers(Native, &start[..size]).map_err(unreadable)?;

    // Each piece's addresses, and its offset in `kcore`.
    let mut pieces: Vec<(Range<u64>, u64)> = Vec::new();
    for segment in segments.iter().filter(|segment| segment.p_type(Native) == PT_LOAD) {
        let (base, end) =
            (segment.p_vaddr(Native), segment.p_vaddr(Native).saturating_add(segment.p_filesz(Native)));
        for overlap in ranges.iter().map(|range| range.start.max(base)..range.end.min(end)) {
            // On Arm the kernel's segment lies within another.
            let is_taken =
                pieces.iter().any(|(taken, _)| taken.start < overlap.end && overlap.start < taken.end);
            if !overlap.is_empty() && !is_taken {
                pieces.push((overlap.clone(), segment.p_offset(Native) + (overlap.start - base)));
            }
        }
    }

    let page = sys::page_size() as u64;
    let mut header = *header;
    header.e_phoff = U64::new(Native, size_of_val(&header) as u64);
    header.e_phnum = U16::new(Native, pieces.len().try_into().map_err(io::Error::other)?);
    (header.e_shoff, header.e_shnum, header.e_shstrndx) = Default::default();
    let mut headers = pod::bytes_of(&header).to_vec();
    let mut offset =
        ((headers.len() + pieces.len() * size_of::<ProgramHeader64<Native>>()) as u64).next_multiple_of(page);
    let mut buffer = vec![0; 64 << 10];
    for (addresses, source) in pieces {
        let size = addresses.end - addresses.start;
        let [p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align] =
            [offset, addresses.start, 0, size, size, page].map(|value| U64::new(Native, value));
        let (p_type, p_flags) = (U32::new(Native, PT_LOAD), U32::new(Native, PF_R | PF_W | PF_X));
        headers.extend(pod::bytes_of(&ProgramHeader64 {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr,
            p_filesz,
            p_memsz,
            p_align,
        }));
        for done in (0..size).step_by(buffer.len()) {
            let length = buffer.len().min((size - done) as usize);
            kcore.read_exact_at(&mut buffer[..length], source + done)?;
            copy.write_all_at(&buffer[..length], offset + done)?;
        }
        offset += size;
    }
    copy.write_all_at(&headers, 0)
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSegment};

    use super::*;

    const KALLSYMS: &str =
        "1000000 T _stext\n1010000 T _etext\n1020000 D _edata\n1300000 t brd_init\t[brd]\n";

    /// A core file with one segment of 4 MiB at 0x1000000, in which each word is its own address.
    fn kcore() -> File {
        let mut bytes = b"\x7fELF\x02\x01\x01".to_vec();
        bytes.resize(16, 0);
        let header = [4 | 62 << 16 | 1 << 32, 0, 64, 0, 64 << 32 | 56 << 48, 1];
        let segment = [1, 120, 0x100_0000, 0, 4 << 20, 4 << 20, 8];
        let words = header.into_iter().chain(segment).chain((0x100_0000..0x140_0000).step_by(8));
        bytes.extend(words.flat_map(u64::to_le_bytes));
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&bytes).unwrap();
        file
    }

    fn copy_while(mut module_list: impl FnMut() -> String) -> Result<(Vec<u8>, String)> {
        let folder = tempfile::tempdir().unwrap();
        let read =
            |name: &str| Ok(if name == "modules" { module_list() } else { KALLSYMS.into() }.into_bytes());
        copy_from(&kcore(), read, folder.path())?;
        Ok((
            fs::read(folder.path().join("kcore")).unwrap(),
            files::text(folder.path().join("modules")).unwrap(),
        ))
    }

    #[test]
    fn only_code_is_copied() {
        let (copy, _) = copy_while(|| "brd 4096 0 - Live 0x1300000".into()).unwrap();
        let copy = object::File::parse(&copy[..]).unwrap();
        let first_words = copy
            .segments()
            .map(|segment| u64::from_le_bytes(*segment.data().unwrap().first_chunk().unwrap()));
        assert_eq!(first_words.collect::<Vec<_>>(), [0x100_0000, 0x130_0000]);
        assert_eq!(copy.segments().next().unwrap().size(), 0x10000);
    }

    #[test]
    fn a_module_loaded_during_the_copy_is_noticed() {
        let mut lists = ["", "brd 4096 0 - Live 0x1300000"].into_iter();
        let (_, list) = copy_while(|| lists.next().unwrap_or("brd 4096 1 - Live 0x1300000").into()).unwrap();
        assert!(list.starts_with("brd"));

        let mut numbers = 0..;
        let error = copy_while(|| format!("m{:?} 4096 0 - Live 0x1300000", numbers.next())).unwrap_err();
        assert!(error.to_string().contains("modules were loaded or removed"));
    }
}
