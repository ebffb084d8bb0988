//! Unwinding and inlined frames, beside perf's.

use std::path::Path;

use crate::measure::{command, fingerprint, is_same_for_any_jobs, medians, seconds};
use crate::{Bench, Target};

/// Runs its arguments, and prints the first address of each stack. Beyond that, ferf unwinds further and names better.
const SAMPLED: &str = r#""$0" "$@" | awk '/^\t/ && !within { print $1 } { within = /^\t/ }'"#;

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    // perf takes most of a minute over the first, so that is timed once.
    for (name, rounds, target) in [("stacks", 1, 50.0), ("dwarf", 3, 20.0)] {
        let path = bench.recording(name);
        let line = ["script", "--inline", "-i", &path];
        // This also brings the files into the page cache for both.
        bench.check(
            &format!("{name} --inline: same with 1, 2 and 7 jobs"),
            is_same_for_any_jobs(&ferf, &line)?,
        );
        let sampled = |tool: &Path| {
            fingerprint(command(Path::new("bash"), &["-o", "pipefail", "-c", SAMPLED]).arg(tool).args(line))
        };
        bench
            .check(&format!("{name} --inline: perf's sampled addresses"), sampled(&perf)? == sampled(&ferf)?);

        let ours = || Ok(medians(5, [&|| seconds(&mut command(&ferf, &line))])?[0]);
        let [theirs, ours] = medians(rounds, [&|| seconds(&mut command(&perf, &line)), &ours])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s");
        bench.report(&format!("{name} --inline: speed-up"), theirs / ours, Target::AtLeast(target), &detail);
    }
    Ok(())
}
