//! Folded stacks beside inferno's, pprof files in Go's `pprof`, and Firefox Profiler files.

use std::collections::BTreeMap;
use std::path::Path;

use ferf_testkit::app::*;
use ferf_testkit::scratch::{Random, Scratch, squeezed};
use ferf_testkit::views::firefox_stacks;
use ferf_testkit::{assert_same_text, tool};

#[track_caller]
pub fn assert_folds_as_inferno(scratch: &Scratch, perf: &Path, inferno: &Path, options: &str) {
    let [expected, actual] = both_foldings(scratch, perf, inferno, options);
    assert_same_text(expected.as_bytes(), actual.as_bytes(), options);
}

#[track_caller]
fn both_foldings(scratch: &Scratch, perf: &Path, inferno: &Path, options: &str) -> [String; 2] {
    scratch.write("script.txt", scratch.run(perf, &format!("script {options}")).ok());
    let expected = scratch.run(inferno, "script.txt").ok();
    assert!(expected.lines().count() > 0);
    let actual = scratch.ferf(&format!("export {options} --keep-unmapped --format folded -")).ok();
    [expected, actual]
}

#[test]
fn folded_stacks_are_infernos() {
    let (Some(perf), Some(inferno)) = (ferf_testkit::perf(), tool("inferno-collapse-perf")) else { return };
    let functions = [
        "go",
        "go1",
        "go.cold",
        "go(int, char)",
        "go(long)",
        "a::(anonymous namespace)::b(int)",
        "std::function<void (int)>::swap(int)",
        "net/http.(*Client).Do",
        "Ljava/util/Map;::get",
        "<[u8; 4] as Debug>::fmt",
        "JS:*run /srv/app.js:1:2",
        "?",
    ];
    let mut script = Script::new(&[counter("cycles:P", 1234)]);
    let mut random = Random(7);
    for time in 0..3000 {
        let at = thread(random.below(3) as i32, time);
        if time % 50 == 0 {
            let name = ["java", "Web Content", "Worker 12", "kworker/0:1", "app"][random.below(5) as usize];
            script.recording.sideband(3, 0, at, |f| f.i32(at.pid).i32(at.tid).name(name));
        }
        let mut stack = Vec::from_iter((0..=random.below(3)).map(|_| functions[random.below(12) as usize]));
        stack.extend(["sys_read", "copy_page"].iter().take(random.below(3) as usize));
        script.sample(at, &stack.join("|"));
    }
    assert_folds_as_inferno(&script.scratch(), &perf, &inferno, NAMES);
}

#[test]
fn folded_stacks_keep_what_inferno_loses() {
    let mut script = Script::new(&[counter("cycles", 1)]);
    for name in ["(anonymous namespace)::helper(int)", "Ptr::operator->() const", "Less::operator()(int)"] {
        script.sample(thread(0, 1), &format!("main|{name}"));
    }
    script.recording.sample(ferf_testkit::recording::USER, thread(0, 2), 0x40_0104, |f| f.counted(&[]));
    let folded = script.scratch().ferf(&format!("export {NAMES} --format folded -")).ok();
    let expected = [
        "app;(anonymous namespace)::helper 1",
        "app;main;(anonymous namespace)::helper 1",
        "app;main;Less::operator() 1",
        "app;main;Ptr::operator-> 1",
    ];
    assert_eq!(Vec::from_iter(folded.lines()), expected);
}

#[test]
fn folded_stacks_of_other_machines_are_infernos() {
    let (Some(perf), Some(inferno)) = (ferf_testkit::perf(), tool("inferno-collapse-perf")) else { return };
    let Some(corpus) = ferf_testkit::corpus() else { return };
    for name in ["perf.data.callgraph-3.8", "perf.data.singleprocess-3.8"] {
        let path = corpus.join("quipper").join(name);
        let options = format!("-f --kallsyms /dev/null -i {}", path.display());
        // perf forgets the name of a thread that has exited, and so the first frames can differ.
        let [expected, actual] = both_foldings(&Scratch::new(), &perf, &inferno, &options).map(|folded| {
            let mut sums = BTreeMap::<String, u64>::new();
            for (stack, period) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
                let frames = stack.split_once(';').map_or("", |stack| stack.1);
                *sums.entry(frames.to_owned()).or_default() += period.parse::<u64>().unwrap();
            }
            format!("{sums:#?}")
        });
        assert_same_text(expected.as_bytes(), actual.as_bytes(), name);
    }
}

#[test]
fn gos_pprof_shows_the_same_totals() {
    let Some(go) = tool("go") else { return };
    let scratch = one_second().scratch();
    scratch.ferf(&format!("export {NAMES} --format pprof out.pb.gz")).ok();
    let top = |options| squeezed(&scratch.run(&go, &format!("tool pprof -top {options} out.pb.gz")).ok());
    let has = |lines: &[String], expected: &[&str]| {
        for line in expected {
            assert!(lines.iter().any(|shown| shown.ends_with(line)), "no `{line}` in {lines:#?}");
        }
    };
    let time = top("-unit=ms");
    has(&time, &["Type: cpu-clock", "100% of 1000ms total", "550ms 55.00% 55.00% 550ms 55.00% malloc"]);
    has(
        &time,
        &["600ms 60.00% main", "400ms 40.00% parse", "200ms 20.00% copy_page", "50ms 5.00% [cut short]"],
    );
    has(&time, &["File: app"]);
    has(&top("-sample_index=samples"), &["100% of 1000 total"]);
    has(&top("-sample_index=page-faults"), &["14 100% 100% 14 100% load"]);
    has(&top("-unit=ms -tagfocus=thread=worker"), &["40.00% of 1000ms total"]);
}

#[test]
fn a_firefox_profile_weighs_samples_by_their_periods() {
    let mut script = Script::new(&[counter("page-faults", 1)]);
    for (time, (period, name)) in (1..).zip([(10, "few"), (10, "few"), (980, "many")]) {
        script.recording.events[0].period = period;
        script.sample(thread(0, time), name);
    }
    let stacks = firefox_stacks(&script.scratch(), "");
    let share = stacks["app;many"] as f64 / stacks.values().sum::<u64>() as f64;
    assert!((share - 0.98).abs() < 0.005, "{stacks:?}");
}

#[test]
fn a_firefox_profile_has_every_sample_in_its_thread() {
    let owned = |pairs: &[(&str, u64)]| {
        BTreeMap::from_iter(pairs.iter().map(|&(stack, weight)| (stack.to_owned(), weight)))
    };
    let expected = [
        ("app;main;load;sys_read;copy_page", 200),
        ("app;main;parse", 100),
        ("app;main;parse;malloc", 300),
        ("worker;[cut short];memcpy", 50),
        ("worker;work;draw", 100),
        ("worker;work;draw;malloc", 250),
    ];
    assert_eq!(firefox_stacks(&one_second().scratch(), ""), owned(&expected));
    let expected = [("app;[waiting for a CPU]", 50), ("app;[waiting]", 200), ("app;main;work", 150)];
    assert_eq!(firefox_stacks(&super::wall::sleeper(false, true).scratch(), "--wall"), owned(&expected));
}
