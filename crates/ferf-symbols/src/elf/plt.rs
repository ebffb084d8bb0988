//! Names for the stubs of the procedure linkage table, which has no symbols of its own.

use foldhash::{HashMap, HashMapExt};
use object::elf;

use super::{Elf, Section};
use crate::table::{Entry, Names, Spelling, Table};

pub(super) struct Relocation {
    pub slot: u64,
    pub symbol: usize,
    pub kind: u32,
    pub addend: u64,
}

enum Target {
    /// An offset into the names of the dynamic symbols.
    Import(u32),
    Named(Vec<u8>),
}

struct Stub {
    offset: u64,
    size: u64,
    target: Target,
}

impl Stub {
    fn new(offset: u64, size: u64, target: Option<Target>) -> Stub {
        let anonymous = || Target::Named(format!("offset_{offset:#x}@plt").into_bytes());
        Stub { offset, size, target: target.unwrap_or_else(anonymous) }
    }
}

pub(super) fn with_stubs(mut table: Table, code: &Elf, spelling: Spelling) -> Table {
    let Some(plt) = code.section(".plt").filter(|plt| plt.kind != elf::SHT_NOBITS) else { return table };
    // `_init` has no size, so it was stretched up to the next symbol, across the stubs.
    table.cut_at(plt.offset);
    let stubs = stubs(&table, code, plt);

    let mut made_up = Vec::new();
    let mut builder = table.reopen();
    let imports = code.dynsym().and_then(|symbols| code.linked_contents(symbols)).unwrap_or_default();
    let imports = builder.add_names(imports, Spelling::Stub { demangled: spelling == Spelling::Demangled });
    let made_up_names: Names = builder.next_names();
    for Stub { offset, size, target } in stubs {
        builder.push(match target {
            Target::Import(name) => Entry::function(offset, size, imports, name),
            Target::Named(name) => {
                let at = made_up.len() as u32;
                made_up.extend(name.into_iter().chain([0]));
                Entry::function(offset, size, made_up_names, at)
            }
        });
    }
    builder.add_names(made_up.into(), Spelling::Verbatim);
    builder.finish()
}

fn stubs(table: &Table, code: &Elf, plt: &Section) -> Vec<Stub> {
    let is_x86 = matches!(code.machine, elf::EM_386 | elf::EM_X86_64);
    // With indirect branch tracking, calls go to a second table and `.plt` only serves lazy binding.
    let second = code.section(".plt.sec").filter(|_| is_x86);
    let (header_size, stub_size) = layout(code.machine, second.unwrap_or(plt));
    if stub_size == 0 {
        return Vec::new();
    }
    let listed = code.section(".rela.plt").or_else(|| code.section(".rel.plt")).filter(|list| list.link != 0);
    let contents = listed.and_then(|list| code.contents(list)).unwrap_or_default();
    let mut slots: Vec<Relocation> =
        listed.into_iter().flat_map(|list| relocations(code, list, &contents)).collect();
    if is_x86 {
        // Relocations for indirect functions are listed last, wherever their stubs are.
        slots.sort_by_key(|relocation| relocation.slot);
    }

    let header = |size| Some(Stub::new(plt.offset, size, Some(Target::Named(b".plt".to_vec()))));
    let (header, first) = match second {
        Some(second) => (header(plt.size), second.offset),
        None if (slots.len() as u64).checked_mul(stub_size) == Some(plt.size) => (None, plt.offset),
        None => (header(header_size), plt.offset.wrapping_add(header_size)),
    };
    let mut stubs = Vec::from_iter(header);
    if is_x86 {
        stubs.extend(eagerly_bound_stubs(code));
    }
    let symbols = code.dynsym().and_then(|symbols| code.contents(symbols)).unwrap_or_default();
    stubs.extend(slots.iter().zip(0u64..).map(|(relocation, index)| {
        let target =
            import(code, &symbols, relocation).or_else(|| indirect_function(table, code, relocation));
        Stub::new(first.wrapping_add(index.wrapping_mul(stub_size)), stub_size, target)
    }));
    stubs
}

/// The sizes of the table's header and of each stub.
fn layout(machine: u16, plt: &Section) -> (u64, u64) {
    match (machine, plt.entry_size, plt.alignment) {
        (elf::EM_386 | elf::EM_X86_64, 16, _) => (16, 16),
        (elf::EM_386 | elf::EM_X86_64, 8, _) | (elf::EM_386 | elf::EM_X86_64, _, 8) => (8, 8),
        (elf::EM_386 | elf::EM_X86_64, ..) => (16, 16),
        (elf::EM_AARCH64 | elf::EM_RISCV | elf::EM_LOONGARCH, ..) => (32, 16),
        (elf::EM_ARM, ..) => (20, 12),
        (elf::EM_SPARC, ..) => (48, 12),
        (elf::EM_SPARCV9, ..) => (128, 32),
        (_, size, _) => (size, size),
    }
}

pub(super) fn relocations(
    code: &Elf,
    list: &Section,
    contents: &[u8],
) -> impl DoubleEndedIterator<Item = Relocation> {
    let word = code.word_size();
    let fields = if list.kind == elf::SHT_RELA { 3 } else { 2 };
    contents.chunks_exact(fields * word).map(move |raw| {
        let field = |index: usize| code.word(&raw[index * word..]).unwrap_or(0);
        let info = field(1);
        let (symbol, kind) =
            if code.is_64 { (info >> 32, info as u32) } else { (info >> 8, info as u32 & 0xff) };
        Relocation { slot: field(0), symbol: symbol as usize, kind, addend: field(2) }
    })
}

fn import(code: &Elf, symbols: &[u8], relocation: &Relocation) -> Option<Target> {
    let name = code.symbol(symbols, relocation.symbol)?.name;
    (name != 0).then_some(Target::Import(name))
}

/// The relocation for an indirect function has no symbol, only the address of its resolver.
fn indirect_function(table: &Table, code: &Elf, relocation: &Relocation) -> Option<Target> {
    if code.machine != elf::EM_X86_64 || relocation.kind != elf::R_X86_64_IRELATIVE {
        return None;
    }
    let name = table.indirect_function_at(code.offset_of(relocation.addend)?)?;
    Some(Target::Named([name, b"@plt"].concat()))
}

/// The stubs of `.plt.got` are in no list: each is known by the slot that it jumps through.
fn eagerly_bound_stubs(code: &Elf) -> Vec<Stub> {
    let Some(section) = code.section(".plt.got").filter(|section| section.entry_size != 0) else {
        return Vec::new();
    };
    let contents = code.contents(section).unwrap_or_default();
    let mut stubs = Vec::new();
    let mut by_slot = HashMap::new();
    for instructions in contents.chunks(usize::try_from(section.entry_size).unwrap_or(usize::MAX)) {
        let offset = section.offset + stubs.len() as u64 * section.entry_size;
        if let Some(distance) = jump_slot(instructions).filter(|_| code.machine == elf::EM_X86_64) {
            // As in perf, a file offset stands in for the address; in shared objects they are equal.
            by_slot.insert(offset.wrapping_add_signed(distance), stubs.len());
        }
        stubs.push(Stub::new(offset, section.entry_size, None));
    }

    let Some(list) = code.section(".rela.dyn") else { return stubs };
    let (contents, symbols) =
        (code.contents(list).unwrap_or_default(), code.linked_contents(list).unwrap_or_default());
    // Backwards, because linkers put the great mass of relocations, which have no symbol, first.
    for relocation in relocations(code, list, &contents).rev() {
        if by_slot.is_empty() {
            break;
        }
        if let Some(index) = by_slot.remove(&relocation.slot)
            && let Some(target) = import(code, &symbols, &relocation)
        {
            stubs[index].target = target;
        }
    }
    stubs
}

/// How far the slot is from the start of `[endbr64] [bnd] jmp *slot(%rip)`.
fn jump_slot(stub: &[u8]) -> Option<i64> {
    let rest = stub.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(stub);
    let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest);
    let (displacement, rest) = rest.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    Some((stub.len() - rest.len()) as i64 + i64::from(i32::from_le_bytes(*displacement)))
}
