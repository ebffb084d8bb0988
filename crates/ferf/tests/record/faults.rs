//! Mistakes, refusals and accidents.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ferf_testkit::place::{Place, text, until};

use crate::FERF;

/// Each line of options is refused with its status and words, and leaves the last recording alone.
#[track_caller]
fn assert_explained(place: &Place, mistakes: &[(&str, i32, &str)]) {
    fs::write(place.path("out"), "precious").unwrap();
    for &(line, status, expected) in mistakes {
        let (actual, message) = place.refusal(&format!("record -o out {line}"));
        assert!(actual == status && message.contains(expected), "{line}: {actual} {message}");
    }
    assert_eq!(fs::read(place.path("out")).unwrap(), b"precious");
}

#[test]
fn mistakes_are_explained_and_leave_the_last_recording_alone() {
    let Some(place) = Place::new() else { return };
    assert_explained(
        &place,
        &[
            ("-e cpu-clok true", 129, "did you mean cpu-clock?"),
            ("-e cs --filter a==1 true", 129, "only tracepoints"),
            ("--exclude-perf true", 129, "must follow"),
            ("-F 1 -c 1 true", 129, "exclude each other"),
            ("-F 999999999 --strict-freq true", 255, "perf_event_max_sample_rate"),
            ("-e cs -b true", 255, "no branch records"),
            ("-C 9999 true", 255, "not online"),
            ("-p 4194303", 255, "No such process"),
            ("-e cs -G a true", 129, "add -a"),
            ("--control fifo:missing true", 255, "mkfifo"),
            ("--off-cpu true", 129, "`--off-cpu` is not supported"),
            ("--threads --switch-output true", 129, "exclude each other"),
            ("./out", 255, "cannot run `./out`: Permission denied"),
            ("no-such-program", 255, "cannot run `no-such-program`"),
        ],
    );
}

#[test]
fn so_are_mistakes_with_tracepoints_and_cgroups() {
    let Some(place) = Place::with_tracepoints() else { return };
    assert_explained(
        &place,
        &[
            ("-e sched:sched_swich true", 129, "sched:sched_switch"),
            ("-e sched_waking true", 129, "sched:sched_waking"),
            ("-e sched:sched_switch --filter nonsense==1 true", 255, "sched/sched_switch/format"),
            ("-a -G no/such/group true", 255, "no/such/group"),
        ],
    );
}

#[test]
fn an_event_that_cannot_be_opened_hands_on_its_duties() {
    let Some(place) = Place::new() else { return };
    let output = place.attempt("record -o out -e {software/config=999/,task-clock} ./spin 50");
    assert!(text(&output.stderr).contains("cannot open software/config=999/"));
    let expected = if ferf_testkit::is_root() { "task-clock\n" } else { "task-clock:u\n" };
    assert_eq!(place.ferf("evlist -i out"), expected);
    place.assert_leaf_is_hot("out");
}

#[test]
fn replacing_an_output_never_deletes_what_is_not_a_recording() {
    let Some(place) = Place::new() else { return };
    for line in ["", "--bundle", "--threads", "", "--bundle"] {
        place.ferf(&format!("record -q -o out {line} ./spin 5"));
    }
    assert!(place.path("out").is_dir() && place.path("out.old").is_file());
    assert_eq!(place.shell("find out out.old -perm /077"), "");
    assert_eq!(place.path("out.old").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    place.shell(
        "cp -r out mine.old; touch mine.old/notes; cp out.old mine; mkdir work; echo results > work/data",
    );
    for name in ["mine", "work"] {
        let (_, message) = place.refusal(&format!("record -o {name} true"));
        assert!(message.contains("is not just a recording"), "{message}");
    }
    assert!(place.path("mine.old/notes").exists() && place.path("mine.old/data").exists());
    assert_eq!(fs::read(place.path("work/data")).unwrap(), b"results\n");
}

/// perf's file loses its event names and tracepoint formats, and perf refuses it.
#[test]
fn a_killed_recorder_leaves_a_readable_file() {
    let has_tracepoints = ferf_testkit::is_root();
    let place = if has_tracepoints { Place::with_tracepoints() } else { Place::new() };
    let Some(place) = place else { return };
    let second = if has_tracepoints { "sched:sched_stat_runtime" } else { "faults" };
    for form in ["", "-z", "--threads"] {
        let spinner = place.start(place.path("spin"), "300000");
        let out = format!("out{form}");
        let line =
            format!("record -q -o {out} {form} -e task-clock/name=tick/,{second} -p {}", spinner.0.id());
        let mut recorder = place.start(FERF, &line);
        until("there are samples", || place.samples_in(&out, "leaf") > 10);
        recorder.signal(libc::SIGKILL);
        recorder.wait();
        let output = place.attempt(&format!("script -i {out}"));
        let printed = text(&output.stdout);
        assert!(
            output.status.success() && text(&output.stderr).contains("warning"),
            "{}",
            text(&output.stderr)
        );
        if has_tracepoints {
            assert!(
                printed.contains(" tick: ") && printed.contains("sched:sched_stat_runtime: comm=spin"),
                "{form}"
            );
        } else {
            assert!(printed.contains(" tick:u: "), "{form}: {printed}");
        }
    }
}

#[test]
fn a_full_disk_leaves_a_readable_file() {
    let Some(place) = Place::new() else { return };
    for form in ["", "--aio", "--threads"] {
        let line =
            format!("ulimit -f 60; exec $FERF record -o out -m 8 {form} sh -c './spin 1500; echo finished'");
        let output = place.command("bash", "-c").arg(line).output().unwrap();
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(255), "finished\n".into()));
        assert!(text(&output.stderr).contains("ferf can read what was written"), "{}", text(&output.stderr));
        assert!(place.samples_in("out", "leaf") > 100, "{form}");
    }
}

#[test]
fn lost_samples_are_counted() {
    let Some(place) = Place::new() else { return };
    // The command stops the recorder while it runs.
    let output = place.attempt("record -o out -m 1 sh -c 'kill -STOP $PPID; ./spin 300; kill -CONT $PPID'");
    let message = text(&output.stderr);
    let (_, count) = message.split_once("warning: ").expect(&message);
    assert!(count.contains("were lost"), "{message}");
    assert!(count.split(' ').next().unwrap().parse::<u64>().unwrap() > 100, "{message}");
    assert!(place.ferf("script -D -i out").contains("PERF_RECORD_LOST_SAMPLES"));
}

#[test]
fn a_closed_pipe_ends_the_recording() {
    let Some(place) = Place::new() else { return };
    let printed = place.shell(
        "set +o pipefail; $FERF record -o - sh -c ': > ready; ./spin 1500; echo finished' 2> log | \
         { head -c 8; cat <&0 > /dev/null & until [ -e ready ]; do sleep 0.05; done; kill $!; }",
    );
    assert_eq!(printed, "PERFILE2");
    let log = fs::read_to_string(place.path("log")).unwrap();
    assert!(log.contains("Broken pipe") && log.contains("finished\n"), "{log}");
}

#[test]
fn another_users_recording_needs_permission_and_trust() {
    let Some(place) = Place::as_root() else { return };
    place.ferf("record -q -o file true");
    place.ferf("record -q --bundle -o directory true");
    for name in ["file", "directory"] {
        for command in ["script", "archive"] {
            let refused = place.as_nobody(&format!("./ferf {command} -i {name}")).output().unwrap();
            let message = text(&refused.stderr);
            assert!(message.contains(&format!("`sudo chown -R $USER {name}`")), "{message}");
        }
        place.run("chown", &format!("-R 65534 {name}"));
        for command in ["script", "archive"] {
            assert!(place.refusal(&format!("{command} -i {name}")).1.contains("pass -f if you trust it"));
            place.ferf(&format!("{command} -f -i {name}"));
        }
    }
}
