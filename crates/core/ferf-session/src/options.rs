//! The choices that are made before a recording is read.

use std::num::NonZeroUsize;

use ferf_hwsamples::TraceOptions;
use ferf_symbols::Search;

/// How to read a recording.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where to look for binaries.
    pub search: Search,
    /// How many threads to use; by default, one for each core.
    pub jobs: NonZeroUsize,
    /// False delivers records as they are stored rather than in time order.
    pub is_ordered: bool,
    /// Whether a sample waits for the user frames that the kernel deferred.
    pub joins_deferred_frames: bool,
    /// Which samples to make of a hardware trace.
    pub trace: TraceOptions,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            search: Search::default(),
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            is_ordered: true,
            joins_deferred_frames: true,
            trace: TraceOptions::default(),
        }
    }
}
