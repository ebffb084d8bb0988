//! `ferf sched`: how long threads waited for a CPU.

mod reading;

use std::ffi::OsString;

use ferf_record::EventList;

use crate::Failure;
use crate::args::{Command, Opt};
use crate::recording;
pub use reading::{LATENCY, TIMEHIST};

/// The options that may come before the subcommand, spelt as it takes them.
type Leading = Vec<OsString>;

pub static COMMAND: Command<Leading> = Command {
    name: "sched",
    usage: "[<options>] record|latency|timehist|script [<options>]",
    options: &[&[
        Opt::value("input", "file", "the recording (default: perf.data)", |l: &mut Leading, v| {
            l.extend(["-i".into(), v.path().into()]);
            Ok(())
        })
        .short('i'),
        Opt::flag("force", "read a recording that another user owns", |l: &mut Leading, on| {
            l.extend(on.then(|| "-f".into()))
        })
        .short('f'),
        Opt::flag("verbose", "say more on standard error", |l: &mut Leading, on| {
            l.extend(on.then(|| "-v".into()))
        })
        .short('v'),
        Opt::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
    ]],
    examples: &[
        (
            "ferf sched record -- sleep 5",
            "record the whole machine's scheduling, with the options of `record`",
        ),
        ("ferf sched latency", "how long each program waited for a CPU"),
        ("ferf sched timehist", "each time that a thread left a CPU"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut leading = Leading::new();
    let rest = COMMAND.parse(arguments, &mut leading)?;
    let Some((name, rest)) = rest.split_first() else {
        return Err(COMMAND.misuse("say `record`, `latency` or `timehist`"));
    };
    let is = |whole: &str| name.len() >= 3 && whole.as_bytes().starts_with(name.as_encoded_bytes());
    leading.extend_from_slice(rest);
    match name.to_str() {
        _ if is("record") => start_recording(rest),
        _ if is("latency") => reading::latency(&leading),
        Some("timehist") => reading::timehist(&leading),
        Some("script") => crate::listing::run(&leading),
        _ => Err(Failure::lacking(format_args!(
            "`sched {}` is not supported; there are record, latency, timehist and script",
            name.display()
        ))),
    }
}

fn start_recording(arguments: &[OsString]) -> Result<(), Failure> {
    const EVENTS: [&str; 6] =
        ["switch", "stat_runtime", "process_fork", "wakeup_new", "migrate_task", "waking"];
    let mut config = recording::configured()?;
    let options = &mut config.options;
    (options.all_cpus, options.raw_samples, options.period) = (true, true, Some(1));
    options.pages = ferf_record::is_privileged().then_some(1024);
    options.events =
        EVENTS.map(|name| EventList { text: format!("sched:sched_{name}"), filters: Vec::new() }).into();
    config.options.command = recording::options::COMMAND.parse(arguments, &mut config)?;
    recording::start(config)
}
