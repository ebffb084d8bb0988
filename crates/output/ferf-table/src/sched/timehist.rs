//! `ferf sched timehist`: a line for each time that a thread left a CPU.

use std::collections::BTreeMap;

use ferf_data::CpuMode;
use ferf_profile::Thread;
use ferf_session::Filter;
use ferf_session::stack::{Stack, Tables};
use ferf_text::{Put, put};
use ferf_waits::switches::{Run, Step, StepKind};
use foldhash::{HashMap, HashSet};

/// Each field stands for an option of `perf sched timehist`.
#[derive(Default)]
pub struct Settings {
    /// How many functions of a stack are shown.
    pub most_frames: usize,
    pub shows_wakes: bool,
    pub shows_migrations: bool,
    pub shows_next: bool,
    pub shows_state: bool,
    pub shows_cpus: bool,
    pub has_summary: bool,
    pub hides_events: bool,
}

/// What the summary has of one thread.
#[derive(Default)]
struct Totals {
    /// As it last left a CPU.
    thread: Thread,
    parent: Option<i32>,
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

pub struct History<'a> {
    settings: &'a Settings,
    filter: &'a Filter,
    tables: &'a Tables,
    cpus: u32,
    /// Without the other programs' switches, nothing is known of idle time.
    is_of_whole_cpus: bool,
    /// Each CPU's idle thread goes by the complement of the CPU's number.
    threads: HashMap<i32, Totals>,
    /// The CPUs that had a switch.
    switched: HashSet<u32>,
    stacks: HashMap<Stack, Vec<u8>>,
    span: Option<(u64, u64)>,
    /// The text so far, for the caller to take.
    pub out: Vec<u8>,
}

/// Milliseconds, cut to three decimals, in a column.
fn put_time(out: &mut Vec<u8>, nanoseconds: u64) {
    out.put_unsigned(nanoseconds / 1_000_000, 5, b' ');
    out.push(b'.');
    out.put_unsigned(nanoseconds / 1000 % 1000, 3, b'0');
    out.put(b"  ");
}

fn put_label(out: &mut Vec<u8>, Thread { pid, tid, name }: Thread, tables: &Tables) {
    out.put(tables.text(name));
    out.push(b'[');
    out.put_signed(tid, 0);
    if pid != tid && pid > 0 {
        out.push(b'/');
        out.put_signed(pid, 0);
    }
    out.push(b']');
}

/// The first `most` functions outside the scheduler itself, innermost first.
fn stack_text(stack: Stack, tables: &Tables, most: usize) -> Vec<u8> {
    const SCHEDULER: [&[u8]; 3] = [b"schedule", b"__schedule", b"preempt_schedule"];
    let is_own = |name: &[u8]| {
        SCHEDULER.contains(&name) || name.starts_with(b"perf_trace_") || name.starts_with(b"__traceiter_")
    };
    let names = stack.sites(tables).map(|site| tables.site(site)).filter_map(|site| {
        let name = tables.name(site.outermost().function).unwrap_or(b"[unknown]");
        (site.mode != CpuMode::Kernel || !is_own(name)).then_some(name)
    });
    let names = Vec::from_iter(names.take(most));
    if names.is_empty() { Vec::new() } else { [&b"   "[..], &names.join(&b" <- "[..])].concat() }
}

impl<'a> History<'a> {
    /// Starts with the headers.
    pub fn new(
        settings: &'a Settings,
        filter: &'a Filter,
        tables: &'a Tables,
        cpus: u32,
        is_of_whole_cpus: bool,
    ) -> Self {
        let (threads, switched, stacks, out) = Default::default();
        let cpus = cpus.min(1 << 16);
        let mut history = History {
            settings,
            filter,
            tables,
            cpus,
            is_of_whole_cpus,
            threads,
            switched,
            stacks,
            span: None,
            out,
        };
        if !settings.hides_events {
            history.put_headers();
        }
        history
    }

    fn put_headers(&mut self) {
        let (out, shows_state) = (&mut self.out, self.settings.shows_state);
        let cpus: String = (0..=self.cpus)
            .filter(|_| self.settings.shows_cpus)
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

    fn is_wanted(&self, Thread { pid, tid, .. }: Thread) -> bool {
        let known = || self.threads.get(&tid).map(|totals| totals.thread.pid).filter(|&pid| pid > 0);
        let pid = || if pid > 0 { pid } else { known().unwrap_or(tid) };
        self.filter.pids.as_ref().is_none_or(|pids| pids.contains(&pid()))
            && self.filter.tids.as_ref().is_none_or(|tids| tids.contains(&tid))
    }

    /// The time, the CPU and the thread that is on it.
    fn put_start(&mut self, step: &Step, mark: u8) {
        let out = &mut self.out;
        out.put_unsigned(step.time / 1_000_000_000, 8, b' ');
        out.push(b'.');
        out.put_unsigned(step.time / 1000 % 1_000_000, 6, b'0');
        out.put(b" [");
        out.put_unsigned(step.cpu.into(), 4, b'0');
        out.put(b"]  ");
        if self.settings.shows_cpus {
            out.extend((0..self.cpus + 3).map(|cpu| if cpu == step.cpu { mark } else { b' ' }));
        }
        let start = out.len();
        if step.current.tid == 0 {
            out.put(b"<idle>")
        } else {
            put_label(out, step.current, self.tables)
        }
        out.put_spaces((start + 30).saturating_sub(out.len()) + 2);
    }

    fn add_run(&mut self, step: &Step, ran: u64) {
        let tid = if step.current.tid == 0 { !(step.cpu as i32) } else { step.current.tid };
        let Totals { thread, runs, .. } = self.threads.entry(tid).or_default();
        *thread = step.current;
        runs.least = if runs.count == 0 { ran } else { ran.min(runs.least) };
        runs.most = ran.max(runs.most);
        runs.count += 1;
        runs.total += ran;
        runs.squares += (ran as f64).powi(2);
        self.span = Some((self.span.map_or(step.time, |(first, _)| first), step.time));
    }

    fn put_run(&mut self, step: &Step, run: &Run) {
        self.put_start(step, if step.current.tid == 0 { b'i' } else { b's' });
        let History { settings, tables, stacks, out, .. } = self;
        for time in [run.waited, run.delayed, run.ran] {
            put_time(out, time);
        }
        out.pop();
        if settings.shows_state {
            let letter = b"SDTtXZPIR"[run.state_bits.trailing_zeros() as usize];
            out.put(&[b"     ", &[letter][..], b" "].concat());
        }
        if settings.shows_next || settings.shows_wakes {
            let start = out.len();
            if let Some(next) = run.next
                && settings.shows_next
            {
                out.put(b" next: ");
                put_label(out, Thread { pid: next.tid, ..next }, tables);
            }
            out.put_spaces((start + 32).saturating_sub(out.len()));
        }
        if let Some(stack) = run.stack {
            out.put(stacks.entry(stack).or_insert_with(|| stack_text(stack, tables, settings.most_frames)));
        }
        out.push(b'\n');
    }

    /// A line about what the current thread does to `target`.
    fn put_action(&mut self, step: &Step, target: Thread, mark: u8, verb: &str, end: &str) {
        let is_wanted = self.is_wanted(target) || self.is_wanted(step.current);
        if is_wanted && !self.settings.hides_events && self.filter.passes_stamp(step.time, step.cpu) {
            self.put_start(step, mark);
            put!(&mut self.out, "{:33}{verb}: ", "");
            put_label(&mut self.out, target, self.tables);
            put!(&mut self.out, "{end}\n");
        }
    }

    pub fn follow(&mut self, step: &Step) {
        match step.kind {
            StepKind::Left(ref run) => {
                if self.settings.has_summary {
                    self.switched.insert(step.cpu);
                    self.is_of_whole_cpus |= step.current.tid == 0;
                }
                if !self.filter.passes_stamp(step.time, step.cpu) || !self.is_wanted(step.current) {
                    return;
                }
                if self.settings.has_summary {
                    self.add_run(step, run.ran);
                }
                if !self.settings.hides_events {
                    self.put_run(step, run);
                }
            }
            StepKind::Woke(thread) if self.settings.shows_wakes => {
                self.put_action(step, thread, b' ', "awakened", "")
            }
            StepKind::Migrated { thread, from, to } => {
                self.threads.entry(thread.tid).or_default().migrations += 1;
                if self.settings.shows_migrations {
                    self.put_action(step, thread, b'm', "migrated", &format!(" cpu {from} => {to}"));
                }
            }
            StepKind::Forked { parent_pid } => {
                let totals = self.threads.entry(step.current.tid).or_default();
                totals.thread = step.current;
                totals.parent = Some(parent_pid);
            }
            _ => {}
        }
    }

    pub fn put_summary(&mut self) {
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
        for Totals {
            thread, parent, runs: Runs { count, total, squares, least, most }, migrations, ..
        } in tasks()
        {
            let (mean, runs) = (*total as f64 / *count as f64, *count as f64);
            // The standard error of the mean, as a share of the mean.
            let error = 100.0 * ((squares / runs - mean * mean).max(0.0) / (runs - 1.0)).sqrt() / mean;
            let mut label = Vec::new();
            put_label(&mut label, *thread, self.tables);
            out.put_right(&label, 30);
            let [total, least, mean, most] = [*total, *least, total / count, *most].map(milliseconds);
            put!(out, "{:8}{count:11}{total:>13}{least:>11}{mean:>12}{most:>12}", parent.unwrap_or(-1));
            put!(out, "{:8.2}{migrations:8}\n", if error.is_finite() { error } else { 0.0 });
        }
        let span = self.span.map_or(0, |(first, last)| last - first);
        let idle_cpus = if self.is_of_whole_cpus { self.cpus } else { 0 };
        out.put(if self.is_of_whole_cpus { b"\nIdle stats:\n" } else { b"" });
        for cpu in (0..idle_cpus).filter(|&cpu| self.filter.passes_cpu(cpu)) {
            let idle = threads.get(&!(cpu as i32)).map_or(0, |thread| thread.runs.total);
            let share = ferf_text::percent(idle, span);
            match self.switched.contains(&cpu) {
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
