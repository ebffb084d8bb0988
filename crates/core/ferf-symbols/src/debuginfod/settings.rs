//! What debuginfod-client-config(7) lets users and distributions set.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// Where distributions list the servers that they put in everyone's `DEBUGINFOD_URLS`.
const DISTRIBUTION_LISTS: &str = "/etc/debuginfod";

/// How to use debuginfod servers. A limit of `None` is no limit.
#[derive(Clone, Debug, Default)]
pub struct DebuginfodSettings {
    /// URL prefixes and `ima:` tags, separated by spaces.
    pub urls: String,
    /// The URLs that the distribution chose. They are asked only about the system's own files.
    pub distribution_urls: String,
    /// The cache that other clients use too.
    pub cache: PathBuf,
    /// To connect, to answer, and for each 100 KB.
    pub timeout: Option<Duration>,
    /// For a whole download.
    pub max_time: Option<Duration>,
    /// Of one file, in bytes.
    pub max_size: Option<u64>,
    /// `Name: value` lines to send with each request.
    pub headers: String,
}

impl DebuginfodSettings {
    /// `None` without `DEBUGINFOD_URLS`, or without a place for the cache.
    pub fn from_environment() -> Option<DebuginfodSettings> {
        let urls = std::env::var("DEBUGINFOD_URLS").ok()?;
        let path = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let limit = |name, default: i64| {
            let value = std::env::var(name).ok().and_then(|value| value.trim().parse().ok());
            u64::try_from(value.unwrap_or(default)).ok().filter(|&limit| limit > 0)
        };
        // More would overflow a deadline.
        let seconds = |seconds: u64| Duration::from_secs(seconds.min(u32::MAX.into()));
        let deprecated =
            path("HOME").map(|home| home.join(".debuginfod_client_cache")).filter(|old| old.is_dir());
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let headers = path("DEBUGINFOD_HEADERS_FILE").and_then(|file| std::fs::read_to_string(file).ok());
        Some(DebuginfodSettings {
            urls,
            distribution_urls: urls_listed_in(Path::new(DISTRIBUTION_LISTS)),
            cache: path("DEBUGINFOD_CACHE_PATH")
                .or(deprecated)
                .or_else(|| Some(caches?.join("debuginfod_client")))?,
            timeout: limit("DEBUGINFOD_TIMEOUT", 90).map(seconds),
            max_time: limit("DEBUGINFOD_MAXTIME", 0).map(seconds),
            max_size: limit("DEBUGINFOD_MAXSIZE", 0),
            headers: headers.unwrap_or_default(),
        })
    }

    /// How long a file that no server had is not asked for again.
    pub(super) fn miss_lifetime(&self) -> Duration {
        let stated = std::fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        Duration::from_secs(stated.and_then(|text| text.trim().parse().ok()).unwrap_or(600))
    }
}

fn urls_listed_in(folder: &Path) -> String {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let lists = paths.filter(|path| path.extension().is_some_and(|extension| extension == "urls"));
    Vec::from_iter(lists.filter_map(|list| std::fs::read_to_string(list).ok())).join(" ")
}
