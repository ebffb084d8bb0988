//! A buffer of Arm SPE packets.
#![no_main]

use ferf_hwpackets::spe::{Packet, Reader};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut reader = Reader::default();
    let records = std::iter::from_fn(|| reader.next(bytes)).take(bytes.len() + 1);
    let classes = Vec::from_iter(records.map(|record| record.operation.map(|operation| operation.class())));
    assert!(classes.len() <= bytes.len());
    for at in 0..bytes.len() {
        assert!(Packet::parse(bytes, at).is_none_or(|(_, size)| size > 0));
    }
});
