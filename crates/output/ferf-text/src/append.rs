//! Numbers and padding without `core::fmt`, which would cost more than all the rest of a line.

use std::fmt;

pub(super) const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// C's `%#x`, which gives 0 no prefix.
#[derive(Clone, Copy)]
pub struct Hex(pub u64);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 { f.write_str("0") } else { write!(f, "{:#x}", self.0) }
    }
}

/// C's `%16x`, without a loop or a branch: it starts every line of a stack.
#[inline]
pub fn padded_hex(value: u64) -> [u8; 16] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE2 is part of x86-64.
    return unsafe { padded_hex_by_vector(value) };
    #[cfg(not(target_arch = "x86_64"))]
    padded_hex_by_words(value)
}

/// A third of the instructions of [`padded_hex_by_words`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse2")]
#[inline]
fn padded_hex_by_vector(value: u64) -> [u8; 16] {
    use std::arch::x86_64::*;
    let bytes = _mm_cvtsi64_si128(value.swap_bytes() as i64);
    let nibbles = _mm_and_si128(_mm_unpacklo_epi8(_mm_srli_epi64::<4>(bytes), bytes), _mm_set1_epi8(15));
    let letters =
        _mm_and_si128(_mm_cmpgt_epi8(nibbles, _mm_set1_epi8(9)), _mm_set1_epi8((b'a' - b'0' - 10) as i8));
    let digits = _mm_add_epi8(_mm_add_epi8(nibbles, _mm_set1_epi8(b'0' as i8)), letters);
    let places = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    let is_leading = _mm_cmpgt_epi8(_mm_set1_epi8(((value | 1).leading_zeros() / 4) as i8), places);
    let text = _mm_xor_si128(digits, _mm_and_si128(is_leading, _mm_set1_epi8((b'0' ^ b' ') as i8)));
    // SAFETY: both types are sixteen plain bytes.
    unsafe { std::mem::transmute(text) }
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
fn padded_hex_by_words(value: u64) -> [u8; 16] {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let digits = |half: u32| {
        let mut nibbles = u64::from(half);
        nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
        nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
        nibbles = (nibbles | nibbles << 4) & (0x0f * ONES);
        let is_letter = (nibbles + 6 * ONES) >> 4 & ONES;
        nibbles + u64::from(b'0') * ONES + is_letter * u64::from(b'a' - b'0' - 10)
    };
    let text = u128::from(digits((value >> 32) as u32)) << 64 | u128::from(digits(value as u32));
    // A zero and a space differ in one bit.
    let leading = !(u128::MAX >> ((value | 1).leading_zeros() / 4 * 8));
    (text ^ leading & u128::from_ne_bytes([b'0' ^ b' '; 16])).to_be_bytes()
}

/// Appends text in the ways of C's `printf`.
pub trait Put {
    fn put(&mut self, bytes: &[u8]);
    fn put_spaces(&mut self, count: usize);
    /// `%*s`
    fn put_right(&mut self, bytes: &[u8], width: usize);
    /// `%-*s`
    fn put_left(&mut self, bytes: &[u8], width: usize);
    /// `%x`
    fn put_hex(&mut self, value: u64);
    /// `%*u`, padded with `fill`.
    fn put_unsigned(&mut self, value: u64, width: usize, fill: u8);
    /// `%*d`
    fn put_signed(&mut self, value: i32, width: usize);
}

/// One decimal digit in each byte, the first in the lowest. Each step splits every lane in two, dividing by
/// a multiplication that is exact for what a lane can hold.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 5243) >> 19 & 0x7f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// A copy of this fixed length needs no call; what is too much is cut off again.
const ROOM: usize = 24;

#[inline(never)]
fn put_large(out: &mut Vec<u8>, mut value: u64, width: usize, fill: u8) {
    let digits = value.checked_ilog10().unwrap_or(0) as usize + 1;
    let (start, length) = (out.len(), digits.max(width).min(ROOM));
    out.extend_from_slice(&[fill; ROOM]);
    out.truncate(start + length);
    for digit in out[start + length - digits..].iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_spaces(&mut self, count: usize) {
        self.resize(self.len() + count, b' ');
    }

    #[inline]
    fn put_right(&mut self, bytes: &[u8], width: usize) {
        self.put_spaces(width.saturating_sub(bytes.len()));
        self.put(bytes);
    }

    #[inline]
    fn put_left(&mut self, bytes: &[u8], width: usize) {
        self.put(bytes);
        self.put_spaces(width.saturating_sub(bytes.len()));
    }

    #[inline]
    fn put_hex(&mut self, value: u64) {
        let spaces = (value | 1).leading_zeros() as usize / 4;
        let end = self.len() + 16 - spaces;
        self.extend_from_slice(&(u128::from_le_bytes(padded_hex(value)) >> (8 * spaces)).to_le_bytes());
        self.truncate(end);
    }

    #[inline(always)]
    fn put_unsigned(&mut self, value: u64, width: usize, fill: u8) {
        if value >= 100_000_000 || width > 16 {
            return put_large(self, value, width, fill);
        }
        let (digits, start) = (eight_digits(value), self.len());
        let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
        let leading = (1 << (8 * zeros)) - 1;
        let text =
            (digits | u64::from_ne_bytes([b'0'; 8])) & !leading | u64::from_ne_bytes([fill; 8]) & leading;
        self.extend_from_slice(&[fill; ROOM]);
        // A number that fits is stored at a place that does not depend on it, so the CPU need not wait for its digits.
        let mut put = |length: usize| {
            let text = text >> (8 * 8usize.saturating_sub(length));
            self[start + length.saturating_sub(8)..][..8].copy_from_slice(&text.to_le_bytes());
            self.truncate(start + length);
        };
        if width >= 8 || (width > 0 && value < 10u64.pow(width as u32)) { put(width) } else { put(8 - zeros) }
    }

    #[inline]
    fn put_signed(&mut self, value: i32, width: usize) {
        match u64::try_from(value) {
            Ok(value) => self.put_unsigned(value, width, b' '),
            Err(_) => self.put_right(value.to_string().as_bytes(), width),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn every_group_of_four_digits_is_right_in_both_halves() {
        for value in (0..10_000).flat_map(|four| [four, four * 10_000, four * 10_001]) {
            let mut out = Vec::new();
            out.put_unsigned(value, 6, b' ');
            assert_eq!(out, format!("{value:6}").as_bytes());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn numbers_come_out_as_the_standard_library_writes_them(bits: u64, shift in 0..=64u32, width in 0..20usize) {
            let value = bits.checked_shr(shift).unwrap_or(0);
            let mut out = padded_hex(value).to_vec();
            prop_assert_eq!(padded_hex_by_words(value), padded_hex(value));
            out.put_hex(value);
            out.put_unsigned(value, width, b'0');
            out.put_signed(value as i32, width);
            prop_assert_eq!(
                String::from_utf8(out).unwrap(),
                format!("{value:16x}{value:x}{value:0width$}{:width$}", value as i32)
            );
        }
    }
}
