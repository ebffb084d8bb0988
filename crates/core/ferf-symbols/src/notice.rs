//! What went wrong while looking for a binary.

use std::path::PathBuf;

/// A reason why some addresses have no name, or less detail than they could have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    #[error(
        "{path} is not the file that was recorded (its build id is {found}, not {recorded}), so it is not used; \
         put the recorded one under --symfs, or add it with `perf buildid-cache --add`"
    )]
    WrongBuildId { path: PathBuf, recorded: String, found: String },

    #[error(
        "{path} has the recorded build id, but is another binary than the one that ran, so it is not used; \
         put the recorded one under --symfs"
    )]
    Twin { path: PathBuf },

    #[error(
        "several different binaries have the build id of {path}, and the recording does not tell which one ran, \
         so none is used; give each its own build id or its own path, and record again"
    )]
    AmbiguousBuildId { path: PathBuf },

    #[error(
        "{path} is not used, because {reason}; put the recorded file under --symfs, or record with --bundle"
    )]
    NotBelieved { path: PathBuf, reason: &'static str },

    #[error("{path} was not found; put it under --symfs, or add it with `perf buildid-cache --add`")]
    NotFound { path: PathBuf },

    #[error("{path} is not an ELF file, so it has no symbols")]
    NotElf { path: PathBuf },

    #[error("cannot download {url}: {cause}; check DEBUGINFOD_URLS, or unset it to do without")]
    DownloadFailed { url: String, cause: String },

    #[error("cannot use {path}: {cause}")]
    Unusable { path: PathBuf, cause: String },

    #[error("{path}: skipped {count} malformed line(s), the first at byte {offset}; expected `{expected}`")]
    MalformedLines { path: PathBuf, count: usize, offset: usize, expected: &'static str },

    #[error(
        "the recording was made under another kernel than the running one, so kernel addresses have no names; \
         pass --kallsyms with a copy of that machine's /proc/kallsyms, or --vmlinux"
    )]
    ForeignKernel,

    #[error(
        "{path} hides its addresses, so kernel addresses have no names; \
         run as root, or lower kernel.kptr_restrict and kernel.perf_event_paranoid with sysctl"
    )]
    HiddenKernelAddresses { path: PathBuf },
}

impl Notice {
    /// Whether the user should hear of this at once. Missing files are an everyday matter, and can
    /// wait for a summary.
    pub fn is_warning(&self) -> bool {
        !matches!(self, Notice::NotFound { .. } | Notice::NotElf { .. })
    }

    pub(crate) fn unusable(path: impl Into<PathBuf>, cause: impl ToString) -> Notice {
        Notice::Unusable { path: path.into(), cause: cause.to_string() }
    }
}

/// Counts the lines of a text file that could not be read.
#[derive(Default)]
pub(crate) struct Malformed {
    count: usize,
    first_offset: usize,
}

impl Malformed {
    pub fn add(&mut self, offset: usize) {
        if self.count == 0 {
            self.first_offset = offset;
        }
        self.count += 1;
    }

    pub fn notice(&self, path: impl Into<PathBuf>, expected: &'static str) -> Option<Notice> {
        let (count, offset) = (self.count, self.first_offset);
        (count > 0).then(|| Notice::MalformedLines { path: path.into(), count, offset, expected })
    }
}
