//! `--time`: ranges in seconds, or as shares of the recording.

const NANOSECONDS: u64 = 1_000_000_000;

/// What the user asked for, before the recording's span is known.
#[derive(Debug, Clone, PartialEq)]
pub enum Times {
    /// Ranges on the recording's clock; `None` leaves that end open.
    Nanoseconds(Vec<(Option<u64>, Option<u64>)>),
    /// Ranges from 0, the first sample, to 1, the last.
    Shares(Vec<(f64, f64)>),
}

/// Inclusive ranges of nanoseconds. An empty list lets everything pass.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Ranges(pub Vec<(u64, u64)>);

impl Ranges {
    /// A time of 0 is no time, and always passes.
    #[inline]
    pub fn contain(&self, time: u64) -> bool {
        self.0.is_empty() || time == 0 || self.0.iter().any(|&(start, end)| (start..=end).contains(&time))
    }
}

impl Times {
    /// Reads the argument of `--time`.
    pub fn parse(text: &str) -> Result<Times, String> {
        let request = if text.contains('%') {
            text.split(',').map(share).collect::<Option<_>>().map(Times::Shares)
        } else {
            times(text).map(Times::Nanoseconds)
        };
        request.ok_or_else(|| {
            format!("`{text}` is not valid; write START,STOP in seconds (more ranges in rising order, after spaces), 10%/2 or 0%-10%")
        })
    }

    /// `span` is the times of the first and the last sample. `None` if it is needed and not known.
    pub(super) fn ranges(&self, span: Option<(u64, u64)>, relative: bool) -> Option<Ranges> {
        let span = span.filter(|&span| span != (0, 0));
        match self {
            Times::Nanoseconds(times) => {
                let base = if relative { span?.0 } else { 0 };
                let shifted =
                    |time: Option<u64>, open: u64| time.map_or(open, |time| time.saturating_add(base));
                Some(Ranges(
                    times.iter().map(|&(start, end)| (shifted(start, 0), shifted(end, u64::MAX))).collect(),
                ))
            }
            Times::Shares(shares) => {
                let (first, last) = span?;
                let at = |share: f64| {
                    first.saturating_add((share * last.saturating_sub(first) as f64).round() as u64)
                };
                // Neighbouring slices must not both have the nanosecond between them.
                let range = |start: u64, end: u64| (start, end - u64::from(end > start && end != last));
                Some(Ranges(shares.iter().map(|&(start, end)| range(at(start), at(end))).collect()))
            }
        }
    }
}

/// `10%/2`, `0%-10%` or `10%`.
fn share(text: &str) -> Option<(f64, f64)> {
    let percent = |text: &str| Some(text.trim().strip_suffix('%')?.parse::<f64>().ok()? / 100.0);
    let (start, end) = match (text.split_once('/'), text.split_once('-')) {
        (Some((size, index)), _) => {
            let (size, index) = (percent(size)?, f64::from(index.trim().parse::<u32>().ok()?));
            (size * (index - 1.0), size * index)
        }
        (_, Some((start, end))) => (percent(start)?, percent(end)?),
        _ => (0.0, percent(text)?),
    };
    (0.0 <= start && start <= end && end <= 1.0).then_some((start, end))
}

fn times(text: &str) -> Option<Vec<(Option<u64>, Option<u64>)>> {
    let end = |text: &str| {
        if text.is_empty() {
            Some(None)
        } else {
            seconds(text).map(|time| Some(time).filter(|&time| time != 0))
        }
    };
    let joined = text.split(',').map(str::trim_start).collect::<Vec<_>>().join(",");
    let ranges = joined
        .split_whitespace()
        .map(|range| range.split_once(',').and_then(|(start, stop)| Some((end(start)?, end(stop)?))));
    let ranges: Vec<_> = ranges.collect::<Option<_>>()?;
    let bounds = |&(start, stop): &(Option<u64>, Option<u64>)| (start.unwrap_or(0), stop.unwrap_or(u64::MAX));
    let is_rising = ranges.iter().map(bounds).all(|(start, stop)| start <= stop)
        && ranges.windows(2).all(|pair| bounds(&pair[0]).1 < bounds(&pair[1]).0);
    (is_rising && !ranges.is_empty()).then_some(ranges)
}

fn seconds(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction: u64 = format!("{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
    format!("0{whole}").parse::<u64>().ok()?.checked_mul(NANOSECONDS)?.checked_add(fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(text: &str, relative: bool) -> Vec<(u64, u64)> {
        Times::parse(text).unwrap().ranges(Some((1000, 2000)), relative).unwrap().0
    }

    #[test]
    fn each_spelling_gives_its_ranges() {
        assert_eq!(ranges("1.5,2", false), [(1_500_000_000, 2_000_000_000)]);
        assert_eq!(ranges(",.000000002 1,", false), [(0, 2), (1_000_000_000, u64::MAX)]);
        assert_eq!(ranges("0.000000100,", true), [(1100, u64::MAX)]);
        assert_eq!(ranges("10%/2,10%/10", false), [(1100, 1199), (1900, 2000)]);
        assert_eq!(ranges("0%-10%,50%-100%", true), [(1000, 1099), (1500, 2000)]);
        assert_eq!(ranges("25%", false), [(1000, 1249)]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "1", "2,1", "1,3 2,4", "1.0000000001,", "x,y", "10%/11", "50%-10%", "110%", "10%/0", "nan%"]
        {
            assert!(Times::parse(text).is_err(), "{text}");
        }
        assert!(Times::parse("10%").unwrap().ranges(None, false).is_none());
    }
}
