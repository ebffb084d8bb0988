//! Numbers that order texts and functions, so that each is compared only a few times.

use std::sync::OnceLock;

use crate::Rows;
use crate::names::NONE;

pub(super) struct Ranks<'a> {
    profile: &'a Rows,
    /// By text. Only the texts that are parts of rows have a rank, and the names of functions are not among them.
    texts: Vec<u32>,
    /// By function.
    functions: OnceLock<Vec<u32>>,
    function_names: OnceLock<Vec<u32>>,
}

/// For each of `numbers`, which are below `count`, how many distinct keys are less than its own.
fn ranks<K: Ord>(count: usize, numbers: impl Iterator<Item = u32>, key: impl Fn(u32) -> K) -> Vec<u32> {
    let mut keyed = Vec::from_iter(numbers.map(|number| (key(number), number)));
    keyed.sort_unstable();
    let mut ranks = vec![0; count];
    for (rank, run) in (0..).zip(keyed.chunk_by(|one, other| one.0 == other.0)) {
        run.iter().for_each(|(_, number)| ranks[*number as usize] = rank);
    }
    ranks
}

impl<'a> Ranks<'a> {
    pub fn new(profile: &'a Rows) -> Ranks<'a> {
        let mut is_used = vec![false; profile.names.tables.text_count()];
        let positions = profile.plan.parts.iter().zip(1..).filter(|(part, _)| part.is_text());
        let positions = Vec::from_iter(positions.map(|(_, position)| position));
        let in_rows = profile
            .entries()
            .flat_map(|entry| positions.iter().map(move |&at: &usize| profile.row(entry)[at] as u32));
        let of_binaries =
            (0..profile.names.functions.count() as u32).map(|function| profile.function(function).dso);
        let used = in_rows
            .chain(of_binaries)
            .filter(|&text| text != NONE && !std::mem::replace(&mut is_used[text as usize], true));
        let texts = ranks(profile.names.tables.text_count(), used, |text| profile.text(text));
        Ranks { profile, texts, functions: OnceLock::new(), function_names: OnceLock::new() }
    }

    /// [`NONE`] comes last.
    #[inline]
    pub fn text(&self, text: u32) -> u64 {
        self.texts.get(text as usize).map_or(self.texts.len() as u64, |&rank| rank.into())
    }

    fn of_functions<K: Ord>(&self, key: impl Fn(u32) -> K) -> Vec<u32> {
        let count = self.profile.names.functions.count();
        ranks(count, 0..count as u32, key)
    }

    /// By binary and address, with those that have no symbol last.
    #[inline]
    pub fn function(&self, function: u32) -> u64 {
        let key = |number| {
            let function = self.profile.function(number);
            let place = (function.name == NONE, self.text(function.dso), function.start as i64, function.end);
            (place, function.is_inlined, self.profile.text(function.name), function.level)
        };
        self.functions.get_or_init(|| self.of_functions(key))[function as usize].into()
    }

    /// By name, with those that have none last.
    pub fn function_name(&self, function: u32) -> u64 {
        let key = |number| {
            let name = self.profile.text(self.profile.function(number).name);
            (name.is_none(), name)
        };
        self.function_names.get_or_init(|| self.of_functions(key))[function as usize].into()
    }
}
