//! The formats of other profilers.

use ferf_export::{firefox, folded, pprof};

use super::options::{Options, Tool};
use crate::Failure;
use crate::profile::{self, Destination, Read};

pub fn run(options: Options, tool: Tool) -> Result<(), Failure> {
    let destination = Destination::new(options.target.as_ref(), options.input.access(), options.replaces)?;
    let needs = match tool {
        Tool::Folded => folded::NEEDS,
        Tool::Pprof => pprof::NEEDS,
        Tool::Firefox => firefox::NEEDS,
    };
    let name = options.input.path().display().to_string();
    let Read { profile, command, .. } = profile::read(&options.input, &name, &options.choice, needs)?;
    if !matches!(tool, Tool::Pprof) {
        profile::warn_of_other_events(&profile);
    }
    destination.write(|out| match tool {
        Tool::Folded => folded::write(&profile, out),
        Tool::Pprof => pprof::write(&profile, out),
        Tool::Firefox => firefox::write(&profile, command.as_ref().unwrap_or(&name), out),
    })
}
