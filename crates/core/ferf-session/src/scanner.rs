//! Finds a file's records on every core.
//!
//! Where the first record of a slice starts is known only from the slice before. So each thread guesses it, and walks
//! the records from there. [`Scanner::next`] hands out the slices in order, and scans again where the guess was wrong.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ferf_data::{Header, Record, Records, Slice};

use crate::parallel::in_parallel;
use crate::pipeline::lock;

/// Large enough to outweigh the guess, and small enough that its records are still in the cache when they are rendered.
pub(crate) const SLICE_SIZE: usize = 1 << 20;

/// What is noted of the records of one slice.
pub(crate) trait Notes: Send {
    fn new() -> Self;

    /// `None` ends the scan before this record.
    fn add(&mut self, record: &Record, position: u32, header: &Header) -> Option<()>;
}

/// The records that start in one slice.
pub(crate) struct Scan<N> {
    /// The position of the first record.
    pub start: u32,
    /// The position after the last record that was noted.
    pub end: u32,
    pub notes: N,
}

impl<N: Notes> Scan<N> {
    fn of(slice: &Slice, start: u32, header: &Header) -> Scan<N> {
        let mut scan = Scan { start, end: start, notes: N::new() };
        while scan.end < slice.length
            && let Some(record) = slice.record(scan.end)
            && scan.notes.add(&record, scan.end, header).is_some()
        {
            scan.end += record.bytes().len() as u32;
        }
        scan
    }

    /// Where the first record of the next slice starts. `None` if the scan ended early.
    pub fn next_start(&self, slice: &Slice) -> Option<u32> {
        self.end.checked_sub(slice.length)
    }
}

/// The answer of [`Scanner::next`].
pub(crate) enum Next<N> {
    Ready(Slice, Scan<N>),
    /// The caller should first let go of its locks and call [`Scanner::scan_ahead`].
    NotYet,
    End,
}

struct Slot<N> {
    /// `None` once it has been handed out.
    slice: Option<Slice>,
    scan: Option<Scan<N>>,
}

pub(crate) struct Scanner<N> {
    header: Arc<Header>,
    slots: Vec<Mutex<Slot<N>>>,
    /// How many slices have been given to a thread to scan.
    claimed: AtomicUsize,
    /// How many slices have been handed out.
    taken: AtomicUsize,
    /// How far `claimed` may be ahead of `taken`.
    lead: usize,
    pub has_several_files: bool,
}

impl<N: Notes> Scanner<N> {
    /// `None` unless the records are those of whole, mapped files.
    pub fn new(records: &Records, header: &Arc<Header>, jobs: usize) -> Option<Scanner<N>> {
        header.file.as_ref()?;
        let slices = records.slices(SLICE_SIZE)?;
        Some(Scanner {
            header: header.clone(),
            has_several_files: slices.iter().skip(1).any(|slice| slice.is_first_of_file),
            slots: slices
                .into_iter()
                .map(|slice| Mutex::new(Slot { slice: Some(slice), scan: None }))
                .collect(),
            claimed: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            lead: jobs + 1,
        })
    }

    /// Scans a slice from `start`, or else from a guess, unless that has been done. Returns [`Scan::next_start`].
    fn scan(&self, index: usize, start: Option<u32>) -> Option<u32> {
        let slot = &mut *lock(&self.slots[index]);
        let slice = slot.slice.as_ref()?;
        let start = start.unwrap_or_else(|| slice.guess_start());
        slot.scan.take_if(|scan| scan.start != start);
        slot.scan.get_or_insert_with(|| Scan::of(slice, start, &self.header)).next_start(slice)
    }

    fn is_wanted(&self, index: usize) -> bool {
        index < self.slots.len() && index < self.taken.load(Ordering::Relaxed) + self.lead
    }

    /// Scans one slice, if it will soon be asked for.
    #[inline]
    pub fn scan_ahead(&self) {
        let claim = |index| self.is_wanted(index).then_some(index + 1);
        if let Ok(index) = self.claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) {
            self.scan(index, None);
        }
    }

    /// Scans every slice at once, and returns the threads' time. `None` if the scan of the first slice ends early.
    pub fn scan_all(&self, jobs: usize) -> Option<Duration> {
        self.stop();
        self.slots.first()?;
        // A compressed file or a hardware trace shows at once.
        self.scan(0, Some(0))?;
        let timed_scan = |index, start| {
            let began = Instant::now();
            (self.scan(index, start), began.elapsed())
        };
        let guessed = in_parallel(self.slots.len(), jobs, |index| timed_scan(index, None));
        // Copies of stacks hold what looks like records. A wrong guess mostly follows a right one, whose end is the start.
        let corrected =
            in_parallel(self.slots.len() - 1, jobs, |index| timed_scan(index + 1, guessed[index].0));
        Some(guessed.iter().chain(&corrected).map(|(_, time)| *time).sum())
    }

    /// The next slice, whose first record is known to be at `start`.
    pub fn next(&self, start: u32) -> Next<N> {
        let index = self.taken.load(Ordering::Relaxed);
        let Some(slot) = self.slots.get(index) else { return Next::End };
        let is_ready = slot.try_lock().is_ok_and(|slot| slot.scan.is_some());
        if !is_ready && self.is_wanted(self.claimed.load(Ordering::Relaxed)) {
            return Next::NotYet;
        }
        let Slot { slice, scan } = std::mem::replace(&mut *lock(slot), Slot { slice: None, scan: None });
        let Some(slice) = slice else { return Next::End };
        self.taken.store(index + 1, Ordering::Relaxed);
        let scan = match scan {
            Some(scan) if scan.start == start => scan,
            _ => Scan::of(&slice, start, &self.header),
        };
        Next::Ready(slice, scan)
    }

    /// Has [`Scanner::scan_ahead`] do nothing from now on.
    pub fn stop(&self) {
        self.claimed.store(self.slots.len(), Ordering::Relaxed);
    }
}
