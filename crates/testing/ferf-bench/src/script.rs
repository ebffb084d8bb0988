//! Whether `script --no-inline` prints what perf's does, and how well it shares its work.

use ferf_testkit::script::{Comparison, Excuse, Excuses};

use crate::measure::{command, fingerprint, medians, printed, seconds};
use crate::{Bench, Target};

/// Each process has its own addresses for the same code, and a recording has hundreds of processes.
const EXCUSES: Excuses =
    &[(Excuse::ExitedThread, 2000), (Excuse::Boundary, 100), (Excuse::Stub, 500), (Excuse::DroppedChain, 5)];

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    for name in ["build", "stacks", "sched"] {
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

        bench.serial_share(&format!("{name}: serial percentage of script"), &line, 10.0)?;

        let with_jobs = |jobs| seconds(&mut ferf(&["--jobs", jobs]));
        let [one, two] = medians(9, [&|| with_jobs("1"), &|| with_jobs("2")])?;
        let detail = format!("{one:.3} s on one, {two:.3} s on two");
        bench.report(&format!("{name}: gain from the second core"), one / two, Target::AtLeast(1.6), &detail);
    }
    Ok(())
}
