//! The code as one thread sees it, and whether what was decoded of it still holds for another moment or thread.

use std::sync::Arc;

use ferf_data::CpuMode;
use ferf_hwtrace::pt::{Blocks, KERNEL_START, Memory};

use super::info::Filter;
use crate::Region;
use crate::batch::TaskCopy;

#[inline(always)]
pub fn mode_of(address: u64) -> CpuMode {
    if address >= KERNEL_START { CpuMode::Kernel } else { CpuMode::User }
}

/// A thread's memory, and the parts of it that were looked at.
#[derive(Clone)]
pub struct Sight {
    pub task: TaskCopy,
    filters: Arc<[Filter]>,
    regions: Vec<Region>,
    has_seen_kernel: bool,
}

impl Sight {
    /// Whether all that was looked at is the same for `task`.
    pub fn holds_for(&self, task: &TaskCopy) -> bool {
        let pokes = |task: &TaskCopy| task.world.kernel.pokes.version;
        (!self.has_seen_kernel || pokes(task) == pokes(&self.task))
            && (task.view().space_version() == self.task.view().space_version()
                || self.regions.iter().all(|region| region.holds_for(&task.view())))
    }

    fn look_at(&mut self, address: u64) -> Region {
        let mode = mode_of(address);
        self.has_seen_kernel |= mode == CpuMode::Kernel;
        self.regions.iter().rfind(|region| region.contains(mode, address)).copied().unwrap_or_else(|| {
            self.regions.push(self.task.view().region(mode, address));
            self.regions[self.regions.len() - 1]
        })
    }
}

impl Memory for Sight {
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool) {
        // An instruction may begin at the very end of a mapping.
        let room = self.look_at(address).room_after(address).saturating_add(14).min(into.len() as u64);
        self.task.view().read_code(mode_of(address), address, &mut into[..room as usize])
    }

    fn is_filtered_out(&mut self, address: u64) -> bool {
        if self.filters.is_empty() || address >= KERNEL_START {
            return Filter::keep_out(&self.filters, None, address);
        }
        self.look_at(address);
        let spot = self.task.view().spot(CpuMode::User, address);
        spot.dso().is_some_and(|dso| Filter::keep_out(&self.filters, Some(dso.name()), spot.key().offset))
    }
}

/// One process's decoded blocks.
pub struct Code {
    blocks: Blocks,
    pub sight: Sight,
}

impl Code {
    pub fn parts(&mut self) -> (&mut Blocks, &mut dyn Memory) {
        (&mut self.blocks, &mut self.sight)
    }
}

/// The code of the processes that ran last.
pub struct Shelf {
    filters: Arc<[Filter]>,
    /// The most recently used comes last.
    codes: Vec<Code>,
}

impl Shelf {
    const COUNT_LIMIT: usize = 256;
    const BYTE_LIMIT: usize = 256 << 20;

    pub fn new(filters: Arc<[Filter]>) -> Shelf {
        Shelf { filters, codes: Vec::new() }
    }

    /// Blocks that hold for `task`, from now on read through it.
    pub fn take(&mut self, task: &TaskCopy) -> Code {
        let index = self.codes.iter().rposition(|code| code.sight.task.pid == task.pid);
        match index.map(|index| self.codes.remove(index)).filter(|code| code.sight.holds_for(task)) {
            Some(code) => Code { sight: Sight { task: task.clone(), ..code.sight }, ..code },
            None => {
                let (task, filters) = (task.clone(), self.filters.clone());
                let mut total = 0;
                let is_over = |code: &Code| {
                    total += code.blocks.footprint().max(Shelf::BYTE_LIMIT / Shelf::COUNT_LIMIT);
                    total > Shelf::BYTE_LIMIT
                };
                self.codes.drain(..self.codes.iter().rposition(is_over).map_or(0, |index| index + 1));
                let sight = Sight { task, filters, regions: Vec::new(), has_seen_kernel: false };
                Code { blocks: Blocks::default(), sight }
            }
        }
    }

    pub fn put_back(&mut self, code: Code) {
        self.codes.push(code);
    }
}
