//! The latest part of a recording that has no end.
//!
//! A [`Window`] keeps the last minute of records in slices, each with the state of the machine at its start. Any
//! number of sessions can replay them, and all share the binaries that earlier ones have read. Nothing else is
//! remembered, so memory does not grow with time or with the processes that come and go.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferf_data::sideband::Body;
use ferf_data::{CpuMode, Endian, Header, Losses, Malformed, Record, Records, kind, misc};
use ferf_machine::{Dso, Machine, Threads, World};
use ferf_symbols::{FirstMapping, JitDump, Search};

use crate::{Options, Session};

const SPAN: Duration = Duration::from_secs(60);
const SLICE_SPAN: Duration = Duration::from_secs(1);
/// On a large or busy machine, this makes the window shorter than [`SPAN`].
const MOST_BYTES: usize = 256 << 20;

/// How many samples have come, in all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Traffic {
    pub samples: u64,
    pub in_kernel: u64,
    /// Those whose address has no skid.
    pub exact: u64,
    /// Those that the kernel had no room for, or did not take because it throttled the event.
    pub lost: u64,
}

struct Slice {
    world: Arc<World>,
    threads: Threads,
    began: Instant,
    /// When its last record came.
    ended: Instant,
    side_band: Vec<u8>,
    samples: Vec<u8>,
    /// Where each sample starts in `samples`.
    starts: Vec<usize>,
    /// Keeps what its records mapped, and so the symbols, after the processes have gone.
    mapped: Vec<Arc<Dso>>,
}

/// The last minute of a recording in the pipe form.
pub struct Window {
    /// As it is after every closed slice.
    machine: Machine,
    endian: Endian,
    /// Whether the recorder has described what existed before it.
    has_begun: bool,
    closed: VecDeque<Slice>,
    open: Option<Slice>,
    losses: Losses,
    pub traffic: Traffic,
}

impl Window {
    /// `header` is that of a pipe which has just been opened.
    pub fn new(header: Header, search: Search) -> Result<Window, Malformed> {
        Ok(Window {
            endian: header.endian,
            machine: Machine::new(header, search)?,
            has_begun: false,
            closed: VecDeque::new(),
            open: None,
            losses: Losses::default(),
            traffic: Traffic::default(),
        })
    }

    /// Takes in the next record, which came at `now`.
    pub fn add(&mut self, record: &Record, payload: &[u8], now: Instant) -> Result<(), Malformed> {
        if Header::is_changed_by(record.kind) {
            return self.machine.absorb(record, payload);
        }
        // A dump would be read while it is still empty, and kept for ever.
        let is_mapping = matches!(record.kind, kind::MMAP | kind::MMAP2);
        if is_mapping
            && matches!(record.sideband(None)?, Body::Mmap(map) if JitDump::is_announced_by(map.path))
        {
            return Ok(());
        }
        if !self.has_begun {
            self.has_begun = record.kind == kind::FINISHED_INIT;
            return self.apply(record).map(drop);
        }
        if !record.is_from_kernel() {
            return Ok(());
        }
        if self.open.as_ref().is_some_and(|slice| now - slice.began >= SLICE_SPAN) {
            self.close(now)?;
        }
        let slice = self.open.get_or_insert_with(|| Slice {
            world: self.machine.world.clone(),
            threads: self.machine.threads.clone(),
            began: now,
            ended: now,
            side_band: Vec::new(),
            samples: Vec::new(),
            starts: Vec::new(),
            mapped: Vec::new(),
        });
        slice.ended = now;
        if record.kind == kind::SAMPLE {
            slice.starts.push(slice.samples.len());
            slice.samples.extend(record.bytes());
            self.traffic.samples += 1;
            self.traffic.in_kernel += u64::from(record.cpu_mode() == CpuMode::Kernel);
            self.traffic.exact += u64::from(record.misc & misc::EXACT_IP != 0);
        } else {
            slice.side_band.extend(record.bytes());
        }
        Ok(())
    }

    /// Returns the binary, if the record maps one.
    fn apply(&mut self, record: &Record) -> Result<Option<Arc<Dso>>, Malformed> {
        let machine = &mut self.machine;
        let events = &machine.world.header.events;
        let index = if record.is_from_kernel() { events.index_of(record)? } else { None };
        let attr = index.map(|index| &events[index].attr);
        let body = record.sideband(attr)?;
        self.losses.note(record, &body, attr);
        self.traffic.lost = self.losses.total(self.traffic.samples).lost;
        machine.apply(record, &body);
        match &body {
            Body::Exit(task) => machine.threads.exit_now(task.tid),
            Body::Mmap(mmap) if record.cpu_mode() == CpuMode::User => {
                let first = FirstMapping { pid: mmap.pid, ..FirstMapping::default() };
                return Ok(Some(machine.dsos.mapped(mmap, first).0));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Ends the open slice, so that replays have its records, and forgets the slices that are too old.
    pub fn close(&mut self, now: Instant) -> Result<(), Malformed> {
        if let Some(mut slice) = self.open.take() {
            let (header, mut rest) = (self.machine.world.header.clone(), &slice.side_band[..]);
            let mut records = Vec::new();
            while let Some(record) = Record::parse(rest, self.endian) {
                rest = &rest[record.bytes().len()..];
                let event = header.events.index_of(&record)?.and_then(|index| header.events.get(index));
                records.push((event.map_or(Ok(0), |event| event.time(&record))?, record));
            }
            // The CPUs' buffers are drained one after another.
            records.sort_by_key(|(time, _)| *time);
            for (_, record) in records {
                slice.mapped.extend(self.apply(&record)?);
            }
            slice.mapped.sort_by_key(|dso| dso.id);
            slice.mapped.dedup_by_key(|dso| dso.id);
            slice.samples.shrink_to_fit();
            self.closed.push_back(slice);
        }
        while self.closed.front().is_some_and(|oldest| now - oldest.ended > SPAN) || self.size() > MOST_BYTES
        {
            self.closed.pop_front();
        }
        self.machine.dsos.forget_unmapped(|_| true);
        Ok(())
    }

    /// The bytes of the records that it keeps.
    pub fn size(&self) -> usize {
        self.closed.iter().map(|slice| slice.samples.len() + slice.side_band.len()).sum()
    }

    /// A session over the closed slices, which starts from the machine as it was before them.
    ///
    /// `weight` says, from 0 to 1, what share to keep of the samples of each age. If that leaves more than
    /// `most_samples`, all ages are thinned alike. `is_wanted` chooses among privilege levels.
    pub fn replay(
        &self,
        options: Options,
        now: Instant,
        weight: impl Fn(Duration) -> f64,
        most_samples: usize,
        is_wanted: impl Fn(CpuMode) -> bool,
    ) -> Result<Session, Malformed> {
        let weighed = self.closed.iter().map(|slice| (slice, weight(now - slice.ended)));
        let weighed = Vec::from_iter(weighed.skip_while(|(_, weight)| *weight == 0.0));
        let total: f64 = weighed.iter().map(|(slice, weight)| slice.starts.len() as f64 * weight).sum();
        let thinning = (most_samples as f64 / total.max(1.0)).min(1.0);

        let mut records = Vec::new();
        for (slice, weight) in &weighed {
            records.extend(&slice.side_band);
            // Multiples of the golden ratio spread the chosen samples evenly, and a smaller share is part of a
            // larger one, so the figures do not flicker.
            let threshold = (weight * thinning * u64::MAX as f64) as u64;
            let is_chosen = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= threshold;
            for (_, &start) in (1..).zip(&slice.starts).filter(|(number, _)| is_chosen(*number)) {
                let sample = Record::parse(&slice.samples[start..], self.endian);
                if let Some(sample) = sample.filter(|sample| is_wanted(sample.cpu_mode())) {
                    records.extend(sample.bytes());
                }
            }
        }
        let (world, threads) = match weighed.first() {
            Some((slice, _)) => (&slice.world, &slice.threads),
            None => (&self.machine.world, &self.machine.threads),
        };
        let mut machine = Machine::new(Header::default(), options.search.clone())?;
        machine.world = world.clone();
        machine.threads = threads.clone();
        machine.dsos = self.machine.dsos.clone();
        machine.renew_jit_maps();
        let records = Records::in_memory("the latest samples".as_ref(), records, self.endian);
        Ok(Session { records, machine, options, filter: Arc::default() })
    }
}

#[cfg(test)]
mod tests {
    use ferf_data::Recording;
    use ferf_testkit::recording::{Event, Recording as Built, USER, at};

    use super::*;

    /// Ten samples a second for `seconds`. Returns the window and the time at the end.
    fn filled(seconds: u64) -> (Window, Instant) {
        let mut built = Built::new(&[Event::default()], false);
        (1..=10 * seconds).for_each(|time| _ = built.sample(USER, at(7, time), 0x1000, |fields| fields));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, built.file()).unwrap();
        let Recording { header, mut records, .. } = Recording::open(file.path()).unwrap();
        let (mut window, mut now) = (Window::new(header, Search::default()).unwrap(), Instant::now());
        window.has_begun = true;
        while let Some(found) = records.next_record().unwrap() {
            now += Duration::from_millis(100);
            window.add(&found.record, found.payload, now).unwrap();
        }
        window.close(now).unwrap();
        (window, now)
    }

    #[test]
    fn ten_minutes_take_no_more_room_than_two() {
        assert_eq!(filled(600).0.size(), filled(120).0.size());
    }

    #[test]
    fn a_replay_keeps_the_share_that_is_asked_for() {
        let (window, now) = filled(50);
        let kept = |weight: f64, most| {
            let session = window.replay(Options::default(), now, |_| weight, most, |_| true).unwrap();
            session.for_each_sample(|_, _, _| {}).unwrap().count(kind::SAMPLE)
        };
        assert_eq!([kept(1.0, 999), kept(0.5, 999), kept(1.0, 250), kept(0.0, 999)], [500, 250, 250, 0]);
    }
}
