//! Where binaries and their debug files may be.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::elf::{Elf, same_build_id};
use crate::notice::Notice;
use crate::text::{as_path, hex};
use crate::{Debuginfod, Origin};

/// Where to look, and how to spell what is found.
#[derive(Clone, Debug)]
pub struct Search {
    /// `--symfs`: a folder that stands in for `/`. Its `.debug` replaces `build_id_cache`.
    pub symfs: Option<PathBuf>,
    /// `--symfs DIR,flat`: files are directly in `symfs`, under their base names.
    pub symfs_is_flat: bool,
    /// perf's build-id cache; by default `$PERF_BUILDID_DIR` or `~/.debug`.
    pub build_id_cache: Option<PathBuf>,
    /// Folders that travel with a recording, tried before anything else. They hold
    /// `.build-id/ab/cdef…/{elf,debug,vdso,kallsyms}`, and `root/PATH` for files without a build id.
    pub bundles: Vec<PathBuf>,
    /// Demangle names in user space; on by default.
    pub demangle: bool,
    /// Demangle names from `vmlinux` and modules.
    pub demangle_kernel: bool,
    /// `--kallsyms`: the only source of the kernel's symbols.
    pub kallsyms: Option<PathBuf>,
    /// `--vmlinux`: the only source of the kernel's symbols, unless there is `kallsyms`.
    pub vmlinux: Option<PathBuf>,
    /// Use no `vmlinux` outside the build-id cache.
    pub ignore_vmlinux: bool,
    /// The `kcore_dir` of a recording made with `--kcore`.
    pub kcore_dir: Option<PathBuf>,
    /// The recording comes from another architecture or kernel release. The running kernel's
    /// kallsyms and vdso then serve only if a build id proves them right.
    pub foreign: bool,
    /// What else decides whether a file without a build id is believed.
    pub origin: Origin,
    /// Dropped only after every binary that this search found, such as the folder of an unpacked bundle.
    pub keeps_alive: Option<Arc<dyn std::fmt::Debug + Send + Sync>>,
    /// Asked for what is not on this machine; by default as the environment says.
    pub debuginfod: Option<Debuginfod>,
    /// Copies of a search share it. A copy that looks elsewhere, but for its bundles, needs a new one.
    pub opened: Arc<crate::opened::Opened>,
}

impl Default for Search {
    fn default() -> Search {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Search {
            symfs: None,
            symfs_is_flat: false,
            build_id_cache: variable("PERF_BUILDID_DIR")
                .or_else(|| Some(variable("HOME")?.join(".debug")))
                .filter(|folder| folder.as_os_str() != "/dev/null"),
            bundles: Vec::new(),
            demangle: true,
            demangle_kernel: false,
            kallsyms: None,
            vmlinux: None,
            ignore_vmlinux: false,
            kcore_dir: None,
            foreign: false,
            origin: Origin::default(),
            keeps_alive: None,
            debuginfod: Debuginfod::from_environment(),
            opened: Arc::default(),
        }
    }
}

impl Search {
    pub(crate) fn has_symfs(&self) -> bool {
        let is_root = |folder: &Path| folder.canonicalize().is_ok_and(|folder| folder == Path::new("/"));
        self.symfs.as_deref().is_some_and(|folder| !folder.as_os_str().is_empty() && !is_root(folder))
    }

    /// Where the recording machine's `path` is on this one.
    pub(crate) fn local(&self, path: &Path) -> PathBuf {
        match (&self.symfs, path.file_name()) {
            (Some(symfs), Some(name)) if self.symfs_is_flat => symfs.join(name),
            (Some(symfs), _) if !symfs.as_os_str().is_empty() => beneath(symfs, path),
            _ => path.to_owned(),
        }
    }

    /// The same, but first in the bundles and as seen from a process with another `root`.
    pub(crate) fn local_places(&self, path: &Path, root: Option<&Path>) -> Vec<PathBuf> {
        let inside = root.filter(|_| self.symfs.is_none()).map(|root| beneath(root, path));
        self.bundled(path).chain(inside).chain([self.local(path)]).collect()
    }

    /// Whether the user vouches for the file at `place`, by having put it in a bundle or under `--symfs`.
    pub fn is_supplied(&self, place: &Path) -> bool {
        let symfs = self.symfs.iter().filter(|_| self.has_symfs());
        self.bundles.iter().chain(symfs).any(|folder| place.starts_with(folder))
    }

    pub(crate) fn bundled(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.bundles.iter().map(move |bundle| beneath(&bundle.join("root"), path))
    }

    /// The build-id cache that is in effect.
    pub(crate) fn cache(&self) -> Option<PathBuf> {
        self.symfs.as_ref().map(|symfs| symfs.join(".debug")).or_else(|| self.build_id_cache.clone())
    }

    pub(crate) fn caches(&self) -> impl Iterator<Item = PathBuf> {
        self.bundles.iter().cloned().chain(self.cache())
    }

    /// Where the caches would keep the file called `leaf` for a build id.
    pub(crate) fn cached(&self, build_id: Option<&[u8]>, leaf: &str) -> Vec<PathBuf> {
        let Some(name) = build_id.and_then(build_id_name) else { return Vec::new() };
        let entries = self.caches().map(|cache| cache.join(".build-id").join(&name));
        // In the cache's first layout the entry was the file itself.
        entries.map(|entry| if entry.is_file() { entry } else { entry.join(leaf) }).collect()
    }
}

/// `ab/cdef…`
pub(crate) fn build_id_name(build_id: &[u8]) -> Option<String> {
    let (first, rest) = build_id.split_at_checked(1)?;
    Some(format!("{}/{}", hex(first), hex(rest)))
}

pub(crate) fn beneath(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap_or(path))
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Where distributions install the debug file for a build id.
pub(crate) fn by_build_id(build_id: &[u8]) -> Option<PathBuf> {
    Some(format!("{DEBUG_FOLDER}/.build-id/{}.debug", build_id_name(build_id)?).into())
}

/// Where the debug file that the binary at `path` calls `name` may be.
pub(crate) fn by_debug_link(path: &Path, name: &[u8]) -> [PathBuf; 3] {
    let (folder, name) = (path.parent().unwrap_or(path), as_path(name));
    [folder.join(name), folder.join(".debug").join(name), beneath(Path::new(DEBUG_FOLDER), folder).join(name)]
}

/// Accepts `file` only if it has the build id that was recorded, if one was.
pub(crate) fn verified(file: Elf, recorded: Option<&[u8]>) -> Result<Elf, Notice> {
    let Some(recorded) = recorded else { return Ok(file) };
    match file.build_id() {
        Some(found) if same_build_id(recorded, &found) => Ok(file),
        found => Err(Notice::WrongBuildId {
            path: file.path,
            recorded: hex(recorded),
            found: found.map_or_else(|| "missing".to_owned(), |found| hex(&found)),
        }),
    }
}

/// A build id of zeros stands for none.
pub(crate) fn meaningful(build_id: Option<&[u8]>) -> Option<&[u8]> {
    build_id.filter(|id| id.iter().any(|&byte| byte != 0))
}

/// Whether `path` lies where a distribution's packages put their files.
pub fn is_system_file(path: &Path) -> bool {
    const FOLDERS: [&str; 7] = ["/usr", "/lib", "/lib32", "/lib64", "/bin", "/sbin", "/boot"];
    FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/local")
}
