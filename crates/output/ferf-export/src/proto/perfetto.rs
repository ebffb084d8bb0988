//! Perfetto's `trace.proto`. A repeated field of which we write one element at most is an `Option`.

use prost::Message;

/// The values of `TrackEvent.type`.
pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;
pub const INSTANT: u32 = 3;

/// The values of `TracePacket.sequence_flags`.
pub const INCREMENTAL_STATE_CLEARED: u32 = 1;
pub const NEEDS_INCREMENTAL_STATE: u32 = 2;

#[derive(Message)]
pub struct Trace {
    #[prost(message, optional, tag = "1")] pub packet: Option<TracePacket>,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = "8")] pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")] pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")] pub track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "12")] pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = "13")] pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = "60")] pub track_descriptor: Option<Box<TrackDescriptor>>,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")] pub uuid: u64,
    #[prost(string, optional, tag = "2")] pub name: Option<String>,
    #[prost(message, optional, tag = "4")] pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")] pub parent_uuid: Option<u64>,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, optional, tag = "1")] pub pid: Option<i32>,
    #[prost(int32, optional, tag = "2")] pub tid: Option<i32>,
    #[prost(string, optional, tag = "5")] pub thread_name: Option<String>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")] pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint32, tag = "9")] pub r#type: u32,
    #[prost(uint64, optional, tag = "10")] pub name_iid: Option<u64>,
    #[prost(uint64, tag = "11")] pub track_uuid: u64,
    #[prost(string, optional, tag = "23")] pub name: Option<String>,
    #[prost(fixed64, optional, tag = "47")] pub flow_ids: Option<u64>,
    #[prost(fixed64, optional, tag = "48")] pub terminating_flow_ids: Option<u64>,
    #[prost(uint32, optional, tag = "56")] pub callstack_iid: Option<u32>,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(string, optional, tag = "6")] pub string_value: Option<String>,
    #[prost(string, tag = "10")] pub name: String,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, repeated, tag = "2")] pub event_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "5")] pub function_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "6")] pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = "7")] pub callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = "17")] pub mapping_paths: Vec<InternedString>,
    #[prost(message, repeated, tag = "19")] pub mappings: Vec<Mapping>,
}

/// It also stands for `EventName`, whose fields have the same numbers.
#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, tag = "1")] pub iid: u64,
    #[prost(string, required, tag = "2")] pub text: String,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint32, tag = "1")] pub iid: u32,
    #[prost(uint32, tag = "2")] pub function_name_id: u32,
    #[prost(uint32, tag = "3")] pub mapping_id: u32,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint32, tag = "1")] pub iid: u32,
    #[prost(uint32, repeated, packed = "false", tag = "2")] pub frame_ids: Vec<u32>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint32, tag = "1")] pub iid: u32,
    #[prost(uint32, tag = "7")] pub path_string_ids: u32,
}
