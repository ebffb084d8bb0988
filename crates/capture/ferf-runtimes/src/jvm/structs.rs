//! The tables in which HotSpot lists its own fields and types: `gHotSpotVMStructs` and `gHotSpotVMTypes`.

use foldhash::HashMap;

use crate::memory::Read;
use crate::snapshot::{Habit, Snapshot, Storage};
use crate::{Memory, Module};

const MOST_ENTRIES: u64 = 10_000;

/// The addresses of the exported variables that lead to the tables, and say how their entries are laid out.
pub struct Exports {
    /// The table, its stride, and the offsets of the type's name, the field's name, the field's type, whether it is
    /// static, its offset and its address.
    fields: [u64; 8],
    /// The table, its stride, and the offsets of the type's name and size.
    types: [u64; 4],
}

impl Exports {
    pub fn of(module: &Module) -> Option<Exports> {
        let addresses = |table: &str, parts: &[&str]| -> Option<Vec<u64>> {
            let entry = parts.iter().map(|part| format!("{table}Entry{part}"));
            [format!("{table}s")].into_iter().chain(entry).map(|name| module.address_of(&name)).collect()
        };
        let field_parts = [
            "ArrayStride",
            "TypeNameOffset",
            "FieldNameOffset",
            "TypeStringOffset",
            "IsStaticOffset",
            "OffsetOffset",
            "AddressOffset",
        ];
        Some(Exports {
            fields: addresses("gHotSpotVMStruct", &field_parts)?.try_into().ok()?,
            types: addresses("gHotSpotVMType", &["ArrayStride", "TypeNameOffset", "SizeOffset"])?
                .try_into()
                .ok()?,
        })
    }
}

/// A field of an object.
#[derive(Clone, Copy)]
pub struct Field {
    offset: u64,
    width: Width,
}

/// Releases have narrowed many fields.
#[derive(Clone, Copy)]
enum Width {
    U16,
    I16,
    I32,
    Word,
}

impl Field {
    /// Its value in the object at `object`. A negative one wraps.
    pub fn of(self, memory: &(impl Read + ?Sized), object: u64) -> Option<u64> {
        let address = object.wrapping_add(self.offset);
        match self.width {
            Width::U16 => memory.u16(address).map(u64::from),
            Width::I16 => memory.u16(address).map(|value| value as i16 as u64),
            Width::I32 => memory.i32(address).map(|value| value as u64),
            Width::Word => memory.word(address),
        }
    }

    pub fn offset(self) -> u64 {
        self.offset
    }
}

/// By names such as `CodeBlob::_size`.
#[derive(Default)]
pub struct Structs {
    fields: HashMap<String, Field>,
    addresses: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
}

impl Structs {
    pub fn read(exports: &Exports, memory: &Memory) -> Option<Structs> {
        let mut habit = Habit::default();
        let mut storage = Storage::default();
        let memory = &Snapshot::fetch(memory, &mut habit, &mut storage);
        let value = |address: u64| memory.word(address).unwrap_or(0);
        let text = |address: u64| c_string(memory, memory.pointer(address)?);
        let entries = |table: u64, stride: u64| {
            (0..MOST_ENTRIES).map(move |index| table.wrapping_add(index.wrapping_mul(stride)))
        };
        let mut structs = Structs::default();

        let [table, stride, type_name, name, field_type, is_static, offset, address] =
            exports.fields.map(value);
        for entry in entries(table, stride) {
            let at = |part: u64| entry.wrapping_add(part);
            let Some(type_name) = text(at(type_name)) else { break };
            let name = format!("{type_name}::{}", text(at(name))?);
            if memory.i32(at(is_static))? != 0 {
                structs.addresses.extend(memory.pointer(at(address)).map(|address| (name, address)));
                continue;
            }
            let width = match text(at(field_type)).as_deref() {
                Some("u2" | "uint16_t") => Width::U16,
                Some("int16_t") => Width::I16,
                Some("int" | "u4" | "uint32_t" | "JVMFlag::Flags") => Width::I32,
                _ => Width::Word,
            };
            structs.fields.insert(name, Field { offset: memory.word(at(offset))? as u16 as u64, width });
        }

        let [table, stride, type_name, size] = exports.types.map(value);
        for entry in entries(table, stride) {
            let Some(name) = text(entry.wrapping_add(type_name)) else { break };
            structs.sizes.insert(name, memory.word(entry.wrapping_add(size))? as u16 as u64);
        }
        (!structs.sizes.is_empty()).then_some(structs)
    }

    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.get(name).copied()
    }

    /// Where a static field is.
    pub fn address(&self, name: &str) -> Option<u64> {
        self.addresses.get(name).copied()
    }

    pub fn size(&self, type_name: &str) -> Option<u64> {
        self.sizes.get(type_name).copied()
    }
}

/// The first 200 bytes of a string that ends with NUL.
pub fn c_string(memory: &impl Read, address: u64) -> Option<String> {
    let mut bytes = Vec::new();
    while bytes.len() < 200 {
        match memory.u8(address.wrapping_add(bytes.len() as u64))? {
            0 => break,
            byte => bytes.push(byte),
        }
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
