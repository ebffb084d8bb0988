//! Damaged copies of real recordings, each given to one command under a limit on time and memory.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use crate::{Bench, Target};

const MILLISECONDS: i32 = 10_000;
const ADDRESS_SPACE: u64 = 1 << 30;
/// What a Rust program exits with after a panic that unwinds.
const PANIC: i32 = 101;
const OUT_OF_MEMORY: i32 = 256 - libc::ENOMEM;

const LINES: &[&str] = &[
    "script",
    "script --header -I --show-all-events",
    "script -F +misc,+srcline,+brstacksym,+addr,+flags --itrace=ibe",
    "script -D",
    "report --stdio",
    "report --stdio --group -s pid,cpu,socket,dso,sym --no-branch-stack",
    "report --stats --header",
    "mem report --summary",
    "flamegraph -o out.html",
    "export --force out.db",
    "export --force --format pprof out.pb",
    "annotate --stdio",
    "report --summary",
    "report --wall --stdio",
    "sched timehist",
    "evlist -v",
    "buildid-list",
    "inject -o out.data",
];

/// SplitMix64. A case's number is its seed, so it can be made again alone.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound.max(1) as u64) as usize
    }
}

/// The header and the features hold most of the counts and sizes, and lie at the two ends.
fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    for _ in 0..1 << random.below(4) {
        let length = bytes.len();
        let at = match random.below(4) {
            0 => random.below(length.min(1024)),
            1 => length - random.below(length.min(6000)).min(length),
            _ => random.below(length),
        };
        let size = 1 << random.below(4);
        let (at, bits) = (at / size * size, 8 * size as u32);
        let edges = [
            0,
            1,
            u64::MAX,
            1 << (bits - 1),
            (1 << (bits - 1)) - 1,
            1 << random.below(bits as usize),
            length as u64,
        ];
        let Some(field) = bytes.get_mut(at..at + size) else { continue };
        match random.below(16) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..length.min(at + 8 * random.below(16)))),
            2 => {
                let (from, count) = (random.below(length) & !7, 8 * random.below(64));
                bytes.copy_within(from..from + count.min(length - from.max(at)), at);
            }
            3..6 => field[0] ^= 1 << random.below(8),
            6..8 => field[0] = field[0].wrapping_add(random.below(33) as u8).wrapping_sub(16),
            8..10 => field.copy_from_slice(&random.next().to_le_bytes()[..size]),
            _ => field.copy_from_slice(&edges[random.below(edges.len())].to_le_bytes()[..size]),
        }
    }
}

struct Corpus {
    files: Vec<Vec<u8>>,
    /// Indexes `files`. Small ones come more often, since most bytes of a large one are samples.
    draws: Vec<usize>,
}

impl Corpus {
    fn read(folder: &Path) -> std::io::Result<Corpus> {
        let mut paths = Vec::new();
        for inner in folder.read_dir()?.flatten().filter_map(|entry| entry.path().read_dir().ok()) {
            paths.extend(inner.flatten().map(|entry| entry.path()).filter(|path| !path.ends_with("LICENSE")));
        }
        paths.sort();
        let files: Vec<Vec<u8>> = paths.iter().map(std::fs::read).collect::<Result<_, _>>()?;
        let copies =
            |(index, file): (usize, &Vec<u8>)| vec![index; ((1 << 20) / file.len().max(1)).clamp(1, 40)];
        Ok(Corpus { draws: files.iter().enumerate().flat_map(copies).collect(), files })
    }
}

fn wait_or_kill(mut child: Child) -> std::io::Result<ExitStatus> {
    // SAFETY: the pid is that of a child which has not been waited for, and `poll` gets one live entry.
    let has_ended = unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, child.id(), 0) as i32;
        let ready = libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, MILLISECONDS);
        libc::close(fd);
        ready == 1
    };
    if !has_ended {
        child.kill()?;
    }
    child.wait()
}

/// Children inherit it. Setting it in each would need a `fork`, which costs a sixth of the run.
fn limit_address_space(bytes: u64) {
    // SAFETY: the pointer is to a live value.
    unsafe {
        libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY })
    };
}

/// Returns how long it took, and what went wrong if anything did.
fn try_case(
    ferf: &Path,
    corpus: &Corpus,
    folder: &Path,
    case: u64,
) -> std::io::Result<(f64, Option<String>)> {
    let random = &mut Random(case);
    let mut bytes = corpus.files[corpus.draws[random.below(corpus.draws.len())]].clone();
    mutate(&mut bytes, random);
    std::fs::write(folder.join("perf.data"), &bytes)?;
    let line = LINES[random.below(LINES.len())];
    let mut run = Command::new(ferf);
    run.args(line.split(' ')).current_dir(folder).env("HOME", folder).env("TMPDIR", folder);
    run.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let began = Instant::now();
    let status = wait_or_kill(run.spawn()?)?;
    let seconds = began.elapsed().as_secs_f64();
    if status.code().is_some_and(|code| code != PANIC && code != OUT_OF_MEMORY) {
        return Ok((seconds, None));
    }
    let kept = std::env::temp_dir().join(format!("ferf-mutation-{case}.data"));
    std::fs::write(&kept, bytes)?;
    Ok((seconds, Some(format!("ferf {line} -i {}: {status}", kept.display()))))
}

/// `FERF_MUTATIONS` is a range of cases, such as `0..5000`.
pub fn run(bench: &mut Bench) -> Result<(), String> {
    let folder = std::env::var_os("FERF_CORPUS").map(PathBuf::from).ok_or("set FERF_CORPUS to the corpus")?;
    let corpus = Corpus::read(&folder).ok().filter(|corpus| !corpus.files.is_empty());
    let corpus = corpus.ok_or(format!("{} is not a readable corpus", folder.display()))?;
    let range = std::env::var("FERF_MUTATIONS").unwrap_or("0..100000".to_owned());
    let bounds =
        range.split_once("..").and_then(|(first, end)| Some((first.parse().ok()?, end.parse().ok()?)));
    let (first, end): (u64, u64) = bounds.ok_or("FERF_MUTATIONS is not a range such as 0..5000")?;

    let (ferf, next) =
        (std::path::absolute(&bench.ferf).map_err(|error| error.to_string())?, AtomicU64::new(first));
    let work = || -> std::io::Result<(f64, u32)> {
        let (scratch, mut slowest, mut faults) = (tempfile::tempdir()?, 0.0f64, 0);
        while let case = next.fetch_add(1, Ordering::Relaxed)
            && case < end
        {
            let (seconds, fault) = try_case(&ferf, &corpus, scratch.path(), case)?;
            slowest = slowest.max(seconds);
            faults += u32::from(fault.inspect(|fault| println!("{fault}")).is_some());
        }
        Ok((slowest, faults))
    };
    limit_address_space(ADDRESS_SPACE);
    let results: Vec<(f64, u32)> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        workers.into_iter().map(|worker| worker.join().expect("a worker panicked")).collect::<Result<_, _>>()
    })
    .map_err(|error| error.to_string())?;

    limit_address_space(libc::RLIM_INFINITY);
    let slowest = results.iter().map(|result| result.0).fold(0.0, f64::max);
    let detail = format!(
        "{} cases from {} files, the slowest {slowest:.2} s",
        end.saturating_sub(first),
        corpus.files.len()
    );
    let faults: u32 = results.iter().map(|result| result.1).sum();
    bench.report("mutations: crashes and hangs", faults.into(), Target::AtMost(0.0), &detail);
    Ok(())
}
