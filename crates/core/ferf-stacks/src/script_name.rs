//! The parts of a name in Python or JavaScript, which says where its function is.

/// `py::NAME:FILE` or `JS:NAME FILE:LINE:COLUMN`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ScriptName<'a> {
    /// All that comes before the file.
    pub head: &'a str,
    pub file: &'a str,
    /// The line and the column at which the function starts.
    pub position: Option<(u32, u32)>,
}

impl<'a> ScriptName<'a> {
    /// `None` for a name in any other language.
    pub fn parse(name: &'a str) -> Option<ScriptName<'a>> {
        if let Some(rest) = name.strip_prefix("py::") {
            // A second colon would make it C++, in a namespace `py`.
            let (_, file) = rest.split_once(':').filter(|(_, file)| !file.starts_with(':'))?;
            return Some(ScriptName { head: name.strip_suffix(file)?, file, position: None });
        }
        let (rest, column) = name.rsplit_once(':')?;
        let (rest, line) = rest.rsplit_once(':').filter(|(rest, _)| rest.starts_with("JS:"))?;
        // Both the function's name and the file's may have spaces. A file is mostly a path or a URL.
        let starts_file = |&space: &usize| {
            rest[space + 1..]
                .split(' ')
                .next()
                .is_some_and(|word| word.starts_with('/') || word.contains(':'))
        };
        let mut spaces = rest.match_indices(' ').map(|(index, _)| index);
        let (head, file) = rest.split_at(spaces.find(starts_file).or(rest.rfind(' '))? + 1);
        Some(ScriptName { head, file, position: Some((line.parse().ok()?, column.parse().ok()?)) })
    }
}

impl std::fmt::Display for ScriptName<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.head, self.file)?;
        self.position.map_or(Ok(()), |(line, column)| write!(f, ":{line}:{column}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::ScriptName;

    #[test]
    fn the_file_is_told_from_the_function() {
        for (name, file) in [
            ("py::A.f:/my app/a:b.py", Some("/my app/a:b.py")),
            ("JS:get size /my app/a.js:3:7", Some("/my app/a.js")),
            ("JS: file:///my app/a.mjs:3:7", Some("file:///my app/a.mjs")),
            ("JS:get size [eval]:1:1", Some("[eval]")),
            ("py::detail::load(int)", None),
            ("int Hot.spin()", None),
        ] {
            assert_eq!(ScriptName::parse(name).map(|name| name.file), file, "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_parts_make_the_name_again(name in "(py::|JS:)[aé :/]{0,12}(:[1-9]:[1-9])?") {
            if let Some(parts) = ScriptName::parse(&name) {
                prop_assert_eq!(parts.to_string(), name.as_str());
            }
        }
    }
}
