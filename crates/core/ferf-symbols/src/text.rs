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

/// By byte: its value as a digit, or else 255.
const HEX_VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([u8::MAX; 256], 0);
    while byte < 256 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            values[byte] = value as u8;
        }
        byte += 1;
    }
    values
};

/// Splits a hexadecimal number, with or without `0x`, from the start of `text`.
pub(crate) fn hex_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = match text {
        [b'0', b'x' | b'X', rest @ ..] => rest,
        _ => text,
    };
    // Every address of a 64-bit kernel has sixteen digits. They are read without a branch for each.
    if let Some((digits, rest @ [b' ', ..])) = text.split_first_chunk::<16>() {
        let values = digits.map(|digit| HEX_VALUES[usize::from(digit)]);
        if values.iter().fold(0, |all, value| all | value) < 16 {
            return Some((values.iter().fold(0, |number, &value| number << 4 | u64::from(value)), rest));
        }
    }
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

pub fn base_name(path: &[u8]) -> &[u8] {
    &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn numbers_are_read_as_the_standard_library_reads_them(digits in "[0-9a-fA-F]{14,17}", rest in "[ g]?[ T]{0,2}") {
            let expected = u64::from_str_radix(&digits, 16).ok().map(|number| (number, rest.as_bytes()));
            let text = format!("{digits}{rest}");
            proptest::prop_assert_eq!(super::hex_number(text.as_bytes()), expected);
        }
    }
}
