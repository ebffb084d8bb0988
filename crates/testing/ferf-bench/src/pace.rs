//! Whether the recorder keeps pace with many threads, as root and as an ordinary user.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::measure::{Background, command, cpu_seconds_of_children, medians, printed, seconds};
use crate::{Bench, Target};

/// `threads COUNT MILLISECONDS FRAMES`
const THREADS: &str = include_str!("../../../ferf/tests/record/threads.c");
const NOBODY: u32 = 65534;

/// One user's folder, with the program and a copy of ferf.
struct Desk {
    folder: tempfile::TempDir,
    who: &'static str,
    user: u32,
}

fn failed(error: impl std::fmt::Display) -> String {
    error.to_string()
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    for (who, user) in [("root", 0), ("user", NOBODY)] {
        let desk = Desk::new(who, user, &bench.ferf)?;
        busy_threads(bench, &desk)?;
        unwinding_rate(bench, &desk)?;
        idle_threads(bench, &desk)?;
    }
    Ok(())
}

/// The truth is the CPU time that the kernel has charged to the program.
fn busy_threads(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    let said = printed(
        &mut desk.command("./ferf flamegraph --keep busy.data -o busy.svg -- ./threads 1000 100 16"),
    )?;
    let truth: f64 = said.trim_start_matches("ready").trim().parse().map_err(failed)?;
    let samples = printed(&mut desk.command("./ferf script --no-inline -F period,ip,sym -i busy.data"))?;
    let percent_under = |function: &str| {
        let within =
            samples.split("\n\n").filter(|sample| sample.lines().any(|line| line.ends_with(function)));
        let weight: f64 =
            within.filter_map(|sample| sample.split_whitespace().next()?.parse::<f64>().ok()).sum();
        100.0 * weight / truth
    };
    for (function, what) in [(" spin", "in their function"), (" work", "under their root")] {
        let what = format!("{}: % of 1,000 threads {what}", desk.who);
        bench.report(&what, percent_under(function), Target::AtLeast(97.0), "");
    }
    Ok(())
}

/// All of the recorder's CPU time counts: its start, the rings, unwinding, writing and listing the binaries.
fn unwinding_rate(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    let program = desk.start("./threads 1 600000 16")?;
    let line =
        format!("./ferf record -N -F 25000 --call-graph unwind -o rate.data -p {} sleep 6", program.0.id());
    let rate = || {
        let before = cpu_seconds_of_children();
        seconds(&mut desk.command(&line))?;
        let cpu_seconds = cpu_seconds_of_children() - before;
        let samples = printed(&mut desk.command("./ferf script --no-inline -F ip,sym -i rate.data"))?;
        let is_whole = |sample: &&str| sample.lines().count() >= 20 && sample.contains(" work\n");
        Ok(samples.split("\n\n").filter(is_whole).count() as f64 / cpu_seconds / 1000.0)
    };
    let [rate] = medians(3, [&rate])?;
    let what = format!("{}: thousand stacks a core-second", desk.who);
    bench.report(&what, rate, Target::AtLeast(150.0), "whole, and of 20 frames");
    Ok(())
}

fn idle_threads(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    const SETTLING: Duration = Duration::from_secs(3);
    const SPAN: Duration = Duration::from_secs(10);
    let program = desk.start("./threads 4000 0 1")?;
    // Root's --wall has six events, and their files would be more than most systems allow.
    let modes: &[&str] = if desk.user == 0 { &[""] } else { &["", " --wall"] };
    for flags in modes {
        let line = format!("./ferf flamegraph{flags} -o idle.svg -p {}", program.0.id());
        let recorder = desk.command(&line).spawn().map(Background).map_err(failed)?;
        std::thread::sleep(SETTLING);
        let began = Instant::now();
        let at_start = cpu_seconds_of(recorder.0.id())?;
        std::thread::sleep(SPAN);
        let percent = 100.0 * (cpu_seconds_of(recorder.0.id())? - at_start) / began.elapsed().as_secs_f64();
        let what = format!("{}: % of a core, 4,000 idle{flags}", desk.who);
        bench.report(&what, percent, Target::AtMost(3.0), &format!("after {at_start:.2} s to attach"));
    }
    Ok(())
}

/// Of the threads of a process that must still be running.
fn cpu_seconds_of(pid: u32) -> Result<f64, String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).map_err(failed)?;
    if status.contains("State:\tZ") {
        return Err("the recorder has ended".into());
    }
    let mut nanoseconds = 0.0;
    for thread in std::fs::read_dir(format!("/proc/{pid}/task")).map_err(failed)? {
        let times =
            std::fs::read_to_string(thread.map_err(failed)?.path().join("schedstat")).map_err(failed)?;
        nanoseconds += times.split(' ').next().unwrap_or_default().parse::<f64>().map_err(failed)?;
    }
    Ok(nanoseconds / 1e9)
}

impl Desk {
    fn new(who: &'static str, user: u32, ferf: &Path) -> Result<Desk, String> {
        let folder = tempfile::tempdir().map_err(failed)?;
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).map_err(failed)?;
        std::fs::write(folder.path().join("threads.c"), THREADS).map_err(failed)?;
        std::fs::copy(ferf, folder.path().join("ferf")).map_err(failed)?;
        let desk = Desk { folder, who, user };
        seconds(&mut desk.command("/usr/bin/cc -O2 -fomit-frame-pointer -pthread -o threads threads.c"))?;
        Ok(desk)
    }

    fn command(&self, line: &str) -> Command {
        let words = Vec::from_iter(line.split(' '));
        let mut command = command(&self.folder.path().join(words[0]), &words[1..]);
        command.current_dir(&self.folder).env("HOME", self.folder.path()).env_remove("PERF_BUILDID_DIR");
        command.uid(self.user).gid(self.user);
        command
    }

    /// Returns once the program's threads are all there.
    fn start(&self, line: &str) -> Result<Background, String> {
        let mut program =
            self.command(line).stdout(Stdio::piped()).spawn().map(Background).map_err(failed)?;
        let mut first_line = String::new();
        BufReader::new(program.0.stdout.as_mut().ok_or("no pipe")?)
            .read_line(&mut first_line)
            .map_err(failed)?;
        if first_line == "ready\n" { Ok(program) } else { Err(format!("`{line}` did not start")) }
    }
}
