//! The kinds of event whose samples perf prints in a way of their own.

use ferf_data::Attr;
use ferf_data::attr::{event_type, software};

/// Sampling every branch, as Intel's branch trace store does, gives lines of `from => to`.
/// perf tests the config as a mask, so branch misses and a few more events count too.
pub fn samples_every_branch(attr: &Attr) -> bool {
    const BRANCHES: u64 = 4;
    attr.kind == event_type::HARDWARE && attr.config & BRANCHES != 0 && attr.sample_period == 1
}

/// Whether a symbol may cover the data address of this event's samples.
pub fn names_its_addr(attr: &Attr) -> bool {
    samples_every_branch(attr) || is_page_fault(attr)
}

pub fn is_page_fault(attr: &Attr) -> bool {
    [software::PAGE_FAULTS, software::MINOR_FAULTS, software::MAJOR_FAULTS]
        .iter()
        .any(|&config| attr.is_software(config))
}
