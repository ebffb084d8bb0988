//! What follows `PERF_RECORD_NAME` for a side-band record.

use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::{CpuMode, Words, kind, misc};
use ferf_session::Item;

use super::{Hex, Put, put};

/// Writes the details and ends the line. Returns false, having written nothing, for a kind that has none.
pub fn put_details(out: &mut Vec<u8>, item: &Item, body: &Body) -> bool {
    let has = |bit: u16| item.record.misc & bit != 0;
    match *body {
        Body::Mmap(ref mmap) => put_mmap(out, mmap),
        Body::Comm { pid, tid, name } => {
            out.put(if has(misc::COMM_EXEC) { b" exec: " } else { b": " });
            out.put(name);
            put!(out, ":{pid}/{tid}\n");
        }
        Body::Fork(task) | Body::Exit(task) => {
            put!(out, "({}:{}):({}:{})\n", task.pid, task.tid, task.parent_pid, task.parent_tid);
        }
        Body::Lost { count, .. } => put!(out, " lost {count}\n"),
        Body::Aux { offset, size, flags } => {
            let letters = "TOPC".chars().zip(0..).filter(|(_, bit)| flags >> bit & 1 == 1);
            let letters: String = letters.map(|(letter, _)| letter).collect();
            put!(out, " offset: {} size: {} flags: {} [{letters}]\n", Hex(offset), Hex(size), Hex(flags));
        }
        Body::AuxHardwareId(id) => put!(out, " hw_id: {}\n", Hex(id)),
        Body::TraceStart { pid, tid } => put!(out, " pid: {} tid: {}\n", pid as u32, tid as u32),
        Body::Switch { other } => {
            let (direction, neighbour) = match (has(misc::SWITCH_OUT), has(misc::SWITCH_OUT_PREEMPT)) {
                (false, _) => ("IN", "prev"),
                (true, false) => ("OUT", "next"),
                (true, true) => ("OUT preempt", "next"),
            };
            match other {
                Some((pid, tid)) => put!(out, " {direction:11}  {neighbour} pid/tid: {pid:5}/{tid:<5}\n"),
                None => put!(out, " {direction:11}\n"),
            }
        }
        Body::Namespaces { pid, tid, links } => put_namespaces(out, pid, tid, links),
        Body::KernelSymbol(symbol) => {
            let (address, length, kind, flags) = (symbol.address, symbol.length, symbol.kind, symbol.flags);
            put!(out, " addr {address:x} len {length} type {kind} flags {flags:#x} name ");
            put_last(out, symbol.name);
        }
        Body::Bpf { kind, flags, id } => put!(out, " type {kind}, flags {flags}, id {id}\n"),
        Body::Cgroup { id, path } => {
            put!(out, " cgroup: {id} ");
            put_last(out, path);
        }
        Body::TextPoke { address, old, new } => put_text_poke(out, item, address, old, new),
        Body::BpfMetadata { program, ref entries } => {
            out.put(b" prog ");
            put_last(out, program);
            for (index, (key, value)) in entries.iter().enumerate() {
                put!(out, "  entry {index}: ");
                out.put_right(key, 20);
                out.put(b" = ");
                put_last(out, value);
            }
        }
        _ => return false,
    }
    true
}

/// The whole line, for every kind. Those that perf never shows get details in the manner of the others.
pub fn put_record(out: &mut Vec<u8>, item: &Item, body: &Body) {
    put!(out, "PERF_RECORD_{}", kind::name(item.record.kind).unwrap_or("UNKNOWN"));
    match *body {
        Body::LostSamples { count } => {
            put!(
                out,
                " lost {count}{}\n",
                if item.record.misc & misc::LOST_SAMPLES_BPF != 0 { " (BPF)" } else { "" }
            );
        }
        Body::Throttle { id, stream_id, .. } => put!(out, " id {id} stream_id {stream_id}\n"),
        Body::Read { pid, tid, counters } => {
            put!(out, " {pid}/{tid}");
            counters.iter().for_each(|counter| put!(out, " value {}", counter.value));
            out.push(b'\n');
        }
        Body::DeferredCallchain { cookie, frames } => {
            put!(out, " cookie {} nr {}\n", Hex(cookie), frames.len())
        }
        _ if put_details(out, item, body) => {}
        _ => out.push(b'\n'),
    }
}

fn put_last(out: &mut Vec<u8>, name: &[u8]) {
    out.put(name);
    out.push(b'\n');
}

fn put_mmap(out: &mut Vec<u8>, mmap: &Mmap) {
    put!(
        out,
        " {}/{}: [{}({}) @ {}",
        mmap.pid,
        mmap.tid,
        Hex(mmap.start),
        Hex(mmap.length),
        Hex(mmap.offset)
    );
    match mmap.identity {
        FileIdentity::Unknown => {
            out.put(if mmap.is_executable() { b"]: x " } else { b"]: r " });
            return put_last(out, mmap.path);
        }
        FileIdentity::Inode { major, minor, inode, generation } => {
            put!(out, " {major:02x}:{minor:02x} {inode} {generation}]: ");
        }
        FileIdentity::BuildId(id) => put!(out, " <{id}>]: "),
    }
    out.extend(
        b"rwx"
            .iter()
            .zip(0..)
            .map(|(&letter, bit)| if mmap.protection >> bit & 1 == 1 { letter } else { b'-' }),
    );
    out.put(if mmap.flags & 1 == 1 { b"s " } else { b"p " });
    put_last(out, mmap.path);
}

fn put_namespaces(out: &mut Vec<u8>, pid: i32, tid: i32, links: Words) {
    const NAMES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];
    let count = links.len() / 2;
    put!(out, " {pid}/{tid} - nr_namespaces: {count}\n\t\t[");
    for index in 0..count {
        let [device, inode] = [0, 1].map(|word| links.get(2 * index + word).unwrap_or_default());
        let before = match index {
            0 => "",
            _ if index % 4 == 0 => ", \n\t\t ",
            _ => ", ",
        };
        put!(out, "{before}{index}/{}: {device}/{}", NAMES.get(index).unwrap_or(&"UNKNOWN"), Hex(inode));
    }
    out.put(b"]\n");
}

fn put_text_poke(out: &mut Vec<u8>, item: &Item, address: u64, old: &[u8], new: &[u8]) {
    put!(out, " {address:x} ");
    if let Some(symbol) = item.task.locate(CpuMode::Kernel, address).place().and_then(|place| place.symbol) {
        out.put(symbol.name);
        put!(out, "+{:#x}", symbol.offset);
    }
    put!(out, " old len {} new len {}\n", old.len(), new.len());
    for (which, bytes) in [("Old", old), ("New", new)] {
        for line in bytes.chunks(16) {
            put!(out, "            {which} bytes:");
            line.iter().for_each(|byte| put!(out, " {byte:02x}"));
            out.push(b'\n');
        }
    }
}
