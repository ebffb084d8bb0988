//! What goes wrong, in words for the user.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// Why recording or bundling failed. The text names the cause and, where there is one, the way out.
#[derive(Debug, Default, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// Whether the fault lies in what was asked for, not in the machine.
    pub is_usage: bool,
    /// Whether the output could take no more. What it had taken by then can be read.
    pub is_out_of_room: bool,
    /// Whether a smaller ring buffer might be granted.
    pub is_short_of_memory: bool,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl Display) -> Error {
        Error { message: message.to_string(), ..Error::default() }
    }

    pub fn usage(message: impl Display) -> Error {
        Error { is_usage: true, ..Error::new(message) }
    }

    pub fn out_of_room(message: impl Display) -> Error {
        Error { is_out_of_room: true, ..Error::new(message) }
    }

    pub fn short_of_memory(message: impl Display) -> Error {
        Error { is_short_of_memory: true, ..Error::new(message) }
    }
}

impl From<ferf_data::Error> for Error {
    fn from(error: ferf_data::Error) -> Error {
        Error::new(error)
    }
}

/// Adds what was being done to an I/O error.
pub trait Doing<T> {
    /// `action` completes "cannot …".
    fn doing(self, action: impl Display) -> Result<T>;

    fn doing_to(self, verb: &str, path: &Path) -> Result<T>
    where
        Self: Sized,
    {
        self.doing(format_args!("{verb} {}", path.display()))
    }
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format_args!("cannot {action}: {error}")))
    }
}

/// Something to tell the user while work goes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    /// The result will hold less than was asked for.
    Warning(String),
    /// Progress, as perf reports it.
    Status(String),
    /// The answer to a control command.
    Reply(String),
    /// Of interest with `-v`.
    Detail(String),
    /// An output lacks some samples. Whoever reads it finds the same figure.
    Lost(ferf_data::Loss),
}

/// Receives notices.
pub type Notify<'a> = &'a dyn Fn(Notice);
