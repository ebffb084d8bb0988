//! `annotate --stdio` beside perf's.

use std::path::Path;

use crate::measure::{command, medians, printed, seconds};
use crate::{Bench, Target};

/// perf needs many minutes for all functions, so it is stopped after this many seconds.
const PATIENCE: &str = "60";

/// The shares of the instructions that have one, in the order of their addresses.
fn shares(listing: &str) -> Vec<&str> {
    let shares = listing.lines().filter_map(|line| Some(line.split_once(" :")?.0.trim()));
    shares.filter(|share| share.parse().is_ok_and(|share: f64| share > 0.0)).collect()
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf, path) = (bench.perf.clone(), bench.ferf.clone(), bench.recording("stacks"));
    let flat =
        ["report", "--stdio", "-q", "--no-inline", "--no-children", "-g", "none", "-s", "sym", "-i", &path];
    let functions = printed(&mut command(&ferf, &flat))?;
    let hottest =
        functions.lines().find_map(|line| line.split_once("[.] ")).ok_or("stacks has no function")?.1.trim();

    let line = ["annotate", "--stdio", "-i", &path, hottest];
    let (theirs, ours) = (printed(&mut command(&perf, &line))?, printed(&mut command(&ferf, &line))?);
    bench.check(
        "stacks: perf's share for each instruction",
        !shares(&ours).is_empty() && shares(&ours) == shares(&theirs),
    );

    let [ours] = medians(3, [&|| seconds(&mut command(&ferf, &line[..4]))])?;
    let limited = r#"timeout -s KILL "$@"; [ $? = 0 ] || [ $SECONDS -ge $1 ]"#;
    let theirs =
        seconds(command(Path::new("bash"), &["-c", limited, "bash", PATIENCE]).arg(&perf).args(&line[..4]))?;
    let detail = format!("perf {theirs:.1} s (stopped at {PATIENCE}), ferf {ours:.3} s");
    bench.report("stacks: speed-up for all functions", theirs / ours, Target::AtLeast(100.0), &detail);
    Ok(())
}
