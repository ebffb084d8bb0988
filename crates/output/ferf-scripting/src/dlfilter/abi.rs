//! The C structures that a filter library is compiled against.

use std::ffi::{c_char, c_int, c_void};

/// `struct perf_dlfilter_sample`
#[repr(C)]
pub struct Sample {
    pub size: u32,
    pub instruction_latency: u16,
    pub weight3: u16,
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub addr: u64,
    pub id: u64,
    pub stream_id: u64,
    pub period: u64,
    pub weight: u64,
    pub transaction: u64,
    pub instructions: u64,
    pub cycles: u64,
    pub cpu: i32,
    pub flags: u32,
    pub data_source: u64,
    pub physical_addr: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    pub cgroup: u64,
    pub mode: u8,
    pub names_its_addr: u8,
    pub misc: u16,
    pub raw_size: u32,
    pub raw: *const u8,
    pub branch_count: u64,
    pub branches: *const u64,
    pub frame_count: u64,
    pub frames: *const u64,
    pub event: *const c_char,
    pub guest_pid: i32,
    pub guest_cpu: i32,
}

/// `struct perf_dlfilter_al`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    pub size: u32,
    pub symbol_offset: u32,
    pub symbol: *const c_char,
    pub offset: u64,
    pub symbol_start: u64,
    pub symbol_end: u64,
    pub binary: *const c_char,
    pub binding: u8,
    pub is_64_bit: u8,
    pub is_kernel: u8,
    pub build_id_size: u32,
    pub build_id: *const u8,
    pub is_filtered: u8,
    pub comm: *const c_char,
    pub private: *mut c_void,
}

/// The start of `struct perf_dlfilter_fns`. The rest is reserved.
#[repr(C)]
pub struct Services {
    pub resolve_ip: unsafe extern "C" fn(*mut c_void) -> *const Location,
    pub resolve_addr: unsafe extern "C" fn(*mut c_void) -> *const Location,
    pub arguments: unsafe extern "C" fn(*mut c_void, *mut c_int) -> *const *const c_char,
    pub resolve_address: unsafe extern "C" fn(*mut c_void, u64, *mut Location) -> i32,
    pub instruction: unsafe extern "C" fn(*mut c_void, *mut u32) -> *const u8,
    pub source_line: unsafe extern "C" fn(*mut c_void, *mut u32) -> *const c_char,
    pub attr: unsafe extern "C" fn(*mut c_void) -> *const u64,
    pub code: unsafe extern "C" fn(*mut c_void, u64, *mut u8, u32) -> i32,
    pub release: unsafe extern "C" fn(*mut c_void, *mut Location),
}

pub type Start = unsafe extern "C" fn(*mut *mut c_void, *mut c_void) -> c_int;
pub type Stop = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;
pub type Judge = unsafe extern "C" fn(*mut c_void, *const Sample, *mut c_void) -> c_int;
pub type Describe = unsafe extern "C" fn(*mut *const c_char) -> *const c_char;
