//! Recordings and binaries are mapped, so one that shrinks while we read it raises SIGBUS.

/// Turns that signal into a message and a failing exit status.
pub fn report_bus_errors() {
    extern "C" fn report(_signal: libc::c_int) {
        const MESSAGE: &str = "ferf: the recording, or a binary that it names, shrank or became unreadable while it \
                               was being read; run again when nothing is writing to it\n";
        // SAFETY: both calls are async-signal-safe, and the pointer and length are those of a constant.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(crate::Failure::GENERAL.into());
        }
    }
    // SAFETY: the handler has the signature that `signal` expects, and never returns.
    unsafe { libc::signal(libc::SIGBUS, report as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}
