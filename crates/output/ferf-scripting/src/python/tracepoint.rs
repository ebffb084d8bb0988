//! A tracepoint's sample as the arguments of its handler.

use ferf_data::Sample;
use ferf_session::Item;
use ferf_tracepoint::{Field, Tracepoint};

use super::pickle::Pickle;
use super::process::Wishes;
use super::sample::SampleWriter;
use ferf_text::clock::NANOSECONDS;

const FALLBACK: &str = "trace_unhandled";

pub fn handler_name(format: &Tracepoint) -> String {
    format!("{}__{}", format.system(), format.name())
}

/// Whether any handler takes this tracepoint.
pub fn is_handled(format: &Tracepoint, wishes: &Wishes) -> bool {
    wishes.handler(&handler_name(format)).or(wishes.handler(FALLBACK)).is_some()
}

/// The calls that teach `Core` the names of the tracepoint's flags and constants.
pub fn put_definitions(out: &mut Pickle, format: &Tracepoint, wishes: &Wishes) {
    let event = handler_name(format);
    for table in format.name_tables() {
        let kind = if table.delimiter.is_some() { "flag" } else { "symbolic" };
        let (of_field, of_value) = (format!("define_{kind}_field"), format!("define_{kind}_value"));
        if wishes.handler(&of_field).is_some() {
            out.call(
                &of_field,
                |out| {
                    table
                        .delimiter
                        .iter()
                        .fold(out.word(&event).word(table.field), |out, text| out.text(text))
                },
                Pickle::none,
            );
        }
        for &(value, name) in table.names.iter().filter(|_| wishes.handler(&of_value).is_some()) {
            out.call(
                &of_value,
                |out| out.word(&event).word(table.field).int(value as i64).text(name),
                Pickle::none,
            );
        }
    }
}

/// The three common fields that `perf_trace_context` gives; 0 for one that is not there.
pub fn put_context<'p>(out: &'p mut Pickle, format: Option<&Tracepoint>, sample: &Sample) -> &'p mut Pickle {
    ["common_preempt_count", "common_flags", "common_lock_depth"].iter().fold(out, |out, name| {
        out.int(format.and_then(|format| format.field(name)?.integer(sample.raw?)).map_or(0, i128::from))
    })
}

/// The handler to call, and whether that is the one for all tracepoints without their own.
pub fn choose(event: &str, wishes: &Wishes) -> (String, bool) {
    if wishes.handler(event).is_some() { (event.to_owned(), false) } else { (FALLBACK.to_owned(), true) }
}

pub fn put_arguments<'p>(
    out: &'p mut Pickle,
    writer: &mut SampleWriter,
    (item, sample, format): (&Item, &Sample, &Tracepoint),
    wishes: &Wishes,
) -> &'p mut Pickle {
    let (event, raw, stamp) = (handler_name(format), sample.raw.unwrap_or_default(), &sample.stamp);
    let (handler, is_fallback) = choose(&event, wishes);
    let pid = format.field("common_pid").and_then(|field| field.integer(raw)).map_or(-1, |pid| pid as i32);
    let mut put_all = |out: &mut Pickle| {
        // The fallback gets one dictionary; a tracepoint's own handler gets its values as arguments.
        let key = |out: &mut Pickle, name: &str| _ = is_fallback.then(|| out.word(name));
        for (name, value) in [
            ("common_cpu", i128::from(stamp.cpu as i32)),
            ("common_s", (stamp.time / NANOSECONDS).into()),
            ("common_ns", (stamp.time % NANOSECONDS).into()),
            ("common_pid", pid.into()),
        ] {
            key(out, name);
            out.int(value);
        }
        key(out, "common_comm");
        out.text(item.task.comm);
        key(out, "common_callchain");
        writer.put_callchain(out, item, sample).remember();
        for field in format.fields() {
            key(out, field.name());
            put_field(out, field, raw);
        }
    };
    out.word(&event).none();
    let count = if is_fallback {
        out.dict(|out| {
            put_all(out);
            out
        });
        3
    } else {
        put_all(out);
        8 + format.fields().len()
    };
    // A handler asks for the whole sample by having one more parameter.
    if wishes.handler(&handler) == Some(count + 1) { writer.put_sample(out, item, sample, true) } else { out }
}

fn put_field(out: &mut Pickle, field: &Field, raw: &[u8]) {
    let bytes = field.bytes(raw).unwrap_or_default();
    let text = field.string(raw).filter(|text| field.is_string() && text.len() < bytes.len());
    match (field.is_array(), field.integer(raw), text) {
        // perf extends the sign of no field narrower than 64 bits, and scripts allow for that.
        (false, Some(value), _) if field.size() < 8 => out.int(value & ((1 << (8 * field.size())) - 1)),
        (false, Some(value), _) if field.is_signed() => out.int(value as i64),
        (false, value, _) => out.int(value.unwrap_or(0)),
        (_, _, Some(text))
            if text.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
        {
            out.text(text)
        }
        _ => out.bytearray(bytes),
    };
}
