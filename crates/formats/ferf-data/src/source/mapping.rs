//! The one place where recordings are mapped into memory.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Mmap, UncheckedAdvice};

use crate::Error;

/// A whole regular file, read-only.
pub(crate) struct Mapping {
    pub path: PathBuf,
    map: Mmap,
}

impl Mapping {
    pub fn new(path: &Path, file: &File) -> Result<Arc<Mapping>, Error> {
        // SAFETY: every read of these bytes is bounds-checked and none relies on their staying the same, so
        // a writer elsewhere can garble the output but not memory. If the file shrinks, reads raise SIGBUS,
        // which the `ferf` binary reports.
        let map = unsafe { Mmap::map(file) }.map_err(|error| Error::new(path, error))?;
        Ok(Arc::new(Mapping { path: path.to_owned(), map }))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Gives back the pages that lie wholly within `range`, so that a long recording does not stay resident.
    pub fn release(&self, range: Range<usize>) {
        // A multiple of every page size in use.
        const GRAIN: usize = 64 << 10;
        let (start, end) = (range.start.next_multiple_of(GRAIN), range.end / GRAIN * GRAIN);
        if start < end {
            // SAFETY: the mapping is shared and read-only, so a later read only fetches the same bytes again.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
        }
    }
}
