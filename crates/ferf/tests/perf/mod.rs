//! Under the name `perf`.

use std::os::unix::fs::symlink;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Scratch};

use crate::FERF;

/// Has the folders `ferf` and `twin` with links to ferf, `real` with a program that prints its arguments, and
/// `wrapper` with one that calls ferf.
fn installed() -> Scratch {
    let scratch = Scratch::new();
    for folder in ["ferf", "twin", "real", "wrapper"] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
    }
    ["ferf/perf", "twin/perf"].iter().for_each(|link| symlink(FERF, scratch.path(link)).unwrap());
    // Another process writes them: a file that this one has open for writing cannot be run by its children.
    scratch.write(
        "install",
        format!(
            "printf '#!/bin/sh\\necho real \"$@\"; test $1 = --version || exit 7\\n' >real/perf\n\
         printf '#!/bin/sh\\nexec {} \"$@\"\\n' >wrapper/perf\nchmod +x real/perf wrapper/perf",
            scratch.path("ferf/perf").display()
        ),
    );
    scratch.run("sh", "install").ok();
    scratch
}

fn perf(scratch: &Scratch, folders: &[&str], line: &str) -> Ran {
    let path = std::env::join_paths(folders.iter().map(|folder| scratch.path(folder))).unwrap();
    scratch.command(scratch.path("ferf/perf"), line).env("PATH", path).output().unwrap().into()
}

#[test]
fn it_gives_perfs_version_line() {
    let scratch = installed();
    for line in ["--version", "version", "version --build-options"] {
        assert!(perf(&scratch, &[], line).ok().starts_with("perf version 7.3."), "{line}");
    }
}

#[test]
fn other_commands_go_to_the_perf_further_along() {
    let scratch = installed();
    for folders in [&["ferf", "real"][..], &["ferf", "twin", "wrapper", "real"], &["wrapper", "real"]] {
        for line in [
            "--debug verbose probe",
            "stat -T true",
            "stat -e made.up true",
            "stat record true",
            "--no-pager top -u 0",
            "diff --new-flag",
            "sched map",
            "annotate --gtk",
            "--debug verbose annotate",
        ] {
            let ran = perf(&scratch, folders, line);
            assert_eq!(
                (ran.status, ran.stdout),
                (Some(7), format!("real {line}\n")),
                "{folders:?}: {}",
                ran.stderr
            );
        }
    }
    for folders in [&["real", "ferf"][..], &["ferf", "twin"], &["wrapper"]] {
        perf(&scratch, folders, "probe").assert_failed(1, &["`probe`", "no real perf further along PATH"]);
    }
    perf(&scratch, &["ferf", "real"], "report -i gone").assert_failed(255, &["ferf: gone"]);
    perf(&scratch, &["ferf", "real"], "--paginate report")
        .assert_failed(129, &["`--paginate` is not supported"]);
    perf(&scratch, &["ferf"], "stat -T true").assert_failed(129, &["(--transaction) is not supported"]);
    perf(&scratch, &["ferf", "real"], "stat -A true").assert_failed(129, &["need -a or -C"]);
    perf(&scratch, &["ferf", "real"], "record --off-cpu").assert_failed(129, &["is not supported"]);
    scratch.ferf("probe").assert_failed(1, &["not a ferf command"]);
}

#[test]
fn a_perf_that_does_not_run_is_passed_over() {
    let scratch = installed();
    let install = "mkdir shim orphan
        printf '#!/bin/sh\\necho install linux-tools >&2; exit 2\\n' >shim/perf
        printf '#!/no/such/interpreter\\n' >orphan/perf; chmod +x shim/perf orphan/perf";
    scratch.write("install", install);
    scratch.run("sh", "-e install").ok();
    let ran = perf(&scratch, &["ferf", "shim", "orphan", "real"], "probe");
    assert_eq!((ran.status, ran.stdout.as_str(), ran.stderr.as_str()), (Some(7), "real probe\n", ""));
    perf(&scratch, &["ferf", "shim", "orphan"], "probe").assert_failed(2, &["install linux-tools"]);
}

#[test]
fn inject_alone_undoes_compression() {
    let mut r = Recording::new(&[Event::default()], false);
    (1..50).for_each(|time| _ = r.sample(USER, at(7, time), 0x1000 + time, |f| f));
    let scratch = Scratch::with(&r.compressed(81, 200));
    scratch.ferf("inject -i perf.data -o plain").ok();
    assert_eq!(scratch.ferf("script -i plain").ok(), scratch.ferf("script").ok());
    assert!(scratch.ferf("report --stats").ok().contains("COMPRESSED"));
    assert!(!scratch.ferf("report --stats -i plain").ok().contains("COMPRESSED"));
}

#[test]
fn list_writes_json() {
    let scratch = Scratch::new();
    scratch.ferf("list -j -o events sw").ok();
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(scratch.path("events")).unwrap()).unwrap();
    assert!(events.iter().any(|event| event["EventName"] == "cpu-clock" && event["Unit"] == "software"));
}

#[test]
fn script_report_runs_one_of_perfs_scripts() {
    let scratch = Scratch::with(Recording::new(&[Event::default()], false).round());
    let Some(_) = ferf_testkit::tool("python3") else { return };
    std::fs::create_dir_all(scratch.path("scripts/python")).unwrap();
    scratch.write("scripts/python/echo.py", "import sys\nprint(sys.argv[1:])");
    let ran: Ran = scratch
        .command(FERF, "script report echo --csv x")
        .env("PERF_EXEC_PATH", ".")
        .output()
        .unwrap()
        .into();
    assert_eq!(ran.ok(), "['--csv', 'x']\n");
}
