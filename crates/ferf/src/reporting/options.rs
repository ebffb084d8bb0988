//! The command line of `ferf report`, most of which `top` and `mem report` share.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use ferf_report::Pattern;
use ferf_script::Switch;
use ferf_table::Settings;

use crate::args::{Command, Opt, Value, flag, value};
use crate::elapsed::Elapsed;
use crate::filter;
use crate::input::Input;
use crate::showing::Showing;
use crate::{Failure, settings};

#[derive(Default)]
pub struct Options {
    pub input: Input,
    pub switch: Switch,
    pub asks_for_absolute: bool,
    pub table: Settings,
    pub accesses: Accesses,

    pub showing: Showing,
    pub shows_lines: bool,
    pub shows_wakers: bool,
    pub shows_summary: bool,
    pub is_json: bool,

    pub is_stdio: bool,
    pub stats: bool,
    pub dumps: bool,
    pub header: bool,
    pub header_only: bool,
    pub full_header: bool,
}

/// The options that only `mem report` has.
#[derive(Default)]
pub struct Accesses {
    pub only_stores: bool,
    pub physical: bool,
    pub page_size: bool,
    pub dumps: bool,
    pub sums_up: bool,
}

impl Options {
    pub fn new() -> Options {
        let default_sort = settings::get().sort_order.clone();
        Options { table: Settings { default_sort, ..Settings::perfs() }, ..Options::default() }
    }

    /// One argument that is no option filters symbols. Options may follow it.
    pub fn parse(&mut self, command: &Command<Options>, arguments: &[OsString]) -> Result<(), Failure> {
        let settings = settings::get();
        command.parse_all(&settings::arguments(&settings.report_options), self)?;
        self.table.trees.adopt(&settings.tree_style, settings.tree_branches).map_err(Failure::new)?;
        if let [name, rest @ ..] = &command.parse(arguments, self)?[..] {
            command.parse_all(rest, self)?;
            self.table.symbol_filter = Some(name.clone().into_vec());
        }
        if self.table.is_hierarchy
            && (self.table.fields.is_some()
                || self.table.sort.as_ref().is_some_and(|keys| keys.contains('{')))
        {
            return Err(command.misuse("--hierarchy is not supported with --fields, or with keys in braces"));
        }
        if self.table.is_hierarchy {
            self.is_stdio = true;
            self.table.children = false;
        }
        Ok(())
    }
}

ferf_args::shares!(Options, input: Input, showing: Showing, switch: Switch);

type O = Opt<Options>;

fn nanoseconds(value: Value) -> Result<u64, String> {
    let text = value.text()?;
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["ns", "us", "ms", "s", ""].iter().position(|&known| known == unit.trim());
    let scaled = number
        .parse::<u64>()
        .ok()
        .zip(power)
        .and_then(|(n, power)| n.checked_mul(1000u64.pow(power as u32 % 4)));
    scaled.filter(|&time| time > 0).ok_or_else(|| "expects a time such as 100ms".to_owned())
}

pub fn set_separator(options: &mut Options, value: Value) -> Result<(), String> {
    if matches!(value.bytes(), [] | [b'.', ..]) {
        return Err("expects a separator other than `.`, which stands for it within names".to_owned());
    }
    options.table.separator = Some(value.bytes().to_vec());
    Ok(())
}

#[rustfmt::skip]
pub static COLUMNS: &[O] = &[
    value!("sort", "keys", table.sort, |v| Ok(Some(v.text()?.into())),
        "what tells entries apart (default: comm,dso,symbol); +KEYS adds to the default.\n\
         Also pid, tgid, cpu, socket, srcline, srcfile, symoff, addr, parent, time, cgroup,\n\
         trace, a tracepoint's fields, and more with -b and --mem-mode").short('s'),
    value!("fields", "keys", table.fields, |v| Ok(Some(v.text()?.into())),
        "the columns: any key, overhead, overhead_children, sample, period").short('F'),
    flag!("hierarchy", table.is_hierarchy, "print a level for each key; implies --stdio and --no-children").short('H'),
    flag!("show-nr-samples", table.shows_samples, "add a column with the number of samples").short('n'),
    flag!("show-total-period", table.shows_period, "add a column with the sum of periods"),
    flag!("show-cpu-utilization", table.shows_modes, "add columns for kernel and user mode"),
    flag!("latency", table.prefers_latency, "sort by wall time; needs --switch-events when recording"),
    O::value("column-widths", "list", "fix the widths of the columns; 0 leaves one alone", |o, v| {
        let widths = v.text()?.split(',').map(|width| Value::of(width).number::<u16>().map(usize::from));
        widths.collect::<Result<_, _>>().map(|widths| o.table.widths = widths)
    }).short('w'),
    O::value("field-separator", "text", "put this between columns", set_separator).short('t'),
    flag!("raw-trace", table.raw_trace, "give a tracepoint's fields a column each, as plain values"),
    flag!("ns", table.nanoseconds, "print times to the nanosecond"),
    value!("time-quantum", "time", table.time_quantum, nanoseconds, "the step of --sort time (default: 100ms)"),
    flag!("full-source-path", table.full_source_path, "print the whole path of a source file"),
    flag!("group", table.groups, "show a group's events side by side; all events, if none are grouped"),
    value!("group-sort-idx", "n", table.group_member, |v| v.number(), "sort a group by this member, from 0"),
    flag!("skip-empty", table.skips_empty, "leave out events without samples (default)"),
    flag!("branch-stack", table.branches, "count branches rather than samples (default if recorded with -b)").short('b'),
    flag!("mem-mode", table.memory, "weigh samples by the latency of their memory access"),
];

#[rustfmt::skip]
pub static TREES: &[O] = &[
    O::value("call-graph", "style",
        "graph|fractal|flat|folded|none, least percent, most branches, caller|callee,\n\
         function|address|srcline, percent|period|count (default: graph,0.5,caller)",
        |o, v| o.table.trees.parse(v.text()?)).short('g')
    .or_value("graph,0.5,caller,function,percent")
    .or_unset(|o| o.table.trees.turn_off()),
    flag!("children", table.children, "also count what a function calls (default)"),
    flag!("inverted", table.is_inverted, "start trees at the outermost caller").short('G'),
    flag!("stitch-lbr", table.stitches_lbr, "deepen LBR call stacks with those of earlier samples"),
    O::value("parent", "regex", "add a column with the first function in the stack that matches", |o, v| {
        Pattern::new(v.text()?).map(|pattern| o.table.parent = Some(pattern))
    }).short('p'),
    flag!("exclude-other", table.needs_parent, "only samples that have such a parent").short('x'),
    O::value("ignore-callees", "regex", "give these functions the samples of all that they call", |o, v| {
        Pattern::new(v.text()?).map(|pattern| o.table.absorbing = Some(pattern))
    }),
];

#[rustfmt::skip]
pub static FILTERS: &[O] = &[
    value!("", "list", input.filter.dsos, filter::names, "the same as --dsos").short('d'),
    value!("symbol-filter", "text", table.symbol_filter, |v| Ok(Some(v.bytes().into())),
        "only symbols that contain this"),
    flag!("hide-unresolved", table.hides_unresolved, "only samples and frames that have a symbol").short('U'),
    O::value("percent-limit", "percent", "only entries and calls with at least this share", |o, v| {
        let percent: f32 = Value::of(v.text()?.trim_end_matches('%')).number()?;
        o.table.percent_limit = percent;
        o.table.trees.least_percent = percent.into();
        Ok(())
    }),
    O::value("percentage", "relative|absolute", "take shares of what passes the filters, or of all", |o, v| {
        o.table.is_relative = filter::is_relative(v)?;
        o.asks_for_absolute = !o.table.is_relative;
        Ok(())
    }),
];

#[rustfmt::skip]
pub static OUTPUTS: &[O] = &[
    flag!("stdio", is_stdio, "print the report, even on a terminal"),
    O::flag("tui", "open the browser (default on a terminal)", |o, on| o.is_stdio = !on),
    flag!("stats", stats, "only count the records of each kind"),
    flag!("header", header, "print the recording's header first"),
    flag!("header-only", header_only, "print only the header"),
    flag!("show-info", full_header, "add the machine's topology to the header").short('I'),
    flag!("quiet", table.quiet, "print only the entries").short('q'),
];

#[rustfmt::skip]
static VIEWS: &[O] = &[
    flag!("lines", shows_lines, "rank source lines, with inlined code at the line that calls it").ours(),
    flag!("wakers", shows_wakers, "add up waiting by the stack that waited and the stack that ended the wait").ours(),
    flag!("summary", shows_summary, "say in a few lines where the elapsed time went, and how far to trust that").ours(),
    flag!("json", is_json, "print that summary as JSON").ours(),
];

const ONE_READER: &str = "ferf runs no other program to read debug data";

pub static LACKING: &[O] = &[
    O::lacking("disable-order", "`ferf script --dump-unsorted-raw-trace` dumps records as they are stored"),
    O::lacking("showcpuutilization", "it is spelt --show-cpu-utilization"),
    O::lacking("tasks", "`ferf script --show-task-events` lists threads"),
    O::lacking("mmaps", "`ferf script --show-mmap-events` lists mappings"),
    O::lacking("branch-history", "use -b for the branches, or -g for the calls"),
    O::lacking("total-cycles", "use -b --sort cycles"),
    O::lacking("threads", "ferf does not show the counts of `record -s`").short('T'),
    O::lacking("pretty", "ferf does not show the counts of `record -s`"),
    O::lacking("parallelism", "use --sort parallelism"),
    O::lacking("socket-filter", "use --sort socket, or -C with the socket's CPUs"),
    O::lacking("show-ref-call-graph", "each event shows its own call chains"),
    O::lacking("samples", "use `ferf script -S SYMBOL`"),
    O::lacking("ignore-vmlinux", "name the symbols to use with --kallsyms"),
    O::lacking("modules", "modules' symbols are always read").short('m'),
    O::lacking("gtk", "`ferf flamegraph` draws a profile"),
    O::lacking("addr2line", ONE_READER),
    O::lacking("addr2line-style", ONE_READER),
    O::lacking("unwind-style", "ferf has one unwinder, its own"),
];

pub static COMMAND: Command<Options> = Command {
    name: "report",
    usage: "[<options>] [<part of a symbol>]",
    options: &[
        &Input::file_options(),
        OUTPUTS,
        VIEWS,
        &[flag!("dump-raw-trace", dumps, "dump every record, then count them").short('D')],
        COLUMNS,
        TREES,
        &Elapsed::options(),
        &Input::event_option(),
        &Showing::options(),
        &Showing::source_options(),
        &Input::stack_options(),
        &Input::unmapped_option(),
        &Input::interpreter_option(),
        &Input::verbose_option(),
        &filter::options(),
        &filter::switch_options(),
        FILTERS,
        &Input::trace_options(),
        &Input::symbol_options(),
        LACKING,
    ],
    examples: &[
        ("ferf report", "browse perf.data"),
        ("ferf report --stdio --no-children -g none", "print each function's own share"),
        ("ferf report --stdio --sort comm,dso --percent-limit 1", "by program and binary, down to 1%"),
        ("ferf report --stdio --no-children -g callee -S malloc", "who calls malloc"),
    ],
};
