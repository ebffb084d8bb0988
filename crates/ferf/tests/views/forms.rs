//! A recording is read in one of several ways, by its form and the number of threads. All give the same.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Scratch, squeezed};

use crate::export::recordings::busy_machine;

const CGROUP: u64 = 1 << 21;

/// The lines that are no comments.
fn figures(text: String) -> Vec<String> {
    squeezed(&text).into_iter().filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
}

/// What the command prints of the plain file, after checking that it prints that of the other forms too.
#[track_caller]
fn agreed(recording: &Recording, line: &str) -> Vec<String> {
    let (scratch, compressed) = (Scratch::with(recording), recording.compressed(83, 30_000));
    scratch.write("compressed", compressed.file());
    let expected = figures(scratch.ferf(&format!("{line} --jobs 1")).ok());
    for jobs in [1, 2, 5] {
        let line = format!("{line} --jobs {jobs} -i");
        for (form, ran) in [
            ("plain", scratch.ferf(&format!("{line} perf.data"))),
            ("compressed", scratch.ferf(&format!("{line} compressed"))),
            ("piped", scratch.ferf_fed(&format!("{line} -"), &recording.pipe())),
            ("piped and compressed", scratch.ferf_fed(&format!("{line} -"), &compressed.pipe())),
        ] {
            assert!(figures(ran.ok()) == expected, "{form}: {line}");
        }
    }
    expected
}

#[test]
fn a_recording_of_many_chunks_reads_alike_in_every_form() {
    let recording = busy_machine(2, 30_000);
    assert!(recording.file().len() > 2 << 20);
    let samples = recording.records.iter().filter(|record| record[0] == 9).count();
    assert_eq!(agreed(&recording, "script -G -F comm,tid,time,ip,dso -F -sym").len(), samples);
    let count = |line: &String| line.split(' ').nth(1).unwrap().parse::<usize>().unwrap();
    let report = agreed(&recording, "report --stdio -n --no-children -g none --sort comm,dso");
    assert_eq!(report.iter().map(count).sum::<usize>(), samples);
}

#[test]
fn records_are_counted_alike_with_and_without_the_timeline() {
    let recording = busy_machine(3, 30_000);
    let scratch = Scratch::with(&recording);
    let counts = |text: String| {
        let without_share = |line: String| line.split(" (").next().unwrap().to_owned();
        let is_of_kernel =
            |line: &String| ["SAMPLE", "COMM", "FORK", "EXIT", "MMAP2"].iter().any(|k| line.starts_with(k));
        Vec::from_iter(figures(text).into_iter().filter(is_of_kernel).map(without_share))
    };
    let of_file = counts(scratch.ferf("report --stats").ok());
    let samples = recording.records.iter().filter(|record| record[0] == 9).count();
    assert!(of_file.contains(&format!("SAMPLE events: {samples}")), "{of_file:?}");
    assert_eq!(counts(scratch.ferf_fed("report --stats -i -", &recording.pipe()).ok()), of_file);
}

#[test]
fn a_sample_has_the_name_that_its_cgroup_had_then() {
    let mut r = Recording::new(&[Event { fields: CGROUP, ..Event::default() }], false);
    r.comm(at(7, 1), "app");
    for (time, id, name, samples) in [(10, 5, "/web", 3), (20, 6, "/batch", 1)] {
        r.sideband(19, 0, at(7, time), |f| f.u64(id).name(name));
        for sample in 1..=samples {
            r.sample(USER, at(7, time + sample), 0x1000, |f| f.u64(id));
        }
    }
    assert_eq!(agreed(&r, "report --stdio --sort cgroup"), ["75.00% /web", "25.00% /batch"]);
}

#[test]
fn a_firefox_track_has_each_stack_once_under_all_its_names() {
    let mut r = Recording::new(&[Event::default()], false);
    for (time, name) in [(10, "before"), (20, "after")] {
        r.sideband(3, 0, at(7, time), |f| f.i32(7).i32(7).name(name));
        r.sample(USER, at(7, time + 1), 0x1000, |f| f);
    }
    let text = Scratch::with(&r).ferf("export --format firefox -").ok();
    let file: serde_json::Value = serde_json::from_str(&text).unwrap();
    let [track] = &file["threads"].as_array().unwrap()[..] else { panic!("{text}") };
    assert_eq!(track["name"], "after");
    assert_eq!(track["samples"]["stack"], serde_json::json!([0, 0]));
    assert_eq!(track["stackTable"]["length"], 1);
}
