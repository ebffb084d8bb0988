//! `ferf report --lines`: the costliest source lines of a whole recording.

use ferf_annotate::Costs;
use ferf_profile::{Detail, Reading};
use ferf_text::annotation::{Figure, Style, put_ranked_lines};

use super::Options;
use crate::Failure;
use crate::annotated::{Annotated, warn_of_hosted_lines};
use crate::output::{self, Stdout};
use crate::reporting;

/// Without `--percent-limit`, lines with a smaller total share are left out.
const LEAST_PERCENT: f64 = 0.1;

pub fn run(options: Options) -> Result<(), Failure> {
    if options.table.sort.is_some()
        || options.table.fields.is_some()
        || options.table.is_hierarchy
        || options.table.separator.is_some()
    {
        return Err(super::COMMAND
            .misuse("--lines has its own columns, so it takes no --sort, --fields, -t or --hierarchy"));
    }
    let (annotated, reading) =
        Annotated::read(&options.input.folded(), &options.showing, Detail::LINES, Costs::by_name)?;
    let Annotated { costs, sources } = &annotated;
    let Reading { profile, summary, tally, .. } = &reading;
    let figure = match (options.table.shows_samples, options.table.shows_period) {
        (true, _) => Figure::Samples,
        (_, true) => Figure::Period,
        _ => Figure::Percent,
    };
    let (is_coloured, full_paths) = (options.showing.is_coloured(), options.table.full_source_path);
    let style = Style { figure, is_coloured, full_paths, ..options.showing.style };
    let least =
        if options.table.percent_limit > 0.0 { options.table.percent_limit.into() } else { LEAST_PERCENT };
    let (all_events, mut text) = (annotated.events(profile, options.table.groups, true), Vec::new());
    for events in &all_events {
        put_ranked_lines(&mut text, costs, events, sources, style, least);
        let hottest = costs.ranked_lines(&events.indices).into_iter().take(1);
        for (line, code) in hottest.filter_map(|(function, line, _)| line.zip(costs.tables.code(function.id)))
        {
            sources.find(&code, costs.tables.text(line.file)).err().into_iter().for_each(output::warn);
        }
    }
    Stdout::open()?.write_styled(&text)?;
    if all_events.is_empty() {
        reporting::explain_emptiness(summary, &options);
    }
    reporting::conclude(summary, tally, &options);
    if !options.table.quiet {
        warn_of_hosted_lines(&reading);
    }
    reporting::require_whole(summary)
}
