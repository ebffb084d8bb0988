//! Turns the names that compilers give to symbols into the names that perf prints.
//!
//! ```
//! let name = ferf_demangle::demangle(b"_ZN4core3fmt5write17h0123456789abcdefE").unwrap();
//! assert_eq!(name, b"core::fmt::write");
//! assert_eq!(ferf_demangle::demangle(b"main"), None);
//! ```

mod itanium;
mod java;
mod ocaml;

use std::io::Write;

pub use java::method as java_method;

/// No name is longer than this. A few hundred bytes of back references can describe gigabytes.
const LONGEST_NAME: usize = 1 << 20;

/// The readable form of `symbol`, or `None` if it is not a well-formed mangled name.
///
/// Rust comes first, because its older scheme is a subset of C++'s.
pub fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    rust(symbol)
        .or_else(|| itanium::demangle(symbol))
        .or_else(|| ocaml::demangle(symbol))
        .or_else(|| java::demangle(symbol))
}

fn rust(symbol: &[u8]) -> Option<Vec<u8>> {
    let parsed = rustc_demangle::try_demangle(std::str::from_utf8(symbol).ok()?).ok()?;
    let mut name = Vec::with_capacity(symbol.len());
    // The alternate form leaves out hashes.
    write!(name, "{parsed:#}").ok()?;
    ((1..LONGEST_NAME).contains(&name.len()) && !name.ends_with(b"{size limit reached}")).then_some(name)
}
