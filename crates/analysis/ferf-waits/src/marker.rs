//! The frames that say what a thread waits for, or what woke it. They are no code.

use ferf_session::stack::{FunctionKind, SiteId, Tables};

/// A label that ends a stack, or that stands for a waker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Marker {
    Asleep,
    ForCpu,
    ForIo,
    Lost,
    Unsampled,
    Timer,
    Disk,
    Network,
    Interrupt,
    Unrecorded,
}

impl Marker {
    pub fn name(self) -> &'static str {
        match self {
            Marker::Asleep => "[waiting]",
            Marker::ForCpu => "[waiting for a CPU]",
            Marker::ForIo => "[waiting for I/O]",
            Marker::Lost => "[unknown: events were lost]",
            Marker::Unsampled => "[running, not sampled]",
            Marker::Timer => "[timer]",
            Marker::Disk => "[disk]",
            Marker::Network => "[network]",
            Marker::Interrupt => "[interrupt]",
            Marker::Unrecorded => "[waker not recorded]",
        }
    }

    pub(crate) fn site(self, tables: &Tables) -> SiteId {
        let is_wait = matches!(self, Marker::Asleep | Marker::ForCpu | Marker::ForIo);
        tables.label_site(if is_wait { FunctionKind::Wait } else { FunctionKind::Label }, self.name())
    }
}
