//! `ferf stat`: count events, and print the counts.

mod options;

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use ferf_record::{Catalog, Notice};
use ferf_stat::{Counting, Counts, Places, Plan, Run, Sums};
use ferf_table::counts::{Printer, Span, date_and_time};

pub use self::options::COMMAND;
use self::options::Options;
use crate::{Failure, output};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::parse(arguments)?;
    let catalog = Catalog::of_this_machine();
    let plan = Plan::of(&options.stat, &catalog).map_err(Failure::lacking)?;
    let has_counters = catalog.has_counters();
    let counted = options.stat.what_to_count(&plan, &catalog).map_err(Failure::unusable)?;

    let notify = |notice| match notice {
        _ if options.quiet => {}
        Notice::Warning(text) => output::warn(text),
        Notice::Reply(text) | Notice::Status(text) => output::tell(text),
        Notice::Detail(text) if options.verbose => output::tell(format_args!("ferf: {text}")),
        Notice::Detail(_) | Notice::Lost(_) => {}
    };
    let mut counting =
        Counting::new(&counted, catalog, options.stat.only_pmu.as_deref(), &plan.together, &notify)
            .map_err(Failure::unusable)?;
    let mut stat = Stat {
        options: &options,
        plan: &plan,
        printer: Printer::new(&options.stat, &options.style),
        places: Places::new(options.stat.grouping),
        log: open_log(&options)?,
    };
    if options.stat.counting.per_thread {
        stat.places.meet_threads(counted.pids.iter().chain(&counted.tids).copied());
    }
    let (sums, status) = stat.repeat(&mut counting)?;
    explain_gaps(&sums, &plan, has_counters, &options);

    if let Some(signal) = counting.stopped_by() {
        drop(counting);
        ferf_record::die_of(signal);
    }
    match status.map(exit_code) {
        None | Some(0) => Ok(()),
        Some(code) => Err(Failure::silent(code)),
    }
}

/// As a shell gives it.
fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(0) as u8
}

/// Where the counts go.
fn open_log(options: &Options) -> Result<Box<dyn Write>, Failure> {
    if let Some(number) = options.log_descriptor {
        let copy = ferf_events::sys::duplicate(number).map_err(|error| {
            Failure::new(format_args!("--log-fd {number}: {error}; open it, as with `{number}>FILE`"))
        })?;
        return Ok(Box::new(copy));
    }
    let Some(path) = options.output.as_deref().filter(|path| *path != Path::new("-")) else {
        return Ok(Box::new(io::stderr()));
    };
    let open = || {
        ferf_data::target::spare_recordings(path)?;
        let appends = options.appends;
        let mut file =
            OpenOptions::new().write(true).create(true).append(appends).truncate(!appends).open(path)?;
        if !options.style.is_json && !options.quiet {
            write!(file, "# started on {}\n\n", date_and_time())?;
        }
        Ok(Box::new(file) as Box<dyn Write>)
    };
    open().map_err(|error: io::Error| Failure::new(format_args!("cannot write {}: {error}", path.display())))
}

struct Stat<'a> {
    options: &'a Options,
    plan: &'a Plan,
    printer: Printer<'a>,
    places: Places,
    log: Box<dyn Write>,
}

impl Stat<'_> {
    /// Makes every run and prints the result. Returns the sums, and how the last command ended.
    fn repeat(&mut self, counting: &mut Counting) -> Result<(Sums, Option<ExitStatus>), Failure> {
        let options = self.options;
        let mut sums = Sums::default();
        let mut times = Vec::new();
        let mut status = None;
        let mut cpu_times = None;
        let mut outcome = Ok(());
        while outcome.is_ok() && (options.stat.runs == 0 || times.len() < options.stat.runs as usize) {
            outcome = hook(counting, "--pre", options.before.as_deref());
            if outcome.is_err() || counting.stopped_by().is_some() {
                break;
            }
            let run = self.run_once(counting)?;
            // A run that Ctrl-C cut short would drag the mean of the whole ones down.
            if counting.stopped_by().is_some() && sums.elapsed.count > 0 {
                break;
            }
            // Every run of -r would say the same.
            if sums.elapsed.count == 0 && !options.quiet {
                let is_for_people = is_for_people(options);
                run.warnings
                    .iter()
                    .for_each(|text| output::advise(is_for_people, format_args!("warning: {text}")));
            }
            status = run.status.filter(|_| !run.was_cut_short);
            cpu_times = run
                .counts
                .cpu_times
                .filter(|_| !options.stat.counts_cpus() && !options.stat.counts_threads());
            if options.stat.runs == 0 {
                sums = Sums::default();
            } else {
                times.push(run.counts.elapsed.as_secs_f64());
            }
            sums.add_run(run.counts, &options.stat, &mut self.places);
            if options.stat.runs == 0 {
                self.print_totals(&sums, &times, cpu_times)?;
            }
            outcome = hook(counting, "--post", options.after.as_deref());
        }
        if !times.is_empty() {
            self.print_totals(&sums, &times, cpu_times)?;
        }
        outcome.map(|()| (sums, status))
    }

    fn run_once(&mut self, counting: &mut Counting) -> Result<Run, Failure> {
        let options = self.options;
        if options.syncs {
            rustix::fs::sync();
        }
        let (mut earlier, mut number, mut printed) = (Counts::default(), 0, Ok(()));
        let on_interval = |counts: Counts| {
            printed = self.print_interval(number, &counts, &earlier);
            earlier = counts;
            number += 1;
            let is_last = printed.is_err() || Some(number) == options.interval_count;
            if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let run =
            counting.run(options.stat.timing, on_interval).map_err(|error| Failure::with_status(1, error))?;
        printed?;
        if options.stat.timing.interval.is_some() && !run.was_cut_short {
            self.print_interval(number, &run.counts, &earlier)?;
        }
        if let Some(signal) = run.status.and_then(|status| status.signal())
            && !run.was_cut_short
            && !options.quiet
            && counting.stopped_by().is_none()
        {
            // SAFETY: the C library returns a string that lasts until the next call, and no other thread runs.
            let name = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
            output::tell(format_args!("{}: {name}", options.stat.counting.command[0].display()));
        }
        for counter in run.counts.counters.iter().filter(|it| options.verbose && it.gap.is_none()) {
            for it in &counter.readings {
                output::tell(format_args!("{}: {} {} {}", counter.name, it.value, it.enabled, it.running));
            }
        }
        Ok(run)
    }

    fn print_interval(&mut self, number: u64, counts: &Counts, earlier: &Counts) -> Result<(), Failure> {
        let mut sums = Sums::default();
        sums.add_run(ferf_stat::difference(counts, earlier), &self.options.stat, &mut self.places);
        let span = Span::Interval(number, counts.elapsed);
        self.write(&self.printer.counts(&sums.lines(self.plan, &self.options.stat), span))
    }

    fn print_totals(
        &mut self,
        sums: &Sums,
        times: &[f64],
        cpu_times: Option<[std::time::Duration; 2]>,
    ) -> Result<(), Failure> {
        let (title, span) = match self.options.stat.timing.interval {
            None => (self.printer.title(sums.elapsed.count), Span::Whole),
            Some(_) if self.options.shows_summary => (String::new(), Span::Summary),
            Some(_) => return Ok(()),
        };
        let counts = self.printer.counts(&sums.lines(self.plan, &self.options.stat), span);
        self.write(&(title + &counts + &self.printer.times(&sums.elapsed, times, cpu_times)))
    }

    fn write(&mut self, text: &str) -> Result<(), Failure> {
        let written = if self.options.quiet { Ok(()) } else { self.log.write_all(text.as_bytes()) };
        written.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::output(error),
            _ => Failure::with_status(1, format_args!("cannot write the counts: {error}")),
        })
    }
}

/// Runs the command of `--pre` or `--post`. If it fails, so does `stat`, with the same status.
fn hook(counting: &mut Counting, option: &str, command: Option<&str>) -> Result<(), Failure> {
    let Some(command) = command else { return Ok(()) };
    match counting.shell(command)?.map(exit_code) {
        None | Some(0) => Ok(()),
        Some(code) => {
            Err(Failure::with_status(code, format_args!("{option} `{command}` ended with status {code}")))
        }
    }
}

/// Text is for people wherever it goes. Programs parse the other formats, often from standard error.
fn is_for_people(options: &Options) -> bool {
    options.verbose || (options.style.separator.is_none() && !options.style.is_json)
}

/// Tells a person why counts are missing, and what to do.
fn explain_gaps(sums: &Sums, plan: &Plan, has_counters: bool, options: &Options) {
    if options.quiet {
        return;
    }
    let is_for_people = is_for_people(options);
    let gaps = Vec::from_iter(sums.counters.iter().filter(|counter| counter.gap.is_some()));
    for alike in gaps.chunk_by(|one, next| one.gap == next.gap) {
        let names = Vec::from_iter(alike.iter().map(|counter| counter.name.as_str())).join(", ");
        let verb = if alike.len() == 1 { "was" } else { "were" };
        let why = alike[0].gap.as_deref().unwrap_or_default();
        output::advise(is_for_people, format_args!("{names} {verb} not counted: {why}"));
    }
    if sums.lines(plan, &options.stat).iter().any(|line| line.mixes_moments) {
        output::advise(
            is_for_people,
            "the events behind a derived figure could not be counted together, so its counts are of different \
             moments. Count fewer events, or free a counter with `sudo sysctl kernel.nmi_watchdog=0`",
        );
    }
    if has_counters || !sums.counters.iter().any(|it| it.refusal.is_some() && it.source.is_core) {
        return;
    }
    output::advise(
        options.verbose,
        "this machine offers no hardware counters, as is common in virtual machines and containers, so cycles, \
         instructions and cache misses cannot be counted. Times, faults, context switches and tracepoints can \
         (`ferf list`), and `ferf record` and `ferf top` sample with a clock instead",
    );
}
