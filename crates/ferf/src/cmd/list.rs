//! `ferf list`: the events that this machine has.

use std::ffi::OsString;
use std::path::PathBuf;

use ferf_record::{Catalog, Class, Listed};
use ferf_table::events::{self, CatalogStyle};

use crate::args::{Command, Opt, flag};
use crate::{Failure, output};

#[derive(Default)]
pub struct Config {
    style: CatalogStyle,
    output: Option<PathBuf>,
    pmu: Option<String>,
}

const NO_TABLES: &str = "ferf keeps only the name, code and short description of a vendor's event";

type O = Opt<Config>;

pub static COMMAND: Command<Config> = Command {
    name: "list",
    usage: "[<options>] [hw|sw|cache|pmu|tracepoint|<pattern>]...",
    options: &[&[
        flag!("raw-dump", style.names_only, "print only the names, on one line"),
        flag!("details", style.details, "show the terms that a PMU's events stand for"),
        O::value("unit", "pmu", "list only this PMU's events", |c, pmu| {
            c.pmu = Some(pmu.text()?.to_owned());
            Ok(())
        }),
        O::flag("desc", "describe vendors' events (default)", |c, on| c.style.hides_descriptions = !on)
            .short('d'),
        O::lacking("long-desc", NO_TABLES).short('v'),
        O::lacking("cputype", "use --unit with the PMU's name, such as cpu_atom"),
        O::lacking("deprecated", NO_TABLES),
        O::lacking("debug", NO_TABLES),
        flag!("json", style.is_json, "print a JSON array, with perf's keys").short('j'),
        O::value("output", "file", "write to this file", |c, path| path.store(&mut c.output)).short('o'),
    ]],
    examples: &[
        ("ferf list sw pmu", "list two sorts of event"),
        ("ferf list 'sched:*'", "list the scheduler's tracepoints"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut config = Config::default();
    let wanted = COMMAND.parse(arguments, &mut config)?;
    let wanted: Vec<_> = wanted.iter().map(|word| word.to_string_lossy()).collect();
    if let Some(word) = wanted
        .iter()
        .find(|word| ["sdt", "metric", "metrics", "metricgroup", "metricgroups", "pfm"].contains(&&***word))
    {
        return Err(COMMAND.misuse(format_args!("ferf has no events of the sort `{word}`")));
    }

    let catalog = Catalog::of_this_machine();
    catalog.table_fault.iter().for_each(output::warn);
    let filter = ferf_events::kernel::refusal_by_filter();
    if let Some(why) = filter {
        output::warn(format_args!("no event can be opened, and the list may be incomplete: {why}"));
    }
    let mut events = catalog.events();
    if wanted.is_empty()
        || wanted.iter().any(|word| class(word).is_none_or(|class| class == Class::Tracepoint))
    {
        match catalog.tracepoints() {
            Ok(tracepoints) => events.extend(tracepoints),
            Err(_) if filter.is_some() => {}
            Err(error) => output::warn(error),
        }
    }
    let is_wanted = |event: &Listed, word: &str| {
        class(word).map_or_else(
            || event.matches(word),
            |class| class == event.class || (class, event.class) == (Class::Pmu, Class::Vendor),
        )
    };
    events.retain(|event| wanted.is_empty() || wanted.iter().any(|word| is_wanted(event, word)));
    events.retain(|event| config.pmu.as_ref().is_none_or(|pmu| *pmu == event.pmu));

    let text = events::catalog(&events, &config.style);
    match &config.output {
        Some(path) => ferf_data::target::spare_recordings(path)
            .and_then(|()| std::fs::write(path, text))
            .map_err(|error| Failure::new(format_args!("cannot write {}: {error}", path.display()))),
        None => output::print(text.as_bytes()),
    }
}

fn class(word: &str) -> Option<Class> {
    match word {
        "hw" | "hardware" => Some(Class::Hardware),
        "sw" | "software" => Some(Class::Software),
        "cache" | "hwcache" => Some(Class::Cache),
        "pmu" => Some(Class::Pmu),
        "tracepoint" => Some(Class::Tracepoint),
        _ => None,
    }
}
