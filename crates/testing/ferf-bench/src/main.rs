//! Times ferf beside its peers, and says which targets were met. `docs/reference/performance.md` has the method.

mod annotate;
mod compare;
mod export;
mod flamegraph;
mod live;
mod measure;
mod mutations;
mod overhead;
mod pace;
mod pt;
mod python;
mod record;
mod report;
mod runtimes;
mod scaling;
mod script;
mod spe;
mod stacks;
mod waits;
mod wide;

use std::path::PathBuf;
use std::process::ExitCode;

/// A group of measurements, and its name on the command line.
type Suite = (&'static str, fn(&mut Bench) -> Result<(), String>);

const SUITES: &[Suite] = &[
    ("wide", wide::run),
    ("script", script::run),
    ("scaling", scaling::run),
    ("record", record::run),
    ("pace", pace::run),
    ("overhead", overhead::run),
    ("runtimes", runtimes::run),
    ("churn", overhead::churn),
    ("report", report::run),
    ("stacks", stacks::run),
    ("export", export::run),
    ("flamegraph", flamegraph::run),
    ("annotate", annotate::run),
    ("waits", waits::run),
    ("diff", compare::run_diff),
    ("compare", compare::run),
    ("spe", spe::run),
    ("python", python::run),
    ("pt", pt::run),
    ("top", live::top),
    ("mutations", mutations::run),
];

/// What every suite needs.
pub struct Bench {
    pub ferf: PathBuf,
    pub perf: PathBuf,
    recordings: PathBuf,
    missed: usize,
}

/// What a figure must reach.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// It is only reported.
    None,
}

impl Bench {
    fn from_environment() -> Result<Bench, String> {
        let path = |name: &str, what: &str| {
            std::env::var_os(name).map(PathBuf::from).ok_or_else(|| format!("set {name} to {what}"))
        };
        let beside_us =
            std::env::current_exe().map(|us| us.with_file_name("ferf")).map_err(|error| error.to_string());
        Ok(Bench {
            // Some suites run it in another folder.
            ferf: path("FERF", "").or(beside_us)?.canonicalize().map_err(|error| format!("ferf: {error}"))?,
            perf: path("FERF_PERF", "perf 7.3")?,
            recordings: path("FERF_RECORDINGS", "the folder of benchmark recordings")?,
            missed: 0,
        })
    }

    /// The path of a benchmark recording, such as `stacks`.
    pub fn recording(&self, name: &str) -> String {
        self.recordings.join(format!("{name}.data")).display().to_string()
    }

    /// Prints one figure, with the measurements behind it.
    pub fn report(&mut self, what: &str, figure: f64, target: Target, detail: &str) {
        let (is_met, wanted) = match target {
            Target::AtLeast(bound) => (figure >= bound, format!("at least {bound}")),
            Target::AtMost(bound) => (figure <= bound, format!("at most {bound}")),
            Target::None => (true, String::new()),
        };
        self.missed += usize::from(!is_met);
        let verdict = if wanted.is_empty() {
            wanted
        } else {
            format!("{}: {wanted}", if is_met { "met" } else { "MISSED" })
        };
        println!("{what:48} {figure:7.2}  {verdict:20} {detail}");
    }

    /// Reports the percentage of a run on all cores that they did not share, waits included.
    pub fn serial_share(&mut self, what: &str, line: &[&str], most: f64) -> Result<(), String> {
        let share = || {
            let mut ferf = measure::command(&self.ferf, &[line, &["-vv"]].concat());
            let said =
                ferf.stderr(std::process::Stdio::piped()).output().map_err(|error| error.to_string())?.stderr;
            let said = String::from_utf8_lossy(&said);
            let figure = said
                .lines()
                .find(|line| line.contains("serial: "))
                .and_then(|line| line.split(['(', '%']).nth(1));
            figure.and_then(|figure| figure.parse().ok()).ok_or_else(|| format!("no serial share in: {said}"))
        };
        let [share] = measure::medians(3, [&share])?;
        self.report(what, share, Target::AtMost(most), "");
        Ok(())
    }

    /// Prints whether something held.
    pub fn check(&mut self, what: &str, holds: bool) {
        self.missed += usize::from(!holds);
        println!("{what:48} {:>7}", if holds { "yes" } else { "NO" });
    }
}

fn run() -> Result<usize, String> {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = SUITES.iter().map(|suite| suite.0).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("there is no suite `{unknown}`; there are {}", names.join(", ")));
    }
    let mut bench = Bench::from_environment()?;
    for (_, suite) in
        SUITES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name))
    {
        suite(&mut bench)?;
    }
    Ok(bench.missed)
}

fn main() -> ExitCode {
    match run() {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(missed) => eprintln!("{missed} target(s) missed"),
        Err(why) => eprintln!("ferf-bench: {why}"),
    }
    ExitCode::FAILURE
}
