//! Finds the files that hold a binary's DWARF, which is wanted only after its symbols, if at all.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::Notice;
use crate::bytes::string_at;
use crate::elf::Elf;
use crate::files::crc32;
use crate::search::{self, Search, verified, with_suffix};
use crate::text::as_path;

pub(crate) struct Finder {
    search: Search,
    /// The binary's recorded path.
    path: PathBuf,
    root: Option<PathBuf>,
    /// The first download that went wrong.
    pub failure: OnceLock<Notice>,
}

impl Finder {
    pub fn new(search: &Search, path: &Path, root: Option<&Path>) -> Finder {
        Finder {
            search: search.clone(),
            path: path.to_owned(),
            root: root.map(Path::to_owned),
            failure: OnceLock::new(),
        }
    }

    /// The separate debug file of `binary`.
    pub fn debug_file(&self, binary: &Elf) -> Option<Elf> {
        let (build_id, link) = (binary.build_id(), binary.debug_link());
        let build_id = build_id.as_deref();
        let linked = link.iter().flat_map(|(name, _)| search::by_debug_link(&self.path, name));
        let installed = self.open_all(build_id.and_then(search::by_build_id).into_iter().chain(linked));
        let fingerprint = binary.fingerprint();
        let fits = |file: &Elf| file.fingerprint().fits(fingerprint);
        let cached = self.search.cached_debug_files(build_id, Some(fingerprint));
        let cached = cached.into_iter().filter_map(|place| Elf::open(&place).ok());
        // A bundle has a twin's debug file here, since its build id leads to another's.
        let by_path = with_suffix(&search::beneath(Path::new(search::DEBUG_FOLDER), &self.path), ".debug");
        let bundled = self.search.bundled(&by_path).filter_map(|place| Elf::open(&place).ok());
        let is_its_own = |file: &Elf| {
            build_id.is_some() || link.as_ref().is_some_and(|(_, checksum)| *checksum == crc32(&file.bytes))
        };
        let mut files = cached
            .chain(bundled)
            .chain(installed)
            .filter(|file| file.has_debug_info() && fits(file))
            .filter_map(|file| verified(file, build_id).ok());
        files.find(is_its_own).or_else(|| self.download(build_id?).filter(fits))
    }

    /// The file that `dwz -m` made for `file` and its siblings.
    pub fn supplement_of(&self, file: &Elf) -> Option<Elf> {
        let (link, name, build_id);
        if let Some(contents) = file.contents_of(".gnu_debugaltlink") {
            link = contents;
            name = string_at(&link, 0);
            build_id = link.get(name.len() + 1..).map(|id| &id[..id.len().min(20)]);
        } else {
            // DWARF 5's form: a version and a flag come first, and its checksum is no build id.
            link = file.contents_of(".debug_sup")?;
            (name, build_id) = (string_at(&link, 3), None);
        }
        // A relative name is relative to the file itself, not to a link to it.
        let beside = file.path.canonicalize().ok().map(|path| path.with_file_name("").join(as_path(name)));
        let installed = [self.path.with_file_name("").join(as_path(name))]
            .into_iter()
            .chain(build_id.and_then(search::by_build_id));
        let cached = self.search.cached(build_id, "debug").into_iter().chain(beside);
        let mut files = self.open_all(installed).chain(cached.filter_map(|place| Elf::open(&place).ok()));
        files.find_map(|file| verified(file, build_id).ok()).or_else(|| self.download(build_id?))
    }

    /// Candidates for the binary's `.dwp`.
    pub fn packages(&self) -> impl Iterator<Item = Elf> {
        let beside = with_suffix(&self.path, ".dwp");
        let installed = search::beneath(Path::new(search::DEBUG_FOLDER), &beside);
        self.open_all([beside, installed])
    }

    /// Candidates for the `.dwo` that the compiler, running in `folder`, wrote to `name`.
    pub fn split_units(&self, folder: &[u8], name: &[u8]) -> impl Iterator<Item = Elf> + use<'_> {
        let (name, home) = (as_path(name), self.path.with_file_name(""));
        let beside = name.file_name().map(|name| home.join(name));
        self.open_all([home.join(as_path(folder)).join(name), home.join(name)].into_iter().chain(beside))
    }

    /// Opens those of the recording machine's `paths` that are here.
    fn open_all(&self, paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = Elf> {
        let places = paths.into_iter().flat_map(|path| self.search.local_places(&path, self.root.as_deref()));
        places.filter_map(|place| Elf::open(&place).ok())
    }

    fn download(&self, build_id: &[u8]) -> Option<Elf> {
        let fetched = self.search.debuginfod.as_ref()?.fetch(build_id, "debuginfo", &self.path);
        fetched.map_err(|failure| failure.map(|notice| self.failure.set(notice))).ok()
    }
}
