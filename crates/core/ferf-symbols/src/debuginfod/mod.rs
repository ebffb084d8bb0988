//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`, into the cache that elfutils
//! and gdb use too.

mod settings;
mod sources;
mod transfer;

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use settings::DebuginfodSettings;
pub use transfer::Download;
use transfer::Refusal;

use crate::elf::Elf;
use crate::files::crc32;
use crate::notice::Notice;
use crate::search::{is_system_file, verified, with_suffix};
use crate::text::hex;

/// How long a server that could not be reached is left alone.
const DEAD_LIFETIME: Duration = Duration::from_secs(600);

/// A client of debuginfod servers. Clones share what they learn about the servers.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    servers: Arc<[Server]>,
    settings: Arc<DebuginfodSettings>,
    /// Beside the shared cache, for what other clients must not find in that.
    own_cache: PathBuf,
    agent: Arc<OnceLock<ureq::Agent>>,
    /// Told of each download's progress, from the thread that waits for it.
    pub progress: fn(&Download),
}

#[derive(Debug)]
struct Server {
    url: String,
    /// It cannot have a private program, and should not learn of one.
    is_distributions: bool,
    /// Under `ima:enforcing` other clients take a cached file for one whose signature was checked. We check none.
    needs_signatures: bool,
    /// One timeout is enough: a profile can name hundreds of binaries.
    has_failed: AtomicBool,
}

impl Debuginfod {
    /// `None` if the settings name no server.
    pub fn new(settings: DebuginfodSettings) -> Option<Debuginfod> {
        let mut servers = Vec::new();
        let mut needs_signatures = false;
        for word in settings.urls.split_whitespace() {
            let url = word.trim_end_matches('/');
            if let Some(policy) = word.strip_prefix("ima:") {
                needs_signatures = policy != "ignore";
            } else if ["http://", "https://", "file://"].iter().any(|scheme| word.starts_with(scheme)) {
                let mut listed = settings.distribution_urls.split_whitespace();
                servers.push(Server {
                    url: url.to_owned(),
                    is_distributions: listed.any(|listed| listed.trim_end_matches('/') == url),
                    needs_signatures,
                    has_failed: AtomicBool::new(false),
                });
            }
        }
        (!servers.is_empty()).then(|| Debuginfod {
            servers: servers.into(),
            own_cache: with_suffix(settings.cache.components().as_path(), "-ferf"),
            settings: Arc::new(settings),
            agent: Arc::default(),
            progress: |_| {},
        })
    }

    /// As the `DEBUGINFOD_` variables say.
    pub fn from_environment() -> Option<Debuginfod> {
        Debuginfod::new(DebuginfodSettings::from_environment()?)
    }

    /// Those that may be asked about a binary.
    fn servers_for(&self, binary: &Path) -> Vec<&Server> {
        // The kernel and its vdso have no path.
        let is_public =
            is_system_file(binary) || ["vmlinux", "[vdso]", "[vdso32]"].map(Path::new).contains(&binary);
        self.servers.iter().filter(|server| is_public || !server.is_distributions).collect()
    }

    fn dead_mark(&self, server: &Server) -> PathBuf {
        self.own_cache.join(format!("dead-{:08x}", crc32(server.url.as_bytes())))
    }

    fn give_up_on(&self, server: &Server) {
        server.has_failed.store(true, Ordering::Relaxed);
        // Without the mark, the next run only waits again.
        let _ = mark(&self.dead_mark(server));
    }

    /// `kind` is `debuginfo` or `executable`. The error is `None` if the servers merely lack it.
    pub(crate) fn fetch(&self, build_id: &[u8], kind: &str, binary: &Path) -> Result<Elf, Option<Notice>> {
        let [shared, own] =
            [&self.settings.cache, &self.own_cache].map(|cache| cache.join(hex(build_id)).join(kind));
        let open = |path: &Path| Elf::open(path).and_then(|file| verified(file, Some(build_id)));
        if let Ok(file) = open(&shared).or_else(|_| open(&own)) {
            return Ok(file);
        }
        let miss_lifetime = self.settings.miss_lifetime();
        if is_fresh_mark(&shared, miss_lifetime) {
            return Err(None);
        }
        let servers = self.servers_for(binary);
        let asks_all = servers.len() == self.servers.len();
        if servers.is_empty() || !asks_all && is_fresh_mark(&own, miss_lifetime) {
            return Err(None);
        }
        let (mut failure, mut misses) = (None, 0);
        for server in servers.iter().filter(|server| !server.has_failed.load(Ordering::Relaxed)) {
            let dead_mark = self.dead_mark(server);
            if is_fresh_mark(&dead_mark, DEAD_LIFETIME) {
                let cause = format!(
                    "it failed in the last ten minutes, and is left alone unless you delete {}",
                    dead_mark.display()
                );
                failure = Some(Notice::DownloadFailed { url: server.url.clone(), cause });
                continue;
            }
            let url = format!("{}/buildid/{}/{kind}", server.url, hex(build_id));
            let place = if server.needs_signatures { &own } else { &shared };
            // It has no name, so no interruption can leave it behind.
            let mut partial = folder_for(place).and_then(tempfile::tempfile_in).map_err(unwritable(place))?;
            let cause = match self.download(&url, &mut partial, binary) {
                Ok(()) if open(Path::new(&format!("/proc/self/fd/{}", partial.as_raw_fd()))).is_ok() => {
                    publish(&mut partial, place).map_err(unwritable(place))?;
                    return open(place).map_err(Some);
                }
                Ok(()) => "it sent something other than the file with that build id".to_owned(),
                Err(Refusal::Missing) => {
                    misses += 1;
                    continue;
                }
                Err(Refusal::Dead(cause)) => {
                    self.give_up_on(server);
                    cause
                }
                Err(Refusal::Other(cause)) => cause,
            };
            failure = Some(Notice::DownloadFailed { url, cause });
        }
        if misses == servers.len() {
            // Other clients would ask the servers that we did not.
            let place = if asks_all { &shared } else { &own };
            mark(place).map_err(unwritable(place))?;
        }
        Err(failure)
    }
}

/// An empty file records a failure, as of the time at which it was written.
fn is_fresh_mark(path: &Path, lifetime: Duration) -> bool {
    let written =
        std::fs::metadata(path).ok().filter(|file| file.len() == 0).and_then(|file| file.modified().ok());
    written.is_some_and(|time| time.elapsed().is_ok_and(|age| age < lifetime))
}

fn mark(place: &Path) -> io::Result<()> {
    tempfile::NamedTempFile::new_in(folder_for(place)?)?.persist(place)?;
    Ok(())
}

/// No reader ever sees part of the file.
fn publish(contents: &mut File, place: &Path) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(folder_for(place)?)?;
    contents.rewind()?;
    io::copy(contents, draft.as_file_mut())?;
    draft.persist(place)?;
    Ok(())
}

/// Makes the folder that is to hold `place`.
fn folder_for(place: &Path) -> io::Result<&Path> {
    let folder = place.parent().unwrap_or(place);
    std::fs::create_dir_all(folder).map(|()| folder)
}

fn unwritable(place: &Path) -> impl Fn(io::Error) -> Notice {
    move |error| Notice::unusable(place, format!("{error}; set DEBUGINFOD_CACHE_PATH"))
}
