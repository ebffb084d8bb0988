//! Joins the workers' trees, in the order of the samples, so that any number of workers gives one result.

use std::collections::BTreeMap;

use ferf_data::feature::Clock;

use super::cells::{Cells, Resolution};
use super::events::Measure;
use super::waits::Waits;
use super::{Batch, Entry, What};
use crate::profile::{Key, Node, Profile, ROOT, Series, Thread};

/// Stands for the event of waits until the series are numbered.
const WAITS: u16 = u16::MAX;

/// A worker's numbers in the profile's terms.
#[derive(Clone)]
struct Translation {
    runs: Vec<Vec<u32>>,
    nodes: Vec<u32>,
}

pub struct Builder {
    profile: Profile,
    workers: Vec<Translation>,
    /// By event. Until the end, a key's `series` is its event too.
    measures: BTreeMap<u16, Measure>,
    cells: Cells,
    waits: Waits,
    first_time: Option<u64>,
}

impl Builder {
    pub fn new(resolution: Resolution) -> Builder {
        Builder {
            profile: Profile::new(),
            workers: Vec::new(),
            measures: BTreeMap::new(),
            cells: Cells::new(resolution),
            waits: Waits::default(),
            first_time: None,
        }
    }

    pub fn take(&mut self, batch: &mut Batch) {
        if self.workers.len() <= batch.worker {
            self.workers.resize(batch.worker + 1, Translation { runs: Vec::new(), nodes: vec![ROOT] });
        }
        let Profile { functions, nodes, .. } = &mut self.profile;
        let worker = &mut self.workers[batch.worker];
        for run in batch.growth.runs.drain(..) {
            worker.runs.push(run.into_iter().map(|function| functions.number(function)).collect());
        }
        for (parent, run) in batch.growth.nodes.drain(..) {
            let descend = |parent, &function| nodes.number(Node { parent, function });
            worker.nodes.push(worker.runs[run as usize].iter().fold(worker.nodes[parent as usize], descend));
        }
        self.measures.extend(batch.measures.drain(..));
        for entry in batch.entries.drain(..) {
            self.add(batch.worker, entry);
        }
    }

    #[inline]
    fn add(&mut self, worker: usize, Entry { time, pid, tid, what }: Entry) {
        // A record that has no time counts at the start.
        let time = match time {
            0 | u64::MAX => 0,
            _ => time.saturating_sub(*self.first_time.get_or_insert(time)),
        };
        self.profile.duration = self.profile.duration.max(time);
        let nodes = &self.workers[worker].nodes;
        let mut key = |series, thread: u32, leaf: u32| {
            let thread = self.profile.threads.number(Thread { pid, tid, node: nodes[thread as usize] });
            Key { is_baseline: false, series, thread, node: nodes[leaf as usize], slice: 0 }
        };
        let cells = &mut self.cells;
        match what {
            What::Sample { event, thread, leaf, weight } => {
                self.waits.seen_running(tid, time, cells);
                cells.add_sample(key(event, thread, leaf), time, weight);
            }
            What::Leave { thread, leaf, is_sample } => {
                self.waits.leave(tid, time, key(WAITS, thread, leaf), is_sample, cells)
            }
            What::Enter => _ = self.waits.enter(tid, time, cells),
            What::Exit => self.waits.exit(tid, time, cells),
        }
    }

    pub fn finish(mut self, clock: Option<Clock>) -> Profile {
        let mut profile = self.profile;
        self.waits.finish(profile.duration, &mut self.cells);
        if self.waits.counts.all != 0 {
            self.measures.insert(WAITS, Measure::wall(None));
        }
        let mut counts = vec![0; 1 << u16::BITS];
        self.cells.costs.iter().for_each(|(key, cost)| counts[usize::from(key.series)] += cost.count);

        let mut numbers = vec![0; counts.len()];
        for (event, Measure { name, is_time, interval }) in self.measures {
            let count = counts[usize::from(event)];
            let number = profile.series.iter().position(|series| series.name == name);
            numbers[usize::from(event)] = number.unwrap_or(profile.series.len()) as u16;
            match number {
                Some(number) => profile.series[number].count += count,
                None if count == 0 => {}
                None => profile.series.push(Series { name, count, is_time, interval }),
            }
        }
        let renumber =
            |(key, cost): (Key, _)| (Key { series: numbers[usize::from(key.series)], ..key }, cost);
        profile.set_cells(self.cells.costs.into_iter().map(renumber).collect());
        (profile.slice_bits, profile.waits) = (self.cells.bits, self.waits.counts);
        let since_1970 =
            |(clock, time): (Clock, u64)| clock.wall_time.wrapping_add(time).wrapping_sub(clock.clock_time);
        profile.began = clock.zip(self.first_time).map(since_1970);
        profile
    }
}
