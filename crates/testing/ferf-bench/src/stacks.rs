//! Unwinding and inlined frames, beside perf's and `samply import`.

use std::path::{Path, PathBuf};

use crate::measure::{command, fingerprint, is_same_for_any_jobs, medians, seconds};
use crate::{Bench, Target};

/// Runs its arguments, and prints the first address of each stack. Beyond that, ferf unwinds further and names better.
const SAMPLED: &str = r#""$0" "$@" | awk '/^\t/ && !within { print $1 } { within = /^\t/ }'"#;

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    // perf takes most of a minute over the first, so that is timed once.
    for (name, inline, rounds, target) in
        [("stacks", "--inline", 1, 50.0), ("dwarf", "--inline", 3, 20.0), ("dwarf", "--no-inline", 3, 10.0)]
    {
        let path = bench.recording(name);
        let line = ["script", inline, "-i", &path];
        // This also brings the files into the page cache for both.
        bench.check(
            &format!("{name} {inline}: same with 1, 2 and 7 jobs"),
            is_same_for_any_jobs(&ferf, &line)?,
        );
        let sampled = |tool: &Path| {
            fingerprint(command(Path::new("bash"), &["-o", "pipefail", "-c", SAMPLED]).arg(tool).args(line))
        };
        bench
            .check(&format!("{name} {inline}: perf's sampled addresses"), sampled(&perf)? == sampled(&ferf)?);

        let ours = || Ok(medians(5, [&|| seconds(&mut command(&ferf, &line))])?[0]);
        let [theirs, ours] = medians(rounds, [&|| seconds(&mut command(&perf, &line)), &ours])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s");
        bench.report(&format!("{name} {inline}: speed-up"), theirs / ours, Target::AtLeast(target), &detail);
    }
    beside_samply(bench)
}

/// samply unwinds, but names no symbols and prints no text: it writes a profile for its viewer.
fn beside_samply(bench: &mut Bench) -> Result<(), String> {
    let Some(samply) = std::env::var_os("FERF_SAMPLY").map(PathBuf::from) else {
        println!("SKIPPED the comparison with samply: set FERF_SAMPLY to that program");
        return Ok(());
    };
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let (ferf, profile) = (bench.ferf.clone(), folder.path().join("profile.json").display().to_string());
    for name in ["stacks", "dwarf"] {
        let path = bench.recording(name);
        let theirs = || seconds(&mut command(&samply, &["import", "--save-only", "-o", &profile, &path]));
        let ours = || seconds(&mut command(&ferf, &["script", "--no-inline", "-i", &path]));
        let [theirs, ours] = medians(5, [&theirs, &ours])?;
        let detail = format!("samply {theirs:.2} s, ferf {ours:.3} s");
        bench.report(
            &format!("{name} --no-inline: speed-up on samply"),
            theirs / ours,
            Target::AtLeast(3.0),
            &detail,
        );
    }
    Ok(())
}
