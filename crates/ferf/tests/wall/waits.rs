//! Waits, their wakers, and the critical path.

use std::time::Instant;

use ferf_testkit::scratch::Scratch;
use ferf_testkit::{stdout_of, tool};

use crate::built;

/// The percentage of the critical path, and its seconds, in the folded stacks that have `part`.
fn on_path(scratch: &Scratch, part: &str) -> (f64, f64) {
    let folded = scratch.ferf("export --critical-path --format folded -").ok();
    let sum = |part: &str| -> f64 {
        let lines = folded.lines().filter(|line| format!(";{line}").contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    (100.0 * sum(part) / sum(""), sum(part) / 1e9)
}

#[test]
fn a_lock_held_across_a_sleep_is_to_blame_and_a_busier_thread_is_not() {
    let Some(()) = ferf_testkit::root() else { return };
    let Some(scratch) = built("examples/lock.c", "cc", "-O1 -g -pthread -o app") else { return };
    let began = Instant::now();
    let truth: f64 = scratch.ferf("record -o perf.data --wall ./app").ok().trim().parse().unwrap();
    assert!((1.2..began.elapsed().as_secs_f64()).contains(&on_path(&scratch, "").1));
    let (culprit, bystander) = (on_path(&scratch, ";culprit").0, on_path(&scratch, ";bystander").0);
    assert!((culprit - truth).abs() < 5.0 && bystander < 2.0, "{culprit} of {truth}, and {bystander}");

    let wakers = scratch.ferf("report --wakers").ok();
    let waker_of = |name: &str| wakers.lines().skip_while(|line| !line.contains(name)).nth(1).unwrap();
    assert!(
        waker_of("< victim").contains("< holder") && waker_of("< culprit").ends_with("[timer]"),
        "{wakers}"
    );

    let summary: serde_json::Value =
        serde_json::from_str(&scratch.ferf("report --summary --json").ok()).unwrap();
    let parts = summary["split"].as_object().unwrap().values().filter_map(|part| part.as_u64());
    assert_eq!(Some(parts.sum()), summary["elapsed_ns"].as_u64());
    assert_eq!(summary["functions"][0]["name"], "bystander");

    let Some(sqlite) = tool("sqlite3") else { return };
    scratch.ferf("export --wall out.db").ok();
    let query =
        "SELECT count(*) FROM waits_view WHERE stack LIKE '%;victim;%' AND waker_stack LIKE '%;holder;%'";
    assert_eq!(stdout_of(scratch.command(sqlite, "out.db").arg(query)), b"1\n");
}

/// Records a shell script, in which `slow` and `quick` are names for `sleep`.
fn scripted(script: &str, makefile: &str) -> Option<Scratch> {
    ferf_testkit::root()?;
    let scratch = Scratch::new();
    for name in ["slow", "quick"] {
        std::os::unix::fs::symlink(tool("sleep")?, scratch.path(name)).unwrap();
    }
    scratch.write("script", script);
    scratch.write("Makefile", makefile);
    scratch.ferf("record -o perf.data --wall sh script").ok();
    Some(scratch)
}

/// `slow` sleeps for `seconds`, all of which delays the end.
#[track_caller]
fn assert_slow_is_to_blame(scratch: &Scratch, seconds: f64) {
    let [slow, quick, all] = [";slow;", ";quick;", ""].map(|part| on_path(scratch, part));
    let least = 100.0 * seconds / all.1 - 5.0;
    assert!(slow.0 > least && quick.0 < 2.0, "{slow:?} and {quick:?} of {all:?}");
}

#[test]
fn the_slow_stage_of_a_pipeline_is_to_blame() {
    let script =
        "for n in 1 2 3 4; do echo $n; ./quick 0.1; done | while read n; do ./slow 0.4; echo $n; done | cat";
    let Some(scratch) = scripted(script, "") else { return };
    assert_slow_is_to_blame(&scratch, 1.6);
}

#[test]
fn the_long_chain_of_a_parallel_make_is_to_blame() {
    let makefile = "all: c x y z\na b c:\n\t./slow 0.5\nc: b\nb: a\nx y z:\n\t./quick 0.7\n";
    let Some(scratch) = tool("make").and_then(|_| scripted("make -j4", makefile)) else { return };
    assert_slow_is_to_blame(&scratch, 1.5);
}

#[test]
fn a_recording_without_wake_ups_says_which_events_to_add() {
    let Some(()) = ferf_testkit::may_record() else { return };
    let scratch = Scratch::new();
    scratch.ferf("record -o perf.data -e cpu-clock --switch-events sleep 0.05").ok();
    scratch.ferf("report --critical-path").assert_failed(255, &["perf.data", "sched:sched_waking"]);
}
