//! Lists of events: a machine's, as `list` prints them, and a recording's, as `evlist` does.

use ferf_data::attr::{event_type, flag};
use ferf_events::event::{Class, Listed};
use ferf_text::header::Described;
use ferf_text::{Put, attr, put};

#[derive(Default)]
pub struct CatalogStyle {
    pub names_only: bool,
    pub details: bool,
    pub hides_descriptions: bool,
    pub is_json: bool,
}

pub fn catalog(events: &[Listed], style: &CatalogStyle) -> String {
    if style.names_only {
        let names = events.iter().filter(|event| event.class != Class::Form).flat_map(|event| &event.names);
        names.map(|name| format!("{name} ")).collect::<String>() + "\n"
    } else if style.is_json {
        format!("{:#}\n", events.iter().map(object).collect::<serde_json::Value>())
    } else {
        events.iter().map(|event| line(event, style)).collect()
    }
}

fn object(event: &Listed) -> serde_json::Value {
    let encoding = event.encoding.as_ref().map(|terms| format!("{}/{terms}/", event.pmu));
    let fields = [
        ("Unit", Some(event.pmu.clone())),
        ("EventName", event.names.first().cloned()),
        ("EventAlias", event.names.get(1).cloned()),
        ("EventType", Some(description(event).to_owned())),
        ("BriefDescription", event.description.clone()),
        ("Encoding", encoding),
    ];
    fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn description(event: &Listed) -> &'static str {
    match event.class {
        Class::Hardware => "Hardware event",
        Class::Software => "Software event",
        Class::Cache => "Hardware cache event",
        Class::Pmu => "Kernel PMU event",
        Class::Vendor => "Vendor event",
        Class::Form if event.pmu == "breakpoint" => "Hardware breakpoint",
        Class::Form => "Raw event descriptor",
        Class::Tracepoint => "Tracepoint event",
    }
}

fn line(event: &Listed, style: &CatalogStyle) -> String {
    let names = event.names.join(" OR ");
    let mut text = match &event.description {
        Some(text) if !style.hides_descriptions => {
            format!("  {names}\n       [{}. Unit: {}]\n", text.trim_end_matches('.'), event.pmu)
        }
        _ => format!("  {names:50} [{}]\n", description(event)),
    };
    if style.details
        && let Some(terms) = &event.encoding
    {
        text += &format!("        {}/{terms}/\n", event.pmu);
    }
    text
}

#[derive(Default)]
pub struct RecordedStyle {
    pub verbose: bool,
    pub frequency: bool,
    pub groups: bool,
    pub trace_fields: bool,
}

pub fn recorded(described: &Described, style: &RecordedStyle) -> Vec<u8> {
    let (header, mut out) = (described.header, Vec::new());
    let groups = || header.features.groups().iter().filter(|group| group.size > 1);
    for (event, index) in header.events.iter().zip(0u32..) {
        match groups().find(|group| style.groups && index.wrapping_sub(group.leader) < group.size) {
            Some(group) if group.leader != index => continue,
            Some(group) => {
                out.put(&[&group.name[..], b"{", &described.names(index, group.size), b"}"].concat())
            }
            None => out.put(&described.names(index, 1)),
        }
        let tracepoint = (described.tracepoint)(index as usize);
        let mut details = Vec::new();
        if style.verbose {
            details.extend(
                attr::fields(&event.attr, header, tracepoint)
                    .iter()
                    .map(|(name, value)| format!(" {name}: {value}")),
            );
        } else if style.frequency {
            let term = if event.attr.has(flag::FREQ) { "sample_freq" } else { "sample_period" };
            details.push(format!(" {term}={}", event.attr.sample_period));
        }
        if style.trace_fields && !style.groups {
            let names: Vec<&str> =
                tracepoint.iter().flat_map(|format| format.fields()).map(|field| field.name()).collect();
            details.push(match (event.attr.kind, names.is_empty()) {
                (event_type::TRACEPOINT, false) => format!(" trace_fields: {}", names.join(",")),
                (event_type::TRACEPOINT, true) => " (no trace field)".to_owned(),
                _ => " (not a tracepoint)".to_owned(),
            });
        }
        put!(&mut out, "{}{}\n", if details.is_empty() { "" } else { ":" }, details.join(","));
    }
    // These two lines are part of perf's output, its own name included.
    if !style.trace_fields && header.events.iter().any(|event| event.attr.kind == event_type::TRACEPOINT) {
        out.put(b"# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events\n");
    }
    if !style.groups && groups().next().is_some() {
        out.put(b"# Tip: use 'perf evlist -g' to show group information\n");
    }
    out
}
