//! `--stats`, `-D` and `--header-only`: what a recording holds, without looking at its addresses.

use ferf_data::feature::id;
use ferf_data::{Error, Header, kind};
use ferf_session::{EventCounts, Item, NoOutput, Select, Session, Summary};

use ferf_text::header::{Described, has_text};
use ferf_text::{Put, percent, put};

struct HeaderOnly;

impl Select for HeaderOnly {
    type Note = ();
    /// `None` stops the reading with nothing wrong.
    type Error = Option<Error>;

    fn select(&mut self, item: &Item) -> Result<Option<()>, Option<Error>> {
        if item.record.is_from_kernel() { Err(None) } else { Ok(None) }
    }
}

/// Reads a pipe up to the kernel's first record.
pub fn read_header(session: Session) -> Result<Summary, Error> {
    match session.run(HeaderOnly, || NoOutput, |()| Ok(())) {
        (_, _, Err(Some(error))) => Err(error),
        (_, summary, _) => Ok(summary),
    }
}

/// A pipe's features come among its records.
pub fn features_of_pipe(summary: &Summary, is_full: bool) -> Vec<u8> {
    let header = &*summary.header;
    let described = Described { header, tracepoint: &|index| summary.tracepoint(index) };
    let mut text = Vec::new();
    for (id, _) in header.features.iter().filter(|&(id, _)| header.file.is_none() && has_text(id)) {
        described.put_feature_or_hint(&mut text, id, is_full);
    }
    text
}

/// The counts of what could be read, and how the reading ended.
pub fn count(session: Session, skips_empty: bool) -> (Vec<u8>, Summary, Result<(), Error>) {
    let (by_event, summary, result) = session.count();
    (text(&summary, &by_event, skips_empty), summary, result)
}

pub fn text(summary: &Summary, by_event: &[EventCounts], skips_empty: bool) -> Vec<u8> {
    let mut out = Vec::new();
    put_kinds(&mut out, summary, &summary.header, skips_empty);
    for (index, name) in summary.event_names().iter().enumerate() {
        let counts = by_event.get(index).copied().unwrap_or_default();
        if !skips_empty || counts != EventCounts::default() {
            out.put(&[name, &b" stats:\n"[..]].concat());
        }
        let EventCounts { samples, lost, filtered } = counts;
        for (label, count) in [("SAMPLE", samples), ("LOST_SAMPLES", lost), ("LOST_SAMPLES (BPF)", filtered)]
        {
            if count != 0 {
                put!(&mut out, "{label:>20} events: {count:10}\n");
            }
        }
    }
    out
}

fn put_kinds(out: &mut Vec<u8>, summary: &Summary, header: &Header, skips_empty: bool) {
    out.put(b"\nAggregated stats:");
    if header.features.has(id::AUXTRACE) {
        out.put(b" (excludes AUX area (e.g. instruction trace) decoded / synthesized events)");
    }
    let total = summary.total();
    out.push(b'\n');
    if total != 0 || !skips_empty {
        put!(out, "{:>20} events: {total:10}\n", "TOTAL");
    }
    for (name, count) in
        (0..=u8::MAX.into()).filter_map(|kind| Some((kind::name(kind)?, summary.count(kind))))
    {
        if count != 0 || !skips_empty {
            put!(out, "{name:>20} events: {count:10}  ({:4.1}%)\n", percent(count, total));
        }
    }
}
