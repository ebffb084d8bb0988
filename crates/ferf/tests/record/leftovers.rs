//! What commands do to files besides their output, also when a signal or a full disk stops them.

use std::fs;

use ferf_testkit::place::{Place, text, until};

use crate::FERF;

#[test]
fn inject_keeps_the_file_that_it_replaces() {
    let Some(place) = Place::new() else { return };
    place.shell("$FERF record -q -o in ./spin 50; echo precious > out; $FERF inject -i in -o out");
    assert_eq!(fs::read_to_string(place.path("out.old")).unwrap(), "precious\n");
    place.assert_leaf_is_hot("out");
    assert_eq!(place.samples_in("out", "leaf"), place.samples_in("in", "leaf"));
}

#[test]
fn a_signal_leaves_no_copy_of_a_recording() {
    let Some(place) = Place::new() else { return };
    // Each command is held up by a named pipe.
    place.shell("mkdir tmp; mkfifo in graph.svg; $FERF record -q -o - ./spin 50 > piped");
    let mut input = fs::File::options().read(true).write(true).open(place.path("in")).unwrap();
    std::io::Write::write_all(&mut input, &fs::read(place.path("piped")).unwrap()[..16]).unwrap();
    for (command, is_ready) in [
        ("inject -i in -o tmp/out", "ls -A tmp"),
        ("flamegraph -o graph.svg -- ./spin 50", "find tmp -type f"),
    ] {
        let mut running = place.start("env", &format!("TMPDIR=tmp {FERF} {command}"));
        until("there is a temporary file", || !place.shell(is_ready).is_empty());
        until("it ends", || {
            running.signal(libc::SIGTERM);
            running.0.try_wait().unwrap().is_some()
        });
        until("the temporary file is deleted", || place.shell("ls -A tmp").is_empty());
    }
}

#[test]
fn a_graph_is_drawn_of_what_fitted_on_the_disk() {
    let Some(place) = Place::as_root() else { return };
    let script = "mkdir small; mount -t tmpfs -o size=64k none small; TMPDIR=small $FERF flamegraph -F 10000 -o out.svg -- sh -c './spin 1000; echo finished'";
    let output = place.command("unshare", "-m sh -c").arg(script).output().unwrap();
    assert!(
        !output.status.success() && text(&output.stderr).contains("ran out of room"),
        "{}",
        text(&output.stderr)
    );
    assert_eq!(text(&output.stdout), "finished\n");
    assert!(fs::read_to_string(place.path("out.svg")).unwrap().contains("leaf"));
}
