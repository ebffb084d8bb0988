//! C++ names, against the library that the reference perf demangles with.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferf_demangle::demangle;
use ferf_testkit::{stdout_of, tool};
use proptest::prelude::*;

fn beside_test(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// Compares the two on every C++ symbol of `files`, and returns how many there were. They are two versions of GCC's
/// demangler, so they must agree only on `least_share` of the names.
fn compare(files: &[PathBuf], folder: &Path, least_share: f64) -> Option<usize> {
    let (gcc, nm) = (tool("gcc")?, tool("nm")?);
    let libraries =
        ferf_testkit::perf()?.with_file_name(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let loader = std::fs::read_dir(&libraries).into_iter().flatten().flatten();
    let loader = loader.map(|entry| entry.path()).find(|path| path.to_string_lossy().contains("/ld-linux"));
    let loader = loader.or_else(|| ferf_testkit::skip("the reference perf's own libstdc++"))?;
    let filter = folder.join("filter");
    let mut build = Command::new(gcc);
    build.arg(beside_test("cxa_filter.c")).arg(libraries.join("libstdc++.so.6"));
    stdout_of(build.args(["-Wl,--allow-shlib-undefined", "-o"]).arg(&filter));

    let mut listing = stdout_of(Command::new(&nm).arg("-pj").args(files));
    listing.extend(
        Command::new(&nm).args(["-pjD", "--without-symbol-versions"]).args(files).output().unwrap().stdout,
    );
    // What also reads as Rust is spelled as Rust, by perf too.
    let is_cxx = |symbol: &&str| symbol.starts_with("_Z") && rustc_demangle::try_demangle(symbol).is_err();
    let listing = String::from_utf8_lossy(&listing);
    let symbols: std::collections::BTreeSet<&str> = listing.lines().filter(is_cxx).collect();
    let list = folder.join("symbols");
    std::fs::write(&list, symbols.iter().flat_map(|symbol| [symbol, "\n"]).collect::<String>()).unwrap();

    let mut run = Command::new(loader);
    let expected =
        stdout_of(run.arg("--library-path").arg(&libraries).arg(&filter).stdin(File::open(list).unwrap()));
    let expected = String::from_utf8_lossy(&expected);
    let differs = |(symbol, name): &(&&str, &str)| {
        demangle(symbol.as_bytes()).as_deref().unwrap_or(symbol.as_bytes()) != name.as_bytes()
    };
    let different = Vec::from_iter(symbols.iter().zip(expected.lines()).filter(differs));
    assert_eq!(expected.lines().count(), symbols.len());
    let share = 1.0 - different.len() as f64 / symbols.len() as f64;
    assert!(share >= least_share, "only {share} of the names agree; not {:?}", different[0]);
    Some(symbols.len())
}

#[test]
fn the_rust_toolchains_llvm_is_spelled_as_perf_spells_it() {
    let Some(rustc) = tool("rustc") else { return };
    let sysroot = String::from_utf8(stdout_of(Command::new(rustc).args(["--print", "sysroot"]))).unwrap();
    let files = std::fs::read_dir(Path::new(sysroot.trim()).join("lib")).unwrap().flatten();
    let is_big = |entry: &std::fs::DirEntry| entry.metadata().is_ok_and(|file| file.len() > 20 << 20);
    let files: Vec<PathBuf> = files.filter(is_big).map(|entry| entry.path()).collect();
    if files.is_empty() {
        return ferf_testkit::skip("a Rust toolchain with its own LLVM").unwrap_or(());
    }
    let Some(count) = compare(&files, tempfile::tempdir().unwrap().path(), 0.99) else { return };
    assert!(count > 10_000, "only {count} symbols");
}

#[test]
fn modern_cxx_is_spelled_as_perf_spells_it() {
    for compiler in ["g++", "clang++"] {
        let Some(compiler) = tool(compiler) else { continue };
        let folder = tempfile::tempdir().unwrap();
        let object = folder.path().join("modern.o");
        stdout_of(
            Command::new(compiler)
                .args(["-std=c++20", "-w", "-c"])
                .arg(beside_test("modern.cpp"))
                .arg("-o")
                .arg(&object),
        );
        let Some(count) = compare(&[object], folder.path(), 0.99) else { return };
        assert!(count > 500, "only {count} symbols");
    }
}

#[test]
fn examples() {
    for (symbol, name) in [
        (
            "_ZNSt6vectorIiSaIiEE9push_backERKi",
            "std::vector<int, std::allocator<int> >::push_back(int const&)",
        ),
        ("_Z1fIiEPFvcET_", "void (*f<int>(int))(char)"),
        ("_ZZ4mainENKUlT_E_clIiEEDaS_", "auto main::{lambda(auto:1)#1}::operator()<int>(int) const"),
        (
            "_ZN12_GLOBAL__N_11AD2Ev.part.0.cold",
            "(anonymous namespace)::A::~A() [clone .part.0] [clone .cold]",
        ),
        ("_ZThn8_N1A1fERA3_Kc", "non-virtual thunk to A::f(char const (&) [3])"),
    ] {
        assert_eq!(String::from_utf8(demangle(symbol.as_bytes()).unwrap()).unwrap(), name);
    }
}

/// perf reads these as mangled types, and prints `float`, `int` and `char const*`.
#[test]
fn c_functions_with_short_names_keep_them() {
    for name in ["f", "i", "PKc"] {
        assert_eq!(demangle(name.as_bytes()), None);
    }
}

#[test]
fn names_that_explode_are_refused() {
    let digit = |n: u32| char::from_digit(n, 36).unwrap().to_ascii_uppercase();
    let doubling: String = (0..35).map(|n| format!("S_IS{0}_S{0}_E", digit(n))).collect();
    assert_eq!(demangle(format!("_Z1f1AIiE{doubling}").as_bytes()), None);
    assert_eq!(demangle(format!("_Z1f{}i", "P".repeat(1020)).as_bytes()), None);
    assert_eq!(demangle(b"_Z1fIT_EvT_"), None);
}

#[test]
fn names_that_take_for_ever_without_output_are_refused() {
    let digit = |n: u32| char::from_digit(n, 36).unwrap().to_ascii_uppercase();
    let doubling = (0..35).fold("S_IiE".to_owned(), |inner, n| format!("S_I{inner}S{}_E", digit(n)));
    let conversions = format!("_ZN1A{}{}Ev", "cvT_IN1B".repeat(60), "EE".repeat(60));
    for symbol in [format!("_Z1f1ADp{doubling}"), conversions] {
        assert_eq!(demangle(symbol.as_bytes()), None);
        assert_eq!(demangle(b"_Z1fv").unwrap(), b"f()");
    }
}

#[test]
fn no_name_needs_more_than_half_of_a_threads_stack() {
    let intricate = format!("_Z1fIiEv1aI{}{}ESCP_", "SaIE".repeat(120), "RT_".repeat(168));
    for symbol in [intricate, format!("_Z1f{}i", "P".repeat(1000))] {
        let thread = std::thread::Builder::new().stack_size(1 << 20);
        assert!(thread.spawn(move || demangle(symbol.as_bytes())).unwrap().join().unwrap().is_some());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn scrambled_grammar_is_survived(pieces in prop::collection::vec(prop::sample::select(&[
        "1a", "N", "E", "E", "I", "J", "Z", "T_", "T0_", "S_", "S0_", "St", "i", "v", "P", "R", "O", "K", "F", "A3_", "M",
        "Dp", "DT", "X", "L", "Ul", "_", "cv", "cl", "sr", "sZ", "fp_", "fl", "pl", "C1", "Ty", "W", "2147483647",
    ][..]), 1..14)) {
        if let Some(name) = demangle(format!("_Z{}", pieces.concat()).as_bytes()) {
            prop_assert!(!name.is_empty());
        }
    }
}
