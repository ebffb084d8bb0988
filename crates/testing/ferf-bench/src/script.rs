//! `script --no-inline` beside perf's.

use ferf_testkit::script::{Comparison, Excuse, Excuses};

use crate::measure::{command, fingerprint, medians, printed, seconds, seconds_into_pipe};
use crate::{Bench, Target};

/// Each process has its own addresses for the same code, and a recording has hundreds of processes.
const EXCUSES: Excuses =
    &[(Excuse::ExitedThread, 2000), (Excuse::Boundary, 100), (Excuse::Stub, 500), (Excuse::DroppedChain, 5)];

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    for (name, least) in [("build", 25.0), ("stacks", 40.0), ("sched", 40.0)] {
        let path = bench.recording(name);
        let line = ["script", "--no-inline", "-i", &path];
        let perf = || command(&perf, &line);
        let ferf = |extra: &[&str]| command(&ferf, &[&line[..], extra].concat());

        // This also brings the files into the page cache for both.
        // `build` has stacks deeper than perf prints, and folded functions of whose names ferf picks another.
        if name != "build" {
            let ours = printed(&mut ferf(&["--keep-unmapped"]))?;
            let is_like_perf = !ours.is_empty()
                && Comparison::excusing(EXCUSES).compare(&printed(&mut perf())?, &ours).is_ok();
            bench.check(&format!("{name}: perf's text, but for better names"), is_like_perf);
        }
        let expected = fingerprint(&mut ferf(&["--jobs", "1"]))?;
        let is_same = fingerprint(&mut ferf(&["--jobs", "2"]))? == expected
            && fingerprint(&mut ferf(&["--jobs", "7"]))? == expected;
        bench.check(&format!("{name}: the same with 1, 2 and 7 jobs"), is_same);

        bench.race(&format!("{name}: speed-up to /dev/null"), &line, Target::AtLeast(least))?;
        bench.serial_share(&format!("{name}: serial percentage of script"), &line, 10.0)?;

        let [theirs] = medians(1, [&|| seconds_into_pipe(&mut perf())])?;
        let [ours] = medians(3, [&|| seconds_into_pipe(&mut ferf(&[]))])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s, {} MB", expected.0 >> 20);
        bench.report(&format!("{name}: speed-up into a pipe"), theirs / ours, Target::None, &detail);

        let with_jobs = |jobs| seconds(&mut ferf(&["--jobs", jobs]));
        let [one, two] = medians(9, [&|| with_jobs("1"), &|| with_jobs("2")])?;
        let detail = format!("{one:.3} s on one, {two:.3} s on two");
        bench.report(&format!("{name}: gain from the second core"), one / two, Target::AtLeast(1.6), &detail);
    }
    Ok(())
}
