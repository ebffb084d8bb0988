//! `ferf report`: where the time went, as a table with call trees.

mod browser;
mod cells;
pub mod grid;
mod hierarchy;
mod keys;
mod layout;
mod lines;
mod live;
pub mod options;
mod sheet;
mod stats;
mod stdio;
mod trees;
mod wakers;

use std::ffi::OsString;
use std::time::Instant;

use ferf_data::{Header, kind};
use ferf_report::{Aggregated, Gate, Plan, Profile};
use ferf_session::stack::Tally;
use ferf_session::{Item, Session, Stage, Summary};

use crate::{Failure, output};
pub use browser::{Browsing, Live, can_browse, terminal_failure};
use ferf_text::header::{Described, has_text};
use ferf_text::{Put, put};
use keys::{CHILDREN_LATENCY, Column, LATENCY};
use layout::Layout;
pub use live::Refresh;
pub use options::COMMAND;
use options::Options;
use sheet::Sheet;
pub use sheet::{Group, groups};
pub use stats::event_names;
pub use stdio::Page;
pub use trees::Style as TreeStyle;
pub use wakers::pairs;

const HEADER_HINT: &[u8] =
    b"# To display the perf.data header info, please use --header/--header-only options.\n#\n";

/// All that is shown.
struct Report<'a> {
    profile: &'a Profile,
    layout: &'a Layout,
    options: &'a Options,
    sheets: Vec<Sheet>,
    /// Empty without `--hierarchy`.
    levels: Vec<hierarchy::Level>,
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::new();
    options.parse(&COMMAND, arguments)?;
    match options {
        Options { dumps: true, .. } => stats::dump(options),
        Options { shows_lines: true, .. } => lines::run(options),
        Options { shows_wakers: true, .. } => wakers::run(options),
        Options { shows_summary: true, .. } | Options { is_json: true, .. } => print_summary(options),
        _ => run_with(options),
    }
}

fn print_summary(mut options: Options) -> Result<(), Failure> {
    options.input.keep_pipe()?;
    let verdict = crate::verdict::Verdict::of(&options.input)?;
    output::print(if options.is_json { format!("{:#}\n", verdict.json()) } else { verdict.text() }.as_bytes())
}

pub fn run_with(mut options: Options) -> Result<(), Failure> {
    options.input.session.is_ordered = !options.stats;
    let recording = options.input.open()?;
    let modified = recording.modified;
    let session = options.input.start(recording)?;
    let mut page = Page::open(options.showing.is_coloured())?;
    let shows_header = (options.header || options.header_only) && !options.quiet;
    let (mut layout, plan) = layout::lay_out(&options, &session)?;
    if shows_header {
        let (described, mut text) =
            (Described { header: session.header(), tracepoint: &|it| session.tracepoint(it) }, Vec::new());
        described.put_all(&mut text, modified, options.full_header);
        page.write(&text)?;
    }
    if options.header_only {
        return match session.header().file {
            None => page.write(&features_of_pipe(&stats::read_header(session)?, &options)),
            Some(_) => Ok(()),
        };
    }
    if options.stats {
        let (text, summary, result) = stats::count(session, options.skips_empty);
        summary.warnings.iter().for_each(output::warn);
        return page.write(&text).and(result);
    }

    let Aggregated { profile, mut summary, tally, result } = aggregate(session, plan, &mut options)?;
    let began = Instant::now();
    drop_needless_latency(&mut layout, &profile, &summary.header);
    let names = stats::event_names(&summary);
    let sheets = sheet::sheets(&profile, &summary.header, &names, &layout, &options);
    let mut report =
        Report { profile: &profile, layout: &layout, options: &options, sheets, levels: Vec::new() };
    if options.is_hierarchy {
        report.levels = report.levels(&summary.header, &names);
    }
    summary.stages.push(Stage::serial("sorting", began.elapsed()));
    let is_browsed = !options.is_stdio && !options.header && can_browse(&options.input);
    if !is_browsed {
        page.write(&report.preamble(&summary))?;
    }
    match (profile.entries().is_empty(), is_browsed) {
        (true, _) if result.is_err() => {}
        (true, _) => explain_emptiness(&summary, &options),
        (false, true) => browser::browse(&report, &summary, &tally, modified)?,
        (false, false) => {
            let began = Instant::now();
            report.print(&mut page, summary.lost())?;
            summary.stages.push(Stage::parallel("printing", began.elapsed()));
        }
    }
    conclude(&summary, &tally, &options);
    let result = result.map_err(Failure::from).and_then(|()| require_whole(&summary));
    // Freeing every symbol table one by one would only delay the exit.
    std::mem::forget(report);
    std::mem::forget((summary, profile));
    result
}

/// Shares of part of a recording look like those of all of it, so a caller must be able to tell. A pipe may
/// end anywhere.
fn require_whole(summary: &Summary) -> Result<(), Failure> {
    match summary.warnings.is_empty() || summary.header.file.is_none() {
        true => Ok(()),
        false => Err(Failure::new("the recording was cut short, so the report is of what is left of it")),
    }
}

/// Reads the samples that pass the filters.
pub fn aggregate(session: Session, plan: Plan, options: &mut Options) -> Result<Aggregated, Failure> {
    let switch = &mut options.switch;
    switch.check(&session)?;
    let gate = switch.is_set().then(|| Box::new(|item: &Item| switch.passes(item)) as Gate);
    Ok(ferf_report::aggregate(session, plan, gate))
}

pub fn conclude(summary: &Summary, tally: &Tally, options: &Options) {
    if !options.quiet {
        options.input.conclude(summary, tally);
    }
}

/// Latency says nothing new about a run that had one thread.
fn drop_needless_latency(layout: &mut Layout, profile: &Profile, header: &Header) {
    let counts = (0..header.events.len()).map(|event| profile.counts(event));
    let (all, serial) =
        counts.fold((0, 0), |(all, serial), it| (all + it.samples, serial + it.serial_samples));
    if layout.is_latency_optional && serial * 100 >= all * 99 {
        layout.fields.retain(|field| !matches!(field.column, Column::Measure(LATENCY | CHILDREN_LATENCY)));
    }
}

/// A pipe's features come among its records.
fn features_of_pipe(summary: &Summary, options: &Options) -> Vec<u8> {
    let (header, mut text) = (&*summary.header, Vec::new());
    let described = Described { header, tracepoint: &|index| summary.tracepoint(index) };
    for (id, _) in header.features.iter().filter(|&(id, _)| header.file.is_none() && has_text(id)) {
        described.put_feature_or_hint(&mut text, id, options.full_header);
    }
    text
}

impl Report<'_> {
    fn preamble(&self, summary: &Summary) -> Vec<u8> {
        let (options, mut text) = (self.options, Vec::new());
        if !options.header && !options.quiet {
            text.put(HEADER_HINT);
        }
        for (label, name) in
            self.layout.fields.iter().filter_map(|it| layout::elided_name(it.column, options))
        {
            put!(&mut text, "# {label}: ");
            text.put(&[name, b"\n"].concat());
        }
        if options.header || options.full_header {
            text.extend(features_of_pipe(summary, options));
        }
        text
    }
}

pub fn explain_emptiness(summary: &Summary, options: &Options) {
    let unseen = crate::diagnostics::privileged(&summary.privileged_programs);
    let why = match (summary.count(kind::SAMPLE), summary.lost()) {
        (0, 0) if unseen.is_some() => unseen.as_deref().unwrap_or_default(),
        (0, 0) => {
            "the program may have ended too soon or only waited, or the event never happened; \
                   record for longer, with a higher -F, or with -a"
        }
        (0, _) => "they were all lost; record with a larger buffer (-m)",
        _ => "none is left by --time, -C, -U or --switch-on, or none has what this mode counts",
    };
    output::tell(format_args!(
        "ferf: The {} data has no samples! Why: {why}",
        options.input.path().display()
    ));
}
