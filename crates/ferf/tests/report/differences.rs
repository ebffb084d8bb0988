//! Where the report departs from perf's on purpose, and what it does with bad input.

use std::path::Path;
use std::process::Command;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch, squeezed};

use super::profiles::{BRANCH_STACK, function, kernel_sample, new_recording, with_kernel};

fn with_stacks() -> Event {
    Event { fields: CALLCHAIN, ..Event::default() }
}

fn lines(scratch: &Scratch, options: &str) -> Vec<String> {
    squeezed(&scratch.ferf(&format!("report -q --kallsyms kallsyms {options}")).ok())
}

#[test]
fn each_function_has_one_line_among_stray_addresses() {
    let (mut r, random) = (new_recording(&[with_stacks()]), &mut Random(1));
    let strays = Vec::from_iter((0..40).map(|_| random.below(1 << 30) << 34));
    for time in 0..400 {
        r.sample(KERNEL, at(7, time), function(0), |f| {
            f.counted(&[CONTEXT_KERNEL, function(0), CONTEXT_USER, strays[time as usize % 40]])
        });
    }
    let scratch = with_kernel(&r, &["leaf"]);
    assert_eq!(
        lines(&scratch, "-g none -s sym"),
        ["100.00% 100.00% [k] leaf", "100.00% 0.00% [.] [cut short]"]
    );
    let lines = lines(&scratch, "-g none -s sym --keep-unmapped");
    assert_eq!(lines[0], "100.00% 100.00% [k] leaf");
    assert!(lines.len() == 41 && lines[1..].iter().all(|line| line.starts_with("2.50% 0.00%")), "{lines:?}");
}

#[test]
fn an_inlined_function_has_one_line_and_keeps_its_name() {
    let (Some(gcc), Some(nm)) = (ferf_testkit::tool("gcc"), ferf_testkit::tool("nm")) else { return };
    let scratch = Scratch::new();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/script/stacks/programs/known.c");
    ferf_testkit::stdout_of(
        Command::new(gcc).args(["-g", "-O1", "-static", "-o"]).arg(scratch.path("app")).arg(source),
    );
    let symbols = scratch.run(nm, "-S app").ok();
    let outer = Vec::from_iter(symbols.lines().find(|line| line.ends_with(" outer")).unwrap().split(' '));
    let [start, size] = [outer[0], outer[1]].map(|number| u64::from_str_radix(number, 16).unwrap());

    // Two processes of one name, each with a sample at every byte of `outer`.
    let mut r = Recording::new(&[with_stacks()], false);
    for pid in [7, 8] {
        r.comm(at(pid, 1), "app").mmap(
            at(pid, 1),
            [0x40_0000, 0x8_0000, 0],
            scratch.path("app").to_str().unwrap(),
        );
        (start..start + size)
            .for_each(|ip| _ = r.sample(USER, at(pid, 2), ip, |f| f.counted(&[CONTEXT_USER, ip])));
    }
    scratch.write("perf.data", r.file());
    let inlined = scratch.ferf("script -F ip,sym").ok().matches("middle (inlined)").count();
    assert!(inlined > 0);
    let share = format!("{:.2}%", 100.0 * inlined as f64 / (2 * size) as f64);
    let expected = [
        "100.00% 100.00% app app [.] outer".to_owned(),
        format!("{share} 0.00% app app [.] middle (inlined)"),
    ];
    assert_eq!(squeezed(&scratch.ferf("report -q -g none").ok()), expected);
}

#[test]
fn a_thread_that_is_named_late_keeps_its_symbols() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 1, &[0, 1]);
    r.comm(at(7, 2), "late").comm(at(8, 2), "late");
    kernel_sample(&mut r, at(8, 3), 1, &[0, 1]);
    let lines = lines(&with_kernel(&r, &["leaf", "root"]), "--no-children -g folded");
    assert_eq!(lines, ["100.00% late [kernel.kallsyms] [k] leaf", "100.00% leaf;root"]);
}

#[test]
fn the_rest_of_a_fractal_tree_is_counted_too() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 3, &[0]);
    kernel_sample(&mut r, at(7, 2), 1, &[0, 1]);
    let scratch = with_kernel(&r, &["leaf", "root"]);
    assert_eq!(lines(&scratch, "--no-children -g fractal,count")[4..], ["|--1--root", "--1--[...]"]);
}

#[test]
fn callers_count_once_whatever_the_keys() {
    let mut r =
        new_recording(&[with_stacks(), Event { name: "instructions", config: 1, ..Event::default() }]);
    kernel_sample(&mut r, at(7, 300_000), 1, &[0, 1, 1]);
    r.sample(KERNEL, At { event: 1, ..at(7, 300_001) }, function(2), |f| f);
    let expected = [
        "100.00% 100.00% 0.300000 [k] leaf",
        "100.00% 0.00% 0.300000 [k] root",
        "100.00% 100.00% 0.300000 [k] alone",
    ];
    assert_eq!(lines(&with_kernel(&r, &["leaf", "root", "alone"]), "-g none -s time,sym"), expected);
}

#[test]
fn filters_of_symbols_and_callees_hold_in_every_mode() {
    let mut r = new_recording(&[with_stacks(), Event { name: "instructions", config: 1, ..with_stacks() }]);
    (0..2).for_each(|event| kernel_sample(&mut r, At { event, ..at(7, 1) }, 1, &[0, 1, 2]));
    let scratch = with_kernel(&r, &["leaf", "middle", "root"]);
    assert_eq!(lines(&scratch, "-g none -s sym idd"), ["100.00% 0.00% [k] middle"; 2]);
    let absorbed = lines(&scratch, "--no-children -g folded,caller -s sym --ignore-callees middle");
    assert_eq!(absorbed[..2], ["100.00% [k] middle", "100.00% root;middle"]);
}

#[test]
fn functions_without_lines_stay_apart_in_a_tree_by_line() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 3, &[0, 1]);
    kernel_sample(&mut r, at(7, 2), 1, &[0, 2]);
    let lines = lines(&with_kernel(&r, &["leaf", "one", "other"]), "--no-children -g folded,srcline");
    assert_eq!(lines[1..], ["75.00% leaf ??:0;one ??:0", "25.00% leaf ??:0;other ??:0"]);
}

#[test]
fn equal_branches_have_one_order() {
    let mut r = new_recording(&[with_stacks()]);
    r.mmap(at(7, 1), [0x2000, 0x1000, 0], "/made-up/first").mmap(
        at(7, 1),
        [0x1000, 0x1000, 0],
        "/made-up/second",
    );
    for caller in [0x1010, 0x2020] {
        r.sample(KERNEL, at(7, 2), function(0), |f| {
            f.counted(&[CONTEXT_KERNEL, function(0), CONTEXT_USER, caller])
        });
    }
    assert_eq!(
        lines(&with_kernel(&r, &["leaf"]), "--no-children -g folded")[1..],
        ["50.00% leaf;0x20", "50.00% leaf;0x10"]
    );
}

#[test]
fn a_slow_branch_has_a_positive_count_of_cycles() {
    let mut r = new_recording(&[Event { fields: BRANCH_STACK, branch_filter: 8, ..Event::default() }]);
    for prediction in [1, 2, 0, 1] {
        r.sample(KERNEL, at(7, 1), function(0), |f| {
            f.u64(1).words(&[function(0), function(0)]).bit_fields(&[(2, prediction), (2, 0), (16, 42_141)])
        });
    }
    let lines = lines(&with_kernel(&r, &["loop"]), "-b -s cycles,mispredict");
    assert_eq!(lines, ["50.00% 42141 Y", "25.00% 42141 N/A", "25.00% 42141 N"]);
}

#[test]
fn each_branch_counts_for_its_own_kind() {
    let mut r = new_recording(&[Event { fields: BRANCH_STACK, branch_filter: 8, ..Event::default() }]);
    for kind in [4, 6, 6, 6] {
        r.sample(KERNEL, at(7, 1), function(0), |f| {
            f.u64(1).words(&[function(0); 2]).bit_fields(&[(20, 0), (4, kind)])
        });
    }
    assert!(lines(&with_kernel(&r, &["loop"]), "-b").ends_with(&["CALL: 25.0%".into(), "RET: 75.0%".into()]));
}

#[test]
fn a_separator_cuts_no_line_short() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 1, &[0]);
    let lines = lines(&with_kernel(&r, &["a|b"]), "-g none -t |||||");
    assert_eq!(lines, ["100.00%||||| 100.00%|||||:7 |||||[kernel.kallsyms]|||||[k] a.b"]);
}

#[test]
fn a_recording_without_samples_says_why_that_may_be() {
    let mut r = new_recording(&[Event::default()]);
    Scratch::with(&r).ferf("report").assert_failed(0, &["perf.data data has no samples", "ended too soon"]);
    r.sideband(13, 0, at(7, 1), |f| f.u64(6));
    Scratch::with(&r).ferf("report").assert_failed(0, &["no samples", "all lost"]);
    r.sample(KERNEL, at(7, 2), function(0), |f| f);
    Scratch::with(&r).ferf("report -C 5").assert_failed(0, &["no samples", "-C"]);
}

#[test]
fn what_a_recording_lacks_is_a_failure_with_a_way_out() {
    let scratch = Scratch::with(&new_recording(&[Event::default()]));
    for (options, way_out) in [
        ("-g", "record with -g"),
        ("-s parent", "record with -g"),
        ("-b", "record with -b"),
        ("--mem-mode", "ferf mem record"),
        ("--latency", "--switch-events"),
    ] {
        scratch.ferf(&format!("report {options}")).assert_failed(255, &["perf.data", way_out]);
    }
    for (options, cause) in [
        ("-s nonsense", "`nonsense` is unknown"),
        ("-s dso_from", "needs a recording with branch stacks"),
        ("-F type", "`type` is not supported"),
        ("-g branch", "`branch` is not supported"),
        ("-t .", "other than `.`"),
        ("-p (", "option `-p`"),
        ("-T", "(--threads) is not supported"),
    ] {
        scratch.ferf(&format!("report {options}")).assert_failed(129, &[cause]);
    }
}

#[test]
fn what_comes_before_damage_is_reported() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 1, &[0]);
    let scratch = with_kernel(&r, &["leaf"]);
    scratch.write("cut", r.file().split_last().unwrap().1);
    let ran = scratch.ferf("report --kallsyms kallsyms -i cut");
    ran.assert_failed(255, &["cut was cut short"]);
    assert!(ran.stdout.contains("[k] leaf"));

    r.record(0, 0, |f| f.u64(0));
    let ran = with_kernel(&r, &["leaf"]).ferf("report --kallsyms kallsyms");
    ran.assert_failed(255, &["perf.data", "impossible type"]);
    assert!(ran.stdout.contains("[k] leaf"));
}

#[test]
fn equal_shares_go_by_their_keys() {
    let mut r = new_recording(&[with_stacks()]);
    r.comm(at(7, 1), "b").comm(at(8, 1), "a");
    for (time, (pid, function)) in (2..).zip([(7, 1), (8, 1), (7, 0), (8, 0)]) {
        kernel_sample(&mut r, at(pid, time), 1, &[function]);
    }
    let lines = lines(&with_kernel(&r, &["low", "high"]), "--no-children -g none -s comm,sym");
    assert_eq!(
        lines,
        ["a [k] high", "a [k] low", "b [k] high", "b [k] low"].map(|keys| format!("25.00% {keys}"))
    );
}

#[test]
fn a_limit_keeps_the_innermost_frames() {
    let mut r = new_recording(&[with_stacks()]);
    kernel_sample(&mut r, at(7, 1), 1, &[0, 1, 2]);
    let scratch = with_kernel(&r, &["leaf", "middle", "root"]);
    assert_eq!(
        lines(&scratch, "--no-children -g folded,caller --max-stack 2")[1],
        "100.00% [cut short];middle;leaf"
    );
}
