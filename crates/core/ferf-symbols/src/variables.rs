//! The variables by which a runtime describes itself to tools that read it from outside.

use object::elf::SHN_UNDEF;

use crate::Binary;
use crate::bytes::string_at;
use crate::elf::{Elf, Section};

/// A symbol that a binary defines.
#[derive(Debug, Clone, Copy)]
pub struct Variable<'a> {
    /// As `objdump` shows it.
    pub address: u64,
    /// Its first value. Empty if the file has none, which means zeros.
    pub initial: &'a [u8],
}

impl Binary {
    /// The exported symbol with this name, as the linker spells it.
    pub fn export(&self, name: &str) -> Option<Variable<'_>> {
        let file = self.layout()?;
        find(file, file.dynsym()?, name)
    }

    /// As [`Binary::export`], but it may be a symbol that stripping would remove.
    pub fn variable(&self, name: &str) -> Option<Variable<'_>> {
        let file = self.layout()?;
        self.export(name).or_else(|| find(file, file.symtab()?, name))
    }

    /// Calls `visit` with each exported symbol whose name starts with `prefix`, and the rest of that name.
    pub fn each_export<'a>(&'a self, prefix: &str, mut visit: impl FnMut(&[u8], Variable<'a>)) {
        if let Some(file) = self.layout()
            && let Some(table) = file.dynsym()
        {
            each(file, table, prefix, &mut visit);
        }
    }

    /// What a process adds to the file's addresses, if it has the code from `offset` on at `start`.
    pub fn load_bias(&self, start: u64, offset: u64) -> Option<u64> {
        let mut code = self.layout()?.loaded_segments().filter(|segment| segment.is_executable);
        let segment = code.find(|segment| offset < segment.offset.saturating_add(segment.file_size))?;
        Some(start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// Whether Go's linker made it.
    pub fn is_go(&self) -> bool {
        self.go_table().is_some()
    }
}

fn find<'a>(file: &'a Elf, table: &Section, name: &str) -> Option<Variable<'a>> {
    let mut found = None;
    each(file, table, name, &mut |rest, variable| {
        if rest.is_empty() {
            found = Some(variable);
        }
    });
    found
}

fn each<'a>(
    file: &'a Elf,
    table: &Section,
    prefix: &str,
    visit: &mut dyn FnMut(&[u8], Variable<'a>),
) -> Option<()> {
    let names = file.linked_contents(table)?;
    // Most binaries are ruled out by this, without a look at their symbols.
    memchr::memmem::find(&names, prefix.as_bytes())?;
    for symbol in file.symbols(&file.contents(table)?).filter(|symbol| symbol.section != SHN_UNDEF) {
        if names.get(symbol.name as usize..).is_some_and(|name| name.starts_with(prefix.as_bytes())) {
            let initial = initial_value(file, symbol.value, symbol.size).unwrap_or_default();
            let rest = string_at(&names, symbol.name as usize + prefix.len());
            visit(rest, Variable { address: symbol.value, initial });
        }
    }
    Some(())
}

fn initial_value(file: &Elf, address: u64, size: u64) -> Option<&[u8]> {
    let segment =
        file.loaded_segments().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
    let offset = usize::try_from(segment.offset.checked_add(address.wrapping_sub(segment.address))?).ok()?;
    file.bytes.get(offset..)?.get(..usize::try_from(size).ok()?)
}
