//! OCaml's names: `caml`, then the path of modules and the function.
//!
//! The native compiler joins the parts with `__` (since 5.1, with `.`), and writes a byte that an assembler would
//! not take as `$` and two hexadecimal digits.

pub fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    // A module's name starts with a capital, which tells it from the runtime's `caml_alloc`.
    let mut rest =
        symbol.strip_prefix(b"caml").filter(|path| path.first().is_some_and(u8::is_ascii_uppercase))?;
    let mut name = Vec::with_capacity(rest.len());
    while let Some((byte, width)) = first_character(rest) {
        name.push(byte);
        rest = &rest[width..];
    }
    Some(name)
}

/// What the start of `text` stands for, and how many bytes it takes.
fn first_character(text: &[u8]) -> Option<(u8, usize)> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    match *text {
        [] => None,
        [b'_', b'_', ..] => Some((b'.', 2)),
        [b'$', high, low, ..] => match digit(high).zip(digit(low)) {
            Some((high, low)) => Some(((high << 4 | low) as u8, 3)),
            None => Some((b'$', 1)),
        },
        [byte, ..] => Some((byte, 1)),
    }
}
