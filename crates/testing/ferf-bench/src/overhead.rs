//! What the recorder costs the program, and how its memory holds up while processes come and go.

use std::path::Path;

use crate::measure::{anonymous_megabytes, command, printed, slowdown_quartiles};
use crate::{Bench, Target};

/// Prints the seconds that its own work took.
const BUSY: &str = "import time\nstart = time.perf_counter()\nsum(n * n for n in range(10**7))\nprint(time.perf_counter() - start)";
/// One run varies by more than the target, so it takes many to judge it.
const RECORDED_RUNS: usize = 101;
const MODES: [&str; 5] = ["-g", "--call-graph=dwarf", "--call-graph=unwind", "--wall", "--bundle"];

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let page = folder.path().join("out.html").display().to_string();
    let time = |program: &Path, before: &[&str]| {
        let text = printed(command(program, before).args(["python3", "-c", BUSY]))?;
        text.trim().parse::<f64>().map_err(|error| format!("{text}: {error}"))
    };
    for words in [&["flamegraph"][..], &["flamegraph", "--no-runtimes"]] {
        let recorded = || time(&bench.ferf, &[words, &["-o", &page, "--"]].concat());
        let alone = || time(Path::new("env"), &[]);
        let ratios = slowdown_quartiles(RECORDED_RUNS, recorded, alone)?;
        let [low, median, high] = ratios.map(|ratio| 100.0 * (ratio - 1.0));
        let detail = format!("half of {RECORDED_RUNS} runs are between {low:.1} and {high:.1}");
        bench.report(
            &format!("percent slower under {}", words.join(" ")),
            median,
            Target::AtMost(3.0),
            &detail,
        );
    }
    Ok(())
}

/// The modes run side by side, for a tenth of `FERF_CHURN_SECONDS` and then for all of it.
pub fn churn(bench: &mut Bench) -> Result<(), String> {
    let seconds = std::env::var("FERF_CHURN_SECONDS").ok().and_then(|text| text.parse().ok()).unwrap_or(600);
    let peak = |mode: &str, seconds: u32| {
        let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
        let script = format!("while ((SECONDS < {seconds})); do /bin/true; sleep 0.02; done");
        // Without the kernel, whose symbols are a brief peak that would hide slower growth.
        let line = ["record", mode, "-e", "cpu-clock:u", "-F", "999", "-o", "out", "bash", "-c", &script];
        anonymous_megabytes(command(&bench.ferf, &line).current_dir(&folder))
    };
    let peaks = std::thread::scope(|scope| {
        let peak = &peak;
        let runs = MODES.map(|mode| {
            scope.spawn(move || Ok::<_, String>([peak(mode, seconds / 10)?, peak(mode, seconds)?]))
        });
        runs.map(|run| run.join().expect("a measurement does not panic"))
    });
    for (mode, peaks) in MODES.into_iter().zip(peaks) {
        let [short, long] = peaks?;
        let detail = format!("{short:.1} MB, then {long:.1} MB in {seconds} s");
        bench.report(&format!("record {mode}: MB of growth"), long - short, Target::AtMost(2.0), &detail);
    }
    Ok(())
}
