//! `report --stdio` beside perf's.

use std::process::Command;

use ferf_testkit::report::comparable;

use crate::measure::{anonymous_megabytes, command, medians, printed, seconds};
use crate::{Bench, Target};

const FLAT: &[&str] = &["--no-children", "-g", "none"];

/// The output, without what perf leaves to chance.
pub fn text(command: &mut Command) -> Result<String, String> {
    printed(command).map(|report| comparable(&report))
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    // perf's default report of `build` needs more memory than it is given.
    for (name, options, least) in
        [("stacks", &[][..], 100.0), ("sched", &[], 60.0), ("dwarf", &[], 10.0), ("build", FLAT, 20.0)]
    {
        let path = bench.recording(name);
        let line = [&["report", "--stdio", "--no-inline", "-i", &path], options].concat();
        let (perf, ferf) = (|| command(&perf, &line), || command(&ferf, &line));

        // This also brings the files into the page cache for both. perf cannot unwind the program in `dwarf`.
        // Trees are left out, since perf splits an unnamed caller by its address in each process.
        // So are the Children of `stacks`, where perf names three callers after the function that follows their call.
        let flat: &[&str] = if name == "sched" { &["-g", "none"] } else { FLAT };
        let ours = |jobs| text(ferf().args(flat).args(["--keep-unmapped", "--jobs", jobs]));
        let expected = ours("1")?;
        bench.check(
            &format!("{name}: the same with 1, 2 and 7 jobs"),
            ours("2")? == expected && ours("7")? == expected,
        );
        // `build` has folded functions, of whose names ferf picks another.
        if name != "build" {
            // perf has an entry for each address of a stripped function, and ferf one for all.
            let is_named = |line: &&str| !line.contains("] 0x");
            let is_same =
                text(perf().args(flat))?.lines().filter(is_named).eq(expected.lines().filter(is_named));
            bench.check(&format!("{name}: perf's named entries"), is_same);
        }

        bench.race(&format!("{name}: speed-up of report"), &line, Target::AtLeast(least))?;
        bench.serial_share(&format!("{name}: serial percentage of report"), &line, 5.0)?;
    }

    let path = bench.recording("build");
    let default = || command(&ferf, &["report", "--stdio", "-i", &path]);
    let [whole, flat] =
        medians(5, [&|| seconds(&mut default()), &|| seconds(default().arg("--no-inline").args(FLAT))])?;
    let detail = format!("{whole:.3} s, flat {flat:.3} s");
    bench.report("build: default report over flat", whole / flat, Target::AtMost(3.0), &detail);
    bench.report(
        "build: MB for the default report",
        anonymous_megabytes(&mut default())?,
        Target::AtMost(300.0),
        "",
    );
    Ok(())
}
