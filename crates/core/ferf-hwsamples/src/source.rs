//! What the timeline asks of a source of samples, and the search for a trace's buffers.

use std::sync::Arc;

use ferf_data::attr::{event_type, flag, sample_type};
use ferf_data::sideband::{Body, IdEntry, TraceInfo, TraceSource};
use ferf_data::{Attr, Event, Malformed, Record, Records, Sample, SharedBytes, Stamp, kind, trace_kind};
use ferf_machine::Machine;

use crate::pt::PtSource;
use crate::spe::SpeSource;
use crate::{Decoded, TraceOptions, WorkerPool};

/// Some of the bytes that one CPU or thread wrote.
#[derive(Clone)]
pub struct Buffer {
    pub bytes: SharedBytes,
    pub source: TraceSource,

    /// The sample that held it, if one did.
    pub sample: Option<Stamp>,
}

/// The kernel's record that is delivered next.
pub struct Upcoming<'a> {
    pub record: Record<'a>,
    /// The index of its event.
    pub event: usize,
    pub stamp: Stamp,
    /// [`Body::Other`] for a sample.
    pub body: Body<'a>,
    pub sample: Option<Sample<'a>>,
}

impl Upcoming<'_> {
    /// In nanoseconds, if it has one.
    pub fn time(&self) -> Option<u64> {
        Some(self.stamp.time).filter(|&time| time != 0 && time != u64::MAX)
    }
}

/// One kind of trace, between its bytes and the timeline.
pub trait SampleSource: Send {
    /// Takes the next buffer of its queue. Those of a file all come before the first call of `advance`.
    fn add(&mut self, buffer: Buffer);

    /// Makes the samples that precede `next`, or with `None` all that are left.
    ///
    /// Returns false to pause when `out` is full; it is then called again with the same record.
    fn advance(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool;

    /// What the trace adds to the recorded sample that `advance` has just caught up with.
    fn take_addition(&mut self) -> Option<Addition> {
        None
    }

    /// What the user should know at the end, such as how much of the trace was damaged.
    fn warnings(&self) -> Vec<String>;
}

/// Words in little-endian order, for the fields of a sample that lacks them.
#[derive(Clone)]
pub struct Addition {
    pub callchain: Option<Arc<[u8]>>,
    pub branches: Option<Arc<[u8]>>,
}

/// What a decoder is made from.
pub struct Setup<'a> {
    pub info: &'a TraceInfo,
    pub options: &'a TraceOptions,
    pub machine: &'a mut Machine,
    pub pool: &'a Arc<WorkerPool>,
}

impl Setup<'_> {
    /// The event that wrote the trace.
    pub fn traced_event(&self, pmu_type: u32) -> Option<Event> {
        self.machine.world.header.events.iter().find(|event| event.attr.kind == pmu_type).cloned()
    }

    /// The attributes that the events made of `traced` start from. They sample the address, thread and period.
    pub fn inherited_attr(traced: &Event, has_times: bool) -> Attr {
        use {flag::*, sample_type::*};
        const SIZE: u32 = 144;
        let kept = traced.attr.sample_type & (ADDR | ID | STREAM_ID | CPU | IDENTIFIER);
        let excluded = EXCLUDE_USER | EXCLUDE_KERNEL | EXCLUDE_HV | EXCLUDE_HOST | EXCLUDE_GUEST;
        Attr {
            kind: event_type::HARDWARE,
            size: SIZE,
            sample_type: kept | IP | TID | PERIOD | if has_times { TIME } else { 0 },
            read_format: traced.attr.read_format,
            flags: traced.attr.flags & (excluded | SAMPLE_ID_ALL),
            ..Attr::default()
        }
    }

    /// Adds an event for samples made of `traced`, and returns what [`Traced::new`] takes. Without a name, it is
    /// called after its attributes.
    pub fn declare(&mut self, traced: &Event, attr: Attr, name: Option<&str>) -> Result<u16, Malformed> {
        const FAR_FROM_THE_KERNELS: u64 = 1_000_000_000;
        let events = &self.machine.world.header.events;
        let first = traced.ids.first().map_or(0, |&id| id).wrapping_add(FAR_FROM_THE_KERNELS).max(1);
        let id = (0..).map(|n| first.wrapping_add(n)).find(|&id| events.index_of_id(id).is_none());
        let (index, mut event) = (events.len(), Event::new(attr, id.into_iter().collect())?);
        event.name = name.map(|name| name.into());
        self.machine.declare(event).map(|()| index as u16)
    }
}

/// `None` for a kind of trace that we cannot decode.
fn source_for(setup: Setup) -> Result<Option<Box<dyn SampleSource>>, Malformed> {
    Ok(match setup.info.kind {
        trace_kind::ARM_SPE => SpeSource::new(setup)?.map(|source| Box::new(source) as _),
        trace_kind::INTEL_PT => Some(Box::new(PtSource::new(setup)?)),
        _ => None,
    })
}

/// The recording's trace, if it has one that is to be decoded.
pub struct Trace {
    options: TraceOptions,
    pool: Arc<WorkerPool>,
    /// A second reader of a file, which finds the buffers. A pipe's are taken as they come.
    lookahead: Option<Records>,
    takes_buffers_as_they_come: bool,
    /// Says which queue the samples of each id belong to.
    ids: Vec<IdEntry>,

    pub decoder: Option<Box<dyn SampleSource>>,
    /// The kind of a trace that is passed over although it was wanted.
    pub undecoded: Option<u32>,
}

impl Trace {
    pub fn new(options: TraceOptions, pool: Arc<WorkerPool>, lookahead: Option<Records>) -> Trace {
        Trace {
            takes_buffers_as_they_come: lookahead.is_none(),
            options,
            pool,
            lookahead,
            ids: Vec::new(),

            decoder: None,
            undecoded: None,
        }
    }

    /// Starts the decoder, which adds its events to the header.
    pub fn begin(&mut self, info: &TraceInfo, machine: &mut Machine) -> Result<(), Malformed> {
        if self.options.is_off || self.decoder.is_some() {
            return Ok(());
        }
        self.decoder = source_for(Setup { info, options: &self.options, machine, pool: &self.pool })?;
        self.undecoded = self.decoder.is_none().then_some(info.kind);
        if self.decoder.is_some() {
            self.find_buffers(machine);
        }
        Ok(())
    }

    /// A buffer is written after the records of its time, so waiting for it would put its samples too late.
    ///
    /// Hopping from record to record finds the same buffers as the file's index, and also works for a file that
    /// was cut short. A fault is left for the main reader to report in its turn.
    fn find_buffers(&mut self, machine: &Machine) {
        let Some(mut records) = self.lookahead.take() else { return };
        let events = &machine.world.header.events;
        let has_sampled_trace = events.iter().any(|event| event.attr.samples(sample_type::AUX));
        while let Ok(Some(found)) = records.next_record() {
            let record = &found.record;
            match record.kind {
                kind::AUXTRACE | kind::ID_INDEX => match record.sideband(None) {
                    Ok(Body::TraceData(source)) => {
                        self.queue(SharedBytes::new(found.chunk, found.payload), source, None)
                    }
                    Ok(Body::IdIndex(entries)) => self.ids.extend(entries),
                    _ => {}
                },
                kind::SAMPLE if has_sampled_trace => {
                    if let Ok(Some(event)) = events.index_of(record)
                        && let Ok(Sample { aux: aux @ [_, ..], stamp, .. }) = events[event].sample(record)
                        && let Some(entry) = self.ids.iter().find(|entry| entry.id == stamp.id)
                    {
                        let (queue, tid, cpu) = (entry.index as u32, entry.tid as i32, entry.cpu as i32);
                        let source =
                            TraceSource { size: aux.len() as u64, offset: 0, reference: 0, queue, tid, cpu };
                        self.queue(SharedBytes::new(found.chunk, aux), source, Some(stamp));
                    }
                }
                _ => {}
            }
        }
    }

    /// Takes a buffer that the main reader has come to.
    pub fn pass_by(&mut self, bytes: SharedBytes, source: TraceSource) {
        if self.takes_buffers_as_they_come {
            self.queue(bytes, source, None);
        }
    }

    fn queue(&mut self, bytes: SharedBytes, source: TraceSource, sample: Option<Stamp>) {
        let is_wanted =
            source.cpu < 0 || self.options.cpus.as_ref().is_none_or(|cpus| cpus.contains(source.cpu));
        if let Some(decoder) = self.decoder.as_mut().filter(|_| is_wanted) {
            decoder.add(Buffer { bytes, source, sample });
        }
    }
}
