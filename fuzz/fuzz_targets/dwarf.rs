//! The lines and inlined calls in an ELF file's DWARF, compressed or not.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let binary = ferf_fuzz::binary(bytes);
    for offset in ferf_fuzz::offsets(bytes.len()) {
        binary.inlined_calls(offset);
        if let Some(line) = binary.source_line(offset) {
            binary.source_file(offset, line.file);
        }
    }
});
