//! Gathers what the page shows besides the stacks, which takes further readings of the recording.

use std::mem::ManuallyDrop;

use ferf_annotate::Needs;
use ferf_data::attr::flag;
use ferf_page::html::{self, Extras};
use ferf_profile::Profile;
use ferf_waits::End;

use crate::Failure;
use crate::annotated::Annotated;
use crate::elapsed::Waits;
use crate::input::Input;
use crate::profile::{self, Choice, Destination, Read};
use crate::showing::Showing;
use crate::verdict::Verdict;

/// What the page is to hold.
pub struct Page<'a> {
    pub input: &'a Input,
    pub choice: &'a Choice,
    pub title: Option<&'a str>,
    /// Where to find source text, if that is to go in.
    pub sources: Option<&'a Showing>,
}

impl Page<'_> {
    /// Writes it, and returns its verdict and its count of samples.
    pub fn write(&self, destination: &Destination) -> Result<(Verdict, u64), Failure> {
        let running = self.input.for_running_time();
        let annotated =
            Annotated::read(&running, self.sources.unwrap_or(&Showing::default()), Needs::Instructions)?;
        let has_switches =
            annotated.summary.header.events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH));
        let waits =
            (has_switches || self.input.elapsed.is_asked_for()).then(|| Waits::read(&running)).transpose()?;
        let (Read { profile, command, summary, tally }, name) =
            (self.read(waits.as_ref())?, self.input.name());
        let verdict = Verdict::from(&running, waits.as_ref(), &annotated, (&summary, &tally))?;
        let events = verdict.events.clone();
        let extras = Extras {
            headline: None,
            verdict: verdict.rows(),
            model: waits.as_ref().map(|waits| &waits.model),
            costs: Some((&annotated.costs, &events)),
            sources: self.sources.map(|_| &annotated.sources),
        };
        let title = self.title.or(command.as_deref()).unwrap_or(&name);
        destination.write(|out| html::write(&profile, title, &extras, out))?;
        let samples = profile.series().iter().map(|series| series.count).sum();
        let samples = if self.input.elapsed.is_asked_for() {
            annotated.summary.count(ferf_data::kind::SAMPLE)
        } else {
            samples
        };
        // Freeing these here would delay the exit, and `top` goes on, so they must be freed somewhere.
        std::thread::spawn(move || drop((profile, annotated, ManuallyDrop::into_inner(summary))));
        Ok((verdict, samples))
    }

    /// Elapsed time has the critical path as a second series, if the recording can tell it.
    fn read(&self, waits: Option<&Waits>) -> Result<Read, Failure> {
        let (mut input, asked) = (self.input.clone(), self.input.elapsed.path);
        (input.elapsed.wall, input.elapsed.path) = (self.input.elapsed.is_asked_for(), None);
        let mut read = profile::read(&input, &input.name(), self.choice, html::NEEDS)?;
        let has_path = input.elapsed.wall
            && waits.is_some_and(|waits| waits.model.critical_path(End::default()).is_ok());
        if has_path || asked.is_some() {
            input.elapsed.path = Some(asked.unwrap_or_default());
            let path: Profile = profile::collect(&input, self.choice, html::NEEDS)?.profile?;
            read.profile.add_series("critical path", &path);
        }
        if asked.is_some() {
            read.profile.lead_with_last_series();
        }
        Ok(read)
    }
}
