//! Signals as something to read, so that no handler runs and none is missed between two waits.

use std::fs::File;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{files, sys};

/// The signals that end a recording.
const STOPPING: [i32; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// For how many milliseconds a signal to this process may still be followed by the same to its group, as `timeout` does.
const GROUP_DELAY: u32 = 50;

/// A signal that has arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signal {
    pub number: i32,
    is_from_kernel: bool,
}

impl Signal {
    /// Whether it asks this process to stop, as Ctrl-C does.
    pub fn is_stopping(self) -> bool {
        STOPPING.contains(&self.number)
    }
}

/// While it lives, the recorder's signals are held for [`Signals::next`].
pub struct Signals {
    file: File,
    /// The mask that the process had.
    pub(crate) original: libc::sigset_t,
    /// An idle process in our group, with the same signals held. What is pending for it was sent to the whole group.
    witness: Option<Child>,
}

impl Signals {
    /// Must be called before any thread is started.
    pub fn hold() -> io::Result<Signals> {
        // SAFETY: the sets are initialised before they are read, and the descriptor is new.
        unsafe {
            let (mut held, mut original) = std::mem::zeroed();
            libc::sigemptyset(&raw mut held);
            // SIGXFSZ is held so that a file size limit is an error like a full disk.
            for signal in STOPPING.into_iter().chain([libc::SIGCHLD, libc::SIGUSR2, libc::SIGXFSZ]) {
                // `nohup` must keep working.
                if signal != libc::SIGHUP || !is_ignored(signal) {
                    libc::sigaddset(&raw mut held, signal);
                }
            }
            // If the parent ignored SIGCHLD, the command's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let file =
                sys::adopt(libc::signalfd(-1, &raw const held, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const held, &raw mut original);
            Ok(Signals { file, original, witness: None })
        }
    }

    /// What to wait on for the next signal.
    pub fn descriptor(&self) -> libc::pollfd {
        sys::readable(&self.file)
    }

    /// Sleeps until a signal has arrived, or `timeout` has passed.
    pub fn wait(&self, timeout: Duration) -> io::Result<()> {
        sys::poll(&mut [self.descriptor()], timeout)
    }

    /// A signal that has arrived.
    pub fn next(&self) -> Option<Signal> {
        // The structure starts with the signal's number, an error number, and a code for its sender.
        let mut info = [[0; 4]; size_of::<libc::signalfd_siginfo>() / 4];
        (&self.file).read_exact(info.as_flattened_mut()).ok()?;
        Some(Signal {
            number: i32::from_ne_bytes(info[0]),
            is_from_kernel: i32::from_ne_bytes(info[2]) == libc::SI_KERNEL,
        })
    }

    /// From now on, [`Signals::has_reached_group`] can tell for any signal. The kernel does not say how one was addressed.
    pub fn watch_group(&mut self) {
        if self.witness.is_none() {
            // It inherits the mask, and ends when its input closes, however this process ends.
            let mut witness = Command::new("cat");
            self.witness =
                witness.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        }
    }

    /// Whether the other processes of our group have had this signal too, as they have after Ctrl-C.
    pub(crate) fn has_reached_group(&mut self, signal: Signal) -> bool {
        let is_pending = |witness: &Child| {
            let status = files::text(format!("/proc/{}/status", witness.id())).unwrap_or_default();
            let pending = files::value(&status, "ShdPnd").and_then(|hex| u64::from_str_radix(hex, 16).ok());
            pending.is_some_and(|pending| pending >> (signal.number - 1) & 1 == 1)
        };
        let has_reached = match &self.witness {
            _ if signal.is_from_kernel && signal.number == libc::SIGINT => true,
            None => false,
            Some(witness) => (0..GROUP_DELAY).any(|_| {
                std::thread::sleep(Duration::from_millis(1));
                is_pending(witness)
            }),
        };
        // The signal stays pending for this witness, so the next needs another.
        self.dismiss_witness();
        self.watch_group();
        has_reached
    }

    fn dismiss_witness(&mut self) {
        if let Some(mut witness) = self.witness.take() {
            let _ = witness.kill();
            let _ = witness.wait();
        }
    }
}

/// Whether this process was started with `signal` ignored, as a script's background job is with SIGINT.
pub(crate) fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, which the call fills.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.dismiss_witness();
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
