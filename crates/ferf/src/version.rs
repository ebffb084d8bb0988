//! `ferf version`.

use std::ffi::OsString;

use crate::args::{Command, Opt};
use crate::{Failure, output, stand_in};

/// The release of perf whose output we match.
const PERF_RELEASE: &str = "7.3";

/// What tools look for in `perf version --build-options`, under perf's names, and whether we have it.
const BUILD_OPTIONS: &[(&str, bool)] = &[
    ("aio", true),
    ("debuginfod", true),
    ("dwarf", true),
    ("dwarf-unwind", true),
    ("libelf", true),
    ("libperl", false),
    ("libpython", true),
    ("libtraceevent", true),
    ("lzma", true),
    ("zlib", true),
    ("zstd", true),
];

pub static COMMAND: Command<bool> = Command {
    name: "version",
    usage: "[<options>]",
    options: &[&[Opt::flag(
        "build-options",
        "list the optional abilities, under perf's names",
        |all, on| *all = on,
    )]],
    examples: &[("ferf version --build-options", "see whether compressed recordings can be read")],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut build_options = false;
    COMMAND.parse_all(arguments, &mut build_options)?;
    let own = env!("CARGO_PKG_VERSION");
    let mut text = match stand_in::is_called_perf() {
        true => format!("perf version {PERF_RELEASE}.ferf-{own}\n"),
        false => format!("ferf version {own} (compatible with perf {PERF_RELEASE})\n"),
    };
    if build_options {
        for (name, present) in BUILD_OPTIONS {
            text += &format!("{name:>22}: [ {} ]\n", if *present { "on " } else { "OFF" });
        }
    }
    output::print(text.as_bytes())
}
