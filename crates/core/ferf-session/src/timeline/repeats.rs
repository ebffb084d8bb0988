//! Lets a sample join a batch unread, if an earlier one has brought its thread and its note.
//!
//! See [`Select::is_alike_for_event`](crate::Select::is_alike_for_event).

use std::sync::Arc;

use ferf_data::Chunk;

use super::headers::SampleHeader;
use crate::batch::{Batch, Indexes};
use crate::item::Origin;

/// Threads or events that share a slot only cost each other time.
const THREAD_SLOTS: usize = 256;
const EVENT_SLOTS: usize = 32;

/// A tid or an event, with its index in the batch.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// The slot is empty unless this is [`Repeats::epoch`].
    epoch: u64,
    key: i32,
    index: u32,
}

pub(super) struct Repeats {
    /// Moves on with each batch and each change to the machine, which makes threads' copies stale.
    pub epoch: u64,
    tasks: [Slot; THREAD_SLOTS],
    notes: [Slot; EVENT_SLOTS],
}

impl Repeats {
    pub fn new() -> Repeats {
        Repeats { epoch: 1, tasks: [Slot::default(); THREAD_SLOTS], notes: [Slot::default(); EVENT_SLOTS] }
    }

    pub fn remember(&mut self, tid: i32, event: u16, Indexes { task, note }: Indexes) {
        let epoch = self.epoch;
        self.tasks[tid as usize % THREAD_SLOTS] = Slot { epoch, key: tid, index: task };
        self.notes[usize::from(event) % EVENT_SLOTS] = Slot { epoch, key: event.into(), index: note };
    }

    /// Returns whether the sample could be added.
    #[inline(always)]
    pub fn add<N>(
        &self,
        batch: &mut Batch<N>,
        chunk: &Arc<Chunk>,
        position: u32,
        sample: SampleHeader,
    ) -> bool {
        let SampleHeader { tid, event, size } = sample;
        let task = self.tasks[tid as usize % THREAD_SLOTS];
        let note = self.notes[usize::from(event) % EVENT_SLOTS];
        let is_known = (task.epoch, task.key) == (self.epoch, tid)
            && (note.epoch, note.key) == (self.epoch, event.into());
        if is_known {
            let indexes = Indexes { task: task.index, note: note.index };
            batch.push(chunk, size.into(), Origin { position, event: Some(event) }, indexes, None);
        }
        is_known
    }
}
