//! Times, on the recording's clock and on the wall.

use ferf_data::host::local_time;

use super::Put;

pub const NANOSECONDS: u64 = 1_000_000_000;

/// Seconds in at least `width` columns, then six decimals or nine.
#[inline]
pub fn put_seconds(out: &mut Vec<u8>, time: u64, width: usize, nanoseconds: bool) {
    out.put_unsigned(time / NANOSECONDS, width, b' ');
    put_fraction(out, time, nanoseconds);
}

/// The point, and six decimals of a second or nine.
#[inline(always)]
pub fn put_fraction(out: &mut Vec<u8>, time: u64, nanoseconds: bool) {
    out.push(b'.');
    if nanoseconds {
        out.put_unsigned(time % NANOSECONDS, 9, b'0');
    } else {
        out.put_unsigned(time % NANOSECONDS / 1000, 6, b'0');
    }
}

/// `2026-01-31 23:59:59.123456`, in the local time zone.
pub fn put_wall_time(out: &mut Vec<u8>, time: u64, nanoseconds: bool) {
    out.put(&local_time(time / NANOSECONDS, c"%F %T"));
    put_fraction(out, time, nanoseconds);
}

/// The name that `record -k` takes for a clock id.
pub fn clock_name(id: u32) -> &'static str {
    match id {
        0 => "realtime",
        1 => "monotonic",
        4 => "monotonic_raw",
        7 => "boottime",
        11 => "tai",
        _ => "(not found)",
    }
}
