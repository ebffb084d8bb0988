//! Refuses a small recording that asks for far more memory than any real one.

use ferf_data::{Cause, limits};

use super::held::HeldChunks;

/// How many events may be copied with the header, in all. A pipe declares its events before its samples, and only a
/// decoder of traces adds a few later.
const MOST_COPIED_EVENTS: u64 = 1 << 18;

#[derive(Default)]
pub(super) struct Budget {
    /// The records with a time that were compressed. Views of elapsed time keep something of every one.
    timed_records: u64,
    late_changes: u64,
    copied_events: u64,
}

impl Budget {
    /// Counts a record that was compressed, and that now waits its turn in `held`.
    #[inline]
    pub fn add_unpacked_record(&mut self, held: &HeldChunks) -> Result<(), Cause> {
        self.timed_records += 1;
        let packed = held.packed_bytes;
        let most_records = limits::most_timed_records(packed);
        if self.timed_records > most_records {
            return Err(Cause::TooCompressed { packed, amount: most_records, unit: "records" });
        }
        if held.unpacked_bytes > limits::most_unpacked_bytes(packed) {
            return Err(Cause::too_many_bytes(packed));
        }
        Ok(())
    }

    /// Counts a change to a header of so many events, of which the samples before it keep their own copy.
    pub fn add_late_change(&mut self, events: usize) -> Result<(), Cause> {
        self.copied_events += events as u64;
        if self.copied_events > MOST_COPIED_EVENTS {
            return Err(Cause::TooManyLateEvents(self.late_changes));
        }
        self.late_changes += 1;
        Ok(())
    }
}
