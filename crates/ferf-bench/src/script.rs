//! `script --no-inline` beside perf's.

use crate::measure::{command, fingerprint, medians, seconds, seconds_into_pipe};
use crate::{Bench, Target};

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    for name in ["build", "stacks", "sched"] {
        let path = bench.recording(name);
        let line = ["script", "--no-inline", "-i", &path];
        let perf = || command(&perf, &line);
        let ferf = |extra: &[&str]| command(&ferf, &[&line[..], extra].concat());

        // This also brings the files into the page cache for both.
        let expected = fingerprint(&mut perf())?;
        let mut is_same = expected.0 != 0;
        for jobs in ["1", "2", "7"] {
            is_same &= fingerprint(&mut ferf(&["--jobs", jobs]))? == expected;
        }
        bench.check(&format!("{name}: perf's bytes with 1, 2 and 7 jobs"), is_same);

        let [theirs, ours] =
            medians(3, [&|| seconds(&mut perf()), &|| Ok(medians(3, [&|| seconds(&mut ferf(&[]))])?[0])])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s");
        bench.report(
            &format!("{name}: speed-up to /dev/null"),
            theirs / ours,
            Target::AtLeast(20.0),
            &detail,
        );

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
