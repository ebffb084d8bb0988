//! The usual report, whose rows and sums are all in a profile's cells.

use ferf_data::CpuMode;
use ferf_profile::{Cell, Key, Profile};

use crate::callers::{self, PathSums};
use crate::collect::{Share, socket, without_digits};
use crate::entries::{Entries, FILTERED, Origin};
use crate::names::{NONE, Names};
use crate::sites::{Sites, level_of};
use crate::{Counts, Part, Plan, Sum};

/// Whether the keys of a profile can tell this apart.
pub(crate) fn has_part(part: Part) -> bool {
    use Part::*;
    part.is_of_code()
        || matches!(
            part,
            Comm | CommWithoutDigits | Tid | Pid | Cpu | Socket | CpuMode | Parallelism | Time | Parent
        )
}

/// `None` for a sum that the cells of a profile do not keep.
pub(crate) fn amount(sum: Sum, mode: CpuMode, totals: &PathSums) -> Option<u64> {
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

/// Makes the entries and paths of one of the profile's shards.
pub(crate) fn share_of(profile: &Profile, shard: usize, plan: &Plan, sums: &[Sum], names: &Names) -> Share {
    let mut sites = Sites::new(plan, names);
    let mut entries = Entries::new(sums.len());
    let mut counts = vec![Counts::default(); profile.measures().len()];
    let mut paths = Vec::new();
    let mut row = Vec::new();
    for &(key, cell) in &profile.shards()[shard] {
        let Key { thread, mode, .. } = key;
        let Cell { cost, first_time, first_tid } = cell;
        let stack = key.has_chain.then_some(key.stack);
        let Some(owner) = callers::owner(key.site, stack, &mut sites, &names.tables, plan) else { continue };
        let site = sites.get(owner.site);
        let is_filtered = key.is_filtered || owner.lacks_parent;

        row.clear();
        row.push(u64::from(key.measure.0) | if is_filtered || site.is_filtered { FILTERED } else { 0 });
        row.extend(plan.parts.iter().map(|&part| match part {
            Part::Comm => thread.name.0.into(),
            Part::CommWithoutDigits => names.number_text(&without_digits(profile.text(thread.name))).into(),
            Part::Tid => thread.tid as u64,
            Part::Pid => thread.pid as u64,
            Part::Cpu => key.cpu as i32 as u64,
            Part::Socket => socket(profile.header(), key.cpu) as u64,
            Part::CpuMode => mode as u64,
            Part::Parallelism => key.parallelism.into(),
            Part::Time if first_time == u64::MAX => first_time - first_time % plan.time_quantum.max(1),
            Part::Time => key.time,
            Part::Parent => owner.parent.into(),
            of_code => site.value(of_code),
        }));
        let entry = entries.entry(&row, (first_time, first_tid, 0), || Origin {
            time: first_time,
            tid: first_tid,
            position: 0,
            comm: thread.name.0,
            dso: site.dso,
            data: NONE,
            depth: 0,
            level: level_of(mode),
            is_resolved: [site.is_resolved; 3],
        });

        let totals = PathSums {
            period: cost.weight,
            latency: cost.weight.wrapping_mul(1000) / u64::from(key.parallelism),
            samples: cost.count,
            first: (first_time, first_tid, thread.name.0),
            is_filtered,
        };
        for (total, &sum) in entries.sums_mut(entry).iter_mut().zip(sums) {
            *total = total.wrapping_add(amount(sum, mode, &totals).unwrap_or_default());
        }
        counts[key.measure.index()].add(cost.count, is_filtered, key.parallelism.into(), key.has_chain);
        if let Some(stack) = stack
            && plan.keeps_paths()
        {
            paths.push(((entry, stack), totals));
        }
    }
    let paths = callers::finish(paths.into_iter(), &mut entries, &mut sites, &names.tables, plan, sums);
    Share { entries, paths, counts, branch_kinds: Default::default() }
}
