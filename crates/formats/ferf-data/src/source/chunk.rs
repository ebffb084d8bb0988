//! Runs of bytes that records borrow from.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::Mapping;
use crate::{Cause, Endian, Error, Malformed, Record};

/// Consecutive bytes of a recording: mapped, piped or decompressed. Its memory goes when it does.
pub struct Chunk {
    bytes: Bytes,
    /// How many compressed bytes it came from.
    packed_size: Option<u64>,
    pub(super) path: Arc<Path>,
    pub(super) endian: Endian,
    /// The file offset of the first byte, or of the record that held these bytes compressed.
    pub(super) offset: u64,
}

pub(super) enum Storage {
    Mapped(Arc<Mapping>, Range<usize>),
    Piped(Vec<u8>),
    /// With the count of compressed bytes that it came from.
    Decompressed(Vec<u8>, u64),
}

impl Chunk {
    pub(super) fn new(storage: Storage, path: &Arc<Path>, endian: Endian, offset: u64) -> Arc<Chunk> {
        let (bytes, packed_size) = match storage {
            Storage::Mapped(mapping, range) => (Bytes::from_owner(Pages(mapping, range)), None),
            Storage::Piped(bytes) => (Bytes::from_owner(bytes), None),
            Storage::Decompressed(bytes, packed) => (Bytes::from_owner(bytes), Some(packed)),
        };
        Arc::new(Chunk { bytes, packed_size, path: path.clone(), endian, offset })
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The record that [`Found::position`] placed here.
    ///
    /// It is an error only when another program rewrites the file while we read it.
    #[inline(always)]
    pub fn record(&self, position: u32) -> Result<Record<'_>, Error> {
        self.record_if_whole(position).ok_or_else(|| self.changed(position))
    }

    /// As [`Chunk::record`]. For hot loops, where a record that passes through a `Result` is copied by way of memory.
    #[inline(always)]
    pub fn record_if_whole(&self, position: u32) -> Option<Record<'_>> {
        Record::parse(self.bytes().get(position as usize..)?, self.endian)
    }

    /// The error for a record that was whole at `position`, and is no longer.
    #[cold]
    pub fn changed(&self, position: u32) -> Error {
        self.error(position, Malformed::new("the file changed while it was being read"))
    }

    /// The bytes that follow the tracing data or AUX trace record at `position`. See [`Found::payload`].
    pub fn payload(&self, position: u32) -> &[u8] {
        let found = || {
            let has_payload =
                |record: &Record| matches!(record.kind, crate::kind::TRACING_DATA | crate::kind::AUXTRACE);
            let record = self.record(position).ok().filter(has_payload)?;
            let rest = &self.bytes()[position as usize + record.bytes().len()..];
            rest.get(..payload_size(&record).ok()? as usize)
        };
        found().unwrap_or_default()
    }

    /// Asks the CPU to fetch the start of the record at `position`, which will be read soon.
    #[inline(always)]
    pub fn prefetch(&self, position: u32) {
        prefetch(self.bytes(), position as usize, 3);
    }

    /// As [`Chunk::prefetch`], for the record at `position`, which is read after `record`. If that is large, this is taken to hold a copy of
    /// the stack too, whose top will be unwound and whose length is at its end.
    #[inline(always)]
    pub fn prefetch_stack_after(&self, record: &Record, position: u32) {
        let length = record.bytes().len();
        if length >= 4096 {
            prefetch(self.bytes(), position as usize, 48);
            prefetch(self.bytes(), position as usize + length - 16, 1);
        }
    }

    /// The file that holds these bytes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file offset of the record at `position`, or of the record that held it compressed.
    pub fn file_offset(&self, position: u32) -> u64 {
        if self.packed_size.is_some() { self.offset } else { self.offset + u64::from(position) }
    }

    /// How many compressed bytes it came from; `None` if it was not compressed.
    #[inline]
    pub fn packed_size(&self) -> Option<u64> {
        self.packed_size
    }

    /// The memory that it takes because it was compressed.
    pub fn unpacked_size(&self) -> u64 {
        self.packed_size().map_or(0, |_| self.bytes().len() as u64)
    }

    /// The error for a recording that passes a limit here.
    #[cold]
    pub fn refusal(&self, cause: Cause) -> Error {
        Error::new(&self.path, cause)
    }

    /// Places a fault in the record at `position`.
    #[cold]
    pub fn error(&self, position: u32, fault: Malformed) -> Error {
        fault.at(&self.path, self.file_offset(position))
    }
}

/// Asks the CPU to fetch so many cache lines from `start` on, which need not lie within `bytes`.
#[inline(always)]
pub fn prefetch(bytes: &[u8], start: usize, lines: usize) {
    (0..lines).for_each(|line| prefetch_item(bytes, start + 64 * line));
}

/// Asks the CPU to fetch the start of the item at `index`, which need not lie within `items`.
#[inline(always)]
pub fn prefetch_item<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: SSE is part of x86-64, and a prefetch never faults, wherever it points.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast()) };
    }
    let _ = (items, index);
}

/// A part of a mapped file, which is given back to the system with this.
struct Pages(Arc<Mapping>, Range<usize>);

impl AsRef<[u8]> for Pages {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes()[self.1.clone()]
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.0.release(self.1.clone());
    }
}

/// A record and where it lies. Keep the chunk and the position to come back to it.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub record: Record<'a>,
    /// The bytes that follow a tracing data or AUX trace record without counting in its size.
    pub payload: &'a [u8],
    pub chunk: &'a Arc<Chunk>,
    pub position: u32,
}

/// A place in a chunk, from which whole records are taken.
pub(super) struct Framer {
    pub chunk: Arc<Chunk>,
    pub position: usize,
}

/// What lies at a [`Framer`]'s position.
#[derive(Clone, Copy)]
pub(super) enum Frame {
    /// A record of this kind, and its length with its payload.
    Whole { kind: u32, length: usize },
    /// The start of something that takes at least this many bytes.
    Partial(u64),
}

impl Framer {
    pub fn new(chunk: Arc<Chunk>) -> Framer {
        Framer { chunk, position: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.chunk.bytes()[self.position..]
    }

    pub fn offset(&self) -> u64 {
        self.chunk.file_offset(self.position as u32)
    }

    #[inline]
    pub fn peek(&self) -> Result<Frame, Malformed> {
        let rest = self.rest();
        let Some(header) = rest.first_chunk() else { return Ok(Frame::Partial(Record::HEADER_SIZE as u64)) };
        let (kind, _, size) = Record::header(header, self.chunk.endian);
        if size < Record::HEADER_SIZE {
            return Err(Malformed::new(format_args!(
                "a record of type {kind} claims a size of {size} bytes"
            )));
        }
        let length = match kind {
            crate::kind::TRACING_DATA | crate::kind::AUXTRACE => match Record::parse(rest, self.chunk.endian)
            {
                Some(record) => payload_size(&record)?.saturating_add(size as u64),
                None => size as u64,
            },
            _ => size as u64,
        };
        Ok(if length <= rest.len() as u64 {
            Frame::Whole { kind, length: length as usize }
        } else {
            Frame::Partial(length)
        })
    }

    /// Takes the record that [`Framer::peek`] found whole.
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<Found<'_>, Error> {
        let position = self.position as u32;
        self.position += length;
        self.chunk.prefetch(position.saturating_add(READ_AHEAD));
        let record = self.chunk.record(position)?;
        let payload = self.chunk.bytes().get(position as usize + record.bytes().len()..self.position);
        Ok(Found { record, payload: payload.unwrap_or_default(), chunk: &self.chunk, position })
    }

    /// Takes the whole records of the kernel that come next and start within `size` bytes, and gives each to `visit`
    /// with its position.
    #[inline(always)]
    pub fn take_kernels_records(&mut self, size: usize, mut visit: impl FnMut(&Record, u32)) {
        let bytes = self.chunk.bytes();
        let end = self.position + size;
        while self.position < end
            && let Some(record) = Record::parse(&bytes[self.position..], self.chunk.endian)
            && record.is_from_kernel()
        {
            prefetch(bytes, self.position + READ_AHEAD as usize, 3);
            visit(&record, self.position as u32);
            self.position += record.bytes().len();
        }
    }
}

/// Each record's place is known only from the one before, so the CPU cannot look ahead by itself.
pub(super) const READ_AHEAD: u32 = 1536;

/// The most bytes that can follow one record.
const PAYLOAD_LIMIT: u64 = 1 << 31;

#[cold]
fn payload_size(record: &Record) -> Result<u64, Malformed> {
    let mut c = record.body();
    let size = if record.kind == crate::kind::AUXTRACE { c.u64() } else { c.u32().map(u64::from) };
    match size {
        Ok(size) if size <= PAYLOAD_LIMIT => Ok(size),
        Ok(size) => {
            Err(Malformed::new(format_args!("it claims {size} bytes of data, over the limit of 2 GiB")))
        }
        Err(fault) => Err(fault),
    }
    .map_err(|fault| fault.within(record.title()))
}
