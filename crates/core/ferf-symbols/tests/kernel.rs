//! Kernel addresses, from each source of their names.

mod common;

use common::{Folder, by_build_id, hex, search};
use ferf_symbols::{Kernel, KernelWanted, ModuleWanted, Notice, Search, build_id_of};

const TEXT: u64 = 0xffff_ffff_8100_0000;
const MODULE: u64 = 0xffff_ffff_c000_0000;
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T schedule\nffffffff82000000 D jiffies\n\
                        ffffffffc0000000 t probe\t[snd_hda]\nffffffffc0000040 t remove\t[snd_hda]\n";
const MODULES: &[ModuleWanted] = &[ModuleWanted {
    path: b"/lib/snd-hda.ko.xz",
    is_listed: true,
    start: MODULE,
    end: MODULE + 0x1000,
    build_id: None,
}];

fn recorded(text: u64) -> KernelWanted<'static> {
    let anchor = Some((&b"_text"[..], text));
    KernelWanted {
        build_id: Some(&[9; 20]),
        start: text,
        end: text + 0x1000,
        anchor,
        modules: MODULES,
        ..KernelWanted::default()
    }
}

fn describe(kernel: &Kernel, address: u64) -> String {
    let Some(place) = kernel.locate(address) else { return String::new() };
    let symbol = place
        .symbol
        .map_or("?".to_owned(), |symbol| format!("{}+{}", symbol.name.escape_ascii(), symbol.offset));
    format!("{symbol} {}", place.short_name.escape_ascii())
}

#[test]
fn kallsyms_from_another_boot_is_moved_to_the_recorded_address() {
    let folder = Folder::new();
    let search = Search { kallsyms: Some(folder.write("list", KALLSYMS)), ..search() };
    let text = TEXT + 0x20_0000;
    let kernel = Kernel::load(&search, &recorded(text));
    assert_eq!(describe(&kernel, text + 0x108), "schedule+8 [kernel.kallsyms]");
    assert_eq!(describe(&kernel, text + 0x100_0004), "jiffies+4 [kernel.kallsyms]");
    assert_eq!(describe(&kernel, MODULE + 0x41), "remove+1 [snd_hda]");
    assert_eq!(describe(&kernel, text - 1), "");
    assert_eq!(kernel.notices().count(), 0);
}

/// perf names such addresses from the running kernel.
#[test]
fn another_machines_kernel_is_named_only_from_its_own_list() {
    let folder = Folder::new();
    let search = Search { build_id_cache: Some(folder.path("cache")), foreign: true, ..search() };
    let unidentified = KernelWanted { build_id: None, release: Some(b"2.6.32"), ..recorded(TEXT) };
    for wanted in [recorded(TEXT), unidentified] {
        let kernel = Kernel::load(&search, &wanted);
        assert_eq!(describe(&kernel, TEXT + 0x108), "? [kernel.kallsyms]");
        assert_eq!(kernel.notices().next(), Some(&Notice::ForeignKernel));
    }
    folder.write(&format!("cache/[kernel.kallsyms]/{}/kallsyms", hex(&[9; 20])), KALLSYMS);
    folder.write(
        &format!("bundle/{}/kallsyms", by_build_id(&[9; 20])),
        KALLSYMS.replace("schedule", "bundled"),
    );
    assert_eq!(
        describe(&Kernel::load(&search, &recorded(TEXT)), TEXT + 0x108),
        "schedule+8 [kernel.kallsyms]"
    );
    let search = Search { bundles: vec![folder.path("bundle")], ..search };
    assert_eq!(
        describe(&Kernel::load(&search, &recorded(TEXT)), TEXT + 0x108),
        "bundled+8 [kernel.kallsyms]"
    );
}

#[test]
fn a_list_with_hidden_addresses_is_reported() {
    let folder = Folder::new();
    let search = Search { kallsyms: Some(folder.write("list", "0 T _text\n0 T schedule\n")), ..search() };
    assert!(matches!(
        Kernel::load(&search, &recorded(TEXT)).notices().next(),
        Some(Notice::HiddenKernelAddresses { .. })
    ));
}

#[test]
fn vmlinux_gives_sections_and_source_lines() {
    let folder = Folder::new();
    let link = "gcc -O2 -g -static -nostdlib -Wl,--build-id,-e,_text,-Ttext=0x1000000 @kernel.c -o vmlinux";
    let Some(_) = folder.run(link) else { return };
    let address = |name| TEXT + folder.offset_of("vmlinux", name) - folder.offset_of("vmlinux", "_text");
    let search = Search { vmlinux: Some(folder.path("vmlinux")), ..search() };
    let build_id = build_id_of(&folder.path("vmlinux"));
    let kernel = Kernel::load(&search, &KernelWanted { build_id: build_id.as_deref(), ..recorded(TEXT) });
    assert_eq!(describe(&kernel, address("schedule")), "schedule+0 [kernel.kallsyms]");
    assert_eq!(describe(&kernel, address("start_kernel")), "start_kernel+0 [kernel.kallsyms].init.text");
    assert_eq!(kernel.source_line(address("marker")).unwrap().line, 3);
    assert_eq!(kernel.inlined_calls(address("marker"))[0].name, b"relax");

    let other = Kernel::load(&search, &recorded(TEXT));
    assert_eq!(describe(&other, address("schedule")), "? [kernel.kallsyms]");
    assert!(matches!(other.notices().next(), Some(Notice::WrongBuildId { .. })));
}

#[test]
fn a_compressed_modules_own_symbols_come_before_kallsyms() {
    let folder = Folder::new();
    let Some(_) = folder
        .run("gcc -O2 -falign-functions=16 -c @kernel.c -o snd-hda.ko")
        .and(folder.run("xz snd-hda.ko"))
    else {
        return;
    };
    folder.rename("snd-hda.ko.xz", "root/lib/snd-hda.ko.xz");
    folder.run("gcc -r -Wl,--build-id=0x1234 @kernel.c -o other.ko").and(folder.run("gzip other.ko"));
    assert_eq!(build_id_of(&folder.path("other.ko.gz")), Some(vec![0x12, 0x34]));
    let search = Search {
        kallsyms: Some(folder.write("list", KALLSYMS)),
        symfs: Some(folder.path("root")),
        ..search()
    };
    assert_eq!(describe(&Kernel::load(&search, &recorded(TEXT)), MODULE + 17), "schedule+1 [snd_hda]");
}

#[test]
fn a_modules_code_lies_where_the_loader_puts_it() {
    let folder = Folder::new();
    let function = |section: &str, alignment: u64, name: &str, size: u64| {
        format!(
            ".section {section},\"ax\"\n.balign {alignment}\n.type {name},%function\n{name}: .skip {size}\n.size {name},{size}\n"
        )
    };
    let sections = [
        function(".text", 16, "hot", 20),
        function(".init.text", 16, "start", 300),
        ".section .rodata\n.skip 100\n".to_owned(),
        function(".text.unlikely", 64, "cold", 8),
        function(".exit.text", 4, "stop", 4),
    ];
    folder.write("module.s", sections.concat());
    let Some(_) = folder.run("gcc -c module.s -o module") else { return };
    folder.rename("module", "root/lib/snd-hda.ko.xz");
    let kernel = Kernel::load(&Search { symfs: Some(folder.path("root")), ..search() }, &recorded(TEXT));
    let names =
        [19, 20, 64, 73].map(|distance| describe(&kernel, MODULE + distance).replace(" [snd_hda]", ""));
    assert_eq!(names, ["hot+19", "?", "cold+0", "stop+1"]);
}

#[test]
fn kcore_stands_for_the_image_and_its_modules() {
    let mut kcore = b"\x7fELF\x02\x01\x01".to_vec();
    kcore.resize(32, 0);
    // Two program headers of 56 bytes, at 64.
    kcore.extend([64, 0, 56 << 48, 2].map(u64::to_le_bytes).concat());
    for (offset, address) in [(0x1000, TEXT), (0x3000, MODULE)] {
        kcore.extend([1 | 5 << 32, offset, address, 0, 0x1000, 0x1000, 0].map(u64::to_le_bytes).concat());
    }
    let folder = Folder::new();
    let image = folder.write("kcore_dir/kcore", kcore);
    folder.write("kcore_dir/kallsyms", KALLSYMS);
    folder.write("kcore_dir/modules", "snd_hda 4096 0 - Live 0xffffffffc0000000 (O)\n");
    let search = Search { kcore_dir: Some(folder.path("kcore_dir")), ..search() };
    let kernel = Kernel::load(&search, &recorded(TEXT));
    assert_eq!(describe(&kernel, MODULE + 0x41), "remove+1 [kernel.kallsyms]");
    assert_eq!((kernel.locate(MODULE + 0x41).unwrap().offset, kernel.data_source()), (0x3041, Some(&*image)));

    folder.write("kcore_dir/modules", "snd_hda 4096 0 - Live 0xffffffffc0100000\n");
    assert_eq!(Kernel::load(&search, &recorded(TEXT)).data_source(), None, "the module has moved");
}

#[test]
fn a_module_has_source_lines_in_itself_or_in_its_debug_file() {
    for compiler in ["gcc", "clang", "aarch64-linux-gnu-gcc"] {
        let folder = Folder::new();
        let Some(_) = folder.run(&format!("{compiler} -O2 -g -falign-functions=16 -c @kernel.c -o code.o"))
        else {
            continue;
        };
        folder.run(&format!("{compiler} -r -Wl,--build-id code.o -o module"));
        let search = Search { symfs: Some(folder.path("root")), ..search() };
        let source = || {
            let kernel = Kernel::load(&search, &recorded(TEXT));
            let calls = kernel.inlined_calls(MODULE + 16);
            let call = calls.first().map(|call| (call.name.to_vec(), call.call_site.unwrap().line));
            (kernel.source_line(MODULE + 16).map(|source| source.line), call)
        };
        folder.write("root/lib/snd-hda.ko.xz", folder.read("module"));
        assert_eq!(source(), (Some(3), Some((b"relax".to_vec(), 4))), "{compiler}");

        let Some(_) = folder.run("llvm-objcopy --strip-debug module root/lib/snd-hda.ko.xz") else { return };
        assert_eq!(source(), (None, None));
        let by_id = by_build_id(&build_id_of(&folder.path("module")).unwrap());
        folder.run("llvm-objcopy --only-keep-debug module debug");
        folder.rename("debug", &format!("root/usr/lib/debug/{by_id}.debug"));
        assert_eq!(source(), (Some(3), Some((b"relax".to_vec(), 4))), "{compiler}");
    }
}
