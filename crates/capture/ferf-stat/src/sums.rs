//! From readings to lines: scaled, added up by place, and averaged over runs.

use std::collections::BTreeMap;

use crate::count::{Counter, Counts, Reading};

use crate::Settings;
use crate::cores;
use crate::metrics::{CLOCK, ELAPSED, Metric, Plan};
use crate::places::{Grouping, Place, Places};

/// A running mean and variance, by Welford's method.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mean {
    pub count: u32,
    pub value: f64,
    squares: f64,
}

impl Mean {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let step = value - self.value;
        self.value += step / f64::from(self.count);
        self.squares += step * (value - self.value);
    }

    /// The standard error of the mean, which is what perf prints after `+-`.
    pub fn error(&self) -> f64 {
        let count = f64::from(self.count);
        if self.count < 2 { 0.0 } else { (self.squares / (count - 1.0) / count).sqrt() }
    }

    pub fn error_percent(&self) -> f64 {
        if self.value == 0.0 { 0.0 } else { 100.0 * self.error() / self.value }
    }
}

/// One event in one place.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    /// In the event's unit, over the runs for which its count is known.
    pub mean: Mean,
    /// Whether it had a counter in any run.
    has_run: bool,
    /// Whether the count of any run was lost. A mean of the other runs would leave out the busiest.
    has_gap: bool,
    /// Nanoseconds in each run.
    pub enabled: Mean,
    pub running: Mean,
    /// How many readings it adds up.
    pub counters: usize,
}

impl Cell {
    /// `None` if the event never had a counter, or its count is not known.
    pub fn value(&self) -> Option<f64> {
        (self.has_run && !self.has_gap).then_some(self.mean.value)
    }

    /// For how much of the time it had a counter.
    pub fn running_percent(&self) -> f64 {
        if self.enabled.value == 0.0 { 100.0 } else { 100.0 * self.running.value / self.enabled.value }
    }
}

/// One line of the output.
pub struct Line<'a> {
    pub counter: &'a Counter,
    pub place: &'a Place,
    pub cell: &'a Cell,
    pub metrics: Vec<(&'static Metric, Option<f64>)>,
    /// Whether one of its figures is made of counts that took turns on the counters.
    pub mixes_moments: bool,
}

/// The counts of one interval, or of one or more runs.
#[derive(Default)]
pub struct Sums {
    /// Without their readings.
    pub counters: Vec<Counter>,
    /// By the index of the counter.
    cells: BTreeMap<(usize, Place), Cell>,
    /// Seconds.
    pub elapsed: Mean,
}

/// What happened between two readings of the same counters.
pub fn difference(later: &Counts, earlier: &Counts) -> Counts {
    let mut counts = later.clone();
    counts.elapsed = later.elapsed.saturating_sub(earlier.elapsed);
    for (counter, before) in counts.counters.iter_mut().zip(&earlier.counters) {
        for (reading, before) in counter.readings.iter_mut().zip(&before.readings) {
            if !counter.source.is_level {
                reading.value = reading.value.saturating_sub(before.value);
            }
            reading.enabled = reading.enabled.saturating_sub(before.enabled);
            reading.running = reading.running.saturating_sub(before.running);
        }
    }
    counts
}

/// Joins the events that one name stands for on several PMUs.
fn merged(counters: Vec<Counter>, settings: &Settings) -> Vec<Counter> {
    let mut merged: Vec<(Counter, Vec<String>)> = Vec::new();
    for counter in counters {
        let source = &counter.source;
        let merges = if source.is_core { settings.merges_cores } else { settings.grouping != Grouping::Cpu };
        let is_sibling = |(other, pmus): &&mut (Counter, Vec<String>)| {
            other.source.written == source.written
                && other.cgroup == counter.cgroup
                && !pmus.contains(&source.pmu)
                // A sum must not pass for that of a kind of core which lacks the event.
                && (!source.is_core || other.refusal.is_some() == counter.refusal.is_some())
        };
        let sibling =
            if merges && !source.pmu.is_empty() { merged.iter_mut().find(is_sibling) } else { None };
        let Some((sibling, pmus)) = sibling else {
            let pmus = vec![source.pmu.clone()];
            merged.push((counter, pmus));
            continue;
        };
        pmus.push(source.pmu.clone());
        // A figure is made only of counts from the same PMUs.
        sibling.source.pmu = pmus.join(",");
        sibling.name.clone_from(&source.written);
        sibling.refusal = sibling.refusal.take().and(counter.refusal);
        sibling.readings.extend(counter.readings);
    }
    merged.into_iter().map(|(counter, _)| counter).collect()
}

/// What it would have counted, had it had a counter all the time.
fn extrapolated(reading: &Reading) -> f64 {
    match reading.running {
        0 => 0.0,
        running => reading.value as f64 * (reading.enabled.max(running) as f64 / running as f64),
    }
}

/// `cycles` for both `cycles` and `cpu_core/cycles/`. With modifiers, as in `cpu_core/cycles/u`, it is another count.
fn plain_name(counter: &Counter) -> &str {
    let written = &counter.source.written;
    written.strip_suffix('/').and_then(|rest| rest.split_once('/')).map_or(written, |(_, name)| name)
}

impl Sums {
    pub fn add_run(&mut self, mut counts: Counts, settings: &Settings, places: &mut Places) {
        self.elapsed.add(counts.elapsed.as_secs_f64());
        cores::leave_out_other_kinds(&mut counts.counters);
        let earlier = std::mem::replace(&mut self.counters, merged(counts.counters, settings));
        for (counter, earlier) in self.counters.iter_mut().zip(earlier) {
            counter.gap = counter.gap.take().or(earlier.gap);
        }
        let mut by_place: BTreeMap<(usize, Place), Vec<Reading>> = BTreeMap::new();
        for (index, counter) in self.counters.iter_mut().enumerate() {
            for reading in std::mem::take(&mut counter.readings) {
                by_place.entry((index, places.of(&reading).clone())).or_default().push(reading);
            }
        }
        // An event without readings still gets its lines, which say why it has none.
        let mut all_places = Vec::from_iter(by_place.keys().map(|key| key.1.clone()));
        all_places.sort();
        all_places.dedup();
        if all_places.is_empty() {
            all_places.push(places.of(&Reading::default()).clone());
        }
        let with_readings = Vec::from_iter(by_place.keys().map(|key| key.0));
        for index in (0..self.counters.len()).filter(|index| with_readings.binary_search(index).is_err()) {
            by_place.extend(all_places.iter().map(|place| ((index, place.clone()), Vec::new())));
        }

        for (key, readings) in by_place {
            let counter = &self.counters[key.0];
            let scale = counter.source.scale.unwrap_or(1.0);
            let sum = |part: fn(&Reading) -> f64| readings.iter().map(part).fold(0.0, |sum, more| sum + more);
            let cell = self.cells.entry(key).or_default();
            cell.counters = readings.len();
            cell.enabled.add(sum(|reading| reading.enabled as f64));
            cell.running.add(sum(|reading| reading.running as f64));
            cell.has_gap = counter.gap.is_some();
            let has_run = readings.iter().any(|reading| reading.running > 0);
            cell.has_run |= has_run;
            // Nothing happens in a thread that does not run, or on a kind of core that it stays off.
            let is_truly_zero = !readings.is_empty() && readings.iter().all(|reading| reading.enabled == 0);
            if has_run || is_truly_zero {
                cell.mean.add(scale * sum(if settings.scales { extrapolated } else { |it| it.value as f64 }));
            }
        }
    }

    /// The lines to print, in perf's order.
    pub fn lines(&self, plan: &Plan, settings: &Settings) -> Vec<Line<'_>> {
        let is_typed = |counter: &Counter| {
            settings
                .counting
                .events
                .iter()
                .any(|list| list.text.split([',', '{', '}']).any(|it| it == counter.source.written))
        };
        let is_shown = |counter: &Counter| {
            let name = plain_name(counter);
            let is_left_out =
                plan.hidden.contains(&name) || (counter.refusal.is_some() && plan.optional.contains(&name));
            !is_left_out || is_typed(counter)
        };
        let is_every_thread = settings.grouping == Grouping::Thread && settings.counts_cpus();
        let is_blank = |cell: &Cell| match cell.value() {
            Some(value) => value == 0.0 && (settings.hides_zeros || is_every_thread),
            None => is_every_thread,
        };
        let mut cells = Vec::from_iter(self.cells.iter());
        cells.retain(|((index, _), cell)| is_shown(&self.counters[*index]) && !is_blank(cell));
        if settings.grouping == Grouping::Thread {
            cells.sort_by(|a, b| a.0.0.cmp(&b.0.0).then(b.1.mean.value.total_cmp(&a.1.mean.value)));
        } else if settings.grouping.joins_cpus() {
            cells.sort_by_key(|((_, place), _)| place);
        }
        let mut lines = Vec::new();
        for ((index, place), cell) in cells {
            let counter = &self.counters[*index];
            let of = |name: &str| match name {
                ELAPSED => Some(1e9 * self.elapsed.value),
                // The clock also runs on the other kinds of core.
                CLOCK if plan.is_hybrid && counter.source.is_core => Some(cell.enabled.value / 1e6),
                CLOCK => self.cell_beside(counter, place, |other| plain_name(other) == plan.clock)?.1.value(),
                _ => self.input(counter, place, name)?.1.value(),
            };
            let mut line = Line { counter, place, cell, metrics: Vec::new(), mixes_moments: false };
            for &metric in plan.metrics.iter().filter(|it| plan.event_name(it.event) == plain_name(counter)) {
                let value = metric.value(&of);
                line.metrics.push((metric, value));
                line.mixes_moments |= value.is_some() && self.took_turns(counter, place, metric);
            }
            lines.push(line);
        }
        lines
    }

    /// Whether the hardware counts behind a figure on the line of `counter` cover different moments.
    fn took_turns(&self, counter: &Counter, place: &Place, metric: &Metric) -> bool {
        let inputs =
            Vec::from_iter(metric.inputs().into_iter().filter_map(|it| self.input(counter, place, it)));
        let is_split = inputs.iter().any(|(other, _)| other.group != counter.group);
        is_split && inputs.iter().any(|(_, cell)| cell.running.value < cell.enabled.value)
    }

    /// The event `name` from the same PMUs as `counter`, for a figure on the line of that.
    fn input(&self, counter: &Counter, place: &Place, name: &str) -> Option<(&Counter, &Cell)> {
        self.cell_beside(counter, place, |other| {
            plain_name(other) == name && other.source.pmu == counter.source.pmu
        })
    }

    /// A counter that passes `test` in the same place and cgroup as `counter`, and if possible in the same group.
    fn cell_beside(
        &self,
        counter: &Counter,
        place: &Place,
        test: impl Fn(&Counter) -> bool,
    ) -> Option<(&Counter, &Cell)> {
        let candidates = self.counters.iter().enumerate();
        let candidates = candidates.filter(|(_, other)| other.cgroup == counter.cgroup && test(other));
        let (index, other) = candidates.min_by_key(|(_, other)| other.group != counter.group)?;
        Some((other, self.cells.get(&(index, place.clone()))?))
    }
}

#[cfg(test)]
mod tests {
    use ferf_record::Source;

    use super::*;

    fn counter(pmu: &str, [value, enabled, running]: [u64; 3]) -> Counter {
        Counter {
            name: format!("{pmu}/cycles/"),
            source: Source { written: "cycles".into(), pmu: pmu.into(), is_core: true, ..Source::default() },
            readings: vec![Reading { cpu: -1, tid: 7, value, enabled, running }],
            ..Counter::default()
        }
    }

    fn summary(counters: &[Counter], settings: &Settings) -> Vec<(String, Option<f64>, f64)> {
        let (mut sums, counts) =
            (Sums::default(), Counts { counters: counters.to_vec(), ..Counts::default() });
        sums.add_run(counts, settings, &mut Places::new(Grouping::Whole));
        let lines = sums.lines(&Plan::default(), settings);
        lines.iter().map(|it| (it.counter.name.clone(), it.cell.value(), it.cell.running_percent())).collect()
    }

    #[test]
    fn a_shared_counter_is_scaled_and_shows_its_share() {
        let shared = [counter("cpu", [1000, 400, 100])];
        assert_eq!(summary(&shared, &Settings::perfs()), [("cpu/cycles/".into(), Some(4000.0), 25.0)]);
        assert_eq!(
            summary(&shared, &Settings { scales: false, ..Settings::perfs() }),
            [("cpu/cycles/".into(), Some(1000.0), 25.0)]
        );
        assert_eq!(
            summary(&[counter("cpu", [0, 400, 0])], &Settings::perfs()),
            [("cpu/cycles/".into(), None, 0.0)]
        );
    }

    #[test]
    fn time_on_another_kind_of_core_is_not_scaled_over() {
        let counts = |[atom, core]: [[u64; 3]; 2], settings: &Settings| {
            let lines = summary(&[counter("cpu_atom", atom), counter("cpu_core", core)], settings);
            Vec::from_iter(lines.into_iter().map(|(_, count, percent)| (count, percent)))
        };
        let merging = Settings { merges_cores: true, ..Settings::perfs() };
        let whole = [[1000, 400, 100], [6000, 400, 300]];
        assert_eq!(counts(whole, &Settings::perfs()), [(Some(1000.0), 100.0), (Some(6000.0), 100.0)]);
        assert_eq!(counts(whole, &merging), [(Some(7000.0), 100.0)]);
        let shared = [[1000, 800, 100], [6000, 800, 300]];
        assert_eq!(counts(shared, &Settings::perfs()), [(Some(2000.0), 50.0), (Some(12000.0), 50.0)]);
        assert_eq!(counts([[0, 400, 0], [6000, 400, 400]], &merging), [(Some(6000.0), 100.0)]);
    }

    #[test]
    fn each_kind_of_core_has_its_own_frequency() {
        let mut settings = Settings { metrics: vec!["cycles_frequency".into()], ..Settings::perfs() };
        settings.counting.command.push("true".into());
        let mut counters = vec![counter("cpu_atom", [200, 400, 100]), counter("cpu_core", [1500, 400, 300])];
        counters.iter_mut().for_each(|counter| counter.source.written = "cpu-cycles".into());
        let mut sums = Sums::default();
        sums.add_run(Counts { counters, ..Counts::default() }, &settings, &mut Places::new(Grouping::Whole));
        let sysfs = ferf_testkit::machines::sysfs(ferf_testkit::machines::ALDER_LAKE);
        let plan = Plan::of(&settings, &ferf_record::Catalog::at(sysfs.path())).unwrap();
        let gigahertz =
            sums.lines(&plan, &settings).into_iter().map(|line| line.metrics[0].1.unwrap().round());
        assert_eq!(Vec::from_iter(gigahertz), [2.0, 5.0]);
    }

    #[test]
    fn the_spread_is_the_standard_error() {
        let mut mean = Mean::default();
        [9.0, 11.0].into_iter().for_each(|value| mean.add(value));
        assert_eq!((mean.value, mean.error(), mean.error_percent()), (10.0, 1.0, 10.0));
    }
}
