//! The command line of `ferf flamegraph`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use ferf_record::{Frequency, values};

use crate::Failure;
use crate::args::{Command, Opt};
use crate::elapsed::Elapsed;
use crate::filter;
use crate::input::Input;
use crate::showing::Showing;

#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub output: Option<PathBuf>,
    pub title: Option<String>,
    pub baseline: Option<PathBuf>,
    pub has_sources: bool,
    pub reads_runtimes: Option<bool>,
    pub showing: Showing,
    pub recorder: ferf_record::Options,
}

ferf_args::shares!(Options, input: Input, showing: Showing);

type O = Opt<Options>;

#[rustfmt::skip]
const DRAWING: &[O] = &[
    O::value("output", "file", "where to write: a page (flamegraph.html), a picture (.svg), or -", |o, v| v.store(&mut o.output)).short('o'),
    O::value("title", "text", "the heading (default: the program's name)", |o, v| v.text().map(|text| o.title = Some(text.into()))),
    O::flag("sources", "put the source text of the hottest functions in the page", |o, on| o.has_sources = on),
    O::value("diff", "file", "colour each frame by its change since this earlier recording", |o, v| v.store(&mut o.baseline)),
];

#[rustfmt::skip]
const RECORDING: &[O] = &[
    O::value("freq", "hertz", "when recording: samples each second (default: 997)", |o, v| {
        v.number().map(|hertz| o.recorder.frequency = Some(Frequency::Hertz(hertz)))
    }).short('F'),
    O::value("call-graph", "mode", "when recording: unwind (default), fp, dwarf or lbr", |o, v| {
        v.text()?.parse().map(|mode| o.recorder.call_graph = Some(mode))
    }),
    O::value("attach", "pids", "record these running processes and their children, until Ctrl-C or the command ends", |o, v| {
        values::ids(v.text()?).map(|pids| o.recorder.pids = pids)
    }).short('p'),
    O::value("process-name", "names", "the same for the processes with these names", |o, v| {
        v.text().map(|names| o.recorder.names = names.split(',').map(String::from).collect())
    }),
    O::value("uid", "user", "the same for this user's processes", |o, v| v.text().map(|user| o.recorder.user = Some(user.into())))
        .short('u'),
    O::flag("runtimes", "when recording: read the frames of Python, Java, JavaScript and .NET (default)", |o, on| {
        o.reads_runtimes = Some(on)
    }),
    O::value("mmap-pages", "pages", "when recording: the size of each ring buffer", |o, v| {
        values::pages(v.text()?).map(|pages| o.recorder.pages = Some(pages))
    }).short('m'),
    O::flag("bundle", "with --keep: keep the binaries too", |o, on| o.recorder.bundle = on),
    O::flag("all-cpus", "record the whole machine, until Ctrl-C or the command ends", |o, on| o.recorder.all_cpus = on)
        .short('a'),
    O::value("keep", "file", "when recording: keep the recording, for --diff or other commands", |o, v| {
        o.recorder.output = Some(v.path()).filter(|path| path.as_os_str() != "-");
        o.recorder.output.as_ref().map(drop).ok_or("expects a file".into())
    }),
];

pub static COMMAND: Command<Options> = Command {
    name: "flamegraph",
    usage: "[<options>] [<recording> | -- <command> [<arguments>]]",
    options: &[
        &Input::file_options(),
        DRAWING,
        &Showing::source_options(),
        &Input::event_option(),
        &Elapsed::options(),
        RECORDING,
        &Input::stack_options(),
        &Input::unmapped_option(),
        &Input::interpreter_option(),
        &Input::verbose_option(),
        &filter::options(),
        &Input::trace_options(),
        &Input::symbol_options(),
    ],
    examples: &[
        ("ferf flamegraph -- ./app", "record a command, and write flamegraph.html"),
        ("ferf flamegraph --wall -- ./app", "the same, with the time that it spends waiting"),
        ("ferf flamegraph -o app.svg", "draw perf.data as a picture"),
        ("ferf flamegraph --diff old.data new.data", "show what grew and what shrank"),
    ],
};

impl Options {
    pub fn records(&self) -> bool {
        !self.recorder.command.is_empty() || self.recorder.attaches() || self.recorder.all_cpus
    }

    /// Makes `path` the recording to read.
    pub fn read_from(&mut self, path: impl AsRef<OsStr>) -> Result<(), Failure> {
        Ok(COMMAND.parse_all(&["-i".into(), path.as_ref().to_owned()], self)?)
    }
}

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut options = Options::default();
    let unnamed = options.input.path().to_owned();
    let (arguments, command) = match arguments.iter().position(|argument| argument == "--") {
        Some(dashes) if dashes + 1 == arguments.len() => {
            return Err(COMMAND.misuse("name a command after `--`"));
        }
        Some(dashes) => (&arguments[..dashes], &arguments[dashes + 1..]),
        None => (arguments, &[][..]),
    };
    options.recorder.command = command.to_vec();
    let rest = COMMAND.parse(arguments, &mut options)?;
    if let Some((recording, later)) = rest.split_first() {
        options.read_from(recording)?;
        if is_program(recording) || !COMMAND.parse(later, &mut options)?.is_empty() {
            let what = format_args!("name one recording; to run {recording:?} instead, put `--` before it");
            return Err(COMMAND.misuse(what));
        }
    }

    let ferf_record::Options { frequency, call_graph, output, .. } = &options.recorder;
    if options.records() && (!rest.is_empty() || options.input.path() != unnamed) {
        return Err(COMMAND.misuse("give either a recording or something to record, not both"));
    }
    if !options.records() && (frequency.is_some() || call_graph.is_some() || output.is_some()) {
        return Err(
            COMMAND.misuse("-F, --call-graph and --keep need something to record, such as `-- ./app`")
        );
    }
    if options.recorder.bundle && options.recorder.output.is_none() {
        return Err(COMMAND.misuse("--bundle needs --keep, to name the bundle"));
    }
    Ok(options)
}

fn is_program(path: &OsStr) -> bool {
    use std::io::Read;
    let mut magic = [0; 4];
    std::path::Path::new(path).is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && matches!(&magic, b"\x7fELF" | [b'#', b'!', ..])
}
