//! What the fuzz targets share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ferf_symbols::Search;

static FOLDER: LazyLock<tempfile::TempDir> =
    LazyLock::new(|| tempfile::tempdir().expect("no temporary folder"));

/// Writes the input to a file, for a parser that takes a path.
pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).expect("cannot write the input");
    path
}

/// Finds nothing but what [`file`] wrote, whatever an input names.
pub fn search() -> Search {
    let (symfs, kallsyms) = (Some(FOLDER.path().to_owned()), Some(Path::new("/dev/null").to_owned()));
    Search { symfs, kallsyms, debuginfod: None, ..Search::default() }
}
