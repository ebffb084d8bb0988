//! `ferf compare` and `ferf diff`. How often `compare` is right is measured in the benchmark.

use ferf_testkit::recording::{At, Event, Recording, SAMPLE_ID_ALL, USER};
use ferf_testkit::scratch::{Scratch, squeezed};
use serde_json::Value;

use crate::built;

/// `old` and `new`, of which the second does five times the slow work.
fn two_builds() -> Option<Scratch> {
    let scratch = built("examples/grid.c", "cc", "-O2 -g -DROUNDS=1 -o old")?;
    scratch.run("cc", "-O2 -g -DROUNDS=10 -o new grid.c").ok();
    Some(scratch)
}

#[test]
fn a_slowdown_is_placed_and_fails_the_check() {
    let Some(scratch) = two_builds() else { return };
    let ran = scratch.ferf("compare --json --runs 12 --fail-above 5 -o page.html ./old ./new");
    assert_eq!(ran.status, Some(1), "{}{}", ran.stdout, ran.stderr);
    let answer: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(answer["functions"][0]["name"], "add_up", "{answer:#}");
    assert_eq!(answer["functions"][0]["lines"][0]["line"], 19, "{answer:#}");
    assert!(answer["figures"]["cpu_ns"]["percent"]["low"].as_f64().unwrap() > 5.0, "{answer:#}");

    let Some(chromium) = ferf_testkit::tool("chromium") else { return };
    let mut browser = ferf_testkit::browser::Browser::start(&chromium);
    browser.open(&scratch.path("page.html"), "document.body.dataset.state === 'ready'");
    let first = browser.evaluate("document.querySelector('#functions tbody tr').innerText");
    assert!(first.as_str().is_some_and(|row| row.contains("add_up") && row.contains('+')), "{first}");
}

#[test]
fn stripped_code_matches_by_its_binary() {
    let Some(scratch) = two_builds() else { return };
    for name in ["old", "new"] {
        scratch.run("strip", name).ok();
        scratch.ferf(&format!("record -e cpu-clock:u -o {name}.data ./{name}")).ok();
    }
    let answer: Value = serde_json::from_str(&scratch.ferf("compare --json old.data new.data").ok()).unwrap();
    let first = &answer["functions"][0];
    assert_eq!(
        [&first["name"], &first["presence"]],
        ["[the program, without symbols]", "both"],
        "{answer:#}"
    );
}

#[test]
fn one_recording_a_side_knows_only_sampling_error() {
    let Some(scratch) = two_builds() else { return };
    for (name, event) in [("old", "cpu-clock"), ("new", "cpu-clock"), ("new", "page-faults")] {
        scratch.ferf(&format!("record -e {event} -o {name}.{event} ./{name}")).ok();
    }
    let text = scratch.ferf("compare old.cpu-clock new.cpu-clock").ok();
    assert!(text.contains("sampling error"), "{text}");
    let first = text.lines().skip_while(|line| !line.starts_with("Function")).nth(1);
    assert!(first.is_some_and(|row| row.starts_with("add_up ") && row.contains(" +")), "{text}");
    for command in ["compare", "diff"] {
        scratch
            .ferf(&format!("{command} old.cpu-clock new.page-faults"))
            .assert_failed(255, &["cpu-clock", "page-faults"]);
    }
}

#[test]
fn a_command_that_fails_stops_the_comparison() {
    let Some(()) = ferf_testkit::may_record() else { return };
    let scratch = Scratch::new();
    let ran: ferf_testkit::scratch::Ran =
        scratch.command(crate::FERF, "compare true").arg("echo broken; exit 1").output().unwrap().into();
    ran.assert_failed(255, &["broken", "nothing is compared"]);
}

#[test]
fn diff_gives_perfs_figures() {
    let (Some(scratch), Some(perf)) = (two_builds(), ferf_testkit::perf()) else { return };
    for _ in 0..2 {
        scratch.ferf("record -o perf.data -e cpu-clock ./new").ok();
    }
    for options in ["", "-c delta", "-c ratio", "-c wdiff:1,2", "-p", "-s dso"] {
        let line = format!("diff {options}");
        let [theirs, ours] = [scratch.run(&perf, &line).ok(), scratch.ferf(&line).ok()].map(|text| {
            // perf names a binary's unnamed code after any one of its addresses.
            let mut lines = squeezed(&text);
            lines.retain(|line| {
                !line.contains("] 0x") && !line.contains("] [unknown]") && !line.starts_with("# ..")
            });
            lines.sort();
            lines
        });
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn a_function_that_one_build_inlines_is_neither_new_nor_vanished() {
    let Some(scratch) = built("crates/ferf/tests/annotate/programs/hot.c", "cc", "-O2 -g -o old") else {
        return;
    };
    let Some(chromium) = ferf_testkit::tool("chromium") else { return };
    scratch.run("cc", "-O2 -g -fno-inline -o new hot.c").ok();
    scratch.ferf("flamegraph --keep old.data -- ./old").ok();
    scratch.ferf("flamegraph --diff old.data -- ./new").ok();
    let mut browser = ferf_testkit::browser::Browser::start(&chromium);
    browser.open(&scratch.path("flamegraph.html"), "document.body.dataset.state");
    let labels =
        "[...document.querySelectorAll('#functions [title=stir]')].map(button => button.textContent)";
    assert_eq!(browser.evaluate(labels), serde_json::json!(["stir"]));
}

#[test]
fn leaving_lines_out_of_a_diff_changes_no_share() {
    let Some(scratch) = two_builds() else { return };
    for _ in 0..2 {
        scratch.ferf("record -o perf.data -e cpu-clock ./new").ok();
    }
    let [all, matched] = ["diff -q", "diff -q -b"].map(|line| squeezed(&scratch.ferf(line).ok()));
    assert!(
        !matched.is_empty()
            && matched.iter().all(|line| all.contains(line) && line.matches('%').count() == 2)
    );
}

#[test]
fn the_environment_can_be_left_alone() {
    let (Some(()), scratch) = (ferf_testkit::may_record(), Scratch::new()) else { return };
    scratch.write("note", "echo \"[$DOTNET_PerfMapEnabled]\" >>noted; sleep 0.01");
    for (option, expected) in [("", "[3]"), ("--no-runtimes", "[]")] {
        let mut command = scratch.command(crate::FERF, &format!("compare --runs 1 {option}"));
        ferf_testkit::stdout_of(command.args(["sh note", "sh note"]).env_remove("DOTNET_PerfMapEnabled"));
        assert_eq!(std::fs::read_to_string(scratch.path("noted")).unwrap().lines().last(), Some(expected));
    }
}

#[test]
fn only_a_loss_beyond_the_sampling_error_is_refused() {
    let scratch = Scratch::new();
    let write = |folder: &str, lost: &[u64]| {
        std::fs::create_dir(scratch.path(folder)).unwrap();
        let event =
            Event { name: "cpu-clock", kind: 1, period: 1000, flags: SAMPLE_ID_ALL, ..Event::default() };
        for (run, &lost) in lost.iter().enumerate() {
            let mut recording = Recording::new(std::slice::from_ref(&event), false);
            let at = |time| At { event: 0, pid: 7, tid: 7, cpu: 0, time };
            for time in 1..=64 {
                recording.sample(USER, at(1000 * time), 0x1000, |f| f);
            }
            recording.sideband(13, 0, at(65_000), |f| f.u64(lost));
            scratch.write(&format!("{folder}/{run:04}"), recording.file());
        }
    };
    write("whole", &[0; 5]);
    write("skipped", &[0, 4, 0, 1, 0]);
    write("once", &[0, 0, 0, 9, 0]);
    write("always", &[4; 5]);
    assert!(scratch.ferf("compare whole skipped").ok().contains("CPU"));
    scratch.ferf("compare whole once").assert_failed(255, &["once/0003", "9 samples (12.3%) were lost"]);
    scratch
        .ferf("compare whole always")
        .assert_failed(255, &["the runs of always", "20 samples (5.9%) were lost"]);
}
