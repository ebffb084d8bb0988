//! Timelines for Perfetto. The numbers of fields are those of its `trace.proto`.

mod calls;
mod threads;

pub use calls::Timeline;
pub use threads::{StackAt, write_threads};

/// The values of `TrackEvent.type`.
const BEGIN: u64 = 1;
const END: u64 = 2;
const INSTANT: u64 = 3;

/// The packet that declares a thread's track.
fn thread_track(uuid: u64, pid: i32, tid: i32, name: &str) -> Protobuf {
    let thread = Protobuf::default().number(1, pid as u64).number(2, tid as u64).bytes(5, name.as_bytes());
    Protobuf::default().bytes(60, &Protobuf::default().number(1, uuid).bytes(4, &thread.0).0)
}

#[derive(Default)]
struct Protobuf(Vec<u8>);

impl Protobuf {
    fn varint(mut self, mut value: u64) -> Protobuf {
        while value > 0x7f {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(self, field: u64, value: u64) -> Protobuf {
        self.varint(field << 3).varint(value)
    }

    fn fixed(self, field: u64, value: u64) -> Protobuf {
        let mut longer = self.varint(field << 3 | 1);
        longer.0.extend(value.to_le_bytes());
        longer
    }

    fn bytes(self, field: u64, bytes: &[u8]) -> Protobuf {
        let mut longer = self.varint(field << 3 | 2).varint(bytes.len() as u64);
        longer.0.extend(bytes);
        longer
    }
}
