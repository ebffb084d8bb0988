//! The command that is measured: forked early, and held before `exec` until its events are open.
//!
//! It runs as it would alone. It gets no signal from ferf, but for one that was meant for the job and missed it, or on
//! the user's own word.

mod launcher;
mod program;

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

pub use self::launcher::Launcher;
pub use self::program::Program;
use crate::error::{Doing, Result};
use crate::signals::{self, Signal, Signals};
use crate::sys::{self, Usage};
use crate::{Notice, Notify};

/// How long it is waited for before the user is told why.
const SILENT_WAIT: Duration = Duration::from_secs(1);

pub struct Workload {
    pub pid: i32,
    name: String,
    path: Option<PathBuf>,
    /// A byte lets the child go on. `None` once it has.
    go: Option<PipeWriter>,
    /// Closes when `exec` succeeds, and otherwise carries the error number.
    failure: Option<PipeReader>,
    end: Option<(ExitStatus, Usage)>,
}

impl Workload {
    pub fn fork(program: &Program, signals: &Signals) -> Result<Workload> {
        let fork = || {
            let (wait, go) = io::pipe()?;
            let (failure, report) = io::pipe()?;
            // SAFETY: the child only makes system calls, and never returns.
            let pid = unsafe {
                let pid = sys::check(libc::fork())?;
                if pid == 0 {
                    libc::close(go.as_raw_fd());
                    program.run_when_told(
                        wait.as_raw_fd(),
                        report.as_raw_fd(),
                        Some(&signals.blocked.original),
                    );
                }
                pid
            };
            Ok(Workload::held(pid, program, go, Some(failure)))
        };
        fork().doing(format_args!("run `{}`", program.name))
    }

    fn held(pid: i32, program: &Program, go: PipeWriter, failure: Option<PipeReader>) -> Workload {
        Workload {
            pid,
            name: program.name.clone(),
            path: program.path.clone(),
            go: Some(go),
            failure,
            end: None,
        }
    }

    /// Whether it is `sleep`. Beside another target, that only says for how long to measure.
    pub fn is_sleep(&self) -> bool {
        Path::new(&self.name).ends_with("sleep")
    }

    /// The file that it was started from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn start(&mut self) -> Result<()> {
        let mut started = self.go.take().map_or(Ok(()), |mut go| go.write_all(&[1]));
        let mut errno = [0; 4];
        if self.failure.take().is_some_and(|mut failure| failure.read_exact(&mut errno).is_ok()) {
            started = Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)));
        }
        started.doing(format_args!("run `{}`", self.name))
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.reap(libc::WNOHANG);
        self.end.map(|(status, _)| status)
    }

    /// What it used, once [`Workload::status`] has found that it ended.
    pub fn usage(&self) -> Option<Usage> {
        self.end.map(|(_, usage)| usage)
    }

    fn reap(&mut self, flags: i32) {
        if self.end.is_some() {
            return;
        }
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`, and the call fills that and one integer.
        let (ended, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(self.pid, &raw mut status, flags, &raw mut usage), usage)
        };
        if ended == self.pid {
            self.end = Some((ExitStatus::from_raw(status), usage.into()));
        }
    }

    /// Gives it a signal that has stopped ferf, unless it has had that too. A second Ctrl-C would cut its clean-up.
    pub fn pass_on(&mut self, signal: Signal, signals: &mut Signals) {
        if self.status().is_some() {
            return;
        }
        // SAFETY: neither call takes a pointer. `rustix` cannot give the group 0 of one outside our namespace.
        let is_in_our_group = unsafe { libc::getpgid(self.pid) == libc::getpgrp() };
        let has_reached_group = signals.has_reached_group(signal);
        if !has_reached_group && signals::is_ignored(signal.number) {
            // It ignores the signal only because ferf was started so, and the sender waits for both to end.
            self.terminate();
        } else if !has_reached_group || !is_in_our_group {
            self.send(signal.number);
        }
    }

    /// Waits until it has ended. The first signal to stop is put in `stopped_by` and passed on; a second ends the wait.
    /// `why` tells the user why nothing else happens meanwhile.
    pub fn await_end(
        &mut self,
        signals: &mut Signals,
        stopped_by: &mut Option<Signal>,
        why: &str,
        notify: Notify,
    ) -> Result<()> {
        let began = Instant::now();
        // What came while the first was handled is the same signal again, as `timeout` sends it.
        let mut is_echo = true;
        let mut has_told = false;
        loop {
            while let Some(signal) = signals.next() {
                if !signal.is_stopping() || is_echo && stopped_by.is_some() {
                    continue;
                }
                self.pass_on(signal, signals);
                if stopped_by.replace(signal).is_some() && self.status().is_none() {
                    notify(Notice::Warning(format!("`{}` ({}) may still be running", self.name, self.pid)));
                    return Ok(());
                }
                is_echo = true;
            }
            is_echo = false;
            if self.status().is_some() {
                return Ok(());
            }
            if !has_told && began.elapsed() >= SILENT_WAIT {
                notify(Notice::Warning(format!("{why}; waiting for `{}` to end", self.name)));
                has_told = true;
            }
            signals.wait(SILENT_WAIT).doing("wait for the command")?;
        }
    }

    /// Asks it to end, unless it has.
    pub fn terminate(&mut self) {
        self.send(libc::SIGTERM);
    }

    fn send(&mut self, signal: i32) {
        if self.status().is_none() {
            // SAFETY: no memory is involved, and a child that has not been waited for still owns its pid.
            unsafe { libc::kill(self.pid, signal) };
        }
    }
}

impl Drop for Workload {
    /// One that has started is left to run.
    fn drop(&mut self) {
        if self.go.is_some() {
            self.send(libc::SIGKILL);
            self.reap(0);
        }
    }
}
