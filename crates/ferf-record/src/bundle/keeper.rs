//! Holds on to files from the moment that they are mapped, so that a bundle can have them after they
//! are deleted or their container is gone.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferf_data::BuildId;
use ferf_data::sideband::{FileIdentity, Mmap};
use foldhash::HashMap;

use super::touched::Name;
use crate::files;

/// What is kept for one name.
#[derive(Clone, Default)]
pub struct Kept {
    file: Option<Arc<File>>,
    /// What `/` meant to the process that mapped it.
    root: Option<Arc<File>>,
    /// For a JIT map, which may be written much later: the process's `/tmp`, and the name in it, with the
    /// pid in its own namespace. `root` will not do, since what is mounted in it goes with the container.
    own_name: Option<(Arc<File>, String)>,
}

pub struct Keeper {
    kept: HashMap<Name, Kept>,
    folders: HashMap<[u64; 3], Arc<File>>,
    /// How many more names and folders may be held, each with a descriptor.
    room: u64,
}

/// The ways to reach the file of a mapping while its process lives, the surest first.
pub fn places_of(map: &Mmap) -> impl Iterator<Item = PathBuf> {
    let path = files::path_of(map.path);
    // Only root may follow the first. The second leads to a deleted program for anyone.
    let mapped =
        format!("/proc/{}/map_files/{:x}-{:x}", map.pid, map.start, map.start.wrapping_add(map.length));
    let links = [mapped, format!("/proc/{}/exe", map.pid)].into_iter().map(PathBuf::from);
    let links = links.filter(move |link| {
        fs::read_link(link)
            .is_ok_and(|target| target == path || target == files::suffixed(path, " (deleted)"))
    });
    let inside = files::contained(path).map(|path| Path::new(&format!("/proc/{}/root", map.pid)).join(path));
    links.chain(inside).chain([path.to_owned()]).filter(|place| place.is_absolute() && place.is_file())
}

/// A name that leads to an open file, whatever has become of its own.
pub fn path_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Keeper {
    pub fn new(room: u64) -> Keeper {
        Keeper { kept: HashMap::default(), folders: HashMap::default(), room }
    }

    pub fn see(&mut self, map: &Mmap) {
        if !map.is_executable() || map.pid <= 0 || self.room == 0 {
            return;
        }
        let name = Name::of(map);
        if !name.path.starts_with(b"/") || self.kept.contains_key(&name) {
            return;
        }
        let mut kept = Kept { root: self.folder_of(map.pid, ""), ..Kept::default() };
        if name.is_jit_map() {
            let status = files::text(format!("/proc/{}/status", map.pid)).unwrap_or_default();
            let own_pid = files::value(&status, "NSpid").and_then(|pids| pids.split('\t').next_back());
            kept.own_name = self.folder_of(map.pid, "tmp").zip(own_pid.map(|pid| format!("perf-{pid}.map")));
            kept.file = kept.jit_map().and_then(|path| files::open_regular(&path)).map(Arc::new);
        } else {
            let is_the_one = |file: &File| match map.identity {
                FileIdentity::BuildId(id) => {
                    ferf_symbols::build_id_of(&path_to(file)).is_some_and(|found| BuildId::new(&found) == id)
                }
                _ => true,
            };
            // If it is gone already, a later mapping may have more luck.
            let Some(file) = places_of(map).filter_map(|place| files::open_regular(&place)).find(is_the_one)
            else {
                return;
            };
            kept.file = Some(Arc::new(file));
        }
        self.room = self.room.saturating_sub(1);
        self.kept.insert(name, kept);
    }

    /// `name` is beneath the process's root.
    fn folder_of(&mut self, pid: i32, name: &str) -> Option<Arc<File>> {
        // The dot refuses anything but a folder.
        let folder = File::open(format!("/proc/{pid}/root/{name}/.")).ok()?;
        let (of, namespace) = (folder.metadata().ok()?, fs::metadata(format!("/proc/{pid}/ns/mnt")).ok()?);
        let held = self.folders.entry([of.dev(), of.ino(), namespace.ino()]).or_insert_with(|| {
            self.room = self.room.saturating_sub(1);
            Arc::new(folder)
        });
        Some(held.clone())
    }

    pub fn get(&self, name: &Name) -> Kept {
        self.kept.get(name).cloned().unwrap_or_default()
    }
}

impl Kept {
    /// The path is good while `self` lives.
    pub fn file(&self) -> Option<PathBuf> {
        self.jit_map().or_else(|| self.file.as_deref().map(path_to))
    }

    /// The path is good while `self` lives.
    pub fn root(&self) -> Option<PathBuf> {
        self.root.as_deref().map(path_to)
    }

    fn jit_map(&self) -> Option<PathBuf> {
        let (folder, name) = self.own_name.as_ref()?;
        Some(path_to(folder).join(name)).filter(|path| is_plain_file(path))
    }
}

/// No build id can vouch for a JIT map, and anyone may put a link to a secret in its place in `/tmp`.
pub fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() == 1)
}
