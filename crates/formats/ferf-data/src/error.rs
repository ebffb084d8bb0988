//! What can go wrong with a recording, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// Bytes that break the format. Whoever knows where they lie turns this into an [`Error`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(Box<str>);

impl Malformed {
    /// Describes the fault, with the offending value.
    #[cold]
    pub fn new(what: impl fmt::Display) -> Malformed {
        Malformed(what.to_string().into())
    }

    /// Names the structure in which the fault lies.
    #[cold]
    pub fn within(self, structure: impl fmt::Display) -> Malformed {
        Malformed::new(format_args!("{structure}: {self}"))
    }

    /// Places the fault in a file.
    #[cold]
    pub fn at(self, path: &Path, offset: u64) -> Error {
        Error::new(path, Cause::Malformed { offset, fault: self })
    }
}

/// Why a recording cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The system refused.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// There are no bytes at all.
    #[error("it is empty; record again, and check that the recorder started")]
    Empty,
    /// It is some other kind of file.
    #[error("not a perf.data recording: {0}")]
    NotARecording(&'static str),
    /// A bundle's manifest starts with this line, which names a version that we do not know.
    #[error("it starts with {:?}, and this ferf reads \"{}\"; use a newer ferf", .0, crate::bundle::FORMAT)]
    BundleVersion(String),
    /// A bundle in one file does not unpack.
    #[error("cannot unpack the bundle: {0}; it may be damaged or cut short; copy it again")]
    DamagedBundle(std::io::Error),
    /// The temporary folder cannot take a bundle's files.
    #[error("cannot unpack the bundle: {0}; set TMPDIR to a folder with more room")]
    NoPlaceToUnpack(std::io::Error),
    /// A bundle in one file unpacks to far more than any real one of its size.
    #[error(
        "the bundle unpacks to over {} MiB, which no real one of its size does; if you trust it, unpack it into a \
         folder with `tar -xf`, and read that",
        .0 >> 20
    )]
    BundleTooLarge(u64),
    /// Compressed records come to far more than a recorder puts in so few bytes.
    #[error(
        "{packed} bytes of compressed records unpack to over {amount} {unit}, which no real recording does; if you \
         trust it, make a plain copy with `ferf inject -i FILE -o COPY`, and read that"
    )]
    TooCompressed {
        /// How many compressed bytes have been read.
        packed: u64,
        /// The limit that they passed.
        amount: u64,
        /// What that counts.
        unit: &'static str,
    },
    /// Events go on being declared between samples, and each time the header must be copied.
    #[error(
        "it declares or changes events between its samples over {0} times, which no real recording does; record it \
         again"
    )]
    TooManyLateEvents(u64),
    /// The bytes at `offset` break the format.
    #[error("at offset {offset:#x}: {fault}; the recording is damaged, so copy or record it again")]
    Malformed {
        /// From the start of the file. Within compressed data, that of the enclosing record.
        offset: u64,
        /// What is wrong there.
        fault: Malformed,
    },
}

impl Cause {
    /// For more than [`most_unpacked_bytes`](crate::limits::most_unpacked_bytes) at once.
    pub fn too_many_bytes(packed: u64) -> Cause {
        let amount = crate::limits::most_unpacked_bytes(packed) >> 20;
        Cause::TooCompressed { packed, amount, unit: "MiB that must be held at once" }
    }
}

/// A recording that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: Box<Cause>,
}

impl Error {
    #[cold]
    pub(crate) fn new(path: &Path, cause: impl Into<Cause>) -> Error {
        Error { path: path.to_owned(), cause: Box::new(cause.into()) }
    }
}

/// A loss that does not stop the reading.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The recorder died before it wrote the data size and the header features.
    #[error(
        "{0} was cut short: its recorder did not finish it. Every whole record is read; event names, build ids and \
         tracepoint formats may be missing"
    )]
    Unfinished(PathBuf),
    /// The file ends before its data does, at this offset.
    #[error("{0} was cut short at offset {1:#x}. Every whole record before that is read")]
    CutShort(PathBuf, u64),
    /// The records are whole, but the file ends within the header features that follow them.
    #[error(
        "{0} was cut short after its last record. Event names, build ids and tracepoint formats may be missing"
    )]
    FeaturesCutShort(PathBuf),
}
