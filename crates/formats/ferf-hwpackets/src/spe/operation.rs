//! What kind of operation was sampled, and what happened to it.

/// Bits of the events packet.
pub mod event {
    pub const L1_ACCESS: u64 = 1 << 2;
    pub const L1_REFILL: u64 = 1 << 3;
    pub const TLB_ACCESS: u64 = 1 << 4;
    pub const TLB_WALK: u64 = 1 << 5;
    pub const NOT_TAKEN: u64 = 1 << 6;
    pub const MISPREDICTED: u64 = 1 << 7;
    pub const LAST_LEVEL_ACCESS: u64 = 1 << 8;
    pub const LAST_LEVEL_MISS: u64 = 1 << 9;
    pub const REMOTE_ACCESS: u64 = 1 << 10;
    pub const TRANSACTIONAL: u64 = 1 << 16;
    pub const L2_ACCESS: u64 = 1 << 19;
    pub const L2_MISS: u64 = 1 << 20;
    pub const DATA_MODIFIED: u64 = 1 << 21;
    pub const RECENTLY_FETCHED: u64 = 1 << 22;
    pub const DATA_SNOOPED: u64 = 1 << 23;
}

/// An operation type packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation {
    pub class: u8,
    pub subclass: u8,
}

/// An [`Operation`], taken apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Data processing outside SVE and SME.
    Other {
        is_simd: bool,
        is_floating: bool,
        is_conditional: bool,
    },
    Sve {
        vector: Vector,
        is_floating: bool,
    },
    Sme {
        tile_bits: u32,
        is_floating: bool,
    },
    Memory {
        is_store: bool,
        access: Access,
    },
    /// A branch, or a return from an exception.
    Branch {
        is_conditional: bool,
        is_indirect: bool,
        is_guarded: bool,
        link: Link,
    },
    /// An encoding that the manual does not give.
    Reserved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vector {
    /// The effective length.
    pub bits: u32,
    pub is_predicated: bool,
}

/// The kinds of loads and stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    GeneralRegisters,
    SimdRegisters,
    UnspecifiedRegisters,
    /// A system register that nested virtualisation keeps in memory.
    SystemRegister,
    AllocationTag,
    MemoryCopy,
    MemorySet,
    Extended {
        is_atomic: bool,
        is_exclusive: bool,
        is_ordered: bool,
    },
    Scalable {
        vector: Vector,
        is_scattered: bool,
    },
    GuardedControlStack {
        is_common: bool,
    },
    Reserved,
}

/// Whether a branch calls or returns. Older cores do not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Unknown,
    Call,
    Return,
    Neither,
}

impl Operation {
    #[inline]
    pub fn class(self) -> Class {
        let bits = self.subclass;
        let bit = |number: u8| bits >> number & 1 == 1;
        let vector = Vector { bits: 32 << (bits >> 4 & 7), is_predicated: bit(2) };
        match self.class {
            0 if bits < 8 => Class::Other { is_simd: bit(2), is_floating: bit(1), is_conditional: bit(0) },
            0 if bits & 0x89 == 0x08 => Class::Sve { vector, is_floating: bit(1) },
            0 if bits & 0x89 == 0x88 => {
                Class::Sme { tile_bits: 128 << (bits >> 3 & 0b1110 | u8::from(bit(2))), is_floating: bit(1) }
            }
            1 => {
                let access = match bits & !1 {
                    0x00 => Access::GeneralRegisters,
                    0x04 => Access::SimdRegisters,
                    0x10 => Access::UnspecifiedRegisters,
                    0x14 => Access::AllocationTag,
                    0x20 => Access::MemoryCopy,
                    0x24 if bit(0) => Access::MemorySet,
                    0x30 => Access::SystemRegister,
                    0x40 | 0x44 => Access::GuardedControlStack { is_common: bit(2) },
                    ..0x20 if bit(1) => {
                        Access::Extended { is_atomic: bit(2), is_exclusive: bit(3), is_ordered: bit(4) }
                    }
                    _ if bit(3) && !bit(1) => Access::Scalable { vector, is_scattered: bit(7) },
                    _ => Access::Reserved,
                };
                Class::Memory { is_store: bit(0), access }
            }
            2 => {
                let link =
                    [Link::Unknown, Link::Call, Link::Return, Link::Neither][usize::from(bits >> 3 & 3)];
                Class::Branch { is_conditional: bit(0), is_indirect: bit(1), is_guarded: bit(2), link }
            }
            _ => Class::Reserved,
        }
    }
}
