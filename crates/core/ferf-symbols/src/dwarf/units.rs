//! Compilation units: by offset, and by the addresses of their code.

use std::sync::{Arc, OnceLock};

use gimli::{DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset};

use super::sections::Reader;
use crate::lazy::LazySlots;

/// The units of one file, each parsed when first needed.
pub(super) struct Module {
    pub dwarf: Arc<Dwarf<Reader>>,
    headers: Vec<UnitHeader<Reader>>,
    units: LazySlots<Option<Box<Unit<Reader>>>>,
    /// The file into which `dwz` moved what several binaries have in common.
    pub supplement: Option<Box<Module>>,
}

impl Module {
    pub fn new(dwarf: Arc<Dwarf<Reader>>) -> Module {
        let mut units = dwarf.units();
        let headers: Vec<_> = std::iter::from_fn(|| units.next().ok()?).collect();
        let supplement = dwarf.sup.clone().map(|shared| Box::new(Module::new(shared)));
        Module { units: LazySlots::new(headers.len()), headers, supplement, dwarf }
    }

    pub fn unit_count(&self) -> usize {
        self.headers.len()
    }

    pub fn unit(&self, index: usize) -> Option<&Unit<Reader>> {
        self.units.get_or_init(index, || self.unit_uncached(index).map(Box::new)).as_deref()
    }

    /// For a pass over all units, which should not keep every one's abbreviations for good.
    pub fn unit_uncached(&self, index: usize) -> Option<Unit<Reader>> {
        self.dwarf.unit(self.headers[index]).ok()
    }

    /// The entry at an offset into `.debug_info`.
    pub fn entry(&self, offset: DebugInfoOffset) -> Option<(&Unit<Reader>, UnitOffset)> {
        let unit = self.unit(self.index_of(offset)?)?;
        Some((unit, offset.to_unit_offset(&unit.header)?))
    }

    fn index_of(&self, offset: DebugInfoOffset) -> Option<usize> {
        self.headers.partition_point(|header| header.offset().0 <= offset.0).checked_sub(1)
    }
}

/// The half of a unit that is in a `.dwo` or `.dwp` file.
pub(super) struct Split {
    pub module: Module,
    pub unit: Unit<Reader>,
}

impl Split {
    /// `None` if `dwarf` has no unit with the skeleton's id, as after a rebuild.
    pub fn new(dwarf: Dwarf<Reader>, skeleton: &Unit<Reader>) -> Option<Split> {
        let module = Module::new(Arc::new(dwarf));
        let mut units = module.headers.iter().filter_map(|header| module.dwarf.unit(*header).ok());
        let mut unit = units.find(|unit| unit.dwo_id == skeleton.dwo_id)?;
        unit.copy_relocated_attributes(skeleton);
        Some(Split { module, unit })
    }
}

/// A range of addresses, and the index of whatever covers it.
#[derive(Clone, Copy)]
pub(super) struct Cover {
    pub start: u64,
    pub end: u64,
    pub index: usize,
}

/// Which covers, in a sorted list, start at the nearest address not above `address`.
pub(super) fn nearest(covers: &[Cover], address: u64) -> std::ops::Range<usize> {
    let below = &covers[..covers.partition_point(|cover| cover.start <= address)];
    below.last().map_or(0, |last| below.partition_point(|cover| cover.start < last.start))..below.len()
}

pub(super) struct UnitIndex {
    /// From `.debug_aranges`.
    listed: Vec<Cover>,
    is_listed: Vec<bool>,
    /// From the other units themselves; clang lists none by default.
    unlisted: OnceLock<Vec<Cover>>,
    lowest_code: u64,
}

impl UnitIndex {
    pub fn new(module: &Module, lowest_code: u64) -> UnitIndex {
        let (mut listed, mut is_listed) = (Vec::new(), vec![false; module.unit_count()]);
        let mut headers = module.dwarf.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let Some(index) = module.index_of(header.debug_info_offset()) else { continue };
            is_listed[index] = true;
            let mut entries = header.entries();
            let ranges = std::iter::from_fn(|| entries.next().ok()?).map(|entry| entry.range());
            listed.extend(ranges.filter_map(|range| cover(range, index, lowest_code)));
        }
        listed.sort_by_key(|cover| cover.start);
        UnitIndex { listed, is_listed, unlisted: OnceLock::new(), lowest_code }
    }

    pub fn find(&self, module: &Module, address: u64) -> Option<usize> {
        let covering = |covers: &[Cover]| {
            covers[nearest(covers, address)].iter().rfind(|cover| address < cover.end).copied()
        };
        let found = covering(&self.listed).or_else(|| {
            let unlisted = self.unlisted.get_or_init(|| self.ask_unlisted(module));
            // A line table's last row can reach past its function, to the return address of a call
            // that never returns. So a gap between units goes to the one before it.
            let lists = [&self.listed, unlisted];
            let before = lists
                .into_iter()
                .filter_map(|covers| covers[nearest(covers, address)].last())
                .max_by_key(|cover| cover.start);
            let is_gap =
                lists.into_iter().any(|covers| covers.last().is_some_and(|last| address <= last.end));
            covering(unlisted).or(before.copied().filter(|_| is_gap))
        });
        found.map(|cover| cover.index)
    }

    fn ask_unlisted(&self, module: &Module) -> Vec<Cover> {
        let mut covers = Vec::new();
        for index in (0..module.unit_count()).filter(|&index| !self.is_listed[index]) {
            let Some(mut ranges) =
                module.unit_uncached(index).and_then(|unit| module.dwarf.unit_ranges(&unit).ok())
            else {
                continue;
            };
            covers.extend(
                std::iter::from_fn(|| ranges.next().ok()?)
                    .filter_map(|range| cover(range, index, self.lowest_code)),
            );
        }
        covers.sort_by_key(|cover| cover.start);
        covers
    }
}

pub(super) fn cover(range: gimli::Range, index: usize, lowest_code: u64) -> Option<Cover> {
    (lowest_code..range.end).contains(&range.begin).then_some(Cover {
        start: range.begin,
        end: range.end,
        index,
    })
}
