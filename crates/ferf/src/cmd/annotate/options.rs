//! The command line of `ferf annotate`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use ferf_text::annotation::Figure;

use crate::args::{Command, Opt, flag};
use crate::elapsed::Elapsed;
use crate::input::Input;
use crate::showing::Showing;
use crate::{Failure, filter};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Browser,
    Stdio,
    Stdio2,
    SourceOnly,
}

#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub showing: Showing,
    /// `None` is the browser on a terminal, and otherwise `--stdio`.
    pub layout: Option<Layout>,
    pub symbol: Option<Vec<u8>>,
    pub groups: Option<bool>,
    pub least_percent: f64,
    pub skips_missing: bool,
    pub skips_empty: bool,
    pub quiet: bool,
}

ferf_args::shares!(Options, input: Input, showing: Showing);

type O = Opt<Options>;

const NO_TYPES: &str = "ferf does not infer data types; `ferf mem report` shows what memory accesses cost";

#[rustfmt::skip]
const OPTIONS: &[O] = &[
    O::value("symbol", "name", "only this function", |o, v| {
        o.symbol = Some(v.bytes().to_vec());
        Ok(())
    }).short('s'),
    O::value("", "list", "the same as --dsos", |o, v| filter::names(v).map(|names| o.input.filter.dsos = names)).short('d'),
    O::flag("stdio", "print text, with addresses", |o, on| o.layout = on.then_some(Layout::Stdio)),
    O::flag("stdio2", "print text, laid out as in the browser", |o, on| o.layout = on.then_some(Layout::Stdio2)),
    O::flag("tui", "browse (default on a terminal)", |o, on| o.layout = on.then_some(Layout::Browser)),
    O::flag("source-only", "print each function's own lines, with their self and total shares", |o, on| {
        o.layout = on.then_some(Layout::SourceOnly)
    }).ours(),
    O::flag("show-nr-samples", "count samples instead of shares", |o, on| {
        o.showing.style.figure = if on { Figure::Samples } else { Figure::Percent }
    }).short('n'),
    O::flag("show-total-period", "add up periods instead of shares", |o, on| {
        o.showing.style.figure = if on { Figure::Period } else { Figure::Percent }
    }),
    flag!("print-line", showing.style.shows_locations, "name the line of each costly instruction, and sum those up first").short('l'),
    flag!("full-paths", showing.style.full_paths, "do not shorten paths").short('P'),
    flag!("group", groups, "show the events side by side (default for a recorded group)"),
    O::value("percent-limit", "percent", "leave out the functions that have less", |o, v| {
        v.number().map(|percent| o.least_percent = percent)
    }),
    flag!("skip-missing", skips_missing, "leave out the functions whose code is not at hand"),
    flag!("skip-empty", skips_empty, "give no column to an event without samples"),
    flag!("quiet", quiet, "print no warnings").short('q'),
    flag!("ignore-vmlinux", input.session.search.ignore_vmlinux, "use no vmlinux outside the build-id cache"),
    O::lacking("modules", "modules' symbols are always read").short('m'),
    O::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
    O::lacking("gtk", "`ferf flamegraph` writes a page with source and instructions"),
    O::lacking("addr2line", "ferf reads debug data itself"),
    O::lacking("data-type", NO_TYPES),
    O::lacking("type-stat", NO_TYPES),
    O::lacking("insn-stat", NO_TYPES),
    O::lacking("code-with-type", NO_TYPES),
];

pub static COMMAND: Command<Options> = Command {
    name: "annotate",
    usage: "[<options>] [<symbol>]",
    options: &[
        &Input::file_options(),
        OPTIONS,
        &Showing::options(),
        &Showing::source_options(),
        &Elapsed::options(),
        &Input::event_option(),
        &Input::interpreter_option(),
        &Input::verbose_option(),
        &filter::options(),
        &Input::trace_options(),
        &Input::symbol_options(),
    ],
    examples: &[
        ("ferf annotate --source-only parse", "list the lines of one function, with what each cost"),
        ("ferf annotate parse", "browse its instructions"),
        ("ferf annotate --stdio --percent-limit 5", "print the instructions of every function that has 5%"),
    ],
};

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut options = Options::default();
    if let [name, rest @ ..] = &COMMAND.parse(arguments, &mut options)?[..] {
        COMMAND.parse_all(rest, &mut options)?;
        options.symbol = Some(name.clone().into_vec());
    }
    if options.showing.search.strip != 0 && options.showing.search.prefix.is_none() {
        return Err(COMMAND.misuse("--prefix-strip needs --prefix"));
    }
    Ok(options)
}
