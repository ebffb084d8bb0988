//! The same report as perf prints.

use std::path::Path;

use ferf_testkit::assert_same_text;
use ferf_testkit::report::comparable;
use ferf_testkit::scratch::{Scratch, with_named_vdso};

use super::profiles::busy_machine;

/// perf takes every address of a chain for a frame, and so does ferf with `--keep-unmapped`.
#[track_caller]
fn same_once(scratch: &Scratch, perf: &Path, line: &str, mask: impl Fn(String) -> String) -> String {
    let expected = with_named_vdso(&mask(scratch.run(perf, line).ok()), "(");
    let actual = scratch.ferf(&format!("{line} --keep-unmapped")).ok();
    assert_same_text(comparable(&expected).as_bytes(), comparable(&mask(actual.clone())).as_bytes(), line);
    actual
}

/// Mends perf's `[H]` for a user's address in no mapping, and its `0x016` for a width in `mem report -D`.
pub fn without_mistakes(text: String) -> String {
    let mend = |word: &str| match word.strip_prefix("0x016").and_then(|rest| rest.strip_suffix(' ')) {
        Some(digits) => format!("0x{digits:0>16} "),
        None => word.replace("[H]", "[.]"),
    };
    text.split_inclusive(' ').map(mend).collect()
}

/// For any number of threads.
#[track_caller]
pub fn same(scratch: &Scratch, perf: &Path, line: &str) -> String {
    let text = same_once(scratch, perf, line, without_mistakes);
    for jobs in [1, 5] {
        assert_same_text(
            text.as_bytes(),
            scratch.ferf(&format!("{line} --keep-unmapped --jobs {jobs}")).ok().as_bytes(),
            line,
        );
    }
    text
}

fn compare(has_switches: bool, options: &[&str]) {
    let (Some(perf), Some((scratch, _))) = (ferf_testkit::perf(), busy_machine(has_switches)) else { return };
    for options in options {
        let text =
            same(&scratch, &perf, &format!("report --stdio --no-inline --kallsyms kallsyms {options}"));
        assert!(
            text.lines().filter(|line| !line.starts_with('#') && !line.is_empty()).count() > 1,
            "{options}"
        );
    }
}

#[test]
fn call_trees_in_every_shape() {
    compare(
        false,
        &[
            "",
            "--no-children",
            "-g",
            "-G --no-children",
            "-g callee",
            "-g none",
            "-g fractal",
            "-g fractal,15,callee --no-children",
            "-g flat,1",
            "-g folded,0,count --no-children",
            "-g graph,0,2,period",
            "-g address --no-children",
            "--max-stack 2 --no-children",
            "--percent-limit 4",
            "-p ^sys_ -x",
            "--no-children --ignore-callees do_syscall",
        ],
    );
}

#[test]
fn keys_and_columns() {
    compare(
        false,
        &[
            "-s comm",
            "-s dso,sym",
            "--no-children -s symbol",
            "--no-children -s pid,cpu",
            "--no-children -s tgid,socket -g none",
            "--no-children -s +cpu -F +period",
            "--no-children -s comm_nodigit,symoff -g none",
            "--no-children -s addr,symbol_size -g none",
            "--no-children -s srcline -g none",
            "--no-children -s time --time-quantum 100us --ns",
            "-s parent",
            "-F overhead,sample,dso",
            "-n --show-total-period --show-cpu-utilization",
            "-w 9,0,5,8,12 -g none",
            "-t ;",
            "-q --no-children",
            "--group",
            "--group --no-children -g none -n",
        ],
    );
}

#[test]
fn filters() {
    compare(
        false,
        &[
            "-c worker7",
            "-c app,worker7 --percentage relative",
            "--dsos app --no-children",
            "-S sys_read,do_syscall",
            "--pid 10",
            "--tid 11,30",
            "-C 1-2",
            "--time 50%/2",
            "-U",
            "--switch-on instructions",
        ],
    );
}

#[test]
fn branches() {
    compare(false, &["-b"]);
    // perf counts a sample only if its oldest branch is shown, and ferf if any is. `-q` leaves the count out.
    compare(false, &["-b -U -q"]);
    let (Some(perf), Some((scratch, _))) = (ferf_testkit::perf(), busy_machine(false)) else { return };
    // Under `addr_from`, perf marks user code with the level of the sample.
    for keys in ["dso_to,addr_from", "addr_from,dso,srcline_to -n"] {
        let line = format!("report --stdio --no-inline --kallsyms kallsyms -b -s {keys}");
        same_once(&scratch, &perf, &line, |text| without_mistakes(text).replace("[k]", "[.]"));
    }
}

#[test]
fn latency_where_threads_run_side_by_side() {
    compare(true, &["", "--no-children --latency", "--no-children -s parallelism"]);
}

#[test]
fn hierarchies() {
    compare(
        false,
        &[
            "-H --no-children -g none",
            "-H --no-children -g none -n -s pid,sym --percent-limit 3",
            "-H --no-children -g none --group -c app",
        ],
    );
    let Some((scratch, _)) = busy_machine(false) else { return };
    let text = scratch.ferf("report -H --kallsyms kallsyms").ok();
    assert!(text.contains("---sys_read") && !text.contains("Children"));
}

#[test]
fn a_dump() {
    let (Some(perf), Some((scratch, _))) = (ferf_testkit::perf(), busy_machine(false)) else { return };
    same(&scratch, &perf, "report -D --kallsyms kallsyms");
}

#[test]
fn a_pipe() {
    let (Some(perf), Some((scratch, recording))) = (ferf_testkit::perf(), busy_machine(false)) else {
        return;
    };
    scratch.write("pipe", recording.pipe());
    let line = "report --stdio --no-inline --kallsyms kallsyms -i";
    let text = same(&scratch, &perf, &format!("{line} pipe"));
    assert_eq!(scratch.ferf_fed(&format!("{line} - --keep-unmapped"), &recording.pipe()).ok(), text);
}

#[test]
fn tracepoints_and_their_fields() {
    let (Some(perf), Some(())) = (ferf_testkit::perf(), ferf_testkit::root()) else { return };
    let scratch = Scratch::new();
    scratch.write("naps", "for i in 1 2 3 4; do sleep 0.01; done");
    scratch.run(&perf, "record -q --no-bpf-event -o perf.data -e sched:sched_switch sh naps").ok();
    for options in ["", "-s comm,trace", "-s next_comm,prev_pid", "-s switch.prev_pid/raw"] {
        assert!(same(&scratch, &perf, &format!("report --stdio {options}")).contains('%'));
    }
}

/// Those that perf refuses or cannot tell the CPUs of, those in which it names the vdso from this machine's,
/// and hardware traces, which have their own tests.
const PASSED_OVER: [&str; 7] =
    ["3.14-3.8", "features-4.16", "hw_and_sw-3.4", "piped.target", "intel_pt", "ubench", "LICENSE"];

fn compare_corpus(options: &str, passed_over: &[&str]) {
    let (Some(perf), Some(corpus)) = (ferf_testkit::perf(), ferf_testkit::corpus()) else { return };
    let folders = corpus.read_dir().unwrap().filter_map(|entry| entry.unwrap().path().read_dir().ok());
    let mut files =
        Vec::from_iter(folders.flatten().map(|entry| entry.unwrap().path().display().to_string()));
    files.retain(|file| !PASSED_OVER.iter().chain(passed_over).any(|name| file.contains(name)));
    assert!(files.len() > 25);
    let scratch = Scratch::new();
    for file in files {
        let line = format!("report --stdio --kallsyms /dev/null --symfs none {options} -f -i {file}");
        // See `a_slow_branch_has_a_positive_count_of_cycles`, and `throttled_samples_count_as_lost`.
        let lost = if file.ends_with("throttle-3.8") { "Lost Samples: 64\n" } else { "Lost Samples: 0\n" };
        same_once(&scratch, &perf, &line, |text| {
            without_mistakes(text).replace("-23395", "42141 ").replace("Lost Samples: 0\n", lost)
        });
    }
}

#[test]
fn the_corpus_by_default() {
    // perf fits a column to each thread's last name, and cuts an earlier one that is longer.
    // It also lists a branch once for each process that has it at another address. For `fibo`, see below.
    compare_corpus("", &["hybrid_topology", "sleep.compressed", "callgraph_and_branch", "fibo"]);
}

#[test]
fn the_corpus_in_other_modes() {
    // See `a_missing_binary_keeps_its_frame`.
    compare_corpus("--no-branch-stack --no-children -n -s pid,dso,sym", &["hybrid_topology", "fibo"]);
    // perf prints nothing for a compressed pipe.
    compare_corpus("--stats", &["compressed2.pipe"]);
    // These two name a PMU; see `pmus_have_the_recordings_names`.
    compare_corpus("--header-only", &["perf-kernel.data", "branch_stack_hw_index"]);
}
