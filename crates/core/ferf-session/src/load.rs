//! Reading symbols before they are needed.
//!
//! Left to themselves, threads meet the same large binary at the same time, and all but one wait for it. So they look at a
//! few samples first, and each takes another binary.

use std::sync::Arc;

use ferf_data::{CpuMode, Error};
use ferf_machine::{Dso, Image};
use foldhash::HashSet;

use crate::item::Item;

/// A binary whose symbols some sample is sure to need.
pub(crate) enum Load {
    Kernel(Arc<Image>),
    Mapped(Arc<Dso>),
}

impl Load {
    pub fn run(&self) {
        match self {
            Load::Kernel(image) => _ = image.get(),
            Load::Mapped(dso) => dso.load_symbols(),
        }
    }
}

/// The binaries that have been given out.
#[derive(Default)]
pub(crate) struct Loads(HashSet<u32>);

impl Loads {
    /// The binary that a sample was taken in, the first time that a sample in it `is_wanted`.
    pub fn claim(
        &mut self,
        item: &Item,
        is_wanted: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<Option<Load>, Error> {
        let mode = item.record.cpu_mode();
        let mapped = item.task.locate(mode, item.sample()?.ip);
        if self.0.contains(&mapped.key().binary) || !is_wanted()? {
            return Ok(None);
        }
        self.0.insert(mapped.key().binary);
        Ok(match mode {
            CpuMode::Kernel => mapped.shared_image().map(Load::Kernel),
            _ => mapped.shared_dso().map(Load::Mapped),
        })
    }
}
