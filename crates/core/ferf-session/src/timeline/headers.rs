//! What the scanner notes of each record for the timeline.
//!
//! Reading a record for the first time is most of what putting it in order costs. So threads do that between their
//! batches, and the timeline sorts what they found without touching a sample's bytes.

use ferf_data::{CpuMode, Header, Record, kind};

use crate::scanner::{Notes, SLICE_SIZE};

/// What the timeline needs of a sample that it has not read.
#[derive(Clone, Copy)]
pub(crate) struct SampleHeader {
    pub tid: i32,
    pub event: u16,
    /// The record's length in bytes. It is 0 for a record that the timeline must read itself.
    pub size: u16,
}

impl SampleHeader {
    pub const NONE: SampleHeader = SampleHeader { tid: 0, event: 0, size: 0 };
}

/// One record of a slice.
pub(crate) struct RecordHeader {
    /// 0 with [`SampleHeader::NONE`].
    pub time: u64,
    pub position: u32,
    pub sample: SampleHeader,
}

impl RecordHeader {
    #[inline(always)]
    pub fn of(record: &Record, position: u32, header: &Header) -> RecordHeader {
        RecordHeader::of_sample(record, position, header).unwrap_or(RecordHeader::unread(position))
    }

    /// That of a record which the timeline must read itself.
    #[inline(always)]
    pub fn unread(position: u32) -> RecordHeader {
        RecordHeader { time: 0, position, sample: SampleHeader::NONE }
    }

    /// `None` unless it is a well-formed sample of a known event, taken on the host.
    #[inline(always)]
    fn of_sample(record: &Record, position: u32, header: &Header) -> Option<RecordHeader> {
        let size = record.bytes().len();
        let is_of_host = matches!(record.cpu_mode(), CpuMode::Kernel | CpuMode::User);
        if record.kind != kind::SAMPLE || size % 8 != 0 || !is_of_host {
            return None;
        }
        let index = header.events.index_of(record).ok()??;
        let event = &header.events[index];
        let time = event.time(record).ok().filter(|&time| time != 0 && time != u64::MAX)?;
        let (_, tid) = event.pid_and_tid(record).ok()?;
        Some(RecordHeader {
            time,
            position,
            sample: SampleHeader { tid, event: index as u16, size: size as u16 },
        })
    }
}

/// In the file's order.
pub(crate) type RecordHeaders = Vec<RecordHeader>;

impl Notes for RecordHeaders {
    fn new() -> RecordHeaders {
        const USUAL_RECORD: usize = 96;
        Vec::with_capacity(SLICE_SIZE / USUAL_RECORD)
    }

    #[inline(always)]
    fn add(&mut self, record: &Record, position: u32, header: &Header) -> Option<()> {
        // These have payloads, which need the ordinary reader.
        if matches!(record.kind, kind::TRACING_DATA | kind::AUXTRACE | kind::COMPRESSED | kind::COMPRESSED2) {
            return None;
        }
        // Made in place. A copy would read at once what has just been stored in pieces, which stalls the CPU.
        self.push(RecordHeader::unread(position));
        if let Some(RecordHeader { time, sample, .. }) = RecordHeader::of_sample(record, position, header) {
            let noted = self.last_mut()?;
            (noted.time, noted.sample) = (time, sample);
        }
        Some(())
    }
}
