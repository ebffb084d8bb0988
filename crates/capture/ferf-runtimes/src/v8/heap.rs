//! The objects of the JavaScript heap. A reference is an object's address plus one, and an even word is a small integer.

use std::cell::RefCell;

use foldhash::HashMap;

use super::layout::Layout;
use crate::memory::{Read, is_pointer};
use crate::{Catalog, Memory};

/// In a map.
const INSTANCE_TYPE: u64 = 12;
/// In an array of words or of bytes.
const LENGTH: u64 = 8;
const ELEMENTS: u64 = 16;
const LARGEST_ARRAY: u64 = 64 << 20;
/// The instance types of strings are below this.
const FIRST_NOT_STRING: u16 = 128;
/// The most parts of one string.
const MOST_PARTS: usize = 1 << 16;
const MOST_MAPS: usize = 1 << 12;

/// By map, for the kinds of object whose maps are never freed or moved.
#[derive(Default)]
pub struct Types(RefCell<HashMap<u64, u16>>);

pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a Memory,
    pub types: &'a Types,
    pub catalog: &'a Catalog,
    pub round: u64,
}

/// The address of the object that a word refers to, strongly or weakly.
pub fn object(word: u64) -> Option<u64> {
    (word & 5 == 1 && is_pointer(word)).then_some(word & !7)
}

pub fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl Heap<'_> {
    /// The object that a field refers to.
    pub fn field(&self, holder: u64, offset: u64) -> Option<u64> {
        object(self.memory.word(holder.checked_add(offset)?)?)
    }

    pub fn integer(&self, holder: u64, offset: u64) -> Option<i32> {
        small_integer(self.memory.word(holder.checked_add(offset)?)?)
    }

    /// The instance type of an object that starts with this word.
    pub fn type_by_map(&self, word: u64) -> Option<u16> {
        /// Those of the program's own objects are higher.
        const LAST_FIXED: u16 = 1000;
        let map = object(word)?;
        let mut types = self.types.0.borrow_mut();
        if let Some(&known) = types.get(&map) {
            return Some(known);
        }
        // Every map has the same map, which is its own.
        let meta = self.field(map, 0)?;
        self.field(meta, 0).filter(|&same| same == meta)?;
        let found = self.memory.u16(map + INSTANCE_TYPE)?;
        if found < LAST_FIXED && types.len() < MOST_MAPS {
            types.insert(map, found);
        }
        Some(found)
    }

    pub fn type_of(&self, address: u64) -> Option<u16> {
        self.type_by_map(self.memory.word(address)?)
    }

    pub fn is(&self, address: u64, instance_type: u16) -> bool {
        self.type_of(address) == Some(instance_type)
    }

    /// The words of an object at these offsets.
    pub fn words(&self, address: u64, offsets: &[u64]) -> Option<Vec<u64>> {
        let bytes = self.memory.bytes(address, offsets.iter().max()? + 8, 1 << 10)?;
        offsets.iter().map(|&offset| bytes.word(offset)).collect()
    }

    pub fn element(&self, array: u64, index: u64) -> Option<u64> {
        let length = u64::try_from(self.integer(array, LENGTH)?).ok()?;
        self.field(array, ELEMENTS + 8 * Some(index).filter(|&index| index < length)?)
    }

    /// The contents of an array of bytes, which start at `offset`.
    pub fn bytes_from(&self, array: u64, offset: u64) -> Option<Vec<u8>> {
        match u64::try_from(self.integer(array, LENGTH)?).ok()? {
            0 => Some(Vec::new()),
            length => self.memory.bytes(array + offset, length, LARGEST_ARRAY),
        }
    }

    pub fn bytes(&self, array: u64) -> Option<Vec<u8>> {
        self.bytes_from(array, ELEMENTS)
    }

    /// At most `limit` of a string's UTF-16 units. `None` for any other object.
    pub fn units(&self, string: u64, limit: usize) -> Option<Vec<u16>> {
        let mut units = Vec::new();
        // Each with the range of its units that is wanted.
        let mut parts = vec![(string, 0, limit)];
        for _ in 0..MOST_PARTS {
            let Some((part, from, to)) = parts.pop() else { return Some(units) };
            let kind = self.type_of(part).filter(|&kind| kind < FIRST_NOT_STRING)?;
            let length = |string: u64| usize::try_from(self.memory.i32(string + 12)?).ok();
            let to = to.min(length(part)?);
            if from >= to {
                continue;
            }
            let start = match kind & 7 {
                SEQUENTIAL => part + 16,
                EXTERNAL if kind & UNCACHED == 0 => self.memory.pointer(part + 24)?,
                CONCATENATED => {
                    let first = self.field(part, 16)?;
                    let split = length(first)?;
                    parts.push((self.field(part, 24)?, from.saturating_sub(split), to.saturating_sub(split)));
                    parts.push((first, from, to));
                    continue;
                }
                SLICED => {
                    let skipped = usize::try_from(self.integer(part, 24)?).ok()?;
                    parts.push((self.field(part, 16)?, from + skipped, to + skipped));
                    continue;
                }
                THIN => {
                    parts.push((self.field(part, 16)?, from, to));
                    continue;
                }
                _ => return None,
            };
            let width = if kind & ONE_BYTE == 0 { 2 } else { 1 };
            let bytes =
                self.memory.bytes(start + (width * from) as u64, (width * (to - from)) as u64, u64::MAX)?;
            match width {
                1 => units.extend(bytes.iter().map(|&byte| u16::from(byte))),
                _ => units.extend(bytes.as_chunks().0.iter().map(|&pair| u16::from_ne_bytes(pair))),
            }
        }
        None
    }

    pub fn text(&self, string: u64) -> Option<String> {
        self.units(string, ferf_data::hosted::LONGEST_NAME).map(|units| String::from_utf16_lossy(&units))
    }
}

/// The bits of a string's instance type.
const SEQUENTIAL: u16 = 0;
const CONCATENATED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const ONE_BYTE: u16 = 8;
const UNCACHED: u16 = 16;
