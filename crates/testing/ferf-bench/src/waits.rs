//! `sched` beside perf's, and what the critical path costs.

use ferf_testkit::scratch::squeezed;

use crate::measure::{command, medians, printed, seconds};
use crate::{Bench, Target};

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let path = folder.path().join("sched.data").display().to_string();
    let mut recorder = command(&perf, &["sched", "record", "-m", "8192", "-o", &path, "--"]);
    seconds(recorder.arg(&perf).args(["bench", "sched", "pipe", "-l", "650000"]))?;
    let size = std::fs::metadata(&path).map_err(|error| error.to_string())?.len();
    bench.report("MB of perf's own recording", size as f64 / 1e6, Target::AtLeast(200.0), "");
    for part in ["latency", "timehist"] {
        let line = ["sched", "-i", &path, part];
        let rows = |tool| -> Result<Vec<String>, String> {
            let mut rows = squeezed(&printed(&mut command(tool, &line))?);
            rows.retain(|row| row.contains("sched-pipe"));
            Ok(rows)
        };
        let theirs = rows(&perf)?;
        let ours = rows(&ferf)?;
        // perf loses track of each of the two threads at its last switch.
        let excused = if part == "timehist" { 2 } else { 0 };
        let differing = theirs.iter().zip(&ours).filter(|(theirs, ours)| theirs != ours).count();
        let is_same = !ours.is_empty() && ours.len() == theirs.len() && differing <= excused;
        bench.check(&format!("perf's rows of sched {part}"), is_same);
        bench.race(&format!("speed-up of sched {part}"), &line, Target::AtLeast(5.0))?;
    }

    let path = bench.recording("sched");
    let report = || command(&ferf, &["report", "--stdio", "-i", &path]);
    let [plain, critical] =
        medians(5, [&|| seconds(&mut report()), &|| seconds(report().arg("--critical-path"))])?;
    let detail = format!("{critical:.3} s, report {plain:.3} s");
    bench.report("sched: critical path over report", critical / plain, Target::AtMost(3.0), &detail);

    // On one CPU, since the time to wake an idle one would hide the recorder's.
    let (program, output) = (perf.display().to_string(), folder.path().join("wall.data"));
    let switching = ["taskset", "-c", "0", &program, "bench", "sched", "pipe", "-l", "150000"];
    let alone = || seconds(&mut command("env".as_ref(), &switching));
    let under = |recorder, options: &str| {
        seconds(
            command(recorder, &["record", "-N", "-o"]).arg(&output).args(options.split(' ')).args(switching),
        )
    };
    let recorded = || under(&ferf, "--wall");
    let by_perf = || {
        under(&perf, "-g -e cpu-clock/freq=997/ -e sched:sched_switch -e sched:sched_waking --switch-events")
    };
    let [alone, recorded, by_perf] = medians(3, [&alone, &recorded, &by_perf])?;
    let detail = format!("{alone:.2} s alone, {recorded:.2} s recorded, {by_perf:.2} s under perf -g");
    // What a switch costs differs from machine to machine. At 70f4849 the slowdown was 3.6 where perf's was 2.3: 1.56 times.
    bench.report(
        "300,000 switches: time under --wall, over perf's",
        recorded / by_perf,
        Target::AtMost(1.56),
        &detail,
    );
    Ok(())
}
