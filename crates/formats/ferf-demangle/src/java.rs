//! Java's names, as a JVMTI agent writes them: the class's descriptor, the method's name and the method's descriptor.
//!
//! The grammar of descriptors is in section 4.3 of the Java Virtual Machine Specification.

/// `Ljava/lang/String;indexOf([CI)I` becomes `java.lang.String.indexOf(char[], int)`.
pub fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    let mut rest = symbol.strip_prefix(b"L")?;
    let mut name = class_name(&mut rest)?;
    let method = take_until(&mut rest, b'(')?;
    // perf prints a constructor as `Object<init>()`.
    if !method.starts_with(b"<") {
        name.push(b'.');
    }
    name.extend(method);

    // The return type, which follows, is not shown.
    name.extend(parameters(&mut rest)?);
    Some(name)
}

/// As the JVM's own maps have it: `a/Hot`, `spin` and `([J)I` become `int a.Hot.spin(long[])`.
pub fn method(class: &[u8], name: &[u8], descriptor: &[u8]) -> Option<Vec<u8>> {
    let mut rest = descriptor.strip_prefix(b"(")?;
    let parameters = parameters(&mut rest)?;
    let result = if rest == b"V" { "void".into() } else { field_type(&mut rest)? };
    Some([&result[..], b" ", &dotted(class), b".", name, &parameters].concat())
}

/// Takes what follows the `(` of a method's descriptor, up to its return type.
fn parameters(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut types = Vec::new();
    while !rest.starts_with(b")") {
        types.push(field_type(rest)?);
    }
    rest.split_off_first();
    Some([b"(", &types.join(&b", "[..])[..], b")"].concat())
}

/// Takes one `FieldType` from the front of `rest`.
fn field_type(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let dimensions = rest.iter().take_while(|&&byte| byte == b'[').count();
    *rest = &rest[dimensions..];
    let element = match rest.split_off_first()? {
        b'B' => "byte".into(),
        b'C' => "char".into(),
        b'D' => "double".into(),
        b'F' => "float".into(),
        b'I' => "int".into(),
        b'J' => "long".into(),
        b'S' => "short".into(),
        b'Z' => "boolean".into(),
        b'L' => class_name(rest)?,
        _ => return None,
    };
    Some([element, b"[]".repeat(dimensions)].concat())
}

/// Takes what follows the `L` of a class's descriptor.
fn class_name(rest: &mut &[u8]) -> Option<Vec<u8>> {
    take_until(rest, b';').map(dotted)
}

fn dotted(class: &[u8]) -> Vec<u8> {
    class.iter().map(|&byte| if byte == b'/' { b'.' } else { byte }).collect()
}

/// Takes the bytes before `end`, and `end` too.
fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let (taken, after) = rest.split_at(rest.iter().position(|&byte| byte == end)?);
    *rest = &after[1..];
    Some(taken)
}
