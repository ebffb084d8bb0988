//! Why a command stopped, and the exit status that perf gives for it.

use std::fmt::Display;
use std::io;

/// The end of a command that did not succeed.
#[derive(Debug)]
pub struct Failure {
    /// For standard error. Empty when there is nothing to say.
    pub message: String,
    pub status: u8,
    /// Whether the command line asks for something that perf has and ferf lacks.
    pub is_lacking: bool,
}

impl Failure {
    /// perf's status for nearly every failure: -1.
    pub const GENERAL: u8 = 255;
    pub const USAGE: u8 = ferf_args::USAGE_STATUS;

    pub fn new(message: impl Display) -> Failure {
        Failure::with_status(Failure::GENERAL, message)
    }

    pub fn usage(message: impl Display) -> Failure {
        Failure::with_status(Failure::USAGE, message)
    }

    /// Nothing has been done yet, so a real perf could still take the command line.
    pub fn lacking(message: impl Display) -> Failure {
        Failure { is_lacking: true, ..Failure::usage(message) }
    }

    /// perf exits with the negated error number when one is behind the failure.
    pub fn with_errno(errno: i32, message: impl Display) -> Failure {
        Failure::with_status(errno.wrapping_neg() as u8, message)
    }

    pub fn with_status(status: u8, message: impl Display) -> Failure {
        Failure { message: message.to_string(), status, is_lacking: false }
    }

    /// Events cannot be opened. One that ferf does not know may be in a real perf's tables.
    pub fn unusable(error: ferf_record::Error) -> Failure {
        if error.is_usage { Failure::lacking(error) } else { Failure::with_status(1, error) }
    }

    /// Ends with this status and no message.
    pub fn silent(status: u8) -> Failure {
        Failure::with_status(status, "")
    }

    /// Standard output could not be written.
    pub fn output(error: io::Error) -> Failure {
        match error.kind() {
            // What a shell shows for death by SIGPIPE, which is how it ends unless the signal is blocked.
            io::ErrorKind::BrokenPipe => Failure::silent(128 + libc::SIGPIPE as u8),
            _ => Failure::with_status(1, format_args!("cannot write to standard output: {error}")),
        }
    }
}

impl From<ferf_args::Error> for Failure {
    fn from(error: ferf_args::Error) -> Failure {
        match error {
            ferf_args::Error::Misuse(message) => Failure::usage(message),
            ferf_args::Error::Lacking(message) => Failure::lacking(message),
            ferf_args::Error::Shown { status } => Failure::silent(status),
            ferf_args::Error::Output(error) => Failure::output(error),
        }
    }
}

impl From<ferf_data::Error> for Failure {
    fn from(error: ferf_data::Error) -> Failure {
        Failure::new(error)
    }
}

impl From<ferf_scripting::Error> for Failure {
    fn from(error: ferf_scripting::Error) -> Failure {
        match error {
            ferf_scripting::Error::Usage(message) => Failure::usage(message),
            ferf_scripting::Error::Failed(message) => Failure::new(message),
            ferf_scripting::Error::Ended { status, message } => Failure::with_status(status, message),
        }
    }
}

impl From<ferf_record::Error> for Failure {
    fn from(error: ferf_record::Error) -> Failure {
        if error.is_usage { Failure::usage(error) } else { Failure::new(error) }
    }
}

impl From<ferf_script::Error> for Failure {
    fn from(error: ferf_script::Error) -> Failure {
        match error {
            ferf_script::Error::Scripting(error) => error.into(),
            ferf_script::Error::Output(error) => Failure::output(error),
            ferf_script::Error::NoSuchEvent(_) => Failure::with_errno(libc::ENOENT, error),
            ferf_script::Error::Data(_) | ferf_script::Error::Field(_) => Failure::new(error),
        }
    }
}
