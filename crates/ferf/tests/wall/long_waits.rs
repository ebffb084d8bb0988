//! `--wall` gives the stack of each long wait, also to a user who may not see the kernel switch threads.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ferf_testkit::scratch::{Ran, Scratch};
use serde_json::Value;

use crate::built;

/// A folder with the program `stuck`, and the user who works in it.
struct Desk {
    scratch: Scratch,
    ferf: PathBuf,
    is_root: bool,
}

/// The share of the time that a function truly waited, in percent.
struct Wait {
    function: &'static str,
    percent: f64,
}

/// Points by which a share may be off. On a busy machine, part of a wait is for a CPU.
const TOLERANCE: f64 = 8.0;

impl Desk {
    /// One for each user that the test can act as.
    fn for_each_user() -> Vec<Desk> {
        let users: &[bool] = if ferf_testkit::is_root() { &[false, true] } else { &[false] };
        let desk = |&is_root: &bool| {
            let scratch = built("crates/ferf/tests/wall/stuck.c", "cc", "-O1 -g -pthread -o stuck")?;
            Some(Desk { ferf: scratch.open_to_all(), scratch, is_root })
        };
        users.iter().map_while(desk).collect()
    }

    fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = self.scratch.command(program, line);
        if !self.is_root {
            ferf_testkit::drop_root(&mut command);
        }
        command
    }

    #[track_caller]
    fn ferf(&self, line: &str) -> String {
        Ran::from(self.command(&self.ferf, line).output().unwrap()).ok()
    }

    #[track_caller]
    fn assert_share(&self, wait: &Wait, found: Option<f64>, output: &str) {
        assert!(
            found.is_some_and(|found| (found - wait.percent).abs() < TOLERANCE),
            "{} waited {:.1}% of the time, and has {found:?} (as root: {}):\n{output}",
            wait.function,
            wait.percent,
            self.is_root
        );
    }

    /// Every view of `perf.data` gives each wait its share.
    fn assert_reported(&self, waits: &[Wait]) {
        let table = self.ferf("report --wall --stdio -q --children -g none -s sym");
        let summary = self.ferf("report --summary");
        let json: Value = serde_json::from_str(&self.ferf("report --summary --json")).unwrap();
        let percent_in = |word: &str| word.strip_suffix('%')?.parse::<f64>().ok();
        for wait in waits {
            let row = table.lines().find(|row| row.split_whitespace().last() == Some(wait.function));
            self.assert_share(wait, row.and_then(|row| row.split_whitespace().find_map(percent_in)), &table);

            let caller = format!("< {}", wait.function);
            let mut rows = summary.lines().skip_while(|row| !row.starts_with("Waits"));
            let row = rows.find(|row| row.contains(&caller));
            self.assert_share(
                wait,
                row.and_then(|row| row.split_whitespace().find_map(percent_in)),
                &summary,
            );

            let mut entries = json["waits"].as_array().unwrap().iter();
            let entry = entries.find(|entry| entry["stack"].as_str().unwrap().contains(&caller));
            self.assert_share(wait, entry.and_then(|entry| entry["percent"].as_f64()), &json.to_string());
        }
        assert_eq!(json["split"]["knows_wake_ups"], self.is_root, "{json:#}");
        self.ferf("flamegraph --wall -o out.svg perf.data");
        self.assert_drawn(waits);
    }

    /// In `out.svg`, each function has its share and all but a little of the time is waiting.
    fn assert_drawn(&self, waits: &[Wait]) {
        let picture = std::fs::read_to_string(self.scratch.path("out.svg")).unwrap();
        let tips =
            Vec::from_iter(picture.split("<title>").filter_map(|rest| Some(rest.split_once("</title>")?.0)));
        let share = |frame: &str| -> f64 {
            let figures = tips.iter().filter_map(|tip| tip.strip_prefix(frame)?.strip_prefix(": "));
            figures.filter_map(|text| text.split_once('%')?.0.rsplit(' ').next()?.parse::<f64>().ok()).sum()
        };
        for wait in waits {
            self.assert_share(wait, Some(share(wait.function)), &tips.join("\n"));
        }
        assert!(share("[waiting]") > 100.0 - 2.0 * TOLERANCE, "{tips:#?}");
    }
}

/// The waits as `stuck` itself timed them.
fn timed(printed: &str) -> Vec<Wait> {
    let seconds = Vec::from_iter(printed.split_whitespace().map(|word| word.parse::<f64>().unwrap()));
    assert_eq!(seconds.len(), 3, "{printed}");
    let total: f64 = seconds.iter().sum();
    let waits = ["in_sleep", "in_read", "in_poll"].into_iter().zip(seconds);
    waits.map(|(function, seconds)| Wait { function, percent: 100.0 * seconds / total }).collect()
}

#[test]
fn each_long_wait_of_a_command_has_its_stack() {
    for desk in Desk::for_each_user() {
        desk.assert_reported(&timed(&desk.ferf("record --wall -o perf.data ./stuck")));
        desk.assert_drawn(&timed(&desk.ferf("flamegraph --wall -o out.svg -- ./stuck")));
    }
}

/// `stuck deadlock`, which ends with the test.
struct Deadlock(Child);

impl Deadlock {
    /// Returns once all three threads are asleep for good.
    fn start(desk: &Desk) -> Deadlock {
        let mut command = desk.command(&desk.scratch.path("stuck"), "deadlock");
        let mut deadlock = Deadlock(command.stdout(Stdio::piped()).spawn().unwrap());
        deadlock.0.stdout.take().unwrap().read_exact(&mut [0; 2]).unwrap();
        let is_asleep = |thread: std::io::Result<std::fs::DirEntry>| {
            std::fs::read_to_string(thread.unwrap().path().join("status")).unwrap().contains("S (sleeping)")
        };
        let start = Instant::now();
        while !std::fs::read_dir(format!("/proc/{}/task", deadlock.0.id())).unwrap().all(is_asleep) {
            assert!(start.elapsed() < Duration::from_secs(120), "the threads never fell asleep");
            std::thread::sleep(Duration::from_millis(10));
        }
        deadlock
    }
}

impl Drop for Deadlock {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn attaching_to_a_deadlock_shows_where_each_thread_is_stuck() {
    let waits =
        ["wants_left", "wants_right", "in_join"].map(|function| Wait { function, percent: 100.0 / 3.0 });
    for desk in Desk::for_each_user() {
        let deadlock = Deadlock::start(&desk);
        let pid = deadlock.0.id();
        desk.ferf(&format!("record --wall -o perf.data -p {pid} -- sleep 1"));
        desk.assert_reported(&waits);
        desk.ferf(&format!("flamegraph --wall -o out.svg -p {pid} -- sleep 1"));
        desk.assert_drawn(&waits);
    }
}
