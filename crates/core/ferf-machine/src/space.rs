//! An address space as a value: copies are cheap, and changing one leaves the others alone.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A range of addresses that shows part of `file`.
#[derive(Debug, Clone, PartialEq)]
pub struct Mapping<F> {
    pub start: u64,
    pub end: u64,
    /// Added to an address, wrapping, it gives the offset into the file. Cutting a mapping leaves it as it is.
    pub bias: u64,
    pub file: F,
}

/// A change copies one leaf and the list of leaves. A leaf may be as long as that list, so 100,000 mappings cost some
/// hundreds of words, and 300 a few dozen.
fn leaf_limit(leaves: usize) -> usize {
    leaves.clamp(16, 256)
}

type Leaf<F> = Arc<Vec<Mapping<F>>>;

/// Mappings that do not overlap, sorted, in leaves that are never empty.
#[derive(Debug, Clone)]
pub struct AddressSpace<F> {
    /// Each leaf with the start of its first mapping.
    leaves: Arc<Vec<(u64, Leaf<F>)>>,
    /// Shared by copies until one of them changes, and by no other space.
    pub version: u64,
}

impl<F> Default for AddressSpace<F> {
    fn default() -> Self {
        AddressSpace { leaves: Arc::default(), version: 0 }
    }
}

impl<F: Clone> AddressSpace<F> {
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping<F>> {
        self.find_or_gap(address).ok()
    }

    /// The mapping at `address`, or else the unmapped range around it.
    #[inline]
    pub fn find_or_gap(&self, address: u64) -> Result<&Mapping<F>, Range<u64>> {
        let (below, above) =
            self.leaves.split_at(self.leaves.partition_point(|&(start, _)| start <= address));
        let next_leaf = above.first().map_or(u64::MAX, |&(start, _)| start);
        let Some((_, leaf)) = below.last() else { return Err(0..next_leaf) };
        let (below, above) = leaf.split_at(leaf.partition_point(|mapping| mapping.start <= address));
        match below.last() {
            Some(mapping) if address < mapping.end => Ok(mapping),
            last => Err(last.map_or(0, |mapping| mapping.end)
                ..above.first().map_or(next_leaf, |mapping| mapping.start)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping<F>> {
        self.leaves.iter().flat_map(|(_, leaf)| leaf.iter())
    }

    /// Maps `new` over whatever was there, as `mmap` does.
    pub fn insert(&mut self, new: Mapping<F>) {
        self.replace(new.start, new.end, Some(new));
    }

    pub fn remove(&mut self, start: u64, end: u64) {
        self.replace(start, end, None);
    }

    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping<F>>) {
        if start >= end {
            return;
        }
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        let leaves = Arc::make_mut(&mut self.leaves);
        let first = leaves.partition_point(|leaf| leaf.0 <= start).saturating_sub(1);
        let last = leaves.partition_point(|leaf| leaf.0 < end).max(first + 1).min(leaves.len());
        let mut touched = leaves.drain(first..last).map(|(_, leaf)| Arc::unwrap_or_clone(leaf));
        let mut mappings = touched.next().unwrap_or_default();
        mappings.extend(touched.flatten());

        let covered =
            mappings.partition_point(|old| old.end <= start)..mappings.partition_point(|old| old.start < end);
        let old = &mappings[covered.clone()];
        let head =
            old.first().filter(|old| old.start < start).map(|old| Mapping { end: start, ..old.clone() });
        let tail = old.last().filter(|old| old.end > end).map(|old| Mapping { start: end, ..old.clone() });
        mappings.splice(covered, [head, new, tail].into_iter().flatten());

        let limit = leaf_limit(leaves.len());
        let pieces: Vec<Vec<Mapping<F>>> = match mappings.len() {
            0 => Vec::new(),
            length if length <= limit => vec![mappings],
            length => mappings.chunks(length.div_ceil(length / limit + 1)).map(<[_]>::to_vec).collect(),
        };
        leaves.splice(first..first, pieces.into_iter().map(|piece| (piece[0].start, Arc::new(piece))));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZE: u64 = 4000;

    fn files(space: &AddressSpace<usize>) -> Vec<Option<usize>> {
        (0..SIZE).map(|address| space.find(address).map(|mapping| mapping.file)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_last_mapping_of_each_byte_wins_and_copies_do_not_change(
            changes in prop::collection::vec(
                (0..SIZE, prop_oneof![300 => 0..4u64, 1 => 0..SIZE], prop::bool::weighted(0.9)),
                1..1500,
            ),
        ) {
            let (mut space, mut model) = (AddressSpace::default(), vec![None; SIZE as usize]);
            let mut copies = Vec::new();
            for (file, &(start, length, is_map)) in changes.iter().enumerate() {
                let end = (start + length).min(SIZE);
                if is_map { space.insert(Mapping { start, end, bias: 0, file }) } else { space.remove(start, end) }
                model[start as usize..end as usize].fill(is_map.then_some(file));
                if file % 200 == 0 || file == changes.len() - 1 {
                    copies.push((space.clone(), model.clone()));
                }
            }
            for (space, model) in copies {
                for (address, gap) in (0..SIZE).filter_map(|address| Some((address, space.find_or_gap(address).err()?))).step_by(50) {
                    prop_assert!(gap.contains(&address));
                    prop_assert!(model[gap.start as usize..gap.end.min(SIZE) as usize].iter().all(Option::is_none));
                }
                prop_assert_eq!(files(&space), model);
                prop_assert!(space.leaves.iter().all(|(_, leaf)| (1..=leaf_limit(usize::MAX)).contains(&leaf.len())));
            }
        }
    }
}
