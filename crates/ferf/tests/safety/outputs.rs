//! No output replaces a recording or a symbolic link.

use std::fs;
use std::os::unix::fs::symlink;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;

/// Every command that writes something other than a recording to the file `OUT`.
const WRITERS: [&str; 8] = [
    "flamegraph -o OUT",
    "export --force --format folded OUT",
    "export --force --format pprof OUT",
    "export --force --format firefox OUT",
    "export --force --format perfetto OUT",
    "export --force --format sqlite OUT",
    "list -o OUT cpu-clock",
    "compare -o OUT perf.data perf.data",
];

fn recording(big_endian: bool) -> Recording {
    let clock = Event { name: "cpu-clock", kind: 1, period: 1_000_000, ..Event::default() };
    let mut recording = Recording::new(&[clock], big_endian);
    recording.comm(at(7, 1), "app");
    for time in 1..40 {
        recording.sample(USER, at(7, 1000 * time), 0x1000, |f| f);
    }
    // Perfetto's timeline is made of switches.
    recording.sideband(14, 1 << 13, at(7, 40_000), |f| f).sideband(14, 0, at(7, 50_000), |f| f);
    recording
}

#[test]
fn no_form_of_recording_is_overwritten() {
    let scratch = Scratch::with(&recording(false));
    scratch.write("big-endian", recording(true).file());
    scratch.write("pipe", recording(false).pipe());
    recording(false).write_directory(&scratch.path("threads"), 1);
    scratch.ferf("archive -o packed").ok();
    scratch.ferf("archive --directory -o unpacked").ok();
    symlink("pipe", scratch.path("link")).unwrap();
    let names =
        ["perf.data", "big-endian", "pipe", "link", "packed", "threads/data.1", "unpacked/bundle/manifest"];
    for name in names {
        let before = fs::read(scratch.path(name)).unwrap();
        for writer in WRITERS.into_iter().chain(["stat -o OUT true"]) {
            let ran = scratch.ferf(&writer.replace("OUT", name));
            assert!(ran.status != Some(0) && ran.stderr.contains(name), "{writer} {name}: {}", ran.stderr);
            assert!(fs::read(scratch.path(name)).unwrap() == before, "{writer} {name}");
        }
    }
}

#[test]
fn a_link_stays_and_its_target_is_written_whether_or_not_it_exists() {
    let scratch = Scratch::with(&recording(false));
    fs::create_dir(scratch.path("site")).unwrap();
    let copiers = [
        "archive -o OUT",
        "archive --directory -o OUT",
        "inject -o OUT",
        "export --force --format parquet OUT",
    ];
    for (number, writer) in WRITERS.into_iter().chain(copiers).enumerate() {
        // The second link is relative to its own folder.
        let links = [format!("link{number}"), format!("site/link{number}")];
        symlink(&links[1], scratch.path(&links[0])).unwrap();
        symlink(format!("out{number}"), scratch.path(&links[1])).unwrap();
        for _ in ["dangling", "with a target"] {
            scratch.ferf(&writer.replace("OUT", &links[0])).ok();
            assert!(links.iter().all(|link| scratch.path(link).is_symlink()), "{writer}");
            assert!(fs::metadata(scratch.path(&format!("site/out{number}"))).unwrap().len() > 0, "{writer}");
        }
    }
}

#[test]
fn a_copy_does_not_cost_its_input_or_a_part_of_a_recording() {
    let scratch = Scratch::with(&recording(false));
    scratch.write("perf.data.old", recording(false).pipe());
    recording(false).write_directory(&scratch.path("threads"), 1);
    for copier in ["archive", "inject"] {
        scratch
            .ferf(&format!("{copier} -i perf.data.old -o perf.data"))
            .assert_failed(255, &["is the input"]);
        scratch.ferf(&format!("{copier} -o threads/data.0")).assert_failed(255, &["part of the recording"]);
    }
    assert!(fs::read(scratch.path("perf.data.old")).unwrap() == recording(false).pipe());
}

#[test]
fn a_page_and_a_kept_recording_cannot_share_a_name() {
    let scratch = Scratch::new();
    symlink(".", scratch.path("here")).unwrap();
    symlink("run", scratch.path("alias")).unwrap();
    let absolute = scratch.path("run").display().to_string();
    for page in ["run", "./run", "here/run", "alias", "run.old", &absolute] {
        scratch
            .ferf(&format!("flamegraph --keep run -o {page} -- touch ran"))
            .assert_failed(255, &["--keep"]);
    }
    scratch.ferf("flamegraph --keep alias -o run -- touch ran").assert_failed(255, &["--keep"]);
    assert!(!scratch.path("ran").exists() && !scratch.path("run").exists());
}

#[test]
fn a_data_set_leaves_another_export_that_is_unfinished_alone() {
    let scratch = Scratch::with(&recording(false));
    scratch.ferf("export --format parquet other").ok();
    // As an export looks while its tables are being given their names.
    let finished = scratch.path("other").read_dir().unwrap().next().unwrap().unwrap().path();
    let unfinished = scratch.path("set/.ferf-export-abcdef");
    fs::create_dir_all(&unfinished).unwrap();
    fs::copy(finished.join("samples.parquet"), unfinished.join("samples.parquet")).unwrap();
    scratch.ferf("export --force --format parquet set").ok();
    assert!(unfinished.join("samples.parquet").exists());
}
