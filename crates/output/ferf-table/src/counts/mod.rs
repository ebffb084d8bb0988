//! perf's three formats for counts: text, separated fields and JSON.

mod locale;

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ferf_stat::{Grouping, Line, Mean, Metric, Settings};
use ferf_text::harmless;

use locale::Punctuation;
pub use locale::date_and_time;

/// How many intervals go between two headings.
const INTERVALS_IN_A_PAGE: u64 = 25;
/// The columns that ` # `, a figure and its label take in text.
const METRIC_WIDTH: usize = 38;

type Figure = (&'static Metric, Option<f64>);

#[derive(Default)]
pub struct Style {
    pub separator: Option<String>,
    pub is_json: bool,
    /// `None` groups digits in text, as the locale does.
    pub groups_digits: Option<bool>,
    pub metrics_only: bool,
    pub shows_table: bool,
    pub hides_summary_label: bool,
    pub clears_screen: bool,
}

/// Which counts are being printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Span {
    Whole,
    /// Its number from 0, and the time at its end.
    Interval(u64, Duration),
    /// The totals after the intervals.
    Summary,
}

enum Format<'a> {
    Text,
    Fields(&'a str),
    Json,
}

pub struct Printer<'a> {
    settings: &'a Settings,
    style: &'a Style,
    format: Format<'a>,
    punctuation: Punctuation,
}

fn quoted(text: &str) -> String {
    let mut json = String::new();
    // JSON's writer leaves DEL and the C1 controls as they are, and a terminal obeys those too.
    for letter in serde_json::Value::from(text).to_string().chars() {
        if letter.is_control() {
            json += &format!("\\u{:04x}", u32::from(letter));
        } else {
            json.push(letter);
        }
    }
    json
}

/// A name from outside, such as a cgroup's, as one field.
fn field(name: &str, separator: &str) -> String {
    let mut cell = name.into();
    ferf_text::make_cell(&mut cell, 0, separator.as_bytes());
    harmless(&cell)
}

fn figure((metric, value): &Figure, missing: &str) -> String {
    value.map_or(missing.into(), |value| format!("{value:.*}", metric.decimals()))
}

fn spread(mean: &Mean) -> String {
    if mean.error() == 0.0 { String::new() } else { format!("  ( +-{:6.2}% )", mean.error_percent()) }
}

impl<'a> Printer<'a> {
    pub fn new(settings: &'a Settings, style: &'a Style) -> Printer<'a> {
        let format = match &style.separator {
            Some(separator) => Format::Fields(separator),
            None if style.is_json => Format::Json,
            None => Format::Text,
        };
        let is_local = matches!(format, Format::Text) && style.groups_digits != Some(false);
        Printer {
            settings,
            style,
            format,
            punctuation: if is_local { Punctuation::local() } else { Punctuation::plain() },
        }
    }

    /// What comes before the counts of a whole run.
    pub fn title(&self, runs: u32) -> String {
        let Format::Text = self.format else { return String::new() };
        let counting = &self.settings.counting;
        let list = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
        let target = match &counting.cpus {
            _ if !counting.pids.is_empty() => format!("process id '{}'", list(&counting.pids)),
            _ if !counting.tids.is_empty() => format!("thread id '{}'", list(&counting.tids)),
            Some(cpus) => format!("'CPU(s) {cpus}'"),
            None if self.settings.counts_cpus() => "'system wide'".into(),
            None => format!("'{}'", harmless(counting.command.join(" ".as_ref()).as_bytes())),
        };
        let runs = if runs > 1 { format!(" ({runs} runs)") } else { String::new() };
        format!("\n Performance counter stats for {target}{runs}:\n\n")
    }

    /// What comes after them. `times` has each run's seconds, for `--table`.
    pub fn times(&self, elapsed: &Mean, times: &[f64], cpu_times: Option<[Duration; 2]>) -> String {
        let Format::Text = self.format else { return String::new() };
        let mut text = String::from(if self.settings.counts_nothing { "" } else { "\n" });
        if self.style.shows_table {
            text += "       # Table of individual measurements:\n";
            for time in times {
                // One mark, and one more for each 5% by which the run is off the mean.
                let marks = "#".repeat(1 + (20.0 * (time - elapsed.value).abs() / time).min(100.0) as usize);
                text += &format!("{time:18.9} ({:+.9}) {marks}\n", time - elapsed.value);
            }
            text += "\n       # Final result:\n";
        }
        text += &format!("{:18.9} ", elapsed.value);
        if elapsed.count > 1 {
            return text + &format!("+- {:.9} seconds time elapsed{}\n\n", elapsed.error(), spread(elapsed));
        }
        text += "seconds time elapsed\n\n";
        if let Some([user, system]) = cpu_times.map(|times| times.map(|time| time.as_secs_f64())) {
            text += &format!("{user:18.9} seconds user\n{system:18.9} seconds sys\n\n\n");
        }
        text
    }

    pub fn counts(&self, lines: &[Line], span: Span) -> String {
        let mut text = String::new();
        let clears = self.style.clears_screen && matches!(span, Span::Interval(..));
        if clears {
            text += "\x1b[H\x1b[2J";
        }
        let starts_page = match (span, &self.format) {
            (Span::Interval(number, _), Format::Text) => clears || number % INTERVALS_IN_A_PAGE == 0,
            (Span::Interval(number, _), Format::Fields(_) | Format::Json) => number == 0,
            (Span::Whole | Span::Summary, _) => false,
        };
        if self.style.metrics_only {
            return text + &self.figures_only(lines, span, starts_page || span == Span::Whole);
        }
        let unit_width = lines.iter().map(|line| line.counter.source.unit.len()).fold(4, usize::max);
        if starts_page && matches!(self.format, Format::Text) {
            text +=
                &format!("{}{:>18} {:>unit_width$} events\n", self.heading_of_prefix(span), "counts", "unit");
        }
        for line in lines {
            let prefix = self.prefix(line, span);
            text += &match self.format {
                Format::Text => self.text_line(&prefix, line, unit_width),
                Format::Fields(separator) => self.fields_line(&prefix, line, separator),
                Format::Json => self.json_line(&prefix, line),
            };
        }
        text
    }

    /// The time and the place, with which each line starts.
    fn prefix(&self, line: &Line, span: Span) -> String {
        let grouping = self.settings.grouping;
        let (key, width) = grouping.column();
        let label = &harmless(line.place.label.as_bytes());
        let counters = line.cell.counters;
        let time = match (span, &self.format) {
            (Span::Interval(_, time), Format::Text) => format!("{:16.9} ", time.as_secs_f64()),
            (Span::Interval(_, time), Format::Fields(separator)) => {
                format!("{:.9}{separator}", time.as_secs_f64())
            }
            (Span::Interval(_, time), Format::Json) => format!("\"interval\" : {:.9}, ", time.as_secs_f64()),
            (Span::Summary, Format::Fields(separator)) if !self.style.hides_summary_label => {
                format!("summary{separator}")
            }
            (Span::Whole | Span::Summary, _) => String::new(),
        };
        let place = match (grouping, &self.format) {
            (Grouping::Whole, _) => String::new(),
            (Grouping::Thread, Format::Text) => {
                let (name, tid) = label.rsplit_once('-').unwrap_or_default();
                format!("{name:>16}-{tid:7} ")
            }
            (Grouping::Cpu, Format::Text) => format!("{label:width$} "),
            (Grouping::Cpu, Format::Fields(separator)) => format!("{label}{separator}"),
            (Grouping::Thread, Format::Fields(separator)) => {
                let (name, tid) = label.rsplit_once('-').unwrap_or_default();
                format!("{}-{tid}{separator}", field(name, separator))
            }
            (Grouping::Cpu, Format::Json) => format!("\"cpu\" : \"{}\", ", line.place.ids[0]),
            (Grouping::Thread, Format::Json) => format!("\"thread\" : {}, ", quoted(label)),
            (_, Format::Text) => format!("{label:width$} {counters:4} "),
            (_, Format::Fields(separator)) => format!("{label}{separator}{counters}{separator}"),
            (_, Format::Json) => format!("\"{key}\" : \"{label}\", \"counters\" : {counters}, "),
        };
        time + &place
    }

    fn heading_of_prefix(&self, span: Span) -> String {
        let grouping = self.settings.grouping;
        let ((key, width), has_time) = (grouping.column(), matches!(span, Span::Interval(..)));
        if let Format::Fields(separator) = self.format {
            let names =
                [("time", has_time), (key, grouping != Grouping::Whole), ("ctrs", grouping.joins_cpus())];
            return names.iter().filter(|name| name.1).map(|name| [name.0, separator].concat()).collect();
        }
        let place = match grouping {
            Grouping::Whole => String::new(),
            Grouping::Cpu => format!("{key:width$} "),
            Grouping::Thread => format!("{:>16}-{:7} ", "comm", "pid"),
            _ => format!("{key:width$} ctrs "),
        };
        if has_time { format!("#{:>15} {place}", "time") } else { place }
    }

    /// `decimals` is `None` for as many as the event's unit calls for.
    fn count(&self, line: &Line, decimals: Option<usize>) -> String {
        let is_fractional = line.counter.source.scale.is_some_and(|scale| scale.fract() != 0.0);
        match line.cell.value() {
            Some(value) => {
                self.punctuation.number(value, decimals.unwrap_or(if is_fractional { 2 } else { 0 }))
            }
            None if line.counter.refusal.is_some() => "<not supported>".into(),
            None => "<not counted>".into(),
        }
    }

    fn has_cgroups(&self) -> bool {
        !self.settings.counting.cgroups.is_empty()
    }

    fn text_line(&self, prefix: &str, line: &Line, unit_width: usize) -> String {
        let Line { counter, cell, metrics, .. } = line;
        let mut start =
            format!("{:>18} {:unit_width$} {:32}", self.count(line, None), counter.source.unit, counter.name);
        if self.has_cgroups() {
            start += &format!(" {:16}", counter.cgroup.as_deref().unwrap_or_default());
        }
        let comment = |it: &Figure| format!(" # {:>8} {}", figure(it, "nan"), it.0.label());
        let first = metrics.first().map(comment).unwrap_or_default();
        let spread = if cell.value().is_some() { spread(&cell.mean) } else { String::new() };
        let mut text = format!("{prefix}{start}{first:METRIC_WIDTH$}{spread}");
        if cell.running.value != cell.enabled.value {
            text += &format!("  ({:.2}%)", cell.running_percent());
        }
        for more in metrics.iter().skip(1) {
            text += &format!("\n{prefix}{:1$}{2}", "", start.chars().count(), comment(more));
        }
        harmless(text.as_bytes()) + "\n"
    }

    fn fields_line(&self, prefix: &str, line: &Line, separator: &str) -> String {
        let Line { counter, cell, metrics, .. } = line;
        let mut fields = vec![
            self.count(line, None),
            harmless(counter.source.unit.as_bytes()),
            harmless(counter.name.as_bytes()),
        ];
        fields.extend(
            self.has_cgroups().then(|| field(counter.cgroup.as_deref().unwrap_or_default(), separator)),
        );
        fields.extend((self.settings.runs != 1).then(|| format!("{:.2}%", cell.mean.error_percent())));
        fields.extend([format!("{:.0}", cell.running.value), format!("{:.2}", cell.running_percent())]);
        let pair = |it: &Figure| format!("{}{separator}{}", figure(it, ""), it.0.label());
        let first = metrics.first().map_or(separator.into(), pair);
        let more = metrics
            .iter()
            .skip(1)
            .map(|it| format!("{prefix}{}{}\n", separator.repeat(fields.len()), pair(it)));
        format!("{prefix}{}{separator}{first}\n", fields.join(separator)) + &String::from_iter(more)
    }

    fn json_line(&self, prefix: &str, line: &Line) -> String {
        let Line { counter, cell, metrics, .. } = line;
        let mut members = vec![
            format!("\"counter-value\" : \"{}\"", self.count(line, Some(6))),
            format!("\"unit\" : {}", quoted(&counter.source.unit)),
            format!("\"event\" : {}", quoted(&counter.name)),
        ];
        if self.has_cgroups() {
            members.push(format!("\"cgroup\" : {}", quoted(counter.cgroup.as_deref().unwrap_or_default())));
        }
        members.extend(
            (self.settings.runs != 1).then(|| format!("\"variance\" : {:.2}", cell.mean.error_percent())),
        );
        members.push(format!("\"event-runtime\" : {:.0}", cell.running.value));
        members.push(format!("\"pcnt-running\" : {:.2}", cell.running_percent()));
        let pair = |(metric, value): &Figure| {
            let value = value.map_or("nan".into(), |value| format!("{value:.6}"));
            format!("\"metric-value\" : \"{value}\", \"metric-unit\" : \"{}\"", metric.label())
        };
        members.extend(metrics.first().map(pair));
        let more = metrics.iter().skip(1).map(|it| format!("{{{prefix}{}}}\n", pair(it)));
        format!("{{{prefix}{}}}\n", members.join(", ")) + &String::from_iter(more)
    }

    /// `--metric-only`: a row for each place, and a column for each figure.
    fn figures_only(&self, lines: &[Line], span: Span, has_heading: bool) -> String {
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|line| line.place);
        let mut text = String::new();
        let mut last_heading = None;
        for row in lines.chunk_by(|one, next| one.place == next.place) {
            let (mut heading, mut cells) = (self.heading_of_prefix(span), Vec::new());
            for it in row.iter().flat_map(|line| &line.metrics) {
                let label = it.0.label();
                let (title, cell) = match self.format {
                    Format::Text => {
                        (format!(" {label:>20}"), format!(" {:>1$}", figure(it, "nan"), label.len().max(20)))
                    }
                    Format::Fields(separator) => (label + separator, figure(it, "") + separator),
                    Format::Json => (String::new(), format!("\"{label}\" : \"{}\"", figure(it, "none"))),
                };
                heading += &title;
                cells.push(cell);
            }
            let prefix = self.prefix(row[0], span);
            if let Format::Json = self.format {
                text += &format!("{{{}}}\n", (prefix + &cells.join(", ")).trim_end_matches(", "));
                continue;
            }
            // The kinds of core of a hybrid CPU may have different figures.
            if last_heading.as_ref().map_or(has_heading, |last| *last != heading) {
                text += &format!("{heading}\n");
            }
            last_heading = Some(heading);
            text += &format!("{prefix}{}\n", cells.concat());
        }
        text
    }
}
