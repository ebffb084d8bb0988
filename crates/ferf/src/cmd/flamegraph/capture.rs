//! Records for a flame graph, with settings that suit any program and any user.

use std::path::PathBuf;

use ferf_data::TemporaryFolder;
use ferf_record::{EventList, Finished, Notice, Plan};

use crate::recording::{self, Ending};
use crate::{Failure, output};

/// A finished recording.
pub struct Capture {
    /// It leads to the recording even if another ferf has taken its name.
    pub path: PathBuf,
    /// An error if the disk filled. The recording then holds what came before.
    pub ending: Result<Ending, Failure>,
    /// The folder of the binaries as they were when they were mapped, unless the recording is a bundle.
    pub binaries: Option<PathBuf>,
    /// The name of the program that was attached to.
    pub program: Option<String>,
    pub finished: Finished,
    /// Whether `--keep` has named it.
    is_kept: bool,
    /// The binaries go with this, and unless it is to be kept, the recording.
    folder: TemporaryFolder,
}

impl Capture {
    /// Saves the recording from being deleted, and returns its name.
    pub fn keep(&self) -> std::io::Result<PathBuf> {
        if let Some(file) = self.finished.file.as_ref().filter(|_| self.is_kept) {
            return Ok(file.name());
        }
        // With its binaries beside it, the folder is a bundle.
        let kept = tempfile::Builder::new().prefix("ferf-recording-").tempdir()?;
        std::fs::rename(self.folder.path(), kept.path())?;
        Ok(kept.keep())
    }
}

/// With `takes_stdout`, the graph goes to standard output, so the command's own output must not.
pub fn record(drawing: &super::Options, takes_stdout: bool) -> Result<Capture, Failure> {
    let verbose = drawing.input.is_verbose();
    let mut options = drawing.recorder.clone();
    let folder = TemporaryFolder::new_in(&std::env::temp_dir());
    let folder = folder.map_err(|error| Failure::new(format_args!("cannot record: {error}; set TMPDIR")))?;
    let is_kept = options.output.is_some();
    if is_kept {
        options.cache_directory = ferf_symbols::Search::default().build_id_cache;
    } else {
        options.output = Some(folder.path().join("data"));
    }
    options.bundle_apart = (!options.bundle).then(|| folder.path().to_owned());
    recording::set_defaults(&mut options, drawing.reads_runtimes != Some(false));
    options.reads_runtimes |= drawing.reads_runtimes == Some(true);
    options.events.extend(drawing.input.event.as_deref().map(event));
    // The verdict splits the elapsed time by these.
    options.switch_events = true;
    options.stdout_is_taken = takes_stdout;

    // Lost samples are told of when the recording is read.
    let notify = |notice| match notice {
        Notice::Warning(text) => output::warn(text),
        Notice::Status(text) | Notice::Detail(text) if verbose => output::tell(format_args!("ferf: {text}")),
        _ => {}
    };
    let plan = Plan::new(&options, &notify)?;
    let program = match (&options.user, &options.names[..]) {
        (Some(user), []) => Some(format!("processes of {user}")),
        _ => plan.attached().first().and_then(|&pid| ferf_record::program_name(pid)),
    };
    if options.command.is_empty() {
        output::tell("ferf: recording; press Ctrl-C to stop and draw");
    }
    let recorded = recording::record(plan, &options, &notify)?;
    // Without samples, the failure to draw says it.
    if recorded.finished.samples != 0
        && let Some(unseen) = ferf_text::doubts::privileged(&recorded.finished.privileged)
    {
        output::warn(unseen);
    }
    let ending = match recorded.ending {
        Ok(ending) => Ok(ending),
        Err(error) if !error.is_out_of_room && recorded.finished.samples == 0 => return Err(error.into()),
        Err(error) if is_kept || !error.is_out_of_room => Err(error.into()),
        Err(_) => Err(Failure::new(format_args!(
            "{} ran out of room, so the end of the run is not in the graph; set TMPDIR to a folder with more",
            std::env::temp_dir().display()
        ))),
    };
    if !ferf_record::sees_kernel() {
        let waits = if options.wall { ", nor who ended each wait" } else { "" };
        output::tell(format_args!(
            "ferf: time in the kernel is not shown{waits}; for that, run as root or set kernel.perf_event_paranoid=1"
        ));
    }
    Ok(Capture {
        path: recorded
            .finished
            .file
            .as_ref()
            .map_or(options.output.unwrap_or_default(), |file| file.lasting_path()),
        ending,
        binaries: options.bundle_apart.map(|folder| folder.join(ferf_record::bundle::DIRECTORY)),
        program,
        finished: recorded.finished,
        is_kept,
        folder,
    })
}

fn event(text: &str) -> EventList {
    EventList { text: text.into(), filters: Vec::new() }
}
