//! The two recorders: start-up, CPU time, losses and memory, and `--call-graph unwind`.

use std::cell::RefCell;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::measure::{Background, anonymous_megabytes, command, cpu_seconds_of_children, medians, seconds};
use crate::{Bench, Target};

/// `deep FRAMES MILLISECONDS` spins beneath that many frames of a kilobyte.
const DEEP: &str = include_str!("../../../ferf/tests/record/deep.c");

/// A folder for the outputs, which is also `HOME`, so that the user's build-id cache plays no part.
struct Desk<'a> {
    folder: &'a Path,
    ferf: &'a Path,
    perf: &'a Path,
}

/// What one recording cost and caught.
struct Run {
    cpu_seconds: f64,
    samples: f64,
    /// Because a ring buffer was full.
    overflowed: f64,
    /// By the kernel's counters, which can also hold the ticks that a sampling timer skipped.
    lost: f64,
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (ferf, perf) = (bench.ferf.clone(), bench.perf.clone());
    let desk = Desk { folder: folder.path(), ferf: &ferf, perf: &perf };
    std::fs::write(folder.path().join("deep.c"), DEEP).map_err(|error| error.to_string())?;
    for flags in ["-fno-omit-frame-pointer -o framed", "-fomit-frame-pointer -o frameless"] {
        seconds(&mut desk.command("cc".as_ref(), &format!("-O1 deep.c {flags}")))?;
    }
    start_up(bench, &desk)?;
    highest_rate(bench, &desk)?;
    floods(bench, &desk)?;
    unwinding(bench, &desk)
}

fn start_up(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    for (what, is_first) in
        [("record true: share of perf's time", false), ("record true, empty cache: the same", true)]
    {
        let time = |recorder: &Path| {
            if is_first {
                let _ = std::fs::remove_dir_all(desk.folder.join(".debug"));
            }
            seconds(&mut desk.command(recorder, "record -o out true"))
        };
        let [perf, ferf] = medians(5, [&|| time(desk.perf), &|| time(desk.ferf)])?;
        bench.report(what, ferf / perf, Target::AtMost(0.2), &format!("perf {perf:.3} s, ferf {ferf:.3} s"));
    }
    Ok(())
}

fn highest_rate(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    let spinner = desk
        .command(&desk.folder.join("framed"), "20 600000")
        .spawn()
        .map(Background)
        .map_err(|error| error.to_string())?;
    let line = |seconds| format!("record -F max -g -o out -p {} sleep {seconds}", spinner.0.id());
    let runs: [RefCell<Vec<Run>>; 2] = Default::default();
    let cost = |index: usize, recorder| {
        let run = desk.record(recorder, &line(2))?;
        let nanoseconds = 1e9 * run.cpu_seconds / run.samples;
        runs[index].borrow_mut().push(run);
        Ok(nanoseconds)
    };
    let [perf, ferf] = medians(5, [&|| cost(0, desk.perf), &|| cost(1, desk.ferf)])?;
    let detail = format!("perf {perf:.0} ns, ferf {ferf:.0} ns");
    bench.report("record -F max: share of perf's CPU a sample", ferf / perf, Target::AtMost(1.0), &detail);

    // Not `lost`: a tick that the timer skipped never reached a ring buffer, so no recorder could save it.
    let [perf, ferf] = runs.map(|runs| {
        let sum = |of: fn(&Run) -> f64| runs.borrow().iter().map(of).sum::<f64>();
        100.0 * sum(|run| run.overflowed) / sum(|run| run.samples + run.overflowed)
    });
    let detail = format!("perf {perf:.2}%, ferf {ferf:.2}%");
    bench.report("record -F max: % overflowed, less perf's", ferf - perf, Target::AtMost(0.0), &detail);

    // User code only: reading kallsyms at the start is a brief peak that would hide slower growth.
    let memory = |seconds| {
        anonymous_megabytes(&mut desk.command(desk.ferf, &line(seconds).replace("-g", "-g --all-user")))
    };
    let (short, long) = (memory(1)?, memory(10)?);
    let detail = format!("{short:.1} MB, then {long:.1} MB");
    bench.report("record x10: more anonymous memory, in MB", long - short, Target::AtMost(1.0), &detail);
    Ok(())
}

/// One sample for each of a known number of system calls, so that what is missing from the file is the loss.
/// With stack copies the samples come faster than a file takes them, and both recorders lose some.
fn floods(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    for (mode, calls) in [("fp", 500_000), ("dwarf", 50_000)] {
        let line = format!(
            "record -e syscalls:sys_enter_write --call-graph {mode} -o out \
             dd if=/dev/zero of=/dev/null bs=1 count={calls} status=none"
        );
        let loss = |recorder| {
            desk.warm_memory()?;
            let samples = desk.record(recorder, &line)?.samples;
            if !(1.0..=f64::from(calls)).contains(&samples) {
                return Err(format!("`{line}` took {samples} samples of {calls} calls"));
            }
            Ok(100.0 * (1.0 - samples / f64::from(calls)))
        };
        let [perf, ferf] = medians(7, [&|| loss(desk.perf), &|| loss(desk.ferf)])?;
        let (what, detail) = (
            format!("record a flood, {mode}: % lost, less perf's"),
            format!("perf {perf:.2}%, ferf {ferf:.2}%"),
        );
        bench.report(&what, ferf - perf, Target::AtMost(0.0), &detail);
    }
    Ok(())
}

fn unwinding(bench: &mut Bench, desk: &Desk) -> Result<(), String> {
    let record = |recorder, mode| {
        let run =
            desk.record(recorder, &format!("record -F 999 --call-graph {mode} -o out ./frameless 40 3000"))?;
        let size = desk.folder.join("out").metadata().map_err(|error| error.to_string())?.len() as f64 / 1e6;
        let stacks = desk.output(desk.ferf, "script --no-inline -F ip,sym -i out")?;
        Ok::<_, String>((100.0 * stacks.matches(" _start\n").count() as f64 / run.samples, run.lost, size))
    };
    let (perf, ferf) = (record(desk.perf, "dwarf")?, record(desk.ferf, "unwind")?);
    bench.report(
        "unwind: % of stacks at their root",
        ferf.0,
        Target::AtLeast(99.0),
        &format!("perf's dwarf {:.1}%", perf.0),
    );
    bench.report("unwind: lost samples", ferf.1, Target::AtMost(0.0), &format!("perf's dwarf {}", perf.1));
    let detail = format!("perf {:.1} MB, ferf {:.1} MB", perf.2, ferf.2);
    bench.report("unwind: share of the size of perf's dwarf", ferf.2 / perf.2, Target::AtMost(0.1), &detail);
    Ok(())
}

impl Desk<'_> {
    fn command(&self, program: &Path, line: &str) -> Command {
        let mut command = command(program, &line.split(' ').collect::<Vec<_>>());
        command.current_dir(self.folder).env("HOME", self.folder).env_remove("PERF_BUILDID_DIR");
        command
    }

    fn output(&self, program: &Path, line: &str) -> Result<String, String> {
        match self.command(program, line).stdout(Stdio::piped()).output() {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            other => Err(format!("`{line}` failed: {:?}", other.map(|output| output.status))),
        }
    }

    /// A virtual machine hands free pages back to its host, and the first write to one is then several times slower.
    /// Without this, a flood's loss would depend on how large the last run's file was.
    fn warm_memory(&self) -> Result<(), String> {
        seconds(&mut self.command("dd".as_ref(), "if=/dev/zero of=out bs=1M count=600 status=none")).map(drop)
    }

    /// perf counts for both recorders.
    fn record(&self, recorder: &Path, line: &str) -> Result<Run, String> {
        // Otherwise each recorder would pay for deleting the other's file.
        for name in ["out", "out.old"] {
            let _ = std::fs::remove_file(self.folder.join(name));
        }
        let before = cpu_seconds_of_children();
        seconds(&mut self.command(recorder, line))?;
        let cpu_seconds = cpu_seconds_of_children() - before;

        let statistics = self.output(self.perf, "report --stats -i out")?;
        // The last part is the event's own, which counts samples and not records.
        let own = statistics.rsplit("stats:").next().unwrap_or_default();
        let count = |text: &str, label: &str| -> f64 {
            text.split(label)
                .skip(1)
                .filter_map(|rest| rest.split_whitespace().next()?.parse::<f64>().ok())
                .fold(0.0, |sum, count| sum + count)
        };
        let losses = self.output(self.perf, "script -F tid --show-lost-events -i out")?;
        let (samples, lost) = (count(own, " SAMPLE events:"), count(own, "LOST_SAMPLES events:"));
        Ok(Run { cpu_seconds, samples, overflowed: count(&losses, "PERF_RECORD_LOST lost"), lost })
    }
}
