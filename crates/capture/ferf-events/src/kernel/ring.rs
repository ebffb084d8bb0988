//! The memory that the kernel shares with a recorder: a control page, a ring of records and
//! perhaps an AUX area (see "MMAP layout" in `perf_event_open(2)`).

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use ferf_data::sideband::{IdEntry, ShortCounter, TimeConversion};
use memmap2::{MmapOptions, MmapRaw};

use crate::sys::{self, EventFile};
use crate::target::ANY;

/// Offsets in the control page.
mod control {
    pub const CAPABILITIES: usize = 40;
    /// The counter's width, then `time_shift` and `time_mult`.
    pub const SCALE: usize = 48;
    pub const TIME_ZERO: usize = 64;
    pub const TIME_CYCLES: usize = 80;
    pub const TIME_MASK: usize = 88;
    pub const DATA_HEAD: usize = 1024;
    pub const DATA_TAIL: usize = 1032;
    pub const AUX_HEAD: usize = 1056;
    pub const AUX_TAIL: usize = 1064;
    pub const AUX_OFFSET: usize = 1072;
    pub const AUX_SIZE: usize = 1080;
}

struct Region(MmapRaw);

impl Region {
    fn map(file: &EventFile, offset: usize, size: usize, writable: bool) -> io::Result<Region> {
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(size);
        if writable { options.map_raw(&file.0) } else { options.map_raw_read_only(&file.0) }.map(Region)
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.size());
        // SAFETY: the word is aligned and inside the mapping, and the kernel accesses it whole.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
    }

    /// `length` bytes from `position` on, of the ring that takes up the region after `skip` bytes.
    ///
    /// # Safety
    ///
    /// The kernel must not write to those bytes while they are borrowed.
    unsafe fn wrapped(&self, skip: usize, position: u64, length: u64) -> [&[u8]; 2] {
        let size = self.size() - skip;
        let (from, length) = ((position % size as u64) as usize, length.min(size as u64) as usize);
        let first = length.min(size - from);
        // SAFETY: both parts lie inside the ring, and the caller vouches that they stay as they are.
        [(from, first), (0, length - first)].map(|(from, length)| unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().add(skip + from), length)
        })
    }
}

/// A second reader's view of a ring's new records. They are not given back to the kernel while it looks at them.
pub struct Preview {
    region: Arc<Region>,
    page_size: usize,
    /// How far it has read. This is never behind the ring's tail, and changes only under `reading`.
    position: AtomicU64,
    reading: Mutex<()>,
}

impl Preview {
    /// Shows the records that it has not shown before, as [`Ring::pending`] does.
    pub fn read(&self, visit: impl FnOnce([&[u8]; 2])) {
        let _reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        let start = self.position.load(Ordering::Relaxed);
        let end = self.region.word(control::DATA_HEAD).load(Ordering::Acquire);
        // SAFETY: the kernel leaves alone what lies between the tail and the head, and the tail passes `start` only after
        // `pass` has had the lock.
        visit(unsafe { self.region.wrapped(self.page_size, start, end - start) });
        self.position.store(end, Ordering::Release);
    }

    /// Gives up the records before `position`.
    fn pass(&self, position: u64) {
        if self.position.load(Ordering::Acquire) < position {
            let _reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
            self.position.fetch_max(position, Ordering::Relaxed);
        }
    }
}

pub struct Ring {
    region: Arc<Region>,
    preview: Option<Arc<Preview>>,
    page_size: usize,
    aux: Option<Region>,
    /// The tracer never waits for the reader.
    overwrites_aux: bool,
    /// The event that mapped it.
    pub place: IdEntry,
    owner: Arc<EventFile>,
    /// Whether it has only the whole copies of stacks, beside a ring for their spares and all other records.
    pub holds_copies: bool,
    /// One event for each thread that writes here, less those that have hung up.
    watched: VecDeque<(i64, Arc<EventFile>)>,
    /// The events that write to the AUX area. A CPU's ring has one for each thread that is followed.
    tracers: Vec<Arc<EventFile>>,
    /// A backward ring is overwritten until it is asked for. This is its head when it last was.
    backward_from: Option<u64>,
}

impl Ring {
    pub fn map(owner: &Arc<EventFile>, place: IdEntry, pages: usize, is_backward: bool) -> io::Result<Ring> {
        let page_size = sys::page_size();
        // Without a tail that can be moved, the kernel overwrites old records.
        let region = Region::map(owner, 0, (1 + pages) * page_size, !is_backward)?;
        let watched = VecDeque::from([(place.tid, owner.clone())]);
        Ok(Ring {
            region: Arc::new(region),
            preview: None,
            page_size,
            aux: None,
            overwrites_aux: false,
            place,
            owner: owner.clone(),
            holds_copies: false,
            watched,
            tracers: Vec::new(),
            backward_from: is_backward.then_some(0),
        })
    }

    /// Sends another event's records here.
    pub fn share(&mut self, event: &Arc<EventFile>, place: &IdEntry) -> io::Result<()> {
        // Threads come in rising order for each event, so only a new one exceeds the last.
        if place.tid != i64::from(ANY) && self.watched.back().is_some_and(|last| last.0 < place.tid) {
            self.watched.push_back((place.tid, event.clone()));
        }
        event.redirect(&self.owner)
    }

    /// The event to wait on. Any will do, since the kernel wakes the readers of all that share a ring. It hangs up when
    /// its thread and that thread's children have ended. `None` once all have.
    pub fn watched(&self) -> Option<&EventFile> {
        self.watched.front().map(|(_, event)| &**event)
    }

    /// Passes over the watched event, which has hung up.
    pub fn watch_next(&mut self) {
        self.watched.pop_front();
    }

    /// Whether any of its events follows a thread that is not known to have ended.
    pub fn follows_threads(&self) -> bool {
        self.watched.back().is_some_and(|(tid, _)| *tid != i64::from(ANY))
    }

    /// The bytes of records that it can hold.
    pub fn capacity(&self) -> usize {
        self.region.size() - self.page_size
    }

    pub fn map_aux(&mut self, pages: usize, overwrites: bool) -> io::Result<()> {
        if self.is_backward() {
            return Err(io::Error::other("a hardware trace cannot be recorded with --overwrite"));
        }
        let size = pages * self.page_size;
        self.region.word(control::AUX_OFFSET).store(self.region.size() as u64, Ordering::Relaxed);
        self.region.word(control::AUX_SIZE).store(size as u64, Ordering::Relaxed);
        self.aux = Some(Region::map(&self.owner, self.region.size(), size, !overwrites)?);
        self.overwrites_aux = overwrites;
        Ok(())
    }

    pub fn is_backward(&self) -> bool {
        self.backward_from.is_some()
    }

    /// The new records, in two parts that may split one. There are none until they fill `least` bytes.
    pub fn pending(&self, least: usize) -> [&[u8]; 2] {
        let end = self.region.word(control::DATA_HEAD).load(Ordering::Acquire);
        let start = self.region.word(control::DATA_TAIL).load(Ordering::Relaxed);
        let least = least.min(self.capacity() / 4);
        let length =
            Some(end.wrapping_sub(start)).filter(|&length| !self.is_backward() && length >= least as u64);
        // SAFETY: the kernel leaves alone what lies between the tail and the head, and moving the tail
        // takes `&mut self`.
        unsafe { self.region.wrapped(self.page_size, start, length.unwrap_or(0)) }
    }

    /// How many bytes of records wait to be read.
    pub fn waiting(&self) -> usize {
        self.pending(0).iter().map(|part| part.len()).sum()
    }

    pub fn is_half_full(&self) -> bool {
        self.waiting() > self.capacity() / 2
    }

    /// Gives the first `size` pending bytes back to the kernel.
    pub fn release(&mut self, size: usize) {
        if size > 0 {
            let tail = self.region.word(control::DATA_TAIL);
            let end = tail.load(Ordering::Relaxed) + size as u64;
            if let Some(preview) = &self.preview {
                preview.pass(end);
            }
            tail.store(end, Ordering::Release);
        }
    }

    /// The ring's second reader, which is made if it has none.
    pub fn preview(&mut self) -> Arc<Preview> {
        assert!(!self.is_backward(), "the kernel overwrites a backward ring at any time");
        let make = || Preview {
            region: self.region.clone(),
            page_size: self.page_size,
            position: self.region.word(control::DATA_TAIL).load(Ordering::Relaxed).into(),
            reading: Mutex::default(),
        };
        self.preview.get_or_insert_with(|| Arc::new(make())).clone()
    }

    /// How many of the pending bytes the second reader has seen, if there is one.
    pub fn previewed(&self) -> Option<usize> {
        let position = self.preview.as_ref()?.position.load(Ordering::Acquire);
        Some((position - self.region.word(control::DATA_TAIL).load(Ordering::Relaxed)) as usize)
    }

    /// Hands any new hardware trace to `take`, with its offset in the whole trace.
    pub fn drain_aux(&mut self, take: impl FnOnce(u64, [&[u8]; 2])) {
        let Some(aux) = self.aux.as_ref().filter(|_| !self.overwrites_aux) else { return };
        let (head, tail) = (self.region.word(control::AUX_HEAD), self.region.word(control::AUX_TAIL));
        let (end, start) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        if end != start {
            // SAFETY: as for the records, the PMU stops short of the tail.
            take(start, unsafe { aux.wrapped(0, start, end.wrapping_sub(start)) });
            tail.store(end, Ordering::Release);
        }
    }

    /// The latest `limit` bytes of an overwritten AUX area whose tracer is off, and their offset.
    pub fn snapshot_aux(&self, limit: usize) -> Option<(u64, Vec<u8>)> {
        /// No trace has this many zeros in a row.
        const UNUSED: usize = 4096;
        let aux = self.aux.as_ref().filter(|_| self.overwrites_aux)?;
        let (size, head) = (aux.size() as u64, self.region.word(control::AUX_HEAD).load(Ordering::Acquire));
        // Intel's driver starts the head again at 0, so only the end of the area tells whether it was filled.
        let mut last_words =
            (aux.size().saturating_sub(UNUSED).max(head as usize & !7)..aux.size()).step_by(8);
        let has_wrapped = last_words.any(|offset| aux.word(offset).load(Ordering::Relaxed) != 0);
        let end = if has_wrapped { head + size } else { head };
        let length = end.min(size).min(limit as u64);
        // SAFETY: a tracer that is off writes nothing.
        (length > 0).then(|| (end - length, unsafe { aux.wrapped(0, end - length, length) }.concat()))
    }

    /// Notes that `event`, which owns or shares the ring, writes to its AUX area.
    pub fn add_tracer(&mut self, event: &Arc<EventFile>) {
        self.tracers.push(event.clone());
    }

    /// The kernel switches off each tracer that finds the AUX area full. Switching one on fails only if its thread has
    /// gone.
    pub fn resume_trace(&self) {
        self.tracers.iter().for_each(|tracer| drop(tracer.set_enabled(true)));
    }

    /// Stops or resumes the kernel's writing to a backward ring.
    pub fn pause(&self, paused: bool) -> io::Result<()> {
        if self.is_backward() { self.owner.pause_output(paused) } else { Ok(()) }
    }

    /// The whole records that a paused backward ring has gained since it was last asked, oldest first.
    pub fn take_backward(&mut self) -> Vec<u8> {
        let Some(previous) = &mut self.backward_from else { return Vec::new() };
        let head = self.region.word(control::DATA_HEAD).load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        let length = std::mem::replace(previous, head).wrapping_sub(head);
        // SAFETY: the ring is paused.
        let newest_first = unsafe { self.region.wrapped(self.page_size, head, length) }.concat();
        let mut records = Vec::new();
        let mut rest = &newest_first[..];
        while let Some(record) = split_record(&mut rest) {
            records.push(record);
        }
        records.reverse();
        records.concat()
    }

    /// How the CPU's timestamps become the events' time, if the kernel says.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        let word = |offset| self.region.word(offset).load(Ordering::Relaxed);
        let capability = |bit: u32| {
            word(control::CAPABILITIES) >> if cfg!(target_endian = "big") { 63 - bit } else { bit } & 1 == 1
        };
        let [_, _, a, b, c, d, e, f] = word(control::SCALE).to_ne_bytes();
        capability(4).then(|| TimeConversion {
            shift: u16::from_ne_bytes([a, b]).into(),
            multiplier: u32::from_ne_bytes([c, d, e, f]).into(),
            zero: word(control::TIME_ZERO),
            short_counter: Some(ShortCounter {
                cycles: word(control::TIME_CYCLES),
                mask: word(control::TIME_MASK),
                has_zero: true,
                is_short: capability(5),
            }),
        })
    }
}

fn record_size(bytes: &[u8]) -> Option<usize> {
    let &[.., low, high] = bytes.first_chunk::<8>()?;
    Some(u16::from_ne_bytes([low, high]).into()).filter(|&size| size >= 8)
}

fn split_record<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..record_size(bytes)?)
}

/// Visits each record in the parts that [`Ring::pending`] gave. Records are whole words long, so the
/// end of the ring never splits a header.
pub fn each_record(parts: [&[u8]; 2], visit: impl FnMut(&[u8])) {
    each_record_joined(parts, &mut Vec::new(), visit);
}

/// The same, with a buffer in which to join the record that the end of the ring splits.
pub fn each_record_joined(
    [mut first, mut second]: [&[u8]; 2],
    joined: &mut Vec<u8>,
    mut visit: impl FnMut(&[u8]),
) {
    while let Some(record) = split_record(&mut first) {
        visit(record);
    }
    if let Some(rest) = record_size(first).and_then(|size| second.split_off(..size - first.len())) {
        joined.clear();
        joined.extend_from_slice(first);
        joined.extend_from_slice(rest);
        visit(joined);
    }
    while let Some(record) = split_record(&mut second) {
        visit(record);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::fs::FileExt;

    use ferf_data::Attr;
    use ferf_data::attr::{event_type, flag, software};
    use proptest::prelude::*;

    use super::*;

    /// A ring of one page over an ordinary file, through which the test plays the kernel.
    fn ring(is_backward: bool) -> (Ring, Arc<EventFile>, u64) {
        let page = sys::page_size() as u64;
        let file = Arc::new(EventFile(tempfile::tempfile().unwrap()));
        file.0.set_len(3 * page).unwrap();
        let place = IdEntry { id: 1, index: 0, cpu: 0, tid: -1, guest: None };
        (Ring::map(&file, place, 1, is_backward).unwrap(), file, page)
    }

    fn put(file: &EventFile, ring_at: u64, position: u64, bytes: &[u8], head_at: usize, head: u64) {
        let page = sys::page_size() as u64;
        for (at, byte) in (0..).zip(bytes) {
            file.0.write_all_at(&[*byte], ring_at + position.wrapping_add(at) % page).unwrap();
        }
        file.0.write_all_at(&head.to_ne_bytes(), head_at as u64).unwrap();
    }

    fn record(number: usize, words: u16) -> Vec<u8> {
        let mut record = vec![number as u8; 8 * usize::from(words)];
        record[6..8].copy_from_slice(&(8 * words).to_ne_bytes());
        record
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::seeded() })]

        #[test]
        fn records_come_out_whole_and_in_order(rounds in prop::collection::vec(prop::collection::vec(1..60u16, 0..8), 12)) {
            let (mut ring, file, page) = ring(false);
            let mut head = 0;
            for round in rounds {
                let written: Vec<_> = round.iter().enumerate().map(|(number, &words)| record(number, words)).collect();
                let bytes = written.concat();
                put(&file, page, head, &bytes, control::DATA_HEAD, head + bytes.len() as u64);
                head += bytes.len() as u64;
                let mut read = Vec::new();
                each_record(ring.pending(0), |record| read.push(record.to_vec()));
                ring.release(bytes.len());
                prop_assert_eq!(read, written);
            }
        }

        #[test]
        fn a_backward_ring_gives_its_newest_records_once(sizes in prop::collection::vec(1..60u16, 0..40)) {
            let (mut ring, file, page) = ring(true);
            let mut records: Vec<_> = sizes.iter().enumerate().map(|(number, &words)| record(number, words)).collect();
            let mut head = 0u64;
            for record in &records {
                head = head.wrapping_sub(record.len() as u64);
                put(&file, page, head, record, control::DATA_HEAD, head);
            }
            while records.concat().len() as u64 > page {
                records.remove(0);
            }
            prop_assert_eq!(ring.take_backward(), records.concat());
            prop_assert!(ring.take_backward().is_empty());
        }
    }

    #[test]
    fn an_aux_area_is_drained_across_its_end() {
        let (mut ring, file, page) = ring(false);
        ring.map_aux(1, false).unwrap();
        assert_eq!(ring.region.word(control::AUX_OFFSET).load(Ordering::Relaxed), 2 * page);
        let mut pieces = Vec::new();
        for (position, bytes) in [(0, vec![1; page as usize - 2]), (page - 2, b"trace".to_vec())] {
            put(&file, 2 * page, position, &bytes, control::AUX_HEAD, position + bytes.len() as u64);
            ring.drain_aux(|offset, parts| pieces.push((offset, parts.concat())));
            assert_eq!(pieces.pop(), Some((position, bytes)));
        }
        ring.drain_aux(|_, _| panic!("nothing is new"));
    }

    /// Clocks of this thread stand in for the tracers of several: one that is on counts.
    #[test]
    fn every_tracer_of_a_ring_is_resumed() {
        let Some(()) = ferf_testkit::root() else { return };
        let (kind, config) = (event_type::SOFTWARE, software::TASK_CLOCK);
        let clock = Attr { kind, config, flags: flag::DISABLED, ..Attr::default() };
        let events = [(); 4].map(|()| Arc::new(sys::open_event(&clock, 0, ANY, None, 0).unwrap()));
        let (mut ring, ..) = ring(false);
        events[..3].iter().for_each(|event| ring.add_tracer(event));
        ring.resume_trace();
        let has_counted = |event: Arc<EventFile>| {
            let mut count = [0; 8];
            (&event.0).read_exact(&mut count).unwrap();
            count != [0; 8]
        };
        assert_eq!(events.map(has_counted), [true, true, true, false]);
    }

    #[test]
    fn a_snapshot_is_the_latest_of_the_trace() {
        let (mut ring, file, page) = ring(false);
        ring.map_aux(1, true).unwrap();
        assert_eq!(ring.snapshot_aux(usize::MAX), None);
        let trace = Vec::from_iter((0..page + 100).map(|at| (at % 251) as u8 + 1));
        put(&file, 2 * page, 0, &trace[..40], control::AUX_HEAD, 40);
        assert_eq!(ring.snapshot_aux(usize::MAX), Some((0, trace[..40].to_vec())));
        for head in [100, page + 100] {
            put(&file, 2 * page, 0, &trace, control::AUX_HEAD, head);
            assert_eq!(ring.snapshot_aux(usize::MAX), Some((100, trace[100..].to_vec())));
            assert_eq!(ring.snapshot_aux(200), Some((page - 100, trace[trace.len() - 200..].to_vec())));
        }
        ring.drain_aux(|_, _| panic!("it is kept only when asked for"));
    }
}
