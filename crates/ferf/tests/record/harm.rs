//! The command runs as it does alone, and what was recorded of it is not lost.

use std::fs;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use ferf_testkit::place::{Place, Running, text, until};

use crate::FERF;

const MEASURERS: [&str; 3] = ["record -o out", "flamegraph -o out.svg", "stat -e task-clock"];

fn said_by(place: &Place, line: &str) -> String {
    text(&place.attempt(line).stderr)
}

/// Starts `./tidy` under ferf as a terminal would, in a group of its own, and returns once it runs.
fn start_job(place: &Place, measurer: &str) -> Running {
    place.shell("rm -f ready saved");
    let mut job = place.command("env", &format!("--default-signal=INT {FERF} {measurer} -- ./tidy"));
    let job = Running(job.process_group(0).stderr(Stdio::null()).spawn().unwrap());
    until("the command runs", || place.path("ready").exists());
    job
}

#[test]
fn the_command_gets_each_signal_once_and_cleans_up() {
    let Some(place) = Place::new() else { return };
    place.compile("tidy.c", "-o tidy");
    for measurer in MEASURERS {
        for (signal, is_for_group, expected) in [
            (libc::SIGINT, true, "1 SIGINT, 0 SIGTERM"),
            (libc::SIGINT, false, "1 SIGINT, 0 SIGTERM"),
            (libc::SIGTERM, true, "0 SIGINT, 1 SIGTERM"),
        ] {
            let mut job = start_job(&place, measurer);
            let pid = job.0.id() as i32;
            // SAFETY: no memory is involved, and the child has not been waited for.
            assert_eq!(unsafe { libc::kill(if is_for_group { -pid } else { pid }, signal) }, 0);
            job.wait();
            let saved = fs::read_to_string(place.path("saved")).unwrap_or_default();
            assert_eq!(saved, expected, "{measurer}, for the group: {is_for_group}");
        }
    }
}

/// A script's background job ignores SIGINT, and so does its command. The script still expects both to end.
#[test]
fn a_script_can_interrupt_a_recorder_in_the_background() {
    let Some(place) = Place::new() else { return };
    let status = place.shell(
        "$FERF record -q -o out sh -c ': > ready; exec ./spin 300000' & \
         until [ -e ready ]; do sleep 0.05; done; kill -INT $!; wait $! || echo $?",
    );
    assert_eq!(status, "130\n");
}

#[test]
fn a_limit_ends_the_recording_and_not_the_command() {
    let Some(place) = Place::new() else { return };
    for limit in ["--max-size 10K -m 8", "-D 1-20"] {
        let output =
            place.attempt(&format!("record -o out {limit} sh -c './spin 600; echo finished; exit 3'"));
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(3), "finished\n".into()), "{limit}");
    }
}

#[test]
fn sleep_beside_a_target_only_says_for_how_long() {
    let Some(place) = Place::new() else { return };
    let spinner = place.start(place.path("spin"), "300000");
    let mut recorder = place.start(FERF, &format!("record -q -o out -p {} sleep 3000", spinner.0.id()));
    until("there are samples", || place.samples_in("out", "leaf") > 0);
    drop(spinner);
    assert!(recorder.wait().success());
}

#[test]
fn a_setgid_program_finishes_and_is_said_to_be_unseen() {
    let Some(place) = Place::as_root() else { return };
    place.shell("cp spin marked; chgrp 65532 marked; chmod 2755 marked");
    for measurer in MEASURERS {
        let output = place.attempt(&format!("{measurer} -- ./marked 300"));
        let said = text(&output.stderr);
        assert!(said.contains("setgid") && output.status.signal().is_none(), "{measurer}: {said}");
        assert!(output.status.success() || said.contains("there are no samples"), "{measurer}: {said}");

        let said =
            said_by(&place, &format!("{measurer} -- sh -c './spin 300; ./marked 300 && : > finished'"));
        assert!(said.contains("setgid"), "{measurer}, as a child: {said}");
        fs::remove_file(place.path("finished")).unwrap();

        let said = said_by(&place, &format!("{measurer} -- sh -c './spin 100; ./spin 100'"));
        assert!(!said.contains("setgid"), "{measurer}, with none: {said}");
    }
    let counts = said_by(&place, "stat -x, -e task-clock ./marked 300");
    assert!(counts.starts_with("<not counted>"), "{counts}");
    place.ferf("record -q -o out sh -c './spin 200; ./marked 1; true'");
    assert!(place.ferf("report --summary -i out").contains("shows nothing of `marked`"));
}

#[test]
fn processes_that_are_left_running_are_told_of_and_left_alone() {
    let Some(place) = Place::new() else { return };
    for measurer in MEASURERS {
        let script = "(until [ -e go ]; do sleep 0.05; done; : > survived) >/dev/null 2>&1 & ./spin 100";
        let said = said_by(&place, &format!("{measurer} -- sh -c '{script}'"));
        place.shell(": > go");
        until("the child goes on", || place.path("survived").exists());
        assert!(said.contains("has left processes running"), "{measurer}: {said}");
        place.shell("rm go survived");

        let said = said_by(&place, &format!("{measurer} -- sh -c './spin 50 & ./spin 50; wait'"));
        assert!(!said.contains("left processes"), "{measurer}: {said}");
    }
}

#[test]
fn a_page_on_standard_output_is_only_the_page() {
    let Some(place) = Place::new() else { return };
    for name in ["-", "/dev/stdout"] {
        let line = format!("$FERF flamegraph -o {name} -- sh -c 'echo my own; ./spin 100' > page 2> said");
        place.shell(&line);
        let page = fs::read_to_string(place.path("page")).unwrap();
        assert!(page.starts_with("<!doctype html>") && !page.contains("my own\n"), "{name}");
        assert!(fs::read_to_string(place.path("said")).unwrap().contains("my own\n"), "{name}");
    }
}

#[test]
fn a_run_whose_page_cannot_be_written_is_kept_with_its_binaries() {
    let Some(place) = Place::new() else { return };
    place.shell("mkdir site tmp; cp spin gone");
    let mut drawing = place.command(FERF, "flamegraph -o site/page.html -- sh -c './gone 300; rmdir site'");
    let output = drawing.env("TMPDIR", place.path("tmp")).output().unwrap();
    let said = text(&output.stderr);
    assert!(!output.status.success());
    let kept = said.split("`ferf flamegraph ").nth(1).and_then(|rest| rest.split('`').next()).expect(&said);
    fs::remove_file(place.path("gone")).unwrap();
    assert!(place.samples_in(kept, "leaf") > 150, "{said}");
}

#[test]
fn two_recorders_with_one_output_each_finish_their_own() {
    let Some(place) = Place::new() else { return };
    place.compile("deep.c", "-O1 -Wl,--build-id -o deep");
    let held = |program: &str, name: &str| {
        format!("sh -c '{program}; : > {name}.ready; until [ -e {name}.go ]; do sleep 0.05; done'")
    };
    let mut first =
        place.start(FERF, &format!("flamegraph --keep out -o first.svg -- {}", held("./spin 200", "a")));
    until("the first has recorded", || place.path("a.ready").exists());
    let mut second = place.start(FERF, &format!("record -q -o out {}", held("./deep 3 200", "b")));
    until("the second has recorded", || place.path("b.ready").exists());
    assert!(place.refusal("record -o out true").1.contains("another ferf is still using"));

    place.shell(": > a.go");
    assert!(first.wait().success());
    place.shell(": > b.go");
    assert!(second.wait().success());
    let picture = fs::read_to_string(place.path("first.svg")).unwrap();
    assert!(picture.contains("<title>leaf") && !picture.contains("<title>bottom"));
    let [earlier, later] = ["out.old", "out"].map(|name| place.ferf(&format!("buildid-list -i {name}")));
    assert!(earlier.contains("/spin\n") && !earlier.contains("/deep\n"), "{earlier}");
    assert!(later.contains("/deep\n") && !later.contains("/spin\n"), "{later}");
}

/// It is not the leader of a session, so the kernel sends it no SIGHUP.
#[test]
fn a_browser_ends_with_its_terminal() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q -o out ./spin 100");
    let mut far = fs::File::options().read(true).write(true).open("/dev/ptmx").unwrap();
    // SAFETY: the descriptor is open, neither call takes a pointer, and the second returns a new descriptor.
    let near = unsafe {
        let far = std::os::fd::AsRawFd::as_raw_fd(&far);
        assert_eq!(libc::unlockpt(far), 0);
        let near = libc::ioctl(far, libc::TIOCGPTPEER, libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
        assert!(near >= 0);
        OwnedFd::from_raw_fd(near)
    };
    let mut browser = place.command(FERF, "report -i out");
    browser.env("TERM", "xterm").stdin(near.try_clone().unwrap()).stdout(near);
    let mut running = Running(browser.spawn().unwrap());
    let mut shown = Vec::new();
    while !text(&shown).contains("leaf") {
        let mut piece = [0; 4096];
        let size = far.read(&mut piece).unwrap();
        shown.extend(&piece[..size]);
    }
    drop(far);
    assert!(!running.wait().success());
}
