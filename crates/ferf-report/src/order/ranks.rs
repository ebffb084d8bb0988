//! Numbers that order texts and functions, so that each is compared only a few times.

use std::sync::OnceLock;

use crate::Profile;
use crate::names::NONE;

pub(super) struct Ranks<'a> {
    profile: &'a Profile,
    texts: Vec<u32>,
    /// Without regard to the binary, and with.
    functions: [OnceLock<Vec<u32>>; 2],
}

/// For each number below `count`, how many distinct keys are less than its own.
fn ranks<K: Ord>(count: usize, key: impl Fn(u32) -> K) -> Vec<u32> {
    let mut keyed = Vec::from_iter((0..count as u32).map(|number| (key(number), number)));
    keyed.sort_unstable();
    let mut ranks = vec![0; count];
    for (rank, run) in (0..).zip(keyed.chunk_by(|one, other| one.0 == other.0)) {
        run.iter().for_each(|(_, number)| ranks[*number as usize] = rank);
    }
    ranks
}

impl<'a> Ranks<'a> {
    pub fn new(profile: &'a Profile) -> Ranks<'a> {
        let texts = &profile.names.texts;
        Ranks { profile, texts: ranks(texts.len(), |text| texts.get(text)), functions: Default::default() }
    }

    /// [`NONE`] comes last.
    #[inline]
    pub fn text(&self, text: u32) -> u64 {
        self.texts.get(text as usize).map_or(self.texts.len() as u64, |&rank| rank.into())
    }

    /// By address, with those that have no symbol last.
    #[inline]
    pub fn function(&self, function: u32, by_dso: bool) -> u64 {
        let key = |number| {
            let function = self.profile.function(number);
            let (is_bare, dso) = (function.name == NONE, if by_dso { self.text(function.dso) } else { 0 });
            (is_bare, dso, function.start as i64, if is_bare { 0 } else { function.end })
        };
        let count = self.profile.names.functions.values.len();
        self.functions[usize::from(by_dso)].get_or_init(|| ranks(count, key))[function as usize].into()
    }
}
