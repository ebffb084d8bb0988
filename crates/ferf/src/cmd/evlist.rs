//! `ferf evlist`: the events of a recording.

use std::ffi::OsString;

use ferf_table::events::{self, RecordedStyle};
use ferf_text::header::Described;

use crate::args::{Command, Opt, flag};
use crate::input::Input;
use crate::{Failure, output};

#[derive(Default)]
pub struct Options {
    input: Input,
    style: RecordedStyle,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;

pub static COMMAND: Command<Options> = Command {
    name: "evlist",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        &[
            flag!("verbose", style.verbose, "print every attribute").short('v'),
            flag!("freq", style.frequency, "print the sampling frequency or period").short('F'),
            flag!("group", style.groups, "print events in their groups").short('g'),
            flag!("trace-fields", style.trace_fields, "print the fields of tracepoints"),
        ],
    ],
    examples: &[("ferf evlist -v -i run.data", "see exactly how each event was recorded")],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    COMMAND.parse_all(arguments, &mut options)?;
    if options.style.groups && (options.style.verbose || options.style.frequency) {
        return Err(COMMAND.misuse("--group goes with neither --verbose nor --freq"));
    }
    let mut recording = options.input.open()?;
    if recording.header.file.is_none() {
        recording.read_events_of_pipe()?;
    }
    recording.records.warnings().iter().for_each(output::warn);
    let session = options.input.start(recording)?;
    let described = Described { header: session.header(), tracepoint: &|index| session.tracepoint(index) };
    output::print(&events::recorded(&described, &options.style))
}
