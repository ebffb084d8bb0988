//! Finds a file's records on every core, a few slices ahead of the timeline.
//!
//! Reading a record for the first time is most of what putting it in order costs. So threads do that between their
//! batches, and the timeline sorts what they found without touching a sample's bytes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ferf_data::{CpuMode, Header, Record, Records, Slice, kind};

use crate::pipeline::lock;

/// Its records are still in the cache when they are rendered.
const SLICE_SIZE: usize = 1 << 20;

/// What the timeline needs of a sample that it has not read.
#[derive(Clone, Copy)]
pub(crate) struct Glimpse {
    pub tid: i32,
    pub event: u16,
    /// The record's length in bytes. It is 0 for a record that the timeline must read itself.
    pub size: u16,
}

impl Glimpse {
    pub const NONE: Glimpse = Glimpse { tid: 0, event: 0, size: 0 };

    /// With its time. `None` unless it is a well-formed sample of a known event, taken on the host.
    #[inline(always)]
    fn of(record: &Record, header: &Header) -> Option<(u64, Glimpse)> {
        let size = record.bytes().len();
        let is_of_host = matches!(record.cpu_mode(), CpuMode::Kernel | CpuMode::User);
        if record.kind != kind::SAMPLE || size % 8 != 0 || !is_of_host {
            return None;
        }
        let index = header.events.index_of(record).ok()??;
        let event = &header.events[index];
        let time = event.time(record).ok().filter(|&time| time != 0 && time != u64::MAX)?;
        Some((
            time,
            Glimpse { tid: event.pid_and_tid(record).ok()?.1, event: index as u16, size: size as u16 },
        ))
    }
}

/// One record of a slice.
pub(super) struct Sighting {
    /// 0 without a glimpse.
    pub time: u64,
    pub position: u32,
    pub glimpse: Glimpse,
}

/// The records that start in one slice, in the file's order.
pub(super) struct Scan {
    start: u32,
    /// The position after the last of them. If that is within the slice, the record there needs the ordinary reader.
    pub end: u32,
    pub sightings: Vec<Sighting>,
}

impl Scan {
    fn of(slice: &Slice, start: u32, header: &Header) -> Scan {
        const USUAL_RECORD: usize = 96;
        let mut scan = Scan { start, end: start, sightings: Vec::with_capacity(SLICE_SIZE / USUAL_RECORD) };
        while scan.end < slice.length
            && let Some(record) = slice.record(scan.end)
            && !matches!(
                record.kind,
                kind::TRACING_DATA | kind::AUXTRACE | kind::COMPRESSED | kind::COMPRESSED2
            )
        {
            let (time, glimpse) = Glimpse::of(&record, header).unwrap_or((0, Glimpse::NONE));
            scan.sightings.push(Sighting { time, position: scan.end, glimpse });
            scan.end += record.bytes().len() as u32;
        }
        scan
    }
}

/// What the timeline gets when it asks for the next slice.
pub(super) enum Report {
    Ready(Slice, Scan),
    /// There is scouting to do, which is better done without the timeline.
    NotYet,
    End,
}

pub(crate) struct Scouts {
    header: Arc<Header>,
    /// Each slice with its scan, once it has one. The timeline takes both out.
    slots: Vec<Mutex<(Option<Slice>, Option<Scan>)>>,
    /// How many slices have been given to a thread, and how many the timeline has taken.
    claimed: AtomicUsize,
    taken: AtomicUsize,
    /// How many slices the first count may be ahead of the second.
    lead: usize,
}

impl Scouts {
    /// `None` unless the records are those of one whole file.
    pub(super) fn new(records: &Records, header: &Arc<Header>, jobs: usize) -> Option<Scouts> {
        let slices = records.slices(SLICE_SIZE).filter(|_| header.file.is_some())?;
        slices.iter().skip(1).all(|slice| !slice.is_first_of_file).then(|| Scouts {
            header: header.clone(),
            slots: slices.into_iter().map(|slice| Mutex::new((Some(slice), None))).collect(),
            claimed: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            lead: jobs + 1,
        })
    }

    fn is_wanted(&self, index: usize) -> bool {
        index < self.slots.len() && index < self.taken.load(Ordering::Relaxed) + self.lead
    }

    /// Scans one slice, if the timeline will soon need it.
    #[inline]
    pub fn scout(&self) {
        let claim = |index| self.is_wanted(index).then_some(index + 1);
        if let Ok(index) = self.claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            let (slice, scan) = &mut *lock(&self.slots[index]);
            *scan = slice.as_ref().map(|slice| Scan::of(slice, slice.guess_start(), &self.header));
        }
    }

    /// The next slice, whose first record is known to be at `start`.
    pub(super) fn next(&self, start: u32) -> Report {
        let index = self.taken.load(Ordering::Relaxed);
        let Some(slot) = self.slots.get(index) else { return Report::End };
        let is_ready = slot.try_lock().is_ok_and(|slot| slot.1.is_some());
        if !is_ready && self.is_wanted(self.claimed.load(Ordering::Relaxed)) {
            return Report::NotYet;
        }
        let (Some(slice), guess) = std::mem::take(&mut *lock(slot)) else { return Report::End };
        self.taken.store(index + 1, Ordering::Relaxed);
        let scan = guess.filter(|scan| scan.start == start);
        let scan = scan.unwrap_or_else(|| Scan::of(&slice, start, &self.header));
        Report::Ready(slice, scan)
    }

    /// Leaves the rest of the file to the ordinary reader.
    pub(super) fn stop(&self) {
        self.claimed.store(self.slots.len(), Ordering::Relaxed);
    }
}
