//! Compares the text of `script` with perf's. A test names each way in which they may differ, and how often.

use std::collections::{BTreeMap, BTreeSet};

/// A way in which ferf names code or threads better than perf. A line that comes again and again counts once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// A sample of a thread whose name perf has forgotten, with its frames.
    ExitedThread,
    /// A return address where a symbol or a mapping starts or ends.
    Boundary,
    /// A stub, or the dynamic linker's entry.
    Stub,
    /// perf drops a whole chain for one stray value that looks like a marker, and ferf keeps the frames before it.
    DroppedChain,
}

/// The most times that each excuse may be used.
pub type Excuses = &'static [(Excuse, usize)];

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

/// Compares any number of texts under one allowance.
pub struct Comparison {
    allowed: Excuses,
    /// perf's lines that have been excused.
    used: BTreeMap<Excuse, BTreeSet<String>>,
}

impl Comparison {
    pub fn excusing(allowed: Excuses) -> Comparison {
        Comparison { allowed, used: BTreeMap::new() }
    }

    fn excuse(&mut self, excuse: Excuse, line: &str) -> Result<(), String> {
        let most = self.allowed.iter().find(|allowed| allowed.0 == excuse).map_or(0, |allowed| allowed.1);
        let used = self.used.entry(excuse).or_default();
        used.insert(line.to_owned());
        if used.len() > most {
            return Err(format!("the test excuses {excuse:?} {most} times, and needs that for {used:#?}"));
        }
        Ok(())
    }

    /// The error tells of the first difference that is not excused.
    pub fn compare(&mut self, by_perf: &str, by_ferf: &str) -> Result<(), String> {
        let mut own_lines = by_ferf.split_inclusive('\n').peekable();
        let mut is_of_forgotten = false;
        // A stack's first frame is no return address. A text that starts with a frame is a part of a stack.
        let mut is_caller = true;
        for (theirs, number) in by_perf.split_inclusive('\n').zip(1..) {
            let is_frame = |line: &&str| line.starts_with('\t');
            if theirs == "\n" && !is_caller && own_lines.peek().is_some_and(is_frame) {
                self.excuse(Excuse::DroppedChain, &format!("line {number}"))?;
                while own_lines.next_if(is_frame).is_some() {}
            }
            let ours = own_lines.next().unwrap_or_default();
            is_of_forgotten &= is_frame(&theirs) || theirs.starts_with(" ...... dso");
            if theirs != ours && !is_of_forgotten {
                let difference = format!("line {number} differs\nperf: {theirs:?}\nferf: {ours:?}");
                is_of_forgotten = is_forgotten(theirs, ours);
                let excuse = if is_of_forgotten {
                    Excuse::ExitedThread
                } else if is_misnamed(theirs, ours) {
                    Excuse::Stub
                } else if is_caller && is_at_a_boundary(theirs, ours) {
                    Excuse::Boundary
                } else {
                    return Err(difference);
                };
                self.excuse(excuse, theirs).map_err(|why| format!("{difference}\n{why}"))?;
            }
            is_caller = is_frame(&theirs);
        }
        own_lines.next().map_or(Ok(()), |ours| Err(format!("perf's text ends before {ours:?}")))
    }
}

#[track_caller]
pub fn assert_same_script(by_perf: &str, by_ferf: &str, excuses: Excuses, what: &str) {
    if let Err(difference) = Comparison::excusing(excuses).compare(by_perf, by_ferf) {
        panic!("{what}: {difference}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(by_perf: &str, by_ferf: &str, excuses: Excuses) -> bool {
        Comparison::excusing(excuses).compare(by_perf, by_ferf).is_ok()
    }

    fn is_excused(theirs: &str, ours: &str, is_caller: bool) -> bool {
        let start = if is_caller { "app 7\n\t10 leaf+0x1 (app)\n" } else { "app 7\n" };
        agree(&format!("{start}\t{theirs}\n"), &format!("{start}\t{ours}\n"), &[(Excuse::Boundary, 1)])
    }

    #[test]
    fn perf_may_drop_only_a_few_chains() {
        for (count, is_excused) in [(5, true), (6, false)] {
            let ours = "app 7\n\t10 leaf+0x1 (app)\n\n".repeat(count);
            assert_eq!(agree(&"app 7\n\n".repeat(count), &ours, &[(Excuse::DroppedChain, 5)]), is_excused);
        }
    }

    #[test]
    fn only_what_a_test_names_is_excused() {
        assert!(agree(":7 7 1.0\n", "app 7 1.0\n", &[(Excuse::ExitedThread, 1)]));
        assert!(!agree(":7 7 1.0\n", "app 7 1.0\n", &[(Excuse::Boundary, 1)]));
        assert!(!agree(":7 7 1.0\n:7 7 2.0\n", "app 7 1.0\napp 7 2.0\n", &[(Excuse::ExitedThread, 1)]));
        assert!(!agree("app 7\n", "app 7\napp 8\n", &[]) && !agree("app 7\napp 8\n", "app 7\n", &[]));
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
