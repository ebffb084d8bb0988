//! Finding names by pattern, and by likeness.

/// Whether `name` fits a shell pattern of `*`, `?` and `[…]`.
pub fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // Only the latest star ever needs to take more.
    let mut star: Option<(&[u8], &[u8])> = None;
    while let Some((&byte, later)) = name.split_first() {
        if let [b'*', after @ ..] = pattern {
            (star, pattern) = (Some((after, name)), after);
        } else if let Some(after) = match_one(pattern, byte) {
            (pattern, name) = (after, later);
        } else if let Some((after, from)) = star {
            (star, pattern, name) = (Some((after, &from[1..])), after, &from[1..]);
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The rest of `pattern`, if its first element accepts `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    if first != b'[' {
        return (first == b'?' || first == byte).then_some(rest);
    }
    let end = rest.iter().position(|&byte| byte == b']')?;
    let (negated, set) = rest[..end].strip_prefix(b"!").map_or((false, &rest[..end]), |set| (true, set));
    let in_range = set.windows(3).any(|range| range[1] == b'-' && (range[0]..=range[2]).contains(&byte));
    ((in_range || (byte != b'-' && set.contains(&byte))) != negated).then_some(&rest[end + 1..])
}

/// Up to three of `known` that are close to `wanted`, the closest first. The part of a tracepoint's
/// name after the colon also counts.
pub fn nearest(wanted: &str, known: impl Iterator<Item = String>) -> Vec<String> {
    let limit = (wanted.len() / 4).clamp(2, 4);
    let score =
        |name: &str| distance(wanted, name).min(distance(wanted, name.rsplit(':').next().unwrap_or(name)));
    let mut close: Vec<_> = known.map(|name| (score(&name), name)).filter(|found| found.0 <= limit).collect();
    close.sort();
    close.dedup();
    close.into_iter().take(3).map(|found| found.1).collect()
}

/// Levenshtein's, without regard to case.
fn distance(a: &str, b: &str) -> usize {
    strsim::generic_levenshtein(&a.as_bytes().to_ascii_lowercase(), &b.as_bytes().to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[u8], name: &[u8]) -> bool {
        match pattern {
            [] => name.is_empty(),
            [b'*', rest @ ..] => (0..=name.len()).any(|taken| by_definition(rest, &name[taken..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|byte| [b'?', *byte].contains(first))
                    && by_definition(rest, &name[1..])
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn stars_match_as_defined(pattern in "[ab*?]{0,6}", name in "[ab]{0,6}") {
            prop_assert_eq!(matches(&pattern, &name), by_definition(pattern.as_bytes(), name.as_bytes()));
        }
    }

    #[test]
    fn sets_match_one_byte() {
        assert!(matches("sys_[a-f]*", "sys_enter") && matches("[!x]y", "zy"));
        assert!(!matches("[a-f]", "-") && !matches("[ab", "a"));
    }
}
