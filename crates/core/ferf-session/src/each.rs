//! The short way to read a recording: one sample after another.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;

use ferf_data::{Error, Sample};
use ferf_stacks::{Engine, Frame, Policy, Resolver};

use crate::consumer::{NoOutput, Select};
use crate::filter::Filter;
use crate::item::Item;
use crate::session::Session;
use crate::summary::Summary;

/// Why the visits ended before the recording did.
enum Stop {
    Asked,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Failed(error)
    }
}

struct Visitor<'a, F> {
    visit: F,
    filter: Arc<Filter>,
    resolver: Resolver<'a>,
    frames: Vec<Frame>,
}

impl<F: FnMut(&Item, &Sample, &[Frame]) -> ControlFlow<()> + Send> Select for Visitor<'_, F> {
    type Note = ();
    type Error = Stop;

    fn select(&mut self, item: &Item) -> Result<Option<()>, Stop> {
        if !item.is_sample() || !self.filter.passes(item)? {
            return Ok(None);
        }
        let sample = item.sample()?;
        let sampled = item.sampled(&sample);
        self.resolver.frames(&sampled, &mut self.frames);
        if self.frames.is_empty() {
            self.frames.push(sampled.leaf());
        }
        match (self.visit)(item, &sample, &self.frames) {
            ControlFlow::Continue(()) => Ok(None),
            ControlFlow::Break(()) => Err(Stop::Asked),
        }
    }
}

impl Session {
    /// Calls `visit` with each sample that passes the filter, in time order, and with its frames, unwound and leaf
    /// first. A sample without a call chain has one frame. This uses one core; [`Session::fold`] uses all.
    pub fn for_each_sample(
        self,
        mut visit: impl FnMut(&Item, &Sample, &[Frame]) + Send,
    ) -> Result<Summary, Error> {
        self.try_for_each_sample(|item, sample, frames| {
            visit(item, sample, frames);
            ControlFlow::Continue(())
        })
    }

    /// As [`Session::for_each_sample`], until `visit` breaks. The rest of the recording is then not read.
    pub fn try_for_each_sample(
        mut self,
        visit: impl FnMut(&Item, &Sample, &[Frame]) -> ControlFlow<()> + Send,
    ) -> Result<Summary, Error> {
        self.options.jobs = NonZeroUsize::MIN;
        let engine = Engine::new(Policy::default());
        let visitor =
            Visitor { visit, filter: self.filter(), resolver: engine.resolver(), frames: Vec::new() };
        match self.run(visitor, || NoOutput, |()| Ok(())) {
            (_, _, Err(Stop::Failed(error))) => Err(error),
            (_, summary, Ok(()) | Err(Stop::Asked)) => Ok(summary),
        }
    }
}
