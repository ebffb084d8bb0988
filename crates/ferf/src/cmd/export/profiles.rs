//! The formats of other profilers.

use ferf_export::{firefox, folded, pprof};
use ferf_profile::CallTree;

use super::options::{Options, Tool};
use crate::Failure;
use crate::profile::{self, Destination, Extra};

pub fn run(options: Options, tool: Tool) -> Result<(), Failure> {
    let input = &options.input;
    let destination = Destination::new(options.target.as_ref(), input.access(), options.replaces)?;
    let detail = match tool {
        Tool::Folded => folded::DETAIL,
        Tool::Pprof => pprof::DETAIL,
        Tool::Firefox if input.elapsed.is_asked_for() => firefox::ELAPSED_DETAIL,
        Tool::Firefox => firefox::DETAIL,
    };
    let mut read = profile::read(input, detail, Extra::Nothing)?;
    read.conclude(input, &[])?;
    let tree = CallTree::of(&read.reading.profile);
    read.reading.profile.clear();
    if !matches!(tool, Tool::Pprof) {
        profile::warn_of_other_events(&tree);
    }
    let jobs = read.reading.profile.jobs();
    destination.write(|out| match tool {
        Tool::Folded => folded::write(&tree, out),
        Tool::Pprof => pprof::write(&tree, jobs, out),
        Tool::Firefox => firefox::write(&tree, &read.command().unwrap_or_else(|| input.name()), jobs, out),
    })?;
    crate::leave_to_exit((read, tree));
    Ok(())
}
