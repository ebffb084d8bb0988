//! Folders of binaries by build id: perf's cache, and a bundle's.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferf_data::BuildId;
use ferf_symbols::{Fingerprint, build_id_of};

use super::touched::KERNEL_NAME;
use crate::files;

pub struct Store {
    root: PathBuf,
    /// perf's cache files each binary under its path, and links to that by build id. A bundle has only the build ids.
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

    /// Whether another binary with this build id has the entry's `elf`.
    pub fn has_twin(&self, id: BuildId, fingerprint: Fingerprint) -> bool {
        let place = self.entry(id).join("elf");
        build_id_of(&place).is_some_and(|stored| BuildId::new(&stored) == id)
            && Fingerprint::of_file(&place).is_some_and(|stored| !stored.fits(fingerprint))
    }

    /// Where a binary goes if a twin has its place. perf looks in neither.
    pub fn place_of_twin(&self, name: &Path, id: BuildId, fingerprint: Fingerprint) -> Option<PathBuf> {
        if self.is_cache { Some(self.entry(id).join(fingerprint.cache_name())) } else { self.by_name(name) }
    }

    /// Where the binary with this name may have been stored, by ferf or by perf.
    pub fn places_of(&self, name: &Path, id: BuildId, fingerprint: Option<Fingerprint>) -> Vec<PathBuf> {
        let mut places = vec![self.entry(id).join("elf")];
        places.extend(fingerprint.and_then(|fingerprint| self.place_of_twin(name, id, fingerprint)));
        if self.is_cache {
            places.extend(
                files::contained(name).map(|name| self.root.join(name).join(id.to_string()).join("elf")),
            );
        }
        places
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

    /// Copies the file `source` to `place`, and returns how many bytes that added.
    ///
    /// A hard link, as perf makes in its cache, would change with the original when `cp` writes over that. So an entry
    /// that is such a link, or that has been ruined in this way, is replaced.
    pub fn add_file(&self, source: &Path, place: &Path) -> io::Result<Option<u64>> {
        let is_unsound = |entry: fs::Metadata| entry.nlink() > 1 || build_id_of(place) != build_id_of(source);
        if self.is_cache && place.metadata().is_ok_and(is_unsound) {
            return self.write(File::open(source)?, place).map(Some);
        }
        self.add(File::open(source)?, place)
    }

    /// `None` if there is a file at `place` already. No reader ever sees part of one.
    pub fn add(&self, contents: impl Read, place: &Path) -> io::Result<Option<u64>> {
        if place.exists() { Ok(None) } else { self.write(contents, place).map(Some) }
    }

    fn write(&self, mut contents: impl Read, place: &Path) -> io::Result<u64> {
        let folder = place.parent().unwrap_or(&self.root);
        files::create_private_folder(folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(folder)?;
        let size = io::copy(&mut contents, partial.as_file_mut())?;
        partial.persist(place)?;
        Ok(size)
    }
}
