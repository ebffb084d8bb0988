//! Timelines for Perfetto: the calls of a hardware trace, or else threads' states.

use std::convert::Infallible;

use ferf_data::kind;
use ferf_export::Timeline;
use ferf_profile::Detail;
use ferf_session::Item;

use super::options::Options;
use super::{engine, passes};
use crate::Failure;
use crate::input::Input;
use crate::profile::{self, Destination, Extra, Read};

impl From<Infallible> for Failure {
    fn from(never: Infallible) -> Failure {
        match never {}
    }
}

pub fn run(mut options: Options) -> Result<(), Failure> {
    let destination = Destination::new(options.target.as_ref(), options.input.access(), options.replaces)?;
    if options.input.elapsed.is_asked_for() || !has_trace(&mut options.input)? {
        return write_threads(&options.input, &destination);
    }
    let trace = &mut options.input.session.trace;
    if trace.wanted.is_none() {
        trace.add(Some("be")).map_err(Failure::new)?;
    }
    let (session, engine) = (options.input.session()?, engine(&options));
    let (filter, mut timeline) = (session.filter(), Timeline::default());
    options.model.call_paths = false;
    let wants = |item: &Item| passes(&filter, item);
    let (summary, result) = ferf_export::export(session, options.model, &engine, wants, &mut timeline);
    result?;
    options.input.conclude(&summary, &engine.tally());
    if timeline.is_empty() {
        return Err(Failure::new(format_args!(
            "{} has no calls, which come of an Intel PT trace; for a timeline of samples, use --format firefox",
            options.input.name()
        )));
    }
    destination.write(|out| timeline.write(out))
}

/// A pipe says so only among its records, before the first sample.
fn has_trace(input: &mut Input) -> Result<bool, Failure> {
    input.keep_pipe()?;
    let mut recording = input.open()?;
    while let Some(ferf_data::Found { record, .. }) = recording.records.next_record()? {
        if matches!(record.kind, kind::AUXTRACE_INFO | kind::SAMPLE) {
            return Ok(record.kind == kind::AUXTRACE_INFO);
        }
    }
    Ok(false)
}

fn write_threads(input: &Input, destination: &Destination) -> Result<(), Failure> {
    let Read { reading, waits, .. } = profile::read(input, Detail::STACKS, Extra::Observations)?;
    input.conclude(&reading.summary, &reading.tally);
    let waits = waits.expect("observations come of following the scheduler");
    destination.write(|out| ferf_export::write_threads(&reading.profile, &waits, out))?;
    crate::leave_to_exit((reading, waits));
    Ok(())
}
