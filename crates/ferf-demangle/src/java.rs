//! Methods as a JVM agent names them: a class descriptor, a name and a method descriptor (JVMS 4.3).
//! `Ljava/lang/String;indexOf([CI)I` is `java.lang.String.indexOf(char[], int)`.

pub(crate) fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    let (class, rest) = split(symbol.strip_prefix(b"L")?, b';')?;
    let (method, rest) = split(rest, b'(')?;
    let (mut parameters, _result) = split(rest, b')')?;

    let mut name: Vec<u8> = dotted(class).collect();
    // `<init>` and `<clinit>` follow the class directly.
    if method.first().is_some_and(u8::is_ascii_alphabetic) {
        name.push(b'.');
    }
    name.extend_from_slice(method);
    name.push(b'(');
    while !parameters.is_empty() {
        parameters = parameter(parameters, &mut name)?;
        if !parameters.is_empty() {
            name.extend_from_slice(b", ");
        }
    }
    name.push(b')');
    Some(name)
}

/// Writes the first type in `descriptors` and returns the others.
fn parameter<'a>(descriptors: &'a [u8], name: &mut Vec<u8>) -> Option<&'a [u8]> {
    let dimensions = descriptors.iter().take_while(|&&byte| byte == b'[').count();
    let (code, mut rest) = descriptors[dimensions..].split_first()?;
    let primitive = match code {
        b'B' => "byte",
        b'C' => "char",
        b'D' => "double",
        b'F' => "float",
        b'I' => "int",
        b'J' => "long",
        b'S' => "short",
        b'Z' => "boolean",
        b'L' => {
            let class;
            (class, rest) = split(rest, b';')?;
            name.extend(dotted(class));
            ""
        }
        _ => return None,
    };
    name.extend_from_slice(primitive.as_bytes());
    name.extend(b"[]".repeat(dimensions));
    Some(rest)
}

fn dotted(class: &[u8]) -> impl Iterator<Item = u8> {
    class.iter().map(|&byte| if byte == b'/' { b'.' } else { byte })
}

fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    fn demangle(symbol: &str) -> Option<String> {
        super::demangle(symbol.as_bytes()).map(|name| String::from_utf8(name).unwrap())
    }

    #[test]
    fn methods() {
        assert_eq!(
            demangle("Ljava/lang/String;indexOf([CI)I").unwrap(),
            "java.lang.String.indexOf(char[], int)"
        );
        assert_eq!(demangle("Ljava/lang/Object;<init>()V").unwrap(), "java.lang.Object<init>()");
        assert_eq!(demangle("LA;main([Ljava/lang/String;J)V").unwrap(), "A.main(java.lang.String[], long)");
    }

    #[test]
    fn other_names_with_parentheses_are_left_alone() {
        assert_eq!(demangle("main.(*Server).Run"), None);
        assert_eq!(demangle("LazyCompile:*f (a.js)"), None);
    }
}
