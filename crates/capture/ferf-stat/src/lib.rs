//! Counting events instead of sampling them, as `perf stat` does.
//!
//! A [`Plan`] says which events the wanted figures need, [`Counting`] gets their readings from the kernel, and [`Sums`]
//! scales those, adds them up by [`Place`] and derives the figures.

mod cores;
mod count;
mod metrics;
mod places;
mod sums;

use ferf_events::event::{Catalog, EventList};

pub use count::{Counting, Counts, Run, Timing};
pub use metrics::{Metric, Plan, Unsupported};
pub use places::{Grouping, Place, Places};
pub use sums::{Line, Mean, Sums, difference};

/// What is counted, and how it is added up. Each field stands for options of `perf stat`.
#[derive(Default)]
pub struct Settings {
    /// The target, the events of `-e`, the delay and the control channel.
    pub counting: ferf_record::Options,
    pub only_pmu: Option<String>,
    pub each_cgroup: Vec<String>,
    /// How often `-d` was given.
    pub detail: u8,
    pub metrics: Vec<String>,
    pub top_down: bool,
    pub counts_nothing: bool,

    /// 0 repeats until a signal comes.
    pub runs: u32,
    pub timing: Timing,

    pub grouping: Grouping,
    pub merges_cores: bool,
    pub scales: bool,
    pub hides_zeros: bool,
}

impl Settings {
    /// What perf does when it is given no option.
    pub fn perfs() -> Settings {
        Settings { runs: 1, scales: true, ..Settings::default() }
    }

    pub fn counts_threads(&self) -> bool {
        !self.counting.pids.is_empty() || !self.counting.tids.is_empty()
    }

    pub fn counts_cpus(&self) -> bool {
        let counting = &self.counting;
        !self.counts_threads()
            && (counting.all_cpus || counting.cpus.is_some() || counting.command.is_empty())
    }

    /// The events of `-e` and then those of the plan, once for each cgroup of `--for-each-cgroup`.
    pub fn what_to_count(
        &mut self,
        plan: &Plan,
        catalog: &Catalog,
    ) -> Result<ferf_record::Options, ferf_record::Error> {
        let mut counted = self.counting.clone();
        let is_typed =
            |name: &&String| self.counting.events.iter().any(|it| it.text.split(',').any(|it| it == *name));
        let added = plan.events.iter().filter(|name| !is_typed(name));
        counted.events.extend(added.map(|text| EventList { text: text.clone(), filters: Vec::new() }));
        if !self.each_cgroup.is_empty() {
            let lists = std::mem::take(&mut counted.events);
            for cgroup in &self.each_cgroup {
                for list in &lists {
                    let names = catalog.names_in(&list.text)?;
                    counted.cgroups.extend(names.iter().map(|_| cgroup.clone()));
                    counted.events.push(list.clone());
                }
            }
            self.counting.cgroups.clone_from(&counted.cgroups);
        }
        Ok(counted)
    }
}
