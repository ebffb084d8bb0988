//! Fetches files by build id from the servers in `DEBUGINFOD_URLS`, into the cache that elfutils
//! and gdb use too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::elf::Elf;
use crate::notice::Notice;
use crate::search::verified;
use crate::text::hex;

/// How long a file that no server had is not asked for again.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
/// A download that averages less than this many bytes per timeout is given up, as in elfutils.
const SLOWEST: u64 = 100 << 10;

/// How far a download has got.
#[derive(Clone, Copy, Debug)]
pub struct Download<'a> {
    /// The binary that it is for.
    pub binary: &'a Path,
    /// Bytes so far.
    pub received: u64,
    /// Bytes in all, if the server said.
    pub total: Option<u64>,
    /// This is the last report, whether or not the download succeeded.
    pub is_over: bool,
}

/// A client of debuginfod servers. Clones share what they learn about the servers.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    servers: Arc<[Server]>,
    cache: PathBuf,
    timeout: Duration,
    agent: Arc<OnceLock<ureq::Agent>>,
    /// Told of each download's progress, from the thread that waits for it.
    pub progress: fn(&Download),
}

#[derive(Debug)]
struct Server {
    url: String,
    /// One timeout is enough: a profile can name hundreds of binaries.
    has_failed: AtomicBool,
}

impl Debuginfod {
    /// A client of the space-separated `urls`, if there are any.
    pub fn new(urls: &str, cache: PathBuf, timeout: Duration) -> Option<Debuginfod> {
        // Debian's lists hold words such as `ima:enforcing` too.
        let urls =
            urls.split_whitespace().filter(|url| url.starts_with("http://") || url.starts_with("https://"));
        let server = |url: &str| Server {
            url: url.trim_end_matches('/').to_owned(),
            has_failed: AtomicBool::new(false),
        };
        let servers: Arc<[Server]> = urls.map(server).collect();
        (!servers.is_empty()).then(|| Debuginfod {
            servers,
            cache,
            timeout,
            agent: Arc::default(),
            progress: |_| {},
        })
    }

    /// From `DEBUGINFOD_URLS`, `DEBUGINFOD_CACHE_PATH` and `DEBUGINFOD_TIMEOUT`.
    pub fn from_environment() -> Option<Debuginfod> {
        let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let cache = path("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches?.join("debuginfod_client")))?;
        let seconds =
            std::env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|value| value.trim().parse::<u16>().ok());
        let timeout = Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(90).into());
        Debuginfod::new(&std::env::var("DEBUGINFOD_URLS").ok()?, cache, timeout)
    }

    /// `kind` is `debuginfo` or `executable`. The error is `None` if the servers merely lack it.
    pub(crate) fn fetch(&self, build_id: &[u8], kind: &str, binary: &Path) -> Result<Elf, Option<Notice>> {
        let folder = self.cache.join(hex(build_id));
        let place = folder.join(kind);
        let open = |path: &Path| Elf::open(path).and_then(|file| verified(file, Some(build_id)));
        // An empty file records a miss.
        let miss = std::fs::metadata(&place)
            .ok()
            .filter(|file| file.len() == 0)
            .and_then(|file| file.modified().ok());
        if miss.is_some_and(|time| time.elapsed().is_ok_and(|age| age < MISS_LIFETIME)) {
            return Err(None);
        }
        if let Ok(file) = open(&place) {
            return Ok(file);
        }
        let partial =
            || std::fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder));
        let unwritable =
            |error: io::Error| Notice::unusable(&folder, format!("{error}; set DEBUGINFOD_CACHE_PATH"));
        let (mut failure, mut refusals) = (None, 0);
        for server in self.servers.iter().filter(|server| !server.has_failed.load(Ordering::Relaxed)) {
            let url = format!("{}/buildid/{}/{kind}", server.url, hex(build_id));
            let mut partial = partial().map_err(unwritable)?;
            let cause = match self.download(&url, partial.as_file_mut(), binary) {
                Err(ureq::Error::StatusCode(404)) => {
                    refusals += 1;
                    continue;
                }
                Ok(()) if open(partial.path()).is_ok() => {
                    partial.persist(&place).map_err(|error| unwritable(error.error))?;
                    return open(&place).map_err(Some);
                }
                Ok(()) => "it sent something other than the file with that build id".to_owned(),
                Err(error) => {
                    server.has_failed.store(!matches!(error, ureq::Error::StatusCode(_)), Ordering::Relaxed);
                    error.to_string()
                }
            };
            failure = Some(Notice::DownloadFailed { url, cause });
        }
        if refusals == self.servers.len() {
            partial().and_then(|empty| Ok(empty.persist(&place)?)).map_err(unwritable)?;
        }
        Err(failure)
    }

    fn download(&self, url: &str, file: &mut File, binary: &Path) -> Result<(), ureq::Error> {
        let response = self.agent.get_or_init(|| self.new_agent()).get(url).call()?;
        let mut download =
            Download { binary, received: 0, total: response.body().content_length(), is_over: false };
        // A read of the body has no timeout of its own, so it runs on a thread that can be left behind.
        let (sender, pieces) = std::sync::mpsc::sync_channel(4);
        let mut body = response.into_body().into_reader();
        std::thread::Builder::new().name("debuginfod".into()).spawn(move || {
            loop {
                let mut piece = Vec::new();
                let outcome = body.by_ref().take(SLOWEST).read_to_end(&mut piece).map(|_| piece);
                if sender.send(outcome).is_err() {
                    return;
                }
            }
        })?;
        let mut receive = || loop {
            (self.progress)(&download);
            let piece =
                pieces.recv_timeout(self.timeout).map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
            if piece.is_empty() {
                return io::Result::Ok(());
            }
            file.write_all(&piece)?;
            download.received += piece.len() as u64;
        };
        let outcome = receive();
        (self.progress)(&Download { is_over: true, ..download });
        Ok(outcome?)
    }

    fn new_agent(&self) -> ureq::Agent {
        let roots = ureq::tls::TlsConfig::builder().root_certs(ureq::tls::RootCerts::PlatformVerifier);
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange; the other provider is a far bigger C build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        (ureq::Agent::config_builder().tls_config(roots.unversioned_rustls_crypto_provider(provider).build()))
            .timeout_resolve(Some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_recv_response(Some(self.timeout))
            .user_agent(concat!("ferf/", env!("CARGO_PKG_VERSION")))
            .build()
            .into()
    }
}
