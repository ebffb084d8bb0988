//! The two lists of symbols that are text: the kernel's, and a JIT compiler's `perf-PID.map`.
#![no_main]

use ferf_symbols::{Binary, Kernel, KernelWanted, Wanted};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut search = ferf_fuzz::search();
    (search.kallsyms, search.symfs_is_flat) = (Some(ferf_fuzz::file("perf-1.map", bytes)), true);
    let anchor = bytes.len().is_multiple_of(2).then_some((&b"_text"[..], 0xffff_ffff_8100_0000));
    let kernel = Kernel::load(&search, &KernelWanted { anchor, ..KernelWanted::default() });
    let map = Binary::load(&search, &Wanted { path: b"/tmp/perf-1.map", ..Wanted::default() });

    let words = bytes.split(u8::is_ascii_whitespace).filter_map(|word| std::str::from_utf8(word).ok());
    for start in words.filter_map(|word| u64::from_str_radix(word, 16).ok()) {
        for address in [start.wrapping_sub(1), start, start.wrapping_add(1)] {
            kernel.locate(address);
            assert!(map.symbol_at(address).is_none_or(|symbol| symbol.start <= address));
        }
    }
});
