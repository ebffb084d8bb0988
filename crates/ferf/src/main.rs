//! The `ferf` program: each command parses its arguments, makes a plan and has the other crates run it.

mod annotated;
mod bundled;
mod cmd;
mod diagnostics;
mod elapsed;
mod failure;
mod filter;
mod huge_pages;
mod input;
mod interrupt;
mod listing;
mod manual;
mod output;
mod profile;
mod recording;
mod reporting;
mod settings;
mod showing;
mod shrinking;
mod stand_in;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use failure::Failure;
use ferf_args as args;

#[global_allocator]
static ALLOCATOR: huge_pages::HugePages = huge_pages::HugePages;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = dispatch(&arguments, None);
    input::clean_up();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            if !failure.message.is_empty() {
                output::tell(format_args!("ferf: {}", failure.message));
            }
            ExitCode::from(failure.status)
        }
    }
}

/// Leaves what a command has finished with to the exit, which follows. Freeing every symbol table one by one would
/// only delay that.
fn leave_to_exit<T>(finished: T) {
    std::mem::forget(finished);
}

/// `cache` is what `--buildid-dir` has named so far.
fn dispatch(arguments: &[OsString], cache: Option<&OsStr>) -> Result<(), Failure> {
    let Some((name, rest)) = arguments.split_first() else {
        output::print(manual::manual().overview().as_bytes())?;
        return Err(Failure::silent(1));
    };
    match (&*name.to_string_lossy(), rest) {
        // ferf never starts a pager.
        ("--no-pager", _) => dispatch(rest, cache),
        ("--buildid-dir", [folder, rest @ ..]) => dispatch(rest, Some(folder)),
        ("--version" | "-v", _) => cmd::version::run(rest),
        ("-vv", _) => cmd::version::run(&["--build-options".into()]),
        ("--help" | "-h", _) => manual::run(rest),
        (name, _) => {
            let command = cmd::find(name).ok_or_else(|| unknown(name))?;
            settings::load()?;
            if let Some(cache) = cache.or(settings::get().build_id_cache.as_deref().map(Path::as_os_str)) {
                // SAFETY: no other thread has been started. As under perf, scripts and workloads see this too.
                unsafe { std::env::set_var("PERF_BUILDID_DIR", cache) };
            }
            (command.run)(rest).map_err(|failure| stand_in::hand_over_if_lacking(name, failure))
        }
    }
}

/// What becomes of a command, or an option before one, that ferf lacks.
fn unknown(name: &str) -> Failure {
    let command = std::env::args_os().skip(1).find_map(|word| cmd::find(&word.to_string_lossy()));
    let stays_here = command.is_some_and(|command| !stand_in::shares(command.name));
    match name.starts_with('-') {
        true if !stand_in::is_called_perf() || stays_here => Failure::usage(format_args!(
            "option `{name}` is not supported before a command. See `ferf --help`."
        )),
        _ if stand_in::is_called_perf() => stand_in::hand_over(name).unwrap_or_else(|| {
            Failure::with_status(
                1,
                format_args!(
                    "`{name}` is not a ferf command, and there is no real perf further along PATH to hand it to; \
                     install your distribution's, such as linux-perf"
                ),
            )
        }),
        _ => {
            let nearest = ferf_record::nearest(name, cmd::COMMANDS.iter().map(|it| it.name.to_owned()));
            let hint = nearest.first().map_or(".".into(), |nearest| format!("; did you mean `{nearest}`?"));
            Failure::with_status(1, format_args!("`{name}` is not a ferf command{hint} See `ferf --help`."))
        }
    }
}
