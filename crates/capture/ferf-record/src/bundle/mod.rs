//! Bundles: recordings that carry the binaries which their samples touch.
//!
//! `docs/reference/bundles.md` describes the format.

mod archive;
mod gather;
mod held;
mod keeper;
mod store;
mod touched;

pub use ferf_data::bundle::DIRECTORY;
use ferf_data::bundle::{FORMAT, MANIFEST, SOURCES};

pub use archive::{Shape, add_files, archive};
pub(crate) use gather::Gatherer;
pub(crate) use keeper::{Keeper, places_of};
pub(crate) use store::Store;
pub(crate) use touched::{Touched, is_anonymous};

/// All that the folder can hold.
pub(crate) const ENTRIES: [&str; 4] = [MANIFEST, SOURCES, ".build-id", "root"];

/// What went into a bundle.
#[derive(Debug, Default)]
pub struct Summary {
    /// How many files were stored.
    pub files: usize,
    /// Their size in bytes.
    pub size: u64,
    /// The names of the binaries that samples touch and that could not be found.
    pub missing: Vec<String>,
}
