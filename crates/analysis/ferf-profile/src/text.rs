//! Names from a recording as text.

use std::borrow::Cow;
use std::fmt::Write;

/// Control characters, and bytes that are not UTF-8, become `\xNN`. Any XML or JSON reader takes the rest.
pub fn printable(name: &[u8]) -> Cow<'_, str> {
    let is_unfit = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    if let Some(text) = str::from_utf8(name).ok().filter(|text| !text.contains(is_unfit)) {
        return text.into();
    }
    let mut text = String::new();
    let escape = |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|b| _ = write!(text, "\\x{b:02x}"));
    for chunk in name.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match is_unfit(letter) {
                true => escape(&mut text, letter.encode_utf8(&mut [0; 4]).as_bytes()),
                false => text.push(letter),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text.into()
}

/// An event's name for an output that gets shared. That of a breakpoint or a probe can hold an address of the kernel,
/// of which only the offset into its page stays.
pub fn without_kernel_addresses(name: &str) -> String {
    let hide = |word: &str| {
        let digits = word.trim_end_matches(|letter: char| !letter.is_ascii_alphanumeric());
        let number = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        match number {
            Ok(address) if address >> 56 == 0xff => {
                format!("0x...{:03x}{}", address & 0xfff, &word[digits.len()..])
            }
            _ => word.to_owned(),
        }
    };
    name.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric()).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_reader_could_refuse_is_spelt_out() {
        assert_eq!(printable("größe<T>".as_bytes()), "größe<T>");
        assert_eq!(printable(b"a\n\x1b[0m\xff\xef\xbf\xbf"), r"a\x0a\x1b[0m\xff\xef\xbf\xbf");
    }
}
