//! The three formats, beside perf's.

use ferf_testkit::place::Running;
use ferf_testkit::scratch::{Ran, Scratch};

use crate::FERF;

/// Every figure becomes zeros that end where it did; outside text, one zero.
fn shape(text: &str, keeps_columns: bool) -> String {
    let mut shape = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(|it: char| it.is_ascii_digit()) {
        let digits = rest[start..].find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len() - start);
        shape += &rest[..start];
        shape += &match (shape.ends_with('.'), keeps_columns) {
            (true, _) => "0".repeat(digits),
            (false, true) => format!("{:>digits$}", 0),
            (false, false) => "0".into(),
        };
        rest = &rest[start + digits..];
    }
    // The kernel's times for a cgroup vary from run to run, and with them whether a share is printed.
    (shape + rest).replace("  ( 0.00%)", "").replace("  (0.00%)", "").replace("  (  0.00%)", "")
}

#[test]
fn each_format_has_perfs_shape() {
    let (Some(perf), Some(())) = (ferf_testkit::perf(), ferf_testkit::may_record()) else { return };
    let scratch = Scratch::new();
    let sleeper = Running(scratch.command("sleep", "600").spawn().unwrap());
    let mut lines = Vec::from_iter(
        ["-e minor-faults,task-clock,faults:u true", "-r 3 -e task-clock true", "-n true"].map(String::from),
    );
    lines.push(format!("--per-thread -p {} -D -1 -e faults sleep 0.01", sleeper.0.id()));
    // An ordinary user has no whole CPUs, and gets a true count of switches where perf gives 0.
    if ferf_testkit::is_root() {
        for line in [
            "-e cs true",
            "-C 0 -e cs true",
            "-a -e cs -G / true",
            "-a -I 10 --interval-count 2 --summary -e cpu-clock",
        ] {
            lines.push(line.into());
        }
        for grouping in ["-A", "--per-core", "--per-socket", "--per-die", "--per-node", "--per-cache"] {
            lines.push(format!("-a {grouping} -I 10 --interval-count 1 --summary -e cpu-clock,cs"));
        }
    }
    for line in &lines {
        for format in ["", "-x,", "-j"] {
            let line = format!("stat --log-fd 1 --no-big-num {format} {line}");
            let [expected, actual] = [scratch.run(&perf, &line), scratch.ferf(&line)]
                .map(|ran| shape(&ran.ok(), format.is_empty()));
            assert_eq!(actual, expected, "{line}");
        }
    }
}

#[test]
fn the_default_events_have_perfs_lines() {
    let (Some(perf), Some(())) = (ferf_testkit::perf(), ferf_testkit::root()) else { return };
    let scratch = Scratch::new();
    for (format, keeps_columns) in [("", true), ("-x,", false), ("-j", false)] {
        let line = format!("stat --log-fd 1 --no-big-num {format} -a sleep 0.01");
        let software = |text: String| {
            let lines =
                text.lines().filter(|line| line.contains("_per_second") || line.contains("CPUs_utilized"));
            Vec::from_iter(lines.map(|line| shape(line, keeps_columns)))
        };
        let actual = software(scratch.ferf(&line).ok());
        assert_eq!((actual.len(), &actual), (4, &software(scratch.run(&perf, &line).ok())), "{line}");
    }
}

#[test]
fn figures_alone_have_a_heading_each() {
    let Some(()) = ferf_testkit::may_record() else { return };
    let text = Scratch::new().ferf("stat --log-fd 1 -x, --metric-only true").ok();
    let columns = Vec::from_iter(text.lines().map(|line| line.split(',').count()));
    assert!(columns.len() == 2 && columns[0] == columns[1] && columns[0] > 4, "{text}");
}

#[test]
fn a_threads_name_stays_one_cell() {
    let Some(()) = ferf_testkit::may_record() else { return };
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/bin/sh", scratch.path("=a,b\nc")).unwrap();
    let mut shell = scratch.command(scratch.path("=a,b\nc"), "-s");
    let shell = Running(shell.stdin(std::process::Stdio::piped()).spawn().unwrap());
    let pid = shell.0.id();
    // The first run lasts until the kernel has surely named the new program.
    let line = format!("stat --log-fd 1 -x, --per-thread -e cs -p {pid} sleep 0.05");
    let text = [(); 2].map(|()| scratch.ferf(&line).ok());
    assert!(text[1].starts_with(&format!("'=a.b.c-{pid},")), "{text:?}");
}

#[test]
fn no_name_reaches_the_terminal_as_an_escape_sequence() {
    let Some(()) = ferf_testkit::may_record() else { return };
    let scratch = Scratch::new();
    let name = "a\x1b]0;b\x07\u{9b}c";
    std::os::unix::fs::symlink("/bin/sh", scratch.path(name)).unwrap();
    let mut shell = scratch.command(scratch.path(name), "-s");
    let shell = Running(shell.stdin(std::process::Stdio::piped()).spawn().unwrap());
    scratch.write("script", "kill -TERM $$");
    let sysfs = ferf_testkit::machines::sysfs(&[
        ("odd/type", "1"),
        ("odd/events/faulty", "config=2"),
        ("odd/events/faulty.unit", name),
    ]);
    for format in ["", "-x,", "-j"] {
        for target in [String::new(), format!("--per-thread -p {}", shell.0.id())] {
            let line = format!(
                "stat {format} -e odd/faulty/,odd/config=2,name='{name}'/ {target} ./{name} script {name}"
            );
            let ran =
                Ran::from(scratch.command(FERF, &line).env("SYSFS_PATH", sysfs.path()).output().unwrap());
            ran.assert_failed(143, &["]0;b"]);
            assert!(ran.stderr.chars().all(|it| it == '\n' || !it.is_control()), "{:?}", ran.stderr);
        }
    }
}
