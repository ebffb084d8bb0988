//! The ordered stage: puts records in time order, applies them to the machine, and fills batches.

mod ahead;
mod arrivals;
mod budget;
mod delivery;
mod headers;
mod held;
mod merge;
mod repeats;
mod traced;

use std::sync::Arc;

use ferf_data::feature::id;
use ferf_data::{Chunk, Error, Records, trace_kind};
use ferf_hwsamples::Trace;
use ferf_hwsamples::WorkerPool;
use ferf_machine::Machine;

use crate::batch::Batch;
use crate::consumer::Select;
use crate::item::Origin;
use crate::options::Options;
use crate::scanner::Scanner;
use crate::summary::Summary;
pub(crate) use ahead::ReadAhead;
use arrivals::{Arrival, Arrivals};
use delivery::Delivery;
pub(crate) use headers::RecordHeaders;

pub(crate) struct Timeline<S: Select> {
    arrivals: Arrivals,
    delivery: Delivery<S>,
    /// A fault in the input, kept until all that came before it is delivered.
    fault: Option<Error>,
    /// A record that waits for the samples of a hardware trace that precede it.
    overtaken: Option<(Arc<Chunk>, Origin)>,
    /// Only where there may be a trace to decode.
    pub pool: Option<Arc<WorkerPool>>,
}

impl<S: Select> Timeline<S> {
    pub fn new(records: Records, machine: Machine, options: &Options, select: S) -> Self {
        let (header, pool) = (&machine.world.header, WorkerPool::new(options.jobs.get()));
        let lookahead = header.file.and_then(|_| records.duplicate());
        // A pipe or an unfinished file has no features to tell.
        let may_have_trace = header.features.has(id::AUXTRACE) || !header.features.has(id::HOSTNAME);
        let trace = Trace::new(options.trace.clone(), pool.clone(), lookahead);
        Timeline {
            pool: (may_have_trace && !options.trace.is_off).then_some(pool),
            overtaken: None,
            arrivals: Arrivals::new(records, &machine.world.header, options),
            delivery: Delivery::new(machine, trace, options.joins_deferred_frames, select),
            fault: None,
        }
    }

    /// Threads should call [`Scanner::scan_ahead`] on this between batches.
    pub fn scanner(&self) -> Option<Arc<Scanner<RecordHeaders>>> {
        self.arrivals.scanner()
    }

    /// Threads should also call [`ReadAhead::read_ahead`] on this.
    pub fn ahead(&self) -> Arc<ReadAhead> {
        self.arrivals.ahead()
    }

    /// Adds items until `batch` is full or a pipe has no more just now. Returns whether more may follow.
    pub fn fill(&mut self, batch: &mut Batch<S::Note>) -> Result<bool, S::Error> {
        self.delivery.begin_batch();
        while !batch.is_full() {
            if let Some((chunk, origin)) = &self.overtaken {
                if self.delivery.catch_up(Some((chunk, *origin)), batch)? {
                    self.delivery.deliver(chunk, *origin, batch)?;
                    self.overtaken = None;
                }
                continue;
            }
            if let Some(limit) = self.delivery.repeats_until() {
                let repeats = &self.delivery.repeats;
                self.arrivals.pass_on_unread(limit, |chunk, position, sample| {
                    !batch.is_full() && repeats.add(batch, chunk, position, sample)
                });
                if batch.is_full() {
                    break;
                }
            }
            let Delivery { machine, summary, trace, .. } = &mut self.delivery;
            match self.arrivals.next(machine, summary, batch.is_empty()) {
                Ok(Arrival::Record { chunk, origin }) if trace.decoder.is_some() => {
                    self.overtaken = Some((chunk.clone(), origin));
                }
                Ok(Arrival::Record { chunk, origin }) => {
                    self.delivery.deliver(chunk, origin, batch)?;
                    if self.delivery.trace.decoder.is_some() {
                        self.arrivals.insist_on_order();
                    }
                }
                Ok(Arrival::Waiting) => break,
                Ok(Arrival::End) => {
                    if !self.delivery.catch_up(None, batch)? {
                        continue;
                    }
                    self.delivery.finish(batch)?;
                    return self.fault.take().map_or(Ok(false), |fault| Err(fault.into()));
                }
                Err(fault) => {
                    self.fault.get_or_insert(fault);
                    self.arrivals.stop_reading();
                }
            }
        }
        Ok(true)
    }

    pub fn finish(self) -> (S, Summary) {
        let Delivery { machine, mut summary, select, trace, .. } = self.delivery;
        summary.trace_warnings.extend(trace.decoder.iter().flat_map(|decoder| decoder.warnings()));
        summary.trace_warnings.extend(trace.undecoded.map(|kind| {
            let name = trace_kind::name(kind).map_or(format!("type {kind}"), str::to_owned);
            format!("the recording has a hardware trace ({name}) that ferf does not decode; --no-itrace silences this")
        }));
        self.arrivals.report(&mut summary);
        summary.take_machine(machine);
        (select, summary)
    }
}
