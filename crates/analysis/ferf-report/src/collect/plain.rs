//! The quick way for the usual report, whose rows depend on nothing but a sample's site, thread and event.
//!
//! While the recording is read, samples are only added up by those. Each group gets its row afterwards, once for all
//! threads.

use ferf_data::CpuMode;
use ferf_stacks::{SiteId, Stack};
use foldhash::HashMap;

use super::Share;
use crate::callers::{self, PathSums};
use crate::entries::{Entries, FILTERED, Origin};
use crate::names::{NONE, Names};
use crate::sites::{Sites, level_of};
use crate::{Mode, Part, Plan, Sum};

/// Samples are added this many at a time, so that the cache misses of their groups overlap.
const QUEUE_LENGTH: usize = 64;

/// What the samples of one group have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Group {
    pub site: SiteId,
    /// `None` if the sample has none, or the plan wants none.
    pub stack: Option<Stack>,
    /// A text: the thread's name.
    pub comm: u32,
    /// 0 unless the plan tells threads apart.
    pub tid: i32,
    pub event: u16,
    pub mode: CpuMode,
    pub is_filtered: bool,
}

impl std::hash::Hash for Group {
    /// One step of the hasher, where each field would take its own.
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let words = [self.site.0, self.callers(), self.comm, self.tid as u32 ^ u32::from(self.event) << 22];
        hasher.write_u128(words.into_iter().fold(0, |all, word| all << 32 | u128::from(word)));
    }
}

impl Group {
    #[inline]
    fn callers(&self) -> u32 {
        self.stack.map_or(0, |stack| stack.callers.0 ^ stack.leaf.0.rotate_left(16))
    }
}

pub(crate) type Groups = HashMap<Group, PathSums>;

/// Whether the groups hold all that the plan asks for.
pub(super) fn serves(plan: &Plan, sums: &[Sum]) -> bool {
    let nothing = PathSums::default();
    plan.mode != Mode::Branches
        && plan.stacks.absorbing.is_none()
        && plan.parts.iter().all(|part| part.is_of_code() || matches!(part, Part::Comm | Part::Tid))
        && sums.iter().all(|&sum| amount(sum, CpuMode::User, &nothing).is_some())
}

/// `None` for a sum that a group does not keep.
fn amount(sum: Sum, mode: CpuMode, totals: &PathSums) -> Option<u64> {
    let period_in = |wanted: CpuMode| if mode == wanted { totals.period } else { 0 };
    match sum {
        Sum::Period | Sum::Children => Some(totals.period),
        Sum::Samples => Some(totals.samples),
        Sum::Latency | Sum::ChildrenLatency => Some(totals.latency),
        Sum::KernelPeriod => Some(period_in(CpuMode::Kernel)),
        Sum::UserPeriod => Some(period_in(CpuMode::User)),
        Sum::Weight | Sum::InstructionLatency | Sum::Weight3 | Sum::Class(..) => None,
    }
}

/// One thread's groups. Every thread puts a given group into the same shard.
pub(super) struct Grouper {
    shards: Vec<Groups>,
    queue: Vec<(Group, PathSums)>,
}

impl Grouper {
    pub fn new(shards: usize) -> Grouper {
        Grouper { shards: vec![Groups::default(); shards], queue: Vec::with_capacity(QUEUE_LENGTH) }
    }

    #[inline]
    pub fn add(&mut self, group: Group, sums: PathSums) {
        self.queue.push((group, sums));
        if self.queue.len() == QUEUE_LENGTH {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        let count = self.shards.len() as u64;
        for (group, sums) in self.queue.drain(..) {
            let spread = (group.site.0 ^ group.callers().rotate_left(8)).wrapping_mul(0x9e37_79b9);
            add_to(&mut self.shards[((u64::from(spread) * count) >> 32) as usize], group, sums);
        }
    }

    pub fn finish(mut self) -> Vec<Groups> {
        self.flush();
        self.shards
    }
}

#[inline(always)]
fn add_to(groups: &mut Groups, group: Group, sums: PathSums) {
    groups.entry(group).and_modify(|totals| totals.add(&sums)).or_insert(sums);
}

/// Makes the entries and paths of one shard. `parts` has what each thread put into it.
pub(crate) fn share_of(mut parts: Vec<Groups>, plan: &Plan, sums: &[Sum], names: &Names) -> Share {
    let mut groups = parts.pop().unwrap_or_default();
    parts.into_iter().flatten().for_each(|(group, totals)| add_to(&mut groups, group, totals));
    // Sites were made in the order of their numbers, so in this order memory is read from start to end.
    let mut groups = Vec::from_iter(groups);
    groups.sort_unstable_by_key(|(group, _)| group.site.0);

    let mut sites = Sites::new(plan, names);
    let mut entries = Entries::new(sums.len());
    let mut paths = Vec::new();
    let mut row = Vec::new();
    for (group, totals) in groups {
        let innermost = sites.of(group.site).start;
        let site = sites.get(innermost);
        row.clear();
        row.push(u64::from(group.event) | if group.is_filtered || site.is_filtered { FILTERED } else { 0 });
        row.extend(plan.parts.iter().map(|&part| match part {
            Part::Comm => group.comm.into(),
            Part::Tid => group.tid as u64,
            of_code => site.value(of_code),
        }));
        let (time, tid, comm) = totals.first;
        let entry = entries.entry(&row, (time, tid, 0), || Origin {
            time,
            tid,
            position: 0,
            comm,
            dso: site.dso,
            data: NONE,
            depth: 0,
            level: level_of(group.mode),
            is_resolved: [site.is_resolved(); 3],
        });
        for (total, &sum) in entries.sums_mut(entry).iter_mut().zip(sums) {
            *total = total.wrapping_add(amount(sum, group.mode, &totals).unwrap_or_default());
        }
        paths.extend(group.stack.map(|stack| ((entry, stack), totals)));
    }
    let paths = callers::finish(paths.into_iter(), &mut entries, &mut sites, &names.tables, plan, sums);
    Share { entries, paths, counts: Vec::new(), branch_kinds: Default::default() }
}
