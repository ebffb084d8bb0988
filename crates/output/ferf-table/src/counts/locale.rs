//! Numbers and dates as the C library writes them.

use std::ffi::CStr;

/// How to punctuate numbers.
pub struct Punctuation {
    thousands: String,
    point: String,
}

impl Punctuation {
    pub fn plain() -> Punctuation {
        Punctuation { thousands: String::new(), point: ".".into() }
    }

    /// That of the user's locale. Call it before any thread is started.
    pub fn local() -> Punctuation {
        // SAFETY: no other thread uses the locale, and its strings are copied before it is changed back.
        unsafe {
            libc::setlocale(libc::LC_NUMERIC, c"".as_ptr());
            let conventions = &*libc::localeconv();
            let [thousands, point] = [conventions.thousands_sep, conventions.decimal_point]
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            libc::setlocale(libc::LC_NUMERIC, c"C".as_ptr());
            Punctuation { thousands, point }
        }
    }

    /// `value` must not be negative.
    pub fn number(&self, value: f64, decimals: usize) -> String {
        let plain = format!("{value:.decimals$}");
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let mut text = String::new();
        for (index, digit) in whole.chars().enumerate() {
            if index > 0 && (whole.len() - index) % 3 == 0 {
                text += &self.thousands;
            }
            text.push(digit);
        }
        if fraction.is_empty() { text } else { text + &self.point + fraction }
    }
}

/// Such as `Tue Dec 29 11:25:24 2026`.
pub fn date_and_time() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    String::from_utf8_lossy(&ferf_data::host::local_time(now.as_secs(), c"%a %b %e %T %Y")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_come_in_threes() {
        let german = Punctuation { thousands: ".".into(), point: ",".into() };
        assert_eq!([german.number(1234567.891, 2), german.number(123.0, 0)], ["1.234.567,89", "123"]);
    }
}
