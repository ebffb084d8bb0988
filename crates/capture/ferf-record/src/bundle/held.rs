//! The contents that a file had when it was mapped, whatever happens to it later.

use std::fs::{File, Metadata};
use std::io::{self, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ferf_data::host::path_to;

use crate::lock;

/// How often the files that are only held open are checked for having been deleted.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// When a file is copied. Until then it is held open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    /// For what `cp` may write over.
    AtOnce,
    /// For the system's files, which are many and large, and which package managers replace by renaming.
    WhenDeleted,
    /// For a file that is still being written.
    Never,
}

/// Changes when a file is written to: its size, and its time in seconds and nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(u64, i64, i64);

impl Version {
    pub fn of(file: &File) -> Option<Version> {
        file.metadata().ok().map(Version::from)
    }

    pub fn at(path: &Path) -> Option<Version> {
        path.metadata().ok().map(Version::from)
    }
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Version {
        Version(file.len(), file.mtime(), file.mtime_nsec())
    }
}

enum Contents {
    Original(Arc<File>),
    /// A file without a name, which goes when it is closed.
    Copy(Arc<File>),
    /// The original was written to before it could be copied.
    Lost,
}

pub struct Held {
    contents: Mutex<Contents>,
    pub version: Option<Version>,
    copying: Copying,
}

impl Held {
    /// `None` if the contents are lost.
    pub fn file(&self) -> Option<Arc<File>> {
        match &*lock(&self.contents) {
            Contents::Original(file)
                if self.copying == Copying::Never || Version::of(file) == self.version =>
            {
                Some(file.clone())
            }
            Contents::Copy(file) => Some(file.clone()),
            Contents::Original(_) | Contents::Lost => None,
        }
    }

    /// Swaps the original for a copy in `folder` if the time has come. Returns whether to ask again later.
    fn copy_if_due(&self, folder: &Path) -> bool {
        let mut contents = lock(&self.contents);
        let Contents::Original(original) = &*contents else { return false };
        let is_deleted = original.metadata().is_ok_and(|of| of.nlink() == 0);
        if self.copying == Copying::WhenDeleted && !is_deleted {
            return true;
        }
        let copy = || {
            let mut copy = tempfile::tempfile_in(folder)?;
            io::copy(&mut File::open(path_to(original))?, &mut copy)?;
            copy.rewind().map(|()| copy)
        };
        match copy() {
            _ if Version::of(original) != self.version => *contents = Contents::Lost,
            Ok(copy) => *contents = Contents::Copy(Arc::new(copy)),
            // With no room for a copy, the original is all there is.
            Err(_) => {}
        }
        false
    }
}

/// Copies files on a thread of its own, so that the ring buffers need not wait.
pub struct Copier(Sender<Weak<Held>>);

impl Copier {
    /// The copies take their room in `folder`. The thread ends when this is dropped.
    pub fn start(folder: PathBuf) -> io::Result<Copier> {
        let (sender, arrivals) = mpsc::channel::<Weak<Held>>();
        std::thread::Builder::new().name("ferf-copier".into()).spawn(move || {
            let is_pending = |held: &Weak<Held>| held.upgrade().is_some_and(|held| held.copy_if_due(&folder));
            let mut watched = Vec::new();
            let mut last_check = Instant::now();
            loop {
                match arrivals.recv_timeout(WATCH_INTERVAL) {
                    Ok(held) => watched.extend(Some(held).filter(is_pending)),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                if last_check.elapsed() >= WATCH_INTERVAL {
                    watched.retain(is_pending);
                    last_check = Instant::now();
                }
            }
        })?;
        Ok(Copier(sender))
    }

    pub fn hold(&self, file: File, copying: Copying) -> Arc<Held> {
        let version = Version::of(&file);
        let held =
            Arc::new(Held { contents: Mutex::new(Contents::Original(Arc::new(file))), version, copying });
        if copying != Copying::Never {
            // If the thread has gone, the original is still held.
            let _ = self.0.send(Arc::downgrade(&held));
        }
        held
    }
}
