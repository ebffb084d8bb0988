//! From a report's options to its text or its browser, for `report`, `mem report` and `top`.

mod browser;
mod live;
pub mod options;

use std::time::Instant;

use ferf_data::kind;
use ferf_profile::Gate;
use ferf_report::{Aggregated, Plan};
use ferf_session::stack::Tally;
use ferf_session::{Item, Session, Stage, Summary};
use ferf_table::{Layout, LayoutError, Report, stats};
use ferf_text::header::Described;

use crate::Failure;
use crate::annotated::Annotated;
use crate::output::{self, Page};
use crate::profile::{self, Extra};
use browser::Browsed;
pub use browser::{begin_browsing, can_browse, terminal_failure};
pub use live::Refresh;
pub use options::{COMMAND, Options};

pub const HEADER_HINT: &[u8] =
    b"# To display the perf.data header info, please use --header/--header-only options.\n#\n";

pub fn run(mut options: Options) -> Result<(), Failure> {
    let recording = options.input.open()?;
    let modified = recording.modified;
    let session = options.input.start(recording)?;
    let mut page = Page::open(options.showing.is_coloured())?;
    let shows_header = (options.header || options.header_only) && !options.table.quiet;
    let is_browsed = !options.is_stdio && !options.header && can_browse(&options.input);
    let search = session.search().clone();
    let (mut layout, mut plan) = lay_out(&options, &session)?;
    plan.keeps_instructions = is_browsed;
    if shows_header {
        let described = Described { header: session.header(), tracepoint: &|it| session.tracepoint(it) };
        let mut text = Vec::new();
        described.put_all(&mut text, modified, options.full_header);
        page.write(&text)?;
    }
    if options.header_only {
        return match session.header().file {
            None => page.write(&stats::features_of_pipe(&stats::read_header(session)?, options.full_header)),
            Some(_) => Ok(()),
        };
    }
    if options.stats {
        let (text, summary, result) = stats::count(session, options.table.skips_empty);
        summary.warnings.iter().for_each(output::warn);
        return page.write(&text).and(result.map_err(Failure::from));
    }

    let Aggregated { rows, mut summary, tally, result } = aggregate(session, plan, &mut options)?;
    let began = Instant::now();
    layout.drop_needless_latency(&rows, rows.profile().measures().len());
    let report = Report::new(&rows, &layout, &options.table);
    summary.stages.push(Stage::serial("sorting", began.elapsed()));
    if !is_browsed {
        page.write(&preamble(&options, &layout, &summary))?;
    }
    match (rows.entries().is_empty(), is_browsed) {
        (true, _) if result.is_err() => {}
        (true, _) => explain_emptiness(&summary, &options),
        (false, true) => {
            let annotated = Annotated::of(ferf_annotate::Costs::of(rows.profile()), search, &options.showing);
            let mut recorded = Browsed {
                options: &options,
                summary: &summary,
                tally: &tally,
                modified,
                annotated: &annotated,
            };
            begin_browsing(&options)?.browse(&report, &mut recorded).map_err(terminal_failure)?
        }
        (false, false) => {
            let began = Instant::now();
            report.print(&mut |text| page.write(text), summary.lost(), options.input.time_text.as_deref())?;
            summary.stages.push(Stage::parallel("printing", began.elapsed()));
        }
    }
    conclude(&summary, &tally, &options);
    let result = result.map_err(Failure::from).and_then(|()| require_whole(&summary));
    crate::leave_to_exit(report);
    crate::leave_to_exit((summary, rows));
    result
}

/// Shares of part of a recording look like those of all of it, so a caller must be able to tell. A pipe may
/// end anywhere.
pub fn require_whole(summary: &Summary) -> Result<(), Failure> {
    match summary.warnings.is_empty() || summary.header.file.is_none() {
        true => Ok(()),
        false => Err(Failure::new("the recording was cut short, so the report is of what is left of it")),
    }
}

/// Reads the samples that pass the filters.
pub fn aggregate(session: Session, plan: Plan, options: &mut Options) -> Result<Aggregated, Failure> {
    let Options { input, switch, .. } = options;
    if input.elapsed.is_asked_for() {
        let read = profile::read_session(input, session, plan.detail(), Extra::Nothing)?;
        return Ok(ferf_report::view(read.reading, plan));
    }
    switch.check(&session)?;
    let gate = switch.is_set().then(|| Box::new(|item: &Item| switch.passes(item)) as Gate);
    let selection = input.selection(&session);
    let aggregated = ferf_report::aggregate(session, &selection, plan, gate);
    if aggregated.result.is_ok() {
        profile::check_event(input, &aggregated.summary)?;
    }
    Ok(aggregated)
}

pub fn conclude(summary: &Summary, tally: &Tally, options: &Options) {
    if !options.table.quiet {
        options.input.conclude(summary, tally);
    }
}

fn lay_out(options: &Options, session: &Session) -> Result<(Layout, Plan), Failure> {
    let input = &options.input;
    ferf_table::lay_out(&options.table, session, &input.session, input.elapsed.is_asked_for()).map_err(
        |error| match error {
            LayoutError::Key { .. } => COMMAND.misuse(error),
            LayoutError::TwoModes => Failure::new(error),
            _ => Failure::new(format_args!("{}: {error}", input.path().display())),
        },
    )
}

fn preamble(options: &Options, layout: &Layout, summary: &Summary) -> Vec<u8> {
    let hint = if options.header || options.table.quiet { b"" } else { HEADER_HINT };
    let mut text = [hint, &layout.notes].concat();
    if options.header || options.full_header {
        text.extend(stats::features_of_pipe(summary, options.full_header));
    }
    text
}

pub fn explain_emptiness(summary: &Summary, options: &Options) {
    let unseen = ferf_text::doubts::privileged(&summary.privileged_programs);
    let why = match (summary.count(kind::SAMPLE), summary.lost()) {
        (0, 0) if unseen.is_some() => unseen.as_deref().unwrap_or_default(),
        (0, 0) => {
            "the program may have ended too soon or only waited, or the event never happened; \
                   record for longer, with a higher -F, or with -a"
        }
        (0, _) => "they were all lost; record with a larger buffer (-m)",
        _ => "none is left by --time, -C, -U, --event or --switch-on, or none has what this mode counts",
    };
    output::tell(format_args!(
        "ferf: The {} data has no samples! Why: {why}",
        options.input.path().display()
    ));
}
