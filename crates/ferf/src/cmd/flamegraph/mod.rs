//! `ferf flamegraph`: from a recording or a command to a page or a picture.

mod capture;
mod options;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;

use ferf_annotate::Costs;
use ferf_export::Access;
use ferf_page::{html, svg};
use ferf_profile::{CallTree, Detail};
use ferf_verdict::Verdict;

pub use options::COMMAND;

use crate::profile::{self, Destination, Extra, Read, page};
use crate::recording::Ending;
use crate::{Failure, output};
use options::Options;

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = options::parse(arguments)?;
    let path = options.output.take().unwrap_or_else(|| "flamegraph.html".into());
    let access = if options.records() { Access::default() } else { options.input.access() };
    let access = options.baseline.as_deref().map_or(access, |baseline| access.and(Access::of(baseline)));
    let mut destination = Destination::new(&path, access, true)?;
    if !options.records() {
        return draw(&options, &[], &path, &destination);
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
    options.read_from(&capture.path)?;
    // The event was chosen when it was recorded, and may have given way to another.
    options.input.event = None;
    options.input.label = Some("the recording".into());
    let unsampled = if options.baseline.is_none() { &capture.finished.unsampled[..] } else { &[] };
    let mut drawn = draw(&options, unsampled, &path, &destination);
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
    let (status, how) = match capture.ending? {
        // Ctrl-C is the way to say that enough has been recorded.
        Ending::Status(0) | Ending::Signal(libc::SIGINT) => return drawn,
        Ending::Status(status) => (status, format!("the command ended with status {status}")),
        Ending::Signal(signal) => (128 + signal as u8, format!("the recording was ended by signal {signal}")),
    };
    output::warn(how);
    drawn.and(Err(Failure::silent(status)))
}

/// Draws the recording. After recording it, also gives a person the verdict.
fn draw(
    options: &Options,
    unsampled: &[(Vec<u8>, u64)],
    path: &Path,
    destination: &Destination,
) -> Result<(), Failure> {
    let is_picture = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    let is_whole_page = !is_picture && options.baseline.is_none();
    // The page folds interpreters itself, and so can unfold them again.
    let input = &if is_whole_page { options.input.clone() } else { options.input.folded() };
    let tells_verdict = options.records() && std::io::stderr().is_terminal();
    let stacks = if is_picture { svg::DETAIL } else { html::DETAIL };
    let mut read = if is_whole_page {
        profile::read(input, page::DETAIL, Extra::Page)?
    } else if tells_verdict {
        profile::read(input, Detail { instructions: true, own_language: true, ..stacks }, Extra::Verdict)?
    } else {
        profile::read(input, stacks, Extra::Nothing)?
    };
    read.conclude(input, unsampled)?;

    let mut title = read.command().unwrap_or_else(|| input.name());
    if let Some(baseline) = &options.baseline {
        title += &format!(", compared with {}", baseline.display());
    }
    let title = options.title.as_ref().unwrap_or(&title);
    let mut verdict = None;
    if is_whole_page {
        verdict =
            Some(page::write(&read, title, options.has_sources.then_some(&options.showing), destination)?);
    } else {
        let mut tree = CallTree::of(&read.reading.profile);
        if let Some(baseline) = &options.baseline {
            let input = input.for_another(baseline);
            let mut before = profile::read(&input, stacks, Extra::Nothing)?;
            before.conclude(&input, &[])?;
            tree = compare(CallTree::of(&before.reading.profile), tree)?;
        }
        if is_picture {
            profile::warn_of_other_events(&tree);
            destination.write(|out| svg::write(&tree, title, out))?;
        } else {
            destination.write(|out| html::write(&tree, title, &Default::default(), out))?;
        }
    }
    if destination.is_file() {
        output::tell(format_args!(
            "[ ferf flamegraph: wrote {} ({} samples) ]",
            path.display(),
            read.samples()
        ));
    }
    if tells_verdict {
        let Read { reading, waits, .. } = &read;
        let verdict =
            verdict.unwrap_or_else(|| Verdict::of(reading, waits.as_ref(), &Costs::of(&reading.profile)));
        output::tell(ferf_text::verdict::text(&verdict).trim_end());
    }
    crate::leave_to_exit(read);
    Ok(())
}

fn compare(before: CallTree, after: CallTree) -> Result<CallTree, Failure> {
    let both = CallTree::comparison(std::slice::from_ref(&before), std::slice::from_ref(&after), None);
    let names =
        |side: &CallTree| Vec::from_iter(side.series.iter().map(|series| series.name.clone())).join(", ");
    match both.series[..] {
        [] => Err(Failure::new(format_args!(
            "--diff: the recordings have no event in common: {} before, and {} after; record both with the same -e",
            names(&before),
            names(&after)
        ))),
        _ => Ok(both),
    }
}
