//! What a consumer is given: one record and the state of the machine at its moment.

use std::sync::Arc;

use ferf_data::attr::{flag, sample_type};
use ferf_data::sideband::{Body, TraceInfo};
use ferf_data::{
    BranchStack, Chunk, Endian, Error, Event, Header, Malformed, Record, Sample, Stamp, Words, kind,
};
use ferf_hwsamples::{Addition, Decoded, Traced};
use ferf_machine::Task;
use ferf_stacks::Sampled;
use ferf_tracepoint::Tracepoint;

/// One record, in time order.
///
/// A sample that carries a group's counters becomes one item for each counter that moved. A sample made of a
/// hardware trace has a record with a kind and a mode, but no contents.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub record: Record<'a>,
    /// The thread that the record is about. Its tid is -1 when there is none.
    pub task: Task<'a>,
    pub(crate) origin: Origin,
    pub(crate) extra: Option<&'a Extra>,
    pub(crate) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Stored(&'a Chunk),
    Made(&'a Traced, &'a Decoded),
}

/// Where a record lies in its chunk, and which event wrote it.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub position: u32,
    /// `None` for the recorder's own records.
    pub event: Option<u16>,
}

/// What earlier or later records add to a sample. Most samples have none of it.
#[derive(Clone, Default)]
pub(crate) struct Extra {
    pub counter: Option<CounterStep>,
    pub user_frames: UserFrames,
    pub addition: Option<Addition>,
    /// False for the second and later items that come of one record.
    pub is_repeat: bool,
    /// The record is only passing by: its sample is given later, or not at all.
    pub is_withheld: bool,
}

/// How far one counter of a group moved since its last sample.
#[derive(Clone, Copy)]
pub(crate) struct CounterStep {
    pub event: u16,
    pub id: u64,
    pub period: u64,
}

/// What became of the user frames that the kernel deferred.
#[derive(Clone, Default)]
pub(crate) enum UserFrames {
    #[default]
    AsRecorded,
    /// The whole call chain, in the recording's byte order.
    Joined(Arc<[u8]>),
    /// The thread's next frames were for another cookie.
    Missed,
}

impl<'a> Item<'a> {
    /// The recording's events and features, as far as they were known at this moment.
    #[inline]
    pub fn header(&self) -> &'a Header {
        &self.task.world.header
    }

    /// The index of the event in [`Header::events`]; `None` for the recorder's own records.
    #[inline]
    pub fn event_index(&self) -> Option<usize> {
        self.extra
            .and_then(|extra| extra.counter)
            .map(|step| step.event)
            .or(self.origin.event)
            .map(usize::from)
    }

    /// The event that it counts for.
    #[inline]
    pub fn event(&self) -> Option<&'a Event> {
        self.header().events.get(self.event_index()?)
    }

    /// The event whose attributes say how the record is laid out: for a group's counter, the leader.
    #[inline]
    pub fn writer(&self) -> Option<&'a Event> {
        self.header().events.get(usize::from(self.origin.event?))
    }

    /// The format of the event at `index`, if it is a tracepoint and the recording has its format.
    #[inline]
    pub fn tracepoint(&self, index: usize) -> Option<&'a Tracepoint> {
        self.task.world.tracepoints.get(index)?.as_deref()
    }

    /// Whether this is a sample to be counted.
    ///
    /// A sample's record also passes by at its own place in time when the sample has to wait for deferred
    /// frames, or when none of its counters moved.
    #[inline]
    pub fn is_sample(&self) -> bool {
        self.record.kind == kind::SAMPLE && !self.extra.is_some_and(|extra| extra.is_withheld)
    }

    /// Whether this is the first item to come of its record.
    #[inline]
    pub fn is_first_of_record(&self) -> bool {
        !self.extra.is_some_and(|extra| extra.is_repeat)
    }

    /// The sample, if it was made of a hardware trace.
    #[inline]
    pub fn traced(&self) -> Option<&'a Traced> {
        match self.source {
            Source::Made(traced, _) if self.record.kind == kind::SAMPLE => Some(traced),
            _ => None,
        }
    }

    /// The kind of hardware trace that the recording has announced, and how it was set up.
    pub fn trace_info(&self) -> Option<&'a TraceInfo> {
        self.task.world.trace_info.as_deref()
    }

    /// The bytes of trace that follow a `PERF_RECORD_AUXTRACE`.
    pub fn trace_data(&self) -> &'a [u8] {
        match self.source {
            Source::Stored(chunk) => chunk.payload(self.origin.position),
            Source::Made(..) => &[],
        }
    }

    /// The sample exactly as it is stored.
    #[inline]
    pub fn stored_sample(&self) -> Result<Sample<'a>, Error> {
        let event = self.writer().ok_or_else(|| self.error(Malformed::new("it is not a sample")))?;
        if let Source::Made(traced, decoded) = self.source {
            return Ok(decoded.sample(traced, event.ids[0]));
        }
        event.sample(&self.record).map_err(|fault| self.error(fault))
    }

    /// The sample, with its counter's step as the period and its deferred frames joined to it.
    #[inline(always)]
    pub fn sample(&self) -> Result<Sample<'a>, Error> {
        let mut sample = self.stored_sample()?;
        if let Some(extra) = self.extra {
            if let Some(step) = extra.counter {
                (sample.stamp.id, sample.period) = (step.id, step.period);
            }
            if let UserFrames::Joined(chain) = &extra.user_frames {
                sample.callchain = Some(Words::new(chain, self.header().endian));
            }
            if let Some(Addition { callchain, branches }) = &extra.addition {
                let words = |bytes: &'a Arc<[u8]>| Words::new(bytes, Endian::Little);
                sample.callchain = callchain.as_ref().map(words).or(sample.callchain);
                let added = branches.as_ref().map(|entries| BranchStack::new(words(entries), None));
                sample.branches = added.or(sample.branches);
            }
        }
        Ok(sample)
    }

    /// Gives [`Item::sample`] to `use_it`, without the copies that returning it takes.
    #[inline(always)]
    pub fn with_sample<T>(&self, use_it: impl FnOnce(&Sample<'a>) -> T) -> Result<T, Error> {
        let mut sample = Sample::default();
        match (self.source, self.extra, self.writer()) {
            (Source::Stored(_), None, Some(event)) => {
                event.read_sample(&mut sample, &self.record).map_err(|fault| self.error(fault))?
            }
            _ => sample = self.sample()?,
        }
        Ok(use_it(&sample))
    }

    /// See [`Event::bare_tracepoint`](ferf_data::Event::bare_tracepoint).
    #[inline(always)]
    pub fn bare_tracepoint(&self) -> Option<(Stamp, &'a [u8])> {
        let is_as_stored = matches!(self.source, Source::Stored(_)) && self.extra.is_none();
        self.writer().filter(|_| is_as_stored)?.bare_tracepoint(&self.record)
    }

    /// What a [`Resolver`](crate::stack::Resolver) needs to make a stack of this item's `sample`.
    #[inline]
    pub fn sampled<'s>(&'s self, sample: &'s Sample<'s>) -> Sampled<'s> {
        let writer = self.writer().expect("only an item of an event has a sample");
        Sampled { task: &self.task, sample, attr: &writer.attr, mode: self.record.cpu_mode(), stitched: &[] }
    }

    /// The cookie that ends the call chain of a sample whose user frames are still to come.
    #[inline]
    pub fn pending_cookie(&self, sample: &Sample) -> Option<u64> {
        let is_pending = self.extra.is_none_or(|extra| matches!(extra.user_frames, UserFrames::AsRecorded));
        self.writer().filter(|event| is_pending && event.attr.has(flag::DEFER_CALLCHAIN))?;
        sample.deferred_cookie()
    }

    /// The path of the sample's cgroup, if a record named it.
    pub fn cgroup(&self) -> Option<&'a [u8]> {
        self.writer().filter(|event| event.attr.samples(sample_type::CGROUP))?;
        let id = self.stored_sample().ok()?.cgroup;
        Some(&self.task.world.cgroups.find(id)?.file)
    }

    /// Who, when and where, as far as the record says.
    #[inline]
    pub fn stamp(&self) -> Result<Stamp, Error> {
        if let Source::Made(traced, _) = self.source {
            return Ok(traced.stamp(self.writer().map_or(u64::MAX, |event| event.ids[0])));
        }
        self.writer().map_or(Ok(Stamp::default()), |event| {
            event.stamp(&self.record).map_err(|fault| self.error(fault))
        })
    }

    /// What a record other than a sample says.
    pub fn sideband(&self) -> Result<Body<'a>, Error> {
        if let Source::Made(made, decoded) = self.source {
            return Ok(match self.record.kind {
                kind::AUXTRACE_ERROR => Body::TraceError(decoded.error(made)),
                kind::ATTR => {
                    let attr = self.header().events[usize::from(made.event)].attr.clone();
                    Body::Attr { attr, ids: Words::default() }
                }
                _ => Body::Other,
            });
        }
        self.record.sideband(self.writer().map(|event| &event.attr)).map_err(|fault| self.error(fault))
    }

    /// The file that holds the record, and its offset there.
    pub fn location(&self) -> (&'a std::path::Path, u64) {
        match self.source {
            Source::Stored(chunk) => (chunk.path(), chunk.file_offset(self.origin.position)),
            Source::Made(..) => ("the hardware trace".as_ref(), 0),
        }
    }

    #[cold]
    fn error(&self, fault: Malformed) -> Error {
        let (path, offset) = self.location();
        fault.at(path, offset)
    }
}
