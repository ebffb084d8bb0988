//! An ELF file's headers, symbols and stubs: as a program, as the kernel and as a module.
#![no_main]

use ferf_symbols::{Fingerprint, Kernel, KernelWanted, ModuleWanted};

const MODULE: u64 = 0xffff_ffff_c000_0000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let binary = ferf_fuzz::binary(bytes);
    for offset in ferf_fuzz::offsets(bytes.len()) {
        assert!(binary.symbol_at(offset).is_none_or(|symbol| symbol.start <= offset));
        binary.link_address(offset).map(|address| binary.symbol_at_link_address(address));
    }
    binary.companions();

    let path = ferf_fuzz::file("module.ko", bytes);
    Fingerprint::of_file(&path);
    let mut search = ferf_fuzz::search();
    search.kallsyms = None;
    search.vmlinux = Some(path);
    let module =
        ModuleWanted { path: b"/module.ko", start: MODULE, end: u64::MAX, ..ModuleWanted::default() };
    let kernel = Kernel::load(&search, &KernelWanted { modules: &[module], ..KernelWanted::default() });
    for offset in ferf_fuzz::offsets(bytes.len()) {
        for address in [offset, MODULE.wrapping_add(offset)] {
            kernel.locate(address);
            kernel.source_line(address);
            kernel.read_code(address, &mut [0; 16]);
        }
    }
});
