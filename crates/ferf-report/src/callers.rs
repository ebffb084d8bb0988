//! Gives every function in a thread's stacks an entry, and notes where each entry's chains begin.

use foldhash::HashMap;

use crate::collect::{PathSums, Share};
use crate::entries::{Entries, FILTERED, Origin};
use crate::names::NONE;
use crate::sites::Site;
use crate::slices::Slices;
use crate::{Plan, Sum};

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
                entries.entry(&self.row, || origin)
            });
            *recent = (context, *entry);
        }
        recent.1
    }
}

/// Takes the paths out of `share`, and adds its callers' entries.
pub(crate) fn finish(share: &mut Share, plan: &Plan, sums: &[Sum]) -> Paths {
    let (mut calls, bounds) = std::mem::take(&mut share.paths).into_parts();
    let mut owners = vec![NONE; calls.len()];
    let (entries, sites) = (&mut share.entries, &share.sites[..]);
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

    for (range, path) in bounds.windows(2).zip(&share.path_sums) {
        let (start, frames) = (range[0], &calls[range[0] + 1..range[1]]);
        let own = calls[start];
        owners[start] = own;
        let depth = &mut entries.origins[own as usize].depth;
        *depth = (*depth).max(frames.len() as u32);
        if !plan.stacks.has_children {
            continue;
        }
        let context = callers.context(entries.rows.get(own), path.is_filtered);
        let mut level = path.level;
        for (position, &number) in frames.iter().enumerate() {
            let site = &sites[number as usize];
            // perf 7.3 marks every caller that lies in a binary as user code, the kernel's too.
            level = if site.dso == NONE { level } else { b'.' };
            let origin = Origin {
                first: Origin::moment(path.sequence, position + 1),
                thread: path.thread,
                dso: site.dso,
                data: NONE,
                depth: (frames.len() - position) as u32,
                level,
                is_resolved: [site.is_resolved(); 3],
            };
            let entry = callers.entry(entries, context, number, origin);
            if counted.len() <= entry as usize {
                counted.resize(entries.len(), usize::MAX);
            }
            let is_repeat = std::mem::replace(&mut counted[entry as usize], start) == start || entry == own;
            // perf counts each frame of a sample that is filtered out. No one sees that, but it moves ties.
            if is_repeat && !path.is_filtered {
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
    Paths { calls, owners, bounds, sums: std::mem::take(&mut share.path_sums) }
}
