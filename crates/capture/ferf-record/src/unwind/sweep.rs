//! What the polling thread hands to the pool.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ferf_data::{Endian, Events, Record};
use ferf_runtimes::Capture;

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
            Sweep::Records(records) => records.0.iter().map(Bytes::len).sum(),
            Sweep::Described(bytes) => bytes.len(),
            Sweep::Snapshot(snapshot) => size_of_val(snapshot) + snapshot.stack.size(),
        }
    }
}

/// Copies of records, ring after ring, each after its [`Label`]. A sample's stack is cut to the part that the kernel
/// filled.
pub struct Records(pub Vec<Bytes>);

impl Records {
    /// In the order in which they were copied.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (piece, bytes) in self.0.iter().enumerate() {
            let mut position = 0;
            while let Some(label) = bytes[position..].first_chunk().map(Label::from_bytes) {
                position += Label::SIZE;
                let record =
                    Record::parse(&bytes[position..], Endian::HOST).filter(|_| label.origin != Origin::Gap);
                let end = position + record.map_or(0, |record| record.bytes().len());
                entries.push(Entry { label, piece, range: position..end });
                position = end;
            }
        }
        entries
    }

    pub fn record(&self, entry: &Entry) -> Option<Record<'_>> {
        Record::parse(&self.0[entry.piece][entry.range.clone()], Endian::HOST)
    }
}

/// What the intake knows of a record.
#[derive(Clone, Copy)]
pub struct Label {
    pub time: u64,
    /// The index of the event that wrote it, of which there are at most 65,536.
    pub event: usize,
    pub origin: Origin,
    /// For a sample: how many of the kernel's it has the weight of.
    pub represents: u32,
}

impl Label {
    pub const SIZE: usize = 16;

    pub fn to_bytes(self) -> [u8; Label::SIZE] {
        let rest = u64::from(self.represents) << 32 | (self.event as u64) << 8 | self.origin as u64;
        (u128::from(rest) << 64 | u128::from(self.time)).to_ne_bytes()
    }

    fn from_bytes(bytes: &[u8; Label::SIZE]) -> Label {
        const ORIGINS: [Origin; 4] = [Origin::Kernel, Origin::Spare, Origin::Shortened, Origin::Gap];
        let bits = u128::from_ne_bytes(*bytes);
        Label {
            time: bits as u64,
            origin: ORIGINS[usize::from((bits >> 64) as u8)],
            event: usize::from((bits >> 72) as u16),
            represents: (bits >> 96) as u32,
        }
    }
}

/// One of the [`Records`].
#[derive(Clone)]
pub struct Entry {
    pub label: Label,
    piece: usize,
    range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Kernel,
    /// A spare sample, in place of those that found no room.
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
    pub capture: Option<Capture>,
}
