//! The `ferf` program: arguments, the terminal, and perf's text formats.

mod archive;
mod args;
mod buildid_list;
mod diagnostics;
mod evlist;
mod export;
mod failure;
mod filter;
mod flamegraph;
mod gaps;
mod huge_pages;
mod inject;
mod input;
mod list;
mod local_pmus;
mod mem;
mod output;
mod profile;
mod record;
mod report;
mod script;
mod shrinking;
mod text;
mod version;

use std::ffi::OsString;
use std::process::ExitCode;

use failure::Failure;

#[global_allocator]
static ALLOCATOR: huge_pages::HugePages = huge_pages::HugePages;

type Run = fn(&[OsString]) -> Result<(), Failure>;

/// Each command's name, purpose and main function.
const COMMANDS: &[(&str, &str, Run)] = &[
    ("record", "record a command, a process or the whole machine", record::run),
    ("report", "show where the time went, as a table with call trees", report::run),
    ("script", "print a recording's samples and side-band events", script::run),
    ("flamegraph", "draw a recording, or record a command and draw it", flamegraph::run),
    ("export", "write samples and stacks to a database, or for another profiler", export::run),
    ("export", "write samples and call paths to SQLite, PostgreSQL or Parquet", export::run),
    ("mem", "record and report loads and stores: where they were served from", mem::run),
    ("evlist", "list a recording's events", evlist::run),
    ("buildid-list", "list a recording's binaries and their build ids", buildid_list::run),
    ("archive", "put a recording and its binaries in one bundle", archive::run),
    ("inject", "copy a recording with its JIT code as ordinary libraries", inject::run),
    ("list", "list the events that this machine has", list::run),
    ("version", "print ferf's version", version::run),
];

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let outcome = dispatch(&arguments);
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

fn dispatch(arguments: &[OsString]) -> Result<(), Failure> {
    let Some((name, rest)) = arguments.split_first() else {
        output::print(overview().as_bytes())?;
        return Err(Failure::silent(1));
    };
    match &*name.to_string_lossy() {
        // ferf never starts a pager.
        "--no-pager" => dispatch(rest),
        "--version" | "-v" => version::run(rest),
        "-vv" => version::run(&["--build-options".into()]),
        "help" | "--help" | "-h" => match rest.first() {
            Some(command) => dispatch(&[command.clone(), "--help".into()]),
            None => output::print(overview().as_bytes()),
        },
        name => match COMMANDS.iter().find(|command| command.0 == name) {
            Some((_, _, run)) => run(rest),
            None if name.starts_with('-') => Err(Failure::usage(format_args!(
                "option `{name}` is not supported before a command. See `ferf --help`."
            ))),
            None => Err(Failure::with_status(
                1,
                format_args!("`{name}` is not a ferf command. See `ferf --help`."),
            )),
        },
    }
}

fn overview() -> String {
    let mut text = String::from("Usage: ferf <command> [<options>]\n\n");
    for (name, purpose, _) in COMMANDS {
        text += &format!("  {name:14}{purpose}\n");
    }
    text + "\nSee `ferf <command> --help` for a command's options.\n"
}
