//! Traces from real hardware. Their binaries are not at hand, so they test packets, times and threads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::run::Scratch;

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
fn each_kind_of_output_is_perfs() {
    let (Some(perf), Some(files), scratch) = (ferf_testkit::perf(), files(), Scratch::new()) else { return };
    for file in files {
        for options in [
            "",
            "--itrace=bxwpe -F +flags,+ipc,+insnlen",
            "--itrace=i10usgle",
            "--itrace=qibpe",
            "--itrace=qqie",
            "--call-trace",
            "--insn-trace",
            "--itrace=e --show-task-events --show-mmap-events --show-switch-events",
            "-D",
        ] {
            let text = scratch
                .same(&perf, &format!("script --kallsyms /dev/null -f -i {} {options}", file.display()));
            assert!(!text.is_empty());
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
