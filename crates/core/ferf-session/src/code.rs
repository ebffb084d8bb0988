//! The instruction that a sample points at.

use ferf_hwpackets::pt::{LONGEST_INSTRUCTION, instruction_length};
use ferf_machine::Arch;

use crate::item::Item;

/// One machine instruction.
#[derive(Debug, Clone, Copy)]
pub struct Instruction {
    bytes: [u8; LONGEST_INSTRUCTION],
    length: usize,
    /// False for 32-bit code.
    pub is_64_bit: bool,
}

impl Instruction {
    /// As they are in memory.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Item<'_> {
    /// The instruction at a sample's `ip`, if its binary is at hand.
    pub fn instruction(&self, ip: u64) -> Option<Instruction> {
        let mut found = Instruction { bytes: [0; LONGEST_INSTRUCTION], length: 0, is_64_bit: true };
        let (known, is_64_bit) = self.task.read_code(self.record.cpu_mode(), ip, &mut found.bytes);
        let length = match (self.traced().map_or(0, |traced| traced.length), self.task.arch()) {
            (0, Arch::X86_64 | Arch::X86) => {
                instruction_length(&found.bytes[..known], is_64_bit).unwrap_or(known)
            }
            (0, _) => 4,
            (length, _) => length.into(),
        };
        (ip != 0 && known != 0).then_some(Instruction { length: length.min(known), is_64_bit, ..found })
    }
}
