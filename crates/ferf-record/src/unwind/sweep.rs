//! What the polling thread hands to the pool.

use std::ops::Range;
use std::sync::Arc;

use ferf_data::{Endian, Events, Record};

use super::blocked::Blocked;
use crate::event::{Event, Role};
use crate::kernel::Opened;

/// The events, for every step of unwinding.
#[derive(Clone)]
pub struct Layout {
    /// How to take their records apart.
    pub events: Arc<Events>,
    /// What each is for, by the same index.
    pub opened: Arc<[Event]>,
}

impl Layout {
    pub fn new(opened: &Opened, events: Arc<Events>) -> Layout {
        Layout { events, opened: opened.events.clone().into() }
    }

    /// The event whose samples are the stacks of blocked threads.
    pub fn wait_stacks(&self) -> Option<&ferf_data::Event> {
        self.opened.iter().position(|event| event.role == Role::WaitStacks).map(|index| &self.events[index])
    }
}

pub enum Sweep {
    /// What the rings held at one moment.
    Records(Records),
    /// Records that describe what was there before. They are only to be learnt from.
    Described(Vec<u8>),
    Snapshot(Snapshot),
}

impl Sweep {
    /// About how many bytes it keeps in memory. 0 if there is nothing to do.
    pub fn size(&self) -> usize {
        match self {
            Sweep::Records(records) => records.bytes.len() + size_of_val(&records.entries[..]),
            Sweep::Described(bytes) => bytes.len(),
            Sweep::Snapshot(snapshot) => size_of_val(snapshot) + snapshot.stack.size(),
        }
    }
}

/// Copies of records, ring after ring. A sample's stack is cut to the part that the kernel filled.
#[derive(Default)]
pub struct Records {
    pub bytes: Vec<u8>,
    pub entries: Vec<Entry>,
}

impl Records {
    pub fn record(&self, entry: &Entry) -> Option<Record<'_>> {
        Record::parse(&self.bytes[entry.range.clone()], Endian::HOST)
    }
}

#[derive(Clone)]
pub struct Entry {
    pub time: u64,
    /// The index of the event that wrote it.
    pub event: usize,
    /// Where it lies in [`Records::bytes`].
    pub range: Range<usize>,
    pub origin: Origin,
    /// For a sample: how many of the kernel's it has the weight of.
    pub represents: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Kernel,
    /// A spare sample, in place of one that found no room.
    Spare,
    /// A sample of whose copy only the top was taken, because the pool was behind.
    Shortened,
    /// No record, but the moment from which side-band records may be missing.
    Gap,
}

/// The stack of a blocked thread at one moment.
pub struct Snapshot {
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub stack: Blocked,
}
