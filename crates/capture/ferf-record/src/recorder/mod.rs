//! A recording from start to end, driven by whoever polls it.

mod account;
mod binaries;
mod losses;
mod part;
mod plan;
mod present;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferf_data::attr::flag;
use ferf_data::feature::id;
use ferf_data::sideband::TimeConversion;
use ferf_data::write::{Batch, Stream};
use ferf_data::{Events, kind};

use self::account::Sizes;
use self::losses::Reckoning;
use self::part::Part;
pub use self::part::{Live, Sink};
pub use self::plan::Plan;
use crate::bundle::Keeper;
use crate::describe::{self, Features};
use crate::drain::Drain;
use crate::error::{Doing, Result};
use crate::event::Event;
use crate::family::Family;
use crate::kernel::{Opened, Ring, each_record};
use crate::notes::{Notes, Tally};
use crate::output::OutputFile;
use crate::priority::Priority;
use crate::synthesize::Tasks;
use crate::target::{Scope, Target};
use crate::unwind::Unwinding;
use crate::workers::{self, Workers, Written};
use crate::{Delay, Error, Notice, Notify, Options, kernel, lock, output, sys};

/// How often the polling thread looks at the others under `--threads`.
const SUPERVISION: Duration = Duration::from_millis(50);

const BARRED: &str = "some waits have no stack, since the system forbids reading a blocked thread's; run \
                      `sudo sysctl kernel.yama.ptrace_scope=0`, or give a container CAP_SYS_PTRACE, or run as root";

/// What is the same for every output of one run.
struct Setup<'a> {
    options: Options,
    notify: Notify<'a>,
    target: Target,
    opened: Opened,
    features: Features,
    time_conversion: Option<TimeConversion>,
    keeper: Option<Arc<Mutex<Keeper>>>,
}

/// Open events, and the output that their records go to. Use it on the thread that made it.
pub struct Recorder<'a> {
    setup: Setup<'a>,
    /// `None` only after a failure to begin the next.
    part: Option<Part>,
    /// Without rings when there are workers.
    drain: Drain,
    workers: Option<Workers>,
    unwinding: Option<Unwinding>,
    reckoning: Reckoning,
    /// The finished outputs that `--switch-max-files` may yet delete, oldest first.
    finished: VecDeque<PathBuf>,
    priority: Option<Priority>,
}

/// What there is to know once the recording has ended.
#[derive(Debug, Default)]
pub struct Finished {
    /// The last output, if it is on a disk. After an error it can be read as far as it goes.
    pub file: Option<OutputFile>,
    pub samples: u64,
    /// What the kernel counted and no sample stands for, in the event's unit, by the name of the threads.
    pub unsampled: Vec<(Vec<u8>, u64)>,
    /// The names of the programs that the kernel would not show: setuid and setgid ones, and those with capabilities.
    pub privileged: Vec<Vec<u8>>,
    /// The pids of the command's processes that still run.
    pub running: Vec<i32>,
}

impl<'a> Recorder<'a> {
    /// Opens the events and begins the output. Unless the plan has a delay, they count from now, or from the command's
    /// start.
    ///
    /// `command` is the pid of the plan's command, which must be held before its `exec` until this returns.
    pub fn start(plan: Plan, command: Option<i32>, sink: Sink, notify: Notify<'a>) -> Result<Recorder<'a>> {
        let Plan { options, catalog, mut target, events } = plan;
        if target.scope == Scope::Command {
            target.threads.push(command.ok_or_else(|| Error::usage("there is no command to record"))?);
        }
        let file_limit = sys::raise_file_limit();
        let (opened, mut rings) = kernel::open_with_rings(events, &target, &options.rings(), notify)?;
        let spare_files = file_limit.saturating_sub(opened.id_index().len() as u64) / 2;
        let keeper = start_keeper(&options, spare_files as usize)?;
        let mut features = describe::machine(&catalog, &target.online);
        features.extend(describe::recording(&opened, &catalog, &options)?);
        let notes = Notes {
            events: Arc::new(layouts(&opened)?),
            keeper: keeper.clone(),
            family: sees_whole_lives(&opened, &target, &options).then(Arc::<Mutex<Family>>::default),
            tally: Tally::default(),
        };
        let reckoning = Reckoning::new(&opened, &target);
        let time_conversion = rings.first().and_then(Ring::time_conversion);
        let setup = Setup { options, notify, target, opened, features, time_conversion, keeper };

        let options = &setup.options;
        if let Some(priority) = options.realtime_priority {
            sys::run_first(priority)
                .doing(format_args!("take real-time priority {priority}, which needs root or `ulimit -r`"))?;
        }
        let divide = |threads| workers::divide(std::mem::take(&mut rings), threads);
        let shares = options.threads.as_ref().map(divide).transpose()?;
        let drain = Drain::new(rings, notes);
        let unwinding = Unwinding::new(options, &setup.target, &setup.opened, &drain)?;
        let part = Part::begin(&setup, sink)?;
        let workers =
            shares.map(|shares| Workers::start(shares, part.path(), options, &drain.notes)).transpose()?;
        let mut recorder = Recorder {
            setup,
            part: Some(part),
            drain,
            workers,
            unwinding,
            reckoning,
            finished: VecDeque::new(),
            priority: None,
        };
        recorder.with_store(|setup, store| present::opening(setup, command, store))?;
        recorder.priority = Some(Priority::for_draining());
        if recorder.setup.options.reads_runtimes && recorder.setup.target.scope != Scope::Command {
            // The runtimes that are running are then known before the first sample.
            recorder.flush()?;
        }
        recorder.enable_at_start()?;
        recorder.add_all_blocked();
        Ok(recorder)
    }

    fn enable_at_start(&mut self) -> Result<()> {
        let Setup { options, target, opened, notify, .. } = &self.setup;
        if options.delay != Delay::None {
            self.drain.resumes_traces = false;
            notify(Notice::Reply("Events disabled".into()));
        } else if target.scope == Scope::Command {
            // The others start at the command's `exec`.
            opened.set_enabled(true, |event| event.is_everywhere && !event.is_side_band())?;
        } else {
            opened.set_enabled(true, |_| true)?;
        }
        Ok(())
    }

    /// Sleeps until there are records, one of `others` is ready or `timeout` has passed, and then empties the rings.
    /// It may return sooner. Call it again without delay.
    pub fn poll(&mut self, others: &mut [libc::pollfd], mut timeout: Duration) -> Result<()> {
        if self.workers.is_some() {
            timeout = timeout.min(SUPERVISION);
        }
        if let Some(unwinding) = &self.unwinding {
            timeout = timeout.min(unwinding.patience());
            self.drain.goes_by_timer = unwinding.is_capturing();
        }
        self.drain.wait(others, timeout).doing("wait for events")?;
        self.round(false)
    }

    /// Passes all that has been recorded so far to the sink.
    pub fn flush(&mut self) -> Result<()> {
        self.round(true)
    }

    /// Empties the rings once, and tells readers that they may sort what came before.
    fn round(&mut self, is_thorough: bool) -> Result<()> {
        let part = self.part.as_mut().ok_or_else(no_output)?;
        part.write(|stream| match &mut self.unwinding {
            Some(unwinding) => {
                unwinding.sweep(is_thorough);
                unwinding.write(stream, is_thorough)?;
                self.drain.sweep_traces(stream)
            }
            None => {
                let least = if is_thorough { 0 } else { self.setup.options.least_drain };
                if !self.drain.sweep(stream, least)? {
                    return Ok(());
                }
                let mut end = Batch::default();
                end.marker(kind::FINISHED_ROUND);
                stream.write(end.bytes())
            }
        })
    }

    /// The bytes in the current output.
    pub fn size(&mut self) -> u64 {
        self.part.as_mut().map_or(0, |part| part.stream().size())
            + self.workers.as_ref().map_or(0, Workers::size)
    }

    /// Whether nothing more can come: the threads that were attached to have ended, or a worker has failed.
    pub fn is_over(&self) -> bool {
        match &self.workers {
            Some(workers) => workers.are_done(),
            None => self.setup.target.scope == Scope::Threads && !self.drain.follows_threads(),
        }
    }

    pub fn event_names(&self) -> impl Iterator<Item = &str> {
        self.setup.opened.events.iter().map(|event| event.name.as_str())
    }

    /// Switches the event called `name`, or with no name all but those that follow the tasks. Says whether there was one.
    pub fn set_enabled(&mut self, enabled: bool, name: &str) -> Result<bool> {
        let is_meant =
            |event: &Event| if name.is_empty() { !event.is_side_band() } else { event.name == name };
        if self.setup.opened.events.iter().any(|event| event.writes_trace && is_meant(event)) {
            self.drain.resumes_traces = enabled;
        }
        self.setup.opened.set_enabled(enabled, is_meant)
    }

    /// Keeps the overwritten traces, if there are any, as they are now, after the records that explain them.
    pub fn snapshot(&mut self) -> Result<()> {
        let Some(snapshot) = self.setup.options.snapshot else { return Ok(()) };
        self.setup.opened.set_enabled(false, |event| event.writes_trace)?;
        self.flush()?;
        let part = self.part.as_mut().ok_or_else(no_output)?;
        part.write(|stream| self.drain.snapshot(stream, snapshot.size.unwrap_or(usize::MAX)))?;
        self.setup.opened.set_enabled(self.drain.resumes_traces, |event| event.writes_trace).map(drop)
    }

    /// Finishes the output and begins the next.
    pub fn switch_output(&mut self) -> Result<()> {
        self.finish_part(false, &mut Finished::default())?;
        self.part = Some(Part::begin(&self.setup, Sink::File)?);
        if let Some(unwinding) = &mut self.unwinding {
            unwinding.begin_output();
        }
        self.with_store(|setup, store| present::opening(setup, None, store))
    }

    /// Stops the events, and gets from the target what only it can tell while it lives.
    pub fn stop(&mut self) -> Result<()> {
        self.add_all_blocked();
        let disabled = self.setup.opened.set_enabled(false, |_| true);
        if let Some(unwinding) = &self.unwinding {
            unwinding.stop_capturing();
        }
        self.drain.resumes_traces = false;
        self.priority = None;
        disabled.map(drop)
    }

    /// Completes the output, after [`Recorder::stop`]. One whose write has failed is left as it is.
    pub fn finish(mut self) -> (Finished, Result<()>) {
        let mut finished = Finished::default();
        let mut outcome = Ok(());
        if self.part.as_ref().is_some_and(Part::is_sound) {
            if self.setup.options.snapshot.is_some_and(|snapshot| snapshot.at_exit) {
                outcome = self.snapshot();
            }
            outcome = outcome.and_then(|()| self.finish_part(true, &mut finished));
        }
        if let Some(mut part) = self.part.take() {
            finished.file = part.file.take();
        }
        if let Some(unwinding) = &mut self.unwinding {
            if unwinding.is_barred_from_stacks {
                (self.setup.notify)(Notice::Warning(BARRED.into()));
            }
            if let Some(ledger) = unwinding.take_ledger().filter(|_| outcome.is_ok()) {
                let opened = &self.setup.opened;
                let sampled = (0..opened.events.len()).filter(|&index| !opened.events[index].is_dummy());
                finished.unsampled = ledger.finish(sampled.map(|index| opened.total_count(index)).sum());
            }
        }
        if let Some(family) = &self.drain.notes.family {
            let mut family = lock(family);
            finished.privileged = family.privileged();
            if self.setup.target.scope == Scope::Command {
                finished.running = family.running();
            }
        }
        (finished, outcome)
    }

    /// Threads that were there before the recording may sleep through all of it. Their samples at its start and its
    /// end say where, and for how long.
    fn add_all_blocked(&mut self) {
        let Setup { options, target, .. } = &self.setup;
        if let Some(unwinding) = &mut self.unwinding
            && options.wall
            && target.scope == Scope::Threads
        {
            // Their mappings may still be in the rings.
            unwinding.sweep(true);
            for &tid in &target.threads {
                if let Some((pid, _)) = Tasks::family(tid) {
                    unwinding.add_blocked(pid, tid);
                }
            }
        }
    }

    /// Lets `make` store records of its own making. No others may be on their way to the output.
    fn with_store(&mut self, make: impl FnOnce(&Setup, present::Store) -> Result<()>) -> Result<()> {
        let part = self.part.as_mut().ok_or_else(no_output)?;
        make(&self.setup, &mut |batch| {
            each_record([batch.bytes(), &[]], |record| self.drain.notes.note(record));
            if let Some(unwinding) = &mut self.unwinding {
                unwinding.follow(batch.bytes());
            }
            part.write(|stream| stream.write(batch.bytes()))?;
            batch.clear();
            Ok(())
        })
    }

    /// Writes the last records of the current output. Returns its counts, and what each worker wrote.
    fn write_the_rest(&mut self) -> Result<(Tally, Vec<Written>)> {
        let written = self.workers.take().map(Workers::finish).unwrap_or_default();
        let written = written.into_iter().collect::<Result<Vec<_>>>()?;
        self.flush()?;
        let mut batch = Batch::new(&self.setup.opened.events[0].attr);
        if present::describes_last(&self.setup) {
            self.with_store(|setup, store| present::describe(setup, &mut batch, true, store))?;
        }
        self.part.as_mut().ok_or_else(no_output)?.write(|stream| self.drain.dump(stream))?;

        let tally = &mut self.drain.notes.tally;
        written.iter().for_each(|worker| tally.merge(&worker.tally));
        if let Some(unwinding) = &mut self.unwinding {
            tally.merge(&unwinding.take_tally());
        }
        // An overwritten ring loses its oldest records on purpose.
        if !self.setup.options.overwrite {
            self.reckoning.state(&mut self.setup.opened, tally, &mut batch);
        }
        self.with_store(|_, store| store(&mut batch))?;
        self.part.as_mut().ok_or_else(no_output)?.write(Stream::flush)?;
        Ok((std::mem::take(&mut self.drain.notes.tally), written))
    }

    fn finish_part(&mut self, is_last: bool, finished: &mut Finished) -> Result<()> {
        let (tally, workers) = self.write_the_rest()?;
        let mut part = self.part.take().ok_or_else(no_output)?;
        let Setup { options, notify, keeper, .. } = &self.setup;
        finished.file = part.file.take();
        finished.samples = tally.samples;

        let of_workers: u64 = workers.iter().map(|worker| worker.size).sum();
        let mut sizes = Sizes {
            files: of_workers,
            records: of_workers + part.stream().size(),
            uncompressed: part.stream().uncompressed_size()
                + workers.iter().map(|worker| worker.uncompressed_size).sum::<u64>(),
        };
        let mut features = self.setup.features.clone();
        let compression = describe::compression(options, sizes.ratio().round() as u32);
        features.extend(compression.map(|feature| (id::COMPRESSED, feature)));
        // The recording is completed whatever becomes of its binaries.
        let gathered =
            finished.file.as_ref().map_or(Ok(()), |file| binaries::gather(file, &self.setup, &mut features));
        if let Some(keeper) = keeper {
            lock(keeper).end_output();
        }
        let mut path = part.path().to_owned();
        sizes.files += part.finish(&features)?;
        let is_stamped = options.switch.is_some() || options.timestamp_filename;
        if let Some(file) = &mut finished.file {
            if is_stamped {
                file.stamp()?;
            } else if file.name() != path {
                let moved =
                    format!("{} was moved meanwhile, and is now {}", path.display(), file.name().display());
                notify(Notice::Warning(moved));
            }
            path = file.name();
        }

        if is_last {
            notify(Notice::Status(format!("Woken up {} times to write data", tally.wakeups)));
        }
        if is_stamped {
            notify(Notice::Status(format!("Dump {}", path.display())));
        }
        if is_last {
            notify(Notice::Status(account::captured(&path, sizes, options.compression.is_some(), &tally)));
            if let Some(unwinding) = &self.unwinding {
                account::tell_of_stacks(unwinding, *notify);
            }
        }
        let loss = tally.losses.total(tally.samples);
        if loss.lost != 0 && !options.overwrite {
            notify(Notice::Lost(loss));
        }
        tally.trace_losses.warnings().for_each(|warning| notify(Notice::Warning(warning)));
        gathered?;
        self.delete_oldest_outputs(path)
    }

    /// Without `--switch-max-files`, nothing is remembered however long the run.
    fn delete_oldest_outputs(&mut self, newest: PathBuf) -> Result<()> {
        let Some(limit) = self.setup.options.switch_max_files else { return Ok(()) };
        self.finished.push_back(newest);
        while self.finished.len() > limit
            && let Some(oldest) = self.finished.pop_front()
        {
            output::remove(&oldest)?;
        }
        Ok(())
    }
}

fn no_output() -> Error {
    Error::new("there is no output")
}

/// How to take the events' records apart as the kernel writes them.
fn layouts(opened: &Opened) -> Result<Events> {
    let mut events = Events::default();
    for (event, stored) in opened.events.iter().zip(opened.descriptions()) {
        ferf_data::Event::new(event.attr.clone(), stored.ids)
            .and_then(|event| events.push(event))
            .map_err(Error::new)?;
    }
    Ok(events)
}

/// Whether the side-band records tell each followed process's life from its fork to its exit.
fn sees_whole_lives(opened: &Opened, target: &Target, options: &Options) -> bool {
    // Without inheritance there are the forks of children, and nothing more of them.
    let tracks = |event: &Event| event.attr.has(flag::MMAP) && event.attr.has(flag::INHERIT);
    target.scope != Scope::Cpus && !options.overwrite && opened.events.iter().any(tracks)
}

/// `room` is how many files it may hold open.
fn start_keeper(options: &Options, room: usize) -> Result<Option<Arc<Mutex<Keeper>>>> {
    if !options.keeps_binaries() {
        return Ok(None);
    }
    let beside_output = output::path(options).parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = options.bundle_apart.as_deref().or(beside_output).unwrap_or(".".as_ref());
    let keeper = Keeper::new(room, folder.to_owned()).doing("start the thread that copies binaries")?;
    Ok(Some(Arc::new(Mutex::new(keeper))))
}
