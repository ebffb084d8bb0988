//! `ferf annotate`: what each instruction and each line of a function cost.

mod options;

use std::collections::HashSet;
use std::ffi::OsString;

use ferf_annotate::{FunctionCosts, Listing};
use ferf_profile::Detail;
use ferf_session::in_parallel;
use ferf_terminal::Terminal;
use ferf_text::annotation::{self, Annotation, Events, Style};

use crate::Failure;
use crate::annotated::{Annotated, warn_of_hosted_lines};
use crate::output::{self, Stdout};
use crate::reporting;
use crate::showing::Showing;
pub use options::COMMAND;
use options::{Layout, Options};

/// How many functions' text is held at once.
const BATCH: usize = 256;
/// How many different things that are missing get a warning.
const MOST_NOTES: usize = 10;

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let options = options::parse(arguments)?;
    let mut layout = match options.layout {
        None | Some(Layout::Browser) if reporting::can_browse(&options.input) => Layout::Browser,
        None | Some(Layout::Browser) => Layout::Stdio,
        Some(layout) => layout,
    };
    let input = options.input.folded();
    let read = |detail| Annotated::read(&input, &options.showing, detail, ferf_annotate::Costs::of);
    let mut read_once =
        read(if layout == Layout::SourceOnly { Detail::LINES } else { Detail::INSTRUCTIONS })?;
    // A hosted function has only lines, and their costs take the whole of each stack.
    let summary = &read_once.1.summary;
    if layout != Layout::SourceOnly
        && summary.header.file.is_some()
        && summary.dsos.iter().any(|dso| dso.hosted().is_some())
    {
        read_once = read(Detail::LINES)?;
    }
    let (annotated, reading) = read_once;
    let all_events = annotated.events(&reading.profile, options.groups, options.skips_empty);
    let chosen =
        Vec::from_iter(all_events.iter().map(|events| (events, choose(&annotated, events, &options))));
    if !options.quiet {
        options.input.conclude(&reading.summary, &reading.tally);
        warn_of_hosted_lines(&reading);
    }
    if chosen.iter().all(|(_, functions)| functions.is_empty()) {
        return Err(why_empty(&annotated, reading.profile.measures().len(), &options));
    }
    let hottest = chosen.iter().find_map(|(_, functions)| functions.first());
    if options.layout.is_none()
        && hottest.is_some_and(|function| annotated.costs.tables.is_hosted(function.id))
    {
        layout = Layout::Stdio;
    }
    let (mut stdout, mut told) = (Stdout::open()?, HashSet::new());
    for (events, functions) in chosen.iter().filter(|chosen| !chosen.1.is_empty()) {
        if layout == Layout::Browser {
            browse(&annotated, events, functions, &options.showing).map_err(reporting::terminal_failure)?;
            continue;
        }
        for batch in functions.chunks(BATCH) {
            let text = |index: usize| text_of(&annotated, events, batch[index], layout, &options);
            for (text, notes) in in_parallel(batch.len(), options.input.session.jobs.get(), text) {
                for note in notes {
                    if !options.quiet
                        && told.insert(note.clone())
                        && (told.len() <= MOST_NOTES || options.input.is_verbose())
                    {
                        output::warn(note);
                    }
                }
                stdout.write_styled(&text)?;
            }
        }
    }
    if told.len() > MOST_NOTES && !options.input.is_verbose() {
        output::warn(format_args!(
            "{} more files are missing or changed; -v lists them",
            told.len() - MOST_NOTES
        ));
    }
    crate::leave_to_exit(chosen);
    crate::leave_to_exit((annotated, reading));
    Ok(())
}

/// The functions to show, the costliest first.
fn choose<'a>(annotated: &'a Annotated, events: &Events, options: &Options) -> Vec<&'a FunctionCosts> {
    let (costs, mut functions) = (&annotated.costs, annotated.costs.ranked(&events.indices));
    let all = costs.all.of_all(&events.indices);
    functions.retain(|function| {
        let own = function.own.of_all(&events.indices);
        let is_named = |symbol: &Vec<u8>| {
            costs.name(function.id) == *symbol || costs.tables.is_called(function.id, symbol)
        };
        options.showing.style.share.percent(own, all) >= options.least_percent
            && options.symbol.as_ref().map_or(own.count != 0, is_named)
    });
    functions
}

fn why_empty(annotated: &Annotated, measures: usize, options: &Options) -> Failure {
    let (costs, path) = (&annotated.costs, options.input.path().display());
    let Some(symbol) = options.symbol.as_deref().map(String::from_utf8_lossy) else {
        return Failure::new(format_args!(
            "{path}: no sample that passes the filters is in a known function"
        ));
    };
    let events = Vec::from_iter(0..measures);
    let names = costs
        .ranked(&events)
        .into_iter()
        .map(|function| String::from_utf8_lossy(&costs.name(function.id)).into_owned());
    let alike =
        Vec::from_iter(names.filter(|name| name.to_lowercase().contains(&symbol.to_lowercase())).take(5));
    let advice = match alike.is_empty() {
        true => {
            "`ferf report --no-inline` lists those that have some, an inlined one is part of its caller, and \
             --source-only also shows one that only calls or waits"
                .to_owned()
        }
        false => format!("these have some: {}", alike.join(", ")),
    };
    Failure::new(format_args!("{path}: the function `{symbol}` has no samples; {advice}"))
}

/// One function's text, and what it lacks.
fn text_of(
    Annotated { costs, sources, .. }: &Annotated,
    events: &Events,
    function: &FunctionCosts,
    layout: Layout,
    Options { showing, skips_missing, .. }: &Options,
) -> (Vec<u8>, Vec<String>) {
    let layout = if costs.tables.is_hosted(function.id) && !function.lines.is_empty() {
        Layout::SourceOnly
    } else {
        layout
    };
    let asks_for_source = layout == Layout::SourceOnly || showing.source == Some(true);
    let shows_source = asks_for_source || showing.source.is_none() && layout == Layout::Stdio;
    let style = Style { shows_source, is_coloured: showing.is_coloured(), ..showing.style };
    let listing = Listing::of(costs, function, showing.syntax, shows_source || style.shows_locations);
    let (annotation, mut text) = (Annotation { listing: &listing, events, sources, style }, Vec::new());
    match layout {
        _ if *skips_missing && listing.lack.is_some() => return Default::default(),
        Layout::SourceOnly => annotation::put_source_only(&mut text, &annotation),
        Layout::Stdio2 => annotation::put_stdio2(&mut text, &annotation),
        Layout::Stdio | Layout::Browser => annotation::put_stdio(&mut text, &annotation),
    }
    let has_lines = listing.instructions.iter().any(|instruction| instruction.line.is_some());
    (text, annotation::notes(&listing, sources, asks_for_source || shows_source && has_lines))
}

/// With several functions, a list of them comes first.
fn browse(
    annotated: &Annotated,
    events: &Events,
    functions: &[&FunctionCosts],
    showing: &Showing,
) -> std::io::Result<()> {
    let (mut terminal, mut annotator) = (Terminal::enter()?, annotated.annotator(events, showing));
    terminal.is_coloured = showing.is_coloured();
    if let [only] = functions {
        return annotator.browse(&mut terminal, only);
    }
    let costs = &annotated.costs;
    let label = |function: &&FunctionCosts| {
        let share = showing
            .style
            .share
            .percent(function.own.of_all(&events.indices), costs.all.of_all(&events.indices));
        let name = ferf_text::shortened(&String::from_utf8_lossy(&costs.name(function.id)));
        format!("{share:7.2}%  {name}  ({})", String::from_utf8_lossy(costs.binary_name(function.id)))
            .into_bytes()
    };
    let (labels, title) = (
        Vec::from_iter(functions.iter().map(label)),
        format!("Functions, by {}", events.name.escape_ascii()),
    );
    let mut selected = 0;
    while let Some(chosen) = terminal.choose_from(&title, &labels, selected)? {
        annotator.browse(&mut terminal, functions[chosen])?;
        selected = chosen;
    }
    Ok(())
}
