//! Numbers as text, without `core::fmt`, which would take most of the time of rendering.

use crate::printf::Base;

/// The digits of a number; 22 hold the longest, in octal.
pub(crate) struct Digits {
    buffer: [u8; 24],
    length: usize,
}

impl Digits {
    #[inline]
    pub fn new(value: u64, base: Base) -> Digits {
        let bits = (value | 1).ilog2() + 1;
        match base {
            Base::Decimal => Digits::of::<10>(value, (value | 1).ilog10() + 1, b'a'),
            Base::Octal => Digits::of::<8>(value, bits.div_ceil(3), b'a'),
            Base::Hex => Digits::of::<16>(value, bits.div_ceil(4), b'a'),
            Base::UpperHex => Digits::of::<16>(value, bits.div_ceil(4), b'A'),
        }
    }

    #[inline]
    fn of<const RADIX: u64>(mut value: u64, length: u32, ten: u8) -> Digits {
        let mut digits = Digits { buffer: [0; 24], length: length as usize };
        for place in digits.buffer[..digits.length].iter_mut().rev() {
            let digit = (value % RADIX) as u8;
            *place = if digit < 10 { b'0' + digit } else { ten + digit - 10 };
            value /= RADIX;
        }
        digits
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }

    /// Copies the whole buffer and takes back the excess: a copy of fixed size needs no call.
    #[inline]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.buffer);
        out.truncate(end);
    }
}

pub(crate) fn decimal(value: u64, out: &mut Vec<u8>) {
    Digits::new(value, Base::Decimal).append_to(out);
}

pub(crate) fn hex(value: u64, out: &mut Vec<u8>) {
    Digits::new(value, Base::Hex).append_to(out);
}

pub(crate) fn prefixed_hex(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    hex(value, out);
}

/// Two digits for each byte, with `separator` between bytes.
pub(crate) fn hex_bytes<'a>(bytes: impl IntoIterator<Item = &'a u8>, separator: &[u8], out: &mut Vec<u8>) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    for (index, &byte) in bytes.into_iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        out.extend_from_slice(&[DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]);
    }
}

#[inline]
pub(crate) fn repeat(byte: u8, count: usize, out: &mut Vec<u8>) {
    if count > 0 {
        out.resize(out.len() + count, byte);
    }
}

#[inline]
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    // A task's name, by far the commonest string, is searched in one word.
    if let Ok(name) = <[u8; 16]>::try_from(bytes) {
        const ONES: u128 = u128::MAX / 255;
        let word = u128::from_le_bytes(name);
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        return &bytes[..zeros.trailing_zeros() as usize / 8];
    }
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
