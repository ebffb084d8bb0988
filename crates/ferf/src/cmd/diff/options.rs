//! The command line of `ferf diff`.

use std::ffi::OsString;
use std::path::PathBuf;

use ferf_compare::diff::Key;
use ferf_session::Times;
use ferf_table::diff::{Compute, Settings};

use crate::args::{Command, Opt, Value, flag, value};
use crate::elapsed::Elapsed;
use crate::input::Input;
use crate::{Failure, filter};

#[derive(Default)]
pub struct Options {
    /// Its path is not used.
    pub input: Input,
    pub files: Vec<PathBuf>,
    /// For each file in turn, or one for all.
    pub times: Vec<Option<Times>>,
    pub is_relative: bool,
    pub table: Settings,
}

ferf_args::shares!(Options, input: Input);

fn compute(value: Value) -> Result<Compute, String> {
    let weights = |text: &str| {
        text.strip_prefix("wdiff:")?
            .split_once(',')
            .and_then(|(a, b)| Some(Compute::Weighted(a.parse().ok()?, b.parse().ok()?)))
    };
    match value.text()? {
        "delta" => Ok(Compute::Delta),
        "delta-abs" => Ok(Compute::DeltaAbs),
        "ratio" => Ok(Compute::Ratio),
        other => weights(other)
            .ok_or(format!("`{other}` is not supported; there are delta, delta-abs, ratio and wdiff:W1,W2")),
    }
}

fn keys(value: Value) -> Result<Vec<Key>, String> {
    const NAMES: [(&str, Key); 6] = [
        ("pid", Key::Pid),
        ("comm", Key::Comm),
        ("dso", Key::Dso),
        ("symbol", Key::Symbol),
        ("cpu", Key::Cpu),
        ("srcline", Key::Line),
    ];
    let key = |word: &str| {
        let found = NAMES.iter().find(|name| !word.is_empty() && name.0.starts_with(word));
        found
            .map(|name| name.1)
            .ok_or(format!("`{word}` is not supported; there are pid, comm, dso, symbol, cpu and srcline"))
    };
    value.text()?.split(',').map(|word| key(word.trim())).collect()
}

type O = Opt<Options>;

#[rustfmt::skip]
const OPTIONS: &[O] = &[
    O::value("compute", "method", "delta-abs (default), delta, ratio or wdiff:W1,W2", |o, v| compute(v).map(|it| o.table.compute = it)).short('c'),
    O::value("sort", "keys", "what a line stands for: pid, comm, dso, symbol, cpu, srcline (default: dso,symbol)", |o, v| keys(v).map(|it| o.table.keys = it)).short('s'),
    flag!("baseline-only", table.is_baseline_only, "only what has a match in the baseline").short('b'),
    flag!("period", table.shows_periods, "show the periods too").short('p'),
    flag!("formula", table.shows_formula, "show how each figure is computed").short('F'),
    O::value("order", "n", "sort by this recording's column (default: 1); 0 is the baseline", |o, v| v.number().map(|it| o.table.order = it)).short('o'),
    value!("percentage", "base", is_relative, filter::is_relative, "with filters: absolute (default) or relative"),
    O::value("field-separator", "text", "put this between columns", |o, v| match v.bytes() {
        b"." => Err("expects a separator other than `.`, which stands for it within names".into()),
        text => {
            o.table.separator = Some(text.to_vec());
            Ok(())
        }
    }).short('t'),
    O::value("time", "ranges", "only these times; a colon divides those of each recording", |o, v| {
        let times = v.text()?.split(':').map(|text| (!text.is_empty()).then(|| Times::parse(text)).transpose());
        times.collect::<Result<_, _>>().map(|times| o.times = times)
    }),
    O::value("dsos", "list", "only samples in these binaries", |o, v| filter::names(v).map(|it| o.input.filter.dsos = it)).short('d'),
    O::value("comms", "list", "only threads with these names", |o, v| filter::names(v).map(|it| o.input.filter.comms = it)).short('C'),
    O::value("symbols", "list", "only samples in these symbols", |o, v| filter::names(v).map(|it| o.input.filter.symbols = it)).short('S'),
    O::value("cpu", "list", "only these CPUs", |o, v| {
        o.input.filter.cpus = Some(ferf_data::CpuSet::from_list(v.text()?).ok_or("expects a list such as 0,2-3")?);
        Ok(())
    }),
    O::value("pid", "list", "only these processes", |o, v| filter::ids(v).map(|it| o.input.filter.pids = it)),
    O::value("tid", "list", "only these threads", |o, v| filter::ids(v).map(|it| o.input.filter.tids = it)),
    flag!("force", input.force, "read recordings that another user owns").short('f'),
    flag!("quiet", table.quiet, "print no headers and no warnings").short('q'),
    O::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
    O::lacking("modules", "modules' symbols are always read").short('m'),
    O::lacking("cycles-hist", "ferf does not compare blocks of branch records"),
    O::lacking("stream", "ferf does not compare streams of branch records"),
];

pub static COMMAND: Command<Options> = Command {
    name: "diff",
    usage: "[<options>] [<baseline> [<recording>...]]",
    options: &[
        OPTIONS,
        &Elapsed::options(),
        &Input::event_option(),
        &Input::interpreter_option(),
        &Input::verbose_option(),
        &Input::symbol_options(),
    ],
    examples: &[
        ("ferf diff", "how each function's share changed from perf.data.old to perf.data"),
        ("ferf diff -c ratio -p old.data new.data", "the ratios of their periods"),
    ],
};

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let table = Settings { keys: vec![Key::Dso, Key::Symbol], order: 1, ..Settings::default() };
    let mut options = Options { table, ..Options::default() };
    let mut rest = COMMAND.parse(arguments, &mut options)?;
    while !rest.is_empty() {
        options.files.push(rest.remove(0).into());
        rest = COMMAND.parse(&rest, &mut options)?;
    }
    if options.files.len() < 2 {
        options.files.insert(0, "perf.data.old".into());
        options.files.extend((options.files.len() < 2).then(|| "perf.data".into()));
    }
    if options.table.order >= options.files.len() {
        return Err(COMMAND.misuse(format_args!(
            "-o {}: there are only {} recordings",
            options.table.order,
            options.files.len()
        )));
    }
    Ok(options)
}
