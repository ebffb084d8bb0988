//! Who runs the tests: root, or an ordinary user at the kernel's default setting, who may sample only the user-space
//! code of their own processes. A test that records checks the answer that is right for whichever it is.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::{announce_skip, skip};

/// The user and group that root's tests take for an ordinary one.
pub const NOBODY: u32 = 65534;

/// Whether the tests run as root.
pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// `Some` when the test runs as root. `FERF_NO_ROOT=1` excuses an ordinary user's skip.
pub fn root() -> Option<()> {
    if is_root() {
        Some(())
    } else if std::env::var_os("FERF_NO_ROOT").is_some() {
        announce_skip("root")
    } else {
        skip("root")
    }
}

/// `Some` when the test may record and count its own children.
pub fn may_record() -> Option<()> {
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    if !is_root() && setting.trim() != "2" {
        return skip("root, or kernel.perf_event_paranoid=2");
    }
    // SAFETY: the kernel checks the address of the attributes, and so opens nothing.
    unsafe { libc::syscall(libc::SYS_perf_event_open, 0usize, 0, -1, -1, 0usize) };
    // A container's seccomp filter gives another error, before the kernel looks at the address.
    if std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
        return skip("the system call perf_event_open");
    }
    Some(())
}

/// Has the command run as an ordinary user: as [`NOBODY`] under root, and else as the one who runs the tests.
pub fn drop_root(command: &mut Command) -> &mut Command {
    if is_root() { command.uid(NOBODY).gid(NOBODY) } else { command }
}

/// A value for perf's `-m`: `wanted`, which is a power of two, or as many pages as this user may lock on each CPU.
pub fn ring_pages(wanted: u64) -> u64 {
    if is_root() {
        return wanted;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    // SAFETY: no memory is involved.
    let [page, cpus] =
        [libc::_SC_PAGESIZE, libc::_SC_NPROCESSORS_ONLN].map(|name| unsafe { libc::sysconf(name) });
    // Each ring has one more page, for its head. The kernel's own allowance may be spent by other tests.
    let allowed = (limit.rlim_cur / page as u64 / cpus as u64).saturating_sub(1).max(1);
    wanted.min(1 << allowed.ilog2())
}
