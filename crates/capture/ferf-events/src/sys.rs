//! System calls. Those that go through `libc` are ones that `rustix` lacks, or has only in a narrower form.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use ferf_data::Attr;
pub use rustix::param::page_size;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `open_event`'s `pid` is a descriptor of a control group's folder.
pub const PID_IS_CGROUP: u64 = 1 << 2;
const CLOSE_ON_EXEC: u64 = 1 << 3;

pub fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes the result of a call that returns a new descriptor.
///
/// # Safety
///
/// Nothing else may own the descriptor.
pub unsafe fn adopt(result: impl Into<i64>) -> io::Result<File> {
    // SAFETY: the descriptor is open, and the caller vouches that it is ours alone.
    check(result.into()).map(|descriptor| unsafe { File::from_raw_fd(descriptor as RawFd) })
}

/// An open perf event.
#[derive(Debug)]
pub struct EventFile(pub File);

/// `perf_event_open(2)`.
pub fn open_event(
    attr: &Attr,
    pid: i32,
    cpu: i32,
    leader: Option<&EventFile>,
    flags: u64,
) -> io::Result<EventFile> {
    let mut bytes = attr.to_bytes(attr.smallest_size());
    let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
    // SAFETY: the kernel touches no more bytes than the structure states, and returns a new descriptor.
    unsafe {
        adopt(libc::syscall(
            libc::SYS_perf_event_open,
            bytes.as_mut_ptr(),
            pid,
            cpu,
            leader,
            flags | CLOSE_ON_EXEC,
        ))
    }
    .map(EventFile)
}

impl EventFile {
    const IOCTL: u32 = b'$' as u32;

    /// For requests whose argument is a plain number.
    fn control(&self, request: libc::Ioctl, argument: libc::c_ulong) -> io::Result<()> {
        // SAFETY: no request that is passed here takes its argument for an address.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument) }).map(drop)
    }

    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.control(libc::_IO(Self::IOCTL, if enabled { 0 } else { 1 }), 0)
    }

    /// Sends its records to the ring buffer of `owner`.
    pub fn redirect(&self, owner: &EventFile) -> io::Result<()> {
        self.control(libc::_IO(Self::IOCTL, 5), owner.0.as_raw_fd() as libc::c_ulong)
    }

    /// Has the kernel send a [`SampleSignal`] to a thread of this process for each sample, also of the event's children.
    /// With `None` it stops.
    pub fn signal_samples_to(&self, tid: Option<i32>) -> io::Result<()> {
        /// From fcntl(2).
        const SET_OWNER_EX: i32 = 15;
        const OWNER_IS_THREAD: i32 = 0;
        let descriptor = self.0.as_raw_fd();
        if let Some(tid) = tid {
            let owner = [OWNER_IS_THREAD, tid];
            // SAFETY: the call reads a `struct f_owner_ex`, which is these two integers.
            check(unsafe { libc::fcntl(descriptor, SET_OWNER_EX, owner.as_ptr()) })?;
        }
        // SAFETY: the argument is a plain number.
        check(unsafe {
            libc::fcntl(descriptor, libc::F_SETFL, if tid.is_some() { libc::O_ASYNC } else { 0 })
        })
        .map(drop)
    }

    pub fn pause_output(&self, paused: bool) -> io::Result<()> {
        self.control(libc::_IOW::<u32>(Self::IOCTL, 9), paused.into())
    }

    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the kernel reads a string that ends with NUL and outlives the call.
        check(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::_IOW::<usize>(Self::IOCTL, 6), filter.as_ptr())
        })
        .map(drop)
    }

    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the kernel writes eight bytes.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::_IOR::<usize>(Self::IOCTL, 7), &raw mut id) })?;
        Ok(id)
    }
}

pub fn readable(file: &impl AsRawFd) -> libc::pollfd {
    libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 }
}

/// `poll(2)`, which passes over a negative descriptor. Being interrupted counts as waking.
pub fn poll(descriptors: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
    descriptors.iter_mut().for_each(|descriptor| descriptor.revents = 0);
    let milliseconds = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    // SAFETY: the pointer and the length are those of one slice.
    match check(unsafe {
        libc::poll(descriptors.as_mut_ptr(), descriptors.len() as libc::nfds_t, milliseconds)
    }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// A private copy of a descriptor that the parent process left open.
pub fn duplicate(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: the call makes a new descriptor, or fails if the old one is not open.
    unsafe { adopt(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3)) }
}

/// The machine's memory, in bytes.
pub fn memory_size() -> u64 {
    let info = rustix::system::sysinfo();
    (info.totalram as u64).saturating_mul(info.mem_unit.into())
}

/// A number in `/proc/sys/kernel`.
pub fn setting(name: &str) -> Option<i64> {
    crate::files::number(Path::new("/proc/sys/kernel").join(name))
}

/// Whether the process has one of these capabilities. Those of a user namespace do not count for perf events.
fn has_capability(numbers: &[i32]) -> bool {
    static IS_INITIAL_NAMESPACE: LazyLock<bool> = LazyLock::new(|| {
        let map = crate::files::text("/proc/self/uid_map");
        map.is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]))
    });
    *IS_INITIAL_NAMESPACE && numbers.iter().any(|&number| crate::files::status_has("self", "CapEff", number))
}

/// Whether the process has `CAP_PERFMON` or `CAP_SYS_ADMIN`.
pub fn is_privileged() -> bool {
    has_capability(&[38, 21])
}

/// Whether ring buffers may exceed the limit on locked memory, which takes `CAP_IPC_LOCK` or no paranoia at all.
pub fn may_lock_without_limit() -> bool {
    has_capability(&[14]) || setting("perf_event_paranoid") == Some(-1)
}

/// Whether this is an AArch64 CPU with SVE.
pub fn has_scalable_vectors() -> bool {
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("sve");
    #[cfg(not(target_arch = "aarch64"))]
    false
}

/// The soft limit on locked memory, in bytes.
pub fn locked_memory_limit() -> u64 {
    getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX)
}

/// How far the limit on open files may be raised.
pub fn hard_file_limit() -> u64 {
    getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
}

/// Raises the limit on open files as far as is allowed, and returns it.
pub fn raise_file_limit() -> u64 {
    let limit = hard_file_limit();
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(limit), maximum: Some(limit) });
    limit
}

/// Makes the calling thread, and those that it starts, real-time.
pub fn run_first(priority: i32) -> io::Result<()> {
    // SAFETY: all zeros is a valid `sched_param`, which the call only reads.
    check(unsafe {
        let mut parameters: libc::sched_param = std::mem::zeroed();
        parameters.sched_priority = priority;
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const parameters)
    })
    .map(drop)
}

/// The start of the kernel's `struct sched_attr`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Scheduling {
    size: u32,
    policy: u32,
    flags: u64,
    pub nice: i32,
    priority: u32,
    /// For how many nanoseconds the thread asks to run at a time. From Linux 6.12 on, a shorter slice comes sooner.
    pub slice: u64,
    deadline: u64,
    period: u64,
}

impl Scheduling {
    /// That of the calling thread, if it has the ordinary policy.
    pub fn of_this_thread() -> Option<Scheduling> {
        let mut current = Scheduling::default();
        // SAFETY: the kernel writes no more than the size that it is given.
        check(unsafe {
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut current, size_of::<Scheduling>(), 0)
        })
        .ok()?;
        (current.policy == libc::SCHED_OTHER as u32).then_some(current)
    }

    /// Applies it to the calling thread.
    pub fn apply(&self) -> io::Result<()> {
        // SAFETY: the kernel reads no more than the size that it stated itself in `of_this_thread`.
        check(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, std::ptr::from_ref(self), 0) }).map(drop)
    }
}

/// Keeps the calling thread on `cpus`, which may be more than a `cpu_set_t` holds.
pub fn run_on(cpus: &[i32]) -> io::Result<()> {
    const BITS: usize = usize::BITS as usize;
    let mut mask = vec![0usize; cpus.iter().max().map_or(1, |&last| last as usize / BITS + 1)];
    cpus.iter().for_each(|&cpu| mask[cpu as usize / BITS] |= 1 << (cpu as usize % BITS));
    // SAFETY: the kernel reads as many bytes as the mask has.
    check(unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, size_of_val(&mask[..]), mask.as_ptr()) })
        .map(drop)
}

/// The signal by which the kernel tells one thread of a sample. That thread only ever waits for it.
pub struct SampleSignal(libc::sigset_t);

impl SampleSignal {
    /// Blocks it in the calling thread.
    pub fn hold() -> SampleSignal {
        // SAFETY: all zeros is a valid set, and the calls touch only that.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&raw mut set, libc::SIGIO);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
            SampleSignal(set)
        }
    }

    /// The id of the calling thread.
    pub fn tid(&self) -> i32 {
        // SAFETY: the call has no arguments.
        unsafe { libc::syscall(libc::SYS_gettid) as i32 }
    }

    /// Sleeps until it has come. It may return sooner.
    pub fn wait(&self) {
        // SAFETY: the set is valid, and the details may be left out.
        unsafe { libc::sigwaitinfo(&raw const self.0, std::ptr::null_mut()) };
    }

    /// Sends it to a thread of this process that holds it.
    pub fn send(tid: i32) {
        // SAFETY: the arguments are plain numbers.
        unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), tid, libc::SIGIO) };
    }
}

/// A clock's time in nanoseconds, mostly without a system call.
pub fn now(clock: i32) -> Option<u64> {
    // SAFETY: all zeros is a valid `timespec`, which is all that the call writes.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(clock, &raw mut time) == 0)
            .then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// A clock's time and its resolution, in nanoseconds.
pub fn read_clock(clock: i32) -> io::Result<(u64, u64)> {
    // SAFETY: all zeros is a valid `timespec`, and each call fills one.
    let [time, resolution] = unsafe {
        let mut both: [libc::timespec; 2] = std::mem::zeroed();
        check(libc::clock_gettime(clock, &raw mut both[0]))?;
        check(libc::clock_getres(clock, &raw mut both[1]))?;
        both
    }
    .map(|time| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64);
    Ok((time, resolution))
}

/// The host's name, the kernel's release and the architecture.
pub fn uname() -> [Vec<u8>; 3] {
    let names = rustix::system::uname();
    [names.nodename(), names.release(), names.machine()].map(|name| name.to_bytes().to_vec())
}

pub fn mount_tracefs(place: &Path) -> io::Result<()> {
    Ok(rustix::mount::mount("nodev", place, "tracefs", rustix::mount::MountFlags::empty(), None)?)
}

/// The id by which samples name the control group at `path`.
pub fn cgroup_id(path: &Path) -> io::Result<u64> {
    #[repr(C)]
    struct Handle {
        size: u32,
        kind: i32,
        id: u64,
    }
    let path = CString::new(path.as_os_str().as_bytes())?;
    let (mut handle, mut mount) = (Handle { size: 8, kind: 0, id: 0 }, 0i32);
    // SAFETY: the handle has the room that it states, and the path ends with NUL.
    check(unsafe {
        libc::syscall(
            libc::SYS_name_to_handle_at,
            libc::AT_FDCWD,
            path.as_ptr(),
            &raw mut handle,
            &raw mut mount,
            0,
        )
    })?;
    Ok(handle.id)
}

/// Whether this process may sample the kernel's code.
pub fn sees_kernel() -> bool {
    static SEES: LazyLock<bool> =
        LazyLock::new(|| setting("perf_event_paranoid").is_none_or(|level| level <= 1) || is_privileged());
    *SEES
}

/// What a process and the children that it waited for used, by the kernel's own count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub user: Duration,
    pub system: Duration,
    /// The most memory that any one of them had at once.
    pub peak_bytes: u64,
}

impl From<libc::rusage> for Usage {
    fn from(usage: libc::rusage) -> Usage {
        let [user, system] = [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32));
        Usage { user, system, peak_bytes: 1024 * usage.ru_maxrss as u64 }
    }
}
