//! A frame's registers, by their DWARF numbers.

use object::elf::{EM_AARCH64, EM_X86_64};

use crate::elf::Elf;

/// Enough for AArch64's x0 to x30 and sp. No frame is found through a vector register.
pub(super) const REGISTERS: usize = 32;

/// The architectures whose stacks can be unwound, on any host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm, little-endian.
    Aarch64,
}

impl Architecture {
    /// From what `uname -m` prints.
    pub fn from_name(name: &[u8]) -> Option<Architecture> {
        match name {
            b"x86_64" | b"amd64" => Some(Architecture::X86_64),
            b"aarch64" | b"arm64" => Some(Architecture::Aarch64),
            _ => None,
        }
    }

    pub(super) fn runs(self, file: &Elf) -> bool {
        file.is_64 && file.machine == self.pick(EM_X86_64, EM_AARCH64)
    }

    pub(super) fn stack_pointer(self) -> u8 {
        self.pick(7, 31)
    }

    pub(super) fn frame_pointer(self) -> u8 {
        self.pick(6, 29)
    }

    fn pick<T>(self, x86_64: T, aarch64: T) -> T {
        if self == Architecture::X86_64 { x86_64 } else { aarch64 }
    }
}

/// The registers of one frame, as far as they are known.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    architecture: Architecture,
    pc: u64,
    values: [u64; REGISTERS],
    known: u32,
}

impl Registers {
    /// From a sample's `values`, one for each bit of `mask`, in the kernel's `PERF_REG_*` numbering.
    /// `None` if the instruction pointer or the stack pointer is not among them.
    pub fn from_sample(
        architecture: Architecture,
        mask: u64,
        values: impl IntoIterator<Item = u64>,
    ) -> Option<Registers> {
        let mut registers = Registers { architecture, pc: 0, values: [0; REGISTERS], known: 0 };
        let mut pc = None;
        for (number, value) in (0..64u8).filter(|number| mask >> number & 1 != 0).zip(values) {
            match (architecture, number) {
                (Architecture::X86_64, 8) | (Architecture::Aarch64, 32) => pc = Some(value),
                // ax, bx, cx, dx, si, di, bp, sp
                (Architecture::X86_64, 0..8) => {
                    registers.set([0, 3, 2, 1, 4, 5, 6, 7][usize::from(number)], Some(value))
                }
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

    pub(super) fn architecture(&self) -> Architecture {
        self.architecture
    }

    #[inline]
    pub(super) fn get(&self, number: u8) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    #[inline]
    pub(super) fn set(&mut self, number: u8, value: Option<u64>) {
        let number = usize::from(number) % REGISTERS;
        self.values[number] = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
    }

    pub(super) fn resume_at(&mut self, address: u64) {
        // Pointer authentication signs a return address in the bits above the address itself.
        self.pc = address & self.architecture.pick(u64::MAX, (1 << 48) - 1);
    }
}
