//! Which of an ELF file's symbols name addresses in a profile.

use object::elf::{self, SHF_ALLOC, SHT_NOBITS};

use super::{Elf, RawSymbol, Section, plt};
use crate::bytes::string_at;
use crate::table::{Builder, Entry, Spelling, Table};

/// The symbols of a program or library, by file offset.
///
/// `names` has the best symbol table. `code` is the file that was mapped, or else `names` again.
pub(crate) fn user_table(names: &Elf, code: &Elf, is_embedded: bool, spelling: Spelling) -> Table {
    // MiniDebugInfo leaves out whatever the outer file's dynamic symbols already cover.
    let outer = code.dynsym().filter(|_| is_embedded).map(|table| (code, table));
    let own = [names.symtab(), names.dynsym()].into_iter().flatten().map(|table| (names, table));

    let mut builder = Builder::default();
    for (file, table) in own.chain(outer) {
        let Some(strings) = file.linked_contents(table) else { continue };
        let strings = builder.add_names(strings, spelling);
        builder.reserve(file.contents(table).map_or(0, |table| table.len() / (2 * file.word_size() + 8)));
        for_each_useful(file, table, code, |symbol, section| {
            let by_section = || symbol.value.wrapping_sub(section.address).wrapping_add(section.offset);
            builder.push(Entry::of(symbol, code.offset_of(symbol.value).unwrap_or_else(by_section), strings));
        });
        builder.end_layer();
    }
    if let Some((symbols, strings)) = code.sections.is_empty().then(|| code.symbols_by_segment()).flatten() {
        let strings = builder.add_names(strings, spelling);
        let is_function = |symbol: &RawSymbol| {
            matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC) && symbol.section != elf::SHN_UNDEF
        };
        for symbol in code.symbols(&symbols).filter(is_function) {
            code.offset_of(symbol.value)
                .into_iter()
                .for_each(|at| builder.push(Entry::of(&symbol, at, strings)));
        }
    }
    let table = builder.finish();
    if table.len() == 0 { table } else { plt::with_stubs(table, code, spelling) }
}

/// Visits the functions, objects and labels that take up memory at run time, each with its section.
pub(crate) fn for_each_useful(
    file: &Elf,
    table: &Section,
    code: &Elf,
    mut visit: impl FnMut(&RawSymbol, &Section),
) {
    let (Some(symbols), Some(strings)) = (file.contents(table), file.linked_contents(table)) else { return };
    // In a debug file only the headers of most sections remain, and their offsets mean nothing.
    let sections: Vec<(&Section, bool)> = (file.sections.iter().enumerate())
        .map(|(index, section)| {
            let real = code
                .sections
                .get(index)
                .filter(|real| section.kind == SHT_NOBITS && real.address == section.address);
            let mentions = |word: &[u8]| memchr::memmem::find(file.name_of(section), word).is_some();
            (real.unwrap_or(section), mentions(b"text") || mentions(b"data"))
        })
        .collect();
    let descriptors = code.section(".opd").filter(|section| section.kind == elf::SHT_PROGBITS);
    let has_mapping_symbols = matches!(file.machine, elf::EM_ARM | elf::EM_AARCH64 | elf::EM_RISCV);

    for mut symbol in file.symbols(&symbols) {
        if symbol.name == 0 || symbol.section == elf::SHN_UNDEF || symbol.section >= elf::SHN_LORESERVE {
            continue;
        }
        let Some(&(section, takes_labels)) = sections.get(usize::from(symbol.section)) else { continue };
        let is_useful = match symbol.kind {
            elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_OBJECT => true,
            elf::STT_NOTYPE => {
                takes_labels && !matches!(symbol.visibility, elf::STV_HIDDEN | elf::STV_INTERNAL)
            }
            _ => false,
        };
        if !is_useful || section.flags & u64::from(SHF_ALLOC) == 0 {
            continue;
        }
        if has_mapping_symbols && is_mapping_symbol(string_at(&strings, symbol.name as usize), file.machine) {
            continue;
        }
        if file.machine == elf::EM_ARM && symbol.kind == elf::STT_FUNC {
            // The low bit marks Thumb code.
            symbol.value &= !1;
        }
        match descriptors.and_then(|descriptors| entry_point(code, descriptors, symbol.value)) {
            Some((value, section)) => visit(&RawSymbol { value, ..symbol }, section),
            None => visit(&symbol, section),
        }
    }
}

/// Such a symbol marks a switch between code and data, and names nothing.
fn is_mapping_symbol(name: &[u8], machine: u16) -> bool {
    match machine {
        elf::EM_RISCV => matches!(name, [b'$', b'd' | b'x', ..]),
        _ => matches!(name, [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..]),
    }
}

/// Under the first 64-bit PowerPC ABI a function's symbol is at a descriptor that points to its code.
fn entry_point<'a>(code: &'a Elf, descriptors: &Section, address: u64) -> Option<(u64, &'a Section)> {
    let within = usize::try_from(address.checked_sub(descriptors.address)?).ok()?;
    let target = code.word(code.contents(descriptors)?.get(within..)?)?;
    let section =
        code.sections.iter().find(|each| each.is_code() && target.wrapping_sub(each.address) < each.size)?;
    Some((target, section))
}
