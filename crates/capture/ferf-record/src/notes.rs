//! What the recorder learns from the records that it stores: counts, files to keep, and the command's processes.

use std::sync::{Arc, Mutex};

use ferf_data::attr::sample_type as field;
use ferf_data::sideband::{Body, TraceLosses};
use ferf_data::{Endian, Event, Events, Losses, Record, kind};

use crate::bundle::Keeper;
use crate::family::Family;
use crate::lock;

/// The counts of one output.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The samples that were stored.
    pub samples: u64,
    /// By the index of the event.
    pub by_event: Vec<EventTally>,
    pub losses: Losses,
    pub trace_losses: TraceLosses,
    pub wakeups: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct EventTally {
    /// The samples that were stored, or whose weight went to one that was.
    pub represented: u64,
    /// The samples of any program that did not fit in their ring, and whose spares stood in for them.
    pub replaced: u64,
}

impl Tally {
    pub fn of_event(&mut self, index: usize) -> &mut EventTally {
        if index >= self.by_event.len() {
            self.by_event.resize(index + 1, EventTally::default());
        }
        &mut self.by_event[index]
    }

    pub fn merge(&mut self, other: &Tally) {
        self.samples += other.samples;
        for (index, counts) in other.by_event.iter().enumerate() {
            self.of_event(index).represented += counts.represented;
            self.of_event(index).replaced += counts.replaced;
        }
        self.losses.merge(&other.losses);
        self.trace_losses += other.trace_losses;
        self.wakeups += other.wakeups;
    }
}

/// Where the period lies in a sample with these fields. Each field before it is one word.
pub fn period_offset(fields: u64) -> usize {
    let before = field::IDENTIFIER
        | field::IP
        | field::TID
        | field::TIME
        | field::ADDR
        | field::ID
        | field::STREAM_ID
        | field::CPU;
    8 * (1 + (fields & before).count_ones() as usize)
}

/// How many samples at its event's rate one has the weight of. That is several for a sparse spare, and where the kernel
/// gives a clock's late sample the time of the ticks that it skipped.
#[inline]
pub fn samples_in_weight(event: &Event, sample: &Record) -> u32 {
    if event.attr.is_clock()
        && event.attr.samples(field::PERIOD)
        && let Some(interval) = event.attr.interval()
        && let Some(rest) = sample.bytes().get(period_offset(event.attr.sample_type)..)
        && let Some(&period) = rest.first_chunk()
    {
        return (u64::from_ne_bytes(period) / interval).clamp(1, u32::MAX.into()) as u32;
    }
    1
}

/// Each thread that stores records has its own, with the same keeper and family.
pub struct Notes {
    /// As they were opened.
    pub events: Arc<Events>,
    pub keeper: Option<Arc<Mutex<Keeper>>>,
    pub family: Option<Arc<Mutex<Family>>>,
    pub tally: Tally,
}

impl Notes {
    pub fn for_another_thread(&self) -> Notes {
        Notes {
            events: self.events.clone(),
            keeper: self.keeper.clone(),
            family: self.family.clone(),
            tally: Tally::default(),
        }
    }

    /// The index of the event that wrote a record.
    #[inline]
    pub fn event_of(&self, record: &Record) -> usize {
        self.events.index_of(record).ok().flatten().unwrap_or(0)
    }

    #[inline]
    pub fn note(&mut self, bytes: &[u8]) {
        let Some(record) = Record::parse(bytes, Endian::HOST) else { return };
        match record.kind {
            kind::SAMPLE => {
                let event = self.event_of(&record);
                self.note_sample(event, samples_in_weight(&self.events[event], &record));
            }
            kind::SWITCH | kind::SWITCH_CPU_WIDE => {}
            _ if record.is_from_kernel() => self.note_side_band(&record),
            _ => {}
        }
    }

    /// `represents` is how many of the kernel's samples it has the weight of.
    #[inline]
    pub fn note_sample(&mut self, event: usize, represents: u32) {
        self.tally.samples += 1;
        self.tally.of_event(event).represented += u64::from(represents);
    }

    fn note_side_band(&mut self, record: &Record) {
        let event = &self.events[self.event_of(record)];
        let Ok(body) = record.sideband(Some(&event.attr)) else { return };
        self.tally.losses.note(record, &body, Some(&event.attr));
        if let Some(family) = &self.family {
            let time = event.time(record).unwrap_or(0);
            lock(family).note(time, record, &body);
        }
        match body {
            Body::Aux { flags, .. } => self.tally.trace_losses.note(flags),
            Body::Mmap(map) if record.kind == kind::MMAP2 => {
                if let Some(keeper) = &self.keeper {
                    lock(keeper).see(&map);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use ferf_data::Attr;
    use ferf_data::attr::{flag, software};

    use super::*;

    #[test]
    fn a_clocks_sample_counts_for_each_tick_in_its_period() {
        for (config, expected) in [(software::CPU_CLOCK, 9), (software::PAGE_FAULTS, 3)] {
            let mut attr = Attr::software(config, flag::FREQ);
            attr.sample_period = 20_000;
            attr.sample_type = field::PERIOD;
            let mut events = Events::default();
            events.push(Event::new(attr, Vec::new()).unwrap()).unwrap();
            let mut notes =
                Notes { events: Arc::new(events), keeper: None, family: None, tally: Tally::default() };
            for period in [50_000u64, 150_000, 250_000] {
                let header = [&kind::SAMPLE.to_ne_bytes()[..], &[0; 2], &16u16.to_ne_bytes()].concat();
                notes.note(&[&header[..], &period.to_ne_bytes()].concat());
            }
            assert_eq!((notes.tally.samples, notes.tally.of_event(0).represented), (3, expected));
        }
    }

    #[test]
    fn what_a_trace_lost_is_counted_across_threads() {
        let mut events = Events::default();
        events.push(Event::new(Attr::default(), Vec::new()).unwrap()).unwrap();
        let mut total =
            Notes { events: Arc::new(events), keeper: None, family: None, tally: Tally::default() };
        for flags in [0u64, 1, 2, 1 | 4, 8, 1 | 8] {
            let header = [&kind::AUX.to_ne_bytes()[..], &[0; 2], &32u16.to_ne_bytes()].concat();
            let mut notes = total.for_another_thread();
            notes.note(&[header, [0, 64, flags].map(u64::to_ne_bytes).concat()].concat());
            total.tally.merge(&notes.tally);
        }
        assert_eq!(total.tally.trace_losses, TraceLosses { pieces: 6, truncated: 3, gapped: 1, collided: 2 });
    }
}
