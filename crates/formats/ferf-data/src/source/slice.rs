//! A file's records in slices that different threads can read.

use std::path::Path;
use std::sync::Arc;

use super::Mapping;
use super::chunk::Storage;
use crate::{Chunk, Endian, Record, kind};

/// The size of a record is a 16-bit number.
const LARGEST_RECORD: usize = 1 << 16;
/// How many headers in a row must look right for [`Slice::guess_start`].
const PLAUSIBLE_RUN: usize = 6;

/// The records that start in one range of a file. Where the first starts is known only from the slice before.
pub struct Slice {
    /// It reaches past the range, far enough to hold the last record whole.
    pub chunk: Arc<Chunk>,
    /// The length of the range in bytes.
    pub length: u32,
    pub is_first_of_file: bool,
    pub is_last_of_file: bool,
}

impl Slice {
    /// Cuts up the records from `start` to `end`.
    pub(super) fn all(
        mapping: &Arc<Mapping>,
        endian: Endian,
        start: usize,
        end: usize,
        size: usize,
    ) -> Vec<Slice> {
        let path: Arc<Path> = mapping.path.as_path().into();
        let slice = |from: usize| {
            let storage = Storage::Mapped(mapping.clone(), from..end.min(from + size + LARGEST_RECORD));
            Slice {
                chunk: Chunk::new(storage, &path, endian, from as u64),
                length: size.min(end - from) as u32,
                is_first_of_file: from == start,
                is_last_of_file: from + size >= end,
            }
        };
        (start..end).step_by(size).map(slice).collect()
    }

    /// The first position from which several plausible records follow one another. Samples can hold anything, so
    /// the caller must check it against the end of the slice before.
    pub fn guess_start(&self) -> u32 {
        let bytes = self.chunk.bytes();
        let is_plausible = |start: &u32| {
            let mut rest = &bytes[*start as usize..];
            for _ in 0..PLAUSIBLE_RUN {
                match Record::parse(rest, self.chunk.endian) {
                    Some(record) if kind::name(record.kind).is_some() && record.bytes().len() % 8 == 0 => {
                        rest = &rest[record.bytes().len()..];
                    }
                    _ => return rest.is_empty(),
                }
            }
            true
        };
        if self.is_first_of_file { 0 } else { (0..self.length).step_by(8).find(is_plausible).unwrap_or(0) }
    }

    /// The record at `position`, if there is a whole one. Payloads that follow a record are not accounted for.
    #[inline(always)]
    pub fn record(&self, position: u32) -> Option<Record<'_>> {
        self.chunk.prefetch(position.saturating_add(super::chunk::READ_AHEAD));
        self.chunk.record_if_whole(position)
    }
}
