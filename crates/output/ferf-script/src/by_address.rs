//! Values remembered by virtual address. A trace's samples, and the callers in any stack, are at few addresses.

use ferf_data::CpuMode;
use ferf_session::{SpaceVersion, Task};
use foldhash::HashMap;

use crate::latest::put_prefix;

const SLOT_BITS: u32 = 14;

/// A cache that needs no search of the address space. It may forget a value at any time.
#[derive(Default)]
pub struct ByAddress<T> {
    /// The address, the context and the value. Context 0 is an empty slot.
    slots: Vec<(u64, u32, T)>,
    /// A small number for each address space, and the last that was asked for.
    spaces: HashMap<SpaceVersion, u32>,
    latest: Option<(SpaceVersion, u32)>,
}

/// A key's slot, and its context.
#[inline(always)]
fn slot_of(space: u32, (mode, address, variant): (CpuMode, u64, u8)) -> (usize, u32) {
    let context = space << 8 | u32::from(variant) << 3 | mode as u32;
    let hash = (address ^ u64::from(context) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> (64 - SLOT_BITS)) as usize, context)
}

impl<T: Copy + Default> ByAddress<T> {
    /// `variant` tells apart the values of one address. It is below 32.
    #[inline(always)]
    pub fn get(
        &mut self,
        task: &Task,
        (mode, address, variant): (CpuMode, u64, u8),
        make: impl FnOnce() -> T,
    ) -> T {
        let space = self.space_of(task.space_version());
        let (index, context) = slot_of(space, (mode, address, variant));
        let slot = &mut self.slots[index];
        if (slot.0, slot.1) != (address, context) {
            *slot = (address, context, make());
        }
        slot.2
    }

    /// The number by which [`ByAddress::find`] and [`ByAddress::insert`] know an address space.
    #[inline(always)]
    pub fn space_of(&mut self, version: SpaceVersion) -> u32 {
        match self.latest {
            Some((latest, space)) if latest == version => space,
            _ => self.enter(version),
        }
    }

    #[inline(always)]
    pub fn find(&self, space: u32, key: (CpuMode, u64, u8)) -> Option<T> {
        let (index, context) = slot_of(space, key);
        let slot = &self.slots[index];
        ((slot.0, slot.1) == (key.1, context)).then_some(slot.2)
    }

    pub fn insert(&mut self, space: u32, key: (CpuMode, u64, u8), value: T) {
        let (index, context) = slot_of(space, key);
        self.slots[index] = (key.1, context, value);
    }

    #[inline(never)]
    fn enter(&mut self, version: SpaceVersion) -> u32 {
        if self.slots.is_empty() || self.spaces.len() >= 1 << SLOT_BITS {
            self.clear();
        }
        let next = self.spaces.len() as u32 + 1;
        self.latest.insert((version, *self.spaces.entry(version).or_insert(next))).1
    }

    pub fn clear(&mut self) {
        (self.slots, self.latest) = (vec![(0, 0, T::default()); 1 << SLOT_BITS], None);
        self.spaces.clear();
    }
}

/// Texts by address.
#[derive(Default)]
pub struct Texts {
    spans: ByAddress<(u32, u32)>,
    bytes: Vec<u8>,
}

impl Texts {
    const BYTE_LIMIT: usize = 8 << 20;

    /// Appends what `write` appends for this key.
    #[inline(always)]
    pub fn put(
        &mut self,
        out: &mut Vec<u8>,
        task: &Task,
        key: (CpuMode, u64, u8),
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        if self.bytes.len() > Texts::BYTE_LIMIT {
            self.clear();
        }
        let (start, length) = self.spans.get(task, key, || {
            let start = self.bytes.len();
            write(&mut self.bytes);
            (start as u32, (self.bytes.len() - start) as u32)
        });
        put_prefix(out, &self.bytes[start as usize..], length as usize);
    }

    pub fn clear(&mut self) {
        self.spans.clear();
        self.bytes.clear();
    }
}
