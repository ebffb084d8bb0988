//! The code that a thread sees, and the caches of its blocks that the walks on all cores share.

use std::sync::{Arc, Mutex};

use ferf_data::CpuMode;
use ferf_hwpackets::pt::{Blocks, Bounds, Memory, Pause, Piece, Step, Walker};
use ferf_machine::{Machine, MappedRange, SpaceVersion, Task, TaskSnapshot};

use super::info::Filter;
use super::settings::Settings;
use crate::calls::is_kernel;
use crate::pool::lock;

/// The caches that were used longest ago are dropped beyond this many, or this many bytes.
const CACHE_LIMIT: usize = 256;
const CACHE_BYTE_LIMIT: usize = 512 << 20;

#[inline(always)]
pub(super) fn mode_of(address: u64) -> CpuMode {
    if is_kernel(address) { CpuMode::Kernel } else { CpuMode::User }
}

/// Equal for two tasks only if every address holds the same code in both.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct CodeVersion {
    space: SpaceVersion,
    kernel_patches: u64,
}

impl CodeVersion {
    pub fn of(task: &Task) -> CodeVersion {
        CodeVersion { space: task.space_version(), kernel_patches: task.world.kernel.pokes.version }
    }
}

/// The code of one address space at one moment.
pub(super) struct Code {
    pub version: CodeVersion,
    /// Where the kernel changes from one thread to the next, if the trace shows that.
    pub switch_address: Option<u64>,
    task: TaskSnapshot,
}

impl Code {
    pub fn new(machine: &mut Machine, pid: i32, tid: i32, switch_address: Option<u64>) -> Code {
        let world = machine.world.clone();
        let (thread, space) = machine.threads.get_or_create(pid, tid);
        let task =
            TaskSnapshot { pid: thread.pid, tid, comm: thread.comm.clone(), space: space.clone(), world };
        Code { version: CodeVersion::of(&task.view()), switch_address, task }
    }
}

/// Blocks, and the mappings that they were read from. They serve any task that has those same mappings.
#[derive(Default)]
struct Cache {
    blocks: Blocks,
    ranges: Vec<MappedRange>,
    /// Of the code that it was last used for.
    version: CodeVersion,
}

impl Cache {
    fn serves(&self, code: &Code) -> bool {
        self.version.kernel_patches == code.version.kernel_patches
            && self.ranges.iter().all(|range| range.holds_for(&code.task.view()))
    }
}

/// Reads code for a cache.
struct CodeReader<'a> {
    code: &'a Code,
    filters: &'a [Filter],
    ranges: &'a mut Vec<MappedRange>,
}

impl Memory for CodeReader<'_> {
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool) {
        let (task, mode) = (self.code.task.view(), mode_of(address));
        if !self.ranges.iter().rev().any(|range| range.contains(mode, address)) {
            let range = task.mapped_range(mode, address);
            // The highest address lies in no range.
            self.ranges.extend(Some(range).filter(|range| range.contains(mode, address)));
        }
        task.read_code(mode, address, into)
    }

    fn may_appear(&mut self, address: u64) -> bool {
        !is_kernel(address) && self.code.task.space.find(address).is_none()
    }

    fn is_breakpoint(&mut self, address: u64) -> bool {
        self.code.switch_address == Some(address)
    }

    fn is_filtered_out(&mut self, address: u64) -> bool {
        if is_kernel(address) {
            return Filter::keep_out(self.filters, None, address);
        }
        self.code.task.space.find(address).is_some_and(|mapping| {
            Filter::keep_out(self.filters, Some(mapping.file.name()), address.wrapping_add(mapping.bias))
        })
    }
}

/// What the walks on all cores share. A walk takes a cache for itself, and puts it back.
pub(super) struct Shared {
    pub settings: Settings,
    /// The one that was used last is at the end.
    caches: Mutex<Vec<Cache>>,
    /// Emptied lists of steps. Fresh ones of this size would cost a page fault for every 85 steps.
    spare_lists: Mutex<Vec<Vec<Step>>>,
}

impl Shared {
    pub fn new(settings: Settings) -> Arc<Shared> {
        Arc::new(Shared { settings, caches: Mutex::default(), spare_lists: Mutex::default() })
    }

    /// Runs a walker through `code`.
    pub fn walk(
        &self,
        walker: &mut Walker,
        piece: &Piece,
        code: &Code,
        bounds: Bounds,
        steps: &mut Vec<Step>,
    ) -> Pause {
        let mut cache = self.take_cache(code);
        let mut reader = CodeReader { code, filters: &self.settings.filters, ranges: &mut cache.ranges };
        let pause = walker.run(piece, &mut cache.blocks, &mut reader, bounds, steps);
        lock(&self.caches).push(cache);
        pause
    }

    fn take_cache(&self, code: &Code) -> Cache {
        let mut caches = lock(&self.caches);
        let same = caches.iter().rposition(|cache| cache.version == code.version);
        if let Some(index) = same.or_else(|| caches.iter().rposition(|cache| cache.serves(code))) {
            return Cache { version: code.version, ..caches.remove(index) };
        }
        let mut bytes: usize = caches.iter().map(|cache| cache.blocks.footprint()).sum();
        while caches.len() >= CACHE_LIMIT || bytes > CACHE_BYTE_LIMIT {
            bytes -= caches.remove(0).blocks.footprint();
        }
        Cache { version: code.version, ..Cache::default() }
    }

    pub fn empty_list(&self) -> Vec<Step> {
        lock(&self.spare_lists).pop().unwrap_or_default()
    }

    pub fn recycle(&self, mut steps: Vec<Step>) {
        steps.clear();
        lock(&self.spare_lists).push(steps);
    }
}
