//! `ferf sched` beside perf's, on perf's own recording.

use ferf_testkit::scratch::{Scratch, squeezed};

/// Switches some hundred times between two processes that outlive the recording. perf loses track of a thread as it
/// exits.
const SCRIPT: &str = r#"
mkfifo pipe; ln -s "$(command -v sh)" ping; ln -s "$(command -v cat)" pong
./pong pipe >/dev/null &
./ping -c 'while :; do echo; sleep 0.002; done' >pipe & writer=$!
sleep 0.1; "$1" sched record -q -m 1024 -o perf.data -- sleep 0.5; kill $writer
"#;

#[test]
fn latency_and_timehist_give_perfs_figures() {
    let (Some(perf), Some(())) = (ferf_testkit::perf(), ferf_testkit::root()) else { return };
    let scratch = Scratch::new();
    scratch.write("script", SCRIPT);
    scratch.run("sh", &format!("script {}", perf.display())).ok();
    for line in ["sched latency -p", "sched timehist", "sched timehist --state"] {
        let [theirs, ours] = [scratch.run(&perf, line).ok(), scratch.ferf(line).ok()].map(|text| {
            Vec::from_iter(
                squeezed(&text).into_iter().filter(|line| line.contains("pong") || line.contains("(msec)")),
            )
        });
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
