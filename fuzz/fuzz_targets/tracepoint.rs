//! A tracepoint's format with a payload after the first NUL, or a recording's whole tracing data.
#![no_main]

use ferf_tracepoint::{NoKernelNames, Tracepoint, TracingData};

fn run(format: &Tracepoint, payload: &[u8]) {
    let mut out = Vec::new();
    format.render(payload, &NoKernelNames, &mut out);
    format.all_fields().iter().for_each(|field| field.render(payload, &mut out));
    format.name_tables();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, payload) = bytes.split_at(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    if let Ok(format) = Tracepoint::parse("system", text) {
        run(&format, payload);
    }
    if let Ok(data) = TracingData::parse(bytes) {
        data.events().for_each(|format| run(format, bytes));
        data.saved_command(1);
    }
});
