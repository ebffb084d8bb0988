//! The format string: literal text and conversions.

use crate::lexer::unescape;
use crate::pointer::Pointer;
use crate::text::{self, Digits};

#[derive(Debug)]
pub(crate) enum Piece {
    Text(Vec<u8>),
    Conversion(Conversion, Style),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    /// `bits` of the argument are printed.
    Integer {
        bits: u32,
        signed: bool,
        base: Base,
    },
    Character,
    String,
    Pointer(Pointer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Octal,
    Decimal,
    Hex,
    UpperHex,
}

/// Which part of a conversion is `*`, and so takes an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Star {
    Width,
    Precision,
}

/// A conversion's flags, width and precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Style {
    left: bool,
    zeros: bool,
    plus: bool,
    alternate: bool,
    pub width: u16,
    precision: Option<u16>,
    pub star: Option<Star>,
}

/// Splits a format string, whose escapes are still as written.
pub(crate) fn pieces(mut format: &[u8]) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    while let Some(&byte) = format.split_off_first() {
        let piece = match byte {
            b'\\' => Piece::Text(vec![unescape(*format.split_off_first()?)]),
            b'%' if eat(&mut format, b"%").is_some() => Piece::Text(vec![b'%']),
            b'%' => conversion(&mut format)?,
            _ => Piece::Text(vec![byte]),
        };
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(before)), Piece::Text(more)) => before.extend(more),
            (_, piece) => pieces.push(piece),
        }
    }
    Some(pieces)
}

/// Takes the first byte of `text` if it is among `choices`.
pub(crate) fn eat(text: &mut &[u8], choices: &[u8]) -> Option<u8> {
    let byte = *text.first().filter(|byte| choices.contains(byte))?;
    *text = &text[1..];
    Some(byte)
}

fn conversion(format: &mut &[u8]) -> Option<Piece> {
    let mut style = Style::default();
    while let Some(flag) = eat(format, b"-0+#") {
        style.left |= flag == b'-';
        style.zeros |= flag == b'0';
        style.plus |= flag == b'+';
        style.alternate |= flag == b'#';
    }
    style.width = amount(format, Star::Width, &mut style.star)?;
    if eat(format, b".").is_some() {
        style.precision = Some(amount(format, Star::Precision, &mut style.star)?);
    }
    let mut bits = 32;
    while let Some(length) = eat(format, b"hlLzZ") {
        bits = if length == b'h' { (bits / 2).max(8) } else { 64 };
    }
    let integer = |signed, base| Conversion::Integer { bits, signed, base };
    let conversion = match format.split_off_first() {
        Some(b'd' | b'i') => integer(true, Base::Decimal),
        Some(b'u') => integer(false, Base::Decimal),
        Some(b'o') => integer(false, Base::Octal),
        Some(b'x') => integer(false, Base::Hex),
        Some(b'X') => integer(false, Base::UpperHex),
        Some(b'c') => Conversion::Character,
        Some(b's') => Conversion::String,
        Some(b'p') => Conversion::Pointer(Pointer::parse(format)),
        // perf's mark for a conversion that it does not know.
        Some(&other) => return Some(Piece::Text(vec![b'>', other, b'<'])),
        None => return Some(Piece::Text(Vec::new())),
    };
    Some(Piece::Conversion(conversion, style))
}

/// A width or a precision. Only one of the two may be `*`.
fn amount(format: &mut &[u8], which: Star, star: &mut Option<Star>) -> Option<u16> {
    if eat(format, b"*").is_some() {
        return star.replace(which).is_none().then_some(0);
    }
    let mut amount = 0u16;
    while let Some(digit) = eat(format, b"0123456789") {
        amount = amount.saturating_mul(10).saturating_add((digit - b'0').into());
    }
    Some(amount)
}

impl Style {
    /// Fills in the `*`. No payload is longer than 64 KiB, so neither is a useful amount.
    pub fn with_star(mut self, argument: i32) -> Style {
        let amount = u16::try_from(argument.unsigned_abs()).unwrap_or(u16::MAX);
        if self.star == Some(Star::Width) {
            self.left |= argument < 0;
            self.width = amount;
        } else {
            self.precision = (argument >= 0).then_some(amount);
        }
        self
    }

    #[inline]
    pub fn string(&self, string: &[u8], out: &mut Vec<u8>) {
        let length = self.precision.map_or(string.len(), |most| string.len().min(most.into()));
        self.padded(&string[..length], out);
    }

    #[inline]
    pub fn padded(&self, text: &[u8], out: &mut Vec<u8>) {
        if usize::from(self.width) <= text.len() {
            return out.extend_from_slice(text);
        }
        let padding = usize::from(self.width) - text.len();
        text::repeat(b' ', if self.left { 0 } else { padding }, out);
        out.extend_from_slice(text);
        text::repeat(b' ', if self.left { padding } else { 0 }, out);
    }

    #[inline]
    pub fn integer(&self, value: u64, bits: u32, signed: bool, base: Base, out: &mut Vec<u8>) {
        let aligned = value << (64 - bits);
        let negative = signed && (aligned as i64) < 0;
        let magnitude =
            if negative { (aligned as i64 >> (64 - bits)).unsigned_abs() } else { aligned >> (64 - bits) };
        let digits = Digits::new(magnitude, base);
        if self.width == 0 && self.precision.is_none() && !(self.alternate | self.plus | negative) {
            return digits.append_to(out);
        }

        let digits = if magnitude == 0 && self.precision == Some(0) { &[] } else { digits.as_bytes() };
        let mut zeros = usize::from(self.precision.unwrap_or(0)).saturating_sub(digits.len());
        let prefix: &[u8] = match base {
            Base::Decimal if negative => b"-",
            Base::Decimal if signed && self.plus => b"+",
            Base::Hex if self.alternate && magnitude != 0 => b"0x",
            Base::UpperHex if self.alternate && magnitude != 0 => b"0X",
            Base::Octal if self.alternate && zeros == 0 && digits != b"0" => b"0",
            _ => b"",
        };
        let mut padding = usize::from(self.width).saturating_sub(prefix.len() + zeros + digits.len());
        if self.zeros && !self.left && self.precision.is_none() {
            zeros += std::mem::take(&mut padding);
        }
        text::repeat(b' ', if self.left { 0 } else { padding }, out);
        out.extend_from_slice(prefix);
        text::repeat(b'0', zeros, out);
        out.extend_from_slice(digits);
        text::repeat(b' ', if self.left { padding } else { 0 }, out);
    }

    /// Applies the style to a string that was written to `out` from `start` on.
    pub fn restyle(&self, start: usize, out: &mut Vec<u8>) {
        if let Some(most) = self.precision {
            out.truncate(start + usize::from(most));
        }
        let padding = usize::from(self.width).saturating_sub(out.len() - start);
        text::repeat(b' ', padding, out);
        if !self.left {
            out[start..].rotate_right(padding);
        }
    }
}
