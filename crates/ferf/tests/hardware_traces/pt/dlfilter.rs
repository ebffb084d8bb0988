//! Filter libraries, which perf must treat the same.

use ferf_testkit::pt::{Plan, without_estimates};
use ferf_testkit::scratch::Scratch;
use ferf_testkit::script::Excuse;

use super::compare::time_of;
use super::*;

fn with_filter(plan: Plan) -> Option<Scratch> {
    let (compiler, scratch) = (ferf_testkit::tool("gcc")?, recorded(plan)?);
    scratch.write("filter.c", include_str!("filter.c"));
    scratch.run(compiler, "-shared -fPIC -o filter.so filter.c").ok();
    Some(scratch)
}

/// Where the filter prints a sample's time, and its instructions and cycles.
const TIME: usize = 4;
const IPC: usize = 8;

/// The words of a line in which the filter prints a sample.
fn told(line: &str) -> Option<Vec<&str>> {
    Some(Vec::from_iter(line.split(' '))).filter(|_| line.ends_with('>'))
}

fn without_told_estimates(text: String) -> String {
    let hide = |line: &str| {
        let Some(mut words) = told(line) else { return without_estimates(line) };
        (words[TIME], words[IPC]) = ("TIME", "IPC");
        // Where there is no address, perf tells of the last instruction that it walked.
        if words[2] == "0" {
            words.remove(words.len() - 2);
        }
        words.join(" ")
    };
    Vec::from_iter(text.lines().map(hide)).join("\n")
}

#[test]
fn a_filter_is_told_what_perf_tells_it_and_its_text_is_in_place() {
    let plan = Plan { is_plain: true, sync_period: usize::MAX, ..on_one_cpu(usual()) };
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), with_filter(plan)) else { return };
    // The call of `longjmp` ends `descend`, and perf has no name for the address after it.
    let scratch = scratch.excusing(&[(Excuse::Boundary, 1)]);
    // The first is magic-trace's.
    for options in [
        "--ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period --dlarg even --dlarg 2",
        "--no-inline --itrace=i31ig4l2w --dsos program",
    ] {
        let text = scratch.same_after(
            &perf,
            &format!("script --dlfilter filter.so {options}"),
            without_told_estimates,
        );
        assert!(text.starts_with("start with") && text.contains("\nsaw "));
    }
    let text = scratch.ferf("script --no-inline --itrace=i1ig2 -F ip,sym --symbols longjmp@plt").ok();
    let callers = Vec::from_iter(text.lines().filter(|it| it.starts_with('\t') && !it.ends_with("@plt")));
    assert!(!callers.is_empty() && callers.iter().all(|line| line.ends_with(" descend")), "{text}");
    // The estimates are those that the sample's own line shows.
    let text = scratch.ferf("script --dlfilter filter.so --itrace=b --ns -F time,ipc").ok();
    let mut ipcs = 0;
    for (words, line) in text.lines().zip(text.lines().skip(1)).filter_map(|it| Some((told(it.0)?, it.1))) {
        assert_eq!(words[TIME].parse().ok(), time_of(line));
        assert!(words[IPC] == "0/0" || line.contains(&format!("({})", words[IPC])), "{line}");
        ipcs += usize::from(line.contains("IPC"));
    }
    assert!(ipcs > 5);
    // perf finds no lines in a program this small.
    let source = std::fs::read_to_string(concat!(env!("CARGO_TARGET_TMPDIR"), "/pt/program.c")).unwrap();
    let number = 1 + source.lines().position(|line| line.contains("long even(")).unwrap();
    let text = scratch.ferf("script --itrace=b --dlfilter filter.so --dlarg lines").ok();
    assert!(text.contains(&format!(" line {number} of program.c")));
}

#[test]
fn filters_are_listed_and_their_failures_named() {
    let Some(scratch) = with_filter(usual()) else { return };
    let listed = scratch.ferf("script -v --list-dlfilters").ok();
    assert!(listed.contains(&format!("  {:36} prints everything\n{:39}one\n", "filter.so", "")), "{listed}");
    scratch
        .ferf("script --dlfilter filter.so --dlarg refuse")
        .assert_failed(255, &["filter.so", "start", "-5"]);
    scratch
        .ferf("script --dlfilter filter.so --dlarg fail")
        .assert_failed(255, &["filter_event_early", "-7"]);
    scratch.ferf("script --dlfilter filter.c").assert_failed(255, &["cannot load", "filter.c"]);
}
