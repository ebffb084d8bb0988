//! An ELF file's `.eh_frame`, `.eh_frame_hdr` and `.debug_frame`, and the stacks that are walked by them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let binary = ferf_fuzz::binary(bytes);
    let mut unwinder = ferf_symbols::Unwinder::default();
    for offset in ferf_fuzz::offsets(bytes.len()) {
        assert!(binary.unwind_range(offset).is_none_or(|range| range.contains(&offset)));
        ferf_fuzz::unwind_from(&mut unwinder, &binary, offset);
    }
});
