//! `ferf sched timehist`: a line for each time that a thread left a CPU.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use ferf_session::Filter;
use ferf_text::{Put, put};
use foldhash::HashMap;

use super::events::{self, Batch, Event, What, Who, is_preemption};
use crate::args::{Command, Opt};
use crate::input::Input;
use crate::output::Stdout;
use crate::{Failure, filter};

#[derive(Default)]
pub struct Options {
    input: Input,
    hides_stacks: bool,
    most_frames: Option<usize>,
    shows_wakes: bool,
    shows_migrations: bool,
    shows_next: bool,
    shows_state: bool,
    shows_cpus: bool,
    has_summary: bool,
    hides_events: bool,
}

ferf_args::shares!(Options, input: Input);

type O = Opt<Options>;

#[rustfmt::skip]
const OPTIONS: &[O] = &[
    filter::time_option(),
    filter::cpu_option(),
    O::value("pid", "list", "only these processes", |o, v| filter::ids(v).map(|ids| o.input.filter.pids = ids)).short('p'),
    O::value("tid", "list", "only these threads", |o, v| filter::ids(v).map(|ids| o.input.filter.tids = ids)).short('t'),
    O::flag("call-graph", "show where each thread left the CPU, if that was recorded (default)", |o, on| o.hides_stacks = !on).short('g'),
    O::value("max-stack", "n", "show this many functions of that (default: 5)", |o, v| v.number().map(|most| o.most_frames = Some(most))),
    O::flag("wakeups", "show wake-ups too", |o, on| o.shows_wakes = on).short('w'),
    O::flag("migrations", "show moves between CPUs too", |o, on| o.shows_migrations = on).short('M'),
    O::flag("next", "show the thread that comes next", |o, on| o.shows_next = on).short('n'),
    O::flag("state", "show the state in which the thread left", |o, on| o.shows_state = on),
    O::flag("cpu-visual", "mark the CPU in a column of its own", |o, on| o.shows_cpus = on).short('V'),
    O::flag("summary", "show only each thread's totals", |o, on| (o.has_summary, o.hides_events) = (on, on)).short('s'),
    O::flag("with-summary", "show each thread's totals at the end", |o, on| o.has_summary = on).short('S'),
    O::lacking("idle-hist", "`ferf report --wakers` shows what threads waited for").short('I'),
    O::lacking("pre-migrations", "-M shows when each thread moved").short('P'),
    O::lacking("show-prio", "`ferf script` prints priorities"),
    O::lacking("prio", "`ferf script` prints priorities"),
    O::lacking("dump-raw-trace", "use `ferf script -D`").short('D'),
];

pub static COMMAND: Command<Options> = Command {
    name: "sched timehist",
    usage: "[<options>]",
    options: &[&Input::file_options(), OPTIONS, &Input::verbose_option(), &Input::symbol_options()],
    examples: &[("ferf sched timehist -w -p 1234", "one process's switches and wake-ups")],
};

#[derive(Default)]
struct Thread {
    /// As it was last shown.
    label: Vec<u8>,
    pid: Option<i32>,
    parent: Option<i32>,
    left: u64,
    runnable_since: u64,
    runs: Runs,
    migrations: u64,
}

/// How long a thread stayed on the CPU each time.
#[derive(Default)]
struct Runs {
    count: u64,
    total: u64,
    squares: f64,
    least: u64,
    most: u64,
}

struct History<'a> {
    options: &'a Options,
    filter: Arc<Filter>,
    cpus: u32,
    /// Each CPU's idle thread goes by the complement of the CPU's number.
    threads: HashMap<i32, Thread>,
    /// By CPU: the time of its latest switch.
    switched: HashMap<u32, u64>,
    span: Option<(u64, u64)>,
    out: Vec<u8>,
    stdout: Stdout,
}

/// Milliseconds, cut to three decimals, in a column.
fn put_time(out: &mut Vec<u8>, nanoseconds: u64) {
    out.put_unsigned(nanoseconds / 1_000_000, 5, b' ');
    out.push(b'.');
    out.put_unsigned(nanoseconds / 1000 % 1000, 3, b'0');
    out.put(b"  ");
}

fn put_label(out: &mut Vec<u8>, who: Who, pid: Option<i32>) {
    out.put(who.name.bytes());
    out.push(b'[');
    out.put_signed(who.tid, 0);
    if let Some(pid) = pid.filter(|&pid| pid != who.tid && pid > 0) {
        out.push(b'/');
        out.put_signed(pid, 0);
    }
    out.push(b']');
}

impl History<'_> {
    fn put_headers(&mut self) {
        let (out, shows_state) = (&mut self.out, self.options.shows_state);
        let cpus: String = (0..=self.cpus)
            .filter(|_| self.options.shows_cpus)
            .map(|cpu| format!("{:x}", cpu % 16))
            .collect();
        let column =
            |text: &str| if cpus.is_empty() { String::new() } else { format!("{text:0$}  ", cpus.len()) };
        let state = |text: &'static str| if shows_state { text } else { "" };
        put!(
            out,
            "{:>15} {:>6}  {}{:30}  wait time  sch delay   run time{}\n",
            "time",
            "cpu",
            column(&cpus),
            "task name",
            state("  state")
        );
        put!(
            out,
            "{:24}{}{:30}     (msec)     (msec)     (msec){}\n",
            "",
            column(""),
            "[tid/pid]",
            state("       ")
        );
        let rule = "-".repeat(30);
        put!(
            out,
            "{} ------  {}{rule}{}{}\n",
            &rule[..15],
            column(&"-".repeat(cpus.len())),
            "  ---------".repeat(3),
            state("  -----")
        );
    }

    fn is_wanted(&self, tid: i32) -> bool {
        let pid = self.threads.get(&tid).and_then(|thread| thread.pid).unwrap_or(tid);
        self.filter.pids.as_ref().is_none_or(|pids| pids.contains(&pid))
            && self.filter.tids.as_ref().is_none_or(|tids| tids.contains(&tid))
    }

    /// The time, the CPU and the thread. Returns where the thread's label lies.
    fn put_start(&mut self, event: &Event, who: Who, mark: u8) -> std::ops::Range<usize> {
        let out = &mut self.out;
        out.put_unsigned(event.time / 1_000_000_000, 8, b' ');
        out.push(b'.');
        out.put_unsigned(event.time / 1000 % 1_000_000, 6, b'0');
        out.put(b" [");
        out.put_unsigned(event.cpu.into(), 4, b'0');
        out.put(b"]  ");
        if self.options.shows_cpus {
            out.extend((0..self.cpus + 3).map(|cpu| if cpu == event.cpu { mark } else { b' ' }));
        }
        let start = out.len();
        if who.tid == 0 {
            out.put(b"<idle>")
        } else {
            put_label(out, who, Some(event.pid))
        }
        let end = out.len();
        out.put_spaces((start + 30).saturating_sub(end) + 2);
        start..end
    }

    fn put_switch(&mut self, event: &Event, prev: Who, state: u64, next: Who, stack: &[u8]) {
        let (time, options) = (event.time, self.options);
        let entered = self.switched.insert(event.cpu, time);
        let thread =
            self.threads.entry(if prev.tid == 0 { !(event.cpu as i32) } else { prev.tid }).or_default();
        thread.pid = Some(event.pid).filter(|&pid| pid > 0).or(thread.pid);
        let since = |earlier: u64| {
            entered.filter(|_| earlier != 0).map_or(0, |entered| entered.saturating_sub(earlier))
        };
        let times = [
            since(thread.left),
            since(thread.runnable_since),
            entered.map_or(0, |entered| time.saturating_sub(entered)),
        ];
        (thread.left, thread.runnable_since) = (time, if is_preemption(state) { time } else { 0 });
        if !self.filter.passes_stamp(time, event.cpu) || !self.is_wanted(prev.tid) {
            return;
        }
        self.span = Some((self.span.map_or(time, |span| span.0), time));
        let is_named = event.current.tid == prev.tid && !event.current.name.is_placeholder();
        let (start, label) = (
            self.out.len(),
            self.put_start(
                event,
                if is_named { event.current } else { prev },
                if prev.tid == 0 { b'i' } else { b's' },
            ),
        );
        let out = &mut self.out;
        if options.has_summary {
            let thread =
                self.threads.entry(if prev.tid == 0 { !(event.cpu as i32) } else { prev.tid }).or_default();
            let (Runs { count, total, squares, least, most }, run) = (&thread.runs, times[2]);
            let least = if *count == 0 { run } else { run.min(*least) };
            thread.runs = Runs {
                count: count + 1,
                total: total + run,
                squares: squares + (run as f64).powi(2),
                least,
                most: run.max(*most),
            };
            out[label].clone_into(&mut thread.label);
        }
        if options.hides_events {
            return out.truncate(start);
        }
        times.into_iter().for_each(|time| put_time(out, time));
        out.pop();
        if options.shows_state {
            let letter =
                if is_preemption(state) { b'R' } else { b"SDTtXZPI"[state.trailing_zeros() as usize] };
            out.put(&[b"     ", &[letter][..], b" "].concat());
        }
        if options.shows_next {
            let start = out.len();
            out.put(b" next: ");
            put_label(out, next, None);
            out.put_spaces((start + 32).saturating_sub(out.len()));
        } else if options.shows_wakes {
            out.put_spaces(32);
        }
        out.put(stack);
        out.push(b'\n');
    }

    /// A line about what the current thread does to `who`.
    fn put_deed(&mut self, event: &Event, who: Who, mark: u8, deed: &str, end: &str) {
        let is_wanted = self.is_wanted(who.tid) || self.is_wanted(event.current.tid);
        if is_wanted && !self.options.hides_events && self.filter.passes_stamp(event.time, event.cpu) {
            self.put_start(event, event.current, mark);
            put!(&mut self.out, "{:33}{deed}: ", "");
            put_label(&mut self.out, who, self.threads.get(&who.tid).and_then(|thread| thread.pid));
            put!(&mut self.out, "{end}\n");
        }
    }

    fn follow(&mut self, batch: &Batch) -> Result<(), Failure> {
        for event in &batch.events {
            match event.what {
                What::Switch { prev, state, next, ref stack } => self.put_switch(
                    event,
                    prev,
                    state,
                    next,
                    &batch.text[stack.start as usize..stack.end as usize],
                ),
                What::Wake(who) => {
                    let thread = self.threads.entry(who.tid).or_default();
                    if thread.runnable_since == 0 {
                        thread.runnable_since = event.time;
                    }
                    if self.options.shows_wakes {
                        self.put_deed(event, who, b' ', "awakened", "");
                    }
                }
                What::Migrate(who, [from, to]) => {
                    self.threads.entry(who.tid).or_default().migrations += 1;
                    if self.options.shows_migrations {
                        self.put_deed(event, who, b'm', "migrated", &format!(" cpu {from} => {to}"));
                    }
                }
                What::Fork { pid, tid, parent } => {
                    let thread = self.threads.entry(tid).or_default();
                    (thread.pid, thread.parent) = (Some(pid), Some(parent));
                }
                What::Ran(..) => {}
            }
        }
        self.stdout.write(&self.out).map(|()| self.out.clear())
    }

    fn put_summary(&mut self) {
        let (out, threads) =
            (&mut self.out, BTreeMap::from_iter(self.threads.iter().filter(|it| it.1.runs.count != 0)));
        let milliseconds =
            |nanoseconds: u64| format!("{}.{:03}", nanoseconds / 1_000_000, nanoseconds / 1000 % 1000);
        put!(
            out,
            "\nRuntime summary\n{:>30}  parent   sched-in     run-time    min-run     avg-run     max-run  stddev  migrations\n",
            "comm"
        );
        put!(
            out,
            "{:42}(count)       (msec)     (msec)      (msec)      (msec)       %\n{}\n",
            "",
            "-".repeat(117)
        );
        let tasks = || threads.range::<i32, _>(1..).map(|it| it.1);
        for Thread { label, parent, runs: Runs { count, total, squares, least, most }, migrations, .. } in
            tasks()
        {
            let (mean, runs) = (*total as f64 / *count as f64, *count as f64);
            // The standard error of the mean, as a share of the mean.
            let error = 100.0 * ((squares / runs - mean * mean).max(0.0) / (runs - 1.0)).sqrt() / mean;
            out.put_right(label, 30);
            let [total, least, mean, most] = [*total, *least, total / count, *most].map(milliseconds);
            put!(out, "{:8}{count:11}{total:>13}{least:>11}{mean:>12}{most:>12}", parent.unwrap_or(-1));
            put!(out, "{:8.2}{migrations:8}\n", if error.is_finite() { error } else { 0.0 });
        }
        let span = self.span.map_or(0, |(first, last)| last - first);
        put!(out, "\nIdle stats:\n");
        for cpu in (0..self.cpus).filter(|&cpu| self.filter.passes_cpu(cpu)) {
            let idle = threads.get(&!(cpu as i32)).map_or(0, |thread| thread.runs.total);
            let share = ferf_text::percent(idle, span);
            match self.switched.contains_key(&cpu) {
                true => {
                    put!(out, "    CPU {cpu:2} idle for {:>10}  msec  ({share:6.2}%)\n", milliseconds(idle))
                }
                false => put!(out, "    CPU {cpu:2} idle entire time window\n"),
            }
        }
        put!(out, "\n    Total number of unique tasks: {}\n", tasks().count());
        put!(out, "Total number of context switches: {}\n", tasks().map(|it| it.runs.count).sum::<u64>());
        put!(
            out,
            "           Total run time (msec): {:>6} \n",
            milliseconds(tasks().map(|it| it.runs.total).sum())
        );
        put!(out, "    Total scheduling time (msec): {:>6}  (x {})\n", milliseconds(span), self.cpus);
    }
}

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    COMMAND.parse_all(arguments, &mut options)?;
    let (stdout, options) = (Stdout::open()?, &options);
    let frames =
        if options.hides_stacks || options.hides_events { 0 } else { options.most_frames.unwrap_or(5) };
    let start = |filter, cpus: u32| {
        let (threads, switched, out) = Default::default();
        let mut history =
            History { options, filter, cpus: cpus.min(1 << 16), threads, switched, span: None, out, stdout };
        if !options.hides_events {
            history.put_headers();
        }
        history
    };
    let mut history = events::read(&options.input, frames, start, History::follow)?;
    if options.has_summary {
        history.put_summary();
    }
    history.stdout.write(&history.out)
}
