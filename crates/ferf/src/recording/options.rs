//! The options of `ferf record`, which `top`, `mem record` and `sched record` share.

use ferf_data::attr::{branch_type, sample_type as field};
use ferf_record::{EventList, Frequency, Options, values};

use crate::args::{Applied, Command, Opt, Value};

#[derive(Default)]
pub struct Config {
    pub options: Options,
    pub quiet: bool,
    pub verbose: bool,
    pub has_sources: bool,
    /// Whether `-g` has asked for call chains of the usual kind.
    pub wants_chains: bool,
    pub memory: Accesses,
    /// What is wrong with a flag, which has no way to fail by itself.
    pub misplaced: Option<&'static str>,
}

impl Config {
    /// Follows the last option, since what `-g` means depends on the others.
    pub fn choose_call_graph(&mut self) {
        if self.wants_chains && !self.options.reads_runtimes {
            self.options.call_graph.get_or_insert(crate::settings::get().call_graph());
        }
    }
}

/// The options that only `mem record` has.
#[derive(Default)]
pub struct Accesses {
    /// Whether loads, and whether stores.
    pub operations: Option<(bool, bool)>,
    pub tags: Vec<String>,
    pub latency: Option<u32>,
}

pub static COMMAND: Command<Config> = Command {
    name: "record",
    usage: "[<options>] [--] [<command> [<arguments>]]",
    options: &[TARGET, EVENTS, SAMPLES, SIDE_BAND, BUFFERS, OUTPUT, RUNNING, LACKING],
    examples: &[
        ("ferf record -g -- make", "profile a command, with call chains"),
        ("ferf record -a -e sched:sched_switch -- sleep 5", "trace every CPU for five seconds"),
        ("ferf record --bundle -p 1234 -o app", "record a process until Ctrl-C, and keep its binaries"),
    ],
};

/// A flag that sets one field of the options, to its truth or to `Some` of it.
macro_rules! flag {
    ($long:literal, $field:ident, $help:literal) => {
        Opt::flag($long, $help, |config: &mut Config, on| config.options.$field = on.into())
    };
}

/// A flag that asks for one more field in each sample.
macro_rules! sample_field {
    ($long:literal, $bit:expr, $help:literal) => {
        Opt::flag($long, $help, |config: &mut Config, on| {
            config.options.sample_fields = config.options.sample_fields & !$bit | if on { $bit } else { 0 };
        })
    };
}

/// An option whose value `parse` turns into one field of the options. Its negation resets the field.
macro_rules! value {
    ($long:literal, $name:literal, $field:ident, $parse:expr, $help:literal) => {
        Opt::value($long, $name, $help, |config: &mut Config, value| {
            let parse: fn(Value) -> Result<_, String> = $parse;
            config.options.$field = parse(value)?;
            Ok(())
        })
        .or_unset(|config| config.options.$field = Default::default())
    };
}

/// The same for a value that may be left out.
macro_rules! optional {
    ($long:literal, $name:literal, $field:ident, $parse:expr, $help:literal) => {
        Opt::optional($long, $name, $help, |config: &mut Config, value| {
            let parse: fn(Option<&str>) -> Result<_, String> = $parse;
            config.options.$field = parse(value.map(Value::text).transpose()?)?;
            Ok(())
        })
        .or_unset(|config| config.options.$field = Default::default())
    };
}

type Table = &'static [Opt<Config>];

#[rustfmt::skip]
pub const TARGET: Table = &[
    flag!("all-cpus", all_cpus, "record everything on every CPU").short('a'),
    value!("cpu", "cpus", cpus, |v| values::cpus(v.text()?).map(Some), "record everything on these CPUs").short('C'),
    value!("pid", "pids", pids, |v| values::ids(v.text()?), "record these running processes").short('p'),
    value!("tid", "tids", tids, |v| values::ids(v.text()?), "record these running threads").short('t'),
    value!("process-name", "names", names, |v| Ok(v.text()?.split(',').map(String::from).collect()), "record the running processes with these names").ours(),
    value!("uid", "user", user, |v| Ok(Some(v.text()?.into())), "record this user's running processes").short('u'),
    flag!("with-children", with_children, "also record the children that those processes already have").ours(),
    flag!("runtimes", reads_runtimes, "read the frames of Python, Java, JavaScript and .NET; implies --call-graph unwind").ours(),
    Opt::value("cgroup", "names", "with -a, confine each event in turn to a cgroup", cgroups).short('G'),
    flag!("per-thread", per_thread, "use a buffer for each thread, not for each CPU"),
    Opt::flag("no-inherit", "leave out child tasks", |c: &mut Config, on| c.options.inherit = Some(!on)).short('i'),
];

#[rustfmt::skip]
pub const EVENTS: Table = &[
    Opt::value("event", "events", "what to sample; see `ferf list`", event).short('e'),
    Opt::value("filter", "filter", "keep the last -e's tracepoints only where this holds", |c, v| filter(c, v.text()?)),
    Opt::flag("exclude-perf", "leave out the tracepoints that ferf itself causes", exclude_recorder),
    value!("freq", "hertz or max", frequency, frequency, "samples each second (4000)").short('F'),
    flag!("strict-freq", strict_frequency, "fail if the kernel does not allow that frequency"),
    value!("count", "n", period, |v| values::integer(v.text()?.trim()).map(Some), "events between samples").short('c'),
    flag!("no-samples", no_samples, "take no samples").short('n'),
    flag!("all-user", all_user, "count only in user code"),
    flag!("all-kernel", all_kernel, "count only in the kernel"),
];

#[rustfmt::skip]
pub const SAMPLES: Table = &[
    Opt::flag("", "record call chains, by frame pointers unless --call-graph says otherwise", |c: &mut Config, _| {
        c.wants_chains = true;
    }).short('g'),
    value!("call-graph", "mode", call_graph, |v| v.text()?.parse().map(Some),
        "record call chains: fp[,depth|defer], dwarf[,bytes], lbr, or\nunwind[,bytes], which stores only the chains that it finds in copies of the stack"),
    flag!("kernel-callchains", kernel_callchains, "record only the kernel's part of call chains"),
    flag!("user-callchains", user_callchains, "record only the user's part of call chains"),
    Opt::flag("branch-any", "record the last branches taken", |c: &mut Config, on| {
        c.options.branches = if on { branch_type::ANY } else { 0 };
    }).short('b'),
    value!("branch-filter", "kinds", branches, |v| values::branch_filter(v.text()?),
        "record the last branches of these kinds: any_call,u").short('j'),
    sample_field!("data", field::ADDR, "record data addresses").short('d'),
    sample_field!("phys-data", field::PHYS_ADDR, "record physical addresses"),
    sample_field!("data-page-size", field::DATA_PAGE_SIZE, "record the size of the data's page"),
    sample_field!("code-page-size", field::CODE_PAGE_SIZE, "record the size of the code's page"),
    sample_field!("sample-mem-info", field::DATA_SRC, "record where memory accesses were served"),
    sample_field!("weight", field::WEIGHT_STRUCT, "record each sample's cost").short('W'),
    sample_field!("transaction", field::TRANSACTION, "record why transactions aborted"),
    sample_field!("sample-cpu", field::CPU, "record the CPU"),
    sample_field!("sample-identifier", field::IDENTIFIER, "record the event's id at a fixed place"),
    flag!("timestamp", sample_time, "record the time").short('T'),
    flag!("period", sample_period, "record the period").short('P'),
    flag!("raw-samples", raw_samples, "record every event's raw data").short('R'),
    optional!("intr-regs", "names", interrupt_registers, values::registers, "record registers at the sample").short('I'),
    optional!("user-regs", "names", user_registers, values::registers, "record the user's registers"),
    flag!("stat", thread_counts, "record each thread's count when it ends").short('s'),
    flag!("running-time", running_time, "record how long the counters of :S events ran"),
    value!("clockid", "clock", clock, |v| values::clock(v.text()?).map(|id| (id != -1).then_some(id)),
        "take times from this clock: monotonic, realtime, ...").short('k'),
];

#[rustfmt::skip]
pub const SIDE_BAND: Table = &[
    flag!("switch-events", switch_events, "record context switches"),
    flag!("latency", switch_events, "the same, for `perf report --latency`"),
    flag!("namespaces", namespaces, "record tasks' namespaces"),
    flag!("all-cgroups", all_cgroups, "record cgroups, and each sample's"),
    flag!("data-mmap", data_mappings, "record mappings of data too"),
    flag!("no-bpf-event", no_bpf_events, "leave out BPF programs"),
    Opt::flag("buildid-mmap", "put build ids in mapping records (the default)", |c: &mut Config, on| {
        c.options.no_build_id_mappings = !on;
    }),
    value!("synth", "kinds", synthesis, |v| v.text()?.parse(), "what to describe at the start: no, all, task, mmap, cgroup"),
    flag!("tail-synthesize", synthesize_last, "describe it at the end instead"),
];

#[rustfmt::skip]
pub const BUFFERS: Table = &[
    Opt::value("mmap-pages", "pages[,pages]", "the size of each ring buffer, and of each AUX area", pages).short('m'),
    value!("mmap-flush", "bytes", least_drain, |v| Ok(values::size(v.text()?).or_else(|_| v.number())? as usize),
        "leave a buffer alone until it holds this much"),
    flag!("no-buffering", no_buffering, "write each sample at once"),
    flag!("overwrite", overwrite, "keep only the latest samples, and write them at the end or at a switch"),
    optional!("snapshot", "[e][bytes]", snapshot, |v| v.unwrap_or("").parse().map(Some),
        "keep only the latest of an Intel PT trace, on SIGUSR2 and, with e, at the end").short('S'),
    optional!("threads", "grouping", threads, |v| v.unwrap_or("cpu").parse().map(Some),
        "read with a thread for each cpu, core, package or numa node; makes a directory"),
    optional!("aio", "n", background_writes, |v| within(v, 1..=4).map(Some), "let up to n writes go on in the background"),
    value!("realtime", "priority", realtime_priority, |v| v.number().map(Some), "read at this real-time priority").short('r'),
];

#[rustfmt::skip]
pub const OUTPUT: Table = &[
    value!("output", "file", output, |v| Ok(Some(v.path())), "where to write (perf.data); - is standard output").short('o'),
    // cargo-flamegraph passes `-z=N`.
    optional!("compression-level", "level", compression,
        |v| within(v.map(|v| v.trim_start_matches('=')), 0..=22).map(|level| (level > 0).then_some(level as i32)),
        "compress with zstd, at level 1 unless given").short('z'),
    flag!("bundle", bundle, "make a directory that also holds the binaries that samples touch").ours(),
    Opt::flag("sources", "with --bundle: also store the source files that samples touch", |c: &mut Config, on| c.has_sources = on).ours(),
    flag!("wall", wall, "also record where each thread waits and who wakes it, for --wall and --critical-path").ours(),
    flag!("kcore", kcore, "make a directory that also holds the kernel's code"),
    value!("max-size", "size", max_size, |v| values::size(v.text()?).map(Some), "stop at this size, such as 100M"),
    optional!("switch-output", "when", switch, |v| v.unwrap_or("signal").parse().map(Some),
        "start a new output on SIGUSR2 (signal), at a size (1G) or after a time (30s)"),
    value!("switch-max-files", "n", switch_max_files, |v| v.number().map(|n| (n > 0).then_some(n)),
        "keep only the latest n outputs"),
    flag!("timestamp-filename", timestamp_filename, "add the time to the output's name"),
    flag!("timestamp-boundary", timestamp_boundary, "note the first and last sample's time, even with -B"),
    Opt::flag("no-buildid", "neither list nor cache the binaries' build ids", |c: &mut Config, on| {
        c.options.build_ids = Some(!on);
    }).short('B'),
    Opt::flag("no-buildid-cache", "leave ~/.debug alone", |c: &mut Config, on| {
        c.options.cache_build_ids = Some(!on);
    }).short('N'),
    flag!("buildid-all", all_build_ids, "list, cache and bundle binaries that no sample touches too"),
];

#[rustfmt::skip]
pub const RUNNING: Table = &[
    value!("delay", "ms", delay, |v| v.text()?.parse(),
        "start after this long, never (-1), or only within ranges (10-20,30-40)").short('D'),
    value!("control", "channel", control, |v| v.text()?.parse().map(Some),
        "take enable, disable, evlist, ping, snapshot and stop from fd:N[,ACK] or fifo:PATH[,ACK]"),
    flag!("dry-run", dry_run, "check the options and events, and record nothing"),
    Opt::flag("quiet", "print nothing but errors", |c: &mut Config, on| c.quiet = on).short('q'),
    Opt::flag("verbose", "say how events were changed to suit the kernel", |c: &mut Config, on| c.verbose = on).short('v'),
];

const NEEDS_BPF: &str = "ferf loads no BPF programs";
const NEEDS_TRACE: &str = "ferf records a hardware trace whole or in snapshots";

pub const LACKING: Table = &[
    Opt::lacking("off-cpu", NEEDS_BPF),
    Opt::lacking("off-cpu-thresh", NEEDS_BPF),
    Opt::lacking("setup-filter", NEEDS_BPF),
    Opt::lacking("aux-sample", NEEDS_TRACE),
    Opt::lacking("affinity", "use --threads, whose threads stay near their buffers"),
    Opt::lacking("switch-output-event", "use --switch-output with SIGUSR2"),
    Opt::lacking("debuginfod", "the recorder downloads nothing"),
    Opt::lacking("vmlinux", "give it to the command that reads the recording"),
    Opt::lacking("proc-map-timeout", "a process's mappings are always read in full"),
    Opt::lacking("num-thread-synthesize", "running tasks are described by one thread"),
];

fn event(config: &mut Config, value: Value) -> Applied {
    config.options.events.push(EventList { text: value.text()?.to_owned(), filters: Vec::new() });
    Ok(())
}

fn filter(config: &mut Config, filter: &str) -> Applied {
    let last = config.options.events.last_mut().ok_or("it must follow the -e that it is for")?;
    last.filters.push(filter.to_owned());
    Ok(())
}

fn exclude_recorder(config: &mut Config, on: bool) {
    if on && filter(config, &format!("common_pid != {}", std::process::id())).is_err() {
        config.misplaced = Some("option `--exclude-perf`: it must follow the -e that it is for");
    }
}

fn cgroups(config: &mut Config, value: Value) -> Applied {
    config.options.cgroups.extend(value.text()?.split(',').map(String::from));
    Ok(())
}

fn frequency(value: Value) -> Result<Option<Frequency>, String> {
    Ok(Some(if value.text()?.eq_ignore_ascii_case("max") {
        Frequency::Max
    } else {
        Frequency::Hertz(value.number()?)
    }))
}

fn pages(config: &mut Config, value: Value) -> Applied {
    let text = value.text()?;
    let (data, aux) = text.split_once(',').unwrap_or((text, ""));
    for (text, pages) in [(data, &mut config.options.pages), (aux, &mut config.options.aux_pages)] {
        if !text.is_empty() {
            *pages = Some(values::pages(text.trim())?);
        }
    }
    Ok(())
}

/// A number that is 1 unless given, and that perf holds to a range.
fn within(text: Option<&str>, range: std::ops::RangeInclusive<u64>) -> Result<usize, String> {
    Ok(text.map_or(Ok(1), values::integer)?.clamp(*range.start(), *range.end()) as usize)
}
