//! What the recorder says of an Intel PT trace.

use ferf_data::Malformed;
use ferf_data::sideband::{TimeConversion, TraceInfo};

/// The words of an Intel PT `PERF_RECORD_AUXTRACE_INFO`. Those that an older recorder lacked are zero.
#[derive(Debug, Clone)]
pub struct PtInfo {
    /// Those of `record --filter`, as text.
    pub filters: Vec<u8>,
    /// Whether MODE packets tell the interrupt flag, if the recorder knew to say.
    pub traces_events: Option<bool>,
    pub(super) pmu_type: u32,
    pub(super) clock: TimeConversion,
    pub(super) has_clock: bool,
    /// Masks of the event's config.
    pub(super) tsc_bit: u64,
    pub(super) no_compression_bit: u64,
    pub(super) mtc_period_bits: u64,
    pub(super) switches: Switches,
    pub(super) is_snapshot: bool,
    pub(super) is_per_cpu: bool,
    pub(super) tsc_per_ctc: (u32, u32),
    pub(super) nominal_cbr: u32,
}

/// How the recording tells which thread runs on a CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Switches {
    None,
    Tracepoint,
    /// Only of the traced threads.
    Own,
    CpuWide,
}

impl PtInfo {
    /// Takes the words apart.
    pub fn parse(info: &TraceInfo) -> Result<PtInfo, Malformed> {
        const OLDEST: usize = 10;
        const FIXED: usize = 17;
        let fail = |what: &str| Malformed::new(what).within("the description of the Intel PT trace");
        if info.words.len() < OLDEST {
            return Err(fail("it is too short"));
        }
        let word = |index: usize| info.words.get(index).copied().unwrap_or(0);
        let (rest, length) = (info.words.get(FIXED..).unwrap_or_default(), word(FIXED - 1));
        let filter_words =
            if length == 0 { 0 } else { usize::try_from(length / 8 + 1).unwrap_or(usize::MAX) };
        let (filters, rest) =
            rest.split_at_checked(filter_words).ok_or_else(|| fail("its filters are cut short"))?;
        Ok(PtInfo {
            filters: filters
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .take_while(|&byte| byte != 0)
                .collect(),
            traces_events: rest.first().map(|&word| word != 0),
            pmu_type: word(0) as u32,
            clock: TimeConversion { shift: word(1), multiplier: word(2), zero: word(3), short_counter: None },
            has_clock: word(4) != 0,
            tsc_bit: word(5),
            no_compression_bit: word(6),
            switches: match word(7) {
                0 => Switches::None,
                1 => Switches::Tracepoint,
                3 => Switches::CpuWide,
                _ => Switches::Own,
            },
            is_snapshot: word(8) != 0,
            is_per_cpu: word(9) != 0,
            mtc_period_bits: word(11),
            tsc_per_ctc: (word(12) as u32, word(13) as u32),
            nominal_cbr: word(15) as u32,
        })
    }
}

/// One of `record --filter`, with its symbols already turned into offsets.
#[derive(Debug, PartialEq)]
pub(super) struct Filter {
    /// Otherwise tracing stops in the range.
    lets_in: bool,
    start: u64,
    size: u64,
    /// `None` for the kernel.
    file: Option<Vec<u8>>,
}

impl Filter {
    /// `ACTION START[/SIZE][@FILE]`, separated by commas.
    pub fn parse_all(text: &[u8]) -> Option<Vec<Filter>> {
        let number = |text: &str| match text.trim().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.trim().parse().ok(),
        };
        let one = |text: &str| {
            let (action, rest) = text.trim().split_once(' ')?;
            let (range, file) =
                rest.split_once('@').map_or((rest, None), |(range, file)| (range, Some(file)));
            let (start, size) = range.split_once('/').unwrap_or((range, "0"));
            let (lets_in, file) = (matches!(action, "filter" | "start"), file.map(|file| file.trim().into()));
            Some(Filter { lets_in, start: number(start)?, size: number(size)?, file })
        };
        String::from_utf8_lossy(text).split(',').filter(|text| !text.trim().is_empty()).map(one).collect()
    }

    /// Whether tracing is off at an offset into `file`.
    pub fn keep_out(filters: &[Filter], file: Option<&[u8]>, offset: u64) -> bool {
        let covers = |filter: &Filter| {
            filter.file.as_deref() == file && offset.wrapping_sub(filter.start) < filter.size
        };
        let mut entrances = filters.iter().filter(|filter| filter.lets_in).peekable();
        filters.iter().any(|filter| !filter.lets_in && covers(filter))
            || (entrances.peek().is_some() && !entrances.any(covers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tracing_is_on_within_a_filter_and_outside_a_stop() {
        let filters = Filter::parse_all(b"filter 0x100/0x80@/bin/a,tracestop 0x140/0x10@/bin/a").unwrap();
        let is_off = |file: &[u8], offset| Filter::keep_out(&filters, Some(file), offset);
        assert_eq!(
            [0xff, 0x100, 0x140, 0x17f, 0x180].map(|at| is_off(b"/bin/a", at)),
            [true, false, true, false, true]
        );
        assert!(is_off(b"/bin/b", 0x100));
        assert_eq!(Filter::parse_all(b"filter main"), None);
    }
}
