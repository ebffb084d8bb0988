//! Compares the text of reports without the things in which ferf departs from perf on purpose.

/// An entry's line, and the lines of its call tree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    line: String,
    tree: Vec<String>,
}

impl Entry {
    fn first_figure(&self) -> &str {
        self.line.split_whitespace().next().unwrap_or_default()
    }
}

/// Whether a line of a report is that of an entry, and not of a heading or a call tree.
pub fn is_entry(line: &str) -> bool {
    let figure = line.trim_start_matches(' ');
    (1..=6).contains(&(line.len() - figure.len())) && figure.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether an entry has a symbol. Without one it is an address, or in ferf a stripped function such as `[libfoo.so+0x1a40]`.
pub fn is_named(line: &str) -> bool {
    !without_addresses(line).contains("] 0x")
}

/// Puts `0x` for each address and each stripped function. perf shows an unnamed caller by its virtual address.
fn without_addresses(line: &str) -> String {
    let mut parts = line.split("0x");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let rest = part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit());
        match (text.strip_suffix('+').and_then(|text| text.rsplit_once('[')), rest.strip_prefix(']')) {
            (Some((before, _)), Some(rest)) => format!("{before}0x{rest}"),
            _ => format!("{text}0x{rest}"),
        }
    })
}

/// A report in a form that hides these, and nothing else:
///
/// - the tip, and the order of entries and of branches that have equal shares;
/// - the addresses of unnamed frames in call trees;
/// - beside a Children column, the entries of unnamed addresses, and whether a function is marked `[k]`.
pub fn comparable(report: &str) -> String {
    let has_callers = report.lines().any(|line| line.starts_with('#') && line.contains("Children"));
    let (mut text, mut entries) = (String::new(), Vec::<Entry>::new());
    for line in report.lines().filter(|line| !line.starts_with("# (")).chain(["#"]) {
        if is_entry(line) {
            let line = if has_callers { line.replace("[k] ", "[.] ") } else { line.to_owned() };
            entries.push(Entry { line, tree: Vec::new() });
        } else if let Some(entry) = entries.last_mut().filter(|_| !line.starts_with('#')) {
            // The rails show which branch is the last, and the indentation alone shows the shape.
            let line = without_addresses(&line.replace('|', " ").replace("[...] (inlined)", "[...]"));
            entry.tree.extend(Some(line).filter(|line| !line.trim().is_empty()));
        } else {
            entries.retain(|entry| !has_callers || is_named(&entry.line) && !entry.line.contains("] 0000"));
            entries.iter_mut().for_each(|entry| entry.tree.sort());
            entries
                .chunk_by_mut(|one, next| one.first_figure() == next.first_figure())
                .for_each(<[Entry]>::sort);
            for Entry { line, tree } in entries.drain(..) {
                text.extend([line].into_iter().chain(tree).map(|line| line + "\n"));
            }
            text += line;
            text.push('\n');
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::comparable;

    #[test]
    fn only_the_order_of_equal_shares_is_hidden() {
        let report = |lines: [&str; 3]| comparable(&lines.map(|line| format!("    {line}\n")).concat());
        let expected = report(["50.00%  a", "25.00%  b", "25.00%  c"]);
        assert_eq!(report(["50.00%  a", "25.00%  c", "25.00%  b"]), expected);
        assert_ne!(report(["25.00%  b", "50.00%  a", "25.00%  c"]), expected);
        assert_ne!(report(["50.00%  b", "25.00%  a", "25.00%  c"]), expected);
    }
}
