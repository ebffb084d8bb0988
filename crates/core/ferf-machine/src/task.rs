//! A thread at one moment, and what it shares with all others.

use std::sync::Arc;

use ferf_data::Header;
use ferf_data::sideband::TraceInfo;
use ferf_tracepoint::{Tracepoint, TracingData};

use crate::space::AddressSpace;
use crate::{Arch, KernelSpace, Space};

/// What all threads share at one moment. It is copied when it changes while a batch still holds it.
#[derive(Clone, Default)]
pub struct World {
    pub header: Arc<Header>,
    pub arch: Arch,
    pub kernel: KernelSpace,
    pub tracing: Option<Arc<TracingData>>,
    /// By event.
    pub tracepoints: Arc<Vec<Option<Arc<Tracepoint>>>>,
    pub trace_info: Option<Arc<TraceInfo>>,
    /// The path of each cgroup, at the one address that is its id. Thousands then cost little to copy.
    pub cgroups: AddressSpace<Arc<[u8]>>,
}

/// A thread at one moment: its name and what its addresses mean. Later records do not change it.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// -1 if no record has told.
    pub pid: i32,
    pub tid: i32,
    /// `:TID` if no record has told.
    pub comm: &'a [u8],
    #[doc(hidden)]
    pub space: &'a Space,
    #[doc(hidden)]
    pub world: &'a World,
}

/// A copy of a [`Task`]. Its parts are shared, so it costs three reference counts.
#[derive(Clone)]
pub struct TaskSnapshot {
    pub pid: i32,
    pub tid: i32,
    pub comm: Arc<[u8]>,
    pub space: Space,
    pub world: Arc<World>,
}

impl TaskSnapshot {
    #[inline]
    pub fn view(&self) -> Task<'_> {
        Task { pid: self.pid, tid: self.tid, comm: &self.comm, space: &self.space, world: &self.world }
    }
}
