//! An image of kernel memory, beside the `kallsyms` and `modules` that describe it: in /proc, in a
//! recording's `kcore_dir`, or in the build-id cache.

use std::io::Read;
use std::path::{Path, PathBuf};

use object::Endianness;
use object::elf::{FileHeader32, FileHeader64, PF_R, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use super::kallsyms::Kallsyms;
use super::{KernelWanted, Span, module};
use crate::{bytes, text};

/// /proc/kcore cannot be mapped and claims to hold terabytes; its headers fit in this.
const HEADERS: u64 = 256 << 10;

pub(super) struct Kcore {
    pub path: PathBuf,
    pub spans: Vec<Span>,
}

impl Kcore {
    /// The image beside `list`, if the kernel and its modules are where the recording had them.
    pub fn beside(list: &Kallsyms, wanted: &KernelWanted) -> Option<Kcore> {
        let is_unmoved = wanted.anchor.is_none_or(|(name, address)| list.address_of(name) == Some(address));
        is_unmoved.then(|| Kcore::with_same_modules(&list.path, wanted)).flatten()
    }

    pub fn with_same_modules(kallsyms: &Path, wanted: &KernelWanted) -> Option<Kcore> {
        if kallsyms.file_name()? != "kallsyms" {
            return None;
        }
        let path = kallsyms.with_file_name("kcore");
        let file = bytes::open_regular(&path).ok()?;
        let modules = bytes::read_regular(&kallsyms.with_file_name("modules")).ok()?;
        let loaded: Vec<(Vec<u8>, u64)> =
            text::lines(&modules).filter_map(|line| loaded_module(&modules[line])).collect();
        if !wanted.modules.iter().all(|each| loaded.contains(&(module::short_name(each.path), each.start))) {
            return None;
        }
        let mut headers = Vec::new();
        file.take(HEADERS).read_to_end(&mut headers).ok()?;
        let spans = spans::<FileHeader64<Endianness>>(&headers)
            .or_else(|| spans::<FileHeader32<Endianness>>(&headers))?;
        (!spans.is_empty()).then_some(Kcore { path, spans })
    }
}

/// `NAME SIZE USERS DEPENDANTS STATE 0xADDRESS [TAINT]`
fn loaded_module(line: &[u8]) -> Option<(Vec<u8>, u64)> {
    let mut fields = line.split(u8::is_ascii_whitespace);
    let name = [b"[", fields.next()?, b"]"].concat();
    Some((name, text::hex_number(fields.rfind(|field| field.starts_with(b"0x"))?)?.0))
}

fn spans<H: FileHeader<Endian = Endianness>>(headers: &[u8]) -> Option<Vec<Span>> {
    let header = H::parse(headers).ok()?;
    let endian = header.endian().ok()?;
    let readable = |segment: &&H::ProgramHeader| {
        segment.p_type(endian) == PT_LOAD && segment.p_flags(endian) & PF_R != 0
    };
    let span = |segment: &H::ProgramHeader| {
        let size = segment.p_memsz(endian).into().min(segment.p_filesz(endian).into());
        (size > 0).then(|| Span::new(segment.p_vaddr(endian).into(), size, segment.p_offset(endian).into()))
    };
    Some(header.program_headers(endian, headers).ok()?.iter().filter(readable).filter_map(span).collect())
}
