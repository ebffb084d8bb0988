//! Each kind of output, on each kind of trace, against perf.

use ferf_testkit::pt::Plan;
use ferf_testkit::scratch::squeezed;

use super::compare::{alike, time_of};
use super::*;

const EVERYTHING: &str = "script --itrace=bxwpeI --ns -F +flags,+addr,+ipc,+insn,+insnlen";
/// perf finds no inlined frames near the start of `ld.so`.
const STACKS: &str = "script --no-inline --itrace=i97ig8l4e -F +brstack,+ipc";

#[track_caller]
fn same(plan: Plan, lines: &[&str]) -> String {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(plan)) else { return String::new() };
    let texts = lines.iter().map(|&line| match line {
        "script -D" => scratch.same(&perf, line),
        _ => alike(&scratch, &perf, line),
    });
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
    let text = same(crowded(), &[EVERYTHING, "script", "script -D"]);
    same(on_one_cpu(crowded()), &["script --itrace=r -F +callindent,+dsoff"]);
    assert_shows(
        &text,
        &["tx abrt", "traced", "MHz", "sub-cstate", "wake reason", "psb offs", "IPC", "__vdso_time"],
    );
}

#[test]
fn views_of_calls_and_instructions() {
    let graph = "script --call-trace --graph-function insert,even";
    same(
        on_one_cpu(usual()),
        &["script --call-trace", "script --call-ret-trace", "script --insn-trace", graph],
    );
}

/// With a PSB every few packets, some fall within the functions and some between them.
#[test]
fn an_event_within_a_graphed_function_does_not_end_it() {
    let graph = "script --call-trace --graph-function insert,even";
    for sync_period in [64, 80, 100] {
        assert_shows(&same(Plan { sync_period, ..on_one_cpu(usual()) }, &[graph]), &["psb offs"]);
    }
}

#[test]
fn sampled_instructions_with_stacks() {
    same(on_one_cpu(crowded()), &[STACKS]);
    same(usual(), &["script --itrace=i500i -F +flags,+addr", "script --itrace=bs40"]);
}

#[test]
fn cycle_counts_give_times_and_ipc() {
    same(cycle_accurate(), &[EVERYTHING, "script -D"]);
    same(on_one_cpu(cycle_accurate()), &[STACKS]);
    let text = same(detailed(), &[EVERYTHING, "script -D"]);
    assert_shows(&text, &["cfe: INTR", "PFA", "IFLAG"]);
}

#[test]
fn overflows_and_lost_data() {
    let text = same(Plan { slice: 5000, ..atom() }, &[EVERYTHING, "script --itrace=ce-o-l", "script -D"]);
    assert_shows(&text, &["Overflow packet", "Lost trace data"]);
}

#[test]
fn traces_of_threads_and_snapshots() {
    same(per_thread(), &[EVERYTHING]);
    // The width of the calls' column follows the order of all lines, which here only the times decide.
    same(Plan { processes: 1, ..per_thread() }, &["script --call-ret-trace"]);
    for plan in [timeless(), snapshots(true), snapshots(false)] {
        same(plan, &[EVERYTHING, "script --call-ret-trace"]);
    }
}

#[test]
fn the_kernel_and_recorded_samples() {
    let added = "script --no-inline --itrace=GL8 -F +brstack";
    let text = same(with_kernel(), &[EVERYTHING]) + &same(on_one_cpu(with_kernel()), &[added]);
    same(Plan { samples_interrupts: false, ..on_one_cpu(with_kernel()) }, &["script --call-ret-trace"]);
    assert_shows(&text, &["hw int", "sysret", "__switch_to", "cpu-clock"]);
}

#[test]
fn quick_modes_walk_no_code() {
    same(
        detailed(),
        &["script --itrace=qibxwe", "script --itrace=qbxwpe -F +flags,+addr", "script --itrace=qqipe"],
    );
    // perf marks only the start of a transaction as being in it.
    let Some(scratch) = recorded(Plan { compresses_returns: false, ..usual() }) else { return };
    let text = scratch.ferf("script --itrace=qi -F flags,ip").ok();
    assert!(text.matches("()").count() > 2 * scratch.ferf("script --itrace=qx -F ip").ok().lines().count());
}

#[test]
fn filters() {
    same(crowded(), &["script --itrace=ce -C 1", "script --itrace=b --pid 501 -S insert"]);
}

#[test]
fn a_range_of_times_is_that_part_of_the_whole() {
    let Some(scratch) = recorded(Plan { rounds: 30, ..crowded() }) else { return };
    let whole = scratch.ferf("script --itrace=be --ns").ok();
    let range = 100_000_400_000..=100_000_500_000;
    let part = whole.lines().filter(|line| time_of(line).is_some_and(|time| range.contains(&time)));
    let part = Vec::from_iter(part);
    assert!(part.len() > 1000 && part.len() < whole.lines().count() / 4);
    let text = scratch.ferf("script --itrace=be --ns --time 100.0004,100.0005").ok();
    assert!(text.lines().eq(part));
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
    let (pipe, scratch) = (on_one_cpu(crowded()).record(run).recording.pipe(), Scratch::new());
    scratch.write("perf.data", &pipe);
    let expected = alike(&scratch, &perf, "script --call-ret-trace");
    assert!(expected.lines().count() > 5000);
    assert_eq!(scratch.ferf_fed("script --call-ret-trace -i -", &pipe).ok(), expected);
}

#[test]
fn side_band_lines_lie_among_the_samples() {
    let shown = "--show-task-events --show-mmap-events --show-switch-events --show-text-poke-events";
    let text = same(with_kernel(), &[&format!("script --itrace=ce --ns {shown}")]);
    assert_shows(&text, &["MMAP2", "SWITCH", "EXIT", "POKE"]);
    assert!(text.lines().filter_map(time_of).is_sorted());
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
    let plan = Plan { rounds: 100, is_plain: true, ..on_one_cpu(usual()) };
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), recorded(plan)) else { return };
    let without_tip =
        |text: String| text.lines().filter(|line| !line.contains("(Tip:")).collect::<Vec<_>>().join("\n");
    for line in
        ["report --stdio --itrace=i1000i", "report --stdio --itrace=i997ig --no-children -g none --no-inline"]
    {
        assert!(scratch.same_after(&perf, line, without_tip).contains("instructions"));
    }
    // Which instructions a period of time samples is an estimate.
    let events =
        |text: String| text.lines().filter_map(|line| Some(line.split_once(" of event ")?.1)).collect();
    let text = scratch.same_after(&perf, "report --stdio", events);
    assert!(
        text.contains("'instructions:uh'") && text.contains("# Children") && text.contains("--one_round")
    );
}
