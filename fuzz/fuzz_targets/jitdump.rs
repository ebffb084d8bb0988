//! A jitdump file, and the libraries that `inject` makes of it.
#![no_main]

use ferf_symbols::JitDump;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ferf_fuzz::file("jit-1.dump", bytes);
    if let Ok(dump) = JitDump::open(&ferf_fuzz::search(), b"/jit-1.dump", None) {
        for function in dump.functions() {
            dump.name(function);
            assert!(dump.elf(function).0.len() as u64 >= function.size());
            assert!(!dump.file_name(function)[1..].contains(&b'/'));
        }
    }
});
