//! A run of selected items that owns all that they refer to, so that any thread can render it.

use std::sync::Arc;

use ferf_data::{Chunk, Error, Record, kind};
use ferf_hwsamples::Decoded;
use ferf_machine::TaskSnapshot;

use crate::item::{Extra, Item, Origin, Source};

/// A batch is full at this many items or bytes of records: enough to outweigh the handing over, and little
/// enough for its output to stay in the cache.
const ITEM_LIMIT: usize = 512;
const BYTE_LIMIT: usize = 1 << 20;
/// How many items before its turn a record is fetched from memory.
const PREFETCH_LEAD: usize = 6;

/// In the place of a chunk's index: the position indexes the batch's decoded samples.
const MADE: u32 = u32::MAX;

/// Where in a batch an item's thread and note are. Items may share either.
#[derive(Clone, Copy)]
pub(crate) struct Indexes {
    pub task: u32,
    pub note: u32,
}

struct Entry {
    chunk: u32,
    indexes: Indexes,
    origin: Origin,
    /// Indexes the batch's extras; beyond their end for an item without one.
    extra: u32,
}

pub(crate) struct Batch<N> {
    entries: Vec<Entry>,
    /// None is missing. Taking a note out of its option copied it piecemeal, which cost 5% of printing branches.
    notes: Vec<Option<N>>,
    extras: Vec<Extra>,
    chunks: Vec<Arc<Chunk>>,
    tasks: Vec<TaskSnapshot>,
    records: usize,
    bytes: usize,
    pub decoded: Decoded,
}

impl<N> Batch<N> {
    pub fn new() -> Self {
        Batch {
            entries: Vec::with_capacity(ITEM_LIMIT),
            notes: Vec::new(),
            extras: Vec::new(),
            chunks: Vec::new(),
            tasks: Vec::new(),
            records: 0,
            bytes: 0,
            decoded: Decoded::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// It is also full when it keeps many chunks alive for few items, as it does behind a strict filter.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.records >= ITEM_LIMIT
            || self.decoded.is_full()
            || self.bytes >= BYTE_LIMIT
            || self.chunks.len() >= 16
    }

    pub fn add_task(&mut self, task: TaskSnapshot) -> u32 {
        self.tasks.push(task);
        self.tasks.len() as u32 - 1
    }

    #[inline(always)]
    pub fn add_note(&mut self, note: Option<N>) -> u32 {
        self.notes.push(note);
        self.notes.len() as u32 - 1
    }

    #[inline(always)]
    pub fn push(
        &mut self,
        chunk: &Arc<Chunk>,
        size: usize,
        origin: Origin,
        indexes: Indexes,
        extra: Option<&Extra>,
    ) {
        let chunk = self.chunks.iter().rposition(|held| Arc::ptr_eq(held, chunk)).unwrap_or_else(|| {
            self.chunks.push(chunk.clone());
            self.chunks.len() - 1
        });
        self.records += 1;
        self.bytes += size;
        let extra = extra.map_or(u32::MAX, |extra| {
            self.extras.push(extra.clone());
            self.extras.len() as u32 - 1
        });
        self.entries.push(Entry { chunk: chunk as u32, indexes, origin, extra });
    }

    #[inline]
    pub fn push_traced(&mut self, index: usize, task: u32, note: u32) {
        let origin = Origin { position: index as u32, event: None };
        let indexes = Indexes { task, note };
        self.entries.push(Entry { chunk: MADE, indexes, origin, extra: u32::MAX });
    }

    #[inline(always)]
    pub fn traced_item(&self, index: usize, task: u32) -> Item<'_> {
        let made = &self.decoded.samples[index];
        let record = Record::made(made.kind.into(), made.mode);
        Item {
            record,
            task: self.tasks[task as usize].view(),
            origin: Origin { position: 0, event: (record.kind == kind::SAMPLE).then_some(made.event) },
            extra: None,
            source: Source::Made(made, &self.decoded),
        }
    }

    #[inline]
    pub fn items(&self) -> impl Iterator<Item = Result<(Item<'_>, &N), Error>> {
        // Inlined, an item is built where it is used. Copying it out of a result cost 6% of printing branches.
        self.entries.iter().enumerate().filter_map(
            #[inline(always)]
            |(index, entry)| {
                if let Some(soon) = self.entries.get(index + PREFETCH_LEAD)
                    && let Some(chunk) = self.chunks.get(soon.chunk as usize)
                {
                    chunk.prefetch(soon.origin.position);
                }
                let note = self.notes[entry.indexes.note as usize].as_ref()?;
                if entry.chunk == MADE {
                    return Some(Ok((
                        self.traced_item(entry.origin.position as usize, entry.indexes.task),
                        note,
                    )));
                }
                let chunk = &*self.chunks[entry.chunk as usize];
                let Some(record) = chunk.record_if_whole(entry.origin.position) else {
                    return Some(Err(chunk.changed(entry.origin.position)));
                };
                if let Some(next) = self.entries.get(index + 1).filter(|next| next.chunk == entry.chunk) {
                    chunk.prefetch_stack_after(&record, next.origin.position);
                }
                let (task, extra) =
                    (self.tasks[entry.indexes.task as usize].view(), self.extras.get(entry.extra as usize));
                Some(Ok((
                    Item { record, task, origin: entry.origin, extra, source: Source::Stored(chunk) },
                    note,
                )))
            },
        )
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.notes.clear();
        self.extras.clear();
        self.chunks.clear();
        self.tasks.clear();
        self.decoded.clear();
        (self.records, self.bytes) = (0, 0);
    }
}
