//! Standard output and standard error, as a program in a pipeline should use them.

use std::fmt::Display;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;

use crate::Failure;
use ferf_text::harmless;

/// Standard output without the standard library's line buffer, which would search every batch for newlines.
pub struct Stdout {
    file: File,
    is_terminal: bool,
}

impl Stdout {
    pub fn open() -> Result<Stdout, Failure> {
        let file = File::from(std::io::stdout().as_fd().try_clone_to_owned().map_err(Failure::output)?);
        // Rust's start-up ignores this signal. With the default action, a closed pipe ends every thread at once.
        ferf_record::signals::restore_default(libc::SIGPIPE);
        // Lets a pipe take a whole batch in one write. It fails harmlessly on anything else.
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Ok(Stdout { is_terminal: file.is_terminal(), file })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.write_all(bytes).map_err(Failure::output)
    }

    /// For text with colours, whose names the caller has made [`harmless`].
    pub fn write_styled(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.file.write_all(bytes).map_err(Failure::output)
    }
}

/// A recording can put anything in a name, so a terminal gets no control character but newlines and tabs.
impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        match self.is_terminal {
            true => self.file.write_all(harmless(bytes).as_bytes())?,
            false => self.file.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Writes a command's whole output.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    Stdout::open()?.write(bytes)
}

/// Writes a line to standard error. A closed standard error is no reason to stop.
pub fn tell(line: impl Display) {
    let _ = std::io::stderr().write_all(harmless(format!("{line}\n").as_bytes()).as_bytes());
}

/// Reports something that makes the output incomplete.
pub fn warn(what: impl Display) {
    tell(format_args!("ferf: warning: {what}"));
}

/// Gives advice that perf would not. Some callers parse standard error, so only people see it.
pub fn advise(verbose: bool, advice: impl Display) {
    if verbose || std::io::stderr().is_terminal() {
        tell(format_args!("ferf: {advice}"));
    }
}

/// One line on a terminal that says how far long work has come. It is wiped when it is dropped.
#[derive(Default)]
pub struct StatusLine {
    is_shown: bool,
}

impl StatusLine {
    pub fn show(&mut self, line: &str) {
        if std::io::stderr().is_terminal() {
            self.is_shown = true;
            let _ = std::io::stderr().write_all(format!("\r\x1b[K{line}").as_bytes());
        }
    }

    /// `done` is from 0 to 1.
    pub fn show_bar(&mut self, done: f64, what: &str) {
        const WIDTH: usize = 30;
        self.show(&format!("[{:WIDTH$}] {what}", "#".repeat((done.clamp(0.0, 1.0) * WIDTH as f64) as usize)));
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_shown {
            self.show("");
        }
    }
}

/// Standard output, which on a terminal lets no name move the cursor or change a mode.
pub struct Page {
    stdout: Stdout,
    is_coloured: bool,
}

impl Page {
    pub fn open(is_coloured: bool) -> Result<Page, Failure> {
        Ok(Page { stdout: Stdout::open()?, is_coloured })
    }

    pub fn write(&mut self, text: &[u8]) -> Result<(), Failure> {
        if self.is_coloured {
            self.stdout.write_styled(&ferf_table::coloured(&harmless(text)))
        } else {
            self.stdout.write(text)
        }
    }
}
