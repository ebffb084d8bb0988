//! Recordings and binaries are mapped, so one that shrinks while we read it raises SIGBUS.

/// Turns that signal into a message and a failing exit status.
pub fn report_bus_errors() {
    extern "C" fn report(_signal: libc::c_int) {
        const MESSAGE: &str = "ferf: the recording, or a binary that it names, shrank or became unreadable while it \
                               was being read; run again when nothing is writing to it\n";
        let _ = rustix::io::write(rustix::stdio::stderr(), MESSAGE.as_bytes());
        signal_hook::low_level::exit(crate::Failure::GENERAL.into());
    }
    // `signal-hook` would first call the standard library's handler, which lets a second thread's fault kill us.
    // SAFETY: the handler has the signature that `signal` expects, and never returns.
    unsafe { libc::signal(libc::SIGBUS, report as extern "C" fn(libc::c_int) as libc::sighandler_t) };
}
