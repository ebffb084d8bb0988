//! Signals as something to read, so that no handler runs and none is missed between two waits.

use std::fs::File;
use std::io::{self, Read};

use crate::sys;

/// The signals that end a recording.
pub const STOPPING: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

/// While it lives, the recorder's signals are held for [`Signals::next`].
pub struct Signals {
    pub file: File,
    /// The mask that the process had.
    pub original: libc::sigset_t,
}

impl Signals {
    /// Must be called before any thread is started.
    pub fn hold() -> io::Result<Signals> {
        // SAFETY: the sets and the action are initialised before they are read, and the descriptor is new.
        unsafe {
            let (mut held, mut original, mut hangup) = std::mem::zeroed::<(_, _, libc::sigaction)>();
            libc::sigemptyset(&raw mut held);
            libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut hangup);
            // SIGXFSZ is held so that a file size limit is an error like a full disk.
            for signal in STOPPING.into_iter().chain([libc::SIGCHLD, libc::SIGUSR2, libc::SIGXFSZ]) {
                // `nohup` must keep working.
                if signal != libc::SIGHUP || hangup.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&raw mut held, signal);
                }
            }
            // If the parent ignored SIGCHLD, the command's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let file =
                sys::adopt(libc::signalfd(-1, &raw const held, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const held, &raw mut original);
            Ok(Signals { file, original })
        }
    }

    /// A signal that has arrived.
    pub fn next(&self) -> Option<i32> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.file).read_exact(&mut info).ok()?;
        info.first_chunk().copied().map(i32::from_ne_bytes)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        while self.next().is_some() {}
        // SAFETY: the set is the one that the same call gave us.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.original, std::ptr::null_mut()) };
    }
}

/// Ends this process by `signal`, as a shell expects after Ctrl-C, but leaves no core dump.
pub fn die_of(signal: i32) -> ! {
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls only read their arguments.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &raw const none);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
