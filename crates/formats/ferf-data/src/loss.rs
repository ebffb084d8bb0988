//! The one figure for the samples that a recording lacks. The recorder and every reader add it up here.

use foldhash::HashMap;

use crate::attr::software;
use crate::sideband::Body;
use crate::{Attr, Record, kind, misc};

/// The kernel ends throttling at its next tick, and none ticks less often than this, in nanoseconds.
const LONGEST_TICK: u64 = 10_000_000;

/// How many samples are missing from a recording, beside how many it has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, derive_more::Display)]
#[display("{lost} samples ({:.1}%) were lost", self.percent())]
pub struct Loss {
    pub lost: u64,
    /// The part of `lost` that was never taken, because the kernel throttled the event.
    pub throttled: u64,
    /// A stored sample that has the weight of several counts as that many.
    pub kept: u64,
}

impl Loss {
    /// The lost samples' share of all that there should be.
    pub fn percent(&self) -> f64 {
        100.0 * self.lost as f64 / (self.lost as f64 + self.kept as f64).max(1.0)
    }

    /// What would lose fewer.
    pub fn remedy(&self) -> &'static str {
        if self.throttled > self.lost / 2 {
            "the kernel throttled the sampling; record at a lower frequency (-F), or raise \
             kernel.perf_event_max_sample_rate"
        } else {
            "record with a larger buffer (-m) or a lower frequency (-F)"
        }
    }
}

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, other: Loss) {
        self.lost = self.lost.saturating_add(other.lost);
        self.throttled = self.throttled.saturating_add(other.throttled);
        self.kept = self.kept.saturating_add(other.kept);
    }
}

/// Adds up the records that tell of missing samples.
#[derive(Debug, Clone, Default)]
pub struct Losses {
    /// Records of any kind, and of any program, that did not fit in a ring buffer.
    pub overflowed: u64,
    /// The sum of `PERF_RECORD_LOST_SAMPLES`. `None` if there was none, as from a recorder before Linux 6.0.
    stated: Option<u64>,
    /// Samples that were not stored, but whose weight went to one that was.
    merged: u64,
    /// Samples that throttled events did not take.
    throttled: f64,
    /// For events whose rate is not known: the nanoseconds of sampling at the kernel's highest rate that they missed.
    pub unrated_throttling: u64,
    /// By the id of each instance of an event.
    streams: HashMap<u64, Stream>,
}

/// The throttling of one event on one CPU or thread. Times are in nanoseconds.
#[derive(Debug, Clone, Copy, Default)]
struct Stream {
    stopped_at: Option<u64>,
    resumed_at: Option<u64>,
    /// For how long it was last stopped.
    pause: u64,
}

impl Losses {
    /// Takes in a record that is not a sample. `attr` is that of the event that wrote it.
    pub fn note(&mut self, record: &Record, body: &Body, attr: Option<&Attr>) {
        match *body {
            Body::Lost { count, .. } => self.overflowed = self.overflowed.saturating_add(count),
            Body::LostSamples { count } if record.misc & misc::LOST_SAMPLES_BPF == 0 => {
                // A dummy event takes no samples: what it lost were side-band records.
                let is_dummy = attr.is_some_and(|attr| attr.is_software(software::DUMMY));
                let count = if is_dummy { 0 } else { count };
                self.stated = Some(self.stated.unwrap_or(0).saturating_add(count));
                if record.misc & misc::LOST_SAMPLES_MERGED != 0 {
                    let words = &mut record.body();
                    self.merged = self.merged.saturating_add(words.u64().and(words.u64()).unwrap_or(0));
                }
            }
            Body::Throttle { time, stream_id, .. } if record.kind == kind::THROTTLE => {
                // Each thread has streams of its own, so a long run of short threads would fill the table.
                if self.streams.len() >= 1 << 12 {
                    self.streams.retain(|_, stream| stream.is_recent(time));
                }
                self.streams.entry(stream_id).or_default().stopped_at = Some(time);
            }
            Body::Throttle { time, stream_id, .. } => {
                self.resume(stream_id, time, attr.and_then(Attr::interval));
            }
            _ => {}
        }
    }

    fn resume(&mut self, stream_id: u64, time: u64, interval: Option<u64>) {
        let Some(stream) = self.streams.get_mut(&stream_id) else { return };
        let Some(stopped_at) = stream.stopped_at.take() else { return };
        // A thread that left its CPU meanwhile is resumed only when it next runs, and missed nothing while it slept.
        if time.saturating_sub(stopped_at) <= LONGEST_TICK {
            stream.pause = time.saturating_sub(stopped_at);
        }
        let burst = stream.resumed_at.replace(time).map(|resumed_at| stopped_at.saturating_sub(resumed_at));
        match interval {
            Some(interval) => self.throttled += stream.pause as f64 / interval as f64,
            None => {
                self.throttled += 1.0;
                // A tick's allowance of samples was used up within the burst, and the pause would have gone on so.
                if let Some(burst @ 1..=LONGEST_TICK) = burst {
                    let missed = (burst + stream.pause) * stream.pause / burst;
                    self.unrated_throttling = self.unrated_throttling.saturating_add(missed);
                }
            }
        }
    }

    /// The figure for a recording that has `stored` samples.
    pub fn total(&self, stored: u64) -> Loss {
        let throttled = self.throttled.round() as u64;
        let lost = self.stated.unwrap_or(self.overflowed).saturating_add(throttled);
        Loss { lost, throttled, kept: stored.saturating_add(self.merged) }
    }

    /// Adds what was noted of other ring buffers.
    pub fn merge(&mut self, other: &Losses) {
        self.overflowed += other.overflowed;
        self.stated = self.stated.into_iter().chain(other.stated).reduce(|a, b| a + b);
        self.merged = self.merged.saturating_add(other.merged);
        self.throttled += other.throttled;
        self.unrated_throttling += other.unrated_throttling;
    }
}

impl Stream {
    fn is_recent(&self, now: u64) -> bool {
        self.stopped_at.or(self.resumed_at).is_some_and(|time| now.abs_diff(time) <= LONGEST_TICK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CpuMode;
    use crate::attr::flag;

    fn throttle(losses: &mut Losses, attr: &Attr, from: u64, to: u64) {
        for (kind, time) in [(kind::THROTTLE, from), (kind::UNTHROTTLE, to)] {
            let body = Body::Throttle { time, id: 1, stream_id: 1 };
            losses.note(&Record::made(kind, CpuMode::Kernel), &body, Some(attr));
        }
    }

    #[test]
    fn a_throttled_event_misses_its_pauses_but_not_its_sleep() {
        let attr = Attr { flags: flag::FREQ, sample_period: 10_000, ..Attr::default() };
        let mut losses = Losses::default();
        throttle(&mut losses, &attr, 1_000_000, 4_000_000);
        throttle(&mut losses, &attr, 5_000_000, 9_000_000_000);
        assert_eq!(losses.total(20), Loss { lost: 60, throttled: 60, kept: 20 });
    }

    #[test]
    fn an_event_without_a_rate_is_measured_by_its_bursts() {
        let attr = Attr { sample_period: 100, ..Attr::default() };
        let mut losses = Losses::default();
        throttle(&mut losses, &attr, 1_000_000, 4_000_000);
        throttle(&mut losses, &attr, 5_000_000, 8_000_000);
        assert_eq!(losses.unrated_throttling, 12_000_000);
    }

    #[test]
    fn what_the_recorder_states_replaces_the_rings_count() {
        let record = Record::made(kind::LOST, CpuMode::Kernel);
        let mut losses = Losses::default();
        losses.note(&record, &Body::Lost { id: 1, count: 600 }, None);
        assert_eq!(losses.total(400).percent(), 60.0);
        losses.note(&record, &Body::LostSamples { count: 0 }, None);
        assert_eq!(losses.total(400).lost, 0);
    }
}
