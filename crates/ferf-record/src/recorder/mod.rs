//! A recording from start to end.

mod part;
mod schedule;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ferf_data::sideband::TimeConversion;
use ferf_data::{snapshot, trace_kind};

use self::part::Part;
use self::schedule::{Due, Schedule};
use crate::bundle::Keeper;
use crate::control::Control;
use crate::describe::{self, Features};
use crate::drain::Drain;
use crate::error::{Doing, Result};
use crate::event::{Catalog, Event};
use crate::kernel::{Opened, Ring};
use crate::short_lived::{Ledger, Method};
use crate::signals::{STOPPING, Signals};
use crate::synthesize::Tasks;
use crate::target::{Scope, Target};
use crate::unwind::Stacks;
use crate::workers::{self, Workers};
use crate::workload::Workload;
use crate::{
    Delay, Error, Notice, Notify, Options, configure, kcore, kernel, output, processes, runtimes, sys,
};

/// How often the main thread looks at the others under `--threads`.
const SUPERVISION: Duration = Duration::from_millis(50);

const BARRED: &str = "some waits have no stack, since the system forbids reading a blocked thread's; run \
                      `sudo sysctl kernel.yama.ptrace_scope=0`, or give a container CAP_SYS_PTRACE, or run as root";

/// How the process should end, now that the recording is whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The command's exit status, or 0.
    Status(u8),
    /// The signal that stopped the recording or killed the command: see [`die_of`](crate::die_of).
    Signal(i32),
}

/// Records until the command or the target ends, or until told to stop.
///
/// It takes over the process's signals meanwhile, so call it before starting any thread.
pub fn record(options: &Options, notify: Notify) -> Result<Ending> {
    let catalog = Catalog::of_this_machine();
    let options = &Options { pids: processes::selected(options)?, ..options.clone() };
    if !options.pids.is_empty() {
        notify(Notice::Attached(options.pids.clone()));
    }
    let mut target = crate::target::choose(options, notify)?;
    let options = &crate::pt::complete(crate::spe::complete(options, &target, &catalog)?, &target, &catalog)?;
    let options = &crate::wall::complete(options.clone());
    check(options)?;
    let events = configure::events(options, &target, &catalog, notify)?;
    if options.dry_run {
        return Ok(Ending::Status(0));
    }
    if options.kcore {
        kcore::open()?;
    }
    let control = Control::open(options.control.as_ref())?;
    let signals = Signals::hold().doing("take over signals")?;
    let prepares_command =
        options.prepares_runtimes && target.scope != Scope::Threads && !options.command.is_empty();
    let variables =
        if prepares_command { runtimes::variables(|name| std::env::var_os(name)) } else { Vec::new() };
    let _logs = prepares_command.then(|| runtimes::V8Logs::watch(&options.command));
    let fork = || Workload::fork(&options.command, &variables, &signals, output::is_pipe(options));
    let workload = (!options.command.is_empty()).then(fork).transpose()?;
    if target.scope == Scope::Command {
        target.threads.extend(workload.as_ref().map(|workload| workload.pid));
    }

    let file_limit = sys::raise_file_limit();
    let (opened, rings) = kernel::open_with_rings(events, &target, &options.rings(), notify)?;
    let spare_files = file_limit.saturating_sub(opened.id_index().len() as u64) / 2;
    let beside_output = output::path(options).parent().filter(|folder| !folder.as_os_str().is_empty());
    let beside_output = options.bundle_apart.as_deref().or(beside_output);
    let new_keeper = || Keeper::new(spare_files as usize, beside_output.unwrap_or(".".as_ref()).to_owned());
    let keeper = options
        .keeps_binaries()
        .then(new_keeper)
        .transpose()
        .doing("start the thread that copies binaries")?;
    let keeper = keeper.map(|keeper| Arc::new(Mutex::new(keeper)));
    let mut features = describe::machine(&catalog, &target.online);
    features.extend(describe::recording(&opened, &catalog, options)?);
    let time_conversion = rings.first().and_then(Ring::time_conversion);
    let mut stacks = Stacks::new(&opened)?;
    if let Some(stacks) = stacks.as_mut().filter(|_| options.wall && !crate::wall::samples_switches()) {
        stacks.sleepers = Some(Default::default());
    }
    if let Some(((stacks, method), workload)) =
        stacks.as_mut().zip(Method::choose(options, &target)).zip(workload.as_ref())
    {
        stacks.ledger = Some(Ledger::new(method, workload.pid));
    }
    let stacks = stacks.map(RefCell::new);
    let setup = Setup { options, notify, target, opened, features, time_conversion, keeper, stacks };

    let mut recorder = Recorder::start(setup, rings, signals, control, workload)?;
    let outcome = recorder.run();
    recorder.finish(outcome)
}

fn check(options: &Options) -> Result<()> {
    let is_stamped = options.switch.is_some() || options.timestamp_filename;
    let is_stream = output::is_pipe(options)
        || output::path(options).metadata().is_ok_and(|of| !of.is_file() && !of.is_dir());
    let has_threads = options.threads.is_some();
    let conflicts = [
        (
            is_stream && output::is_directory(options),
            "--kcore, --bundle and --threads make a directory; give its name with -o",
        ),
        (
            is_stream && is_stamped,
            "--switch-output and --timestamp-filename rename files; give a name with -o",
        ),
        (has_threads && options.switch.is_some(), "--threads and --switch-output exclude each other"),
        (has_threads && options.per_thread, "--threads reads CPUs' buffers, so it excludes --per-thread"),
        (has_threads && options.aux_trace.is_some(), "--threads cannot record a hardware trace"),
        (
            options.overwrite && options.aux_trace.is_some(),
            "--overwrite cannot record a hardware trace; for Intel PT, see --snapshot",
        ),
        (
            options.snapshot.is_some()
                && options.aux_trace.as_ref().is_none_or(|trace| trace.format != trace_kind::INTEL_PT),
            "--snapshot needs -e intel_pt//; for samples, see --overwrite",
        ),
        (
            options.snapshot.and_then(|snapshot| snapshot.size).is_some_and(|size| size > options.aux_size()),
            "the snapshot is larger than the AUX area; raise the second number of -m",
        ),
        (
            options.switch_max_files.is_some() && options.switch.is_none(),
            "--switch-max-files needs --switch-output",
        ),
        (options.all_user && options.all_kernel, "--all-user and --all-kernel exclude each other"),
    ];
    conflicts.iter().find(|conflict| conflict.0).map_or(Ok(()), |conflict| Err(Error::usage(conflict.1)))
}

/// What is the same for every output of one run.
struct Setup<'a> {
    options: &'a Options,
    notify: Notify<'a>,
    target: Target,
    opened: Opened,
    features: Features,
    time_conversion: Option<TimeConversion>,
    keeper: Option<Arc<Mutex<Keeper>>>,
    stacks: Option<RefCell<Stacks>>,
}

struct Recorder<'a> {
    setup: Setup<'a>,
    /// `None` only after a failure to begin the next.
    part: Option<Part>,
    /// Without rings when there are workers.
    drain: Drain,
    workers: Option<Workers>,
    signals: Signals,
    control: Control,
    workload: Option<Workload>,
    /// The finished outputs that `--switch-max-files` may yet delete, oldest first.
    finished: VecDeque<PathBuf>,
    stopped_by: Option<i32>,
    /// A signal has asked for a snapshot, which is yet to be taken.
    owes_snapshot: bool,
    /// The system has refused to show a blocked thread's stack.
    is_barred_from_stacks: bool,
}

/// What the main loop is asked to do next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Next {
    Continue,
    Switch,
    Stop,
}

impl<'a> Recorder<'a> {
    fn start(
        setup: Setup<'a>,
        mut rings: Vec<Ring>,
        signals: Signals,
        control: Control,
        workload: Option<Workload>,
    ) -> Result<Self> {
        let options = setup.options;
        if let Some(priority) = options.realtime_priority {
            sys::run_first(priority)
                .doing(format_args!("take real-time priority {priority}, which needs root or `ulimit -r`"))?;
        }
        let shares = options
            .threads
            .as_ref()
            .map(|threads| workers::divide(std::mem::take(&mut rings), threads))
            .transpose()?;
        let part = Part::begin(&setup, workload.as_ref().map(|workload| workload.pid))?;
        let start_workers = |shares| Workers::start(shares, part.path(), options, setup.keeper.as_ref());
        let workers = shares.map(start_workers).transpose()?;
        let drain = Drain::new(rings, setup.keeper.clone());
        Ok(Recorder {
            setup,
            part: Some(part),
            drain,
            workers,
            signals,
            control,
            workload,
            finished: VecDeque::new(),
            stopped_by: None,
            owes_snapshot: false,
            is_barred_from_stacks: false,
        })
    }

    fn run(&mut self) -> Result<()> {
        let options = self.setup.options;
        match options.delay {
            Delay::None if self.setup.target.scope == Scope::Command => {
                // The others start at the command's `exec`.
                self.setup.opened.set_enabled(true, |event| event.is_everywhere && !event.is_side_band())?;
            }
            Delay::None => _ = self.setup.opened.set_enabled(true, |_| true)?,
            _ => {
                self.drain.resumes_traces = false;
                (self.setup.notify)(Notice::Reply("Events disabled".into()));
            }
        }
        self.add_all_blocked()?;
        self.workload.as_mut().map_or(Ok(()), Workload::start)?;
        let mut schedule = Schedule::new(options, Instant::now());
        loop {
            match self.step(&mut schedule)? {
                Next::Continue => {}
                Next::Switch => {
                    self.finish_part(false)?;
                    self.part = Some(Part::begin(&self.setup, None)?);
                    schedule.restart_switch_timer(Instant::now());
                }
                Next::Stop => return Ok(()),
            }
        }
    }

    /// Waits once, drains the rings and attends to whatever else has happened.
    fn step(&mut self, schedule: &mut Schedule) -> Result<Next> {
        let options = self.setup.options;
        let commands = self
            .control
            .commands
            .as_ref()
            .map_or(libc::pollfd { fd: -1, events: 0, revents: 0 }, sys::readable);
        let mut others = [sys::readable(&self.signals.file), commands];
        let timeout = schedule.time_left(Instant::now());
        let timeout = if self.workers.is_some() { timeout.min(SUPERVISION) } else { timeout };
        let watches_sleepers =
            self.setup.stacks.as_ref().is_some_and(|stacks| stacks.borrow().sleepers.is_some());
        let timeout = if watches_sleepers { timeout.min(snapshot::INTERVAL) } else { timeout };
        self.drain.wait(&mut others, timeout).doing("wait for events")?;
        let part = self.part.as_mut().ok_or_else(|| Error::new("there is no output"))?;
        part.round(&self.setup, &mut self.drain, options.least_drain)?;
        let sleepers = self
            .setup
            .stacks
            .as_ref()
            .and_then(|stacks| stacks.borrow_mut().sleepers.as_mut().map(std::mem::take));
        if let Some(sleepers) = sleepers.filter(|sleepers| !sleepers.is_empty()) {
            self.is_barred_from_stacks |= part.add_blocked(&self.setup, sleepers)?;
        }

        let size = part.size() + self.workers.as_ref().map_or(0, Workers::size);
        let mut next = if options.switch.and_then(|switch| switch.size).is_some_and(|limit| size >= limit) {
            Next::Switch
        } else {
            Next::Continue
        };
        if options.max_size.is_some_and(|limit| size >= limit) {
            (self.setup.notify)(Notice::Status(format!("size limit reached ({} KB), stopping", size >> 10)));
            next = Next::Stop;
        }
        if others[0].revents != 0 {
            next = next.max(self.take_signals());
        }
        if std::mem::take(&mut self.owes_snapshot) {
            self.snapshot()?;
        }
        if others[1].revents != 0 {
            for command in self.control.receive() {
                next = next.max(self.obey(&command)?);
            }
        }
        while let Some(due) = schedule.take_due(Instant::now()) {
            match due {
                Due::Enable(on) => self.set_enabled(on, "")?,
                Due::Switch => next = next.max(Next::Switch),
                Due::Stop => next = Next::Stop,
            }
        }
        let target_has_ended =
            self.drain.has_outlived_target() || self.workers.as_ref().is_some_and(Workers::are_done);
        Ok(if target_has_ended { Next::Stop } else { next })
    }

    /// Threads that were there before the recording may sleep through all of it. Their samples at its start and its
    /// end say where, and for how long.
    fn add_all_blocked(&mut self) -> Result<()> {
        let (Setup { options, target, .. }, Some(part)) = (&self.setup, &mut self.part) else {
            return Ok(());
        };
        if options.wall && target.scope == Scope::Threads {
            let threads = target.threads.iter().filter_map(|&tid| Some((tid, Tasks::family(tid)?.0)));
            self.is_barred_from_stacks |= part.add_blocked(&self.setup, threads)?;
        }
        Ok(())
    }

    fn take_signals(&mut self) -> Next {
        let mut next = Next::Continue;
        while let Some(signal) = self.signals.next() {
            if STOPPING.contains(&signal) {
                self.stopped_by.get_or_insert(signal);
            } else if signal == libc::SIGUSR2 {
                self.owes_snapshot = true;
                if self.setup.options.switch.is_some_and(|switch| switch.signal) {
                    next = Next::Switch;
                }
            }
        }
        let has_ended = self.workload.as_mut().and_then(Workload::status).is_some();
        if has_ended || self.stopped_by.is_some() { Next::Stop } else { next }
    }

    fn obey(&mut self, line: &str) -> Result<Next> {
        let notify = self.setup.notify;
        let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
        match command {
            "enable" | "disable" => self.set_enabled(command == "enable", argument.trim())?,
            "evlist" => {
                self.setup.opened.events.iter().for_each(|event| notify(Notice::Reply(event.name.clone())))
            }
            "snapshot" => self.snapshot()?,
            "ping" | "stop" => {}
            // Acknowledged all the same, since the sender may wait for ever.
            _ => notify(Notice::Warning(format!(
                "`{line}` is not among the control commands: enable disable evlist ping snapshot stop"
            ))),
        }
        self.control.acknowledge();
        Ok(if command == "stop" { Next::Stop } else { Next::Continue })
    }

    /// Keeps the overwritten traces, if there are any, as they are now.
    fn snapshot(&mut self) -> Result<()> {
        let (Some(part), Some(_)) = (&mut self.part, self.setup.options.snapshot) else { return Ok(()) };
        self.setup.opened.set_enabled(false, |event| event.writes_trace)?;
        part.snapshot(&self.setup, &mut self.drain)?;
        self.setup.opened.set_enabled(self.drain.resumes_traces, |event| event.writes_trace).map(drop)
    }

    /// Switches the event called `name`, or with no name all but those that follow the tasks.
    fn set_enabled(&mut self, enabled: bool, name: &str) -> Result<()> {
        let is_meant =
            |event: &Event| if name.is_empty() { !event.is_side_band() } else { event.name == name };
        let found = self.setup.opened.set_enabled(enabled, is_meant)?;
        if self.setup.opened.events.iter().any(|event| event.writes_trace && is_meant(event)) {
            self.drain.resumes_traces = enabled;
        }
        let state = if enabled { "enabled" } else { "disabled" };
        (self.setup.notify)(match (name, found) {
            ("", _) => Notice::Reply(format!("Events {state}")),
            (_, true) => Notice::Reply(format!("Event {name} {state}")),
            (_, false) => Notice::Warning(format!("no event or group leader is called `{name}`")),
        });
        Ok(())
    }

    fn finish_part(&mut self, is_last: bool) -> Result<()> {
        let Some(part) = self.part.take() else { return Ok(()) };
        let written = self.workers.take().map(Workers::finish).unwrap_or_default();
        let written = written.into_iter().collect::<Result<Vec<_>>>()?;
        self.finished.push_back(part.finish(&mut self.setup, &mut self.drain, &written, is_last)?);
        // Without a limit, nothing is remembered however long the run.
        let limit = self.setup.options.switch_max_files;
        while self.finished.len() > limit.unwrap_or(0) {
            self.finished
                .pop_front()
                .filter(|_| limit.is_some())
                .map_or(Ok(()), |oldest| output::remove(&oldest))?;
        }
        Ok(())
    }

    /// The file is completed before the command is waited for, since that may never end.
    fn finish(mut self, outcome: Result<()>) -> Result<Ending> {
        let outcome = outcome.and_then(|()| self.add_all_blocked());
        if self.is_barred_from_stacks {
            (self.setup.notify)(Notice::Warning(BARRED.into()));
        }
        let disabled = self.setup.opened.set_enabled(false, |_| true);
        self.drain.resumes_traces = false;
        if self.setup.options.prepares_runtimes && self.setup.target.scope != Scope::Cpus {
            let roots = if self.setup.target.scope == Scope::Command {
                &self.setup.target.threads
            } else {
                &self.setup.options.pids
            };
            runtimes::ask_jvms_for_maps(&processes::descendants(roots), self.setup.notify);
        }
        if let Some(workload) = &mut self.workload {
            workload.terminate();
        }
        let takes_snapshot = self.setup.options.snapshot.is_some_and(|snapshot| snapshot.at_exit);
        if let Err(error) = outcome.and_then(|()| if takes_snapshot { self.snapshot() } else { Ok(()) }) {
            // A part whose write failed is left as it is, to be read as far as it goes.
            if self.part.as_ref().is_some_and(Part::is_sound) {
                let _ = self.finish_part(true);
            }
            return Err(error);
        }
        self.finish_part(true)?;
        disabled?;
        let ledger = self.setup.stacks.as_ref().and_then(|stacks| stacks.borrow_mut().ledger.take());
        if let Some(ledger) = ledger.filter(|ledger| ledger.method == Method::CountThreads) {
            let total = self.setup.opened.total_count(|event| !event.is_side_band());
            (self.setup.notify)(Notice::Unsampled(ledger.finish(total)));
        }

        self.take_signals();
        let status = loop {
            let Some(workload) = &mut self.workload else { break None };
            if let Some(status) = workload.status() {
                break Some(status);
            }
            sys::poll(&mut [sys::readable(&self.signals.file)], Duration::MAX)
                .doing("wait for the command")?;
            if let Some(signal) = self.signals.next().filter(|signal| STOPPING.contains(signal)) {
                return Ok(Ending::Signal(signal));
            }
        };
        Ok(match self.stopped_by.or(status.and_then(|status| status.signal())) {
            Some(signal) => Ending::Signal(signal),
            None => Ending::Status(status.and_then(|status| status.code()).unwrap_or(0) as u8),
        })
    }
}
