//! Stacks of real programs, against perf and against the truth.

mod aarch64;
mod recorded;
mod symbols;
mod twins;

use ferf_testkit::script::Excuse::*;
use ferf_testkit::script::{Comparison, assert_same_script};
use recorded::{Recorded, Sample, known_path, samples};

const TRUE_PATH: &str = "main outer middle* leaf";
const WITH_LINES: &str = "-F +srcline --full-source-path";

/// Every unwound stack is a beginning of the true path, and most are all of it.
fn check_truth(recorded: &Recorded) {
    let paths: Vec<(String, Sample)> =
        samples(&recorded.by_ferf("")).into_iter().map(|each| (known_path(&each), each)).collect();
    for (path, sample) in &paths {
        assert!(TRUE_PATH.starts_with(path), "{}: {path}\n{}", recorded.build, sample.join("\n"));
    }
    let whole = paths.iter().filter(|(path, _)| path == TRUE_PATH).count();
    assert!(whole >= 10 && 2 * whole > paths.len(), "{}: {whole} of {}", recorded.build, paths.len());
}

/// `perf_unwinds` is false where the code's address differs from its file offset by another amount than
/// the first segment's does, which perf's unwinder does not allow for.
fn check(build: &str, perf_unwinds: bool) {
    let Some(recorded) = Recorded::new(build, "dwarf,16384") else { return };
    check_truth(&recorded);
    if perf_unwinds {
        compare(&recorded, true);
    }
    recorded.record("fp");
    compare(&recorded, false);
}

/// With frame pointers, perf takes a caller's line and inlined functions from the instruction after its call.
fn compare(recorded: &Recorded, is_unwound: bool) {
    for options in ["", &format!("--no-inline {WITH_LINES}"), WITH_LINES]
        .into_iter()
        .filter(|_| is_unwound)
        .chain(["--no-inline"])
    {
        let (mut pairs, mut whole) = (recorded.by_both(options), 0);
        // Go's runtime switches stacks, and there neither unwinder can be right.
        pairs.retain(|(_, ferf)| !is_unwound || !known_path(ferf).is_empty());
        // With both inlines and lines, frames such as `_start` soon make perf give up on the whole program.
        pairs.truncate(if options == WITH_LINES { 15 } else { usize::MAX });
        let mut comparison = Comparison::excusing(&[(Stub, 5), (Boundary, 5)]);
        for (perf, ferf) in &pairs {
            // perf's unwinder stops early in an epilogue.
            let ferf_so_far = if is_unwound { &ferf[..perf.len().min(ferf.len())] } else { ferf };
            // perf has no file for a call whose callee was declared in none.
            let agree = |(perf, ferf): (&String, &String)| {
                comparison.compare(perf, ferf).is_ok() || perf.starts_with("  ??:0") && ferf.starts_with("  ")
            };
            let is_same = perf.len() == ferf_so_far.len() && perf.iter().zip(ferf_so_far).all(agree);
            assert!(
                is_same,
                "{} {options}\nperf:\n{}\nferf:\n{}",
                recorded.build,
                perf.join("\n"),
                ferf.join("\n")
            );
            whole += usize::from(perf.len() == ferf.len());
        }
        assert!(2 * whole > pairs.len(), "{}: {whole} of {}", recorded.build, pairs.len());
    }
}

#[test]
fn c_from_gcc() {
    check("gcc -g -O0 @known.c -o app", true);
    check("gcc -g -O2 @known.c -o app", true);
    check("gcc -gdwarf-4 -O2 -static @known.c -o app", true);
    check("gcc -g -O0 -fuse-ld=lld @known.c -o app", false);
    check("gcc -g -O0 -fuse-ld=mold -static @known.c -o app", false);
}

#[test]
fn c_from_clang() {
    check("clang -g -O2 @known.c -o app", true);
    check("clang -g -O0 -static @known.c -o app", true);
    check("clang -g -O0 -fuse-ld=lld -static @known.c -o app", false);
    check("clang -g -O2 -fuse-ld=mold @known.c -o app", false);
}

#[test]
fn cxx() {
    check("g++ -g -O2 @known.cpp -o app", true);
    check("clang++ -g -O2 -fuse-ld=lld -static @known.cpp -o app", false);
}

#[test]
fn rust() {
    check("rustc -g -O -Ccodegen-units=1 -Clink-arg=-fuse-ld=bfd @known.rs -o app", true);
    check("rustc -g -Copt-level=1 -Ccodegen-units=1 -Clink-arg=-fuse-ld=lld @known.rs -o app", false);
}

#[test]
fn go() {
    check("go build -o app @known.go", true);
}

/// A `--time` option for a run of samples, from the first in `leaf`, with few frames that have no line.
///
/// After 124 such frames perf finds no line for any address of the binary that it has not seen yet, and a
/// static C library supplies some in every sample.
fn times_before_perf_gives_up_on_lines(recorded: &Recorded) -> String {
    let all = samples(&recorded.by_ferf("-F time,ip,sym,srcline --ns"));
    let mut misses = 0;
    let times: Vec<&str> = all
        .iter()
        .skip_while(|sample| !known_path(sample).ends_with("leaf"))
        .take_while(|sample| {
            misses += sample.iter().filter(|line| line.starts_with("  app[")).count();
            misses <= 60
        })
        .map(|sample| sample[0].trim().trim_end_matches(':'))
        .collect();
    assert!(times.len() >= 5, "{times:?}");
    format!("--time {},{}", times[0], times[times.len() - 1])
}

#[test]
fn fields_and_options() {
    let Some(recorded) = Recorded::new("gcc -g -O2 -static -fno-omit-frame-pointer @known.c -o app", "fp")
    else {
        return;
    };
    let with_lines = times_before_perf_gives_up_on_lines(&recorded);
    for options in [
        "-F +srcline --max-stack 1",
        "-F +srccode --max-stack 1",
        "-F ip --no-inline",
        "-F ip,srcline --max-stack 1",
        "-F ip,dso,dsoff --no-inline",
        "-F ip,sym,srcline,srccode --no-inline --max-stack 1",
        "-G -F +srcline,+srccode --full-source-path",
        "--max-stack 2 --no-inline",
        "--stop-bt outer --no-inline",
    ] {
        let options = &format!("{options} {}", if options.contains("src") { &with_lines } else { "" });
        let expected = String::from_utf8(recorded.by_perf(options)).unwrap();
        for jobs in [1, 3] {
            let actual = String::from_utf8(recorded.by_ferf(&format!("{options} --jobs {jobs}"))).unwrap();
            assert_same_script(&expected, &actual, &[(Stub, 5), (Boundary, 5), (DroppedChain, 5)], options);
        }
    }
    let callers = String::from_utf8(recorded.by_ferf("-F ip,sym,srcline")).unwrap();
    // A sample in `middle` itself may well be on the line after its call.
    let lines = Vec::from_iter(callers.lines());
    let calls = lines.windows(4).filter(|lines| lines[0].ends_with(" leaf") && lines[2].ends_with(" middle"));
    let calls = Vec::from_iter(calls.map(|lines| lines[3]));
    assert!(!calls.is_empty() && calls.iter().all(|line| *line == "  known.c:22 (inlined)"), "{calls:?}");
    assert!(
        String::from_utf8_lossy(&recorded.by_ferf("-F +srccode"))
            .contains("\n|16           for (long i = 0;")
    );
}

/// In what lld links, the code's address is a page further from its file offset than the first segment's.
#[test]
fn what_lld_links_is_unwound() {
    let Some(recorded) = Recorded::new("gcc -g -O2 -fuse-ld=lld @known.c -o app", "dwarf") else { return };
    check_truth(&recorded);
    let by_perf = samples(&recorded.by_perf(""));
    let right = by_perf.iter().filter(|sample| known_path(sample) == TRUE_PATH).count();
    assert!(2 * right < by_perf.len(), "perf has been mended");
}

/// perf looks for a position-independent file's first 64 KB in the wrong place.
#[test]
fn a_small_program_has_inlined_frames_and_lines() {
    let Some(recorded) = Recorded::new("gcc -g -O2 -DUNPADDED @known.c -o app", "dwarf") else { return };
    check_truth(&recorded);
    let has_line = |text: Vec<u8>| String::from_utf8_lossy(&text).contains("\n  known.c:22 (inlined)\n");
    assert!(has_line(recorded.by_ferf("-F +srcline")));
    assert!(!has_line(recorded.by_perf("-F +srcline")), "perf has been mended");
}

/// perf looks a call's file up in the table of the unit that defines the callee, not of the caller's.
#[test]
fn a_call_inlined_across_units_has_its_own_file() {
    let build = "clang -g -O2 -flto -fuse-ld=lld -static -DELSEWHERE @known.c @elsewhere.c -o app";
    let Some(recorded) = Recorded::new(build, "dwarf") else { return };
    let text = String::from_utf8(recorded.by_ferf("-F ip,sym,srcline")).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    let sites: Vec<&str> =
        lines.windows(4).filter(|lines| lines[0].ends_with(" square")).map(|lines| lines[3]).collect();
    assert!(!sites.is_empty() && sites.iter().all(|site| *site == "  known.c:16"), "{sites:?}");
}

/// After 124 addresses in a row without a line, perf shows no more lines or inlined frames for that file.
#[test]
fn code_without_lines_does_not_cost_other_code_its_lines() {
    let build = "gcc -g -O2 -static -DLINELESS @known.c -o app";
    let Some(recorded) = Recorded::new(build, "") else { return };
    let text = String::from_utf8(recorded.by_ferf("-F ip,sym,srcline")).unwrap();
    let (before, after) = text.split_once(" leaf\n").unwrap();
    assert!(before.matches("\n  app[").count() > 124);
    assert!(after.starts_with("  known.c:") && !after.contains(" leaf\n  app["));
}

#[test]
fn the_summary_counts_chains_that_the_kernel_cut() {
    for (depth, is_cut) in [(100, false), (200, true)] {
        let Some(recorded) = Recorded::new(&format!("gcc -O0 -DRECURSION={depth} @known.c -o app"), "fp")
        else {
            return;
        };
        let summary = String::from_utf8(recorded.run_ferf("-v").stderr).unwrap();
        assert_eq!(summary.contains("by the kernel's limit on frames"), is_cut, "{summary}");
    }
}

#[test]
fn the_summary_says_what_is_missing_and_what_to_do() {
    let Some(recorded) = Recorded::new("gcc -O2 -s -DDEEP=20000 @known.c -o app", "dwarf,8192") else {
        return;
    };
    let summary = || String::from_utf8(recorded.run_ferf("-v").stderr).unwrap();
    assert!(
        summary().lines().any(|line| line.starts_with("  no symbols: ") && line.contains("/app")),
        "{}",
        summary()
    );
    assert!(
        summary().contains("%) by the 8192-byte stack copy; record with --call-graph unwind"),
        "{}",
        summary()
    );
    assert_eq!(recorded.run_ferf("").stderr, b"", "only a terminal gets advice");
    recorded.record("dwarf,40000");
    assert!(!summary().contains("stack copy"), "{}", summary());

    let Some(recorded) = Recorded::new("gcc -O2 -DDEEP=40000 -DUNTOUCHED @known.c -o app", "dwarf,65528")
    else {
        return;
    };
    let summary = String::from_utf8(recorded.run_ferf("-v").stderr).unwrap();
    assert!(summary.contains("%) at a stack page that was not in memory"), "{summary}");
    assert!(!summary.contains("no source lines"), "{summary}");
    let summary = String::from_utf8(recorded.run_ferf("-v -F +srcline").stderr).unwrap();
    assert!(summary.contains("\n  no source lines: "), "{summary}");

    let build = "gcc -O2 -fno-asynchronous-unwind-tables @known.c -o app";
    let Some(recorded) = Recorded::new(build, "dwarf") else { return };
    let summary = String::from_utf8(recorded.run_ferf("-v").stderr).unwrap();
    assert!(
        summary.lines().any(|line| line.contains("missing or wrong unwind data in") && line.contains("/app")),
        "{summary}"
    );
}

#[test]
fn a_missing_binary_keeps_its_frame() {
    let Some(recorded) = Recorded::new("gcc -g -O2 @known.c -o app", "dwarf") else { return };
    let all = samples(&recorded.by_ferf("--symfs /absent"));
    let in_app = all.iter().filter(|sample| sample.len() == 2 && sample[1].ends_with("/app)"));
    assert!(in_app.count() > 10 && all.iter().all(|sample| sample.len() > 1), "{all:?}");
}
