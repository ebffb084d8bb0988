//! Hides the parts of a line of `script` that a trace does not state, and in which ferf and perf may differ.
//!
//! Each has a row in the Intel PT section of `docs/reference/differences.md`.

/// `line` without its time, its IPC, the offset of a PSB, and the place of an event that has none of its own.
pub fn without_estimates(line: &str) -> String {
    let mut line = line.to_owned();
    hide_time(&mut line);
    if let Some(start) = line.find(" \t IPC: ")
        && let Some(length) = line[start..].find(") ")
    {
        line.replace_range(start..start + length + 2, "");
    }
    if let Some(start) = line.find("psb offs: ") {
        let rest = line[start..].split_whitespace().skip(3).collect::<Vec<_>>().join(" ");
        line.replace_range(start.., &format!("psb {rest}"));
    }
    // For these perf shows the last instruction that it happened to walk.
    if (line.contains("tr strt") || line.contains("psb "))
        && let Some(start) = line.find("ilen: ")
    {
        line.truncate(start);
    }
    // For these it shows the flags and the address of the last branch.
    for (marker, words) in [("freq: ", 3), ("IP: 0 payload: ", 4)] {
        if let Some(found) = line.find(marker) {
            let start = line[..found].rfind("cbr: ").unwrap_or(found);
            let head = line[..start].rfind(':').map_or("", |end| &line[..end]);
            let told = line[found..].split_whitespace().take(words).collect::<Vec<_>>().join(" ");
            let percentage = line[found..].split_inclusive("%)").next().filter(|it| it.ends_with("%)"));
            line = format!("{head} {}{}", &line[start..found], percentage.unwrap_or(&told));
        }
    }
    line
}

/// Replaces the digits after the first decimal point that has at least six.
fn hide_time(line: &mut String) {
    let digits_after = |point: usize| line[point + 1..].bytes().take_while(u8::is_ascii_digit).count();
    let found = line.match_indices('.').map(|(point, _)| (point, digits_after(point))).find(|it| it.1 >= 6);
    if let Some((point, count)) = found {
        line.replace_range(point + 1..=point + count, &"#".repeat(count));
    }
}
