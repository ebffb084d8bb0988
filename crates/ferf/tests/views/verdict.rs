//! The verdict says what its figures are of.

use ferf_testkit::app::{NAMES, Script, one_second, thread};
use ferf_testkit::scheduler::{Leaving, handover};
use ferf_testkit::scratch::{Scratch, squeezed};
use serde_json::{Value, json};

fn verdict(scratch: &Scratch, options: &str) -> Vec<String> {
    squeezed(&scratch.ferf(&format!("report --summary {NAMES} {options}")).ok())
}

#[test]
fn it_names_its_event_where_there_are_two() {
    let scratch = one_second().scratch();
    let expected =
        ["Measure cpu-clock (1000 samples)", "not shown: page-faults (2 samples); choose one with --event"];
    assert_eq!(verdict(&scratch, "")[1..3], expected);
    assert!(verdict(&scratch, "--event page-faults").contains(&"Functions 100.0% load (app.so)".to_owned()));
}

#[test]
fn its_elapsed_time_is_that_which_was_selected() {
    let scratch = handover().scratch();
    let only_waiting = "Elapsed 200.0 ms: 0% running, 0% waiting for a CPU, 100% asleep";
    assert_eq!(verdict(&scratch, "--tid 500 --time 1.2,1.4")[0], only_waiting);
    assert!(verdict(&one_second().scratch(), "--time 1.2,1.4")[0].starts_with("Elapsed 200.0 ms"));
}

#[test]
fn a_wait_has_its_waker_and_its_lengths() {
    let text = handover().scratch().ferf(&format!("report --json {NAMES}")).ok();
    let answer: Value = serde_json::from_str(&text).unwrap();
    let first = &answer["waits"][0];
    let sides = json!([first["stack"], first["waker"], first["count"]]);
    assert_eq!(sides, json!(["app: join < main", "worker: finish < work", 1]));
    for length in ["median_ns", "longest_ns"] {
        assert!((first[length].as_f64().unwrap() / 600e6 - 1.0).abs() < 0.02, "{first}");
    }
    assert_eq!(answer["doubt_codes"].as_array().unwrap().len(), answer["doubts"].as_array().unwrap().len());
}

#[test]
fn a_filter_that_leaves_no_wait_does_not_ask_for_another_recording() {
    let scratch = handover().scratch();
    let lines = verdict(&scratch, "--wall --tid 500 --dsos app.so");
    assert!(lines[0].contains("60% asleep"), "{lines:?}");
    assert!(!lines.concat().contains("waits have no stacks"), "{lines:?}");
}

#[test]
fn it_says_when_nothing_is_selected() {
    let scratch = handover().scratch();
    let summary = |options| scratch.ferf(&format!("report --summary {NAMES} {options}"));
    summary("--tid 1").assert_failed(255, &["none of the 1926 samples passes the filters"]);
    summary("-S absent").assert_failed(255, &["passes the filters"]);
    summary("--time 0.1,0.2").assert_failed(255, &["--time takes the times that `ferf script` prints"]);
    summary("--percentage absolute").assert_failed(129, &["--percentage absolute"]);
}

#[test]
fn it_tells_of_running_that_a_clock_of_user_code_missed() {
    const EXCLUDE_KERNEL: u64 = 1 << 5;
    for (sampled, is_doubted) in [(200, true), (950, false)] {
        let mut script = Script::scheduled();
        script.recording.events[0].flags |= EXCLUDE_KERNEL;
        script.enter(thread(0, 0)).run(0, 0..sampled, "main").leave(
            thread(0, 1000),
            Leaving::Asleep,
            "main|schedule",
        );
        let scratch = script.scratch();
        let rows = verdict(&scratch, "");
        let doubt = rows.iter().find(|row| row.contains("of the running has no samples"));
        assert_eq!(doubt.map(|row| row.starts_with("Trust 80% ")), is_doubted.then_some(true), "{rows:#?}");
        let compared: Value =
            serde_json::from_str(&scratch.ferf("compare --json perf.data perf.data").ok()).unwrap();
        assert_eq!((compared["figures"]["cpu_ns"]["old"].as_f64().unwrap() / 1e6).round(), 1000.0);
    }
}

#[test]
fn missing_names_are_put_down_to_the_binary_that_has_most_of_them() {
    use ferf_testkit::recording::{Event, Recording, USER, at};
    let mut r = Recording::new(&[Event::default()], false);
    r.comm(at(7, 1), "app").mmap(at(7, 2), [0x1000, 0x1000, 0], "/absent/libpacker.so");
    r.mmap(at(7, 3), [0x2000, 0x1000, 0], "/tmp/perf-7.map");
    for time in 10..110 {
        r.sample(USER, at(7, time), if time < 20 { 0x2010 } else { 0x1010 }, |f| f);
    }
    let told = ferf_testkit::scratch::Scratch::with(&r).ferf("report --summary").ok();
    assert!(told.contains("have no function's name: not found: /absent/libpacker.so"), "{told}");
}
