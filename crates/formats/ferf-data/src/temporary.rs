//! A private folder that does not outlive the process, however that ends.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Waits for its input to close. It ignores the signals that a service manager sends to every process at once.
const CLEANER: &str = "trap '' HUP INT TERM; read _; rm -rf -- \"$0\"";

/// A folder that is deleted, with its contents, when this is dropped or the process ends.
#[derive(Debug)]
pub struct TemporaryFolder {
    folder: TempDir,
    /// A shell that deletes the folder if a signal or an abort keeps us from doing so.
    cleaner: Option<Child>,
}

impl TemporaryFolder {
    /// Makes one in `parent`. Only its owner can enter it.
    pub fn new_in(parent: &Path) -> io::Result<TemporaryFolder> {
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(".ferf-").permissions(private).tempdir_in(parent)?;
        let mut cleaner = Command::new("/bin/sh");
        cleaner.args(["-c", CLEANER]).arg(folder.path()).process_group(0);
        let cleaner = cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        Ok(TemporaryFolder { folder, cleaner })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Deletes it now, although others may still hold this value.
    pub fn delete(&self) {
        let _ = std::fs::remove_dir_all(self.path());
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        self.delete();
        // Closing its input would not end it while a child that we forked still has a copy.
        if let Some(cleaner) = &mut self.cleaner {
            let _ = cleaner.kill();
            let _ = cleaner.wait();
        }
    }
}
