//! What users stored with a released ferf opens whole.
//!
//! The folder `70f4849` was made by that commit from `app.c`, built with `gcc -O1 -g -nostdlib -static`: a bundle,
//! a recording with `--call-graph unwind`, a Parquet data set of the bundle, and what that ferf printed of them.
//! `3a059c8` has a recording of the same program without fingerprints, with its build-id cache and its bundle.

#[allow(dead_code, reason = "it is shared with the tests of `script`")]
#[path = "../script/run.rs"]
mod run;

use parquet::file::reader::SerializedFileReader;
use run::Scratch;

fn stored() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("cp", &format!("-r {}/tests/stored/70f4849/. .", env!("CARGO_MANIFEST_DIR"))).ok();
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
    let scratch = stored();
    assert_eq!(
        scratch.ferf("export -i bundle.tar.zst --format folded -").ok(),
        text(&scratch, "bundle.folded")
    );
}

#[test]
fn an_unwind_recording_keeps_every_frame() {
    let scratch = stored();
    assert_eq!(scratch.ferf("script -i unwind.data -F tid,time,ip").ok(), text(&scratch, "unwind.txt"));
}

#[test]
fn a_data_set_takes_no_second_copy_of_a_recording() {
    let (scratch, export) = (stored(), "export --format parquet -i bundle.tar.zst");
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

    let scratch = stored();
    scratch.ferf("export --format parquet -i unwind.data dataset").ok();
    assert_eq!(rows(&scratch, "samples"), 37 + 34);
}

#[test]
fn a_recording_without_fingerprints_is_named_from_its_cache_or_its_bundle() {
    let scratch = Scratch::new();
    scratch.run("cp", &format!("-r {}/tests/stored/3a059c8/. .", env!("CARGO_MANIFEST_DIR"))).ok();
    let folded = |recording: &str| scratch.ferf(&format!("export -i {recording} --format folded -")).ok();
    assert_eq!(folded("bundle.tar.zst"), text(&scratch, "app.folded"));
    scratch.run("tar", "-xzf cache.tar.gz").ok();
    assert_eq!(folded("app.data"), text(&scratch, "app.folded"));
}
