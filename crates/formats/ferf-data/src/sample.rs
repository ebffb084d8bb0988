//! `PERF_RECORD_SAMPLE`, and the sample fields that other kernel records carry at their end.

use crate::attr::{branch_type, event_type, read_format, sample_type as field, software};
use crate::bytes::Cursor;
use crate::{DataSource, Endian, Event, Malformed, Record, Words, kind};

/// Markers in a call chain. Each governs the addresses that follow it.
pub mod context {
    pub const HYPERVISOR: u64 = -32i64 as u64;
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// Followed by a cookie: the user frames come later, in a record with the same cookie.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    pub const GUEST: u64 = -2048i64 as u64;
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    /// Every value from here up is a marker.
    pub const FIRST: u64 = -4095i64 as u64;
}

/// Who, when and where. A field that was not recorded has all its bits set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub pid: i32,
    pub tid: i32,
    /// Nanoseconds on the event's clock.
    pub time: u64,
    pub cpu: u32,
    pub id: u64,
    pub stream_id: u64,
}

impl Default for Stamp {
    #[inline]
    fn default() -> Stamp {
        Stamp { pid: -1, tid: -1, time: u64::MAX, cpu: u32::MAX, id: u64::MAX, stream_id: u64::MAX }
    }
}

/// A sample, taken apart without copying. Fields that were not recorded are zero or `None`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Sample<'a> {
    pub stamp: Stamp,
    pub ip: u64,
    pub addr: u64,
    /// The attributes' period when the sample has none of its own.
    pub period: u64,
    pub counters: Option<Counters<'a>>,
    /// Addresses from the leaf outwards, mixed with [`context`] markers.
    pub callchain: Option<Words<'a>>,
    pub raw: Option<&'a [u8]>,
    pub branches: Option<BranchStack<'a>>,
    pub user_registers: Option<Registers<'a>>,
    pub user_stack: Option<UserStack<'a>>,
    pub weight: u64,
    pub instruction_latency: u16,
    /// Retire latency on x86, pipeline stage cycles on POWER.
    pub weight3: u16,
    pub data_source: Option<DataSource>,
    pub transaction: u64,
    pub interrupt_registers: Option<Registers<'a>>,
    pub physical_addr: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    pub aux: &'a [u8],
}

/// Counter values read along with a sample.
#[derive(Debug, Clone, Copy)]
pub struct Counters<'a> {
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    format: u64,
    /// The value of a lone counter, which is stored apart from its id.
    lone: Option<u64>,
    words: Words<'a>,
}

/// One counter's running total.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Counter {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

impl<'a> Counters<'a> {
    pub(crate) fn parse(c: &mut Cursor<'a>, format: u64) -> Result<Counters<'a>, Malformed> {
        let first = c.u64()?;
        let mut time = |bit: u64| (format & bit != 0).then(|| c.u64()).transpose();
        let time_enabled = time(read_format::TOTAL_TIME_ENABLED)?;
        let time_running = time(read_format::TOTAL_TIME_RUNNING)?;
        let extras = Counters::extra_words(format) as u64;
        let (lone, words) = match format & read_format::GROUP {
            0 => (Some(first), c.words(extras)?),
            _ => (None, c.words(first.saturating_mul(1 + extras))?),
        };
        Ok(Counters { time_enabled, time_running, format, lone, words })
    }

    fn extra_words(format: u64) -> usize {
        (format & (read_format::ID | read_format::LOST)).count_ones() as usize
    }

    /// Whether these are a whole group's counters.
    pub fn is_group(&self) -> bool {
        self.lone.is_none()
    }

    /// Each counter, the group's leader first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Counter> + use<'a> {
        let Counters { format, lone, words, .. } = *self;
        let count = if lone.is_some() { 1 } else { words.len() / (1 + Counters::extra_words(format)) };
        let mut words = words.iter();
        (0..count).map(move |_| Counter {
            value: lone.or_else(|| words.next()).unwrap_or_default(),
            id: (format & read_format::ID != 0).then(|| words.next()).flatten(),
            lost: (format & read_format::LOST != 0).then(|| words.next()).flatten(),
        })
    }
}

/// The last branches that the CPU took, newest first.
#[derive(Debug, Clone, Copy)]
pub struct BranchStack<'a> {
    /// The hardware slot that held the newest entry.
    pub hardware_index: Option<u64>,
    /// Event counts for each entry.
    pub counters: Option<Words<'a>>,
    entries: Words<'a>,
}

/// One entry of a [`BranchStack`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub mispredicted: bool,
    pub predicted: bool,
    pub in_transaction: bool,
    pub aborted: bool,
    /// Since the previous entry; saturates.
    pub cycles: u16,
    /// The kernel's `PERF_BR_*`.
    pub kind: u8,
    /// The kernel's `PERF_BR_SPEC_*`.
    pub speculation: u8,
    /// The kernel's `PERF_BR_NEW_*`, when `kind` is 15.
    pub extended_kind: u8,

    /// Set by trace decoders only.
    pub not_taken: bool,
    pub reserved: u32,
}

impl<'a> BranchStack<'a> {
    /// `entries` has three words for each: its source, its target and its flags.
    pub fn new(entries: Words<'a>, hardware_index: Option<u64>) -> BranchStack<'a> {
        BranchStack { hardware_index, counters: None, entries }
    }

    fn parse(c: &mut Cursor<'a>, filter: u64) -> Result<BranchStack<'a>, Malformed> {
        let count = c.u64()?;
        Ok(BranchStack {
            hardware_index: (filter & branch_type::HW_INDEX != 0).then(|| c.u64()).transpose()?,
            entries: c.words(count.saturating_mul(3))?,
            counters: (filter & branch_type::COUNTERS != 0).then(|| c.words(count)).transpose()?,
        })
    }

    /// Three for each entry, as they were recorded.
    pub fn words(&self) -> Words<'a> {
        self.entries
    }

    /// The entries, newest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Branch> + ExactSizeIterator + Clone + use<'a> {
        let entries = self.entries;
        (0..entries.len() / 3).map(move |index| {
            let [from, to, flags] = [0, 1, 2].map(|word| entries.get(3 * index + word).unwrap_or_default());
            // Bit fields start at the low end of the word, or on big-endian machines at the high end.
            let bits = |first: u32, width: u32| match entries.endian() {
                Endian::Little => flags >> first & ((1 << width) - 1),
                Endian::Big => flags << first >> (64 - width),
            };
            Branch {
                from,
                to,
                mispredicted: bits(0, 1) != 0,
                predicted: bits(1, 1) != 0,
                in_transaction: bits(2, 1) != 0,
                aborted: bits(3, 1) != 0,
                cycles: bits(4, 16) as u16,
                kind: bits(20, 4) as u8,
                speculation: bits(24, 2) as u8,
                extended_kind: bits(26, 4) as u8,

                not_taken: bits(33, 1) != 0,
                reserved: bits(34, 30) as u32,
            }
        })
    }
}

/// A dump of some registers.
#[derive(Debug, Clone, Copy)]
pub struct Registers<'a> {
    /// 1 for a 32-bit task, 2 for a 64-bit one.
    pub abi: u64,
    /// Bit N is set when the architecture's register N is in the dump.
    pub mask: u64,
    values: Words<'a>,
}

impl<'a> Registers<'a> {
    /// `None` when the task had no such registers, as a kernel thread has no user ones.
    fn parse(c: &mut Cursor<'a>, mask: u64) -> Result<Option<Registers<'a>>, Malformed> {
        match c.u64()? {
            0 => Ok(None),
            abi => Ok(Some(Registers { abi, mask, values: c.words(mask.count_ones().into())? })),
        }
    }

    /// The value of register `number`, as `asm/perf_regs.h` numbers them.
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1u64.checked_shl(number).filter(|bit| self.mask & bit != 0)?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize)
    }

    /// Each register's number and value.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + use<'a> {
        let mask = self.mask;
        (0..64).filter(move |number| mask >> number & 1 == 1).zip(self.values.iter())
    }
}

/// A copy of the top of the user stack.
#[derive(Debug, Clone, Copy)]
pub struct UserStack<'a> {
    /// The bytes that the kernel could copy, from the stack pointer up.
    pub bytes: &'a [u8],
    /// The room that there was for them.
    pub capacity: usize,
    /// Where the field starts in its record.
    pub position: usize,
}

impl<'a> UserStack<'a> {
    fn parse(c: &mut Cursor<'a>, record_size: usize) -> Result<UserStack<'a>, Malformed> {
        let position = record_size - c.rest().len();
        let size = c.u64()?;
        let room = c.take(size)?;
        let used = if size == 0 { 0 } else { c.u64()? };
        let bytes = usize::try_from(used).ok().and_then(|used| room.get(..used));
        let bytes =
            bytes.ok_or_else(|| Malformed::new(format_args!("{used} stack bytes in a copy of {size}")))?;
        Ok(UserStack { bytes, capacity: room.len(), position })
    }
}

impl Event {
    /// Takes apart one of this event's samples.
    #[inline]
    pub fn sample<'a>(&self, record: &Record<'a>) -> Result<Sample<'a>, Malformed> {
        let mut sample = Sample::default();
        self.read_sample(&mut sample, record).map(|()| sample)
    }

    /// As [`Event::sample`], into a default one. A sample is large enough that moving it shows in a profile.
    #[inline(always)]
    pub fn read_sample<'a>(&self, sample: &mut Sample<'a>, record: &Record<'a>) -> Result<(), Malformed> {
        sample.period = self.attr.sample_period;
        self.fill(sample, record).map_err(|fault| fault.within(record.title()))
    }

    #[inline(always)]
    fn fill<'a>(&self, sample: &mut Sample<'a>, record: &Record<'a>) -> Result<(), Malformed> {
        let attr = &self.attr;
        let c = &mut record.body();
        let fields = attr.sample_type;

        read(c, fields & field::IDENTIFIER, &mut sample.stamp.id)?;
        read(c, fields & field::IP, &mut sample.ip)?;
        if attr.samples(field::TID) {
            (sample.stamp.pid, sample.stamp.tid) = (c.i32()?, c.i32()?);
        }
        read(c, fields & field::TIME, &mut sample.stamp.time)?;
        read(c, fields & field::ADDR, &mut sample.addr)?;
        read(c, fields & field::ID, &mut sample.stamp.id)?;
        read(c, fields & field::STREAM_ID, &mut sample.stamp.stream_id)?;
        if attr.samples(field::CPU) {
            sample.stamp.cpu = (c.u32()?, c.u32()?).0;
        }
        read(c, fields & field::PERIOD, &mut sample.period)?;
        if attr.samples(field::READ) {
            sample.counters = Some(Counters::parse(c, attr.read_format)?);
        }
        if attr.samples(field::CALLCHAIN) {
            let count = c.u64()?;
            sample.callchain = Some(c.words(count)?);
        }
        if attr.samples(field::RAW) {
            let size = c.u32()?;
            let raw = c.take(size.into())?;
            sample.raw = Some(raw);
            if self.is_off_cpu() {
                let OffCpu { pid, tid, period, callchain, cgroup } = OffCpu::parse(raw, record.endian)?;
                (sample.stamp.pid, sample.stamp.tid) = (pid, tid);
                (sample.period, sample.cgroup) = (period, cgroup);
                // The first entry is a context marker.
                sample.ip = callchain.get(1).unwrap_or_default();
                sample.callchain = Some(callchain);
            }
        }
        if attr.sample_type & !field::IDENTIFIER < field::BRANCH_STACK {
            return Ok(());
        }

        if attr.samples(field::BRANCH_STACK) {
            sample.branches = Some(BranchStack::parse(c, attr.branch_sample_type)?);
        }
        if attr.samples(field::REGS_USER) {
            sample.user_registers = Registers::parse(c, attr.sample_regs_user)?;
        }
        if attr.samples(field::STACK_USER) {
            sample.user_stack = Some(UserStack::parse(c, record.bytes.len())?);
        }
        read(c, fields & (field::WEIGHT | field::WEIGHT_STRUCT), &mut sample.weight)?;
        if attr.samples(field::WEIGHT_STRUCT) {
            sample.instruction_latency = (sample.weight >> 32) as u16;
            sample.weight3 = (sample.weight >> 48) as u16;
            sample.weight &= u64::from(u32::MAX);
        }
        if attr.samples(field::DATA_SRC) {
            sample.data_source = Some(DataSource(c.u64()?));
        }
        read(c, fields & field::TRANSACTION, &mut sample.transaction)?;
        if attr.samples(field::REGS_INTR) {
            sample.interrupt_registers = Registers::parse(c, attr.sample_regs_intr)?;
        }
        read(c, fields & field::PHYS_ADDR, &mut sample.physical_addr)?;
        read(c, fields & field::CGROUP, &mut sample.cgroup)?;
        read(c, fields & field::DATA_PAGE_SIZE, &mut sample.data_page_size)?;
        read(c, fields & field::CODE_PAGE_SIZE, &mut sample.code_page_size)?;
        if attr.samples(field::AUX) {
            let size = c.u64()?;
            sample.aux = c.take(size)?;
        }
        Ok(())
    }

    /// The thread, time, CPU and raw data of a tracepoint's sample that has no stack or other large field, without taking
    /// it apart. `None` for any other sample, and for a faulty one. The stamp lacks its ids.
    #[inline(always)]
    pub fn bare_tracepoint<'a>(&self, record: &Record<'a>) -> Option<(Stamp, &'a [u8])> {
        let (cpu, raw) = self.layout.cpu_and_raw.filter(|_| self.attr.kind == event_type::TRACEPOINT)?;
        let at = |word: usize| {
            Some(Cursor::new(record.bytes.get(Record::HEADER_SIZE + 8 * word..)?, record.endian))
        };
        let (mut thread, mut raw) = (at(self.layout.tid?)?, at(raw)?);
        let (pid, tid, time) = (thread.i32().ok()?, thread.i32().ok()?, thread.u64().ok()?);
        let size = raw.u32().ok()?;
        Some((
            Stamp { pid, tid, time, cpu: at(cpu)?.u32().ok()?, ..Stamp::default() },
            raw.take(size.into()).ok()?,
        ))
    }

    /// Whether this is the event of `record --off-cpu`, whose true fields hide in its raw data.
    #[inline]
    pub fn is_off_cpu(&self) -> bool {
        self.attr.is_software(software::BPF_OUTPUT)
            && self.attr.samples(field::RAW)
            && self.name.as_deref() == Some(b"offcpu-time")
    }

    /// The stamp of any kernel record of this event.
    pub fn stamp(&self, record: &Record) -> Result<Stamp, Malformed> {
        if record.kind == kind::SAMPLE {
            return Ok(self.sample(record)?.stamp);
        }
        let mut stamp = Stamp::default();
        if self.layout.trailer == 0 {
            return Ok(stamp);
        }
        let end = record.end_of_trailer(self.layout.trailer);
        let start = end.checked_sub(8 * self.layout.trailer).filter(|&start| start >= Record::HEADER_SIZE);
        let start = start
            .ok_or_else(|| Malformed::new("it is too short for its sample id").within(record.title()))?;
        let mut c = Cursor::new(&record.bytes[start..end], record.endian);
        let attr = &self.attr;
        if attr.samples(field::TID) {
            (stamp.pid, stamp.tid) = (c.i32()?, c.i32()?);
        }
        read(&mut c, attr.sample_type & field::TIME, &mut stamp.time)?;
        read(&mut c, attr.sample_type & field::ID, &mut stamp.id)?;
        read(&mut c, attr.sample_type & field::STREAM_ID, &mut stamp.stream_id)?;
        if attr.samples(field::CPU) {
            stamp.cpu = (c.u32()?, c.u32()?).0;
        }
        read(&mut c, attr.sample_type & field::IDENTIFIER, &mut stamp.id)?;
        Ok(stamp)
    }

    /// Only the time of [`Event::stamp`], without taking a sample apart.
    #[inline]
    pub fn time(&self, record: &Record) -> Result<u64, Malformed> {
        match self.layout.time.filter(|_| record.kind == kind::SAMPLE).and_then(|at| record.word(at)) {
            Some(time) => Ok(time),
            None => Ok(self.stamp(record)?.time),
        }
    }

    /// Only the pid and tid of a sample's [`Event::stamp`], without taking it apart.
    #[inline]
    pub fn pid_and_tid(&self, sample: &Record) -> Result<(i32, i32), Malformed> {
        match self.layout.tid.filter(|_| !self.is_off_cpu()).and_then(|at| sample.word(at)) {
            Some(word) if sample.endian == Endian::Little => Ok((word as i32, (word >> 32) as i32)),
            Some(word) => Ok(((word >> 32) as i32, word as i32)),
            None => self.stamp(sample).map(|stamp| (stamp.pid, stamp.tid)),
        }
    }
}

/// Reads a word if any of its fields is `present`.
#[inline(always)]
fn read(c: &mut Cursor, present: u64, into: &mut u64) -> Result<(), Malformed> {
    if present != 0 {
        *into = c.u64()?;
    }
    Ok(())
}

impl Sample<'_> {
    /// The cookie that stands in for user frames which the kernel will send later.
    pub fn deferred_cookie(&self) -> Option<u64> {
        let mut from_end = self.callchain?.iter().rev();
        let cookie = from_end.next()?;
        (from_end.next()? == context::USER_DEFERRED).then_some(cookie)
    }
}

/// The raw data of a sample from `record --off-cpu`.
struct OffCpu<'a> {
    pid: i32,
    tid: i32,
    period: u64,
    callchain: Words<'a>,
    cgroup: u64,
}

impl<'a> OffCpu<'a> {
    #[cold]
    fn parse(raw: &'a [u8], endian: Endian) -> Result<OffCpu<'a>, Malformed> {
        let mut c = Cursor::new(raw, endian);
        let (pid, tid, period) = (c.i32()?, c.i32()?, c.u64()?);
        let count = c.u64()?;
        Ok(OffCpu { pid, tid, period, callchain: c.words(count)?, cgroup: c.u64()? })
    }
}

impl Record<'_> {
    /// Where the `words` of sample id end. Some kernels pad three kinds of record after them.
    pub(crate) fn end_of_trailer(&self, words: usize) -> usize {
        let mut c = self.body();
        let skipped = match self.kind {
            kind::KSYMBOL => c.take(16).and_then(|_| c.c_string()),
            kind::BPF_EVENT => c.take(16),
            kind::TEXT_POKE => (|| {
                let (_, old, new) = (c.u64()?, c.u16()?, c.u16()?);
                c.take(u64::from(old) + u64::from(new))
            })(),
            _ => return self.bytes.len(),
        };
        match skipped {
            Ok(_) => {
                ((self.bytes.len() - c.rest().len()).next_multiple_of(8) + 8 * words).min(self.bytes.len())
            }
            Err(_) => self.bytes.len(),
        }
    }
}
