//! Intel PT beside perf and libipt, on a single-stepped program whose main loop is repeated.

use ferf_testkit::pt::{Plan, libipt, run_program};

use crate::measure::{command, fingerprint, medians, seconds};
use crate::{Bench, Target};

const INSTRUCTIONS: usize = 100_000_000;

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let run = run_program(folder.path(), 600).ok_or("cannot build the traced program")?;
    let round = run.repeat(2).count() - run.path.len();
    // perf's defaults, on a thread that an interrupt disturbs now and then.
    let plan = Plan {
        rounds: INSTRUCTIONS.div_ceil(round),
        cpus: 1,
        slice: 10_000_000,
        calm: 2_000_000,
        sync_period: 16 << 10,
        is_plain: true,
        ..Plan::default()
    };
    let (made, count) = (plan.record(&run), run.repeat(plan.rounds).count());
    let path = folder.path().join("pt.data").display().to_string();
    std::fs::write(&path, made.recording.file()).map_err(|error| error.to_string())?;
    println!("pt: {count} instructions in {} kB of trace", made.traces[0].len() / 1000);

    for job in ["script --itrace=b", "script --call-trace", "report --stdio"] {
        let line: Vec<&str> = job.split(' ').chain(["-i", &path]).collect();
        let with = |extra: &[&str]| command(&ferf, &[&line[..], extra].concat());
        // A report ends in a tip that perf picks at random, so there only the job counts are compared.
        let is_report = job.starts_with("report");
        let expected =
            fingerprint(&mut if is_report { with(&["--jobs", "3"]) } else { command(&perf, &line) })?;
        let mut is_same = expected.0 != 0;
        for jobs in ["1", "2", "7"] {
            is_same &= fingerprint(&mut with(&["--jobs", jobs]))? == expected;
        }
        bench.check(
            &format!("pt: {job}: {} bytes, any jobs", if is_report { "same" } else { "perf's" }),
            is_same,
        );

        let [theirs] = medians(if is_report { 3 } else { 1 }, [&|| seconds(&mut command(&perf, &line))])?;
        let [ours, alone] =
            medians(5, [&|| seconds(&mut with(&[])), &|| seconds(&mut with(&["--jobs", "1"]))])?;
        let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s, on one core {alone:.3} s");
        bench.report(&format!("pt: {job}: speed-up"), theirs / ours, Target::AtLeast(10.0), &detail);
    }

    let (program, arguments) =
        libipt(folder.path(), "count", &run, &made.traces[0]).ok_or("libipt is missing")?;
    let peer = || command(&program, &Vec::from_iter(arguments.iter().map(String::as_str)));
    let counted = peer().stdout(std::process::Stdio::piped()).output().map_err(|error| error.to_string())?;
    bench.check("pt: libipt finds every instruction", counted.stdout == format!("{count}\n").as_bytes());
    // Asking only for errors makes ferf follow the whole trace and print nothing.
    let decode = |jobs| seconds(&mut command(&ferf, &["script", "--itrace=e", "--jobs", jobs, "-i", &path]));
    let [theirs, one, two] = medians(7, [&|| seconds(&mut peer()), &|| decode("1"), &|| decode("2")])?;
    let detail = format!("libipt {theirs:.3} s, ferf {one:.3} s");
    bench.report("pt: decoding on one core, against libipt", theirs / one, Target::AtLeast(1.0), &detail);
    bench.report(
        "pt: decoding, gain from the second core",
        one / two,
        Target::None,
        &format!("{two:.3} s on two"),
    );
    Ok(())
}
