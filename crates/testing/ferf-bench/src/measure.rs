//! Runs a program and measures it.

use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// No run may take more address space, so that a peer cannot exhaust the machine.
const MEMORY_CAP: u64 = 8 << 30;

static IS_CAPPED: AtomicBool = AtomicBool::new(false);

/// A command with no input or output, under the memory cap.
pub fn command(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_remove("DEBUGINFOD_URLS");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !IS_CAPPED.load(Ordering::Relaxed) {
        // SAFETY: the closure makes one async-signal-safe call.
        unsafe {
            command.pre_exec(|| {
                set_memory_cap(MEMORY_CAP);
                Ok(())
            })
        };
    }
    command
}

fn set_memory_cap(bytes: u64) {
    // SAFETY: the pointer is to a live value.
    unsafe {
        libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY })
    };
}

/// Runs `work` with the cap on this process, whose children inherit it. They can then be started without a `fork`, whose
/// copy of our page tables would count in the time of the shortest runs.
pub fn with_inherited_cap<T>(work: impl FnOnce() -> T) -> T {
    set_memory_cap(MEMORY_CAP);
    IS_CAPPED.store(true, Ordering::Relaxed);
    let result = work();
    IS_CAPPED.store(false, Ordering::Relaxed);
    set_memory_cap(libc::RLIM_INFINITY);
    result
}

fn start(command: &mut Command) -> Result<Child, String> {
    command.spawn().map_err(|error| format!("cannot run {command:?}: {error}"))
}

fn finish(mut child: Child, command: &Command) -> Result<(), String> {
    match child.wait() {
        Ok(status) if status.success() => Ok(()),
        other => Err(format!("{command:?} failed: {other:?}")),
    }
}

/// Wall-clock seconds, with the output going to /dev/null.
pub fn seconds(command: &mut Command) -> Result<f64, String> {
    let began = Instant::now();
    finish(start(command)?, command)?;
    Ok(began.elapsed().as_secs_f64())
}

/// Wall-clock seconds, with the output going through a pipe to `cat`.
pub fn seconds_into_pipe(command: &mut Command) -> Result<f64, String> {
    let began = Instant::now();
    let mut child = start(command.stdout(Stdio::piped()))?;
    let mut reader = self::command(Path::new("cat"), &[]);
    seconds(reader.stdin(child.stdout.take().ok_or("no pipe")?))?;
    finish(child, command)?;
    Ok(began.elapsed().as_secs_f64())
}

/// The output, as text.
pub fn printed(command: &mut Command) -> Result<String, String> {
    let mut child = start(command.stdout(Stdio::piped()))?;
    let mut bytes = Vec::new();
    child.stdout.take().ok_or("no pipe")?.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    finish(child, command).map(|()| String::from_utf8_lossy(&bytes).into_owned())
}

/// The length and a hash of the output.
pub fn fingerprint(command: &mut Command) -> Result<(u64, u64), String> {
    let mut child = start(command.stdout(Stdio::piped()))?;
    let mut output = BufReader::with_capacity(1 << 20, child.stdout.take().ok_or("no pipe")?);
    let (mut hasher, mut length) = (DefaultHasher::new(), 0);
    while let bytes @ [_, ..] = output.fill_buf().map_err(|error| error.to_string())? {
        let count = bytes.len();
        hasher.write(bytes);
        length += count as u64;
        output.consume(count);
    }
    finish(child, command).map(|()| (length, hasher.finish()))
}

/// Whether ferf prints something for a command line, and the same with 1, 2 and 7 jobs.
pub fn is_same_for_any_jobs(ferf: &Path, line: &[&str]) -> Result<bool, String> {
    let with_jobs = |jobs| fingerprint(command(ferf, line).args(["--jobs", jobs]));
    let alone = with_jobs("1")?;
    Ok(alone.0 != 0 && with_jobs("2")? == alone && with_jobs("7")? == alone)
}

/// The anonymous memory, in MB, that the text of `/proc/PID/status` shows.
pub fn anonymous_megabytes_in(status: &str) -> Option<f64> {
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// The most anonymous memory seen, in MB, looking every millisecond. Mapped files do not count.
pub fn anonymous_megabytes(command: &mut Command) -> Result<f64, String> {
    let mut child = start(command)?;
    let (status, mut most) = (format!("/proc/{}/status", child.id()), 0.0f64);
    while child.try_wait().is_ok_and(|status| status.is_none()) {
        let status = std::fs::read_to_string(&status).unwrap_or_default();
        most = most.max(anonymous_megabytes_in(&status).unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(1));
    }
    finish(child, command).map(|()| most)
}

/// The median of each contestant's times. They take turns, so that a slow spell of the machine hits all.
pub fn medians<const N: usize>(
    rounds: usize,
    contestants: [&dyn Fn() -> Result<f64, String>; N],
) -> Result<[f64; N], String> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (times, contestant) in times.iter_mut().zip(contestants) {
            times.push(contestant()?);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }))
}

/// The CPU time of the children that have been waited for.
pub fn cpu_seconds_of_children() -> f64 {
    // SAFETY: all zeros is a valid `rusage`, which the call fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

/// A program that is killed when this is dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The quartiles of how many times as long `watched` takes as `alone`. Each of its runs stands between two plain ones, so
/// that a drift of the machine's speed cancels out.
pub fn slowdown_quartiles(
    runs: usize,
    watched: impl Fn() -> Result<f64, String>,
    alone: impl Fn() -> Result<f64, String>,
) -> Result<[f64; 3], String> {
    let mut before = alone()?;
    let mut ratios = Vec::new();
    for _ in 0..runs {
        let time = watched()?;
        let after = alone()?;
        ratios.push(2.0 * time / (before + after));
        before = after;
    }
    ratios.sort_by(f64::total_cmp);
    Ok([1, 2, 3].map(|quarter| ratios[quarter * runs / 4]))
}
