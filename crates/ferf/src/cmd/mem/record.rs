//! `ferf mem record`: `ferf record` with the events that sample loads and stores on this machine.

use std::ffi::OsString;

use ferf_data::attr::sample_type as field;
use ferf_record::{Catalog, EventList, MemoryEvent, MemoryRequest};

use crate::args::{Applied, Command, Opt, Value};
use crate::recording::options::{self as general, Accesses, Config};
use crate::{Failure, output};

#[rustfmt::skip]
const OWN: &[Opt<Config>] = &[
    Opt::value("type", "list", "load, store or both (default)", operations).short('t'),
    Opt::value("event", "tags", "sample in these ways; `-e list` names them", |c: &mut Config, v| {
        v.text().map(|tags| c.memory.tags.extend(tags.split(',').map(String::from)))
    }).short('e'),
    Opt::value("ldlat", "cycles", "leave out what is quicker than this (default: 30)", |c, v| {
        v.number().map(|cycles| c.memory.latency = Some(cycles))
    }),
    Opt::flag("", "record physical addresses (--phys-data)", |c: &mut Config, _| c.options.sample_fields |= field::PHYS_ADDR)
        .short('p'),
    Opt::flag("", "sample only user code (--all-user)", |c: &mut Config, _| c.options.all_user = true).short('U'),
    Opt::flag("", "sample only the kernel (--all-kernel)", |c: &mut Config, _| c.options.all_kernel = true).short('K'),
    Opt::flag("force", "accepted, as in perf; only `mem report` has a use for it", |_: &mut Config, _| {}).short('f'),
];

/// Shows only the options that differ from those of `record`, some of whose letters they take.
static HELP: Command<Config> = Command {
    name: "mem record",
    usage: "[<options>] [--] [<options of `ferf record`>] <command> [<arguments>]",
    options: &[OWN],
    examples: &[
        ("ferf mem record ./app", "sample a program's loads and stores"),
        ("ferf mem record -t load --ldlat 100 -a sleep 5", "sample slow loads on every CPU"),
        ("ferf mem record -- -p 1234", "sample a running process; after `--`, -p, -t and -e are record's"),
    ],
};

pub static COMMAND: Command<Config> = {
    use general::*;
    Command { options: &[OWN, TARGET, EVENTS, SAMPLES, SIDE_BAND, BUFFERS, OUTPUT, RUNNING, LACKING], ..HELP }
};

fn operations(config: &mut Config, value: Value) -> Applied {
    let names = Vec::from_iter(value.text()?.split(',').map(str::to_lowercase));
    if let Some(unknown) = names.iter().find(|&name| name != "load" && name != "store") {
        return Err(format!("expects load, store or load,store, not `{unknown}`"));
    }
    let has = |operation: &str| names.iter().any(|name| name == operation);
    config.memory.operations = Some((has("load"), has("store")));
    Ok(())
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut config = crate::recording::configured()?;
    if arguments.first().is_some_and(|first| first == "-h" || first == "--help") {
        return Ok(HELP.parse_all(arguments, &mut config)?);
    }
    let rest = COMMAND.parse(arguments, &mut config)?;
    config.options.command = general::COMMAND.parse(&rest, &mut config)?;

    let Config { options, memory, verbose, .. } = &mut config;
    let sees_kernel = ferf_record::sees_kernel();
    let ways = Catalog::of_this_machine().memory_events(&MemoryRequest {
        latency: memory.latency,
        excludes_some_code: options.all_user || options.all_kernel || !sees_kernel,
        physical_addresses: sees_kernel || options.sample_fields & field::PHYS_ADDR != 0,
    })?;
    if memory.tags == ["list"] {
        list(&ways, *verbose);
        return Ok(());
    }
    let (loads, stores) = wanted(memory, &ways)?;
    let events = MemoryEvent::choose(&ways, loads, stores)?;
    if *verbose {
        output::tell(format_args!("calling: record -e {}", events.join(" -e ")));
    }
    options.events.splice(..0, events.into_iter().map(|text| EventList { text, filters: Vec::new() }));
    options.sample_fields |= field::ADDR | if loads { field::WEIGHT_STRUCT } else { 0 };
    crate::recording::start(config)
}

/// On standard error, as in perf.
fn list(ways: &[MemoryEvent], verbose: bool) {
    for MemoryEvent { tag, events, .. } in ways {
        let events = if verbose { format!("{:25}", events.join(",")) } else { String::new() };
        output::tell(format_args!("{tag:13}{events}: available"));
    }
}

/// Whether loads are wanted, and whether stores. A tag may be given by any part of it.
fn wanted(choices: &Accesses, ways: &[MemoryEvent]) -> Result<(bool, bool), Failure> {
    let unchosen = choices.tags.is_empty();
    let (mut loads, mut stores) = choices.operations.unwrap_or((unchosen, unchosen));
    for tag in &choices.tags {
        let meant = Vec::from_iter(ways.iter().filter(|way| way.tag.contains(tag.as_str())));
        if meant.is_empty() {
            let known = Vec::from_iter(ways.iter().map(|way| way.tag)).join(", ");
            return Err(Failure::new(format_args!("-e {tag}: this machine samples memory with {known}")));
        }
        loads |= meant.iter().any(|way| way.has_loads);
        stores |= meant.iter().any(|way| way.has_stores);
    }
    Ok((loads, stores))
}
