//! `ferf sched latency` and `ferf sched timehist`.

use std::ffi::OsString;

use ferf_data::CpuSet;
use ferf_data::attr::flag;
use ferf_session::Session;
use ferf_session::stack::{Engine, Policy};
use ferf_session::tracepoint::Tracepoint;
use ferf_table::sched::latency::{Key, Latencies};
use ferf_table::sched::timehist::{History, Settings};
use ferf_text::doubts::Sentence;
use ferf_verdict::Doubt;
use ferf_waits::switches::{self, Shown, Step};

use crate::args::{Command, Opt};
use crate::input::Input;
use crate::output::{self, Stdout};
use crate::{Failure, filter};

#[derive(Default)]
pub struct Options {
    input: Input,
    is_by_thread: bool,
    keys: Vec<Key>,
    hides_stacks: bool,
    history: Settings,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;

pub static LATENCY: Command<Options> = Command {
    name: "sched latency",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        &Input::verbose_option(),
        &[
            filter::time_option(),
            Opt::value("CPU", "n", "only this CPU", |o: &mut Options, v| {
                o.input.filter.cpus = Some(CpuSet::from_list(v.text()?).ok_or("expects a number")?);
                Ok(())
            })
            .short('C'),
            Opt::flag("pids", "a line for each thread, not for each name", |o: &mut Options, on| {
                o.is_by_thread = on
            })
            .short('p'),
            Opt::value(
                "sort",
                "keys",
                "any of avg, max, switch, runtime and pid (default: the first four)",
                |o: &mut Options, v| {
                    let key = |name: &str| match name.trim() {
                        "runtime" => Ok(Key::Runtime),
                        "switch" => Ok(Key::Count),
                        "avg" => Ok(Key::Average),
                        "max" => Ok(Key::Longest),
                        "pid" => Ok(Key::Pid),
                        _ => Err(format!("`{name}` is not among avg, max, switch, runtime and pid")),
                    };
                    v.text()?.split(',').map(key).collect::<Result<_, _>>().map(|keys| o.keys = keys)
                },
            )
            .short('s'),
            Opt::lacking("histogram", "export with --wall, and query the table `waits`").short('H'),
            Opt::lacking("hist-mode", "ferf draws no histogram"),
            Opt::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
        ],
    ],
    examples: &[("ferf sched latency -s max", "the programs with the longest single wait first")],
};

#[rustfmt::skip]
const OF_TIMEHIST: &[O] = &[
    filter::time_option(),
    filter::cpu_option(),
    O::value("pid", "list", "only these processes", |o, v| filter::ids(v).map(|ids| o.input.filter.pids = ids)).short('p'),
    O::value("tid", "list", "only these threads", |o, v| filter::ids(v).map(|ids| o.input.filter.tids = ids)).short('t'),
    O::flag("call-graph", "show where each thread left the CPU, if that was recorded (default)", |o, on| o.hides_stacks = !on).short('g'),
    O::value("max-stack", "n", "show this many functions of that (default: 5)", |o, v| v.number().map(|most| o.history.most_frames = most)),
    O::flag("wakeups", "show wake-ups too", |o, on| o.history.shows_wakes = on).short('w'),
    O::flag("migrations", "show moves between CPUs too", |o, on| o.history.shows_migrations = on).short('M'),
    O::flag("next", "show the thread that comes next", |o, on| o.history.shows_next = on).short('n'),
    O::flag("state", "show the state in which the thread left", |o, on| o.history.shows_state = on),
    O::flag("cpu-visual", "mark the CPU in a column of its own", |o, on| o.history.shows_cpus = on).short('V'),
    O::flag("summary", "show only each thread's totals", |o, on| (o.history.has_summary, o.history.hides_events) = (on, on)).short('s'),
    O::flag("with-summary", "show each thread's totals at the end", |o, on| o.history.has_summary = on).short('S'),
    O::lacking("idle-hist", "`ferf report --wakers` shows what threads waited for").short('I'),
    O::lacking("pre-migrations", "-M shows when each thread moved").short('P'),
    O::lacking("show-prio", "`ferf script` prints priorities"),
    O::lacking("prio", "`ferf script` prints priorities"),
    O::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
];

pub static TIMEHIST: Command<Options> = Command {
    name: "sched timehist",
    usage: "[<options>]",
    options: &[&Input::file_options(), OF_TIMEHIST, &Input::verbose_option(), &Input::symbol_options()],
    examples: &[("ferf sched timehist -w -p 1234", "one process's switches and wake-ups")],
};

fn is_switch(format: Option<&Tracepoint>) -> bool {
    format.is_some_and(|format| format.name() == "sched_switch")
}

fn unfit(input: &Input, why: &str) -> Failure {
    Failure::new(format_args!("{} {why}; make one with `ferf sched record`", input.name()))
}

const NO_SWITCHES: &str = "has no sched:sched_switch events";

/// Opens a recording that says when threads left their CPUs and when they came back. A pipe has not said yet.
fn open(input: &Input) -> Result<Session, Failure> {
    let session = input.session()?;
    let events = &session.header().events;
    let has_records = session.header().has_switch_records();
    match (0..events.len()).find(|&index| is_switch(session.tracepoint(index))) {
        None if session.header().file.is_some() => Err(unfit(input, NO_SWITCHES)),
        Some(index) if events[index].attr.has(flag::ENABLE_ON_EXEC) && !has_records => Err(unfit(
            input,
            "is of one command, and without --switch-events does not say when its threads got a CPU",
        )),
        _ => Ok(session),
    }
}

fn follow<S: Send>(
    input: &Input,
    session: Session,
    engine: &Engine,
    shown: Shown,
    state: &mut S,
    take: impl Fn(&mut S, &Step) + Send,
    flush: impl FnMut(&mut S) -> Result<(), Failure> + Send,
) -> Result<(), Failure> {
    let (summary, contents) = switches::follow(session, engine, shown, state, take, flush);
    input.conclude(&summary, &engine.tally());
    if let Some(doubt) = Doubt::of_estimates(&contents?) {
        output::warn(Sentence(&doubt));
    }
    let has_switches = (0..summary.header.events.len()).any(|index| is_switch(summary.tracepoint(index)));
    crate::leave_to_exit(summary);
    if has_switches { Ok(()) } else { Err(unfit(input, NO_SWITCHES)) }
}

pub fn latency(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options =
        Options { keys: vec![Key::Average, Key::Longest, Key::Count, Key::Runtime], ..Options::default() };
    LATENCY.parse_all(arguments, &mut options)?;
    let session = open(&options.input)?;
    let filter = session.filter();
    let engine = Engine::new(Policy::default());
    let mut latencies = Latencies::default();
    let take = |latencies: &mut Latencies, step: &Step| latencies.follow(step, &filter);
    follow(&options.input, session, &engine, Shown::default(), &mut latencies, take, |_| Ok(()))?;
    output::print(&latencies.text(engine.tables(), options.is_by_thread, &options.keys))
}

pub fn timehist(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options =
        Options { history: Settings { most_frames: 5, ..Settings::default() }, ..Options::default() };
    TIMEHIST.parse_all(arguments, &mut options)?;
    let Options { input, hides_stacks, history: settings, .. } = &options;
    let mut stdout = Stdout::open()?;
    let session = open(input)?;
    let filter = session.filter();
    let header = session.header();
    let cpus = header.features.cpu_count().map_or(0, |count| count.0);
    // Switch records are what a recording of only some threads has in the place of the other programs' switches.
    let is_of_whole_cpus = !header.has_switch_records();
    let engine = Engine::new(Policy { inlines: false, keeps_unmapped: true, ..Policy::default() });
    let mut history = History::new(settings, &filter, engine.tables(), cpus, is_of_whole_cpus);
    let has_stacks = !hides_stacks && !settings.hides_events && settings.most_frames != 0;
    let other_threads = settings.shows_wakes || settings.shows_next || settings.shows_migrations;
    let shown = Shown { stacks: has_stacks, other_threads };
    follow(input, session, &engine, shown, &mut history, History::follow, |history| {
        let written = stdout.write(&history.out);
        history.out.clear();
        written
    })?;
    if settings.has_summary {
        history.put_summary();
    }
    stdout.write(&history.out)
}
