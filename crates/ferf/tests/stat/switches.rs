//! Events that happen only in the kernel, for a user who may not count there.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use ferf_testkit::place::Running;
use ferf_testkit::scratch::Ran;

use super::users::{Shared, User, two_cpus};

/// The field before the unit on each line of an event, from `-x,`.
#[track_caller]
fn counts(ran: &Ran, event: &str) -> Vec<u64> {
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    let starts = ran.stderr.lines().filter_map(|line| Some(line.split_once(&format!(",,{event},"))?.0));
    starts.map(|start| start.rsplit(',').next().unwrap().parse().unwrap_or(0)).collect()
}

/// The kernel's own account of each run, which also has the switches before `exec`.
fn accounts(ran: &Ran) -> Vec<u64> {
    ran.stdout.lines().map(|line| line.parse().unwrap()).collect()
}

/// A program is also switched out now and then after it has printed its account.
const UNACCOUNTED: u64 = 20;

#[test]
fn an_ordinary_user_gets_the_true_switches() {
    let Some(shared) = Shared::new() else { return };
    for flags in ["", "-r 3", "-I 10"] {
        let ran = shared.ferf(User::Ordinary, &format!("stat -x, {flags} ./scheduled naps 1000"));
        let counted: u64 = counts(&ran, "context-switches").iter().sum();
        let most = accounts(&ran).into_iter().max().unwrap() + UNACCOUNTED;
        assert!((2000..=most).contains(&counted), "{flags}: {}{}", ran.stdout, ran.stderr);
    }
    let alone = shared.ferf(User::Ordinary, "stat -x, -i -e cs ./scheduled naps 1000");
    assert!((1..100).contains(&counts(&alone, "cs")[0]), "{}", alone.stderr);

    let json = shared.ferf(User::Ordinary, "stat -j -e {faults,cs} ./scheduled naps 1000");
    let line: serde_json::Value = serde_json::from_str(json.stderr.lines().nth(1).unwrap()).unwrap();
    let counted: f64 = line["counter-value"].as_str().unwrap().parse().unwrap();
    assert!(line["event"] == "cs" && counted >= 2000.0, "{line}");
}

#[test]
fn an_ordinary_user_gets_the_true_migrations() {
    let (Some(shared), Some(())) = (Shared::new(), two_cpus()) else { return };
    let ran = shared.ferf(User::Ordinary, "stat -x, ./scheduled hops 300");
    // It may also be moved before its first hop.
    assert!((300..310).contains(&counts(&ran, "cpu-migrations")[0]), "{}", ran.stderr);
}

#[test]
fn switches_are_counted_only_while_enabled() {
    let Some(shared) = Shared::new() else { return };
    shared.0.run("mkfifo", "-m 666 ctl ack").ok();
    let ran =
        shared.ferf(User::Ordinary, "stat -x, -e cs -D -1 --control fifo:ctl,ack ./scheduled asked 500");
    assert!((500..500 + UNACCOUNTED).contains(&counts(&ran, "cs")[0]), "{}", ran.stderr);
}

#[test]
fn each_running_thread_gets_its_own_switches() {
    let Some(shared) = Shared::new() else { return };
    shared.0.run("mkfifo", "-m 666 go done").ok();
    let mut command = shared.command(User::Ordinary, "scheduled", "later 500");
    let mut program = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(program.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    shared.0.write("script", ": >go; : <done");
    let ran =
        shared.ferf(User::Ordinary, &format!("stat -x, -e cs --per-thread -p {} sh script", program.0.id()));
    let [napper, main] = counts(&ran, "cs")[..] else { panic!("{}", ran.stderr) };
    assert!(ran.stderr.starts_with("napper-"), "{}", ran.stderr);
    assert!((500..500 + UNACCOUNTED).contains(&napper) && main < UNACCOUNTED, "{}", ran.stderr);
}

#[test]
fn what_an_ordinary_user_cannot_count_has_no_number() {
    let (Some(shared), Some(())) = (Shared::new(), two_cpus()) else { return };
    let words = ["<not counted>      cgroup-switches", "only in the kernel", "perf_event_paranoid=1"];
    shared.ferf(User::Ordinary, "stat -e cgroup-switches true").assert_said(&words);
    let fields = shared.ferf(User::Ordinary, "stat -x, -e cgroup-switches true").stderr;
    assert!(fields.starts_with("<not counted>,,cgroup-switches,") && fields.lines().count() == 1, "{fields}");

    let flooded = shared.ferf(User::Ordinary, "stat -e cs ./scheduled flood 6000");
    flooded.assert_said(&["<not counted>      cs", "faster than they were read"]);
}
