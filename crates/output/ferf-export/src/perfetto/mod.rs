//! Timelines for Perfetto.

mod calls;
mod stacks;
mod threads;

use std::io::{self, Write};

pub use calls::Timeline;
pub use threads::write_threads;

use crate::proto::Stream;
use crate::proto::perfetto::{
    INCREMENTAL_STATE_CLEARED, NEEDS_INCREMENTAL_STATE, ThreadDescriptor, Trace, TracePacket, TrackDescriptor,
};

/// Writes the packets of one sequence. Each may use what earlier ones have interned.
struct Sequence<'a> {
    stream: Stream<&'a mut dyn Write>,
}

impl<'a> Sequence<'a> {
    fn begin(out: &'a mut dyn Write) -> io::Result<Sequence<'a>> {
        let mut sequence = Sequence { stream: Stream::new(out) };
        sequence.put_with_flags(TracePacket::default(), INCREMENTAL_STATE_CLEARED)?;
        Ok(sequence)
    }

    #[inline]
    fn put(&mut self, packet: TracePacket) -> io::Result<()> {
        self.put_with_flags(packet, NEEDS_INCREMENTAL_STATE)
    }

    #[inline]
    fn put_with_flags(&mut self, packet: TracePacket, sequence_flags: u32) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, sequence_flags, ..packet };
        self.stream.put(&Trace { packet: Some(packet) })
    }

    fn put_track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.put(TracePacket { track_descriptor: Some(Box::new(track)), ..TracePacket::default() })
    }

    fn put_thread_track(&mut self, uuid: u64, pid: i32, tid: i32, name: &str) -> io::Result<()> {
        let thread = ThreadDescriptor { pid: Some(pid), tid: Some(tid), thread_name: Some(name.into()) };
        self.put_track(TrackDescriptor { uuid, thread: Some(thread), name: None, parent_uuid: None })
    }
}
