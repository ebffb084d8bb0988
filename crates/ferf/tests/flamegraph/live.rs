//! `ferf flamegraph -- COMMAND`. Load on the machine moves every figure, so the bounds are wide.

use ferf_testkit::scratch::{Ran, Scratch};
use ferf_testkit::views::{draw, share, tips};
use ferf_testkit::{drop_root, stdout_of, tool};

/// Holds `./sleeper`, which has no frame pointers.
fn with_sleeper() -> Option<Scratch> {
    ferf_testkit::may_record()?;
    let (scratch, source) =
        (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/flamegraph/sleeper.c"));
    stdout_of(scratch.command(tool("cc")?, "-O2 -g -fomit-frame-pointer -o sleeper").arg(source));
    Some(scratch)
}

fn picture(scratch: &Scratch) -> Vec<String> {
    tips(&std::fs::read_to_string(scratch.path("out.svg")).unwrap())
}

/// The percentage of its run that the sleeper says it slept.
fn slept(report: &str) -> f64 {
    let times = Vec::from_iter(report.split_whitespace().map(|word| word.parse::<f64>().unwrap()));
    100.0 * times[1] / (times[0] + times[1])
}

#[test]
fn a_program_that_sleeps_for_half_its_run_shows_that_half() {
    let Some(scratch) = with_sleeper() else { return };
    let slept = slept(&scratch.ferf("flamegraph -o out.svg --wall --keep kept.data -- ./sleeper").ok());
    let tips = picture(&scratch);
    assert!((share(&tips, "nap") - slept).abs() < 20.0, "it slept for {slept}%: {tips:#?}");
    assert!(share(&tips, "[waiting]") > 25.0 && share(&tips, "step (inlined)") > 0.0, "{tips:#?}");

    let running = draw(&scratch, "kept.data");
    assert!(share(&running, "compute") > 50.0 && share(&running, "main") > 50.0, "{running:#?}");
}

#[test]
fn an_ordinary_user_gets_a_graph() {
    let Some(scratch) = with_sleeper() else { return };
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let ferf = scratch.open_to_all();
    let as_nobody = |line| {
        let mut command = scratch.command(&ferf, line);
        Ran::from(drop_root(&mut command).env("TMPDIR", scratch.path("")).output().unwrap())
    };
    let ran = as_nobody("flamegraph -o out.svg -- ./sleeper");
    if setting.trim().parse::<i32>().unwrap() > 2 && ran.status != Some(0) {
        return ran.assert_said(&["sysctl kernel.perf_event_paranoid"]);
    }
    ran.ok();
    let tips = picture(&scratch);
    assert!(share(&tips, "main") > 50.0 && share(&tips, "compute") > 50.0, "{tips:#?}");

    let slept = slept(&as_nobody("flamegraph -o out.svg --wall -- ./sleeper").ok());
    let tips = picture(&scratch);
    for frame in ["nap", "[waiting]"] {
        assert!((share(&tips, frame) - slept).abs() < 20.0, "it slept for {slept}%: {tips:#?}");
    }
    let mut left =
        Vec::from_iter(std::fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name()));
    left.sort();
    assert_eq!(left, ["ferf", "out.svg", "sleeper"]);
}

#[test]
fn a_failing_command_is_drawn_and_its_status_passed_on() {
    let Some(scratch) = with_sleeper() else { return };
    scratch.write("fail.sh", "./sleeper; exit 3");
    scratch
        .ferf("flamegraph -o out.svg -- sh fail.sh")
        .assert_failed(3, &["wrote out.svg", "ended with status 3"]);
    assert!(share(&picture(&scratch), "compute") > 50.0, "{:#?}", picture(&scratch));
    scratch.ferf("flamegraph -- ./missing").assert_said(&["missing"]);
    assert!(!scratch.path("flamegraph.html").exists());
}

#[test]
fn ctrl_c_stops_the_recording_and_draws_it() {
    let Some(scratch) = with_sleeper() else { return };
    scratch.write("endless.sh", "./sleeper; kill -INT $PPID; exec sleep 300");
    scratch.ferf("flamegraph -o out.svg -- sh endless.sh").ok();
    assert!(share(&picture(&scratch), "compute") > 50.0, "{:#?}", picture(&scratch));
}

#[test]
fn a_stack_that_outgrows_its_copy_is_marked() {
    let Some(scratch) = with_sleeper() else { return };
    for mode in ["dwarf,8", "unwind,8"] {
        let tips = draw(&scratch, &format!("--call-graph {mode} -- ./sleeper"));
        assert!(share(&tips, "[cut short]") > 50.0, "{mode}: {tips:#?}");
    }
}
