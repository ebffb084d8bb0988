//! The few functions, lines and waits that cost most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ferf_annotate::{Costs, Sampled};
use ferf_data::Loss;
use ferf_profile::{Detail, Function, Namer, Profile, Reading, Series, percent};
use ferf_session::stack::{FunctionKind, Language, SiteId, Stack, Tables};
use ferf_waits::wakers::{self, Pair};
use ferf_waits::{Split, State, Waits};
use foldhash::HashMap;

use crate::{Doubt, Gap, Lack, gaps, hosts};

/// How many functions, lines and waits it names.
const MOST: usize = 3;
/// A share that is smaller than this many percent changes no answer.
const NEGLIGIBLE: f64 = 1.0;
/// Nanoseconds that the kernel spends on a wait and its wake-up if both have stacks, as `ferf-bench waits` measures it.
const COST_OF_A_WAIT: u64 = 10_000;

/// What a function cost by itself, without what is inlined into it.
pub struct FunctionShare {
    pub function: Function,
    /// For one that is inlined: the functions that it is inlined into, the costliest first.
    pub hosts: Vec<Function>,
    pub percent: f64,
}

/// What one of a function's own lines cost, with what is inlined there.
pub struct LineShare {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub percent: f64,
}

pub struct Verdict {
    /// In nanoseconds.
    pub elapsed: u64,
    /// `None` without context switches.
    pub split: Option<Split>,
    pub knows_wakes: bool,
    /// What the shares of functions and lines are of. `None` if nothing was selected.
    pub measure: Option<Series>,
    /// Whether that is a kind of elapsed time, and not an event.
    pub is_of_elapsed_time: bool,
    /// The event whose samples tell where the program ran, and how many it has.
    pub event: String,
    pub samples: u64,
    /// The events that have samples too, and that it says nothing of.
    pub other_events: Vec<Series>,
    pub loss: Loss,
    pub functions: Vec<FunctionShare>,
    pub lines: Vec<LineShare>,
    /// Each with its percentage of all the time in which threads were blocked.
    pub waits: Vec<(Pair, f64)>,
    pub doubts: Vec<Doubt>,
}

/// The samples whose function has no name.
#[derive(Default)]
struct Unnamed<'a> {
    percent: f64,
    /// Their weight, by the binary's name.
    by_binary: BTreeMap<std::borrow::Cow<'a, str>, u64>,
}

impl Unnamed<'_> {
    /// The first of those that explain the most of them.
    fn main_cause(&self, gaps: Vec<Gap>) -> Option<Gap> {
        let weight = |name: &String| self.by_binary.get(name.as_str()).copied();
        gaps.into_iter()
            .rev()
            .max_by_key(|gap| gap.binaries.iter().filter_map(weight).fold(0, u64::saturating_add))
    }
}

/// What the innermost frames of one series cost, but for waits.
struct Running {
    by_site: HashMap<SiteId, u64>,
    weight: u64,
    /// The weight of all the series.
    whole: u64,
}

/// The leaf of [`Stack::without_interpreter`], without making that stack.
fn folded_leaf(tables: &Tables, stack: Stack) -> SiteId {
    let outside = stack.sites(tables).find(|&site| tables.language(site) != Language::Interpreter);
    let is_hosted = || stack.sites(tables).any(|site| tables.language(site).is_hosted());
    outside.filter(|&leaf| leaf == stack.leaf || is_hosted()).unwrap_or(stack.leaf)
}

impl Running {
    /// If it `folds`, an interpreter's cost is that of the code which it ran.
    fn of(profile: &Profile, series: &Series, folds: bool) -> Running {
        let tables = profile.tables();
        let mut by_site = HashMap::<SiteId, u64>::default();
        for (key, cell) in profile.cells().filter(|(key, _)| series.measures.contains(&key.measure)) {
            let weight = by_site
                .entry(if folds { folded_leaf(tables, key.stack) } else { key.stack.leaf })
                .or_default();
            *weight = weight.saturating_add(cell.cost.weight);
        }
        by_site.retain(|&site, _| {
            tables.function(tables.site(site).outermost().function).kind != FunctionKind::Wait
        });
        let weight = by_site.values().copied().fold(0, u64::saturating_add);
        Running { by_site, weight, whole: series.total.weight }
    }

    /// The share of the whole, unless that or the share of the running is too small to name.
    fn share(&self, weight: u64) -> Option<f64> {
        let share = percent(weight, self.whole);
        (percent(weight, self.weight) >= NEGLIGIBLE && share >= 0.05).then_some(share)
    }

    fn unnamed<'p>(&self, profile: &'p Profile) -> Unnamed<'p> {
        let tables = profile.tables();
        let (mut total, mut by_binary) = (0u64, BTreeMap::<_, u64>::new());
        for (&site, &weight) in &self.by_site {
            let site = tables.site(site);
            if tables.name(site.outermost().function).is_none() {
                total = total.saturating_add(weight);
                if let Some(binary) = site.binary {
                    let sum =
                        by_binary.entry(String::from_utf8_lossy(&tables.binary(binary).name)).or_default();
                    *sum = sum.saturating_add(weight);
                }
            }
        }
        Unnamed { percent: percent(total, self.weight), by_binary }
    }

    fn functions(&self, profile: &Profile) -> Vec<FunctionShare> {
        let mut namer = Namer::new(profile.tables());
        self.by_site.keys().for_each(|&site| namer.add_site(site));
        let names = namer.finish(profile.jobs());
        // By the number of a function: its weight, and that in each function which it is inlined into.
        let mut by_function = vec![(0u64, BTreeMap::<u32, u64>::new()); names.functions.len()];
        for (&site, &weight) in &self.by_site {
            let frames = names.site(site);
            let innermost = frames[frames.len() - 1] as usize;
            let (sum, hosts) = &mut by_function[innermost];
            *sum = sum.saturating_add(weight);
            if names.functions[innermost].kind.is_inlined() {
                let of_host = hosts.entry(frames[0]).or_default();
                *of_host = of_host.saturating_add(weight);
            }
        }
        let mut ranked = Vec::from_iter(names.functions.iter().zip(by_function));
        ranked.retain(|(_, (weight, _))| self.share(*weight).is_some());
        ranked.sort_by_key(|&(_, (weight, _))| Reverse(weight));
        let share = |(function, (weight, hosts)): (&Function, (u64, BTreeMap<u32, u64>))| {
            let mut hosts = Vec::from_iter(hosts);
            hosts.sort_by_key(|&(_, weight)| Reverse(weight));
            let hosts = hosts.into_iter().map(|(host, _)| names.functions[host as usize].clone()).collect();
            Some(FunctionShare { function: function.clone(), hosts, percent: self.share(weight)? })
        };
        ranked.into_iter().take(MOST).map_while(share).collect()
    }

    fn lines(&self, costs: &Costs, series: &Series) -> Vec<LineShare> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let measures = Vec::from_iter(series.measures.iter().map(|measure| measure.index()));
        let mut by_line = BTreeMap::<(String, u32, String), u64>::new();
        // No later function can have a line with a share worth naming.
        for function in costs.ranked(&measures).into_iter().take((100.0 / NEGLIGIBLE) as usize) {
            let Some(code) = costs.tables.code(function.id) else { continue };
            let name = text(&costs.name(function.id));
            let is_measured = |sampled: &&Sampled| measures.contains(&sampled.measure.index());
            for &Sampled { offset, cost, .. } in function.instructions.iter().filter(is_measured) {
                let Some(line) = code.own_line(offset) else { continue };
                let weight = by_line.entry((text(line.file), line.line, name.clone())).or_default();
                *weight = weight.saturating_add(cost.weight);
            }
        }
        let mut ranked = Vec::from_iter(by_line);
        ranked.sort_by_key(|&(_, weight)| Reverse(weight));
        let share = |((file, line, function), weight)| {
            Some(LineShare { file, line, function, percent: self.share(weight)? })
        };
        ranked.into_iter().take(MOST).map_while(share).collect()
    }
}

impl Verdict {
    /// What a verdict needs told apart.
    pub const DETAIL: Detail = Detail { instructions: true, own_language: true, ..Detail::STACKS };

    /// `costs` are those of the reading's profile.
    pub fn of(reading: &Reading, waits: Option<&Waits>, costs: &Costs) -> Verdict {
        let Reading { profile, summary, .. } = reading;
        let measure = profile.series().into_iter().next();
        let mut sampled = waits.map_or_else(|| profile.series(), |waits| waits.sampled.clone());
        let is_of_scheduler = |series: &Series| {
            let event = series.measures[0].index();
            ferf_waits::is_of_scheduler(&summary.header.events[event].attr, summary.tracepoint(event))
        };
        // Beside a clock, the scheduler's events are there for the split and the waits.
        if !profile.is_of_samples() || sampled.first().is_some_and(|first| !is_of_scheduler(first)) {
            sampled.retain(|series| !is_of_scheduler(series));
        }
        let first_sampled = (!sampled.is_empty()).then(|| sampled.remove(0));
        let first_name = || summary.event_names().into_iter().next();
        let split = waits.map(|waits| waits.split).filter(|split| split.total() != 0);
        let has_hosts = hosts::has_hosts(reading);
        let folds = has_hosts && profile.detail().own_language;
        let mut verdict = Verdict {
            elapsed: split.map_or(profile.duration(), |split| split.total()),
            split,
            knows_wakes: waits.is_some_and(|waits| waits.model.contents.knows_wakes),
            measure: measure.clone(),
            is_of_elapsed_time: !profile.is_of_samples(),
            event: match &first_sampled {
                Some(series) => series.label(),
                None => ferf_profile::without_kernel_addresses(&ferf_profile::printable(
                    &first_name().unwrap_or_default(),
                )),
            },
            samples: first_sampled.map_or(0, |series| series.total.count),
            other_events: sampled,
            loss: summary.loss(),
            functions: Vec::new(),
            lines: Vec::new(),
            waits: waits.map_or(Vec::new(), |waits| longest_waits(waits, folds)),
            doubts: Vec::new(),
        };
        let mut unnamed = Unnamed::default();
        if let Some(series) = &measure {
            if has_hosts {
                verdict.doubts = hosts::doubts(reading, series);
            }
            let running = Running::of(profile, series, folds);
            verdict.functions = running.functions(profile);
            verdict.lines = running.lines(costs, series);
            unnamed = running.unnamed(profile);
        }
        verdict.doubts.extend(verdict.unsampled_running(reading, waits));
        verdict.doubts.extend(verdict.doubts(reading, &unnamed));
        verdict.doubts.extend(verdict.doubts_about_waits(waits));
        verdict
    }

    /// A clock that may not look at the kernel misses the time there, which the switches still have.
    fn unsampled_running(&self, reading: &Reading, waits: Option<&Waits>) -> Option<Doubt> {
        /// In percent. Each thread's last period has no sample either.
        const WORTH_SAYING: f64 = 20.0;
        let running = waits?.running?;
        let clock = self.measure.as_ref().filter(|series| series.is_time())?;
        let attr = &reading.summary.header.events[clock.measures[0].index()].attr;
        let percent = percent(running.saturating_sub(clock.total.weight), running);
        (attr.has(ferf_data::attr::flag::EXCLUDE_KERNEL) && percent >= WORTH_SAYING)
            .then_some(Doubt::UnsampledRunning { percent })
    }

    fn doubts(&self, Reading { summary, tally, .. }: &Reading, unnamed: &Unnamed) -> Vec<Doubt> {
        let mut doubts = Doubt::of_records(summary);
        // Without a doubt the verdict says that no sample was lost, so even one counts here.
        if self.loss.lost != 0 && !doubts.iter().any(|doubt| matches!(doubt, Doubt::LostSamples(_))) {
            doubts.push(Doubt::LostSamples(self.loss));
        }
        if !summary.privileged_programs.is_empty() {
            doubts.push(Doubt::Privileged(summary.privileged_programs.clone()));
        }
        if self.samples < 100 {
            doubts.push(Doubt::FewSamples(self.samples));
        }
        if percent(tally.cut_stacks(), tally.stacks) >= NEGLIGIBLE {
            doubts.push(Doubt::CutStacks(tally.clone()));
        }
        let (lineless, nameless): (Vec<_>, Vec<_>) =
            gaps(summary).into_iter().partition(|gap| gap.lack == Lack::Lines);
        doubts.extend(
            nameless.iter().find(|gap| gap.lack == Lack::UniqueNames).cloned().map(Doubt::ReusedAddresses),
        );
        if unnamed.percent >= NEGLIGIBLE {
            doubts.push(Doubt::Unnamed { percent: unnamed.percent, gap: unnamed.main_cause(nameless) });
        }
        if self.lines.is_empty() && !self.functions.is_empty() {
            doubts.extend(lineless.into_iter().map(Doubt::NoLines));
        }
        doubts
    }

    fn doubts_about_waits(&self, waits: Option<&Waits>) -> Vec<Doubt> {
        let Some(contents) = waits.map(|waits| waits.model.contents) else { return vec![Doubt::NoSwitches] };
        let mut doubts = Vec::from_iter(Doubt::of_states(&contents));
        let Some(split) = self.split else { return doubts };
        if contents.explained_waits == 0
            && percent(split.of(State::Asleep) + split.of(State::InIo), self.elapsed) >= 10.0
        {
            doubts.push(Doubt::WaitsWithoutStacks);
        }
        // The count of waits is that of the whole recording, so the running must be too.
        let share = percent(contents.explained_waits * COST_OF_A_WAIT, contents.running).min(100.0);
        if contents.knows_wakes && share >= 10.0 {
            doubts.push(Doubt::Overhead {
                waits: contents.explained_waits,
                each: COST_OF_A_WAIT,
                percent: share,
            });
        }
        doubts
    }
}

fn longest_waits(waits: &Waits, folds: bool) -> Vec<(Pair, f64)> {
    if waits.model.contents.explained_waits == 0 {
        return Vec::new();
    }
    let blocked = waits.blocked.totals()[0].weight;
    let pairs = wakers::pairs(&waits.blocked, folds).into_iter().take(MOST);
    let shares = pairs.map(|pair| {
        let share = percent(pair.cost.weight, blocked);
        (pair, share)
    });
    shares.filter(|&(_, share)| share >= NEGLIGIBLE).collect()
}
