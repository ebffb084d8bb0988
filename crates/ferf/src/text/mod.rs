//! perf's text formats that more than one command prints.

mod append;
pub mod attr;
pub mod branch;
pub mod clock;
pub mod event;
pub mod header;
pub mod memory;
pub mod registers;
pub mod sideband;
pub mod trace;

pub use append::{Hex, Put, padded_hex};

/// `write!` into a `Vec<u8>`, which cannot fail. Hot paths use [`Put`] instead.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = std::io::Write::write_fmt($out, format_args!($($format)*));
    }};
}
pub(crate) use put;

/// A size as perf abbreviates it: a larger unit is taken only from two of it up.
pub fn size_with_unit(mut size: u64) -> String {
    let mut units = "BKMG".chars().peekable();
    while let Some(unit) = units.next() {
        if size < 2048 || units.peek().is_none() {
            return format!("{size}{unit}");
        }
        size /= 1024;
    }
    unreachable!("the last unit returns")
}

/// A page size, which is 0 when the kernel could not tell.
pub fn page_size(size: u64) -> String {
    if size == 0 { "N/A".to_owned() } else { size_with_unit(size) }
}

/// Text that a terminal only shows: each control character but the newline and the tab becomes `?`.
pub fn harmless(text: &[u8]) -> String {
    let is_control = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    String::from_utf8_lossy(text).replace(is_control, "?")
}

/// How a hex dump shows a byte in its text column.
pub fn printable(byte: u8) -> u8 {
    if (b' '..=b'~').contains(&byte) { byte } else { b'.' }
}

/// The middle of one line of a hex dump: the bytes in hex, then as text, both padded to `width` bytes.
pub fn put_dump_line(out: &mut Vec<u8>, bytes: &[u8], width: usize) {
    for &byte in bytes {
        out.put(&[b' ', append::DIGITS[usize::from(byte >> 4)], append::DIGITS[usize::from(byte & 15)]]);
    }
    out.put_spaces(3 * (width - bytes.len()) + 2);
    out.extend(bytes.iter().copied().map(printable));
    out.put_spaces(width - bytes.len());
    out.push(b'\n');
}
