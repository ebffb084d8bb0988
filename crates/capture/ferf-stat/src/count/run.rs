//! One run: from starting the counters to reading them for the last time.

use std::ops::ControlFlow;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use ferf_data::attr::flag;

use super::counters::Counters;
use super::unseen::{self, Lifeline};
use super::{Counter, Counting};
use ferf_events::error::{Doing, Result};
use ferf_events::target::Scope;
use ferf_events::{Notice, files, sys};
use ferf_record::{Delay, Timer};
use ferf_record::{Program, Workload};

/// How often to look whether the threads of `-p` and `-t` have ended.
const TARGET_CHECK: Duration = Duration::from_millis(100);
/// How long a command that was told to end is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// How long a command runs before ferf can tell whether a signal has reached it too.
const WITNESS_DELAY: Duration = Duration::from_millis(20);

const LEFT_RUNNING: &str = "the command has left processes running, and what they do from now on is not counted; \
                            have it wait for them, or attach with -p";

/// When to read the counters, and when to give up.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
}

/// Every count since the start of a run.
#[derive(Debug, Clone, Default)]
pub struct Counts {
    pub counters: Vec<Counter>,
    pub elapsed: Duration,
    /// The command's time in user code and in the kernel, once it has ended.
    pub cpu_times: Option<[Duration; 2]>,
}

/// A finished run.
pub struct Run {
    pub counts: Counts,
    /// How the command ended, if there was one and it has.
    pub status: Option<ExitStatus>,
    /// Whether the caller ended the run, after an interval.
    pub was_cut_short: bool,
    /// What the counts leave out.
    pub warnings: Vec<String>,
}

impl Counting<'_> {
    /// Counts until the command or the target ends, or until told to stop. `on_interval` may end the run.
    pub fn run(
        &mut self,
        timing: Timing,
        mut on_interval: impl FnMut(Counts) -> ControlFlow<()>,
    ) -> Result<Run> {
        let options = self.options;
        let fork = || Workload::fork(&Program::new(&options.command, &[], false)?, &self.signals);
        let mut workload = (!options.command.is_empty()).then(fork).transpose()?;
        if self.target.scope == Scope::Command {
            self.target.threads = Vec::from_iter(workload.as_ref().map(|workload| workload.pid));
        }
        let starts_now = options.delay == Delay::None;
        let starts_at_exec = starts_now && self.target.scope == Scope::Command;
        let counters = Counters::open(&self.groups, &self.target, starts_at_exec, self.notify)?;
        let follows_children = self.target.scope == Scope::Command
            && self.groups.events.iter().all(|event| event.attr.has(flag::INHERIT));
        let lifeline = follows_children
            .then(|| Lifeline::attach(self.target.threads[0], self.target.online[0]))
            .flatten();

        if starts_now {
            counters.set_enabled(true, |event| !event.attr.has(flag::ENABLE_ON_EXEC))?;
        } else {
            (self.notify)(Notice::Reply("Events disabled".into()));
        }
        let mut start = Instant::now();
        workload.as_mut().map_or(Ok(()), Workload::start)?;
        let mut enable_at = if let Delay::For(delay) = options.delay { Some(start + delay) } else { None };
        let mut was_cut_short = false;
        let mut intervals = 1;
        // Put off, so that a short command does not pay for it.
        let mut witness_at = workload.is_some().then(|| Instant::now() + WITNESS_DELAY);
        let ends_command = loop {
            // Times count from the end of the delay.
            let after_start =
                |time: Option<Duration>| time.filter(|_| enable_at.is_none()).map(|it| start + it);
            let read_at = after_start(timing.interval.map(|interval| interval * intervals));
            let stop_at = after_start(timing.timeout);
            let watches_target = workload.is_none() && self.target.scope == Scope::Threads;
            let check_at = watches_target.then(|| Instant::now() + TARGET_CHECK);
            let is_told_to_stop =
                self.wait([enable_at, read_at, stop_at, check_at, witness_at], &counters)?;

            let now = Instant::now();
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if is_told_to_stop || is_due(stop_at) {
                break true;
            }
            if self.stopped_by().is_some()
                || workload.as_mut().and_then(Workload::status).is_some()
                || (watches_target && !self.target_lives())
            {
                break false;
            }
            if is_due(witness_at) {
                self.signals.watch_group();
                witness_at = None;
            }
            if is_due(enable_at) {
                self.obey("enable", &counters)?;
                enable_at = None;
                start = Instant::now();
            } else if is_due(read_at)
                && let Some(interval) = timing.interval
            {
                // Intervals that were missed, as under Ctrl-Z, are not made up for.
                intervals = (now - start).div_duration_f64(interval) as u32 + 1;
                was_cut_short = on_interval(read(&counters, start.elapsed(), None)?).is_break();
                if was_cut_short {
                    break true;
                }
            }
        };
        // After Ctrl-C the command's clean-up is counted too, so that the counts and the times are of the same span.
        if let Some((workload, signal)) = workload.as_mut().zip(self.stopped_by) {
            if self.target.scope != Scope::Command && workload.is_sleep() {
                workload.terminate();
            } else {
                workload.pass_on(signal, &mut self.signals);
            }
            workload.await_end(&mut self.signals, &mut self.stopped_by, "interrupted", self.notify)?;
        }
        let elapsed = start.elapsed();
        counters.set_enabled(false, |_| true)?;

        let mut warnings = Vec::new();
        let Some(mut workload) = workload else {
            return Ok(Run {
                counts: read(&counters, elapsed, None)?,
                status: None,
                was_cut_short,
                warnings,
            });
        };
        if ends_command {
            self.end(&mut workload)?;
        }
        let cpu_times = workload.usage().map(|usage| [usage.user, usage.system]);
        let mut counts = read(&counters, elapsed, cpu_times)?;
        if follows_children && !ends_command && cpu_times.is_some() {
            if starts_at_exec && options.control.is_none() {
                warnings.extend(unseen::check(&mut counts.counters, &workload));
            }
            if lifeline.is_some_and(|lifeline| lifeline.has_survivors()) {
                warnings.push(LEFT_RUNNING.into());
            }
        }
        Ok(Run { counts, status: workload.status(), was_cut_short, warnings })
    }

    /// Waits for a signal, a control command or the first of `deadlines`. Returns whether a command said to stop.
    fn wait(&mut self, deadlines: [Option<Instant>; 5], counters: &Counters) -> Result<bool> {
        let mut sources = [self.signals.descriptor(), self.control.descriptor()];
        let first = deadlines.into_iter().flatten().min();
        let timeout = first.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
        sys::poll(&mut sources, timeout).doing("wait while counting")?;
        let mut stops = false;
        if sources[1].revents != 0 {
            for line in self.control.receive() {
                self.obey(&line, counters)?;
                self.control.acknowledge();
                stops |= line == "stop";
            }
        }
        Ok(stops)
    }

    fn obey(&self, line: &str, counters: &Counters) -> Result<()> {
        let notify = self.notify;
        let (command, name) =
            line.split_once(' ').map_or((line, ""), |(command, name)| (command, name.trim()));
        match command {
            "enable" | "disable" => {
                let found =
                    counters.set_enabled(command == "enable", |it| name.is_empty() || it.name == name)?;
                notify(match (name, found) {
                    ("", _) => Notice::Reply(format!("Events {command}d")),
                    (_, true) => Notice::Reply(format!("Event {name} {command}d")),
                    (_, false) => Notice::Warning(format!("no event or group leader is called `{name}`")),
                });
            }
            "evlist" => counters.names().for_each(|name| notify(Notice::Reply(name.into()))),
            "ping" | "stop" => {}
            _ => notify(Notice::Warning(format!(
                "`{line}` is not among the control commands: enable disable evlist ping stop"
            ))),
        }
        Ok(())
    }

    /// Whether a process of `-p` or a thread of `-t` is still running. A zombie is not.
    fn target_lives(&self) -> bool {
        let lives = |tid: i32| {
            let status = files::text(format!("/proc/{tid}/status")).unwrap_or_default();
            files::value(&status, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
        };
        let threads_of = |pid| files::numbered(format!("/proc/{pid}/task"), "");
        self.options.pids.iter().flat_map(threads_of).chain(self.options.tids.iter().copied()).any(lives)
    }

    /// Ends the command if it still runs, because the user has limited the run. One that ignores SIGTERM is left running.
    fn end(&mut self, workload: &mut Workload) -> Result<()> {
        workload.terminate();
        let began = Instant::now();
        while workload.status().is_none() && began.elapsed() < GRACE {
            self.signals.wait(GRACE).doing("wait for the command")?;
            self.stopped_by();
        }
        Ok(())
    }
}

fn read(counters: &Counters, elapsed: Duration, cpu_times: Option<[Duration; 2]>) -> Result<Counts> {
    let timer = |timer| {
        let time = match timer {
            Timer::Elapsed => elapsed,
            Timer::User => cpu_times?[0],
            Timer::System => cpu_times?[1],
        };
        Some(time.as_nanos() as u64)
    };
    Ok(Counts { counters: counters.read(timer)?, elapsed, cpu_times })
}
