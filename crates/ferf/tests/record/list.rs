//! `ferf list`.

use crate::support::Place;

#[test]
fn the_names_are_perfs_and_can_be_recorded() {
    let (Some(place), Some(perf)) = (Place::with_tracepoints(), ferf_testkit::perf()) else { return };
    let names =
        |dump: String| dump.split_whitespace().map(String::from).collect::<std::collections::BTreeSet<_>>();
    let tracepoints = "list --raw-dump tracepoint";
    let (ours, theirs) = (names(place.ferf(tracepoints)), names(place.run(&perf, tracepoints)));
    // perf also lists the tracer's own events that have no id, and so cannot be recorded.
    assert!(ours.is_subset(&theirs) && theirs.difference(&ours).all(|name| name.starts_with("ftrace:")));
    let software = names(place.ferf("list --raw-dump sw"));
    assert!(
        software.contains("cpu-clock") && software.is_subset(&names(place.run(&perf, "list --raw-dump sw")))
    );

    let all = Vec::from_iter(names(place.ferf("list --raw-dump hw sw cache pmu"))).join(",");
    place.ferf(&format!("record --dry-run -e {all}"));
}

#[test]
fn tracefs_is_mounted_when_it_is_missing() {
    let Some(place) = Place::with_tracepoints() else { return };
    let listed = place.shell("unshare -m sh -ec 'umount -a -l -t tracefs,debugfs; $FERF list sched_switch'");
    assert!(listed.contains("sched:sched_switch"));
}

/// perf prints a paragraph for each from its tables.
#[test]
fn each_event_has_one_line() {
    let Some(place) = Place::with_tracepoints() else { return };
    assert_eq!(
        place.ferf("list sched_switch"),
        format!("  {:50} [Tracepoint event]\n", "sched:sched_switch")
    );
    assert_eq!(
        place.ferf("list --unit software cs"),
        format!("  {:50} [Software event]\n", "context-switches OR cs")
    );
}
