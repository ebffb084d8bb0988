//! Records that a recorder makes up, in the kernel's name or its own.

use super::encode::{self, Encode};
use crate::attr::{flag, sample_type as field};
use crate::sideband::{FileIdentity, IdEntry, KernelSymbol, Mmap, Task, TimeConversion};
use crate::{Attr, CpuMode, kind, misc};

/// The fields that `sample_id_all` appends to a record, in their order.
const TRAILER: [u64; 6] =
    [field::TID, field::TIME, field::ID, field::STREAM_ID, field::CPU, field::IDENTIFIER];

/// A run of records. Those in the kernel's name have time 0, so readers apply them at once.
#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    /// The [`TRAILER`] fields in use.
    trailer: u64,
    /// The thread and the time that kernel records are stamped with.
    stamp: (i32, u64),
}

impl Batch {
    /// For a recording whose first event has these attributes.
    pub fn new(first: &Attr) -> Batch {
        Batch::at(first, 0, 0)
    }

    /// As [`Batch::new`], for records that happened to process `pid` at `time`.
    pub fn at(first: &Attr, pid: i32, time: u64) -> Batch {
        Batch { bytes: Vec::new(), trailer: trailer_of(first), stamp: (pid, time) }
    }

    /// The records so far.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Forgets the records so far.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    fn kernel_record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        encode::record(&mut self.bytes, kind, misc, |out| {
            let out = body(out);
            let (pid, time) = self.stamp;
            if self.trailer & field::TID != 0 {
                out.i32(pid).i32(pid);
            }
            if self.trailer & field::TIME != 0 {
                out.u64(time);
            }
            trailer(out, self.trailer & !(field::TID | field::TIME), 0);
        });
    }

    fn own_record(&mut self, kind: u32, body: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        encode::record(&mut self.bytes, kind, 0, |out| _ = body(out));
    }

    /// A mapping. [`FileIdentity::Unknown`] gives the first version of the record.
    pub fn mmap(&mut self, mode: CpuMode, map: &Mmap) {
        let is_data = mode == CpuMode::User && !map.is_executable();
        let bits = mode as u16 | if is_data { misc::MMAP_DATA } else { 0 };
        let (kind, bits) = match map.identity {
            FileIdentity::Unknown => (kind::MMAP, bits),
            FileIdentity::Inode { .. } => (kind::MMAP2, bits),
            FileIdentity::BuildId(_) => (kind::MMAP2, bits | misc::MMAP_BUILD_ID),
        };
        self.kernel_record(kind, bits, |out| {
            out.i32(map.pid).i32(map.tid).words([map.start, map.length, map.offset]);
            match map.identity {
                FileIdentity::Unknown => return out.c_string(map.path),
                FileIdentity::Inode { major, minor, inode, generation } => {
                    out.u32(major).u32(minor).u64(inode).u64(generation)
                }
                FileIdentity::BuildId(id) => {
                    out.fixed(&[id.as_bytes().len() as u8], 4).fixed(id.as_bytes(), 20)
                }
            };
            out.u32(map.protection).u32(map.flags).c_string(map.path)
        });
    }

    /// A thread's name.
    pub fn comm(&mut self, pid: i32, tid: i32, name: &[u8]) {
        self.kernel_record(kind::COMM, 0, |out| out.i32(pid).i32(tid).c_string(name));
    }

    /// The parentage of a thread that already runs. It inherits no mappings.
    pub fn fork(&mut self, task: &Task) {
        self.kernel_record(kind::FORK, misc::FORK_EXEC, |out| {
            out.i32(task.pid).i32(task.parent_pid).i32(task.tid).i32(task.parent_tid).u64(task.time)
        });
    }

    /// The device and inode of each of a thread's namespaces.
    pub fn namespaces(&mut self, pid: i32, tid: i32, links: &[[u64; 2]]) {
        self.kernel_record(kind::NAMESPACES, 0, |out| {
            out.i32(pid).i32(tid).u64(links.len() as u64).words(links.iter().flatten().copied())
        });
    }

    /// A control group.
    pub fn cgroup(&mut self, id: u64, path: &[u8]) {
        self.kernel_record(kind::CGROUP, 0, |out| out.u64(id).c_string(path));
    }

    /// Kernel code that was made at run time.
    pub fn kernel_symbol(&mut self, symbol: &KernelSymbol) {
        self.kernel_record(kind::KSYMBOL, 0, |out| {
            out.u64(symbol.address)
                .u32(symbol.length)
                .u16(symbol.kind)
                .u16(symbol.flags)
                .c_string(symbol.name)
        });
    }

    /// The loading of a BPF program.
    pub fn bpf_program(&mut self, id: u32, tag: [u8; 8]) {
        const LOAD: u16 = 1;
        self.kernel_record(kind::BPF_EVENT, 0, |out| out.u16(LOAD).u16(0).u32(id).bytes(&tag));
    }

    /// How many samples the event with these attributes and this id lost. For `merged`, see
    /// [`misc::LOST_SAMPLES_MERGED`]. perf finds the id from the record's end, and so passes over that word.
    pub fn lost_samples(&mut self, attr: &Attr, id: u64, count: u64, merged: u64) {
        let merged = Some(merged).filter(|&merged| merged != 0);
        let flags = merged.map_or(0, |_| misc::LOST_SAMPLES_MERGED);
        encode::record(&mut self.bytes, kind::LOST_SAMPLES, flags, |out| {
            trailer(out.u64(count).words(merged), trailer_of(attr), id)
        });
    }

    /// Where each id was opened.
    pub fn id_index(&mut self, entries: &[IdEntry]) {
        for entries in entries.chunks(1024) {
            let words =
                entries.iter().flat_map(|entry| [entry.id, entry.index, entry.cpu as u64, entry.tid as u64]);
            self.own_record(kind::ID_INDEX, |out| out.u64(entries.len() as u64).words(words));
        }
    }

    /// The name of the event that has this id.
    pub fn event_name(&mut self, id: u64, name: &[u8]) {
        const NAME: u64 = 2;
        self.own_record(kind::EVENT_UPDATE, |out| out.words([NAME, id]).c_string(name));
    }

    /// The threads that are recorded; -1 stands for all. Left out if one record cannot hold them.
    pub fn thread_map(&mut self, threads: &[i32]) {
        self.own_record(kind::THREAD_MAP, |out| {
            out.u64(threads.len() as u64).words(threads.iter().flat_map(|&tid| [i64::from(tid) as u64, 0, 0]))
        });
    }

    /// The CPUs that are recorded; -1 stands for any.
    pub fn cpu_map(&mut self, cpus: &[i32]) {
        const LIST: u16 = 0;
        self.own_record(kind::CPU_MAP, |out| {
            cpus.iter().fold(out.u16(LIST).u16(cpus.len() as u16), |out, &cpu| out.u16(cpu as u16))
        });
    }

    /// How hardware timestamps become the recording's time.
    pub fn time_conversion(&mut self, conversion: &TimeConversion) {
        self.own_record(kind::TIME_CONV, |out| {
            out.words([conversion.shift, conversion.multiplier, conversion.zero]);
            match conversion.short_counter {
                Some(short) => out
                    .words([short.cycles, short.mask])
                    .bytes(&[short.has_zero.into(), short.is_short.into()]),
                None => out,
            }
        });
    }

    /// What a decoder needs to know about a hardware trace of the format `format`.
    pub fn aux_info(&mut self, format: u32, words: &[u64]) {
        self.own_record(kind::AUXTRACE_INFO, |out| out.u32(format).u32(0).words(words.iter().copied()));
    }

    /// A piece of the hardware trace of one ring buffer, which starts `offset` bytes into that trace.
    pub fn aux_trace(&mut self, source: &IdEntry, offset: u64, reference: u64, parts: [&[u8]; 2]) {
        let size = (parts[0].len() + parts[1].len()).next_multiple_of(8);
        self.own_record(kind::AUXTRACE, |out| {
            out.words([size as u64, offset, reference]);
            out.u32(source.index as u32).i32(source.tid as i32).i32(source.cpu as i32)
        });
        let start = self.bytes.len();
        self.bytes.bytes(parts[0]).bytes(parts[1]).pad(start, 8);
    }

    /// A sample of user code, for an event whose samples have nothing after their call chain.
    pub fn sample(&mut self, attr: &Attr, stamp: &crate::Stamp, chain: &[u64]) {
        let ip = chain.iter().copied().find(|&entry| entry < crate::context::FIRST).unwrap_or(0);
        encode::record(&mut self.bytes, kind::SAMPLE, CpuMode::User as u16, |out| {
            let put = |out: &mut Vec<u8>, fields: &[(u64, u64)]| {
                out.words(fields.iter().filter(|it| attr.samples(it.0)).map(|it| it.1));
            };
            put(out, &[(field::IDENTIFIER, stamp.id), (field::IP, ip)]);
            out.i32(stamp.pid).i32(stamp.tid);
            put(
                out,
                &[(field::TIME, stamp.time), (field::ID, stamp.id), (field::CPU, 0), (field::PERIOD, 1)],
            );
            out.u64(chain.len() as u64).words(chain.iter().copied());
        });
    }

    /// A record that is only its kind, such as [`kind::FINISHED_ROUND`].
    pub fn marker(&mut self, kind: u32) {
        self.own_record(kind, |out| out);
    }
}

fn trailer_of(attr: &Attr) -> u64 {
    if attr.has(flag::SAMPLE_ID_ALL) { attr.sample_type } else { 0 }
}

fn trailer(out: &mut Vec<u8>, fields: u64, id: u64) {
    let present = TRAILER.into_iter().filter(|field| fields & field != 0);
    out.words(present.map(|field| if matches!(field, field::ID | field::IDENTIFIER) { id } else { 0 }));
}
