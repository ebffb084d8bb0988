//! Stacks with their costs.

use std::sync::{Arc, Mutex, PoisonError};

use ferf_data::{Header, Loss};
use ferf_session::stack::{FileOffset, FunctionKind, SiteId, Stack, StackId, Tables, TextId};
use ferf_session::{in_parallel, side_by_side};
use foldhash::HashMap;

use crate::sums::{Cells, Instruction, Labels, Span};
use crate::totals::join;
use crate::{
    Cell, Cost, Detail, Distribution, Key, Label, LabelId, Location, Measure, MeasureId, Observation,
    Observer, Series, Sums, Thread, ThreadHistory,
};

/// What the profiles of one reading have in common.
pub(crate) struct Recorded {
    pub tables: Arc<Tables>,
    pub labels: Arc<Labels>,
    pub threads: ThreadHistory,
    pub header: Arc<Header>,
    pub loss: Loss,
    /// How many threads do the work.
    pub jobs: usize,
}

/// What each stack cost, by measure, thread, label and slice of time.
///
/// Its ids depend on which thread came first, and its cells are in no order. A view orders things by name.
pub struct Profile {
    recorded: Arc<Recorded>,
    measures: Vec<Measure>,
    is_of_samples: bool,
    detail: Detail,
    shards: Vec<Vec<(Key, Cell)>>,
    instructions: Vec<(Instruction, Cost)>,
    distributions: HashMap<Key, Distribution>,
    span: Span,
}

impl Profile {
    pub(crate) fn new(recorded: Arc<Recorded>, measures: Vec<Measure>, detail: Detail) -> Profile {
        Profile {
            shards: vec![Vec::new(); recorded.jobs],
            recorded,
            measures,
            is_of_samples: true,
            detail,
            instructions: Vec::new(),
            distributions: HashMap::default(),
            span: Span::EMPTY,
        }
    }

    /// An empty profile of the same reading, for what an analysis has measured.
    pub fn beside(&self, measures: Vec<Measure>, detail: Detail) -> Profile {
        Profile { is_of_samples: false, ..Profile::new(self.recorded.clone(), measures, detail) }
    }

    /// Empty sums, for [`Profile::add`].
    pub fn new_sums(&self) -> Sums {
        Sums::new(self.detail, self.recorded.labels.clone(), self.jobs())
    }

    /// Adds sums that have this profile's detail and are of the same reading.
    pub fn add(&mut self, mut all: Vec<Sums>) {
        let mut own = self.new_sums();
        for (key, cell) in std::mem::take(&mut self.shards).into_iter().flatten() {
            own.push(key, cell);
        }
        own.instructions.extend(std::mem::take(&mut self.instructions));
        own.slice_length = self.slice_length();
        self.span = all.iter().fold(self.span, |span, sums| span.including(sums.span));
        all.push(own);

        let mut parts = Vec::from_iter((0..self.recorded.jobs).map(|_| Mutex::new(Vec::new())));
        let mut lists = Vec::new();
        let mut instructions = Vec::new();
        for mut sums in all {
            sums.lengthen_slices(self.slice_length());
            for (part, cells) in parts.iter_mut().zip(sums.shards) {
                part.get_mut().unwrap_or_else(PoisonError::into_inner).push(cells);
            }
            lists.extend(Some(sums.listed).filter(|listed| !listed.is_empty()));
            instructions.push(sums.instructions);
            for (key, distribution) in sums.distributions {
                merge(self.distributions.entry(key).or_default(), &distribution);
            }
        }
        let join_shard = |shard: usize| {
            join(std::mem::take(&mut *parts[shard].lock().unwrap_or_else(PoisonError::into_inner)))
        };
        let jobs = self.jobs();
        (self.shards, self.instructions) = side_by_side(
            if self.detail.instructions { jobs } else { 1 },
            || in_parallel(parts.len(), jobs, join_shard),
            || join(instructions),
        );
        self.shards.append(&mut lists);
        self.give_late_names();
    }

    /// A thread that was sampled before a record named it gets its first name.
    fn give_late_names(&mut self) {
        let threads = &self.recorded.threads;
        let late_name =
            |key: &Key, cell: &Cell| threads.late_name(key.thread.name, cell.first_tid, cell.first_time);
        for cells in &mut self.shards {
            if cells.iter().all(|(key, cell)| late_name(key, cell).is_none()) {
                continue;
            }
            let mut renamed = Cells::default();
            for (mut key, cell) in std::mem::take(cells) {
                if let Some(name) = late_name(&key, &cell) {
                    let distribution = self.distributions.remove(&key);
                    key.thread.name = name;
                    if let Some(distribution) = distribution {
                        merge(self.distributions.entry(key).or_default(), &distribution);
                    }
                }
                renamed.add(key, cell);
            }
            *cells = renamed.into_entries();
        }
    }

    /// Adds what threads cost, by the kernel's count, beyond their samples. They are known by their names.
    pub fn add_unsampled(&mut self, measure: MeasureId, weights: &[(Vec<u8>, u64)]) {
        let mut first_of_name = HashMap::<TextId, Thread>::default();
        for (&Key { thread, .. }, _) in self.cells() {
            let first = first_of_name.entry(thread.name).or_insert(thread);
            *first = std::cmp::min_by_key(*first, thread, |thread| thread.tid);
        }
        let leaf = self.tables().label_site(FunctionKind::Label, "[not sampled]");
        let mut sums = self.new_sums();
        for (name, weight) in weights {
            let name = self.tables().intern_text(name);
            sums.observe(&Observation {
                measure,
                thread: first_of_name.get(&name).copied().unwrap_or(Thread { pid: 0, tid: 0, name }),
                // When it was spent is not known. In one slice it would dwarf the timeline.
                time: self.span.first,
                duration: self.duration(),
                cpu: u32::MAX,
                parallelism: 1,
                location: Location::of_label(Stack { leaf, callers: StackId::EMPTY }),
                label: None,
                cost: Cost { count: 0, weight: *weight },
                is_filtered: false,
            });
        }
        self.add(vec![sums]);
    }

    /// Frees its cells, once a view has all that it needs of them.
    pub fn clear(&mut self) {
        self.shards.clear();
    }

    /// How many threads may work on it.
    pub fn jobs(&self) -> usize {
        self.recorded.jobs
    }

    /// What the ids of sites, stacks and names stand for.
    pub fn tables(&self) -> &Arc<Tables> {
        &self.recorded.tables
    }

    pub fn text(&self, text: TextId) -> &[u8] {
        self.recorded.tables.text(text)
    }

    pub fn threads(&self) -> &ThreadHistory {
        &self.recorded.threads
    }

    /// That of the recording.
    pub fn header(&self) -> &Header {
        &self.recorded.header
    }

    /// The samples that the recording lost, of any event.
    pub fn loss(&self) -> Loss {
        self.recorded.loss
    }

    /// Whether its measures are the events of the header, and not what an analysis worked out.
    pub fn is_of_samples(&self) -> bool {
        self.is_of_samples
    }

    /// By [`MeasureId`].
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    pub fn detail(&self) -> &Detail {
        &self.detail
    }

    pub fn label(&self, id: LabelId) -> Option<Label> {
        id.0.checked_sub(1).map(|number| *self.recorded.labels.get(number))
    }

    /// The time of the first observation, in nanoseconds on the recording's clock.
    pub fn start(&self) -> Option<u64> {
        (self.span.first <= self.span.last).then_some(self.span.first)
    }

    /// The nanoseconds from then to the end of the last.
    pub fn duration(&self) -> u64 {
        self.span.last.saturating_sub(self.span.first)
    }

    /// In nanoseconds.
    pub fn slice_length(&self) -> u64 {
        self.span.slice_length(self.detail.slicing)
    }

    /// The cells that the selection leaves.
    pub fn cells(&self) -> impl Iterator<Item = (&Key, &Cell)> + Clone {
        self.shards.iter().flatten().map(|(key, cell)| (key, cell)).filter(|(key, _)| !key.is_filtered)
    }

    /// Every cell, filtered or not, in a part for each thread. Unless each observation is a cell, the parts have no stack in
    /// common.
    pub fn shards(&self) -> &[Vec<(Key, Cell)>] {
        &self.shards
    }

    /// What each sampled instruction cost, by its measure, its site and its offset into its binary.
    pub fn instructions(&self) -> impl Iterator<Item = (MeasureId, SiteId, FileOffset, Cost)> {
        self.instructions.iter().map(|&((measure, site, offset), cost)| (measure, site, offset, cost))
    }

    /// Adds the weights of a cell's observations to `sum`, if the profile has [distributions](Detail::distributions).
    pub fn add_distribution(&self, key: &Key, sum: &mut Distribution) {
        if let Some(own) = self.distributions.get(key) {
            merge(sum, own);
        }
    }

    /// By [`MeasureId`]: the cost of all that the selection leaves.
    pub fn totals(&self) -> Vec<Cost> {
        let mut totals = vec![Cost::default(); self.measures.len()];
        for (key, cell) in self.cells() {
            totals[key.measure.index()] += cell.cost;
        }
        totals
    }

    /// The measures that have observations, with those of each kind of core as one. A view of one takes the first.
    pub fn series(&self) -> Vec<Series> {
        Series::of(&self.measures, &self.totals())
    }
}

fn merge(sum: &mut Distribution, more: &Distribution) {
    sum.merge(more).expect("all distributions have the default precision");
}
