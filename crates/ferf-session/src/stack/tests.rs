use ferf_symbols::{InlinedCall, SourceLine};
use proptest::prelude::*;

use super::source::functions_of;
use super::*;

const MARKERS: [(u64, CpuMode); 4] = [
    (context::KERNEL, CpuMode::Kernel),
    (context::USER, CpuMode::User),
    (context::USER_DEFERRED, CpuMode::User),
    (context::HYPERVISOR, CpuMode::Hypervisor),
];

/// At `address`, as many inlined calls as its last digit in base 4. The call at depth N is on line N.
fn calls_at(address: u64) -> Vec<InlinedCall<'static>> {
    let call = |depth: u64| InlinedCall {
        name: &b"abc"[depth as usize..][..1],
        call_site: Some(SourceLine { file: b"", line: depth as u32 }),
    };
    (0..address % 4).map(call).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(5), ..Default::default() })]

    /// The addresses say nothing of their mode, and runs may be empty: only the markers can tell.
    #[test]
    fn markers_govern_what_follows_them_in_either_direction(
        runs in prop::collection::vec((prop::sample::select(&MARKERS[..]), prop::collection::vec(0..context::FIRST, 0..5)), 0..5),
        limit in 0usize..24,
    ) {
        let chain = runs.iter().flat_map(|((marker, _), addresses)| [*marker].into_iter().chain(addresses.iter().copied()));
        let mut frames = Vec::new();
        prop_assert!(walk(chain, limit, &mut frames));

        // The truth is built the other way round, from the root.
        let recorded = runs.iter().flat_map(|((_, mode), addresses)| addresses.iter().map(|&address| Frame { address, mode: *mode }));
        let mut from_root = Vec::new();
        for frame in recorded.take(limit).collect::<Vec<_>>().into_iter().rev() {
            let mut name = None;
            for call in calls_at(frame.address).into_iter().rev() {
                from_root.push((frame, Function { inlined_name: name.replace(call.name), call_site: call.call_site }));
            }
            from_root.push((frame, Function { inlined_name: name, call_site: None }));
        }
        let expanded = || frames.iter().flat_map(|&frame| functions_of(calls_at(frame.address)).map(move |function| (frame, function)));
        prop_assert_eq!(&expanded().rev().collect::<Vec<_>>(), &from_root);
        from_root.reverse();
        prop_assert_eq!(expanded().collect::<Vec<_>>(), from_root);
    }
}

#[test]
fn a_chain_with_an_unknown_marker_is_dropped_whole() {
    let mut frames = Vec::new();
    assert!(!walk([context::KERNEL, 1, context::FIRST + 1, 2].into_iter(), 10, &mut frames));
    assert_eq!(frames, []);
}
