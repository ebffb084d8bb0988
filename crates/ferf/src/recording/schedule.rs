//! What `-D` and `--switch-output` do at set times.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ferf_record::{Delay, Options};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    Enable(bool),
    Switch,
    Stop,
}

pub struct Schedule {
    steps: VecDeque<(Instant, Due)>,
    interval: Option<Duration>,
    next_switch: Option<Instant>,
}

impl Schedule {
    pub fn new(options: &Options, start: Instant) -> Schedule {
        let steps = match &options.delay {
            Delay::None | Delay::Indefinite => VecDeque::new(),
            Delay::For(delay) => [(start + *delay, Due::Enable(true))].into(),
            Delay::Ranges(times) => {
                let steps = times
                    .iter()
                    .enumerate()
                    .map(|(index, &time)| (start + time, Due::Enable(index % 2 == 0)));
                steps.chain(times.last().map(|&time| (start + time, Due::Stop))).collect()
            }
        };
        let interval = options.switch.and_then(|switch| switch.time);
        Schedule { steps, interval, next_switch: interval.map(|interval| start + interval) }
    }

    pub fn restart_switch_timer(&mut self, now: Instant) {
        self.next_switch = self.interval.map(|interval| now + interval);
    }

    pub fn time_left(&self, now: Instant) -> Duration {
        let times = self.steps.front().map(|step| step.0).into_iter().chain(self.next_switch);
        times.min().map_or(Duration::MAX, |time| time.saturating_duration_since(now))
    }

    pub fn take_due(&mut self, now: Instant) -> Option<Due> {
        if self.steps.front().is_some_and(|step| step.0 <= now) {
            return self.steps.pop_front().map(|step| step.1);
        }
        self.next_switch.take_if(|time| *time <= now).map(|_| Due::Switch)
    }
}
