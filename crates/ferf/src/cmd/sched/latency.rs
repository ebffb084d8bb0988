//! `ferf sched latency`: for each program, how long it waited for a CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use ferf_data::CpuSet;
use ferf_session::Filter;
use ferf_text::{Put, put};
use foldhash::HashMap;

use super::events::{self, Batch, Event, What, Who, is_preemption};
use super::name::Name;
use crate::args::{Command, Opt};
use crate::input::Input;
use crate::{Failure, filter, output};

#[derive(Default)]
pub struct Options {
    input: Input,
    is_by_thread: bool,
    keys: Vec<Key>,
}

#[derive(Clone, Copy)]
enum Key {
    Runtime,
    Count,
    Average,
    Longest,
    Pid,
}

ferf_args::shares!(Options, input: Input);

pub static COMMAND: Command<Options> = Command {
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

#[derive(Clone, Copy, Default)]
struct Figures {
    runtime: u64,
    count: u64,
    delay: u64,
    /// The longest delay, and when it began.
    longest: (u64, u64),
    tid: i32,
    threads: usize,
}

#[derive(Default)]
struct Thread {
    name: Name,
    figures: Figures,
    /// By its switches, for a recording without `sched_stat_runtime`.
    time_on_cpu: u64,
    runnable_since: Option<u64>,
    running_since: Option<u64>,
    has_slept: bool,
}

struct Latencies {
    filter: Arc<Filter>,
    threads: HashMap<i32, Thread>,
    has_runtimes: bool,
}

impl Latencies {
    #[inline(always)]
    fn thread(&mut self, who: &Who) -> &mut Thread {
        self.threads.entry(who.tid).or_insert_with(|| Thread { name: who.name, ..Thread::default() })
    }

    fn follow(&mut self, &Event { time, cpu, ref current, ref what, .. }: &Event) {
        let counts = self.filter.passes_stamp(time, cpu);
        match *what {
            What::Switch { ref prev, state, ref next, .. } => {
                let leaving = self.thread(prev);
                leaving.name = if current.tid == prev.tid && !current.name.is_placeholder() {
                    current.name
                } else {
                    prev.name
                };
                leaving.time_on_cpu += leaving
                    .running_since
                    .take()
                    .filter(|_| counts)
                    .map_or(0, |since| time.saturating_sub(since));
                leaving.runnable_since = is_preemption(state).then_some(time);
                leaving.has_slept = !is_preemption(state);
                let coming = self.thread(next);
                // If it left to sleep and its wake-up was not recorded, its delay is unknown, and is not zero.
                let since = coming.runnable_since.take().or((!coming.has_slept).then_some(time));
                (coming.running_since, coming.has_slept) = (Some(time), false);
                if let Some(since) = since.filter(|_| counts) {
                    let (figures, delay) = (&mut coming.figures, time.saturating_sub(since));
                    (figures.count, figures.delay) = (figures.count + 1, figures.delay + delay);
                    if delay > figures.longest.0 {
                        figures.longest = (delay, since);
                    }
                }
            }
            What::Wake(ref who) => {
                let thread = self.thread(who);
                if thread.running_since.is_none() {
                    thread.runnable_since.get_or_insert(time);
                }
            }
            What::Ran(ref who, nanoseconds) => {
                self.has_runtimes = true;
                self.thread(who).figures.runtime += if counts { nanoseconds } else { 0 };
            }
            What::Migrate(..) | What::Fork { .. } => {}
        }
    }
}

fn with_unit(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1000 => format!("{nanoseconds} ns"),
        1000..1_000_000 => format!("{:.3} us", nanoseconds as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.3} ms", nanoseconds as f64 / 1e6),
        _ => format!("{:.3} s ", nanoseconds as f64 / 1e9),
    }
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options =
        Options { keys: vec![Key::Average, Key::Longest, Key::Count, Key::Runtime], ..Options::default() };
    COMMAND.parse_all(arguments, &mut options)?;
    let start = |filter, _| Latencies { filter, threads: HashMap::default(), has_runtimes: false };
    let take = |latencies: &mut Latencies, batch: &Batch| {
        batch.events.iter().for_each(|event| latencies.follow(event));
        Ok(())
    };
    let Latencies { threads, has_runtimes, .. } = events::read(&options.input, 0, start, take)?;

    let mut lines = BTreeMap::<(Name, i32), Figures>::new();
    for (tid, Thread { name, figures, time_on_cpu, .. }) in
        threads.into_iter().filter(|it| it.0 != 0 && it.1.figures.count != 0)
    {
        let line = lines.entry((name, if options.is_by_thread { tid } else { 0 })).or_default();
        *line = Figures {
            runtime: line.runtime + if has_runtimes { figures.runtime } else { time_on_cpu },
            count: line.count + figures.count,
            delay: line.delay + figures.delay,
            longest: line.longest.max(figures.longest),
            tid: line.tid.max(tid),
            threads: line.threads + 1,
        };
    }
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_cached_key(|(_, line)| {
        Reverse(Vec::from_iter(options.keys.iter().map(|key| match key {
            Key::Runtime => line.runtime,
            Key::Count => line.count,
            Key::Average => line.delay / line.count,
            Key::Longest => line.longest.0,
            Key::Pid => line.tid as u64,
        })))
    });

    let (rule, mut out) = (format!(" {}\n", "-".repeat(138)), Vec::new());
    let headers = "|    Runtime     |  Count   |    Avg delay    |    Max delay    |      Max delay start  |     Max delay end     |";
    put!(&mut out, "\n{rule}  {:24}{headers}\n{rule}", "Task");
    for ((name, _), Figures { runtime, count, delay, longest: (longest, since), tid, threads }) in &lines {
        let which = if *threads > 1 { format!(":({threads})") } else { format!(":{tid}") };
        out.put(b"  ");
        out.put_left(&[name.bytes(), which.as_bytes()].concat(), 24);
        put!(
            &mut out,
            "|{:>15} |{count:9} |{:>16} |{:>16} |",
            with_unit(*runtime),
            with_unit(delay / count),
            with_unit(*longest)
        );
        for time in [*since, since + longest] {
            put!(&mut out, "{:13}.{:06} s |", time / 1_000_000_000, time % 1_000_000_000 / 1000);
        }
        out.push(b'\n');
    }
    let (runtime, count) =
        lines.iter().fold((0, 0), |sums, (_, line)| (sums.0 + line.runtime, sums.1 + line.count));
    put!(
        &mut out,
        "{rule}  {:24}|{:>15} |{count:9} |\n {}\n\n",
        "TOTAL:",
        with_unit(runtime),
        "-".repeat(54)
    );
    output::print(&out)
}
