//! The counts of a CPU with several kinds of core.

use crate::count::Counter;
use foldhash::HashMap;

/// How far the clocks may be from a counter's time, as a share of it, and still be of the same period.
const CLOCK_TOLERANCE: f64 = 0.1;
/// How far apart two counters' times may be, as a share, only because they are started and read in turn.
const SKEW: f64 = 0.001;

/// What is known of where one thread ran. Times are nanoseconds, by the name of the PMU.
#[derive(Default)]
struct Stays {
    /// The longest that any counter ran on each kind. The thread was there for at least so long.
    counted: HashMap<String, u64>,
    clocked: HashMap<String, u64>,
}

impl Stays {
    /// The share of its `enabled` time that a counter's thread spent on the kind of core that has `pmu`.
    fn share(&self, pmu: &str, enabled: u64) -> f64 {
        let total = |times: &HashMap<String, u64>| times.values().sum::<u64>() as f64;
        let is_whole =
            |times, tolerance: f64| (total(times) - enabled as f64).abs() <= tolerance * enabled as f64;
        // Counters that cover the whole time are exact. If they had to share, the clocks are needed.
        let needs_clocks = !is_whole(&self.counted, SKEW) && is_whole(&self.clocked, CLOCK_TOLERANCE);
        let times = if needs_clocks { &self.clocked } else { &self.counted };
        times.get(pmu).map_or(0.0, |&time| time as f64) / total(times)
    }
}

/// A thread's counter is enabled while the thread runs on any core, but can count only on its own kind. The time on
/// the others is no gap to scale over, so this takes it out of `enabled`. It uses up the cores' clocks.
pub fn leave_out_other_kinds(counters: &mut Vec<Counter>) {
    let mut by_thread = HashMap::<i32, Stays>::default();
    for Counter { source, readings, .. } in counters.iter() {
        for reading in readings.iter().filter(|reading| reading.cpu < 0) {
            if source.is_core_clock {
                by_thread.entry(reading.tid).or_default().clocked.insert(source.pmu.clone(), reading.running);
            } else if source.is_core {
                let counted = &mut by_thread.entry(reading.tid).or_default().counted;
                let longest = counted.entry(source.pmu.clone()).or_default();
                *longest = reading.running.max(*longest);
            }
        }
    }
    counters.retain(|counter| !counter.source.is_core_clock);
    for counter in counters.iter_mut().filter(|counter| counter.source.is_core) {
        for reading in counter.readings.iter_mut().filter(|reading| reading.cpu < 0) {
            let share = by_thread[&reading.tid].share(&counter.source.pmu, reading.enabled);
            if share.is_finite() {
                let on_its_kind = (reading.enabled as f64 * share).round() as u64;
                reading.enabled = on_its_kind.max(reading.running);
            }
        }
    }
}
