//! What surrounds the records: the header before them and the features after them.
//!
//! ```text
//! header | ids | attributes | features as records | records | feature table | features
//!                           ^ data offset while   ^ data offset once finished
//!                             unfinished
//! ```
//!
//! perf stores features only at the end, so a recorder that is killed loses its event names and
//! tracepoint formats. We also store them at the start, in the form that a pipe uses, and move the
//! data offset past that copy when the file is whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::encode::{self, Encode};
use super::{Batch, Stream, features};
use crate::feature::{EventDescription, Feature, id};
use crate::kind;

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const FILE_HEADER_SIZE: u64 = 104;
const PIPE_HEADER_SIZE: u64 = 16;

/// The features that perf does not expect in a pipe.
const FILE_ONLY: [u32; 7] =
    [id::TRACING_DATA, id::BUILD_ID, id::BRANCH_STACK, id::AUXTRACE, id::CACHE, id::DIR_FORMAT, id::STAT];

/// The two forms of perf.data.
pub enum Form {
    /// This file, to which the stream also writes, from its start.
    File(File),
    Pipe,
}

/// A recording that is being written.
pub struct Writer {
    form: Form,
    stream: Stream,
    /// The size of one entry of the attribute table, and the table's offset and size.
    attrs: [u64; 3],
    data_offset: u64,
}

impl Writer {
    /// Writes all that comes before the first record.
    pub fn begin(
        form: Form,
        mut stream: Stream,
        events: &[EventDescription],
        features: &BTreeMap<u32, Feature>,
    ) -> io::Result<Writer> {
        let attr_size = features::attr_size(events);
        let mut attrs = [attr_size as u64 + 16, 0, 0];
        let mut out = Vec::new();
        if let Form::Pipe = form {
            out.words([MAGIC, PIPE_HEADER_SIZE]);
            for event in events {
                let fits = encode::record(&mut out, kind::ATTR, 0, |out| {
                    out.bytes(&event.attr.to_bytes(attr_size)).words(event.ids.iter().copied());
                });
                if !fits {
                    return Err(io::Error::other(
                        "a pipe cannot describe so many threads and CPUs; write to a file",
                    ));
                }
            }
        } else {
            let (mut ids, mut table) = (Vec::new(), Vec::new());
            for event in events {
                let place = [FILE_HEADER_SIZE + ids.len() as u64, 8 * event.ids.len() as u64];
                table.bytes(&event.attr.to_bytes(attr_size)).words(place);
                ids.words(event.ids.iter().copied());
            }
            (attrs[1], attrs[2]) = (FILE_HEADER_SIZE + ids.len() as u64, table.len() as u64);
            out = [file_header(attrs, [attrs[1] + attrs[2], 0], [0; 4]), ids, table].concat();
        }
        features_as_records(&mut out, events, features);
        stream.write(&out)?;
        Ok(Writer { form, stream, attrs, data_offset: out.len() as u64 })
    }

    /// Where the records go.
    pub fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    /// Completes a file, and returns its size. If this fails, the records can still be read.
    pub fn finish(mut self, features: &BTreeMap<u32, Feature>) -> io::Result<u64> {
        self.stream.flush()?;
        let data_end = self.stream.size();
        let Form::File(file) = &self.form else { return Ok(data_end) };
        let sections = features.iter().filter_map(|(&id, feature)| match id {
            id::AUXTRACE => Some((id, self.stream.trace_index())),
            _ => Some((id, features::encode(id, feature)?)),
        });
        let sections: Vec<_> = sections.collect();
        let (mut table, mut contents, mut present) = (Vec::new(), Vec::new(), [0; 4]);
        for (id, bytes) in &sections {
            present[*id as usize / 64] |= 1 << (id % 64);
            table.words([data_end + (16 * sections.len() + contents.len()) as u64, bytes.len() as u64]);
            contents.extend(bytes);
        }
        if let Err(error) = file.write_all_at(table.bytes(&contents), data_end) {
            // Part of a feature table would pass for damaged records.
            let _ = file.set_len(data_end);
            return Err(error);
        }
        file.write_all_at(
            &file_header(self.attrs, [self.data_offset, data_end - self.data_offset], present),
            0,
        )?;
        Ok(data_end + table.len() as u64)
    }
}

fn file_header(attrs: [u64; 3], data: [u64; 2], features: [u64; 4]) -> Vec<u8> {
    let mut out = Vec::new();
    out.words([MAGIC, FILE_HEADER_SIZE]).words(attrs).words(data).words([0, 0]).words(features);
    out
}

fn features_as_records(out: &mut Vec<u8>, events: &[EventDescription], features: &BTreeMap<u32, Feature>) {
    for (&id, feature) in features.iter().filter(|(id, _)| !FILE_ONLY.contains(id)) {
        if let Some(bytes) = features::encode(id, feature) {
            encode::record(out, kind::FEATURE, 0, |out| _ = out.u64(id.into()).bytes(&bytes));
        }
    }
    encode::record(out, kind::FEATURE, 0, |out| _ = out.u64(id::NAMES.len() as u64));

    if let Some(Feature::TracingData(blob)) = features.get(&id::TRACING_DATA) {
        let size = blob.len().next_multiple_of(8);
        encode::record(out, kind::TRACING_DATA, 0, |out| _ = out.u32(size as u32));
        out.fixed(blob, size);
    }
    // The description of many events outgrows a record, so each also gets its name alone.
    let mut names = Batch::default();
    for event in events {
        event.ids.first().inspect(|&&id| names.event_name(id, &event.name));
    }
    out.extend(names.bytes());
}
