//! What `flamegraph` and `export` share: reading a recording into a profile, and writing one file from it.

mod destination;
pub mod page;

use std::mem::ManuallyDrop;

use ferf_data::attr::flag;
use ferf_data::kind;
use ferf_profile::{Collected, Needs, Profile};
use ferf_session::Summary;
use ferf_session::stack::Tally;

pub use destination::Destination;

use crate::args::Opt;
use crate::input::Input;
use crate::{Failure, output};
use ferf_text::event::{self, event_name};

/// Which events make up a profile.
#[derive(Default)]
pub struct Choice {
    pub event: Option<String>,
    /// What the recorder found that no sample stands for, by the name of the threads.
    pub unsampled: Vec<(Vec<u8>, u64)>,
}

impl Choice {
    pub const fn options<C: AsMut<Choice>>() -> [Opt<C>; 1] {
        [Opt::value("event", "name", "only this event, with or without its modifiers", |c: &mut C, v| {
            v.text().map(|name| c.as_mut().event = Some(name.into()))
        })
        .short('e')]
    }

    /// In elapsed time there is one event, so `--event` names the clock that it is made of.
    pub fn give_clock_to(&mut self, input: &mut Input) {
        if input.elapsed.is_asked_for() {
            input.elapsed.clock = self.event.take();
        }
    }
}

/// A profile, and the name of the program that its recorder started.
pub struct Read {
    pub profile: Profile,
    pub command: Option<String>,
    /// It is not dropped, since freeing every symbol table one by one would only delay the exit.
    pub summary: ManuallyDrop<Summary>,
    pub tally: Tally,
}

pub fn collect(input: &Input, choice: &Choice, needs: Needs) -> Result<Collected, Failure> {
    let mut options = ferf_profile::Options::new(needs, event_name);
    (options.event, options.policy) = (choice.event.clone(), input.policy);
    Ok(ferf_profile::collect(input.session()?, &options))
}

/// `name` is what messages call the recording. One without samples is a failure.
pub fn read(input: &Input, name: &str, choice: &Choice, needs: Needs) -> Result<Read, Failure> {
    let Collected { profile, summary, tally, passed } = collect(input, choice, needs)?;
    let mut profile = profile?;
    input.conclude(&summary, &tally);
    if profile.series().is_empty() {
        let samples = summary.count(kind::SAMPLE).max(passed);
        return Err(Failure::new(format_args!("{name}: {}", why_empty(&summary, choice, samples, passed))));
    }
    if passed == summary.count(kind::SAMPLE) && !input.elapsed.is_asked_for() {
        add_unsampled(&mut profile, &choice.unsampled);
    }
    let command = recorded_command(&summary);
    Ok(Read { profile, command, summary: ManuallyDrop::new(summary), tally })
}

/// Every thread ends part of the way through a period, so a little is always missing. That is left out.
fn add_unsampled(profile: &mut Profile, unsampled: &[(Vec<u8>, u64)]) {
    const NEGLIGIBLE_PERCENT: f64 = 5.0;
    let missing: u64 = unsampled.iter().map(|(_, weight)| weight).sum();
    let percent = 100.0 * missing as f64 / (missing as f64 + profile.series()[0].weight as f64);
    if percent >= NEGLIGIBLE_PERCENT {
        unsampled.iter().for_each(|(name, weight)| profile.add_unsampled(name, *weight));
        let what = if ferf_record::sees_kernel() {
            "the time of threads after their last sample; to see more, raise -F"
        } else {
            "time in the kernel, which takes root to see, or that of threads after their last sample, which takes a higher -F"
        };
        output::tell(format_args!(
            "ferf: {percent:.0}% of what the kernel counted is drawn as [not sampled]. It is {what}"
        ));
    }
}

fn why_empty(summary: &Summary, choice: &Choice, samples: u64, passed: u64) -> String {
    if samples == 0
        && let Some(unseen) = crate::diagnostics::privileged(&summary.privileged_programs)
    {
        return format!("there are no samples: {unseen}");
    }
    let names = summary.header.events.iter().map(|one| event::name(one, None).escape_ascii().to_string());
    let names = Vec::from_iter(names).join(", ");
    let lacks_kernel = summary.header.events.iter().all(|event| event.attr.has(flag::EXCLUDE_KERNEL));
    let or_in_kernel =
        if lacks_kernel { ", or have run only in the kernel, which was not sampled" } else { "" };
    match &choice.event {
        _ if samples == 0 && summary.lost() != 0 => {
            "there are no samples, because all were lost; record with a larger buffer (-m)".into()
        }
        _ if samples == 0 => format!(
            "there are no samples. The program may have ended or slept before {names} ticked once{or_in_kernel}; record \
             for longer, at a higher frequency (-F), or with `ferf flamegraph --wall`"
        ),
        _ if passed == 0 => format!("none of the {samples} samples passes the filters"),
        Some(event) => format!("no sample is of the event `{event}`; the events are {names}"),
        None => "there are no samples".into(),
    }
}

/// The file name of the recorder's first argument after `--`. The others may hold passwords.
fn recorded_command(summary: &Summary) -> Option<String> {
    use ferf_data::feature::{Feature, id};
    let Feature::CommandLine(words) = summary.header.features.get(id::CMDLINE)? else { return None };
    let program = words.get(words.iter().position(|word| word == b"--")? + 1)?;
    Some(String::from_utf8_lossy(program.rsplit(|&byte| byte == b'/').next()?).into_owned())
}

/// For a format that holds one event.
pub fn warn_of_other_events(profile: &Profile) {
    if let [shown, others @ ..] = profile.series()
        && !others.is_empty()
    {
        let others = Vec::from_iter(others.iter().map(|series| series.name.as_str())).join(", ");
        output::warn(format_args!(
            "only {} is shown; choose with --event from the others: {others}",
            shown.name
        ));
    }
}
