//! What the symbol files made of text have in common.

use std::ops::Range;
use std::path::Path;

/// Where each line of `text` is, without a byte-order mark, indentation or line ending.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    memchr::memchr_iter(b'\n', text).chain([text.len()]).filter_map(move |newline| {
        let start = std::mem::replace(&mut next, newline + 1);
        let line = text[start..newline].trim_ascii_start();
        let start = newline - line.len();
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        (!line.is_empty()).then(|| start..start + line.len())
    })
}

/// Splits a hexadecimal number, with or without `0x`, from the start of `text`.
pub(crate) fn hex_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = match text {
        [b'0', b'x' | b'X', rest @ ..] => rest,
        _ => text,
    };
    let (mut value, mut length) = (0u64, 0);
    while let Some(digit) = text.get(length).and_then(|&byte| char::from(byte).to_digit(16)) {
        if value >> 60 != 0 {
            return None;
        }
        value = value << 4 | u64::from(digit);
        length += 1;
    }
    (length > 0).then(|| (value, &text[length..]))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes))
}

pub(crate) fn base_name(path: &[u8]) -> &[u8] {
    &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
}
