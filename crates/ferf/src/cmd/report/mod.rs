//! `ferf report`: where the time went, as a table with call trees.

mod lines;

use std::ffi::OsString;

use ferf_annotate::Costs;
use ferf_profile::Detail;
use ferf_session::EventCounts;
use ferf_table::stats;
use ferf_verdict::Verdict;

use crate::Failure;
use crate::elapsed::RECIPE;
use crate::output::{self, Stdout};
use crate::profile::{self, Extra, Read};
pub use crate::reporting::COMMAND;
use crate::reporting::{self, HEADER_HINT, Options};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::new();
    options.parse(&COMMAND, arguments)?;
    let is_of_profile =
        options.shows_lines || options.shows_wakers || options.shows_summary || options.is_json;
    let is_elapsed = options.input.elapsed.is_asked_for();
    if options.switch.is_set() && (is_of_profile || is_elapsed) {
        return Err(COMMAND
            .misuse("--switch-on and --switch-off choose among the samples of the table alone; use --time"));
    }
    if options.asks_for_absolute && is_of_profile {
        return Err(COMMAND
            .misuse("--percentage absolute is for the table; the other views take shares of what passes"));
    }
    if (options.dumps || options.stats) && (is_elapsed || options.input.event.is_some()) {
        return Err(COMMAND.misuse(
            "-D and --stats are of every record, so they take no --wall, --critical-path or --event",
        ));
    }
    match options {
        Options { dumps: true, .. } => dump(options),
        Options { shows_lines: true, .. } => lines::run(options),
        Options { shows_wakers: true, .. } => print_wakers(options),
        Options { shows_summary: true, .. } | Options { is_json: true, .. } => print_summary(options),
        _ => reporting::run(options),
    }
}

fn print_summary(options: Options) -> Result<(), Failure> {
    let read = profile::read(&options.input.folded(), Verdict::DETAIL, Extra::Verdict)?;
    let Read { reading, waits, .. } = &read;
    let costs = Costs::of(&reading.profile);
    let verdict = Verdict::of(reading, waits.as_ref(), &costs);
    let filter = &options.input.filter;
    let has_only_waits = verdict.split.is_some() && filter.symbols.is_none() && filter.dsos.is_none();
    if verdict.measure.is_none() && !has_only_waits && !filter.passes_all() {
        return Err(profile::emptiness(&reading.summary, &options.input));
    }
    if options.input.is_verbose() {
        options.input.conclude(&reading.summary, &reading.tally);
    }
    let text = match options.is_json {
        true => format!("{:#}\n", ferf_text::verdict::json(&verdict)),
        false => ferf_text::verdict::text(&verdict),
    };
    crate::leave_to_exit((read, costs));
    output::print(text.as_bytes())
}

/// Waiting time, by who waited and who ended the wait.
fn print_wakers(options: Options) -> Result<(), Failure> {
    /// How many functions of a stack are shown, unless `--max-stack` says.
    const FRAMES: usize = 8;
    /// Without `--percent-limit`, pairs with a smaller share are left out.
    const LEAST_PERCENT: f64 = 0.1;
    let input = &options.input.folded();
    let Read { reading, waits, .. } = profile::read(input, Detail::TOTALS, Extra::Wakers)?;
    let Some(waits) = waits.filter(|waits| waits.model.contents.knows_wakes) else {
        return Err(Failure::new(format_args!("{}: it has no wake-ups; as root, {RECIPE}", input.name())));
    };
    if !input.elapsed.is_asked_for() {
        profile::warn_of_states(input, &waits);
    }
    let frames = if input.policy.max_frames == usize::MAX { FRAMES } else { input.policy.max_frames };
    let least =
        if options.table.percent_limit > 0.0 { options.table.percent_limit.into() } else { LEAST_PERCENT };
    input.conclude(&reading.summary, &reading.tally);
    output::print(&ferf_text::verdict::wakers(
        &ferf_waits::wakers::pairs(&waits.blocked, false),
        frames,
        least,
    ))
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
