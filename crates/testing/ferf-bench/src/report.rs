//! Whether `report --stdio` prints what perf's does, and how well it shares its work.

use std::collections::BTreeMap;
use std::process::Command;

use ferf_testkit::report::{comparable, is_entry, is_named};

use crate::measure::{anonymous_megabytes, command, is_same_for_any_jobs, medians, printed, seconds};
use crate::{Bench, Target};

const FLAT: &[&str] = &["--no-children", "-g", "none"];

/// The output, without what perf leaves to chance.
pub fn text(command: &mut Command) -> Result<String, String> {
    printed(command).map(|report| comparable(&report))
}

/// Each entry that has a call tree, with the lines of that tree.
fn trees(report: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut trees = BTreeMap::<&str, Vec<&str>>::new();
    let mut entry = "";
    for line in report.lines().filter(|line| !line.starts_with('#') && !line.is_empty()) {
        if is_entry(line) {
            entry = line;
        } else {
            trees.entry(entry).or_default().push(line);
        }
    }
    trees
}

/// Whether both have the same trees, but for a few in which perf splits an unnamed caller by its address in each process.
fn have_same_trees(by_perf: &str, by_ferf: &str) -> bool {
    const MOST_SPLIT: usize = 5;
    let theirs = trees(by_perf);
    let ours = trees(by_ferf);
    let differing = Vec::from_iter(theirs.iter().filter(|&(entry, tree)| ours.get(entry) != Some(tree)));
    !ours.is_empty()
        && ours.keys().eq(theirs.keys())
        && differing.len() <= MOST_SPLIT
        && differing.iter().all(|(_, tree)| tree.iter().any(|line| line.ends_with("0x")))
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    // perf's default report of `build` needs more memory than it is given.
    for (name, options) in [("stacks", &[][..]), ("sched", &[]), ("dwarf", &[]), ("build", FLAT)] {
        let path = bench.recording(name);
        let line = [&["report", "--stdio", "--no-inline", "-i", &path], options].concat();
        // This also brings the files into the page cache for both.
        bench.check(&format!("{name}: the same with 1, 2 and 7 jobs"), is_same_for_any_jobs(&ferf, &line)?);

        // perf takes every address of a chain for a frame.
        let perf = || command(&perf, &line);
        let ferf = || command(&ferf, &[&line[..], &["--keep-unmapped"]].concat());
        // perf cannot unwind the program in `dwarf`, and `build` is timed without trees.
        if matches!(name, "stacks" | "sched") {
            let is_same = have_same_trees(&text(&mut perf())?, &text(&mut ferf())?);
            bench.check(&format!("{name}: perf's call trees"), is_same);
        }
        // `build` has folded functions, of whose names ferf picks another.
        if name != "build" {
            // The Children of `stacks` are left out: perf names three callers after the function that follows their call.
            let flat: &[&str] = if name == "sched" { &["-g", "none"] } else { FLAT };
            let expected = text(ferf().args(flat))?;
            // perf has an entry for each address of a stripped function, and ferf one for all.
            let is_named = |line: &&str| is_named(line);
            let is_same =
                text(perf().args(flat))?.lines().filter(is_named).eq(expected.lines().filter(is_named));
            bench.check(&format!("{name}: perf's named entries"), is_same);
        }

        bench.serial_share(&format!("{name}: serial percentage of report"), &line, 5.0)?;
    }

    let path = bench.recording("build");
    let line = ["report", "--stdio", "-i", &path];
    bench.check("build: the same trees with 1, 2 and 7 jobs", is_same_for_any_jobs(&ferf, &line)?);
    let default = || command(&ferf, &line);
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
