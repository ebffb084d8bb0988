//! How much a few compressed bytes may stand for.
//!
//! The limits follow the size of the input, so a large recording is never refused for being large. They lie above
//! what recorders write, since a real record has a time of its own, which does not compress.

/// The most bytes that `packed` compressed ones may come to at once.
///
/// A loop that does nothing, recorded with the largest copies of its stack, shrinks by up to 5,400.
pub fn most_unpacked_bytes(packed: u64) -> u64 {
    packed.saturating_mul(8192).saturating_add(64 << 20)
}

/// The most records with a time that `packed` compressed bytes may hold. Real ones take three bytes each, or more.
pub fn most_timed_records(packed: u64) -> u64 {
    packed.saturating_mul(8).saturating_add(1 << 19)
}
