//! `-D` for the records of a hardware trace.

use ferf_data::sideband::{TraceInfo, TraceSource};
use ferf_data::trace_kind;
use ferf_session::Item;

use crate::script::options::Style;
use crate::text::{Hex, put};

pub fn put_info(out: &mut Vec<u8>, info: &TraceInfo) {
    put!(out, " type: {}\n", info.kind);
    if info.kind == trace_kind::ARM_SPE {
        super::spe::put_info(out, &info.words);
    }
}

pub fn put_data(out: &mut Vec<u8>, item: &Item, source: &TraceSource, style: &Style) {
    let TraceSource { size, offset, reference, queue, tid, cpu } = *source;
    let (size, offset, reference) = (Hex(size), Hex(offset), Hex(reference));
    put!(out, " size: {size}  offset: {offset}  ref: {reference}  idx: {queue}  tid: {tid}  cpu: {cpu}\n");
    let Some(info) = item.trace_info().filter(|_| style.dumps_trace) else { return };
    if info.kind == trace_kind::ARM_SPE {
        super::spe::put_packets(out, item, &info.words, cpu);
    }
}
