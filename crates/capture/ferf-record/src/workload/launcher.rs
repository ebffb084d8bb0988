//! Starts commands from a small copy of this process.
//!
//! The kernel's figure for a process's peak memory starts at the size of whatever forked it. A program that grows between
//! the commands that it measures would find its own size in theirs.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;

use super::{Program, Workload};
use crate::error::{Doing, Result};
use crate::sys;

pub struct Launcher {
    programs: Vec<Program>,
    /// A byte asks for the program with that index. The copy exits when this closes.
    requests: PipeWriter,
    /// The pid of each new child, or -1.
    answers: PipeReader,
    go: PipeWriter,
}

impl Launcher {
    /// Make it early, while the process is small. Its commands get the signal mask and the limits of that moment.
    pub fn new(programs: Vec<Program>) -> Result<Launcher> {
        let start = || {
            let (inbox, requests) = io::pipe()?;
            let (answers, outbox) = io::pipe()?;
            let (wait, go) = io::pipe()?;
            // SAFETY: the child only makes system calls, and never returns.
            unsafe {
                if sys::check(libc::fork())? == 0 {
                    libc::close(requests.as_raw_fd());
                    libc::close(go.as_raw_fd());
                    serve(&programs, inbox, outbox, &wait);
                }
            }
            Ok(Launcher { programs, requests, answers, go })
        };
        start().doing("start a process")
    }

    /// The program at `index`, held before its `exec`, as a child of this process. If `exec` fails, its status is 127.
    pub fn fork(&mut self, index: usize) -> Result<Workload> {
        let program = &self.programs[index];
        let mut fork = || {
            let mut pid = [0; 4];
            self.requests.write_all(&[index as u8])?;
            self.answers.read_exact(&mut pid)?;
            match i32::from_ne_bytes(pid) {
                pid @ 1.. => Ok(Workload::held(pid, program, self.go.try_clone()?, None)),
                _ => Err(io::Error::other("no process could be forked")),
            }
        };
        fork().doing(format_args!("run `{}`", program.name))
    }
}

/// # Safety
///
/// Only a child that has just been forked may call this.
unsafe fn serve(programs: &[Program], mut inbox: PipeReader, mut outbox: PipeWriter, wait: &PipeReader) -> ! {
    let mut index = [0];
    while inbox.read_exact(&mut index).is_ok() {
        // SAFETY: without a new stack this is `fork`, except that the child's parent is ours. The child never returns.
        let pid = unsafe {
            let pid = libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0) as i32;
            if pid == 0 {
                programs[usize::from(index[0])].run_when_told(wait.as_raw_fd(), -1, None);
            }
            pid
        };
        let _ = outbox.write_all(&pid.to_ne_bytes());
    }
    signal_hook::low_level::exit(0)
}
