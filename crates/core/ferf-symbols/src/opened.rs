//! The binaries that a process has open, so that recordings of the same ones share their symbols and debug data.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use foldhash::HashMap;

use crate::{Binary, Fingerprint, Inode, Search, Wanted};

/// All that decides which files a search finds for a binary with a build id.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    path: Vec<u8>,
    build_id: Vec<u8>,
    /// The inode, the offset of the code and the fingerprint. These tell apart binaries that share a build id.
    mapping: Option<(Option<Inode>, Option<u64>, Option<Fingerprint>)>,
    root: Option<PathBuf>,
    bundles: Vec<PathBuf>,
}

/// It keeps no binary alive.
#[derive(Debug, Default)]
pub struct Opened(Mutex<HashMap<Identity, Weak<Binary>>>);

impl Binary {
    /// As [`Binary::open`], unless this search or a copy of it has the same binary open already.
    pub fn open_shared(search: &Search, wanted: &Wanted) -> Arc<Binary> {
        // Whether a file without a build id is the right one depends on when each recording was made.
        let Some(build_id) = wanted.build_id else { return Arc::new(Binary::open(search, wanted)) };
        let identity = Identity {
            path: wanted.path.to_vec(),
            build_id: build_id.to_vec(),
            mapping: wanted.mapping.map(|first| (first.inode, first.code_offset, first.fingerprint)),
            root: wanted.root.map(PathBuf::from),
            bundles: search.bundles.clone(),
        };
        let lock = || search.opened.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(open) = lock().get(&identity).and_then(Weak::upgrade) {
            return open;
        }
        // This may download, so others must not wait for it. It reads no table yet, so losing a race costs little.
        let own = Arc::new(Binary::open(search, wanted));
        let mut opened = lock();
        if opened.len().is_power_of_two() {
            opened.retain(|_, binary| binary.strong_count() != 0);
        }
        let known = opened.entry(identity).or_default();
        known.upgrade().unwrap_or_else(|| {
            *known = Arc::downgrade(&own);
            own
        })
    }
}
