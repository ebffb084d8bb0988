//! Recordings' periods by the keys of `diff --sort`, and the matching of one recording's lines with another's.

use std::collections::{BTreeMap, BTreeSet};

use ferf_data::CpuMode;
use ferf_profile::{Detail, Moves, Profile, matching_name};
use ferf_stacks::Grain;
use foldhash::HashSet;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Pid,
    Comm,
    Dso,
    Symbol,
    Cpu,
    Line,
}

/// The text of each key.
pub type Cells = Vec<String>;

/// One event of one recording.
#[derive(Default, Clone)]
pub struct Entries {
    pub periods: BTreeMap<Cells, u64>,
    /// What the shares are of.
    pub total: u64,
}

/// What a diff by `keys` needs told apart.
pub fn detail(keys: &[Key]) -> Detail {
    let has = |key| keys.contains(&key);
    let grain = match (has(Key::Line), has(Key::Symbol)) {
        (true, _) => Grain::Offset,
        (false, true) => Grain::Function,
        (false, false) => Grain::Binary,
    };
    let (lines, threads, cpus) = (has(Key::Line), has(Key::Pid), has(Key::Cpu));
    Detail { sampled_sites: true, grain, lines, threads, cpus, keeps_filtered: true, ..Detail::TOTALS }
}

/// The build ids that every profile has code of.
pub fn common_builds<'a>(profiles: &[&'a Profile]) -> BTreeSet<&'a [u8]> {
    let builds = |profile: &&'a Profile| {
        let tables = profile.tables();
        let binaries =
            HashSet::<_>::from_iter(profile.cells().filter_map(|(key, _)| tables.site(key.site).binary));
        let ids = binaries.into_iter().map(|binary| tables.binary(binary).build_id());
        BTreeSet::from_iter(ids.filter(|id| !id.is_empty()))
    };
    profiles.iter().map(builds).reduce(|common, own| &common & &own).unwrap_or_default()
}

/// The entries of each event that has samples, by its name. With `is_relative`, shares are of what the filters leave.
pub fn entries(
    profile: &Profile,
    keys: &[Key],
    is_relative: bool,
    common_builds: &BTreeSet<&[u8]>,
) -> Vec<(Vec<u8>, Entries)> {
    let tables = profile.tables();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut events = BTreeMap::<usize, Entries>::new();
    for (key, cell) in profile.shards().iter().flatten() {
        let entries = events.entry(key.measure.index()).or_default();
        if !key.is_filtered || !is_relative {
            entries.total = entries.total.saturating_add(cell.cost.weight);
        }
        if key.is_filtered {
            continue;
        }
        let site = tables.site(key.site);
        let binary = site.binary.map(|binary| tables.binary(binary));
        let frame = site.outermost();
        let cell_text = |column: &Key| match column {
            Key::Pid => format!("{:7}:{}", key.thread.tid, text(tables.text(key.thread.name))),
            Key::Comm => text(tables.text(key.thread.name)),
            Key::Cpu => format!("{:03}", key.cpu as i32),
            Key::Dso => tables.shown_binary(site).map_or("[unknown]".into(), |name| text(tables.text(name))),
            Key::Symbol => {
                // An offset means nothing in another build, so there all of a binary's unnamed code is one line.
                let is_comparable = tables.name(frame.function).is_some()
                    || binary.is_some_and(|binary| common_builds.contains(binary.build_id()));
                let name = if is_comparable { tables.shown_name(frame.function) } else { None };
                let level = if site.mode == CpuMode::Kernel { 'k' } else { '.' };
                format!("[{level}] {}", name.map_or("[unknown]".into(), |name| text(tables.text(name))))
            }
            Key::Line => frame.line.map_or("??:0".into(), |line| {
                format!(
                    "{}:{}",
                    text(tables.text(line.file)).rsplit('/').next().unwrap_or_default(),
                    line.number
                )
            }),
        };
        let sum = entries.periods.entry(keys.iter().map(cell_text).collect()).or_default();
        *sum = sum.saturating_add(cell.cost.weight);
    }
    events.into_iter().map(|(event, entries)| (profile.measures()[event].name.clone(), entries)).collect()
}

/// Gives the lines of `other` the names that they have in `baseline`, where a rebuild has changed those.
pub fn rename_after(baseline: &Entries, other: &mut Entries, keys: &[Key]) {
    if let Some(column) = keys.iter().position(|key| *key == Key::Symbol) {
        let [own, theirs] = [&*other, baseline].map(|side| side.periods.keys().map(|cells| &*cells[column]));
        let moves = Moves::between(own, theirs);
        for (mut cells, period) in std::mem::take(&mut other.periods) {
            cells[column] = moves.follow(&cells[column]);
            *other.periods.entry(cells).or_default() += period;
        }
    }
    // By column: the one program that each side has and the other lacks.
    let renamed = Vec::from_iter(keys.iter().enumerate().map(|(column, key)| {
        let is_program = |name: &&String| {
            matches!(key, Key::Dso | Key::Comm) && !name.starts_with('[') && !name.contains(".so")
        };
        let [old, new] = [baseline, &*other].map(|side| {
            BTreeSet::from_iter(side.periods.keys().map(|cells| &cells[column]).filter(is_program))
        });
        match (&Vec::from_iter(old.difference(&new))[..], &Vec::from_iter(new.difference(&old))[..]) {
            (&[&old], &[&new]) => Some((old.clone(), new.clone())),
            _ => None,
        }
    }));
    let loosely = |cells: &Cells| {
        let cell = |((cell, key), renamed): ((&String, &Key), &Option<(String, String)>)| match renamed {
            Some((old, new)) if cell == new => old.clone(),
            _ if *key == Key::Symbol => matching_name(cell),
            _ => cell.clone(),
        };
        Vec::from_iter(cells.iter().zip(keys).zip(&renamed).map(cell))
    };
    let unmatched = baseline.periods.keys().filter(|cells| !other.periods.contains_key(*cells));
    let unmatched = BTreeMap::from_iter(unmatched.rev().map(|cells| (loosely(cells), cells)));
    for (cells, period) in std::mem::take(&mut other.periods) {
        let known = unmatched.get(&loosely(&cells)).filter(|_| !baseline.periods.contains_key(&cells));
        *other.periods.entry(known.map_or(cells, |&known| known.clone())).or_default() += period;
    }
}
