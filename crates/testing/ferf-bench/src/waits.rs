//! Whether `sched` prints what perf's does, and what recording waits costs.

use ferf_testkit::scratch::squeezed;

use crate::measure::{command, medians, printed, seconds};
use crate::{Bench, Target};

/// Whether two rows of `timehist` are the same, but for the delay of a thread that was woken just before it left its CPU.
/// That is all of its wait, and perf has none.
fn is_same_run(by_perf: &str, by_ferf: &str) -> bool {
    let mut cells = Vec::from_iter(by_ferf.split(' '));
    if let [.., waited, delayed, _] = &mut cells[..]
        && waited == delayed
        && by_perf != by_ferf
    {
        *delayed = "0.000";
    }
    cells.join(" ") == by_perf
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let path = bench.recording("switches");
    let line = |part| ["sched", "-i", &path, part];
    let rows = |part| -> Result<[Vec<String>; 2], String> {
        let of = |tool| printed(&mut command(tool, &line(part))).map(|text| squeezed(&text));
        Ok([of(&perf)?, of(&ferf)?]
            .map(|rows| rows.into_iter().filter(|row| row.contains("sched-pipe")).collect()))
    };
    let [theirs, ours] = rows("timehist")?;
    let runs = ours.len();
    let differing = theirs.iter().zip(&ours).filter(|(theirs, ours)| !is_same_run(theirs, ours)).count();
    // perf loses track of each of the two threads at its last switch.
    bench.check("perf's rows of sched timehist", runs != 0 && runs == theirs.len() && differing <= 2);
    // perf leaves the same early wake-ups out of its count and its average. The count must be that of the runs.
    let [theirs, ours] =
        rows("latency")?.map(|rows| Vec::from_iter(rows.concat().split(" | ").map(str::to_owned)));
    let is_same = ours.len() == 7
        && ours[2] == runs.to_string()
        && ours[..2] == theirs[..2]
        && ours[4..] == theirs[4..];
    bench.check("perf's figures of sched latency", is_same);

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
