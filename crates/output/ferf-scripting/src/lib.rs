//! Runs other people's code over a recording, through perf's two interfaces: [`python`] scripts in a child process,
//! and [`dlfilter`] libraries in this one.

pub mod dlfilter;
pub mod python;

/// Why a script or a filter did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was named is no script.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    /// The script ended with this exit status. The message is empty if Python has already said why.
    #[error("{message}")]
    Ended { status: u8, message: String },
}

impl Error {
    fn new(message: impl std::fmt::Display) -> Error {
        Error::Failed(message.to_string())
    }

    fn silent(status: u8) -> Error {
        Error::Ended { status, message: String::new() }
    }
}
