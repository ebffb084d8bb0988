//! Counts with a known truth, exit statuses and bad input.

use std::os::unix::process::ExitStatusExt;

use ferf_testkit::scratch::{Ran, Scratch};

use super::{with_program, with_tracepoints};
use crate::FERF;

const CALLS: &str = "-x, -e syscalls:sys_enter_getpgid";

/// One field of each line of the counts.
fn column(ran: &Ran, index: usize) -> Vec<&str> {
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    ran.stderr
        .lines()
        .filter(|line| line.contains(','))
        .map(|line| line.split(',').nth(index).unwrap())
        .collect()
}

/// `faults` is the count for `known pages`, which also takes some faults to start.
#[track_caller]
fn assert_touched(faults: &str, pages: u64) {
    assert!((pages..pages + 300).contains(&faults.parse().unwrap()), "{faults} faults for {pages} pages");
}

#[test]
fn page_faults_are_counted_for_any_user() {
    let Some(scratch) = with_program() else { return };
    let name = if ferf_testkit::is_root() { "faults" } else { "faults:u" };
    for flags in ["", "-i", "-r 3"] {
        let ran = scratch.ferf(&format!("stat -x, -e faults {flags} ./known pages 5000"));
        assert_eq!(column(&ran, 2), [name]);
        assert_touched(column(&ran, 0)[0], 5000);
    }
}

#[test]
fn system_calls_are_counted_exactly() {
    let Some(scratch) = with_tracepoints() else { return };
    for (flags, expected) in [("", "24690"), ("-i", "12345"), ("-r 3", "24690"), ("--filter pid==1", "0")] {
        assert_eq!(
            column(&scratch.ferf(&format!("stat {CALLS} {flags} ./known calls 12345")), 0),
            [expected]
        );
    }
    let grouped = scratch.ferf("stat -x, -e {cs,syscalls:sys_enter_getpgid} ./known calls 50");
    assert_eq!(column(&grouped, 0)[1], "100");

    let by_interval = scratch.ferf(&format!("stat {CALLS} -I 5 --summary ./known calls 200000"));
    let counts =
        Vec::from_iter(column(&by_interval, 1).into_iter().map(|count| count.parse().unwrap_or(0u64)));
    let (total, intervals) = counts.split_last().unwrap();
    assert_eq!((*total, intervals.iter().sum()), (400_000, 400_000u64));
}

#[test]
fn control_commands_choose_what_is_counted() {
    let Some(scratch) = with_tracepoints() else { return };
    scratch.run("mkfifo", "ctl ack").ok();
    let ran = scratch.ferf(&format!("stat {CALLS} -D -1 --control fifo:ctl,ack ./known control 777"));
    assert_eq!(column(&ran, 0), ["777"]);
}

#[test]
fn hooks_run_around_each_run_and_are_not_counted() {
    let Some(scratch) = with_tracepoints() else { return };
    scratch.write("hook", "./known calls 1000; printf $1 >>log");
    let mut command = scratch.command(FERF, &format!("stat {CALLS} -r 2"));
    command.args(["--pre", "sh hook a", "--post", "sh hook b", "./known", "calls", "5"]);
    assert_eq!(column(&command.output().unwrap().into(), 0), ["10"]);
    assert_eq!(std::fs::read_to_string(scratch.path("log")).unwrap(), "abab");

    let failed = scratch.ferf("stat --pre false true");
    failed.assert_failed(1, &["--pre `false`"]);
    assert!(!failed.stderr.contains("elapsed"));
}

#[test]
fn derived_figures_and_times_are_true() {
    let Some(scratch) = with_program() else { return };
    let ran =
        scratch.ferf("stat -x, -M CPUs_utilized -e duration_time,user_time,system_time ./known calls 99999");
    let counts = Vec::from_iter(column(&ran, 0).into_iter().map(|count| count.parse::<f64>().unwrap()));
    let [elapsed, user, system, clock] = counts[..] else { panic!("{}", ran.stderr) };
    let utilized: f64 = column(&ran, 5)[3].parse().unwrap();
    assert!(user + system > 0.0 && (utilized - 1e6 * clock / elapsed).abs() < 0.06, "{}", ran.stderr);
}

#[test]
fn what_is_not_counted_is_not_zero() {
    let Some(scratch) = with_program() else { return };
    // No kernel has this software event.
    let ran = scratch.ferf("stat -x, -e {software/config=999/,faults} ./known pages 3000");
    assert_eq!(column(&ran, 0)[0], "<not supported>");
    assert_touched(column(&ran, 0)[1], 3000);
    assert_eq!(column(&scratch.ferf("stat -x, -D -1 -e cs true"), 0), ["<not counted>"]);
    scratch.ferf("stat -e software/config=999/ true").assert_failed(1, &["No supported events"]);
}

#[test]
fn the_commands_end_comes_through() {
    let Some(scratch) = with_program() else { return };
    for (script, status) in [("exit 3", 3), ("kill -KILL $$", 137)] {
        scratch.write("script", script);
        scratch.ferf("stat -e cs sh script").assert_failed(status, &["seconds time elapsed"]);
    }
    scratch.ferf("stat -e cs --timeout 20 ./known spin 0").assert_failed(143, &["seconds time elapsed"]);
}

#[test]
fn an_interrupt_prints_the_counts_so_far() {
    let Some(scratch) = with_tracepoints() else { return };
    scratch.write("script", "./known calls 21; kill -INT $PPID; exec sleep 600");
    let output = scratch.command(FERF, &format!("stat {CALLS} --filter pid==0 sh script")).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGINT));
    assert!(output.stderr.starts_with(b"42,"), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn counts_go_where_callers_ask() {
    let Some(scratch) = with_program() else { return };
    let counts = scratch.ferf("stat -x; --log-fd 1 -e faults:u ./known pages 3000").ok();
    assert_touched(counts.split_once(";;faults:u;").expect(&counts).0, 3000);
    for flags in ["", "", "--append"] {
        assert_eq!(scratch.ferf(&format!("stat -o counts {flags} true")).stderr, "");
    }
    assert_eq!(std::fs::read_to_string(scratch.path("counts")).unwrap().matches("# started on ").count(), 2);
}

#[test]
fn mistakes_say_what_would_do() {
    let scratch = Scratch::new();
    for (line, status, words) in [
        ("stat -e cylces true", 129, "did you mean cycles?"),
        ("top -e cylces", 129, "did you mean cycles?"),
        ("stta true", 1, "did you mean `stat`?"),
        ("stat -A true", 129, "need -a or -C"),
        ("stat -M nothing true", 129, "insn_per_cycle"),
        ("stat record true", 129, "`stat record` is not supported"),
        ("stat --log-fd 99 true", 255, "--log-fd 99"),
        ("stat -o no/folder true", 255, "cannot write no/folder"),
        ("stat no-such-program", 1, "cannot run `no-such-program`"),
        ("stat -p 2147483647", 1, "No such process"),
    ] {
        scratch.ferf(line).assert_failed(status, &[words]);
    }
}
