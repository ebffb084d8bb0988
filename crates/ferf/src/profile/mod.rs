//! The one reading of a recording that every view is made of, and the writing of a file from it.

mod destination;
pub mod page;

use ferf_data::attr::flag;
use ferf_data::kind;
use ferf_profile::{CallTree, Detail, Order, Reader, Reading, is_meant, printable};
use ferf_session::{Session, Summary};
use ferf_text::doubts::Sentence;
use ferf_verdict::Doubt;
use ferf_waits::{PathError, Waits};

pub use destination::Destination;
pub use ferf_waits::Extra;

use crate::elapsed::RECIPE;
use crate::input::Input;
use crate::{Failure, output};

pub struct Read {
    pub reading: Reading,
    pub waits: Option<Waits>,
    /// Where binaries and sources were looked for.
    pub search: ferf_symbols::Search,
}

/// Opens the recording and reads it.
pub fn read(input: &Input, detail: Detail, extra: Extra) -> Result<Read, Failure> {
    read_session(input, input.session()?, detail, extra)
}

pub fn read_session(input: &Input, session: Session, detail: Detail, extra: Extra) -> Result<Read, Failure> {
    let detail = Detail { own_language: detail.own_language && !input.shows_interpreters, ..detail };
    let selection = input.selection(&session);
    let search = session.search().clone();
    let lists = extra == Extra::Observations;
    let elapsed = input.elapsed.chosen().or(lists.then_some(ferf_waits::Elapsed::Wall));
    let follows_scheduler = match extra {
        _ if elapsed.is_some() => true,
        Extra::Nothing => false,
        Extra::Verdict | Extra::Page => may_have_switches(&session),
        Extra::Duration | Extra::Wakers | Extra::Observations => true,
    };
    let (mut reading, waits) = if follows_scheduler {
        let options = ferf_waits::Options { elapsed, detail, extra };
        let (reading, waits) =
            ferf_waits::read(session, &selection, options).map_err(|error| failure(input, error))?;
        (reading, Some(waits))
    } else {
        (Reader::new(&session, &selection, detail).read(session, Order::default()), None)
    };
    std::mem::replace(&mut reading.result, Ok(()))?;
    check_event(input, &reading.summary)?;
    if let Some(waits) = &waits
        && elapsed.is_some()
    {
        warn_of_states(input, waits);
    }
    Ok(Read { reading, waits, search })
}

/// A pipe names its events only among its records.
fn may_have_switches(session: &Session) -> bool {
    let header = session.header();
    let tells_states = |(index, event): (usize, &ferf_data::Event)| {
        event.attr.has(flag::CONTEXT_SWITCH)
            || ferf_waits::is_of_scheduler(&event.attr, session.tracepoint(index))
    };
    header.file.is_none() || header.events.iter().enumerate().any(tells_states)
}

fn failure(input: &Input, error: ferf_waits::Error) -> Failure {
    let remedy = match error {
        ferf_waits::Error::Read(error) => return error.into(),
        ferf_waits::Error::NothingToMeasure { .. } => format!("; {RECIPE}"),
        ferf_waits::Error::Path(PathError::NoSwitches | PathError::NoWakes) => {
            format!(", which the critical path needs; as root, {RECIPE}")
        }
        _ => String::new(),
    };
    Failure::new(format_args!("{}: {error}{remedy}", input.name()))
}

/// Says what keeps elapsed time from being whole.
pub fn warn_of_states(input: &Input, waits: &Waits) {
    match Doubt::of_states(&waits.model.contents) {
        Some(Doubt::NoSwitches) => output::warn(format_args!(
            "{} has no context switches, so no waiting is shown; {RECIPE}",
            input.name()
        )),
        Some(doubt) => output::warn(Sentence(&doubt)),
        None => {}
    }
}

fn event_list(summary: &Summary) -> String {
    Vec::from_iter(summary.event_names().iter().map(|name| printable(name).into_owned())).join(", ")
}

/// Fails if `--event` names none of the recording's.
pub fn check_event(input: &Input, summary: &Summary) -> Result<(), Failure> {
    match &input.event {
        Some(event) if !summary.event_names().iter().any(|name| is_meant(event, &printable(name))) => {
            let (name, events) = (input.name(), event_list(summary));
            Err(Failure::new(format_args!(
                "{name}: no sample is of the event `{event}`; the events are {events}"
            )))
        }
        _ => Ok(()),
    }
}

impl Read {
    /// Says how the reading went, and fails if there is nothing to draw. `unsampled` is what the recorder found that no
    /// sample stands for, by the name of the threads.
    pub fn conclude(&mut self, input: &Input, unsampled: &[(Vec<u8>, u64)]) -> Result<(), Failure> {
        let Reading { profile, summary, tally, .. } = &mut self.reading;
        input.conclude(summary, tally);
        let Some(series) = profile.series().into_iter().next() else {
            return Err(emptiness(summary, input));
        };
        // Every thread ends part of the way through a period, so a little is always missing. That is left out.
        const NEGLIGIBLE_PERCENT: f64 = 5.0;
        let missing: u64 = unsampled.iter().map(|(_, weight)| weight).sum();
        let percent = ferf_text::percent(missing, missing.saturating_add(series.total.weight));
        if percent < NEGLIGIBLE_PERCENT || !profile.is_of_samples() || !input.filter.passes_all() {
            return Ok(());
        }
        profile.add_unsampled(series.measures[0], unsampled);
        let what = if ferf_record::sees_kernel() {
            "the time of threads after their last sample; to see more, raise -F"
        } else {
            "time in the kernel, which takes root to see, or that of threads after their last sample, which takes a higher -F"
        };
        output::tell(format_args!(
            "ferf: {percent:.0}% of what the kernel counted is drawn as [not sampled]. It is {what}"
        ));
        Ok(())
    }

    /// How many of the recording's samples were selected.
    pub fn samples(&self) -> u64 {
        let series =
            self.waits.as_ref().map_or_else(|| self.reading.profile.series(), |waits| waits.sampled.clone());
        series.iter().map(|series| series.total.count).sum()
    }

    /// The file name of the recorder's first argument after `--`. The others may hold passwords.
    pub fn command(&self) -> Option<String> {
        use ferf_data::feature::{Feature, id};
        let Feature::CommandLine(words) = self.reading.summary.header.features.get(id::CMDLINE)? else {
            return None;
        };
        let program = words.get(words.iter().position(|word| word == b"--")? + 1)?;
        Some(String::from_utf8_lossy(program.rsplit(|&byte| byte == b'/').next()?).into_owned())
    }
}

/// The failure of a view that has nothing to show.
pub fn emptiness(summary: &Summary, input: &Input) -> Failure {
    Failure::new(format_args!("{}: {}", input.name(), why_empty(summary, input)))
}

fn why_empty(summary: &Summary, input: &Input) -> String {
    let samples = summary.count(kind::SAMPLE);
    let names = event_list(summary);
    if samples != 0 {
        return match &input.event {
            Some(event) if input.filter.passes_all() => {
                format!("no sample is of the event `{event}`; the events are {names}")
            }
            _ if input.time_text.is_some() => format!(
                "none of the {samples} samples passes the filters; --time takes the times that `ferf script` prints, \
                 or shares such as 0%-50%"
            ),
            _ => format!("none of the {samples} samples passes the filters"),
        };
    }
    if let Some(unseen) = ferf_text::doubts::privileged(&summary.privileged_programs) {
        return format!("there are no samples: {unseen}");
    }
    if summary.lost() != 0 {
        return "there are no samples, because all were lost; record with a larger buffer (-m)".into();
    }
    let lacks_kernel = summary.header.events.iter().all(|event| event.attr.has(flag::EXCLUDE_KERNEL));
    let or_in_kernel =
        if lacks_kernel { ", or have run only in the kernel, which was not sampled" } else { "" };
    format!(
        "there are no samples. The program may have ended or slept before {names} ticked once{or_in_kernel}; record \
         for longer, at a higher frequency (-F), or with `ferf flamegraph --wall`"
    )
}

/// For a format that holds one event.
pub fn warn_of_other_events(tree: &CallTree) {
    if let [shown, others @ ..] = &tree.series[..]
        && !others.is_empty()
    {
        let others = Vec::from_iter(others.iter().map(|series| series.name.as_str())).join(", ");
        output::warn(format_args!(
            "only {} is shown; choose with --event from the others: {others}",
            shown.name
        ));
    }
}
