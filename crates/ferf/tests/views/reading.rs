//! A page takes one reading of a recording, and loads each binary once.

use ferf_testkit::app::NAMES;
use ferf_testkit::scheduler::handover;
use ferf_testkit::scratch::{Scratch, squeezed};

/// The lines of `-vv` that start with `title`, without it.
fn told(scratch: &Scratch, line: &str, title: &str) -> Vec<String> {
    let ran = scratch.ferf(&format!("{line} -vv"));
    let told = Vec::from_iter(
        squeezed(&ran.stderr).iter().filter_map(|line| Some(line.strip_prefix(title)?.to_owned())),
    );
    ran.ok();
    told
}

#[test]
fn each_view_takes_one_reading() {
    let scratch = handover().scratch();
    for view in [
        "flamegraph",
        "flamegraph -o out.svg",
        "report --summary",
        "report --stdio",
        "export --format folded -",
    ] {
        for measure in ["", "--wall", "--critical-path"] {
            let line = format!("{view} {measure} {NAMES}");
            assert_eq!(told(&scratch, &line, "readings: "), ["1 of perf.data"], "{line}");
            assert_eq!(told(&scratch, &line, "binaries: "), ["1 load(s) of 1 file(s) so far"], "{line}");
        }
    }
}

#[test]
fn the_serial_share_is_told_for_the_cores_that_were_used() {
    let (scratch, line) = (handover().scratch(), format!("script {NAMES} --jobs 1"));
    assert!(told(&scratch, &line, "elapsed: ")[0].ends_with(" ms on 1 core(s)"));
    let serial = told(&scratch, &line, "serial: ").concat();
    let figures = Vec::from_iter(serial.split(' ').filter_map(|word| word.parse::<f64>().ok()));
    assert!(0.0 < figures[0] && figures[0] <= figures[1], "{serial}");
}

#[test]
fn two_recordings_share_their_binaries() {
    let Some(scratch) = crate::built("examples/grid.c", "cc", "-O2 -g -DROUNDS=1 -o grid") else { return };
    for name in ["old", "new"] {
        scratch.ferf(&format!("record -g -e cpu-clock:u -o {name} ./grid")).ok();
    }
    for line in ["flamegraph --diff old -i new", "diff old new"] {
        let mut readings = told(&scratch, line, "readings: ");
        readings.sort();
        assert_eq!(readings, ["1 of new", "1 of old"], "{line}");
        let binaries = told(&scratch, line, "binaries: ").pop().unwrap();
        let words = Vec::from_iter(binaries.split(' '));
        assert!(words[0] != "0" && words[0] == words[3], "{line}: {binaries}");
    }
}
