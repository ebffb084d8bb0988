//! Real recordings from other machines, against perf.

use std::path::{Path, PathBuf};

use ferf_testkit::scratch::{Scratch, with_vdso_last};
use ferf_testkit::script::Excuse::*;
use ferf_testkit::script::Excuses;

const HARDWARE_TRACES: [&str; 2] = ["intel_pt", "ubench"];
pub const REFUSED_BY_PERF: [&str; 2] = ["armv7.perf_3.14-3.8", "piped.header_features-4.16"];
/// Pipes that do not say how many CPUs there were. See `differences::cpus_that_this_machine_lacks_are_kept`.
const WITHOUT_CPU_COUNT: [&str; 2] = ["piped.hw_and_sw-3.4", "piped.target.throttled-3.4"];
/// perf names these recordings' loader from the file that this machine has at that path.
const WITHOUT_BUILD_IDS: &str = "piped.header_fea";

fn is_one_of(file: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| file.to_string_lossy().contains(name))
}

pub fn recordings() -> Option<Vec<PathBuf>> {
    let folders = ferf_testkit::corpus()?
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir());
    let files = folders.flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let mut files: Vec<PathBuf> = files.filter(|file| !file.ends_with("LICENSE")).collect();
    files.sort();
    assert!(files.len() > 40);
    Some(files)
}

/// Hides the words in which `docs/reference/differences.md` says that perf consults this machine.
fn masked(text: String) -> String {
    let words: Vec<&str> = text.split_inclusive([' ', '\n', '/']).collect();
    let mut out = String::new();
    for (index, word) in words.iter().enumerate() {
        let (next, two_before) = (words.get(index + 1).unwrap_or(&""), words[index.saturating_sub(2)]);
        if next.starts_with("([vdso])") {
            out += "SYMBOL ";
        } else if matches!(two_before, "= " | "type: ")
            && word.starts_with('(')
            && word.ends_with("), ")
            && words[index - 1].len() < 4
        {
            out += if word.contains("PERF_") { word } else { "(PMU), " };
        } else {
            out += word;
        }
    }
    ferf_testkit::scratch::with_named_vdso(&out, "")
}

fn compare_all(line: &str, passed_over: &[&str]) {
    compare_all_after(line, passed_over, &[], masked);
}

fn compare_all_after(line: &str, passed_over: &[&str], excuses: Excuses, mask: fn(String) -> String) {
    let (Some(perf), Some(files)) = (ferf_testkit::perf(), recordings()) else { return };
    let scratch = Scratch::new().excusing(excuses);
    for file in files
        .iter()
        .filter(|file| !is_one_of(file, &[&HARDWARE_TRACES, &REFUSED_BY_PERF, passed_over].concat()))
    {
        scratch.same_after(&perf, &format!("{line} -f -i {}", file.display()), mask);
    }
}

#[test]
fn default_output() {
    // See `a_missing_binary_keeps_its_frame`.
    compare_all_after(
        "script --kallsyms /dev/null --max-stack 1024",
        &[&WITHOUT_CPU_COUNT[..], &["fibo", WITHOUT_BUILD_IDS]].concat(),
        &[(ExitedThread, 73)],
        masked,
    );
}

#[test]
fn sideband_events() {
    let flags = ["task", "mmap", "switch", "namespace", "cgroup", "lost", "bpf"]
        .map(|kind| format!("--show-{kind}-events"));
    compare_all_after(
        &format!("script --kallsyms /dev/null -F -cpu,+pid,+misc --ns -G {}", flags.join(" ")),
        &[WITHOUT_BUILD_IDS],
        &[(ExitedThread, 411)],
        masked,
    );
}

#[test]
fn branch_stacks_in_the_order_of_the_file() {
    compare_all("script --kallsyms /dev/null -F tid,time,brstack,dso -G --show-round-events", &[]);
}

#[test]
fn headers() {
    compare_all("script --kallsyms /dev/null --header -I -F tid -G", &["weight_struct"]);
    compare_all("script --header-only", &[]);
}

#[test]
fn dumps() {
    compare_all_after(
        "script --kallsyms /dev/null -D -F tid -G",
        &WITHOUT_CPU_COUNT,
        &[(ExitedThread, 66)],
        masked,
    );
}

#[test]
fn events_and_build_ids() {
    for line in ["evlist -v", "evlist -g", "evlist -F --trace-fields"] {
        compare_all(line, &["no_attr_ids"]);
    }
    compare_all_after("buildid-list", &["compressed2.pipe"], &[], |text| with_vdso_last(masked(text)));
}

#[test]
fn hardware_traces_can_be_passed_over() {
    let (Some(perf), Some(files)) = (ferf_testkit::perf(), recordings()) else { return };
    let scratch = Scratch::new();
    for file in files.iter().filter(|file| is_one_of(file, &HARDWARE_TRACES)) {
        let line = format!(
            "script --kallsyms /dev/null -F comm,tid,time --show-mmap-events -f -i {}",
            file.display()
        );
        // perf loses its place when it skips a trace in a pipe.
        if !is_one_of(file, &["piped"]) {
            scratch.same(&perf, &format!("{line} --no-itrace"));
        }
    }
}
