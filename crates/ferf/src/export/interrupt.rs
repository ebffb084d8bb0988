//! Deletes an unfinished export's files when a signal ends the program.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

static UNFINISHED: OnceLock<Vec<CString>> = OnceLock::new();

/// `paths` are files and then their folders. Once the export is published, nothing has these names.
pub fn delete_on_signal(paths: Vec<PathBuf>) {
    extern "C" fn delete(signal: libc::c_int) {
        for path in UNFINISHED.get().into_iter().flatten() {
            // SAFETY: both calls are async-signal-safe, and the string lives for ever.
            unsafe {
                libc::unlink(path.as_ptr());
                libc::rmdir(path.as_ptr());
            }
        }
        // SAFETY: both calls are async-signal-safe and take no pointer.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    UNFINISHED.get_or_init(|| {
        paths.into_iter().filter_map(|path| CString::new(path.into_os_string().into_vec()).ok()).collect()
    });
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGXFSZ] {
        // SAFETY: the handler has the signature that `signal` expects.
        unsafe {
            // Under `nohup`, for one, a signal is meant to stay ignored.
            if libc::signal(signal, delete as extern "C" fn(libc::c_int) as libc::sighandler_t)
                == libc::SIG_IGN
            {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}
