//! The BPF programs that were loaded, and the type data that names their functions.

use super::Text;
use crate::bytes::{Cursor, until_nul};
use crate::{Endian, Malformed};

/// The parts of the kernel's `bpf_prog_info` that say where a program's code lay.
#[derive(Debug, Clone)]
pub struct BpfProgram {
    pub id: u32,
    pub name: Text,
    /// 0 when it has no type data.
    pub btf_id: u32,
    /// Empty when the recorder could not learn them.
    pub functions: Vec<BpfFunction>,
}

/// One compiled function of a BPF program.
#[derive(Debug, Clone, Copy)]
pub struct BpfFunction {
    pub address: u64,
    pub size: u32,
    pub tag: [u8; 8],
    /// Its type in the program's [`Btf`].
    pub type_id: Option<u32>,
}

/// Byte offsets in `struct bpf_prog_info`. The recorder turns its pointers into offsets into the data.
mod info {
    pub const ID: u64 = 4;
    pub const NAME: u64 = 64;
    pub const ADDRESS_COUNT: u64 = 104;
    pub const SIZE_COUNT: u64 = 108;
    pub const ADDRESSES: u64 = 112;
    pub const SIZES: u64 = 120;
    pub const BTF_ID: u64 = 128;
    pub const FUNCTION_INFO_SIZE: u64 = 132;
    pub const FUNCTION_INFO: u64 = 136;
    pub const FUNCTION_INFO_COUNT: u64 = 144;
    pub const TAG_COUNT: u64 = 180;
    pub const TAGS: u64 = 184;
}

fn at(bytes: &[u8], offset: u64, endian: Endian) -> Result<Cursor<'_>, Malformed> {
    let mut c = Cursor::new(bytes, endian);
    c.take(offset)?;
    Ok(c)
}

impl BpfProgram {
    pub(super) fn parse(c: &mut Cursor) -> Result<BpfProgram, Malformed> {
        let (info_size, data_size, _arrays) = (c.u32()?, c.u32()?, c.u64()?);
        let (info, data, endian) = (c.take(info_size.into())?, c.take(data_size.into())?, c.endian());
        let field = |offset| at(info, offset, endian);
        Ok(BpfProgram {
            id: field(info::ID)?.u32()?,
            name: field(info::NAME)?.padded_string(16)?.to_vec(),
            btf_id: field(info::BTF_ID).and_then(|mut c| c.u32()).unwrap_or(0),
            // Older kernels have a shorter structure, and unprivileged recorders get no arrays.
            functions: functions(info, data, endian).unwrap_or_default(),
        })
    }
}

fn functions(info: &[u8], data: &[u8], endian: Endian) -> Result<Vec<BpfFunction>, Malformed> {
    let number = |offset| at(info, offset, endian)?.u32();
    let array = |offset| at(data, at(info, offset, endian)?.u64()?, endian);
    let count = number(info::ADDRESS_COUNT)?;
    if number(info::SIZE_COUNT)? != count || number(info::TAG_COUNT)? != count {
        return Ok(Vec::new());
    }
    let (mut addresses, mut sizes, mut tags) =
        (array(info::ADDRESSES)?, array(info::SIZES)?, array(info::TAGS)?);
    let (described, stride) = (number(info::FUNCTION_INFO_COUNT)?, number(info::FUNCTION_INFO_SIZE)?);
    let function = |index: u32| {
        // `struct bpf_func_info` is an instruction offset and a type id.
        let type_id = (index < described && stride >= 8).then(|| {
            at(array(info::FUNCTION_INFO)?.rest(), u64::from(index) * u64::from(stride) + 4, endian)?.u32()
        });
        Ok(BpfFunction {
            address: addresses.u64()?,
            size: sizes.u32()?,
            tag: tags.array()?,
            type_id: type_id.transpose()?,
        })
    };
    (0..count).map(function).collect()
}

/// A blob of BPF type data.
#[derive(Debug, Clone)]
pub struct Btf {
    pub id: u32,
    data: Vec<u8>,
    endian: Endian,
}

impl Btf {
    pub(super) fn parse(c: &mut Cursor) -> Result<Btf, Malformed> {
        let (id, size) = (c.u32()?, c.u32()?);
        Ok(Btf { id, data: c.take(size.into())?.to_vec(), endian: c.endian() })
    }

    /// The name of the type with this id.
    pub fn name_of(&self, type_id: u32) -> Option<&[u8]> {
        self.find(type_id).ok()
    }

    /// Types are numbered from 1 and vary in length, as the kernel's `Documentation/bpf/btf.rst` says.
    fn find(&self, type_id: u32) -> Result<&[u8], Malformed> {
        let mut c = at(&self.data, 4, self.endian)?;
        let header = u64::from(c.u32()?);
        let mut section = || {
            let (offset, size) = (c.u32()?, c.u32()?);
            at(&self.data, header + u64::from(offset), self.endian)?.take(size.into())
        };
        let (mut types, strings) = (Cursor::new(section()?, self.endian), section()?);
        for _ in 1..type_id {
            let (_name, info, _size) = (types.u32()?, types.u32()?, types.u32()?);
            let members = u64::from(info & 0xffff);
            types.take(match info >> 24 & 0x1f {
                1 | 14 | 17 => 4,                // integer, variable, declaration tag
                3 => 12,                         // array
                4 | 5 | 15 | 19 => 12 * members, // struct, union, data section, 64-bit enum
                6 | 13 => 8 * members,           // enum, function prototype
                _ => 0,
            })?;
        }
        Ok(until_nul(at(strings, types.u32()?.into(), self.endian)?.rest()))
    }
}
