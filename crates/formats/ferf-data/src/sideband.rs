//! The records that are not samples: what changed around them.

use crate::bytes::{Cursor, until_nul};
use crate::feature::FileBuildId;
pub use crate::trace::{TraceError, TraceInfo, TraceLosses, TraceSource};
use crate::{Attr, BuildId, Counters, CpuSet, Malformed, Record, Words, kind, misc};

/// What a record other than a sample says.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Body<'a> {
    Mmap(Mmap<'a>),
    Comm {
        pid: i32,
        tid: i32,
        name: &'a [u8],
    },
    Fork(Task),
    Exit(Task),
    /// The ring buffer was full, and this many records were dropped.
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
    },
    /// Throttling or its end, as the record's kind says.
    Throttle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    Read {
        pid: i32,
        tid: i32,
        counters: Counters<'a>,
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    AuxHardwareId(u64),
    TraceStart {
        pid: i32,
        tid: i32,
    },
    /// `other` is the pid and tid of the next or previous task, in CPU-wide recordings.
    Switch {
        other: Option<(i32, i32)>,
    },
    /// `links` has a device and an inode for each kind of namespace.
    Namespaces {
        pid: i32,
        tid: i32,
        links: Words<'a>,
    },
    KernelSymbol(KernelSymbol<'a>),
    Bpf {
        kind: u16,
        flags: u16,
        id: u32,
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    TextPoke {
        address: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    /// The user frames of the earlier samples that end in `cookie`.
    DeferredCallchain {
        cookie: u64,
        frames: Words<'a>,
    },

    Attr {
        attr: Attr,
        ids: Words<'a>,
    },
    BuildId(FileBuildId),
    Feature {
        id: u64,
        bytes: &'a [u8],
    },
    EventUpdate {
        id: u64,
        update: EventUpdate<'a>,
    },
    IdIndex(Vec<IdEntry>),
    /// Each thread's id and name.
    ThreadMap(Vec<(i64, &'a [u8])>),
    CpuMap(CpuSet),
    TimeConversion(TimeConversion),
    TraceInfo(TraceInfo),
    TraceData(TraceSource),
    TraceError(TraceError<'a>),
    BpfMetadata {
        program: &'a [u8],
        entries: Vec<(&'a [u8], &'a [u8])>,
    },
    /// A counter's value from `perf stat record`; `cpu` and `thread` index the CPU and thread maps.
    Stat {
        id: u64,
        cpu: u32,
        thread: u32,
        value: u64,
        enabled: u64,
        running: u64,
    },
    StatRound {
        is_final: bool,
        time: u64,
    },
    /// Pairs of tag and value.
    StatConfig(Words<'a>),
    /// A record with nothing more to say than its kind, or of a kind that we do not take apart.
    Other,
}

/// A range of a file or of anonymous memory that was mapped.
#[derive(Debug, Clone, Copy)]
pub struct Mmap<'a> {
    /// -1 for the kernel and its modules.
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub length: u64,
    /// The file offset that `start` shows. For the kernel, the address of the symbol in its name.
    pub offset: u64,
    pub identity: FileIdentity,
    /// `PROT_*` bits.
    pub protection: u32,
    /// `MAP_*` bits.
    pub flags: u32,
    pub path: &'a [u8],
}

impl Mmap<'_> {
    const PROT_EXEC: u32 = 4;

    /// Whether it can hold code.
    pub fn is_executable(&self) -> bool {
        self.protection & Mmap::PROT_EXEC != 0
    }
}

/// What tells a mapped file from another of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    /// The first version of the record has only the name.
    Unknown,
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
        generation: u64,
    },
    BuildId(BuildId),
}

/// A thread that began or ended, and its parent.
#[derive(Debug, Clone, Copy)]
pub struct Task {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
    pub time: u64,
}

/// Kernel code that appeared or went away at run time: a BPF program or a trampoline.
#[derive(Debug, Clone, Copy)]
pub struct KernelSymbol<'a> {
    pub address: u64,
    pub length: u32,
    pub kind: u16,
    /// Bit 0 is set when the code went away.
    pub flags: u16,
    pub name: &'a [u8],
}

/// A property of an event that its attributes have no room for.
#[derive(Debug, Clone)]
pub enum EventUpdate<'a> {
    Unit(&'a [u8]),
    Scale(f64),
    Name(&'a [u8]),
    Cpus(CpuSet),
    Unknown,
}

/// Where one sample id was opened.
#[derive(Debug, Clone, Copy)]
pub struct IdEntry {
    pub id: u64,
    /// The ring buffer's index.
    pub index: u64,
    pub cpu: i64,
    pub tid: i64,
    /// The guest's pid and virtual CPU, in newer recordings.
    pub guest: Option<(i64, u64)>,
}

/// How hardware timestamps become the recording's nanoseconds.
#[derive(Debug, Clone, Copy)]
pub struct TimeConversion {
    pub shift: u64,
    pub multiplier: u64,
    pub zero: u64,
    /// Absent from older recordings.
    pub short_counter: Option<ShortCounter>,
}

impl TimeConversion {
    /// The hardware timestamp at a time of the recording, rounded down; 0 if the multiplier is.
    pub fn ticks(&self, nanoseconds: u64) -> u64 {
        let scaled = u128::from(nanoseconds.wrapping_sub(self.zero)) << self.shift.min(64);
        scaled.checked_div(self.multiplier.into()).unwrap_or(0) as u64
    }

    /// The first hardware timestamp that is not before a time of the recording.
    pub fn first_tick(&self, nanoseconds: u64) -> u64 {
        // `zero` is negative where the hardware's clock started first. No timestamp precedes a positive one.
        let elapsed = i128::from(nanoseconds) - i128::from(self.zero as i64);
        let scaled = (elapsed.max(0) as u128) << self.shift.min(62);
        scaled.div_ceil(self.multiplier.max(1).into()).try_into().unwrap_or(u64::MAX)
    }

    /// The recording's time at a hardware timestamp.
    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        let short = self.short_counter.filter(|short| short.is_short);
        let ticks = short
            .map_or(ticks, |short| short.cycles.wrapping_add(ticks.wrapping_sub(short.cycles) & short.mask));
        self.zero
            .wrapping_add(((u128::from(ticks) * u128::from(self.multiplier)) >> self.shift.min(127)) as u64)
    }
}

/// The part of [`TimeConversion`] for counters of fewer than 64 bits.
#[derive(Debug, Clone, Copy)]
pub struct ShortCounter {
    pub cycles: u64,
    pub mask: u64,
    pub has_zero: bool,
    pub is_short: bool,
}

impl<'a> Record<'a> {
    /// Takes apart a record that is not a sample. `attr` is its event's, for kernel records.
    pub fn sideband(&self, attr: Option<&Attr>) -> Result<Body<'a>, Malformed> {
        let c = &mut self.body();
        let body = if self.is_from_kernel() { kernel_body(self, attr, c) } else { recorder_body(self, c) };
        body.map_err(|fault| fault.within(self.title()))
    }
}

fn kernel_body<'a>(record: &Record, attr: Option<&Attr>, c: &mut Cursor<'a>) -> Result<Body<'a>, Malformed> {
    Ok(match record.kind {
        kind::MMAP | kind::MMAP2 => Body::Mmap(mmap(record, c)?),
        kind::COMM => Body::Comm { pid: c.i32()?, tid: c.i32()?, name: c.c_string()? },
        kind::FORK => Body::Fork(task(c)?),
        kind::EXIT => Body::Exit(task(c)?),
        kind::LOST => Body::Lost { id: c.u64()?, count: c.u64()? },
        kind::LOST_SAMPLES => Body::LostSamples { count: c.u64()? },
        kind::THROTTLE | kind::UNTHROTTLE => {
            Body::Throttle { time: c.u64()?, id: c.u64()?, stream_id: c.u64()? }
        }
        kind::READ => Body::Read {
            pid: c.i32()?,
            tid: c.i32()?,
            counters: Counters::parse(c, attr.map_or(0, |attr| attr.read_format))?,
        },
        kind::AUX => Body::Aux { offset: c.u64()?, size: c.u64()?, flags: c.u64()? },
        kind::AUX_OUTPUT_HW_ID => Body::AuxHardwareId(c.u64()?),
        kind::ITRACE_START => Body::TraceStart { pid: c.i32()?, tid: c.i32()? },
        kind::SWITCH => Body::Switch { other: None },
        kind::SWITCH_CPU_WIDE => Body::Switch { other: Some((c.i32()?, c.i32()?)) },
        kind::NAMESPACES => {
            let (pid, tid, count) = (c.i32()?, c.i32()?, c.u64()?);
            Body::Namespaces { pid, tid, links: c.words(count.saturating_mul(2))? }
        }
        kind::KSYMBOL => Body::KernelSymbol(KernelSymbol {
            address: c.u64()?,
            length: c.u32()?,
            kind: c.u16()?,
            flags: c.u16()?,
            name: c.c_string()?,
        }),
        kind::BPF_EVENT => Body::Bpf { kind: c.u16()?, flags: c.u16()?, id: c.u32()? },
        kind::CGROUP => Body::Cgroup { id: c.u64()?, path: c.c_string()? },
        kind::TEXT_POKE => {
            let (address, old, new) = (c.u64()?, c.u16()?, c.u16()?);
            Body::TextPoke { address, old: c.take(old.into())?, new: c.take(new.into())? }
        }
        kind::CALLCHAIN_DEFERRED => {
            let (cookie, count) = (c.u64()?, c.u64()?);
            Body::DeferredCallchain { cookie, frames: c.words(count)? }
        }
        _ => Body::Other,
    })
}

fn recorder_body<'a>(record: &Record, c: &mut Cursor<'a>) -> Result<Body<'a>, Malformed> {
    Ok(match record.kind {
        kind::ATTR => {
            let (attr, length) = Attr::parse(c.rest(), c.endian())?;
            c.take(length as u64)?;
            Body::Attr { attr, ids: c.words(c.rest().len() as u64 / 8)? }
        }
        kind::BUILD_ID => Body::BuildId(FileBuildId::parse(record.misc, c)?),
        kind::FEATURE => Body::Feature { id: c.u64()?, bytes: c.rest() },
        kind::EVENT_UPDATE => {
            let (what, id) = (c.u64()?, c.u64()?);
            let update = match what {
                0 => EventUpdate::Unit(until_nul(c.rest())),
                1 => EventUpdate::Scale(f64::from_bits(c.u64()?)),
                2 => EventUpdate::Name(until_nul(c.rest())),
                3 => EventUpdate::Cpus(CpuSet::parse(c)?),
                _ => EventUpdate::Unknown,
            };
            Body::EventUpdate { id, update }
        }
        kind::ID_INDEX => Body::IdIndex(id_index(c)?),
        kind::THREAD_MAP => {
            let count = c.u64()?;
            Body::ThreadMap(c.repeat(count, |c| Ok((c.u64()? as i64, c.padded_string(16)?)))?)
        }
        kind::CPU_MAP => Body::CpuMap(CpuSet::parse(c)?),
        kind::TIME_CONV => Body::TimeConversion(time_conversion(c)?),
        kind::AUXTRACE_INFO => Body::TraceInfo(TraceInfo::parse(c)?),
        kind::AUXTRACE => Body::TraceData(TraceSource::parse(c)?),
        kind::AUXTRACE_ERROR => Body::TraceError(TraceError::parse(c)?),
        kind::BPF_METADATA => {
            let (program, count) = (c.padded_string(512)?, c.u64()?);
            let entries = c.repeat(count, |c| Ok((c.padded_string(64)?, c.padded_string(256)?)))?;
            Body::BpfMetadata { program, entries }
        }
        kind::STAT => Body::Stat {
            id: c.u64()?,
            cpu: c.u32()?,
            thread: c.u32()?,
            value: c.u64()?,
            enabled: c.u64()?,
            running: c.u64()?,
        },
        kind::STAT_ROUND => Body::StatRound { is_final: c.u64()? == 1, time: c.u64()? },
        kind::STAT_CONFIG => {
            let count = c.u64()?;
            Body::StatConfig(c.words(count.saturating_mul(2))?)
        }
        _ => Body::Other,
    })
}

fn task(c: &mut Cursor) -> Result<Task, Malformed> {
    Ok(Task { pid: c.i32()?, parent_pid: c.i32()?, tid: c.i32()?, parent_tid: c.i32()?, time: c.u64()? })
}

fn mmap<'a>(record: &Record, c: &mut Cursor<'a>) -> Result<Mmap<'a>, Malformed> {
    let (pid, tid, start, length, offset) = (c.i32()?, c.i32()?, c.u64()?, c.u64()?, c.u64()?);
    let (identity, protection, flags) = if record.kind == kind::MMAP {
        (FileIdentity::Unknown, if record.misc & misc::MMAP_DATA == 0 { Mmap::PROT_EXEC } else { 0 }, 0)
    } else if record.misc & misc::MMAP_BUILD_ID != 0 {
        let ([size, ..], id) = (c.array::<4>()?, c.take(20)?);
        (FileIdentity::BuildId(BuildId::new(&id[..id.len().min(size.into())])), c.u32()?, c.u32()?)
    } else {
        let inode =
            FileIdentity::Inode { major: c.u32()?, minor: c.u32()?, inode: c.u64()?, generation: c.u64()? };
        (inode, c.u32()?, c.u32()?)
    };
    Ok(Mmap { pid, tid, start, length, offset, identity, protection, flags, path: c.c_string()? })
}

fn id_index(c: &mut Cursor) -> Result<Vec<IdEntry>, Malformed> {
    let count = c.u64()?;
    let mut entries = c.repeat(count, |c| {
        Ok(IdEntry { id: c.u64()?, index: c.u64()?, cpu: c.u64()? as i64, tid: c.u64()? as i64, guest: None })
    })?;
    if c.rest().len() >= 16 * entries.len() {
        for entry in &mut entries {
            entry.guest = Some((c.u64()? as i64, c.u64()?));
        }
    }
    Ok(entries)
}

fn time_conversion(c: &mut Cursor) -> Result<TimeConversion, Malformed> {
    let (shift, multiplier, zero) = (c.u64()?, c.u64()?, c.u64()?);
    let short_counter = if c.rest().is_empty() {
        None
    } else {
        let (cycles, mask, [has_zero, is_short]) = (c.u64()?, c.u64()?, c.array()?);
        Some(ShortCounter { cycles, mask, has_zero: has_zero != 0, is_short: is_short != 0 })
    };
    Ok(TimeConversion { shift, multiplier, zero, short_counter })
}
