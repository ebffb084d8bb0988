//! Compiles the guard around the C++ demangler, and links the demangler itself.

fn main() {
    println!("cargo::rerun-if-changed=src/itanium/guard.c");
    cc::Build::new().file("src/itanium/guard.c").compile("ferf_demangle_guard");
    // GCC's C++ support library, which the linker finds among its own. Only the demangler's object file is taken, so
    // ferf needs no libstdc++ to run. Like libgcc it is under the GCC Runtime Library Exception.
    println!("cargo::rustc-link-lib=static:-bundle=supc++");
}
