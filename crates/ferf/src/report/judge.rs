//! What the filters make of each sample.

use ferf_report::Verdict;
use ferf_session::{Item, Session};

use super::options::Options;
use crate::filter::{Filter, Switch};
use crate::{Failure, diagnostics};

pub struct Judge<'a> {
    filter: &'a Filter,
    switch: &'a mut Switch,
}

impl<'a> Judge<'a> {
    /// Fits the filters to the recording.
    pub fn new(options: &'a mut Options, session: &Session) -> Result<Judge<'a>, Failure> {
        if options.verbose {
            diagnostics::describe_header(session.header());
        }
        options.filter.prepare(session.header(), false)?;
        options.switch.check(session)?;
        Ok(Judge { filter: &options.filter, switch: &mut options.switch })
    }

    /// The ranges of `--time`, outside which a trace need not be decoded.
    pub fn times(&self) -> &[(u64, u64)] {
        self.filter.times()
    }

    /// As in perf, a sample at another time or on another CPU is not even part of the total.
    #[inline]
    pub fn verdict(&mut self, item: &Item) -> Result<Verdict, Failure> {
        let filter = self.filter;
        let sample = if filter.needs_sample() { Some(item.sample()?) } else { None };
        let passes_stamp = sample.as_ref().is_none_or(|it| filter.passes_stamp(it.stamp.time, it.stamp.cpu));
        Ok(if !passes_stamp || !self.switch.passes(item) {
            Verdict::Dropped
        } else if filter.passes_thread(item) && sample.is_none_or(|it| filter.passes_code(item, it.ip)) {
            Verdict::Kept
        } else {
            Verdict::Filtered
        })
    }
}
