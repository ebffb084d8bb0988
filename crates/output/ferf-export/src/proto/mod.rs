//! The parts of other tools' protocol buffers that we write. Names and numbers are those of their schemas.

use std::io::{self, Write};

// One line for each field, as in a schema.
#[rustfmt::skip]
pub mod perfetto;
#[rustfmt::skip]
pub mod pprof;

/// Writes one message in parts, so that it is never in memory whole. Readers merge messages that follow one another.
pub struct Stream<W> {
    pub out: W,
    buffer: Vec<u8>,
}

impl<W: Write> Stream<W> {
    pub fn new(out: W) -> Stream<W> {
        Stream { out, buffer: Vec::new() }
    }

    pub fn put(&mut self, part: &impl prost::Message) -> io::Result<()> {
        self.buffer.clear();
        part.encode_raw(&mut self.buffer);
        self.out.write_all(&self.buffer)
    }
}
