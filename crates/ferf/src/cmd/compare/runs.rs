//! One run: making its recording, and reading what it cost.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferf_compare::{DETAIL, Run};
use ferf_data::TemporaryFolder;
use ferf_profile::{CallTree, Series};
use ferf_record::{
    Catalog, EventList, Finished, Frequency, Launcher, MapFolder, Notice, Plan, Program, Usage,
};
use ferf_session::Summary;
use ferf_verdict::Doubt;
use serde_json::{Value, json};

use super::options::Options;
use crate::input::Input;
use crate::profile::{self, Extra, Read};
use crate::recording::{self, Ending};
use crate::{Failure, output};

/// Beside a kept recording's files, this one has what the kernel counted.
const USAGE: &str = "usage.json";
const COUNTERS: [&str; 2] = ["instructions", "cycles"];
/// The most of a failed command's output that is shown.
const MOST_OUTPUT: usize = 8 << 10;

pub struct Measured {
    pub tree: CallTree,
    pub run: Run,
    /// The name of the event that the profile is of.
    pub event: String,
    /// Each figure that is known, by its name in JSON.
    pub figures: Vec<(&'static str, f64)>,
    /// While it lives, the next run need not read the same binaries again.
    pub summary: Summary,
}

/// Runs the sides that are commands.
pub struct Runner<'a> {
    options: &'a Options,
    /// Its programs are the sides, in order.
    launcher: Launcher,
    /// Where the latest run has printed to.
    printed: PathBuf,
    /// Whether a run's warnings have been shown, which all others would repeat.
    has_warned: bool,
    maps: Option<MapFolder>,
    _folder: TemporaryFolder,
}

impl<'a> Runner<'a> {
    /// Make it before any recording is read: see [`Launcher`].
    pub fn new(options: &'a Options) -> Result<Runner<'a>, Failure> {
        let folder = super::scratch()?;
        let printed = folder.path().join("output");
        let maps = options.reads_runtimes.then(MapFolder::new).flatten();
        let variables = maps.as_ref().map(MapFolder::variables).unwrap_or_default();
        let program = |side: &OsString| Program::new(&shell_line(side, &printed), &variables, false);
        let launcher = Launcher::new(options.sides.iter().map(program).collect::<Result<_, _>>()?)?;
        Ok(Runner { options, launcher, printed, has_warned: false, maps, _folder: folder })
    }

    /// Records one run of a side at `place`, and returns what the kernel counted of it.
    pub fn record(&mut self, side: usize, place: &Path) -> Result<Value, Failure> {
        let command = &self.options.sides[side];
        let failed = |error| Failure::new(format_args!("cannot run `{}`: {error}", command.display()));
        let options = self.recorder_options(command, place);
        let warnings = RefCell::new(Vec::new());
        let notify = |notice| {
            if let Notice::Warning(text) = notice {
                warnings.borrow_mut().push(text);
            }
        };
        let plan = Plan::new(&options, &notify)?;
        let recorded =
            recording::record_forked(plan, &options, &notify, |_| self.launcher.fork(side).map(Some))?;
        if let Some(signal) = recorded.stopped_by {
            ferf_record::die_of(signal);
        }
        let mut warnings = warnings.into_inner();
        warnings.extend(ferf_text::doubts::privileged(&recorded.finished.privileged));
        if !self.has_warned {
            warnings.iter().for_each(output::warn);
            self.has_warned = !warnings.is_empty();
        }
        let ending = match recorded.ending? {
            Ending::Status(0) => {
                let usage = usage(recorded.usage.unwrap_or_default(), recorded.elapsed, &recorded.finished);
                if place.is_dir() {
                    std::fs::write(place.join(USAGE), usage.to_string()).map_err(failed)?;
                }
                return Ok(usage);
            }
            Ending::Status(status) => format!("ended with status {status}"),
            Ending::Signal(signal) => format!("was ended by signal {signal}"),
        };
        let printed = std::fs::read(&self.printed).map_err(failed)?;
        let tail = String::from_utf8_lossy(&printed[printed.len().saturating_sub(MOST_OUTPUT)..]);
        let said = if tail.trim().is_empty() {
            "It printed nothing.".to_owned()
        } else {
            format!("It printed:\n{}", tail.trim_end())
        };
        Err(Failure::new(format_args!("`{}` {ending}, so nothing is compared. {said}", command.display())))
    }

    fn recorder_options(&self, command: &OsStr, place: &Path) -> ferf_record::Options {
        let mut options = ferf_record::Options {
            command: shell_line(command, &self.printed),
            output: Some(place.into()),
            frequency: Some(Frequency::Hertz(varied(self.options.hertz))),
            wall: self.options.input.elapsed.wall,
            bundle: self.options.keep.is_some(),
            ..Default::default()
        };
        let counters = COUNTERS.iter().filter(|_| Catalog::of_this_machine().has_counters());
        let events = ["cpu-clock".to_owned()]
            .into_iter()
            .chain(counters.map(|name| format!("{name}/period=1000003,call-graph=no/")));
        options.events = events.map(|text| EventList { text, filters: Vec::new() }).collect();
        crate::recording::set_defaults(&mut options, self.options.reads_runtimes);
        options.dotnet_maps = self.maps.as_ref().map(|maps| maps.path().into());
        options
    }
}

/// Runs `command` without input, and with its output in the file `printed`.
fn shell_line(command: &OsStr, printed: &Path) -> Vec<OsString> {
    let script = [OsStr::new("exec </dev/null >\"$0\" 2>&1\n"), command].into_iter().collect();
    vec!["/bin/sh".into(), "-c".into(), script, printed.into()]
}

fn usage(usage: Usage, elapsed: Duration, finished: &Finished) -> Value {
    let mut json =
        json!({ "cpu_ns": (usage.user + usage.system).as_nanos() as u64, "peak_bytes": usage.peak_bytes });
    // The recording ends where a privileged program begins.
    if !finished.privileged.is_empty() {
        json["elapsed_ns"] = (elapsed.as_nanos() as u64).into();
    }
    json
}

/// A rate within a fifth of `hertz`. At one fixed rate, the samples of a regular loop fall on the same places in every
/// run, and that error would pass for a change.
fn varied(hertz: u64) -> u64 {
    use std::hash::{BuildHasher, RandomState};
    hertz - hertz / 5 + RandomState::new().hash_one(()) % (hertz / 5 * 2 + 1)
}

/// `usage` is what [`Runner::record`] gave. Without it, a kept recording has its own.
pub fn measure(path: &Path, usage: Option<Value>, template: &Input) -> Result<Measured, Failure> {
    let input = template.for_another(path);
    let usage = usage
        .or_else(|| serde_json::from_slice(&std::fs::read(path.join(USAGE)).ok()?).ok())
        .unwrap_or_default();
    let Read { reading, waits, .. } = profile::read(&input, DETAIL, Extra::Duration)?;
    let waits = waits.expect("states come of following the scheduler");
    let sum = |is_wanted: &dyn Fn(&Series) -> bool| {
        waits.sampled.iter().find(|series| is_wanted(series)).map(|series| series.total.weight as f64)
    };
    // Samples may be of user code alone.
    let contents = waits.model.contents;
    let running = Doubt::of_states(&contents).is_none().then_some(contents.running as f64);
    let mut figures = vec![
        ("elapsed_ns", usage["elapsed_ns"].as_f64().or(Some((waits.model.end - waits.model.start) as f64))),
        ("cpu_ns", usage["cpu_ns"].as_f64().or(running).or(sum(&Series::is_time))),
        ("peak_bytes", usage["peak_bytes"].as_f64()),
    ];
    figures.extend(
        COUNTERS.map(|name| (name, sum(&|series| series.name.split([':', '/']).next() == Some(name)))),
    );
    let names = reading.summary.event_names();
    let event = String::from_utf8_lossy(names.first().map_or(&[][..], Vec::as_slice)).into_owned();
    let tree = CallTree::of(&reading.profile);
    let figures = figures.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    Ok(Measured { run: Run::of(&tree), tree, event, figures, summary: reading.summary })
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
