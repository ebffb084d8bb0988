//! Which binary ran, where several have its build id. Such binaries are called twins.
//!
//! ferf's recorder stores each binary's [`Fingerprint`]. For any other recording, this weighs the files at hand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::elf::Elf;
use crate::search::{Search, beneath, verified};
use crate::text::{as_path, hex};
use crate::{Fingerprint, Wanted, files};

/// perf fills its cache just after it has written the recording.
const CACHING_TIME: Duration = Duration::from_secs(2);

impl Search {
    /// What the binary that ran must fit. `None` if no file with its build id is at hand to tell.
    pub fn fingerprint_of(&self, wanted: &Wanted) -> Option<Fingerprint> {
        let original = files::open_original(self, wanted, wanted.build_id);
        self.expected_fingerprint(wanted, wanted.build_id?, original.as_ref().ok())
    }

    /// `original` is the file at the recorded path, if that has the build id.
    pub(crate) fn expected_fingerprint(
        &self,
        wanted: &Wanted,
        build_id: &[u8],
        original: Option<&Elf>,
    ) -> Option<Fingerprint> {
        let mapping = wanted.mapping.unwrap_or_default();
        if mapping.fingerprint.is_some() {
            return mapping.fingerprint;
        }
        if let Some(original) = original.filter(|original| self.is_supplied(&original.path)) {
            return Some(original.fingerprint());
        }
        let read = |place: &Path| Some(verified(Elf::open(place).ok()?, Some(build_id)).ok()?.fingerprint());
        let copies = self.cached(Some(build_id), "elf");
        if let Some(supplied) = copies.iter().filter(|place| self.is_supplied(place)).find_map(|it| read(it))
        {
            return Some(supplied);
        }
        let local = original.filter(|_| !self.foreign && !self.origin.is_other_host);
        if let Some(unchanged) = local.filter(|file| !self.origin.is_newer(&file.path, &mapping)) {
            return Some(unchanged.fingerprint());
        }

        // The file that ran is gone, so only the cache can tell.
        let filed = self.filed_by_path(wanted, build_id);
        let own = filed.as_deref().and_then(read);
        if own.is_some() && filed.as_deref().is_some_and(|copy| self.was_cached_by_recording(copy)) {
            return own;
        }
        let Some(cached) = own.or_else(|| copies.iter().find_map(|place| read(place))) else {
            return original.map(Elf::fingerprint);
        };
        let twins = copies.iter().filter_map(|copy| copy.parent()?.read_dir().ok()).flatten().flatten();
        let twins = twins.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"elf."));
        let mut rivals = twins.filter_map(|entry| read(&entry.path())).chain(local.map(Elf::fingerprint));
        Some(if rivals.all(|rival| rival.fits(cached)) { cached } else { Fingerprint::AMBIGUOUS })
    }

    /// Where the caches would keep the binary if a twin had taken its place there.
    pub(crate) fn cached_twins(
        &self,
        wanted: &Wanted,
        build_id: &[u8],
        expected: Fingerprint,
    ) -> Vec<PathBuf> {
        let mut places = self.cached(Some(build_id), &expected.cache_name());
        places.extend(self.filed_by_path(wanted, build_id));
        places
    }

    /// The caches' debug files for a build id, less those that were stored with a twin.
    pub(crate) fn cached_debug_files(
        &self,
        build_id: Option<&[u8]>,
        expected: Option<Fingerprint>,
    ) -> Vec<PathBuf> {
        let mut places = self.cached(build_id, "debug");
        if let Some(expected) = expected {
            places.retain(|place| {
                place.is_file()
                    && Fingerprint::of_file(&place.with_file_name("elf"))
                        .is_none_or(|stored| stored.fits(expected))
            });
        }
        places
    }

    /// perf files a copy under each path, although the build id leads only to the first.
    fn filed_by_path(&self, wanted: &Wanted, build_id: &[u8]) -> Option<PathBuf> {
        Some(beneath(&self.cache()?, as_path(wanted.path)).join(hex(build_id)).join("elf"))
    }

    /// Whether the folder of a cached copy was made while the recording was.
    fn was_cached_by_recording(&self, copy: &Path) -> bool {
        let made = copy.parent().and_then(|folder| folder.metadata().ok()?.created().ok());
        let (Some(made), Some(start), Some(end)) = (made, self.origin.created, self.origin.modified) else {
            return false;
        };
        start <= made && made <= end + CACHING_TIME
    }
}
