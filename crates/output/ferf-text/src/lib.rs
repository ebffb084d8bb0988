//! perf's text formats, and the pieces of them that more than one command prints.

pub mod annotation;
mod append;
pub mod attr;
pub mod branch;
pub mod clock;
pub mod code;
pub mod doubts;

pub mod header;
mod local_pmus;
pub mod memory;
mod names;
pub mod registers;
pub mod sideband;
pub mod trace;
pub mod verdict;

pub use append::{Hex, Put, padded_hex};
pub use ferf_profile::percent;
pub use names::{short_name, shortened};

/// `write!` into a `Vec<u8>`, which cannot fail. Hot paths use [`Put`] instead.
#[macro_export]
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = std::io::Write::write_fmt($out, format_args!($($format)*));
    }};
}

/// A count of samples as perf abbreviates it, followed by its unit or a space.
pub fn count_with_unit(count: u64) -> String {
    let steps = (0..3).take_while(|&step| count / 1000u64.pow(step) > 1000).count();
    format!("{}{}", count / 1000u64.pow(steps as u32), [' ', 'K', 'M', 'G'][steps])
}

/// A size as perf abbreviates it: a larger unit is taken only from two of it up.
pub fn size_with_unit(size: u64) -> String {
    let steps = (0..3).take_while(|&step| size >> (10 * step) >= 2048).count();
    format!("{}{}", size >> (10 * steps), ['B', 'K', 'M', 'G'][steps])
}

/// A time with three or four digits, and its unit.
pub fn duration(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let Some((size, unit)) = units.into_iter().find(|unit| nanoseconds as f64 >= unit.0) else {
        return format!("{nanoseconds} ns");
    };
    let value = nanoseconds as f64 / size;
    let decimals = if value < 10.0 { 2 } else { 1 };
    format!("{value:.decimals$} {unit}")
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

/// Makes `out[start..]` one cell of text in a row whose cells `separator` divides. The separator's first byte and
/// control characters become `.`, and an apostrophe goes before what a spreadsheet would take for a formula.
pub fn make_cell(out: &mut Vec<u8>, start: usize, separator: &[u8]) {
    let is_break = |byte: &u8| byte.is_ascii_control() || separator.first() == Some(byte);
    out[start..].iter_mut().filter(|byte| is_break(byte)).for_each(|byte| *byte = b'.');
    let text = out[start..].trim_ascii();
    let is_number = text.iter().skip(1).all(|byte| byte.is_ascii_digit() || *byte == b'.');
    if matches!(text, [b'=' | b'@' | b'"', ..]) || matches!(text, [b'+' | b'-', ..]) && !is_number {
        out.insert(out.len() - out[start..].trim_ascii_start().len(), b'\'');
    }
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
