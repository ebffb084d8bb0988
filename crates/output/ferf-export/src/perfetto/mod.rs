//! Timelines for Perfetto.

mod calls;
mod threads;

use std::io::{self, Write};

pub use calls::Timeline;
pub use threads::write_threads;

use crate::proto::Stream;
use crate::proto::perfetto::{ThreadDescriptor, Trace, TracePacket, TrackDescriptor, TrackEvent};

/// Writes the packets of one sequence.
struct Sequence<'a> {
    stream: Stream<&'a mut dyn Write>,
    /// The `sequence_flags` of the packets to come.
    flags: u32,
}

impl Sequence<'_> {
    fn put(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, sequence_flags: self.flags, ..packet };
        self.stream.put(Trace { packet: Some(packet) })
    }

    fn put_track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.put(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    fn put_thread_track(&mut self, uuid: u64, pid: i32, tid: i32, name: &str) -> io::Result<()> {
        let thread = ThreadDescriptor { pid: Some(pid), tid: Some(tid), thread_name: Some(name.into()) };
        self.put_track(TrackDescriptor { uuid, thread: Some(thread), name: None, parent_uuid: None })
    }

    fn put_event(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        self.put(TracePacket { timestamp: Some(time), track_event: Some(event), ..TracePacket::default() })
    }
}
