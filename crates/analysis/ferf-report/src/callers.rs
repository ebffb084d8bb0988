//! Gives every function in a thread's stacks an entry, and notes where each entry's chains begin.

use ferf_stacks::{SiteId, Stack, Tables};
use foldhash::HashMap;

use crate::entries::{Entries, FILTERED, Origin};
use crate::names::NONE;
use crate::sites::{Site, Sites};
use crate::slices::Slices;
use crate::{Plan, Sum};

/// All the samples with one entry and one stack.
#[derive(Clone, Copy, Default)]
pub(crate) struct PathSums {
    pub period: u64,
    pub latency: u64,
    pub samples: u64,
    /// The time, tid and thread's name of the first sample.
    pub first: (u64, i32, u32),
    pub is_filtered: bool,
}

impl PathSums {
    #[inline(always)]
    pub fn add(&mut self, other: &PathSums) {
        self.period = self.period.wrapping_add(other.period);
        self.latency = self.latency.wrapping_add(other.latency);
        self.samples += other.samples;
        if other.first < self.first {
            self.first = other.first;
        }
    }
}

/// The distinct stacks of one thread's samples.
pub(crate) struct Paths {
    /// Each path has one word that is not used, then its calls.
    pub calls: Vec<u32>,
    /// For each of `calls`, the entry whose tree has the chain from there to the end of the path, or [`NONE`].
    /// The sample's own entry, which has the whole path, stands in the first word.
    pub owners: Vec<u32>,
    /// Where each path starts, and where the last ends.
    pub bounds: Vec<usize>,
    pub sums: Vec<PathSums>,
}

impl Paths {
    /// `numbers` has each entry's new number.
    pub fn renumber_entries(&mut self, numbers: &[u32]) {
        let owners = self.owners.iter_mut().filter(|owner| **owner != NONE);
        owners.for_each(|owner| *owner = numbers[*owner as usize]);
    }
}

/// Appends the functions of a stack that the plan shows, from the end at which its trees start. Returns the function
/// that takes the sample from its callees, if there is one.
fn expand(stack: Stack, sites: &mut Sites, tables: &Tables, plan: &Plan, path: &mut Vec<u32>) -> Option<u32> {
    let start = path.len();
    for site in stack.sites(tables) {
        let functions = sites.of(site);
        if !plan.hides_unresolved || sites.get(functions.start).is_resolved {
            path.extend(functions);
        }
    }
    let absorbing = plan.stacks.absorbing.as_ref().and_then(|_| {
        let callees = path[start..].iter().rposition(|&function| sites.get(function).is_absorbing)?;
        path.drain(start..start + callees);
        Some(path[start])
    });
    if plan.stacks.starts_at_root {
        path[start..].reverse();
    }
    absorbing
}

/// The function whose entry a sample counts for.
pub(crate) struct Owner {
    /// For [`Sites::get`].
    pub site: u32,
    /// A text: see [`Part::Parent`](crate::Part::Parent).
    pub parent: u32,
    /// Whether the plan filters the sample out for having none.
    pub lacks_parent: bool,
}

/// `None` if the plan drops the sample.
#[inline]
pub(crate) fn owner(
    sampled: SiteId,
    stack: Option<Stack>,
    sites: &mut Sites,
    tables: &Tables,
    plan: &Plan,
) -> Option<Owner> {
    let mut site = sites.of(sampled).start;
    if plan.hides_unresolved && !sites.get(site).is_resolved {
        return None;
    }
    let mut parent = NONE;
    if let Some(stack) = stack
        && (plan.stacks.parent.is_some() || plan.stacks.absorbing.is_some())
    {
        let mut path = Vec::new();
        site = expand(stack, sites, tables, plan, &mut path).unwrap_or(site);
        parent = path
            .iter()
            .map(|&site| sites.get(site))
            .find(|site| site.is_parent)
            .map_or(NONE, |site| site.name);
    }
    Some(Owner { site, parent, lacks_parent: plan.stacks.needs_parent && parent == NONE })
}

/// Finds the entry of a frame: that of its sample, but with the frame's code.
struct Callers<'a> {
    plan: &'a Plan,
    sites: &'a [Site],
    /// Rows without their code.
    contexts: Slices<u64>,
    by_context_and_site: HashMap<(u32, u32), u32>,
    /// By site: the context of its last lookup, and the result.
    recent: Vec<(u32, u32)>,
    row: Vec<u64>,
}

impl Callers<'_> {
    fn context(&mut self, row: &[u64], is_filtered: bool) -> u32 {
        self.row.clear();
        self.row.push(if is_filtered { row[0] } else { row[0] & !FILTERED });
        let values = self.plan.parts.iter().zip(&row[1..]);
        self.row.extend(values.map(|(part, &value)| if part.is_of_code() { 0 } else { value }));
        self.contexts.insert(&self.row).0
    }

    #[inline]
    fn entry(&mut self, entries: &mut Entries, context: u32, number: u32, origin: Origin) -> u32 {
        let recent = &mut self.recent[number as usize];
        if recent.0 != context {
            let entry = self.by_context_and_site.entry((context, number)).or_insert_with(|| {
                let site = &self.sites[number as usize];
                self.row.clear();
                self.row.extend_from_slice(self.contexts.get(context));
                self.row[0] |= if site.is_filtered { FILTERED } else { 0 };
                for (&part, value) in self.plan.parts.iter().zip(&mut self.row[1..]) {
                    if part.is_of_code() {
                        *value = site.value(part);
                    }
                }
                entries.entry(&self.row, origin.moment(), || origin)
            });
            *recent = (context, *entry);
        }
        recent.1
    }
}

/// Lays out a thread's stacks, and adds their callers' entries.
pub(crate) fn finish(
    stacks: impl ExactSizeIterator<Item = ((u32, Stack), PathSums)>,
    entries: &mut Entries,
    sites: &mut Sites,
    tables: &Tables,
    plan: &Plan,
    sums: &[Sum],
) -> Paths {
    let (mut calls, mut bounds, mut path_sums) = (Vec::new(), vec![0], Vec::with_capacity(stacks.len()));
    for ((entry, stack), sums) in stacks {
        calls.push(entry);
        expand(stack, sites, tables, plan, &mut calls);
        bounds.push(calls.len());
        path_sums.push(sums);
    }
    let (mut owners, sites) = (vec![NONE; calls.len()], &sites.all[..]);
    let mut callers = Callers {
        plan,
        sites,
        contexts: Slices::default(),
        by_context_and_site: HashMap::default(),
        recent: vec![(NONE, NONE); sites.len()],
        row: Vec::new(),
    };
    let slot = |wanted: Sum| sums.iter().position(|&sum| sum == wanted);
    let (period_slot, latency_slot) = (slot(Sum::Children), slot(Sum::ChildrenLatency));
    // By entry: the last path that counted for it. A recursive function counts once.
    let mut counted: Vec<usize> = Vec::new();

    for (range, path) in bounds.windows(2).zip(&path_sums) {
        let (start, frames) = (range[0], &calls[range[0] + 1..range[1]]);
        let own = calls[start];
        owners[start] = own;
        let depth = &mut entries.origins[own as usize].depth;
        *depth = (*depth).max(frames.len() as u32);
        if !plan.stacks.has_children {
            continue;
        }
        let context = callers.context(entries.rows.get(own), path.is_filtered);
        let (time, tid, comm) = path.first;
        for (position, &number) in frames.iter().enumerate() {
            let site = &sites[number as usize];
            let origin = Origin {
                time,
                tid,
                position: (position + 1).try_into().unwrap_or(u16::MAX),
                comm,
                dso: site.dso,
                data: NONE,
                depth: (frames.len() - position) as u32,
                level: site.level,
                is_resolved: [site.is_resolved; 3],
            };
            let entry = callers.entry(entries, context, number, origin);
            if counted.len() <= entry as usize {
                counted.resize(entries.len(), usize::MAX);
            }
            let is_repeat = std::mem::replace(&mut counted[entry as usize], start) == start || entry == own;
            if is_repeat {
                continue;
            }
            entries.revisit(entry, origin);
            let totals = entries.sums_mut(entry);
            for (slot, amount) in [(period_slot, path.period), (latency_slot, path.latency)] {
                if let Some(slot) = slot {
                    totals[slot] = totals[slot].wrapping_add(amount);
                }
            }
            owners[start + 1 + position] = entry;
        }
    }
    for range in bounds.windows(2) {
        calls[range[0] + 1..range[1]].iter_mut().for_each(|site| *site = sites[*site as usize].call);
    }
    Paths { calls, owners, bounds, sums: path_sums }
}
