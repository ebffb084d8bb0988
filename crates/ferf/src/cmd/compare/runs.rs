//! One run: making its recording, and reading what it cost.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ferf_profile::Profile;
use ferf_profile::compare::{NEEDS, Run};
use ferf_record::{Catalog, Ending, EventList, Frequency};
use serde_json::{Value, json};

use super::options::Options;
use crate::Failure;
use crate::cmd::flamegraph;
use crate::elapsed::Waits;
use crate::input::Input;
use crate::profile::{self, Choice};

/// The first argument with which ferf calls itself to make one run.
pub const ONE_RUN: &str = "--one-run";
/// Beside a kept recording's files, this one has what the kernel counted.
const USAGE: &str = "usage.json";
const COUNTERS: [&str; 2] = ["instructions", "cycles"];
/// The most of a failed command's output that is shown.
const MOST_OUTPUT: usize = 8 << 10;

pub struct Measured {
    pub profile: Profile,
    pub run: Run,
    /// The name of the event that the profile is of.
    pub event: String,
    /// Each figure that is known, by its name in JSON.
    pub figures: Vec<(&'static str, f64)>,
}

/// Records `command` in a fresh process: a child's peak memory starts at that of whatever forked it.
pub fn record(command: &OsStr, place: &Path, options: &Options) -> Result<Value, Failure> {
    let failed = |error| Failure::new(format_args!("cannot run `{}`: {error}", command.display()));
    let output = tempfile::NamedTempFile::new_in(place.parent().unwrap_or(place)).map_err(failed)?;
    let settings = json!({
        "hertz": varied(options.hertz), "wall": options.input.elapsed.wall, "bundle": options.keep.is_some(),
        "runtimes": options.prepares_runtimes,
    });
    let mut recorder = Command::new("/proc/self/exe");
    recorder.args(["compare", ONE_RUN, &settings.to_string()]).args([place, output.path()]).arg(command);
    let ran = recorder.stdin(Stdio::null()).output().map_err(failed)?;
    let usage: Value = serde_json::from_slice(&ran.stdout).unwrap_or_default();
    match usage["ending"].as_str() {
        None => Err(Failure::new(String::from_utf8_lossy(&ran.stderr).trim().trim_start_matches("ferf: "))),
        Some("") if place.is_dir() => {
            std::fs::write(place.join(USAGE), usage.to_string()).map(|()| usage).map_err(failed)
        }
        Some("") => Ok(usage),
        Some(ending) => {
            let output = std::fs::read(output.path()).map_err(failed)?;
            let tail = String::from_utf8_lossy(&output[output.len().saturating_sub(MOST_OUTPUT)..]);
            let said = if tail.trim().is_empty() {
                "It printed nothing.".to_owned()
            } else {
                format!("It printed:\n{}", tail.trim_end())
            };
            Err(Failure::new(format_args!(
                "`{}` {ending}, so nothing is compared. {said}",
                command.display()
            )))
        }
    }
}

/// A rate within a fifth of `hertz`. At one fixed rate, the samples of a regular loop fall on the same places in every
/// run, and that error would pass for a change.
fn varied(hertz: u64) -> u64 {
    use std::hash::{BuildHasher, RandomState};
    hertz - hertz / 5 + RandomState::new().hash_one(()) % (hertz / 5 * 2 + 1)
}

/// The other side of [`record`].
pub fn run_once(arguments: &[OsString]) -> Result<(), Failure> {
    let [settings, place, output, command] = arguments else {
        return Err(Failure::usage("--one-run is ferf's own"));
    };
    let settings: Value = serde_json::from_slice(settings.as_encoded_bytes()).map_err(Failure::usage)?;
    let script = [OsStr::new("exec >\"$0\" 2>&1\n"), command].into_iter().collect();
    let mut options = ferf_record::Options {
        command: vec!["/bin/sh".into(), "-c".into(), script, output.clone()],
        output: Some(place.into()),
        frequency: settings["hertz"].as_u64().map(Frequency::Hertz),
        wall: settings["wall"] == true,
        bundle: settings["bundle"] == true,
        ..Default::default()
    };
    let counters = COUNTERS.iter().filter(|_| Catalog::of_this_machine().has_counters());
    let events = ["cpu-clock".to_owned()]
        .into_iter()
        .chain(counters.map(|name| format!("{name}/period=1000003,call-graph=no/")));
    options.events = events.map(|text| EventList { text, filters: Vec::new() }).collect();
    flamegraph::set_defaults(&mut options);
    options.prepares_runtimes = settings["runtimes"] == true;
    let ending = match ferf_record::record(&options, &|_| {})? {
        Ending::Status(0) => String::new(),
        Ending::Status(status) => format!("ended with status {status}"),
        Ending::Signal(signal) => format!("was ended by signal {signal}"),
    };
    let usage = ferf_record::usage_of_children();
    let usage = json!({ "ending": ending, "cpu_ns": (usage.user + usage.system).as_nanos() as u64, "peak_bytes": usage.peak_bytes });
    crate::output::print(usage.to_string().as_bytes())
}

/// `usage` is what [`record`] gave. Without it, a kept recording has its own.
pub fn measure(path: &Path, usage: Option<Value>, template: &Input) -> Result<Measured, Failure> {
    let input = template.for_another(path);
    let usage = usage
        .or_else(|| serde_json::from_slice(&std::fs::read(path.join(USAGE)).ok()?).ok())
        .unwrap_or_default();
    let running = input.for_running_time();
    let waits = Waits::read(&running)?;
    if waits.summary.loss().percent() > 1.0 {
        return Err(
            waits.failure("more than 1% of its samples were lost, which would pass for a change; lower -F")
        );
    }
    let of_running = profile::collect(&running, &Choice::default(), NEEDS)?.profile?;
    let series = of_running.series();
    let sum = |wanted: &dyn Fn(&ferf_profile::Series) -> bool| {
        series.iter().find(|it| wanted(it)).map(|it| it.weight as f64)
    };
    let mut figures = vec![
        ("elapsed_ns", Some((waits.model.end - waits.model.start) as f64)),
        ("cpu_ns", usage["cpu_ns"].as_f64().or(sum(&|series| series.is_time))),
        ("peak_bytes", usage["peak_bytes"].as_f64()),
    ];
    figures.extend(
        COUNTERS.map(|name| (name, sum(&|series| series.name.split([':', '/']).next() == Some(name)))),
    );
    let names = crate::cmd::report::event_names(&waits.summary);
    let event = String::from_utf8_lossy(names.first().map_or(&[][..], Vec::as_slice)).into_owned();
    let profile = if input.elapsed.wall {
        profile::collect(&input, &Choice::default(), NEEDS)?.profile?
    } else {
        of_running
    };
    let figures = figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    Ok(Measured { run: Run::of(&profile), profile, event, figures })
}

/// The recordings that an argument names, or `None` if it is a command.
pub fn recordings_in(argument: &OsStr) -> Result<Option<Vec<PathBuf>>, Failure> {
    let is_recording = |path: &Path| {
        let mut magic = [0; 8];
        let file = if path.is_dir() { path.join("data") } else { path.to_owned() };
        file.is_file()
            && std::fs::File::open(file)
                .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic))
                .is_ok()
            && (magic == *b"PERFILE2" || path.to_string_lossy().ends_with(".tar.zst"))
    };
    let path = Path::new(argument);
    if is_recording(path) || !path.is_dir() {
        return Ok(is_recording(path).then(|| vec![path.to_owned()]));
    }
    let entries =
        path.read_dir().map_err(|error| Failure::new(format_args!("{}: {error}", path.display())))?;
    let is_current = |path: &Path| path.extension().is_none_or(|extension| extension != "old");
    let mut found = Vec::from_iter(
        entries.flatten().map(|entry| entry.path()).filter(|path| is_recording(path) && is_current(path)),
    );
    found.sort();
    match found.is_empty() {
        true => Err(Failure::new(format_args!(
            "{} has no recordings; make some with `ferf compare --keep`",
            path.display()
        ))),
        false => Ok(Some(found)),
    }
}
