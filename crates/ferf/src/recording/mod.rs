//! Drives the recorder for a command that records until something ends. The signals, the control channel, the timers
//! and the user's command are attended to here, since the recorder knows none of them.

mod command;
pub mod options;
mod schedule;

pub use command::{configured, set_defaults, start};

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use ferf_record::{
    Control, Error, Finished, MapFolder, Notice, Notify, Options, Plan, Program, Recorder, Signal, Signals,
    Sink, Usage, Workload,
};

use self::schedule::{Due, Schedule};

/// How many of the processes that the command left running are named.
const MOST_NAMED: usize = 3;

/// How the process should end, now that the recording is whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The command's exit status, or 0.
    Status(u8),
    /// The signal that stopped the recording or killed the command: see [`ferf_record::die_of`].
    Signal(i32),
}

/// A recording that was begun.
pub struct Recorded {
    /// An error if it stopped early, as when the disk filled. The output then holds what came before.
    pub ending: Result<Ending, Error>,
    pub finished: Finished,
    /// The signal that asked ferf to stop, if one did.
    pub stopped_by: Option<i32>,
    /// From the command's start to the end of the recording.
    pub elapsed: Duration,
    /// What the command used, if it has ended.
    pub usage: Option<Usage>,
}

/// Records until the command or the target ends, or until told to stop. `plan` is that of `options`.
///
/// It takes over the process's signals meanwhile, so no other thread may run.
pub fn record(mut plan: Plan, options: &Options, notify: Notify) -> Result<Recorded, Error> {
    let takes_stdout = options.stdout_is_taken || plan.takes_stdout();
    let maps = plan.make_map_folder();
    let variables = maps.as_ref().map(MapFolder::variables).unwrap_or_default();
    record_forked(plan, options, notify, |signals| {
        let fork = || Workload::fork(&Program::new(&options.command, &variables, takes_stdout)?, signals);
        (!options.command.is_empty()).then(fork).transpose()
    })
}

/// The same with a command that `fork` makes and holds.
pub fn record_forked(
    plan: Plan,
    options: &Options,
    notify: Notify,
    fork: impl FnOnce(&Signals) -> Result<Option<Workload>, Error>,
) -> Result<Recorded, Error> {
    let control = Control::open(options.control.as_ref())?;
    let mut signals =
        Signals::hold().map_err(|error| Error::new(format_args!("cannot take over signals: {error}")))?;
    let mut workload = fork(&signals)?;
    if workload.is_some() {
        signals.watch_group();
    }
    let follows_command = plan.follows_command();
    let recorder = Recorder::start(plan, workload.as_ref().map(|workload| workload.pid), Sink::File, notify)?;
    let began = Instant::now();
    let started = workload.as_mut().map_or(Ok(()), Workload::start);
    let mut driver = Driver {
        options,
        notify,
        recorder,
        signals,
        control,
        workload,
        schedule: Schedule::new(options, Instant::now()),
        stopped_by: None,
        ends_command: false,
    };
    let outcome = started.and_then(|()| driver.run());
    driver.finish(outcome, began.elapsed(), follows_command)
}

struct Driver<'a> {
    options: &'a Options,
    notify: Notify<'a>,
    recorder: Recorder<'a>,
    signals: Signals,
    control: Control,
    workload: Option<Workload>,
    schedule: Schedule,
    stopped_by: Option<Signal>,
    /// Whether the control command `stop` has asked for the end of the whole job.
    ends_command: bool,
}

/// What the main loop is asked to do next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Continue,
    Switch,
    Stop,
}

impl Driver<'_> {
    fn run(&mut self) -> Result<(), Error> {
        loop {
            match self.step()? {
                Next::Continue => {}
                Next::Switch => {
                    self.recorder.switch_output()?;
                    self.schedule.restart_switch_timer(Instant::now());
                }
                Next::Stop => return Ok(()),
            }
        }
    }

    /// Polls the recorder once, and attends to whatever else has happened.
    fn step(&mut self) -> Result<Next, Error> {
        let mut others = [self.signals.descriptor(), self.control.descriptor()];
        self.recorder.poll(&mut others, self.schedule.time_left(Instant::now()))?;
        let [has_signals, has_commands] = others.map(|descriptor| descriptor.revents != 0);

        let mut next = Next::Continue;
        let size = self.recorder.size();
        if self.options.switch.and_then(|switch| switch.size).is_some_and(|limit| size >= limit) {
            next = Next::Switch;
        }
        if self.options.max_size.is_some_and(|limit| size >= limit) {
            (self.notify)(Notice::Status(format!("size limit reached ({} KB), stopping", size >> 10)));
            next = Next::Stop;
        }
        if has_signals {
            next = next.max(self.take_signals()?);
        }
        if has_commands {
            for command in self.control.receive() {
                next = next.max(self.obey(&command)?);
            }
        }
        while let Some(due) = self.schedule.take_due(Instant::now()) {
            match due {
                Due::Enable(on) => self.set_enabled(on, "")?,
                Due::Switch => next = next.max(Next::Switch),
                Due::Stop => next = Next::Stop,
            }
        }
        let has_ended = self.workload.as_mut().and_then(Workload::status).is_some();
        Ok(if has_ended || self.recorder.is_over() { Next::Stop } else { next })
    }

    fn take_signals(&mut self) -> Result<Next, Error> {
        let mut next = Next::Continue;
        while let Some(signal) = self.signals.next() {
            if signal.is_stopping() {
                self.stopped_by.get_or_insert(signal);
            } else if signal.number == libc::SIGUSR2 {
                self.recorder.snapshot()?;
                if self.options.switch.is_some_and(|switch| switch.signal) {
                    next = Next::Switch;
                }
            }
        }
        Ok(if self.stopped_by.is_some() { Next::Stop } else { next })
    }

    fn obey(&mut self, line: &str) -> Result<Next, Error> {
        let notify = self.notify;
        let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
        match command {
            "enable" | "disable" => self.set_enabled(command == "enable", argument.trim())?,
            "evlist" => self.recorder.event_names().for_each(|name| notify(Notice::Reply(name.into()))),
            "snapshot" => self.recorder.snapshot()?,
            "ping" => self.recorder.flush()?,
            "stop" => self.ends_command = true,
            // Acknowledged all the same, since the sender may wait for ever.
            _ => notify(Notice::Warning(format!(
                "`{line}` is not among the control commands: enable disable evlist ping snapshot stop"
            ))),
        }
        self.control.acknowledge();
        Ok(if self.ends_command { Next::Stop } else { Next::Continue })
    }

    fn set_enabled(&mut self, enabled: bool, name: &str) -> Result<(), Error> {
        let found = self.recorder.set_enabled(enabled, name)?;
        let state = if enabled { "enabled" } else { "disabled" };
        (self.notify)(match (name, found) {
            ("", _) => Notice::Reply(format!("Events {state}")),
            (_, true) => Notice::Reply(format!("Event {name} {state}")),
            (_, false) => Notice::Warning(format!("no event or group leader is called `{name}`")),
        });
        Ok(())
    }

    /// The output is completed before the command is waited for, since that may never end.
    fn finish(
        self,
        outcome: Result<(), Error>,
        elapsed: Duration,
        follows_command: bool,
    ) -> Result<Recorded, Error> {
        let Driver { notify, mut recorder, mut signals, mut workload, mut stopped_by, ends_command, .. } =
            self;
        let stopped = recorder.stop();
        let has_ended_by_itself = workload.as_mut().and_then(Workload::status).is_some();
        let mut is_dismissed = false;
        if let Some(workload) = workload.as_mut().filter(|_| !has_ended_by_itself) {
            is_dismissed = ends_command || !follows_command && workload.is_sleep();
            if is_dismissed {
                workload.terminate();
            } else if let Some(signal) = stopped_by {
                workload.pass_on(signal, &mut signals);
            }
        }
        let (finished, completed) = recorder.finish();
        let outcome = outcome.and(stopped).and(completed);
        if has_ended_by_itself && !finished.running.is_empty() {
            notify(Notice::Warning(left_running(&finished.running)));
        }

        let mut status = None;
        if let Some(workload) = &mut workload {
            let why = match &outcome {
                Err(error) if error.is_out_of_room => "the disk is full, so the recording has stopped",
                _ => "the recording has stopped",
            };
            workload.await_end(&mut signals, &mut stopped_by, why, notify)?;
            status = workload.status().filter(|_| !is_dismissed);
        }
        let stopped_by = stopped_by.map(|signal| signal.number);
        let ending = match stopped_by.or(status.and_then(|status| status.signal())) {
            Some(signal) => Ending::Signal(signal),
            None => Ending::Status(status.and_then(|status| status.code()).unwrap_or(0) as u8),
        };
        let usage = workload.and_then(|workload| workload.usage());
        Ok(Recorded { ending: outcome.map(|()| ending), finished, stopped_by, elapsed, usage })
    }
}

fn left_running(pids: &[i32]) -> String {
    let describe = |&pid: &i32| format!("{} ({pid})", ferf_record::program_name(pid).unwrap_or_default());
    let mut named = Vec::from_iter(pids.iter().take(MOST_NAMED).map(describe)).join(", ");
    if pids.len() > MOST_NAMED {
        named += &format!(" and {} more", pids.len() - MOST_NAMED);
    }
    format!(
        "the command has left processes running, and what they do from now on is not recorded: {named}; have it wait \
         for them, or attach with -p"
    )
}
