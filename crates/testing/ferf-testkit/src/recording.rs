//! Builds recordings field by field, in every form. It shares no code with the reader that it tests.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

pub const KERNEL: u16 = 1;
pub const USER: u16 = 2;
pub const CONTEXT_KERNEL: u64 = -128i64 as u64;
pub const CONTEXT_USER: u64 = -512i64 as u64;

/// `IP | TID | TIME | CPU | PERIOD | IDENTIFIER`, which every event here has.
const BASIC_FIELDS: u64 = 1 | 2 | 4 | 1 << 7 | 1 << 8 | 1 << 16;
pub const TIME: u64 = 1 << 2;
pub const CPU: u64 = 1 << 7;
pub const PERIOD: u64 = 1 << 8;
const ADDR: u64 = 1 << 3;
pub const CALLCHAIN: u64 = 1 << 5;
pub const RAW: u64 = 1 << 10;
pub const SAMPLE_ID_ALL: u64 = 1 << 18;

/// The header feature with the formats of tracepoints.
const TRACING_DATA: u32 = 1;

/// The record of a context switch, and the bits of its `misc`.
pub const SWITCH: u32 = 14;
pub const SWITCH_OUT: u16 = 1 << 13;
pub const PREEMPTED: u16 = 1 << 14;

/// Bytes in a chosen order.
#[derive(Clone, Default)]
pub struct Fields {
    pub bytes: Vec<u8>,
    big_endian: bool,
}

macro_rules! integers {
    ($($int:ident),*) => {$(
        pub fn $int(mut self, value: $int) -> Fields {
            self.bytes.extend(if self.big_endian { value.to_be_bytes() } else { value.to_le_bytes() });
            self
        }
    )*};
}

impl Fields {
    integers!(u16, u32, i32, u64);

    pub fn words(self, words: &[u64]) -> Fields {
        words.iter().fold(self, |fields, &word| fields.u64(word))
    }

    fn unless(self, bit: u64, add: impl FnOnce(Fields) -> Fields) -> Fields {
        if bit == 0 { add(self) } else { self }
    }

    /// A count, then the words.
    pub fn counted(self, words: &[u64]) -> Fields {
        self.u64(words.len() as u64).words(words)
    }

    pub fn raw(mut self, bytes: &[u8]) -> Fields {
        self.bytes.extend(bytes);
        self
    }

    /// Pads with NULs to a multiple of `size`.
    pub fn align(mut self, size: usize) -> Fields {
        self.bytes.resize(self.bytes.len().next_multiple_of(size), 0);
        self
    }

    /// A name as records hold it.
    pub fn name(self, name: &str) -> Fields {
        self.raw(name.as_bytes()).raw(&[0]).align(8)
    }

    /// A string as header features hold it.
    pub fn text(self, text: &str) -> Fields {
        let padded = Fields::default().raw(text.as_bytes()).raw(&[0]).align(64).bytes;
        self.u32(padded.len() as u32).raw(&padded)
    }

    /// C bit fields, each a width and a value, in one 64-bit word.
    pub fn bit_fields(self, parts: &[(u32, u64)]) -> Fields {
        let (mut word, mut used) = (0, 0);
        for &(width, value) in parts {
            word |= value << if self.big_endian { 64 - used - width } else { used };
            used += width;
        }
        self.u64(word)
    }
}

/// An event. Its one id is 100 more than its index.
#[derive(Clone)]
pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    pub period: u64,
    /// Sample fields beyond the basic ones.
    pub fields: u64,
    /// Those of the time, the CPU and the period that it lacks.
    pub without: u64,
    pub read_format: u64,
    pub flags: u64,
    pub branch_filter: u64,
    /// For both user and interrupt registers.
    pub registers: u64,
}

impl Default for Event {
    fn default() -> Event {
        let (name, flags) = ("cycles", SAMPLE_ID_ALL);
        Event {
            name,
            kind: 0,
            config: 0,
            period: 1000,
            fields: 0,
            without: 0,
            read_format: 0,
            flags,
            branch_filter: 0,
            registers: 0,
        }
    }
}

/// Who, where and when.
#[derive(Clone, Copy, Default)]
pub struct At {
    pub event: usize,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub time: u64,
}

/// A process's main thread at a time in microseconds.
pub fn at(pid: i32, microseconds: u64) -> At {
    At { pid, tid: pid, time: microseconds * 1000, ..At::default() }
}

/// A recording in the making.
#[derive(Clone)]
pub struct Recording {
    pub events: Vec<Event>,
    pub records: Vec<Vec<u8>>,
    pub features: BTreeMap<u32, Vec<u8>>,
    pub attr_size: usize,
    big_endian: bool,
}

impl Recording {
    /// From an x86-64 machine with eight CPUs and a kernel that no machine runs.
    pub fn new(events: &[Event], big_endian: bool) -> Recording {
        let mut this = Recording {
            events: events.to_vec(),
            records: Vec::new(),
            features: BTreeMap::new(),
            attr_size: 136,
            big_endian,
        };
        this.feature(3, |f| f.text("builder"))
            .feature(4, |f| f.text("0.0.1-made-up"))
            .feature(6, |f| f.text("x86_64"));
        this.feature(7, |f| f.u32(8).u32(8));
        this
    }

    pub(crate) fn fields(&self) -> Fields {
        Fields { bytes: Vec::new(), big_endian: self.big_endian }
    }

    pub fn feature(&mut self, id: u32, body: impl FnOnce(Fields) -> Fields) -> &mut Self {
        self.features.insert(id, body(self.fields()).bytes);
        self
    }

    /// Adds the formats of tracepoints of the `sched` system.
    pub(crate) fn scheduler_formats(&mut self, formats: &[&str]) -> &mut Self {
        self.feature(TRACING_DATA, |f| {
            let f = f.raw(b"\x17\x08\x44tracing0.6\0\0\x08").u32(4096);
            let f = f.raw(b"header_page\0").u64(0).raw(b"header_event\0").u64(0).u32(0);
            let f = f.u32(1).raw(b"sched\0").u32(formats.len() as u32);
            let f = formats.iter().fold(f, |f, format| f.u64(format.len() as u64).raw(format.as_bytes()));
            f.u32(0).u32(0).u64(0)
        })
    }

    fn framed(&self, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
        self.fields().u32(kind).u16(misc).u16(u16::try_from(8 + body.len()).unwrap()).raw(body).bytes
    }

    /// A record with exactly this body.
    pub fn record(&mut self, kind: u32, misc: u16, body: impl FnOnce(Fields) -> Fields) -> &mut Self {
        self.records.push(self.framed(kind, misc, &body(self.fields()).bytes));
        self
    }

    /// A kernel record, with its sample id if the event asks for one.
    pub fn sideband(
        &mut self,
        kind: u32,
        misc: u16,
        at: At,
        body: impl FnOnce(Fields) -> Fields,
    ) -> &mut Self {
        let Event { flags, without, .. } = self.events[at.event];
        self.record(kind, misc, |f| match body(f).align(8) {
            f if flags & SAMPLE_ID_ALL != 0 => {
                let f = f.i32(at.pid).i32(at.tid).unless(without & TIME, |f| f.u64(at.time));
                f.unless(without & CPU, |f| f.u32(at.cpu).u32(0)).u64(100 + at.event as u64)
            }
            f => f,
        })
    }

    /// `rest` adds the fields after the period. The data address, if any, is `ip + 8`.
    pub fn sample(&mut self, mode: u16, at: At, ip: u64, rest: impl FnOnce(Fields) -> Fields) -> &mut Self {
        let Event { fields, without, period, .. } = self.events[at.event];
        self.record(9, mode, |f| {
            let f = f.u64(100 + at.event as u64).u64(ip).i32(at.pid).i32(at.tid);
            let f = f.unless(without & TIME, |f| f.u64(at.time)).unless(!fields & ADDR, |f| f.u64(ip + 8));
            let f = f.unless(without & CPU, |f| f.u32(at.cpu).u32(0));
            rest(f.unless(without & PERIOD, |f| f.u64(period)))
        })
    }

    pub fn comm(&mut self, at: At, name: &str) -> &mut Self {
        self.sideband(3, 1 << 13, at, |f| f.i32(at.pid).i32(at.tid).name(name))
    }

    pub fn fork(&mut self, child: At, parent: At) -> &mut Self {
        self.sideband(7, 0, child, |f| {
            f.i32(child.pid).i32(parent.pid).i32(child.tid).i32(parent.tid).u64(child.time)
        })
    }

    pub fn exit(&mut self, at: At) -> &mut Self {
        self.sideband(4, 0, at, |f| f.i32(at.pid).i32(1).i32(at.tid).i32(1).u64(at.time))
    }

    /// An executable mapping: start, length and file offset.
    pub fn mmap(&mut self, at: At, range: [u64; 3], path: &str) -> &mut Self {
        // A reader believes a file without a build id only if it has the recorded inode.
        let inode = std::fs::metadata(path).map_or(77, |file| std::os::unix::fs::MetadataExt::ino(&file));
        self.sideband(10, USER, at, |f| {
            f.i32(at.pid).i32(at.tid).words(&range).u32(8).u32(1).u64(inode).u64(0).u32(5).u32(2).name(path)
        })
    }

    pub fn mmap_with_build_id(&mut self, at: At, range: [u64; 3], path: &str, id: &[u8]) -> &mut Self {
        let id = Fields::default().raw(&[id.len() as u8, 0, 0, 0]).raw(id).align(24).bytes;
        self.sideband(10, USER | 1 << 14, at, |f| {
            f.i32(at.pid).i32(at.tid).words(&range).raw(&id).u32(5).u32(2).name(path)
        })
    }

    /// The kernel's image or a module.
    pub fn kernel_mmap(&mut self, range: [u64; 3], name: &str) -> &mut Self {
        self.sideband(1, KERNEL, At::default(), |f| f.i32(-1).i32(0).words(&range).name(name))
    }

    pub fn round(&mut self) -> &mut Self {
        self.record(68, 0, |f| f)
    }

    /// The same recording with each `size` bytes of records in a compressed record of `kind`, 81 or 83.
    pub fn compressed(&self, kind: u32, size: usize) -> Recording {
        let mut packed = Recording { records: Vec::new(), ..self.clone() };
        packed.feature(27, |f| f.u32(0).u32(1).u32(1).u32(2).u32(1 << 20));
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        for piece in self.records.concat().chunks(size) {
            encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap();
            let bytes = std::mem::take(encoder.get_mut());
            packed.record(kind, 0, |f| {
                if kind == 81 { f.raw(&bytes) } else { f.u64(bytes.len() as u64).raw(&bytes).align(8) }
            });
        }
        packed
    }

    fn attr(&self, event: &Event) -> Vec<u8> {
        // An event that asks for a clock gets the monotonic one.
        let clock = (event.flags >> 25 & 1) as i32;
        let flags: Vec<(u32, u64)> = (0..64).map(|bit| (1, event.flags >> bit & 1)).collect();
        let head = self.fields().u32(event.kind).u32(self.attr_size as u32);
        let head = head
            .words(&[
                event.config,
                event.period,
                BASIC_FIELDS & !event.without | event.fields,
                event.read_format,
            ])
            .bit_fields(&flags);
        let mut bytes = head
            .words(&[0, 0, 0, event.branch_filter, event.registers])
            .u32(0)
            .i32(clock)
            .u64(event.registers)
            .bytes;
        bytes.resize(self.attr_size, 0);
        bytes
    }

    fn all_features(&self) -> BTreeMap<u32, Vec<u8>> {
        let start = self.fields().u32(self.events.len() as u32).u32(self.attr_size as u32);
        let names = self
            .events
            .iter()
            .zip(100..)
            .fold(start, |f, (event, id)| f.raw(&self.attr(event)).u32(1).text(event.name).u64(id));
        self.features.clone().into_iter().chain([(12, names.bytes)]).collect()
    }

    fn magic(&self) -> Fields {
        self.fields().u64(u64::from_le_bytes(*b"PERFILE2"))
    }

    /// Where the records start in [`Recording::file`].
    pub fn data_offset(&self) -> usize {
        104 + self.events.len() * (8 + self.attr_size + 16)
    }

    pub fn file(&self) -> Vec<u8> {
        let (count, entry) = (self.events.len() as u64, self.attr_size as u64 + 16);
        let (data, mut features) = (self.records.concat(), self.all_features());
        features.entry(crate::trace::INDEX).and_modify(|index| *index = self.trace_index().bytes);
        let present = features.keys().fold(0, |bits, id| bits | 1 << id);
        let sections = [104 + 8 * count, count * entry, self.data_offset() as u64, data.len() as u64, 0, 0];
        let mut f = self.magic().words(&[104, entry]).words(&sections).words(&[present, 0, 0, 0]);
        f = (100..100 + count).fold(f, Fields::u64);
        f = self
            .events
            .iter()
            .zip(0..)
            .fold(f, |f, (event, index)| f.raw(&self.attr(event)).words(&[104 + 8 * index, 8]));
        f = f.raw(&data);
        let mut offset = f.bytes.len() + 16 * features.len();
        for bytes in features.values() {
            f = f.words(&[offset as u64, bytes.len() as u64]);
            offset += bytes.len();
        }
        features.values().fold(f, |f, bytes| f.raw(bytes)).bytes
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut f = self.magic().u64(16);
        for (event, id) in self.events.iter().zip(100..) {
            f = f.raw(&self.framed(64, 0, &self.fields().raw(&self.attr(event)).u64(id).bytes));
        }
        for (id, bytes) in self.all_features().into_iter().filter(|(id, _)| *id != crate::trace::INDEX) {
            let padded = self.fields().raw(&bytes).align(8).bytes;
            f = match id {
                TRACING_DATA => f
                    .raw(&self.framed(66, 0, &self.fields().u32(padded.len() as u32).u32(0).bytes))
                    .raw(&padded),
                _ => f.raw(&self.framed(80, 0, &self.fields().u64(id.into()).raw(&padded).bytes)),
            };
        }
        f.raw(&self.records.concat()).bytes
    }

    /// As `record --threads` writes it: no rounds, and all but the first `kept` records dealt to three files.
    pub fn write_directory(&self, path: &Path, kept: usize) {
        let mut head = Recording { records: self.records[..kept].to_vec(), ..self.clone() };
        std::fs::create_dir(path).unwrap();
        std::fs::write(path.join("data"), head.feature(24, |f| f.u64(1)).file()).unwrap();
        let rest: Vec<&Vec<u8>> = self.records[kept..].iter().filter(|record| record.len() > 8).collect();
        for file in 0..3 {
            let share: Vec<u8> = rest.iter().skip(file).step_by(3).copied().flatten().copied().collect();
            std::fs::write(path.join(format!("data.{file}")), share).unwrap();
        }
    }
}
