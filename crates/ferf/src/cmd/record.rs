//! `ferf record`.

use std::ffi::OsString;

pub use crate::recording::options::COMMAND;
use crate::{Failure, recording};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut config = recording::configured()?;
    config.options.command = COMMAND.parse(arguments, &mut config)?;
    recording::start(config)
}
