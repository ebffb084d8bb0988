//! Filter libraries, which perf must treat the same.

use ferf_testkit::pt::Plan;

use crate::run::Scratch;
use crate::*;

fn with_filter(plan: Plan) -> Option<Scratch> {
    let (compiler, scratch) = (ferf_testkit::tool("gcc")?, recorded(plan)?);
    scratch.write("filter.c", include_str!("filter.c"));
    scratch.run(compiler, "-shared -fPIC -o filter.so filter.c").ok();
    Some(scratch)
}

#[test]
fn a_filter_is_told_what_perf_tells_it_and_its_text_is_in_place() {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), with_filter(cycle_accurate())) else { return };
    // The first is magic-trace's.
    for options in [
        "--ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period --dlarg even --dlarg 2",
        "--no-inline --itrace=i31ig4l2w --dsos program",
    ] {
        let text = scratch.same(&perf, &format!("script --dlfilter filter.so {options}"));
        assert!(text.starts_with("start with") && text.contains("\nsaw "));
    }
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
