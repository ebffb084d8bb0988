//! Bundles: recordings that carry the binaries which their samples touch.
//!
//! `docs/bundles.md` describes the format.

mod archive;
mod gather;
mod keeper;
mod store;
mod touched;

use std::path::{Path, PathBuf};

pub use archive::{Shape, Unpacked, archive, unpack};
pub(crate) use gather::Gatherer;
pub(crate) use keeper::{Keeper, places_of};
pub(crate) use store::Store;
pub(crate) use touched::{Name, Touched};

use crate::{Error, files};

/// The folder of a recording's directory that holds its binaries.
pub(crate) const DIRECTORY: &str = "bundle";
const MANIFEST: &str = "manifest";
/// All that the folder can hold.
pub(crate) const ENTRIES: [&str; 3] = [MANIFEST, ".build-id", "root"];

/// The manifest's first line. The number changes when an older ferf would misread a bundle.
const FORMAT: &str = "ferf bundle 1";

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

/// The folder in which to look for the binaries of the recording in `directory`, if it is a bundle.
pub fn binaries_of(directory: &Path) -> Result<Option<PathBuf>, Error> {
    let folder = directory.join(DIRECTORY);
    let manifest = folder.join(MANIFEST);
    match manifest.is_file().then(|| files::text(&manifest)).flatten() {
        None => Ok(None),
        Some(text) if text.lines().next() == Some(FORMAT) => Ok(Some(folder)),
        Some(text) => Err(Error::new(format_args!(
            "{} starts with {:?}, and this ferf reads \"{FORMAT}\"; use a newer ferf",
            manifest.display(),
            text.lines().next().unwrap_or_default()
        ))),
    }
}
