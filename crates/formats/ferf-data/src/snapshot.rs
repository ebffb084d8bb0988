//! The samples that ferf's recorder makes itself, by reading the stack of a blocked thread.

use std::time::Duration;

use crate::Attr;
use crate::attr::software;

/// What their event is called. Nothing may depend on that: see [`is_its_event`].
pub const EVENT: &str = "wait-stacks";
/// How often the recorder looks at threads that have gone to sleep, where it cannot sample their switches.
pub const INTERVAL: Duration = Duration::from_millis(5);

/// Whether the samples of this event are such snapshots. The kernel never samples a dummy event.
pub fn is_its_event(attr: &Attr) -> bool {
    attr.is_software(software::DUMMY)
}
