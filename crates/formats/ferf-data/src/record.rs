//! The eight bytes that start every record, and the values that they hold.

use std::fmt;

use crate::Endian;
use crate::bytes::Cursor;

/// Values of [`Record::kind`]. The kernel writes those below 64, and recorders the rest.
pub mod kind {
    macro_rules! kinds {
        ($($name:ident = $value:literal,)*) => {
            $(pub const $name: u32 = $value;)*

            /// The name that follows `PERF_RECORD_`, for kinds that we know.
            pub fn name(kind: u32) -> Option<&'static str> {
                match kind {
                    $($value => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        };
    }

    kinds! {
        MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8, SAMPLE = 9,
        MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14, SWITCH_CPU_WIDE = 15,
        NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19, TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21,
        CALLCHAIN_DEFERRED = 22,
        ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68, ID_INDEX = 69,
        AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73, CPU_MAP = 74,
        STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79, FEATURE = 80,
        COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84, SCHEDSTAT_CPU = 85,
        SCHEDSTAT_DOMAIN = 86,
    }
}

/// Bits of [`Record::misc`]. Each kind of record gives the top three its own meaning.
pub mod misc {
    pub const PROC_MAP_PARSE_TIMEOUT: u16 = 1 << 12;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    /// A fork that the recorder made up for a process that already ran.
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const EXACT_IP: u16 = 1 << 14;
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// ferf's own: a word follows the count of lost samples. It counts those whose weight a stored sample has.
    pub const LOST_SAMPLES_MERGED: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    pub const LOST_SAMPLES_BPF: u16 = 1 << 15;
}

/// The privilege level at which something happened, and so the address space of its addresses.
/// Each has the number that a record's header gives it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum CpuMode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

impl CpuMode {
    #[inline]
    pub(crate) fn of(misc: u16) -> CpuMode {
        match misc & 7 {
            1 => CpuMode::Kernel,
            2 => CpuMode::User,
            3 => CpuMode::Hypervisor,
            4 => CpuMode::GuestKernel,
            5 => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }
    }
}

/// One whole record, borrowed from its [`Chunk`](crate::Chunk).
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// See [`kind`].
    pub kind: u32,
    /// See [`misc`].
    pub misc: u16,
    pub(crate) endian: Endian,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Record<'a> {
    pub(crate) const HEADER_SIZE: usize = 8;

    /// The kind, misc bits and size in a record's first eight bytes.
    #[inline]
    pub(crate) fn header(bytes: &[u8; 8], endian: Endian) -> (u32, u16, usize) {
        let word = u64::from_le_bytes(*bytes);
        let (kind, misc, size) = (word as u32, (word >> 32) as u16, (word >> 48) as u16);
        match endian {
            Endian::Little => (kind, misc, size.into()),
            Endian::Big => (kind.swap_bytes(), misc.swap_bytes(), size.swap_bytes().into()),
        }
    }

    /// The record that starts `bytes`, if all of it is there.
    #[inline]
    pub fn parse(bytes: &'a [u8], endian: Endian) -> Option<Record<'a>> {
        let (kind, misc, size) = Record::header(bytes.first_chunk()?, endian);
        let bytes = bytes.get(..size).filter(|_| size >= Record::HEADER_SIZE)?;
        Some(Record { kind, misc, endian, bytes })
    }

    /// Stands for something that a decoder made, and has no contents.
    #[inline]
    pub fn made(kind: u32, mode: CpuMode) -> Record<'static> {
        Record { kind, misc: mode as u16, endian: Endian::Little, bytes: &[0; Record::HEADER_SIZE] }
    }

    /// The record as stored, header included.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The privilege level that the header states.
    #[inline]
    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::of(self.misc)
    }

    /// Whether the kernel wrote it (or the recorder, in the kernel's name). Only these have a time.
    #[inline]
    pub fn is_from_kernel(&self) -> bool {
        self.kind < kind::ATTR
    }

    #[inline]
    pub(crate) fn body(&self) -> Cursor<'a> {
        Cursor::new(&self.bytes[Record::HEADER_SIZE..], self.endian)
    }

    /// The 64-bit word `index` words into the body.
    #[inline]
    pub(crate) fn word(&self, index: usize) -> Option<u64> {
        self.bytes.as_chunks().0.get(index + 1).map(|word| self.endian.u64(*word))
    }

    /// `PERF_RECORD_X`, for messages.
    pub(crate) fn title(&self) -> String {
        match kind::name(self.kind) {
            Some(name) => format!("PERF_RECORD_{name} ({})", self.kind),
            None => format!("a record of type {}", self.kind),
        }
    }
}

/// A binary's build id. perf.data has room for 20 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BuildId {
    length: u8,
    bytes: [u8; 20],
}

impl BuildId {
    /// Keeps the first 20 bytes.
    pub fn new(id: &[u8]) -> BuildId {
        let mut bytes = [0; 20];
        let length = id.len().min(bytes.len());
        bytes[..length].copy_from_slice(&id[..length]);
        BuildId { length: length as u8, bytes }
    }

    /// The id's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    /// Recorders write an empty or all-zero id for a binary that has none.
    pub fn is_defined(&self) -> bool {
        self.bytes != [0; 20]
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
