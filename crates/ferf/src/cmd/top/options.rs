//! The command line of `ferf top`. Most options are those of `record` or `report`, which get to read them.

use std::ffi::OsString;
use std::time::Duration;

use crate::Failure;
use crate::args::{Applied, Command, Opt, Value};
use crate::input::Input;
use crate::showing::Showing;
use crate::{recording, reporting};

/// The options as they were typed.
#[derive(Default)]
pub struct Line {
    for_record: Vec<OsString>,
    for_report: Vec<OsString>,
    input: Input,
    showing: Showing,
    own: Own,
}

/// What only `top` has.
#[derive(Default)]
pub struct Own {
    pub delay: Duration,
    pub entries: Option<usize>,
    /// Whether each refresh forgets the earlier ones.
    pub zeroes: bool,
    pub hides_kernel: bool,
    pub hides_user: bool,
    pub refreshes: Option<u64>,
}

pub struct Options {
    pub recorder: ferf_record::Options,
    pub report: reporting::Options,
    pub own: Own,
}

ferf_args::shares!(Line, input: Input, showing: Showing);

type O = Opt<Line>;

/// An option that is passed on under its own name.
macro_rules! passed {
    ($list:ident, $long:literal, $help:literal) => {
        O::flag($long, $help, |line, on| {
            let opposite = $long.strip_prefix("no-").map_or(concat!("no-", $long), |positive| positive);
            line.$list.push(format!("--{}", if on { $long } else { opposite }).into())
        })
    };
    ($list:ident, $long:literal, $name:literal, $help:literal) => {
        O::value($long, $name, $help, |line, value| {
            line.$list.extend([concat!("--", $long).into(), value.path().into()]);
            Ok(())
        })
    };
}

#[rustfmt::skip]
static SAMPLING: &[O] = &[
    passed!(for_record, "all-cpus", "sample everything on every CPU (default)").short('a'),
    passed!(for_record, "cpu", "cpus", "sample everything on these CPUs").short('C'),
    passed!(for_record, "pid", "pids", "sample these running processes").short('p'),
    passed!(for_record, "tid", "tids", "sample these running threads").short('t'),
    passed!(for_record, "cgroup", "names", "confine each event in turn to a cgroup").short('G'),
    passed!(for_record, "no-inherit", "leave out child tasks").short('i'),
    passed!(for_record, "event", "events", "what to sample; see `ferf list`").short('e'),
    passed!(for_record, "filter", "filter", "keep the last -e's tracepoints only where this holds"),
    passed!(for_record, "freq", "hertz or max", "samples each second (4000)").short('F'),
    passed!(for_record, "count", "n", "events between samples").short('c'),
    O::flag("", "record and show call chains", |line, _| line.for_record.push("-g".into())).short('g'),
    O::value("call-graph", "mode[,style]", "fp, dwarf[,bytes], lbr or unwind[,bytes], then a style as for `report -g`", call_graph),
    passed!(for_record, "runtimes", "read the frames of Python, Java and JavaScript; implies --call-graph unwind").ours(),
    passed!(for_record, "branch-any", "count the last branches taken").short('b'),
    passed!(for_record, "branch-filter", "kinds", "count the last branches of these kinds").short('j'),
    passed!(for_record, "mmap-pages", "pages", "the size of each ring buffer").short('m'),
    passed!(for_record, "realtime", "priority", "read the buffers at this real-time priority").short('r'),
    passed!(for_record, "no-bpf-event", "leave out BPF programs"),
];

#[rustfmt::skip]
static SHOWING: &[O] = &[
    O::value("delay", "seconds", "the time between refreshes (2)", |line, value| {
        let seconds = Some(value.number::<f64>()?).filter(|seconds| (0.1..=60.0).contains(seconds));
        seconds.map(|seconds| line.own.delay = Duration::from_secs_f64(seconds)).ok_or("expects 0.1 to 60".into())
    }).short('d'),
    O::flag("zero", "show only the samples since the last refresh", |line, on| line.own.zeroes = on).short('z'),
    O::value("entries", "n", "with --stdio, print this many lines", |line, v| v.number().map(|n| line.own.entries = Some(n))).short('E'),
    O::value("refreshes", "n", "with --stdio, stop after n refreshes", |line, v| v.number().map(|n| line.own.refreshes = Some(n))).ours(),
    O::flag("hide_kernel_symbols", "leave out samples in the kernel", |line, on| line.own.hides_kernel = on).short('K'),
    O::flag("hide_user_symbols", "leave out samples in user code", |line, on| line.own.hides_user = on).short('U'),
    passed!(for_report, "stdio", "print each refresh as text"),
    passed!(for_report, "tui", "open the browser (default on a terminal)"),
    passed!(for_report, "sort", "keys", "what tells entries apart (default: dso,symbol)").short('s'),
    passed!(for_report, "fields", "keys", "the columns"),
    passed!(for_report, "show-nr-samples", "add a column with the number of samples").short('n'),
    passed!(for_report, "show-total-period", "add a column with the sum of periods"),
    passed!(for_report, "column-widths", "list", "fix the widths of the columns").short('w'),
    passed!(for_report, "children", "also count what a function calls (default)"),
    passed!(for_report, "ignore-callees", "regex", "give these functions the samples of all that they call"),
    passed!(for_report, "group-sort-idx", "n", "sort a group by this member, from 0"),
    passed!(for_report, "raw-trace", "give a tracepoint's fields a column each"),
    passed!(for_report, "comms", "list", "only threads with these names"),
    passed!(for_report, "dsos", "list", "only samples in these binaries"),
    passed!(for_report, "symbols", "list", "only samples in these functions"),
    passed!(for_report, "percent-limit", "percent", "only entries with at least this share"),
    passed!(for_report, "percentage", "relative|absolute", "take shares of what passes the filters, or of all"),
    O::flag("ignore-vmlinux", "use no vmlinux outside the build-id cache", |line, on| line.input.session.search.ignore_vmlinux = on),
];

const NEEDS_EVERY_SAMPLE: &str = "top thins its samples; use `ferf record` and `ferf report`";
const USE_REPORT: &str = "use `ferf record` and `ferf report`";

static LACKING: &[O] = &[
    O::lacking("uid", "ferf loads no BPF programs").short('u'),
    O::lacking("count-filter", "use --percent-limit").short('f'),
    O::lacking("dump-symtab", "-v says where symbols came from in `ferf report`").short('D'),
    O::lacking("sym-annotate", "press `a` in the browser"),
    O::lacking("hierarchy", USE_REPORT).short('H'),
    O::lacking("all-cgroups", USE_REPORT),
    O::lacking("namespaces", USE_REPORT),
    O::lacking("branch-history", "use -b for the branches, or -g for the calls"),
    O::lacking("overwrite", "top always reads its buffers forwards"),
    O::lacking("switch-on", NEEDS_EVERY_SAMPLE),
    O::lacking("switch-off", NEEDS_EVERY_SAMPLE),
    O::lacking("show-on-off-events", NEEDS_EVERY_SAMPLE),
    O::lacking("stitch-lbr", NEEDS_EVERY_SAMPLE),
    O::lacking("force", "top reads no file whose owner matters"),
    O::lacking("addr2line", "ferf reads debug data itself"),
    O::lacking("proc-map-timeout", "a process's mappings are always read in full"),
    O::lacking("num-thread-synthesize", "running tasks are described by one thread"),
];

pub static COMMAND: Command<Line> = Command {
    name: "top",
    usage: "[<options>]",
    options: &[
        SAMPLING,
        SHOWING,
        &Showing::options(),
        &Showing::source_options(),
        &Input::stack_options(),
        &Input::interpreter_option(),
        &Input::symbol_options(),
        &Input::verbose_option(),
        LACKING,
    ],
    examples: &[
        ("ferf top", "watch the whole machine"),
        ("ferf top -p 1234 --call-graph unwind", "watch a process, with callers that need no frame pointers"),
        ("ferf top --stdio -z -s comm,dso", "print the last two seconds by program and binary"),
    ],
};

/// perf joins how chains are recorded and how they are shown in one value.
fn call_graph(line: &mut Line, value: Value) -> Applied {
    let words = Vec::from_iter(value.text()?.split(','));
    let mode_length = match words[..] {
        ["fp", "defer", ..] => return Err("top cannot join deferred call chains; use fp".into()),
        ["fp" | "dwarf" | "unwind", size, ..] if size.parse::<u32>().is_ok() => 2,
        ["fp" | "dwarf" | "unwind" | "lbr", ..] => 1,
        _ => 0,
    };
    let (mode, style) = words.split_at(mode_length);
    line.for_record.push(if mode.is_empty() {
        "-g".into()
    } else {
        format!("--call-graph={}", mode.join(",")).into()
    });
    line.for_report.extend((!style.is_empty()).then(|| format!("--call-graph={}", style.join(",")).into()));
    Ok(())
}

/// Points a message of `record` or `report` at the help of `top`.
pub fn as_ours(failure: impl Into<Failure>) -> Failure {
    let failure = failure.into();
    let message = failure.message.replace("ferf record --help", "ferf top --help");
    Failure { message: message.replace("ferf report --help", "ferf top --help"), ..failure }
}

pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
    let mut line = Line { own: Own { delay: Duration::from_secs(2), ..Own::default() }, ..Line::default() };
    // The rest of the machine is what is being watched.
    line.input.session.jobs = std::num::NonZeroUsize::MIN;
    if let Some(extra) = COMMAND.parse(arguments, &mut line)?.first() {
        return Err(
            COMMAND.misuse(format_args!("unexpected argument {extra:?}; top runs no command, so use -p"))
        );
    }
    let mut recorder = recording::options::Config::default();
    recording::options::COMMAND.parse_all(&line.for_record, &mut recorder).map_err(as_ours)?;

    recorder.choose_call_graph();

    let mut report = reporting::Options::new();
    report.input = line.input.folded();
    report.showing = line.showing;
    // An event keeps its place among the others while it has no samples.
    report.table.skips_empty = false;
    reporting::COMMAND.parse_all(&line.for_report, &mut report).map_err(as_ours)?;
    if recorder.options.branches == 0 {
        let keys = report.table.sort.take().unwrap_or_else(|| "dso,sym".into());
        // Spelt in full, the key brings the empty columns of `perf report`'s IPC with it.
        let keys =
            Vec::from_iter(keys.split(',').map(|key| if key == "symbol" { "sym" } else { key })).join(",");
        report.table.sort =
            Some(keys.strip_prefix('+').map_or(keys.clone(), |more| format!("dso,sym,{more}")));
    }
    Ok(Options { recorder: recorder.options, report, own: line.own })
}
