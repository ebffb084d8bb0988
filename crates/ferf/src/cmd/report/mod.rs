//! `ferf report`: where the time went, as a table with call trees.

mod lines;
mod wakers;

use std::ffi::OsString;

use ferf_table::stats::{self, EventCounts};

use crate::Failure;
use crate::output::{self, Stdout};
pub use crate::reporting::COMMAND;
use crate::reporting::{self, HEADER_HINT, Options};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::new();
    options.parse(&COMMAND, arguments)?;
    match options {
        Options { dumps: true, .. } => dump(options),
        Options { shows_lines: true, .. } => lines::run(options),
        Options { shows_wakers: true, .. } => wakers::run(options),
        Options { shows_summary: true, .. } | Options { is_json: true, .. } => print_summary(options),
        _ => reporting::run(options),
    }
}

fn print_summary(mut options: Options) -> Result<(), Failure> {
    options.input.keep_pipe()?;
    let verdict = crate::verdict::Verdict::of(&options.input)?;
    output::print(if options.is_json { format!("{:#}\n", verdict.json()) } else { verdict.text() }.as_bytes())
}

fn dump(options: Options) -> Result<(), Failure> {
    let mut stdout = Stdout::open()?;
    if options.header || options.header_only {
        return Err(COMMAND.misuse("-D is not supported with --header; use `ferf script -D --header`"));
    }
    stdout.write(if options.table.quiet { b"" } else { HEADER_HINT })?;
    let (summary, samples) = crate::listing::dump(options.input, &mut stdout)?;
    let by_event =
        Vec::from_iter(samples.into_iter().map(|samples| EventCounts { samples, ..Default::default() }));
    stdout.write(&stats::text(&summary, &by_event, options.table.skips_empty))
}
