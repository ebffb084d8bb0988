//! Random histories of processes and mappings, with tied, late and missing times.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch};

pub fn history(seed: u64, length: u64) -> Recording {
    let event = Event { fields: CALLCHAIN, ..Event::default() };
    let mut r = Recording::new(&[event.clone(), Event { name: "instructions", config: 1, ..event }], false);
    let random = &mut Random(seed);
    let thread = |random: &mut Random, time: u64| {
        let pid = 10 * (1 + random.below(4) as i32);
        At {
            event: random.below(2) as usize,
            pid,
            tid: pid + random.below(3) as i32,
            cpu: random.below(8) as u32,
            time: 1000 * time,
        }
    };
    for step in 0..length {
        let time = match random.below(50) {
            0 => 0,
            1 => 1 + random.below(step + 1),
            _ => 1 + step + random.below(12),
        };
        let who = thread(random, time);
        match random.below(20) {
            0 => r.comm(who, &format!("name{step}")),
            1 => {
                // A new thread of the parent's process, or a new process.
                let parent = thread(random, 0);
                let child = if who.tid == who.pid {
                    who
                } else {
                    At { pid: parent.pid, tid: parent.pid + who.tid % 10, ..who }
                };
                if child.tid == parent.tid || child.tid == parent.pid {
                    continue;
                }
                r.fork(child, parent)
            }
            // perf forgets a thread at its exit, and ferf does not, so those that exit here have no samples.
            2 => r.exit(At { tid: who.pid + 5, ..who }),
            3..6 => r.mmap(
                who,
                [random.below(32) << 12, (1 + random.below(8)) << 12, step << 12],
                &format!("/made-up/{step}"),
            ),
            6 => r.round(),
            _ => {
                // Stacks share their roots, as real ones do.
                let mut chain = vec![CONTEXT_USER, random.below(40 << 12), (random.below(3) << 15) + 8];
                chain.extend([0x5008, 0x1f008, 0x11008].iter().skip(random.below(4) as usize));
                r.sample(USER, who, chain[1], |f| f.counted(&chain))
            }
        };
    }
    r
}

const ALL: &str = "script -F comm,pid,tid,cpu,time,event,ip,dso,dsoff --show-task-events --show-mmap-events";

#[test]
fn random_histories_print_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for seed in 0..12 {
        let history = history(seed, 1500);
        let scratch = Scratch::with(&history);
        assert!(scratch.same(&perf, ALL).contains("(/made-up/"));
        history.write_directory(&scratch.path("directory"), 1);
        scratch.same(&perf, &format!("{ALL} -i directory"));
    }
}

#[test]
fn a_directory_comes_in_time_order_for_any_number_of_jobs() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::new();
    let (mut r, random) =
        (Recording::new(&[Event { fields: 1 << 10, ..Event::default() }], false), &mut Random(7));
    for tid in 1..900 {
        r.sample(USER, at(tid, 1 + random.below(5)), 0x10, |f| f.u32(16380).raw(&[0; 16380]));
    }
    r.write_directory(&scratch.path("perf.data"), 1);
    assert!(scratch.path("perf.data/data.0").metadata().unwrap().len() > 4 << 20);
    let ours = scratch.ferf("script -F tid,time --jobs 1").ok();
    assert_eq!(ours, scratch.ferf("script -F tid,time --jobs 3").ok());
    assert!(ours.lines().map(|line| line.split_whitespace().nth(1)).is_sorted());
    let theirs = ferf_testkit::stdout_of(&mut scratch.command(&perf, "script -F tid,time"));
    let sorted = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(str::to_owned));
    assert_eq!(sorted(&ours), sorted(&String::from_utf8_lossy(&theirs)));
    assert_eq!(ours.lines().count(), 899);
}

#[test]
fn any_number_of_jobs_prints_the_same() {
    let scratch = Scratch::with(&history(99, 60_000));
    for options in ["", "--deltatime --show-all-events", "-c name3,:10 --reltime"] {
        let alone = scratch.ferf(&format!("{ALL} {options} --jobs 1")).ok();
        assert!(alone.lines().count() > 10_000);
        for jobs in [2, 3, 16] {
            assert!(
                scratch.ferf(&format!("{ALL} {options} --jobs {jobs}")).ok() == alone,
                "{options} --jobs {jobs}"
            );
        }
    }
}

#[test]
fn filters_and_clocks_choose_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let mut history = history(3, 1500);
    // Where a reused pid is never announced, what perf makes of it depends on which samples it skipped.
    history.records.retain(|record| !matches!(record[0], 4 | 7));
    history.feature(21, |f| f.u64(1000).u64(1_500_000));
    let scratch = Scratch::with(&history);
    scratch.write("names", ":10\n:21\n");
    let everything = scratch.same(&perf, "script --show-task-events");
    for options in [
        "--time 0.0002,0.0009",
        "--time ,0.0003",
        "--time 10%/2,10%/7",
        "--time 5%-20%",
        "--time 0.0001,0.0002 --reltime",
        "-C 1,4-5",
        "--pid 10,30",
        "--tid 21",
        "-c :10,:21",
        "-c file://names",
        "--dsos 3,/made-up/4,18,25,44,52",
        "-S 0x5000 --addr-range 65536",
        "--ns",
        "--reltime",
        "--deltatime -C 2",
        "--max-stack 2",
        "-G",
        "-L",
        "--switch-on instructions --switch-off cycles",
        "--switch-on cycles --show-on-off-events --ns",
        "--show-round-events",
        "-F hw:tid,time",
        "-F +pid,-period",
        "-F comm -F +misc,+flags",
    ] {
        assert_ne!(
            scratch.same(&perf, &format!("script --show-task-events {options}")),
            everything,
            "{options}"
        );
    }
}

/// A file is scanned in slices by several threads, each of which guesses where its first record starts. A pipe is not.
#[test]
fn a_file_of_many_slices_prints_as_its_pipe_does() {
    const FIELDS: &str = "script -F comm,pid,tid,cpu,time,event,ip,dso,dsoff";
    let plain = history(5, 60_000);
    // Six of these in a row pass for the start of a slice's records.
    let decoys = [9 | 8 << 48; 1000];
    let mut misleading = history(6, 100);
    for time in 200..800 {
        misleading.sample(USER, at(10, time), 0x10, |f| f.counted(&decoys[time as usize..]));
    }
    // Here the scan must hand over to the ordinary reader.
    let mut partly_compressed = history(7, 30_000);
    partly_compressed.records.append(&mut plain.compressed(81, 4000).records);
    for recording in [&plain, &misleading, &partly_compressed] {
        assert!(recording.file().len() > 2 << 20);
        let scratch = Scratch::with(recording);
        let piped = scratch.ferf_fed(&format!("{FIELDS} -i -"), &recording.pipe()).ok();
        assert!(piped.lines().count() > 10_000);
        for jobs in [1, 3] {
            assert!(scratch.ferf(&format!("{FIELDS} --jobs {jobs}")).ok() == piped, "--jobs {jobs}");
        }
    }
}
