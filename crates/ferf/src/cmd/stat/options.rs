//! The command line of `ferf stat`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ferf_record::{Delay, EventList, values};
use ferf_stat::{Grouping, Settings};
use ferf_table::counts::Style;

use crate::Failure;
use crate::args::{Applied, Command, Opt, Value, flag, value};

#[derive(Default)]
pub struct Options {
    pub stat: Settings,
    pub style: Style,

    pub interval_count: Option<u64>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub syncs: bool,
    pub shows_summary: bool,
    pub output: Option<PathBuf>,
    pub appends: bool,
    pub log_descriptor: Option<i32>,
    pub quiet: bool,
    pub verbose: bool,
}

type O = Opt<Options>;

macro_rules! grouping {
    ($long:literal, $grouping:ident, $help:literal) => {
        O::flag($long, $help, |options, on| {
            options.stat.grouping = if on { Grouping::$grouping } else { Grouping::Whole }
        })
    };
}

#[rustfmt::skip]
static TARGET: &[O] = &[
    flag!("all-cpus", stat.counting.all_cpus, "count everything on every CPU (default without a command)").short('a'),
    value!("cpu", "cpus", stat.counting.cpus, |v| values::cpus(v.text()?).map(Some), "count everything on these CPUs").short('C'),
    value!("pid", "pids", stat.counting.pids, |v| values::ids(v.text()?), "count these running processes").short('p'),
    value!("tid", "tids", stat.counting.tids, |v| values::ids(v.text()?), "count these running threads").short('t'),
    O::value("cgroup", "names", "with -a, confine each event in turn to a cgroup", |o, v| append(&mut o.stat.counting.cgroups, v)).short('G'),
    O::value("for-each-cgroup", "names", "with -a, count every event in each of these cgroups", |o, v| append(&mut o.stat.each_cgroup, v)),
    O::flag("no-inherit", "leave out child tasks", |o, on| o.stat.counting.inherit = Some(!on)).short('i'),
];

#[rustfmt::skip]
static EVENTS: &[O] = &[
    O::value("event", "events", "what to count; see `ferf list`", |o, v| {
        v.text().map(|text| o.stat.counting.events.push(EventList { text: text.into(), filters: Vec::new() }))
    }).short('e'),
    O::value("filter", "filter", "count the last -e's tracepoints only where this holds", |o, v| {
        let last = o.stat.counting.events.last_mut().ok_or("it must follow the -e that it is for")?;
        v.text().map(|filter| last.filters.push(filter.into()))
    }),
    O::flag("detailed", "add the data caches; twice, the TLBs; three times, prefetches", |o, on| {
        o.stat.detail = if on { o.stat.detail.saturating_add(1) } else { 0 }
    }).short('d'),
    O::value("metrics", "names", "count what these figures need, such as insn_per_cycle", |o, v| append(&mut o.stat.metrics, v)).short('M'),
    flag!("topdown", stat.top_down, "show the first level of the top-down analysis"),
    flag!("null", stat.counts_nothing, "count nothing, and only take the time").short('n'),
    flag!("all-user", stat.counting.all_user, "count only in user code"),
    flag!("all-kernel", stat.counting.all_kernel, "count only in the kernel"),
    value!("cputype", "type", stat.only_pmu, text, "on a hybrid CPU, count only on this kind of core: core or atom"),
    value!("pmu-filter", "pmu", stat.only_pmu, text, "of the PMUs that have an event, use only this one"),
];

#[rustfmt::skip]
static RUNNING: &[O] = &[
    value!("repeat", "n", stat.runs, |v| v.number(), "run n times, and print the mean and its error; 0 runs until Ctrl-C").short('r'),
    value!("interval-print", "ms", stat.timing.interval, milliseconds, "print the counts of each interval").short('I'),
    value!("interval-count", "n", interval_count, |v| v.number().map(|n| (n > 0).then_some(n)), "stop after n intervals"),
    value!("timeout", "ms", stat.timing.timeout, milliseconds, "stop after this long"),
    value!("delay", "ms", stat.counting.delay, delay, "start counting after this long, or with -1 only when told to").short('D'),
    value!("control", "channel", stat.counting.control, |v| v.text()?.parse().map(Some),
        "take enable, disable, evlist, ping and stop from fd:N[,ACK] or fifo:PATH[,ACK]"),
    value!("pre", "command", before, text, "run this shell command before each run"),
    value!("post", "command", after, text, "run this shell command after each run"),
    flag!("sync", syncs, "flush the file systems before each run").short('S'),
];

#[rustfmt::skip]
static SUMS: &[O] = &[
    grouping!("no-aggr", Cpu, "print each CPU and each PMU apart").short('A'),
    grouping!("no-merge", Cpu, "the same as -A"),
    grouping!("per-core", Core, "add up by core"),
    grouping!("per-cluster", Cluster, "add up by cluster of cores"),
    grouping!("per-die", Die, "add up by die"),
    grouping!("per-socket", Socket, "add up by socket"),
    grouping!("per-node", Node, "add up by NUMA node"),
    O::optional("per-cache", "level", "add up by shared cache, such as L2 (default: the last level)", |o, v| {
        let level = v.map(|v| Value::of(v.text()?.trim_start_matches(['L', 'l'])).number()).transpose();
        level.map(|level| o.stat.grouping = Grouping::Cache(level))
    }),
    grouping!("per-thread", Thread, "with -p, -t or -a, print each thread apart"),
    flag!("hybrid-merge", stat.merges_cores, "add up the kinds of core of a hybrid CPU"),
    flag!("scale", stat.scales, "extrapolate the events that had to share a counter (default)"),
];

#[rustfmt::skip]
static OUTPUT: &[O] = &[
    value!("field-separator", "text", style.separator, |v| Ok(Some(v.text()?.replace("\\t", "\t"))),
        "print fields with this between them").short('x'),
    flag!("json-output", style.is_json, "print a JSON object for each count").short('j'),
    flag!("big-num", style.groups_digits, "group digits as the locale does (default)").short('B'),
    flag!("metric-only", style.metrics_only, "print only the derived figures, in columns"),
    flag!("hide-zero-events", stat.hides_zeros, "leave out counts of zero"),
    flag!("table", style.shows_table, "with -r, list each run's time"),
    flag!("summary", shows_summary, "with -I, also print the totals"),
    flag!("no-csv-summary", style.hides_summary_label, "with -x, do not start those totals with `summary`"),
    flag!("interval-clear", style.clears_screen, "with -I, clear the screen before each interval"),
    value!("output", "file", output, |v| Ok(Some(v.path())), "write the counts here, not to standard error").short('o'),
    flag!("append", appends, "add to that file"),
    value!("log-fd", "n", log_descriptor, |v| v.number().map(Some), "write the counts to this descriptor"),
    flag!("quiet", quiet, "print nothing but errors"),
    flag!("verbose", verbose, "say why an event is not supported, and print the raw counts").short('v'),
];

const NO_METRICS: &str = "ferf has no tables of vendors' metrics";

static LACKING: &[O] = &[
    O::lacking("transaction", NO_METRICS).short('T'),
    O::lacking("smi-cost", NO_METRICS),
    O::lacking("iostat", NO_METRICS),
    O::lacking("td-level", "--topdown shows the first level only"),
    O::lacking("metric-no-group", NO_METRICS),
    O::lacking("metric-no-merge", NO_METRICS),
    O::lacking("metric-no-threshold", NO_METRICS),
    O::lacking("record-tpebs", NO_METRICS),
    O::lacking("tpebs-mode", NO_METRICS),
    O::lacking("percore-show-thread", "use --per-core"),
    O::lacking("affinity", "ferf reads counters from the CPU that it is on"),
];

pub static COMMAND: Command<Options> = Command {
    name: "stat",
    usage: "[<options>] [--] [<command> [<arguments>]]",
    options: &[TARGET, EVENTS, RUNNING, SUMS, OUTPUT, LACKING],
    examples: &[
        ("ferf stat -- make", "count the usual events while a command runs"),
        ("ferf stat -r 10 -e cycles,instructions ./app", "the mean of ten runs, with its error"),
        ("ferf stat -a -I 1000 -e sched:sched_switch", "count a tracepoint on every CPU, each second"),
    ],
};

fn text(value: Value) -> Result<Option<String>, String> {
    Ok(Some(value.text()?.to_owned()))
}

fn append(list: &mut Vec<String>, value: Value) -> Applied {
    value.text().map(|text| list.extend(text.split(',').map(String::from)))
}

/// 0 is the same as leaving the option out.
fn milliseconds(value: Value) -> Result<Option<Duration>, String> {
    Ok(Some(Duration::from_millis(value.number::<u32>()?.into())).filter(|time| !time.is_zero()))
}

fn delay(value: Value) -> Result<Delay, String> {
    match value.bytes() {
        b"-1" => Ok(Delay::Indefinite),
        _ => Ok(milliseconds(value)?.map_or(Delay::None, Delay::For)),
    }
}

impl Options {
    pub fn parse(arguments: &[OsString]) -> Result<Options, Failure> {
        let mut options = Options { stat: Settings::perfs(), ..Options::default() };
        let command = COMMAND.parse(arguments, &mut options)?;
        let follows_dashes = arguments[..arguments.len() - command.len()].last().is_some_and(|it| it == "--");
        if let Some(word) = command.first().and_then(|word| word.to_str())
            && !follows_dashes
            && word.len() > 2
            && ("record".starts_with(word) || "report".starts_with(word))
        {
            return Err(Failure::lacking(format_args!(
                "`stat {word}` is not supported: ferf does not store counts in perf.data; use -o with -x or -j"
            )));
        }
        if let Some(pattern) =
            options.stat.each_cgroup.iter().find(|it| it.contains(['^', '$', '*', '+', '[', '(', '|']))
        {
            return Err(Failure::lacking(format_args!(
                "--for-each-cgroup takes names, and `{pattern}` is a pattern; list the cgroups"
            )));
        }
        options.stat.counting.command = command;
        options.stat.counting.per_thread = options.stat.grouping == Grouping::Thread;
        options.check()?;
        Ok(options)
    }

    fn check(&self) -> Result<(), Failure> {
        let Settings { counting, timing, grouping, .. } = &self.stat;
        let has_cgroups = !counting.cgroups.is_empty() || !self.stat.each_cgroup.is_empty();
        let is_by_cpu = !matches!(grouping, Grouping::Whole | Grouping::Thread);
        let conflicts = [
            (
                (has_cgroups || is_by_cpu) && !self.stat.counts_cpus(),
                "cgroups, -A and --per-core and its like need -a or -C",
            ),
            (
                counting.per_thread && !self.stat.counts_threads() && !self.stat.counts_cpus(),
                "--per-thread needs -p, -t or -a",
            ),
            (
                counting.per_thread && (has_cgroups || counting.cpus.is_some()),
                "--per-thread excludes -C and cgroups",
            ),
            (
                !counting.cgroups.is_empty() && !self.stat.each_cgroup.is_empty(),
                "-G and --for-each-cgroup exclude each other",
            ),
            (!counting.cgroups.is_empty() && counting.events.is_empty(), "-G needs the events of -e"),
            (counting.all_user && counting.all_kernel, "--all-user and --all-kernel exclude each other"),
            (self.output.is_some() && self.log_descriptor.is_some(), "-o and --log-fd exclude each other"),
            (self.style.is_json && self.style.separator.is_some(), "-j and -x exclude each other"),
            (
                self.style.separator.is_some() && self.style.groups_digits == Some(true),
                "-B and -x exclude each other",
            ),
            (self.style.shows_table && self.stat.runs < 2, "--table needs -r with 2 or more"),
            (self.interval_count.is_some() && timing.interval.is_none(), "--interval-count needs -I"),
            (
                timing.timeout.is_some() && timing.interval.is_some(),
                "--timeout excludes -I; use --interval-count",
            ),
            (self.stat.counts_nothing && !counting.events.is_empty(), "-n and -e exclude each other"),
        ];
        conflicts
            .iter()
            .find(|conflict| conflict.0)
            .map_or(Ok(()), |conflict| Err(COMMAND.misuse(conflict.1)))
    }
}
