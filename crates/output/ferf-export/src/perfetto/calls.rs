//! A timeline of calls for Perfetto: a track for each thread.

use std::convert::Infallible;
use std::io::{self, Write};

use super::Sequence;
use crate::Outlet;
use crate::proto::perfetto::*;
use crate::row::{Call, Row};
use crate::target::as_text;

/// A call, after all that it made.
struct Slice {
    id: u64,
    parent: u64,
    path: u64,
    times: [u64; 2],
}

#[derive(Default)]
struct Track {
    pid: i32,
    tid: i32,
    name: String,
    slices: Vec<Slice>,
}

/// Gathers the rows of an export. It holds 40 bytes for each call.
#[derive(Default)]
pub struct Timeline {
    /// These are by id, less one.
    tracks: Vec<Track>,
    symbols: Vec<String>,
    /// The symbol and the address.
    paths: Vec<(u64, u64)>,
}

impl Outlet for Timeline {
    type Error = Infallible;

    fn put(&mut self, row: &Row) -> Result<(), Infallible> {
        match *row {
            Row::Thread(ref thread) => {
                self.tracks.push(Track { pid: thread.pid, tid: thread.tid, ..Track::default() })
            }
            Row::Comm(ref comm) => {
                if let Some(track) = self.tracks.get_mut((comm.thread_id as usize).wrapping_sub(1)) {
                    track.name = as_text(&comm.name).into();
                }
            }
            Row::Symbol(ref symbol) => self.symbols.push(as_text(&symbol.name).into()),
            Row::CallPath(ref path) => self.paths.push((path.symbol_id, path.ip)),
            Row::Call(Call { id, parent_id, call_path_id, call_time, return_time, thread_id, .. }) => {
                let slice =
                    Slice { id, parent: parent_id, path: call_path_id, times: [call_time, return_time] };
                self.tracks[thread_id as usize - 1].slices.push(slice);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Track {
    /// Each call's begin (0) and end (1), in the order in which they happened.
    fn edges(&self) -> Vec<(&Slice, usize)> {
        // Read backwards, a call comes before those that it made, and has begun once a row is not one of them.
        let (mut edges, mut open) = (Vec::new(), Vec::<&Slice>::new());
        for slice in self.slices.iter().rev() {
            while let Some(begun) = open.pop_if(|top| top.id != slice.parent) {
                edges.push((begun, 0));
            }
            edges.push((slice, 1));
            open.push(slice);
        }
        edges.extend(open.into_iter().rev().map(|begun| (begun, 0)));
        edges.reverse();
        edges
    }
}

impl Timeline {
    /// Whether there are no calls.
    pub fn is_empty(&self) -> bool {
        self.tracks.iter().all(|track| track.slices.is_empty())
    }

    fn name_of(&self, path: u64) -> String {
        match self.paths[path as usize - 1] {
            (0, 0) => "[untraced]".to_owned(),
            // Timelines get shared, and this address would tell where the kernel was loaded.
            (0, address) if address >= 1 << 63 => "[kernel]".to_owned(),
            (0, address) => format!("{address:#x}"),
            (symbol, _) => self.symbols[symbol as usize - 1].clone(),
        }
    }

    /// Writes the trace.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut sequence = Sequence::begin(out)?;
        let mut is_named = vec![false; self.paths.len() + 1];
        for (track, uuid) in self.tracks.iter().zip(1u64..).filter(|(track, _)| !track.slices.is_empty()) {
            sequence.put_thread_track(uuid, track.pid, track.tid, &track.name)?;
            let mut time = 0;
            for (slice, edge) in track.edges() {
                // A decoder's estimate can run ahead of the next true time, and slices must nest.
                time = slice.times[edge].max(time);
                let mut packet = TracePacket { timestamp: Some(time), ..TracePacket::default() };
                let mut event = TrackEvent { r#type: SLICE_END, track_uuid: uuid, ..TrackEvent::default() };
                if edge == 0 {
                    event.r#type = SLICE_BEGIN;
                    event.name_iid = Some(slice.path);
                    if !std::mem::replace(&mut is_named[slice.path as usize], true) {
                        let name = InternedString { iid: slice.path, text: self.name_of(slice.path) };
                        let interned = InternedData { event_names: vec![name], ..InternedData::default() };
                        packet.interned_data = Some(Box::new(interned));
                    }
                }
                sequence.put(TracePacket { track_event: Some(event), ..packet })?;
            }
        }
        Ok(())
    }
}
