//! Which function of Python or JavaScript is which in another version of a program.
//!
//! Their names say where they are, so another checkout or an added line changes them. Leaving the place out would make one
//! function of every `__init__`, and of all that have no name. So files are paired first, and then the functions in each pair.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ferf_stacks::ScriptName;
use foldhash::{HashMap, HashSet};

/// Of many files or functions that are alike, only so many are candidates for each.
const MOST_CANDIDATES: usize = 64;

/// A line and a column.
type Position = Option<(u32, u32)>;
/// A function of a known file: its [`ScriptName::head`] and its position.
type InFile<'a> = (&'a str, Position);
/// One file's functions, by head.
type Functions<'a> = BTreeMap<&'a str, BTreeSet<Position>>;
/// By path.
type Files<'a> = BTreeMap<&'a str, Functions<'a>>;

/// For the names of one version that differ in the other, what they are there.
pub struct Moves(HashMap<String, String>);

impl Moves {
    /// Each text may end with a function's name, as in `[waiting] in NAME`. Any other is passed over.
    pub fn between<'a>(from: impl Iterator<Item = &'a str>, to: impl Iterator<Item = &'a str>) -> Moves {
        let from = files_of(from);
        let to = files_of(to);
        let mut moves = HashMap::default();
        for (from_file, to_file) in paired_files(&from, &to) {
            for ((head, before), (_, after)) in paired_functions(&from[from_file], &to[to_file]) {
                let before = ScriptName { head, file: from_file, position: before };
                let after = ScriptName { head, file: to_file, position: after };
                if before != after {
                    moves.insert(before.to_string(), after.to_string());
                }
            }
        }
        Moves(moves)
    }

    /// `text` as the other version has it.
    pub fn follow(&self, text: &str) -> String {
        let (before, name) = split_at_name(text);
        [before, self.0.get(name).map_or(name, String::as_str)].concat()
    }
}

fn split_at_name(text: &str) -> (&str, &str) {
    let mut starts = [0].into_iter().chain(text.match_indices(' ').map(|(index, _)| index + 1));
    let start = starts.find(|&start| ["py::", "JS:"].iter().any(|mark| text[start..].starts_with(mark)));
    text.split_at(start.unwrap_or(0))
}

fn files_of<'a>(texts: impl Iterator<Item = &'a str>) -> Files<'a> {
    let mut files = Files::new();
    for name in texts.filter_map(|text| ScriptName::parse(split_at_name(text).1)) {
        files.entry(name.file).or_default().entry(name.head).or_default().insert(name.position);
    }
    files
}

/// Takes the candidates in order of rank, and each side of a pair once.
fn best_pairs<Rank: Ord, T: Copy + Ord + std::hash::Hash>(mut candidates: Vec<(Rank, T, T)>) -> Vec<(T, T)> {
    candidates.sort_unstable();
    let mut taken_from = HashSet::default();
    let mut taken_to = HashSet::default();
    let mut pairs = Vec::new();
    for (_, from, to) in candidates {
        if !taken_from.contains(&from) && taken_to.insert(to) {
            taken_from.insert(from);
            pairs.push((from, to));
        }
    }
    pairs
}

/// A path that both have is one file. Any other goes with the one whose path ends most like it, and then with the one that
/// has most of its functions.
fn paired_files<'a>(from: &Files<'a>, to: &Files<'a>) -> Vec<(&'a str, &'a str)> {
    let file_name = |path: &'a str| path.rsplit('/').next().unwrap_or(path);
    // By a file's name or a function's, the files that only `to` has.
    let mut index = HashMap::<&str, Vec<&str>>::default();
    for (&path, functions) in to.iter().filter(|(path, _)| !from.contains_key(*path)) {
        for key in functions.keys().copied().chain([file_name(path)]) {
            index.entry(key).or_default().push(path);
        }
    }
    // So sorted, the paths that end alike are neighbours.
    let backwards = |one: &str, other: &str| one.bytes().rev().cmp(other.bytes().rev());
    index.values_mut().for_each(|paths| paths.sort_unstable_by(|one, other| backwards(one, other)));

    let mut candidates = Vec::new();
    for (&path, functions) in from.iter().filter(|(path, _)| !to.contains_key(*path)) {
        let mut others = BTreeSet::<&str>::new();
        for paths in functions.keys().copied().chain([file_name(path)]).filter_map(|key| index.get(key)) {
            others.extend(around(paths, paths.partition_point(|other| backwards(other, path).is_lt())));
        }
        for other in others {
            let ending = path.rsplit('/').zip(other.rsplit('/')).take_while(|(own, its)| own == its).count();
            let shared = functions.keys().filter(|head| to[other].contains_key(*head)).count();
            if ending != 0 || 2 * shared >= functions.len().max(to[other].len()) {
                candidates.push((Reverse((ending, shared)), path, other));
            }
        }
    }
    let kept = from.keys().filter(|path| to.contains_key(*path)).map(|&path| (path, path));
    kept.chain(best_pairs(candidates)).collect()
}

/// A name that each file has once is one function. Those that share a name go by their column, and by the count of lines by
/// which most of the file has moved.
fn paired_functions<'a>(from: &Functions<'a>, to: &Functions<'a>) -> Vec<(InFile<'a>, InFile<'a>)> {
    let column = |position: Position| position.map(|(_, column)| column);
    let line = |position: Position| position.map_or(0, |(line, _)| i64::from(line));
    let mut candidates = Vec::new();
    for (&head, positions) in from {
        let Some(others) = to.get(head) else { continue };
        let is_unique = positions.len() == 1 && others.len() == 1;
        let mut others = Vec::from_iter(others.iter().copied());
        others.sort_unstable_by_key(|&other| (column(other), other));
        for &position in positions {
            let place =
                others.partition_point(|&other| (column(other), other) < (column(position), position));
            for &other in around(&others, place) {
                if is_unique || column(other) == column(position) {
                    candidates.push((line(other) - line(position), (head, position), (head, other)));
                }
            }
        }
    }
    let mut votes = HashMap::<i64, usize>::default();
    for (shift, ..) in &candidates {
        *votes.entry(*shift).or_default() += 1;
    }
    let rank = |(shift, from, to): (i64, _, _)| ((Reverse(votes[&shift]), shift.abs()), from, to);
    best_pairs(candidates.into_iter().map(rank).collect())
}

fn around<T>(items: &[T], index: usize) -> &[T] {
    &items[index.saturating_sub(MOST_CANDIDATES / 2)..items.len().min(index + MOST_CANDIDATES / 2)]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Moves;

    /// Each name of the first version must become the one beside it.
    #[track_caller]
    fn assert_follows(pairs: &[(&str, &str)]) {
        let moves = Moves::between(pairs.iter().map(|pair| pair.0), pairs.iter().map(|pair| pair.1));
        for (from, to) in pairs {
            assert_eq!(moves.follow(from), *to);
        }
    }

    #[test]
    fn another_checkout_has_the_same_functions() {
        assert_follows(&[
            ("py::<module>:/old/app/a/__init__.py", "py::<module>:/new/app/a/__init__.py"),
            ("py::<module>:/old/app/b/__init__.py", "py::<module>:/new/app/b/__init__.py"),
            ("[waiting] in py::nap:/old/app/b/__init__.py", "[waiting] in py::nap:/new/app/b/__init__.py"),
            ("py::<module>:/lib/re/__init__.py", "py::<module>:/lib/re/__init__.py"),
            ("memcpy", "memcpy"),
        ]);
    }

    #[test]
    fn a_renamed_file_is_known_by_its_functions() {
        assert_follows(&[("py::main:/old.py", "py::main:/new.py"), ("py::sum:/old.py", "py::sum:/new.py")]);
        let from = ["py::main:/json.py", "py::load:/json.py", "py::scan:/json.py"];
        let moves = Moves::between(from.into_iter(), ["py::main:/csv.py", "py::split:/csv.py"].into_iter());
        assert_eq!(moves.follow(from[0]), from[0]);
    }

    #[test]
    fn functions_without_names_move_with_their_neighbours() {
        assert_follows(&[
            ("JS: /a.js:1:1", "JS: /a.js:1:1"),
            ("JS:run /a.js:2:9", "JS:run /a.js:3:9"),
            ("JS: /a.js:3:5", "JS: /a.js:4:5"),
            ("JS: /a.js:4:5", "JS: /a.js:5:5"),
            ("JS:indented /a.js:9:1", "JS:indented /a.js:30:5"),
        ]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(27), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_function_is_found_after_any_shift(
            functions in prop::collection::btree_set((0u8..3, 0u8..3, 1u32..40, 1u32..3), 1..40),
            shift in 0u32..50,
        ) {
            let names = |folder: &str, shift: u32| {
                Vec::from_iter(functions.iter().map(|(name, file, line, column)| {
                    format!("JS:f{name} /{folder}/{file}/index.js:{}:{column}", line + shift)
                }))
            };
            let from = names("old", 0);
            let to = names("new", shift);
            assert_follows(&Vec::from_iter(from.iter().zip(&to).map(|(from, to)| (&**from, &**to))));
        }
    }
}
