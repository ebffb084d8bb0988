//! `--call-graph unwind`, on a program whose true stack is known.

use ferf_testkit::place::{Place, text};
use ferf_testkit::script::Excuse::*;

/// The functions of each stack that has `bottom` for its leaf.
fn stacks(place: &Place) -> Vec<Vec<String>> {
    let printed = place.ferf("script --no-inline -F ip,sym -i out");
    let stack = |lines: &str| {
        lines.lines().filter_map(|line| Some(line.split_whitespace().nth(1)?.to_owned())).collect()
    };
    printed
        .split("\n\n")
        .map(stack)
        .filter(|stack: &Vec<_>| stack.first().is_some_and(|leaf| leaf == "bottom"))
        .collect()
}

#[track_caller]
fn assert_reach_main(stacks: &[Vec<String>], depth: usize) {
    let expected = [vec!["bottom"], vec!["descend"; depth], vec!["main"]].concat();
    let right = stacks
        .iter()
        .filter(|stack| stack.len() > expected.len() && stack[..expected.len()] == expected)
        .count();
    assert!(
        stacks.len() > 50 && right * 100 >= stacks.len() * 99,
        "{right} of {}: {:?}",
        stacks.len(),
        stacks.first()
    );
}

#[test]
fn forty_kilobytes_without_frame_pointers_reach_the_root() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    place.compile("deep.c", "-O1 -fomit-frame-pointer -Wl,--build-id -o deep");
    // The ring holds the whole run, so no delay of the recorder can lose a sample.
    let told =
        text(&place.attempt("record -F 999 --call-graph unwind -o out sh -c './deep 40 400; true'").stderr);
    assert!(told.contains("to their root") && !told.contains("lost"), "{told}");
    let stacks = stacks(&place);
    assert_reach_main(&stacks, 40);
    assert!(
        stacks.iter().filter(|stack| stack.last().unwrap() == "_start").count() * 100 >= stacks.len() * 99
    );

    let script = "script --no-inline -i out";
    ferf_testkit::script::assert_same_script(
        &place.run(&perf, script),
        &place.ferf(script),
        &[(Stub, 5), (Boundary, 2)],
        "perf reads it",
    );
    let pages = ferf_testkit::ring_pages(4096);
    place.run(
        &perf,
        &format!("record -q --no-bpf-event -B -m {pages} -F 999 --call-graph dwarf --user-callchains -o dwarf ./deep 40 400"),
    );
    let size = |name| place.path(name).metadata().unwrap().len();
    assert!(size("out") * 10 < size("dwarf"), "{} and {}", size("out"), size("dwarf"));
}

#[test]
fn frame_pointers_go_on_where_the_copy_ends() {
    let Some(place) = Place::new() else { return };
    place.compile("deep.c", "-O1 -fno-omit-frame-pointer -o deep");
    for mode in ["unwind", "unwind,4096"] {
        place.ferf(&format!("record -q -F 999 --call-graph {mode} -o out ./deep 100 300"));
        assert_reach_main(&stacks(&place), 100);
    }
}

#[test]
fn other_fields_and_events_are_kept() {
    let Some(place) = Place::with_tracepoints() else { return };
    place.compile("deep.c", "-O1 -fomit-frame-pointer -o deep");
    let runner = place.start(place.path("deep"), "5 300000");
    let events = "-e task-clock,sched:sched_stat_runtime/call-graph=no/";
    let line = format!(
        "record -q -z -F 999 --call-graph unwind --user-regs=sp -Isp {events} -o out -p {}",
        runner.0.id()
    );
    place.ferf(&format!("{line} ./spin 1000"));
    assert_reach_main(&stacks(&place), 5);
    assert!(place.ferf("script -i out").contains("comm=deep"));
    let registers = place.ferf("script -G -F sw:ip,sym,uregs,iregs -F trace: -i out");
    let line = registers.lines().find(|line| line.contains(" bottom")).unwrap();
    let stack_pointers: Vec<_> =
        line.split_whitespace().filter(|word| word.to_uppercase().starts_with("SP:")).collect();
    assert!(stack_pointers.len() == 2 && stack_pointers[0] == stack_pointers[1], "{line}");
}
