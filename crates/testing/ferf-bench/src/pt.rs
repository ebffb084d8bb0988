//! Intel PT beside perf and libipt, on a single-stepped program whose main loop is repeated.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use ferf_testkit::pt::{Plan, Timing, libipt, run_program, without_estimates};

use crate::measure::{command, is_same_for_any_jobs, medians, seconds};
use crate::{Bench, Target};

const INSTRUCTIONS: usize = 100_000_000;

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let ferf = bench.ferf.clone();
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

    beside_perf(bench, "pt", "script --itrace=b", &path, 25.0)?;
    beside_perf(bench, "pt", "script --call-trace", &path, 20.0)?;
    beside_perf(bench, "pt", "report --stdio", &path, 25.0)?;

    let with_cycles = Plan { timing: Timing::Cycles { threshold: 0 }, ..plan }.record(&run);
    let cycles_path = folder.path().join("cyc.data").display().to_string();
    std::fs::write(&cycles_path, with_cycles.recording.file()).map_err(|error| error.to_string())?;
    beside_perf(bench, "pt with CYC", "report --stdio", &cycles_path, 15.0)?;

    let (program, arguments) =
        libipt(folder.path(), "count", &run, &made.traces[0]).ok_or("libipt is missing")?;
    let peer = || command(&program, &Vec::from_iter(arguments.iter().map(String::as_str)));
    let counted = peer().stdout(Stdio::piped()).output().map_err(|error| error.to_string())?;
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

fn beside_perf(bench: &mut Bench, trace: &str, job: &str, path: &str, target: f64) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    let line: Vec<&str> = job.split(' ').chain(["-i", path]).collect();
    let with = |extra: &[&str]| command(&ferf, &[&line[..], extra].concat());

    bench.check(&format!("{trace}: {job}: same bytes, any jobs"), is_same_for_any_jobs(&ferf, &line)?);
    // Which instructions a report's period of time samples is an estimate.
    let is_report = job.starts_with("report");
    if !is_report {
        let is_perfs = hash_without_estimates(with(&[]))? == hash_without_estimates(command(&perf, &line))?;
        bench.check(&format!("{trace}: {job}: perf's bytes but for estimates"), is_perfs);
    }

    let [theirs, ours] = bench.times(&line)?;
    let [alone] = medians(5, [&|| seconds(&mut with(&["--jobs", "1"]))])?;
    let detail = format!("perf {theirs:.2} s, ferf {ours:.3} s, on one core {alone:.3} s");
    bench.report(&format!("{trace}: {job}: speed-up"), theirs / ours, Target::AtLeast(target), &detail);
    Ok(())
}

fn hash_without_estimates(mut command: Command) -> Result<u64, String> {
    let mut child = command.stdout(Stdio::piped()).spawn().map_err(|error| error.to_string())?;
    let mut hasher = DefaultHasher::new();
    for line in BufReader::with_capacity(1 << 20, child.stdout.take().ok_or("no pipe")?).lines() {
        without_estimates(&line.map_err(|error| error.to_string())?).hash(&mut hasher);
    }
    match child.wait() {
        Ok(status) if status.success() => Ok(hasher.finish()),
        other => Err(format!("{command:?} failed: {other:?}")),
    }
}
