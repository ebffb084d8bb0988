use object::elf::STB_LOCAL;
use proptest::prelude::*;

use super::*;

/// Each layer is a list of (start, size, binding, name).
fn table(layers: &[&[(u64, u64, u8, &str)]]) -> Table {
    let mut builder = Builder::default();
    for layer in layers {
        let (names, mut strings) = (builder.next_names(), Vec::new());
        for &(start, size, binding, name) in *layer {
            builder.push(Entry::function(start, size, names, strings.len() as u32).bound(binding));
            strings.extend(name.bytes().chain([0]));
        }
        builder.add_names(strings.into(), Spelling::Demangled);
        builder.end_layer();
    }
    builder.finish()
}

fn name_at(table: &Table, address: u64) -> Option<&str> {
    table.find(address).map(|symbol| std::str::from_utf8(symbol.name).unwrap())
}

#[test]
fn a_symbol_without_a_size_reaches_to_the_next() {
    let table = table(&[&[
        (0x100, 0, STB_GLOBAL, "one"),
        (0x200, 8, STB_GLOBAL, "two"),
        (0x300, 0, STB_GLOBAL, "last"),
    ]]);
    let names = [0xff, 0x1ff, 0x207, 0x208, 0x1fff, 0x2000].map(|address| name_at(&table, address));
    assert_eq!(names, [None, Some("one"), Some("two"), None, Some("last"), None]);
}

#[test]
fn the_best_alias_names_an_address() {
    let winner = |one: (u8, &'static str), other: (u8, &'static str)| {
        name_at(&table(&[&[(16, 8, one.0, one.1), (16, 8, other.0, other.1)]]), 20).unwrap().to_owned()
    };
    assert_eq!(winner((STB_WEAK, "weak_one"), (STB_LOCAL, "local")), "local");
    assert_eq!(winner((STB_LOCAL, "local_one"), (STB_GLOBAL, "global")), "global");
    assert_eq!(winner((STB_GLOBAL, "__libc_read"), (STB_GLOBAL, "read")), "read");
    assert_eq!(winner((STB_GLOBAL, "open"), (STB_GLOBAL, "open64")), "open64");
    assert_eq!(winner((STB_GLOBAL, "one"), (STB_GLOBAL, "two")), "one");
    assert_eq!(winner((STB_GLOBAL, "SyS_read"), (STB_GLOBAL, "sys_read")), "sys_read");
    // It is the demangled name whose underscores count.
    assert_eq!(winner((STB_GLOBAL, "abc"), (STB_GLOBAL, "_ZN2ab2cdE")), "ab::cd");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_symbol_that_starts_last_names_an_address(
        layers in prop::collection::vec(prop::collection::vec((0u64..40, 0u64..4, 0u8..3, "_?[ab]{1,2}"), 0..16), 1..=3),
    ) {
        let layers: Vec<Vec<_>> = (layers.iter())
            .map(|layer| layer.iter().map(|(start, size, binding, name)| (*start, *size, *binding, name.as_str())).collect())
            .collect();
        let table = table(&layers.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let best_at = |start| {
            let aliases = (0..table.len()).filter(|&index| table.entries[index].start == start);
            aliases.reduce(|best, next| table.better(best, next))
        };
        for address in 0..50 {
            let expected = (0..=address).rev().filter_map(best_at).find(|&index| table.entries[index].covers(address));
            prop_assert_eq!(table.index_at(address), expected);
        }
        // A symbol is stretched exactly when it was the last at its address as its layer came in.
        for (entry, (layer, &(start, size, ..))) in {
            let mut entries = table.entries.clone();
            entries.sort_by_key(|entry| entry.arrival);
            entries.into_iter().zip(layers.iter().enumerate().flat_map(|(n, layer)| layer.iter().map(move |each| (n, each))))
        } {
            let known = || table.entries.iter().filter(|other| usize::from(other.layer) <= layer);
            let is_last = !known().any(|other| other.start == start && other.arrival > entry.arrival);
            let next = known().map(|other| other.start).find(|&other| other > start).unwrap_or(page_after(start));
            prop_assert_eq!(entry.end, if size == 0 && is_last { next } else { start + size });
        }
    }
}
