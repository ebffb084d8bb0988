//! Intel PT beside perf and libipt, on a single-stepped program whose main loop is repeated.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use ferf_testkit::pt::{Plan, Run, Timing, libipt, run_program, without_estimates};

use crate::measure::{command, is_same_for_any_jobs, medians, seconds};
use crate::{Bench, Target};

const INSTRUCTIONS: usize = 100_000_000;

/// One run, traced with perf's default terms as `pt.data`, and with CYC packets as `pt-cycles.data`.
pub struct Traces {
    run: Run,
    /// The packets of the first.
    packets: Vec<u8>,
    instructions: usize,
}

impl Traces {
    pub fn generate(folder: &Path) -> Result<Traces, String> {
        let run = run_program(folder, 600).ok_or("cannot build the traced program")?;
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
        let instructions = run.repeat(plan.rounds).count();
        let mut plain = plan.record(&run);
        let with_cycles = Plan { timing: Timing::Cycles { threshold: 0 }, ..plan }.record(&run);
        for (name, made) in [("pt.data", &plain), ("pt-cycles.data", &with_cycles)] {
            std::fs::write(folder.join(name), made.recording.file()).map_err(|error| error.to_string())?;
        }
        Ok(Traces { run, packets: plain.traces.swap_remove(0), instructions })
    }
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let ferf = bench.ferf.clone();
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let Traces { run, packets, instructions: count } = Traces::generate(folder.path())?;
    let [path, cycles_path] =
        ["pt.data", "pt-cycles.data"].map(|name| folder.path().join(name).display().to_string());
    println!("pt: {count} instructions in {} kB of trace", packets.len() / 1000);

    for job in ["script --itrace=b", "script --call-trace", "report --stdio"] {
        check_output(bench, "pt", job, &path)?;
    }
    check_output(bench, "pt with CYC", "report --stdio", &cycles_path)?;

    let (program, arguments) = libipt(folder.path(), "count", &run, &packets).ok_or("libipt is missing")?;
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

fn check_output(bench: &mut Bench, trace: &str, job: &str, path: &str) -> Result<(), String> {
    let (perf, ferf) = (bench.perf.clone(), bench.ferf.clone());
    let line: Vec<&str> = job.split(' ').chain(["-i", path]).collect();

    bench.check(&format!("{trace}: {job}: same bytes, any jobs"), is_same_for_any_jobs(&ferf, &line)?);
    // Which instructions a report's period of time samples is an estimate.
    let is_report = job.starts_with("report");
    if !is_report {
        let is_perfs =
            hash_without_estimates(command(&ferf, &line))? == hash_without_estimates(command(&perf, &line))?;
        bench.check(&format!("{trace}: {job}: perf's bytes but for estimates"), is_perfs);
    }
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
