//! How many of the target's own samples an output lacks. Readers take the figure from the records that are made here.

use std::io::Read;

use ferf_data::Attr;
use ferf_data::attr::{flag, software};
use ferf_data::write::Batch;

use crate::kernel::Opened;
use crate::notes::Tally;
use crate::sys::{self, EventFile};
use crate::target::{ANY, Scope, Target};

pub struct Reckoning {
    /// Where whole CPUs are sampled for one command: a count of that command's own CPU time.
    command_clock: Option<EventFile>,
    /// By event: the CPU time that earlier outputs cover.
    earlier_time: Vec<u64>,
}

impl Reckoning {
    /// The command must not have started.
    pub fn new(opened: &Opened, target: &Target) -> Reckoning {
        let samples_others = target.scope == Scope::Command
            && opened.events.iter().any(|event| event.is_everywhere && !event.is_side_band());
        let flags = flag::DISABLED | flag::ENABLE_ON_EXEC | flag::INHERIT;
        let clock = Attr::software(software::TASK_CLOCK, flags);
        let open = || sys::open_event(&clock, target.threads[0], ANY, None, 0).ok();
        Reckoning {
            command_clock: samples_others.then(open).flatten(),
            earlier_time: vec![0; opened.events.len()],
        }
    }

    /// Adds to `batch` what each event has lost since the last call. `tally` is of the same time.
    pub fn state(&mut self, opened: &mut Opened, tally: &mut Tally, batch: &mut Batch) {
        let mut is_first = true;
        let represented: u64 = tally.by_event.iter().map(|counts| counts.represented).sum();
        let mut merged = represented.saturating_sub(tally.samples);
        // Without a record, readers would go by the rings' count, or set throttling against too few samples.
        let needs_record =
            tally.losses.overflowed != 0 || merged != 0 && tally.losses.total(0).throttled != 0;
        for index in 0..opened.events.len() {
            let attr = opened.events[index].attr.clone();
            if opened.events[index].is_dummy() || attr.sample_period == 0 {
                continue;
            }
            let counts = *tally.of_event(index);
            // Before Linux 6.0 there is only the rings' count, which names no event.
            let lost = match opened.take_losses(index) {
                Some(lost) => lost.saturating_sub(counts.replaced),
                None if is_first => tally.losses.overflowed,
                None => 0,
            };
            // That also holds side-band records and other programs' samples. No more can be missing than were due.
            let due = attr.interval().and_then(|interval| Some(self.take_time(opened, index)? / interval));
            let mut lost = due.map_or(lost, |due| lost.min(due.saturating_sub(counts.represented)));
            if attr.interval().is_none() {
                let highest_rate = sys::setting("perf_event_max_sample_rate").unwrap_or(0) as f64;
                let missed = std::mem::take(&mut tally.losses.unrated_throttling);
                lost += (missed as f64 / 1e9 * highest_rate) as u64;
            }
            if lost != 0 || is_first && needs_record {
                batch.lost_samples(&attr, opened.id_of(index), lost, std::mem::take(&mut merged));
            }
            is_first = false;
        }
    }

    /// The target's CPU time since the last call for this event, in nanoseconds, if it was counted.
    fn take_time(&mut self, opened: &Opened, index: usize) -> Option<u64> {
        let event = &opened.events[index];
        let total = match &self.command_clock {
            Some(clock) => {
                let mut count = [0; 8];
                (&clock.0).read_exact(&mut count).ok()?;
                u64::from_ne_bytes(count)
            }
            None if event.attr.is_clock() && !event.reads_counters => opened.total_count(index),
            None => return None,
        };
        Some(total.saturating_sub(std::mem::replace(&mut self.earlier_time[index], total)))
    }
}
