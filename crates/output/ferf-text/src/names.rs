//! Long names, made short enough to read.

use ferf_session::stack::ScriptName;

/// As [`shortened`], for one function's name. A file in it keeps only its last folder.
pub fn short_name(name: &str) -> String {
    let Some(script) = ScriptName::parse(name) else { return shortened(name) };
    match script.file.rmatch_indices('/').nth(1) {
        Some((slash @ 2.., _)) => {
            ScriptName { file: &format!("…{}", &script.file[slash..]), ..script }.to_string()
        }
        _ => name.to_owned(),
    }
}

/// Puts `<…>` for each long list of arguments. The brackets of Rust's `<Type as Trait>` stay open.
pub fn shortened(text: &str) -> String {
    const LONGEST_KEPT: usize = 12;
    // Python has no templates, and puts what is not a name or not a file in these brackets.
    if text.starts_with("py::") {
        return text.to_owned();
    }
    let (mut short, mut rest) = (String::new(), text);
    while let Some(open) = rest.find('<') {
        short += &rest[..open];
        rest = &rest[open..];
        let follows_a_name = short.ends_with(|last: char| last.is_alphanumeric() || "_:".contains(last));
        let length = closing(rest).filter(|_| follows_a_name && !short.ends_with("operator"));
        match length {
            Some(length) if length > LONGEST_KEPT => short += "<…>",
            _ => short += &rest[..length.unwrap_or(1)],
        }
        rest = &rest[length.unwrap_or(1)..];
    }
    short + rest
}

/// The length of the bracketed list with which `text` starts.
fn closing(text: &str) -> Option<usize> {
    let (bytes, mut depth) = (text.as_bytes(), 0);
    let end = (0..bytes.len()).find(|&at| {
        match bytes[at] {
            b'<' => depth += 1,
            b'>' if bytes[at - 1] != b'-' => depth -= 1,
            _ => {}
        }
        depth == 0
    });
    end.map(|end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::{short_name, shortened};

    #[test]
    fn a_file_keeps_its_last_folder() {
        assert_eq!(short_name("py::f:/usr/lib/re/__init__.py"), "py::f:…/re/__init__.py");
        assert_eq!(short_name("JS:f file:///app/a.mjs:1:2"), "JS:f …/app/a.mjs:1:2");
        assert_eq!(short_name("py::f:/app/a.py"), "py::f:/app/a.py");
    }

    #[test]
    fn only_long_lists_of_arguments_go() {
        for (name, short) in [
            ("std::map<int, std::vector<char> >::find<int>", "std::map<…>::find<int>"),
            ("<alloc::vec::Vec<fn() -> a::Long> as Drop>::drop", "<alloc::vec::Vec<…> as Drop>::drop"),
            ("operator<<<std::char_traits<char> >", "operator<<<std::char_traits<char> >"),
            ("py::<module>:<frozen importlib._bootstrap>", "py::<module>:<frozen importlib._bootstrap>"),
            ("less<unclosed and very long", "less<unclosed and very long"),
        ] {
            assert_eq!(shortened(name), short);
        }
    }
}
