//! `ferf mem record`, on a made-up machine whose PMU is really the kernel's software events.

use std::process::Output;

use ferf_testkit::place::{Place, text};

use crate::FERF;

/// Its "loads" are page faults, which have addresses too.
const PEBS: [(&str, &str); 6] = [
    ("cpu/type", "1"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/format/ldlat", "config1:0-15"),
    ("cpu/events/mem-loads", "event=2,ldlat=3"),
    ("cpu/events/mem-stores", "event=5"),
    ("software/type", "1"),
];

fn on(place: &Place, machine: &[(&str, &str)], line: &str) -> Output {
    let _ = std::fs::remove_dir_all(place.path("sys"));
    for (file, contents) in machine {
        let path = place.path("sys/bus/event_source/devices").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    place.command(FERF, line).env("SYSFS_PATH", place.path("sys")).output().unwrap()
}

#[test]
fn loads_are_recorded_with_their_addresses_and_weights() {
    let Some(place) = Place::new() else { return };
    // Only root may know physical addresses.
    let is_root = ferf_testkit::is_root();
    let physical = if is_root { "-p" } else { "" };
    let ran = on(&place, &PEBS, &format!("mem -t load record --ldlat 50 {physical} -c 1 -- -o out ./spin 1"));
    assert!(ran.status.success(), "{}", text(&ran.stderr));
    let events = place.ferf("evlist -v -i out");
    let name = if is_root { "cpu/mem-loads,ldlat=50/P:" } else { "cpu/mem-loads,ldlat=50/Pu:" };
    assert_eq!(events.contains("PHYS_ADDR"), is_root, "{events}");
    assert!(events.starts_with(name) && events.lines().count() == 1, "{events}");
    for part in ["ADDR", "DATA_SRC", "WEIGHT", "mmap_data: 1", "config1 }: 0x32"] {
        assert!(events.contains(part), "no {part} in {events}");
    }
    assert!(place.ferf("script -F addr,data_src,weight -i out").lines().count() > 10);
}

#[test]
fn the_ways_to_sample_are_listed_and_chosen() {
    let Some(place) = Place::new() else { return };
    let said = |line: &str| text(&on(&place, &PEBS, line).stderr);
    assert_eq!(said("mem record -e list"), "ldlat-loads  : available\nldlat-stores : available\n");
    assert_eq!(said("mem record -v --dry-run -e stores true"), "calling: record -e cpu/mem-stores/P\n");
    assert_eq!(
        said("mem rec -v --dry-run true"),
        "calling: record -e cpu/mem-loads,ldlat=30/P -e cpu/mem-stores/P\n"
    );
    assert!(said("mem record -e spe true").contains("samples memory with ldlat-loads, ldlat-stores"));
    assert!(said("mem record -t fetch true").contains("expects load, store"));
}

#[test]
fn a_machine_without_a_facility_is_told_what_it_needs() {
    let Some(place) = Place::new() else { return };
    let ran = on(&place, &[("software/type", "1")], "mem record touch ran");
    assert_eq!(ran.status.code(), Some(255));
    assert!(["Arm SPE", "Intel PEBS", "AMD IBS"].iter().all(|name| text(&ran.stderr).contains(name)));
    assert!(!place.path("ran").exists() && !place.path("perf.data").exists());
}
