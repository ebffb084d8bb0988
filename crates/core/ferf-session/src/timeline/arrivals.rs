//! Reads records, checks them, and hands them on in perf's order.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::attr::flag;
use ferf_data::feature::id;
use ferf_data::{Chunk, Error, Found, Header, Malformed, Record, Records, Slice, Warning, kind};
use ferf_machine::Machine;

use super::ahead::{ReadAhead, Run, Step};
use super::budget::Budget;
use super::headers::{RecordHeader, RecordHeaders, SampleHeader};
use super::held::{HeldChunks, Key};
use super::merge::Merge;
use crate::item::Origin;
use crate::options::Options;
use crate::order::RoundQueue;
use crate::scanner::{Next, Scan, Scanner};
use crate::summary::Summary;

pub(super) enum Arrival<'a> {
    Record {
        chunk: &'a Arc<Chunk>,
        origin: Origin,
    },
    /// A pipe is open but has nothing just now, or the scanner has yet to find more.
    Waiting,
    End,
}

/// How far the timeline has come in what the scanner finds.
struct Scanned {
    scanner: Arc<Scanner<RecordHeaders>>,
    /// The slice in hand, and how many of its records have been taken in.
    current: Option<(Slice, Scan<RecordHeaders>, usize)>,
}

pub(super) struct Arrivals {
    ahead: Arc<ReadAhead>,
    /// The run in hand, and how many of its records have been taken in.
    run: Option<(Run, usize)>,
    /// Reads in place of `ahead`, when the records come from several files.
    merge: Option<Merge>,
    /// Reads in place of `ahead`, up to the first record that the scanner cannot handle.
    scanned: Option<Scanned>,
    /// What was found missing on opening. More counts only once the timeline has come to the end.
    first_warnings: Vec<Warning>,
    has_read_all: bool,
    waiting: Waiting,
    has_times: bool,
    is_reading: bool,
}

/// The records that have been read and not yet handed on.
struct Waiting {
    queue: RoundQueue<Key>,
    held: HeldChunks,
    budget: Budget,
    /// How many samples had been read when the header last changed.
    samples_at_change: u64,
    /// The records that do not wait their turn. A round marker goes before what it releases.
    unqueued: VecDeque<Key>,
    is_ordered: bool,
    /// False where several files are merged, since a marker speaks only for its own.
    follows_rounds: bool,
}

impl Arrivals {
    pub fn new(records: Records, header: &Arc<Header>, options: &Options) -> Arrivals {
        // Without `sample_id_all` only samples have times, and sorting them would part them from their
        // mappings. A pipe does not say so in advance, and is sorted all the same.
        let has_times = header.events.first().is_none_or(|event| event.attr.has(flag::SAMPLE_ID_ALL));
        let is_ordered = options.is_ordered && has_times;
        let merge = is_ordered.then(|| Merge::new(&records, header, options.jobs.get())).flatten();
        let waiting = Waiting {
            queue: RoundQueue::new(),
            held: HeldChunks::default(),
            budget: Budget::default(),
            samples_at_change: 0,
            unqueued: VecDeque::new(),
            is_ordered,
            follows_rounds: merge.is_none(),
        };
        let is_scanned = is_ordered && merge.is_none() && !header.features.has(id::AUXTRACE);
        let mut scanned = None;
        if is_scanned
            && let Some(scanner) = Scanner::new(&records, header, options.jobs.get())
            && !scanner.has_several_files
        {
            scanned = Some(Scanned { scanner: Arc::new(scanner), current: None });
        }
        Arrivals {
            first_warnings: records.warnings().to_vec(),
            has_read_all: false,
            ahead: Arc::new(ReadAhead::new(records)),
            run: None,
            merge,
            scanned,
            waiting,
            has_times,
            is_reading: true,
        }
    }

    pub fn ahead(&self) -> Arc<ReadAhead> {
        self.ahead.clone()
    }

    pub fn scanner(&self) -> Option<Arc<Scanner<RecordHeaders>>> {
        self.scanned.as_ref().map(|scanned| scanned.scanner.clone())
    }

    /// Hands on the samples that are next and earlier than `limit`, unread, for as long as `take` can do with the header
    /// of each.
    #[inline(always)]
    pub fn pass_on_unread(
        &mut self,
        limit: u64,
        mut take: impl FnMut(&Arc<Chunk>, u32, SampleHeader) -> bool,
    ) {
        let Waiting { queue, held, unqueued, .. } = &mut self.waiting;
        if !unqueued.is_empty() {
            return;
        }
        held.release_spent();
        queue.pop_while(|time, &key| {
            time < limit
                && key.sample.size != 0
                && held.take_if(key, |chunk| take(chunk, key.position, key.sample))
        });
    }

    #[inline(always)]
    pub fn next(
        &mut self,
        machine: &mut Machine,
        summary: &mut Summary,
        may_wait: bool,
    ) -> Result<Arrival<'_>, Error> {
        loop {
            self.waiting.held.release_spent();
            let Some(key) = self.waiting.unqueued.pop_front().or_else(|| self.waiting.queue.pop()) else {
                if !self.is_reading {
                    return Ok(Arrival::End);
                }
                if !self.read_on(machine, summary, may_wait)? {
                    return Ok(Arrival::Waiting);
                }
                continue;
            };
            if let Some(&soon) = self.waiting.queue.peek(8) {
                self.waiting.held.prefetch(soon);
            }
            let chunk = self.waiting.held.take(key);
            let record = chunk.record(key.position)?;
            let event = if record.is_from_kernel() {
                machine
                    .world
                    .header
                    .events
                    .index_of(&record)
                    .map_err(|fault| chunk.error(key.position, fault))?
            } else {
                None
            };
            let origin = Origin { position: key.position, event: event.map(|index| index as u16) };
            return Ok(Arrival::Record { chunk, origin });
        }
    }

    /// Queues records up to the first that does not wait. Returns false if there is nothing to read just now.
    #[inline(never)]
    fn read_on(
        &mut self,
        machine: &mut Machine,
        summary: &mut Summary,
        may_wait: bool,
    ) -> Result<bool, Error> {
        if let Some(merge) = &mut self.merge {
            let Some(_) = merge.floor() else {
                let fault = merge.fault.take();
                self.stop_reading();
                return fault.map_or(Ok(true), Err);
            };
            for run in merge.read_wave() {
                run.records()
                    .try_for_each(|found| self.waiting.take_in(&found?, machine, summary).map(drop))?;
            }
            self.waiting.queue.release_before(merge.floor().unwrap_or(u64::MAX));
            return Ok(true);
        }
        while let Some(Scanned { scanner, current }) = &mut self.scanned {
            let mut start = 0;
            if let Some((slice, scan, done)) = current {
                if self.waiting.take_in_all(&slice.chunk, &scan.notes, done, machine, summary)? {
                    return Ok(true);
                }
                let Some(next_start) = scan.next_start(slice).filter(|_| !slice.is_last_of_file) else {
                    scanner.stop();
                    self.ahead.with_records(|records| records.skip_to(slice.chunk.file_offset(scan.end)));
                    self.scanned = None;
                    break;
                };
                start = next_start;
            }
            match scanner.next(start) {
                Next::Ready(slice, scan) => *current = Some((slice, scan, 0)),
                Next::NotYet => return Ok(false),
                Next::End => self.scanned = None,
            }
        }
        loop {
            if let Some((run, done)) = &mut self.run {
                let is_stale = |header| !Arc::ptr_eq(header, &machine.world.header);
                if run.header.as_ref().map_or(*done == 0, is_stale) {
                    read_samples_again(run, *done, &machine.world.header, &self.ahead)?;
                }
                if self.waiting.take_in_all(&run.chunk, &run.records, done, machine, summary)? {
                    return Ok(true);
                }
                self.run = None;
            }
            match self.ahead.next(may_wait) {
                Step::Run(run) => self.run = Some((run, 0)),
                Step::Waiting => return Ok(false),
                Step::Failed(error) => return Err(error),
                Step::End => {
                    self.has_read_all = true;
                    self.stop_reading();
                    return Ok(true);
                }
            }
        }
    }

    /// Puts the records from here on in time order, whatever was asked for: a trace cannot be decoded otherwise.
    pub fn insist_on_order(&mut self) {
        self.waiting.is_ordered = self.has_times;
    }

    /// Releases all that waits.
    pub fn stop_reading(&mut self) {
        self.is_reading = false;
        self.waiting.queue.end_input();
    }

    pub fn report(&self, summary: &mut Summary) {
        summary.late_records = self.waiting.queue.late;
        if !self.has_read_all {
            summary.warnings.extend_from_slice(&self.first_warnings);
        }
        let mut add = |records: &Records| {
            for (kind, count) in records.compressed_counts() {
                summary.counts[kind as usize] += count;
            }
            summary.warnings.extend_from_slice(records.warnings());
        };
        if self.has_read_all {
            self.ahead.with_records(|records| add(records));
        }
        self.merge.iter().flat_map(Merge::files).for_each(|records| add(&records));
    }
}

/// Reads a run's samples by `header`, from its `done`th record on. If there are any, later runs are read by it too.
#[cold]
fn read_samples_again(
    run: &mut Run,
    done: usize,
    header: &Arc<Header>,
    ahead: &ReadAhead,
) -> Result<(), Error> {
    for noted in &mut run.records[done..] {
        *noted = RecordHeader::of(&run.chunk.record(noted.position)?, noted.position, header);
    }
    run.header = None;
    // Whoever holds a header has it copied at each change, so it is not held for a run without samples.
    if run.records.iter().any(|noted| noted.sample.size != 0) {
        run.header = Some(header.clone());
        ahead.use_header(header);
    }
    Ok(())
}

impl Waiting {
    /// Takes in a chunk's records from the `done`th on. Returns whether it stopped at one that is to be handed on at once.
    fn take_in_all(
        &mut self,
        chunk: &Arc<Chunk>,
        records: &[RecordHeader],
        done: &mut usize,
        machine: &mut Machine,
        summary: &mut Summary,
    ) -> Result<bool, Error> {
        for header in &records[*done..] {
            let position = header.position;
            *done += 1;
            if header.sample.size != 0 && self.is_ordered {
                summary.counts[kind::SAMPLE as usize] += 1;
                self.enqueue(header.time, chunk, position, header.sample)?;
                continue;
            }
            let found =
                Found { record: chunk.record(position)?, payload: chunk.payload(position), chunk, position };
            if self.take_in(&found, machine, summary)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn enqueue(
        &mut self,
        time: u64,
        chunk: &Arc<Chunk>,
        position: u32,
        sample: SampleHeader,
    ) -> Result<(), Error> {
        self.queue.push(time, self.held.hold(chunk, position, sample));
        if chunk.packed_size().is_some() {
            self.budget.add_unpacked_record(&self.held).map_err(|cause| chunk.refusal(cause))?;
        }
        Ok(())
    }

    /// Checks and counts a record, and queues it. Returns whether it is to be handed on at once.
    #[inline(always)]
    fn take_in(
        &mut self,
        found: &Found,
        machine: &mut Machine,
        summary: &mut Summary,
    ) -> Result<bool, Error> {
        let record = &found.record;
        let fail = |fault| found.chunk.error(found.position, fault);
        if record.kind != kind::SAMPLE || record.bytes().len() % 8 != 0 {
            check(record).map_err(fail)?;
        }
        summary.counts[record.kind as usize] += 1;
        if record.kind != kind::SAMPLE && kind::name(record.kind).is_none() {
            return Ok(false);
        }

        if record.is_from_kernel() {
            let events = &machine.world.header.events;
            let Some(event) = events.index_of(record).map_err(fail)? else {
                summary.unknown_ids += 1;
                return Ok(false);
            };
            let time = events[event].time(record).map_err(fail)?;
            // What the recorder made up for things that already existed has time 0, and goes first.
            if self.is_ordered && time != 0 && time != u64::MAX {
                self.enqueue(time, found.chunk, found.position, SampleHeader::NONE)?;
                return Ok(false);
            }
        } else if record.kind == kind::FINISHED_ROUND && self.follows_rounds {
            self.queue.end_round();
        } else if Header::is_changed_by(record.kind) {
            let samples = summary.count(kind::SAMPLE);
            if std::mem::replace(&mut self.samples_at_change, samples) != samples {
                let events = machine.world.header.events.len();
                self.budget.add_late_change(events).map_err(|cause| found.chunk.refusal(cause))?;
            }
            machine.absorb(record, found.payload).map_err(fail)?;
        }
        self.unqueued.push_back(self.held.hold(found.chunk, found.position, SampleHeader::NONE));
        Ok(true)
    }
}

/// Catches reading that has left the rails. Kinds that are merely newer than we are pass.
fn check(record: &Record) -> Result<(), Malformed> {
    let size = record.bytes().len();
    if !(1..Summary::KINDS as u32).contains(&record.kind) {
        Err(Malformed::new(format_args!("a record has the impossible type {}", record.kind)))
    } else if record.is_from_kernel() && size % 8 != 0 {
        Err(Malformed::new(format_args!(
            "a record of type {} has {size} bytes, not a multiple of 8",
            record.kind
        )))
    } else {
        Ok(())
    }
}
