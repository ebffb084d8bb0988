//! What users stored with a released ferf opens whole.
//!
//! The folder `70f4849` was made by that commit from `app.c`, built with `gcc -O1 -g -nostdlib -static`: a bundle,
//! a recording with `--call-graph unwind`, a Parquet data set of the bundle, and what that ferf printed of them.
//! `3a059c8` has a recording of the same program without fingerprints, with its build-id cache and its bundle.
//!
//! The rest of `3a059c8` was made in the same way from `waits.c`: bundles from `record --wall`, by root and by an
//! ordinary user, with the folded stacks of the first, and two baselines of three runs from `compare --keep`. `slower`
//! is of a build with five times the turns. To keep them small, the kernel's symbols were cut down to those in use, and
//! a stub stood in for `/bin/sh`.

use ferf_testkit::scratch::Scratch;
use parquet::file::reader::SerializedFileReader;
use serde_json::{Value, json};

fn stored(commit: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.run("cp", &format!("-r {}/tests/stored/{commit}/. .", env!("CARGO_MANIFEST_DIR"))).ok();
    scratch
}

fn text(scratch: &Scratch, name: &str) -> String {
    std::fs::read_to_string(scratch.path(name)).unwrap()
}

/// The rows of a table in all of the data set.
fn rows(scratch: &Scratch, table: &str) -> usize {
    let count = |folder: std::io::Result<std::fs::DirEntry>| {
        let file = std::fs::File::open(folder.unwrap().path().join(format!("{table}.parquet"))).unwrap();
        SerializedFileReader::new(file).unwrap().into_iter().map(Result::unwrap).count()
    };
    scratch.path("dataset").read_dir().unwrap().map(count).sum()
}

#[test]
fn a_bundle_keeps_its_stacks_and_names() {
    let scratch = stored("70f4849");
    assert_eq!(
        scratch.ferf("export -i bundle.tar.zst --format folded -").ok(),
        text(&scratch, "bundle.folded")
    );
}

#[test]
fn an_unwind_recording_keeps_every_frame() {
    let scratch = stored("70f4849");
    assert_eq!(scratch.ferf("script -i unwind.data -F tid,time,ip").ok(), text(&scratch, "unwind.txt"));
}

#[test]
fn a_data_set_takes_no_second_copy_of_a_recording() {
    let (scratch, export) = (stored("70f4849"), "export --format parquet -i bundle.tar.zst");
    let counts =
        || ["samples", "call_paths", "symbols", "dsos", "recordings"].map(|table| rows(&scratch, table));
    let before = counts();
    assert_eq!(before, [37, 4, 4, 1, 1]);
    for filter in ["", "-S quick"] {
        scratch
            .ferf(&format!("{export} {filter} dataset"))
            .assert_failed(255, &["has this recording already"]);
    }
    assert_eq!(counts(), before);
    scratch.ferf(&format!("{export} --force dataset")).ok();
    assert_eq!(counts(), before);

    let scratch = stored("70f4849");
    scratch.ferf("export --format parquet -i unwind.data dataset").ok();
    assert_eq!(rows(&scratch, "samples"), 37 + 34);
}

#[test]
fn a_recording_without_fingerprints_is_named_from_its_cache_or_its_bundle() {
    let scratch = stored("3a059c8");
    let folded = |recording: &str| scratch.ferf(&format!("export -i {recording} --format folded -")).ok();
    assert_eq!(folded("bundle.tar.zst"), text(&scratch, "app.folded"));
    scratch.run("tar", "-xzf cache.tar.gz").ok();
    assert_eq!(folded("app.data"), text(&scratch, "app.folded"));
}

#[track_caller]
fn json_of(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ferf(line).ok()).unwrap()
}

#[test]
fn a_wall_recording_keeps_its_waits_and_their_wakers() {
    let scratch = stored("3a059c8");
    let folded = scratch.ferf("export --wall -i wall.tar.zst --format folded -");
    assert_eq!(folded.stderr, "");
    assert_eq!(folded.ok(), text(&scratch, "wall.folded"));

    let summary = json_of(&scratch, "report --summary --json -i wall.tar.zst");
    let waits = summary["waits"].as_array().unwrap().iter().map(|wait| json!([wait["stack"], wait["waker"]]));
    let expected = json!([
        ["app: await < main < _start", "app: answer < main < _start"],
        ["app: nap < main < _start", "[timer]"],
    ]);
    assert_eq!(Value::from_iter(waits), expected);
    assert_eq!(summary["lines"][0]["line"].as_str().unwrap().rsplit('/').next(), Some("waits.c:22"));

    // The parent's wait delayed nothing: the child's sleep did.
    let path = scratch.ferf("export --critical-path -i wall.tar.zst --format folded -").ok();
    let slept = Vec::from_iter(path.lines().filter(|stack| stack.contains(";[waiting] ")));
    assert!(matches!(slept[..], [only] if only.contains(";nap;") && only.ends_with(" 303358207")), "{path}");
}

/// That ferf recorded no stacks for an ordinary user's waits.
#[test]
fn an_ordinary_users_wall_recording_keeps_the_lengths_of_its_waits() {
    let scratch = stored("3a059c8");
    let folded = scratch.ferf("export --wall -i wall-user.tar.zst --format folded -").ok();
    for stack in ["app;[waiting] 600272871", "app;_start;main;compute 13123962"] {
        assert!(folded.lines().any(|line| line == stack), "{folded}");
    }
    assert!(scratch.ferf("report --summary -i wall-user.tar.zst").ok().contains("waits have no stacks"));
}

#[test]
fn baselines_keep_every_run_with_its_usage_and_lines() {
    let answer = json_of(&stored("3a059c8"), "compare --json baseline slower");
    assert_eq!(answer["runs"], json!([3, 3]));
    // The means of the runs' `usage.json`, and the elapsed times that the ferf which made them gave.
    for (figure, expected) in
        [("cpu_ns", [14_395_666, 66_328_000]), ("elapsed_ns", [373_281_345, 485_443_500])]
    {
        let means = ["old", "new"].map(|side| answer["figures"][figure][side].as_f64().unwrap() as u64);
        assert_eq!(means, expected, "{answer:#}");
    }
    let [changed] = &answer["functions"].as_array().unwrap()[..] else { panic!("{answer:#}") };
    assert_eq!(json!([changed["name"], changed["lines"][0]["line"]]), json!(["compute", 22]));
    assert_eq!(["old", "new"].map(|side| changed[side].as_f64().unwrap() as u64), [13_727_519, 65_617_022]);
}
