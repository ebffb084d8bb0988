//! Deletes unfinished files when a signal ends the program.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use ferf_record::signals::{Blocked, is_ignored, restore_default};

const ENDING: [libc::c_int; 5] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGXFSZ];

/// The paths of one call, and a link to those of the next. A signal handler can read this without a lock.
struct Unfinished {
    paths: Vec<CString>,
    next: OnceLock<&'static Unfinished>,
}

static FIRST: OnceLock<&'static Unfinished> = OnceLock::new();

/// `paths` are files and then their folders, under names that nothing has once the output is published. Each call
/// adds to the earlier ones.
pub fn delete_on_signal(paths: Vec<PathBuf>) {
    let paths = paths.into_iter().filter_map(|path| CString::new(path.into_os_string().into_vec()).ok());
    let new: &Unfinished = Box::leak(Box::new(Unfinished { paths: paths.collect(), next: OnceLock::new() }));
    let mut link = &FIRST;
    while link.set(new).is_err() {
        link = &link.wait().next;
    }
    // The first call has installed the handlers.
    if !std::ptr::eq(link, &FIRST) {
        return;
    }
    // Under `nohup`, for one, a signal is meant to stay ignored.
    for signal in ENDING.into_iter().filter(|&signal| !is_ignored(signal)) {
        // SAFETY: the action only makes system calls. It neither allocates nor locks.
        let _ = unsafe { signal_hook::low_level::register(signal, move || delete_and_die(signal)) };
    }
}

fn delete_and_die(signal: i32) {
    let calls = std::iter::successors(FIRST.get(), |call| call.next.get());
    for path in calls.flat_map(|call| &call.paths) {
        let _ = rustix::fs::unlink(path).or_else(|_| rustix::fs::rmdir(path));
    }
    restore_default(signal);
    let _ = signal_hook::low_level::raise(signal);
}

/// Makes the signals that end the program wait until a short `step` is done. It holds for this thread alone.
pub fn uninterrupted<T>(step: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::new(&ENDING);
    step()
}
