//! The ordered stage: puts records in time order, applies them to the machine, and fills batches.

mod arrivals;
mod delivery;

use ferf_data::{Error, Records};

use crate::batch::Batch;
use crate::machine::Machine;
use crate::{Options, Select, Summary};
use arrivals::{Arrival, Arrivals};
use delivery::Delivery;

pub(crate) struct Timeline<S: Select> {
    arrivals: Arrivals,
    delivery: Delivery<S>,
    /// A fault in the input, kept until all that came before it is delivered.
    fault: Option<Error>,
}

impl<S: Select> Timeline<S> {
    pub fn new(records: Records, machine: Machine, options: &Options, select: S) -> Self {
        Timeline {
            arrivals: Arrivals::new(records, &machine.world.header, options.is_ordered),
            delivery: Delivery::new(machine, options.joins_deferred_frames, select),
            fault: None,
        }
    }

    /// Adds items until `batch` is full or a pipe has no more just now. Returns whether more may follow.
    pub fn fill(&mut self, batch: &mut Batch<S::Note>) -> Result<bool, S::Error> {
        self.delivery.begin_batch();
        while !batch.is_full() {
            let Delivery { machine, summary, .. } = &mut self.delivery;
            match self.arrivals.next(machine, summary, batch.is_empty()) {
                Ok(Arrival::Record { chunk, origin }) => self.delivery.deliver(chunk, origin, batch)?,
                Ok(Arrival::Waiting) => break,
                Ok(Arrival::End) => {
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
        let Delivery { machine, mut summary, select, .. } = self.delivery;
        self.arrivals.report(&mut summary);
        summary.header = machine.world.header.clone();
        summary.kernel = machine.world.kernel.image.clone();
        summary.jit_notices = machine.jit.notices;
        summary.dsos = machine.dsos.all;
        (select, summary)
    }
}
