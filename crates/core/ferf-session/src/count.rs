//! How many samples each event has, and how many it lost.

use ferf_data::sideband::Body;
use ferf_data::{Error, kind, misc};

use crate::consumer::{NoOutput, Select};
use crate::item::Item;
use crate::session::Session;
use crate::summary::Summary;
use crate::unordered::{self, Survey};

/// What one event has in a recording.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct EventCounts {
    pub samples: u64,
    pub lost: u64,
    /// The samples that a BPF filter dropped.
    pub filtered: u64,
}

/// By event.
#[derive(Default)]
struct Counter(Vec<EventCounts>);

impl Counter {
    fn of(&mut self, event: usize) -> &mut EventCounts {
        self.0.resize(self.0.len().max(event + 1), EventCounts::default());
        &mut self.0[event]
    }
}

impl Select for Counter {
    type Note = ();
    type Error = Error;

    fn select(&mut self, item: &Item) -> Result<Option<()>, Error> {
        let event = item.event_index().unwrap_or_default();
        if item.record.kind == kind::SAMPLE {
            self.of(event).samples += u64::from(item.is_sample());
        } else if item.record.kind == kind::LOST_SAMPLES
            && let Body::LostSamples { count } = item.sideband()?
        {
            let counts = self.of(event);
            let is_filtered = item.record.misc & misc::LOST_SAMPLES_BPF != 0;
            let sum = if is_filtered { &mut counts.filtered } else { &mut counts.lost };
            *sum = sum.saturating_add(count);
        }
        Ok(None)
    }
}

impl Session {
    /// Counts by event, whatever the filter; the last events may be missing if they have nothing. After an error, the
    /// counts are of what came before it.
    pub fn count(mut self) -> (Vec<EventCounts>, Summary, Result<(), Error>) {
        let mut counter = Counter::default();
        let Some(survey) = Survey::of(&self.records, &self.machine.world.header, self.jobs()) else {
            self.options.is_ordered = false;
            let (counter, summary, result) = self.run(counter, || NoOutput, |()| Ok(()));
            return (counter.0, summary, result);
        };
        let mut summary = Summary::new();
        let counted =
            unordered::count(&survey, &mut self.machine, &mut summary, |item| counter.select(item).map(drop));
        for (event, &samples) in counted.iter().flatten().enumerate() {
            counter.of(event).samples = samples;
        }
        summary.take_machine(self.machine);
        (counter.0, summary, counted.map(drop))
    }
}
