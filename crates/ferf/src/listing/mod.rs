//! Every record as text, for `script`, `sched script` and `report -D`.

mod options;

use std::ffi::OsString;

use ferf_script::{Choices, Listing, Notice, Settings};
use ferf_scripting::dlfilter::{self, Dlfilter};
use ferf_scripting::python::{self, Script};
use ferf_session::Summary;
use ferf_session::stack::Engine;

use crate::input::Input;
use crate::output::{self, Stdout};
use crate::{Failure, diagnostics};
pub use options::COMMAND;
use options::Options;

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let (options, script) = parse(arguments)?;
    if options.lists_dlfilters {
        return output::print(&dlfilter::list(options.input.is_verbose()));
    }
    // A script writes to standard output by itself, so there a filter's text has no line to go before.
    let start =
        |name| Dlfilter::start(name, &options.dlargs, options.text.style.kernel_path, script.is_none());
    let dlfilter = options.dlfilter.as_deref().map(start).transpose()?;
    let recording = options.input.open()?;
    let modified = recording.modified;
    let session = options.input.start(recording)?;

    let mut stdout = Stdout::open()?;
    stdout.write(&ferf_script::preamble(&session, &options.text, modified))?;
    if options.header_only {
        return Ok(());
    }
    if let Some(path) = &options.skeleton {
        python::skeleton::write(path, &session)?;
        output::tell(format_args!("generated Python script: {}", path.display()));
        return Ok(());
    }
    let input = &options.input;
    let notify = |notice: Notice| tell(notice, input.is_verbose());
    let listing = Listing::new(session, &input.session, &options.text, dlfilter, &notify)?;
    let engine = listing.engine(input.policy, script.is_some());
    let ending = match script {
        Some(script) => listing.run_script(&engine, &script, input.path() == std::path::Path::new("-"))?,
        None => Some(listing.print(&engine, &mut stdout)),
    };
    let Some((summary, result)) = ending else { return Ok(()) };
    let result = result.map_err(Failure::from);
    if !result.as_ref().is_err_and(|failure| failure.message.is_empty()) {
        input.conclude(&summary, &engine.tally());
    }
    crate::leave_to_exit((summary, engine));
    result
}

fn parse(arguments: &[OsString]) -> Result<(Options, Option<Script>), Failure> {
    let mut options = Options::default();
    options.input.session.trace.lists = true;
    let rest = COMMAND.parse(arguments, &mut options)?;
    let script = match (&options.script, rest.as_slice()) {
        (Some(name), arguments) => Some(Script::find(name.as_os_str(), arguments)?),
        // perf's name for running one of its own scripts.
        (None, [word, name, arguments @ ..]) if word == "report" => {
            Some(Script::find(std::path::Path::new(name).with_extension("py").as_os_str(), arguments)?)
        }
        (None, [name, arguments @ ..]) => Some(Script::find(name, arguments)?),
        (None, []) => None,
    };
    let needs_text = options.text.style.dump || options.text.style.dump_unsorted || options.text.stitches_lbr;
    if script.is_some() && (needs_text || !options.input.session.joins_deferred_frames) {
        return Err(
            COMMAND.misuse("-D, --stitch-lbr and --no-merge-callchains are not supported with a script")
        );
    }
    if options.text.relative_time && options.text.delta_time {
        return Err(Failure::new("--reltime and --deltatime exclude each other; choose one"));
    }
    options.input.filter.times_are_relative = options.text.relative_time;
    options.text.style.dump |= options.text.style.dump_unsorted;
    options.text.header |= options.header_only;
    options.text.prepare_for_trace(&mut options.input.session.trace, options.dlfilter.is_some());
    options.input.session.is_ordered =
        !options.text.style.dump_unsorted && (options.text.sideband.all || !options.text.sideband.round);
    Ok((options, script))
}

/// What `script -D` prints of each record, without the lines of samples. Returns how many samples each event had.
pub fn dump(mut input: Input, stdout: &mut Stdout) -> Result<(Summary, Vec<u64>), Failure> {
    let mut settings = Settings { choices: Choices::none(), ..Settings::default() };
    settings.style.dump = true;
    input.session.joins_deferred_frames = false;
    settings.prepare_for_trace(&mut input.session.trace, false);
    let session = input.session()?;
    stdout.write(&ferf_script::preamble(&session, &settings, None))?;
    let notify = |notice: Notice| tell(notice, input.is_verbose());
    let listing = Listing::new(session, &input.session, &settings, None, &notify)?;
    let ((summary, result), samples) = listing.print_and_count(&Engine::new(input.policy), stdout);
    summary.warnings.iter().for_each(output::warn);
    result?;
    Ok((summary, samples))
}

fn tell(notice: Notice, is_verbose: bool) {
    match notice {
        Notice::ChangedSource(why) => output::warn(why),
        Notice::NoFormat(name) => output::warn(format_args!(
            "the recording lacks the format of `{}`, so its fields are left out",
            name.escape_ascii()
        )),
        Notice::NothingToStitch => {
            output::warn("--stitch-lbr has nothing to stitch; record with --call-graph lbr")
        }
        _ if !is_verbose => {}
        Notice::BuildId(entry) => diagnostics::describe_build_id(entry),
        Notice::Cpuid(cpuid) => diagnostics::describe_cpuid(cpuid),
        Notice::Skipped(lack) => output::tell(format_args!("{lack} Skipping '{}' field.", lack.field)),
    }
}
