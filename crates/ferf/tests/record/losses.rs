//! A recorder that is kept from running: what it saves, and what it says that it lost.

use std::fs;
use std::time::Instant;

use ferf_testkit::place::{Place, text, until};

/// The milliseconds that the samples of a recording stand for, if their function is `symbol`.
fn milliseconds_in(place: &Place, recording: &str, symbol: &str) -> f64 {
    let printed = place.ferf(&format!("script -G -F period,ip,sym -i {recording}"));
    let samples = printed.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let within = samples.filter(|words| words.get(2) == Some(&symbol));
    within.map(|words| words[0].parse::<f64>().unwrap() / 1e6).sum()
}

/// For each sample of a recording: how many ticks of `interval` nanoseconds it has the weight of. Some kernels give a
/// late sample the ticks that it skipped, so any sample can have several.
fn weights(place: &Place, recording: &str, interval: u64) -> Vec<u64> {
    let periods = place.ferf(&format!("script -G -F period -i {recording}"));
    periods.split_whitespace().map(|period| period.parse::<u64>().unwrap() / interval).collect()
}

/// Each different `N samples (P%) were lost` in a text.
fn figures(said: &str) -> Vec<(u64, f64)> {
    let mut found = Vec::new();
    for (end, _) in said.match_indices("%) were lost") {
        let (before, share) = said[..end].rsplit_once(" samples (").unwrap();
        let count = before.rsplit(|letter: char| !letter.is_ascii_digit()).next().unwrap();
        found.push((count.parse().unwrap(), share.parse().unwrap()));
    }
    found.dedup();
    found
}

/// A tick that a virtual machine's timer skips is counted as lost, and no recorder could have saved it.
fn tells_of_little_loss(said: &str) -> bool {
    figures(said).iter().all(|&(_, share)| share < 5.0)
}

/// A folder in which `./deep 1 MILLISECONDS` spins in `bottom`.
fn with_deep(place: Place) -> Place {
    place.compile("deep.c", "-O1 -o deep");
    place
}

#[test]
fn spare_samples_stand_in_while_the_recorder_is_stopped() {
    let Some(place) = Place::new().map(with_deep) else { return };
    // A ring of 2 MiB holds 32 whole copies, and its spares' ring more than this run has.
    let script = "./deep 1 100; kill -STOP $PPID; ./deep 1 300; kill -CONT $PPID; ./deep 1 100";
    let line = format!("record -e cpu-clock:u -F 499 -m 2M --call-graph unwind -o out sh -c '{script}'");
    let said = text(&place.attempt(&line).stderr);
    assert!(tells_of_little_loss(&said), "{said}");
    assert!(!place.ferf("script --show-lost-events -i out").contains("PERF_RECORD_LOST"));
    // A clock also ticks while a virtual CPU is taken away, so only half as much again would show double counting.
    let drawn = milliseconds_in(&place, "out", "bottom");
    assert!((450.0..750.0).contains(&drawn), "{drawn} ms of 500");
}

#[test]
fn a_recorder_with_priority_and_room_takes_fewer_spares_of_the_same_weight() {
    let Some(place) = Place::as_root().map(with_deep) else { return };
    // A ring of 16 MiB is full in a quarter of a second.
    let script = "kill -STOP $PPID; ./deep 1 1000; kill -CONT $PPID; ./deep 1 100";
    for (ring, stride) in [("16M", 8), ("8M", 1)] {
        let line =
            format!("record -e cpu-clock -F 1000 -m {ring} --call-graph unwind -o out sh -c '{script}'");
        let said = text(&place.attempt(&line).stderr);
        assert!(figures(&said).iter().all(|&(lost, _)| lost < 1100 / 20), "{said}");
        let drawn = milliseconds_in(&place, "out", "bottom");
        assert!((990.0..1650.0).contains(&drawn), "{drawn} ms of 1100");
        // The spares stand for 480 ms at least, since no more than two rings of whole copies were filled.
        let weights = weights(&place, "out", 1_000_000);
        let sparse: u64 = weights.iter().filter(|&&weight| weight == 8).sum();
        assert_eq!(sparse > 400, stride == 8, "{ring}: {weights:?}");
        assert!(
            weights.iter().filter(|&&weight| weight != 1 && weight != stride).count() < 50,
            "{weights:?}"
        );
    }
}

#[test]
fn the_share_of_lost_samples_is_a_share_of_their_weight() {
    let (Some(place), Some(perf)) = (Place::as_root().map(with_deep), ferf_testkit::perf()) else { return };
    // The spares have the weight of eight, and their ring fills too.
    let script = "kill -STOP $PPID; ./deep 1 3000; kill -CONT $PPID; ./deep 1 100";
    let line = format!("record -e cpu-clock -F 20000 -m 16M --call-graph unwind -o out sh -c '{script}'");
    let said = text(&place.attempt(&line).stderr) + &place.ferf("report --summary -i out");
    assert_eq!(said.matches("%) were lost").count(), 2, "{said}");
    let [(lost, share)] = figures(&said)[..] else { panic!("{said}") };

    let weights = weights(&place, "out", 50_000);
    let kept: u64 = weights.iter().sum();
    assert!(kept > 2 * weights.len() as u64, "{} samples weigh {kept}", weights.len());
    assert!((share - 100.0 * lost as f64 / (lost + kept) as f64).abs() < 0.06, "{kept} kept: {said}");

    let stated = |printed: String| {
        Vec::from_iter(printed.lines().filter(|line| line.contains("LOST_SAMPLES")).map(str::to_owned))
    };
    let ours = stated(place.ferf("report --stats -i out"));
    assert!(ours.len() == 2 && ours == stated(place.run(perf, "report --stats -i out")), "{ours:?}");
}

/// A virtual machine's timer cannot keep up with 100 kHz.
#[test]
fn ticks_whose_time_a_later_sample_has_are_not_lost() {
    let Some(place) = Place::new().map(with_deep) else { return };
    let start = Instant::now();
    let said = text(&place.attempt("record -N -e cpu-clock -F 100000 -o out ./deep 1 1000").stderr);
    let elapsed = start.elapsed().as_nanos() as u64;
    let frequency: u64 = place.ferf("evlist -F -i out").rsplit('=').next().unwrap().trim().parse().unwrap();
    let interval = 1_000_000_000 / frequency;
    let kept: u64 = weights(&place, "out", interval).iter().sum();
    let lost = figures(&said).first().map_or(0, |&(lost, _)| lost);
    // One thread has no more ticks than the time that passed. What throttling took is an estimate.
    assert!(kept > 0 && (kept + lost) * interval < elapsed / 10 * 11, "{kept} kept in {elapsed} ns: {said}");
}

#[test]
fn every_view_has_the_same_figure_and_it_is_what_is_missing() {
    let Some(place) = Place::new().map(with_deep) else { return };
    // The switches of the loop are lost too, and are no samples.
    let script = "./deep 1 300; kill -STOP $PPID; ./deep 1 600; for i in $(seq 100); do sleep 0; done; kill -CONT $PPID";
    for mode in ["-g", "--call-graph unwind"] {
        let line =
            format!("record -e cpu-clock -F 997 -m 4 --switch-events {mode} -o out sh -c '{script}; times'");
        let output = place.attempt(&line);
        let mut said = text(&output.stderr) + &place.ferf("report --summary -i out");
        for flags in ["", "--wall"] {
            said += &text(&place.attempt(&format!("flamegraph {flags} -o out.svg out")).stderr);
            said += &fs::read_to_string(place.path("out.svg")).unwrap();
        }
        assert_eq!(said.matches("%) were lost").count(), 6, "{mode}");
        let [(lost, share)] = figures(&said)[..] else { panic!("{mode}: {:?}", figures(&said)) };

        let kept: u64 = weights(&place, "out", 1_000_000_000 / 997).iter().sum();
        let seconds = text(&output.stdout);
        let seconds =
            seconds.split_whitespace().map(|time| time.trim_start_matches("0m").trim_end_matches('s'));
        let due = 997.0 * seconds.map(|time| time.parse::<f64>().unwrap()).sum::<f64>();
        let all = (lost + kept) as f64;
        assert!(all > 850.0 && all < 1.25 * due, "{mode}: {lost} lost and {kept} kept of {due}");
        assert!((share - 100.0 * lost as f64 / all).abs() < 0.06);
    }
}

#[test]
fn other_programs_samples_are_not_the_commands_loss() {
    let Some(place) = Place::as_root().map(with_deep) else { return };
    let script = "./deep 1 300; kill -STOP $PPID; : > paused; read _ < resume; kill -CONT $PPID; sleep 0.3; ./deep 1 300";
    place.shell(&format!(
        "mkfifo resume; (until [ -e paused ]; do sleep 0.05; done; ./spin 1500; echo > resume) & \
         $FERF flamegraph -m 64 --keep out -o out.svg -- sh -c '{script}' 2> said; wait"
    ));
    assert!(place.ferf("script --show-lost-events -i out").contains("PERF_RECORD_LOST"));
    let said = fs::read_to_string(place.path("said")).unwrap();
    assert!(figures(&said).iter().all(|&(_, share)| share < 25.0), "{said}");
    assert_eq!(place.samples_in("out", "leaf"), 0);
}

#[test]
fn a_process_that_starts_while_records_are_lost_has_its_later_samples_and_its_names() {
    let Some(place) = Place::new() else { return };
    place.compile("late.c", "-O1 -o late");
    // All on one CPU, so that its ring is full when `late` starts.
    let script = "kill -STOP $PPID; ./spin 600; for i in $(seq 300); do /bin/true; done; ./late & \
                  until [ -e ready ]; do sleep 0.02; done; kill -CONT $PPID; sleep 0.3; : > go; wait";
    place.shell(&format!(
        "cpu=$(taskset -cp $$ | grep -o '[0-9]*$'); \
         $FERF flamegraph -m 16 --keep out -o out.svg -- taskset -c $cpu sh -c '{script}' 2> said"
    ));
    let printed = place.ferf("script --show-task-events -G -F comm,tid,ip,sym -i out");
    assert!(!printed.contains("exec: late"), "its start was not lost");
    // Another test's timer can be in step with this one, and many samples are then in the kernel beneath `work`.
    let printed = place.ferf("script -F comm,ip,sym -i out");
    let is_named = |sample: &&str| sample.starts_with("late ") && sample.contains(" work\n");
    assert!(printed.split("\n\n").filter(is_named).count() > 250, "{printed}");
}

#[test]
fn a_program_that_is_given_a_finished_childs_pid_stays_out() {
    let Some(place) = Place::as_root().map(with_deep) else { return };
    // In a namespace of its own, the next pid can be chosen.
    let script = "mkfifo ended resume
        $FERF flamegraph --keep out -o out.svg -- sh -c './deep 1 200 & wait; echo $! > ended; read _ < resume' &
        read child < ended; echo $((child - 1)) > /proc/sys/kernel/ns_last_pid
        ./spin 400 & [ $! = $child ] && echo reused; wait $!; echo > resume; wait";
    fs::write(place.path("script"), script).unwrap();
    assert_eq!(place.run("unshare", "--pid --fork --mount-proc sh script"), "reused\n");
    let printed = place.ferf("script -G -F ip,sym -i out");
    assert!(place.samples_in("out", "bottom") > 150 && printed.lines().count() < 350, "{printed}");
}

/// All under `nice`, which leaves the crowd as it is and spares the other tests.
#[test]
fn hundreds_of_busy_threads_lose_nothing_and_can_be_compared() {
    let Some(place) = Place::new() else { return };
    place.compile("threads.c", "-O2 -pthread -o threads");
    let printed = place
        .shell("nice -n 19 $FERF flamegraph -e cpu-clock --keep out -o out.svg -- ./threads 256 8 3 2> said");
    let said = fs::read_to_string(place.path("said")).unwrap();
    assert!(printed.starts_with("ready") && tells_of_little_loss(&said), "{said}");
    // Each thread can end short of a period on each of its CPUs.
    let drawn = milliseconds_in(&place, "out", "spin");
    assert!(drawn > 256.0 * 6.0, "{drawn} ms of 2048");

    let verdict =
        place.shell("nice -n 19 $FERF compare --runs 2 --warm-up 0 './threads 256 2 3' './threads 256 2 3'");
    assert!(verdict.contains("Elapsed"), "{verdict}");
}

#[test]
fn each_of_hundreds_of_idle_threads_is_followed_to_its_end() {
    let Some(place) = Place::new() else { return };
    place.compile("threads.c", "-O2 -pthread -o threads");
    let program = place.start("sh", "-c 'exec ./threads 300 0 1 > said'");
    until("the threads are there", || fs::read(place.path("said")).is_ok_and(|said| !said.is_empty()));
    let line = format!("record -q --wall -o out -p {}", program.0.id());
    let mut recorder = place.start(crate::FERF, &line);
    let sleepers = || text(&place.attempt("script -F ip,sym -i out").stdout).matches(" work\n").count();
    until("all have their stacks", || sleepers() >= 300);
    drop(program);
    assert!(recorder.wait().success());
}

#[test]
fn the_short_children_of_an_attached_process_are_in_the_graph() {
    let Some(place) = Place::new() else { return };
    let shell =
        place.start("sh", "-c 'while :; do ./spin 25; for i in $(seq 300); do /bin/true; done; done'");
    place.ferf(&format!("flamegraph -F 99 -o out.svg -p {} -- ./spin 1500", shell.0.id()));
    // No `true` lives for the 10 ms to its first sample, and they do most of the work.
    let picture = fs::read_to_string(place.path("out.svg")).unwrap();
    let title =
        picture.split("<title>true: ").nth(1).and_then(|rest| rest.split('%').next()).expect(&picture);
    assert!(title.rsplit(' ').next().unwrap().parse::<f64>().unwrap() > 40.0, "{title}");
}
