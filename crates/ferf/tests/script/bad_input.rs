//! Recordings that were cut short or damaged, and output that goes nowhere.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Random, Scratch};

use super::records::KERNEL_START;
use super::{forms, ordering};
use crate::FERF;

/// Twenty samples of 56 bytes.
fn samples() -> Recording {
    let mut r = Recording::new(&[Event::default()], false);
    for time in 1..=20 {
        r.sample(USER, at(7, time), 0x10, |f| f);
    }
    r
}

#[test]
fn a_recording_cut_anywhere_yields_every_whole_record_and_a_warning() {
    let (r, scratch) = (samples(), Scratch::new());
    let (file, pipe) = (r.file(), r.pipe());
    let mut unfinished = file.clone();
    unfinished[48..56].fill(0);
    for kept in (0..20 * 56).step_by(37) {
        let mut runs: Vec<Ran> = Vec::new();
        for whole in [&file, &unfinished] {
            scratch.write("perf.data", &whole[..r.data_offset() + kept]);
            runs.push(scratch.ferf("script"));
        }
        // A pipe that ends between two records looks complete.
        if kept % 56 != 0 {
            runs.push(scratch.ferf_fed("script", &pipe[..pipe.len() - 20 * 56 + kept]));
        }
        for ran in runs {
            ran.assert_said(&["warning", "cut short"]);
            assert_eq!(ran.ok().matches("cycles").count(), kept / 56);
        }
    }
}

#[test]
fn a_lost_tail_costs_no_record() {
    let (r, scratch) = (samples(), Scratch::new());
    let end = r.data_offset() + 20 * 56;
    let mut zeroed = [&r.file()[..end], &[0; 4096]].concat();
    zeroed[48..56].fill(0);
    for bytes in [r.file()[..end + 20].to_vec(), r.file()[..r.file().len() - 1].to_vec(), zeroed] {
        scratch.write("perf.data", bytes);
        let ran = scratch.ferf("script");
        ran.assert_said(&["perf.data was cut short"]);
        assert_eq!(ran.ok().lines().count(), 20);
    }
}

#[test]
fn compressed_records_cut_short_yield_what_decompresses() {
    let (packed, scratch) = (samples().compressed(83, 100), Scratch::new());
    let kept = packed.data_offset() + packed.records[..5].concat().len() + 9;
    scratch.write("perf.data", &packed.file()[..kept]);
    let ran = scratch.ferf("script");
    ran.assert_said(&["cut short"]);
    assert_eq!(ran.ok().lines().count(), 500 / 56);
}

#[test]
fn damage_is_reported_with_its_offset_after_all_that_came_before() {
    type Damage = fn(&mut Recording) -> &mut Recording;
    let cases: [(Damage, &str); 7] = [
        (|r| r.record(0, 0, |f| f), "impossible type 0"),
        (|r| r.record(9, 0, |f| f.u64(100)), "PERF_RECORD_SAMPLE"),
        (|r| r.record(9, 0, |f| f.words(&[100, 0, 0, 99_000, 0])), "PERF_RECORD_SAMPLE"),
        (|r| r.record(3, 0, |f| f.u32(1)), "not a multiple of 8"),
        (|r| r.sideband(16, 0, at(7, 99), |f| f.u64(7).u64(u64::MAX)), "PERF_RECORD_NAMESPACES"),
        (|r| r.record(83, 0, |f| f.u64(8).raw(b"not zstd")), "do not decompress"),
        (|r| r.record(71, 0, |f| f.words(&[u64::MAX, 0, 0, 0, 0])), "over the limit"),
    ];
    for (damage, cause) in cases {
        let mut r = samples();
        let offset = format!("perf.data: at offset {:#x}", r.data_offset() + 20 * 56);
        for jobs in [1, 4] {
            let ran = Scratch::with(damage(&mut r)).ferf(&format!("script --jobs {jobs}"));
            ran.assert_failed(255, &[&offset, cause]);
            assert_eq!(ran.stdout.lines().count(), 20, "{cause}");
            r.records.pop();
        }
    }
}

#[test]
fn a_record_that_overruns_the_data_is_damage_not_a_short_file() {
    let mut r = samples();
    r.records[19][6] = 64;
    Scratch::with(&r)
        .ferf("script")
        .assert_failed(255, &[&format!("{:#x}", r.data_offset() + 19 * 56), "the data ends at"]);
}

#[test]
fn records_of_a_newer_kind_are_skipped_with_a_warning() {
    let ran = Scratch::with(samples().record(99, 0, |f| f.u64(1))).ferf("script");
    ran.assert_said(&["type 99"]);
    assert_eq!(ran.ok().lines().count(), 20);
}

#[test]
fn what_is_no_recording_is_named_as_such() {
    let scratch = Scratch::new();
    scratch.ferf("script").assert_failed(255, &["perf.data", "No such file", "-i"]);
    scratch.ferf("script -i .").assert_failed(255, &["no file named `data`"]);
    scratch.ferf_fed("script", &samples().file()).assert_failed(255, &["record -o -"]);
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"some text, not a recording", "PERFILE2"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0", "decompress"),
    ] {
        scratch.write("perf.data", bytes);
        scratch.ferf("script").assert_failed(255, &["perf.data", cause]);
    }
}

#[test]
fn no_mutation_makes_it_crash() {
    let (scratch, random) = (Scratch::new(), &mut Random(11));
    let history = ordering::history(1, 40);
    let seeds =
        [history.file(), history.pipe(), history.compressed(83, 500).file(), forms::story(true).file()];
    let lines = ["script --header -I --show-all-events", "script -D", "evlist -v", "buildid-list"];
    for round in 0..480 {
        let mut bytes = seeds[round % seeds.len()].clone();
        for _ in 0..=random.below(4) {
            let at = random.below(bytes.len() as u64 - 8) as usize;
            match random.below(3) {
                0 => bytes[at] ^= 1 << random.below(8),
                1 => bytes[at] = random.below(256) as u8,
                _ => bytes[at & !7..][..8].fill(0xff),
            }
        }
        scratch.write("perf.data", bytes);
        let ran = scratch.ferf(lines[round / seeds.len() % lines.len()]);
        assert!(matches!(ran.status, Some(0 | 255)), "round {round}: {}", ran.stderr);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_although_input_is_still_open() {
    use std::io::Write;
    let scratch = Scratch::new();
    let mut command = scratch.command(FERF, "script -i -");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let mut stdin = child.stdin.take().unwrap();
    // Enough to outlast any other test's child that holds a copy of the pipe for a moment.
    let _ = stdin.write_all(&ordering::history(1, 60_000).pipe());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), output.stderr.len()), (Some(13), 0));
}

#[test]
fn a_full_disk_is_an_error() {
    let scratch = Scratch::with(&samples());
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    Ran::from(scratch.command(FERF, "script").stdout(full).output().unwrap())
        .assert_failed(1, &["No space left"]);
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_an_error() {
    use std::io::Read;
    let scratch = Scratch::with(&ordering::history(1, 200_000));
    let mut child = scratch
        .command(FERF, "script --jobs 1")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 1]).unwrap();
    scratch.write("perf.data", "");
    Ran::from(child.wait_with_output().unwrap()).assert_failed(255, &["shrank"]);
}

#[test]
fn what_an_option_names_may_be_a_pipe_a_device_or_the_wrong_file() {
    let mut r = samples();
    r.kernel_mmap([KERNEL_START, 0x1000, KERNEL_START], "[kernel.kallsyms]_text");
    r.sample(KERNEL, at(7, 30), KERNEL_START + 0x20, |f| f);
    let scratch = Scratch::with(&r);
    scratch.run("mkfifo", "fifo").ok();
    scratch.write("vmlinuz", "MZ, and then a compressed kernel");
    scratch.ferf("script --vmlinux fifo").assert_said(&["cannot use fifo", "regular file"]);
    scratch.ferf("script --vmlinux vmlinuz").assert_said(&["cannot use vmlinuz", "not an ELF file"]);
    scratch.write("empty", "");
    scratch.ferf("script --kallsyms empty").assert_said(&["cannot use empty: it is empty"]);
    scratch.ferf("script -c file:///dev/zero").assert_failed(129, &["/dev/zero", "not text"]);

    let list = format!("{KERNEL_START:x} T _text\n{:x} T from_a_pipe\n", KERNEL_START + 0x10);
    let fifo = scratch.path("fifo");
    let writer = std::thread::spawn(move || std::fs::write(fifo, list).unwrap());
    assert!(scratch.ferf("script --kallsyms fifo").ok().contains(" from_a_pipe+0x10 "));
    writer.join().unwrap();
}

#[test]
fn one_file_of_a_directory_is_read_with_a_warning() {
    let scratch = Scratch::new();
    samples().write_directory(&scratch.path("out"), 1);
    assert_eq!(scratch.ferf("script -i out").stderr, "");
    scratch.ferf("script -i out/data").assert_said(&["only part of a recording", "data.0"]);
}
