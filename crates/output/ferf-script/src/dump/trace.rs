//! `-D` for the records of a hardware trace.

use ferf_data::sideband::{TraceInfo, TraceSource};
use ferf_data::trace_kind;
use ferf_session::Item;

use super::{pt, spe};
use crate::settings::Style;
use ferf_text::{Hex, put};

pub fn put_info(out: &mut Vec<u8>, info: &TraceInfo) {
    put!(out, " type: {}\n", info.kind);
    if info.kind == trace_kind::ARM_SPE {
        spe::put_info(out, &info.words);
    } else if info.kind == trace_kind::INTEL_PT {
        pt::put_info(out, info);
    }
}

pub fn put_data(out: &mut Vec<u8>, item: &Item, source: &TraceSource, style: &Style) {
    let TraceSource { size, offset, reference, queue, tid, cpu } = *source;
    let (size, offset, reference) = (Hex(size), Hex(offset), Hex(reference));
    put!(out, " size: {size}  offset: {offset}  ref: {reference}  idx: {queue}  tid: {tid}  cpu: {cpu}\n");
    let Some(info) = item.trace_info().filter(|_| style.dumps_trace) else { return };
    if info.kind == trace_kind::ARM_SPE {
        spe::put_packets(out, item, &info.words, cpu);
    } else if info.kind == trace_kind::INTEL_PT {
        out.extend(b".\n");
        pt::put_packets(out, item.trace_data());
    }
}

/// The trace that a sample holds. It follows all else that is printed of the sample.
pub fn put_sampled(out: &mut Vec<u8>, item: &Item, trace: &[u8]) {
    if !trace.is_empty() && item.trace_info().is_some_and(|info| info.kind == trace_kind::INTEL_PT) {
        out.push(b'\n');
        pt::put_packets(out, trace);
    }
}
