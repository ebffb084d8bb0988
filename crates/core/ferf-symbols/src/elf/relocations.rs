//! The entries of a `SHT_REL` or `SHT_RELA` section.

use object::elf::SHT_RELA;

use super::{Elf, Section};

pub(super) struct Relocation {
    /// What is to be filled in: an address, or in a file that was never linked an offset into a section.
    pub slot: u64,
    /// Indexes the section's symbol table; 0 for none.
    pub symbol: usize,
    pub kind: u32,
    /// 0 in a `SHT_REL` section, whose addends are in the slots.
    pub addend: u64,
}

impl Elf {
    /// `entries` are the contents of `list`.
    pub(super) fn relocations(&self, list: &Section, entries: &[u8]) -> impl Iterator<Item = Relocation> {
        let words = if list.kind == SHT_RELA { 3 } else { 2 };
        let kind_bits = if self.is_64 { 32 } else { 8 };
        entries.chunks_exact(words * self.word_size()).map(move |entry| {
            let [slot, info, addend] =
                [0, 1, 2].map(|word| self.word(&entry[word * self.word_size()..]).unwrap_or(0));
            let kind = (info & ((1 << kind_bits) - 1)) as u32;
            Relocation { slot, symbol: (info >> kind_bits) as usize, kind, addend }
        })
    }
}
