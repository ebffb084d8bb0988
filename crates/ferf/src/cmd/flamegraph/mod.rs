//! `ferf flamegraph`: from a recording or a command to a page or a picture.

mod capture;
mod options;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;

use ferf_export::Access;
use ferf_page::{html, svg};
use ferf_profile::Profile;

use crate::profile::page::Page;
pub use options::COMMAND;

use crate::input::Input;
use crate::profile::{self, Destination, Read};
use crate::recording::Ending;
use crate::verdict::Verdict;
use crate::{Failure, output};
use options::Options;

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = options::parse(arguments)?;
    let path = options.output.take().unwrap_or_else(|| "flamegraph.html".into());
    let access = if options.records() { Access::default() } else { options.input.access() };
    let access = options.baseline.as_deref().map_or(access, |baseline| access.and(Access::of(baseline)));
    let mut destination = Destination::new(&path, access, true)?;
    if !options.records() {
        options.choice.give_clock_to(&mut options.input);
        return draw(&mut options, &path, &destination).map(drop);
    }

    destination.give_to_sudo_user();
    if let Some(kept) = &options.recorder.output {
        destination.spare(kept)?;
    }
    if let Some(baseline) = &options.baseline {
        crate::input::check_recording(baseline, true, options.input.force)?;
    }
    options.recorder.wall = options.input.elapsed.is_asked_for();
    let capture = capture::record(&options, ferf_record::is_stdout(&path))?;
    options.input.session.search.bundles.extend(capture.binaries.clone());
    options.title = options.title.take().or(capture.program.clone());
    if options.baseline.is_none() {
        options.choice.unsampled = capture.finished.unsampled.clone();
    }
    options.read_from(&capture.path)?;
    // The event was chosen when it was recorded, and may have given way to another.
    options.choice.event = None;
    options.input.label = Some("the recording".into());
    let recorded = options.input.clone();
    let mut drawn = draw(&mut options, &path, &destination);
    if let Err(failure) = &mut drawn
        && (capture.finished.samples != 0 || capture.ending.is_err())
    {
        failure.message += &match capture.keep() {
            Ok(kept) => format!(". The recording is kept; draw it with `ferf flamegraph {}`", kept.display()),
            Err(error) => format!(". The recording could not be kept either: {error}"),
        };
    }
    if let (Err(failure), Err(_)) = (&drawn, &capture.ending) {
        output::warn(&failure.message);
    }
    let drawn = drawn.and_then(|verdict| {
        if std::io::stderr().is_terminal() {
            output::tell(verdict.map_or_else(|| Verdict::of(&recorded), Ok)?.text().trim_end());
        }
        Ok(())
    });
    let (status, how) = match capture.ending? {
        // Ctrl-C is the way to say that enough has been recorded.
        Ending::Status(0) | Ending::Signal(libc::SIGINT) => return drawn,
        Ending::Status(status) => (status, format!("the command ended with status {status}")),
        Ending::Signal(signal) => (128 + signal as u8, format!("the recording was ended by signal {signal}")),
    };
    output::warn(how);
    drawn.and(Err(Failure::silent(status)))
}

/// Returns the verdict, if drawing needed one.
fn draw(options: &mut Options, path: &Path, destination: &Destination) -> Result<Option<Verdict>, Failure> {
    let is_picture = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    let (verdict, samples) = if is_picture || options.baseline.is_some() {
        (None, draw_stacks(options, is_picture, destination)?)
    } else {
        options.input.keep_pipe()?;
        let Options { input, choice, title, showing, has_sources, .. } = &*options;
        let page = Page { input, choice, title: title.as_deref(), sources: has_sources.then_some(showing) };
        page.write(destination).map(|(verdict, samples)| (Some(verdict), samples))?
    };
    if destination.is_file() {
        output::tell(format_args!("[ ferf flamegraph: wrote {} ({samples} samples) ]", path.display()));
    }
    Ok(verdict)
}

/// A picture, or a comparison. Returns the count of samples.
fn draw_stacks(options: &Options, is_picture: bool, destination: &Destination) -> Result<u64, Failure> {
    let needs = if is_picture { svg::NEEDS } else { html::NEEDS };
    let read = |input: &Input| profile::read(input, &input.name(), &options.choice, needs);
    let Read { mut profile, command, .. } = read(&options.input)?;
    let samples = profile.series().iter().map(|series| series.count).sum();
    let mut title = command.unwrap_or_else(|| options.input.name());
    if let Some(baseline) = &options.baseline {
        profile = compare(read(&options.input.for_another(baseline))?.profile, profile)?;
        title += &format!(", compared with {}", baseline.display());
    }

    let title = options.title.as_ref().unwrap_or(&title);
    if is_picture {
        profile::warn_of_other_events(&profile);
    }
    destination.write(|out| {
        if is_picture {
            svg::write(&profile, title, out)
        } else {
            html::write(&profile, title, &Default::default(), out)
        }
    })?;
    std::mem::forget(profile);
    Ok(samples)
}

fn compare(before: Profile, after: Profile) -> Result<Profile, Failure> {
    let both = Profile::comparison(std::slice::from_ref(&before), std::slice::from_ref(&after), None);
    let names =
        |side: &Profile| Vec::from_iter(side.series().iter().map(|series| series.name.clone())).join(", ");
    match both.series() {
        [] => Err(Failure::new(format_args!(
            "--diff: the recordings have no event in common: {} before, and {} after; record both with the same -e",
            names(&before),
            names(&after)
        ))),
        _ => Ok(both),
    }
}
