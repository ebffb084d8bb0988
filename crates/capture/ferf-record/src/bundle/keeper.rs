//! Keeps files from the moment that they are mapped, so that a bundle can have them after they are
//! deleted or overwritten, or their container is gone.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferf_data::BuildId;
use ferf_data::host::path_to;
use ferf_data::sideband::{FileIdentity, Mmap};
use ferf_machine::inode_of;
use ferf_symbols::{Fingerprint, LiveProcess};
use foldhash::HashMap;

use super::held::{Copier, Copying, Held, Version};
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
    /// For a JIT map: the process that must have written it.
    process: Option<LiveProcess>,
    is_lost: bool,
    /// That of the file as it was mapped. The system's files have none.
    pub fingerprint: Option<Fingerprint>,
}

struct Entry {
    kept: Kept,
    held: Option<Arc<Held>>,
    /// That of the file when it was last compared with `kept`.
    version: Option<Version>,
    /// Whether the output that is being written maps it.
    is_current: bool,
}

pub struct Keeper {
    entries: HashMap<Name, Entry>,
    /// So that a program which runs under many names is copied once.
    by_contents: HashMap<(BuildId, Fingerprint), Arc<Held>>,
    folders: HashMap<[u64; 3], Arc<File>>,
    copier: Copier,
    /// How many names and folders may be held, each with a descriptor.
    room: usize,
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

impl Keeper {
    /// Copies take their room in `folder`.
    pub fn new(room: usize, folder: PathBuf) -> std::io::Result<Keeper> {
        Ok(Keeper {
            entries: HashMap::default(),
            by_contents: HashMap::default(),
            folders: HashMap::default(),
            copier: Copier::start(folder)?,
            room,
        })
    }

    pub fn see(&mut self, map: &Mmap) {
        if !map.is_executable() || map.pid <= 0 {
            return;
        }
        let name = Name::of(map);
        if let Some(entry) = self.entries.get_mut(&name) {
            entry.is_current = true;
            // `cp` keeps the inode, so one name can come to stand for two programs, which no reader can tell apart.
            if let Some(held) =
                entry.held.as_ref().filter(|_| inode_of(map.identity).is_some() && !name.is_jit_dump())
            {
                entry.kept.is_lost |= open_mapped(map).is_some_and(|file| Version::of(&file) != held.version);
            }
            if matches!(map.identity, FileIdentity::BuildId(_)) {
                entry.notice_twin(map);
            }
            return;
        }
        if !name.path.starts_with(b"/") || self.entries.len() + self.folders.len() >= self.room {
            return;
        }
        let mut kept = Kept { root: self.folder_of(map.pid, ""), ..Kept::default() };
        let mut held = None;
        let mut version = None;
        if name.is_jit_map() {
            let status = files::text(format!("/proc/{}/status", map.pid)).unwrap_or_default();
            let own_pid = files::value(&status, "NSpid").and_then(|pids| pids.split('\t').next_back());
            kept.process = LiveProcess::read(map.pid);
            kept.own_name = self.folder_of(map.pid, "tmp").zip(own_pid.map(|pid| format!("perf-{pid}.map")));
            kept.file = kept.jit_map().and_then(|path| files::open_regular(&path)).map(Arc::new);
        } else {
            // If it is gone already, a later mapping may have more luck.
            let Some(file) = open_mapped(map) else { return };
            if !name.is_jit_dump() && !ferf_symbols::is_system_file(files::path_of(map.path)) {
                kept.fingerprint = Fingerprint::of_file(&path_to(&file));
            }
            version = Version::of(&file);
            held = Some(self.hold(file, &name, kept.fingerprint));
        }
        self.entries.insert(name, Entry { kept, held, version, is_current: true });
    }

    fn hold(&mut self, file: File, name: &Name, fingerprint: Option<Fingerprint>) -> Arc<Held> {
        let build_id = if let FileIdentity::BuildId(id) = name.identity { Some(id) } else { None };
        let contents = build_id.zip(fingerprint);
        if let Some(held) = contents.and_then(|contents| self.by_contents.get(&contents)) {
            return held.clone();
        }
        let copying = if name.is_jit_dump() {
            Copying::Never
        } else if ferf_symbols::is_system_file(files::path_of(&name.path)) {
            Copying::WhenDeleted
        } else {
            Copying::AtOnce
        };
        let held = self.copier.hold(file, copying);
        self.by_contents.extend(contents.map(|contents| (contents, held.clone())));
        held
    }

    /// Lets go of what the output that has just been finished did not map. The next maps what still runs afresh.
    pub fn end_output(&mut self) {
        self.entries.retain(|_, entry| std::mem::take(&mut entry.is_current));
        self.by_contents.retain(|_, held| Arc::strong_count(held) > 1);
        self.folders.retain(|_, folder| Arc::strong_count(folder) > 1);
    }

    /// `name` is beneath the process's root.
    fn folder_of(&mut self, pid: i32, name: &str) -> Option<Arc<File>> {
        // The dot refuses anything but a folder.
        let folder = File::open(format!("/proc/{pid}/root/{name}/.")).ok()?;
        let (of, namespace) = (folder.metadata().ok()?, fs::metadata(format!("/proc/{pid}/ns/mnt")).ok()?);
        let key = [of.dev(), of.ino(), namespace.ino()];
        Some(self.folders.entry(key).or_insert_with(|| Arc::new(folder)).clone())
    }

    pub fn get(&self, name: &Name) -> Kept {
        let Some(Entry { kept, held, .. }) = self.entries.get(name) else { return Kept::default() };
        let Some(held) = held else { return kept.clone() };
        let file = held.file();
        Kept { is_lost: kept.is_lost || file.is_none(), file, ..kept.clone() }
    }
}

impl Entry {
    /// A name and a build id can come to stand for a second binary, whose samples no reader can tell from the first's.
    fn notice_twin(&mut self, map: &Mmap) {
        let Some(first) = self.kept.fingerprint else { return };
        // A build maps the same few files thousands of times, so most must cost no more than a `stat`.
        if Version::at(files::path_of(map.path)) == self.version {
            return;
        }
        let Some(file) = open_mapped(map) else { return };
        let version = Version::of(&file);
        if std::mem::replace(&mut self.version, version) != version
            && Fingerprint::of_file(&path_to(&file)).is_some_and(|now| !now.fits(first))
        {
            self.kept.fingerprint = Some(Fingerprint::AMBIGUOUS);
        }
    }
}

/// The file that `map` maps, if it can still be reached.
fn open_mapped(map: &Mmap) -> Option<File> {
    let is_the_one = |file: &File| match map.identity {
        FileIdentity::BuildId(id) => {
            ferf_symbols::build_id_of(&path_to(file)).is_some_and(|found| BuildId::new(&found) == id)
        }
        identity => inode_of(identity).is_none_or(|inode| inode.is_of(file)),
    };
    places_of(map).filter_map(|place| files::open_regular(&place)).find(is_the_one)
}

impl Kept {
    /// The path is good while `self` lives.
    pub fn file(&self) -> Option<PathBuf> {
        self.jit_map().or_else(|| self.file.as_deref().map(path_to))
    }

    /// Whether the file at the recorded path is known not to be the one that was mapped.
    pub fn is_lost(&self) -> bool {
        let is_wrong_map = self.jit_map_place().is_some_and(|path| path.exists()) && self.file().is_none();
        self.is_lost || is_wrong_map
    }

    /// The path is good while `self` lives.
    pub fn root(&self) -> Option<PathBuf> {
        self.root.as_deref().map(path_to)
    }

    fn jit_map_place(&self) -> Option<PathBuf> {
        self.own_name.as_ref().map(|(folder, name)| path_to(folder).join(name))
    }

    fn jit_map(&self) -> Option<PathBuf> {
        let path = self.jit_map_place()?;
        let is_its_own = self.process?.check_jit_map(&path.symlink_metadata().ok()?).is_ok();
        (is_its_own && is_plain_file(&path)).then_some(path)
    }
}

/// No build id can vouch for a JIT map, and anyone may put a link to a secret in its place in `/tmp`.
pub fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.nlink() == 1)
}
