//! A stable sort for the hundreds of thousands of symbols of a large binary, for which every thread waits.
//!
//! Code is spread evenly enough that one pass deals the symbols into tiny buckets. A crowded bucket costs
//! no more than the standard sort.

/// Below this, the standard sort is as quick.
const FEWEST: usize = 512;

pub(super) fn by_address<T: Copy>(items: &mut Vec<T>, address: impl Fn(&T) -> u64) {
    // The standard sort finds a run that is in order, such as a table to which a few stubs were added.
    if items.len() < FEWEST || items[..items.len() / 2].is_sorted_by_key(&address) {
        return items.sort_by_key(address);
    }
    let (low, high) =
        items.iter().map(&address).fold((u64::MAX, 0), |(low, high), at| (low.min(at), high.max(at)));
    let shift = ((high - low) / (items.len() as u64 / 2)).checked_ilog2().map_or(0, |bits| bits + 1);
    let bucket = |item: &T| ((address(item) - low) >> shift) as usize;

    // Each bucket's size, then its start, and after the dealing its end.
    let mut marks = vec![0u32; ((high - low) >> shift) as usize + 1];
    items.iter().for_each(|item| marks[bucket(item)] += 1);
    marks.iter_mut().fold(0, |start, mark| start + std::mem::replace(mark, start));
    let mut dealt = items.clone();
    for item in items.iter() {
        let mark = &mut marks[bucket(item)];
        dealt[*mark as usize] = *item;
        *mark += 1;
    }
    marks.iter().fold(0, |start, &end| {
        dealt[start..end as usize].sort_by_key(&address);
        end as usize
    });
    *items = dealt;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        #[test]
        fn it_agrees_with_the_standard_sort(
            words in prop::collection::vec(any::<u64>(), 400..900),
            narrowing in prop_oneof![Just(0), 0..64],
            outliers in prop::sample::subsequence(vec![0, u64::MAX], 0..=2),
        ) {
            let addresses = words.iter().map(|word| word >> narrowing).chain(outliers);
            let mut items: Vec<(u64, usize)> = addresses.zip(0..).collect();
            let mut expected = items.clone();
            expected.sort();
            super::by_address(&mut items, |item| item.0);
            prop_assert_eq!(items, expected);
        }
    }
}
