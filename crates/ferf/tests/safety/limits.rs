//! Small files that ask for much memory are refused, and real ones that compress well are not.

use std::io::Write;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Scratch};

use crate::FERF;

const COMPRESSED: u32 = 81;
const READERS: [&str; 4] =
    ["report --stdio", "script -F time", "flamegraph -o out.html", "export --format folded -"];

/// Runs ferf with 400 MB for its data.
fn in_little_memory(scratch: &Scratch, line: &str) -> Ran {
    let script = format!("ulimit -d 400000; exec {FERF} {line}");
    scratch.command("sh", "-c").arg(script).output().unwrap().into()
}

/// A recording without rounds whose compressed records hold `start` and then `repeated`, so many times.
fn packed(start: &[u8], repeated: &[u8], times: usize) -> Recording {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.write_all(start).unwrap();
    (0..times).for_each(|_| encoder.write_all(repeated).unwrap());
    let mut recording = Recording::new(&[Event::default()], false).compressed(COMPRESSED, 1);
    for piece in encoder.finish().unwrap().chunks(60_000) {
        recording.record(COMPRESSED, 0, |f| f.raw(piece));
    }
    recording
}

fn sample_with(padding: usize) -> Vec<u8> {
    let mut recording = Recording::new(&[Event::default()], false);
    recording.sample(USER, at(7, 1), 0x1000, |f| f.raw(&vec![0; padding]));
    recording.records.concat()
}

#[test]
fn millions_of_records_in_a_few_kilobytes_are_refused() {
    let recording = packed(&[], &sample_with(0).repeat(1000), 8000);
    let scratch = Scratch::with(&recording);
    assert!(recording.file().len() < 60_000);
    for reader in READERS {
        in_little_memory(&scratch, reader)
            .assert_failed(255, &["perf.data", "records, which no real", "inject"]);
    }
    scratch.write("pipe", recording.pipe());
    in_little_memory(&scratch, "report --stdio -i - < pipe").assert_failed(255, &["which no real"]);
}

#[test]
fn the_copy_that_a_refusal_suggests_is_read() {
    let scratch = Scratch::with(&packed(&[], &sample_with(0).repeat(1000), 700));
    scratch.ferf("export --format folded -").assert_failed(255, &["`ferf inject -i FILE -o COPY`"]);
    scratch.ferf("inject -i perf.data -o copy").ok();
    assert!(scratch.ferf("export -i copy --format folded -").ok().ends_with(" 700000000\n"));
}

#[test]
fn a_trace_of_zeros_within_compressed_records_is_refused() {
    let mut start = Recording::new(&[Event::default()], false);
    start.record(71, 0, |f| f.words(&[1 << 30, 0, 0, 0, 0]));
    let scratch = Scratch::with(&packed(&start.records.concat(), &vec![0; 1 << 20], 1024));
    in_little_memory(&scratch, "report --stdio").assert_failed(255, &["perf.data", "held at once"]);
}

#[test]
fn a_real_recording_that_shrinks_thousands_of_times_is_read() {
    let (Some(perf), Some(compiler)) = (ferf_testkit::perf(), ferf_testkit::tool("cc")) else { return };
    let Some(()) = ferf_testkit::root() else { return };
    let scratch = Scratch::new();
    scratch.write("idle.c", "#include <unistd.h>\nint main(void) { ualarm(500000, 0); for (;;); }");
    scratch.run(&compiler, "-O1 idle.c -o idle").ok();
    // The alarm ends the program, and perf passes its signal on.
    scratch.run(
        &perf,
        "record -o perf.data -N -z9 --per-thread -T -m 512M -c 100000 -e cpu-clock:u --call-graph dwarf,65528 ./idle",
    );
    assert!(scratch.ferf("script -G -F ip,sym").ok().contains(" main\n"));
}

#[test]
fn events_that_go_on_being_declared_between_samples_are_refused() {
    let mut recording = Recording::new(&[Event::default()], false);
    // The pipe's first record declares its event: a header, an attribute and an id.
    let attribute = recording.pipe()[16 + 8..][..recording.attr_size].to_vec();
    for id in 1000..4000 {
        recording.sample(USER, at(7, 1), 0x1000, |f| f).record(64, 0, |f| f.raw(&attribute).u64(id));
    }
    let bytes = recording.pipe();
    Scratch::new().ferf_fed("script -i -", &bytes).assert_failed(255, &["events between its samples"]);
}

#[test]
fn a_bundle_that_would_fill_the_disk_is_refused() {
    let Some(tar) = ferf_testkit::tool("tar") else { return };
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("bundle")).unwrap();
    scratch.write("bundle/manifest", "ferf bundle 1\n");
    std::fs::File::create(scratch.path("data")).unwrap().set_len(1 << 30).unwrap();
    let mut packer =
        scratch.command(tar, "-c bundle/manifest data").stdout(std::process::Stdio::piped()).spawn().unwrap();
    scratch.write("large", zstd::encode_all(packer.stdout.take().unwrap(), 1).unwrap());
    assert!(packer.wait().unwrap().success());
    scratch.ferf("report -i large").assert_failed(255, &["large: the bundle unpacks to over", "tar -xf"]);
}

#[test]
fn a_section_of_debug_data_that_is_all_zeros_is_left_out() {
    let (Some(compiler), Some(objcopy)) = (ferf_testkit::tool("cc"), ferf_testkit::tool("objcopy")) else {
        return;
    };
    let scratch = Scratch::new();
    scratch.write("app.c", "int main(void) { return 0; }");
    scratch.run(&compiler, "-g app.c -o app").ok();
    std::fs::File::create(scratch.path("zeros")).unwrap().set_len(64 << 20).unwrap();
    scratch.run(&objcopy, "--update-section .debug_info=zeros app").ok();
    scratch.run(&objcopy, "--compress-debug-sections=zlib app").ok();
    let mut recording = Recording::new(&[Event::default()], false);
    recording.mmap(at(7, 1), [0x10_0000, 0x10_0000, 0], "/app");
    for offset in (0..0x2000).step_by(0x10) {
        recording.sample(USER, at(7, 2), 0x10_0000 + offset, |f| f);
    }
    scratch.write("perf.data", recording.file());
    let ran = scratch.ferf("script --symfs . -F ip,sym,srcline");
    ran.assert_said(&["its section .debug_info is left out", "--decompress-debug-sections"]);
    assert!(ran.ok().contains("_start"));
}
