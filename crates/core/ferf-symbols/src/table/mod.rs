//! Symbols by address.
//!
//! A table is built in layers, one for each ELF symbol table. Within the layers, a symbol without
//! a size reaches to the next symbol, and of several at one address only the best counts. What is
//! added after the last layer is taken as it comes.
//!
//! Where symbols overlap, the one that starts last names the address; in a JIT map, the one that is listed last.
//!
//! Building reads no names. They are demangled, and aliases are chosen, when an address is hit.

mod overlaps;
mod sort;

use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::ops::Range;

use object::elf::{STB_GLOBAL, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT};

use crate::bytes::{Bytes, string_at};
use crate::elf::RawSymbol;
use crate::lazy::LazySlots;
use overlaps::Overlap;

/// The most layers that a table can have: MiniDebugInfo's two, and the outer file's.
const LAYERS: usize = 3;
/// The layer of entries that are in none.
const LOOSE: u8 = LAYERS as u8;
const SIGNPOST_GAP: usize = 16;
/// perf cuts the names of stubs off here.
const LONGEST_STUB_NAME: usize = 1023;

/// The symbol that covers an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// Demangled, if that was asked for.
    pub name: &'a [u8],
    /// How far into the symbol the address is.
    pub offset: u64,
    /// Tells the symbol from the others of its binary; below that binary's number of symbols.
    pub index: u32,
    /// The first byte, in the terms of the address that was looked up.
    pub start: u64,
    /// One past the last byte.
    pub end: u64,
    /// ELF's `STB_*`.
    pub binding: u8,
    /// Whether it names a variable rather than code.
    pub is_data: bool,
    /// Whether every address from `start` to `end` is sure to give this symbol.
    pub stands_alone: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    Verbatim,
    Demangled,
    /// With `@plt` after it.
    Stub {
        demangled: bool,
    },
}

impl Spelling {
    pub fn demangled_if(wanted: bool) -> Spelling {
        if wanted { Spelling::Demangled } else { Spelling::Verbatim }
    }
}

/// One of a table's pools of names.
#[derive(Clone, Copy)]
pub(crate) struct Names(u8);

impl Names {
    pub const FIRST: Names = Names(0);
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    start: u64,
    end: u64,
    /// Where its name starts in its pool, and how long that is if no NUL ends it.
    name: u32,
    name_length: Option<NonZeroU32>,
    /// How many entries were added before this one.
    arrival: u32,
    names: Names,
    layer: u8,
    kind: u8,
    binding: u8,
}

impl Entry {
    pub fn function(start: u64, size: u64, names: Names, name: u32) -> Entry {
        let end = start.saturating_add(size);
        Entry {
            start,
            end,
            name,
            name_length: None,
            arrival: 0,
            names,
            layer: LOOSE,
            kind: STT_FUNC,
            binding: STB_GLOBAL,
        }
    }

    /// One that a text lists. Its name, which is not empty, lies at `name` in that.
    pub fn listed(start: u64, size: u64, names: Names, name: Range<u32>) -> Entry {
        Entry {
            name_length: NonZeroU32::new(name.end - name.start),
            ..Entry::function(start, size, names, name.start)
        }
    }

    pub fn of(symbol: &RawSymbol, start: u64, names: Names) -> Entry {
        Entry { kind: symbol.kind, ..Entry::function(start, symbol.size, names, symbol.name) }
            .bound(symbol.binding)
    }

    pub fn bound(self, binding: u8) -> Entry {
        Entry { binding, ..self }
    }

    pub fn data_if(self, is_data: bool) -> Entry {
        Entry { kind: if is_data { STT_OBJECT } else { self.kind }, ..self }
    }

    fn covers(&self, address: u64) -> bool {
        address == self.start || (self.start..self.end).contains(&address)
    }
}

#[derive(Default)]
pub(crate) struct Builder {
    entries: Vec<Entry>,
    pools: Vec<(Bytes, Spelling)>,
    layers: u8,
    /// How many entries are in layers.
    layered: usize,
    /// Whether, of symbols that overlap, the one that was added last counts.
    pub later_ones_replace: bool,
}

impl Builder {
    /// What the next call of `add_names` will return.
    pub fn next_names(&self) -> Names {
        Names(self.pools.len() as u8)
    }

    pub fn add_names(&mut self, strings: Bytes, spelling: Spelling) -> Names {
        let names = self.next_names();
        self.pools.push((strings, spelling));
        names
    }

    pub fn reserve(&mut self, count: usize) {
        self.entries.reserve(count);
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.entries.push(Entry { arrival: self.entries.len() as u32, ..entry });
    }

    /// Makes a layer of everything added since the last one.
    pub fn end_layer(&mut self) {
        debug_assert!(self.layers < LOOSE);
        self.entries[self.layered..].iter_mut().for_each(|entry| entry.layer = self.layers);
        self.layers += 1;
        self.layered = self.entries.len();
    }

    pub fn finish(self) -> Table {
        let mut entries = self.entries;
        sort::by_address(&mut entries, |entry| entry.start);
        if self.layers > 0 {
            stretch_unsized(&mut entries);
        }
        let mut table =
            Table { names: LazySlots::new(entries.len()), entries, pools: self.pools, ..Table::default() };
        table.later_ones_replace = self.later_ones_replace;
        table.signposts = table.entries.iter().step_by(SIGNPOST_GAP).map(|entry| entry.start).collect();
        table.overlaps = Overlap::find_all(&table.entries, self.later_ones_replace);
        table
    }
}

/// Gives a size to the symbol that, as each layer is added, is the last at its address and has none.
fn stretch_unsized(entries: &mut [Entry]) {
    let mut next_start = [None; LAYERS];
    for entry in entries.iter_mut().rev().filter(|entry| entry.layer != LOOSE) {
        let layer = usize::from(entry.layer);
        let (start, was_unsized) = (entry.start, entry.start == entry.end);
        // An alias in a later layer must not hide the next address from this one.
        let (next, last_seen) = match next_start[layer] {
            Some((seen, seen_layer, before)) if seen == start => (before, Some(seen_layer)),
            other => (other.map(|(seen, ..)| seen), None),
        };
        if was_unsized && last_seen != Some(entry.layer) {
            entry.end = next.unwrap_or_else(|| page_after(start));
        }
        for slot in &mut next_start[layer..] {
            let before = slot.and_then(|(seen, _, before)| if seen == start { before } else { Some(seen) });
            *slot = Some((start, entry.layer, before));
        }
    }
}

/// Where the last symbol ends, for want of a next one.
pub(crate) fn page_after(address: u64) -> u64 {
    address.checked_add(2 * 4096 - 1).map_or(u64::MAX, |end| end & !4095)
}

#[derive(Default)]
pub(crate) struct Table {
    /// By address, and at one address in order of arrival.
    entries: Vec<Entry>,
    /// The start of every [`SIGNPOST_GAP`]th entry. They fit in the cache, which the entries do not.
    signposts: Vec<u64>,
    pools: Vec<(Bytes, Spelling)>,
    names: LazySlots<Option<Box<[u8]>>>,
    /// By address.
    overlaps: Vec<Overlap>,
    later_ones_replace: bool,
}

impl Table {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let index = self.index_at(address)?;
        let Entry { start, end, binding, kind, .. } = self.entries[index];
        Some(Symbol {
            stands_alone: start < end && self.overlap_at(address).is_none(),
            is_data: kind == STT_OBJECT,
            name: self.name(index),
            offset: address - start,
            index: index as u32,
            start,
            end,
            binding,
        })
    }

    /// Where the first symbol with this name starts. It searches them all.
    pub fn start_of(&self, name: &[u8]) -> Option<u64> {
        (0..self.len()).find(|&index| self.name(index) == name).map(|index| self.entries[index].start)
    }

    /// The name of the indirect function whose resolver starts at `address`.
    pub fn indirect_function_at(&self, address: u64) -> Option<&[u8]> {
        let aliases = &self.entries[self.aliases_before(address)?];
        let is_indirect = aliases.iter().any(|entry| entry.start == address && entry.kind == STT_GNU_IFUNC);
        self.find(address).filter(|symbol| is_indirect && symbol.start == address).map(|symbol| symbol.name)
    }

    /// Ends the symbol that reaches across `address` there.
    pub fn cut_at(&mut self, address: u64) {
        let Some(start) = self.index_at(address).map(|index| self.entries[index].start) else { return };
        if let Some(aliases) = self.aliases_before(start).filter(|_| start < address) {
            self.entries[aliases].iter_mut().for_each(|entry| entry.end = entry.end.min(address));
        }
    }

    /// For adding loose entries.
    pub fn reopen(self) -> Builder {
        Builder { entries: self.entries, pools: self.pools, ..Builder::default() }
    }

    fn index_at(&self, address: u64) -> Option<usize> {
        if let Some(overlap) = self.overlap_at(address) {
            return overlap.index_at(self, address);
        }
        let best = self.aliases_before(address)?.reduce(|best, next| self.better(best, next))?;
        self.entries[best].covers(address).then_some(best)
    }

    /// The entries at the nearest address that is not above `address`.
    fn aliases_before(&self, address: u64) -> Option<Range<usize>> {
        let first = self.signposts.partition_point(|&start| start <= address).checked_sub(1)? * SIGNPOST_GAP;
        let end = first
            + self.entries[first..].iter().take(SIGNPOST_GAP).filter(|entry| entry.start <= address).count();
        let start = self.entries[..end].last()?.start;
        Some(end - self.entries[..end].iter().rev().take_while(|entry| entry.start == start).count()..end)
    }

    fn overlap_at(&self, address: u64) -> Option<&Overlap> {
        let before =
            &self.overlaps[..self.overlaps.partition_point(|overlap| overlap.addresses.start <= address)];
        before.last().filter(|overlap| address < overlap.addresses.end)
    }

    /// Which of two aliases names their address.
    fn better(&self, earlier: usize, later: usize) -> usize {
        let by_attributes = |index: usize| {
            let Entry { start, end, kind, binding, .. } = self.entries[index];
            (end > start, kind != STT_NOTYPE, binding != STB_WEAK, binding == STB_GLOBAL)
        };
        let by_name = |index| {
            let name = self.name(index);
            (Reverse(name.iter().take_while(|&&byte| byte == b'_').count()), name.len())
        };
        // Old kernels have a wrapper of this name for each system call.
        let is_wrapper = |name: &[u8]| name.starts_with(b"SyS") || name.starts_with(b"compat_SyS");
        let by_kind = by_attributes(later).cmp(&by_attributes(earlier));
        // An exported symbol is listed twice, and need not be demangled twice.
        if by_kind.is_eq() && self.raw_name(earlier) == self.raw_name(later) {
            return earlier;
        }
        let later_wins = by_kind
            .then_with(|| by_name(later).cmp(&by_name(earlier)))
            .then_with(|| is_wrapper(self.name(earlier)).cmp(&false))
            .is_gt();
        if later_wins { later } else { earlier }
    }

    fn raw_name(&self, index: usize) -> &[u8] {
        let entry = &self.entries[index];
        let (pool, _) = &self.pools[usize::from(entry.names.0)];
        match entry.name_length {
            Some(length) => &pool[entry.name as usize..][..length.get() as usize],
            None => string_at(pool, entry.name as usize),
        }
    }

    fn name(&self, index: usize) -> &[u8] {
        let spelling = &self.pools[usize::from(self.entries[index].names.0)].1;
        let raw = || self.raw_name(index);
        let respell = || match *spelling {
            Spelling::Stub { demangled } => {
                let mut name = demangled
                    .then(|| ferf_demangle::demangle(raw()))
                    .flatten()
                    .unwrap_or_else(|| raw().to_vec());
                name.extend_from_slice(b"@plt");
                name.truncate(LONGEST_STUB_NAME);
                Some(name.into())
            }
            _ => ferf_demangle::demangle(raw()).map(Vec::into_boxed_slice),
        };
        match spelling {
            Spelling::Verbatim => raw(),
            _ => self.names.get_or_init(index, respell).as_deref().unwrap_or_else(raw),
        }
    }
}

#[cfg(test)]
mod tests;
