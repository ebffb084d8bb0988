//! The verdict says what its figures are of.

use ferf_testkit::app::{NAMES, one_second};
use ferf_testkit::scheduler::handover;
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
