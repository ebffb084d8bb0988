//! Folders of binaries by build id: perf's cache, and a bundle's.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferf_data::BuildId;

use super::touched::KERNEL_NAME;
use crate::files;

pub struct Store {
    root: PathBuf,
    /// perf's cache files each binary under its path, links to that by build id, and shares the
    /// original's storage. A bundle has only the build ids, and copies.
    is_cache: bool,
}

impl Store {
    pub fn cache(root: &Path) -> Store {
        Store { root: root.to_owned(), is_cache: true }
    }

    pub fn bundle(root: &Path) -> Store {
        Store { root: root.to_owned(), is_cache: false }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_cache(&self) -> bool {
        self.is_cache
    }

    /// The folder for a build id, or the link to it.
    pub fn entry(&self, id: BuildId) -> PathBuf {
        let hex = id.to_string();
        let (first, rest) = hex.split_at(hex.len().min(2));
        self.root.join(".build-id").join(first).join(rest)
    }

    pub fn kallsyms(&self, id: BuildId) -> PathBuf {
        let filed = self.root.join(files::path_of(KERNEL_NAME)).join(id.to_string());
        if self.is_cache { filed } else { self.entry(id) }.join("kallsyms")
    }

    /// Where a bundle keeps a file that has no build id.
    pub fn by_name(&self, name: &Path) -> Option<PathBuf> {
        files::contained(name).map(|name| self.root.join("root").join(name))
    }

    /// Makes the folder for the binary that is called `name` and has this build id.
    pub fn make_entry(&self, name: &Path, id: BuildId) -> io::Result<PathBuf> {
        let entry = self.entry(id);
        if self.is_cache && !entry.is_dir() {
            let filed = files::contained(name).unwrap_or_default().join(id.to_string());
            files::create_private_folder(&self.root.join(&filed))?;
            files::create_private_folder(entry.parent().unwrap_or(&self.root))?;
            if !entry.exists() {
                // A link whose folder was deleted.
                let _ = fs::remove_file(&entry);
            }
            // Another recorder may get there first.
            std::os::unix::fs::symlink(Path::new("../..").join(filed), &entry)
                .or_else(|error| if entry.is_dir() { Ok(()) } else { Err(error) })?;
        }
        Ok(entry)
    }

    /// Puts the file `source` at `place`, and returns how many bytes that added.
    pub fn add_file(&self, source: &Path, place: &Path) -> io::Result<Option<u64>> {
        if self.is_cache && own_name(source).is_some_and(|source| fs::hard_link(source, place).is_ok()) {
            return Ok(Some(0));
        }
        self.add(File::open(source)?, place)
    }

    /// `None` if there is a file at `place` already. No reader ever sees part of one.
    pub fn add(&self, mut contents: impl Read, place: &Path) -> io::Result<Option<u64>> {
        if place.exists() {
            return Ok(None);
        }
        let folder = place.parent().unwrap_or(&self.root);
        files::create_private_folder(folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        let size = io::copy(&mut contents, partial.as_file_mut())?;
        partial.persist(place)?;
        Ok(Some(size))
    }
}

/// The file's path without links. That of a container's file may be the path of another file here.
fn own_name(path: &Path) -> Option<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    path.canonicalize().ok().filter(|name| identity(name) == identity(path))
}
