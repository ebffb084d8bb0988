//! One unit's functions, and the calls that were inlined into each.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{Abbreviation, AttributeValue, EntriesRaw, Unit, UnitOffset};

use super::sections::Reader;
use super::units::{Cover, Module, cover, nearest};
use crate::lazy::LazySlots;

/// A name is at most an abstract origin and a specification away; this is for loops.
const MOST_REFERENCES: usize = 16;

pub(super) struct Functions {
    /// Each `index` is the offset of a function's entry.
    covers: Vec<Cover>,
    /// Parallel to `covers`.
    bodies: LazySlots<Body>,
}

#[derive(Default)]
struct Body {
    /// Each call comes before those inlined into it.
    calls: Vec<Call>,
    ranges: Vec<gimli::Range>,
}

pub(super) struct Call {
    entry: UnitOffset,
    ranges: Range<usize>,
    /// The index of the first call that is not inside this one.
    next: usize,
    pub file: Option<u32>,
    pub line: u32,
    name: OnceLock<Box<[u8]>>,
}

/// The attributes that say where an entry's code is, and where it was called.
#[derive(Default)]
struct Placement {
    low: Option<u64>,
    high: Option<u64>,
    size: Option<u64>,
    ranges: Option<gimli::RangeListsOffset>,
    call_file: Option<u32>,
    call_line: u32,
}

impl Placement {
    fn read(
        module: &Module,
        unit: &Unit<Reader>,
        entries: &mut EntriesRaw<Reader>,
        abbreviation: &Abbreviation,
    ) -> gimli::Result<Placement> {
        let (mut placement, dwarf) = (Placement::default(), &module.dwarf);
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                gimli::DW_AT_low_pc => {
                    placement.low = dwarf.attr_address(unit, attribute.value()).ok().flatten()
                }
                gimli::DW_AT_high_pc => {
                    placement.high = dwarf.attr_address(unit, attribute.value()).ok().flatten();
                    placement.size = attribute.udata_value();
                }
                gimli::DW_AT_ranges => {
                    placement.ranges = dwarf.attr_ranges_offset(unit, attribute.value()).ok().flatten()
                }
                gimli::DW_AT_call_file => {
                    placement.call_file = attribute.udata_value().map(|file| file as u32)
                }
                gimli::DW_AT_call_line => placement.call_line = attribute.udata_value().unwrap_or(0) as u32,
                _ => {}
            }
        }
        Ok(placement)
    }

    fn ranges(&self, module: &Module, unit: &Unit<Reader>) -> impl Iterator<Item = gimli::Range> {
        let end = self.high.or_else(|| self.low?.checked_add(self.size?));
        let single = self.low.zip(end).map(|(begin, end)| gimli::Range { begin, end });
        let mut list = self.ranges.and_then(|offset| module.dwarf.ranges(unit, offset).ok());
        single.into_iter().chain(std::iter::from_fn(move || list.as_mut()?.next().ok()?))
    }
}

impl Functions {
    /// Keeps whatever comes before an error.
    pub fn read(module: &Module, unit: &Unit<Reader>, lowest_code: u64) -> Functions {
        let mut covers = Vec::new();
        let mut scan = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let offset = entries.next_offset().0;
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                let is_placed = |each: &gimli::AttributeSpecification| {
                    matches!(each.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges)
                };
                if abbreviation.tag() == gimli::DW_TAG_subprogram
                    && abbreviation.attributes().iter().any(is_placed)
                {
                    let placement = Placement::read(module, unit, &mut entries, abbreviation)?;
                    covers.extend(
                        placement.ranges(module, unit).filter_map(|range| cover(range, offset, lowest_code)),
                    );
                } else {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
            }
            Ok(())
        };
        let _ = scan();
        covers.sort_by_key(|cover| cover.start);
        Functions { bodies: LazySlots::new(covers.len()), covers }
    }

    /// Outermost first.
    pub fn calls_at(
        &self,
        module: &Module,
        unit: &Unit<Reader>,
        address: u64,
    ) -> impl Iterator<Item = &Call> {
        let found = nearest(&self.covers, address).find(|&slot| address < self.covers[slot].end);
        let read = |slot: usize| Body::read(module, unit, UnitOffset(self.covers[slot].index));
        let body = found.map(|slot| self.bodies.get_or_init(slot, || read(slot)));
        let mut candidates = 0..body.map_or(0, |body| body.calls.len());
        std::iter::from_fn(move || {
            loop {
                let (index, body) = (candidates.next()?, body?);
                let call = &body.calls[index];
                if body.ranges[call.ranges.clone()]
                    .iter()
                    .any(|range| (range.begin..range.end).contains(&address))
                {
                    candidates.end = call.next;
                    return Some(call);
                }
                // Compilers sometimes give a call no addresses, and the calls inside it some.
                if !call.ranges.is_empty() {
                    candidates.start = call.next;
                }
            }
        })
    }
}

impl Body {
    fn read(module: &Module, unit: &Unit<Reader>, function: UnitOffset) -> Body {
        let mut body = Body::default();
        // The calls that the next entry may be inside, with their depths.
        let mut open: Vec<(usize, isize)> = Vec::new();
        let mut scan = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(Some(function))?;
            loop {
                let (entry, depth) = (entries.next_offset(), entries.next_depth());
                if depth <= 0 && entry != function {
                    return Ok(());
                }
                while let Some((index, _)) = open.pop_if(|(_, opened_at)| *opened_at >= depth) {
                    body.calls[index].next = body.calls.len();
                }
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                let placement = Placement::read(module, unit, &mut entries, abbreviation)?;
                let first = body.ranges.len();
                body.ranges.extend(placement.ranges(module, unit));
                open.push((body.calls.len(), depth));
                let (ranges, file, line) =
                    (first..body.ranges.len(), placement.call_file, placement.call_line);
                body.calls.push(Call { entry, ranges, next: 0, file, line, name: OnceLock::new() });
            }
        };
        let _ = scan();
        for (index, _) in open {
            body.calls[index].next = body.calls.len();
        }
        body
    }
}

impl Call {
    pub fn name(&self, module: &Module, unit: &Unit<Reader>, demangle: bool) -> &[u8] {
        self.name.get_or_init(|| {
            let name = name_of(module, unit, self.entry).unwrap_or(b"??");
            demangle
                .then(|| ferf_demangle::demangle(name))
                .flatten()
                .map_or_else(|| name.into(), Vec::into_boxed_slice)
        })
    }
}

/// The linkage name, which has the namespace and the class, or else the plain one.
fn name_of<'m>(
    mut module: &'m Module,
    mut unit: &'m Unit<Reader>,
    mut entry: UnitOffset,
) -> Option<&'m [u8]> {
    let mut plain = None;
    for _ in 0..MOST_REFERENCES {
        let Ok(attributes) = unit.entry(entry) else { break };
        let string = |name| Some(module.dwarf.attr_string(unit, attributes.attr_value(name)?).ok()?.slice());
        if let Some(linkage_name) = string(gimli::DW_AT_linkage_name) {
            return Some(linkage_name);
        }
        plain = plain.or_else(|| string(gimli::DW_AT_name));
        let origin = attributes.attr_value(gimli::DW_AT_abstract_origin);
        let next = match origin.or_else(|| attributes.attr_value(gimli::DW_AT_specification)) {
            Some(AttributeValue::UnitRef(offset)) => Some((unit, offset)),
            Some(AttributeValue::DebugInfoRef(offset)) => module.entry(offset),
            Some(AttributeValue::DebugInfoRefSup(offset)) => {
                module.supplement.as_deref().and_then(|shared| {
                    module = shared;
                    shared.entry(offset)
                })
            }
            _ => None,
        };
        let Some(next) = next else { break };
        (unit, entry) = next;
    }
    plain
}
