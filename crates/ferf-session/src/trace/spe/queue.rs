//! One CPU's or thread's records, decoded a slab ahead by whichever core is free.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::SharedBytes;
use ferf_data::sideband::{TimeConversion, TraceSource};
use ferf_hwtrace::spe::{Damage, Reader};

use super::samples::Prepared;
use super::source::Sources;
use crate::crew::{Crew, Pending};

/// Enough records to outweigh the handing over. Hundreds of queues, with two slabs each, must fit in memory.
const SLAB: usize = 1024;

struct Slab {
    records: Vec<Prepared>,
    bytes: SharedBytes,
    reader: Reader,
}

pub struct Queue {
    /// Of its first buffer.
    pub source: TraceSource,
    sources: Arc<Sources>,
    clock: Option<TimeConversion>,
    waiting: VecDeque<SharedBytes>,
    ahead: Option<Pending<Slab>>,
    records: Vec<Prepared>,
    next: usize,
    pub damage: Damage,
}

impl Queue {
    /// Without a `clock`, all times are 0.
    pub fn new(source: TraceSource, sources: Sources, clock: Option<TimeConversion>) -> Queue {
        let (waiting, records, damage) = Default::default();
        Queue { source, sources: Arc::new(sources), clock, waiting, ahead: None, records, next: 0, damage }
    }

    pub fn add(&mut self, bytes: SharedBytes) {
        self.waiting.push_back(bytes);
    }

    /// The record that is due, if its buffer has come.
    #[inline]
    pub fn peek(&mut self, crew: &Crew) -> Option<&Prepared> {
        if self.next == self.records.len() {
            self.refill(crew);
        }
        self.records.get(self.next)
    }

    #[inline]
    pub fn pop(&mut self) {
        self.next += 1;
    }

    #[cold]
    fn refill(&mut self, crew: &Crew) {
        while self.next == self.records.len() {
            let Some(job) = self.ahead.take().or_else(|| self.begin_buffer(crew, Vec::new())) else { return };
            let Slab { records, bytes, reader } = crew.take(job);
            let spare = std::mem::replace(&mut self.records, records);
            self.next = 0;
            self.ahead = if self.records.len() == SLAB {
                Some(self.post(crew, Slab { records: spare, bytes, reader }))
            } else {
                self.damage.bad_packets += reader.damage.bad_packets;
                self.damage.lost_records += reader.damage.lost_records;
                self.begin_buffer(crew, spare)
            };
        }
    }

    /// The hardware writes whole records, so each buffer starts with one.
    fn begin_buffer(&mut self, crew: &Crew, records: Vec<Prepared>) -> Option<Pending<Slab>> {
        let bytes = self.waiting.pop_front()?;
        Some(self.post(crew, Slab { records, bytes, reader: Reader::default() }))
    }

    fn post(&self, crew: &Crew, mut slab: Slab) -> Pending<Slab> {
        let (sources, clock) = (self.sources.clone(), self.clock);
        crew.post(move || {
            let bytes = slab.bytes.as_ref();
            let records = std::iter::from_fn(|| slab.reader.next(bytes)).take(SLAB);
            slab.records.clear();
            slab.records.extend(records.map(|record| Prepared::of(&record, &sources, clock.as_ref())));
            slab
        })
    }
}
