//! The fields of a tracepoint's sample, as rows.

use ferf_session::tracepoint::{Field, Tracepoint};

use crate::row::{self, Name};

/// One row for each field that `raw` holds, but for those that all tracepoints have.
pub fn rows(sample_id: u64, tracepoint: &Tracepoint, raw: &[u8]) -> Vec<row::Field<'static>> {
    let row = |field: &Field| {
        let number = field.integer(raw).filter(|_| !field.is_array());
        let text = if number.is_none() { Some(Name::from(text(field, field.bytes(raw)?))) } else { None };
        Some(row::Field { sample_id, name: field.name().as_bytes().to_vec().into(), number, text })
    };
    tracepoint.fields().iter().filter_map(row).collect()
}

/// An array of `char` is text up to its NUL. Any other bytes, such as an address's, are spelt in hexadecimal.
fn text(field: &Field, bytes: &[u8]) -> Vec<u8> {
    let kind = field.type_name();
    match field.is_string() && !["u8", "s8", "unsigned"].iter().any(|word| kind.contains(word)) {
        true => bytes.split(|&byte| byte == 0).next().unwrap_or_default().to_vec(),
        false => bytes.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect(),
    }
}
