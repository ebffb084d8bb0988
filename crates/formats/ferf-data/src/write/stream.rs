//! Records on their way out, compressed or not.

use std::io::{self, Write};

use zstd::stream::raw::{Encoder, InBuffer, Operation, OutBuffer};

use super::encode::Encode;
use crate::kind;

/// How much goes into one compressed record. Even noise then fits its 16-bit size, so each record
/// holds whole zstd blocks: perf gives up on one that yields no bytes.
const STEP: usize = 60 << 10;

/// The room that a reader needs for one record's contents, as the header feature states it.
pub(super) const DECOMPRESSED_LIMIT: u32 = 128 << 10;

/// A destination for records. It buffers nothing, so what it was given survives the process.
pub struct Stream {
    out: Box<dyn Write + Send>,
    encoder: Option<Encoder<'static>>,
    scratch: Vec<u8>,
    size: u64,
    uncompressed_size: u64,
    /// The offsets of the `PERF_RECORD_AUXTRACE` records.
    traces: Vec<u64>,
}

impl Stream {
    /// With a `level`, [`Stream::write_compressible`] uses zstd.
    pub fn new(out: Box<dyn Write + Send>, level: Option<i32>) -> io::Result<Stream> {
        let encoder = level.map(Encoder::new).transpose()?;
        Ok(Stream { out, encoder, scratch: Vec::new(), size: 0, uncompressed_size: 0, traces: Vec::new() })
    }

    /// Writes bytes as they are.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)?;
        self.size += bytes.len() as u64;
        self.uncompressed_size += bytes.len() as u64;
        Ok(())
    }

    /// Writes one `PERF_RECORD_AUXTRACE` with its trace, and lists it in a file's index.
    pub fn write_trace(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.traces.push(self.size);
        self.write(bytes)
    }

    /// The bytes of the feature that says where each of those records is.
    pub(super) fn trace_index(&self) -> Vec<u8> {
        const RECORD_SIZE: u64 = 48;
        let mut index = Vec::new();
        index
            .u64(self.traces.len() as u64)
            .words(self.traces.iter().flat_map(|&offset| [offset, RECORD_SIZE]));
        index
    }

    /// Writes the kernel's records. One may be split between calls that follow each other.
    ///
    /// Compressed records are of the first kind, since perf before 6.16 cannot read the second.
    pub fn write_compressible(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some(encoder) = &mut self.encoder else { return self.write(bytes) };
        self.scratch.clear();
        for piece in bytes.chunks(STEP) {
            let start = self.scratch.len();
            self.scratch.u32(kind::COMPRESSED).u32(0).reserve(u16::MAX.into());
            let mut input = InBuffer::around(piece);
            let mut output = OutBuffer::around_pos(&mut self.scratch, start + 8);
            while input.pos() < piece.len() {
                encoder.run(&mut input, &mut output)?;
            }
            while encoder.flush(&mut output)? != 0 {}
            let size = u16::try_from(self.scratch.len() - start).map_err(io::Error::other)?;
            self.scratch[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes());
        }
        self.out.write_all(&self.scratch)?;
        self.size += self.scratch.len() as u64;
        self.uncompressed_size += bytes.len() as u64;
        Ok(())
    }

    /// Waits until the destination has taken everything.
    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// The bytes written.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What [`Stream::size`] would be without compression.
    pub fn uncompressed_size(&self) -> u64 {
        self.uncompressed_size
    }
}
