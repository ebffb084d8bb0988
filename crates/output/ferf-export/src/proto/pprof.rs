//! pprof's `profile.proto`. A text is an index into `string_table`, which we declare as a `uint32`.

use prost::Message;

/// A part of a profile. A repeated field of which each part has one element at most is an `Option`.
#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")] pub sample_type: Vec<ValueType>,
    #[prost(message, optional, tag = "2")] pub sample: Option<Sample>,
    #[prost(message, optional, tag = "3")] pub mapping: Option<Mapping>,
    #[prost(message, optional, tag = "4")] pub location: Option<Location>,
    #[prost(message, optional, tag = "5")] pub function: Option<Function>,
    #[prost(string, optional, tag = "6")] pub string_table: Option<String>,
    #[prost(uint64, tag = "9")] pub time_nanos: u64,
    #[prost(uint64, tag = "10")] pub duration_nanos: u64,
    #[prost(uint32, optional, tag = "13")] pub comment: Option<u32>,
    #[prost(uint32, tag = "14")] pub default_sample_type: u32,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(uint32, tag = "1")] pub r#type: u32,
    #[prost(uint32, tag = "2")] pub unit: u32,
}

#[derive(Message)]
pub struct Sample {
    #[prost(uint32, repeated, tag = "1")] pub location_id: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")] pub value: Vec<u64>,
    #[prost(message, repeated, tag = "3")] pub label: Vec<Label>,
}

#[derive(Message)]
pub struct Label {
    #[prost(uint32, tag = "1")] pub key: u32,
    #[prost(uint32, tag = "2")] pub str: u32,
    #[prost(int64, optional, tag = "3")] pub num: Option<i64>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")] pub id: u64,
    #[prost(uint64, tag = "3")] pub memory_limit: u64,
    #[prost(uint32, tag = "5")] pub filename: u32,
    #[prost(uint32, tag = "6")] pub build_id: u32,
    #[prost(bool, tag = "7")] pub has_functions: bool,
    #[prost(bool, tag = "8")] pub has_filenames: bool,
    #[prost(bool, tag = "9")] pub has_line_numbers: bool,
    #[prost(bool, tag = "10")] pub has_inline_frames: bool,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "1")] pub id: u64,
    #[prost(uint32, tag = "2")] pub mapping_id: u32,
    #[prost(uint64, tag = "3")] pub address: u64,
    #[prost(message, repeated, tag = "4")] pub line: Vec<Line>,
}

#[derive(Message)]
pub struct Line {
    #[prost(uint32, tag = "1")] pub function_id: u32,
    #[prost(uint32, tag = "2")] pub line: u32,
}

#[derive(Message)]
pub struct Function {
    #[prost(uint64, tag = "1")] pub id: u64,
    #[prost(uint32, tag = "2")] pub name: u32,
    #[prost(uint32, tag = "4")] pub filename: u32,
}
