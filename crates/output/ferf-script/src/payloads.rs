//! The text of a tracepoint's fields, kept for the payloads that were seen last.
//!
//! The same few threads wake one another and make the same calls again and again. Running the format anew for each
//! took a fifth of the time of printing a recording of the scheduler.

use std::hash::BuildHasher;

use ferf_session::tracepoint::Tracepoint;
use ferf_session::{SpaceVersion, Task};
use ferf_text::Put;

const SLOTS: usize = 128;
/// Longer payloads seldom repeat, and would make the slots large.
const LONGEST: usize = 256;

#[derive(Default, Clone)]
struct Slot {
    /// The text may name the kernel's functions.
    version: SpaceVersion,
    event: Option<usize>,
    payload: Vec<u8>,
    text: Vec<u8>,
}

#[derive(Default)]
pub struct PayloadTexts {
    hasher: foldhash::fast::RandomState,
    slots: Vec<Slot>,
}

impl PayloadTexts {
    #[inline]
    pub fn put(&mut self, out: &mut Vec<u8>, event: usize, format: &Tracepoint, payload: &[u8], task: &Task) {
        if payload.len() > LONGEST {
            return format.render(payload, task, out);
        }
        if self.slots.is_empty() {
            self.slots.resize(SLOTS, Slot::default());
        }
        let slot = &mut self.slots[self.hasher.hash_one(payload) as usize % SLOTS];
        if slot.payload != payload || (slot.event, slot.version) != (Some(event), task.space_version()) {
            (slot.event, slot.version) = (Some(event), task.space_version());
            payload.clone_into(&mut slot.payload);
            slot.text.clear();
            format.render(payload, task, &mut slot.text);
        }
        out.put(&slot.text);
    }
}
