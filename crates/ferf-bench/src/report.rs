//! `report --stdio` beside perf's.

use std::process::{Command, Stdio};

use crate::measure::{anonymous_megabytes, command, medians, seconds};
use crate::{Bench, Target};

/// The output, without the tip that perf picks at random.
pub fn text(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command
        .stdout(Stdio::piped())
        .output()
        .map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let lines = output.stdout.split_inclusive(|&byte| byte == b'\n');
    Ok(lines.filter(|line| !line.starts_with(b"# (")).flatten().copied().collect())
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    // perf's default report of `build` needs more memory than it is given.
    let cases: [(&str, &[&str]); 4] =
        [("stacks", &[]), ("sched", &[]), ("dwarf", &[]), ("build", &["--no-children", "-g", "none"])];
    for (name, options) in cases {
        let path = bench.recording(name);
        let line = [&["report", "--stdio", "--no-inline", "-i", &path], options].concat();
        let (perf, ferf) = (|| command(&perf, &line), || command(&ferf, &line));

        // This also brings the files into the page cache for both. perf cannot unwind the program in `dwarf`.
        let flat: &[&str] = if name == "dwarf" { &["--no-children", "-g", "none"] } else { &[] };
        let expected = text(perf().args(flat))?;
        let mut is_same = !expected.is_empty();
        for jobs in ["1", "2", "7"] {
            is_same &= text(ferf().args(flat).args(["--jobs", jobs]))? == expected;
        }
        bench.check(&format!("{name}: perf's report with 1, 2 and 7 jobs"), is_same);

        let [theirs, ours] =
            medians(3, [&|| seconds(&mut perf()), &|| Ok(medians(3, [&|| seconds(&mut ferf())])?[0])])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s");
        bench.report(&format!("{name}: speed-up of report"), theirs / ours, Target::AtLeast(10.0), &detail);
    }

    let path = bench.recording("build");
    let default = || command(&ferf, &["report", "--stdio", "-i", &path]);
    let (megabytes, detail) =
        (anonymous_megabytes(&mut default())?, format!("{:.2} s", seconds(&mut default())?));
    bench.report("build: MB for the default report", megabytes, Target::AtMost(1000.0), &detail);
    Ok(())
}
