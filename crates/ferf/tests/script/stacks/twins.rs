//! Different binaries with one build id, as BOLT makes them: each recording is named from the one that ran.

use std::collections::BTreeSet;
use std::fs;

use ferf_testkit::scratch::{Ran, Scratch};

const RECORD: &str = "record -q -e cpu-clock:u --call-graph unwind";

/// Holds the programs `first` and `second`, each of which works in a function of its own name.
///
/// Their code is the same unless `second` is to be `moved`.
fn twins(is_moved: bool) -> Option<Scratch> {
    ferf_testkit::may_record()?;
    let compiler = ferf_testkit::tool("cc")?;
    let scratch = Scratch::new();
    for name in ["first", "second"] {
        let padding = if is_moved && name == "second" { "void pad(void) { x = x * x % 77; }" } else { "" };
        let source = format!(
            "#include <time.h>\nvolatile long x; {padding}
             __attribute__((noinline)) void {name}_work(void) {{ for (int i = 0; i < 1000000; i++) x += i; }}
             int main(void) {{ while (clock() < CLOCKS_PER_SEC / 10) {name}_work(); }}"
        );
        scratch.write(&format!("{name}.c"), source);
        let id = "-Wl,--build-id=0x00112233445566778899aabbccddeeff00112233";
        scratch.run(&compiler, &format!("-O1 -g {id} {name}.c -o {name}")).ok();
    }
    Some(scratch)
}

/// Each program that has named samples in a `_work` function, with that function.
#[track_caller]
fn work_in(ran: Ran) -> Vec<String> {
    let text = ran.ok();
    let pairs = text.lines().filter_map(|line| {
        let words = Vec::from_iter(line.split_whitespace());
        words.last()?.ends_with("_work").then(|| format!("{} {}", words[0], words[words.len() - 1]))
    });
    BTreeSet::from_iter(pairs).into_iter().collect()
}

fn script(scratch: &Scratch, recording: &str) -> Ran {
    scratch.ferf(&format!("script -G -F comm,ip,sym -i {recording}"))
}

fn remove(scratch: &Scratch, names: &str) {
    scratch.run("rm", &format!("-r {names}")).ok();
}

#[test]
fn the_cache_names_each_recording_even_when_the_programs_are_gone() {
    for is_moved in [false, true] {
        let Some(scratch) = twins(is_moved) else { return };
        scratch.ferf(&format!("{RECORD} -o first.data ./first")).ok();
        scratch.ferf(&format!("{RECORD} -o second.data ./second")).ok();
        for is_gone in [false, true] {
            if is_gone {
                remove(&scratch, "first second");
            }
            assert_eq!(work_in(script(&scratch, "second.data")), ["second second_work"]);
            assert_eq!(work_in(script(&scratch, "first.data")), ["first first_work"]);
        }
        scratch.ferf("archive second.data").ok();
        remove(&scratch, ".debug");
        assert_eq!(work_in(script(&scratch, "second.data.tar.zst")), ["second second_work"]);
    }
}

#[test]
fn perf_reads_the_recording_and_uses_the_cache() {
    let (Some(scratch), Some(perf)) = (twins(true), ferf_testkit::perf()) else { return };
    scratch.ferf(&format!("{RECORD} -o first.data ./first")).ok();
    scratch.ferf(&format!("{RECORD} -o second.data ./second")).ok();
    let listed = format!("00112233445566778899aabbccddeeff00112233 {}\n", scratch.path("first").display());
    assert!(scratch.run(&perf, "buildid-list -i first.data").ok().contains(&listed));
    remove(&scratch, "first second");
    assert_eq!(work_in(scratch.run(&perf, "script -G -F comm,ip,sym -i first.data")), ["first first_work"]);
}

#[test]
fn a_program_that_is_rebuilt_in_place_does_not_rename_an_earlier_run() {
    let Some(scratch) = twins(false) else { return };
    for name in ["first", "second"] {
        scratch.run("cp", &format!("{name} app")).ok();
        scratch.ferf(&format!("{RECORD} -o {name}.data ./app")).ok();
    }
    assert_eq!(work_in(script(&scratch, "first.data")), ["app first_work"]);
    assert_eq!(work_in(script(&scratch, "second.data")), ["app second_work"]);

    remove(&scratch, ".debug");
    let unnamed = script(&scratch, "first.data");
    unnamed.assert_said(&["app has the recorded build id, but is another binary"]);
    assert!(work_in(unnamed).is_empty());
}

#[test]
fn a_stripped_copy_is_no_twin() {
    let (Some(scratch), Some(strip)) = (twins(false), ferf_testkit::tool("strip")) else { return };
    scratch.ferf(&format!("{RECORD} -o first.data ./first")).ok();
    scratch.run(&strip, "first -o stripped").ok();
    scratch.run(&strip, "--strip-debug first -o lean").ok();
    for name in ["stripped", "lean"] {
        scratch.ferf(&format!("{RECORD} -o {name}.data ./{name}")).ok();
        assert_eq!(work_in(script(&scratch, &format!("{name}.data"))), [format!("{name} first_work")]);
        assert!(scratch.ferf(&format!("script -G -F ip,srcline -i {name}.data")).ok().contains("first.c:"));
    }
}

#[test]
fn a_bundle_keeps_both_twins_of_one_run_with_their_debug_files() {
    let (Some(scratch), Some(objcopy)) = (twins(false), ferf_testkit::tool("objcopy")) else { return };
    for name in ["first", "second"] {
        scratch.run(&objcopy, &format!("--only-keep-debug {name} {name}.debug")).ok();
        scratch.run(&objcopy, &format!("--strip-debug --add-gnu-debuglink={name}.debug {name}")).ok();
    }
    scratch.write("both.sh", "./first; ./second; rm first second");
    scratch.ferf(&format!("{RECORD} -N --bundle -o both sh both.sh")).ok();
    remove(&scratch, "first.debug second.debug");
    scratch.ferf("archive both").ok();
    for recording in ["both", "both.tar.zst"] {
        assert_eq!(work_in(script(&scratch, recording)), ["first first_work", "second second_work"]);
        let lines = scratch.ferf(&format!("script -G -c second -F ip,srcline -i {recording}")).ok();
        assert!(lines.contains("second.c:") && !lines.contains("first.c:"), "{lines}");
    }
}

#[test]
fn twins_under_one_name_in_one_run_have_no_names() {
    let Some(scratch) = twins(false) else { return };
    scratch.write("both.sh", "cp first app; ./app; cp second app; ./app");
    scratch.ferf(&format!("{RECORD} --bundle -o both sh both.sh")).ok();
    let unnamed = script(&scratch, "both");
    unnamed.assert_said(&["several different binaries have the build id of"]);
    assert!(work_in(unnamed).is_empty());
}

#[test]
fn the_unwinder_walks_a_twin_by_its_own_tables() {
    let Some(scratch) = twins(false) else { return };
    scratch.ferf(&format!("{RECORD} -o first.data ./first")).ok();
    // Its function has a frame, which the first one's tables know nothing of.
    let source = fs::read_to_string(scratch.path("second.c")).unwrap();
    scratch.write("second.c", source.replace("{ for (", "{ volatile char room[900]; room[0] = 0; for ("));
    let id = "-Wl,--build-id=0x00112233445566778899aabbccddeeff00112233";
    scratch.run("cc", &format!("-O1 {id} second.c -o second")).ok();
    scratch.ferf(&format!("{RECORD} -o second.data ./second")).ok();
    let folded = scratch.ferf("export -i second.data --format folded -").ok();
    let stacks = Vec::from_iter(folded.lines().filter(|line| line.contains("second_work")));
    assert!(!stacks.is_empty() && stacks.iter().all(|line| line.contains(";main;second_work")), "{folded}");
}

#[test]
fn perfs_recordings_and_cache_are_told_apart_by_their_paths() {
    let (Some(scratch), Some(perf)) = (twins(false), ferf_testkit::perf()) else { return };
    scratch.write("both.sh", "./first; ./second");
    scratch.run(&perf, "record -q --no-buildid-mmap -e cpu-clock:u -o both.data sh both.sh").ok();
    let both = ["first first_work", "second second_work"];
    assert_eq!(work_in(script(&scratch, "both.data")), both);
    remove(&scratch, "first second");
    assert_eq!(work_in(script(&scratch, "both.data")), both);
    scratch.ferf("archive both.data").ok();
    remove(&scratch, ".debug");
    assert_eq!(work_in(script(&scratch, "both.data.tar.zst")), both);
}

#[test]
fn without_a_fingerprint_a_deleted_program_is_not_named_after_one_of_its_twins() {
    let Some(scratch) = twins(false) else { return };
    scratch.ferf(&format!("{RECORD} -o first.data ./first")).ok();
    scratch.ferf(&format!("{RECORD} -o second.data ./second")).ok();
    scratch.ferf(&format!("{RECORD} --no-buildid -o bare.data ./second")).ok();
    assert_eq!(work_in(script(&scratch, "bare.data")), ["second second_work"]);
    remove(&scratch, "second");
    assert!(work_in(script(&scratch, "bare.data")).is_empty());
}
