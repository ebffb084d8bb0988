//! `ferf sched` on a built recording, and beside perf's on perf's own.

use ferf_testkit::app::{Script, thread};
use ferf_testkit::recording::At;
use ferf_testkit::scheduler::{Leaving, handover};
use ferf_testkit::scratch::{Scratch, squeezed};

/// Switches some hundred times between two processes that outlive the recording. perf loses track of a thread as it
/// exits.
const SCRIPT: &str = r#"
mkfifo pipe; ln -s "$(command -v sh)" ping; ln -s "$(command -v cat)" pong
./pong pipe >/dev/null &
./ping -c 'while :; do echo; sleep 0.002; done' >pipe & writer=$!
sleep 0.1; "$1" sched record -q -m 1024 -o perf.data -- sleep 0.5; kill $writer
"#;

/// The times at which `pong` leaves a CPU that no switch had given to it.
fn ends_of_runs_without_a_start(events: &str) -> Vec<String> {
    let mut ends = Vec::new();
    let mut has_started = false;
    for event in events.lines() {
        if event.contains("prev_comm=pong ") && !std::mem::take(&mut has_started) {
            ends.push(event.split(':').next().unwrap().trim().to_owned());
        }
        has_started |= event.contains("next_comm=pong ");
    }
    ends
}

#[test]
fn latency_and_timehist_give_perfs_figures() {
    let (Some(perf), Some(())) = (ferf_testkit::perf(), ferf_testkit::root()) else { return };
    let scratch = Scratch::new();
    scratch.write("script", SCRIPT);
    scratch.run("sh", &format!("script {}", perf.display())).ok();
    // The first run, and any after a thread that the kernel hides from perf events. perf gives it that thread's time.
    let excused = ends_of_runs_without_a_start(&scratch.run(&perf, "script -F time,event,trace").ok());
    let is_compared = |row: &String| {
        (row.contains("pong") || row.contains("(msec)")) && !excused.iter().any(|end| row.starts_with(end))
    };
    let runs = scratch.ferf("sched timehist").ok().matches("pong").count();
    assert!(excused.len() < runs / 5, "{excused:?} of {runs} runs");
    for line in ["sched latency -p", "sched timehist", "sched timehist --state"] {
        let [theirs, ours] = [scratch.run(&perf, line).ok(), scratch.ferf(line).ok()]
            .map(|text| Vec::from_iter(squeezed(&text).into_iter().filter(is_compared)));
        assert!(!ours.is_empty(), "{line}");
        assert_eq!(ours, theirs, "{line}");
    }
}

#[test]
fn a_threads_last_switch_keeps_its_id() {
    let Some(()) = ferf_testkit::root() else { return };
    let scratch = Scratch::new();
    scratch.write("script", "for n in 1 2 3 4 5; do sleep 0.01; done");
    scratch.ferf("sched record -o perf.data sh script").ok();
    let history = scratch.ferf("sched timehist").ok();
    assert!(history.contains("sleep[") && !history.contains("[-1"), "{history}");
}

/// The figures of the rows that name `thread`, rounded to whole milliseconds. Moments, which are in seconds, are left out.
fn figures(text: &str, thread: &str) -> Vec<Vec<u64>> {
    let rows = text.lines().filter_map(|line| Some(line.split_once(thread)?.1));
    let words = |row: &str| {
        let lengths =
            row.split_whitespace().filter(|word| word.split('.').nth(1).is_none_or(|it| it.len() == 3));
        lengths.filter_map(|word| Some(word.parse::<f64>().ok()?.round() as u64)).collect()
    };
    rows.map(words).collect()
}

#[test]
fn a_recording_of_one_command_gives_true_runs_and_delays() {
    let scratch = handover().scratch();
    // The time that it ran, how often it waited for a CPU, and for how long on average and at most.
    let latency = scratch.ferf("sched latency -p").ok();
    assert_eq!(figures(&latency, "app:500"), [[370, 2, 15, 30]], "{latency}");
    assert_eq!(figures(&latency, "worker:501"), [[550, 3, 17, 40]], "{latency}");
    // The time since it last ran, the part of that in which it could have, and the run.
    let history = scratch.ferf("sched timehist").ok();
    assert_eq!(figures(&history, "app[500]"), [[0, 0, 100], [630, 30, 270]], "{history}");
    assert_eq!(figures(&history, "worker[501/500]"), [[0, 0, 0], [110, 10, 290], [40, 40, 260]], "{history}");
}

#[test]
fn a_thread_that_is_woken_as_it_leaves_waits_for_a_cpu() {
    let mut script = Script::scheduled();
    let waker = |time| At { cpu: 1, ..thread(1, time) };
    script.enter(waker(0)).enter(thread(0, 0));
    script.wake(waker(10), thread(0, 10), "work").leave(thread(0, 10), Leaving::Asleep, "main|schedule");
    script.enter(thread(0, 30)).leave(thread(0, 35), Leaving::Asleep, "main|schedule");
    let history = script.scratch().ferf("sched timehist").ok();
    assert_eq!(figures(&history, "app[500]"), [[0, 0, 10], [20, 20, 5]], "{history}");
}

#[test]
fn a_run_whose_start_was_not_recorded_has_no_delay() {
    let mut script = Script::scheduled();
    let waker = |time| At { cpu: 1, ..thread(1, time) };
    script.enter(waker(0)).enter(thread(0, 0)).leave(thread(0, 10), Leaving::Asleep, "main|schedule");
    script.wake(waker(20), thread(0, 20), "work").leave(thread(0, 60), Leaving::Asleep, "main|schedule");
    script.wake(waker(70), thread(0, 70), "work").enter(thread(0, 76));
    script.leave(thread(0, 80), Leaving::Asleep, "main|schedule");
    let scratch = script.scratch();
    let history = scratch.ferf("sched timehist").ok();
    assert_eq!(figures(&history, "app[500]"), [[0, 0, 10], [0, 0, 0], [16, 6, 4]], "{history}");
    // Its first entry counts as one without a delay.
    let latency = scratch.ferf("sched latency -p").ok();
    assert_eq!(figures(&latency, "app:500"), [[14, 2, 3, 6]], "{latency}");
}
