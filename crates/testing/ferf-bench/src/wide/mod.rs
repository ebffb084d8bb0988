//! Every command and export, on every kind of recording, with the worst ratio first.
//!
//! `FERF_ROWS` keeps only the rows whose names contain it. `FERF_BEFORE` names another build of ferf, whose output each
//! row must equal.

mod job;
mod rows;

use std::path::PathBuf;

use crate::measure::{medians, with_inherited_cap};
use crate::{Bench, Target};
use job::{Job, Peer, Runner};

/// No job may finish fewer times sooner than under perf, unless merely reading the recording takes longer than that.
const LEAST_SPEED_UP: f64 = 5.0;
/// A program is run until it has had this many seconds, or this many runs.
const SECONDS_FOR_EACH: f64 = 1.5;
const MOST_RUNS: usize = 15;

/// One printed row.
struct Figure {
    name: String,
    value: f64,
    target: Target,
    detail: String,
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    with_inherited_cap(|| run_rows(bench))
}

fn run_rows(bench: &mut Bench) -> Result<(), String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let wanted = std::env::var("FERF_ROWS").unwrap_or_default();
    let before = std::env::var_os("FERF_BEFORE").map(PathBuf::from);
    let runner = Runner::new(folder.path())?;
    let mut speed_ups = Vec::new();
    let mut costs = Vec::new();
    let mut limits = Vec::new();
    let mut changed = Vec::new();
    for job in rows::all(bench, folder.path())?.iter().filter(|job| job.name.contains(&wanted)) {
        // This also brings the files into the page cache for all.
        let output = runner.output(&bench.ferf, job)?;
        if let Some(before) = before.as_ref().filter(|_| job.is_repeatable)
            && runner.output(before, job)? != output
        {
            changed.push(job.name.clone());
        }
        let figure = match &job.peer {
            Peer::Perf(theirs) => race(&runner, job, &bench.ferf, theirs, &bench.perf)?,
            Peer::Other(program, theirs) => race(&runner, job, &bench.ferf, theirs, program)?,
            Peer::OwnReport(report) => {
                let ours = || runner.seconds(&bench.ferf, job, &job.line);
                let [report, ours] = medians(5, [&|| runner.seconds(&bench.ferf, job, report), &ours])?;
                let memory = runner.anonymous_megabytes(&bench.ferf, job)?;
                let written = output.length as f64 / 1e6;
                limits.extend(check_limits(job, memory, written));
                let detail = format!(
                    "{ours:.3} s, report {report:.3} s; {memory:.0} MB of memory, {written:.1} MB written"
                );
                Figure { name: job.name.clone(), value: ours / report, target: job.target, detail }
            }
        };
        eprintln!("{:48} {:7.2}  {}", figure.name, figure.value, figure.detail);
        match job.peer {
            Peer::OwnReport(_) => costs.push(figure),
            _ => speed_ups.push(figure),
        }
    }

    speed_ups.sort_by(|one, other| one.value.total_cmp(&other.value));
    costs.sort_by(|one, other| other.value.total_cmp(&one.value));
    for (heading, figures) in [
        ("Times sooner than the peer", speed_ups),
        ("In default reports of the same recording", costs),
        ("Memory and size", limits),
    ] {
        println!("\n{heading}");
        for Figure { name, value, target, detail } in figures {
            bench.report(&name, value, target, &detail);
        }
    }
    if before.is_some() {
        println!();
        bench.check("every output is that of FERF_BEFORE", changed.is_empty());
        changed.iter().for_each(|name| println!("    {name}"));
    }
    Ok(())
}

fn check_limits(job: &Job, memory: f64, written: f64) -> Vec<Figure> {
    let limits = [("MB of memory", memory, job.most_memory), ("MB written", written, job.most_written)];
    let figure = |(what, value, limit): (&str, f64, Option<f64>)| {
        let name = format!("{}: {what}", job.name);
        Some(Figure { name, value, target: Target::AtMost(limit?), detail: String::new() })
    };
    limits.into_iter().filter_map(figure).collect()
}

fn race(
    runner: &Runner,
    job: &Job,
    ferf: &std::path::Path,
    their_line: &job::Line,
    peer: &std::path::Path,
) -> Result<Figure, String> {
    // The machine has slow spells of many seconds, so ferf runs both before and after its peer.
    let mut ours = times(SECONDS_FOR_EACH / 4.0, || runner.seconds(ferf, job, &job.line))?;
    let theirs = median(times(SECONDS_FOR_EACH, || runner.seconds(peer, job, their_line))?);
    ours.extend(times(SECONDS_FOR_EACH / 2.0, || runner.seconds(ferf, job, &job.line))?);
    let ours = median(ours);

    let mut detail = format!("{theirs:.3} s, ferf {ours:.4} s");
    let mut target = job.target;
    if matches!(target, Target::None) {
        target = Target::AtLeast(LEAST_SPEED_UP);
        if theirs / ours < LEAST_SPEED_UP && job.line.recording.is_some() {
            let floor = median(times(SECONDS_FOR_EACH / 4.0, || runner.seconds_to_copy(job))?);
            detail += &format!(", floor {floor:.4} s");
            if theirs / floor < LEAST_SPEED_UP {
                target = Target::None;
            }
        }
    }
    Ok(Figure { name: job.name.clone(), value: theirs / ours, target, detail })
}

/// The times of as many runs as fit into `seconds`, and of one at least.
fn times(seconds: f64, run: impl Fn() -> Result<f64, String>) -> Result<Vec<f64>, String> {
    let mut times = vec![run()?];
    while times.len() < MOST_RUNS && times.iter().sum::<f64>() + times[0] < seconds {
        times.push(run()?);
    }
    Ok(times)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
