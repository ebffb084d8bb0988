//! zstd records. They carry one stream between them, and a record within it may span two of them.

use std::sync::Arc;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::chunk::{Framer, Storage};
use crate::{Cause, Chunk, Error, Found, Malformed, kind, limits};

/// How much is decompressed at a time, so that memory does not follow the compression ratio. Chunks of one size also use
/// one another's memory again.
const STEP: usize = 256 << 10;

pub(super) struct Inflater {
    decoder: Decoder<'static>,
    /// The current record's compressed bytes, and how many of them are consumed.
    input: Vec<u8>,
    consumed: usize,
    /// Whether the decoder may hold output that did not fit.
    was_full: bool,
    offset: u64,
    pub output: Framer,
}

impl Inflater {
    pub fn new(outer: &Arc<Chunk>) -> Result<Inflater, Error> {
        Ok(Inflater {
            decoder: Decoder::new().map_err(|error| Error::new(&outer.path, error))?,
            input: Vec::new(),
            consumed: 0,
            was_full: false,
            offset: 0,
            output: Framer::new(Chunk::new(
                Storage::Decompressed(Vec::new(), 0),
                &outer.path,
                outer.endian,
                0,
            )),
        })
    }

    /// Takes the next compressed record.
    pub fn feed(&mut self, found: &Found) -> Result<(), Error> {
        let mut c = found.record.body();
        let bytes = match found.record.kind {
            kind::COMPRESSED => Ok(c.rest()),
            _ => c.u64().and_then(|size| c.take(size)),
        };
        let bytes =
            bytes.map_err(|fault| found.chunk.error(found.position, fault.within(found.record.title())))?;
        self.input.clear();
        self.input.extend_from_slice(bytes);
        self.consumed = 0;
        self.offset = found.chunk.file_offset(found.position);
        Ok(())
    }

    /// Whether [`Inflater::refill`] has anything to work on.
    pub fn has_input(&self) -> bool {
        self.consumed < self.input.len() || self.was_full
    }

    /// Starts a new chunk with what is left of the last one and the next decompressed bytes.
    pub fn refill(&mut self) -> Result<(), Error> {
        let (rest, old) = (self.output.rest(), &self.output.chunk);
        // A chunk that gave no record is seen by no reader, so the next one answers for its compressed bytes.
        let carried = if self.output.position == 0 { old.packed_size().unwrap_or(0) } else { 0 };
        if rest.len() as u64 > limits::most_unpacked_bytes(carried) {
            return Err(old.refusal(Cause::too_many_bytes(carried)));
        }
        // Growing with the leftover keeps the copying linear for a record with a long payload.
        let mut bytes = Vec::with_capacity(STEP.max(2 * rest.len()));
        bytes.extend_from_slice(rest);
        let mut input = InBuffer::around(&self.input[self.consumed..]);
        let mut output = OutBuffer::around_pos(&mut bytes, rest.len());
        self.decoder.run(&mut input, &mut output).map_err(|error| {
            Malformed::new(format_args!("compressed records do not decompress: {error}"))
                .at(&old.path, self.offset)
        })?;
        self.consumed += input.pos();
        let packed = carried + input.pos() as u64;
        self.was_full = bytes.len() == bytes.capacity();
        bytes.shrink_to_fit();
        self.output =
            Framer::new(Chunk::new(Storage::Decompressed(bytes, packed), &old.path, old.endian, self.offset));
        Ok(())
    }
}
