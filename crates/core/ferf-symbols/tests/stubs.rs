//! The names of PLT stubs, judged by the calls that the linker pointed at them.

mod common;

use common::{Folder, load, name_at, search};

/// The targets of the calls in `run`, as file offsets.
fn call_targets(folder: &Folder) -> Option<Vec<u64>> {
    let listing =
        String::from_utf8(folder.run("llvm-objdump --no-show-raw-insn --disassemble-symbols=run lib.so")?)
            .unwrap();
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let start = number(listing.lines().find_map(|line| line.strip_suffix(" <run>:")).unwrap());
    let binary = load(&search(), &folder.path("lib.so"), None);
    let offset = (0..).find(|&offset| name_at(&binary, offset).is_some_and(|name| name == "run")).unwrap();
    let target = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "callq" | "calll" | "bl", target, label] if !label.contains("pc_thunk") => {
            Some(number(target) - (start - offset))
        }
        _ => None,
    };
    Some(listing.lines().filter_map(target).collect())
}

#[test]
fn each_stub_has_the_name_of_what_it_calls() {
    for compiler in [
        "gcc",
        "gcc -Wl,-z,now",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
        "gcc -fuse-ld=mold",
        "gcc -m32",
        "gcc -m32 -fcf-protection -Wl,-z,ibtplt",
        "gcc -m32 -fuse-ld=lld",
        "aarch64-linux-gnu-gcc",
        "aarch64-linux-gnu-gcc -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt",
    ] {
        if compiler.starts_with("gcc ") && !cfg!(target_arch = "x86_64") {
            continue;
        }
        let folder = Folder::new();
        let built = folder.run(&format!("{compiler} -O1 -fPIC -shared -nostdlib @stubs.c -o lib.so"));
        let Some(targets) = built.and_then(|_| call_targets(&folder)) else { continue };
        let binary = load(&search(), &folder.path("lib.so"), None);
        let callee = |offset: u64| {
            let symbol =
                binary.symbol_at(offset).unwrap_or_else(|| panic!("{compiler}: nothing at {offset:#x}"));
            assert_eq!(symbol.offset, 0, "{compiler}");
            // mold names its stubs itself, with `$plt`.
            symbol.name.escape_ascii().to_string().replace("$pltgot", "@plt").replace("$plt", "@plt")
        };
        let names = Vec::from_iter(targets.into_iter().map(callee));
        assert_eq!(names, ["first@plt", "second@plt", "third@plt", "indirect@plt"], "{compiler}");
    }
}
