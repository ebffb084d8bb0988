//! Decoders of hardware traces. They take bytes, and know nothing of perf.data, files or threads.

pub mod pt;
pub mod spe;
