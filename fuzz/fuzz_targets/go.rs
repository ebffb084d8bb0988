//! Go's table of names, lines and frames. The input is the section `.gopclntab`, since a whole Go program is large.
#![no_main]

/// Where Go's linker puts a program.
const ADDRESS: u64 = 0x40_0000;
const CODE_SIZE: u64 = 0x6_0000;
const SECTION_NAMES: &[u8] = b"\0.text\0.gopclntab\0.shstrtab\0";

/// An x86-64 program with that section and no code.
fn program_with(table: &[u8]) -> Vec<u8> {
    const HEADERS: u64 = 64 + 56 + 4 * 64;
    let names_size = SECTION_NAMES.len() as u64;
    // Neighbouring fields of 16 or 32 bits share a word.
    let header = [0x0001_0102_464c_457f, 0, 2 | 62 << 16 | 1 << 32, ADDRESS, 64, 120, 64 << 32 | 56 << 48];
    let counts = [1 | 64 << 16 | 4 << 32 | 3 << 48];
    let segment = [1 | 5 << 32, 0, ADDRESS, ADDRESS, CODE_SIZE, CODE_SIZE, 0x1000];
    let section = |name: u64, kind: u64, flags, address, offset, size| {
        [name | kind << 32, flags, address, offset, size, 0, 1, 0]
    };
    let sections = [
        [0; 8],
        section(1, 1, 6, ADDRESS + 0x1000, 0x1000, CODE_SIZE - 0x1000),
        section(7, 1, 2, ADDRESS + CODE_SIZE, HEADERS + names_size, table.len() as u64),
        section(18, 3, 0, 0, HEADERS, names_size),
    ];
    let words = [&header[..], &counts, &segment, sections.as_flattened()].concat();
    words.into_iter().flat_map(u64::to_le_bytes).chain([SECTION_NAMES, table].concat()).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let binary = ferf_symbols::Binary::of_image(&ferf_fuzz::search(), b"/go", program_with(bytes));
    let mut unwinder = ferf_symbols::Unwinder::default();
    for offset in ferf_fuzz::offsets(CODE_SIZE as usize) {
        assert!(binary.symbol_at(offset).is_none_or(|symbol| symbol.start <= offset));
        binary.source_line(offset);
        ferf_fuzz::unwind_from(&mut unwinder, &binary, offset);
    }
});
