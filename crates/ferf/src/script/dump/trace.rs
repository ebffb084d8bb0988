//! `-D` for the records of a hardware trace.

use ferf_data::sideband::{TraceInfo, TraceSource};
use ferf_session::Item;

use crate::script::options::Style;
use crate::text::{Hex, put};

pub fn put_info(out: &mut Vec<u8>, info: &TraceInfo) {
    put!(out, " type: {}\n", info.kind);
}

pub fn put_data(out: &mut Vec<u8>, item: &Item, source: &TraceSource, style: &Style) {
    let TraceSource { size, offset, reference, queue, tid, cpu } = *source;
    let (size, offset, reference) = (Hex(size), Hex(offset), Hex(reference));
    put!(out, " size: {size}  offset: {offset}  ref: {reference}  idx: {queue}  tid: {tid}  cpu: {cpu}\n");
    let Some(_info) = item.trace_info().filter(|_| style.dumps_trace) else { return };
}
