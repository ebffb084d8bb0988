//! Signals as something to read, so that no handler runs and none is missed between two waits.

use std::fs::File;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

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
    pub(crate) blocked: Blocked,
    /// An idle process in our group, with the same signals held. What is pending for it was sent to the whole group.
    witness: Option<Child>,
}

impl Signals {
    /// Must be called before any thread is started.
    pub fn hold() -> io::Result<Signals> {
        // SIGXFSZ is held so that a file size limit is an error like a full disk.
        let mut held = vec![libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGUSR2, libc::SIGXFSZ];
        // `nohup` must keep working.
        if !is_ignored(libc::SIGHUP) {
            held.push(libc::SIGHUP);
        }
        // If the parent ignored SIGCHLD, the command's status would be thrown away.
        restore_default(libc::SIGCHLD);
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the call only reads the set, and returns a new descriptor.
        let file = unsafe { sys::adopt(libc::signalfd(-1, &set_of(&held), flags)) }?;
        Ok(Signals { file, blocked: Blocked::new(&held), witness: None })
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
        let is_pending = |witness: &Child| files::status_has(witness.id(), "ShdPnd", signal.number - 1);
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
pub fn is_ignored(signal: i32) -> bool {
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
    }
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and the call changes only that.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&raw mut set, signal);
        }
        set
    }
}

/// While it lives, some signals wait, in the thread that made it and in those that this starts.
pub struct Blocked {
    /// The mask that the thread had.
    pub(crate) original: libc::sigset_t,
}

impl Blocked {
    pub fn new(signals: &[i32]) -> Blocked {
        let mut original = set_of(&[]);
        // SAFETY: the call reads one set and fills the other.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(signals), &raw mut original) };
        Blocked { original }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the call only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.original, std::ptr::null_mut()) };
    }
}

/// Gives `signal` its default action. A signal handler may call this.
pub fn restore_default(signal: i32) {
    // SAFETY: no handler is installed, and no memory is involved.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Ends this process by `signal`, as a shell expects after Ctrl-C, but leaves no core dump.
pub fn die_of(signal: i32) -> ! {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    restore_default(signal);
    let _ = signal_hook::low_level::raise(signal);
    // The first process of a container outlives that.
    std::process::exit(128 + signal)
}
