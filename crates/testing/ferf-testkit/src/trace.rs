//! The records that carry a hardware trace.

use crate::recording::{At, Fields, Recording};

const AUXTRACE: u32 = 71;
/// The feature that lists them.
pub(crate) const INDEX: u32 = 18;

impl Recording {
    /// `PERF_RECORD_TIME_CONV`: nanoseconds are `zero + (ticks * multiplier >> shift)`.
    pub fn time_conversion(&mut self, shift: u64, multiplier: u64, zero: u64) -> &mut Self {
        self.record(79, 0, |f| f.words(&[shift, multiplier, zero, 0, 0]).raw(&[1]).align(8))
    }

    /// `PERF_RECORD_AUXTRACE_INFO`. Intel PT is kind 1, and Arm SPE 4.
    pub fn trace_info(&mut self, kind: u32, words: &[u64]) -> &mut Self {
        self.feature(INDEX, |f| f.u64(0)).record(70, 0, |f| f.u32(kind).u32(0).words(words))
    }

    /// `PERF_RECORD_AUXTRACE` and its bytes, padded with zeros. They lay at `offset` in the ring buffer `queue`,
    /// which belongs to the CPU of `owner`, or with CPU `u32::MAX` to its thread. Its time is the reference.
    pub fn trace_data(&mut self, queue: u32, owner: At, offset: u64, bytes: &[u8]) -> &mut Self {
        let size = bytes.len().next_multiple_of(8);
        let place = [size as u64, offset, owner.time];
        self.record(AUXTRACE, 0, |f| f.words(&place).u32(queue).i32(owner.tid).u32(owner.cpu).u32(0));
        let record = self.records.last_mut().unwrap();
        record.extend(bytes);
        record.resize(48 + size, 0);
        self
    }

    /// Where each `PERF_RECORD_AUXTRACE` lies in [`Recording::file`], and its size without the trace.
    pub(crate) fn trace_index(&self) -> Fields {
        let (kind, mut offset, mut entries) =
            (self.fields().u32(AUXTRACE).bytes, self.data_offset(), Vec::new());
        for record in &self.records {
            entries.extend(record.starts_with(&kind).then_some([offset as u64, 48]));
            offset += record.len();
        }
        self.fields().u64(entries.len() as u64).words(entries.as_flattened())
    }
}
