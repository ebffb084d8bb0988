//! `-o FILE.svg`.

use ferf_testkit::app::*;
use ferf_testkit::recording::At;
use ferf_testkit::views::{draw, share};

#[test]
fn each_frame_has_its_share() {
    let scratch = one_second().scratch();
    let mut tips = draw(&scratch, NAMES);
    tips.sort();
    let expected = [
        "[cut short]: 50.00 ms, 5.00%",
        "all: 1.00 s, 100.00%",
        "app: 600.00 ms, 60.00%",
        "copy_page: 200.00 ms, 20.00%",
        "draw: 350.00 ms, 35.00%",
        "load: 200.00 ms, 20.00%",
        "main: 600.00 ms, 60.00%",
        "malloc: 250.00 ms, 25.00%",
        "malloc: 300.00 ms, 30.00%",
        "memcpy: 50.00 ms, 5.00%",
        "parse: 400.00 ms, 40.00%",
        "sys_read: 200.00 ms, 20.00%",
        "work: 350.00 ms, 35.00%",
        "worker: 400.00 ms, 40.00%",
    ];
    assert_eq!(tips, expected);
    scratch.ferf("flamegraph -o out.svg").assert_said(&[
        "only cpu-clock is shown",
        "page-faults",
        "wrote out.svg",
    ]);
    assert!(draw(&scratch, &format!("{NAMES} -e page-faults")).contains(&"load: 14, 100.00%".into()));
    assert_eq!(share(&draw(&scratch, &format!("{NAMES} -c worker")), "draw"), 87.5);
}

#[test]
fn the_core_types_of_a_hybrid_cpu_are_one() {
    let mut script = Script::new(&[counter("cpu_atom/cycles/P", 1000), counter("cpu_core/cycles/P", 3000)]);
    script.sample(thread(0, 1), "main|slow").sample(At { event: 1, ..thread(0, 2) }, "main|fast");
    let scratch = script.scratch();
    let tips = draw(&scratch, NAMES);
    assert_eq!([share(&tips, "main"), share(&tips, "slow"), share(&tips, "fast")], [100.0, 25.0, 75.0]);
    assert_eq!(share(&draw(&scratch, &format!("{NAMES} -e cpu_atom/cycles/")), "slow"), 100.0);
}

#[test]
fn a_stack_is_cut_short_at_the_limit_or_where_its_chain_breaks() {
    let mut script = Script::new(&[clock()]);
    let deep = |frames| vec!["again"; frames].join("|");
    script.run(0, 0..1, &deep(127)).run(0, 1..3, "?|leaf");
    script.run(0, 3..6, &deep(126)).run(0, 6..10, "?|?|__libc_start_call_main|main|?|?|leaf");
    let scratch = script.scratch();
    let tips = draw(&scratch, NAMES);
    assert_eq!([share(&tips, "[cut short]"), share(&tips, "[unknown]")], [30.0, 40.0]);
    assert_eq!(share(&draw(&scratch, &format!("{NAMES} --max-stack 100")), "[cut short]"), 60.0);
}

#[test]
fn a_difference_gives_each_frame_its_earlier_cost() {
    let before = one_second();
    let mut after = before.again();
    after.recording.comm(thread(0, 0), "app2");
    after.run(0, 0..600, "main|parse|malloc").run(0, 600..700, "main|fresh").run(1, 700..750, "work|draw");
    let scratch = after.scratch();
    scratch.write("old.data", before.recording.file());
    let tips = draw(&scratch, &format!("{NAMES} --diff old.data perf.data"));
    for tip in [
        "all: 750.00 ms, 100.00%; was 1.00 s",
        "app → app2: 700.00 ms, 93.33%; was 600.00 ms",
        "malloc: 600.00 ms, 80.00%; was 300.00 ms",
        "fresh: 100.00 ms, 13.33%; was 0 ns",
        "draw: 50.00 ms, 6.67%; was 350.00 ms",
    ] {
        assert!(tips.contains(&tip.into()), "no `{tip}` in {tips:#?}");
    }

    let mut other = Script::new(&[counter("instructions", 1)]);
    scratch.write("other.data", other.run(0, 0..1, "main").recording.file());
    scratch.ferf("flamegraph --diff other.data").assert_failed(255, &["no event in common", "instructions"]);
}

#[test]
fn the_output_is_the_same_for_any_number_of_jobs_and_from_a_pipe() {
    let mut script = Script::new(&[clock()]);
    let mut random = ferf_testkit::scratch::Random(1);
    for time in 0..20_000 {
        let stack = Vec::from_iter((0..=random.below(6)).map(|_| format!("f{}", random.below(9))));
        script.sample(thread(random.below(3) as i32, time), &stack.join("|"));
    }
    let scratch = script.scratch();
    let line = format!("flamegraph {NAMES} --title same -o -");
    let expected = scratch.ferf(&format!("{line} --jobs 1")).ok();
    assert!(scratch.ferf(&format!("{line} --jobs 7")).ok() == expected);
    assert!(scratch.ferf_fed(&line, &script.recording.pipe()).ok() == expected);
}
