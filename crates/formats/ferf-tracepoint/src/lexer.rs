//! The tokens of a `print fmt`, which is C after preprocessing.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// A name, a keyword or a number.
    Word(&'a str),
    /// Adjacent string literals, joined, with their escapes as written.
    String(Vec<u8>),
    Character(u8),
    Punctuation(&'a str),
}

const PAIRS: [&[u8]; 11] = [b"->", b"<<", b">>", b"<=", b">=", b"==", b"!=", b"&&", b"||", b"++", b"--"];

/// `None` if a literal is left open or a byte outside one is not ASCII.
pub(crate) fn tokens(mut text: &[u8]) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let length = match text.first() {
            None | Some(0) => return Some(tokens),
            Some(b'"') => {
                let body = quoted(text)?;
                match tokens.last_mut() {
                    Some(Token::String(before)) => before.extend(body),
                    _ => tokens.push(Token::String(body.to_vec())),
                }
                body.len() + 2
            }
            Some(b'\'') => {
                let body = quoted(text)?;
                tokens.push(Token::Character(match *body {
                    [b'\\', b'0'] => 0,
                    [b'\\', escaped] => unescape(escaped),
                    _ => *body.first()?,
                }));
                body.len() + 2
            }
            Some(first) if is_word(first) => {
                let length = text.iter().take_while(|byte| is_word(byte)).count();
                tokens.push(Token::Word(str::from_utf8(&text[..length]).ok()?));
                length
            }
            Some(_) => {
                let length = if PAIRS.iter().any(|pair| text.starts_with(pair)) { 2 } else { 1 };
                tokens.push(Token::Punctuation(str::from_utf8(&text[..length]).ok()?));
                length
            }
        };
        text = &text[length..];
    }
}

/// The byte that a backslash and `escaped` stand for.
pub(crate) fn unescape(escaped: u8) -> u8 {
    match escaped {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        other => other,
    }
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// What stands between the quote that starts `text` and its partner.
fn quoted(text: &[u8]) -> Option<&[u8]> {
    let mut end = 1;
    while *text.get(end)? != text[0] {
        end += if text[end] == b'\\' { 2 } else { 1 };
    }
    Some(&text[1..end])
}

/// The number that `text` starts with, in C's three bases, or 0.
pub(crate) fn leading_number(text: &[u8]) -> u64 {
    let (radix, digits) = match text {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', digits @ ..] => (8, digits),
        digits => (10, digits),
    };
    let digits = digits.iter().map_while(|&digit| char::from(digit).to_digit(radix));
    digits.fold(0, |value: u64, digit| value.saturating_mul(radix.into()).saturating_add(digit.into()))
}
