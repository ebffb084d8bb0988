//! The table that `script` prints for a file from `perf stat record`.

use ferf_data::CpuSet;
use ferf_data::sideband::{Body, EventUpdate};
use ferf_session::Item;
use foldhash::HashMap;

use ferf_text::{Put, put};

#[derive(Default)]
pub struct StatTable {
    cpus: CpuSet,
    /// For events that count on fewer CPUs than the rest, by event index.
    own_cpus: HashMap<usize, CpuSet>,
    threads: Vec<i64>,
    /// By event index, CPU and thread index.
    counts: HashMap<(usize, i32, u32), Count>,
    has_heading: bool,
}

/// A counter's value and its times enabled and running.
#[derive(Default)]
struct Count {
    total: [u64; 3],
    /// Since the reading before.
    step: [u64; 3],
}

impl StatTable {
    /// Returns the rows when a round of readings is complete.
    pub fn take_in(&mut self, item: &Item, body: &Body) -> Option<Vec<u8>> {
        let events = &item.header().events;
        let index_of = |id: u64| events.index_of_id(id).or((events.len() == 1).then_some(0));
        match *body {
            Body::CpuMap(ref cpus) => self.cpus = cpus.clone(),
            Body::ThreadMap(ref threads) => self.threads = threads.iter().map(|&(tid, _)| tid).collect(),
            Body::EventUpdate { id, update: EventUpdate::Cpus(ref cpus) } => {
                self.own_cpus.insert(index_of(id)?, cpus.clone());
            }
            Body::Stat { id, cpu, thread, value, enabled, running } => {
                let (count, total) = (
                    self.counts.entry((index_of(id)?, cpu as i32, thread)).or_default(),
                    [value, enabled, running],
                );
                *count =
                    Count { total, step: [0, 1, 2].map(|part| total[part].wrapping_sub(count.total[part])) };
            }
            Body::StatRound { time, .. } => return Some(self.rows(item, time)),
            _ => {}
        }
        None
    }

    fn rows(&mut self, item: &Item, time: u64) -> Vec<u8> {
        let mut out = Vec::new();
        if !std::mem::replace(&mut self.has_heading, true) {
            put!(&mut out, "CPU   THREAD {:>15} {:>15} {:>15} {:>15} EVENT\n", "VAL", "ENA", "RUN", "TIME");
        }
        let mut read: Vec<_> = self.counts.iter().collect();
        read.sort_by_key(|&(&(event, cpu, thread), _)| (event, thread, cpu));
        for (&(event, cpu, thread), Count { step: [value, enabled, running], .. }) in read {
            let Some(tid) = self.threads.get(thread as usize) else { continue };
            if self.cpus.contains(cpu) || self.own_cpus.get(&event).is_some_and(|cpus| cpus.contains(cpu)) {
                put!(&mut out, "{cpu:3} {tid:8} {value:15} {enabled:15} {running:15} {time:15} ");
                out.put(&item.event_name(event));
                out.push(b'\n');
            }
        }
        out
    }
}
