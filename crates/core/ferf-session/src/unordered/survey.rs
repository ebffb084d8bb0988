//! The first pass over a file: where its records start, which are side-band, and whether it can do without the
//! timeline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ferf_data::attr::{flag, sample_type};
use ferf_data::sideband::Body;
use ferf_data::{CpuMode, Header, Record, Records, Sample, Slice, kind};
use ferf_symbols::JitDump;
use foldhash::HashMap;

use super::history::Moment;
use crate::scanner::{Next, Notes, Scanner};
use crate::summary::{Stage, Summary};

/// One in so many samples is looked at to find the binaries that will be needed.
const PROBE_GAP: u32 = 512;
/// The history keeps a version of an address space for each `mmap`. Beyond this many bytes of them, the timeline is
/// the better way: it keeps only the versions that are in use.
const HISTORY_BUDGET: u64 = 64 << 20;

/// The earliest and the latest time in part of a round.
#[derive(Clone, Copy)]
struct Span {
    earliest: u64,
    latest: u64,
}

impl Span {
    const EMPTY: Span = Span { earliest: u64::MAX, latest: 0 };

    #[inline]
    fn add(&mut self, time: u64) {
        self.earliest = self.earliest.min(time);
        self.latest = self.latest.max(time);
    }
}

struct SideBand {
    /// `None` for what the recorder made up, which takes effect as it arrives.
    time: Option<u64>,
    position: u32,
    /// Indexes [`Contents::rounds`].
    round: u32,
}

/// What one slice holds.
struct Contents {
    counts: [u32; Summary::KINDS],
    /// By event.
    samples_by_event: Vec<u32>,
    unknown_ids: u64,
    side_band: Vec<SideBand>,
    /// A new one begins at each round marker.
    rounds: Vec<Span>,
    samples: Span,
    probes: Vec<u32>,
    /// The process of each user `mmap`. The names of cgroups are kept as the mappings of one more.
    mapping_pids: Vec<i32>,
}

impl Notes for Contents {
    fn new() -> Contents {
        Contents {
            counts: [0; Summary::KINDS],
            samples_by_event: Vec::new(),
            unknown_ids: 0,
            side_band: Vec::new(),
            rounds: vec![Span::EMPTY],
            samples: Span::EMPTY,
            probes: Vec::new(),
            mapping_pids: Vec::new(),
        }
    }

    /// `None` if the record needs the timeline.
    #[inline(always)]
    fn add(&mut self, record: &Record, position: u32, header: &Header) -> Option<()> {
        *self.counts.get_mut(record.kind as usize)? += 1;
        if !record.is_from_kernel() {
            return self.add_recorders_own(record, position);
        }
        if record.bytes().len() % 8 != 0 || (record.kind != kind::SAMPLE && kind::name(record.kind).is_none())
        {
            return None;
        }
        let Some(index) = header.events.index_of(record).ok()? else {
            self.unknown_ids += 1;
            return Some(());
        };
        let event = &header.events[index];
        let time = Some(event.time(record).ok()?).filter(|&time| time != 0 && time != u64::MAX);
        if let Some(time) = time
            && let Some(round) = self.rounds.last_mut()
        {
            round.add(time);
        }
        if record.kind == kind::SAMPLE {
            // Whatever is wrong with a sample must show now, while the timeline can still report it in its turn.
            event.read_sample(&mut Sample::default(), record).ok()?;
            self.samples.add(time?);
            if self.samples_by_event.len() <= index {
                self.samples_by_event.resize(index + 1, 0);
            }
            self.samples_by_event[index] += 1;
            if self.counts[kind::SAMPLE as usize] % PROBE_GAP == 1 {
                self.probes.push(position);
            }
            return Some(());
        }
        event.stamp(record).ok()?;
        match record.sideband(Some(&event.attr)).ok()? {
            Body::Switch { .. } => return Some(()),
            Body::Mmap(mmap) if JitDump::is_announced_by(mmap.path) => return None,
            Body::Mmap(mmap) if record.cpu_mode() != CpuMode::Kernel => self.mapping_pids.push(mmap.pid),
            Body::Cgroup { .. } => self.mapping_pids.push(i32::MIN),
            _ => {}
        }
        self.list(time, position);
        Some(())
    }
}

impl Contents {
    fn add_recorders_own(&mut self, record: &Record, position: u32) -> Option<()> {
        match record.kind {
            kind::FINISHED_ROUND => self.rounds.push(Span::EMPTY),
            kind::EVENT_UPDATE => self.list(None, position),
            kind::ID_INDEX | kind::THREAD_MAP | kind::CPU_MAP | kind::TIME_CONV | kind::FINISHED_INIT => {
                record.sideband(None).ok()?;
                self.list(None, position);
            }
            _ => return None,
        }
        Some(())
    }

    fn list(&mut self, time: Option<u64>, position: u32) {
        self.side_band.push(SideBand { time, position, round: self.rounds.len() as u32 - 1 });
    }
}

/// A whole recording, ready to be read in any order.
pub(crate) struct Survey {
    /// Each slice, with the position of its first record.
    slices: Vec<(Slice, u32)>,
    scans: Vec<Contents>,
    /// The side-band records, in the order in which they take effect.
    pub(super) side_band: Vec<Moment>,
    /// The times of the first and the last sample.
    pub(super) sample_times: (u64, u64),
    parallel_time: Duration,
    serial_time: Duration,
}

impl Survey {
    /// `None` if the recording needs the timeline.
    pub fn of(records: &Records, header: &Arc<Header>, jobs: usize) -> Option<Survey> {
        let needs_order = header.events.iter().any(|event| {
            event.attr.samples(sample_type::READ | sample_type::AUX)
                || event.attr.has(flag::DEFER_CALLCHAIN)
                || !event.attr.has(flag::SAMPLE_ID_ALL)
        });
        if needs_order {
            return None;
        }
        let scanner = Scanner::<Contents>::new(records, header, jobs)?;
        let parallel_time = scanner.scan_all(jobs)?;

        let began = Instant::now();
        let mut slices = Vec::new();
        let mut scans = Vec::new();
        let mut start = 0;
        while let Next::Ready(slice, scan) = scanner.next(start) {
            start = scan.next_start(&slice)?;
            if slice.is_last_of_file && start != 0 {
                return None;
            }
            slices.push((slice, scan.start));
            scans.push(scan.notes);
        }
        if history_size(&scans) > HISTORY_BUDGET {
            return None;
        }
        let side_band = order_side_band(&scans, scanner.has_several_files)?;
        let sample_times = scans.iter().fold((u64::MAX, 0), |(first, last), scan| {
            (first.min(scan.samples.earliest), last.max(scan.samples.latest))
        });
        Some(Survey { slices, scans, side_band, sample_times, parallel_time, serial_time: began.elapsed() })
    }

    pub(super) fn slice(&self, index: usize) -> &Slice {
        &self.slices[index].0
    }

    /// A few samples of each slice: its index, the slice, and the sample's position.
    pub(super) fn probes(&self) -> impl Iterator<Item = (usize, &Slice, u32)> {
        let slices = self.slices.iter().zip(&self.scans).enumerate();
        slices.flat_map(|(index, ((slice, _), scan))| {
            scan.probes.iter().map(move |&position| (index, slice, position))
        })
    }

    /// Each slice, with the position of its first record.
    pub(super) fn into_slices(self) -> impl Iterator<Item = (Slice, u32)> {
        self.slices.into_iter()
    }

    /// How many samples each of so many events has.
    pub(super) fn samples_by_event(&self, events: usize) -> Vec<u64> {
        let mut totals = vec![0; events];
        for scan in &self.scans {
            totals
                .iter_mut()
                .zip(&scan.samples_by_event)
                .for_each(|(total, &count)| *total += u64::from(count));
        }
        totals
    }

    pub(super) fn report(&self, summary: &mut Summary) {
        for scan in &self.scans {
            summary.counts.iter_mut().zip(scan.counts).for_each(|(total, count)| *total += u64::from(count));
            summary.unknown_ids += scan.unknown_ids;
        }
        summary.stages.push(Stage::parallel("finding records", self.parallel_time));
        summary.stages.push(Stage::serial("ordering side-band records", self.serial_time));
    }
}

/// Follows the rounds as [`RoundQueue`](crate::order::RoundQueue) does. `None` if a record comes too late for its
/// place in time: the timeline shows it late, and says so.
fn order_side_band(scans: &[Contents], has_several_files: bool) -> Option<Vec<Moment>> {
    let mut moments = Vec::new();
    // The latest time that has been released, that waits for the end of this round, and that has been seen.
    let (mut released, mut horizon, mut latest) = (0, 0, 0);
    for (index, scan) in scans.iter().enumerate() {
        let mut side_band = scan.side_band.iter().peekable();
        for (round, span) in (0..).zip(&scan.rounds) {
            if round != 0 && !has_several_files {
                released = horizon;
                horizon = latest;
            }
            if span.earliest < released {
                return None;
            }
            latest = latest.max(span.latest);
            while let Some(record) = side_band.next_if(|record| record.round == round) {
                moments.push(Moment::new(record.time.unwrap_or(released), index, record.position));
            }
        }
    }
    moments.sort();
    Some(moments)
}

/// An estimate in bytes. Each change to an address space copies one leaf of mappings, and the list of leaves.
fn history_size(scans: &[Contents]) -> u64 {
    let mut counts = HashMap::<i32, u64>::default();
    let size_of_change = |&pid: &i32| {
        let mappings = counts.entry(pid).and_modify(|count| *count += 1).or_insert(1);
        512 + 48 * mappings.isqrt() + *mappings / 8
    };
    scans.iter().flat_map(|scan| &scan.mapping_pids).map(size_of_change).sum()
}
