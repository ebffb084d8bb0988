//! What ferf records, perf 7.3, perf 6.12 and `linux-perf-data` read.

use ferf_testkit::assert_same_text;
use ferf_testkit::place::{Place, text};
use ferf_testkit::script::Excuse::*;
use ferf_testkit::script::{Excuses, assert_same_script};
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{PerfFileReader, PerfFileRecord};

/// Records, and returns the text that ferf and perf agree on.
fn read_by_all(place: &Place, record: &str, script: &str, excuses: Excuses) -> Option<String> {
    let (perf, lts) = (ferf_testkit::perf()?, ferf_testkit::perf_lts()?);
    place.shell(&format!("$FERF record -q {record}"));
    let script = format!("script --no-inline -i out {script}");
    let ours = place.ferf(&script);
    assert_same_script(&place.run(perf, &script), &ours, excuses, record);

    let plain = "script -G -F comm,tid,time,event,ip -i out";
    let samples = place.ferf(plain);
    assert_same_script(&place.run(lts, plain), &samples, excuses, &format!("perf 6.12: {record}"));
    if record.starts_with("-o out") && place.path("out").is_file() {
        let file = std::io::BufReader::new(std::fs::File::open(place.path("out")).unwrap());
        let PerfFileReader { mut perf_file, mut record_iter } = PerfFileReader::parse_file(file).unwrap();
        let mut count = 0;
        while let Some(record) = record_iter.next_record(&mut perf_file).unwrap() {
            if let PerfFileRecord::EventRecord { record, .. } = record {
                record.parse().unwrap();
                count += usize::from(record.record_type == RecordType::SAMPLE);
            }
        }
        assert_eq!(count, samples.lines().count(), "linux-perf-data: {record}");
    }
    Some(ours)
}

const SIDE_BAND: &str = "--show-task-events --show-mmap-events --show-lost-events";

#[test]
fn a_command_in_every_form() {
    let Some(place) = Place::new() else { return };
    for record in [
        "-o out -g ./spin 100",
        "-o out -z -F 20000 -g ./spin 300",
        "-o out --aio -e task-clock,faults ./spin 100",
        "-o out --no-buildid-mmap -k mono ./spin 100",
        "-o out --threads -g ./spin 100",
        "-o out --threads=package -z ./spin 100",
        "-o out --overwrite ./spin 100",
        "-o - -g ./spin 100 > out",
        "-z ./spin 100 | cat > out",
    ] {
        // The C library has no frame pointers, so it leaves stray values in a few chains.
        let excuses = &[(Stub, 5), (Boundary, 5), (DroppedChain, 5)];
        let Some(printed) = read_by_all(&place, record, SIDE_BAND, excuses) else { return };
        assert!(printed.contains(" leaf+0x"), "{record}");
        place.assert_leaf_is_hot("out");
    }
}

#[test]
fn the_whole_machine_with_what_already_runs() {
    let Some(place) = Place::with_tracepoints() else { return };
    let spinner = place.start(place.path("spin"), "300000");
    let record =
        "-o out -a -e cpu-clock,sched:sched_switch --switch-events --namespaces --all-cgroups ./spin 200";
    let shown = format!(
        "--pid {} {SIDE_BAND} --show-switch-events --show-namespace-events --show-cgroup-events",
        spinner.0.id()
    );
    // It records whatever else the machine runs, such as other tests' short processes.
    let excuses = &[(ExitedThread, 2000), (Stub, 200), (Boundary, 200), (DroppedChain, 5)];
    let Some(printed) = read_by_all(&place, record, &shown, excuses) else { return };
    for expected in
        [" leaf+0x", "PERF_RECORD_NAMESPACES", "PERF_RECORD_CGROUP cgroup: 1 /\n", "[kernel.kallsyms]_text"]
    {
        assert!(printed.contains(expected), "{expected}");
    }
}

#[test]
fn tracepoints_are_filtered() {
    let Some(place) = Place::with_tracepoints() else { return };
    let record = "-o out -e sched:sched_process_exec --filter 'filename ~ \"*spin\"' sh -c './spin 1; /bin/true; ./spin 1'";
    let Some(printed) = read_by_all(&place, record, "", &[(Stub, 5), (Boundary, 5), (DroppedChain, 5)])
    else {
        return;
    };
    assert_eq!(printed.matches("filename=./spin ").count(), 2);
    assert_eq!(printed.lines().count(), 2);
}

#[test]
fn the_header_describes_the_machine_as_perfs_does() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    let [theirs, ours] = [perf.as_os_str(), crate::FERF.as_ref()].map(|recorder| {
        place.run(recorder, "record -q -B --no-bpf-event -k mono -o out true");
        let header = place.run(&perf, "report --header-only -I -i out");
        let stable = [
            "hostname",
            "os release",
            "arch",
            "nrcpus",
            "cpu",
            "total memory",
            "sibling",
            "CPU ",
            " L",
            "clockid",
            "e_machine",
            "memory nodes",
            "cacheline",
        ];
        let is_stable = |line: &&str| {
            stable.iter().any(|start| line[1..].starts_with(&format!(" {start}")))
                && !line.contains("capabilities")
        };
        header.lines().filter(is_stable).collect::<Vec<_>>().join("\n")
    });
    assert!(ours.contains("sibling threads"));
    assert_same_text(theirs.as_bytes(), ours.as_bytes(), "the header");
}

/// perf 7.3 writes no table unless mappings lack build ids, and so loses the vdso's.
#[test]
fn sampled_binaries_are_listed_and_cached() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    place.ferf("record -q -o out ./spin 300");
    let listed = place.run(&perf, "buildid-list -i out");
    assert!(listed.contains("/spin\n") && listed.contains("vdso"), "{listed}");
    assert!(place.run(&perf, "buildid-cache --list").contains("/spin\n"));
    std::fs::remove_file(place.path("spin")).unwrap();
    assert!(place.run(&perf, "script -i out").contains(" leaf+0x"));

    std::fs::remove_dir_all(place.path(".debug")).unwrap();
    place.ferf("record -q -N -o out ls");
    assert!(!place.path(".debug").exists());
}

#[test]
fn loaded_bpf_programs_are_described_as_by_perf() {
    /// Loads `r0 = 0; exit` as a socket filter.
    fn load() -> Option<std::os::fd::OwnedFd> {
        let (instructions, name) = ([0xb7u64, 0x95], u64::from_le_bytes(*b"ferf_ok\0"));
        let attributes =
            [1 | 2 << 32, instructions.as_ptr() as u64, c"MIT".as_ptr() as u64, 0, 0, 0, name, 0];
        // SAFETY: the attributes are those of BPF_PROG_LOAD, and a result that is not negative is a new descriptor.
        unsafe {
            let loaded = libc::syscall(libc::SYS_bpf, 5, attributes.as_ptr(), size_of_val(&attributes));
            (loaded >= 0).then(|| std::os::fd::FromRawFd::from_raw_fd(loaded as i32))
        }
    }
    let (Some(place), Some(perf)) = (Place::as_root(), ferf_testkit::perf()) else { return };
    let Some(_program) = load().or_else(|| ferf_testkit::skip("BPF")) else { return };
    let [theirs, ours] = [perf.as_os_str(), crate::FERF.as_ref()].map(|recorder| {
        place.run(recorder, "record -q -B -o out true");
        let shown = text(&place.command(&perf, "script --show-bpf-events -i out").output().unwrap().stdout);
        shown.lines().filter(|line| line.contains("PERF_RECORD_")).collect::<Vec<_>>().join("\n")
    });
    assert_eq!(theirs, ours);
}
