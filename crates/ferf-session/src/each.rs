//! The short way to read a recording: one sample after another.

use std::num::NonZeroUsize;
use std::path::Path;

use ferf_data::{Error, Recording, Sample};

use crate::stack::{DEFAULT_LIMIT, Frame, Tally, Walker};
use crate::{Item, Options, Render, Select, Session, Summary};

struct Visitor<'a, F> {
    visit: F,
    walker: Walker<'a>,
    frames: Vec<Frame>,
}

impl<F: FnMut(&Item, &Sample, &[Frame]) + Send> Select for Visitor<'_, F> {
    type Note = ();
    type Error = Error;

    fn select(&mut self, item: &Item) -> Result<Option<()>, Error> {
        if item.is_sample() {
            let sample = item.sample()?;
            self.walker.stack(item, &sample, DEFAULT_LIMIT, &[], &mut self.frames);
            if self.frames.is_empty() {
                self.frames.push(Frame { address: sample.ip, mode: item.record.cpu_mode() });
            }
            (self.visit)(item, &sample, &self.frames);
        }
        Ok(None)
    }
}

/// The renderer of a consumer that does all its work in [`Select`].
pub struct NoOutput;

impl<S: Select> Render<S> for NoOutput {
    type Output = ();

    fn render(&mut self, _: &Item, _: &S::Note, (): &mut ()) -> Result<(), S::Error> {
        Ok(())
    }
}

impl Session {
    /// Opens a file, a directory or `-`, for one thread. A bundle that is a directory brings its binaries.
    pub fn open(path: impl AsRef<Path>) -> Result<Session, Error> {
        let (recording, mut options) = (Recording::open(path.as_ref())?, Options::default());
        let bundle = recording.directory.as_ref().map(|directory| directory.join("bundle"));
        options.search.bundles.extend(bundle.filter(|folder| folder.is_dir()));
        options.jobs = NonZeroUsize::MIN;
        Session::new(recording, options)
    }

    /// Calls `visit` with each sample in time order, and with its stack, unwound and leaf first. A sample
    /// without a call chain has one frame. [`Session::run`] is the way to use every core.
    pub fn for_each_sample(
        self,
        visit: impl FnMut(&Item, &Sample, &[Frame]) + Send,
    ) -> Result<Summary, Error> {
        let tally = Tally::default();
        let visitor = Visitor { visit, walker: Walker::new(&tally), frames: Vec::new() };
        let (_, summary, result) = self.run(visitor, || NoOutput, |()| Ok(()));
        result.map(|()| summary)
    }
}
