//! Recordings' periods by the keys of `diff --sort`, and the matching of one recording's lines with another's.

use std::collections::{BTreeMap, BTreeSet};

use ferf_profile::matching_name;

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

/// Gives the lines of `other` the names that they have in `baseline`, where a rebuild has changed those.
pub fn rename_after(baseline: &Entries, other: &mut Entries, keys: &[Key]) {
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
