//! Names from a recording as text, and numbers as bytes.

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

/// For the text and the attributes of HTML and XML.
pub fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Seven bits to a byte, the lowest first.
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_reader_could_refuse_is_spelt_out() {
        assert_eq!(printable("größe<T>".as_bytes()), "größe<T>");
        assert_eq!(printable(b"a\n\x1b[0m\xff\xef\xbf\xbf"), r"a\x0a\x1b[0m\xff\xef\xbf\xbf");
        assert_eq!(escape_markup("</a b=\"&\">"), "&lt;/a b=&quot;&amp;&quot;&gt;");
    }
}
