//! OCaml: `camlStdlib__List__map_123` is `Stdlib.List.map_123`.

pub(crate) fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    let mut rest =
        symbol.strip_prefix(b"caml").filter(|rest| rest.first().is_some_and(u8::is_ascii_uppercase))?;
    let digit = |byte: u8| char::from(byte).to_digit(16).unwrap_or(0) as u8;
    let mut name = Vec::with_capacity(rest.len());
    loop {
        let (byte, tail) = match rest {
            [] => return Some(name),
            [b'_', b'_', tail @ ..] => (b'.', tail),
            [b'$', high, low, tail @ ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                (digit(*high) << 4 | digit(*low), tail)
            }
            [byte, tail @ ..] => (*byte, tail),
        };
        name.push(byte);
        rest = tail;
    }
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn modules_and_operators() {
        assert_eq!(demangle(b"camlStdlib__array__map_154").unwrap(), b"Stdlib.array.map_154");
        assert_eq!(demangle(b"camlFoo__$2b$2b_22$").unwrap(), b"Foo.++_22$");
        assert_eq!(demangle(b"caml_alloc"), None);
    }
}
