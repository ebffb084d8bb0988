//! The fields of a payload.

use crate::Machine;

/// Where a field's value lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    /// One value, in place.
    Scalar,
    /// Several values, in place. With size 0 they run to the end of the payload.
    Array,
    /// `__data_loc`: the field holds a length and an offset from the start of the payload.
    Dynamic,
    /// `__rel_loc`: the field holds a length and an offset from its own end.
    Relative,
}

/// All that reading a field takes; small enough to copy into compiled expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub offset: u32,
    pub size: u32,
    pub element_size: u32,
    pub kind: FieldKind,
    pub is_signed: bool,
    pub machine: Machine,
}

impl Slot {
    /// The field's own bytes, even if they only point to its value.
    #[inline]
    pub fn in_place(self, raw: &[u8]) -> Option<&[u8]> {
        let rest = raw.get(self.offset as usize..)?;
        if self.size == 0 { Some(rest) } else { rest.get(..self.size as usize) }
    }

    #[inline]
    pub fn unsigned(self, raw: &[u8]) -> Option<u64> {
        let rest = raw.get(self.offset as usize..)?;
        match rest.first_chunk() {
            // One load and a mask, whatever the size. A jump by size is mispredicted as the fields take turns.
            Some(&word) if !self.machine.big_endian && self.size.is_power_of_two() && self.size <= 8 => {
                Some(u64::from_le_bytes(word) & (u64::MAX >> (64 - 8 * self.size)))
            }
            _ => self.machine.integer(rest.get(..self.size as usize)?),
        }
    }

    /// The start and length of the data that a dynamic field points to, if `raw` holds it.
    #[inline]
    pub fn target(self, raw: &[u8]) -> Option<(usize, usize)> {
        let word = self.unsigned(raw)? as usize;
        let mut start = word & 0xffff;
        if self.kind == FieldKind::Relative {
            start += self.offset as usize + self.size as usize;
        }
        let room = raw.len().checked_sub(start)?;
        // The earliest kernels stored no length.
        let length = if self.size == 2 { room } else { (word >> 16) & 0xffff };
        (length <= room).then_some((start, length))
    }

    #[inline]
    pub fn pointed_to(self, raw: &[u8]) -> Option<&[u8]> {
        self.target(raw).map(|(start, length)| &raw[start..start + length])
    }
}

/// One `field:` line of a format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: String,
    type_name: String,
    pub(crate) slot: Slot,
}

impl Field {
    /// Parses `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub(crate) fn parse(line: &str, machine: Machine) -> Option<Field> {
        let mut parts = line.split(';').map(|part| part.split_once(':'));
        let declaration = parts.next()??.1.trim();
        let mut number = |key| match parts.next()?? {
            (name, value) if name.trim() == key => value.trim().parse::<u32>().ok(),
            _ => None,
        };
        let (offset, size) = (number("offset")?, number("size")?);
        let signed = number("signed").is_some_and(|signed| signed != 0);

        let (declarator, bounds) = match declaration.ends_with(']') {
            true => declaration.split_at(declaration.find('[')?),
            false => (declaration, ""),
        };
        let declarator = declarator.trim_end();
        let (base, name) = declarator.split_at(declarator.rfind([' ', '*'])? + 1);
        let type_name = format!("{}{bounds}", base.trim());
        let kind = if type_name.starts_with("__data_loc") {
            FieldKind::Dynamic
        } else if type_name.starts_with("__rel_loc") {
            FieldKind::Relative
        } else if bounds.is_empty() {
            FieldKind::Scalar
        } else {
            FieldKind::Array
        };
        let count = bounds.trim_matches(['[', ']']).parse::<u32>().ok().filter(|&count| count > 0);
        let element_size = match (kind, count) {
            (FieldKind::Scalar, _) => size,
            (FieldKind::Array, Some(count)) => size / count,
            _ => {
                let element = base.trim_start_matches("__data_loc").trim_start_matches("__rel_loc");
                size_of_type(element.trim().trim_end_matches("[]"), machine).unwrap_or(1)
            }
        };
        let slot = Slot { offset, size, element_size, kind, is_signed: signed, machine };
        Some(Field { name: name.to_owned(), type_name, slot })
    }

    /// The name by which filters and scripts know it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its C type: `pid_t`, `char[16]`, `__data_loc char[]`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// In bytes from the start of the payload.
    pub fn offset(&self) -> usize {
        self.slot.offset as usize
    }

    /// In bytes. For a dynamic field this is the size of the pointer, not of the data.
    pub fn size(&self) -> usize {
        self.slot.size as usize
    }

    /// Where its value lies.
    pub fn kind(&self) -> FieldKind {
        self.slot.kind
    }

    /// Whether the kernel declares it signed.
    pub fn is_signed(&self) -> bool {
        self.slot.is_signed
    }

    /// Whether it is an array of characters or bytes, which may hold text.
    pub fn is_string(&self) -> bool {
        self.is_array()
            && (["char", "u8", "s8"].iter().any(|name| self.type_name.contains(name)) || self.is_old())
    }

    /// Whether it is declared as an array, in place or dynamic.
    pub fn is_array(&self) -> bool {
        self.type_name.ends_with(']') || self.is_old()
    }

    /// Before Linux 2.6.32 dynamic fields were two bytes wide, untyped, and all strings.
    fn is_old(&self) -> bool {
        self.slot.kind == FieldKind::Dynamic && self.slot.size == 2
    }

    /// The value of an integer field, sign-extended if it is signed.
    #[inline]
    pub fn integer(&self, raw: &[u8]) -> Option<u64> {
        let value = self.slot.unsigned(raw)?;
        let spare = 64 - 8 * self.slot.size;
        Some(if self.slot.is_signed { ((value << spare) as i64 >> spare) as u64 } else { value })
    }

    /// The bytes of its value, following a dynamic field to its data.
    #[inline]
    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        match self.slot.kind {
            FieldKind::Scalar | FieldKind::Array => self.slot.in_place(raw),
            FieldKind::Dynamic | FieldKind::Relative => self.slot.pointed_to(raw),
        }
    }

    /// Its bytes up to the first NUL.
    pub fn string<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes(raw).map(crate::text::until_nul)
    }
}

/// The size of a C integer or pointer type.
pub(crate) fn size_of_type(name: &str, machine: Machine) -> Option<u32> {
    let name = name.trim_start_matches("const ").trim_start_matches("unsigned ").trim_start_matches("__");
    Some(match name {
        "char" | "u8" | "s8" => 1,
        "short" | "u16" | "s16" => 2,
        "int" | "unsigned" | "u32" | "s32" => 4,
        "long long" | "u64" | "s64" => 8,
        _ if name == "long" || name.ends_with('*') => machine.long_size as u32,
        _ => return None,
    })
}
