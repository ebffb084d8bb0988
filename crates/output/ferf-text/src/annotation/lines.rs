//! The two views of source lines, which perf lacks.

use std::collections::BTreeMap;

use ferf_annotate::{Cost, Costs, LineCosts, Sources};

use super::{Annotation, Events, Figure, Style, path_text, plain, put_coloured};
use crate::{Put, put};

/// A longer run of lines without code is left out: it is likely to be other functions.
const LONGEST_GAP: u32 = 12;

/// Self and Total for each event. `whole` gives what the shares are of.
fn put_shares(
    out: &mut Vec<u8>,
    line: Option<&LineCosts>,
    events: &Events,
    style: Style,
    whole: impl Fn(usize) -> Cost,
) {
    for &event in &events.indices {
        for cost in line.map_or([Cost::default(); 2], |line| [line.own.of(event), line.total.of(event)]) {
            let percent = style.share.percent(cost, whole(event));
            put_coloured(out, percent, style.is_coloured, |out| match style.figure {
                _ if cost.count == 0 => out.put_spaces(column_width(style)),
                Figure::Percent => put!(out, "{percent:8.2}%"),
                Figure::Samples => put!(out, "{:9}", cost.count),
                Figure::Period => put!(out, "{:13}", cost.weight),
            });
        }
    }
}

fn column_width(style: Style) -> usize {
    if style.figure == Figure::Period { 13 } else { 9 }
}

fn headers(events: &Events, style: Style) -> String {
    let headers = format!("{:>2$}{:>2$}", "Self", "Total", column_width(style)).repeat(events.indices.len());
    format!("#{}", &headers[1..])
}

/// `annotate --source-only`: a function's own lines in the order of the file.
pub fn put_source_only(out: &mut Vec<u8>, annotation: &Annotation) {
    let &Annotation { listing, events, sources, style } = annotation;
    let (costs, function) = (listing.costs, listing.function);
    let whole = |event| if style.share.is_global { costs.all.of(event) } else { function.total.of(event) };
    let [own, total] = [&function.own, &function.total]
        .map(|sums| style.share.percent(sums.of_all(&events.indices), costs.all.of_all(&events.indices)));
    let (name, binary) = (plain(&costs.name(function.id)), plain(costs.binary_name(function.id)));
    put!(
        out,
        "# {name} in {binary}: {own:.2}% of {} by itself, {total:.2}% with its callees\n",
        plain(&events.name)
    );
    if style.figure == Figure::Percent {
        put!(
            out,
            "# Shares are of {}.\n",
            if style.share.is_global { "the recording" } else { "the function with its callees" }
        );
    }

    let mut files = BTreeMap::<&[u8], BTreeMap<u32, Option<&LineCosts>>>::new();
    for line in listing.instructions.iter().filter_map(|instruction| instruction.own_line()) {
        files.entry(line.file).or_default().insert(line.line, None);
    }
    for (line, line_costs) in function.lines.iter().filter_map(|(line, costs)| line.zip(Some(costs))) {
        files.entry(costs.tables.text(line.file)).or_default().insert(line.number, Some(line_costs));
    }
    let has_no_lines = files.is_empty();
    for (file, lines) in files {
        put!(out, "#\n{}   Line  {}\n", headers(events, style), plain(file));
        let (source, mut next) = (sources.find(&listing.code, file).ok(), None);
        for (&number, &line_costs) in &lines {
            let first =
                next.filter(|&next| source.is_some() && number - next <= LONGEST_GAP).unwrap_or(number);
            if source.is_some() && next.is_some_and(|next| next != first) {
                put_shares(out, None, events, style, whole);
                out.put(b"    ...\n");
            }
            for shown in first..=number {
                put_shares(out, line_costs.filter(|_| shown == number), events, style, whole);
                let text = source.as_ref().and_then(|source| source.line(shown)).unwrap_or_default();
                put!(out, "{}\n", format!("{shown:7}  {text}").trim_end());
            }
            next = Some(number.saturating_add(1));
        }
    }
    if let Some(lineless) = function.lines.get(&None) {
        if has_no_lines {
            put!(out, "#\n{}\n", headers(events, style));
        }
        put_shares(out, Some(lineless), events, style, whole);
        out.put(b"         (code without a line)\n");
    }
    out.push(b'\n');
}

/// `report --lines`: the lines of all functions with at least `least_percent` in total, the costliest first.
pub fn put_ranked_lines(
    out: &mut Vec<u8>,
    costs: &Costs,
    events: &Events,
    sources: &Sources,
    style: Style,
    least_percent: f64,
) {
    const WIDEST: usize = 40;
    let all = costs.all.of_all(&events.indices);
    let mut lines = costs.ranked_lines(&events.indices);
    lines.retain(|line| style.share.percent(line.2.total.of_all(&events.indices), all) >= least_percent);
    let cells = Vec::from_iter(lines.iter().map(|&(function, line, _)| {
        let place = match line {
            Some(line) => {
                format!("{}:{}", path_text(costs.tables.text(line.file), style.full_paths), line.number)
            }
            None => format!("({})", plain(costs.binary_name(function.id))),
        };
        [place, crate::short_name(&plain(&costs.name(function.id)))]
    }));
    let [place_width, name_width] = [0, 1].map(|column| {
        cells
            .iter()
            .map(|cells| cells[column].chars().count())
            .filter(|&width| width <= WIDEST)
            .fold(8, usize::max)
    });
    put!(out, "# Samples: {} of event '{}'\n", crate::count_with_unit(all.count), plain(&events.name));
    put!(
        out,
        "# Self has the code that was inlined at a line, and Total also the functions that it calls.\n#\n"
    );
    put!(out, "{}  {:place_width$}  {:name_width$}  Source\n#\n", headers(events, style), "Line", "Function");
    for ((function, line, line_costs), [place, name]) in lines.into_iter().zip(cells) {
        put_shares(out, Some(line_costs), events, style, |event| costs.all.of(event));
        let source = line.zip(costs.tables.code(function.id)).and_then(|(line, code)| {
            Some(sources.find(&code, costs.tables.text(line.file)).ok()?.line(line.number)?.trim().to_owned())
        });
        let text = format!("  {place:place_width$}  {name:name_width$}  {}", source.unwrap_or_default());
        put!(out, "{}\n", text.trim_end());
    }
    out.push(b'\n');
}
