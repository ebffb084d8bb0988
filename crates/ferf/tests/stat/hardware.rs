//! Hardware counters, against the made-up PMUs of `pmu.c`.

use ferf_testkit::machines::sysfs;
use ferf_testkit::place::Running;
use ferf_testkit::scratch::Ran;

use super::users::{Shared, User, two_cpus, users};

type Files = &'static [(&'static str, &'static str)];

const ONE_KIND: Files = &[("cpu/type", "4")];
const HYBRID: Files =
    &[("cpu_core/type", "4"), ("cpu_core/cpus", "0"), ("cpu_atom/type", "10"), ("cpu_atom/cpus", "1")];
const BIG_LITTLE: Files = &[
    ("armv8_cortex_a53/type", "7"),
    ("armv8_cortex_a53/cpus", "0"),
    ("armv8_cortex_a72/type", "8"),
    ("armv8_cortex_a72/cpus", "1"),
];
/// Skylake with Hyper-Threading on.
const HYPER_THREADED: Files = &[
    ("cpu/type", "4"),
    ("cpu/format/event", "config:0-7"),
    ("cpu/format/umask", "config:8-15"),
    ("cpu/format/any", "config:21"),
    ("cpu/events/topdown-total-slots", "event=0x3c,umask=0x0,any=1"),
    ("cpu/events/topdown-total-slots.scale", "2"),
    ("cpu/events/topdown-slots-issued", "event=0xe,umask=0x1"),
    ("cpu/events/topdown-slots-retired", "event=0xc2,umask=0x2"),
    ("cpu/events/topdown-fetch-bubbles", "event=0x9c,umask=0x1"),
    ("cpu/events/topdown-recovery-bubbles", "event=0xd,umask=0x1,any=1"),
    ("cpu/events/topdown-recovery-bubbles.scale", "2"),
];

/// Cycles, instructions, both kinds of stall, branches and their misses.
const USUAL_EVENTS: &str = "0:0:-1:2 0:1:-1:3 0:7:-1:0.5 0:8:-1:0.2 0:4:-1:1 0:5:-1:0.04";
/// Cycles and L1 loads on both kinds of core, and L1 misses on the large ones alone.
const HYBRID_EVENTS: &str =
    "0:400000000:0:4 0:a00000000:1:2 3:400000000:0:1 3:a00000000:1:1 3:400010000:0:0.1";

struct Machine {
    shared: Shared,
    sysfs: tempfile::TempDir,
    /// The value of `PMU_EVENTS`.
    events: &'static str,
}

impl Machine {
    fn new(files: Files, events: &'static str) -> Option<Machine> {
        two_cpus()?;
        let shared = Shared::new()?;
        shared.compile(include_str!("pmu.c"), "-shared -fPIC -o pmu.so -ldl")?;
        let sysfs = sysfs(files);
        shared.0.run("chmod", &format!("-R a+rX {}", sysfs.path().display())).ok();
        Some(Machine { shared, sysfs, events })
    }

    fn ferf(&self, user: User, settings: &[(&str, &str)], line: &str) -> Ran {
        let mut command = self.shared.command(user, "ferf", line);
        command.env("LD_PRELOAD", self.shared.0.path("pmu.so")).env("SYSFS_PATH", self.sysfs.path());
        command.env("PMU_EVENTS", self.events).envs(settings.iter().copied());
        command.output().unwrap().into()
    }

    /// Counts a program that works on both CPUs, and returns the text.
    #[track_caller]
    fn stat(&self, user: User, settings: &[(&str, &str)], flags: &str) -> String {
        let ran = self.ferf(user, settings, &format!("stat {flags} ./scheduled work 20"));
        assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        ran.stderr
    }
}

#[track_caller]
fn line_with<'a>(text: &'a str, words: &[&str]) -> &'a str {
    let found = text.lines().find(|line| words.iter().all(|word| line.contains(word)));
    found.unwrap_or_else(|| panic!("no line has {words:?}:\n{text}"))
}

#[track_caller]
fn count(text: &str, event: &str) -> f64 {
    let word = line_with(text, &[event]).split_whitespace().next().unwrap();
    word.parse().unwrap_or_else(|_| panic!("{event} has no count:\n{text}"))
}

/// The derived figure on the line that has all these words.
#[track_caller]
fn figure<'a>(text: &'a str, words: &[&str]) -> &'a str {
    line_with(text, words).split_once('#').unwrap().1.split_whitespace().next().unwrap()
}

/// The made-up counts are rates times the time on a CPU, so they must add up to the task clock.
#[track_caller]
fn assert_is_task_clock(nanoseconds: f64, text: &str) {
    let share = nanoseconds / (1e6 * count(text, "task-clock"));
    assert!((0.98..1.02).contains(&share), "{share}:\n{text}");
}

#[test]
fn a_figures_counts_are_of_the_same_moments() {
    let Some(machine) = Machine::new(ONE_KIND, USUAL_EVENTS) else { return };
    for user in users() {
        let text = machine.stat(user, &[("PMU_SHARE", "0.5")], "");
        assert_eq!(figure(&text, &["insn_per_cycle"]), "1.5");
        assert_eq!(figure(&text, &["frontend_cycles_idle"]), "0.25");
        assert_eq!(figure(&text, &["branch_miss_rate"]), "4.0");
        assert!(!text.contains("different moments"), "{text}");

        let typed = machine.stat(user, &[("PMU_SHARE", "0.5")], "-e instructions,faults -M insn_per_cycle");
        assert_eq!(
            (figure(&typed, &["insn_per_cycle"]), typed.matches("insn_per_cycle").count()),
            ("1.5", 1)
        );
    }
}

#[test]
fn a_group_that_would_never_run_is_split() {
    let Some(machine) = Machine::new(ONE_KIND, USUAL_EVENTS) else { return };
    for user in users() {
        let text = machine.stat(user, &[("PMU_COUNTERS", "2"), ("PMU_SHARE", "0.5")], "");
        assert_eq!(figure(&text, &["insn_per_cycle"]), "1.5");
        assert!(!text.contains("<not counted>") && text.contains("different moments"), "{text}");
    }
}

#[test]
fn an_event_that_one_kind_of_core_lacks_is_not_scaled_over_its_time() {
    let Some(machine) = Machine::new(HYBRID, HYBRID_EVENTS) else { return };
    let sharing = [("PMU_SHARE", "0.5"), ("PMU_STEADY", "")];
    for user in users() {
        for settings in [&[][..], &sharing] {
            let text = machine.stat(user, settings, "-e task-clock,L1-dcache-loads -M l1d_miss_rate");
            assert_eq!(figure(&text, &["cpu_core", "l1d_miss_rate"]), "10.0");
            let on_large = 10.0 * count(&text, "cpu_core/L1-dcache-load-misses/");
            assert_is_task_clock(on_large + count(&text, "cpu_atom/L1-dcache-loads/"), &text);
        }
        // The misses of one kind over the loads of both would be no rate at all.
        let merged = machine.stat(user, &[], "--hybrid-merge -M l1d_miss_rate");
        assert_eq!(figure(&merged, &["cpu_core", "l1d_miss_rate"]), "nan");
    }
}

#[test]
fn one_kind_of_core_alone_counts_what_ran_there() {
    let Some(machine) = Machine::new(HYBRID, HYBRID_EVENTS) else { return };
    for user in users() {
        let text = machine.stat(user, &[], "--cputype core -e task-clock -M cycles_frequency");
        assert_eq!(figure(&text, &["cycles_frequency"]), "4.0");
        // It does a quarter of its work there.
        let share = count(&text, "cpu_core/") / 4.0 / (1e6 * count(&text, "task-clock"));
        assert!(share < 0.9, "{text}");
    }
}

#[test]
fn big_little_is_counted_without_extended_types() {
    // Such a kernel gives a thread's generic event to the first PMU alone.
    let Some(machine) = Machine::new(BIG_LITTLE, "0:0:0:2 0:1:0:3") else { return };
    for user in users() {
        let text = machine.stat(user, &[], "");
        let instructions = count(&text, "a53/instructions/") + count(&text, "a72/instructions/");
        assert_is_task_clock(instructions / 3.0, &text);
        assert_eq!(figure(&text, &["a72", "insn_per_cycle"]), "1.5");
    }
    if ferf_testkit::is_root() {
        assert_eq!(figure(&machine.stat(User::Root, &[], "-a"), &["a72", "cycles_frequency"]), "2.0");
    }
}

#[test]
fn top_down_with_hyper_threading_is_only_for_whole_cores() {
    let Some(()) = ferf_testkit::root() else { return };
    let events = "4:20003c:-1:1 4:10e:-1:0.92 4:2c2:-1:0.8 4:19c:-1:0.4 4:20010d:-1:0.04";
    let Some(machine) = Machine::new(HYPER_THREADED, events) else { return };
    for cpu in 0..2 {
        let folder = machine.sysfs.path().join(format!("devices/system/cpu/cpu{cpu}/topology"));
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("thread_siblings_list"), "0-1\n").unwrap();
    }
    for flags in ["", "-p 1", "-a -A", "-C 0", "-a --per-thread", "-a --for-each-cgroup /"] {
        let ran = machine.ferf(User::Root, &[], &format!("stat --topdown {flags} true"));
        ran.assert_failed(129, &["Hyper-Threading", "use -a"]);
    }
    // With four counters, as beside the NMI watchdog, the five events do not fit in one group.
    for (flags, counters) in [("-a", "8"), ("-C 0,1 --per-core", "8"), ("-a", "4")] {
        let text = machine.stat(User::Root, &[("PMU_COUNTERS", counters)], &format!("--topdown {flags}"));
        let names = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"];
        let shares =
            names.map(|name| figure(&text, &[&format!("tma_{name}")]).parse::<f64>().unwrap().round());
        assert_eq!(shares, [40.0, 10.0, 20.0, 30.0], "{text}");
    }
}

#[test]
fn top_shows_every_kind_of_core_as_one() {
    let Some(machine) = Machine::new(HYBRID, HYBRID_EVENTS) else { return };
    machine.shared.compile(include_str!("known.c"), "-o large").unwrap();
    machine.shared.0.run("cp", "large small").ok();
    for user in users() {
        let spinners = [(0, "large"), (1, "small")].map(|(cpu, name)| {
            let spinner = Running(machine.shared.command(user, name, "spin 0").spawn().unwrap());
            machine.shared.0.run("taskset", &format!("-pc {cpu} {}", spinner.0.id())).ok();
            spinner
        });
        let pids = format!("{},{}", spinners[0].0.id(), spinners[1].0.id());
        for events in ["", "-e cycles:u"] {
            let line = format!("top --stdio -d 0.5 --refreshes 1 -s comm -p {pids} {events}");
            let text = machine.ferf(user, &[], &line).ok();
            assert!(text.contains("Hz cycles:") && !text.contains("cpu_"), "{text}");
            let share =
                |name| line_with(&text, &[name]).split('%').next().unwrap().trim().parse::<f64>().unwrap();
            assert!((share("large") + share("small") - 100.0).abs() < 0.1, "{text}");
        }
    }
}
