//! Source files from debuginfod servers.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use super::{Debuginfod, Refusal, folder_for, is_fresh_mark, mark, publish};
use crate::files::crc32;
use crate::text::hex;

impl Debuginfod {
    /// Downloads the source file that the debug data of `binary` calls `path`, and says where it is kept.
    pub fn fetch_source(&self, build_id: &[u8], path: &Path, binary: &Path) -> Option<PathBuf> {
        let bytes = path.as_os_str().as_bytes();
        let name = format!("source-{:08x}-{}", crc32(bytes), path.file_name()?.display());
        let place = self.own_cache.join(hex(build_id)).join(name);
        if place.metadata().is_ok_and(|file| file.len() != 0) {
            return Some(place);
        }
        if build_id.is_empty() || !path.is_absolute() || is_fresh_mark(&place, self.settings.miss_lifetime())
        {
            return None;
        }
        let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        let (escaped, servers) = (bytes.iter().map(escape).collect::<String>(), self.servers_for(binary));
        let mut misses = 0;
        for server in servers.iter().filter(|server| !server.has_failed.load(Ordering::Relaxed)) {
            if is_fresh_mark(&self.dead_mark(server), super::DEAD_LIFETIME) {
                continue;
            }
            let mut partial = folder_for(&place).and_then(tempfile::tempfile_in).ok()?;
            match self.download(
                &format!("{}/buildid/{}/source{escaped}", server.url, hex(build_id)),
                &mut partial,
                binary,
            ) {
                Ok(()) => return publish(&mut partial, &place).ok().map(|()| place),
                Err(Refusal::Missing) => misses += 1,
                Err(Refusal::Dead(_)) => self.give_up_on(server),
                Err(Refusal::Other(_)) => {}
            }
        }
        if misses != 0 && misses == servers.len() {
            // Without the mark, the next run only asks again.
            let _ = mark(&place);
        }
        None
    }
}
