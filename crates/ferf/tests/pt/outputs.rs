//! Each kind of output, on each kind of trace, against perf.

use ferf_testkit::pt::Plan;

use crate::run::squeezed;
use crate::*;

const EVERYTHING: &str = "script --itrace=bxwpeI --ns -F +flags,+addr,+ipc,+insn,+insnlen";
/// perf finds no inlined frames near the start of `ld.so`.
const STACKS: &str = "script --no-inline --itrace=i97iyg8l4e -F +brstack,+ipc";
const IN_TIME: &str = "script --no-inline --itrace=i1usyAge -F +ipc";

#[track_caller]
fn same(plan: Plan, lines: &[&str]) -> String {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(plan)) else { return String::new() };
    let texts = lines.iter().map(|line| scratch.same(&perf, line));
    texts.inspect(|text| assert!(text.lines().count() > 3)).collect()
}

#[track_caller]
fn assert_shows(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.is_empty() || text.contains(word), "no `{word}`");
    }
}

#[test]
fn branches_and_events() {
    let text =
        same(crowded(), &[EVERYTHING, "script", "script --itrace=r -F +callindent,+dsoff", "script -D"]);
    assert_shows(
        &text,
        &["tx abrt", "traced", "MHz", "sub-cstate", "wake reason", "psb offs", "IPC", "__vdso_time"],
    );
}

#[test]
fn views_of_calls_and_instructions() {
    let graph = "script --call-trace --graph-function insert,even";
    same(usual(), &["script --call-trace", "script --call-ret-trace", "script --insn-trace", graph]);
}

#[test]
fn sampled_instructions_with_stacks() {
    same(usual(), &[STACKS, IN_TIME, "script --itrace=i500ts40"]);
}

#[test]
fn cycle_counts_give_times_and_ipc() {
    same(cycle_accurate(), &[EVERYTHING, STACKS, IN_TIME, "script -D"]);
    let text = same(detailed(), &[EVERYTHING, IN_TIME, "script -D"]);
    assert_shows(&text, &["cfe: INTR", "PFA", "IFLAG"]);
}

#[test]
fn overflows_and_lost_data() {
    let text = same(Plan { slice: 5000, ..atom() }, &[EVERYTHING, "script --itrace=ce-o-l", "script -D"]);
    assert_shows(&text, &["Overflow packet", "Lost trace data"]);
}

#[test]
fn traces_of_threads_and_snapshots() {
    for plan in [per_thread(), timeless(), snapshots(true), snapshots(false)] {
        same(plan, &[EVERYTHING, "script --call-ret-trace"]);
    }
}

#[test]
fn the_kernel_and_recorded_samples() {
    let added = "script --no-inline --itrace=GL8 -F +brstack";
    let text = same(with_kernel(), &[EVERYTHING, "script --call-ret-trace", added]);
    assert_shows(&text, &["hw int", "sysret", "__switch_to", "cpu-clock"]);
}

#[test]
fn quick_modes_walk_no_code() {
    same(detailed(), &["script --itrace=qibxwpe -F +flags", "script --itrace=qqipe"]);
}

#[test]
fn filters() {
    let times = "script --itrace=bpe --time 100.00005,100.0001";
    same(crowded(), &[times, "script --itrace=ce -C 1", "script --itrace=b --pid 501 -S insert"]);
}

/// As magic-trace asks for it.
#[test]
fn a_callers_fields() {
    same(
        per_thread(),
        &["script --ns --itrace=bep -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period"],
    );
}

#[test]
fn a_pipe() {
    let (Some(perf), Some(run)) = (ferf_testkit::perf(), program()) else { return };
    let (pipe, scratch) = (crowded().record(run).recording.pipe(), Scratch::new());
    scratch.write("perf.data", &pipe);
    let expected = scratch.same(&perf, "script --call-ret-trace");
    assert!(expected.lines().count() > 5000);
    assert_eq!(scratch.ferf_fed("script --call-ret-trace -i -", &pipe).ok(), expected);
}

#[test]
fn side_band_lines_lie_among_the_samples() {
    let shown = "--show-task-events --show-mmap-events --show-switch-events --show-text-poke-events";
    assert_shows(
        &same(with_kernel(), &[&format!("script --itrace=ce {shown}")]),
        &["MMAP2", "SWITCH", "EXIT", "POKE"],
    );
}

/// perf says that it "requires ordered events".
#[test]
fn rounds_can_be_shown_beside_a_trace() {
    let Some(scratch) = recorded(crowded()) else { return };
    let mut lines = squeezed(&scratch.ferf("script --show-round-events").ok());
    assert!(lines.extract_if(.., |line| line == "PERF_RECORD_FINISHED_ROUND").count() > 2);
    assert_eq!(lines, squeezed(&scratch.ferf("script").ok()));
}

#[test]
fn the_report_adds_up_instructions() {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(Plan { rounds: 100, ..usual() }))
    else {
        return;
    };
    let without_tip =
        |text: String| text.lines().filter(|line| !line.contains("(Tip:")).collect::<Vec<_>>().join("\n");
    for line in ["report --stdio --no-children -g none --no-inline", "report --stdio --itrace=i1000i"] {
        assert!(scratch.same_after(&perf, line, without_tip).contains("instructions"));
    }
}
