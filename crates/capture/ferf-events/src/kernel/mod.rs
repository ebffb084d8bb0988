//! Open events and their ring buffers.

mod fallback;
mod open;
mod refusal;
mod ring;
mod seccomp;
mod sizing;

pub use fallback::{Fallbacks, extended_type, refuses_extended_type};
pub use open::{Opened, open_cgroup, ring_key};
pub use refusal::of_event as refusal_of_event;
pub use ring::{Preview, Ring, each_record, each_record_joined};
pub use seccomp::refusal as refusal_by_filter;
pub use sizing::{RingOptions, open_with_rings};
