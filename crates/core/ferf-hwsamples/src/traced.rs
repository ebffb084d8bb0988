//! The samples that decoders make. They are never written out as records, only handed on as values.

use std::ops::Range;

use ferf_data::sideband::TraceError;
use ferf_data::{BranchStack, CpuMode, DataSource, Endian, Sample, Stamp, Words, kind};

/// Bits of [`Traced::flags`], as perf's scripts and exports number them.
pub mod branch_flag {
    pub const BRANCH: u32 = 1;
    pub const CALL: u32 = 1 << 1;
    pub const RETURN: u32 = 1 << 2;
    pub const CONDITIONAL: u32 = 1 << 3;
    /// A system call with [`CALL`], its return with [`RETURN`].
    pub const SYSTEM: u32 = 1 << 4;
    pub const ASYNC: u32 = 1 << 5;
    pub const INTERRUPT: u32 = 1 << 6;
    pub const ABORT: u32 = 1 << 7;
    pub const TRACE_BEGIN: u32 = 1 << 8;
    pub const TRACE_END: u32 = 1 << 9;
    pub const IN_TRANSACTION: u32 = 1 << 10;
    pub const VM_ENTRY: u32 = 1 << 11;
    pub const VM_EXIT: u32 = 1 << 12;
    pub const INTERRUPTS_OFF: u32 = 1 << 13;
    pub const INTERRUPTS_TOGGLED: u32 = 1 << 14;
    pub const MISPREDICTED: u32 = 1 << 15;
    pub const NOT_TAKEN: u32 = 1 << 16;
}

/// A sample made of a hardware trace.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traced {
    pub ip: u64,
    pub addr: u64,
    /// Nanoseconds; 0 in a trace without times.
    pub time: u64,
    pub period: u64,
    pub physical_addr: u64,
    pub data_source: DataSource,
    /// With `cycles`, what ran since the event's last sample that had any.
    pub instructions: u64,
    pub cycles: u64,
    pub weight: u32,
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
    /// See [`branch_flag`].
    pub flags: u32,
    /// How many calls are open, the one that this returns from included. See
    /// [`TraceOptions::tracks_depth`](crate::TraceOptions::tracks_depth).
    pub depth: u32,
    /// For a branch, changes at each gap in its thread's trace, after which the open calls are no longer known.
    /// 0 unless the samples hold every call and return.
    pub stretch: u32,
    /// Indexes [`Decoded::tails`] from 1; 0 for none.
    pub tail: u32,
    pub event: u16,
    /// The kind of record that it stands for.
    pub kind: u8,
    pub mode: CpuMode,
    /// Of the instruction at `ip`; 0 if the decoder does not say.
    pub length: u8,
}

impl Traced {
    /// A sample of the event at `event` in the header, of no thread and with all else zero.
    #[inline]
    pub fn new(event: u16) -> Traced {
        Traced { pid: -1, tid: -1, cpu: -1, event, kind: kind::SAMPLE as u8, ..Traced::default() }
    }

    #[inline]
    pub fn stamp(&self, id: u64) -> Stamp {
        Stamp { pid: self.pid, tid: self.tid, time: self.time, cpu: self.cpu as u32, id, stream_id: id }
    }
}

/// The fields of a sample that have no fixed size.
#[derive(Default, Clone, Copy)]
pub struct Tail<'a> {
    pub raw: Option<&'a [u8]>,
    pub callchain: Option<&'a [u64]>,
    /// Each entry's source, target and flags, newest first.
    pub branches: Option<&'a [[u64; 3]]>,
    /// The branch stack's hardware index.
    pub hardware_index: u64,
}

/// What decoders have made for one batch.
#[derive(Default)]
pub struct Decoded {
    pub samples: Vec<Traced>,
    /// Where in `bytes` the three parts of a [`Tail`] lie, and its hardware index.
    tails: Vec<([Option<Range<usize>>; 3], u64)>,
    bytes: Vec<u8>,
    /// Replaces [`Decoded::SAMPLE_LIMIT`] until it is cleared.
    sample_limit: Option<usize>,
}

impl Decoded {
    /// Enough to outweigh the handing over, and little enough for the text to stay in the cache.
    const SAMPLE_LIMIT: usize = 2048;
    const BYTE_LIMIT: usize = 256 << 10;

    /// Whether the decoder should pause. A few more samples do no harm.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.samples.len() >= self.sample_limit.unwrap_or(Decoded::SAMPLE_LIMIT)
            || self.bytes.len() >= Decoded::BYTE_LIMIT
    }

    /// Makes it hold so many samples before it is full. With 0, those that it has are handed on now.
    pub(crate) fn set_sample_limit(&mut self, limit: usize) {
        self.sample_limit = Some(limit);
    }

    #[inline]
    pub fn push(&mut self, sample: Traced) {
        self.samples.push(sample);
    }

    pub fn push_with(&mut self, sample: Traced, tail: Tail) {
        let raw = tail.raw.map(|bytes| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(bytes);
            start..self.bytes.len()
        });
        let [callchain, branches] = [tail.callchain, tail.branches.map(<[_]>::as_flattened)].map(|words| {
            let start = self.bytes.len();
            self.bytes.extend(words?.iter().flat_map(|word| word.to_le_bytes()));
            Some(start..self.bytes.len())
        });
        self.tails.push(([raw, callchain, branches], tail.hardware_index));
        self.push(Traced { tail: self.tails.len() as u32, ..sample });
    }

    /// Adds a `PERF_RECORD_AUXTRACE_ERROR`.
    pub fn push_error(&mut self, error: TraceError) {
        let TraceError { code, cpu, pid, tid, ip, time, .. } = error;
        let (kind, flags, weight) = (kind::AUXTRACE_ERROR as u8, error.kind, code);
        let made = Traced { kind, flags, weight, cpu, pid, tid, ip, time, ..Traced::new(0) };
        self.push_with(made, Tail { raw: Some(error.message), ..Tail::default() });
    }

    pub fn error(&self, made: &Traced) -> TraceError<'_> {
        let Traced { flags: kind, weight: code, cpu, pid, tid, ip, time, .. } = *made;
        let mut rest = Sample::default();
        self.add_tail(made, &mut rest);
        TraceError { kind, code, cpu, pid, tid, ip, time, message: rest.raw.unwrap_or_default() }
    }

    #[inline]
    pub fn sample(&self, made: &Traced, id: u64) -> Sample<'_> {
        let mut sample = Sample::default();
        (sample.stamp, sample.ip, sample.addr, sample.period) =
            (made.stamp(id), made.ip, made.addr, made.period);
        (sample.weight, sample.physical_addr) = (made.weight.into(), made.physical_addr);
        sample.data_source = Some(made.data_source);
        if made.tail != 0 {
            self.add_tail(made, &mut sample);
        }
        sample
    }

    fn add_tail<'a>(&'a self, made: &Traced, sample: &mut Sample<'a>) {
        let (parts, hardware_index) = &self.tails[made.tail as usize - 1];
        let [raw, callchain, branches] = parts.clone().map(|range| range.map(|range| &self.bytes[range]));
        let words = |bytes| Words::new(bytes, Endian::Little);
        (sample.raw, sample.callchain) = (raw, callchain.map(words));
        sample.branches = branches.map(|entries| BranchStack::new(words(entries), Some(*hardware_index)));
    }

    pub fn clear(&mut self) {
        self.samples.clear();
        self.tails.clear();
        self.bytes.clear();
        self.sample_limit = None;
    }
}
