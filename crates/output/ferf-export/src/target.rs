//! What the outlets that store rows have in common.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::fs::File;
use std::path::{Path, PathBuf};

use ferf_data::Header;
use ferf_data::feature::id;

use crate::Outlet;

/// Rises when a table or column changes its meaning or goes.
pub const SCHEMA_VERSION: u32 = 1;

/// An outlet whose rows become visible all at once. Dropping it unfinished discards them.
pub trait Target: Outlet<Error = Error> + Send {
    /// Adds what depends on all rows, and publishes the export.
    fn finish(self: Box<Self>, origin: &Origin) -> Result<(), Error>;

    /// What a signal handler should delete, in this order.
    fn unfinished_files(&self) -> Vec<PathBuf>;
}

/// Why an export could not be stored.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{target}: {cause}")]
pub struct Error {
    target: String,
    cause: String,
}

impl Error {
    pub(crate) fn new(target: impl Display, cause: impl Display) -> Error {
        Error { target: target.to_string(), cause: cause.to_string() }
    }
}

/// Where a recording came from. What it does not say is empty.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub(crate) hostname: String,
    pub(crate) kernel: String,
    pub(crate) arch: String,
    /// How many samples were lost while recording. It is known only at the end.
    pub lost_samples: u64,
    /// The options that chose samples, as a command line. Empty if all are exported.
    pub filters: String,
    /// The other options that decide what the rows hold.
    pub options: String,
    /// For Parquet: see [`Unlabelled`](crate::Unlabelled).
    pub unlabelled_exports: Vec<PathBuf>,
}

impl Origin {
    /// As far as `header` knows.
    pub fn of(header: &Header) -> Origin {
        let [hostname, kernel, arch] = [id::HOSTNAME, id::OSRELEASE, id::ARCH]
            .map(|feature| as_text(header.features.text(feature).unwrap_or_default()).into_owned());
        Origin { hostname, kernel, arch, ..Origin::default() }
    }

    /// The keys and values that say how whole an export is.
    pub(crate) fn choices(&self) -> [(&'static str, String); 3] {
        [
            ("lost_samples", self.lost_samples.to_string()),
            ("filters", self.filters.clone()),
            ("options", self.options.clone()),
        ]
    }

    /// The keys and values that describe a recording.
    pub(crate) fn facts(&self) -> [(&'static str, String); 5] {
        [
            ("schema_version", SCHEMA_VERSION.to_string()),
            ("ferf_version", env!("CARGO_PKG_VERSION").to_owned()),
            ("hostname", self.hostname.clone()),
            ("kernel", self.kernel.clone()),
            ("arch", self.arch.clone()),
        ]
    }
}

/// A name as every database takes it: NUL, and each byte that is not UTF-8, becomes `\xNN`.
pub(crate) fn as_text(name: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(name).ok().filter(|text| !text.contains('\0')) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &chunk.valid().replace('\0', "\\x00");
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text.into()
}

/// Makes a new name in `folder` outlast a crash. Some file systems cannot, and the export is whole anyway.
pub(crate) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
