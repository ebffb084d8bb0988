//! `--control`: commands from another process, one to a line.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use crate::error::{Doing, Result};
use crate::{ControlPath, Error, sys};

/// perf sends the NUL too, and its callers count on it.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";
const LONGEST_LINE: usize = 4096;

pub struct Control {
    /// `None` once the other side has closed it.
    commands: Option<File>,
    acknowledgements: Option<File>,
    /// The start of a line.
    pending: Vec<u8>,
}

impl Control {
    pub fn open(path: Option<&ControlPath>) -> Result<Control> {
        let descriptor = |&number: &i32| {
            sys::duplicate(number).doing(format_args!("use descriptor {number} for --control"))
        };
        let (commands, acknowledgements) = match path {
            None => (None, None),
            Some(ControlPath::Descriptors(commands, acks)) => {
                (Some(descriptor(commands)?), acks.as_ref().map(descriptor).transpose()?)
            }
            Some(ControlPath::Fifos(commands, acks)) => {
                (Some(open_fifo(commands)?), acks.as_deref().map(open_fifo).transpose()?)
            }
        };
        Ok(Control { commands, acknowledgements, pending: Vec::new() })
    }

    /// What to wait on for the next command. `poll` passes over it if there can be none.
    pub fn descriptor(&self) -> libc::pollfd {
        self.commands.as_ref().map_or(libc::pollfd { fd: -1, events: 0, revents: 0 }, sys::readable)
    }

    /// Reads once, which does not block if `poll` said so, and returns the commands that are whole.
    pub fn receive(&mut self) -> Vec<String> {
        let mut buffer = [0; LONGEST_LINE];
        let size = self.commands.as_mut().and_then(|file| file.read(&mut buffer).ok()).unwrap_or(0);
        self.pending.extend(&buffer[..size]);
        if size == 0 {
            self.commands = None;
        }
        // Some callers end no command. What one write delivered is taken to be whole, as perf takes it.
        let is_end = |byte: &u8| matches!(byte, b'\n' | 0);
        let whole = match self.pending.iter().rposition(is_end) {
            Some(last) if size == buffer.len() => last,
            _ => self.pending.len(),
        };
        let text: Vec<_> = self.pending.drain(..whole).collect();
        let lines = text.split(is_end).map(|line| String::from_utf8_lossy(line).trim().to_owned());
        lines.filter(|line| !line.is_empty()).collect()
    }

    /// A caller that has gone away does not end the recording.
    pub fn acknowledge(&mut self) {
        if let Some(file) = &mut self.acknowledgements {
            let _ = file.write_all(ACKNOWLEDGEMENT);
        }
    }
}

/// For both reading and writing, so that opening does not wait and writers may come and go.
fn open_fifo(path: &Path) -> Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    if !path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
        return Err(Error::new(format_args!("{0} is not a FIFO; make it with `mkfifo {0}`", path.display())));
    }
    OpenOptions::new().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).doing_to("open", path)
}
