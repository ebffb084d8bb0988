//! `ferf list`.

use std::collections::BTreeMap;
use std::path::Path;

use ferf_testkit::place::Place;
use serde_json::Value;

use crate::FERF;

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

/// The two words of configuration of each vendor's event that `program` lists for a Skylake server.
fn skylake_encodings(place: &Place, program: &Path) -> BTreeMap<String, [u64; 2]> {
    let mut command = place.command(program, "list --json");
    command.env("SYSFS_PATH", place.path("sys"));
    command.env("PERF_CPUID", "GenuineIntel-6-55-4").env("LIBPFM_FORCE_PMU", "skx");
    let listed: Vec<Value> = serde_json::from_slice(&ferf_testkit::stdout_of(&mut command)).unwrap();
    let encode = |event: &Value| {
        let mut words = [0; 2];
        for term in event["Encoding"].as_str()?.strip_prefix("cpu/")?.trim_end_matches('/').split(',') {
            let (name, value) = term.split_once('=')?;
            let value = ferf_record::values::integer(value).ok()?;
            if let Some(&(_, word, bit)) = TERMS.iter().find(|known| known.0 == name) {
                words[word] |= value << bit;
            }
        }
        Some((event["EventName"].as_str()?.to_owned(), words))
    };
    listed.iter().filter_map(encode).collect()
}

/// Each term of an Intel core, with its word of configuration and its lowest bit.
#[rustfmt::skip]
const TERMS: [(&str, usize, u32); 11] = [
    ("config", 0, 0), ("config1", 1, 0), ("event", 0, 0), ("umask", 0, 8), ("edge", 0, 18), ("any", 0, 21),
    ("inv", 0, 23), ("cmask", 0, 24), ("offcore_rsp", 1, 0), ("ldlat", 1, 0), ("frontend", 1, 0),
];

#[test]
#[cfg(target_arch = "x86_64")]
fn libpfms_names_have_perfs_encodings() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    if !place.shell("/sbin/ldconfig -p").contains("libpfm.so.4") {
        return ferf_testkit::skip("libpfm4").unwrap_or_default();
    }
    place.shell(
        "mkdir -p sys/devices/system/cpu sys/bus/event_source/devices/cpu/format; echo 0 >sys/devices/system/cpu/online
         cd sys/bus/event_source/devices/cpu; echo 4 >type
         for term in event=config:0-7 umask=config:8-15 edge=config:18 any=config:21 inv=config:23 cmask=config:24-31 \
             offcore_rsp=config1:0-63 ldlat=config1:0-15 frontend=config1:0-23; do echo ${term#*=} >format/${term%=*}; done",
    );
    let [theirs, ours] = [&perf, Path::new(FERF)].map(|program| skylake_encodings(&place, program));
    let (same, other): (Vec<_>, Vec<_>) =
        ours.keys().filter(|name| theirs.contains_key(*name)).partition(|name| theirs[*name] == ours[*name]);
    assert!(same.len() > 200 && same.contains(&&"br_inst_retired.near_taken".to_owned()), "{same:?}");
    // These two count cycles without retirement by other codes.
    assert!(
        other.iter().all(|name| name.starts_with("uops_retired.") && name.ends_with("_cycles")),
        "{other:?}"
    );

    let mut command = place.command(FERF, "record --dry-run -e BR_INST_RETIRED.NEAR_TAKEN:u true");
    ferf_testkit::stdout_of(command.env("SYSFS_PATH", place.path("sys")).env("LIBPFM_FORCE_PMU", "skx"));
}
