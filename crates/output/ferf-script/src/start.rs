//! The columns that start the line of a sample and of a side-band record alike: who, where and when.

use ferf_data::attr::{flag, sample_type};
use ferf_data::sideband::Body;
use ferf_data::{Error, Record, Stamp, is_same_name, kind, misc};
use ferf_session::Item;

use crate::fields::{Field, Fields};
use crate::latest::Latest;
use crate::select::Note;
use crate::settings::Style;
use ferf_text::clock::{NANOSECONDS, put_fraction, put_seconds, put_wall_time};
use ferf_text::{Put, put};

const SECONDS_WIDTH: usize = 5;

/// A side-band record's stamp. Without `sample_id_all` it has none, and its own fields stand in.
pub fn shown_stamp(item: &Item, body: &Body) -> Result<Stamp, Error> {
    if item.event().is_some_and(|event| event.attr.has(flag::SAMPLE_ID_ALL)) {
        return item.stamp();
    }
    let (pid, tid, time) = match *body {
        Body::Mmap(mmap) => (mmap.pid, mmap.tid, 0),
        Body::Comm { pid, tid, .. } | Body::Namespaces { pid, tid, .. } => (pid, tid, 0),
        Body::Fork(task) | Body::Exit(task) => (task.pid, task.tid, task.time),
        _ => (-1, -1, 0),
    };
    Ok(Stamp { pid, tid, time, cpu: 0, ..Stamp::default() })
}

/// The starts of one event's lines, up to the whole seconds, as each thread last had them.
#[derive(Default)]
pub struct RecentStarts([RecentStart; 16]);

#[derive(Default)]
struct RecentStart {
    comm: Vec<u8>,
    /// By the pid, the tid, the CPU and the second.
    text: Latest<(i32, i32, u32, u64)>,
}

impl RecentStarts {
    /// As [`put_start`]. The note's layout must be the same each time.
    #[inline(always)]
    pub fn put(&mut self, out: &mut Vec<u8>, item: &Item, stamp: &Stamp, note: &Note, style: &Style) {
        let fields = note.layout.fields;
        if !fields.has(Field::Time) || fields.has(Field::Misc) || fields.has(Field::TimeOfDay) {
            return put_start(out, item, stamp, note, style);
        }
        let recent = &mut self.0[(stamp.tid as usize).wrapping_add(stamp.cpu as usize * 5) % 16];
        if !is_same_name(&recent.comm, item.task.comm) {
            item.task.comm.clone_into(&mut recent.comm);
            recent.text.forget();
        }
        let time = stamp.time.wrapping_sub(note.time_base);
        let second = time / NANOSECONDS;
        recent.text.put(out, (stamp.pid, stamp.tid, stamp.cpu, second), |text| {
            put_before_time(text, item, stamp, fields, style);
            text.put_unsigned(second, SECONDS_WIDTH, b' ');
        });
        put_fraction(out, time, style.nanoseconds);
        out.put(b": ");
    }
}

#[inline]
pub fn put_start(out: &mut Vec<u8>, item: &Item, stamp: &Stamp, note: &Note, style: &Style) {
    put_before_time(out, item, stamp, note.layout.fields, style);
    if note.layout.fields.has(Field::Time) {
        put_seconds(out, stamp.time.wrapping_sub(note.time_base), SECONDS_WIDTH, style.nanoseconds);
        out.put(b": ");
    }
}

#[inline]
fn put_before_time(out: &mut Vec<u8>, item: &Item, stamp: &Stamp, fields: Fields, style: &Style) {
    if fields.has(Field::Comm) {
        let comm = item.task.comm;
        let has_stack = || item.event().is_some_and(|event| event.has_field(sample_type::CALLCHAIN));
        if style.latency {
            out.put_right(&comm[..comm.len().min(8)], 8);
        } else if fields.has(Field::Ip) && !style.hides_stacks && has_stack() {
            out.put(comm);
        } else {
            out.put_right(comm, 16);
        }
        out.push(b' ');
    }
    match (fields.has(Field::Pid), fields.has(Field::Tid)) {
        (false, false) => {}
        (true, true) => {
            out.put_signed(stamp.pid, 7);
            out.push(b'/');
            let start = out.len();
            out.put_signed(stamp.tid, 0);
            out.put_spaces(7usize.saturating_sub(out.len() - start) + 1);
        }
        (is_pid, _) => {
            out.put_signed(if is_pid { stamp.pid } else { stamp.tid }, 7);
            out.push(b' ');
        }
    }
    if fields.has(Field::Cpu) {
        put_cpu(out, stamp.cpu as i32, style.latency);
    }
    if fields.has(Field::Misc) {
        put_misc(out, &item.record);
    }
    if fields.has(Field::TimeOfDay) {
        match item.header().features.clock() {
            Some(clock) => {
                put_wall_time(
                    out,
                    clock.wall_time.wrapping_add(stamp.time).wrapping_sub(clock.clock_time),
                    style.nanoseconds,
                );
            }
            None => out.put(b"disabled"),
        }
        out.push(b' ');
    }
}

#[inline]
fn put_cpu(out: &mut Vec<u8>, cpu: i32, latency: bool) {
    match u64::try_from(cpu) {
        _ if latency => put!(out, "{cpu:3} "),
        Ok(cpu) => {
            out.push(b'[');
            out.put_unsigned(cpu, 3, b'0');
            out.put(b"] ");
        }
        Err(_) => put!(out, "[{cpu:03}] "),
    }
}

/// A letter for the privilege level, and those of the record's flags.
fn put_misc(out: &mut Vec<u8>, record: &Record) {
    let has = |bits: u16| record.misc & bits == bits;
    let mut letters = Vec::from_iter(b"KUHGg".get(usize::from(record.misc & 7).wrapping_sub(1)).copied());
    letters.put(match record.kind {
        kind::MMAP | kind::MMAP2 if has(misc::MMAP_DATA) => b"M",
        kind::COMM if has(misc::COMM_EXEC) => b"E",
        kind::SWITCH | kind::SWITCH_CPU_WIDE if has(misc::SWITCH_OUT | misc::SWITCH_OUT_PREEMPT) => b"Sp",
        kind::SWITCH | kind::SWITCH_CPU_WIDE if has(misc::SWITCH_OUT) => b"S",
        _ => b"",
    });
    letters.push(b' ');
    out.put_left(&letters, 6);
}
