//! A frame's registers, by their DWARF numbers.

use object::elf::{EM_386, EM_AARCH64, EM_X86_64};

use crate::elf::Elf;

/// Enough for AArch64's x0 to x30 and sp. No frame is found through a vector register.
pub(super) const REGISTERS: usize = 32;
/// The number of AArch64's VG, for the kernel and in DWARF.
const VG: u8 = 46;
/// The widths that Linux can give the addresses of an AArch64 process, in bits.
const ADDRESS_WIDTHS: [u32; 6] = [52, 48, 47, 42, 39, 36];

/// The architectures whose stacks can be unwound, on any host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm, little-endian.
    Aarch64,
}

impl Architecture {
    /// That of the machine on which this runs, if it is either of the two that have 64 bits.
    pub const HOST: Architecture =
        if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

    /// From what `uname -m` prints.
    pub fn from_name(name: &[u8]) -> Option<Architecture> {
        match name {
            b"x86_64" | b"amd64" => Some(Architecture::X86_64),
            b"aarch64" | b"arm64" => Some(Architecture::Aarch64),
            _ => None,
        }
    }

    /// That of a sample on a machine of this architecture, by the sample's `PERF_SAMPLE_REGS_ABI_*`.
    pub fn with_abi(self, abi: u64) -> Option<Architecture> {
        match (self, abi) {
            (Architecture::X86_64 | Architecture::X86, 1) => Some(Architecture::X86),
            (Architecture::X86_64 | Architecture::X86, 2) => Some(Architecture::X86_64),
            (Architecture::Aarch64, 2) => Some(self),
            _ => None,
        }
    }

    /// The bytes in an address.
    pub fn word_size(self) -> u64 {
        self.pick(8, 4, 8)
    }

    pub(super) fn runs(self, file: &Elf) -> bool {
        file.word_size() as u64 == self.word_size()
            && file.machine == self.pick(EM_X86_64, EM_386, EM_AARCH64)
    }

    pub(super) fn stack_pointer(self) -> u8 {
        self.pick(7, 4, 31)
    }

    pub(super) fn frame_pointer(self) -> u8 {
        self.pick(6, 5, 29)
    }

    fn pick<T>(self, x86_64: T, x86: T, aarch64: T) -> T {
        match self {
            Architecture::X86_64 => x86_64,
            Architecture::X86 => x86,
            Architecture::Aarch64 => aarch64,
        }
    }
}

/// The registers of one frame, as far as they are known.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    architecture: Architecture,
    pc: u64,
    values: [u64; REGISTERS],
    known: u32,
    /// SVE's VG: the length of a vector in 64-bit units, by which frames that hold vectors are measured.
    vector_granules: Option<u8>,
}

impl Registers {
    /// From a sample's `values`, one for each bit of `mask`, in the kernel's `PERF_REG_*` numbering.
    /// `None` if the instruction pointer or the stack pointer is not among them.
    pub fn from_sample(
        architecture: Architecture,
        mask: u64,
        values: impl IntoIterator<Item = u64>,
    ) -> Option<Registers> {
        let mut registers =
            Registers { architecture, pc: 0, values: [0; REGISTERS], known: 0, vector_granules: None };
        let mut pc = None;
        for (number, value) in (0..64u8).filter(|number| mask >> number & 1 != 0).zip(values) {
            match (architecture, number) {
                (Architecture::X86_64 | Architecture::X86, 8) | (Architecture::Aarch64, 32) => {
                    pc = Some(value)
                }
                // ax, bx, cx, dx, si, di, bp, sp
                (Architecture::X86_64, 0..8) => {
                    registers.set([0, 3, 2, 1, 4, 5, 6, 7][usize::from(number)], Some(value))
                }
                (Architecture::X86, 0..8) => {
                    registers.set([0, 3, 1, 2, 6, 7, 5, 4][usize::from(number)], Some(value))
                }
                (Architecture::Aarch64, VG) => registers.vector_granules = value.try_into().ok(),
                (Architecture::X86_64, 16..24) => registers.set(number - 8, Some(value)),
                (Architecture::Aarch64, 0..32) => registers.set(number, Some(value)),
                _ => {}
            }
        }
        registers.pc = pc?;
        registers.stack_pointer().map(|_| registers)
    }

    /// The instruction pointer.
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(self.architecture.stack_pointer())
    }

    /// The frame pointer, or whatever the function keeps in that register.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(self.architecture.frame_pointer())
    }

    /// A register that a DWARF expression names.
    pub(super) fn for_expression(&self, number: u16) -> Option<u64> {
        match (self.architecture, u8::try_from(number).ok()?) {
            // The stubs of a PLT share one expression, which tells them apart by the instruction pointer.
            (Architecture::X86_64, 16) | (Architecture::X86, 8) => Some(self.pc),
            (Architecture::Aarch64, VG) => self.vector_granules.map(u64::from),
            (_, number) => self.get(number),
        }
    }

    /// Those of a frame of which only these are known.
    pub fn of_frame(
        architecture: Architecture,
        pc: u64,
        stack_pointer: u64,
        frame_pointer: Option<u64>,
    ) -> Registers {
        let mut registers =
            Registers { architecture, pc, values: [0; REGISTERS], known: 0, vector_granules: None };
        registers.set(architecture.stack_pointer(), Some(stack_pointer));
        registers.set(architecture.frame_pointer(), frame_pointer);
        registers
    }

    /// Which machine they are of.
    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    /// The register with this DWARF number.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, number: u8, value: Option<u64>) {
        let number = usize::from(number) % REGISTERS;
        self.values[number] = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
    }

    pub(super) fn resume_at(&mut self, address: u64) {
        self.pc = address;
    }

    /// Pointer authentication signs a return address in the bits above the address itself. A recording does not say how
    /// many those are, so the widest address that is code counts.
    #[inline]
    pub(super) fn strip_signature(&mut self, is_code: impl Fn(u64) -> bool) {
        if self.architecture == Architecture::Aarch64 && self.pc >> 36 != 0 {
            let within = |width: u32| self.pc & ((1 << width) - 1);
            self.pc = ADDRESS_WIDTHS.into_iter().map(within).find(|&pc| is_code(pc)).unwrap_or(within(48));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_is_stripped_from_an_address_of_any_width() {
        for width in ADDRESS_WIDTHS {
            let address = (1 << width) - 0x1000;
            let signature = 0x007f_ffff_ffff_ffff >> width << width;
            let mut registers =
                Registers::from_sample(Architecture::Aarch64, 3 << 31, [0, address | signature]).unwrap();
            registers.strip_signature(|pc| pc == address);
            assert_eq!(registers.pc(), address, "{width} bits");
        }
    }

    #[test]
    fn expressions_see_the_length_of_a_vector() {
        let registers =
            Registers::from_sample(Architecture::Aarch64, 3 << 31 | 1 << VG, [16, 32, 4]).unwrap();
        assert_eq!([31, 46].map(|number| registers.for_expression(number)), [Some(16), Some(4)]);
    }
}
