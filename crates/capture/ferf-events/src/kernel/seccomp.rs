//! Finds out whether a seccomp filter, such as a container's, keeps `perf_event_open` from the kernel.

use std::sync::LazyLock;

use ferf_data::Attr;

use crate::{files, sys};

/// The value of `Seccomp` in `/proc/PID/status` for a process that has filters.
const FILTER_MODE: &str = "2";
/// No kernel has this flag of `perf_event_open`.
const UNKNOWN_FLAG: u64 = 1 << 30;

/// The cause and the way out, if a filter forbids perf events. No setting and no privilege helps then.
pub fn refusal() -> Option<&'static str> {
    // `stat` asks for each event that the machine lacks.
    static FORBIDS: LazyLock<bool> = LazyLock::new(forbids_events);
    FORBIDS.then_some(
        "a seccomp filter, such as a container's, forbids the system call perf_event_open. Start a Docker \
         container with `--cap-add PERFMON`, or allow the call in the seccomp profile (`--security-opt seccomp=FILE`)",
    )
}

fn forbids_events() -> bool {
    let status = files::text("/proc/self/status").unwrap_or_default();
    if files::value(&status, "Seccomp") != Some(FILTER_MODE) {
        return false;
    }
    // The kernel checks the flags before it checks any right, so an answer other than EINVAL is not its own.
    let answer = sys::open_event(&Attr::default(), 0, -1, None, UNKNOWN_FLAG);
    match answer.err().and_then(|error| error.raw_os_error()) {
        None | Some(libc::EINVAL) => false,
        // A kernel without perf events answers this too, but it lacks their settings.
        Some(libc::ENOSYS) => sys::setting("perf_event_paranoid").is_some(),
        Some(_) => true,
    }
}
