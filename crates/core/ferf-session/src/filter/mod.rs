//! Chooses samples by time, CPU, thread, binary and symbol.

mod names;
mod time;

use std::collections::HashSet;
use std::fmt;

use ferf_data::attr::{event_type, sample_type};
use ferf_data::{CpuMode, CpuSet, Error, Header};
use ferf_stacks::{FileOffset, name_by_offset, without_jitdump_index, without_tier};

pub use names::Names;
use time::Ranges;
pub use time::Times;

use crate::item::Item;

/// Samples must pass every part that is set. [`Session::set_filter`](crate::Session::set_filter) applies it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub times: Option<Times>,
    /// Whether [`Times::Nanoseconds`] count from the recording's first sample.
    pub times_are_relative: bool,
    pub cpus: Option<CpuSet>,
    /// The names of threads.
    pub comms: Option<Names>,
    pub pids: Option<HashSet<i32>>,
    pub tids: Option<HashSet<i32>>,
    /// The binaries that the sampled address may be in, by path or by file name.
    pub dsos: Option<Names>,
    /// The symbols that the sampled address may be in. A hexadecimal number also matches that address.
    pub symbols: Option<Names>,
    /// Widens each address in `symbols` to this many bytes.
    pub address_range: u64,
    ranges: Ranges,
    addresses: Vec<u64>,
}

/// Why a filter cannot be applied to a recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FilterError {
    /// Shares or relative times need the span of the recording, which it does not state.
    UnknownSpan,
    /// The samples were recorded without their CPU.
    NoCpus,
    NoSuchCpu {
        cpu: i32,
        count: u32,
    },
}

impl fmt::Display for FilterError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            FilterError::UnknownSpan => f.write_str(
                "--time: the recording does not state its first and last times; give absolute times in seconds",
            ),
            FilterError::NoCpus => {
                f.write_str("-C: the samples do not say their CPU; drop -C, or record with --sample-cpu")
            }
            FilterError::NoSuchCpu { cpu, count } => {
                write!(f, "-C: there is no CPU {cpu}; the recorded machine had {count}")
            }
        }
    }
}

impl std::error::Error for FilterError {}

/// What a filter makes of a sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is from another time or CPU, and does not even count towards a report's total.
    Dropped,
    /// It is of another thread, binary or symbol.
    Filtered,
    Kept,
}

impl Filter {
    /// Fits the filter to a recording.
    pub(crate) fn prepare(&mut self, header: &Header) -> Result<(), FilterError> {
        if let Some(times) = &self.times {
            let ranges = times.ranges(header.features.sample_times(), self.times_are_relative);
            self.ranges = ranges.ok_or(FilterError::UnknownSpan)?;
        }
        self.addresses = self.symbols.iter().flat_map(Names::as_addresses).collect();
        let Some(cpus) = &self.cpus else { return Ok(()) };
        let mut first_of_each_type = (0..=event_type::BREAKPOINT)
            .filter_map(|kind| header.events.iter().find(|event| event.attr.kind == kind));
        if first_of_each_type.any(|event| !event.attr.samples(sample_type::CPU)) {
            return Err(FilterError::NoCpus);
        }
        match (cpus.iter().next_back(), header.features.cpu_count()) {
            (Some(cpu), Some((count, _))) if cpu as u32 >= count => {
                Err(FilterError::NoSuchCpu { cpu, count })
            }
            _ => Ok(()),
        }
    }

    /// The inclusive ranges of `times`, in nanoseconds.
    pub fn ranges(&self) -> &[(u64, u64)] {
        &self.ranges.0
    }

    /// Applies every part. A record other than a sample has no address, so it is in no binary or symbol.
    #[inline(always)]
    pub fn verdict(&self, item: &Item) -> Result<Verdict, Error> {
        match (self.needs_sample(), self.passes_thread(item)) {
            (false, true) => Ok(Verdict::Kept),
            (false, false) => Ok(Verdict::Filtered),
            (true, passes_thread) => self.verdict_on_sample(item, passes_thread),
        }
    }

    #[inline(never)]
    fn verdict_on_sample(&self, item: &Item, passes_thread: bool) -> Result<Verdict, Error> {
        let (stamp, ip) = match item.is_sample() {
            true => item.sample().map(|sample| (sample.stamp, sample.ip))?,
            false => (item.stamp()?, 0),
        };
        if !self.passes_stamp(stamp.time, stamp.cpu) {
            return Ok(Verdict::Dropped);
        }
        Ok(if passes_thread && self.passes_code(item, ip) { Verdict::Kept } else { Verdict::Filtered })
    }

    /// Whether the verdict is [`Verdict::Kept`].
    #[inline]
    pub fn passes(&self, item: &Item) -> Result<bool, Error> {
        Ok(self.verdict(item)? == Verdict::Kept)
    }

    /// Whether [`Filter::passes_stamp`] or [`Filter::passes_code`] can fail, so that a sample must be parsed.
    #[inline]
    pub fn needs_sample(&self) -> bool {
        self.times.is_some() || self.cpus.is_some() || self.dsos.is_some() || self.symbols.is_some()
    }

    /// Whether every sample of the host passes.
    pub fn passes_all(&self) -> bool {
        !self.needs_sample() && self.comms.is_none() && self.pids.is_none() && self.tids.is_none()
    }

    /// Applies the parts about times and CPUs.
    #[inline]
    pub fn passes_stamp(&self, time: u64, cpu: u32) -> bool {
        self.ranges.contain(time) && self.passes_cpu(cpu)
    }

    /// The only part that side-band records obey in a listing.
    #[inline]
    pub fn passes_cpu(&self, cpu: u32) -> bool {
        cpu == u32::MAX || self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu as i32))
    }

    /// Applies the parts about threads. Guests' samples never pass: nothing here can resolve them.
    #[inline]
    pub fn passes_thread(&self, item: &Item) -> bool {
        !matches!(item.record.cpu_mode(), CpuMode::GuestKernel | CpuMode::GuestUser)
            && self.passes_thread_named(item.task.pid, item.task.tid, item.task.comm)
    }

    /// As [`Filter::passes_thread`], for a thread of the host.
    #[inline]
    pub fn passes_thread_named(&self, pid: i32, tid: i32, name: &[u8]) -> bool {
        self.comms.as_ref().is_none_or(|comms| comms.contains(name))
            && self.pids.as_ref().is_none_or(|pids| pids.contains(&pid))
            && self.tids.as_ref().is_none_or(|tids| tids.contains(&tid))
    }

    /// As [`Filter::passes_code`], for a frame such as `[waiting]`, which is its own binary and symbol.
    pub fn passes_label(&self, label: &str) -> bool {
        [&self.dsos, &self.symbols].into_iter().flatten().all(|names| names.contains(label.as_bytes()))
    }

    /// Applies the parts about binaries and symbols to the sampled address.
    pub fn passes_code(&self, item: &Item, ip: u64) -> bool {
        let mapped = item.task.locate(item.record.cpu_mode(), ip);
        let in_dso = |dsos: &Names| {
            let place = mapped.place_without_symbol();
            place.is_some_and(|place| {
                let shown = without_jitdump_index(place.short_name);
                [place.short_name, place.long_name, &shown].iter().any(|name| dsos.contains(name))
            })
        };
        let in_symbol = |symbols: &Names| {
            let Some(place) = mapped.place() else { return false };
            let is_named_by_offset = || {
                let bounds = mapped.dso().and_then(|dso| dso.binary()?.unwind_range(place.offset));
                bounds.is_some_and(|it| {
                    symbols.contains(&name_by_offset(place.short_name, FileOffset(it.start)))
                })
            };
            let is_named = |name| symbols.contains(name) || symbols.contains(&without_tier(name, place.name));
            place.symbol.map_or_else(is_named_by_offset, |symbol| is_named(symbol.name))
                || self.addresses.iter().any(|&address| ip.wrapping_sub(address) < self.address_range.max(1))
        };
        self.dsos.as_ref().is_none_or(in_dso) && self.symbols.as_ref().is_none_or(in_symbol)
    }
}
