//! The contents of files: mapped, read or decompressed.

use std::fs::File;
use std::io::{self, Read};

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use derive_more::{Deref, From};

/// The most that a compressed section, module or symbol table of `packed` bytes may unpack to. The sections of Debian's
/// debug files shrink by up to 83, and those over 1 MiB by up to 34.
pub(crate) fn most_unpacked(packed: usize) -> u64 {
    (packed as u64).saturating_mul(200).saturating_add(8 << 20)
}

/// A shared, immutable run of bytes.
#[derive(Clone, Default, Deref, From)]
#[deref(forward)]
#[from(Vec<u8>)]
pub(crate) struct Bytes(::bytes::Bytes);

impl Bytes {
    pub fn map(path: &Path) -> io::Result<Bytes> {
        let file = open_regular(path)?;
        // SAFETY: the mapping is read-only and every access is bounds-checked. Linkers and package
        // managers replace binaries rather than change them in place.
        let mapping = unsafe { memmap2::Mmap::map(&file)? };
        Ok(Bytes(::bytes::Bytes::from_owner(mapping)))
    }

    pub fn part(&self, offset: u64, size: u64) -> Option<Bytes> {
        let start = usize::try_from(offset).ok()?;
        let end = start.checked_add(usize::try_from(size).ok()?)?;
        (end <= self.len()).then(|| Bytes(self.0.slice(start..end)))
    }

    /// The contents if this is a gzip, xz or zstd file, as kernel modules often are; else itself.
    pub fn unpacked(self) -> io::Result<Bytes> {
        let limit = most_unpacked(self.len());
        match *self {
            [0x1f, 0x8b, ..] => read_all(flate2::bufread::GzDecoder::new(&*self), None, limit),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                read_all(lzma_rust2::XzReader::new(&*self, true), None, limit)
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => read_all(zstd::Decoder::with_buffer(&*self)?, None, limit),
            _ => Ok(self),
        }
    }
}

/// Drains a decompressor of at most `size` bytes, if a header gave one. More than `limit` is an error.
pub(crate) fn read_all(reader: impl Read, size: Option<u64>, limit: u64) -> io::Result<Bytes> {
    let too_large = || {
        let why = format!("it unpacks to over {} MiB, which no real file of its size does", limit >> 20);
        io::Error::new(io::ErrorKind::FileTooLarge, why)
    };
    if size.is_some_and(|size| size > limit) {
        return Err(too_large());
    }
    // The size is only a claim, so a large one must be borne out before it is given room.
    let mut bytes = Vec::with_capacity(size.unwrap_or(0).min(64 << 20) as usize + 1);
    reader.take(size.unwrap_or(limit + 1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes.into()) }
}

/// Recordings name devices and pipes too, and merely opening those can block or have effects.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let refusal = || io::Error::new(io::ErrorKind::InvalidInput, "not a regular file");
    if !std::fs::metadata(path)?.is_file() {
        return Err(refusal());
    }
    // The name may have changed hands since the check above.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(refusal()) }
}

/// Reads a regular file that may be growing, or that has no size, as in /proc.
pub(crate) fn read_regular(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_regular(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The NUL-terminated string at `offset`, empty if that is out of bounds.
pub(crate) fn string_at(strings: &[u8], offset: usize) -> &[u8] {
    let rest = strings.get(offset..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
