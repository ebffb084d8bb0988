//! Traces from real hardware. Their binaries are not at hand, so they test packets, times and threads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ferf_testkit::scratch::Scratch;

use super::compare::{alike, greatest_time_difference};

fn files() -> Option<[PathBuf; 3]> {
    let corpus = ferf_testkit::corpus()?;
    let names = [
        "quipper/perf.data.intel_pt-4.14",
        "quipper/perf.data.piped.intel_pt-4.14",
        "memgaze/ubench-500k_O3.data",
    ];
    Some(names.map(|name| corpus.join(name)))
}

#[test]
fn what_needs_no_code_is_perfs() {
    let (Some(perf), Some(files), scratch) = (ferf_testkit::perf(), files(), Scratch::new()) else { return };
    for file in files {
        let line = |options: &str| format!("script --kallsyms /dev/null -f -i {} {options}", file.display());
        assert!(!scratch.same(&perf, &line("-D")).is_empty());
        // In a pipe, perf forgets a thread's name before its last switch.
        let switches = if file.to_string_lossy().contains("piped") { "" } else { "--show-switch-events" };
        let sideband = &format!("--itrace=qw --show-task-events --show-mmap-events {switches}");
        for options in ["--itrace=qibxwpe", "--itrace=qbxwp -F +flags,+ipc", "--itrace=qqie", sideband] {
            assert!(!alike(&scratch, &perf, &line(options)).is_empty());
        }
        let timed = line("--itrace=qiw --ns");
        let times = [scratch.ferf(&timed).ok(), scratch.run(&perf, &timed).ok()];
        // The MTC packets of these are 333 ns to 417 ns apart.
        assert!(greatest_time_difference(times) <= 1000);
    }
}

/// Nearly all code is missing, so these are mostly errors, and where to go on after one is ferf's own choice.
#[test]
fn each_view_shows_every_psb_and_is_the_same_for_any_jobs() {
    let (Some(perf), Some(files), scratch) = (ferf_testkit::perf(), files(), Scratch::new()) else { return };
    for file in files {
        let line = |options: &str| format!("script --kallsyms /dev/null -f -i {} {options}", file.display());
        let count = |text: &str| ["psb offs", "payload"].map(|word| text.matches(word).count());
        let expected = count(&scratch.run(&perf, &line("")).ok());
        for options in [
            "",
            "--itrace=bxwpe -F +flags,+ipc,+insnlen",
            "--itrace=i10usglwpe",
            "--call-trace",
            "--insn-trace --itrace=wpe",
            "--show-all-events",
        ] {
            let [one, seven] =
                [1, 7].map(|jobs| scratch.ferf(&line(&format!("{options} --jobs {jobs}"))).ok());
            assert!(one == seven, "{options}");
            assert!(options.starts_with("--insn") || count(&one) == expected, "{options}");
            assert_eq!(one.contains("code 5: Failed to get instruction"), expected[1] == 0, "{options}");
        }
    }
}

/// perf's dump, which lists every record, is the judge.
#[test]
fn every_side_band_record_is_shown_once() {
    let (Some(perf), Some(files), scratch) = (ferf_testkit::perf(), files(), Scratch::new()) else { return };
    let count = |text: &str, before: &str| {
        let mut counts = BTreeMap::new();
        for rest in text.split(&format!("{before}PERF_RECORD_")).skip(1) {
            let name: String =
                rest.chars().take_while(|&c| c.is_ascii_uppercase() || matches!(c, '_' | '2')).collect();
            *counts.entry(name).or_insert(0) += 1;
        }
        counts
    };
    for file in files {
        let input = format!("--kallsyms /dev/null -f -i {}", file.display());
        let mut expected = count(&scratch.run(&perf, &format!("script -D {input}")).ok(), "]: ");
        // These are samples, or the recorder's description of the recording.
        let own = [
            "SAMPLE",
            "ATTR",
            "FEATURE",
            "AUXTRACE",
            "ID_INDEX",
            "TIME_CONV",
            "THREAD_MAP",
            "CPU_MAP",
            "EVENT_",
            "FINISHED_INIT",
        ];
        expected.retain(|name, _| !own.iter().any(|own| name.starts_with(own)));
        let text = scratch.ferf(&format!("script --show-all-events {input}")).ok();
        assert_eq!(count(&text, ""), expected);
        assert!(expected["MMAP2"] > 3 && text.contains("psb offs"));
    }
}
