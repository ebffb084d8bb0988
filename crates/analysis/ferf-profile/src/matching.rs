//! What stays the same of a function's name from one build to the next.

use crate::Function;

/// What compilers append to the parts and the specialised copies of a function.
const SUFFIXES: [&str; 12] = [
    "constprop",
    "isra",
    "part",
    "cold",
    "llvm",
    "lto_priv",
    "localalias",
    "specialized",
    "__uniq",
    "clone",
    "abi0",
    "argprom",
];

/// A function without a symbol is known only by its offset, which a rebuild moves. So it counts for its binary.
pub fn name_of(function: &Function) -> String {
    let is_offset = |name: &[u8]| name.starts_with(b"[") && name.windows(3).any(|part| part == b"+0x");
    let is_program = |file: &[u8]| !file.starts_with(b"[") && !file.windows(3).any(|part| part == b".so");
    match function.binary.as_ref().filter(|_| function.name.as_deref().is_none_or(is_offset)) {
        Some(binary) if is_program(binary.file_name()) => "[the program, without symbols]".into(),
        Some(_) => Function { name: None, ..function.clone() }.label(),
        None => matching_name(&function.label()),
    }
}

/// Without Rust's hashes, the serial numbers of Java's lambdas, and suffixes such as `.constprop.0`, `.llvm.123` and
/// ` [clone .cold]`.
pub fn matching_name(name: &str) -> String {
    if let Some((class, rest)) = name.split_once("$$Lambda$") {
        return format!("{class}$$Lambda{}", rest.trim_start_matches(|letter: char| letter.is_ascii_digit()));
    }
    let mut name = name.split(" [clone .").next().unwrap_or(name).split(" (.").next().unwrap_or(name);
    while let Some((stem, last)) = name.rsplit_once('.').filter(|it| !it.0.is_empty()) {
        // After an `@` comes a symbol's version.
        let is_number =
            !stem.contains('@') && !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit());
        if !is_number && !SUFFIXES.contains(&last) {
            break;
        }
        name = stem;
    }
    let is_hash =
        |text: &str| (12..=16).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = name.rsplit_once("::h").filter(|it| is_hash(it.1)).map_or(name, |it| it.0);
    // The newer scheme puts each crate's hash in brackets after its name.
    let mut parts = name.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| match part.split_once(']').filter(|it| is_hash(it.0)) {
        Some((_, rest)) => name + rest,
        None => name + "[" + part,
    })
}

#[cfg(test)]
mod tests {
    use super::matching_name;

    #[test]
    fn what_a_rebuild_changes_is_left_out() {
        for (name, matching) in [
            ("parse.constprop.0.isra.1", "parse"),
            ("app::parse::h0123456789abcdef.llvm.9914", "app::parse"),
            ("<app[5e1b0c0ffee12345]::A as core[0123456789abcdef]::B>::f", "<app::A as core::B>::f"),
            ("ns::f(int) [clone .part.0] [clone .cold]", "ns::f(int)"),
            ("void Hot$$Lambda$18.run()", "void Hot$$Lambda.run()"),
            ("main.main.func1", "main.main.func1"),
            ("<[u8; 4]>::len", "<[u8; 4]>::len"),
            ("cfree@GLIBC_2.2.5", "cfree@GLIBC_2.2.5"),
            ("[libc.so.6]", "[libc.so.6]"),
        ] {
            assert_eq!(matching_name(name), matching);
        }
    }
}
