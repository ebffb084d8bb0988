//! Whether a file on this machine is the one that a process used, where no build id can tell.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::bytes::open_regular;

/// Files get their times from a clock that lags by up to a scheduler tick.
const FILE_CLOCK_SLACK: Duration = Duration::from_millis(50);
/// Some file systems keep whole seconds, and the wall clock is adjusted now and then.
const START_SLACK: Duration = Duration::from_secs(2);

/// Where and when a recording was made, as far as it or its file says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// It does not name the release of its kernel.
    pub lacks_release: bool,
    /// It names another host than this one.
    pub is_other_host: bool,
    /// The user who owns its file.
    pub owner: Option<u32>,
    /// When its file was created: at its start, or later if the file is a copy.
    pub created: Option<SystemTime>,
    /// When its file was last written: at its end, or later if the file is a copy.
    pub modified: Option<SystemTime>,
    /// The time of its last sample, in nanoseconds on its own clock.
    pub last_sample: Option<u64>,
}

/// A file's identity within its file system.
///
/// The device is left out: overlayfs and btrfs show another to `stat` than to the kernel's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Inode {
    pub number: u64,
    /// Tells apart the files that have had one number; 0 if it was not recorded.
    pub generation: u64,
}

/// What a recording says of the first mapping of a binary. Times are nanoseconds on the recording's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct FirstMapping {
    pub pid: i32,
    /// When the process was forked or last called `exec`, if that was during the recording.
    pub process_start: Option<u64>,
    /// `None` for what was mapped before the recording.
    pub time: Option<u64>,
    pub inode: Option<Inode>,
    /// The offset into the file, if the mapping is executable.
    pub code_offset: Option<u64>,
    /// Tells the binary from others with its build id. Only ferf records one.
    pub fingerprint: Option<crate::Fingerprint>,
}

/// The user and the start of a process that was seen running.
#[derive(Clone, Copy, Debug)]
pub struct LiveProcess {
    user: u32,
    start: SystemTime,
}

/// The generation that `perf inject` records for the files that it writes.
const INJECTED: u64 = 1;

impl Inode {
    /// Whether `file` is this one.
    pub fn is_of(self, file: &File) -> bool {
        let has_generation = |found: u32| u64::from(found) == self.generation;
        file.metadata().is_ok_and(|metadata| metadata.ino() == self.number)
            && ([0, INJECTED].contains(&self.generation) || generation_of(file).is_none_or(has_generation))
    }
}

/// `None` where the file system does not tell.
fn generation_of(file: &File) -> Option<u32> {
    let mut generation: [u32; 2] = [0; 2];
    // SAFETY: the request writes an `int`, or at most the `long` that it is declared with, and both fit.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    (status == 0 && generation[0] != 0).then_some(generation[0])
}

/// When this machine started, on the wall clock.
fn boot_time() -> Option<SystemTime> {
    let uptime = std::fs::read_to_string("/proc/uptime").ok()?;
    SystemTime::now().checked_sub(Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?)
}

impl LiveProcess {
    /// `None` if there is no such process.
    pub fn read(pid: i32) -> Option<LiveProcess> {
        let text = |name| {
            Some(String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned())
        };
        // proc_pid_status(5): the fourth id is the one that owns new files.
        let status = text("status")?;
        let user = status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().nth(3)?;
        // proc_pid_stat(5): `starttime` is field 22, and the name, which may hold anything, is field 2.
        let stat = text("stat")?;
        let ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
        let start = boot_time()?.checked_add(Duration::try_from_secs_f64(ticks / ticks_per_second).ok()?)?;
        Some(LiveProcess { user: user.parse().ok()?, start })
    }

    /// When it started, to within a tick of the kernel's clock.
    pub fn start(&self) -> SystemTime {
        self.start
    }

    /// Accepts a JIT map that this process can have written. The error says why it cannot have.
    pub fn check_jit_map(&self, map: &Metadata) -> Result<(), &'static str> {
        if map.uid() != 0 && map.uid() != self.user {
            return Err(OTHER_USER);
        }
        check_written_since(map, self.start)
    }
}

const OTHER_USER: &str = "it belongs to another user than the process";
const OTHER_MACHINE: &str = "the recording is not known to be from this machine";

fn check_written_since(map: &Metadata, start: SystemTime) -> Result<(), &'static str> {
    let age = map.modified().ok().and_then(|written| start.duration_since(written).ok());
    if age.is_some_and(|age| age > START_SLACK) { Err("it is older than the process") } else { Ok(()) }
}

impl crate::Search {
    /// Accepts this machine's file at `path` for a mapping without a build id. The error says why not.
    pub fn check_binary(&self, path: &Path, mapping: &FirstMapping) -> Result<(), &'static str> {
        let origin = &self.origin;
        let file = open_regular(path).map_err(|_| "it cannot be opened")?;
        let is_elsewhere = self.foreign || origin.is_other_host;
        match mapping.inode {
            Some(inode) if inode.is_of(&file) => {}
            Some(_) if !is_elsewhere => {
                return Err("it has been replaced: its inode is not the recorded one");
            }
            None if !is_elsewhere && !origin.lacks_release => {}
            _ => return Err(OTHER_MACHINE),
        }
        if origin.is_newer(path, mapping) {
            Err("it has been written to since it was mapped")
        } else {
            Ok(())
        }
    }

    /// Accepts this machine's JIT map at `path` for the process that made `mapping`. The error says why not.
    pub fn check_jit_map(&self, path: &Path, mapping: &FirstMapping) -> Result<(), &'static str> {
        let origin = &self.origin;
        if self.foreign || origin.is_other_host {
            return Err(OTHER_MACHINE);
        }
        // Anyone can put a link in /tmp, so its own owner counts.
        let map = path.symlink_metadata().map_err(|_| "it cannot be opened")?;
        let ended = origin.modified.unwrap_or_else(SystemTime::now);
        if let Some(process) = LiveProcess::read(mapping.pid) {
            if process.start <= ended + START_SLACK {
                return process.check_jit_map(&map);
            }
            if map.modified().is_ok_and(|written| written >= process.start) {
                return Err("it is that of a later process with the same pid");
            }
        }
        // A recording does not hold a process's user. Root may have recorded anyone's, whose map then dates from the run.
        let is_from_the_run =
            || map.created().or(map.modified()).is_ok_and(|made| made <= ended + FILE_CLOCK_SLACK);
        let reader = rustix::process::geteuid().as_raw();
        let recorder = origin.owner.unwrap_or(reader);
        if !([0, reader, recorder].contains(&map.uid()) || recorder == 0 && is_from_the_run()) {
            return Err(OTHER_USER);
        }
        origin.earliest_start(mapping.process_start).map_or(Ok(()), |start| check_written_since(&map, start))
    }
}

impl Origin {
    /// Whether the file at `path` was written to after `mapping` was made.
    pub(crate) fn is_newer(&self, path: &Path, mapping: &FirstMapping) -> bool {
        // `cp` writes into the old inode. The time of the last change of any kind bounds a false time of writing.
        let written = path.metadata().ok().and_then(|metadata| {
            let changed = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
            Some(metadata.modified().ok()?.min(SystemTime::UNIX_EPOCH.checked_add(changed)?))
        });
        let is_injected = mapping.inode.is_some_and(|inode| inode.generation == INJECTED);
        let mapped = if is_injected { self.modified } else { self.latest_wall_time(mapping.time) };
        let delay = written.zip(mapped).and_then(|(written, mapped)| written.duration_since(mapped).ok());
        delay.is_some_and(|delay| delay > FILE_CLOCK_SLACK)
    }

    /// The latest that the wall clock can have shown at `time`: the file was written after the last sample.
    fn latest_wall_time(&self, time: Option<u64>) -> Option<SystemTime> {
        let before_end = self.last_sample.zip(time).map_or(0, |(last, time)| last.saturating_sub(time));
        self.modified?.checked_sub(Duration::from_nanos(before_end))
    }

    /// A moment before which a process that has ended cannot have begun.
    fn earliest_start(&self, process_start: Option<u64>) -> Option<SystemTime> {
        let boot = boot_time()?;
        let Some(time) = process_start else {
            return self.modified.is_none_or(|ended| ended > boot).then_some(boot);
        };
        // The recording's clock counts from a boot, which need not be this one, and its file may be a later copy.
        // Either mistake gives too late a time, so the earliest estimate holds.
        let by_clock = boot.checked_add(Duration::from_nanos(time));
        let by_file = self.created.into_iter().chain(self.latest_wall_time(Some(time)));
        by_clock.into_iter().chain(by_file).chain([SystemTime::now()]).min()
    }
}
