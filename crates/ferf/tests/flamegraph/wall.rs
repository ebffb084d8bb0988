//! `--wall` on recordings whose waits are known.

use ferf_testkit::app::*;
use ferf_testkit::recording::{At, Event, PREEMPTED, SWITCH, SWITCH_OUT};

/// Thread 0 runs for 100 ms, sleeps for 200, runs for 50, is preempted for 50 and runs for 1.
pub fn sleeper(has_stacks: bool, has_records: bool) -> Script {
    let switches = Event { name: "context-switches", config: 3, period: 1, ..clock() };
    let mut script = Script::new(&[clock(), switches]);
    for (run, stack, why, back) in [
        (0..100, "main|nap|schedule", SWITCH_OUT, 300),
        (300..350, "main|work|schedule", SWITCH_OUT | PREEMPTED, 400),
    ] {
        let away = thread(0, run.end);
        script.run(0, run, "main|work");
        if has_stacks {
            script.sample(At { event: 1, ..away }, stack);
        }
        if has_records {
            script.recording.sideband(SWITCH, why, away, |f| f).sideband(SWITCH, 0, thread(0, back), |f| f);
        }
    }
    script.run(0, 400..401, "main|work");
    script
}

fn folded(script: &Script) -> ferf_testkit::scratch::Ran {
    script.scratch().ferf(&format!("export {NAMES} --wall --format folded -"))
}

#[test]
fn a_wait_counts_for_the_stack_that_left_the_cpu() {
    let expected = "app;main;nap;schedule;[waiting] 200000000\n\
                    app;main;work 150000000\n\
                    app;main;work;schedule;[waiting for a CPU] 50000000\n";
    let exact = folded(&sleeper(true, true));
    assert_eq!((exact.stdout.as_str(), exact.stderr.as_str()), (expected, ""));

    let estimated = folded(&sleeper(true, false));
    estimated.assert_said(&["2 of 2 waits have no recorded end", "--switch-events"]);
    assert_eq!(estimated.ok(), expected.replace(" for a CPU", ""));
}

#[test]
fn switch_records_alone_give_waits_without_stacks() {
    let expected = "app;[waiting for a CPU] 50000000\napp;[waiting] 200000000\napp;main;work 150000000\n";
    assert_eq!(folded(&sleeper(false, true)).ok(), expected);
}

#[test]
fn a_thread_waits_until_the_end_unless_it_has_exited() {
    let mut script = Script::new(&[clock()]);
    script.run(0, 0..10, "main");
    script.recording.sideband(SWITCH, SWITCH_OUT, thread(1, 10), |f| f);
    script.recording.exit(thread(2, 20)).sideband(SWITCH, SWITCH_OUT, thread(2, 20), |f| f);
    script.run(0, 100..101, "main");
    // A new thread waits for a CPU until it first acts, and the main thread never left its own.
    let expected = "app;[running, not sampled] 90000000\napp;main 10000000\n\
                    worker;[waiting for a CPU] 30000000\nworker;[waiting] 90000000\n";
    assert_eq!(folded(&script).ok(), expected);
}

#[test]
fn a_recording_without_switches_says_how_to_get_them() {
    folded(&sleeper(false, false)).assert_said(&["no context switches", "-e sched:sched_switch"]);
    let mut counted = Script::new(&[counter("instructions", 1000)]);
    folded(counted.run(0, 0..5, "main")).assert_failed(255, &["--wall needs a clock", "instructions"]);
}
