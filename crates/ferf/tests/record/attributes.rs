//! The same command line gives the same attributes from both recorders.

use ferf_testkit::place::{Place, text};

use crate::FERF;

fn without_size(evlist: &str) -> String {
    let lines = evlist.lines().map(|line| {
        line.split(", ").filter(|part| !part.starts_with("size: ")).collect::<Vec<_>>().join(", ")
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn compare(place: &Place, lines: &[&str]) -> Option<()> {
    let perf = ferf_testkit::perf()?;
    let mut differences = String::new();
    for line in lines {
        // perf takes a second longer to finish when it follows BPF programs.
        let common = if line.contains("--bpf-event") { "-q -B" } else { "-q -B --no-bpf-event" };
        let [theirs, ours] = [perf.as_os_str(), FERF.as_ref()].map(|recorder| {
            place.run(recorder, &format!("record {common} -o out {line} true"));
            without_size(&(place.run(&perf, "evlist -v -i out") + &place.run(&perf, "evlist -g -i out")))
        });
        if theirs != ours {
            differences += &format!("record {line}\nperf: {theirs}\nferf: {ours}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
    Some(())
}

#[test]
fn targets_and_timing() {
    let Some(place) = Place::new() else { return };
    let pid = std::process::id();
    let (process, thread) = (format!("-p {pid}"), format!("-t {pid}"));
    let lines = [
        "--bpf-event",
        "--per-thread",
        "--per-thread -T",
        "-i",
        &process,
        &thread,
        "-D 1",
        "--overwrite",
        "-z",
    ];
    compare(&place, &lines);
}

#[test]
fn whole_cpus() {
    let Some(place) = Place::as_root() else { return };
    compare(
        &place,
        &[
            "-a --bpf-event",
            "-C 0",
            "-D -1 -a",
            "-a -e cpu-clock -G /",
            "-a -e dummy",
            "--threads -a",
            "--call-graph fp,defer -a",
            "-e cpu-clock --call-graph dwarf,1000 -g -a",
            "-a -R -I --sample-mem-info --data-mmap",
        ],
    );
}

/// perf asks for the kernel's part of a call chain unless it is told not to, and Linux 7.3 gives that only to root.
#[test]
fn the_kernels_code_and_addresses() {
    let Some(place) = Place::as_root() else { return };
    compare(
        &place,
        &[
            "-e task-clock/call-graph=dwarf,stack-size=1024/ -e cs/max-stack=4/",
            "-g -e cs/call-graph=no/,faults/overwrite/",
            "-g --kernel-callchains",
            "-e task-clock --call-graph dwarf --user-regs=bp --no-data-mmap",
            "-e cpu-cycles:pk -e cycles:H -e cycles:G",
            "-e software/config=1,name=clock/k -e software/cs/",
            "-e both{cs:u,faults}:kD,task-clock",
            "-d --phys-data -W --data-page-size --code-page-size --transaction",
            "--all-kernel --switch-events --namespaces --all-cgroups --no-buildid-mmap",
        ],
    );
}

#[test]
fn events_and_modifiers() {
    let Some(place) = Place::new() else { return };
    compare(
        &place,
        &[
            "-e cycles:u",
            "-e cycles:I,cs:D,faults:e,task-clock:P",
            "-e cycles/period=1000/,cs",
            "-e cs/freq=10,time=0/,faults/no-inherit/,dummy",
            "-e {cpu-clock,faults}",
            "-e {cpu-clock,faults}:Su --running-time",
            "-e cpu-clock:S",
            "-e mem:0x1000:x -e mem:0x2000/name=watch/",
        ],
    );
}

#[test]
fn tracepoints() {
    let Some(place) = Place::with_tracepoints() else { return };
    let filtered = "-e sched:sched_switch --filter prev_pid==1 --exclude-perf -c 5";
    compare(&place, &["-e sched:sched_wak*:k", "-a -g -e sched:sched_switch,cpu-clock -F 99", filtered]);
}

#[test]
fn sample_fields() {
    let Some(place) = Place::new() else { return };
    compare(
        &place,
        &[
            "-F max",
            "-c 100000 -P",
            "-n -s",
            "--no-period --no-timestamp",
            "--call-graph fp,8 --user-callchains",
            "-d -W --data-page-size --code-page-size --transaction",
            "--user-regs=ax,r15 --sample-cpu --sample-identifier",
            "-k mono --no-buffering --all-user",
        ],
    );
}

/// perf stops such a name at its last slash.
#[test]
fn a_breakpoint_is_named_as_it_was_written() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q -o out -e mem:0x1000/8:w:u true");
    assert!(place.ferf("evlist -v -i out").starts_with("mem:0x1000/8:w:u: type: 5"));
}

#[test]
fn without_privilege_only_user_code_is_sampled() {
    let Some(place) = Place::new() else { return };
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() != "2" {
        return ferf_testkit::skip("kernel.perf_event_paranoid=2").unwrap_or(());
    }
    let output = place.as_nobody("./ferf record -e task-clock -o out ./spin 50").output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert_eq!(place.ferf("evlist -f -i out"), "task-clock:u\n");
    place.assert_leaf_is_hot("out");
    assert!(!place.ferf("script -f -i out").contains("[kernel"));

    for mode in ["fp", "dwarf", "unwind"] {
        let line = format!("./ferf record -F 999 --call-graph {mode} -o out ./spin 100");
        assert!(place.as_nobody(&line).output().unwrap().status.success(), "{mode}");
        let folded = place.ferf("export -f -i out --format folded -");
        let mut of_leaf = folded.lines().filter(|line| line.contains(";leaf ")).peekable();
        assert!(of_leaf.peek().is_some(), "{mode}: {folded}");
        // A frame pointer is not yet set at a function's first instructions.
        let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        assert!(of_leaf.max_by_key(|line| weight(line)).unwrap().contains(";main;leaf "), "{mode}: {folded}");
    }

    let refused = place.as_nobody("./ferf record -a -o out true").output().unwrap();
    assert_eq!(refused.status.code(), Some(255));
    let advice = text(&refused.stderr);
    assert!(
        advice.contains("perf_event_paranoid is 2") && advice.contains("perf_event_paranoid=0"),
        "{advice}"
    );

    let refused = place.as_nobody("ulimit -l 64; ./ferf record -m 64M -o out true").output().unwrap();
    let advice = text(&refused.stderr);
    assert!(advice.contains("perf_event_mlock_kb is") && advice.contains("adds 64 KiB"), "{advice}");
}
