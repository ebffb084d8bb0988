//! The instruction set of the machine that made a recording.

use ferf_data::Header;
use ferf_data::feature::{Feature, id};

/// An instruction set. Registers and address spaces depend on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arch {
    X86,
    X86_64,
    Arm,
    AArch64,
    PowerPc,
    RiscV,
    S390,
    Mips,
    LoongArch,
    Sparc,
    #[default]
    Other,
}

impl Arch {
    /// The recording's, or this machine's when it does not say.
    pub fn of(header: &Header) -> Arch {
        match (header.features.get(id::E_MACHINE), header.features.text(id::ARCH)) {
            (Some(Feature::ElfMachine { machine, .. }), _) if *machine != 0 => Arch::from_elf(*machine),
            (_, Some(name)) if !name.is_empty() => Arch::from_name(name),
            _ => Arch::from_name(std::env::consts::ARCH.as_bytes()),
        }
    }

    fn from_elf(machine: u32) -> Arch {
        match machine {
            3 => Arch::X86,
            62 => Arch::X86_64,
            40 => Arch::Arm,
            183 => Arch::AArch64,
            20 | 21 => Arch::PowerPc,
            243 => Arch::RiscV,
            22 => Arch::S390,
            8 => Arch::Mips,
            258 => Arch::LoongArch,
            2 | 43 => Arch::Sparc,
            _ => Arch::Other,
        }
    }

    /// From what `uname -m` prints, or Rust's name for it.
    pub fn from_name(name: &[u8]) -> Arch {
        const PREFIXES: &[(&str, Arch)] = &[
            ("x86_64", Arch::X86_64),
            ("x86", Arch::X86),
            ("aarch64", Arch::AArch64),
            ("arm64", Arch::AArch64),
            ("arm", Arch::Arm),
            ("ppc", Arch::PowerPc),
            ("powerpc", Arch::PowerPc),
            ("riscv", Arch::RiscV),
            ("s390", Arch::S390),
            ("mips", Arch::Mips),
            ("loongarch", Arch::LoongArch),
            ("sparc", Arch::Sparc),
        ];
        match name {
            [b'i', _, b'8', b'6'] => Arch::X86,
            _ => PREFIXES
                .iter()
                .find(|(prefix, _)| name.starts_with(prefix.as_bytes()))
                .map_or(Arch::Other, |found| found.1),
        }
    }

    /// Whether an address alone tells kernel from user code.
    pub fn has_one_address_space(self) -> bool {
        !matches!(self, Arch::S390 | Arch::Sparc)
    }
}
