//! What stands in for a `print fmt` that cannot be run: every field, by name.

use crate::{Field, text};

pub(crate) fn render(fields: &[Field], raw: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"[FAILED TO PARSE]");
    for field in fields {
        out.push(b' ');
        out.extend_from_slice(field.name().as_bytes());
        out.push(b'=');
        field.render(raw, out);
    }
}

impl Field {
    /// Appends its value as text, without regard to the `print fmt`.
    pub fn render(&self, raw: &[u8], out: &mut Vec<u8>) {
        if self.is_array() { array(self, raw, out) } else { scalar(self, raw, out) }
    }
}

fn array(field: &Field, raw: &[u8], out: &mut Vec<u8>) {
    let bytes = field.bytes(raw).unwrap_or_default();
    let string = text::until_nul(bytes);
    if field.is_string() && string.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t'..=b'\r')) {
        return out.extend_from_slice(string);
    }
    out.extend_from_slice(b"ARRAY[");
    text::hex_bytes(if field.size() == 0 { &[] } else { bytes }, b", ", out);
    out.push(b']');
}

fn scalar(field: &Field, raw: &[u8], out: &mut Vec<u8>) {
    // perf takes a `long` for an address or a set of flags, unless it is signed and 64 bits wide.
    let long = field.type_name().contains("long") && (!field.is_signed() || field.size() == 4);
    if long || field.type_name().contains('*') {
        return text::prefixed_hex(field.slot.unsigned(raw).unwrap_or(0), out);
    }
    let value = field.integer(raw).unwrap_or(0);
    if field.is_signed() && (value as i64) < 0 {
        out.push(b'-');
        return text::decimal(value.wrapping_neg(), out);
    }
    if field.is_signed() && field.size() == 2 && value < 10 {
        out.push(b' ');
    }
    text::decimal(value, out);
}
