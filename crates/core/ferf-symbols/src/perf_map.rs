//! `/tmp/perf-PID.map`, in which a JIT compiler lists its functions: `START SIZE NAME`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::notice::{Malformed, Notice};
use crate::search::{Search, beneath};
use crate::table::{Builder, Entry, Spelling, Table};
use crate::{Wanted, bytes, text};

/// The digits of `PID`, if `path` is `/tmp/perf-PID.map`.
pub fn pid_of_perf_map(path: &[u8]) -> Option<&[u8]> {
    let pid = path.strip_prefix(b"/tmp/perf-")?.strip_suffix(b".map")?;
    (!pid.is_empty() && pid.iter().all(u8::is_ascii_digit)).then_some(pid)
}

/// A process in a container writes to its own /tmp, under the pid that it believes it has.
pub(crate) fn locate(search: &Search, wanted: &Wanted) -> Result<PathBuf, Notice> {
    let path = text::as_path(wanted.path);
    let inside = wanted.root.into_iter().flat_map(|root| {
        let renamed = innermost_pid(root).map(|pid| root.join(format!("tmp/perf-{pid}.map")));
        renamed.into_iter().chain([beneath(root, path)])
    });
    let supplied = search.bundled(path).chain(search.has_symfs().then(|| search.local(path)));
    let mut failure = Notice::NotFound { path: path.to_owned() };
    for file in supplied.chain(inside).chain([path.to_owned()]).filter(|file| file.is_file()) {
        let mapping = wanted.mapping.filter(|_| !search.is_supplied(&file));
        match mapping.map_or(Ok(()), |mapping| search.check_jit_map(&file, &mapping)) {
            Ok(()) => return Ok(file),
            Err(reason) => failure = Notice::NotBelieved { path: file, reason },
        }
    }
    Err(failure)
}

/// For a `root` of the form /proc/PID/root.
fn innermost_pid(root: &Path) -> Option<u32> {
    let status = bytes::read_regular(&root.with_file_name("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("NStgid:"))?.split_whitespace().last()?.parse().ok()
}

/// Also returns the addresses that functions of different names share.
pub(crate) fn parse(contents: Vec<u8>, path: &Path) -> (Table, Option<Notice>, Vec<Range<u64>>) {
    let mut malformed = Malformed::default();
    let mut functions = Vec::new();
    for line in text::lines(&contents) {
        match perf_map_line(&contents[line.clone()]).filter(|_| u32::try_from(line.end).is_ok()) {
            Some((start, size, name)) => functions.push((start, size, line.end - name.len()..line.end)),
            None => malformed.add(line.start),
        }
    }
    let spans = functions
        .iter()
        .map(|(start, size, name)| (*start..start.saturating_add(*size), &contents[name.clone()]));
    let reused = reused_addresses(spans.collect());
    let mut table = Builder::default();
    table.later_ones_replace = true;
    let names = table.add_names(contents.into(), Spelling::Verbatim);
    for (start, size, name) in functions {
        table.push(Entry::listed(start, size, names, name.start as u32..name.end as u32));
    }
    (table.finish(), malformed.notice(path, "START SIZE NAME"), reused)
}

/// In order, and without overlaps.
fn reused_addresses(mut functions: Vec<(Range<u64>, &[u8])>) -> Vec<Range<u64>> {
    functions.sort_unstable_by_key(|(addresses, _)| addresses.start);
    let mut reused: Vec<Range<u64>> = Vec::new();
    // Of the functions so far: the one that reaches furthest, and the end of the furthest with another name.
    let mut furthest: (u64, &[u8]) = (0, b"");
    let mut other_end = 0;
    for (addresses, name) in functions {
        let rival_end = if name == furthest.1 { other_end } else { furthest.0 };
        let shared = addresses.start..addresses.end.min(rival_end);
        match reused.last_mut() {
            _ if shared.is_empty() => {}
            Some(last) if shared.start <= last.end => last.end = last.end.max(shared.end),
            _ => reused.push(shared),
        }
        if name != furthest.1 {
            other_end = other_end.max(addresses.end.min(furthest.0));
        }
        if addresses.end > furthest.0 {
            furthest = (addresses.end, name);
        }
    }
    reused
}

/// The start, the size and the name in one line of a map.
pub fn perf_map_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (start, [b' ' | b'\t', rest @ ..]) = text::hex_number(line)? else { return None };
    let (size, [b' ' | b'\t', name @ ..]) = text::hex_number(rest.trim_ascii_start())? else { return None };
    (!name.is_empty()).then_some((start, size, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_at(contents: &str, address: u64) -> Option<String> {
        let (table, ..) = parse(contents.into(), Path::new("map"));
        table
            .find(address)
            .map(|symbol| format!("{}+{}", String::from_utf8_lossy(symbol.name), symbol.offset))
    }

    #[test]
    fn untidy_text_reads_like_clean_text() {
        for contents in [
            "a000 10 JS:*fib a.js:1\nb000 20 other\n",
            "\u{feff}A000 10 JS:*fib a.js:1\r\n\r\n\nB000 20 other\r\n",
            "0x000000000000b000 0x20 other\n  0Xa000 0x10 JS:*fib a.js:1\n",
        ] {
            assert_eq!(name_at(contents, 0xa00f).unwrap(), "JS:*fib a.js:1+15");
            assert_eq!(name_at(contents, 0xb000).unwrap(), "other+0");
            assert_eq!(name_at(contents, 0xa010), None);
            assert_eq!(parse(contents.into(), Path::new("map")).1, None);
        }
    }

    #[test]
    fn short_names_and_an_unfinished_last_line_are_kept() {
        assert_eq!(name_at("10 8 f\n20 8 last", 0x10).unwrap(), "f+0");
        assert_eq!(name_at("10 8 f\n20 8 last", 0x20).unwrap(), "last+0");
    }

    #[test]
    fn the_last_line_for_an_address_wins() {
        let map = "100 40 a_long_old_name\n100 10 new\n120 8 inner\n118 20 newest\n";
        let names = [0x100, 0x110, 0x120, 0x138].map(|address| name_at(map, address).unwrap());
        assert_eq!(names, ["new+0", "a_long_old_name+16", "newest+8", "a_long_old_name+56"]);
    }

    #[test]
    fn malformed_lines_are_counted() {
        let (table, notice, _) =
            parse(b"10 8 good\nzz 8 bad\n10000000000000000 1 wide\n30 8\n".into(), Path::new("m"));
        assert_eq!(table.len(), 1);
        assert!(matches!(notice, Some(Notice::MalformedLines { count: 3, offset: 10, .. })));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_is_reused_if_two_names_have_it(functions in proptest::collection::vec((0u64..40, 0u64..12, "[abc]"), 0..8)) {
            let spans = Vec::from_iter(functions.iter().map(|(start, size, name)| (*start..start + size, name.as_bytes())));
            let reused = reused_addresses(spans.clone());
            for address in 0..52 {
                let mut names = spans.iter().filter(|(span, _)| span.contains(&address)).map(|(_, name)| name);
                let is_shared = names.next().is_some_and(|first| names.any(|name| name != first));
                assert_eq!(reused.iter().any(|range| range.contains(&address)), is_shared, "{address}");
            }
        }

        #[test]
        fn any_text_is_survived(contents in "[0-9a-fx \r\n\0]{0,200}", address in 0u64..300) {
            let (table, ..) = parse(contents.into(), Path::new("map"));
            if let Some(symbol) = table.find(address) {
                assert!((symbol.start..=symbol.end).contains(&address));
            }
        }
    }
}
