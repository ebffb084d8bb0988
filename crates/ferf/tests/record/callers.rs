//! The command lines with which other tools run `perf record`.

use ferf_testkit::place::{Place, Remote, text, until};

use crate::FERF;

#[test]
fn profilers_that_run_a_command() {
    let Some(place) = Place::new() else { return };
    for (tool, line) in [
        ("cargo-flamegraph", "-F 997 --call-graph dwarf,64000 -g -z=3 -o out"),
        ("FlameGraph", "-F 99 -a -g -o out --"),
        ("Firefox Profiler", "-g -F 999 -o out"),
        ("0x", "-q -e cpu-clock '-F 1000' -g -o out --"),
        ("JMH", "--freq max --event cycles --output out"),
        ("rustc-perf", "--call-graph=dwarf --output=out --freq=299 --event=cycles:u,instructions:u"),
    ] {
        let recorded = place.attempt(&format!("record {line} ./spin 300"));
        let said = text(&recorded.stderr);
        if line.contains(" -a ") && !ferf_testkit::is_root() {
            assert!(!recorded.status.success() && said.contains("perf_event_paranoid=0"), "{tool}: {said}");
            continue;
        }
        assert!(recorded.status.success(), "{tool}: {said}");
        place.assert_leaf_is_hot("out");
    }
    place.ferf("record -o /dev/null -- /bin/true");
    let probe = place.attempt("record -q --event cycles -o - echo 1");
    assert!(probe.stdout.starts_with(b"PERFILE2"));
    assert_eq!(text(&probe.stderr), "1\n");
}

#[test]
fn hotspot_and_pyperf_control_an_attached_recorder() {
    let Some(place) = Place::new() else { return };
    let help = place.ferf("record --help");
    assert!(["--sample-cpu", "--switch-events", "--aio"].iter().all(|flag| help.contains(flag)));
    let spinner = place.start(place.path("spin"), "300000");
    let mut remote = Remote::new(&place);
    let hotspot = "--call-graph dwarf --event cycles --all-cpus -z --mmap-pages 64 --aio --compression-level=3 \
                   --sample-cpu -D -1 --switch-events";
    for (out, line) in [("hotspot", hotspot), ("pyperf", "")] {
        let line = format!("record -q --output {out} --pid {} --control fifo:ctl,ack {line}", spinner.0.id());
        let mut recorder = place.start(FERF, &line);
        remote.send("enable");
        until("there are samples", || place.samples_in(out, "leaf") > 0);
        remote.send("disable");
        remote.send("stop");
        assert!(recorder.wait().success());
    }
}

#[test]
fn gprofiler_rotates_files() {
    let Some(place) = Place::as_root() else { return };
    let line = "record -q -F 11 -g -o out --switch-output=1s,signal --switch-max-files=1 -m 129 -a -e cycles -G / -k 1";
    let mut recorder = place.start(FERF, line);
    until("the time is up", || !place.names("out.").is_empty());
    let first = place.names("out.");
    recorder.signal(libc::SIGUSR2);
    until("the first output is gone", || !place.path(&first[0]).exists());
    recorder.signal(libc::SIGTERM);
    recorder.wait();
    let [last] = &place.names("out")[..] else { panic!("{:?}", place.names("out")) };
    assert!(place.ferf(&format!("script --header-only -i {last}")).contains("# clockid: monotonic (1)"));
}
