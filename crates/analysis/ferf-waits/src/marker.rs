//! The frames that say what a thread waits for, or what woke it. They are no code.

/// The innermost frame of a sample in a [derived recording](crate::Model::recording).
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
    pub const ALL: [Marker; 10] = {
        use Marker::*;
        [Asleep, ForCpu, ForIo, Lost, Unsampled, Timer, Disk, Network, Interrupt, Unrecorded]
    };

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

    pub fn named(name: &[u8]) -> Option<Marker> {
        Marker::ALL.into_iter().find(|marker| marker.name().as_bytes() == name)
    }

    /// Whether the thread is off the CPU.
    pub fn is_wait(self) -> bool {
        matches!(self, Marker::Asleep | Marker::ForCpu | Marker::ForIo)
    }

    /// In a hole of every kernel's address space.
    pub(crate) fn address(self) -> u64 {
        0xffff_ffff_ffff_0000 + 16 * self as u64
    }
}
