//! Compares the text of `script` without the things in which ferf names code and threads better than perf.

use crate::assert_same_text;

/// Whether perf calls a thread `:TID`, as it does one that has exited, where ferf has a name.
fn is_forgotten(theirs: &str, ours: &str) -> bool {
    let is_number = |line: &str| {
        let name = line.trim_start().trim_start_matches("... thread: ");
        name.strip_prefix(':').is_some_and(|tid| tid.starts_with(|first: char| first.is_ascii_digit()))
    };
    is_number(theirs) && !is_number(ours)
}

/// The address on a line of a stack.
pub fn frame_address(line: &str) -> Option<&str> {
    Some(line.strip_prefix('\t')?.split_whitespace().next()?.trim_matches(['[', ']']))
}

/// Whether a return address has another name than the call before it, which is what ferf names.
///
/// That happens where a symbol or a mapping starts or ends. Code without frame pointers leaves stray values in a
/// chain, so any live recording may have such an address.
fn is_at_a_boundary(theirs: &str, ours: &str) -> bool {
    let Some(address) = frame_address(theirs).filter(|&address| Some(address) == frame_address(ours)) else {
        return false;
    };
    let starts_a_symbol = theirs.contains("+0x0 ");
    let starts_a_page = address.ends_with("000");
    let follows_a_symbol =
        theirs.contains(" [unknown] ") && theirs.rsplit(" (").next() == ours.rsplit(" (").next();
    starts_a_symbol || starts_a_page || follows_a_symbol
}

/// Whether perf lacks the name of a static program's stub, or takes the dynamic linker's entry for the code after it.
fn is_misnamed(theirs: &str, ours: &str) -> bool {
    theirs.contains("_dl_start_user") || ours.contains("@plt") && !theirs.contains("@plt")
}

/// perf drops a whole chain for one stray value that looks like a marker, and ferf keeps the frames before it. So many
/// such samples may come by chance.
const MOST_DROPPED_CHAINS: usize = 5;

/// perf's text, with ferf's lines in the places where they may differ.
pub fn mended(by_perf: &str, by_ferf: &str) -> String {
    let mut text = String::new();
    let mut ours = by_ferf.split_inclusive('\n').peekable();
    let mut is_of_forgotten = false;
    let mut dropped_chains = 0;
    // A stack's first frame is no return address. A text that starts with a frame is a part of a stack.
    let mut is_caller = true;
    for theirs in by_perf.split_inclusive('\n') {
        if theirs == "\n" && !is_caller && dropped_chains < MOST_DROPPED_CHAINS {
            let frames =
                String::from_iter(std::iter::from_fn(|| ours.next_if(|line| line.starts_with('\t'))));
            dropped_chains += usize::from(!frames.is_empty());
            text += &frames;
        }
        let own = ours.next().unwrap_or_default();
        let is_detail = theirs.starts_with('\t') || theirs.starts_with(" ...... dso");
        is_of_forgotten = is_of_forgotten && is_detail || is_forgotten(theirs, own);
        let may_differ =
            is_of_forgotten || is_misnamed(theirs, own) || is_caller && is_at_a_boundary(theirs, own);
        text += if may_differ { own } else { theirs };
        is_caller = theirs.starts_with('\t');
    }
    text
}

#[track_caller]
pub fn assert_same_script(by_perf: &str, by_ferf: &str, what: &str) {
    assert_same_text(mended(by_perf, by_ferf).as_bytes(), by_ferf.as_bytes(), what);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_excused(theirs: &str, ours: &str, is_caller: bool) -> bool {
        let start = if is_caller { "app 7\n\t10 leaf+0x1 (app)\n" } else { "app 7\n" };
        let ours = format!("{start}\t{ours}\n");
        mended(&format!("{start}\t{theirs}\n"), &ours) == ours
    }

    #[test]
    fn perf_may_drop_only_a_few_chains() {
        for (count, is_excused) in [(MOST_DROPPED_CHAINS, true), (MOST_DROPPED_CHAINS + 1, false)] {
            let ours = "app 7\n\t10 leaf+0x1 (app)\n\n".repeat(count);
            assert_eq!(mended(&"app 7\n\n".repeat(count), &ours) == ours, is_excused);
        }
    }

    #[test]
    fn only_a_caller_at_a_boundary_may_have_another_name() {
        for (theirs, ours) in [
            ("7f2fd99b7000 [unknown] ([unknown])", "7f2fd99b7000 [unknown] ([vdso])"),
            ("7f2fd99b7000 [unknown] ([vdso])", "7f2fd99b7000 [unknown] ([unknown])"),
            ("1230 next+0x0 (app)", "1230 caller+0x30 (app)"),
            ("1235 [unknown] (app)", "1235 caller+0x35 (app)"),
        ] {
            assert!(is_excused(theirs, ours, true) && !is_excused(theirs, ours, false), "{theirs}");
        }
        for (theirs, ours) in [
            ("1235 caller+0x35 (app)", "1235 other+0x5 (app)"),
            ("1235 caller+0x35 (app)", "1235 [unknown] (app)"),
            ("1235 [unknown] ([unknown])", "1235 [unknown] ([vdso])"),
            ("1230 next+0x0 (app)", "1231 next+0x1 (app)"),
        ] {
            assert!(!is_excused(theirs, ours, true), "{theirs}");
        }
    }
}
