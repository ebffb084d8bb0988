//! The options that choose samples: by time, CPU, thread, binary and symbol.

use std::collections::HashSet;

use ferf_data::CpuSet;
use ferf_script::Switch;
use ferf_session::{Names, Times};

use crate::args::{Opt, Value};
use crate::input::Input;

pub fn ids(value: Value) -> Result<Option<HashSet<i32>>, String> {
    let ids = value.text()?.split(',').filter(|id| !id.is_empty());
    ids.map(|id| id.trim().parse().map_err(|_| format!("`{id}` is not a number")))
        .collect::<Result<_, _>>()
        .map(Some)
}

pub fn names(value: Value) -> Result<Option<Names>, String> {
    Names::parse(value.bytes()).map(Some)
}

/// The value of `--percentage`.
pub fn is_relative(value: Value) -> Result<bool, String> {
    match value.bytes() {
        b"relative" => Ok(true),
        b"absolute" => Ok(false),
        _ => Err("expects relative or absolute".into()),
    }
}

pub const fn time_option<C: AsMut<Input>>() -> Opt<C> {
    Opt::value(
        "time",
        "ranges",
        "only these times: START,STOP in seconds, or 10%/2, or 0%-10%",
        |c: &mut C, v| {
            c.as_mut().time_text = Some(v.text()?.to_owned());
            Times::parse(v.text()?).map(|times| c.as_mut().filter.times = Some(times))
        },
    )
    .or_unset(|c| (c.as_mut().filter.times, c.as_mut().time_text) = (None, None))
}

pub const fn cpu_option<C: AsMut<Input>>() -> Opt<C> {
    Opt::value("cpu", "list", "only these CPUs, such as 0,2-3", |c: &mut C, v| {
        c.as_mut().filter.cpus = Some(CpuSet::from_list(v.text()?).ok_or("expects a list such as 0,2-3")?);
        Ok(())
    })
    .short('C')
    .or_unset(|c| c.as_mut().filter.cpus = None)
}

pub const fn options<C: AsMut<Input>>() -> [Opt<C>; 8] {
    [
        time_option(),
        cpu_option(),
        Opt::value(
            "comms",
            "list",
            "only threads with these names; file://PATH reads a list",
            |c: &mut C, v| names(v).map(|names| c.as_mut().filter.comms = names),
        )
        .short('c')
        .or_unset(|c| c.as_mut().filter.comms = None),
        Opt::value("pid", "list", "only these processes", |c: &mut C, v| {
            ids(v).map(|ids| c.as_mut().filter.pids = ids)
        })
        .or_unset(|c| c.as_mut().filter.pids = None),
        Opt::value("tid", "list", "only these threads", |c: &mut C, v| {
            ids(v).map(|ids| c.as_mut().filter.tids = ids)
        })
        .or_unset(|c| c.as_mut().filter.tids = None),
        Opt::value("dsos", "list", "only samples in these binaries", |c: &mut C, v| {
            names(v).map(|names| c.as_mut().filter.dsos = names)
        })
        .or_unset(|c| c.as_mut().filter.dsos = None),
        Opt::value(
            "symbols",
            "list",
            "only samples in these symbols, or at these addresses",
            |c: &mut C, v| names(v).map(|names| c.as_mut().filter.symbols = names),
        )
        .short('S')
        .or_unset(|c| c.as_mut().filter.symbols = None),
        Opt::value("addr-range", "n", "widen each address of -S to this many bytes", |c: &mut C, v| {
            v.number().map(|bytes| c.as_mut().filter.address_range = bytes)
        })
        .or_unset(|c| c.as_mut().filter.address_range = 0),
    ]
}

/// The filters of `input` as a command line, spelt the same however they were typed.
pub fn describe(input: &Input) -> String {
    let filter = &input.filter;
    let names =
        |names: &Option<Names>| Some(String::from_utf8_lossy(&names.as_ref()?.sorted().join(&b',')).into());
    let ids = |ids: &Option<HashSet<i32>>| {
        let sorted = std::collections::BTreeSet::from_iter(ids.as_ref()?);
        Some(Vec::from_iter(sorted.into_iter().map(i32::to_string)).join(","))
    };
    let values: [(&str, Option<String>); 8] = [
        ("time", input.time_text.clone()),
        ("cpu", filter.cpus.as_ref().map(CpuSet::to_string)),
        ("comms", names(&filter.comms)),
        ("pid", ids(&filter.pids)),
        ("tid", ids(&filter.tids)),
        ("dsos", names(&filter.dsos)),
        ("symbols", names(&filter.symbols)),
        ("addr-range", (filter.address_range != 0).then(|| filter.address_range.to_string())),
    ];
    Vec::from_iter(values.into_iter().filter_map(|(name, value)| Some(format!("--{name} {}", value?))))
        .join(" ")
}

pub const fn switch_options<C: AsMut<Switch>>() -> [Opt<C>; 3] {
    [
        Opt::value("switch-on", "event", "only samples after this event", |c: &mut C, v| {
            c.as_mut().on = Some(v.bytes().to_vec());
            Ok(())
        })
        .or_unset(|c| c.as_mut().on = None),
        Opt::value("switch-off", "event", "no samples after this event", |c: &mut C, v| {
            c.as_mut().off = Some(v.bytes().to_vec());
            Ok(())
        })
        .or_unset(|c| c.as_mut().off = None),
        Opt::flag("show-on-off-events", "keep those two events as well", |c, on| c.as_mut().shows_both = on),
    ]
}
