//! The records that carry a hardware trace: what kind it is, its bytes, and a decoder's complaints.

use std::ops::Range;
use std::sync::Arc;

use crate::bytes::{Cursor, until_nul};
use crate::{Chunk, Malformed, Words};

/// Values of [`TraceInfo::kind`].
pub mod trace_kind {
    pub const INTEL_PT: u32 = 1;
    pub const ARM_SPE: u32 = 4;

    /// What the hardware's makers call it.
    pub fn name(kind: u32) -> Option<&'static str> {
        const NAMES: [&str; 7] = [
            "Intel PT",
            "Intel BTS",
            "CoreSight ETM",
            "Arm SPE",
            "s390 CPUMSF",
            "HiSilicon PTT",
            "PowerPC DTL",
        ];
        NAMES.get((kind as usize).wrapping_sub(1)).copied()
    }
}

/// `PERF_RECORD_AUXTRACE_INFO`: the kind of trace, and how it was set up.
#[derive(Debug, Clone)]
pub struct TraceInfo {
    /// See [`trace_kind`].
    pub kind: u32,
    /// Each kind gives them its own meaning.
    pub words: Vec<u64>,
}

impl TraceInfo {
    pub(crate) fn parse(c: &mut Cursor) -> Result<TraceInfo, Malformed> {
        let (kind, _reserved) = (c.u32()?, c.u32()?);
        Ok(TraceInfo { kind, words: Words::new(c.rest(), c.endian()).iter().collect() })
    }
}

/// `PERF_RECORD_AUXTRACE`: where the bytes that follow the record came from.
#[derive(Debug, Clone, Copy)]
pub struct TraceSource {
    pub size: u64,
    /// Into all that its ring buffer ever held.
    pub offset: u64,
    /// The hardware's clock when the bytes were copied.
    pub reference: u64,
    /// Numbers the ring buffer.
    pub queue: u32,
    /// -1 unless each thread has its own ring buffer.
    pub tid: i32,
    /// -1 unless each CPU has its own ring buffer.
    pub cpu: i32,
}

impl TraceSource {
    pub(crate) fn parse(c: &mut Cursor) -> Result<TraceSource, Malformed> {
        let (size, offset, reference) = (c.u64()?, c.u64()?, c.u64()?);
        Ok(TraceSource { size, offset, reference, queue: c.u32()?, tid: c.i32()?, cpu: c.i32()? })
    }
}

/// `PERF_RECORD_AUXTRACE_ERROR`: a place where a trace could not be followed.
#[derive(Debug, Clone, Copy)]
pub struct TraceError<'a> {
    /// 1 for an instruction trace.
    pub kind: u32,
    /// The decoder's own number for `message`.
    pub code: u32,
    pub cpu: i32,
    pub pid: i32,
    pub tid: i32,
    pub ip: u64,
    /// 0 when it is not known.
    pub time: u64,
    pub message: &'a [u8],
}

impl<'a> TraceError<'a> {
    pub(crate) fn parse(c: &mut Cursor<'a>) -> Result<TraceError<'a>, Malformed> {
        const MESSAGE_ROOM: usize = 64;
        let (kind, code, cpu, pid, tid) = (c.u32()?, c.u32()?, c.i32()?, c.i32()?, c.i32()?);
        let (version, ip) = (c.u32()?, c.u64()?);
        let time = if version == 0 { 0 } else { c.u64()? };
        let message = until_nul(&c.rest()[..c.rest().len().min(MESSAGE_ROOM)]);
        Ok(TraceError { kind, code, cpu, pid, tid, ip, time, message })
    }
}

/// Bytes of a recording that stay where they are for as long as this is held.
#[derive(Clone)]
pub struct SharedBytes {
    chunk: Arc<Chunk>,
    range: Range<usize>,
}

impl SharedBytes {
    /// Holds `part`, which must be borrowed from `chunk`.
    pub fn new(chunk: &Arc<Chunk>, part: &[u8]) -> SharedBytes {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - chunk.bytes().as_ptr().addr() };
        SharedBytes { chunk: chunk.clone(), range: start..start + part.len() }
    }
}

impl AsRef<[u8]> for SharedBytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.chunk.bytes()[self.range.clone()]
    }
}

/// How much of a hardware trace the kernel could not record, by the flags of its `PERF_RECORD_AUX`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, derive_more::AddAssign)]
pub struct TraceLosses {
    /// All pieces of the trace, whole or not. The other counts are of these.
    pub pieces: u64,
    /// The trace's buffer filled up, and tracing stopped until the recorder had emptied it.
    pub truncated: u64,
    /// The piece has gaps.
    pub gapped: u64,
    /// The hardware skipped a sample because it was still busy with the last.
    pub collided: u64,
}

impl TraceLosses {
    const TRUNCATED: u64 = 1;
    const PARTIAL: u64 = 1 << 2;
    const COLLISION: u64 = 1 << 3;

    /// Counts one record.
    pub fn note(&mut self, flags: u64) {
        let count = |flag: u64| u64::from(flags & flag != 0);
        *self += TraceLosses {
            pieces: 1,
            truncated: count(TraceLosses::TRUNCATED),
            gapped: count(TraceLosses::PARTIAL),
            collided: count(TraceLosses::COLLISION),
        };
    }

    /// A sentence for each kind of loss that there was.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let kinds = [
            (
                self.truncated,
                "was lost after",
                "record with a larger trace buffer (-m ,PAGES), or trace less",
            ),
            (self.gapped, "has gaps in", "something else had the tracer, such as a virtual machine"),
            (self.collided, "lacks samples that collided in", "record with a longer period (-c)"),
        ];
        kinds.into_iter().filter(|&(count, ..)| count != 0).map(|(count, what, advice)| {
            format!("trace data {what} {count} of {} piece(s); {advice}", self.pieces)
        })
    }
}
