//! The records of one file or pipe, with compressed ones opened up.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::chunk::{Frame, Framer, Storage};
use super::inflate::Inflater;
use super::{Mapping, Slice};
use crate::{Chunk, Endian, Error, Malformed, Warning, kind};

/// How much of a mapped file one chunk covers.
const CHUNK_SIZE: usize = 2 << 20;
/// How much a pipe is asked to hold, and how much is read from it at once.
const PIPE_SIZE: usize = 1 << 20;
const READ_SIZE: usize = 256 << 10;

enum Feed {
    Mapped {
        mapping: Arc<Mapping>,
        /// Where the header says that the records end.
        stated_end: Option<u64>,
    },
    Piped(File),
    /// All the records are in the first chunk.
    Memory,
}

/// What [`Stream::advance`] arrived at.
#[derive(Clone, Copy)]
pub(super) enum Next {
    Plain(usize),
    Decompressed(usize),
    /// The pipe is open, but has no whole record just now.
    Waiting,
    End,
}

pub(crate) struct Stream {
    feed: Feed,
    framer: Framer,
    inflater: Option<Inflater>,
    /// How many records of each of the two compressed kinds have been unpacked.
    pub(super) compressed: [u64; 2],
}

impl Stream {
    pub fn mapped(mapping: Arc<Mapping>, endian: Endian, start: u64, size: Option<u64>) -> Stream {
        let path = Arc::from(mapping.path.as_path());
        let stated_end = size.map(|size| start.saturating_add(size));
        Stream::new(Feed::Mapped { mapping, stated_end }, &path, endian, start)
    }

    pub fn piped(path: &Path, file: File, endian: Endian, start: u64) -> Stream {
        // A larger pipe wakes both sides less often. It fails harmlessly beyond the user's limit.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, PIPE_SIZE);
        Stream::new(Feed::Piped(file), &Arc::from(path), endian, start)
    }

    pub fn in_memory(name: &Path, records: Vec<u8>, endian: Endian) -> Stream {
        let framer = Framer::new(Chunk::new(Storage::Piped(records), &Arc::from(name), endian, 0));
        Stream { feed: Feed::Memory, framer, inflater: None, compressed: [0; 2] }
    }

    fn new(feed: Feed, path: &Arc<Path>, endian: Endian, start: u64) -> Stream {
        Stream {
            feed,
            framer: Framer::new(Chunk::new(Storage::Piped(Vec::new()), path, endian, start)),
            inflater: None,
            compressed: [0; 2],
        }
    }

    pub(super) fn duplicate(&self) -> Option<Stream> {
        let (Feed::Mapped { mapping, stated_end }, chunk) = (&self.feed, &self.framer.chunk) else {
            return None;
        };
        let feed = Feed::Mapped { mapping: mapping.clone(), stated_end: *stated_end };
        Some(Stream::new(feed, &chunk.path, chunk.endian, self.offset()))
    }

    pub(super) fn slices(&self, size: usize) -> Option<Vec<Slice>> {
        let Feed::Mapped { mapping, stated_end } = &self.feed else { return None };
        let length = mapping.bytes().len() as u64;
        let end = Some(stated_end.unwrap_or(length)).filter(|&end| end <= length)?;
        Some(Slice::all(mapping, self.framer.chunk.endian, self.offset() as usize, end as usize, size))
    }

    pub(super) fn skip_to(&mut self, offset: u64) {
        let old = &self.framer.chunk;
        self.framer = Framer::new(Chunk::new(Storage::Piped(Vec::new()), &old.path, old.endian, offset));
    }

    /// How far into the file the stream has come.
    #[inline]
    pub(super) fn offset(&self) -> u64 {
        self.framer.chunk.offset + self.framer.position as u64
    }

    /// Whether records of the last compressed record are still to come.
    pub(super) fn is_within_compressed(&self) -> bool {
        self.inflater.as_ref().is_some_and(|inflater| {
            inflater.has_input() || matches!(inflater.output.peek(), Ok(Frame::Whole { .. }))
        })
    }

    /// Moves to the next whole record without taking it.
    #[inline(always)]
    pub(super) fn advance(&mut self, may_wait: bool, warnings: &mut Vec<Warning>) -> Result<Next, Error> {
        if self.inflater.is_none()
            && let Ok(Frame::Whole { kind: kind::SAMPLE, length }) = self.framer.peek()
        {
            return Ok(Next::Plain(length));
        }
        self.advance_slowly(may_wait, warnings)
    }

    fn advance_slowly(&mut self, may_wait: bool, warnings: &mut Vec<Warning>) -> Result<Next, Error> {
        loop {
            if let Some(inflater) = &mut self.inflater {
                let fail =
                    |fault: Malformed| inflater.output.chunk.error(0, fault.within("compressed records"));
                match inflater.output.peek().map_err(fail)? {
                    Frame::Whole { kind: kind::COMPRESSED | kind::COMPRESSED2, .. } => {
                        return Err(fail(Malformed::new("they hold another compressed record")));
                    }
                    Frame::Whole { length, .. } => return Ok(Next::Decompressed(length)),
                    Frame::Partial(_) if inflater.has_input() => {
                        inflater.refill()?;
                        continue;
                    }
                    Frame::Partial(_) => {}
                }
            }
            match self.framer.peek() {
                Ok(Frame::Whole { kind: kind @ (kind::COMPRESSED | kind::COMPRESSED2), length }) => {
                    self.compressed[usize::from(kind == kind::COMPRESSED2)] += 1;
                    let found = self.framer.take(length)?;
                    let inflater = match &mut self.inflater {
                        Some(inflater) => inflater,
                        none => none.insert(Inflater::new(found.chunk)?),
                    };
                    inflater.feed(&found)?;
                }
                Ok(Frame::Whole { length, .. }) => return Ok(Next::Plain(length)),
                Ok(Frame::Partial(_)) if !may_wait && self.would_wait() => return Ok(Next::Waiting),
                Ok(Frame::Partial(needed)) => {
                    if !self.refill(needed)? {
                        return self.finish(needed, warnings);
                    }
                }
                Err(_) if self.only_zeros_remain() => return self.finish(0, warnings),
                Err(fault) => return Err(fault.at(&self.framer.chunk.path, self.framer.offset())),
            }
        }
    }

    /// Where the record is that [`Stream::advance`] arrived at, and its length.
    #[inline(always)]
    pub(super) fn framer_of(&mut self, next: Next) -> Option<(&mut Framer, usize)> {
        match (next, &mut self.inflater) {
            (Next::Plain(length), _) => Some((&mut self.framer, length)),
            (Next::Decompressed(length), Some(inflater)) => Some((&mut inflater.output, length)),
            _ => None,
        }
    }

    fn would_wait(&self) -> bool {
        let Feed::Piped(file) = &self.feed else { return false };
        poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&Timespec::default())) == Ok(0)
    }

    /// Starts a chunk at the current offset that holds more than the last one did, if there is more.
    fn refill(&mut self, needed: u64) -> Result<bool, Error> {
        let (offset, rest, old) = (self.framer.offset(), self.framer.rest(), &self.framer.chunk);
        let storage = match &mut self.feed {
            Feed::Mapped { mapping, stated_end } => {
                let end = stated_end.unwrap_or(u64::MAX).min(mapping.bytes().len() as u64);
                if offset.saturating_add(needed) > end {
                    return Ok(false);
                }
                let end = end.min(offset + needed.max(CHUNK_SIZE as u64));
                Storage::Mapped(mapping.clone(), offset as usize..end as usize)
            }
            Feed::Memory => return Ok(false),
            Feed::Piped(file) => {
                let bytes = read_more(file, rest, needed).map_err(|error| Error::new(&old.path, error))?;
                if bytes.len() == rest.len() {
                    return Ok(false);
                }
                Storage::Piped(bytes)
            }
        };
        self.framer = Framer::new(Chunk::new(storage, &old.path, old.endian, offset));
        Ok(true)
    }

    /// A crash can leave a file's last blocks allocated but never written.
    fn only_zeros_remain(&self) -> bool {
        match &self.feed {
            Feed::Mapped { mapping, stated_end: None } => {
                mapping.bytes()[self.framer.offset() as usize..].iter().all(|&byte| byte == 0)
            }
            _ => false,
        }
    }

    /// Tells a clean end from a file that was cut short, and that from a record with a false size.
    fn finish(&mut self, needed: u64, warnings: &mut Vec<Warning>) -> Result<Next, Error> {
        let (path, offset) = (&self.framer.chunk.path, self.framer.offset());
        let is_cut = match &self.feed {
            Feed::Mapped { mapping, stated_end } => match (*stated_end, mapping.bytes().len() as u64) {
                (Some(end), length) if end > length => true,
                (Some(end), _) if offset < end => {
                    let fault = format_args!("a record needs {needed} bytes, but the data ends at {end:#x}");
                    return Err(Malformed::new(fault).at(path, offset));
                }
                (Some(_), _) => false,
                (None, length) => offset != length,
            },
            Feed::Piped(_) | Feed::Memory => !self.framer.rest().is_empty(),
        };
        if is_cut || self.inflater.as_ref().is_some_and(|inflater| !inflater.output.rest().is_empty()) {
            warnings.push(Warning::CutShort(path.to_path_buf(), offset));
        }
        Ok(Next::End)
    }
}

/// `start`, and what a pipe has after it. It waits for `needed` bytes in all only if those are more than a record,
/// since copying the start of a long payload for each piece of it would take quadratic time.
fn read_more(pipe: &File, start: &[u8], needed: u64) -> std::io::Result<Vec<u8>> {
    let least = if needed > u16::MAX.into() { needed } else { start.len() as u64 + 1 };
    let mut bytes = Vec::with_capacity(READ_SIZE);
    bytes.extend_from_slice(start);
    while (bytes.len() as u64) < least {
        bytes.reserve(READ_SIZE / 2);
        if retry_on_intr(|| rustix::io::read(pipe, spare_capacity(&mut bytes)))? == 0 {
            break;
        }
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}
