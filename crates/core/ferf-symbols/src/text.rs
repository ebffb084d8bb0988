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

/// The value of eight hexadecimal digits, which are read side by side in one word.
#[inline(always)]
fn eight_digits(digits: [u8; 8]) -> Option<u64> {
    const ONES: u64 = u64::MAX / 0xff;
    const TOP_BITS: u64 = 0x80 * ONES;
    // The top bit of each byte that is at least `least`, where all are ASCII.
    let at_least = |bytes: u64, least: u8| bytes.wrapping_add(u64::from(0x80 - least) * ONES) & TOP_BITS;
    let bytes = u64::from_be_bytes(digits);
    let lower_case = bytes | (0x20 * ONES);
    let letters = at_least(lower_case, b'a') & !at_least(lower_case, b'f' + 1);
    let numerals = at_least(bytes, b'0') & !at_least(bytes, b'9' + 1);

    let values = (bytes & (0x0f * ONES)) + (letters >> 7) * 9;
    let pairs = (values | values >> 4) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    (bytes & TOP_BITS == 0 && letters | numerals == TOP_BITS).then_some((fours | fours >> 16) & 0xffff_ffff)
}

/// Splits a hexadecimal number, with or without `0x`, from the start of `text`.
#[inline(always)]
pub(crate) fn hex_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = match text {
        [b'0', b'x' | b'X', rest @ ..] => rest,
        _ => text,
    };
    // Every address of a 64-bit kernel has sixteen digits. Reading kallsyms is the longest step of a small report.
    if let Some((digits, rest @ [b' ', ..])) = text.split_first_chunk::<16>()
        && let (&[high, low], _) = digits.as_chunks()
        && let Some((high, low)) = eight_digits(high).zip(eight_digits(low))
    {
        return Some((high << 32 | low, rest));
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

    #[test]
    fn only_hexadecimal_digits_make_a_word_of_them() {
        for (place, byte) in (0..8).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
            let mut digits = *b"09afAF5c";
            digits[place] = byte;
            let expected =
                digits.iter().try_fold(0, |sum, &digit| Some(sum << 4 | char::from(digit).to_digit(16)?));
            assert_eq!(super::eight_digits(digits), expected.map(u64::from), "{digits:?}");
        }
    }
}
