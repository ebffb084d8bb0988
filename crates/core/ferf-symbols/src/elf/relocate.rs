//! The debug data of a file that was never linked, as a kernel module is not.
//!
//! Its code sections all claim address 0, and its DWARF is full of blanks. We put the Nth code
//! section at address N << 32, which is the same in the module and in its separate debug file.

use object::Endian;
use object::elf::{self, EM_AARCH64, EM_X86_64};

use super::{Elf, Section};
use crate::bytes::Bytes;

impl Elf {
    /// Each code section with its index and the address that we give it.
    fn placed_code(&self) -> impl Iterator<Item = (usize, &Section, u64)> {
        let code = self.sections.iter().enumerate().filter(|(_, section)| section.is_code());
        code.zip(1u64..).map(|((index, section), ordinal)| (index, section, ordinal << 32))
    }

    /// The address that relocated debug data has for the code at `offset` in this file.
    pub fn placed_address(&self, offset: u64) -> Option<u64> {
        self.placed_code().find_map(|(_, section, address)| {
            offset
                .checked_sub(section.offset)
                .filter(|&within| within < section.size)
                .map(|within| address | within)
        })
    }

    /// Fills the blanks in `contents`, which is the section called `name`. `None` if they are of
    /// a kind that we do not know, since the section would then mislead.
    pub(super) fn relocated(&self, name: &str, contents: Bytes) -> Option<Bytes> {
        let Some(list) = self.section(&format!(".rela{name}")) else {
            return self.section(&format!(".rel{name}")).is_none().then_some(contents);
        };
        let (entries, symbols) = (self.contents(list)?, self.linked_contents(list)?);
        let mut bases = vec![0; self.sections.len()];
        self.placed_code().for_each(|(index, _, address)| bases[index] = address);
        let mut contents = contents.to_vec();
        for relocation in self.relocations(list, &entries) {
            let symbol = self.symbol(&symbols, relocation.symbol)?;
            let base = bases.get(usize::from(symbol.section)).copied().unwrap_or(0);
            let value = base.wrapping_add(symbol.value).wrapping_add(relocation.addend);
            let blank = contents.get_mut(usize::try_from(relocation.slot).ok()?..)?;
            match (self.machine, relocation.kind) {
                (EM_X86_64, elf::R_X86_64_64) | (EM_AARCH64, elf::R_AARCH64_ABS64) => {
                    *blank.first_chunk_mut()? = self.endian.write_u64_bytes(value);
                }
                (EM_X86_64, elf::R_X86_64_32) | (EM_AARCH64, elf::R_AARCH64_ABS32) => {
                    *blank.first_chunk_mut()? = self.endian.write_u32_bytes(value as u32);
                }
                // The others give the places of variables.
                (EM_X86_64 | EM_AARCH64, _) => {}
                _ => return None,
            }
        }
        Some(contents.into())
    }
}
