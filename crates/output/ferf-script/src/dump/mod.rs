//! `-D`: every record in hex and field by field, before what `script` prints for it.

mod pt;
mod sample;
mod spe;
mod trace;

use std::os::unix::ffi::OsStrExt;

use ferf_data::attr::{flag, sample_type};
use ferf_data::feature::id;
use ferf_data::sideband::{Body, EventUpdate, IdEntry, TimeConversion};
use ferf_data::{Counters, CpuMode, Error, Stamp, kind, misc};
use ferf_session::Item;

use super::select::Outcome;
use crate::settings::Style;
use ferf_text::header::{Described, has_text, is_lengthy};
use ferf_text::{Hex, Put, attr, put, put_dump_line, sideband};

pub use trace::put_sampled;

const UNHANDLED: &[u8] = b": unhandled!\n";

pub fn put_item(out: &mut Vec<u8>, item: &Item, outcome: Outcome, style: &Style) -> Result<(), Error> {
    // perf takes the short form that old recorders wrote for damage, and leaves it out.
    const FULL_EVENT_TYPE: usize = 80;
    if item.is_first_of_record()
        && (item.record.kind != kind::EVENT_TYPE || item.record.bytes().len() >= FULL_EVENT_TYPE)
    {
        put_heading(out, item)?;
        match item.record.kind {
            kind::SAMPLE => sample::put_sample(out, item)?,
            _ => put_body(out, item, &item.sideband()?, outcome, style)?,
        }
    }
    if item.is_sample() && outcome >= Outcome::Resolved {
        put_resolution(out, item, item.sample()?.ip);
    }
    Ok(())
}

fn put_heading(out: &mut Vec<u8>, item: &Item) -> Result<(), Error> {
    const PIPE_HEADER_SIZE: u64 = 16;
    let (record, header) = (&item.record, item.header());
    let (path, offset) = match item.location() {
        (path, offset) if header.file.is_some() => (path.as_os_str().as_bytes(), Hex(offset)),
        (_, offset) => (&b"pipe"[..], Hex(offset - PIPE_HEADER_SIZE)),
    };
    let size = record.bytes().len();
    put!(out, "\n{offset}@");
    out.put(path);
    put!(out, " [{size:#x}]: event: {}\n.\n. ... raw event: size {size} bytes\n", record.kind);
    for (index, line) in record.bytes().chunks(16).enumerate() {
        put!(out, ".  {:04x}: ", 16 * index);
        put_dump_line(out, line, 16);
    }
    out.push(b'\n');

    // An event is dumped as it was before it counted.
    let events = &header.events[..header.events.len() - usize::from(record.kind == kind::ATTR)];
    if record.kind == kind::SAMPLE || events.first().is_some_and(|event| event.attr.has(flag::SAMPLE_ID_ALL))
    {
        let stamp = if record.is_from_kernel() {
            item.stamp()?
        } else {
            Stamp { cpu: 0, time: 0, ..Stamp::default() }
        };
        for (field, value) in [(sample_type::CPU, stamp.cpu.into()), (sample_type::TIME, stamp.time)] {
            if events.iter().any(|event| event.attr.samples(field)) {
                put!(out, "{value} ");
            }
        }
    } else {
        out.put(b"-1 -1 ");
    }
    put!(out, "{offset} [{size:#x}]: PERF_RECORD_{}", kind::name(record.kind).unwrap_or("UNKNOWN"));
    Ok(())
}

fn put_resolution(out: &mut Vec<u8>, item: &Item, ip: u64) {
    let mode = item.record.cpu_mode();
    out.put(b" ... thread: ");
    out.put(item.task.comm);
    put!(out, ":{}\n ...... dso: ", item.task.tid);
    out.put(match item.task.locate(mode, ip).place_without_symbol() {
        Some(place) => place.long_name,
        None if matches!(mode, CpuMode::User | CpuMode::Kernel) => b"<not found>",
        None => b"[hypervisor]",
    });
    out.push(b'\n');
}

fn put_body(
    out: &mut Vec<u8>,
    item: &Item,
    body: &Body,
    outcome: Outcome,
    style: &Style,
) -> Result<(), Error> {
    let is_shown = outcome == Outcome::Shown;
    match *body {
        // For these, what `--show-*-events` prints takes the place of the details.
        Body::Lost { .. } | Body::BpfMetadata { .. } | Body::Other if is_shown => {}
        // Its details follow that line instead.
        Body::Exit(_) if is_shown => {}
        Body::Lost { id, count } => put!(out, ": id:{id}: lost:{count}\n"),
        Body::LostSamples { count } => {
            let source = if item.record.misc & misc::LOST_SAMPLES_BPF != 0 { " (BPF)" } else { "" };
            put!(out, ": id:{}: lost samples :{count}{source}\n", item.stamp()?.id);
        }
        Body::Read { pid, tid, ref counters } => put_read(out, item, pid, tid, counters),
        Body::DeferredCallchain { cookie, frames } => sample::put_deferred(out, item, cookie, frames)?,
        Body::Attr { ref attr, .. } => put!(out, "{}", attr::description(attr, item.header(), None)),
        Body::Feature { id, bytes } => {
            put_feature(out, item, id, bytes.is_empty(), is_shown && !style.full_header)
        }
        Body::EventUpdate { id, ref update } => put_update(out, id, update),
        Body::IdIndex(ref entries) => put_id_index(out, entries),
        Body::ThreadMap(ref threads) => {
            let tids: Vec<String> = threads.iter().map(|(tid, _)| (*tid as i32).to_string()).collect();
            put!(
                out,
                " nr: {} thread{}: {}\n",
                tids.len(),
                if tids.len() > 1 { "s" } else { "" },
                tids.join(", ")
            );
        }
        Body::CpuMap(ref cpus) => put!(out, ": {cpus}\n"),
        Body::TimeConversion(ref conversion) => put_time_conversion(out, conversion),
        Body::TraceInfo(ref info) => trace::put_info(out, info),
        Body::TraceData(ref source) => trace::put_data(out, item, source, style),
        Body::Throttle { .. }
        | Body::TraceError(_)
        | Body::BuildId(_)
        | Body::Stat { .. }
        | Body::StatRound { .. }
        | Body::StatConfig(_) => {}
        Body::BpfMetadata { .. } => {
            sideband::put_details(out, item, body);
            out.put(UNHANDLED);
        }
        _ if sideband::put_details(out, item, body) => {}
        _ => match item.record.kind {
            kind::FINISHED_ROUND if !style.dump_unsorted => out.push(b'\n'),
            kind::EVENT_TYPE | kind::TRACING_DATA => {}
            _ => out.put(UNHANDLED),
        },
    }
    Ok(())
}

fn put_feature(out: &mut Vec<u8>, item: &Item, number: u64, is_end_mark: bool, hints: bool) {
    let Some(name) = id::NAMES.get(number as usize).filter(|_| !is_end_mark) else { return };
    let number = number as u32;
    if hints && is_lengthy(number) {
        put!(out, "# {name} info available, use -I to display\n");
    }
    out.put(b", ");
    if has_text(number) {
        Described { header: item.header(), tracepoint: &|index| item.tracepoint(index) }
            .put_feature(out, number);
    } else {
        put!(out, "# {name}");
    }
}

fn put_read(out: &mut Vec<u8>, item: &Item, pid: i32, tid: i32, counters: &Counters) {
    let first = counters.iter().next();
    put!(out, ": {pid} {tid} ");
    out.put(&item.event_name(item.event_index().unwrap_or_default()));
    put!(out, " {}\n", first.map_or(0, |counter| counter.value));
    for (label, value) in [
        ("time enabled", counters.time_enabled),
        ("time running", counters.time_running),
        ("id", first.and_then(|counter| counter.id)),
        ("lost", first.and_then(|counter| counter.lost)),
    ] {
        if let Some(value) = value {
            put!(out, "... {label:12} : {value}\n");
        }
    }
    out.put(UNHANDLED);
}

fn put_update(out: &mut Vec<u8>, id: u64, update: &EventUpdate) {
    put!(out, "\n... id:    {id}\n... ");
    match update {
        EventUpdate::Unit(unit) => out.put(&[b"unit:  ", *unit].concat()),
        EventUpdate::Name(name) => out.put(&[b"name:  ", *name].concat()),
        EventUpdate::Scale(scale) => put!(out, "scale: {scale:.6}"),
        EventUpdate::Cpus(cpus) => put!(out, "{cpus}"),
        EventUpdate::Unknown => out.put(b"unknown type"),
    }
    out.push(b'\n');
}

fn put_id_index(out: &mut Vec<u8>, entries: &[IdEntry]) {
    put!(out, " nr: {}\n", entries.len());
    for IdEntry { id, index, cpu, tid, guest } in entries {
        put!(out, " ... id: {id}  idx: {index}  cpu: {cpu}  tid: {tid}");
        guest.iter().for_each(|(pid, cpu)| put!(out, "  machine_pid: {pid}  vcpu: {cpu}"));
        out.push(b'\n');
    }
}

fn put_time_conversion(out: &mut Vec<u8>, conversion: &TimeConversion) {
    let TimeConversion { shift, multiplier, zero, short_counter } = conversion;
    put!(
        out,
        "\n... Time Shift      {shift}\n... Time Multiplier {multiplier}\n... Time Zero       {zero}\n"
    );
    if let Some(short) = short_counter {
        put!(out, "... Time Cycles     {}\n... Time Mask       {}\n", short.cycles, Hex(short.mask));
        put!(
            out,
            "... Cap Time Zero   {}\n... Cap Time Short  {}\n",
            u8::from(short.has_zero),
            u8::from(short.is_short)
        );
    }
    out.put(UNHANDLED);
}
