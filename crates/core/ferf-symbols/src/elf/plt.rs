//! Names for the stubs of the procedure linkage table, which linkers leave without symbols.
//!
//! Linkers differ in the size and order of their stubs, but each stub jumps through one slot of the global offset
//! table. So a stub is named after the relocation that fills the slot which its own code names. The instructions are
//! those of the "Procedure Linkage Table" sections of the x86-64, i386 and AArch64 psABIs.

use std::ops::Range;

use foldhash::HashMap;
use object::elf::{self, EM_386, EM_AARCH64, EM_X86_64};

use super::{Elf, Section};
use crate::bytes::string_at;
use crate::table::{Entry, Spelling, Table};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// The name of the code in `.plt` that calls the dynamic linker, with its NUL.
const RESOLVER: &[u8] = b".plt\0";

struct Stub {
    /// Its bytes, as offsets into the section.
    code: Range<u64>,
    /// The address of the slot that it jumps through.
    slot: u64,
}

/// Adds `NAME@plt` to `table` for each stub of `file` that has no symbol of its own.
pub(super) fn with_stubs(mut table: Table, file: &Elf, spelling: Spelling) -> Table {
    let sections = SECTIONS.map(|name| file.section(name).filter(|section| section.is_code()));
    let stubs = sections.map(|section| section.map(|section| stubs_in(file, section)).unwrap_or_default());
    if stubs.iter().all(Vec::is_empty) {
        return table;
    }
    // `_init` has no size, and would reach across the stubs that follow it.
    sections.iter().flatten().for_each(|section| table.cut_at(section.offset));

    let callees = callees(file, &table, stubs.iter().flatten());
    let is_unnamed = |start: u64| table.find(start).is_none_or(|symbol| symbol.start != start);
    let (mut named, mut names) = (Vec::new(), Vec::new());
    for (section, stubs) in
        sections.iter().zip(&stubs).filter_map(|(section, stubs)| section.zip(Some(stubs)))
    {
        for Stub { code, slot } in stubs {
            let start = section.offset + code.start;
            if let Some(callee) = callees.get(slot).filter(|callee| !callee.is_empty() && is_unnamed(start)) {
                named.push((start, code.end - code.start, names.len() as u32));
                names.extend(callee.iter().chain(&[0]));
            }
        }
    }
    // What precedes the first stub serves lazy binding. With `.plt.sec`, that is all of `.plt`.
    let resolver = sections[0].map(|plt| {
        let first = stubs[0].iter().find(|stub| callees.get(&stub.slot).is_some_and(|name| !name.is_empty()));
        (plt.offset, first.map_or(plt.size, |stub| stub.code.start))
    });

    let mut builder = table.reopen();
    if let Some((start, size @ 1..)) = resolver {
        let pool = builder.add_names(RESOLVER.to_vec().into(), Spelling::Verbatim);
        builder.push(Entry::function(start, size, pool, 0));
    }
    let pool = builder.add_names(names.into(), Spelling::Stub { demangled: spelling == Spelling::Demangled });
    named.into_iter().for_each(|(start, size, name)| builder.push(Entry::function(start, size, pool, name)));
    builder.finish()
}

/// The function whose address ends up in each stub's slot, by slot. A slot that no relocation names has an empty name.
fn callees<'a>(file: &Elf, table: &Table, stubs: impl Iterator<Item = &'a Stub>) -> HashMap<u64, Vec<u8>> {
    let mut callees = HashMap::from_iter(stubs.map(|stub| (stub.slot, Vec::new())));
    let lists = file.sections.iter().filter(|section| {
        matches!(section.kind, elf::SHT_REL | elf::SHT_RELA) && section.flags & u64::from(elf::SHF_ALLOC) != 0
    });
    // The stubs' own list comes last, and mostly leaves no need to read the long one before it.
    for list in lists.rev() {
        if callees.values().all(|callee| !callee.is_empty()) {
            break;
        }
        let entries = file.contents(list).unwrap_or_default();
        let symbols = file.linked_contents(list).unwrap_or_default();
        let strings = file.sections.get(list.link as usize).and_then(|symbols| file.linked_contents(symbols));
        for relocation in file.relocations(list, &entries) {
            let is_indirect = matches!(
                (file.machine, relocation.kind),
                (EM_X86_64, elf::R_X86_64_IRELATIVE)
                    | (EM_386, elf::R_386_IRELATIVE)
                    | (EM_AARCH64, elf::R_AARCH64_IRELATIVE)
            );
            // Most relocations of a large library are relative ones, which name nothing.
            if relocation.symbol == 0 && !is_indirect {
                continue;
            }
            let Some(callee) = callees.get_mut(&relocation.slot).filter(|callee| callee.is_empty()) else {
                continue;
            };
            let name = if is_indirect {
                let resolver = if list.kind == elf::SHT_RELA {
                    Some(relocation.addend)
                } else {
                    word_at(file, relocation.slot)
                };
                resolver.map(|resolver| indirect_name(file, table, resolver))
            } else {
                let symbol = file.symbol(&symbols, relocation.symbol).zip(strings.as_ref());
                symbol.map(|(symbol, strings)| string_at(strings, symbol.name as usize).to_vec())
            };
            *callee = name.unwrap_or_default();
        }
    }
    callees
}

/// An indirect function is known by the address of the code that chooses it. Without a symbol there, it gets the
/// name that `objdump` gives it.
fn indirect_name(file: &Elf, table: &Table, resolver: u64) -> Vec<u8> {
    match file.offset_of(resolver).and_then(|offset| table.indirect_function_at(offset)) {
        Some(name) => name.to_vec(),
        None => format!("*ABS*+{resolver:#x}").into_bytes(),
    }
}

fn word_at(file: &Elf, address: u64) -> Option<u64> {
    file.word(&file.bytes.part(file.offset_of(address)?, file.word_size() as u64)?)
}

fn stubs_in(file: &Elf, section: &Section) -> Vec<Stub> {
    let code = file.contents(section).unwrap_or_default();
    match file.machine {
        EM_X86_64 | EM_386 => x86_stubs(file, &code, section.address),
        EM_AARCH64 => aarch64_stubs(&code, section.address),
        _ => Vec::new(),
    }
}

/// A stub takes 16 bytes, or 8 if it is only the jump and a two-byte `nop`.
fn x86_stubs(file: &Elf, code: &[u8], address: u64) -> Vec<Stub> {
    let size = if matches!(code, [0xff, _, _, _, _, _, 0x66, 0x90, ..]) { 8 } else { 16 };
    // Position-independent i386 code has this address in `%ebx`.
    let table = file.section(".got.plt").or(file.section(".got")).map_or(0, |section| section.address);
    let stub = |(mut rest, start): (&[u8], u64)| loop {
        rest = match *rest {
            // `endbr64` or `endbr32`
            [0xf3, 0x0f, 0x1e, _, ref after @ ..] => after,
            // `mov $index, %r11d` or `mov $offset, %ecx`, as mold has them, or the `bnd` prefix
            [0x41, 0xbb, _, _, _, _, ref after @ ..]
            | [0xb9, _, _, _, _, ref after @ ..]
            | [0xf2, ref after @ ..] => after,
            // `jmp *disp(%rip)`, which on i386 is `jmp *disp`, or `jmp *disp(%ebx)`
            [0xff, form @ (0x25 | 0xa3), a, b, c, d, ref after @ ..] => {
                let base = match (file.machine, form) {
                    (EM_X86_64, _) => address.wrapping_add(start + size - after.len() as u64),
                    (_, 0xa3) => table,
                    _ => 0,
                };
                let slot = base.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                let slot = if file.is_64 { slot } else { slot & u64::from(u32::MAX) };
                return Some(Stub { code: start..start + size, slot });
            }
            _ => return None,
        };
    };
    code.chunks_exact(size as usize).zip((0..).step_by(size as usize)).filter_map(stub).collect()
}

/// A stub starts with `adrp x16, PAGE; ldr x17, [x16, OFFSET]`, perhaps after `bti c`, and reaches to the next.
fn aarch64_stubs(code: &[u8], address: u64) -> Vec<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    // Instructions are little-endian whatever the data is.
    let words = Vec::from_iter(code.as_chunks().0.iter().copied().map(u32::from_le_bytes));
    let mut stubs: Vec<Stub> = Vec::new();
    for (index, pair) in words.windows(2).enumerate() {
        let (adrp, ldr) = (pair[0], pair[1]);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            continue;
        }
        // A signed count of pages, of which bits 5 to 23 hold the high part and bits 29 and 30 the low.
        let pages = i64::from((adrp << 8) as i32 >> 13) << 2 | i64::from(adrp >> 29 & 3);
        let page = (address.wrapping_add(4 * index as u64) & !0xfff).wrapping_add_signed(pages << 12);
        let start = 4 * (index - usize::from(words[..index].last() == Some(&BTI_C))) as u64;
        if let Some(previous) = stubs.last_mut() {
            previous.code.end = start;
        }
        stubs.push(Stub {
            code: start..code.len() as u64,
            slot: page.wrapping_add(8 * u64::from(ldr >> 10 & 0xfff)),
        });
    }
    stubs
}
