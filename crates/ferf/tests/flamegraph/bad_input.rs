//! Recordings with nothing to show, and command lines that would do harm.

use ferf_testkit::app::*;

#[test]
fn a_recording_without_samples_says_why_that_may_be() {
    let scratch = Script::new(&[clock()]).scratch();
    for line in
        ["flamegraph", "flamegraph -o out.svg", "export --format folded out", "export --format pprof out"]
    {
        scratch.ferf(line).assert_failed(255, &["perf.data: there are no samples", "cpu-clock", "-F"]);
    }
    assert!(["flamegraph.html", "out.svg", "out"].iter().all(|name| !scratch.path(name).exists()));

    let scratch = one_second().scratch();
    scratch.ferf("flamegraph -c nobody").assert_failed(255, &["none of the 1002 samples passes the filters"]);
    scratch.ferf("flamegraph -e cycles").assert_failed(255, &["`cycles`", "cpu-clock, page-faults"]);
}

#[test]
fn a_damaged_recording_leaves_the_last_graph_alone() {
    let mut script = one_second();
    script.recording.record(9, 2, |f| f.u64(100));
    let scratch = script.scratch();
    scratch.write("flamegraph.html", "the last graph");
    scratch.ferf("flamegraph").assert_failed(255, &["perf.data"]);
    assert_eq!(std::fs::read(scratch.path("flamegraph.html")).unwrap(), b"the last graph");
}

#[test]
fn mistakes_are_named_before_any_work_is_done() {
    let scratch = one_second().scratch();
    scratch.write("taken", "");
    for (line, status, words) in [
        ("flamegraph -o perf.data", 255, "it is a recording"),
        ("flamegraph -o missing/out.html -- touch ran", 255, "cannot write missing/out.html"),
        ("flamegraph --diff missing.data -- touch ran", 255, "missing.data"),
        ("flamegraph /bin/sh", 129, "put `--` before it"),
        ("flamegraph touch ran", 129, "put `--` before it"),
        ("flamegraph perf.data -- touch ran", 129, "not both"),
        ("flamegraph -F 99", 129, "need something to record"),
        ("export --format folded taken", 255, "pass --force"),
        ("export --format folded", 129, "- for standard output"),
    ] {
        scratch.ferf(line).assert_failed(status, &[words]);
    }
    assert!(!scratch.path("ran").exists());
    scratch.ferf("export --format folded --force taken").ok();
    assert!(std::fs::read_to_string(scratch.path("taken")).unwrap().starts_with("app;"));
}

#[test]
fn no_name_can_break_a_line_of_folded_stacks() {
    let mut script = Script::new(&[clock()]);
    script.recording.comm(thread(0, 0), "a;b\nc");
    let folded =
        script.run(0, 1..2, "d;e\x1b").scratch().ferf(&format!("export {NAMES} --format folded -")).ok();
    assert_eq!(folded, "a:b_c;d:e  1000000\n");
}
