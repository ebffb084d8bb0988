//! What the recorder noted of the machine's cores.

use ferf_data::Malformed;

/// What the decoder needs to know of one CPU.
#[derive(Debug, Clone, Copy, Default)]
pub struct SpeCore {
    /// `MIDR_EL1`, which names the model; 0 if it is not known.
    pub midr: u64,
    /// The events that it can filter by, and so is known to report.
    pub filterable_events: u64,
}

/// The words of an Arm SPE trace's `PERF_RECORD_AUXTRACE_INFO`.
#[derive(Debug, Clone)]
pub struct SpeInfo<'a> {
    /// In version 1: the PMU's type, and whether each CPU has a buffer. Later: the version, the length of this
    /// header, the PMU's type and the number of CPUs.
    pub header: &'a [u64],
    /// For each: a magic number, its number, the count of the words that follow, its `MIDR_EL1`, its PMU's type,
    /// the shortest period, and its filterable events.
    pub cpus: Vec<&'a [u64]>,
}

impl<'a> SpeInfo<'a> {
    pub fn parse(words: &'a [u64]) -> Result<SpeInfo<'a>, Malformed> {
        let described = match *words {
            [_, _] => return Ok(SpeInfo { header: words, cpus: Vec::new() }),
            [_, length, _, count, ..] if length >= 4 && count != 0 => {
                words.split_at_checked(length as usize).zip(Some(count))
            }
            _ => None,
        };
        let whole = described.and_then(|((header, rest), count)| {
            let each = Some(rest.len() / count as usize).filter(|&each| each >= 4)?;
            Some(SpeInfo { header, cpus: rest.chunks(each).take(count as usize).collect() })
        });
        whole.ok_or_else(|| Malformed::new("the description of the Arm SPE trace is cut short"))
    }

    pub fn is_first_version(&self) -> bool {
        self.cpus.is_empty()
    }

    pub fn pmu_type(&self) -> u32 {
        self.header[if self.is_first_version() { 0 } else { 2 }] as u32
    }

    /// A thread's buffer has CPU -1, and is of a known core only if all are alike. The first version describes
    /// no CPU, so there `cpuid`, the header's feature, stands for all.
    pub fn core(&self, cpu: i32, cpuid: Option<&[u8]>) -> SpeCore {
        if self.is_first_version() {
            let digits =
                cpuid.and_then(|id| str::from_utf8(id).ok()).unwrap_or_default().trim_start_matches("0x");
            return SpeCore { midr: u64::from_str_radix(digits, 16).unwrap_or(0), filterable_events: 0 };
        }
        let found = match u64::try_from(cpu) {
            Ok(cpu) => self.cpus.iter().find(|words| words[1] == cpu),
            Err(_) => self.cpus.first().filter(|first| self.cpus.iter().all(|words| words[3] == first[3])),
        };
        let core = |words: &&[u64]| SpeCore {
            midr: words[3],
            filterable_events: words.get(6).map_or(0, |&bits| bits),
        };
        found.map(core).unwrap_or_default()
    }
}
