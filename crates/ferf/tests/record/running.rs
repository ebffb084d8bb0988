//! Starting, stopping and switching.

use std::os::unix::process::ExitStatusExt;

use ferf_testkit::place::{Place, Remote, text, until};

use crate::FERF;

#[test]
fn the_commands_status_comes_through() {
    let Some(place) = Place::new() else { return };
    assert_eq!(place.attempt("record -o out sh -c 'exit 7'").status.code(), Some(7));
    let target = if ferf_testkit::is_root() { "-a" } else { "" };
    let killed = place.attempt(&format!("record {target} -o out sh -c 'kill -USR1 $$'"));
    assert_eq!(killed.status.signal(), Some(libc::SIGUSR1));
    assert!(place.ferf("script --header-only -i out").contains("# hostname"));
    // The command keeps its streams, and the signals that a shell would give it.
    let plain = place.run("grep", "^Sig[BI] /proc/self/status");
    assert_eq!(place.ferf("record -o out grep ^Sig[BI] /proc/self/status"), plain);
}

#[test]
fn an_interrupt_finishes_the_file() {
    let Some(place) = Place::new() else { return };
    let mut recorder = place.start(FERF, "record -q -o out ./spin 300000");
    until("there are samples", || place.samples_in("out", "leaf") > 0);
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().signal(), Some(libc::SIGINT));
    assert_eq!(text(&place.attempt("script -i out").stderr), "");
    assert!(place.ferf("buildid-list -i out").contains("/spin\n"));
}

#[test]
fn attaching_ends_with_the_target() {
    let Some(place) = Place::new() else { return };
    for how in ["-p", "-t", "--per-thread -p", "--threads -p"] {
        let spinner = place.start(place.path("spin"), "300000");
        let out = format!("out{}", spinner.0.id());
        let mut recorder = place.start(FERF, &format!("record -q -o {out} {how} {}", spinner.0.id()));
        until("there are samples", || place.samples_in(&out, "leaf") > 0);
        drop(spinner);
        assert!(recorder.wait().success(), "{how}");
        assert_eq!(text(&place.attempt(&format!("script -i {out}")).stderr), "", "{how}");
    }
}

#[test]
fn control_commands_gate_the_events() {
    let Some(place) = Place::with_tracepoints() else { return };
    let mut remote = Remote::new(&place);
    let line = "record -q -o out -a -D -1 --control fifo:ctl,ack -e sched:sched_process_exec";
    let mut recorder = place.start(FERF, line);
    for (command, program) in [
        ("ping", "./spin"),
        ("enable", "././spin"),
        ("disable", "./spin"),
        ("enable sched:sched_process_exec", "./././spin"),
    ] {
        remote.send(command);
        place.run(place.path(program), "1");
    }
    remote.send("stop");
    assert!(recorder.wait().success());
    let (printed, own) = (place.ferf("script -i out"), format!("filename={}", place.path("").display()));
    let programs: Vec<_> =
        printed.lines().filter_map(|line| line.split_once(&own)?.1.split(' ').next()).collect();
    assert_eq!(programs, ["././spin", "./././spin"]);
}

/// perf stays silent, and the sender waits for ever.
#[test]
fn an_unknown_control_command_is_acknowledged() {
    let Some(place) = Place::new() else { return };
    place.shell("printf 'dance\\nstop\\n' | $FERF record -p $$ -o out --control fd:0,3 3> acks 2> log");
    assert_eq!(std::fs::read(place.path("acks")).unwrap(), b"ack\n\0ack\n\0");
    assert!(std::fs::read_to_string(place.path("log")).unwrap().contains("`dance`"));
}

#[test]
fn delays_hold_samples_back() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q -o out -D 600000 ./spin 50");
    assert_eq!(place.ferf("script -i out"), "");
    place.ferf("record -q -o out -D 1 ./spin 500");
    place.assert_leaf_is_hot("out");
    // The end of the last range ends the recording.
    place.ferf(&format!("record -q -o out -p {} -D 10-20,30-40", std::process::id()));
}

#[test]
fn each_switched_output_stands_alone() {
    let Some(place) = Place::new() else { return };
    // The spinner is a child, whose birth only the first output sees.
    place.ferf("record -q -o out -m 8 --switch-output=40K --switch-max-files=3 sh -c './spin 1500; true'");
    let outputs = place.names("out");
    assert_eq!(outputs.len(), 3, "{outputs:?}");
    assert!(outputs.iter().all(|name| name.len() == "out.2026010112000000".len()));
    for name in &outputs[..2] {
        place.assert_leaf_is_hot(name);
    }
}

#[test]
fn a_flight_recorder_dumps_its_latest_samples() {
    let Some(place) = Place::new() else { return };
    let spinner = place.start(place.path("spin"), "300000");
    let mut remote = Remote::new(&place);
    let line = format!(
        "record -q -o out --overwrite -m 1 --switch-output --control fifo:ctl,ack -p {}",
        spinner.0.id()
    );
    let recorder = place.start(FERF, &line);
    remote.send("ping");
    until("a dump has samples", || {
        let before = place.names("out.").len();
        recorder.signal(libc::SIGUSR2);
        until("there is a dump", || place.names("out.").len() > before);
        let samples = place.samples_in(&place.names("out.")[before], "leaf");
        assert!(samples <= 4096 / 32 * std::thread::available_parallelism().unwrap().get().max(64));
        samples > 0
    });
}

#[test]
fn a_size_limit_stops_the_recording() {
    let Some(place) = Place::new() else { return };
    let output = place.attempt("record -o out -m 8 --max-size 30K ./spin 1000");
    assert!(text(&output.stderr).contains("size limit reached"));
    assert!(place.samples_in("out", "leaf") > 0);
}

#[test]
fn a_cgroup_confines_samples() {
    let Some(place) = Place::as_root() else { return };
    let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
    let root =
        mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()).find(|mount| mount[2] == "cgroup2");
    let group = root.and_then(|mount| tempfile::tempdir_in(mount[1]).ok()).map(tempfile::TempDir::keep);
    let Some(group) = group.or_else(|| ferf_testkit::skip("a writable cgroup2")) else { return };
    let name = group.file_name().unwrap().display();
    let script =
        format!("./spin 100; cp spin inside; echo $$ > {}/cgroup.procs; exec ./inside 100", group.display());
    let recorded = place.attempt(&format!("record -q -a -e cpu-clock -G {name} -o out sh -c '{script}'"));
    std::fs::remove_dir(&group).unwrap();
    assert!(recorded.status.success(), "{}", text(&recorded.stderr));
    let commands = place.ferf("script -F comm -i out");
    assert!(commands.contains("inside") && !commands.contains("spin"));
}
