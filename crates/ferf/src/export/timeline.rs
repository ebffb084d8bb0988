//! The calls of a hardware trace, for Perfetto.

use std::convert::Infallible;

use ferf_export::Timeline;
use ferf_session::Item;
use ferf_session::stack::Tally;

use super::options::Options;
use super::{passes, start};
use crate::profile::Destination;
use crate::{Failure, diagnostics};

impl From<Infallible> for Failure {
    fn from(never: Infallible) -> Failure {
        match never {}
    }
}

pub fn run(mut options: Options) -> Result<(), Failure> {
    let destination = Destination::new(options.target.as_ref(), options.replaces)?;
    let trace = &mut options.input.session.trace;
    if trace.wanted.is_none() {
        trace.add(Some("be")).map_err(Failure::new)?;
    }
    let (recording, mut timeline) = (options.input.open()?, Timeline::default());
    let (session, wants) = (start(&mut options, recording)?, |item: &Item| passes(&options.filter, item));
    options.model.call_paths = false;
    let (summary, result) =
        ferf_export::export(session, options.model, &Tally::default(), wants, &mut timeline);
    result?;
    diagnostics::conclude(&summary, options.choice.verbose, false);
    if timeline.is_empty() {
        return Err(Failure::new(format_args!(
            "{} has no calls, which come of an Intel PT trace; for a timeline of samples, use --format firefox",
            options.input.path().display()
        )));
    }
    destination.write(|out| timeline.write(out))
}
