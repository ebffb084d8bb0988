//! The syntax of `.perfconfig`: `[section]`, `name = value`, comments after `#` or `;`, quotes and escapes.

/// One assignment.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub line: usize,
    /// `section.name`, in lower case.
    pub name: String,
    /// `true` for a name that stands alone.
    pub value: String,
}

/// The error is a line's number and what is wrong there.
pub fn parse(bytes: &[u8]) -> Result<Vec<Assignment>, (usize, &'static str)> {
    if bytes.contains(&0) {
        return Err((1, "it is UTF-16 or not text; save it as UTF-8"));
    }
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).zip(1..);
    let (mut section, mut assignments) = (None, Vec::new());
    while let Some((mut rest, line)) = lines.next() {
        if let Some(header) = rest.trim_start().strip_prefix('[') {
            let (name, after) = header.split_once(']').ok_or((line, "the `[` is not closed"))?;
            let parts = name.split_whitespace().map(|part| part.trim_matches('"'));
            (section, rest) = (Some(parts.collect::<Vec<_>>().join(".")), after);
        }
        let (name, rest) = rest.split_at(rest.find(['=', '#', ';']).unwrap_or(rest.len()));
        let name = name.trim();
        if name.is_empty() && !rest.starts_with('=') {
            continue;
        }
        if name.is_empty()
            || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
        {
            return Err((line, "it is not of the form `name = value`"));
        }
        let section = section.as_ref().ok_or((line, "it comes before any `[section]`"))?;
        let value = match rest.strip_prefix('=') {
            Some(start) => value(start, lines.by_ref().map(|(next, _)| next)).map_err(|why| (line, why))?,
            None => "true".to_owned(),
        };
        assignments.push(Assignment { line, name: format!("{section}.{name}").to_ascii_lowercase(), value });
    }
    Ok(assignments)
}

/// A backslash at the end of a line takes the next from `later`.
fn value<'a>(start: &'a str, mut later: impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let (mut letters, mut value, mut is_quoted) = (start.trim_start().chars(), String::new(), false);
    // Spaces count only within quotes, or with more to follow.
    let mut kept = 0;
    while let Some(letter) = letters.next() {
        match letter {
            '#' | ';' if !is_quoted => break,
            '"' => is_quoted ^= true,
            '\\' => match letters.next() {
                None => letters = later.next().unwrap_or_default().chars(),
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('b') => value.push('\x08'),
                Some(itself @ ('\\' | '"')) => value.push(itself),
                Some(_) => return Err("it has an unknown escape; write a backslash twice"),
            },
            _ => value.push(letter),
        }
        if is_quoted || !letter.is_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    if is_quoted { Err("the quote is not closed") } else { Ok(value) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse;

    fn pairs(text: &str) -> Vec<String> {
        parse(text.as_bytes()).unwrap().into_iter().map(|it| format!("{}={}", it.name, it.value)).collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for text in [
            "[report]\nchildren = true\nsort_order = comm,dso\n",
            "\u{feff}# mine\r\n\r\n[Report] ; all\r\n\tChildren\r\n\tsort_order=\"comm,dso\"  # two",
            "[report] children = true\rsort_order = comm,\\\rdso \r",
        ] {
            assert_eq!(pairs(text), ["report.children=true", "report.sort_order=comm,dso"], "{text:?}");
        }
        assert_eq!(pairs("[a \"b\"]\nc = \" #\\\"\\\\ \" d"), ["a.b.c= #\"\\  d"]);
    }

    #[test]
    fn a_fault_has_its_line() {
        for (text, line) in [
            ("x = 1", 1),
            ("\n[a", 2),
            ("[a]\n\nb c = 1", 3),
            ("[a]\nb = \"c", 2),
            ("[a]\nb=\\q", 2),
            ("[\0a\0", 1),
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap_err().0, line, "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_quoted_value_comes_back_whole(letters in prop::collection::vec(prop::sample::select(&['a', ' ', '#', ';', '"', '\\', '=', '[', 'é'][..]), 0..10)) {
            let value = String::from_iter(letters);
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            prop_assert_eq!(pairs(&format!("[a]\nb = \"{quoted}\" # c")), [format!("a.b={value}")]);
        }
    }
}
