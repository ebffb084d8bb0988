//! From bytes to whole records.

mod chunk;
mod inflate;
pub mod limits;
mod mapping;
mod slice;
mod stream;

use std::collections::VecDeque;
use std::sync::Arc;

pub use chunk::{Chunk, Found, prefetch, prefetch_item};
pub(crate) use mapping::Mapping;
pub use slice::Slice;
pub(crate) use stream::Stream;

use crate::{Error, Record, Warning};
use stream::Next;

/// The files of a directory are read in turns of this many bytes, as perf reads them: it decides which of
/// two records with the same time comes first.
const TURN: u64 = 2 << 20;

/// A recording's records in the order of their arrival, which is not the order of their times.
#[derive(Default)]
pub struct Records {
    /// The files that have records left. The one whose turn it is comes first.
    streams: VecDeque<Stream>,
    turn_ends_at: u64,
    warnings: Vec<Warning>,
    /// Of the files that have ended.
    compressed: [u64; 2],
}

impl Records {
    pub(crate) fn new(stream: Stream, warnings: Vec<Warning>) -> Records {
        Records {
            turn_ends_at: stream.offset().saturating_add(TURN),
            streams: VecDeque::from([stream]),
            warnings,
            compressed: [0; 2],
        }
    }

    /// Records that lie one after another in memory. `name` is what errors call them.
    pub fn in_memory(name: &std::path::Path, records: Vec<u8>, endian: crate::Endian) -> Records {
        Records::new(Stream::in_memory(name, records, endian), Vec::new())
    }

    pub(crate) fn add(&mut self, stream: Stream) {
        self.streams.push_back(stream);
    }

    /// Before the first record is read: another reader of the same files. A pipe cannot have one.
    pub fn duplicate(&self) -> Option<Records> {
        let streams = self.streams.iter().map(Stream::duplicate).collect::<Option<_>>()?;
        Some(Records { streams, turn_ends_at: self.turn_ends_at, warnings: Vec::new(), compressed: [0; 2] })
    }

    /// Before the first record is read: a reader of its own for each file. `None` for a pipe.
    pub fn each_file(&self) -> Option<Vec<Records>> {
        self.streams.iter().map(|stream| Some(Records::new(stream.duplicate()?, Vec::new()))).collect()
    }

    /// Before the first record is read: all files in slices of `size` bytes. `None` for a pipe, and for a file that
    /// is known to be incomplete.
    pub fn slices(&self, size: usize) -> Option<Vec<Slice>> {
        let files: Vec<Vec<Slice>> =
            self.streams.iter().map(|stream| stream.slices(size)).collect::<Option<_>>()?;
        self.warnings.is_empty().then(|| files.into_iter().flatten().collect())
    }

    /// Before the first record of a single file is read: goes on from the record at this offset, where a reader of its
    /// slices has stopped.
    pub fn skip_to(&mut self, offset: u64) {
        self.streams.front_mut().into_iter().for_each(|stream| stream.skip_to(offset));
    }

    /// The next record, waiting for it if it comes through a pipe. `None` is the end.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Found<'_>>, Error> {
        let next = self.advance(true)?;
        let found = self.streams.front_mut().and_then(|stream| stream.framer_of(next));
        found.map(|(framer, length)| framer.take(length)).transpose()
    }

    /// Whether the end was reached.
    pub fn is_finished(&self) -> bool {
        self.streams.is_empty()
    }

    /// Each kind of compressed record, and how many the finished files had. Readers see only their contents.
    pub fn compressed_counts(&self) -> [(u32, u64); 2] {
        [(crate::kind::COMPRESSED, self.compressed[0]), (crate::kind::COMPRESSED2, self.compressed[1])]
    }

    /// What was found missing so far.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Gives `visit` the next record and some that follow it in its chunk, each with its position there. They come to
    /// about `size` bytes at most, and only the first can have a payload. Returns the chunk.
    ///
    /// Unless `may_wait`, it takes only what has arrived. After `None`, [`Records::is_finished`] says why.
    #[inline]
    pub fn poll_run(
        &mut self,
        may_wait: bool,
        size: usize,
        mut visit: impl FnMut(&Record, u32),
    ) -> Result<Option<Arc<Chunk>>, Error> {
        let next = self.advance(may_wait)?;
        // Within a plain file, the next record may be another file's turn.
        let size = if self.streams.len() > 1 && matches!(next, Next::Plain(_)) { 0 } else { size };
        let Some((framer, length)) = self.streams.front_mut().and_then(|stream| stream.framer_of(next))
        else {
            return Ok(None);
        };
        let first = framer.take(length)?;
        visit(&first.record, first.position);
        framer.take_kernels_records(size, visit);
        Ok(Some(framer.chunk.clone()))
    }

    /// Moves to the next record, in the first of the streams.
    #[inline(always)]
    fn advance(&mut self, may_wait: bool) -> Result<Next, Error> {
        loop {
            let others = self.streams.len() > 1;
            let Some(stream) = self.streams.front_mut() else { return Ok(Next::End) };
            if others && stream.offset() >= self.turn_ends_at && !stream.is_within_compressed() {
                self.streams.rotate_left(1);
            } else {
                match stream.advance(may_wait, &mut self.warnings)? {
                    Next::End => {
                        self.compressed = [0, 1].map(|kind| self.compressed[kind] + stream.compressed[kind]);
                        self.streams.pop_front()
                    }
                    next => return Ok(next),
                };
            }
            self.turn_ends_at = self.streams.front().map_or(0, |stream| stream.offset().saturating_add(TURN));
        }
    }
}
