//! Who may read an output: nobody who could not read the recording, or the file that the output replaces.

use std::fs::{Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// The permissions that an output may have at most. The umask narrows them further.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access(u32);

impl Default for Access {
    /// For its owner alone.
    fn default() -> Access {
        Access(0o600)
    }
}

impl Access {
    /// That of the recording at `path`. A pipe has its default.
    pub fn of(path: &Path) -> Access {
        match path.metadata() {
            Ok(folder) if folder.is_dir() => Access::of(&path.join("data")).and(Access::like(&folder)),
            Ok(file) if file.is_file() && path != Path::new("-") => Access::like(&file),
            _ => Access::default(),
        }
    }

    /// A new file is of our group, whose members count among the others unless the group is the same.
    fn like(file: &Metadata) -> Access {
        let is_ours = file.gid() == rustix::process::getegid().as_raw();
        let others = file.mode() & 0o006;
        Access(0o600 | if is_ours { file.mode() & 0o060 } else { others << 3 } | others)
    }

    /// What both allow.
    pub fn and(self, other: Access) -> Access {
        Access(self.0 & other.0)
    }

    /// For a file that takes the name `path`.
    pub fn for_file(self, path: &Path) -> Permissions {
        Permissions::from_mode(path.metadata().map_or(self, |replaced| self.and(Access::like(&replaced))).0)
    }

    /// For a new folder of such files.
    pub fn for_folder(self) -> Permissions {
        Permissions::from_mode(self.0 | (self.0 & 0o444) >> 2)
    }
}
