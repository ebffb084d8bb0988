//! The records of one CPU or thread. While one slice of them is being sampled, a worker decodes the next.
//!
//! SPE has no mark at which a decoder could join a buffer, so each slice starts where the last one ended. Which thread
//! decodes it, and when, therefore changes nothing.

use std::collections::VecDeque;

use ferf_data::SharedBytes;
use ferf_data::sideband::TimeConversion;
use ferf_hwpackets::spe::{Damage, Reader};

use super::samples::Prepared;
use super::source::Sources;
use crate::{Pending, WorkerPool};

/// Enough records to outweigh handing a job over, and few enough that the slices of all queues stay in the cache.
const SLICE: usize = 1024;

/// How the records of one queue are read.
#[derive(Clone, Copy)]
pub struct Reading {
    pub sources: Sources,
    /// `None` if they have no times.
    pub clock: Option<TimeConversion>,
}

/// A place in a buffer.
struct Position {
    buffer: SharedBytes,
    reader: Reader,
}

/// Some records, with the place after them.
struct Slice {
    records: Vec<Prepared>,
    end: Position,
}

impl Slice {
    fn decode(mut from: Position, reading: Reading) -> Slice {
        let buffer = from.buffer.as_ref();
        let mut records = Vec::with_capacity(SLICE.min(buffer.len() / 16));
        while records.len() < SLICE
            && let Some(record) = from.reader.next(buffer)
        {
            records.push(Prepared::of(&record, &reading.sources, reading.clock.as_ref()));
        }
        Slice { records, end: from }
    }
}

pub struct Queue {
    /// -1 for a thread's queue.
    pub cpu: i32,
    /// -1 for a CPU's queue.
    pub tid: i32,
    reading: Reading,
    /// The records at hand, in order.
    records: std::vec::IntoIter<Prepared>,
    /// The slice after those. `None` only if no buffer waits either.
    next_slice: Option<Pending<Slice>>,
    waiting: VecDeque<SharedBytes>,
    /// Of the buffers that have been read to their ends.
    pub damage: Damage,
}

impl Queue {
    pub fn new(cpu: i32, tid: i32, reading: Reading) -> Queue {
        let records = Vec::new().into_iter();
        Queue {
            cpu,
            tid,
            reading,
            records,
            next_slice: None,
            waiting: VecDeque::new(),
            damage: Damage::default(),
        }
    }

    /// Whether all that it was given has been taken.
    pub fn is_drained(&self) -> bool {
        self.records.len() == 0 && self.next_slice.is_none()
    }

    pub fn add(&mut self, buffer: SharedBytes, pool: &WorkerPool) {
        self.waiting.push_back(buffer);
        if self.next_slice.is_none() {
            self.start_buffer(pool);
        }
    }

    /// The next record, which stays the next until [`Queue::pop`].
    #[inline]
    pub fn front(&mut self, pool: &WorkerPool) -> Option<&Prepared> {
        if self.records.len() == 0 {
            self.refill(pool);
        }
        self.records.as_slice().first()
    }

    /// Takes the record that [`Queue::front`] has shown.
    #[inline]
    pub fn pop(&mut self) -> Option<Prepared> {
        self.records.next()
    }

    #[cold]
    fn refill(&mut self, pool: &WorkerPool) {
        while self.records.len() == 0
            && let Some(pending) = self.next_slice.take()
        {
            let Slice { records, end } = pool.take(pending);
            if records.len() == SLICE {
                self.decode_from(end, pool);
            } else {
                self.damage.bad_packets += end.reader.damage.bad_packets;
                self.damage.lost_records += end.reader.damage.lost_records;
                self.start_buffer(pool);
            }
            self.records = records.into_iter();
        }
    }

    fn start_buffer(&mut self, pool: &WorkerPool) {
        if let Some(buffer) = self.waiting.pop_front() {
            self.decode_from(Position { buffer, reader: Reader::default() }, pool);
        }
    }

    fn decode_from(&mut self, from: Position, pool: &WorkerPool) {
        let reading = self.reading;
        self.next_slice = Some(pool.post(move || Slice::decode(from, reading)));
    }
}
